"""NVMe drives and software RAID from sysfs, the drives' SMART logs, and `zpool status`."""

from __future__ import annotations

import re

from msgspec import Struct

from seatrial.core.errors import ParseError
from seatrial.core.model import Part
from seatrial.core.regex import regex
from seatrial.parsers import sysfs

_NVME, _BLOCK = "/sys/class/nvme", "/sys/block"
COMMAND = sysfs.command(
    *sysfs.under(f"{_NVME}/*", ["state", "transport", "model", "serial", "firmware_rev", "address"]),
    *sysfs.under(f"{_BLOCK}/md*/md", ["level", "array_state", "degraded", "raid_disks", "sync_action", "dev-*/state"]),
)
# Both tools exit with an error for a failing drive, so only what they print counts.
SMART_COMMAND = f"""if command -v smartctl >/dev/null; then tool='smartctl -H -A'
elif command -v nvme >/dev/null; then tool='nvme smart-log'; else exit 127; fi
for drive in {_NVME}/*; do read -r transport <$drive/transport && [ $transport = pcie ] || continue
echo "drive ${{drive##*/}}"; $tool /dev/${{drive##*/}} 2>&1; done; :"""
_SMART_FIELDS = {
    "critical_warning": regex(r"^critical[ _]warning\s*:\s*(0x[0-9a-f]{1,2}|\d{1,3})\b", re.I | re.M),
    "used_percent": regex(r"^percentage[ _]used\s*:\s*(\d{1,3})", re.I | re.M),
    "media_errors": regex(r"^(?:media_errors|Media and Data Integrity Errors)\s*:\s*(\d[\d,]{0,50})", re.M),
    # The tools group digits as the locale does.
    "power_on_hours": regex(r"^power[ _]on[ _]hours\s*:\s*(\d[\d,.'\u2019\u00a0\u202f]{0,50})", re.I | re.M),
}
# With native multipath, a controller's namespaces are named as nvme0c0n1.
SIZE_COMMAND = sysfs.command(f"{_NVME}/*/nvme*n*/size")
_SECTOR_BYTES = 512
_POOL_FIELD = regex(r"^ *(state|errors): (.*)", re.MULTILINE)
_FAILED_DEVICE = regex(r"^\s{1,16}(\S{1,200} +(?:FAULTED|UNAVAIL|REMOVED|OFFLINE))", re.MULTILINE)
# The counts are those of reads, writes and checksums. Large ones are shortened, as in 1.2K.
_DEVICE_WITH_ERRORS = regex(r"^\s{1,16}(\S{1,200} +ONLINE(?! +0 +0 +0\b)(?: +\d[\d.]{0,20}[KMGTPE]?){3})", re.MULTILINE)


class Nvme(Struct, frozen=True):
    name: str
    state: str
    model: str
    serial: str | None
    firmware: str | None = None
    #: On the PCI bus. Unlike its name, it is the same after a restart.
    address: str | None = None

    @property
    def part(self) -> Part:
        return Part(f"NVMe drive {self.name}", self.name, self.serial, f"{self.name}: {self.model}, {self.state}")


class Array(Struct, frozen=True):
    name: str
    level: str
    state: str
    missing: int
    is_rebuilding: bool
    faulty: tuple[str, ...]

    @property
    def part(self) -> Part:
        quote = f"{self.name}: {self.level}, {self.state}, degraded {self.missing}"
        return Part(f"RAID array {self.name}", self.name, quote=quote)


class Smart(Struct, frozen=True):
    #: None where the drive gave no log.
    critical_warning: int | None
    used_percent: int | None
    media_errors: int | None
    #: The tool's last line, which is its error if there is no log.
    error: str
    power_on_hours: int | None = None


class Pool(Struct, frozen=True):
    name: str
    state: str
    data_errors: str | None
    failed_devices: tuple[str, ...]
    devices_with_errors: tuple[str, ...]


def parse_nvme(text: str) -> list[Nvme]:
    """The drives in the host; not those reached over a fabric."""
    return [
        Nvme(
            name,
            files.get("state", "live"),
            files.get("model", ""),
            *map(files.get, ("serial", "firmware_rev", "address")),
        )
        for name, files in sysfs.folders(text, _NVME).items()
        if files.get("transport", "pcie") == "pcie"
    ]


def parse_sizes(text: str) -> dict[str, int]:
    """The bytes of each drive's namespaces together. A drive that has none is left out."""
    sizes = {
        name: _SECTOR_BYTES * sum(sysfs.integer(sectors) or 0 for sectors in files.values())
        for name, files in sysfs.folders(text, _NVME).items()
    }
    return {name: size for name, size in sizes.items() if size}


def parse_arrays(text: str) -> list[Array]:
    """Without the containers of firmware RAID, which are always inactive, and unused device nodes."""
    return [
        Array(
            name=name,
            level=files.get("md/level", ""),
            state=files.get("md/array_state", ""),
            missing=sysfs.integer(files.get("md/degraded")) or 0,
            is_rebuilding=files.get("md/sync_action") == "recover",
            faulty=tuple(
                path[7:-6] for path, state in files.items() if path.startswith("md/dev-") and "faulty" in state
            ),
        )
        for name, files in sysfs.folders(text, _BLOCK).items()
        if files.get("md/level") not in (None, "", "container") and files.get("md/array_state") != "clear"
    ]


def parse_smart(text: str) -> dict[str, Smart]:
    """By drive, from `smartctl -H -A` or `nvme smart-log`."""
    _, *pieces = re.split(r"^drive (nvme\d+)\n", text, flags=re.MULTILINE)
    return {name: smart_log(log) for name, log in zip(pieces[::2], pieces[1::2], strict=True)}


def smart_log(text: str) -> Smart:
    """One NVMe drive's log."""
    found = {field: pattern.search(text) for field, pattern in _SMART_FIELDS.items()}
    values = {
        field: sysfs.integer(re.sub(r"\W", "", match[1]), 16 if "x" in match[1] else 10) if match else None
        for field, match in found.items()
    }
    # nvme follows an error with its usage.
    output = re.split(r"^\S{0,8}Usage: nvme", text, flags=re.MULTILINE)[0]
    return Smart(**values, error=output.strip().rpartition("\n")[2])


def parse_pools(text: str) -> list[Pool]:
    _, *pieces = re.split(r"^ *pool: (\S+)\n", text, flags=re.MULTILINE)
    if text.strip() and not pieces and "no pools available" not in text:
        raise ParseError("zpool status lists no pool")
    pools = []
    for name, status in zip(pieces[::2], pieces[1::2], strict=True):
        fields = dict(_POOL_FIELD.findall(status))
        if "state" not in fields:
            raise ParseError(f"zpool status has no state for {name}")
        errors = fields.get("errors", "")
        has_errors = errors.startswith("Permanent") or errors[:1].isdigit()
        failed = tuple(" ".join(row.split()) for row in _FAILED_DEVICE.findall(status) if not row.startswith("state:"))
        with_errors = tuple(" ".join(row.split()) for row in _DEVICE_WITH_ERRORS.findall(status))
        pools.append(Pool(name, fields["state"].strip(), errors if has_errors else None, failed, with_errors))
    return pools
