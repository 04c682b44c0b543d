"""What a check writes its findings into."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any, Protocol, TypedDict

from typing_extensions import Unpack

from seatrial.core.model import Finding, Measurement, Part, Series, Status
from seatrial.core.structs import replace

MAX_EVIDENCE_CHARACTERS = 2000
MAX_SERIES_POINTS = 240


class HasPart(Protocol):
    @property
    def part(self) -> Part: ...


Subject = str | Part | HasPart


class Notes(TypedDict, total=False):
    evidence: str
    remedy: str
    basis: str | None
    fix: str | None


def part_of(subject: Subject) -> Part:
    if isinstance(subject, str):
        return Part(subject)
    return subject if isinstance(subject, Part) else subject.part


class Findings:
    """A check that adds nothing here, and raises nothing, passes."""

    def __init__(self) -> None:
        self.items: list[Finding] = []
        self.metrics: dict[str, float] = {}
        self.measurements: list[Measurement] = []
        self.telemetry: list[Series] = []

    def fail(self, subject: Subject, message: str, **notes: Unpack[Notes]) -> None:
        """Do not run jobs on this host."""
        self.add(Status.FAIL, subject, message, **notes)

    def warn(self, subject: Subject, message: str, **notes: Unpack[Notes]) -> None:
        """It works, and someone should look."""
        self.add(Status.WARN, subject, message, **notes)

    def unknown(self, subject: Subject, message: str, **notes: Unpack[Notes]) -> None:
        """This part could not be judged; the others still are."""
        self.add(Status.UNKNOWN, subject, message, **notes)

    def add(self, severity: Status, subject: Subject, message: str, **notes: Unpack[Notes]) -> None:
        part = part_of(subject)
        self.items.append(
            Finding(
                severity=severity,
                component=part.name,
                message=message,
                evidence=(notes.get("evidence") or part.quote)[:MAX_EVIDENCE_CHARACTERS],
                remedy=notes.get("remedy", ""),
                basis=notes.get("basis"),
                fix=notes.get("fix"),
                part_id=part.id,
                serial=part.serial,
            )
        )

    def append(self, finding: Finding) -> None:
        """Add a finding that a shared rule has made."""
        self.items.append(replace(finding, evidence=finding.evidence[:MAX_EVIDENCE_CHARACTERS]))

    def metric(self, name: str, value: float) -> None:
        """A host-wide value. Its name ends in its unit."""
        if math.isfinite(value):
            self.metrics[name] = value

    def measure(
        self,
        subject: Subject,
        name: str,
        value: float,
        *,
        peer: str | None = None,
        floor: float | None = None,
        ceiling: float | None = None,
        basis: str | None = None,
        counter: bool = False,
        **details: Any,
    ) -> None:
        """One part's value, with its threshold. This only records; it does not judge."""
        part = part_of(subject)
        if math.isfinite(value):
            self.measurements.append(
                Measurement(name, value, part.name, peer, floor, ceiling, basis, part.serial, counter, details)
            )

    def series(self, subject: Subject, name: str, points: Iterable[tuple[float, float]]) -> None:
        """Telemetry over time, thinned so that a long soak keeps a bounded record."""
        finite = [point for point in points if math.isfinite(point[1])]
        step = math.ceil(len(finite) / MAX_SERIES_POINTS) or 1
        self.telemetry.append(Series(name, part_of(subject).name, tuple(finite[::step])))
