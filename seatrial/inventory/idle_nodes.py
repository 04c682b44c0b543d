"""The nodes that Slurm could allocate now, and the partitions that offer them."""

from __future__ import annotations

import math

from msgspec import Struct, field

from seatrial.core import scontrol
from seatrial.core.programs import output_of

_FORMAT = "%N|%T|%G|%P|%a|%p|%l|%s"


class Partition(Struct, frozen=True):
    name: str
    #: Jobs of a higher tier go first, and may preempt others.
    tier: int
    is_default: bool
    max_minutes: float
    max_nodes: float


class OfferedNode(Struct):
    #: As sinfo prints it. Only a plain `idle` is free: not reserved, planned for a job, or powered down.
    state: str
    gpus: int
    #: Those that are up: the lowest tier first, and within a tier the default.
    partitions: list[Partition] = field(default_factory=list)


def offered_nodes() -> dict[str, OfferedNode]:
    return parse(output_of("sinfo", "--all", "--noheader", "--Node", f"--format={_FORMAT}"))


def parse(text: str) -> dict[str, OfferedNode]:
    """sinfo prints a line for each partition of each node."""
    nodes: dict[str, OfferedNode] = {}
    for line in text.splitlines():
        if line.count("|") == _FORMAT.count("|"):
            name, state, gres, partition, availability, tier, time_limit, size = line.split("|")
            node = nodes.setdefault(name, OfferedNode(state, scontrol.gpu_count(gres)))
            if availability == "up":
                limits = _minutes(time_limit), scontrol.count(size.rpartition("-")[2]) or math.inf
                node.partitions.append(
                    Partition(partition.rstrip("*"), scontrol.count(tier), "*" in partition, *limits)
                )
    for node in nodes.values():
        node.partitions.sort(key=lambda partition: (partition.tier, not partition.is_default))
    return nodes


def _minutes(limit: str) -> float:
    """Read [[DAYS-]HOURS:]MINUTES:SECONDS, or `infinite`."""
    if ":" not in limit:
        return math.inf
    *larger, _ = map(scontrol.count, limit.replace("-", ":").split(":"))
    return sum(count * unit for count, unit in zip(reversed(larger), (1, 60, 24 * 60), strict=False))
