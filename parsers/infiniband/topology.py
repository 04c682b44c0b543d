"""An InfiniBand fabric's ports and cables, whichever tool listed them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, Literal

from msgspec import Struct

from seatrial.core.regex import regex
from seatrial.core.structs import replace

NodeKind = Literal["switch", "hca", "other"]
#: A node and a port number. Each HCA port counts as a separate node, because it has its own GUID.
PortKey = tuple[str, int]

#: Per lane, in Gb/s: the signalling rate that the tools print, and the nominal data rate.
SPEEDS = {
    "SDR": (2.5, 2.0),
    "DDR": (5.0, 4.0),
    "QDR": (10.0, 8.0),
    "FDR10": (10.3125, 10.0),
    "FDR": (14.0625, 13.6),
    "EDR": (25.78125, 25.0),
    "HDR": (53.125, 50.0),
    "NDR": (106.25, 100.0),
    "XDR": (212.5, 200.0),
}
_HCA_NAME = regex(r"(\S+) +(mlx\d_\w+|HCA-\d+|ib\w+|roce\w+|hfi\d_\d+|qib\d+)")
_MANAGED_SWITCH = regex(r"MF\d;([^:]+):")
_SWITCH_WORDS = regex(r"MF\d;|switch|quantum|infiniscale|leaf|spine|core", re.IGNORECASE)
_TWIN_PORT_MODELS = regex(r"QM9\d{3}|Quantum-[23]|Q3[24]00")
TWIN_PORT_COUNT = 64
_PORT_LABEL = regex(r"(?:1/(?=\d{1,3}/))?(\d{1,3})(?:/(\d{1,3}))?")


class Port(Struct, frozen=True, dict=True):
    #: The node's description, such as "node01 mlx5_0" or "MF0;leaf01:MQM9700/U1".
    description: str
    number: int
    #: "other" is a router, or the aggregation node inside a switch.
    kind: NodeKind
    guid: str | None = None
    lid: int | None = None
    #: The switch has two ports per cage.
    twin: bool = False

    @cached_property
    def node(self) -> str:
        return self.guid or f"{self.description}#{self.lid}"

    @cached_property
    def key(self) -> PortKey:
        return (self.node, self.number)

    @cached_property
    def is_unnamed(self) -> bool:
        """Whether the description is the vendor's default or `localhost`, and so does not identify the node."""
        return self.description.partition(" ")[0] in ("", "localhost") or self.description.endswith("Technologies")

    @cached_property
    def name(self) -> str:
        """The switch's name, or the host's and the HCA's."""
        if self.is_unnamed:
            return " ".join([*self.description.split(), self.guid or f"(LID {self.lid})"])
        managed = _MANAGED_SWITCH.match(self.description)
        return managed[1] if managed else self.description

    @cached_property
    def host(self) -> str | None:
        return self.description.split()[0] if self.kind == "hca" and not self.is_unnamed else None

    @cached_property
    def hca(self) -> str | None:
        return " ".join(self.description.split()[1:]) or None if self.host else None

    @property
    def host_family(self) -> str:
        """The part of the hostname that peers share: `gpu` for gpu017 and gpu018.example.org."""
        return re.sub(r"\d", "", short_name(self.host or ""))

    @property
    def cage(self) -> str | None:
        """The front-panel label: port 33 is 17/1."""
        return f"{(self.number + 1) // 2}/{2 - self.number % 2}" if self.twin else None

    def numbered(self, number: int) -> Port:
        """Return another port of the same node."""
        return replace(self, number=number)

    def __str__(self) -> str:
        if self.kind == "hca" and self.number <= 1:
            return self.name
        return f"{self.name} port {self.number}" + (f" (cage {self.cage})" if self.twin else "")


Cable = tuple[Port, Port]


@dataclass(frozen=True)
class Link:
    """A port, and its peer if it has one."""

    port: Port
    peer: Port | None = None
    #: Active, Initialize, Armed or Down. None if the tool does not report it.
    state: str | None = None
    physical_state: str | None = None
    width_lanes: int | None = None
    lane_gbit_s: float | None = None
    #: The width and speed that both ends support, if higher than the active ones.
    best_width_lanes: int | None = None
    best_lane_gbit_s: float | None = None
    line: str = field(default="", compare=False)

    @property
    def ends(self) -> tuple[Port, ...]:
        return (self.port, self.peer) if self.peer else (self.port,)

    @property
    def is_active(self) -> bool:
        return self.peer is not None and self.state in ("Active", None)

    @property
    def data_gbit_s(self) -> float | None:
        if not (self.width_lanes and self.lane_gbit_s):
            return None
        return self.width_lanes * SPEEDS[speed_name(self.lane_gbit_s)][1]

    def __str__(self) -> str:
        return " <-> ".join(map(str, self.ends))


