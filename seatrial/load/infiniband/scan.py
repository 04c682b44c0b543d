"""Scan the fabrics that the inventory's hosts are on, recording one trial per fabric, and read the trials back."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct, field
from msgspec.structs import astuple

from seatrial.core.errors import NoVerdict
from seatrial.core.model import Trial
from seatrial.core.structs import as_dict, replace
from seatrial.load.infiniband import diags
from seatrial.load.infiniband.diags import HostPort, RunAsRoot
from seatrial.load.infiniband.reading import CounterBaseline, Reading, split_by_fabric
from seatrial.parsers.infiniband.cabling_plan import PlannedCable, PlannedEnd
from seatrial.parsers.infiniband.topology import Port, Topology, short_name

_EMPTY = Topology(())


def scan_fabrics(
    host_ports: Sequence[HostPort],
    scan_ports: Sequence[HostPort],
    run: RunAsRoot,
    *,
    sample_seconds: float | None,
    plan: Sequence[PlannedCable] = (),
    earlier: Sequence[Trial] = (),
) -> Iterator[Trial]:
    """Yield a trial per fabric, whose first host scanned it. If `sample_seconds` is None, skip the counters."""
    fabrics = diags.discover_fabrics(scan_ports, run)
    topologies = [fabric.topology or _EMPTY for fabric in fabrics]
    history = [(trial, reading_of(trial)) for trial in earlier]
    # A cable that was already dead in the earlier run is still expected.
    known = [cable for _, past in history for cable in (*past.known, *(past.topology or _EMPTY).cables)]
    shares = split_by_fabric(topologies, known, plan)
    for fabric, topology, (cables, planned) in zip(fabrics, topologies, shares, strict=True):
        hosts = dict.fromkeys([fabric.through.host, *(port.host for port in host_ports if port.guid in topology.nodes)])
        setup = {
            "through": astuple(fabric.through),
            "attachments": [astuple(port) for port in host_ports if port.host in hosts],
            "lost": [list(map(as_dict, cable)) for cable in topology.dead_cables(dict.fromkeys(cables))],
            "plan": [astuple(cable) for cable in planned],
            "read_at": time.time(),
        }
        past = next((t for t, r in history if r.errors and fabric.through.guid in (r.topology or _EMPTY).nodes), None)
        if fabric.topology and sample_seconds is not None:
            fabric.outputs |= diags.sample_errors(fabric.through, run, 0 if past else sample_seconds)
            setup["seconds_between"] = setup["read_at"] - past.setup["read_at"] if past else sample_seconds
            if past:
                fabric.outputs["errors_earlier"] = past.outputs["errors"]
        yield Trial(tuple(hosts), setup, fabric.outputs)


def _host_ports(trial: Trial) -> dict[str, HostPort]:
    return {port.guid: port for port in (HostPort(*fields) for fields in trial.setup["attachments"])}


def reading_of(trial: Trial) -> Reading:
    """Parse a trial. If an output is unreadable, keep what came before it and set `read_error`."""
    setup, outputs = trial.setup, trial.outputs
    reading = Reading(
        known=[(Port(**a), Port(**b)) for a, b in setup["lost"]],
        plan=[PlannedCable(PlannedEnd(*a), PlannedEnd(*b), place) for a, b, place in setup["plan"]],
    )
    try:
        topology = diags.topology_in(outputs["links"])
        reading = replace(reading, topology=diags.with_host_names(topology, _host_ports(trial)))
        if "errors" in outputs:
            reading = replace(reading, errors=diags.counters_in(outputs["errors"]))
        if before := outputs.get("errors_earlier") or outputs.get("errors_before"):
            baseline = CounterBaseline(diags.counters_in(before), setup["seconds_between"], "errors_earlier" in outputs)
            reading = replace(reading, baseline=baseline)
    except NoVerdict as error:
        return replace(reading, read_error=error)
    return reading


class FabricScan:
    """Every fabric of a run."""

    def __init__(self, trials: Sequence[Trial] = (), _fleet: object = None) -> None:
        #: Keyed by the host that scanned them.
        self.readings: dict[str, list[Reading]] = defaultdict(list)
        #: The hosts on a fabric that could be read.
        self.seen: set[str] = set()
        self._by_guid = {guid: port for trial in trials for guid, port in _host_ports(trial).items()}
        self._by_name = {short_name(port.hostname): port.host for port in self._by_guid.values()}
        for trial in trials:
            reading = reading_of(trial)
            self.readings[trial.hosts[0]].append(reading)
            self.seen.update(trial.hosts if reading.topology else ())

    def hosts_at(self, ports: Iterable[Port]) -> dict[str, str | None]:
        """Return the inventory hosts that these ports belong to, each with its device."""
        hosts: dict[str, str | None] = {}
        for port in ports:
            if host_port := self._by_guid.get(port.node):
                hosts.setdefault(host_port.host, host_port.device)
            elif not port.guid and (host := self._by_name.get(short_name(port.host or ""))):
                hosts.setdefault(host, port.hca)
        return hosts


class Fabrics(Struct, frozen=True):
    """The fabrics that were scanned through one host."""

    readings: Sequence[Reading]
    scan: FabricScan = field(default_factory=FabricScan)
