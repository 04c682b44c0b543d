"""What a rule extracts from one trial of a load between hosts. The planner and the check both grade it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import Any

from msgspec import Struct, field

from seatrial.core.model import Finding, Status
from seatrial.core.structs import replace


class Grade(IntEnum):
    GOOD = 0
    #: Close enough to the limit to be noise.
    MARGINAL = 1
    BAD = 2


class Sample(Struct, frozen=True):
    """A value measured on the sending host."""

    host: str
    value: float
    evidence: str = ""
    details: Mapping[str, Any] = field(default_factory=dict)
    #: The duration of each loop that the value averages.
    seconds: Sequence[float] = ()
    #: In place of `evidence`, for a tool that prints a table: the row's values, by the names of their columns.
    row: Mapping[str, str] = field(default_factory=dict)


class Symptom(Struct, frozen=True):
    """A finding whose component is not known until the fault has been isolated."""

    finding: Finding
    #: With GOOD it is reported on `host`, and the trial is graded by its samples alone.
    grade: Grade = Grade.BAD
    #: The host that the output itself shows to be the cause.
    host: str | None = None
    #: Its severity if it does not recur. With None it is then ignored as noise.
    if_transient: Status | None = None
    #: Software causes it as easily as hardware, so it is `unknown` if every pair has it.
    may_be_software: bool = False

    @classmethod
    def of(
        cls, message: str, evidence: str = "", remedy: str = "", severity: Status = Status.FAIL, **more: Any
    ) -> Symptom:
        return cls(Finding(severity, "", message, evidence, remedy), **more)

    def with_finding(self, **changes: Any) -> Symptom:
        return replace(self, finding=replace(self.finding, **changes))


class TrialResult(Struct, frozen=True):
    """A result with neither samples nor symptoms is graded BAD."""

    samples: Sequence[Sample] = ()
    symptoms: Sequence[Symptom] = ()
    parse_error: str | None = None
