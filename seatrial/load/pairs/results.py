"""Grades the trials of a test between pairs. The planner and the check both use this, so a replay agrees."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

from msgspec import Struct

from seatrial.checks import Expected, Limit, Origin
from seatrial.checks.trial_result import Grade, Sample, TrialResult
from seatrial.core.errors import ParseError
from seatrial.core.hostnames import fold
from seatrial.core.model import Trial
from seatrial.core.structs import replace
from seatrial.load.pairs.localise import Endpoint, Link, Reading

#: A value that reaches this fraction of its bound may be noise, and needs more readings to count.
NEAR_MISS = 0.9
#: Trials that were stored without an `origin` have only their basis to tell it by.
_ORIGIN_IN_OLD_RUNS = {"the inventory": Origin.INVENTORY.name}


def grade_of(value: float, bound: float, limit: Limit) -> Grade:
    if limit.is_met(value, bound):
        return Grade.GOOD
    smaller, larger = sorted((value, bound))
    return Grade.MARGINAL if smaller >= NEAR_MISS * larger else Grade.BAD


def worst_sample(samples: Iterable[Sample], limit: Limit) -> Sample | None:
    return (max if limit.is_maximum else min)(samples, key=lambda sample: sample.value, default=None)


class GradedTrial(Struct, dict=True):
    """A trial whose setup was made by `rounds.record_trial`."""

    trial: Trial
    result: TrialResult
    bound: Expected[float] | None = None
    grade: Grade = Grade.GOOD

    @cached_property
    def ends(self) -> list[Endpoint]:
        return list(map(Endpoint, self.trial.hosts, self.trial.setup["parts"]))

    # These are cached because every host of a group asks for them, and a group may be the entire cluster.
    @cached_property
    def part_of(self) -> dict[str, str]:
        return dict(self.ends)

    @cached_property
    def samples_of(self) -> dict[str, list[Sample]]:
        samples = defaultdict(list)
        for sample in self.result.samples:
            samples[sample.host].append(sample)
        return samples

    @cached_property
    def hostlist(self) -> str:
        return fold(self.trial.hosts)

    @property
    def is_pair(self) -> bool:
        return len(self.trial.hosts) == 2

    @property
    def peer_key(self) -> str:
        """Equal among trials whose values can be compared."""
        return str(self.trial.setup["like"])

    @cached_property
    def link(self) -> Link:
        return Link(self.trial.setup["rail"], *self.ends)

    @property
    def is_together(self) -> bool:
        """Whether other rails of its hosts were busy too."""
        return "together" in self.trial.setup

    @property
    def is_slow(self) -> bool:
        """It gave values, and missed its bound by more than noise."""
        return self.grade is Grade.BAD and bool(self.result.samples) and not self.result.symptoms

    @property
    def reading(self) -> Reading:
        if self.is_together:  # Only a reading taken alone can blame a rail.
            return Reading(self.link, min(self.grade, Grade.MARGINAL), self.trial.setup["round"])
        named = {symptom.host for symptom in self.result.symptoms if symptom.grade}
        culprits = tuple(end for end in self.ends if end.host in named)
        return Reading(self.link, self.grade, self.trial.setup["round"], culprits)


class PairResults:
    def __init__(self, limit: Limit) -> None:
        self.limit = limit
        self.trials: list[GradedTrial] = []
        self.by_host: dict[str, list[GradedTrial]] = defaultdict(list)
        #: Trials taken with other rails busy that are no readings: those that were taken again alone, each with
        #: its replacement, and those that repeat them with other partners.
        self.replaced: list[tuple[GradedTrial, GradedTrial]] = []
        self.confirming: list[GradedTrial] = []
        self._together: dict[tuple[Link, int], GradedTrial] = {}
        #: By host, the ports for which no partner was left, with their rails.
        self.unpaired: dict[str, dict[str, str]] = defaultdict(dict)

    @property
    def readings(self) -> list[Reading]:
        return [graded.reading for graded in self.trials if graded.is_pair]

    def add(self, trials: Iterable[Trial]) -> None:
        """Add trials, and grade all again, because each new one moves the peer median."""
        for trial in trials:
            if "unpaired" in trial.setup:
                self.unpaired[trial.hosts[0]][trial.setup["unpaired"]] = trial.setup["rail"]
                continue
            self._file(GradedTrial(trial, self._read(trial)))
        replaced = [earlier for earlier, _ in self.replaced]
        dropped = set(map(id, replaced))
        self.trials = [graded for graded in self.trials if id(graded) not in dropped]
        self.by_host.clear()
        for graded in self.trials:
            for host in graded.trial.hosts:
                self.by_host[host].append(graded)
        medians = self._peer_medians()
        for graded in (*self.trials, *replaced, *self.confirming):
            worst = worst_sample(graded.result.samples, self.limit)
            graded.bound = self._bound(graded.trial.setup, medians.get(graded.peer_key), worst)
            grades = [symptom.grade for symptom in graded.result.symptoms]
            if worst:
                grades.append(grade_of(worst.value, graded.bound.value, self.limit) if graded.bound else Grade.GOOD)
            graded.grade = max(grades, default=Grade.BAD)

    def _file(self, graded: GradedTrial) -> None:
        if graded.trial.setup.get("confirms"):
            self.confirming.append(graded)
            return
        self.trials.append(graded)
        if graded.is_together:
            self._together[graded.link, graded.trial.setup["round"]] = graded
        elif graded.is_pair and (earlier := self._together.pop((graded.link, graded.trial.setup["round"]), None)):
            self.replaced.append((earlier, graded))

    def bad_together(self, number: int) -> set[Link]:
        """The links that missed their bound in this round while other rails were busy."""
        return {link for (link, of_round), graded in self._together.items() if of_round == number and graded.grade}

    def slow_only_together(self) -> list[GradedTrial]:
        return [earlier for earlier, alone in self.replaced if earlier.is_slow and not alone.grade]

    def _read(self, trial: Trial) -> TrialResult:
        assert self.limit.read
        try:
            return self.limit.read(trial)
        except ParseError as error:
            return TrialResult(parse_error=str(error))

    def _peer_medians(self) -> dict[str, float]:
        """The median of each endpoint's best value, which a faulty partner does not drag down."""
        best, median = (min, statistics.median_low) if self.limit.is_maximum else (max, statistics.median_high)
        values: dict[str, dict[Endpoint, float]] = defaultdict(dict)
        group_size = {}
        for graded in self.trials:
            if worst := worst_sample(graded.result.samples, self.limit):
                group_size[graded.peer_key] = len(graded.ends)
                by_end = values[graded.peer_key]
                for end in graded.ends:
                    by_end[end] = best(worst.value, by_end.get(end, worst.value))
        # A single pair or group has no peers but itself.
        return {key: median(by_end.values()) for key, by_end in values.items() if len(by_end) > group_size[key]}

    def _bound(self, setup: Mapping[str, Any], median: float | None, worst: Sample | None) -> Expected[float] | None:
        """A bound from the inventory is final. Any other is tightened by the peer median."""
        origin = Origin[setup.get("origin") or _ORIGIN_IN_OLD_RUNS.get(setup["basis"], Origin.DERIVED.name)]
        only_warns = setup.get("only_warns", False)
        stated = None if setup["limit"] is None else Expected(setup["limit"], setup["basis"], origin, only_warns)
        limit = replace(self.limit, fraction_of_peer_median=setup["of_peers"]) if "of_peers" in setup else self.limit
        peers = limit.from_peers(Expected(median, "the peer median")) if median else None
        if peers is None or origin is Origin.INVENTORY:
            return stated
        if stated is None:
            return replace(peers, basis=f"peers alone: {peers.basis}")
        if only_warns and worst and not limit.is_met(worst.value, peers.value):
            return peers  # Its peers can fail it, though the stated bound cannot.
        return stated if limit.is_met(stated.value, peers.value) else peers
