"""Schedules collectives over a rack's NVLink: pairs of trays, then a slow tray's GPUs, then the whole rack."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from enum import Enum
from functools import partial

from msgspec import Struct

from seatrial.checks import Limit
from seatrial.core.model import Trial
from seatrial.load import Plan, Session
from seatrial.load.nccl.schedule import LAUNCH_SECONDS, STEP_SECONDS, Engine
from seatrial.load.nccl.steps import Node, Step, step_over_nvlink
from seatrial.load.pairs import settings
from seatrial.load.pairs.localise import FOLLOW_UPS
from seatrial.load.pairs.ports import Port
from seatrial.load.pairs.results import PairResults
from seatrial.load.pairs.rounds import Measured, Pair, record_trial, rounds_if_healthy, run_rounds

#: The name, as a part, of all of a tray's GPUs used together.
TRAY = "NVLink"
#: Healthy trays that a slow tray's GPUs are compared with.
_PARTNERS = 3


class Stage(str, Enum):
    """A trial's `stage`. The values are part of the run format."""

    TRAYS = "trays"
    GPUS = "gpus"
    RACK = "rack"


class RackTest(Struct, frozen=True):
    #: The trays of each clique, in slot order, by the rack's name.
    racks: Mapping[str, Sequence[str]]
    nodes: Mapping[str, Node]
    peer_groups: Mapping[str, Hashable]
    engines: Mapping[str, Engine]
    limit: Limit

    def plan(self) -> Plan:
        launches = len(rounds_if_healthy(self._tray_rails())) + len(settings.RACK_FLOORS)
        lines = [
            "NCCL over NVLink between trays",
            *dict.fromkeys(engine.title for engine in self.engines.values()),
            f"{len(self.racks)} rack(s): all_reduce in pairs, then {', '.join(settings.RACK_FLOORS)} on each whole "
            f"rack; up to {FOLLOW_UPS} more rounds if a pair is bad, and then GPU by GPU",
        ]
        hosts = [host for trays in self.racks.values() for host in trays]
        return Plan(hosts, lines, launches * (LAUNCH_SECONDS + STEP_SECONDS), self._run)

    def _ports(self, hosts: Sequence[str], name: str = TRAY, gpu: int | None = None) -> list[Port]:
        return [Port(host, name, name, self.peer_groups[host], gpu_index=gpu) for host in hosts]

    def _tray_rails(self) -> dict[str, list[Port]]:
        return {rack: self._ports(hosts) for rack, hosts in self.racks.items()}

    def _run(self, session: Session) -> None:
        results = PairResults(self.limit)
        isolator = run_rounds(session, self._tray_rails(), results, self._measure_pair)
        healthy = {end.host for end in isolator.healthy}
        # A tray that cannot run a collective at all would only wait for the deadline on each GPU.
        slow = {end.host for end in isolator.faulty if any(g.result.samples for g in results.by_host[end.host])}
        good = {rack: [host for host in hosts if host in healthy] for rack, hosts in self.racks.items()}
        gpu_rails = {}
        for rack, hosts in self.racks.items():
            if suspects := [host for host in hosts if host in slow]:
                tested = suspects + good[rack][: len(suspects) + _PARTNERS - 1]
                for gpu in range(min(self.nodes[host].gpu_count for host in tested)):
                    gpu_rails[f"{rack}, GPU {gpu}"] = self._ports(tested, f"GPU {gpu}", gpu)
        run_rounds(session, gpu_rails, PairResults(self.limit), self._measure_pair)
        self._run_whole_racks(session, {rack: hosts for rack, hosts in good.items() if len(hosts) > 1})

    def _step(self, session: Session, stage: Stage, operation: str, ports: Sequence[Port]) -> Step:
        nodes, first = {port.host: self.nodes[port.host] for port in ports}, ports[0]
        rack = next(name for name, hosts in self.racks.items() if first.host in hosts)
        # Bus bandwidth over NVLink hardly depends on the number of trays, so racks of any size are peers.
        notes = {"rack": rack, "stage": stage.value, "like": f"{first.peer_group} {stage.value} {operation}"}
        return step_over_nvlink(nodes, ports, operation, session.fleet.view(first.host).expect, notes)

    def _measure_pair(self, session: Session, pairs: Sequence[Pair], limit: Limit) -> list[Measured]:
        stage = Stage.TRAYS if pairs[0].near.gpu_index is None else Stage.GPUS
        steps = [self._step(session, stage, "all_reduce", [pair.near, pair.far]) for pair in pairs]
        return self.engines[pairs[0].near.host].run(session, steps)

    def _run_whole_racks(self, session: Session, racks: Mapping[str, Sequence[str]]) -> None:
        """A bad result is repeated once. If a rack cannot run one collective at all, the others are not tried."""
        results = PairResults(self.limit)
        for operation in settings.RACK_FLOORS:
            due = list(racks)
            for number in (1, 2):
                if due:
                    session.progress(f"{operation} on {len(due)} whole rack(s)")
                    results.add(session.together(partial(self._run_rack, session, operation, number, racks), due))
                    latest = dict(zip(due, results.trials[-len(due) :], strict=True))
                    due = [rack for rack, graded in latest.items() if graded.grade]
            racks = {rack: hosts for rack, hosts in racks.items() if rack not in due or latest[rack].result.samples}

    def _run_rack(
        self, session: Session, operation: str, number: int, racks: Mapping[str, Sequence[str]], rack: str
    ) -> Trial:
        ports = self._ports(racks[rack])
        (measured,) = self.engines[ports[0].host].run(session, [self._step(session, Stage.RACK, operation, ports)])
        return record_trial(session, number, f"{rack}, {operation}", ports, measured)
