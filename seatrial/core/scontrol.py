"""The `Name=value` format of Slurm's scontrol. Both the srun backend and the Slurm parser read it."""

from __future__ import annotations

import re

from seatrial.core.regex import regex

_FIELD = regex(r"(?<!\S)(\w{1,40})=(\S*)")
#: gpu:8, gpu:h100:8(S:0-1) or gpu:h100:8(IDX:0-7), in a list with other resources.
_GPUS = regex(r"(?:^|,)gpu(?::[^:,(]{1,80}){0,2}:(\d{1,4})(?=[(,]|$)")


def records(text: str) -> list[dict[str, str]]:
    """Return each line's fields, in reverse order. The first of a repeated name wins: a Reason may contain any text."""
    return [dict(reversed(_FIELD.findall(line))) for line in text.splitlines()]


def allocation_records(text: str) -> list[dict[str, str]]:
    """Return the `Nodes=... CPU_IDs=...` lines of `scontrol -d show job`."""
    return [fields for fields in records(text) if list(fields)[-2:] == ["CPU_IDs", "Nodes"]]


def count(text: str) -> int:
    return int(text) if re.fullmatch(r"[0-9]{1,6}", text) else 0


def cpu_count(node: dict[str, str]) -> int:
    """Return the CPUs that a job can use. CPUEfctv, since Slurm 22.05, excludes the cores reserved for the system."""
    return count(node.get("CPUEfctv") or node.get("CPUTot", ""))


def gpu_count(gres: str) -> int:
    return sum(map(int, _GPUS.findall(gres)))
