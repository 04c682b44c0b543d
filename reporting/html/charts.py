"""The data behind the bandwidth matrices, the distributions and the telemetry."""

from __future__ import annotations

import heapq
import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import Struct

from seatrial.core.text import natural, number
from seatrial.reporting.html.partners import excuse_for
from seatrial.reporting.records import Record
from seatrial.reporting.results import Reading, Results
from seatrial.reporting.units import Label, label_of

MAX_MATRIX_SIDE = 32
#: A fleet too large for a matrix shows the hosts that were below a floor, and fills up to this many with the slowest.
MIN_MATRIX_SIDE = 12
MAX_DISTRIBUTIONS = 48
#: For faulty results, and as many again for healthy ones.
MAX_TELEMETRY_POINTS = 100_000
_BINS = 32
_Located = tuple[str, Reading]


class Distribution(Struct, frozen=True):
    check: str
    title: str
    label: Label
    count: int
    low: float
    median: float
    high: float
    floors: list[float]
    ceilings: list[float]
    bases: list[str]
    outside: int
    #: Those outside that count against no part of the host that measured them.
    excused: int
    #: Bars, as their middles and their counts: within the thresholds, excused, and at fault.
    bars: tuple[list[float], list[int], list[int], list[int]]
    #: The host, part and value that are nearest to failing.
    worst: list[tuple[str, str, float]]


def label(reading: Reading) -> Label:
    """A reading's title for people, and its unit."""
    title, unit = label_of(reading.name)
    return Label(title + reading.title.removeprefix(reading.name), unit)


def _by_title(readings: Iterable[_Located]) -> list[tuple[tuple[str, str], list[_Located]]]:
    groups = defaultdict(list)
    for located in readings:
        groups[located[1].check, located[1].title].append(located)
    return sorted(groups.items(), key=lambda group: natural(" ".join(group[0])))


def distributions(results: Results) -> list[Distribution]:
    levels = (located for located in results.each_reading() if not located[1].counter)
    return [_distribution(results, check, title, group) for (check, title), group in _by_title(levels)]


def _distribution(results: Results, check: str, title: str, group: Sequence[_Located]) -> Distribution:
    values = [reading.value for _, reading in group]
    floors = sorted({f.floor for _, f in group if f.floor is not None})
    ceilings = sorted({f.ceiling for _, f in group if f.ceiling is not None})
    start, end = min(values + floors + ceilings), max(values + floors + ceilings)
    width = (end - start) / (_BINS - 1) or abs(start) / _BINS or 1
    within, excused, at_fault = ([0] * _BINS for _ in range(3))
    own = []
    for located in group:
        host, reading = located
        bar = round((reading.value - start) / width)
        if excuse_for(results, host, reading):
            excused[bar] += 1
        else:
            (at_fault if reading.out_of_bounds else within)[bar] += 1
            own.append(located)
    sign = 1 if floors or group[0][1].is_bandwidth else -1
    nearest = heapq.nsmallest(_BINS, own, key=lambda located: (not located[1].out_of_bounds, sign * located[1].value))
    worst: dict[tuple[str, str], float] = {}
    for host, reading in nearest:
        worst.setdefault((host, reading.component), reading.value)
    return Distribution(
        check=check,
        title=title,
        label=label(group[0][1]),
        count=len(values),
        low=min(values),
        median=statistics.median(values),
        high=max(values),
        floors=_ends(floors),
        ceilings=_ends(ceilings),
        bases=list(dict.fromkeys(f.basis for _, f in group if f.basis))[:2],
        outside=sum(excused) + sum(at_fault),
        excused=sum(excused),
        bars=([start + width * index for index in range(_BINS)], within, excused, at_fault),
        worst=[(*place, value) for place, value in worst.items()][:3],
    )


def _ends(thresholds: list[float]) -> list[float]:
    """Hosts of different kinds have different thresholds; the lowest and the highest are shown."""
    return thresholds[:1] + thresholds[1:][-1:]


def worth_drawing(every: Sequence[Distribution]) -> list[Distribution]:
    """Those that cross a threshold come first, and those that have none last."""
    varied = [d for d in every if d.outside or number(d.low) != number(d.high) or (d.floors and d.floors[0] < d.low)]
    return sorted(varied, key=lambda d: (not d.outside, not (d.floors or d.ceilings)))[:MAX_DISTRIBUTIONS]


