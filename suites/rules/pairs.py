"""Turns the trials of a test between pairs into findings, on the parts to which the faults were isolated."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from typing import Any

from seatrial.checks import Findings, Fleet, Limit, Trials
from seatrial.checks.trial_result import Sample, Symptom, TrialResult
from seatrial.core.hostnames import fold
from seatrial.core.majority import majority
from seatrial.core.model import Evidence, Finding, Part, Status, Trial
from seatrial.core.structs import replace
from seatrial.core.text import aligned
from seatrial.load.pairs.localise import Blame, Endpoint, FaultIsolator, Scope
from seatrial.load.pairs.ports import ALL_RAILS
from seatrial.load.pairs.results import GradedTrial, PairResults, grade_of, worst_sample
from seatrial.load.statistics import summarise

_LOCATIONS = {
    Scope.PART: "on {part}, against {partners}, which pass with other hosts",
    Scope.HOST: "on every rail, against {partners}, which pass with other hosts",
    Scope.SWITCH: "on {part} of each of the neighbours {neighbours}: suspect the switch that they share",
    Scope.RAIL: "between every pair tried on rail {rail}: suspect the rail's switches, or a setting on all its hosts",
    Scope.LINK: "on the link between {link}; no third host was available to isolate the fault",
    Scope.PATH: "on the path between {link}; both ends pass with other hosts",
    Scope.UNPROVEN: "between {link}; no healthy peer was left to confirm or rule out {part}",
}
_FIRST_STEPS = {
    Scope.HOST: "Check what the host's rails share: its PCIe and IOMMU settings, drivers and CPU load.",
    Scope.SWITCH: "Check that switch and its uplinks before these hosts.",
    Scope.RAIL: "Check the rail's switches, and the settings that its hosts share.",
    Scope.LINK: "Check both ends and the cable, or test each with a third host.",
    Scope.PATH: "Check the switch links between the two. On InfiniBand, run `seatrial fabric links`.",
}
_CHECK_SWITCHES = "Check the links between the switches, their routing, and whether other traffic shares them."
_CHECK_SHARED = "Check what these rails share: a PCIe switch's uplink, memory channels, IOMMU settings and CPU load."
_RETEST = "Fix the peer node or add a healthy one, then rerun the test."
_CHECK_SOFTWARE = (
    "Every pair of these hosts failed, so suspect the software that they share: the builds of NCCL and CUDA, "
    "the driver, and `nccl_env` under `load:`."
)
_hostlist = lru_cache(maxsize=64)(lambda ends: fold(end.host for end in ends))


def interrupted(evidence: Evidence) -> Symptom | None:
    """The connection to the host dropped, or the run was stopped. That says nothing about the fabric."""
    if evidence.returncode is None:
        return Symptom.of(f"The test was interrupted ({evidence.tool} {evidence.cut_off})", severity=Status.UNKNOWN)
    return None


def read_both_directions(trial: Trial, read_client: Callable[[str, Evidence], Sample | Symptom]) -> TrialResult:
    """Read the outputs of `run_links`. `read_client` takes the sending host and its client's output."""
    found = []
    for index, host in enumerate(trial.hosts):
        if client := trial.outputs.get(f"{index} client"):
            found.append(interrupted(client) or read_client(host, client))
        else:
            server = trial.outputs[f"{index} server"]
            remedy = "Run the server's command on that host by hand, and fix what it reports."
            not_started = Symptom.of("The server did not start", server.last_lines(), remedy, Status.UNKNOWN)
            found.append(interrupted(server) or replace(not_started, host=trial.hosts[1 - index]))
    return TrialResult([s for s in found if isinstance(s, Sample)], [s for s in found if isinstance(s, Symptom)])


