"""Decides which probes run side by side on a host."""

from __future__ import annotations

import re
from collections.abc import Sequence

from msgspec import Struct

from seatrial.core.probe import Probe

#: A tool that is given this long is taken to be slow.
SLOW_SECONDS = 30
#: For the user's shell, and as many again for root's.
MAX_LANES = 6


class Schedule(Struct, frozen=True):
    """What one shell runs: `first`, and then the `foreground` and each lane side by side."""

    first: Sequence[Probe]
    foreground: Sequence[Probe]
    lanes: Sequence[Sequence[Probe]]


def schedule(probes: Sequence[Probe]) -> tuple[Schedule, Schedule]:
    """Return the user's schedule and root's. Root's starts when the user's foreground has ended."""
    lanes = _by_slow_tool([probe for probe in probes if not probe.first])
    if sum(map(len, lanes)) == len(probes) and len(lanes) == 1:
        lanes = []
    # Where both use a tool, the user's probes stay in the foreground, so that they end before root's begin.
    as_user = [lane for lane in lanes if not any(probe.root for probe in lane)]
    as_root = [[probe for probe in lane if probe.root] for lane in lanes if lane not in as_user]
    return _around(as_user, [p for p in probes if not p.root]), _around(as_root, [p for p in probes if p.root])


def longest_seconds(lanes: Sequence[Sequence[Probe]]) -> float:
    return max((sum(probe.timeout for probe in lane) for lane in lanes), default=0)


def _around(lanes: list[list[Probe]], probes: list[Probe]) -> Schedule:
    lanes = sorted(lanes, key=lambda lane: -longest_seconds([lane]))[:MAX_LANES]
    in_lanes = {probe.name for lane in lanes for probe in lane}
    rest = [probe for probe in probes if probe.name not in in_lanes]
    return Schedule([p for p in rest if p.first], [p for p in rest if not p.first], lanes)


def _by_slow_tool(probes: list[Probe]) -> list[list[Probe]]:
    """Group the probes that use a slow tool. One that uses two joins their groups."""
    slow = {probe.lane or probe.tool for probe in probes if probe.lane or probe.timeout >= SLOW_SECONDS} - {None}
    tools = {
        probe.name: slow & {probe.lane, probe.tool, *re.findall(r"[\w.-]+", str(probe.command))} for probe in probes
    }
    groups: list[set[str | None]] = []
    for used in filter(None, tools.values()):
        groups = [*(group for group in groups if not group & used), used.union(*(g for g in groups if g & used))]
    return [[probe for probe in probes if tools[probe.name] & group] for group in groups]
