"""Check a fabric's links or cabling, live or from files."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from seatrial.core.errors import NoVerdict, UsageError
from seatrial.core.hostnames import fold
from seatrial.core.model import Status
from seatrial.core.structs import replace
from seatrial.core.text import counted
from seatrial.fixtures.host.infiniband import IB_CABLING, SAMPLE_SECONDS
from seatrial.load.infiniband.reading import Reading, split_by_fabric
from seatrial.load.infiniband.scan import reading_of, scan_fabrics
from seatrial.parsers.infiniband.cabling_plan import read_cabling_plan
from seatrial.parsers.infiniband.topology import Topology
from seatrial.reporting.layout import manifest_path
from seatrial.run.folder import RunFolder
from seatrial.run.hosts import resolve_hosts
from seatrial.run.options import HostOptions
from seatrial.suites.rules.infiniband.fabric import (
    FabricRule,
    cabling_findings,
    dead_link_findings,
    error_findings,
    link_findings,
)
from seatrial.suites.rules.infiniband.findings import PortFinding, port_finding
from seatrial.tools.fabric import saved
from seatrial.tools.fabric.live import LiveFabrics
from seatrial.tools.fabric.report import FabricReport
from seatrial.tools.fabric.saved import History, SavedFabric

_NO_STATE = "The list files have no link state or rate", "Provide the output of iblinkinfo or ibnetdiscover."
_NO_SUMMARY = "The ibqueryerrors output is incomplete: it has no summary", "Save the complete output to a file."


def check_links(
    files: Sequence[Path], hosts: HostOptions, plan: Path | None, earlier: Sequence[Path], save: Path | None
) -> FabricReport:
    fabrics, notes = _read(files, hosts, plan, _history(earlier), with_errors=True)
    if save:
        saved.save(save, fabrics)
    readings, found = [fabric.reading for fabric in fabrics], []
    for reading in readings:
        if reading.topology or reading.read_error:
            found += _apply(link_findings, reading)
        if reading.errors or reading.read_error:
            found += _apply(error_findings, reading)
        else:
            notes.append("Error counters were not judged: add the output of ibqueryerrors.")
        if reading.errors and not reading.errors.ports_checked:
            found.append(port_finding(Status.UNKNOWN, (), *_NO_SUMMARY))
        if reading.topology and not any(link.state or link.width_lanes for link in reading.topology.links):
            found.append(port_finding(Status.UNKNOWN, (), *_NO_STATE))
        elif reading.topology and not (reading.plan or reading.known):
            notes.append("A dead link looks like an empty port: pass --cabling or --earlier to tell them apart.")
    return _report(found, readings, notes)


def check_cabling(files: Sequence[Path], hosts: HostOptions, plan: Path | None) -> FabricReport:
    fabrics, notes = _read(files, hosts, plan, History(), with_errors=False)
    readings, found = [fabric.reading for fabric in fabrics], []
    for reading in readings:
        found += _apply(cabling_findings, reading)
        if reading.plan:
            found += _apply(dead_link_findings, reading)
            notes.append(f"Compared with {counted(len(reading.plan), 'planned cable')}.")
        else:
            notes.append("No plan: compared with the majority pattern, so a mistake made everywhere is not detected.")
    return _report(found, readings, notes)


def _apply(rule: FabricRule, reading: Reading) -> list[PortFinding]:
    try:
        return rule(reading)
    except NoVerdict as error:
        return [port_finding(Status.UNKNOWN, (), error.message, error.remedy, error.evidence)]


def _history(paths: Sequence[Path]) -> History:
    runs = [path for path in paths if manifest_path(path).is_file()]
    history = saved.read_history(*(path for path in paths if path not in runs))
    for run in runs:
        trials = RunFolder(run).load_log("ib_scans").trials
        if not trials:
            raise UsageError(f"{run}: that run read no InfiniBand fabric")
        for trial in trials:
            reading = reading_of(trial)
            history.cables += [*reading.known, *(reading.topology.cables if reading.topology else ())]
            history.errors += [(reading.errors, trial.setup["read_at"])] if reading.errors else []
    return history


def _read(
    files: Sequence[Path], options: HostOptions, plan: Path | None, history: History, *, with_errors: bool
) -> tuple[list[SavedFabric], list[str]]:
    """Return each fabric with its part of the plan and history, and notes for the user."""
    notes = []
    if files:
        if options.hosts:
            raise UsageError("give files or --hosts, not both")
        fabrics = saved.read_fabrics(files)
    else:
        live = LiveFabrics(resolve_hosts(options))
        expect = live.fleet.view(live.scan_ports[0].host).expect
        plan = plan or (Path(path.value).expanduser() if (path := expect(IB_CABLING)) else None)
        seconds = (0 if history.errors else expect.setting(SAMPLE_SECONDS)) if with_errors else None
        trials = list(scan_fabrics(live.host_ports, live.scan_ports, live.as_root, sample_seconds=seconds))
        fabrics = [
            SavedFabric(reading_of(trial), {name: output.stdout for name, output in trial.outputs.items()}, time.time())
            for trial in trials
        ]
        if unseen := {port.host for port in live.host_ports} - {host for trial in trials for host in trial.hosts}:
            notes.append(f"Not on any fabric that was read: {fold(sorted(unseen))}.")
    topologies = [fabric.reading.topology or Topology(()) for fabric in fabrics]
    shares = split_by_fabric(topologies, list(dict.fromkeys(history.cables)), read_cabling_plan(plan) if plan else [])
    for fabric, (known, planned) in zip(fabrics, shares, strict=True):
        before = history.baseline_at(fabric.read_at) or fabric.reading.baseline
        fabric.reading = replace(fabric.reading, known=known, plan=planned, baseline=before)
    return fabrics, notes


def _report(found: list[PortFinding], readings: Sequence[Reading], notes: list[str]) -> FabricReport:
    topologies = [reading.topology for reading in readings if reading.topology]
    kinds = Counter(node.kind for topology in topologies for node in topology.nodes.values())
    links = sum(len(topology.cables) for topology in topologies)
    ports = sum(reading.errors.ports_checked or 0 for reading in readings if reading.errors)
    summary, notes = [], list(dict.fromkeys(notes))
    if topologies:
        switches = "1 switch" if kinds["switch"] == 1 else f"{kinds['switch']} switches"
        summary.append(f"{counted(links, 'link')} among {switches} and {counted(kinds['hca'], 'HCA')}")
    if len(topologies) > 1:
        summary.append(f"in {len(topologies)} fabrics")
    if ports:
        summary.append(f"counters of {counted(ports, 'port')}")
    sizes = {"fabrics": len(topologies), "switches": kinds["switch"], "hcas": kinds["hca"], "links": links}
    details = {**sizes, "ports_with_counters": ports, "notes": notes}
    return FabricReport(found, notes, ", ".join(summary) or "The fabric", details)
