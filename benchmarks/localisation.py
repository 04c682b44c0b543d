"""How well the planner finds slow adapters in simulated fleets, beside fixed pairs and bisection.

usage: python -m benchmarks.localisation [--hosts 1024] [--rails 8] [--fleets 20]

The pairing, the grading and the blame are the product's own, as for `fabric.ib_write_bw`. Only the values are made
up: a transfer is as fast as its slowest adapter, times Gaussian noise. Some hosts with healthy adapters are slow
while several of their rails are busy.
"""

import argparse
import random
from dataclasses import dataclass

from seatrial.checks import Expected
from seatrial.checks.trial_result import Sample, TrialResult
from seatrial.core.model import Trial
from seatrial.core.structs import replace
from seatrial.load.pairs.localise import Endpoint, Scope
from seatrial.load.pairs.ports import Port
from seatrial.load.pairs.results import PairResults
from seatrial.load.pairs.rounds import Measured, run_rounds
from seatrial.suites.fabric.test_rdma import WRITE_BANDWIDTH

RATE, HEALTHY = 400, 390
FLOOR = WRITE_BANDWIDTH.fraction_of_line_rate * RATE
NOISE, FAULTY_SHARE = 0.03, 0.01
#: Half of the faulty adapters run at 70%, which is the hardest to see.
FAULTY_SPEEDS = (0.7, 0.7, 0.7, 0.5, 0.25, 0.05)


class Fleet:
    def __init__(self, hosts, rails, seed):
        self.random = random.Random(seed)
        self.hosts = [f"node{number:04}" for number in range(hosts)]
        self.rails = {f"mlx5_{rail}": [Endpoint(host, f"mlx5_{rail}") for host in self.hosts] for rail in range(rails)}
        ends = [end for rail in self.rails.values() for end in rail]
        chosen = self.random.sample(ends, round(FAULTY_SHARE * len(ends)))
        self.faulty = {end: self.random.choice(FAULTY_SPEEDS) for end in chosen}
        self.crowded = set(self.random.sample(self.hosts, round(FAULTY_SHARE * hosts)))

    def measure(self, ends, busy_rails=1):
        crowding = 0.7 if busy_rails > 1 and any(end.host in self.crowded for end in ends) else 1
        return HEALTHY * crowding * min(self.faulty.get(end, 1) for end in ends) * self.random.gauss(1, NOISE)

    def is_slow(self, ends):
        return self.measure(ends) < FLOOR


class FakeSession:
    """A load's session that reaches no host."""

    def together(self, work, items):
        return list(map(work, items))

    def record(self, hosts, setup, outputs):
        return Trial(tuple(hosts), setup, outputs)

    def progress(self, text):
        pass


def all_together(pairs):
    return [list(range(len(pairs)))]


def planner(fleet):
    def measure_pair(session, pairs, limit):
        each_way = ([fleet.measure((pair.near.end, pair.far.end), len(pairs)) for _ in range(2)] for pair in pairs)
        return [Measured({}, Expected(FLOOR, "the rate"), {"values": values}) for values in each_way]

    limit = replace(
        WRITE_BANDWIDTH, read=lambda trial: TrialResult(list(map(Sample, trial.hosts, trial.setup["values"])))
    )
    rails = {name: [Port(*end, end.part, rate_gbit_s=RATE) for end in ends] for name, ends in fleet.rails.items()}
    isolator = run_rounds(FakeSession(), rails, PairResults(limit), measure_pair, batch=all_together)
    blame = isolator.blame()
    undecided = {end for end in blame if blame[end].scope is Scope.UNPROVEN}
    return blame.keys() - undecided, undecided, isolator.round - 1


def fixed_pairs(fleet):
    """Neighbours are paired. A pair that is slow twice is blamed, both ends."""
    pairs = [ends[first : first + 2] for ends in fleet.rails.values() for first in range(0, len(ends), 2)]
    return {end for pair in pairs if fleet.is_slow(pair) and fleet.is_slow(pair) for end in pair}, set(), 2


def bisection(fleet):
    """A slow group is halved. Each end of a slow pair is blamed if it is slow twice with a good adapter."""
    groups, suspects, rounds = list(fleet.rails.values()), [], 0
    while groups:
        rounds += 1
        slow = [group for group in groups if fleet.is_slow(group)]
        suspects += [end for group in slow if len(group) < 4 for end in group]
        groups = [half for g in slow if len(g) >= 4 for half in (g[: len(g) // 2], g[len(g) // 2 :])]
    return {end for end in suspects if fleet.is_slow([end]) and fleet.is_slow([end])}, set(), rounds + 2


@dataclass
class Score:
    faulty: int = 0
    found: int = 0
    wrongly_blamed: int = 0
    undecided: int = 0
    most_rounds: int = 0


def score(method, hosts, rails, fleets):
    total = Score()
    for seed in range(fleets):
        fleet = Fleet(hosts, rails, seed)
        blamed, undecided, rounds = method(fleet)
        total.faulty += len(fleet.faulty)
        total.found += len(blamed & fleet.faulty.keys())
        total.wrongly_blamed += len(blamed - fleet.faulty.keys())
        total.undecided += len(undecided)
        total.most_rounds = max(total.most_rounds, rounds)
    return total


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    for name, default in (("--hosts", 1024), ("--rails", 8), ("--fleets", 20)):
        parser.add_argument(name, type=int, default=default)
    size = vars(parser.parse_args())
    print("| Method | Faulty adapters found | Healthy ones blamed | Undecided | Most rounds |\n|---|---|---|---|---|")
    for name, method in (("seatrial", planner), ("Fixed pairs", fixed_pairs), ("Bisection", bisection)):
        s = score(method, **size)
        print(f"| {name} | {s.found} of {s.faulty} | {s.wrongly_blamed} | {s.undecided} | {s.most_rounds} |")


if __name__ == "__main__":
    main()
