"""What a run changed in what was known of a fleet."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct, field

from seatrial.core.hostnames import fold
from seatrial.core.model import Status
from seatrial.core.text import moment, with_part
from seatrial.reporting.grouping import grouped

TITLES = {
    "new": "New",
    "fixed": "Fixed",
    "still_broken": "Still broken",
    "not_retested": "Not shown to be fixed",
    "swapped": "Parts swapped",
    "version": "Versions changed",
    "counter": "Counters growing",
    "drift": "Drifting down",
}
_ALWAYS_SHOWN = ("new", "fixed", "still_broken")


class Change(NamedTuple):
    #: A key of TITLES.
    kind: str
    host: str
    check: str
    component: str
    message: str
    note: str = ""
    #: A fault's status.
    severity: str = ""

    @property
    def text(self) -> str:
        return with_part(self.component, self.message) + (f" ({self.note})" if self.note else "")


class Section(NamedTuple):
    kind: str
    total: int
    #: Identical changes share a row, with their hosts as a range.
    rows: list[tuple[str, Change]]
    rows_left_out: int

    @property
    def heading(self) -> str:
        return f"{TITLES[self.kind]}: {self.total or 'none'}"


class Changes(Struct):
    #: When the run before this one started; None if there was none.
    since: str | None = None
    items: list[Change] = field(default_factory=list)

    @property
    def heading(self) -> str:
        return f"Since the run of {moment(self.since)} UTC" if self.since else "The first run in this history"

    def of_kind(self, kind: str) -> list[Change]:
        return [change for change in self.items if change.kind == kind]

    def sections(self, most_rows: int) -> Iterator[Section]:
        for kind in TITLES:
            changes = sorted(self.of_kind(kind), key=lambda change: -Status(change.severity or "pass").rank)
            similar = grouped((change._replace(host=""), change.host) for change in changes)
            rows = [(fold(hosts), change) for change, hosts in list(similar.items())[:most_rows]]
            if rows or kind in _ALWAYS_SHOWN:
                yield Section(kind, len(changes), rows, len(similar) - len(rows))