class Topology(Struct, frozen=True, dict=True):
    released_keys: ClassVar = {"is_whole": "is_complete"}

    #: Each cable once, switch end first, and each port that has no peer.
    links: tuple[Link, ...]
    #: Lines that start like a link and cannot be read.
    unreadable: tuple[str, ...] = ()
    #: False for an excerpt or truncated listing: some switch port appears only as another row's peer.
    is_complete: bool = True

    @cached_property
    def at(self) -> Mapping[PortKey, Link]:
        """Each link as seen from each of its ends."""
        seen = {link.port.key: link for link in self.links}
        return {link.peer.key: replace(link, port=link.peer, peer=link.port) for link in self.links if link.peer} | seen

    @cached_property
    def nodes(self) -> Mapping[str, Port]:
        """One port of each node."""
        return {end.node: end for link in self.links for end in link.ends}

    @cached_property
    def cables(self) -> list[Cable]:
        """The physical cables, without links to routers and aggregation nodes."""
        return [(k.port, k.peer) for k in self.links if k.peer and "other" not in (k.port.kind, k.peer.kind)]

    def peer_of(self, port: Port) -> Port | None:
        link = self.at.get(port.key)
        return link.peer if link else None

    def ends_of(self, port: Port) -> tuple[Port, ...]:
        """Return the ends of the link that a port is on, switch end first."""
        return switches_first(self.at[port.key].ends) if port.key in self.at else (port,)

    def dead_cables(self, cables: Iterable[Cable]) -> list[Cable]:
        """Return the cables that have no link at either end."""
        return [(a, b) for a, b in cables if not (self.peer_of(a) or self.peer_of(b))]

    def renamed(self, descriptions: Mapping[str, str]) -> Topology:
        """Return a copy with new descriptions for the given nodes."""

        def named(port: Port) -> Port:
            return replace(port, description=descriptions[port.node]) if port.node in descriptions else port

        links = (replace(k, port=named(k.port), peer=k.peer and named(k.peer)) for k in self.links)
        return replace(self, links=tuple(links)) if descriptions else self


def topology_of(rows: Iterable[Link], unreadable: Iterable[str] = ()) -> Topology:
    """Merge a tool's rows, which list each cable once from each end."""
    rows = list(rows)
    twins = {end.node for row in rows for end in row.ends if end.kind == "switch" and _shows_twin_ports(end, row)}
    links: dict[frozenset[PortKey], Link] = {}
    for row in rows:
        ends = sorted(
            (replace(end, twin=True) if end.node in twins else end for end in row.ends),
            key=lambda end: (end.kind != "switch", end.name, end.number),
        )
        key = frozenset(end.key for end in ends)
        if key not in links or (links[key].is_active and not row.is_active):
            links[key] = replace(row, port=ends[0], peer=ends[1] if row.peer else None)
    listed = {row.port.key for row in rows}
    is_complete = all(row.peer.key in listed for row in rows if row.peer and row.peer.kind == "switch")
    return Topology(
        tuple(sorted(links.values(), key=lambda k: (k.port.name, k.port.key))), tuple(unreadable), is_complete
    )


def _shows_twin_ports(port: Port, link: Link) -> bool:
    is_ndr = (link.lane_gbit_s or 0) >= SPEEDS["NDR"][0]
    return port.twin or is_ndr or port.number >= TWIN_PORT_COUNT or bool(_TWIN_PORT_MODELS.search(port.description))


def switches_first(ends: Iterable[Port]) -> tuple[Port, ...]:
    return tuple(sorted(ends, key=lambda end: end.kind != "switch"))


def short_name(host: str) -> str:
    return host.partition(".")[0].lower()


def speed_name(lane_gbit_s: float) -> str:
    return min(SPEEDS, key=lambda name: abs(SPEEDS[name][0] - lane_gbit_s))


def guid_of(digits: str) -> str:
    """Normalise a GUID to 0x and 16 digits. Raises ValueError if it is not one."""
    bare = digits.lower().removeprefix("0x").replace(":", "")
    if not re.fullmatch(r"[0-9a-f]{1,16}", bare):
        raise ValueError(f"'{digits}' is not a GUID")
    return f"0x{bare:0>16}"


def kind_of(description: str, stated: str | None = None) -> NodeKind:
    """Classify a node by the tool's type (Switch, SW, S, CA, H, Router ...), or else by its description."""
    if "Aggregation Node" in description or (stated or "").upper().startswith("R"):
        return "other"
    if stated:
        return "switch" if stated.upper().startswith("S") else "hca"
    return "switch" if _SWITCH_WORDS.search(description) and not _HCA_NAME.fullmatch(description) else "hca"


def port_number(label: str) -> int | None:
    """Convert `33`, `17/1` (cage), `1/17/1` or `1/33` (slot and port) to a port number."""
    found = _PORT_LABEL.fullmatch(label)
    if not found:
        return None
    first, second = int(found[1]), int(found[2] or 0)
    if second in (1, 2):
        return 2 * first - 2 + second if first else None
    if found[2]:
        return second if first == 1 else None
    return first
