"""What ibdiagnet prints: its errors and warnings, and its summary, in the layouts of versions 1 and 2."""

from __future__ import annotations

import re

from msgspec import Struct

from seatrial.core.errors import ParseError
from seatrial.core.regex import regex

_HEADER = regex(r"(?:-I- )?Stage +(Warnings +Errors|Errors +Warnings)", re.IGNORECASE)
_ROW = regex(r"(?:-I- )?([A-Za-z].{1,60}?) +(\d{1,9}) +(\d{1,9})(?: +\D.*)?")
_MESSAGE = regex(r"-([EW])- +(.+)")
_TRAILER = regex(r"You can find detailed|Please see \S+ for complete log|-I- Done\.")
_SIGNATURE = regex(
    r"Loading IBDIAG|-I- Discovering \.\.\.|Stages Status Report|Stage +Warnings +Errors|ibdiagnet2\.log"
    r"|^[ \t]*-[EW]- (?:Link: \S.{0,200}<-->|lid=0x\w+ (?:guid|dev)=|\S{1,200} lid=0x\w+ guid="
    r"|Fabric Discover|IBDIAG )",
    re.MULTILINE,
)
_COUNTER = regex(r"\w{1,60} +: +(?:0x)?\w+")
_MAX_LINE = 1000


class Stage(Struct, frozen=True):
    name: str
    warnings: int
    errors: int
    line: str


class Message(Struct):
    is_error: bool
    text: str


class Diagnosis(Struct, frozen=True):
    stages: tuple[Stage, ...]
    messages: tuple[Message, ...]
    #: It has a summary, and if it shows the start of the run, the line after the summary too.
    is_complete: bool


def detect(text: str) -> int:
    return 92 if _SIGNATURE.search(text) else 0


def parse(text: str) -> Diagnosis:
    stages, messages = [], list[Message]()
    columns, is_open, is_cut = None, False, False
    for line in filter(None, (line[:_MAX_LINE].strip() for line in text.splitlines())):
        if header := _HEADER.match(line):
            columns, is_open = header[1].lower().split(), False
        elif found := _MESSAGE.match(line):
            messages.append(Message(found[1] == "E", found[2]))
            is_open = True
        elif columns and (row := _ROW.fullmatch(line)):
            counts = dict(zip(columns, (int(row[2]), int(row[3])), strict=True))
            stages.append(Stage(row[1], counts["warnings"], counts["errors"], " ".join(line.split())))
        elif is_open and not line.startswith("-") and len(messages[-1].text) < _MAX_LINE:
            # A port's counters follow its line.
            messages[-1].text += f"; {' '.join(line.split())}" if _COUNTER.match(line) else ""
        else:
            is_open = False
            is_cut = bool(columns) and line.startswith("-I-") and not (_TRAILER.search(line) or line.endswith("NA"))
    if not (stages or messages or detect(text)):
        raise ParseError("this is not the output of ibdiagnet")
    has_end = _TRAILER.search(text) or not (is_cut or "Discovering" in text or "Loading IBDIAG" in text)
    return Diagnosis(tuple(stages), tuple(messages), bool(stages and has_end))
