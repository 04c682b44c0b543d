"""`ipmitool sdr elist`, `sel elist` and `sel info`."""

from __future__ import annotations

import math
import re
from datetime import datetime

from msgspec import Struct

from seatrial.core.errors import ParseError
from seatrial.core.regex import regex
from seatrial.core.structs import replace

# The year has two digits from version 1.8.19 on.
_TIME = regex(r"(\d\d)/(\d\d)/(\d{4}|\d\d)[ |]{1,3}(\d\d):(\d\d):(\d\d)(?: ([AP])M)?")
# A clock that was never set counts from the BMC's start.
_UNSET = regex(r"S\+ |Unspecified|\d\d/\d\d/197\d")
_RECORD_ID = regex(r" {0,4}([0-9a-f]{1,4}) \| ")
_LISTED_RECORD = regex(
    r"^[ \t]{0,16}[0-9a-f]{1,4} \| +(?:\d\d/\d\d/\d{2,4}|\d{4}-\d\d-\d\d|Pre-Init|OEM record \w\w) +\|", re.MULTILINE
)
_EMPTY_LOG = "SEL has no entries"
#: An earlier date is that of a clock that was never set.
_FIRST_SET_YEAR = 2001
#: The clock is read first, so an event may be this much newer than it.
_LISTING_SECONDS = 300
# The log names a sensor by its type, and then its name or number. The second spellings are those before 1.8.19.
_SENSOR_TYPE = regex(
    "(Temperature|Voltage|Current|Fan|Physical Security|Platform Security|Processor|Power Supply|Power Unit"
    "|Cooling Device|Other FRU|Other|Memory|Drive Slot / Bay|Drive Slot|POST Memory Resize|System Firmwares"
    "|System Firmware (?:Error|Hang|Progress)|Event Logging Disabled|Watchdog ?[12]|System Event|Critical Interrupt"
    "|Button|Module ?/ ?Board|Microcontroller(?:/Coprocessor)?|Add-in Card|Chassis|Chip Set|Cable ?/ ?Interconnect"
    "|Terminator|System Boot Initiated|Boot Error|OS Boot|OS Critical Stop|OS Stop/Shutdown|Slot ?/ ?Connector"
    "|System ACPI Power State|Platform Alert|Entity Presence|Monitor ASIC|LAN|Management Subsys(?:tem)? Health"
    "|Battery|Session Audit|Version Change|FRU State|Unknown)(?: |$)"
)
# The sensor list shows no type, only the entity that a sensor is on.
_ENTITY_TYPES = {"3": "Processor", "8": "Memory", "32": "Memory"}
_INFO_FIELD = regex(r"^(Entries|Free Space|Overflow) *: (\w{1,10})", re.MULTILINE)
_FAILED_SENSOR_RECORD = regex(r"^(?:Get SDR \w+ command failed|Unable to renew SDR|SDR record id \w+: inv)", re.M)
_FAILED_LOG_RECORD = regex(r"^Get SEL Entry (\w+) command failed", re.MULTILINE)


class Sensor(Struct, frozen=True):
    name: str
    #: ok; ns for no reading; nc, cr or nr for a threshold passed, after l for a lower or u for an upper one.
    status: str
    reading: str
    line: str
    #: Processor or Memory, if it is on one.
    type: str = ""


class BmcEvent(Struct, frozen=True):
    """A SEL record. An OEM record has no sensor and no text."""

    record_id: int
    #: By the BMC's clock, which need not be right. Infinite for an event from before the clock was set,
    #: and None if the clock cannot tell: it is still not set, or has been set back.
    seconds_ago: float | None
    #: The type and the name, as printed.
    sensor: str
    text: str
    is_asserted: bool
    line: str

    @property
    def sensor_type(self) -> str:
        found = _SENSOR_TYPE.match(self.sensor)
        return found[1] if found else ""

    @property
    def sensor_name(self) -> str:
        """Empty if the BMC has no record of the sensor."""
        name = self.sensor.removeprefix(self.sensor_type).strip()
        return "" if name.startswith("#") else name


class LogInfo(Struct, frozen=True):
    entries: int
    free_bytes: int
    #: The BMC has dropped events for lack of space.
    has_overflowed: bool


def _cells(line: str) -> list[str]:
    return [cell.strip() for cell in line.split("|")]


