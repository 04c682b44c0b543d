"""Splits several tools' output by its content, where no prompt stands between them."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import islice

from msgspec import Struct

from seatrial.core.regex import regex
from seatrial.core.structs import replace
from seatrial.parsers.sections import Section, joined
from seatrial.parsers.sections.tools import TOOLS, Tool

_INDENT = r"[ \t]{0,40}"
#: How far back from the end of a run its tool's last line is looked for.
_TAIL_LINES = 2000
_JSON_START = regex(r"\n {0,4}\{")
_MAX_DOCUMENTS = 64
_DRAWN_OR_INDENTED = r"[|+#=*.-]|(?<=[ \t])\S"


class Run(Struct, frozen=True):
    """The lines of one run of a tool. Lines that no tool claims stay with the tool above them."""

    tool: Tool | None
    pieces: list[Section]
    #: Its first line has been seen, so another starts the next run.
    has_start: bool = False

    @property
    def section(self) -> Section:
        return joined(self.pieces)


def runs_in(section: Section) -> list[Run]:
    """The text before the first tool's line, which may be empty, and then each run."""
    changes = list(_changes(section.text))
    head, *pieces = section.split(offset for offset, _, _ in changes)
    runs, latest = [Run(None, [head])], dict[Tool, int]()
    for (_, tool, is_start), piece in zip(changes, pieces, strict=True):
        earlier = runs[latest[tool]] if tool in latest else None
        if earlier and not (is_start and earlier.has_start and _has_ended(earlier, tool)):
            earlier.pieces.append(piece)
            runs[latest[tool]] = Run(tool, earlier.pieces, is_start or earlier.has_start)
        else:
            latest[tool] = len(runs)
            runs.append(Run(tool, [piece], is_start))
    return runs


def _has_ended(run: Run, tool: Tool) -> bool:
    return not tool.result or bool(re.search(tool.result, run.pieces[-1].text))


def _changes(text: str) -> Iterator[tuple[int, Tool, bool]]:
    """Each offset at which another tool's lines begin, or a run starts."""
    text, position, tool = f"\n{text}", 0, None
    while True:
        # Passing over the current tool's lines in one call keeps a long log fast.
        if tool and (same := _same_tool(tool).match(text, max(text.find("\n", position), position))):
            position = same.end()
        if not (found := _any_line().search(text, position)) or not found.lastgroup:
            return
        position, is_start = found.start() + len(found[0].rstrip("\n")), found.lastgroup.startswith("first")
        other = TOOLS[int(found.lastgroup.partition("_")[2])]
        if tool and other is not tool and tool.shares and _compiled(tool.shares).match(text, found.start() + 1):
            continue
        if is_start or other is not tool:
            tool = other
            yield found.start(), tool, is_start


@cache
def _any_line() -> re.Pattern[str]:
    groups = (
        f"(?P<{name}_{n}>{pattern})"
        for n, tool in enumerate(TOOLS)
        for name, pattern in (("first", tool.first), ("line", tool.lines))
        if pattern
    )
    return re.compile(rf"\n{_INDENT}(?![ \t])(?:{'|'.join(groups)})", re.MULTILINE)


@cache
def _same_tool(tool: Tool) -> re.Pattern[str]:
    return re.compile(rf"(?:\n{_INDENT}(?!{tool.first or '(?!)'})(?:{tool.lines}).*){{1,5000}}", re.MULTILINE)


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(f"{_INDENT}(?:{pattern})", re.MULTILINE)


def json_spans(text: str) -> Iterator[tuple[int, int]]:
    """The lines of the first JSON objects in the text, as offsets."""
    end = 0
    for found in islice(_JSON_START.finditer(f"\n{text}" if "{" in text else ""), _MAX_DOCUMENTS):
        with suppress(ValueError, RecursionError):
            if found.start() >= end:
                last = json.JSONDecoder().raw_decode(text, found.end() - 2)[1]
                end = text.find("\n", last) + 1 or len(text)
                yield found.start(), end


def starts_a_line(line: str) -> bool:
    """Whether some tool begins a line in this way."""
    return bool(_any_line().match(f"\n{line}"))


def tail_of(piece: Section, tool: Tool) -> Section:
    """What follows the last line that is surely the tool's."""
    return _after_last(piece, _compiled(f"{tool.lines}|{tool.first or '(?!)'}|{tool.shares or '(?!)'}"))


def foreign_lines(piece: Section, tool: Tool) -> Section:
    """What follows the last line that may be the tool's."""
    return _after_last(
        piece, _compiled(f"{tool.lines}|{tool.body or '(?!)'}|{tool.shares or '(?!)'}|{_DRAWN_OR_INDENTED}")
    )


def _after_last(piece: Section, pattern: re.Pattern[str]) -> Section:
    text = piece.text
    end = len(text)
    for _ in range(_TAIL_LINES):
        start = text.rfind("\n", 0, max(end - 1, 0)) + 1
        if not end or pattern.match(text, start):
            break
        end = start
    return list(piece.split([end]))[1] if end < len(text) else replace(piece, text="", numbers=())
