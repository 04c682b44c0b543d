"""Schedules a collective test: pairs on all rails, pairs rail by rail, then larger groups of the healthy hosts."""

from __future__ import annotations

import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import combinations, zip_longest

from msgspec import Struct

from seatrial.checks import Expect, Limit
from seatrial.core.model import Trial
from seatrial.load import Plan, Session
from seatrial.load.nccl.nccl_tests import NcclTests
from seatrial.load.nccl.pytorch import PyTorch
from seatrial.load.nccl.steps import Node, Step, step_among
from seatrial.load.pairs import settings
from seatrial.load.pairs.localise import FOLLOW_UPS
from seatrial.load.pairs.ports import ALL_RAILS, Port, fabrics_of, hosts_of
from seatrial.load.pairs.results import PairResults
from seatrial.load.pairs.rounds import Measured, Pair, record_trial, rounds_if_healthy, run_rounds

LAUNCH_SECONDS, STEP_SECONDS = 5, 12
#: A fabric of more hosts than this has a switch, so it is fully connected.
_LARGEST_MESH = 8
Engine = NcclTests | PyTorch


def groups_of(hosts: Sequence[str], size: int, iteration: int) -> list[list[list[str]]]:
    """Rounds of disjoint groups that cover every host: neighbours in iteration 0, and shuffled after that."""
    order = random.Random(iteration).sample(hosts, len(hosts)) if iteration and size < len(hosts) else list(hosts)
    rounds = [[order[first : first + size] for first in range(0, len(order) - size + 1, size)]]
    if len(order) % size:
        rounds.append([order[-size:]])
    return rounds


