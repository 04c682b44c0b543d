"""Decides whether a bad collective over a rack's NVLink is the fault of a GPU, a tray, or the rack's switches."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial

from seatrial.checks import Expect, Findings, Fleet, Limit, Trials
from seatrial.core.errors import NotApplicable
from seatrial.core.gpu import Gpu
from seatrial.core.hostnames import fold
from seatrial.core.model import Finding, Part, Status, Trial
from seatrial.core.structs import replace
from seatrial.load.nccl.racks import TRAY, Stage
from seatrial.load.pairs.localise import Blame, Endpoint, Scope
from seatrial.load.pairs.results import GradedTrial
from seatrial.suites.rules.nccl.nvls import nvls_fallback
from seatrial.suites.rules.pairs import Diagnosis, main_symptom, record_samples

_CHECK_GPU = (
    "Drain the tray. Check this GPU's links (nvlink.state, nvlink.errors) and clocks, and reset it. "
    "If it stays slow, reseat the tray, or have it replaced."
)
_CHECK_TRAY = (
    "Drain the tray, and check its NVLinks (nvlink.state, nvlink.errors). "
    "If it stays slow after a reboot, reseat it and inspect its connectors to the cable cartridges."
)
_CHECK_SWITCHES = (
    "Check the rack's NVLink switch trays (`nv show system health`, and their ports' errors) and Fabric Manager's "
    "log there. Check also that NCCL may use NVLS."
)
_SEE_RACK = "See fabric.nvlink_rack, and rerun the test when the rack is repaired."
#: The scopes that name one tray. Every tray is cabled to every switch, so neighbours share nothing more.
_OF_A_TRAY = (Scope.PART, Scope.HOST, Scope.SWITCH)


class _Racks:
    def __init__(self, limit: Limit, trials: Sequence[Trial], fleet: Fleet) -> None:
        def of(stage: Stage) -> Diagnosis:
            return Diagnosis(limit, [trial for trial in trials if trial.setup.get("stage", "trays") == stage], fleet)

        self.limit = limit
        self.trays, self.gpus, self.whole = map(of, Stage)

    def trials_of(self, host: str) -> list[GradedTrial]:
        return [graded for stage in (self.trays, self.gpus, self.whole) for graded in stage.by_host[host]]

    def finding(self, stage: Diagnosis, end: Endpoint, blame: Blame, remedy: str) -> Finding:
        bad = [graded for graded in stage.by_host[end.host] if graded.reading in blame.readings]
        return main_symptom(bad, self.limit, end.host, remedy).finding


@cache
def _diagnoser(limit: Limit) -> Callable[[Sequence[Trial], Fleet], _Racks]:
    return partial(_Racks, limit)


def _on(part: Part, finding: Finding, location: str) -> Finding:
    message = f"{finding.message} {location}"
    return replace(finding, component=part.name, part_id=part.id, serial=part.serial, message=message)


def report_tray(trials: Trials, limit: Limit, gpus: Sequence[Gpu], findings: Findings) -> None:
    """Record a tray's measurements, and report what was isolated to it or to one of its GPUs."""
    racks, host = trials.once(_diagnoser(limit)), trials.host
    for graded in racks.trials_of(host):
        record_samples(host, graded, limit, findings)
    end, tray = Endpoint(host, TRAY), Part(TRAY)
    if racks.trays.unpaired[host]:
        findings.unknown(tray, "No healthy tray was left to test this one with", remedy=_SEE_RACK)
    elif (blame := racks.trays.blame.get(end)) and blame.scope in _OF_A_TRAY:
        partners = fold(reading.other(end).host for reading in blame.readings)
        location = f"over NVLink to {partners}, which pass with other trays"
        for finding in list(_slow_gpus(racks, host, gpus)) or [
            _on(tray, racks.finding(racks.trays, end, blame, _CHECK_TRAY), location)
        ]:
            findings.append(finding)
    elif blame and blame.scope is not Scope.PATH:
        findings.unknown(tray, "Not tested: no pair of trays in its rack passed over NVLink", remedy=_SEE_RACK)
    for graded in racks.whole.by_host[host]:
        for symptom in graded.result.symptoms:
            if symptom.host == host and symptom.grade and graded.trial.setup["round"] > 1:
                findings.append(_on(tray, symptom.finding, "on the whole rack"))


def _slow_gpus(racks: _Racks, host: str, gpus: Sequence[Gpu]) -> Iterator[Finding]:
    """Nothing if all of the tray's GPUs are slow, or none is by itself."""
    for number, gpu in enumerate(sorted(gpus, key=lambda gpu: gpu.pci_address or "")):
        end = Endpoint(host, f"GPU {number}")
        if (blame := racks.gpus.blame.get(end)) and blame.scope in (Scope.PART, Scope.SWITCH):
            partners = fold(reading.other(end).host for reading in blame.readings)
            location = f"over NVLink from {gpu.label} to {partners}, which pass with other trays"
            yield _on(gpu.part, racks.finding(racks.gpus, end, blame, _CHECK_GPU), location)


