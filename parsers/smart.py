"""A drive's health as `smartctl` and `nvme smart-log` print it, as text or JSON, for NVMe, SATA and SAS."""

from __future__ import annotations

import re

from msgspec import Struct

from seatrial.core.errors import ParseError
from seatrial.core.regex import regex
from seatrial.parsers import drives
from seatrial.parsers.drives import Nvme, Smart

_START = regex(r"^(?=smartctl \d.{0,80}\[|Smart Log for NVME device|\{$)", re.MULTILINE)
_SMARTCTL = regex(
    r"^[ \t]*(?:smartctl \d+\.\d.{0,80}\[|=== START OF [A-Z ]+ SECTION|SMART overall-health|SMART Health Status:"
    r"|SMART/Health Information|ID# ATTRIBUTE_NAME|Critical Warning: +0x|Media and Data Integrity Errors:"
    r"|\"smartctl\": ?\{)",
    re.MULTILINE,
)
_NVME_CLI = regex(r"Smart Log for NVME device|^[ \t{]*\"?(?:critical_warning|media_errors)\"?\s*:", re.MULTILINE)
_FIELDS = {
    "name": r"Smart Log for NVME device:(\w+)|\"name\": ?\"/dev/(\w+)",
    "model": r"(?:Model Number|Device Model|Product): +(.+)|\"model_name\": ?\"(.+)\"",
    "serial": r"Serial [Nn]umber: +(\S+)|\"serial_number\": ?\"(.+)\"",
    "health": r"(?:self-assessment test result|SMART Health Status): +(.+)|\"smart_status\": ?\{\s*\"passed\": ?(\w+)",
}
_JSON_NUMBER = regex(r'"(critical_warning|percent(?:age)?_used|media_errors)" ?: ?(?:\{\s*"value" ?: ?)?"?(\d+)')
_ATTRIBUTE = regex(
    r"^ *(\d{1,3}) ([\w-]{1,40}) +(?:0x\w{4}(?: +\S+){5}|[A-Z-]{6}(?: +\S+){3}) +(\S+) +(\d{1,20}).*", re.MULTILINE
)
_SAS_UNCORRECTED = regex(r"^(?:read|write|verify):(?: +[\d.]+){6} +(\d{1,20})$", re.MULTILINE)
_HEALTHY = ("PASSED", "OK", "true")
_OLD_AGE = " Old_age "


class Attribute(Struct, frozen=True):
    """One row of a SATA drive's table."""

    id: int
    name: str
    is_failing: bool
    #: Its threshold marks the end of the design life, not a coming failure.
    is_old_age: bool
    raw: int
    line: str


class Drive(Struct, frozen=True):
    device: Nvme
    #: The drive's own verdict, where smartctl shows it.
    is_healthy: bool | None
    nvme_log: Smart | None
    attributes: tuple[Attribute, ...]
    #: From a SAS drive's error counter log.
    uncorrected_errors: int
    #: What the output lacks, if it is incomplete.
    gap: str | None


def detect_smartctl(text: str) -> int:
    return 95 if _SMARTCTL.search(text) else 0


def detect_nvme(text: str) -> int:
    return 90 if _NVME_CLI.search(text) else 0


def parse(text: str) -> list[Drive]:
    blocks = [block for block in _START.split(text) if detect_smartctl(block) or detect_nvme(block)]
    if not blocks:
        raise ParseError("it shows no drive")
    return [_drive(block, f"drive {n}" if len(blocks) > 1 else "the drive") for n, block in enumerate(blocks, 1)]


def _drive(text: str, default_name: str) -> Drive:
    found = {name: re.search(pattern, text) for name, pattern in _FIELDS.items()}
    fields = {name: (match[1] or match[2]).strip() for name, match in found.items() if match}
    numbers = "".join(f"{name.replace('t_used', 'tage_used')}: {value}\n" for name, value in _JSON_NUMBER.findall(text))
    log = drives.smart_log(numbers or text)
    is_nvme = (log.critical_warning, log.media_errors, log.used_percent) != (None, None, None)
    attributes = tuple(
        Attribute(int(row[1]), row[2], "NOW" in row[3], _OLD_AGE in row[0], int(row[4]), " ".join(row[0].split()))
        for row in _ATTRIBUTE.finditer(text)
    )
    health = fields.get("health", "")
    is_cut_off = any(word.startswith(health) and word != health for word in _HEALTHY)
    is_healthy = None if is_cut_off else health.startswith(_HEALTHY)
    gap = None
    if is_nvme and None in (log.critical_warning, log.media_errors):
        gap = "the text shows only part of its SMART log"
    elif not is_nvme and ("NVMe Log 0x02" in text or (is_healthy is None and not attributes)):
        gap = f"the text shows no SMART data: {log.error}"
    name = fields.get("name") or fields.get("model") or default_name
    device = Nvme(name, "live", fields.get("model", ""), fields.get("serial"))
    uncorrected = sum(map(int, _SAS_UNCORRECTED.findall(text)))
    return Drive(device, is_healthy, log if is_nvme else None, attributes, uncorrected, gap)
