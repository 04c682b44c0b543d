"""Saved output of dmidecode, df and fwupdmgr."""

from __future__ import annotations

from seatrial.checks import Findings, kind
from seatrial.core.regex import regex
from seatrial.fixtures.host.storage import writable_file_systems
from seatrial.parsers import df, dmidecode, fwupd
from seatrial.parsers.dmidecode import Dmi

# Fields in which the firmware reports a fault, and the values that mean one.
_STATUS_FIELDS = ("Status", "Boot-up State", "Power Supply State", "Thermal State")
_FAULT_WORDS = ("critical", "non-recoverable", "disabled by bios", "hardware failure", "failed to load")
_NO_ERROR = (None, "OK", "Other", "<OUT OF SPEC>")
# In linuxhw/DMI, about half of the ProLiants up to Gen8 give a failed boot status, and no later one does.
_UNRELIABLE_BOOT_STATUS = regex(r"ProLiant .{0,40}\b(G[1-7]p?|Gen8)\b")


def _judge_statuses(tables: Dmi, findings: Findings) -> None:
    product = tables.first("System Information").text("Product Name") or ""
    for record in tables.records:
        if record.title == "System Boot Information" and _UNRELIABLE_BOOT_STATUS.search(product):
            continue
        if record.title.endswith("Memory Error Information") and (error := record.text("Type")) not in _NO_ERROR:
            message = f"The firmware has recorded a memory error: {error}"
            findings.warn("memory", message, evidence=f"Type: {error}", remedy="Read the BMC's event log.")
        for name in _STATUS_FIELDS:
            status = record.fields.get(name, "")
            if any(word in status.lower() for word in _FAULT_WORDS):
                part = record.text("Socket Designation") or record.text("Location") or record.title or "firmware"
                message = f"The firmware reports a fault in {part}: {status}"
                findings.warn(part, message, evidence=f"{name}: {status}", remedy="Read the BMC's event log.")


kind(
    "dmidecode",
    detect=dmidecode.detect,
    parse=dmidecode.parse,
    provides=lambda tables: {"dimms": tables.dimms} if tables.dimms else {},
    judge=_judge_statuses,
)


kind(
    "df",
    detect=df.detect,
    parse=df.parse,
    provides=lambda table: {"disk_inodes" if table.of_inodes else "disk_space": writable_file_systems(table)},
)
kind("fwupd", detect=fwupd.detect, parse=fwupd.parse, provides=lambda entries: {"firmware_history": entries})
