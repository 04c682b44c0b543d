"""Picks the relevant lines out of a long log, a block at a time.

A line that repeats in a log or a fleet is parsed once. Where many lines are new, the patterns that the block's words
rule out are dropped first.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property
from itertools import compress, count
from typing import Generic, TypeVar

from seatrial.core.long_text import Vocabulary, blocks, outline_of, shape_of
from seatrial.parsers.kernel.lines import LineParser, ParsedLine
from seatrial.parsers.kernel.patterns import Patterns

_CACHED_LINES = 1 << 14
_MANY_LINES = 200

_Result = TypeVar("_Result")


class _LineCache(Generic[_Result]):
    """The results of a function of a line. `function_for` makes the function, for lines of only the given words."""

    def __init__(self, function_for: Callable[[Vocabulary | None], Callable[[str], _Result]]) -> None:
        self._function_for = function_for
        self._results: dict[str, _Result] = {}

    def results_for(self, lines: set[str], vocabulary: Vocabulary) -> dict[str, _Result]:
        """It may have those of other lines too."""
        results = self._results = self._results if len(self._results) < _CACHED_LINES else {}
        if new := lines.difference(results):
            function = self._function_for(vocabulary if len(new) > _MANY_LINES else None)
            results.update(zip(new, map(function, new), strict=True))
        return results


class Prefilter(_LineCache[bool]):
    """Passes the outline of each line that has one of the patterns, and of a few more."""

    def __init__(self, patterns: Iterable[str]) -> None:
        outlines = Patterns(map(outline_of, patterns))
        super().__init__(lambda vocabulary: outlines.possible_in(vocabulary).occur_in)


@cache
def _parsed_lines(all_errors: bool) -> _LineCache[ParsedLine | None]:
    return _LineCache(lambda vocabulary: LineParser(vocabulary, all_errors=all_errors).read)


class Block:
    def __init__(self, log: str, start: int, end: int, number: int) -> None:
        self._log, self._start = log, start
        self._text = log[start:end]
        #: Of its first line.
        self._number = number

    @cached_property
    def _lines(self) -> list[str]:
        return self._text.split("\n")

    def read(self, prefilter: Prefilter, all_errors: bool) -> Iterator[tuple[int, str, str, ParsedLine | None]]:
        """The number, text, shape and contents of each line that passes the prefilter."""
        outlines = outline_of(self._text).split("\n")
        distinct = set(outlines)
        vocabulary = Vocabulary(distinct)
        passes = prefilter.results_for(distinct, vocabulary)
        if not any(map(passes.get, distinct)):
            return iter(())
        chosen = list(map(passes.get, outlines))
        lines = list(compress(self._lines, chosen))
        shapes = shape_of("\n".join(lines)).split("\n")
        parsed = _parsed_lines(all_errors).results_for(set(shapes), vocabulary)
        return zip(compress(count(self._number), chosen), lines, shapes, map(parsed.get, shapes), strict=True)

    def two_above(self, number: int) -> list[str]:
        """The two lines above one of this block's. They may be in the block before."""
        at, start = number - self._number, self._start
        for _ in range(2 - at):
            start = self._log.rfind("\n", 0, max(start - 1, 0)) + 1
        return self._log[start : self._start].split("\n")[:-1] + self._lines[max(at - 2, 0) : at]


def numbered_blocks(log: str) -> Iterator[tuple[int, int, int]]:
    """Each block's offsets, and the number of its first line."""
    number = 1
    for start, end in blocks(log):
        yield start, end, number
        number += log.count("\n", start, end) + 1
