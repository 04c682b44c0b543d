"""Where one host, or the fabric, stands after the runs of a campaign so far."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable, Container, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from msgspec import Struct, field

from seatrial.core.model import Status, worst
from seatrial.reporting.campaign.contract import Contract, Values
from seatrial.reporting.parts import HostPart, KnownParts
from seatrial.reporting.results import Verdict
from seatrial.reporting.verdict import JUDGED, Tally

ACCEPTED, REJECTED, OUTSTANDING = "accepted", "rejected", "outstanding"
STATES = {Status.PASS: ACCEPTED, Status.WARN: ACCEPTED, Status.FAIL: REJECTED}
#: Skips that another run would not change.
_FINAL_SKIPS = ("not_applicable", "needs_tool", "not_collected")


@functools.cache
def touches(kind: str, check: str) -> bool:
    """A part affects every check but those listed for its kind, so a site's own checks are always voided."""
    unaffected = json.loads(Path(__file__).with_name("unaffected_checks.json").read_text(encoding="utf-8"))
    return not any(fnmatchcase(check, pattern) for pattern in unaffected.get(kind.lower(), ()))


class Attempt(Struct, frozen=True):
    run_id: str
    started: str
    passed: int
    #: Each check that did not pass, with its status and what it said.
    problems: list[tuple[str, Status, str]]
    #: The changes of parts that this run found, and how many earlier verdicts they voided.
    changes: list[str]
    voided: int


