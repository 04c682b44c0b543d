"""The PCI bus, from sysfs."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache

from msgspec import Struct

from seatrial.core.model import Part
from seatrial.core.regex import regex
from seatrial.parsers import sysfs

_FOLDER = "/sys/bus/pci/devices"
_SLOT_WIDTH = "../max_link_width"
COMMAND = "grep -sqw hypervisor /proc/cpuinfo && echo /hypervisor:yes\n" + sysfs.command(
    *sysfs.under(f"{_FOLDER}/*", ["uevent", "numa_node", "revision", _SLOT_WIDTH])
)
DATA_DIRECT_ID, GVNIC_ID, EFA_IDS = "15b3:2100", "1ae0:0042", "1d0f:efa"
SLINGSHOT_IDS = ("17db:0501", "1590:0371")
_ADDRESS = regex(r"(?:([0-9a-f]{4,8}):)?([0-9a-f]{2}):([0-9a-f]{2})(?:\.([0-7]))?", re.IGNORECASE)


class PciDevice(Struct, frozen=True):
    address: str
    #: Vendor and device, as `10de:2330`.
    id: str
    #: Class and subclass, as 0x0302.
    class_code: int
    driver: str | None
    numa_node: int | None
    revision: int | None

    @property
    def is_nvidia_gpu(self) -> bool:
        return self.id.startswith("10de:") and self.class_code >> 8 == 0x03

    @property
    def is_nvswitch(self) -> bool:
        return self.id.startswith("10de:") and self.class_code == 0x0680

    @property
    def part(self) -> Part:
        return Part(f"PCI device {self.address}", self.address)


def normal_address(text: str) -> str | None:
    """The first PCI address in the text, as sysfs writes it: `0000:3b:00.0`."""
    found = _ADDRESS.search(text)
    if not found:
        return None
    domain, bus, device, function = found.groups()
    return f"{int(domain or '0', 16):04x}:{bus}:{device}.{function or 0}".lower()


def parse(text: str) -> list[PciDevice]:
    return list(_devices(text))


@lru_cache(maxsize=8)
def _devices(text: str) -> Sequence[PciDevice]:
    """Hosts of one model have the same bus."""
    devices = []
    for address, files in sysfs.folders(text, _FOLDER).items():
        uevent = sysfs.uevent(files.get("uevent"))
        numa_node = sysfs.integer(files.get("numa_node"))
        devices.append(
            PciDevice(
                address=address,
                id=uevent.get("PCI_ID", "").lower(),
                class_code=(sysfs.integer(uevent.get("PCI_CLASS"), 16) or 0) >> 8,
                driver=uevent.get("DRIVER"),
                numa_node=None if numa_node == -1 else numa_node,
                revision=sysfs.integer(files.get("revision"), 16),
            )
        )
    return devices


def parse_slot_widths(text: str) -> dict[str | None, int] | None:
    """The lanes of the port above each device, by the device's address. None in a guest, whose ports are emulated."""
    if "/hypervisor" in sysfs.parse(text):
        return None
    widths = {address: sysfs.integer(own.get(_SLOT_WIDTH)) for address, own in sysfs.folders(text, _FOLDER).items()}
    return {address: width for address, width in widths.items() if width}
