"""A run's exit code. It answers "must someone act?", so drained hosts do not set it."""

from __future__ import annotations

from collections.abc import Collection

from msgspec import Struct

from seatrial.core.model import Status
from seatrial.reporting.changes import Changes
from seatrial.reporting.results import Results


class Gate(Struct, frozen=True):
    strict: bool = False
    new_only: bool = False
    min_coverage_percent: float | None = None

    def decide(self, results: Results, changes: Changes | None) -> tuple[int, list[str]]:
        """The exit code, and the sentences that explain where it is not the plain one."""
        excused, new, notes = _excused(results), None, []
        if excused:
            notes.append("Drained hosts do not set the exit code.")
        if self.new_only and changes:
            new = {Status(change.severity) for change in changes.of_kind("new") if change.host not in excused}
            notes.append("Only new faults set the exit code.")
        decision = results.summary.decide(
            without=excused, strict=self.strict, min_coverage_percent=self.min_coverage_percent, only=new
        )
        if self.min_coverage_percent is not None:
            shortfall = f", below the {self.min_coverage_percent:g}% asked for" if decision.below_min_coverage else ""
            notes.append(f"{decision.coverage}{shortfall}.")
        return decision.exit_code, notes


def _excused(results: Results) -> Collection[str]:
    """Drained hosts, unless they are what was asked about: under acceptance, or where there are no others."""
    drained = results.summary.drained
    asked_about = results.summary.header.get("acceptance") or all(host in drained for host in results.hosts)
    return () if asked_about else drained