class Diagnosis(PairResults):
    """The results of all hosts, with the faults isolated."""

    def __init__(self, limit: Limit, trials: Sequence[Trial], fleet: Fleet) -> None:
        super().__init__(limit)
        self.add(trials)
        self._explain_empty_results()
        self._downgrade_shared_errors()
        order, readings = {host: index for index, host in enumerate(fleet.targets)}, self.readings
        rails: dict[str, set[Endpoint]] = defaultdict(set)
        for reading in readings:
            rails[reading.link.rail] |= {reading.link.near, reading.link.far}
        self.rails = {rail: sorted(ends, key=lambda end: order[end.host]) for rail, ends in rails.items()}
        self.blame = FaultIsolator(self.rails, readings).blame()
        self.blamed_hosts = {end.host for end in self.blame}
        #: By host and port, the trials in which it was slow only while other rails were busy.
        self.slow_when_busy: dict[str, dict[str, list[GradedTrial]]] = defaultdict(lambda: defaultdict(list))
        for graded in (*self.slow_only_together(), *(graded for graded in self.confirming if graded.is_slow)):
            for end in graded.ends:
                self.slow_when_busy[end.host][end.part].append(graded)
        rails_of: dict[str, tuple[str, ...]] = defaultdict(tuple)
        for rail, ends in self.rails.items():
            for end in ends:
                rails_of[end.host] += (rail,)
        #: For each rail, all the rails that most of its hosts are on.
        self.expected_rails = {rail: majority(rails_of[end.host] for end in ends) for rail, ends in self.rails.items()}

    def _explain_empty_results(self) -> None:
        for graded in self.trials:
            if not (graded.result.samples or graded.result.symptoms):
                error = graded.result.parse_error
                message = f"Cannot parse the test's output ({error})" if error else "The test gave no measurement"
                graded.result = TrialResult(symptoms=[Symptom.of(message, severity=Status.UNKNOWN)])

    def _downgrade_shared_errors(self) -> None:
        """If no pair got a measurement, nothing shows that the software works at all."""
        by_peers = defaultdict(list)
        for graded in self.trials:
            if graded.is_pair:
                by_peers[graded.peer_key].append(graded)
        for trials in by_peers.values():
            named = {s.host for graded in trials for s in graded.result.symptoms if s.may_be_software}
            if any(graded.result.samples for graded in trials) or len(named - {None}) == 1:
                continue
            for graded in trials:
                symptoms = [
                    s.with_finding(severity=Status.UNKNOWN, remedy=_CHECK_SOFTWARE) if s.may_be_software else s
                    for s in graded.result.symptoms
                ]
                graded.result = TrialResult(symptoms=symptoms)


@cache
def _diagnoser(limit: Limit) -> Callable[[Sequence[Trial], Fleet], Diagnosis]:
    """One function for each limit, because `Trials.once` caches by function."""
    return partial(Diagnosis, limit)


def report_bad_links(trials: Trials, limit: Limit, findings: Findings, *, remedy: str = "") -> None:
    """Record the host's measurements, and report its faulty or unproven ports. `remedy` is for a missed limit."""
    diagnosis, host = trials.once(_diagnoser(limit)), trials.host
    taken_part = diagnosis.by_host[host]
    for graded in taken_part:
        record_samples(host, graded, limit, findings)
    _record_loop_times(host, taken_part, findings)
    pairs = [graded for graded in taken_part if graded.is_pair]
    rails = {end: graded.trial.setup["rail"] for graded in pairs for end in graded.ends if end.host == host}
    blamed = {end: diagnosis.blame[end] for end in rails if end in diagnosis.blame}
    # One faulty rail explains a bad result on all rails together.
    if any(end.part != ALL_RAILS and blame.scope is not Scope.UNPROVEN for end, blame in blamed.items()):
        blamed.pop(Endpoint(host, ALL_RAILS), None)
    for end, blame in blamed.items():
        symptom = main_symptom([graded for graded in pairs if graded.reading in blame.readings], limit, host, remedy)
        findings.append(_located(symptom, end, blame))
        if blame.scope is Scope.HOST:
            break
    notes = (s.finding for graded in taken_part for s in graded.result.symptoms if s.host == host and not s.grade)
    for note in {note.message: note for note in notes}.values():
        findings.append(_on(ALL_RAILS, note))
    _report_groups(host, diagnosis, remedy, findings)
    _report_transient(host, diagnosis, findings)
    _report_slow_when_busy(host, diagnosis, findings)
    for part in diagnosis.unpaired[host]:
        findings.unknown(_part(part), f"No healthy peer was left to test {part}", remedy=_RETEST)
    if any(end.part != ALL_RAILS for end in rails):
        _report_missing_rails([*rails.values(), *diagnosis.unpaired[host].values()], diagnosis, findings)


