"""Parses scontrol's output for a node, and for a job's allocation on it."""

from __future__ import annotations

import re

from msgspec import Struct

from seatrial.core import scontrol
from seatrial.core.errors import ParseError
from seatrial.core.regex import regex

ABSENT = "no slurmd"
#: Where Slurm is an environment module, its commands are in the bin/ beside slurmd's sbin/. Any user can name a
#: process slurmd, so only root's counts.
FIND_COMMANDS = r"""command -v scontrol >/dev/null || for daemon in $(grep -lsx slurmd /proc/[0-9]*/comm); do
    grep -qs '^Uid:.0[^0-9]' "${daemon%/*}/status" || continue
    words=$(tr '\0' '\n' <"${daemon%/*}/cmdline")
    program=$(readlink "${daemon%/*}/exe" || printf '%s\n' "$words" | head -n 1)
    conf=$(printf '%s\n' "$words" | sed -n '/^-f$/{n;p;}; s,^-f/,/,p')
    case $program in /*) PATH=$PATH:${program%/*}/../bin:${program%/*} ;; esac
    [ -z "$conf" ] || export SLURM_CONF="${SLURM_CONF:-$conf}"
done"""
#: Jobs outlive slurmd. Where /proc hides root's processes, any other sign of Slurm is a reason to ask it.
#: A node's name in Slurm need not be its host name.
COMMAND = f"""{FIND_COMMANDS}
host=$(uname -n); host=${{host%%.*}}
if ! grep -qsx -e slurmd -e slurmstepd /proc/[0-9]*/comm && [ -z "$SLURMD_NODENAME" ]; then
    if [ -r /proc/1/comm ]; then echo '{ABSENT}'; exit; fi
    if ! systemctl -q is-active slurmd 2>/dev/null; then
        if ! command -v scontrol >/dev/null; then echo '{ABSENT}'; exit; fi
        case $(scontrol show node $(scontrol show aliases "$host" | grep . || echo "$host") 2>&1) in
        "Node "*" not found") echo '{ABSENT}'; exit ;;
        esac
    fi
fi
set -e
set -- $SLURMD_NODENAME $(scontrol show aliases "$host") "$host"
scontrol -o show node "$1"
scontrol -o show reservation
squeue -a -h -w "$1" -o 'JobId=%A User=%u'"""
_ID_RANGE = regex(r"(\d{1,6})(?:-(\d{1,6}))?")
_WITH_JOBS = {"ALLOCATED", "MIXED", "COMPLETING"}


class SlurmNode(Struct, frozen=True):
    name: str
    #: Such as IDLE and DRAIN.
    states: frozenset[str]
    #: The user of each visible job, by job id.
    jobs: dict[str, str]
    #: The nodes of each active reservation, folded as `node[01-08]`.
    reservations: dict[str, str]
    #: What a job can be allocated.
    cpus: int = 0
    gpus: int = 0
    allocated_cpus: int = 0

    @property
    def has_jobs(self) -> bool:
        return bool(self.jobs or self.states & _WITH_JOBS)


class Allocation(Struct, frozen=True):
    """A job's resources on each node of a group of its nodes."""

    #: Folded, as `node[01-08]`.
    nodes: str
    cpus: int
    gpus: int


def parse(text: str) -> SlurmNode:
    lines = scontrol.records(text)
    node = next((fields for fields in lines if "NodeName" in fields and "State" in fields), None)
    if node is None:
        raise ParseError("scontrol did not print the node state")
    others = [fields for fields in lines if fields is not node]
    return SlurmNode(
        name=node["NodeName"],
        states=frozenset(re.findall(r"[A-Z_]+", node["State"])),
        jobs={fields["JobId"]: fields.get("User", "") for fields in others if "JobId" in fields},
        reservations={
            fields["ReservationName"]: fields.get("Nodes", "")
            for fields in others
            if "ReservationName" in fields and fields.get("State") == "ACTIVE"
        },
        cpus=scontrol.cpu_count(node),
        gpus=scontrol.gpu_count(node.get("Gres", "")),
        allocated_cpus=scontrol.count(node.get("CPUAlloc", "")),
    )


def parse_allocations(text: str) -> list[Allocation]:
    """Parse the output of `scontrol -d show job`."""
    return [
        Allocation(
            nodes=fields["Nodes"],
            cpus=sum(int(last or first) - int(first) + 1 for first, last in _ID_RANGE.findall(fields["CPU_IDs"])),
            gpus=scontrol.gpu_count(fields.get("GRES", "")),
        )
        for fields in scontrol.allocation_records(text)
    ]
