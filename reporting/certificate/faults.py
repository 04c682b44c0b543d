"""What is wrong, what was wrong, what was waived, and what was not tested. Nothing here is cut short."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from seatrial.core.hostnames import fold
from seatrial.core.model import CONNECTION, Finding, Status
from seatrial.core.text import natural, with_part
from seatrial.reporting.certificate.outcomes import Outcomes, Run, label_of
from seatrial.reporting.grouping import grouped
from seatrial.reporting.parts import identified
from seatrial.reporting.results import Verdict
from seatrial.reporting.verdict import UNTESTED

NO_VERDICT, NOT_TESTED, OPTIONAL, NOT_APPLICABLE = _GAPS = "No verdict", "Not tested", "Optional", "Does not apply"


#: The fields of an `Event` from its text on.
_What = tuple[str, str, tuple[Status, str], tuple[Status, str] | None, int | None]


class Fault(NamedTuple):
    check: str
    text: str
    hosts: str
    note: str


class Remedy(NamedTuple):
    severity: Status
    text: str
    faults: list[Fault]


class Waiver(NamedTuple):
    hosts: str
    checks: list[str]
    reason: str
    hidden: list[str]


class Gap(NamedTuple):
    kind: str
    why: str
    checks: tuple[str, ...]
    hosts: str


class Event(NamedTuple):
    run: int
    hosts: str
    text: str
    check: str = ""
    #: What the check said then, and what it says now in which run.
    then: tuple[Status, str] | None = None
    now: tuple[Status, str] | None = None
    now_in: int | None = None


def _each(outcomes: Outcomes) -> Iterator[tuple[str, str, Verdict]]:
    """Every verdict but the passes."""
    passed = Status.PASS
    return (
        (name, check, verdict)
        for name, own in outcomes.verdicts.items()
        for check, verdict in own.items()
        if verdict.status is not passed
    )


def _text(finding: Finding) -> str:
    return finding.message if finding.severity is Status.UNKNOWN else with_part(finding.component, finding.message)


def _with_serials(places: Iterable[tuple[str, str | None]]) -> str:
    serials = grouped(dict.fromkeys(places))
    bare = [host for host, own in serials.items() if not any(own)]
    named = (
        f"{host} (part's {', '.join(identified(s) for s in own if s)})" for host, own in serials.items() if any(own)
    )
    return ", ".join(filter(None, (fold(bare), *named)))


def standing(outcomes: Outcomes) -> list[Remedy]:
    """Every failure and warning that stands, by remedy."""
    places = grouped(
        ((finding.severity, finding.remedy, check, _text(finding), verdict.detail), (name, finding.serial))
        for name, check, verdict in _each(outcomes)
        if verdict.status in (Status.FAIL, Status.WARN, Status.UNKNOWN)
        for finding in verdict.findings
        if finding.severity is not Status.UNKNOWN
    )
    faults = grouped(
        ((severity, remedy), Fault(check, text, _with_serials(where), note))
        for (severity, remedy, check, text, note), where in places.items()
    )
    return sorted((Remedy(*key, own) for key, own in faults.items()), key=lambda remedy: -remedy.severity.rank)


def waivers(outcomes: Outcomes) -> list[Waiver]:
    by_host = grouped(((name, v.detail), (check, v)) for name, check, v in _each(outcomes) if v.reason == "waived")
    hosts: dict[tuple[tuple[str, ...], str, tuple[str, ...]], list[str]] = defaultdict(list)
    for (name, reason), waived in by_host.items():
        hidden = dict.fromkeys(_text(finding) for _, verdict in waived for finding in verdict.findings)
        hosts[tuple(check for check, _ in waived), reason, tuple(hidden)].append(name)
    return [Waiver(outcomes.where(names), [*checks], why, [*hidden]) for (checks, why, hidden), names in hosts.items()]


def _gap_of(verdict: Verdict) -> tuple[str, str] | None:
    if verdict.status is Status.UNKNOWN:
        return NO_VERDICT, verdict.summary
    if verdict.reason in UNTESTED:
        return OPTIONAL if verdict.optional else NOT_TESTED, verdict.detail
    return (NOT_APPLICABLE, verdict.detail) if verdict.reason == "not_applicable" else None


def gaps(outcomes: Outcomes) -> list[Gap]:
    """Hosts share a row only if they lack the same checks, for the same reason."""
    checks = grouped(((gap, name), check) for name, check, verdict in _each(outcomes) if (gap := _gap_of(verdict)))
    hosts = grouped(((*gap, tuple(sorted(own))), name) for (gap, name), own in checks.items())
    found = (Gap(*key, outcomes.where(names)) for key, names in hosts.items())
    return sorted(found, key=lambda gap: (_GAPS.index(gap.kind), gap.checks))


class History:
    """The faults that no longer stand, and the parts and versions that changed between runs."""

    def __init__(self, outcomes: Outcomes) -> None:
        self._outcomes = outcomes
        self.events: list[Event] = []

    def add(self, run: Run, changes: Iterable[tuple[str, str]]) -> None:
        changed = [Event(run.number, fold(hosts), text) for text, hosts in grouped(changes).items()]
        places = grouped(self._superseded(run))
        found = [Event(run.number, _with_serials(where), *what) for what, where in places.items()]
        for events in (changed, found):
            self.events += sorted(events, key=lambda event: natural(event.hosts))

    def _superseded(self, run: Run) -> Iterator[tuple[_What, tuple[str, str | None]]]:
        for subject, verdicts in run.results.by_subject().items():
            for check, verdict in verdicts.items():
                if not verdict.findings or verdict.blocked_by not in (None, CONNECTION):
                    continue
                if (source := self._outcomes.source(subject, check)) == run.number:
                    continue
                then, now = label_of(verdict), label_of(self._outcomes.verdict(subject, check))
                for finding in verdict.findings:
                    if verdict.blocked_by == CONNECTION:
                        yield (finding.message, CONNECTION, then, None, None), (subject, None)
                    else:
                        yield (_text(finding), check, then, now, source), (subject, finding.serial)
