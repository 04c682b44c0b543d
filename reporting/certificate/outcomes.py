"""Which verdict stands for each host and check, which run gave it, and how long that run's load took."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from msgspec import Struct

from seatrial.core.hostnames import fold
from seatrial.core.model import Status
from seatrial.core.text import number
from seatrial.reporting.loads import LoadLengths, LoadRun
from seatrial.reporting.results import Results, Verdict
from seatrial.reporting.verdict import JUDGED, UNTESTED

NOT_TESTED = (Status.SKIP, "not tested")
_LABELS = {status: (status, status.value) for status in JUDGED} | {Status.UNKNOWN: (Status.UNKNOWN, "no verdict")}
_NEVER_RUN = Verdict(Status.SKIP, reason="not_collected")


class Outcomes(Struct, frozen=True):
    hosts: Sequence[str]
    #: By subject, which is a host, a rack or the fabric, and by check.
    verdicts: Mapping[str, Mapping[str, Verdict]]
    #: The number of the run that gave a subject's verdict; None where no run's stands.
    source: Callable[[str, str], int | None]
    loads: LoadLengths

    def verdict(self, subject: str, check: str) -> Verdict:
        return self.verdicts.get(subject, {}).get(check, _NEVER_RUN)

    def where(self, names: Collection[str]) -> str:
        return "every host" if len(self.hosts) > 1 and set(names) == set(self.hosts) else fold(names)


class Run(Struct, frozen=True):
    number: int
    results: Results
    outcomes: Outcomes

    def subject(self, host: str, check: str) -> str:
        verdict = self.results.verdicts[host].get(check)
        return self.results.subject_of(host, verdict) if verdict else host

    def stands(self, host: str, check: str) -> bool:
        """Whether what this run found on the host is still the last word."""
        is_in_run = check in self.results.verdicts[host]
        return is_in_run and self.outcomes.source(self.subject(host, check), check) == self.number


def label_of(verdict: Verdict) -> tuple[Status, str]:
    if verdict.status in _LABELS:
        return _LABELS[verdict.status]
    if verdict.reason == "waived":
        return Status.WARN, "waived"
    return NOT_TESTED if verdict.reason in UNTESTED else (Status.SKIP, "does not apply")


def span(values: Iterable[float]) -> str:
    ordered = sorted(values)
    # A line may break after a hyphen, and 2e-05 would then read as 2.
    return " to ".join(dict.fromkeys(map(number, (ordered[0], ordered[-1])))).replace("e-", "e\N{MINUS SIGN}")


class Tested:
    """A row's last columns: the results of its hosts, their runs, and how long the load was."""

    def __init__(self) -> None:
        self.was_judged = False
        self._counts: Counter[tuple[Status, str]] = Counter()
        self._runs: dict[int, list[str]] = defaultdict(list)
        self._loads: set[LoadRun | None] = set()

    def add(self, outcomes: Outcomes, subject: str, check: str, host: str = "", *, applied: bool = True) -> None:
        """A pass says nothing of a value that was not `applied`."""
        verdict, host = outcomes.verdict(subject, check), host or subject
        self._counts[NOT_TESTED if not applied and verdict.status is Status.PASS else label_of(verdict)] += 1
        self.was_judged |= verdict.status in JUDGED
        if (verdict.findings or verdict.status is not Status.SKIP) and (run := outcomes.source(subject, check)):
            self._runs[run].append(host)
        if (host, check) in outcomes.loads.used:
            self._loads.add(outcomes.loads.used[host, check])

    @property
    def counts(self) -> list[tuple[Status, str, int]]:
        return sorted(((*label, count) for label, count in self._counts.items()), key=lambda each: -each[0].rank)

    @property
    def runs(self) -> list[str]:
        """The earliest run, then each later one with the hosts on which it replaced that."""
        ordered = sorted(self._runs.items())
        return [f"{run} on {fold(hosts)}" if index else str(run) for index, (run, hosts) in enumerate(ordered)]

    @property
    def duration(self) -> list[str]:
        """What the load was set to, and the time that it took on a host. Empty for a check with no load."""
        loads = [load for load in self._loads if load]
        lines = sorted({", ".join(each.worded(each.value) for each in load.lengths) for load in loads} - {""})
        lines = [f"set to {line}" for line in lines]
        if loads:
            trials = span(load.trials for load in loads)
            took = f"took {span(round(load.seconds) or load.seconds for load in loads)} s"
            lines.append(took if trials == "1" else f"{trials} trials {took}")
        return [*lines, "not recorded"] if None in self._loads else lines
