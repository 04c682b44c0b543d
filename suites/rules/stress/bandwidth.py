"""Rules for the timed copies and collectives inside one node."""

from __future__ import annotations

import statistics
from collections.abc import Iterator, Sequence
from itertools import permutations
from typing import Any

from seatrial.checks import Expect, Expected, Findings, Key, Minimum, Origin, Trials
from seatrial.core.errors import Unknown
from seatrial.core.model import Trial
from seatrial.core.structs import replace
from seatrial.load.statistics import summarise
from seatrial.load.stress import settings
from seatrial.load.stress.devices import Device, route
from seatrial.parsers.cuda_errors import Cause
from seatrial.parsers.gpu_payload import PayloadRun
from seatrial.suites.rules.stress.faults import parse_run, require_finished
from seatrial.suites.rules.stress.rates import Rate, Route, check_limits

#: A profile's minimums assume about the default transfer size. Much smaller transfers are slower on healthy hosts.
MIN_FRACTION_OF_DEFAULT_SIZE = 0.5
#: For each test of the bandwidth payload: its metric, and its description in messages.
_METRICS = {
    "memory": ("memory_gbyte_s", "in a copy within GPU memory"),
    "from_host": ("host_to_device_gbyte_s", "from the host to a GPU"),
    "to_host": ("device_to_host_gbyte_s", "from a GPU to the host"),
    "peer": ("peer_gbyte_s", "between GPUs"),
    "all_reduce": ("all_reduce_gbyte_s", "of all_reduce bus bandwidth"),
    "send": ("p2p_ib_gbit_s", "over the network"),
}
_GPU_CAUSES = (Cause.HARDWARE, Cause.EXECUTION)

# These limits apply both to our payload and to nvbandwidth.
_HOST_KEY = Key("stress.host_device_gbyte_s", float, "Minimum bandwidth from pinned host memory to a GPU, and back.")
_PEER_KEY = Key("stress.peer_gbyte_s", float, "Minimum bandwidth of a copy from one GPU to another.")
HOST_TO_DEVICE = Minimum("host_to_device_gbyte_s", "GB/s", _HOST_KEY, fraction_of_peer_median=0.75)
DEVICE_TO_HOST = Minimum("device_to_host_gbyte_s", "GB/s", _HOST_KEY, fraction_of_peer_median=0.75)
PEER_TO_PEER = Minimum("peer_gbyte_s", "GB/s", _PEER_KEY, fraction_of_peer_median=0.75)


def peer_pairs(count: int, reach: int | None) -> list[Route]:
    """Return the ordered pairs that are timed: all, or those within `reach` places of each other around a ring."""
    pairs = permutations(range(count), 2)
    return [(a, b) for a, b in pairs if not reach or min((a - b) % count, (b - a) % count) <= reach]


def rate_of(trial: Trial, test: str, gpus: Route, value: float, **details: Any) -> Rate:
    """Pairs are peers only if they have the same path: a copy through a CPU is slower than one through a switch."""
    kinds = trial.setup["kinds"]
    path = trial.setup["paths"][gpus[0]][gpus[1]] if len(gpus) > 1 else None
    peer_key = (*(kinds[gpu] for gpu in gpus or range(len(kinds))), path, trial.setup.get("mib"))
    metric, description = _METRICS[test]
    return Rate(metric, gpus, value, peer_key, description, details)


def _median_rates(trial: Trial) -> Iterator[Rate]:
    for timed in parse_run(trial).timed:
        gpus = () if timed.test == "all_reduce" else timed.gpus
        bytes_per_unit = 1e9 / 8 if timed.test == "send" else 1e9
        value = timed.moved_bytes / statistics.median(timed.seconds) / bytes_per_unit
        yield rate_of(trial, timed.test, gpus, value, size_bytes=timed.size_bytes)


def check_bandwidth(
    trials: Trials,
    limits: Sequence[Minimum],
    routes: Sequence[Route],
    devices: Sequence[Device],
    expect: Expect,
    findings: Findings,
    *,
    remedy: str,
) -> None:
    """Check the rates against `limits`. Raise `Unknown` unless each limit was measured on each of `routes`."""
    (trial,) = trials
    run, metrics = parse_run(trial), [limit.metric for limit in limits]
    tests = [test for test, (metric, _) in _METRICS.items() if metric in metrics]
    default_mib = (settings.COLLECTIVE_MIB if "all_reduce" in tests else settings.COPY_MIB).default
    is_full_size = trial.setup["mib"] >= MIN_FRACTION_OF_DEFAULT_SIZE * default_mib

    def floor(key: Key[float]) -> Expected[float] | None:
        found = expect(key)
        return found if found and (is_full_size or found.origin is Origin.INVENTORY) else None

    rates = check_limits(trials, _median_rates, limits, devices, floor, findings, remedy=remedy)
    for test in tests:
        if seconds := [each for timed in run.timed if timed.test == test for each in timed.seconds]:
            summary: dict[str, Any] = {name: float(f"{value:.5g}") for name, value in summarise(seconds).items()}
            findings.measure("GPUs", f"{test}_seconds", summary["p50"], **{**summary, "count": len(seconds)})
    require_finished(trial, run)
    measured = {(rate.metric, rate.gpus) for rate in rates}
    if missing := [gpus for metric in metrics for gpus in routes if (metric, gpus) not in measured]:
        why = next(iter(run.unsupported.values()), "an earlier step failed" if run.faults else "it was not reported")
        evidence = "\n".join(fault.line for fault in run.faults)
        raise Unknown(f"no measurement for {route(devices, missing[0])}: {why}", evidence=evidence)


def without_secondary_faults(run: PayloadRun) -> PayloadRun:
    """Drop the timeouts and remote errors that the other ranks report when one rank of a collective fails."""
    faults = run.faults
    if any(fault.kind in ("error", "crash") for fault in faults):
        faults = tuple(fault for fault in faults if fault.kind != "hang")
    if any(fault.cause in _GPU_CAUSES for fault in faults):
        faults = tuple(f for f in faults if f.kind != "error" or f.step == "start" or f.cause in _GPU_CAUSES)
    return replace(run, faults=faults)
