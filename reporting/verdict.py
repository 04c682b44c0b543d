"""The one path from results to a verdict: a host's health, coverage, the exit code, and whether to accept."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable

from msgspec import Struct, field

from seatrial.core.model import Status, worst

EXIT_OK, EXIT_FAIL, EXIT_USAGE, EXIT_UNKNOWN = 0, 1, 2, 3
JUDGED = (Status.PASS, Status.WARN, Status.FAIL)
#: The skip reasons of a check that applies.
UNTESTED = ("needs_sudo", "needs_tool", "busy", "unsupported", "not_collected")


class Tally(Struct):
    """The results of one host, or of what hosts share, such as the fabric."""

    counts: Counter[Status] = field(default_factory=Counter)
    #: Skips that were owed: not waived, not optional, and of a part that exists.
    untested: int = 0
    waived: int = 0

    def add(self, status: Status, reason: str | None = None, optional: bool = False, count: int = 1) -> None:
        self.counts[status] += count
        if reason == "waived":
            self.waived += count
        elif reason in UNTESTED and not optional:
            self.untested += count

    @property
    def judged(self) -> int:
        return sum(self.counts[status] for status in JUDGED)

    @property
    def status(self) -> Status:
        """`unknown` if it owed tests and got no verdict at all; `skip` if it owed none."""
        status = worst(+self.counts)
        return Status.UNKNOWN if status is Status.SKIP and self.untested else status


class Decision(Struct, frozen=True):
    #: `skip` never: with nothing judged it is `unknown`.
    status: Status
    exit_code: int
    #: Coverage: the results that have a verdict, and those that owe one.
    judged: int
    owed: int
    below_min_coverage: bool
    waived: int

    @property
    def is_accepted(self) -> bool:
        return self.status in (Status.PASS, Status.WARN)

    @property
    def coverage(self) -> str:
        percent = 1000 * self.judged // (self.owed or 1) / 10
        return f"Coverage is {percent:g}% ({self.judged} of {self.owed} results that apply)"


def decide(
    hosts: Collection[Tally],
    *,
    shared: Tally | None = None,
    complete: bool = True,
    missing_results: int = 0,
    strict: bool = False,
    min_coverage_percent: float | None = None,
    only: Iterable[Status] | None = None,
) -> Decision:
    """The verdict on these hosts, and on what they share. With `only`, those statuses count in place of their own."""
    shared = shared or Tally()
    tallies = [*hosts, shared]
    judged, untested = sum(tally.judged for tally in tallies), sum(tally.untested for tally in tallies)
    waived = sum(tally.waived for tally in tallies)
    owed = judged + untested + missing_results + sum(tally.counts[Status.UNKNOWN] for tally in tallies)
    own = [*(tally.status for tally in hosts), *+shared.counts]
    statuses = {Status.PASS, *(own if only is None else only)}
    if not complete or not (judged or waived):
        statuses.add(Status.UNKNOWN)
    status = worst(statuses)
    too_little = min_coverage_percent is not None and 100 * judged < min_coverage_percent * (owed or 1)
    fails = too_little or (strict and (status is not Status.PASS or untested > 0))
    return Decision(status, EXIT_FAIL if fails else exit_code_of(status), judged, owed, too_little, waived)


def exit_code_of(status: Status) -> int:
    return {Status.FAIL: EXIT_FAIL, Status.UNKNOWN: EXIT_UNKNOWN}.get(status, EXIT_OK)


def certificate_title(decision: Decision, *, is_full: bool, is_shortened: bool = False) -> str:
    """`is_full`: every check of an acceptance run was asked of every host."""
    if not is_full:
        return "Test record (not a full acceptance run)"
    if not decision.is_accepted:
        return "Not accepted" if decision.status is Status.FAIL else "Not accepted: tests are outstanding"
    exceptions = {
        "shortened loads": is_shortened,
        "waivers": decision.waived,
        "untested checks": decision.owed - decision.judged,
    }
    names = [name for name, count in exceptions.items() if count]
    named = " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))
    return f"Acceptance certificate, with {named}" if named else "Acceptance certificate"
