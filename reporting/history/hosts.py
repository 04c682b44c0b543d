"""Each host's parts and versions from run to run, and where each serial has been."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping

from msgspec import Struct, field

from seatrial.reporting.changes import Change
from seatrial.reporting.history.database import Database
from seatrial.reporting.parts import HostPart, follow
from seatrial.reporting.results import Results

_LAST_SIGHTING = "SELECT * FROM sightings WHERE serial = ? ORDER BY last_run DESC, id DESC LIMIT 1"


class HostState(Struct):
    parts: list[HostPart] = field(default_factory=list)
    versions: dict[str, str] = field(default_factory=dict)
    #: The checks that have ever given it a verdict.
    judged: set[str] = field(default_factory=set)
    loaded_run: int = 0

    @classmethod
    def read(cls, database: Database, host: str) -> HostState:
        row = database.execute("SELECT * FROM hosts WHERE host = ?", (host,)).fetchone()
        if not row:
            return cls()
        parts = [HostPart(*part) for part in json.loads(row["parts"])]
        return cls(parts, json.loads(row["versions"]), set(json.loads(row["judged"])), row["loaded_run"])

    def write(self, database: Database, host: str, run: int) -> None:
        state = map(json.dumps, (self.parts, self.versions, sorted(self.judged)))
        database.execute("REPLACE INTO hosts VALUES (?, ?, ?, ?, ?, ?)", (host, *state, self.loaded_run, run))


def follow_parts(database: Database, run: int, results: Results, states: Mapping[str, HostState]) -> Iterator[Change]:
    hosts = [host for host in results.parts if host in states]
    for host in hosts:
        state, versions = states[host], results.versions[host]
        state.parts, part_changes = follow(state.parts, results.parts[host])
        updates = {n: f"{state.versions[n]} -> {v}" for n, v in versions.items() if state.versions.get(n, v) != v}
        state.versions |= versions
        yield from (Change("version", host, "", "", f"{name} {update}") for name, update in updates.items())
        # One update of eight GPUs is one line, and none if the host's versions already show it.
        flashed = {f"{c.after.kind} {c}" for c in part_changes if not c.swapped}
        descriptions = tuple(f" {update}" for update in updates.values())
        yield from (
            Change("version", host, "", "", text) for text in sorted(flashed) if not text.endswith(descriptions)
        )
        for change in (change for change in part_changes if change.swapped):
            last = database.execute(_LAST_SIGHTING, (change.after.serial,)).fetchone()
            origin = f"it was {last['component']} of {last['host']}" if last else ""
            yield Change("swapped", host, "", change.after.component, str(change), origin)
    for host in hosts:
        # The functions of one card share its serial.
        for part in {part.serial: part for part in reversed(results.parts[host]) if part.serial}.values():
            _sight(database, run, host, part)


def _sight(database: Database, run: int, host: str, part: HostPart) -> None:
    last = database.execute(_LAST_SIGHTING, (part.serial,)).fetchone()
    # A cable has one serial at both ends, so a stay may go on beside another.
    stay = "UPDATE sightings SET last_run = ? WHERE serial = ? AND host = ? AND component = ? AND last_run >= ?"
    unbroken_since = last and min(last["last_run"], run - 1)
    if not (last and database.execute(stay, (run, part.serial, host, part.component, unbroken_since)).rowcount):
        place = (part.serial, host, part.component)
        database.execute("INSERT INTO sightings VALUES (NULL, ?, ?, ?, ?, ?)", (*place, run, run))