class Standing(Struct):
    attempts: list[Attempt] = field(default_factory=list)
    hardware: KnownParts = field(default_factory=KnownParts)
    #: The verdict that stands, for each check that needs no other.
    settled: dict[str, Verdict] = field(default_factory=dict)
    #: Why each of the other checks has none.
    outstanding: dict[str, str] = field(default_factory=dict)
    #: The checks that failed and then passed with no part changed.
    recovered: set[str] = field(default_factory=set)
    #: The number of the run, from 1, that gave each verdict that stands, or that last failed to reach one.
    sources: dict[str, int] = field(default_factory=dict)
    contract: Contract = field(default_factory=Contract)
    #: For each check that compared hosts and did not pass, how many hosts that run had.
    _compared_among: dict[str, int] = field(default_factory=dict)

    @property
    def failed(self) -> dict[str, Verdict]:
        return {check: verdict for check, verdict in self.settled.items() if verdict.status is Status.FAIL}

    @property
    def tally(self) -> Tally:
        tally = Tally()
        for verdict in self.settled.values():
            tally.add(verdict.status, verdict.reason, verdict.optional)
        for _ in self.outstanding:
            tally.add(Status.UNKNOWN)
        return tally

    @property
    def state(self) -> str:
        return STATES.get(self.tally.status, OUTSTANDING)

    @property
    def due(self) -> list[str]:
        """What a re-test runs."""
        return [*self.failed, *self.outstanding]

    def observe(self, parts: Sequence[HostPart], *, is_complete: bool) -> tuple[list[str], int]:
        """Take in the parts that a run saw. Return what changed, and how many earlier verdicts that voids."""
        swaps, losses = self.hardware.observe(parts, is_complete=is_complete)
        changes = [*((swap.after.kind, f"{swap.after.component} {swap}") for swap in swaps), *losses.items()]
        settled = len(self.settled)
        for kind, change in changes:
            for check in [check for check in self.settled if touches(kind, check)]:
                # A failure is not repaired by losing a part.
                if check not in self.failed or any(swap.after.kind == kind for swap in swaps):
                    self._reopen(check, f"voided: {change}")
        return [change for _, change in changes], settled - len(self.settled)

    def take_comparison(self, check: str, verdict: Verdict, expected: Values, host_count: int) -> None:
        """As `take`, for a check that compares hosts. It must not look better because a run left most of them out."""
        earlier_count = self._compared_among.get(check, 0)
        is_stated = verdict.status in JUDGED and any(key in expected for key in verdict.expect_keys or ())
        note = "a later run left out most of its peers; re-test it with them"
        if verdict.status in (Status.FAIL, Status.UNKNOWN):
            if verdict.blocked_by is None:
                self._compared_among[check] = max(host_count, earlier_count)
            self.take(check, verdict, expected)
        elif verdict.reason == "waived" or is_stated or 2 * host_count > earlier_count:
            self._compared_among.pop(check, None)
            self.take(check, verdict, expected)
        elif check in self.failed:
            self.settled[check] = self.settled[check]._replace(detail=note)
        else:
            self._reopen(check, note)

    def restate(self, stated: Values) -> None:
        """Take these expectations into the contract. A pass that rests on another value must be earned again."""
        changed = {key for key, value in stated.items() if self.contract.values.get(key) != value}
        self.contract.values.update(stated)
        for check, verdict in list(self.settled.items()) if changed else ():
            _, was = self.contract.judged.get(check, (None, {}))
            why = self.contract.unmet(changed.intersection(verdict.expect_keys or ()), was)
            if why and verdict.status is not Status.FAIL:
                self._reopen(check, why)

    def note_source(self, check: str, verdict: Verdict, run: int) -> None:
        """Call this once a run's verdict was offered, whether or not it was taken."""
        if self.settled.get(check) is verdict or (verdict.status is Status.UNKNOWN and check in self.outstanding):
            self.sources[check] = run

    def distrust(self, runs: Container[int], why: str) -> None:
        """Nothing but a failure or a waiver stands on these runs alone."""
        for check, verdict in list(self.settled.items()):
            if self.sources.get(check) in runs and verdict.status is not Status.FAIL and verdict.reason != "waived":
                self._reopen(check, why)

    def end_waivers(self, has_ended: Callable[[str, Verdict], str | None]) -> None:
        """What a waiver hid counts again once `has_ended` says why it no longer holds."""
        for check, verdict in list(self.settled.items()):
            if verdict.reason == "waived" and (why := has_ended(check, verdict)):
                hidden = worst(finding.severity for finding in verdict.findings)
                verdict = verdict._replace(status=hidden, reason=None, detail=why)
                if hidden in JUDGED:
                    self.settled[check] = verdict
                else:
                    self._reopen(check, f"no verdict, and {why}")

    def take(self, check: str, verdict: Verdict, expected: Values) -> None:
        """A verdict replaces the one before. The lack of one clears no failure, and a skip undoes no verdict."""
        before = self.settled.get(check)
        had_failed = before is not None and before.status is Status.FAIL
        if verdict.status in JUDGED:
            # The first release did not record a verdict's keys, so any of them may have cleared a failure.
            keys = self.contract.values if verdict.expect_keys is None and had_failed else verdict.expect_keys or ()
            if verdict.status is Status.FAIL or not (why := self.contract.unmet(keys, expected)):
                if not self.contract.note(check, verdict, expected) and had_failed and verdict.status is Status.PASS:
                    self.recovered.add(check)
                self._settle(check, verdict)
            elif before is None:
                self.outstanding[check] = why
        elif verdict.reason == "waived":
            self._settle(check, verdict)
        elif verdict.status is Status.UNKNOWN:
            if not had_failed:
                self._reopen(check, f"no verdict: {verdict.summary}")
        elif before is None:
            self._take_skip(check, verdict)

    def _take_skip(self, check: str, verdict: Verdict) -> None:
        is_final = verdict.reason in _FINAL_SKIPS or (verdict.optional and verdict.reason != "busy")
        # What could be tested before is still owed, unless the inventory now says that the part is not there.
        has_zero_count = any(self.contract.values.get(key) == 0 for key in ("gpu.count", "rdma.count"))
        is_ruled_out = has_zero_count and verdict.reason == "not_applicable"
        if is_final and (check not in self.contract.judged or is_ruled_out):
            self._settle(check, verdict)
        else:
            self.outstanding[check] = f"not tested: {verdict.detail}"

    def _settle(self, check: str, verdict: Verdict) -> None:
        self.settled[check] = verdict
        self.outstanding.pop(check, None)

    def _reopen(self, check: str, why: str) -> None:
        self.settled.pop(check, None)
        self.sources.pop(check, None)
        self.recovered.discard(check)
        self.outstanding[check] = why
