"""Reduces a kernel log to its distinct events."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable
from functools import cache, cached_property, lru_cache
from heapq import nlargest
from typing import TypeVar

from msgspec import Struct

from seatrial.core.long_text import shape_of
from seatrial.core.regex import regex
from seatrial.parsers.kernel import lines as kernel_lines
from seatrial.parsers.kernel import patterns
from seatrial.parsers.kernel.blocks import Block, Prefilter, numbered_blocks
from seatrial.parsers.kernel.cleared import ClearedXid
from seatrial.parsers.kernel.context import RECORD_MARK, BootRecords, NetworkDisks
from seatrial.parsers.kernel.events import AnyOccurrences, Event, KernelLog, Unrecognised, Xid
from seatrial.parsers.kernel.lines import ALARMS, MAX_LINE, ParsedLine, XidPlace
from seatrial.parsers.kernel.patterns import Meaning, MessageType
from seatrial.parsers.sysfs.pci import normal_address

#: Drivers probe, and log errors about absent hardware, for this long after boot.
BOOT_SECONDS = 300
# In a log with no such clock, these lines show that the machine was still booting.
_BOOT_LINES = (
    "linux version 0",
    "_osc: ",
    "taints kernel",
    "firmware version: ",
    "nvrm: loading",
    "mounted filesystem",
)
_DRIVER_LOADED = "nvrm: loading nvidia"
_ADDRESS = regex(
    r"\b(?:[0-9a-f]{4,8}:)?[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]\b|(?<=PCI:)[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}"
)
_RAW_ERROR_LEVEL = regex(r"^(?:<[0-3]>|[0-3],\d+,\d+,[^;\n]{1,40};)", re.MULTILINE)
_RAW_STYLE = regex(r"<\d>|\d,\d+,")
_PREVIOUS_XID = regex(r"caused by previous Xid (\d{1,4})")
_RECOVERY = regex(r" to 0x[0-9a-f]+ \(([^)]{1,60})\)")
RECOVERY_ACTION_XID = 154
#: A row remapping failure is stored in the InfoROM, so the driver's recovery does not clear it.
PERMANENT_XIDS = frozenset({64})
# How closely a line must follow another to be excused by it, or to continue it.
_EXCUSED_LINES, _EXCUSED_SECONDS = 40, 10
#: Of more unrecognised lines than this, the newest are kept. The most frequent of those are counted in the whole log.
_TEMPLATES_KEPT, _TEMPLATES_FOLLOWED = 2000, 50

_Key = TypeVar("_Key", bound=Hashable)


class _Line(Struct, gc=False):
    number: int
    text: str
    parsed: ParsedLine

    @property
    def seconds(self) -> float | None:
        return float(self.text[self.parsed.seconds]) if self.parsed.seconds else None


class _Repeats(Struct):
    first: _Line
    last: _Line
    count: int = 1

    def make(self, kind: type[AnyOccurrences], **fields: object) -> AnyOccurrences:
        return kind(
            count=self.count,
            first_line=self.first.text[:MAX_LINE].strip(),
            first_at=self.first.number,
            last_at=self.last.number,
            last_seconds=self.last.seconds,
            **fields,
        )


def _count(counts: dict[_Key, _Repeats], key: _Key, line: _Line) -> None:
    if seen := counts.get(key):
        seen.last = line
        seen.count += 1
    else:
        counts[key] = _Repeats(line, line)


@cache
def _prefilter(*words: str) -> Prefilter:
    """For Xids, known messages and lines with these words."""
    return Prefilter([*words, "xid (", RECORD_MARK, _DRIVER_LOADED, *patterns.known().texts])


class _Reader:
    def __init__(self, text: str, all_errors: bool, cleared: Iterable[ClearedXid]) -> None:
        self._text = text
        self._all_errors = all_errors
        by_time = sorted(cleared, key=lambda record: record.until_seconds)
        self._cleared_until = {(record.address, record.code): record.until_seconds for record in by_time}
        self._excuses: dict[MessageType, _Line] = {}
        #: By subject, the latest report that a later line may continue, and its part.
        self._reports: dict[str, tuple[_Line, str | None]] = {}
        self._boot_records = BootRecords()
        self._network_disks = NetworkDisks()
        #: By whether it is a switch and by its address, then by code and detail.
        self.xids: dict[tuple[bool, str], dict[tuple[int, str], _Repeats]] = {}
        self.events: dict[tuple[MessageType, str | None], _Repeats] = {}
        self.templates: dict[str, _Repeats] = {}
        self.driver_loaded_at = 0
        self._places = list(numbered_blocks(text))
        self._suspect = _prefilter("*") if all_errors else _prefilter(*ALARMS)
        for place in self._places:
            self._read(Block(text, *place), _prefilter() if self._has_too_many_templates else self._suspect)
        if self._has_too_many_templates:
            self.templates = self._newest_templates()

    @property
    def _has_too_many_templates(self) -> bool:
        return len(self.templates) > _TEMPLATES_KEPT

    def _read(self, block: Block, prefilter: Prefilter) -> None:
        wants_templates = not self._has_too_many_templates
        for number, text, shape, parsed in block.read(prefilter, self._all_errors):
            if _DRIVER_LOADED in shape:
                self.driver_loaded_at = number
            if rewritten := self._boot_records.rewrite(shape):
                if meaning := patterns.meaning_of(rewritten):
                    self._event(_Line(number, text, kernel_lines.locate(shape)), meaning, None)
            elif parsed:
                line = _Line(number, text, parsed)
                if parsed.xid:
                    self._xid(line, shape, parsed.xid)
                elif parsed.meaning:
                    self._event(line, parsed.meaning, block)
                elif parsed.template and wants_templates and self._is_suspect(line):
                    _count(self.templates, parsed.template, line)

    def _newest_templates(self) -> dict[str, _Repeats]:
        """Read from the end until there are enough. From there on, only count those that are the most frequent."""
        newest: dict[str, _Repeats] = {}
        places = reversed(self._places)
        for place in places:
            self._count_backwards(Block(self._text, *place), self._suspect, newest)
            if len(newest) == _TEMPLATES_KEPT:
                break
        frequent = nlargest(_TEMPLATES_FOLLOWED, newest, key=lambda template: newest[template].count)
        if repeated := [template.replace("#", "*") for template in frequent if newest[template].count > 1]:
            prefilter = Prefilter(repeated)
            for place in places:
                self._count_backwards(Block(self._text, *place), prefilter, newest)
        return newest

    def _count_backwards(self, block: Block, prefilter: Prefilter, templates: dict[str, _Repeats]) -> None:
        for number, text, _, parsed in reversed(list(block.read(prefilter, self._all_errors))):
            if parsed and parsed.template and self._is_suspect(line := _Line(number, text, parsed)):
                if seen := templates.get(parsed.template):
                    seen.first = line
                    seen.count += 1
                elif len(templates) < _TEMPLATES_KEPT:
                    templates[parsed.template] = _Repeats(line, line)

    def _xid(self, line: _Line, shape: str, place: XidPlace) -> None:
        code = int(line.text[place.code])
        address = _normal_address(line.text[place.address])
        of_device = self.xids.setdefault((place.is_switch, address), {})
        detail = ""
        if "fatal" in shape:
            detail = "non-fatal" if "nonfatal" in shape.replace("-", "") else "fatal"
        if code == RECOVERY_ACTION_XID and (recovery := _RECOVERY.search(line.text)):
            detail = recovery[1]
            if detail == "None":
                for key in list(of_device):
                    if key[0] not in PERMANENT_XIDS:
                        del of_device[key]
                return
        previous = _PREVIOUS_XID.search(line.text) if "previous" in shape else None
        is_first_sign = previous and not any(known == int(previous[1]) for known, _ in of_device)
        if previous and is_first_sign and not self._is_cleared(address, int(previous[1]), line, code):
            _count(of_device, (int(previous[1]), ""), line)
        if not (self._cleared_until and self._is_cleared(address, code, line)):
            _count(of_device, (code, detail), line)

    def _is_cleared(self, address: str, code: int, line: _Line, shown_by: int | None = None) -> bool:
        """`shown_by` is the code of a line that only mentions this one as its cause, and is stamped after it."""
        until = self._cleared_until.get((address, code))
        if until is None or line.seconds is None:
            return False
        return line.seconds <= until or (shown_by is not None and self._is_cleared(address, shown_by, line))

    def _event(self, line: _Line, meaning: Meaning, block: Block | None) -> None:
        for message_type, effect in meaning:
            if effect == "match" and not message_type.applies_to(line.text[:MAX_LINE]):
                continue
            part = _part(message_type, line.text[line.parsed.message_at : MAX_LINE])
            if part is None and message_type.part_above and block:
                part = _part(message_type, " ".join(text[:MAX_LINE] for text in reversed(block.two_above(line.number))))
            if (
                message_type.continues
                and (report := self._reports.get(message_type.subject))
                and _follows(line, report[0])
            ):
                part = report[1]
            if effect == "cleared_by":
                self.events.pop((message_type, part), None)
            elif effect == "excused_by":
                self._excuses[message_type] = line
            elif effect == "names_disk":
                self._network_disks.note(line.text[:MAX_LINE])
            elif message_type.event and not (
                message_type in self._excuses and _follows(line, self._excuses[message_type])
            ):
                substitute = message_type.on_network_disk
                counted_as = substitute if substitute and part in self._network_disks else message_type
                _count(self.events, (counted_as, part), line)
                if not message_type.standalone:
                    self._reports[message_type.subject] = line, part

    def _is_suspect(self, line: _Line) -> bool:
        seconds = line.seconds
        is_booting = line.number <= self._boot_ends_at if seconds is None else seconds < BOOT_SECONDS
        return line.parsed.is_severe or not is_booting

    @cached_property
    def _boot_ends_at(self) -> int:
        for start, end, number in reversed(self._places):
            shapes = shape_of(self._text[start:end])
            if (offset := max(map(shapes.rfind, _BOOT_LINES))) >= 0:
                return number + shapes.count("\n", 0, offset)
        return 0


def _follows(line: _Line, earlier: _Line) -> bool:
    now, then = line.seconds, earlier.seconds
    is_soon = now is None or then is None or now - then <= _EXCUSED_SECONDS
    return is_soon and line.number - earlier.number <= _EXCUSED_LINES


@lru_cache(maxsize=1024)
def _normal_address(address: str) -> str:
    return normal_address(address) or address or "?"


@lru_cache(maxsize=4096)
def _part(message_type: MessageType, message: str) -> str | None:
    if message_type.part and (named := message_type.part.search(message)):
        return named[named.lastindex or 0]
    address = _ADDRESS.search(message)
    return _normal_address(address[0]) if address else None


def parse(
    text: str, *, all_errors: bool = False, now_seconds: float | None = None, cleared: tuple[ClearedXid, ...] = ()
) -> KernelLog:
    """Never fails: other text gives an empty log. `all_errors` means that every line has level err or worse."""
    text = text.rstrip()
    if _RAW_STYLE.match(text):
        text = _RAW_ERROR_LEVEL.sub("kern  :err   : ", text)
    reader = _Reader(text, all_errors, cleared)
    xids: dict[bool, list[Xid]] = {False: [], True: []}
    for (is_switch, address), of_device in reader.xids.items():
        for (code, detail), repeats in of_device.items():
            xids[is_switch].append(repeats.make(Xid, code=code, address=address, detail=detail))
    return KernelLog(
        lines=text.count("\n") + 1 if text else 0,
        xids=tuple(sorted(xids[False], key=lambda xid: xid.first_at)),
        sxids=tuple(sorted(xids[True], key=lambda xid: xid.first_at)),
        events=tuple(
            repeats.make(
                Event,
                part=part,
                subject=message_type.subject,
                name=message_type.event,
                part_name=message_type.part_name,
            )
            for (message_type, part), repeats in reader.events.items()
        ),
        unrecognised=tuple(
            repeats.make(Unrecognised, template=text)
            for text, repeats in sorted(reader.templates.items(), key=lambda entry: entry[1].first.number)
        ),
        driver_loaded_at=reader.driver_loaded_at if xids[False] else 0,
        now_seconds=now_seconds,
        cleared=cleared,
    )
