"""Compares the step times of training runs: compute by GPU, and communication by run."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from typing import TypeVar

from msgspec import Struct

from seatrial.load.training.runs import Place, Run

K = TypeVar("K", bound=Hashable)


class Slowdowns(Struct, frozen=True):
    """The multiples of the peers' time from which a GPU or a run is slow."""

    compute: float
    communication: float
    on_cpu: float


class Timing(Struct, frozen=True):
    seconds: float
    #: The median of the others. None if there is no other.
    peer_seconds: float | None
    peers: int
    factor: float

    @property
    def ceiling(self) -> float | None:
        return self.peer_seconds * self.factor if self.peer_seconds else None

    @property
    def is_slow(self) -> bool:
        return self.ceiling is not None and self.seconds > self.ceiling


def compute_times(runs: Iterable[Run], slowdowns: Slowdowns) -> dict[Place, Timing]:
    """A GPU counts with its best run. A CPU is shared with the rest of its host, so it counts with its best step."""
    best: dict[tuple[Hashable, float], dict[Place, float]] = defaultdict(dict)
    for run in runs:
        of_peers = best[run.platform, slowdowns.on_cpu if run.on_cpu else slowdowns.compute]
        for place, rank in run.ranks.items():
            seconds = rank.fastest_compute if run.on_cpu else rank.compute
            of_peers[place] = min(seconds, of_peers.get(place, seconds))
    return {place: t for (_, factor), times in best.items() for place, t in _against_others(times, factor).items()}


def communication_times(runs: Iterable[Run], slowdowns: Slowdowns) -> dict[Run, Timing]:
    """Runs are peers if they have as many hosts and ranks, in servers of one model. Gloo's times are too noisy."""
    grouped: dict[Hashable, dict[Run, float]] = defaultdict(dict)
    for run in runs:
        if run.world_size > 1 and not run.on_cpu:
            peers = (run.platform, run.setup["peer_group"], len(run.hosts), run.world_size)
            grouped[peers][run] = run.communication_seconds
    timings = (_against_others(times, slowdowns.communication) for times in grouped.values())
    return {run: timing for of_peers in timings for run, timing in of_peers.items()}


def _against_others(times: Mapping[K, float], factor: float) -> dict[K, Timing]:
    if len(times) == 1:
        return {key: Timing(seconds, None, 0, factor) for key, seconds in times.items()}
    # The slowest is left out, or with two or three values it would set its own limit.
    median = statistics.median_low(sorted(times.values())[:-1])
    return {key: Timing(seconds, median, len(times) - 1, factor) for key, seconds in times.items()}
