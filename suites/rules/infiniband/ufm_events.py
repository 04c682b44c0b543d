"""Reduce a stream of UFM events to the links they implicate. Memory grows with the fabric, not with the log."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from functools import cache
from pathlib import Path

from msgspec import Struct, field

from seatrial.core.model import Status
from seatrial.core.precompiled import read_table
from seatrial.core.text import counted
from seatrial.parsers.infiniband.topology import Port, switches_first
from seatrial.parsers.infiniband.ufm_events import Event
from seatrial.suites.rules.infiniband.findings import RESEAT, PortFinding, port_finding

BURST_EVENTS = 50
BURST_SPAN = timedelta(seconds=1)
#: UFM polls counters, so events caused by replacing a cable arrive some time later.
SETTLING = timedelta(minutes=5)
_UNHEALTHY = 702
_MAX_NODES = 8


class ReplacedCable(Struct, frozen=True):
    """A cable that the user reports as replaced, identified by serial number or by switch port."""

    name: str
    port: int | None = None
    when: datetime | None = None


class SuspectLink(Struct, eq=False):
    """One link's events since its cable was last changed."""

    ends: tuple[Port, ...]
    codes: Counter[int] = field(default_factory=Counter)
    first: datetime | None = None
    #: The latest of the most severe events.
    cause: Event | None = None
    last: datetime | None = None
    serial: str | None = None
    replaced: datetime | None = None

    def extend(self, cause: Event | None, first: datetime | None, last: datetime | None) -> None:
        causes = filter(None, (cause, self.cause))
        self.cause = max(causes, key=lambda e: (codes()[e.code][0] == "cable", e.time or datetime.min), default=None)
        self.first = min(filter(None, (self.first, first)), default=None)
        self.last = max(filter(None, (self.last, last)), default=None)

    def clear(self) -> int:
        """Clear the link's events, and return how many there were."""
        count = self.codes.total()
        self.codes, self.first, self.cause, self.last = Counter(), None, None, None
        return count

    @property
    def reason(self) -> str:
        return ", ".join(f"{codes()[code][1]} ({counted(n, 'event')} {code})" for code, n in self.codes.most_common())


class EventCount(Struct):
    count: int
    example: Event
    #: The first few hosts or switches that the events name.
    nodes: dict[str, None] = field(default_factory=dict)


@cache
def codes() -> Mapping[int, tuple[str, str]]:
    """Return each event code's group and description."""
    table = read_table(Path(__file__).with_name("codes.yaml"))
    return {code: (group, description) for group, entries in table.items() for code, description in entries.items()}


def mark_bursts(events: Iterable[Event]) -> Iterator[tuple[Event, bool]]:
    """Yield each event, and whether it is one of 50 within a second. At most 50 events are buffered."""
    window: deque[Event] = deque()
    in_burst = 0
    for event in events:
        if event.time is None:
            yield event, False
            continue
        while window and (len(window) == BURST_EVENTS or abs(event.time - (window[0].time or event.time)) > BURST_SPAN):
            yield window.popleft(), in_burst > 0
            in_burst -= 1
        window.append(event)
        if len(window) == BURST_EVENTS:
            in_burst = BURST_EVENTS
    yield from ((event, index < in_burst) for index, event in enumerate(window))


