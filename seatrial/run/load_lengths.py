"""How long each load ran on a host, and how long it should have."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from seatrial.checks import Expect, HostView, Setting
from seatrial.checks.expectations import Mode
from seatrial.core.model import Target
from seatrial.load.pairs import settings as between_hosts
from seatrial.load.stress import settings as in_a_host
from seatrial.load.training.settings import STEPS


class _Length(NamedTuple):
    setting: Setting[int]
    #: Words its value, which stands for the braces.
    phrase: str
    loads: tuple[str, ...]
    #: For a setting whose value depends on the kind of run.
    read: Callable[[Expect], int] | None = None

    def value(self, expect: Expect) -> int:
        return self.read(expect) if self.read else expect.setting(self.setting)


def _groups(expect: Expect) -> int:
    return 1 if expect.mode.nightly else expect.setting(between_hosts.GROUP_ITERATIONS)


_COLLECTIVES = ("all_reduce_trials", "all_gather_trials", "alltoall_trials")
_LENGTHS = [
    _Length(in_a_host.SECONDS, "{} s", ("stress_trials",), in_a_host.stress_seconds),
    _Length(in_a_host.GPU_BURN_SECONDS, "{} s", ("gpu_burn_trials",)),
    _Length(in_a_host.DCGM_LEVEL, "level {}", ("dcgm_trials",)),
    _Length(in_a_host.LOOPS, "{} loops", ("copy_trials", "nvlink_trials", "p2p_ib_trials")),
    _Length(between_hosts.LINK_SECONDS, "{} s", ("tcp_trials", "write_bandwidth_trials"), between_hosts.link_seconds),
    _Length(between_hosts.COLLECTIVE_LOOPS, "{} loops", (*_COLLECTIVES, "rack_trials")),
    _Length(between_hosts.GROUP_ITERATIONS, "{}x per group size", _COLLECTIVES, _groups),
    _Length(STEPS, "{} steps", ("training_trials",)),
]
LENGTH_SETTINGS = frozenset(length.setting.name for length in _LENGTHS)
_DEFAULTS = Expect(Target(""), Mode(acceptance=True), lambda: None)


def inventory_lengths(target: Target) -> dict[str, int]:
    """The lengths that the inventory asks for, whatever the command line then made of them."""
    if target.inventory_lengths is not None:
        return dict(target.inventory_lengths)
    return {name: value for name, value in target.load.items() if name in LENGTH_SETTINGS - set(target.overrides)}


def loads_run_on(view: HostView) -> Iterator[dict[str, Any]]:
    """The entries of a `host_loads` record. `seconds` is wall time, and includes a program's start."""
    names = {load.name: None for check in view.fleet.checks.values() for load in check.loads if not load.reads_only}
    for name in names:
        if trials := view.fleet.log_of(name).by_host.get(view.target.name):
            seconds = sum(max((out.duration_seconds for out in t.outputs.values()), default=0) for t in trials)
            lengths = [
                {
                    "setting": length.setting.name,
                    "phrase": length.phrase,
                    "value": length.value(view.expect),
                    "default": length.value(_DEFAULTS),
                }
                for length in _LENGTHS
                if name in length.loads
            ]
            yield {"load": name, "trials": len(trials), "seconds": round(seconds, 1), "lengths": lengths}