class CollectiveTest(Struct, frozen=True):
    operation: str
    rails: Mapping[str, Sequence[Port]]
    nodes: Mapping[str, Node]
    engines: Mapping[str, Engine]
    expect: Expect
    limit: Limit

    def plan(self) -> Plan:
        combined = rounds_if_healthy(self._combined_rails(), self._iterations)
        single = rounds_if_healthy(self._single_rails(), self._iterations)
        fabrics = self._fabrics()
        sizes = sorted({size for hosts in fabrics for size in self._sizes(hosts)})
        group_rounds = sum(max(len(groups_of(h, size, 0)) for h in fabrics if len(h) >= size) for size in sizes)
        steps_per_group = max(combined, default=0) + max(single, default=0)
        steps_per_round = [*combined, *single, *[steps_per_group] * (group_rounds * self._iterations)]
        modes = " and ".join(mode for mode, rounds in (("in total", combined), ("rail by rail", single)) if rounds)
        library = "NCCL" if any(node.gpu_count for node in self.nodes.values()) else "Gloo"
        lines = [
            f"{library} {self.operation}",
            *dict.fromkeys(engine.title for engine in self.engines.values()),
            f"groups of {', '.join(map(str, [2, *sizes]))} hosts, {modes}, {self._iterations} time(s) each; "
            f"up to {FOLLOW_UPS} more rounds if a pair is bad",
        ]
        seconds = sum(LAUNCH_SECONDS + STEP_SECONDS * steps for steps in steps_per_round)
        return Plan(hosts_of(self.rails), lines, seconds, self._run)

    @property
    def _iterations(self) -> int:
        return 1 if self.expect.mode.nightly else max(self.expect.setting(settings.GROUP_ITERATIONS), 1)

    def _fabrics(self) -> list[list[str]]:
        """The sets of hosts that are fully connected."""
        return [
            hosts
            for hosts in map(hosts_of, fabrics_of(self.rails))
            if len(hosts) > _LARGEST_MESH
            or all(self.nodes[a].ports.keys() & self.nodes[b].ports.keys() for a, b in combinations(hosts, 2))
        ]

    def _sizes(self, hosts: Sequence[str]) -> list[int]:
        sizes = () if self.expect.mode.nightly else (*self.expect.setting(settings.GROUP_SIZES), len(hosts))
        return sorted({size for size in sizes if 2 < size <= len(hosts)})

    def _combined_rails(self) -> dict[str, list[Port]]:
        """For each fabric, a pseudo-rail for all its rails together. Gloo uses one interface at a time, so has none."""
        return {
            (f"{ALL_RAILS} ({number + 1})" if number else ALL_RAILS): [self._combined_port(host) for host in hosts]
            for number, hosts in enumerate(hosts for hosts in self._fabrics() if self.nodes[hosts[0]].gpu_count)
        }

    def _combined_port(self, host: str) -> Port:
        return Port(host, ALL_RAILS, ALL_RAILS, next(iter(self.nodes[host].ports.values())).peer_group)

    def _single_rails(self) -> dict[str, Sequence[Port]]:
        """all_gather would show the same rails as all_reduce, and a nightly run has ib_write_bw for them."""
        on_combined = {port.host for rail in self._combined_rails().values() for port in rail}
        wanted = self.operation == "all_reduce" and not self.expect.mode.nightly
        return {
            name: rail
            for name, rail in self.rails.items()
            if (wanted and all(port.works_alone for port in rail)) or rail[0].host not in on_combined
        }

    def _run(self, session: Session) -> None:
        combined, single, results = self._combined_rails(), self._single_rails(), PairResults(self.limit)
        isolator = run_rounds(session, combined, results, self._measure_pair, self._iterations)
        bad = {end.host for end in isolator.blame()}
        # Where a host cannot run a collective at all, each rail would only wait for its deadline.
        unable = {end.host for reading in results.readings for end in reading.culprits}
        if results.trials and not any(graded.result.samples for graded in results.trials):
            unable = set(results.by_host)
        able = {name: [port for port in rail if port.host not in unable] for name, rail in single.items()}
        able = {name: rail for name, rail in able.items() if len(rail) > 1}
        isolator = run_rounds(session, able, PairResults(self.limit), self._measure_pair, self._iterations)
        bad |= {end.host for end in isolator.blame()}
        good = [self._across_racks([host for host in hosts if host not in bad]) for hosts in self._fabrics()]
        for size in sorted({size for hosts in good for size in self._sizes(hosts)}):
            self._run_groups(session, [hosts for hosts in good if size in self._sizes(hosts)], size, list(single))

    def _across_racks(self, hosts: Sequence[str]) -> list[str]:
        """Take one tray from each rack in turn, so that groups of neighbours cross between racks."""
        by_rack = defaultdict(list)
        for host in hosts:
            by_rack[self.nodes[host].rack].append(host)
        return [host for turn in zip_longest(*by_rack.values()) for host in turn if host]

    def _measure_pair(self, session: Session, pairs: Sequence[Pair], limit: Limit) -> list[Measured]:
        steps = []
        for pair in pairs:
            ports = self.nodes[pair.near.host].ports
            rail = next((name for name, port in ports.items() if port.name == pair.near.name), ALL_RAILS)
            steps.append(self._step(session, (pair.near.host, pair.far.host), rail))
        return self.engines[pairs[0].near.host].run(session, steps)

    def _step(self, session: Session, hosts: Sequence[str], rail: str) -> Step:
        nodes = {host: self.nodes[host] for host in hosts}
        return step_among(nodes, self.operation, rail, session.fleet.view(hosts[0]).expect, self.limit)

    def _run_groups(self, session: Session, fabrics: Sequence[Sequence[str]], size: int, rails: Sequence[str]) -> None:
        results = PairResults(self.limit)
        for iteration in range(max(self._iterations, 2)):
            if iteration >= self._iterations and not any(graded.grade for graded in results.trials):
                return  # Only a bad result needs the extra iteration.
            for together in zip_longest(*(groups_of(hosts, size, iteration) for hosts in fabrics), fillvalue=[]):
                groups = [group for of_fabric in together for group in of_fabric]
                session.progress(f"iteration {iteration + 1}, {len(groups)} group(s) of {size} hosts")
                run_group = partial(self._run_group, session, iteration + 1, rails)
                results.add(trial for trials in session.together(run_group, groups) for trial in trials)

    def _run_group(self, session: Session, iteration: int, rails: Sequence[str], hosts: Sequence[str]) -> list[Trial]:
        selections = {ALL_RAILS: list(map(self._combined_port, hosts))} if self.nodes[hosts[0]].gpu_count else {}
        for rail in rails:
            ports = [self.nodes[host].ports[rail] for host in hosts if rail in self.nodes[host].ports]
            if len(ports) > 2:
                selections[rail] = ports
        steps = [self._step(session, [port.host for port in ports], rail) for rail, ports in selections.items()]
        results = zip(selections.items(), self.engines[hosts[0]].run(session, steps), strict=True)
        return [record_trial(session, iteration, rail, ports, measured) for (rail, ports), measured in results]
