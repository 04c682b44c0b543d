"""Rejoins the lines that a terminal or a mail program has wrapped.

Nothing marks such a break, so this is a guess. The caller judges the text both ways.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct

from seatrial.core.regex import regex
from seatrial.parsers.sections import Section
from seatrial.parsers.sections.content import starts_a_line

#: More than a terminal's scrollback holds.
MAX_CHARACTERS = 4_000_000
_MIN_WIDTH, _MAX_WIDTH = 60, 320
_MIN_EVIDENT_BREAKS = 3
_USUAL_WIDTHS = (80, 100, 120, 132, 160)
_SHAPE_CHARACTERS = 6
_BOXED = regex(r"\s*[|+].*[|+]\s*$")
_RULE = regex(r"\s*([-=_*#])\1*$")
_DIGITS = str.maketrans("123456789", "000000000")


class Unwrapped(Struct, frozen=True):
    section: Section
    #: So many lines end at one column, before text that starts no other line, that it is no coincidence.
    is_evident: bool


def unwrapped(section: Section) -> Iterator[Unwrapped]:
    """Each way in which the text may have been wrapped."""
    if len(section.text) > MAX_CHARACTERS:
        return
    numbered = section.numbered_lines()
    lines = [line for _, line in numbered]
    tried: list[set[int]] = []
    for measure in (len, _columns) if "\t" in section.text else (len,):
        widths = list(map(measure, lines))
        if not (width := _width(widths)):
            continue
        # A terminal breaks a line at its last column, or before a tab that does not fit.
        full = {n for n in range(len(lines) - 1) if widths[n] <= width < measure(lines[n] + lines[n + 1][:1])}
        words = {n for n in range(len(lines) - 1) if widths[n] <= width < measure(_with_next_word(lines, n))}
        words = {n for n in words if not lines[n + 1][:1].isspace() or lines[n].endswith(" ")}
        # Some programs that break between words leave the space at the line's end.
        spaced = {n for n in words if lines[n].endswith(" ")}
        keeps_spaces = len(spaced - full) > len(words - full) / 2
        for ends, separator in (((spaced | full) if keeps_spaces else full, ""), (words, " ")):
            breaks = _continued(lines, ends, _shape)
            # Any text has a longest line, so one break between words shows nothing.
            is_likely = len(breaks) > (1 if separator else 0)
            if is_likely and (separator or breaks not in tried):
                tried.append(breaks)
                novel = len(breaks & _continued(lines, ends, _outline))
                enough = 1 if width in _USUAL_WIDTHS else _MIN_EVIDENT_BREAKS
                is_evident = not separator and novel >= max(enough, len(ends) / 4)
                yield Unwrapped(section.with_lines(_rejoined(numbered, breaks, separator)), is_evident)


def _columns(line: str) -> int:
    return len(line.expandtabs())


def _with_next_word(lines: Sequence[str], n: int) -> str:
    below = lines[n + 1]
    word = below[: len(below) - len(below.lstrip())] + "".join(below.split()[:1])
    return f"{lines[n].rstrip()} {word}" if lines[n] == lines[n].rstrip() else f"{lines[n]}{word} "


def _width(widths: Sequence[int]) -> int | None:
    """The column at which most lines end, among those that hardly a line goes beyond: a remark may not be wrapped."""
    counts, longer, best = Counter(widths), 0, None
    for width in sorted(counts, reverse=True):
        if _MIN_WIDTH <= width <= _MAX_WIDTH and counts[width] > 3 * longer:
            best = width if best is None or counts[width] > 3 * counts[best] else best
        longer += counts[width]
    return best


def _shape(line: str) -> tuple[str, str]:
    body = line.lstrip()
    return line[: len(line) - len(body)], body[:_SHAPE_CHARACTERS].translate(_DIGITS)


def _outline(line: str) -> tuple[str, str]:
    indent, start = _shape(line)
    return indent, "A" if start[:1].isupper() else "a" if start[:1].islower() else start[:1]


def _continued(lines: Sequence[str], ends: set[int], shape: Callable[[str], tuple[str, str]]) -> set[int]:
    """Those of these lines whose next does not start as the other lines of the text do, or as a tool's lines do."""
    starts = {shape(line) for n, line in enumerate(lines) if n - 1 not in ends}
    return {n for n in ends if _is_continuation(lines[n], lines[n + 1], is_new=shape(lines[n + 1]) not in starts)}


def _is_continuation(line: str, below: str, *, is_new: bool) -> bool:
    if not below or (_BOXED.match(line) and _BOXED.match(below) and len(below) >= len(line)):
        return False
    if rule := _RULE.match(line):
        return below.startswith(rule[1]) and bool(_RULE.match(below))
    if _RULE.match(below) and len(below) >= _SHAPE_CHARACTERS:
        return line.endswith(below[0])
    indent = _shape(below)[0]
    if len(indent.expandtabs()) > 1 and indent == _shape(line)[0] and below.strip():
        return False
    # Any piece of a CSV header looks like the start of one.
    is_csv = ", " in below and line.count(", ") > 1 and ":" not in below
    return (is_new or len(below.strip()) < _SHAPE_CHARACTERS) and (is_csv or not starts_a_line(below))


def _rejoined(lines: Sequence[tuple[int, str]], breaks: set[int], separator: str) -> list[tuple[int, str]]:
    rejoined: list[tuple[int, list[str]]] = []
    for n, (number, line) in enumerate(lines):
        if n - 1 in breaks:
            rejoined[-1][1].append(line if rejoined[-1][1][-1].endswith(" ") else separator + line)
        else:
            rejoined.append((number, [line]))
    return [(number, "".join(pieces)) for number, pieces in rejoined]