def matrices(results: Results) -> list[dict[str, Any]]:
    """Host by rail, and host by host. In a large fleet, only the slowest hosts are shown."""
    hosts = set(results.hosts)
    links = ((host, f) for host, f in results.each_reading() if (f.peer or f.rail) and f.is_bandwidth)
    found = []
    for (check, _), group in _by_title(links):
        best = max(reading.value for _, reading in group)
        pairs = [located for located in group if located[1].peer in hosts]
        for kind, matrix in (("rail", _by_rail(results, group)), ("pair", _by_pair(results, pairs))):
            if len(matrix["columns"]) > 1:
                found.append({"check": check, "label": label(group[0][1]), "kind": kind, "best": best, **matrix})
    return sorted(found, key=lambda matrix: not any(cell[3] for cell in matrix["cells"]))


def _by_rail(results: Results, group: Sequence[_Located]) -> dict[str, Any]:
    """A cell is a port's best reading: a bad port is slow with every partner, and a good one is not."""
    cells: dict[tuple[str, str], Reading] = {}
    for host, reading in sorted(group, key=lambda located: located[1].value):
        cells[host, reading.rail or reading.component] = reading
    hosts = list(dict.fromkeys(host for host, _ in sorted(cells, key=lambda place: cells[place].value)))
    rails = list(dict.fromkeys(rail for _, rail in cells))[:MAX_MATRIX_SIDE]
    low = {host for (host, _), reading in cells.items() if reading.out_of_bounds}
    return _matrix(results, cells, _slowest(hosts, low), rails, len(hosts))


def _by_pair(results: Results, group: Sequence[_Located]) -> dict[str, Any]:
    """A cell is the slowest rail between two hosts."""
    cells: dict[tuple[str, str], Reading] = {}
    for host, reading in sorted(group, key=lambda located: located[1].value):
        cells.setdefault((host, str(reading.peer)), reading)
    hosts = list(dict.fromkeys(host for pair in cells for host in pair))
    shown = _slowest(hosts, {host for pair, reading in cells.items() if reading.out_of_bounds for host in pair})
    return _matrix(results, cells, shown, shown, len(hosts))


def _slowest(slowest_first: list[str], low: set[str]) -> list[str]:
    if len(slowest_first) <= MAX_MATRIX_SIDE:
        return slowest_first
    count = min(max(len(low), MIN_MATRIX_SIDE), MAX_MATRIX_SIDE)
    return sorted(slowest_first, key=lambda host: host not in low)[:count]


def _matrix(
    results: Results, cells: dict[tuple[str, str], Reading], rows: list[str], columns: list[str], total: int
) -> dict[str, Any]:
    rows, columns = sorted(rows, key=natural), sorted(columns, key=natural)
    drawn = [
        (
            y,
            x,
            reading.value,
            reading.out_of_bounds,
            reading.component,
            reading.floor,
            excuse_for(results, row, reading),
        )
        for y, row in enumerate(rows)
        for x, column in enumerate(columns)
        if (reading := cells.get((row, column)))
    ]
    return {"rows": rows, "columns": columns, "cells": drawn, "total": total}


class Telemetry:
    """Keeps series as the records pass, up to a budget that healthy hosts cannot take from faulty ones."""

    def __init__(self) -> None:
        self._by_host: dict[str, list[dict[str, Any]]] = defaultdict(list)
        self._room = dict.fromkeys((True, False), MAX_TELEMETRY_POINTS)
        self._seen: set[str] = set()
        self._faulty: set[str] = set()

    def add(self, record: Record) -> None:
        if record["_type"] != "check_result" or not record.get("series"):
            return
        self._seen.add(record["host"])
        healthy = record["status"] == "pass"
        if not healthy:
            self._faulty.add(record["host"])
        if self._room[healthy] > 0:
            for series in record["series"]:
                points = [(round(seconds, 1), round(value, 2)) for seconds, value in series["points"]]
                self._room[healthy] -= len(points)
                drawn = {"check": record["check"], "label": label_of(series["name"]), "points": points}
                self._by_host[record["host"]].append({**series, **drawn, **_limits(series, record)})

    def of(self, hosts: Sequence[str]) -> dict[str, Any]:
        """Hosts whose fault the telemetry may show come first."""
        ordered = sorted(hosts, key=lambda host: host not in self._faulty)
        kept = [(host, self._by_host[host]) for host in ordered if host in self._by_host]
        return {"hosts": kept, "total": len(self._seen)}


def _limits(series: Record, result: Record) -> dict[str, float | None]:
    """A series is judged by the measurement of the same name, or by its peak."""
    names = (series["name"], f"peak_{series['name']}")
    for measured in result.get("measurements", ()):
        if measured["name"] in names and measured["component"] == series["component"]:
            return {"floor": measured["floor"], "ceiling": measured["ceiling"]}
    return {}
