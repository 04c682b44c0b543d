"""Everything known about one fabric, whether it was read live or from files."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

from msgspec import Struct

from seatrial.core.errors import NotShown, NoVerdict, UsageError
from seatrial.parsers.infiniband.cabling_plan import PlannedCable, PlannedEnd
from seatrial.parsers.infiniband.counters import Counters
from seatrial.parsers.infiniband.topology import Cable, Port, Topology, kind_of, short_name


class CounterBaseline(Struct, frozen=True):
    counters: Counters
    seconds_ago: float = 0
    #: It comes from an earlier run, which already reported these counts.
    reported: bool = True


class Reading(Struct, frozen=True, dict=True):
    topology: Topology | None = None
    errors: Counters | None = None
    baseline: CounterBaseline | None = None
    #: The cables that earlier runs saw.
    known: Sequence[Cable] = ()
    plan: Sequence[PlannedCable] = ()
    #: The listing is not expected to cover the entire fabric.
    is_excerpt: bool = False
    #: Why `topology` or `errors` is missing.
    read_error: NoVerdict | None = None

    def require_topology(self) -> Topology:
        if self.topology is None:
            raise self.read_error or NotShown("the text lists no links")
        return self.topology

    @cached_property
    def planned_cables(self) -> list[Cable]:
        """The plan resolved to the fabric's ports, switch end first."""
        if not self.plan:
            return []
        index = NodeIndex(self.require_topology())
        cables = ((index.port(cable.a, cable.place), index.port(cable.b, cable.place)) for cable in self.plan)
        return [(a, b) if a.kind == "switch" else (b, a) for a, b in cables]

    @cached_property
    def lost_cables(self) -> list[Cable]:
        """Previously seen cables that have no link now, on ports that the plan does not cover."""
        planned = {end.key for cable in self.planned_cables for end in cable}
        unplanned = (cable for cable in self.known if not any(end.key in planned for end in cable))
        return self.require_topology().dead_cables(unplanned)


class NodeIndex:
    """Looks up a fabric's nodes by name or GUID, ignoring case and a host's domain."""

    def __init__(self, topology: Topology) -> None:
        self._nodes: dict[str, dict[str, Port]] = defaultdict(dict)
        for node, port in topology.nodes.items():
            names = [port.name, port.description, node, node.removeprefix("0x")]
            if port.host:
                names += [f"{host} {port.hca or ''}" for host in (port.host, short_name(port.host))]
                names += [port.host, short_name(port.host)]
            for name in names:
                self._nodes[name.strip().lower()][node] = port

    def _find(self, name: str) -> list[Port]:
        host, _, hca = name.lower().partition(" ")
        return list(
            (self._nodes.get(name.lower()) or self._nodes.get(f"{short_name(host)} {hca}".strip(), {})).values()
        )

    def has(self, end: PlannedEnd) -> bool:
        return bool(self._find(end.name))

    def resolve(self, port: Port) -> Port:
        """Return the fabric's record of a port that another tool names. If there is none, return `port`."""
        found = self._find(port.node) or self._find(port.name)
        return found[0].numbered(port.number) if len(found) == 1 else port

    def port(self, end: PlannedEnd, place: str) -> Port:
        """Return the fabric's port for a planned end, or a placeholder if the fabric has no such port."""
        found = [port for port in self._find(end.name) if port.kind == "switch" or port.number == end.number]
        if len(found) > 1:
            names = ", ".join(port.name for port in found[:3])
            raise UsageError(f"{place}: '{end.name}' could be any of {names}; name the HCA, or give a GUID")
        if found:
            return found[0].numbered(end.number)
        # Use the fabric's spelling of the host, so that only the HCA is reported missing.
        host, _, hca = end.name.partition(" ")
        known_host = next((port.host for port in self._find(host)), None)
        name = f"{known_host} {hca}" if known_host else end.name
        return Port(name, end.number, "hca" if hca and kind_of(name) == "hca" else "switch")


def split_by_fabric(
    topologies: Sequence[Topology], known: Sequence[Cable], plan: Sequence[PlannedCable]
) -> list[tuple[list[Cable], list[PlannedCable]]]:
    """Return each fabric's known and planned cables. Planned cables that match no fabric go to the first."""
    indexes = [NodeIndex(topology) for topology in topologies] if plan else []
    fabric_of = {c: next((n for n, index in enumerate(indexes) if index.has(c.a) or index.has(c.b)), 0) for c in plan}
    return [
        (
            [cable for cable in known if any(end.node in topology.nodes for end in cable)],
            [cable for cable in plan if fabric_of[cable] == number],
        )
        for number, topology in enumerate(topologies)
    ]