def _part(name: str) -> Part:
    return Part(name, None if name == ALL_RAILS else name.partition(":")[0])


def _on(part: str, finding: Finding, location: str = "") -> Finding:
    return replace(finding, component=part, part_id=_part(part).id, message=f"{finding.message} {location}".rstrip())


def record_samples(host: str, graded: GradedTrial, limit: Limit, findings: Findings) -> None:
    setup, bound = graded.trial.setup, graded.bound
    for sample in graded.samples_of[host]:
        findings.measure(
            _part(graded.part_of[host]),
            limit.metric,
            sample.value,
            peer=next(other for other in graded.trial.hosts if other != host) if graded.is_pair else graded.hostlist,
            floor=bound.value if bound and not limit.is_maximum else None,
            ceiling=bound.value if bound and limit.is_maximum else None,
            basis=bound.basis if bound else None,
            rail=setup["rail"],
            round=setup["round"],
            group_size=len(graded.trial.hosts),
            **sample.details,
            **setup.get("details", {}),
        )


def _record_loop_times(host: str, trials: Sequence[GradedTrial], findings: Findings) -> None:
    """Record the distribution of the host's loop times over all iterations, for each rail and group size."""
    seconds: dict[tuple[str, str, int], list[float]] = defaultdict(list)
    for graded in trials:
        key = (graded.part_of[host], graded.trial.setup["rail"], len(graded.ends))
        seconds[key] += (loop for sample in graded.samples_of[host] for loop in sample.seconds)
    for (part, rail, size), loops in seconds.items():
        if loops:
            summary: dict[str, Any] = summarise(loops)
            findings.measure(_part(part), "collective_seconds", summary["mean"], rail=rail, group_size=size, **summary)


def main_symptom(trials: Sequence[GradedTrial], limit: Limit, host: str, remedy: str) -> Symptom:
    """The most severe and most recent error in these bad trials, or else the last missed limit."""
    errors = [s for graded in reversed(trials) for s in graded.result.symptoms if s.grade]
    error = max(errors, key=lambda s: (s.host == host, s.finding.severity.rank), default=None)
    misses = []
    for graded in trials:
        sample = worst_sample(graded.result.samples, limit)
        if sample and graded.bound and grade_of(sample.value, graded.bound.value, limit):
            misses.append((graded.trial, sample, graded.bound))
    if error and not (misses and error.finding.severity is Status.UNKNOWN):
        return error
    _, sample, bound = misses[-1]
    side = "at most" if limit.is_maximum else "at least"
    message = f"Expected {side} {bound.value:.4g} {limit.unit}, but measured {sample.value:.4g} {limit.unit}"
    evidence = _quoted([(trial, sample) for trial, sample, _ in misses[-3:]])
    return Symptom(Finding(limit.severity_for(bound), "", message, evidence, remedy, bound.basis))


def _quoted(samples: Sequence[tuple[Trial, Sample]]) -> str:
    """A line for each sample that says who took part, under the names of the tool's columns if it has any."""
    columns = list(dict.fromkeys(name for _, sample in samples for name in sample.row))
    rows = []
    for trial, sample in samples:
        others = [host for host in trial.hosts if host != sample.host]
        hosts = f"{sample.host} to {others[0]}" if len(others) == 1 else fold(trial.hosts)
        if "round" in trial.setup:
            hosts += f", round {trial.setup['round']}"
        rows.append([hosts, *(sample.row.get(name, "") for name in columns)] if columns else [hosts, sample.evidence])
    return "\n".join(aligned([["hosts", *columns], *rows]) if columns else map(": ".join, rows))


def _located(symptom: Symptom, end: Endpoint, blame: Blame) -> Finding:
    finding, link = symptom.finding, blame.readings[-1].link
    ends = (f"{host} {part}".removesuffix(f" {ALL_RAILS}") for host, part in sorted((link.near, link.far)))
    location = _LOCATIONS[blame.scope].format(
        part=end.part,
        rail=link.rail,
        partners=fold(reading.other(end).host for reading in blame.readings),
        neighbours=_hostlist(tuple(blame.shared_by)) if blame.scope is Scope.SWITCH else "",
        link=" and ".join(ends),
    )
    if symptom.host == end.host:
        location = f"on {end.part}"
    elif blame.scope is Scope.UNPROVEN:
        if symptom.host:
            location = f"at the far end, {symptom.host}; no healthy peer was left to test {end.part}"
        finding = replace(finding, severity=Status.UNKNOWN, remedy=_RETEST)
    elif finding.severity is Status.UNKNOWN:
        location = location.partition(";")[0]
    else:
        finding = replace(finding, remedy=f"{_FIRST_STEPS.get(blame.scope, '')} {finding.remedy}".strip())
    return _on(ALL_RAILS if blame.scope is Scope.HOST else end.part, finding, location)


