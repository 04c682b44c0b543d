"""Searches a long log for many phrases, without reading all of it once for each."""

from __future__ import annotations

import string
from collections.abc import Iterable, Iterator
from functools import cache, cached_property

from seatrial.core.regex import regex

_BLOCK_CHARACTERS = 1 << 18
_UNCONTINUED_NEWLINE = regex(r"\n(?<!\\\n)(?<!\\\r\n)")
_FOLD = bytes.maketrans((string.digits + string.ascii_uppercase).encode(), b"0" * 10 + string.ascii_lowercase.encode())
_FOLD_HEX = _FOLD.translate(bytes.maketrans(b"abcdef", b"000000"))


def blocks(text: str) -> Iterator[tuple[int, int]]:
    """The offsets of blocks of complete lines, so that a long log is never held as millions of strings.

    A block lacks its last newline. A line that ends in a backslash stays with the next.
    """
    start = 0
    while start < len(text):
        newline = _UNCONTINUED_NEWLINE.search(text, start + _BLOCK_CHARACTERS)
        end = newline.start() if newline else len(text)
        yield start, end
        start = end + 1


def shape_of(text: str) -> str:
    """Lower-case the text and turn each digit to 0, keeping positions, so that repeats of a message are equal."""
    return text.encode("ascii", "replace").translate(_FOLD).decode()


def outline_of(text: str) -> str:
    """Coarser than a shape: the letters a to f are 0 too, so lines that differ in a hexadecimal id have one outline."""
    return text.encode("ascii", "replace").translate(_FOLD_HEX).decode()


class Vocabulary:
    """The outlines of a text's words. A log has few, even if no line repeats, so they rule a phrase out quickly."""

    def __init__(self, outlines: Iterable[str]) -> None:
        self._outlines = outlines
        self._has_part: dict[str, bool] = {}

    @classmethod
    def of(cls, text: str) -> Vocabulary:
        return cls(set(outline_of(text).split("\n")))

    @cached_property
    def _words(self) -> set[str]:
        return set(" ".join(self._outlines).split())

    @cached_property
    def _joined(self) -> str:
        return " ".join(self._words)

    def allows(self, *phrases: str) -> bool:
        """False only if the text lacks one of the phrases, in any case and with any digits."""
        words, parts = _words_of(phrases)
        return self._words.issuperset(words) and all(map(self._is_in_a_word, parts))

    def _is_in_a_word(self, part: str) -> bool:
        if part not in self._has_part:
            self._has_part[part] = part in self._joined
        return self._has_part[part]


@cache
def _words_of(phrases: tuple[str, ...]) -> tuple[list[str], list[str]]:
    """The whole words, and those at a phrase's ends, which may be parts of longer ones."""
    outlines = list(map(outline_of, phrases))
    whole = [word for outline in outlines for word in f"x{outline}x".split()[1:-1]]
    return whole, [word for outline in outlines for word in outline.split() if word not in whole]
