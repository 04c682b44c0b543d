"""`mlxlink -m -c`, as text or JSON: a link's state, its bit errors and its transceiver.

The distributions' mstflint package has the same program under the name `mstlink`.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache

from msgspec import Struct

from seatrial.core.errors import ParseError
from seatrial.core.model import Part
from seatrial.core.regex import regex
from seatrial.parsers import sysfs
from seatrial.parsers.pasted import tidy

NO_TOOL = 127
# By PCI address: mlxlink does not know every name that udev gives. A virtual function cannot read the link.
COMMAND = f"""tool=$(command -v mlxlink || command -v mstlink) || exit {NO_TOOL}
read -r modes 2>/dev/null </sys/kernel/security/lockdown && echo "Lockdown: $modes"
for card in /sys/class/infiniband/*; do read -r state <"$card/ports/1/state" && read -r id <"$card/device/vendor" &&
[ "$state $id" = "4: ACTIVE 0x15b3" ] && ! [ -e "$card/device/physfn" ] && cd -P "$card/device" || continue
echo "== ${{card##*/}}"; "$tool" -d "${{PWD##*/}}" -m -c 2>&1; done; :"""
# A locked-down kernel refuses the tool's first write to PCI configuration space. Older runs have only that line.
_LOCKDOWN = regex(
    r"^Lockdown: .{0,20}\[(?:integrity|confidentiality)\]|write counter to semaphore: (?:Operation not|Permission)",
    re.M,
)
CANNOT_OPEN = "Failed to open device"
BAD_SIGNAL = "bad signal integrity"
TEMPERATURE = "Temperature [C]"
_READINGS = (TEMPERATURE, "Voltage [mV]", "Rx Power Current [dBm]", "Tx Power Current [dBm]")
_COUNTERS = "Physical Counters and BER Info"
_SECTIONS = ("Operational Info", "Troubleshooting Info", _COUNTERS, "Module Info")
_MARKERS = ("Status Opcode", "Group Opcode", "Physical BER", "Symbol BER", "Power Current [dBm]", "Loopback Mode")
_ONCE_PER_LINK = {*_SECTIONS, "State", "Status Opcode", "Raw Physical BER", *_READINGS}
_DEVICE = regex(r"[=#*-]{2,40} ?(?:[A-Z][a-z]+:? )?([a-z/][\w/.:-]{2,60})|((?:mlx\d|roce|ibp)\w{1,30}):?$")
_NUMBER = regex(r"-?\d{1,20}(?:\.\d{1,20})?(?:[eE][-+]?\d{1,3})?")
_LIMITS = regex(rf"\[({_NUMBER.pattern})\.\.({_NUMBER.pattern})\]")
_SPEED = regex(r"\b[A-Z]DR\b")


class Reading(Struct, frozen=True):
    """One of a module's sensors, with the module's alarm limits."""

    name: str
    #: One per lane for optical power.
    values: tuple[float, ...]
    low: float
    high: float
    line: str


class Link(Struct, frozen=True):
    device: str
    #: Active, Polling, Disable ...
    state: str | None = None
    speed: str | None = None
    width: int | None = None
    #: The speeds that both the port and the cable allow, the highest first.
    possible_speeds: tuple[str, ...] = ()
    #: The firmware's diagnosis; 0 means no issue.
    opcode: int | None = None
    recommendation: str | None = None
    minutes_counted: float | None = None
    #: Before error correction, after it, and after the link's retransmissions too.
    raw_ber: float | None = None
    effective_ber: float | None = None
    symbol_ber: float | None = None
    effective_errors: int | None = None
    symbol_errors: int | None = None
    raw_errors: tuple[float, ...] = ()
    link_downs: int | None = None
    recoveries: int | None = None
    module_model: str | None = None
    module_serial: str | None = None
    module_firmware: str | None = None
    readings: tuple[Reading, ...] = ()
    #: Why there are no results: mlxlink's error, or what the output lacks.
    gap: str | None = None
    #: mlxlink's error line. It may still have printed some sections.
    error: str | None = None

    @property
    def part(self) -> Part:
        return Part(self.device, self.device, self.module_serial)

    @property
    def module(self) -> Part:
        return Part(f"{self.device} transceiver", self.device, self.module_serial)


def detect(text: str) -> int:
    matches = sum(name in text for name in (*_SECTIONS, *_MARKERS))
    return 97 if matches > 1 else 45 * matches


def is_locked_down(text: str) -> bool:
    return bool(_LOCKDOWN.search(text))


def parse(text: str) -> list[Link]:
    """The links in the output of any number of calls."""
    blocks: list[dict[str, str]] = [{}]
    for name, value in _json_fields(text) if text.lstrip().startswith("{") else _text_fields(tidy(text)):
        if name == "device" or (name in _ONCE_PER_LINK and name in blocks[-1]):
            blocks.append({})
        blocks[-1].setdefault(name, value)
    blocks = [block for block in blocks if "device" in block or any(detect(name) for name in block)]
    if not blocks:
        raise ParseError("no link found")
    return [_link(block, f"link {n}" if len(blocks) > 1 else "the link") for n, block in enumerate(blocks, 1)]


def _text_fields(text: str) -> Iterator[tuple[str, str]]:
    return filter(None, map(_text_field, text.splitlines()))


@lru_cache(maxsize=1024)
def _text_field(line: str) -> tuple[str, str] | None:
    """Most lines are the same on every link."""
    line = line.strip()
    name, colon, value = line.partition(":")
    if line.startswith("-E-") or "raised the following exception" in line:
        return "error", line
    if header := _DEVICE.match(line):
        return "device", header[1] or header[2]
    return (name.strip().removesuffix(" (Ext.)"), value.strip()) if colon or line in _SECTIONS else None


def _json_fields(text: str) -> Iterator[tuple[str, str]]:
    decoder, start = json.JSONDecoder(), text.find("{")
    while start >= 0:
        try:
            document, end = decoder.raw_decode(text, start)
            status, sections = document.get("status", {}), (document.get("result") or {}).get("output") or {}
            if status.get("code"):
                yield "error", str(status.get("message"))
            for section, fields in sections.items():
                yield section, ""
                for name, value in fields.items():
                    listed = value.get("values", ()) if isinstance(value, dict) else [value]
                    yield name.removesuffix(" (Ext.)"), ",".join(map(str, listed))
        except (ValueError, AttributeError, TypeError, RecursionError):
            raise ParseError("the JSON is incomplete, or not from mlxlink") from None
        start = text.find("{", end)


def _link(block: Mapping[str, str], default_name: str) -> Link:
    known = {name: value for name, value in block.items() if value and value != "N/A"}
    width = sysfs.integer(known.get("Width", "").lower().removesuffix("x"))
    enabled, cable = (_SPEED.findall(known.get(f"{n} Speed", "")) for n in ("Enabled Link", "Supported Cable"))
    rates = [_number(known.get(f"{name} BER")) for name in ("Raw Physical", "Effective Physical", "Symbol")]
    readings = tuple(filter(None, (_reading(name, known.get(name, ""), width) for name in _READINGS)))
    missing = None
    if _COUNTERS in block and not {"Effective Physical BER", "Symbol BER"} & block.keys():
        missing = "the text ends inside the counters"
    elif not (known.keys() & {"Status Opcode", "Recommendation"} or readings or any(rates)):
        missing = known.get("error", "the text shows no diagnosis, bit error rate or sensor")
    return Link(
        device=known.get("device", default_name),
        state=known.get("State"),
        speed=known.get("Speed"),
        width=width,
        possible_speeds=tuple(speed for speed in enabled if speed in cable),
        opcode=sysfs.integer(known.get("Status Opcode")),
        recommendation=known.get("Recommendation", "").rstrip(".") or None,
        minutes_counted=_number(known.get("Time Since Last Clear [Min]")),
        raw_ber=rates[0],
        effective_ber=rates[1],
        symbol_ber=rates[2],
        effective_errors=sysfs.integer(known.get("Effective Physical Errors")),
        symbol_errors=sysfs.integer(known.get("Symbol Errors")),
        raw_errors=_numbers(known.get("Raw Physical Errors Per Lane", "")),
        link_downs=sysfs.integer(known.get("Link Down Counter")),
        recoveries=sysfs.integer(known.get("Link Error Recovery Counter")),
        module_model=known.get("Vendor Part Number"),
        module_serial=known.get("Vendor Serial Number"),
        module_firmware=known.get("FW Version"),
        readings=readings,
        gap=missing,
        error=known.get("error"),
    )


def _reading(name: str, text: str, width: int | None) -> Reading | None:
    """None where the cable has no such sensor, which shows as N/A or as limits of 0..0. Unused lanes are dark."""
    limits, values = _LIMITS.search(text), _numbers(text.partition("[")[0])[: width or None]
    if not limits or not values or float(limits[1]) >= float(limits[2]):
        return None
    return Reading(name, values, float(limits[1]), float(limits[2]), f"{name} : {text}")


def _numbers(text: str) -> tuple[float, ...]:
    return tuple(map(float, _NUMBER.findall(text)))


def _number(text: str | None) -> float | None:
    # 15E-255 stands for no error at all; truncated, it would read as a broken link.
    is_complete = text and _NUMBER.fullmatch(text) and text not in ("15", "15E-2", "15E-25")
    return float(text) if text and is_complete else None
