"""Findings for kernel messages other than Xids."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from seatrial.checks import Findings
from seatrial.core.model import Part, Status
from seatrial.core.precompiled import read_table
from seatrial.parsers.kernel.events import Event, KernelLog, Occurrences
from seatrial.parsers.sysfs.pci import normal_address

_MAX_PARTS = 32


@dataclass(frozen=True, kw_only=True)
class RatedEvent(Event):
    """An event with its row of events.yaml. The field names are keys in the output of `seatrial inspect --json`."""

    severity: Status
    says: str
    remedy: str
    hours: float | None
    read_live_by: str | None


@cache
def event_rules() -> Mapping[str, Mapping[str, Mapping[str, Any]]]:
    """The rows of events.yaml, by subject and event."""
    return dict(read_table(Path(__file__).with_suffix(".yaml")))


def rate(event: Event) -> RatedEvent:
    rule = event_rules()[event.subject][event.name]
    rating = {
        "severity": Status(rule["severity"]),
        "says": rule["message"],
        "remedy": rule["remedy"],
        "hours": rule.get("hours"),
        "read_live_by": rule.get("superseded_by"),
    }
    return RatedEvent(**(vars(event) | rating))


def lookback_hours(subject: str) -> float | None:
    """How far back a subject's events count. None if some of them count until the next boot."""
    hours = [rule.get("hours", 0) for rule in event_rules()[subject].values()]
    return max(hours) if all(hours) else None


def quote(*items: Occurrences) -> str:
    return "\n".join(item.first_line + (f"  ({item.count} times)" if item.count > 1 else "") for item in items[:6])


def report_events(log: KernelLog, subject: str, findings: Findings) -> None:
    """Report each part's most severe event. One that names no part is dropped if a named one is as severe."""
    by_part: dict[str | None, list[RatedEvent]] = defaultdict(list)
    for event in map(rate, log.events):
        if event.subject == subject and log.is_recent(event, event.hours):
            by_part[event.part].append(event)
    causes = {part: max(events, key=lambda event: event.severity.rank) for part, events in by_part.items()}
    unnamed = causes.get(None)
    if unnamed and any(part and cause.severity.rank >= unnamed.severity.rank for part, cause in causes.items()):
        del causes[None]
    by_severity = sorted(causes.values(), key=lambda event: -event.severity.rank)
    for cause in by_severity[:_MAX_PARTS]:
        name = _part_name(cause)
        # With no part id, any other fault explains a hung task. A crash is always reported.
        is_crash = subject == "lockups" and cause.severity is Status.FAIL
        findings.add(
            cause.severity,
            Part(name, "kernel" if is_crash else cause.part),
            f"{name}: {cause.says}" if cause.part else cause.says[:1].upper() + cause.says[1:],
            evidence=quote(cause, *(event for event in by_part[cause.part] if event is not cause)),
            remedy=cause.remedy,
        )
    if rest := by_severity[_MAX_PARTS:]:
        findings.add(rest[0].severity, subject, f"{len(rest)} more parts have similar messages", remedy=rest[0].remedy)


def _part_name(event: Event) -> str:
    if not event.part:
        return event.part_name
    is_memory = event.subject == "mce" and not normal_address(event.part)
    return f"{'DIMM' if is_memory else event.part_name} {event.part}"