def report_rack(trials: Trials, limit: Limit, tray_count: int, expect: Expect, findings: Findings) -> None:
    """Report, through a rack's first tray, what no single tray explains. Acceptance needs `tray_count` to take part."""
    racks = trials.once(_diagnoser(limit))
    name = next(iter(trials)).setup["rail"]
    ends = racks.trays.rails.get(name, [])
    if not ends or trials.host != ends[0].host:
        raise NotApplicable("its rack is reported through another tray")
    rack, blamed = Part(name), {end: racks.trays.blame[end] for end in ends if end in racks.trays.blame}
    shared = {end: blame for end, blame in blamed.items() if blame.scope not in _OF_A_TRAY}
    if shared:
        end, blame = next(iter(shared.items()))
        hosts = fold(end.host for end in shared)
        location = {
            Scope.RAIL: f"between every pair of trays tried in {name}",
            Scope.PATH: f"between {hosts}, which pass with other trays of {name}",
        }.get(blame.scope, f"between {hosts}; no healthy tray of {name} was left to isolate the fault")
        findings.append(_on(rack, racks.finding(racks.trays, end, blame, _CHECK_SWITCHES), location))
    by_operation = defaultdict(list)
    for graded in racks.whole.trials:
        if graded.trial.setup["rack"] == name:
            by_operation[graded.trial.setup["operation"]].append(graded)
    for operation, attempts in by_operation.items():
        _record_whole_rack(rack, operation, attempts[-1], findings)
        if attempts[-1].grade:
            findings.append(_of_whole_rack(rack, operation, attempts, limit))
    tested = min((len(attempts[-1].ends) for attempts in by_operation.values()), default=0)
    if tested < (tray_count if expect.mode.acceptance else 2) and not findings.items:
        message = f"The whole of {name} was not tested: {tested} of its {tray_count} trays took part"
        remedy = "Test it again with all its trays working. If you have only these, set nvlink.trays under expect."
        findings.unknown(rack, message, remedy=remedy)
    _report_transient(racks, rack, findings)
    _report_nvls(racks, rack, expect, findings)


def _record_whole_rack(rack: Part, operation: str, graded: GradedTrial, findings: Findings) -> None:
    if graded.result.samples:
        floor, basis = (graded.bound.value, graded.bound.basis) if graded.bound else (None, None)
        value, size = min(sample.value for sample in graded.result.samples), len(graded.ends)
        findings.measure(rack, f"{operation}_gbyte_s", value, floor=floor, basis=basis, group_size=size)


def _report_nvls(racks: _Racks, rack: Part, expect: Expect, findings: Findings) -> None:
    """Only pairs keep NCCL's log. A pair that fell back to the network has no NVLS either, and is reported as that."""
    hosts: list[str] = []
    last = None
    for graded in racks.trays.trials:
        trial = graded.trial
        if trial.setup["rack"] == rack.name and graded.result.samples:
            log = "\n".join(output.stdout for output in trial.outputs.values())
            if fallback := nvls_fallback(log, trial.setup["ranks_a_host"] * len(trial.hosts), expect):
                hosts += trial.hosts
                last = fallback
    if last:
        findings.append(_on(rack, replace(last, message=f"{last.message},"), f"among {fold(hosts)} of {rack.name}"))


def _of_whole_rack(rack: Part, operation: str, attempts: Sequence[GradedTrial], limit: Limit) -> Finding:
    symptom, count = main_symptom(attempts, limit, "", _CHECK_SWITCHES), len(attempts[-1].ends)
    if symptom.host:
        unknown = replace(symptom.finding, severity=Status.UNKNOWN, remedy=f"Repair {symptom.host}, and test again.")
        return _on(rack, unknown, f"so {operation} was not measured on {rack.name}")
    return _on(rack, symptom.finding, f"in {operation} on {count} trays of {rack.name}, which pass in pairs")


def _report_transient(racks: _Racks, rack: Part, findings: Findings) -> None:
    """A later good result clears a slow one. It does not clear wrong values, or an error that was never isolated."""
    latest = {}
    for graded in (*racks.trays.trials, *racks.whole.trials) if not findings.items else ():
        if graded.trial.setup["rack"] == rack.name and racks.trays.blamed_hosts.isdisjoint(graded.trial.hosts):
            for symptom in graded.result.symptoms:
                if symptom.if_transient:
                    finding = replace(symptom.finding, severity=symptom.if_transient)
                    location = f"among {graded.hostlist}; it did not recur, so it could not be isolated"
                    latest[finding.severity] = _on(rack, finding, location)
    for finding in latest.values():
        findings.append(finding)
