"""Output of `dmidecode`, complete or partial."""

from __future__ import annotations

import re

from msgspec import Struct, field

from seatrial.core.errors import ParseError
from seatrial.core.regex import regex

_SIGNATURE = regex(
    r"^\s{0,8}(?:# dmidecode \d|Handle 0x[0-9A-F]{4},?\s{1,10}DMI type \d|SMBIOS \d[\d.]* present)", re.MULTILINE
)
_NO_TABLES = "No SMBIOS nor DMI entry point"
_TITLES = (
    "BIOS Information|Platform Firmware Information|System Information|Base Board Information|Chassis Information"
    "|Processor Information|Physical Memory Array|Memory Device|System Slot Information|System Power Supply"
)
_TITLE = regex(rf"^[ \t]{{0,8}}({_TITLES})[ \t]*$", re.MULTILINE)
_MEMORY_FIELD = regex(
    r"^[ \t]{0,16}(?:Configured (?:Memory|Clock) Speed|Bank Locator|Size: No Module|Speed: \d+ MT/s)", re.MULTILINE
)
_FIELD = regex(r"([A-Z][\w /()-]{0,60}): ?(.*)")
_QUANTITY = regex(r"(\d{1,12}(?:\.\d{1,6})?)(?: ([A-Za-z/]{1,6}))?")
_PLACEHOLDERS = frozenset(
    {"", "not specified", "not provided", "not present", "not settable", "unknown", "none", "default string"}
    | {"to be filled by o.e.m."}
)
_MIB = {"kB": 1 / 1024, "KiB": 1 / 1024, "MB": 1, "MiB": 1, "GB": 1024, "GiB": 1024, "TB": 2**20, "TiB": 2**20}


class Quantity(Struct, frozen=True):
    value: float
    unit: str | None


class Record(Struct, frozen=True):
    #: Empty if an excerpt starts after the title.
    title: str
    fields: dict[str, str] = field(default_factory=dict)
    #: The fields that are numbers.
    figures: dict[str, Quantity] = field(default_factory=dict)

    def text(self, name: str) -> str | None:
        """A field's value, or None for a placeholder such as `Not Specified`."""
        value = self.fields.get(name, "")
        return None if value.lower() in _PLACEHOLDERS else value

    def mib(self, name: str) -> int | None:
        quantity = self.figures.get(name)
        return int(quantity.value * _MIB[quantity.unit]) if quantity and quantity.unit in _MIB else None


class Dimm(Struct, frozen=True):
    locator: str
    size_mib: int
    #: The configured speed, which on a fully populated board is often below the rated speed.
    speed_mt_s: int | None


class Dmi(Struct, frozen=True):
    records: tuple[Record, ...]

    def all_of(self, *titles: str) -> list[Record]:
        return [record for record in self.records if record.title in titles]

    def first(self, *titles: str) -> Record:
        return next(iter(self.all_of(*titles)), Record(""))

    @property
    def slots(self) -> list[Record]:
        """Some boards list their firmware's flash chip as a memory device."""
        return [record for record in self.all_of("Memory Device") if record.fields.get("Type") != "Flash"]

    @property
    def dimms(self) -> list[Dimm]:
        return [
            Dimm(slot.fields.get("Locator", "?"), size, _speed(slot))
            for slot in self.slots
            if (size := slot.mib("Size"))
        ]


def _speed(slot: Record) -> int | None:
    speed = slot.figures.get("Configured Memory Speed") or slot.figures.get("Configured Clock Speed")
    return int(speed.value) if speed else None


def detect(text: str) -> int:
    if _SIGNATURE.search(text) or _NO_TABLES in text:
        return 95
    return 60 if _TITLE.search(text) or _MEMORY_FIELD.search(text) else 0


def parse(text: str) -> Dmi:
    records, after_handle = [Record("")], False
    for line in filter(None, (line.strip()[:400] for line in text.splitlines())):
        if line.startswith("DMI type "):
            continue  # Before 2.7, the handle took two lines.
        if after_handle or _TITLE.match(line):
            records.append(Record(line))
        elif found := _FIELD.fullmatch(line):
            name, value = found[1], found[2].strip()
            if name in records[-1].fields and not records[-1].title:
                records.append(Record(""))
            records[-1].fields.setdefault(name, value)
            if quantity := _QUANTITY.fullmatch(value):
                records[-1].figures.setdefault(name, Quantity(float(quantity[1]), quantity[2]))
        after_handle = line.startswith("Handle 0x")
    if _NO_TABLES in text or not any(record.fields for record in records):
        raise ParseError("dmidecode shows no table")
    return Dmi(tuple(record for record in records if record.fields))