def parse_sensors(text: str) -> list[Sensor]:
    rows = [(cells, line) for line in text.splitlines() if len(cells := _cells(line)) == 5]
    if not rows:
        raise ParseError("ipmitool lists no sensor")
    return [
        Sensor(name, status, reading, " ".join(line.split()), _ENTITY_TYPES.get(entity.partition(".")[0], ""))
        for (name, _, status, entity, reading), line in rows
    ]


def sensor_list_ended_early(stderr: str) -> bool:
    """ipmitool stops at a record whose header it cannot read, and still exits 0."""
    return bool(_FAILED_SENSOR_RECORD.search(stderr))


def log_ended_early(stderr: str) -> bool:
    """ipmitool stops at a record that it has failed to read twice, and still exits 0."""
    failed = _FAILED_LOG_RECORD.findall(stderr)
    return len(set(failed)) < len(failed)


def _time(text: str) -> datetime | None:
    found = _TIME.search(text)
    if not found:
        return None
    month, day, year, hour, minute, second = map(int, found.groups()[:6])
    if found[7]:
        hour = hour % 12 + (12 if found[7] == "P" else 0)
    if year < 100:
        year += 1900 if year >= 70 else 2000
    try:
        return datetime(year, month, day, hour, minute, second)
    except ValueError:
        return None


def parse_events(text: str) -> list[BmcEvent]:
    """Oldest first. The first line is that of `sel time get`, which prints nothing if the BMC refuses."""
    lines = text.splitlines() or [""]
    has_no_clock = _UNSET.match(lines[0]) or _RECORD_ID.match(lines[0])
    now = None if has_no_clock else _time(lines[0])
    if now is None and not has_no_clock:
        raise ParseError("ipmitool did not print the BMC's time")
    return _events(lines, now)


def detect_events(text: str) -> int:
    return 90 if _LISTED_RECORD.search(text) or _EMPTY_LOG in text else 0


def parse_saved_events(text: str) -> list[BmcEvent]:
    """A listing alone, without the BMC's time. Ages count back from its last dated record."""
    lines = [line.strip() for line in text.splitlines() if _LISTED_RECORD.match(line)]
    if not lines and _EMPTY_LOG not in text:
        raise ParseError("it has no record of the BMC's event log")
    times = (_time(line) for line in reversed(lines))
    return _events(lines, next((time for time in times if time and time.year >= _FIRST_SET_YEAR), None))


def _events(lines: list[str], now: datetime | None) -> list[BmcEvent]:
    events = []
    # A record with no date is no older than the one before it.
    seconds_ago = math.inf if now else None
    for line in lines:
        if not (record_id := _RECORD_ID.match(line)):
            continue
        if now and (then := _time(line)):
            elapsed = (now - then).total_seconds()
            seconds_ago = max(elapsed, 0) if elapsed >= -_LISTING_SECONDS else None
        cells = _cells(line)
        sensor, event = cells[3:5] if len(cells) >= 5 and not cells[3].startswith("OEM record") else ("", "")
        is_asserted = "Deasserted" not in cells[5:]
        events.append(BmcEvent(int(record_id[1], 16), seconds_ago, sensor, event, is_asserted, " ".join(line.split())))
    return _date_by_later_records(events)


def _date_by_later_records(events: list[BmcEvent]) -> list[BmcEvent]:
    """A record dated in the future is at least as old as the next one with a usable date."""
    dated, later = [], None
    for event in reversed(events):
        later = later if event.seconds_ago is None else event.seconds_ago
        dated.append(replace(event, seconds_ago=later))
    return dated[::-1]


def parse_log_info(text: str) -> LogInfo:
    fields = dict(_INFO_FIELD.findall(text))
    try:
        return LogInfo(int(fields["Entries"]), int(fields["Free Space"]), fields["Overflow"] == "true")
    except (KeyError, ValueError):
        raise ParseError("ipmitool does not say how full the log is") from None


def parse_firmware(text: str) -> str:
    """The BMC's firmware version, from `ipmitool mc info`."""
    found = re.search(r"^Firmware Revision *: (\S{1,40})", text, re.MULTILINE)
    if not found:
        raise ParseError("ipmitool mc info shows no firmware revision")
    return found[1]
