"""Schedules the training load: each node, suspects again, groups of healthy nodes, and pairs out of a bad group."""

from __future__ import annotations

import json
import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import count

from msgspec import Struct

from seatrial.checks import Minimum
from seatrial.load import Plan, Session
from seatrial.load.nccl.steps import Node, step_among
from seatrial.load.pairs.ports import ALL_RAILS
from seatrial.load.pairs.settings import NCCL_ENV
from seatrial.load.stress.launch import Launcher
from seatrial.load.stress.running import Progress, Task, run_task
from seatrial.load.stress.settings import HANG_SECONDS
from seatrial.load.training.analysis import Analysis
from seatrial.load.training.step_times import Slowdowns

PORT = 18529
GROUP_SIZE = 8
_START_SECONDS, _STEP_SECONDS = 30, 0.1
#: The payload detects hangs itself. These only bound a run that crawls, or a slow import of PyTorch.
_MAX_START_SECONDS, _MAX_STEP_SECONDS = 300, 10
#: As in the payload.
_START_TIMEOUT_FACTOR = 4
_ONE_NODE_ENV = {"NCCL_SOCKET_IFNAME": "lo", "NCCL_NET": "Socket", "NCCL_MNNVL_ENABLE": "0", "GLOO_SOCKET_IFNAME": "lo"}
#: Without a fixed workspace, cuBLAS may choose its algorithm by the memory that is free.
_REPEATABLE_ENV = {"CUBLAS_WORKSPACE_CONFIG": ":4096:8"}
_NO_FLOOR = Minimum("bus_bandwidth_gbyte_s", "GB/s")

Group = Sequence[str]


class Trainer(Struct, frozen=True):
    """What one host trains with."""

    launcher: Launcher
    #: UUIDs. With none it trains on the CPU.
    gpus: Sequence[str]


