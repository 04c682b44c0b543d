"""Turns nvidia-smi's labelled values, from any of its formats, into the fields of a `Gpu`."""

from __future__ import annotations

import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from msgspec import Struct

from seatrial.core.precompiled import read_table
from seatrial.core.regex import regex

#: A value's path, such as `ecc_mode/current`, and the value as it was printed.
Cell = tuple[str, str]

_NONE = regex(
    r"\[?(n/a|not supported|not available|not found|function not found|requested func.*|)\]?",
    re.IGNORECASE,
)
_ERROR = regex(r"ERR!|(?i:unknown error|gpu is lost|requires reset|corrupted|gpu access blocked)")
#: NVML's other errors. None of them means that the GPU is at fault.
_OTHER_ERROR = regex(
    r"\[?(timeout|uninitialized|invalid argument|driver not loaded"
    r"|insufficient (permissions|size|memory|resources|external power)"
    r"|interrupt request issue|in use by another client|no data|.* version mismatch|system is not in ready state"
    r"|resource not in correct state.*|internal (nvml )?error)\]?",
    re.IGNORECASE,
)
_LOST = regex(r"gpu is lost|gpu requires reset", re.IGNORECASE)
_NUMBER = regex(r"(?:(0x[0-9a-fA-F]{1,16})|([-+]?\d{1,20}(?:\.\d{1,9})?)) ?([A-Za-z%/()]{0,8})")
_FLAGS = {
    **dict.fromkeys(["enabled", "on", "yes", "active", "true", "1"], True),
    **dict.fromkeys(["disabled", "off", "no", "not active", "false", "0"], False),
}
_UNREADABLE = object()
_REASON_BITS = {
    "power_capped": 0x4,
    "hw_slowdown": 0x8,
    "sw_thermal_slowdown": 0x20,
    "hw_thermal_slowdown": 0x40,
    "power_brake": 0x80,
}


class Field(Struct, frozen=True):
    name: str
    paths: list[str]
    type: str = "text"
    vital: bool = False
    optional: bool = False


@cache
def fields() -> Mapping[str, Field]:
    table = read_table(Path(__file__).with_suffix(".yaml"))
    # The names become keyword arguments, which Python matches much faster if they are interned.
    return {name: Field(sys.intern(name), **entry) for name, entry in table.items()}


@cache
def _by_path() -> Mapping[str, Field]:
    """Fields by full path, and by each unambiguous suffix, because a fragment lacks the headings above it."""
    full = {path: field for field in fields().values() for path in field.paths}
    suffixes: dict[str, set[str]] = defaultdict(set)
    for path, field in full.items():
        levels = path.split("/")
        for start in range(1, len(levels)):
            if start < len(levels) - 1 or "_" in levels[-1]:
                suffixes["/".join(levels[start:])].add(field.name)
    return {suffix: fields()[name] for suffix, (name, *others) in suffixes.items() if not others} | full


def field_at(path: str) -> Field | None:
    return _by_path().get(path)


@cache
def _by_section() -> Mapping[str, tuple[Field, ...]]:
    """The fields under each heading, at any depth."""
    under: dict[str, dict[str, Field]] = defaultdict(dict)
    for field in fields().values():
        for levels in (path.split("/") for path in field.paths):
            for end in range(1, len(levels)):
                under["/".join(levels[:end])][field.name] = field
    return {section: tuple(found.values()) for section, found in under.items()}


def fields_of(path: str, text: str) -> tuple[Field, ...]:
    """The cell's field; or every field of a section, if an error replaces that section."""
    if field := field_at(path):
        return (field,)
    return _by_section().get(path, ()) if is_failure(text) else ()


@lru_cache(maxsize=4096)
def level(label: str) -> str:
    """A tag, label or CSV name as the table of fields spells it."""
    return "_".join(label.lower().split()).replace(".", "/").replace("throttle", "event")


def is_error(text: str) -> bool:
    return bool(_ERROR.search(text))


def is_failure(text: str) -> bool:
    """Any error in place of a value, whether the GPU's or the software's."""
    return is_error(text) or bool(_OTHER_ERROR.fullmatch(text))


def number_and_unit(text: str) -> tuple[float, str] | None:
    """The number and unit of a value such as `67.03 W`."""
    found = _NUMBER.fullmatch(text)
    if not found:
        return None
    hexadecimal, decimal, unit = found.groups()
    if hexadecimal:
        return int(hexadecimal, 16), unit
    return float(decimal) if "." in decimal else int(decimal), unit


def read(cells: Iterable[Cell]) -> dict[str, Any]:
    """Convert cells to the keyword arguments of a `Gpu`."""
    arguments: dict[str, Any] = {}
    first_paths: dict[str, str] = {}
    # The values, by path, of each field that has several cells.
    parts: dict[str, dict[str, Any]] = {}
    unreadable: dict[str, str] = {}
    printed: dict[str, str] = {}
    lost = None
    for path, text, cell_fields, value, is_lost, quote in filter(None, map(_parse_cell, cells)):
        if is_lost:
            lost = text.strip("[]")
        for field in cell_fields:
            name = field.name
            if value is None or value is _UNREADABLE:
                arguments.setdefault(name)
                if value:
                    unreadable[name] = text[:80]
            elif name not in printed:
                arguments[name], printed[name], first_paths[name] = value, quote, path
            else:
                values = parts.setdefault(name, {first_paths[name]: arguments[name]})
                if values.setdefault(path, value):
                    printed[name] = quote
    arguments |= {name: _combined(fields()[name], values) for name, values in parts.items()}
    if (mask := arguments.pop("clock_reason_mask", None)) is not None:
        for name, bit in _REASON_BITS.items():
            if not arguments.get(name):
                arguments[name], printed[name] = bool(int(mask) & bit), printed["clock_reason_mask"]
    elif "clock_reason_mask" in unreadable:
        unreadable |= dict.fromkeys(_REASON_BITS.keys() - printed.keys(), unreadable["clock_reason_mask"])
    return {**arguments, "lost": lost, "shown": _shared(tuple(arguments)), "unreadable": unreadable, "printed": printed}


@lru_cache(maxsize=64)
def _shared(names: tuple[str, ...]) -> frozenset[str]:
    """GPUs of one model and driver show the same fields."""
    return frozenset(names)


@lru_cache(maxsize=8192)
def _parse_cell(cell: Cell) -> tuple[str, str, tuple[Field, ...], Any, bool, str] | None:
    """Parse a cell; None if it is irrelevant. Cached, as most cells are the same on every GPU of a fleet."""
    path, text = cell
    cell_fields, is_lost, value = fields_of(path, text), bool(_LOST.search(text)), None
    if cell_fields and not _NONE.fullmatch(text):
        value = _value(cell_fields[0], text)
        value = _UNREADABLE if value is None else value
    return (path, text, cell_fields, value, is_lost, f"{path}: {text[:80]}") if cell_fields or is_lost else None


def _value(field: Field, text: str) -> Any:
    if field.type == "flag":
        return _FLAGS.get(text.lower())
    if field.type == "text":
        return None if is_failure(text) else text.partition(" [Deprecated")[0]
    number = number_and_unit(text)
    return None if number is None or (field.type == "sum" and number[0] < 0) else number[0]


def _combined(field: Field, values: Mapping[str, Any]) -> Any:
    if field.type == "sum":
        totals = [value for path, value in values.items() if path.endswith("total")]
        return max(totals) if any(totals) else sum(values.values())
    return any(values.values()) if field.type == "flag" else next(iter(values.values()))
