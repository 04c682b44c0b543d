"""What CUDA can load on a host: full GPUs, and MIG instances."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import Struct

from seatrial.core.gpu import Gpu
from seatrial.core.model import Part
from seatrial.core.regex import regex
from seatrial.core.structs import replace

_LISTED = regex(r"\(UUID: ((GPU|MIG)-[\w/-]{1,80})\)")


class Device(Struct, frozen=True):
    uuid: str
    gpu: Gpu
    #: Its index among its GPU's MIG instances.
    instance: int | None = None

    @property
    def label(self) -> str:
        return self.gpu.label + self._suffix

    @property
    def part(self) -> Part:
        return replace(self.gpu.part, name=self.gpu.part.name + self._suffix)

    @property
    def kind(self) -> str:
        """GPUs of the same kind should have the same copy bandwidth."""
        return f"{self.gpu.name}, Gen{self.gpu.max_pcie_generation} x{self.gpu.max_pcie_width}"

    @property
    def _suffix(self) -> str:
        return "" if self.instance is None else f", MIG device {self.instance}"


def devices_of(gpus: Sequence[Gpu], listing: str) -> list[Device]:
    """`listing` is `nvidia-smi -L`, which has each GPU's instances under it."""
    instances: dict[str, list[str]] = {}
    current: list[str] = []
    for uuid, prefix in _LISTED.findall(listing):
        if prefix == "GPU":
            current = instances.setdefault(uuid, [])
        else:
            current.append(uuid)
    devices = []
    for gpu in gpus:
        if gpu.mig:
            devices += [Device(uuid, gpu, index) for index, uuid in enumerate(instances.get(gpu.uuid or "", ()))]
        elif gpu.uuid:
            devices.append(Device(gpu.uuid, gpu))
    return devices


def part_of(devices: Sequence[Device], numbers: Sequence[int]) -> Part:
    """Return the part for one device, a pair, or all devices if `numbers` is empty."""
    if len(numbers) == 1:
        return devices[numbers[0]].part
    return Part(" and ".join(devices[number].part.name for number in numbers) or "GPUs")


def route(devices: Sequence[Device], numbers: Sequence[int]) -> str:
    """`GPU 1`, or `GPU 1 to GPU 2`."""
    return " to ".join(devices[number].label for number in numbers) or "all GPUs"
