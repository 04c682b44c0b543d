"""Plan stages of flows that bring every link to its minimum throughput without exceeding its maximum."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from seatrial.core.errors import UsageError
from seatrial.core.regex import regex
from seatrial.core.text import counted
from seatrial.load.infiniband.burn.config import BurnConfig
from seatrial.load.infiniband.burn.equal_cost import EqualCostRoutes
from seatrial.load.infiniband.burn.graph import Array, Graph
from seatrial.load.infiniband.burn.stage import EPSILON, Stage
from seatrial.load.infiniband.burn.tables import TableRoutes
from seatrial.parsers.infiniband.dump_fts import ForwardingTables
from seatrial.parsers.infiniband.topology import Cable, Port, Topology

_MAX_LISTED = 8
#: Names come from the fabric, and go into commands and file names.
PLAIN_NAME = regex(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,200}")


@dataclass(frozen=True)
class Transfer:
    source: Port
    target: Port
    gbit_s: float
    #: The sender must rate-limit the flow, because its own link is faster.
    is_limited: bool

    def __str__(self) -> str:
        return f"{self.source} -> {self.target}"


@dataclass(frozen=True)
class BurnPlan:
    config: BurnConfig
    routing: str
    stages: Sequence[Sequence[Transfer]]
    #: Every directed link, its rate, and what each stage offers it, in Gb/s.
    links: Sequence[Cable]
    gbit_s: Array
    loads: Array
    #: Detects a change in the forwarding tables since planning.
    routes_sha256: str | None = None
    #: The hosts that could not take part, each with the reason.
    left_out: Mapping[str, str] = field(default_factory=dict)

    @property
    def hosts(self) -> list[str]:
        ends = (end for stage in self.stages for flow in stage for end in (flow.source, flow.target))
        return sorted({end.host for end in ends if end.host})

    @property
    def other_hosts(self) -> list[str]:
        """The fabric's hosts that do not take part, and whose traffic the burn would slow."""
        return sorted({a.host or a.name for a, _ in self.links if a.kind == "hca"} - set(self.hosts))

    @property
    def unreachable(self) -> list[Cable]:
        """The links that no route between the HCAs crosses."""
        return [self.links[link] for link in np.flatnonzero(self.loads.max(axis=0) <= EPSILON).tolist()]

    @property
    def underloaded(self) -> list[tuple[Cable, float]]:
        """The routed links that cannot reach the minimum, each with the fraction of its rate that it gets."""
        shares = self.loads.max(axis=0) / self.gbit_s
        low = np.flatnonzero((shares > EPSILON) & (shares < self.config.min_fraction - EPSILON))
        return [(self.links[link], float(shares[link])) for link in low.tolist()]

    def describe(self) -> Iterator[str]:
        sizes = ", ".join(str(len(stage)) for stage in self.stages)
        loaded = len(self.links) - len(self.unreachable) - len(self.underloaded)
        yield f"{counted(len(self.stages), 'stage')} of {self.config.stage_seconds} s, with {sizes} flows"
        yield (
            f"By {self.routing}, {loaded} of {len(self.links)} directed links get "
            f"{self.config.min_fraction:.0%} to {self.config.max_fraction:.0%} of their rate"
        )
        yield from self.shortfalls()

    def shortfalls(self) -> Iterator[str]:
        """Describe the links that the plan cannot fully test."""
        for heading, links in (
            ("No route between the HCAs crosses", [f"{a} -> {b}" for a, b in self.unreachable]),
            ("Too few flows can cross", [f"{a} -> {b}: {share:.0%}" for (a, b), share in self.underloaded]),
        ):
            if links:
                yield f"{heading} {counted(len(links), 'directed link')}:"
                yield from (f"  {link}" for link in links[:_MAX_LISTED])
            if len(links) > _MAX_LISTED:
                yield f"  and {len(links) - _MAX_LISTED} more, which the plan's JSON lists"


def plan_burn(
    topology: Topology,
    tables: ForwardingTables | None,
    config: BurnConfig,
    may_use: Callable[[Port], bool] = lambda port: True,
) -> BurnPlan:
    """Plan by the forwarding tables or, without them, by equal-cost paths."""
    if not topology.is_complete or topology.unreadable:
        raise UsageError("the topology is cut off or damaged: a burn can be planned only from a complete listing")

    def is_usable(port: Port) -> bool:
        is_named = all(PLAIN_NAME.fullmatch(name or "") for name in (port.host, port.hca))
        return is_named and (not config.hcas or port.hca in config.hcas) and may_use(port)

    graph = Graph(topology, is_usable, config.link_gbit_s)
    routes = TableRoutes(graph, tables) if tables else EqualCostRoutes(graph)
    done, crossed = routes.choices == 0, np.zeros(len(graph.links), dtype=bool)
    stages = []
    while (stage := _next_stage(routes, Stage(graph, config, done), crossed)).flows:
        stages.append(stage)
        done, crossed = ~stage.wanted, crossed | (stage.load > EPSILON)
    if not stages:
        raise UsageError("no route joins any two of the HCAs")
    return BurnPlan(
        config,
        "forwarding tables" if tables else "equal-cost paths",
        [_transfers(stage) for stage in stages],
        graph.links,
        graph.gbit_s,
        np.stack([stage.load for stage in stages]),
        tables.sha256 if tables else None,
    )


def _transfers(stage: Stage) -> list[Transfer]:
    hcas, hca_gbit_s = stage.graph.hcas, stage.graph.gbit_s[stage.graph.up].tolist()
    return [
        Transfer(hcas[flow.source], hcas[flow.target], flow.gbit_s, flow.gbit_s < hca_gbit_s[flow.source] - EPSILON)
        for flow in sorted(stage.flows, key=lambda flow: hcas[flow.source].name)
    ]


def _next_stage(routes: TableRoutes | EqualCostRoutes, stage: Stage, crossed: Array) -> Stage:
    """Fill a stage, starting with the links that have the fewest routes and so the fewest usable HCAs."""
    for link in np.lexsort((routes.choices, crossed)).tolist():
        flows_before, is_new = len(stage.flows), not crossed[link] and stage.load[link] <= EPSILON
        while stage.wanted[link] and not stage.is_full and routes.add_flow(stage, link):
            pass
        # Flows that neither reach a new link nor bring it to its minimum would only tie up HCAs.
        if stage.wanted[link] and not is_new:
            stage.undo(flows_before)
    stage.speed_up()
    return stage
