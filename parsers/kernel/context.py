"""Kernel lines whose meaning depends on earlier ones."""

from __future__ import annotations

from seatrial.core.regex import regex

_BOOT_RECORDS = "bert: error records from previous boot"
#: Each line of a record has this.
RECORD_MARK = "[hardware error]"
# An error of this boot has `{1}` or `mce:` in front, or is not indented.
_RECORD_LINE = regex(
    r"(?<!\})(?<!mce: )\[hardware error\]: (event severity: (\w+)|(?:\s|error 0+, type|section_type|uncorrected: ).*)"
)

_NETWORK_DISK = regex(r"(?:rbd|nbd|drbd|loop|ublkb)\d")
_SCSI_HOST = regex(r"scsi host(\d+): (iSCSI Initiator)?")
_SCSI_DISK = regex(r"sd (\d+):[\d:]+ \[(sd[a-z]+)\] Attached")
_NVME_CONTROLLER = regex(r"nvme (nvme\d+): (?:(new ctrl)|pci function)")


class BootRecords:
    """The error records that the firmware kept from the previous boot (ACPI's BERT)."""

    def __init__(self) -> None:
        #: Of the record being printed; None until the kernel announces one.
        self._severity: str | None = None

    def rewrite(self, shape: str) -> str | None:
        """Prefix a record's line with the firmware's severity, as the message table expects. None for other lines."""
        if self._severity is None:
            self._severity = "" if _BOOT_RECORDS in shape else None
            return None
        found = _RECORD_LINE.search(shape)
        if not found:
            return None
        self._severity = found[2] or self._severity
        return f"previous boot, {self._severity}: {found[1]}"


class NetworkDisks:
    """Which disks are volumes that come and go with jobs: Ceph, iSCSI, NVMe over Fabrics, images."""

    def __init__(self) -> None:
        #: By disk, and by SCSI host number. The kernel reuses both, so the latest line wins.
        self._is_remote: dict[str, bool] = {}

    def note(self, line: str) -> None:
        if found := _SCSI_HOST.search(line) or _NVME_CONTROLLER.search(line):
            self._is_remote[found[1]] = bool(found[2])
        elif found := _SCSI_DISK.search(line):
            self._is_remote[found[2]] = self._is_remote.get(found[1], False)

    def __contains__(self, disk: str | None) -> bool:
        return disk is not None and self._is_remote.get(disk, bool(_NETWORK_DISK.match(disk)))
