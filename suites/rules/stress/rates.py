"""Compares measured rates with their limits and with peer GPUs, and finds the GPU that slow pairs share."""

from __future__ import annotations

import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any

from msgspec import Struct, field

from seatrial.checks import Expected, Findings, Fleet, Key, Minimum, Origin, Trials
from seatrial.core.errors import NoVerdict, ParseError
from seatrial.core.model import Status, Trial
from seatrial.load.stress.devices import Device, part_of, route
from seatrial.suites.rules.stress.floors import bounded

#: Device numbers: one device, a sender and a receiver, or none for all devices together.
Route = tuple[int, ...]
#: With no configured minimum, a rate below this fraction of the peer median fails instead of warning.
FAILING_FRACTION = 0.6
_MAX_EVIDENCE_LINES = 8


class Rate(Struct, frozen=True):
    #: The measurement's name, which ends in its unit.
    metric: str
    gpus: Route
    value: float
    #: Rates with the same key are compared with each other.
    peer_key: Hashable
    #: Completes "Expected 48 GB/s ...".
    description: str = ""
    details: Mapping[str, Any] = field(default_factory=dict)


Reader = Callable[[Trial], Iterable[Rate]]
Medians = Mapping[Hashable, Expected[float]]


def peer_medians(trials: Trials, read: Reader) -> Medians:
    """Return the medians over this host and its peers, by `(metric, peer_key)`. `read` is a module-level function."""
    return trials.once(_medians_by_host(read)).get(trials.host, {})


@cache
def _medians_by_host(read: Reader) -> Callable[[Sequence[Trial], Fleet], Mapping[str, Medians]]:
    def compute(trials: Sequence[Trial], fleet: Fleet) -> Mapping[str, Medians]:
        groups = {trial.hosts[0]: fleet.view(trial.hosts[0]).peer_group for trial in trials}
        values: dict[Hashable, dict[Hashable, list[float]]] = defaultdict(lambda: defaultdict(list))
        for trial in trials:
            try:
                for rate in read(trial):
                    values[groups[trial.hosts[0]]][rate.metric, rate.peer_key].append(rate.value)
            except (NoVerdict, ParseError):
                continue  # That host's check reports it.
        # Of two values take the higher: a fault never makes a GPU faster.
        medians = {
            group: {
                key: Expected(statistics.median_high(peers), f"the median of {len(peers)} peer measurements")
                for key, peers in by_key.items()
                if len(peers) > 1
            }
            for group, by_key in values.items()
        }
        return {host: medians.get(group, {}) for host, group in groups.items()}

    return compute


def isolate(bad: Collection[Route], tested: Collection[Route]) -> dict[Route, list[Route]]:
    """Group bad routes by suspect. A GPU is the suspect if at least two of its pairs, and half of them, are bad."""
    if len(bad) == len(tested) > 2:
        return {(): list(bad)}
    suspects: dict[Route, list[Route]] = defaultdict(list)
    total = Counter(gpu for gpus in tested for gpu in gpus)
    pairs = [gpus for gpus in bad if len(gpus) == 2]
    while pairs:
        (worst, count), (_, next_count) = Counter(gpu for pair in pairs for gpu in pair).most_common(2)
        tied_with_partner = count == next_count and len({frozenset(pair) for pair in pairs if worst in pair}) == 1
        if count < 2 or 2 * count < total[worst] or tied_with_partner:
            break
        suspects[worst,] = [pair for pair in pairs if worst in pair]
        pairs = [pair for pair in pairs if worst not in pair]
    for gpus in (*pairs, *(gpus for gpus in bad if len(gpus) != 2)):
        suspects[tuple(sorted(gpus))].append(gpus)
    return dict(suspects)


class _Shortfall(Struct, frozen=True):
    rate: Rate
    unit: str
    severity: Status
    expected: Expected[float]

    @property
    def worst_first(self) -> tuple[int, bool, float]:
        return -self.severity.rank, self.expected.origin is Origin.PEERS, self.rate.value / self.expected.value


def check_limits(
    trials: Trials,
    read: Reader,
    limits: Sequence[Minimum],
    devices: Sequence[Device],
    expect: Callable[[Key[float]], Expected[float] | None],
    findings: Findings,
    *,
    remedy: str,
) -> list[Rate]:
    """Record and return the rates that have a limit, and add one finding for each slow GPU or pair."""
    by_metric = {limit.metric: limit for limit in limits}
    floors = {limit.metric: expect(limit.key) for limit in limits if limit.key}
    measured = [(rate, trial) for trial in trials for rate in read(trial) if rate.metric in by_metric]
    rates = [rate for rate, _ in measured]
    medians = peer_medians(trials, read)
    slow: dict[Route, list[_Shortfall]] = defaultdict(list)
    for rate, trial in measured:
        limit, floor = by_metric[rate.metric], floors.get(rate.metric)
        floor = floor and bounded(floor, rate.metric, rate.gpus, rate.value, trial.setup)
        median = medians.get((rate.metric, rate.peer_key))
        peer_floor = limit.from_peers(median)
        _record(rate, floor or peer_floor, devices, findings)
        shortfalls = []
        if floor and not limit.is_met(rate.value, floor.value):
            shortfalls.append(_Shortfall(rate, limit.unit, limit.severity_for(floor), floor))
        if median and peer_floor and not limit.is_met(rate.value, peer_floor.value):
            is_severe = (not floor or floor.only_warns) and rate.value < FAILING_FRACTION * median.value
            severity = limit.severity if is_severe else Status.WARN
            shortfalls.append(_Shortfall(rate, limit.unit, severity, peer_floor))
        if shortfalls:
            slow[rate.gpus].append(min(shortfalls, key=lambda each: each.worst_first))
    for suspect, routes in isolate(slow, {rate.gpus for rate in rates}).items():
        shortfalls = sorted((each for gpus in routes for each in slow[gpus]), key=lambda each: each.worst_first)
        worst = shortfalls[0]
        message, evidence = _describe(shortfalls, devices)
        part = part_of(devices, suspect)
        findings.add(worst.severity, part, message, evidence=evidence, basis=worst.expected.basis, remedy=remedy)
    return rates


def _record(rate: Rate, bound: Expected[float] | None, devices: Sequence[Device], findings: Findings) -> None:
    subject = route(devices, rate.gpus) if len(rate.gpus) > 1 else part_of(devices, rate.gpus)
    floor, basis = (round(bound.value, 2), bound.basis) if bound else (None, None)
    findings.measure(subject, rate.metric, round(rate.value, 2), floor=floor, basis=basis, **rate.details)


def _describe(shortfalls: Sequence[_Shortfall], devices: Sequence[Device]) -> tuple[str, str]:
    """Return a message about the first shortfall, and evidence that lists the others too."""
    worst, rates = shortfalls[0], [each.rate for each in shortfalls]
    where = ("from " if len(worst.rate.gpus) > 1 else "on ") + route(devices, worst.rate.gpus)
    expected = f"{worst.expected.value:.4g} {worst.unit} {worst.rate.description}".strip()
    message = f"Expected {expected}, but measured {worst.rate.value:.4g} {where}"
    if len(rates) > 1:
        message += f", and {len(rates) - 1} more measurements are low"
    lines = (f"{route(devices, rate.gpus)}: {rate.metric} {rate.value:.4g}" for rate in rates[:_MAX_EVIDENCE_LINES])
    return message, "\n".join(lines)
