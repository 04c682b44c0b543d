"""Compares the checksums of training runs, to find the GPU on which a difference began.

all_reduce spreads one rank's error to the others within a step, so a run counts only up to its first difference.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import Literal

from msgspec import Struct, field

from seatrial.core.majority import majority
from seatrial.load.training.runs import Place, Run

Stage = Literal["gradients", "weights"]
_STAGES: tuple[Stage, Stage] = ("gradients", "weights")


class Difference(Struct, frozen=True):
    step: int
    stage: Stage
    #: The checksum of each rank that differs.
    found: Mapping[Place, str]
    #: None if no checksum has a majority.
    expected: str | None
    #: How many GPUs gave the expected checksum every time.
    agreeing: int


class Comparison(Struct):
    differences: dict[Run, Difference] = field(default_factory=dict)
    #: The step at which all_reduce gave a wrong sum of equal gradients.
    wrong_sums: dict[Run, int] = field(default_factory=dict)
    #: The runs that match at least one other rank to the last step.
    confirmed: set[Run] = field(default_factory=set)


def compare(runs: Iterable[Run]) -> Comparison:
    by_platform = defaultdict(list)
    for run in runs:
        if run.is_complete:
            by_platform[run.platform].append(run)
    comparison = Comparison()
    for (_, _, steps), matching in by_platform.items():
        for step, stage in product(range(steps), _STAGES):
            if stage == "weights":
                wrong = {run: step for run in matching if any(rank.wrong_sum == step for rank in run.ranks.values())}
                comparison.wrong_sums |= wrong
                matching = [run for run in matching if run not in wrong]
            differences = _differences(matching, step, stage)
            comparison.differences |= differences
            matching = [run for run in matching if run not in differences]
        if sum(run.world_size for run in matching) > 1:
            comparison.confirmed.update(matching)
    return comparison


def _differences(runs: Sequence[Run], step: int, stage: Stage) -> dict[Run, Difference]:
    if len({getattr(rank, stage)[step] for run in runs for rank in run.ranks.values()}) < 2:
        return {}
    checksums = {run: {place: getattr(rank, stage)[step] for place, rank in run.ranks.items()} for run in runs}
    by_place = defaultdict(list)
    for of_run in checksums.values():
        for place, checksum in of_run.items():
            by_place[place].append(checksum)
    # Each GPU has one vote, however often it ran. One that disagrees with itself has none.
    consistent = [given for given in by_place.values() if len(set(given)) == 1]
    usual = majority((given[0] for given in consistent), at_least=1 if all(len(g) > 1 for g in consistent) else 2)
    expected, agreeing = (usual.value, usual.count) if usual else (None, 0)
    odd = {
        run: {place: each for place, each in of_run.items() if each != expected} for run, of_run in checksums.items()
    }
    return {run: Difference(step, stage, found, expected, agreeing) for run, found in odd.items() if found}