class TrainingTest(Struct, frozen=True):
    trainers: Mapping[str, Trainer]
    #: The sets of hosts that can form groups.
    fabrics: Sequence[Mapping[str, Node]]
    steps: int
    slowdowns: Slowdowns

    def plan(self) -> Plan:
        lines = ["Training", f"a small transformer for {self.steps} steps on each node"]
        rounds = 2 if self.fabrics or len(self.trainers) == 1 else 1
        if self.fabrics:
            lines[1] += f", then on groups of up to {GROUP_SIZE} nodes"
        lines[1] += "; a node that differs runs again"
        return Plan(list(self.trainers), lines, rounds * self._seconds, self._run)

    @property
    def _seconds(self) -> float:
        return _START_SECONDS + self.steps * _STEP_SECONDS

    def _run(self, session: Session) -> None:
        numbers = count(1)
        analysis = Analysis((), self.slowdowns)

        def run_round(what: str, groups: Sequence[Group]) -> None:
            nonlocal analysis
            if groups:
                number, progress = next(numbers), Progress(session, self._seconds)
                session.progress(f"round {number}, {len(groups)} {what}")
                # A host that had to wait for a connection would look like a hang to the rest of its group.
                at_once = max(1, session.width // max(map(len, groups)))
                for first in range(0, len(groups), at_once):
                    members = [(group, host) for group in groups[first : first + at_once] for host in group]
                    session.together(lambda member: self._train(session, progress, number, *member), members)
                analysis = Analysis(session.trials, self.slowdowns)

        run_round("node(s)", [[host] for host in self.trainers])
        run_round("node(s) again", self._to_repeat(analysis))
        run_round("group(s)", self._groups(analysis))
        run_round("node(s) again", self._to_repeat(analysis))
        run_round("group(s) without the nodes that failed", self._groups(analysis))
        bad = [run.hosts for run in analysis.runs if run.is_group and analysis.has_bad_collective(run)]
        for turn in range(3):
            run_round("pair(s) from bad groups", [pair for hosts in bad for pair in _ring_pairs(hosts, turn)])

    def _to_repeat(self, analysis: Analysis) -> list[Group]:
        """A suspect runs alone a second time, unless it hung or could not run at all."""

        def is_due(host: str) -> bool:
            runs = analysis.by_host[host]
            has_hung = any(failure.hung for run in runs for failure in run.local_failures.values())
            is_fit = not (has_hung or any(host in run.stopped_hosts for run in runs))
            return is_fit and sum(not run.is_group for run in runs) == 1 and analysis.is_suspect(host)

        return [[host] for host in self.trainers if is_due(host)]

    def _groups(self, analysis: Analysis) -> list[Group]:
        """Even groups of the healthy nodes that have yet to test their network, each of one platform."""
        ready: dict[Hashable, list[str]] = defaultdict(list)
        for number, nodes in enumerate(self.fabrics):
            for host in nodes:
                alone, *later = analysis.by_host[host]
                has_tested = any(run.is_group and not analysis.causes(run) for run in later)
                if not (has_tested or analysis.is_suspect(host)):
                    ready[number, alone.platform, alone.world_size].append(host)
        return [group for hosts in ready.values() if len(hosts) > 1 for group in _split(hosts)]

    def _train(self, session: Session, progress: Progress, number: int, group: Group, host: str) -> None:
        trainer, view = self.trainers[host], session.fleet.view(host)
        ranks, hang_seconds = len(trainer.gpus) or 1, max(view.expect.setting(HANG_SECONDS), 1)
        address, env, set_up = self._network(session, group, host)
        job = {
            "gpus": list(range(len(trainer.gpus))) if trainer.gpus else [None],
            "first_rank": group.index(host) * ranks,
            "world": len(group) * ranks,
            "address": address,
            "port": PORT,
            "steps": self.steps,
            "hang_seconds": hang_seconds,
        }
        env |= _REPEATABLE_ENV | {"CUDA_VISIBLE_DEVICES": ",".join(trainer.gpus)}
        setup = {"round": number, "group": list(group), "ranks": ranks, "on_cpu": not trainer.gpus}
        setup |= {"hang_seconds": hang_seconds, "peer_group": str(view.peer_group)}
        setup["has_partners"] = any(host in fabric for fabric in self.fabrics)
        task = Task(
            lambda: set_up + trainer.launcher.command("training", [json.dumps(job)], env),
            self._seconds,
            _MAX_START_SECONDS + _START_TIMEOUT_FACTOR * hang_seconds + self.steps * _MAX_STEP_SECONDS,
            setup,
        )
        if trainer.gpus:
            run_task(session, host, task, progress)
        else:
            session.record([host], task.setup, {"load": session.run(host, task.command(), task.timeout)})

    def _network(self, session: Session, group: Group, host: str) -> tuple[str, dict[str, str], str]:
        """The first rank's address, and this host's NCCL settings and set-up, as in a collective over all rails."""
        expect = session.fleet.view(host).expect
        if len(group) == 1:
            return "127.0.0.1", {**expect.setting(NCCL_ENV), **_ONE_NODE_ENV}, ""
        nodes = next({name: fabric[name] for name in group} for fabric in self.fabrics if host in fabric)
        shared = [rail for rail in nodes[host].ports if all(rail in node.ports for node in nodes.values())]
        rail = ALL_RAILS if self.trainers[host].gpus else min(shared, default=ALL_RAILS)
        members = step_among(nodes, "all_reduce", rail, expect, _NO_FLOOR).members
        log_level = {"NCCL_DEBUG": expect.setting(NCCL_ENV).get("NCCL_DEBUG", "WARN")}
        own = members[group.index(host)]
        return members[0].address, {**own.env, **log_level}, own.set_up


def _split(hosts: Sequence[str]) -> Iterator[Group]:
    groups = math.ceil(len(hosts) / GROUP_SIZE)
    return (hosts[len(hosts) * n // groups : len(hosts) * (n + 1) // groups] for n in range(groups))


def _ring_pairs(hosts: Group, turn: int) -> list[Group]:
    """Over three turns, each host meets both of its neighbours in a ring. Two hosts simply run again."""
    if len(hosts) == 2:
        return [hosts] if turn == 0 else []
    edges: list[Group] = list(zip(hosts, [*hosts[1:], hosts[0]], strict=True))
    # In a ring of odd length, the edge that closes it needs a turn of its own.
    closing = [edges.pop()] if len(hosts) % 2 else []
    return [edges[::2], edges[1::2], closing][turn]
