"""A measurement's name, such as `bandwidth_gbit_s`, as a title and a unit for people."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from seatrial.core.regex import regex

#: By the ending of a name. Longer endings come first.
_UNITS = {
    "gbit_s": "Gb/s",
    "gbyte_s": "GB/s",
    "mbyte_s": "MB/s",
    "tflops": "TFLOP/s",
    "percent": "%",
    "seconds": "s",
    "hours": "h",
    "bytes": "bytes",
    "gib": "GiB",
    "mib": "MiB",
    "mhz": "MHz",
    "dbm": "dBm",
    "ms": "ms",
    "us": "µs",
    "c": "°C",
    "w": "W",
}
#: What a unit measures, for names such as `bf16_tflops` that leave it unsaid.
_QUANTITIES = {"Gb/s": "bandwidth", "GB/s": "bandwidth", "MB/s": "bandwidth", "TFLOP/s": "throughput", "s": "time"}
_WORDS = {"ber": "bit error rate", "cpus": "CPUs", "gpus": "GPUs", "nvlink": "NVLink", "nvme": "NVMe", "pcie": "PCIe"}
#: Names whose own words would mislead.
_TITLES = {"power_limit_percent": "Power drawn, as a share of its limit"}
_ACRONYM = regex(r"(?:bf|fp|tf|int)\d+|[cg]pu|ecc|ib|nccl|p2p|rdma|tcp|sm|hbm")


class Label(NamedTuple):
    title: str
    #: Empty for a count or a ratio.
    unit: str


@cache
def label_of(name: str) -> Label:
    ending = next((ending for ending in _UNITS if name.endswith(f"_{ending}")), "")
    unit, words = _UNITS.get(ending, ""), name.removesuffix(ending).replace("_", " ").split()
    if unit in _QUANTITIES and _QUANTITIES[unit] not in words:
        words.append(_QUANTITIES[unit])
    title = " ".join(word.upper() if _ACRONYM.fullmatch(word) else _WORDS.get(word, word) for word in words)
    return Label(_TITLES.get(name, title[:1].upper() + title[1:]), unit)