def _report_groups(host: str, diagnosis: Diagnosis, remedy: str, findings: Findings) -> None:
    """Only hosts that passed in pairs join larger groups. One passing group of a size clears a host at that size."""
    groups = defaultdict(list)
    for graded in diagnosis.by_host[host]:
        if not graded.is_pair:
            groups[graded.part_of[host], len(graded.ends)].append(graded)
    for (part, size), trials in groups.items():
        if all(graded.grade for graded in trials):
            symptom = main_symptom(trials, diagnosis.limit, host, remedy)
            finding, location = symptom.finding, f"on {part} in a group of {size}"
            if symptom.host not in (None, host):
                location += f", at {symptom.host}"
                finding = replace(finding, severity=Status.UNKNOWN, remedy=_RETEST)
            elif symptom.host is None and finding.severity is not Status.UNKNOWN:
                location += f" ({trials[-1].hostlist}), whose hosts pass in pairs"
                finding = replace(finding, remedy=_CHECK_SWITCHES)
            findings.append(_on(part, finding, location))


def _report_transient(host: str, diagnosis: Diagnosis, findings: Findings) -> None:
    """A later good result clears a slow one. It does not clear wrong values, or an error that was never isolated."""
    latest = {}
    not_readings = (*(earlier for earlier, _ in diagnosis.replaced), *diagnosis.confirming)
    for graded in (*(each for each in not_readings if host in each.part_of), *diagnosis.by_host[host]):
        for symptom in graded.result.symptoms:
            if symptom.if_transient and diagnosis.blamed_hosts.isdisjoint(graded.trial.hosts):
                finding = replace(symptom.finding, severity=symptom.if_transient)
                location = f"among {graded.hostlist}; it did not recur, so it could not be isolated"
                if graded.is_together:
                    rail = graded.trial.setup["rail"]
                    location = f"among {graded.hostlist} on rail {rail}, while their other rails were busy"
                latest[finding.severity] = _on(ALL_RAILS, finding, location)
    for finding in latest.values():
        findings.append(finding)


def _report_slow_when_busy(host: str, diagnosis: Diagnosis, findings: Findings) -> None:
    """Ports that pass alone, but were slow beside the host's other rails, also against a partner that is not."""
    limit, by_part = diagnosis.limit, diagnosis.slow_when_busy[host]
    confirmed = {
        part: trials
        for part, trials in by_part.items()
        if {bool(graded.trial.setup.get("confirms")) for graded in trials} == {True, False}
    }
    if not confirmed:
        return
    trials = [graded for of_part in confirmed.values() for graded in of_part]
    for graded in trials:
        record_samples(host, graded, replace(limit, metric=f"all_rails_busy_{limit.metric}"), findings)
    finding = replace(main_symptom(trials, limit, host, _CHECK_SHARED).finding, severity=Status.WARN)
    partners = fold(other for graded in trials for other in graded.trial.hosts if other != host)
    location = f"on {', '.join(confirmed)} while its other rails were busy, against {partners}; alone, each rail passes"
    findings.append(_on(ALL_RAILS, finding, location))


def _report_missing_rails(rails: Sequence[str], diagnosis: Diagnosis, findings: Findings) -> None:
    """A port that is down is on no rail, so no trial would show it."""
    expected = diagnosis.expected_rails.get(rails[0])
    if not expected or len(rails) >= len(expected.value):
        return
    for rail in expected.value:
        if rail not in rails:
            name = Counter(end.part for end in diagnosis.rails[rail]).most_common(1)[0][0]
            findings.fail(
                Part(name),
                f"Expected {name} on rail {rail}, but it is down, absent or without an address",
                basis=f"{expected} peers",
                remedy="Check the port's cable, state and address: `seatrial run -m host` says which is wrong.",
            )
