"""PCIe links and error counters, from sysfs."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from seatrial.core.model import Part
from seatrial.core.regex import regex
from seatrial.parsers import sysfs
from seatrial.parsers.sysfs.pci import PciDevice

_FOLDER = "/sys/bus/pci/devices"
_LINK_FILES = [f"{which}_link_{what}" for which in ("current", "max") for what in ("speed", "width")]
COMMAND = sysfs.command(*sysfs.under(f"{_FOLDER}/*", [*_LINK_FILES, "secondary_bus_number", "iommu_group/type"]))
# Each file has some twenty lines, on hundreds of devices: only totals above zero are sent.
AER_COMMAND = f"""set -- {_FOLDER}/*/aer_dev_*; [ -e "$1" ] && echo /aer:yes
grep -sH '^TOTAL_ERR_[A-Z]* [1-9]' "$@"; {sysfs.command()}"""
_SPEED = regex(r"\d{1,3}(?:\.\d)?(?= ?GT/s)")
# A device that has fallen off the bus returns all ones.
_ALL_ONES_WIDTH = 63

Role = Literal["GPU", "NIC", "NVMe drive", "PCIe switch", "PCI device"]


class PciLink(Struct, frozen=True):
    """A PCI function's end of its link. A fragment of lspci's output may lack anything, even the address."""

    address: str | None
    role: Role | None
    model: str = ""
    speed_gt_s: float | None = None
    max_speed_gt_s: float | None = None
    width: int | None = None
    max_width: int | None = None
    #: lspci's `(downgraded)` marks, for when the maxima are not shown: "speed", "width".
    downgraded: tuple[str, ...] = ()
    is_gone: bool = False
    #: For a bridge, the domain and bus behind it: `0000:1a`.
    secondary_bus: str | None = None
    #: For a bridge: Root, Upstream or Downstream.
    port_type: str | None = None
    #: How the IOMMU treats it: identity, DMA or DMA-FQ.
    iommu: str | None = None
    #: Whether Access Control Services send peer-to-peer traffic up to the CPU.
    acs_redirect: bool | None = None
    quote: str = ""

    @property
    def bus(self) -> str | None:
        return self.address and self.address.rpartition(":")[0]

    @property
    def part(self) -> Part:
        name = f"{self.role or 'PCI device'} {self.address}" if self.address else "a PCIe link"
        return Part(name, self.address, quote=self.quote)


class PciErrors(Struct, frozen=True):
    address: str | None
    correctable: int = 0
    nonfatal: int = 0
    fatal: int = 0
    #: The uncorrectable errors whose status bits lspci shows set.
    flags: tuple[str, ...] = ()


def role_of(class_code: int, model: str, max_width: int | None) -> Role:
    """A network card of under eight lanes, unless it is NVIDIA's, is for management."""
    is_wide = (max_width or 0) >= 8
    if class_code >> 8 == 0x03 and (is_wide or "NVIDIA" in model or "10de:" in model):
        return "GPU"
    if class_code >> 8 == 0x02 and (is_wide or "Mellanox" in model or "15b3:" in model):
        return "NIC"
    if class_code == 0x0108:
        return "NVMe drive"
    return "PCIe switch" if class_code == 0x0604 else "PCI device"


def speed_in(text: str) -> float | None:
    found = _SPEED.search(text)
    return float(found[0]) if found else None


def parse(text: str, devices: Iterable[PciDevice]) -> list[PciLink]:
    folders = sysfs.folders(text, _FOLDER)
    links = []
    for device in devices:
        if not (files := folders.get(device.address)):
            continue
        width, max_width = (sysfs.integer(files.get(f"{which}_link_width")) for which in ("current", "max"))
        bus = sysfs.integer(files.get("secondary_bus_number"))
        links.append(
            PciLink(
                address=device.address,
                role=role_of(device.class_code, device.id, max_width),
                model=device.id,
                speed_gt_s=speed_in(files.get("current_link_speed", "")),
                max_speed_gt_s=speed_in(files.get("max_link_speed", "")),
                width=width,
                max_width=max_width,
                is_gone=width == _ALL_ONES_WIDTH,
                secondary_bus=f"{device.address.partition(':')[0]}:{bus:02x}" if bus else None,
                iommu=files.get("iommu_group/type"),
                quote=", ".join(f"{name} {files[name]}" for name in _LINK_FILES if name in files),
            )
        )
    return links


def parse_errors(text: str) -> list[PciErrors] | None:
    """The devices that have counted any; None where the kernel counts none, as when the firmware handles them."""
    files = sysfs.parse(text)
    if "/aer" not in files:
        return None

    def total(counts: dict[str, str], kind: str) -> int:
        return sysfs.integer(counts.get(f"aer_dev_{kind}", "").rpartition(" ")[2]) or 0

    return [
        PciErrors(address, total(counts, "correctable"), total(counts, "nonfatal"), total(counts, "fatal"))
        for address, counts in sysfs.by_folder(files, _FOLDER).items()
    ]
