"""Lowers a profile's floor to what the narrowest link on a copy's path can carry."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from seatrial.checks import Expected, Origin
from seatrial.core.structs import replace

#: A healthy link delivers 80 to 90% of its capacity, so a floor up to this fraction of it stands.
_DELIVERED = 0.8
#: The floor on a narrower link, as a fraction of its capacity. Half of what it delivers is well below that.
_COPY_FRACTION = 0.7
#: Both of these for NCCL, which has more overhead than a copy.
_NCCL_FRACTION = 0.6
_NCCL_METRICS = ("p2p_ib_gbit_s", "all_reduce_gbyte_s")
#: Only Hopper systems have both a floor between GPUs and a choice of how many NVLinks join them.
_NVLINK_GBYTE_S = 25


def bounded(
    floor: Expected[float], metric: str, gpus: tuple[int, ...], value: float, setup: Mapping[str, Any]
) -> Expected[float] | None:
    """The floor for one measurement of a trial. A floor from the inventory stands as it is."""
    if floor.origin is not Origin.PROFILE:
        return floor
    if metric == "p2p_ib_gbit_s" and not setup.get("port_gbit_s"):
        return None  # GPUs that share adapters, or reach them through the CPU, are slower by design.
    delivered, fraction = (_NCCL_FRACTION, _NCCL_FRACTION) if metric in _NCCL_METRICS else (_DELIVERED, _COPY_FRACTION)
    # A link that the copy outran is one that a hypervisor made up.
    capacity, link = min((found for found in _path(metric, gpus, setup) if found[0] >= value), default=(0, ""))
    if not capacity or floor.value <= delivered * capacity:
        return floor
    return replace(floor, value=fraction * capacity, basis=f"{floor.basis}, lowered to {fraction:.0%} of {link}")


def _path(metric: str, gpus: tuple[int, ...], setup: Mapping[str, Any]) -> Iterator[tuple[float, str]]:
    """The capacity and name of each link that the measurement crossed. Older runs stored none."""
    pcie = [(capacity, link) for gpu in gpus if "pcie" in setup for capacity, link in setup["pcie"][gpu]]
    if metric in ("host_to_device_gbyte_s", "device_to_host_gbyte_s"):
        yield from pcie
    elif metric == "p2p_ib_gbit_s":
        yield setup["port_gbit_s"], f"a port's {setup['port_gbit_s']:g} Gb/s"
    elif metric in ("peer_gbyte_s", "all_reduce_gbyte_s") and not setup.get("has_fixed_nvlinks", True):
        paths = setup["paths"]
        links = _nvlinks(paths[gpus[0]][gpus[1]]) if gpus else min(sum(map(_nvlinks, row)) for row in paths)
        yield from [(links * _NVLINK_GBYTE_S, f"{links} NVLinks")] if links else pcie


def _nvlinks(path: str | None) -> int:
    return int(path[2:]) if path and path.startswith("NV") else 0
