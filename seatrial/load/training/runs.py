"""Reads the trials of the training load."""

from __future__ import annotations

import signal
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

from msgspec import Struct

from seatrial.core.errors import ParseError
from seatrial.core.model import Trial
from seatrial.parsers import training
from seatrial.parsers.cuda_errors import Cause, cause_of
from seatrial.parsers.training import Failure, Rank, TrainingOutput

#: A host, and a GPU's position in it.
Place = tuple[str, int]


class Run(Struct, frozen=True, eq=False, dict=True):
    """One training run: of a node alone, or of a group."""

    #: Each host's trial. One is missing if the load was stopped.
    trials: dict[str, Trial]

    @property
    def setup(self) -> Mapping[str, Any]:
        return next(iter(self.trials.values())).setup

    @property
    def hosts(self) -> list[str]:
        return list(self.setup["group"])

    @property
    def is_group(self) -> bool:
        return len(self.hosts) > 1

    @property
    def on_cpu(self) -> bool:
        return bool(self.setup["on_cpu"])

    @property
    def world_size(self) -> int:
        return int(self.setup["ranks"]) * len(self.hosts)

    @cached_property
    def outputs(self) -> dict[str, TrainingOutput]:
        return {host: _output(trial) for host, trial in self.trials.items()}

    @cached_property
    def ranks(self) -> dict[Place, Rank]:
        return {(host, rank.gpu): rank for host, output in self.outputs.items() for rank in output.ranks}

    @property
    def is_complete(self) -> bool:
        return len(self.ranks) == self.world_size

    @property
    def platform(self) -> tuple[str, int, int]:
        """Complete runs with the same platform must give the same bits."""
        rank = next(iter(self.ranks.values()))
        return rank.platform, rank.parameters, len(rank.gradients)

    @cached_property
    def local_failures(self) -> dict[Place, Failure]:
        """Failures of a rank itself. In a collective, a rank that fails may only be waiting for another."""
        failures = ((host, failure) for host, output in self.outputs.items() for failure in output.failures)
        return {(host, each.gpu): each for host, each in failures if _is_local(each)}

    @cached_property
    def stopped_hosts(self) -> list[str]:
        """The hosts on which the payload never started, or was stopped or lost before it could report."""
        silent = [host for host, output in self.outputs.items() if not output.failures]
        short = [host for host in silent if len(self.outputs[host].ranks) * len(self.hosts) < self.world_size]
        return [*short, *(host for host in self.hosts if host not in self.trials)]

    @property
    def communication_seconds(self) -> float:
        """The last rank to enter all_reduce waits for nobody, so its time is the transfer's."""
        return min(rank.communication for rank in self.ranks.values())


def _is_local(failure: Failure) -> bool:
    # PyTorch's NCCL watchdog aborts a rank when a peer fails.
    was_killed = failure.signal not in (None, signal.SIGABRT)
    return failure.phase != "communication" or was_killed or cause_of(failure.error) is Cause.HARDWARE


def _output(trial: Trial) -> TrainingOutput:
    try:
        output = training.parse(trial.outputs["load"].stdout)
    except ParseError:
        return TrainingOutput()
    gpus = {rank.gpu for rank in output.ranks} | {failure.gpu for failure in output.failures}
    return output if gpus <= set(range(trial.setup["ranks"])) else TrainingOutput()


def runs_of(trials: Iterable[Trial]) -> list[Run]:
    """In the order of their rounds."""
    grouped: dict[tuple[int, tuple[str, ...]], dict[str, Trial]] = defaultdict(dict)
    for trial in trials:
        grouped[trial.setup["round"], tuple(trial.setup["group"])][trial.hosts[0]] = trial
    return [Run(grouped[key]) for key in sorted(grouped)]
