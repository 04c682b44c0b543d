"""`nvidia-smi nvlink -s` (the state and speed of each link) and `nvlink -e` (its error counters)."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from msgspec import Struct, field

from seatrial.core.errors import ParseError
from seatrial.core.regex import regex
from seatrial.parsers.nvidia_smi import lost_gpus
from seatrial.parsers.nvidia_smi.gpu import NvidiaGpu
from seatrial.parsers.pasted import without_remark

_GPU = regex(r"GPU (\d{1,3}): ([^(]{1,80})(?:\(UUID: ([\w-]{1,64})\))?")
_LINK = regex(r"Link (\d{1,3}): (.{1,200})")
#: A run of lines about links, or any other line.
_PIECE = regex(r"((?:Link \d{1,3}: .*\s*)+)|(\S(?:.*\S)?)")
_MAX_LINE_CHARACTERS = 220
_MAX_CACHED_CHARACTERS = 40_000
_LINK_LINE = regex(
    r"^[ \t]*Link \d{1,3}: (?:[\d.]{1,12} GB/s|<?inactive|.{0,60}(?:Errors|packets|events))", re.M | re.I
)
_SPEED = regex(r"(\d{1,6}(?:\.\d{1,6})?) GB/s")
_COUNTER = regex(r"(.{1,80}?) ?: +(\d{1,20}|\d{1,4}(?:\.\d{1,9})?[eE][-+]?\d{1,3})(?: [KMG]iB)?")
#: Driver 470 puts the count first: "3 replay errors".
_COUNT_FIRST = regex(r"(\d{1,20}) ([A-Za-z ]{1,40} errors)")
_LEFT_OUT = regex(r"[\[<(]?(?:\.{3}|\u2026|snip)")
_ALL_INACTIVE = regex(r"all links are inactive", re.IGNORECASE)
_NO_NVLINK = regex(r"does not have or support nvlink|nvlink is not supported", re.IGNORECASE)
_LINK_ERROR = regex(r"NVML: .*Unable to (?:retrieve|translate) .* for link \d")
_ABOUT_LINKS = regex(r"^[ \t]*GPU \d{1,3}: .{1,200}\n\s{0,40}(?:Link \d{1,3}[:,] |NVLE:|NVML:)", re.MULTILINE)
#: The modules that are made to sit on a baseboard, and how many links each then has.
_MODULE_LINKS = {
    r"P100-SXM": 4,
    r"V100-SXM": 6,
    r"A800-SXM|\bH800\b(?! (NVL|PCIe))": 8,
    r"A100-SXM": 12,
    r"H100 .*HBM|\b(H200?|G?B[23]00)\b(?! NVL)": 18,
}
_ERROR_COUNTER = regex(r"error|malformed|overrun|discard|recovery.*events", re.IGNORECASE)
# Error correction repairs these, and healthy links of the fifth generation count them by the million.
_CORRECTED = regex(r"\b(fec|raw|ber|plr)\b", re.IGNORECASE)


class GpuLinks(Struct, frozen=True):
    index: int | None
    name: str = ""
    uuid: str | None = None
    #: GB/s by link; None for a link that is inactive.
    speeds: Mapping[int, float | None] = field(default_factory=dict)
    #: Every counter by link, under its printed name.
    counters: Mapping[int, Mapping[str, float]] = field(default_factory=dict)
    all_inactive: bool = False
    unsupported: bool = False
    #: Some lines were replaced by an ellipsis.
    shortened: bool = False
    #: A line about a link that is neither its speed nor a counter.
    unreadable: str | None = None
    #: The error line printed in place of the GPU.
    lost: str | None = None

    @property
    def label(self) -> str:
        return NvidiaGpu(self.index).label

    @property
    def is_desktop(self) -> bool:
        return NvidiaGpu(name=self.name).is_desktop

    @property
    def designed_links(self) -> int | None:
        """How many links a module has on a full baseboard; None for a card, whose bridges are optional."""
        return _designed_links(self.name)

    @property
    def inactive(self) -> list[int]:
        """The links listed as inactive. Some drivers just leave them out."""
        return [link for link, speed in self.speeds.items() if not speed]

    @property
    def active(self) -> dict[int, float]:
        return {link: speed for link, speed in self.speeds.items() if speed}

    @property
    def errors(self) -> dict[tuple[int, str], int]:
        """The counters that count errors, by link and name; zero or not."""
        return {
            (link, name): int(count)
            for link, counters in self.counters.items()
            for name, count in counters.items()
            if _counts_errors(name)
        }

    @property
    def counts_anything(self) -> bool:
        """Quicker to tell than `errors`, of which a GPU has hundreds."""
        return any(any(counters.values()) for counters in self.counters.values())


@lru_cache(maxsize=256)
def _designed_links(name: str) -> int | None:
    return next((count for model, count in _MODULE_LINKS.items() if re.search(model, name)), None)


@lru_cache(maxsize=256)
def _counts_errors(name: str) -> bool:
    return bool(_ERROR_COUNTER.search(name)) and not _CORRECTED.search(name)


def detect(text: str) -> int:
    return 80 if any(mark.search(text) for mark in (_LINK_LINE, _ABOUT_LINKS, _ALL_INACTIVE, _NO_NVLINK)) else 0


def parse(text: str) -> list[GpuLinks]:
    """Parse either command's output, or both concatenated."""
    gpus: dict[int | None, dict[str, Any]] = {}
    index = None
    for link_lines, line in _PIECE.findall(text):
        if link_lines:
            read = _read_links if len(link_lines) < _MAX_CACHED_CHARACTERS else _read_links.__wrapped__
            if (links := read(link_lines)) is not None:
                _merge(gpus.setdefault(index, {}), links)
        elif heading := _GPU.match(line):
            index = int(heading[1])
            gpus.setdefault(index, {"name": heading[2].strip(), "uuid": heading[3]})
        elif _ALL_INACTIVE.search(line):
            gpus.setdefault(index, {})["all_inactive"] = True
        elif _NO_NVLINK.search(line):
            gpus.setdefault(index, {})["unsupported"] = True
        elif index in gpus and _LINK_ERROR.match(line):
            gpus[index].setdefault("unreadable", line[:200])
        elif index in gpus and _LEFT_OUT.match(line):
            gpus[index]["shortened"] = True
    if not gpus:
        raise ParseError("it names no GPU and no link")
    lost = [GpuLinks(gpu.index, lost=gpu.quote("lost")) for gpu in lost_gpus(text)]
    return [*(GpuLinks(index, **values) for index, values in gpus.items()), *lost]


