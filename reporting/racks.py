"""Each NVLink rack of a run, from its `host_rack` records."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from seatrial.core.hostnames import fold
from seatrial.core.racks import Rack, Tray, racks_by_host
from seatrial.core.text import counted, spans
from seatrial.reporting.summary import Summary

_GBYTE_S = "_gbyte_s"


class RackRow(NamedTuple):
    name: str
    trays: str
    clique: str
    imex: str
    #: Each tray's slot, if it reports one, and its host.
    slots: list[tuple[int | None, str]]
    #: The bus bandwidths of the collectives on the whole rack. Empty if none ran.
    bandwidth: str

    @property
    def places(self) -> str:
        slots = spans(slot for slot, _ in self.slots if slot is not None)
        return fold(host for _, host in self.slots) + (f" in slots {slots}" if slots else "")


def racks_of(summary: Summary) -> dict[str, Rack]:
    """Each compute tray's rack."""
    names = Tray.__struct_fields__
    return racks_by_host({host: Tray(*(record[name] for name in names)) for host, record in summary.trays.items()})


def rows(summary: Summary) -> list[RackRow]:
    racks = {rack.name: rack for rack in racks_of(summary).values()}
    return [_row(rack, summary) for rack in racks.values()]


def _row(rack: Rack, summary: Summary) -> RackRow:
    records = [summary.trays[host] for host in rack.trays]
    cliques = [f"clique {clique} on {len(hosts)}" for (_, clique), hosts in rack.cliques.items()]
    running, channels = (sum(bool(record[key]) for record in records) for key in ("imex_running", "imex_channel"))
    is_seen = any(record["imex_running"] is not None for record in records)
    daemons = f"IMEX running on {running}" if is_seen else "IMEX not seen"
    return RackRow(
        rack.name,
        counted(len(rack.trays), "tray"),
        ", ".join(cliques) or "no NVLink domain",
        f"{daemons}, a channel on {channels}" if is_seen or channels else daemons,
        [(tray.slot, host) for host, tray in rack.trays.items()],
        _bandwidth(rack, summary),
    )


def _bandwidth(rack: Rack, summary: Summary) -> str:
    by_size = defaultdict(list)
    for host in rack.trays:
        for found in summary.rack_measurements.get(host, ()):
            if found["name"].endswith(_GBYTE_S):
                operation = found["name"].removesuffix(_GBYTE_S)
                by_size[host, found["details"]["group_size"]].append(f"{operation} {found['value']:.0f}")
    return "; ".join(f"{', '.join(rates)} GB/s on {size} trays" for (_, size), rates in by_size.items())


def lines(summary: Summary, most: int = 12) -> Iterator[str]:
    """The terminal's section."""
    if found := rows(summary):
        yield "Racks"
        for row in found[:most]:
            yield f"  {row.name}: {row.trays}; {row.clique}; {row.imex}"
            yield f"    {row.places}"
            if row.bandwidth:
                yield f"    over NVLink: {row.bandwidth}"
        if len(found) > most:
            yield f"  and {len(found) - most} more, in report.html"
        yield ""