class Triage:
    def __init__(self, events: Iterable[Event], since: datetime | None = None, replaced: Sequence[ReplacedCable] = ()):
        #: How many events there were, and how many were dropped for each reason.
        self.read = 0
        self.dropped: Counter[str] = Counter()
        #: Events that implicate no switch port but may matter, by group (unknown, alarm, host or burst) and code.
        self.other_events: dict[tuple[str, int], EventCount] = {}
        self._replaced = replaced
        self._suspects: dict[Hashable, SuspectLink] = {}
        for event, in_burst in mark_bursts(events):
            self.read += 1
            if since and event.time and event.time < since:
                self.dropped["too old"] += 1
            else:
                self._add(event, in_burst)

    @property
    def suspects(self) -> list[SuspectLink]:
        found = (suspect for suspect in dict.fromkeys(self._suspects.values()) if suspect.cause)
        return sorted(found, key=lambda suspect: (suspect.ends[0].name, suspect.ends[0].number))

    def _add(self, event: Event, in_burst: bool) -> None:
        group = codes().get(event.code, ("unknown", ""))[0]
        names_link = group in ("cable", "link")
        if group == "new_cable" or "S/N" in event.line:
            self._track_cable(event, is_new=group == "new_cable")
        if in_burst:
            self.dropped["in bursts"] += 1
        if names_link and in_burst:
            self._count("burst", event)
        elif names_link:
            self._add_to_link(event, group)
        elif group in ("unknown", "alarm", "host"):
            self._count(group, event)

    def _count(self, group: str, event: Event) -> None:
        tally = self.other_events.setdefault((group, event.code), EventCount(0, event))
        tally.count += 1
        if group != "burst" and len(tally.nodes) < _MAX_NODES and (node := event.node):
            tally.nodes[node] = None

    def _track_cable(self, event: Event, is_new: bool) -> None:
        if not (ends := switches_first(event.ends)):
            return
        suspect, serial = self._suspect(ends), event.cable_serial
        changed = bool(serial and suspect.serial and serial != suspect.serial)
        # Removing a cable is its last event, so all earlier events on the link belong to it.
        is_pulled = any(cable.port is None and cable.name == (serial or "").lower() for cable in self._replaced)
        if changed or is_pulled or (is_new and not (serial and serial == suspect.serial)):
            self.dropped["of replaced cables"] += suspect.clear()
            suspect.replaced = event.time if is_new or is_pulled or event.level == "INFO" else None
        suspect.serial = serial or (None if is_new else suspect.serial)

    def _add_to_link(self, event: Event, group: str) -> None:
        ends = switches_first(event.ends)
        if "Aggregation Node" in event.line or (event.code == _UNHEALTHY and "MANUAL" in event.line):
            self.dropped["marked by hand, or inside a switch"] += 1
            return
        if not ends or (group == "link" and any(end.kind == "hca" for end in ends)):
            self._count("host" if ends else "alarm", event)
            return
        suspect = self._suspect(ends)
        if self._predates_replacement(event, suspect):
            self.dropped["of replaced cables"] += 1 + suspect.clear()
            return
        suspect.codes[event.code] += 1
        suspect.extend(event, event.time, event.time)

    def _predates_replacement(self, event: Event, suspect: SuspectLink) -> bool:
        places = {(name, end.number) for end in suspect.ends for name in (end.name.lower(), end.guid)}
        places.add(((event.cable_serial or "").lower(), 0))
        times = [
            cable.when or datetime.max - SETTLING for cable in self._replaced if (cable.name, cable.port or 0) in places
        ]
        return any((event.time or datetime.min) <= time + SETTLING for time in filter(None, (*times, suspect.replaced)))

    def _suspect(self, ends: tuple[Port, ...]) -> SuspectLink:
        """Find or create the link. Events identify it by either end, and an end by name or GUID."""
        names = ((name, end.number) for end in ends for name in (end.guid, None if end.is_unnamed else end.name))
        keys = [(name, number) for name, number in names if name]
        first, *others = dict.fromkeys(self._suspects[key] for key in keys if key in self._suspects) or [
            SuspectLink(ends)
        ]
        for other in others:
            first.codes += other.codes
            first.extend(other.cause, other.first, other.last)
            self._suspects |= {key: first for key, suspect in self._suspects.items() if suspect is other}
        first.ends = max(first.ends, ends, key=lambda e: (len(e), sum(bool(p.guid) + bool(p.description) for p in e)))
        self._suspects |= dict.fromkeys(keys, first)
        return first

    def findings(self) -> Iterator[PortFinding]:
        """Yield findings for a log excerpt, including events that a reboot can cause."""
        for suspect in self.suspects:
            assert suspect.cause
            is_severe = suspect.cause.level == "CRITICAL" or _UNHEALTHY in suspect.codes or suspect.codes.total() > 2
            message = f"UFM reports {' <-> '.join(map(str, suspect.ends))}: {suspect.reason}"
            remedy = f"`seatrial fabric ufm` gives the command that disables it. {RESEAT}"
            yield port_finding(
                Status.FAIL if is_severe else Status.WARN, suspect.ends, message, remedy, suspect.cause.line
            )
        for (group, code), tally in self.other_events.items():
            event = tally.example
            if group != "alarm" and event.level == "INFO":
                continue
            is_unexplained = group in ("alarm", "unknown")
            remedy = "Look the event up in UFM." if is_unexplained else "No fault if a reboot explains it."
            what = codes()[code][1] if code in codes() else "a code that seatrial does not know"
            ends = switches_first(event.ends)
            at = "first at" if tally.count > 1 else "at"
            where = f", {at} {' <-> '.join(map(str, ends))}" if ends else ""
            if tally.nodes and not ends:
                where = f", {at if len(tally.nodes) == _MAX_NODES else 'at'} {', '.join(tally.nodes)}"
            message = f"UFM reports {counted(tally.count, 'event')} {code}: {what}{where}"
            yield port_finding(Status.WARN, ends, message, remedy, event.line)