def _merge(gpu: dict[str, Any], links: Mapping[str, Any]) -> None:
    """`links` is shared with other GPUs, so nothing in it is changed."""
    counters = gpu.get("counters", {})
    merged = {link: counters[link] | new for link, new in links.get("counters", {}).items() if link in counters}
    for name, value in links.items():
        gpu[name] = gpu[name] | value if name in gpu and name != "unreadable" else value
    if merged:
        gpu["counters"] |= merged


@lru_cache(maxsize=256)
def _read_links(lines: str) -> dict[str, Any] | None:
    """Lines that each start with "Link". Healthy GPUs all print the same ones."""
    links: dict[str, Any] = {}
    found = [link for line in lines.splitlines() if (link := _link_line(line.strip()[:_MAX_LINE_CHARACTERS]))]
    for link in found:
        _add_link(links, *link)
    return links if found else None


def _add_link(gpu: dict[str, Any], kind: str, link: int, name: str, value: float | None) -> None:
    if kind == "counter":
        gpu.setdefault("counters", {}).setdefault(link, {})[name] = value
    elif kind == "speed":
        gpu.setdefault("speeds", {})[link] = value
    elif kind == "unreadable":
        gpu["unreadable"] = f"Link {link}: {name}"


@lru_cache(maxsize=4096)
def _link_line(line: str) -> tuple[str, int, str, float | None] | None:
    """What the line holds, its link, and a name and a value."""
    if not (found := _LINK.match(line)):
        return None
    link, value = int(found[1]), without_remark(found[2])
    if speed := _SPEED.fullmatch(value):
        return "speed", link, "", float(speed[1])
    if value.strip("<>").lower() in ("inactive", "down", "disabled"):
        return "speed", link, "", None
    if counter := _COUNTER.fullmatch(value):
        return "counter", link, counter[1], int(counter[2]) if counter[2].isdigit() else min(float(counter[2]), 1e30)
    if counter := _COUNT_FIRST.fullmatch(value):
        return "counter", link, counter[2], int(counter[1])
    return "nothing" if re.search(r"N/A|not supported|sleep", value, re.IGNORECASE) else "unreadable", link, value, None
