"""`--allocate`: takes the idle Slurm nodes that a run's loads need, and gives them back."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from functools import lru_cache, partial

from seatrial.checks import Expect, Fleet, HostView
from seatrial.checks.commands import for_host
from seatrial.core.console import say
from seatrial.core.errors import Busy, NoVerdict, Unknown, UsageError
from seatrial.core.hostnames import fold
from seatrial.core.programs import output_of
from seatrial.core.structs import replace
from seatrial.fixtures.host.idle import SLURM_JOB, SLURM_LISTING
from seatrial.inventory.idle_nodes import OfferedNode, Partition, offered_nodes
from seatrial.transport import srun
from seatrial.transport.remote import Connections
from seatrial.transport.salloc import Salloc

#: Stands for our job's srun options while the loads are first planned.
_PLANNED_HOLD = ("--jobid=JOB",)
#: Added to the job's time limit, for start-up and for the extra rounds that isolate a fault.
_MARGIN_MINUTES = 10
_EPILOG_SECONDS = 90
_NO_CLIENT = "Run on a machine where sinfo and salloc work, such as a login node."
_REFUSED = "Set SALLOC_PARTITION, SALLOC_ACCOUNT or SALLOC_QOS to what this user may use."


class Allocation(ExitStack):
    """Lets `fleet` plan load on idle Slurm nodes as if they were ours, until `acquire` makes them so.

    A host is still asked before each load whether our job is its only one. Leaving the block releases the nodes.
    """

    def __init__(self, fleet: Fleet, connections: Connections, budget_seconds: float | None) -> None:
        super().__init__()
        self._fleet, self._connections, self._budget_seconds = fleet, connections, budget_seconds
        #: The Slurm names of the hosts that are not ours to load.
        self._names = {
            host: view.get("slurm_node").name
            for host in fleet.targets
            if isinstance((view := fleet.view(host)).outcome("slurm_hold").error, Busy) and view.optional("slurm_node")
        }
        self._nodes: dict[str, OfferedNode] = {}
        self._idle: dict[str, OfferedNode] = {}
        #: The hosts that we could not get, and why.
        self.unavailable: dict[str, NoVerdict] = {}
        #: By host, what replaces its collected Slurm state while the loads are planned.
        self._given: dict[str, Mapping[str, object]] = {}
        collected = fleet.view
        fleet.view = lru_cache(lambda h: HostView(fleet, fleet.targets[h], collected(h).evidence, self._given.get(h)))
        if self._names:
            self._find_idle_nodes()

    def _give(self, host: str, values: Mapping[str, object]) -> None:
        self._given[host] = values
        self._fleet.view.cache_clear()

    def _find_idle_nodes(self) -> None:
        try:
            if any(isinstance(backend, srun.SrunBackend) for backend in self._connections.backends.values()):
                _wait_for_collection_jobs()
            self._nodes = offered_nodes()
        except UsageError as error:
            self.unavailable = dict.fromkeys(self._names, Unknown(f"cannot allocate: {error}", remedy=_NO_CLIENT))
            return
        for host, name in self._names.items():
            if name not in self._nodes:
                self.unavailable[host] = Unknown("cannot allocate: sinfo does not list the node", remedy=_NO_CLIENT)
            elif self._nodes[name].state != "idle":
                self.unavailable[host] = Busy(f"the Slurm node is not idle, but {self._nodes[name].state}")
            else:
                self._idle[host] = self._nodes[name]
                self._give(host, {"slurm_hold": _PLANNED_HOLD})

    def acquire(self, hosts: Sequence[str], seconds: float, dry_run: bool) -> None:
        """Allocate those of the hosts that are not ours yet, for a load of about this length."""
        wanted = {host: self._partitions_for(host, seconds) for host in hosts if host in self._idle}
        for host in [host for host, partitions in wanted.items() if not partitions]:
            remedy = "Check SALLOC_PARTITION and `sinfo`, or plan less load with --load-minutes."
            message = "cannot allocate: no partition of the node is up and allows a job of this length"
            self.unavailable[host] = Unknown(message, remedy=remedy)
            del wanted[host]
        if dry_run and wanted:
            say(f"  A real run would allocate {fold(wanted)} from Slurm.")
        # One job for each partition and number of GPUs. If a partition refuses us, its nodes try their next one.
        while wanted and not dry_run:
            shapes = {host: (partitions[0], self._idle[host].gpus) for host, partitions in wanted.items()}
            shape = next(iter(shapes.values()))
            group = [host for host in shapes if shapes[host] == shape]
            try:
                self._allocate(group, *shape, seconds)
            except (Busy, Unknown) as why:
                why.remedy = _REFUSED if isinstance(why, Unknown) else ""
                for host in group:
                    wanted[host].pop(0)
                    if isinstance(why, Busy) or not wanted[host]:
                        self.unavailable[host] = why
                group = [host for host in group if host in self.unavailable]
            for host in group:
                del wanted[host]

    def _partitions_for(self, host: str, seconds: float) -> list[Partition]:
        named = os.environ.get("SALLOC_PARTITION")
        return [
            partition
            for partition in self._idle[host].partitions
            if partition.max_minutes > seconds / 60 + 1 and (not named or partition.name in named.split(","))
        ]

    def _allocate(self, hosts: Collection[str], partition: Partition, gpus: int, seconds: float) -> None:
        allowed = min(2 * seconds, self._budget_seconds or math.inf)
        minutes = min(math.ceil(allowed / 60) + _MARGIN_MINUTES, partition.max_minutes)
        # --nodelist would demand every node. This takes those that are still free.
        options = [f"--partition={partition.name}", f"--nodes=1-{min(len(hosts), partition.max_nodes)}"]
        if others := self._nodes.keys() - {self._names[host] for host in hosts}:
            options.append(f"--exclude={fold(others)}")
        options += [f"--time={minutes}", *([f"--gres=gpu:{gpus}"] if gpus else [])]
        job = self.enter_context(Salloc(options, partial(self._stop_load, hosts)))
        say(f"Slurm job {job.job} holds {fold(job.nodes)} for at most {minutes} min.")
        granted = [host for host in hosts if self._names[host] in job.nodes]
        self.unavailable |= {host: Busy("Slurm did not allocate the node") for host in hosts if host not in granted}
        self._adopt(granted, job.job)

    def _adopt(self, hosts: Sequence[str], job: str) -> None:
        """Read each host's Slurm state again, so that the loads are planned as in any other allocation."""
        fleet = self._fleet
        for host in hosts:
            fleet.targets[host] = replace(fleet.targets[host], load={**fleet.targets[host].load, SLURM_JOB.name: job})
            self._connections.run_in_job(host, job)
            self.callback(self._connections.run_in_job, host, None)
        probes = {
            host: for_host([SLURM_LISTING], Expect(fleet.targets[host], fleet.mode, lambda: None)) for host in hosts
        }
        for host, evidence in self._connections.each(lambda host: self._connections.collect(host, probes[host]), hosts):
            self._give(host, evidence.probes)
            if evidence.error:
                self.unavailable[host] = Unknown(evidence.error, evidence=evidence.stderr)

    def _stop_load(self, hosts: Collection[str], job: str) -> None:
        say(f"Slurm ended job {job}: it was cancelled, was preempted or ran out of time. Stopping the load.")
        self.unavailable = self.unavailable | dict.fromkeys(hosts, Busy("Slurm ended our job on the node"))
        self._connections.cancelled.set()


def _wait_for_collection_jobs() -> None:
    """Under `--connection srun`, a node is not idle again until the epilog of our own job has ended."""
    deadline = time.monotonic() + _EPILOG_SECONDS
    while output_of("squeue", "--all", "--noheader", f"--name={srun.JOB_NAME}") and time.monotonic() < deadline:
        time.sleep(1)
