"""Finds a table's phrases in a log of any size.

A phrase is plain text in any letter case, with `*` for a gap and `{name}` for a field. `{start}` and `{end}` are
those of the line, and `{next}` goes on to the next line. Each line is first reduced to its words. Lines with the same
words are looked up once, and only those with all of a phrase's words meet its pattern.
"""

from __future__ import annotations

import re
import string
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

_LETTERS = string.ascii_letters.encode()
_TO_WORDS = bytes(byte if byte in _LETTERS + b"\n" else ord(" ") for byte in range(256)).lower()
_DIGITS, _HEX_DIGITS = string.digits.encode(), string.hexdigits.encode()
_NUMBER, _NAME = r"\d{1,9}", r"[\w.-]{0,252}\w"
_HOST_RANGE = r"\w(?:[\w.-]|\[[\d,-]{1,200}\]){0,252}(?<=[\w\]])"
_FIELDS = {
    **dict.fromkeys(("rank", "twin", "local", "pid", "gpu", "size", "total", "code", "seq", "done"), _NUMBER),
    "count": r"\d{1,20}",
    **dict.fromkeys(("host", "device", "op"), _NAME),
    "hosts": rf"{_HOST_RANGE}(?:,{_HOST_RANGE}){{0,255}}",
    "peer": r"(?:[\w.-]{0,252}\w(?=[<,\])]|:\d{1,5}\b(?![:.])|\s|$)|[0-9a-f:.]{3,45})",
    "address": r"[0-9a-f:.]{3,45}",
    "ranks": r"\d[\d, -]{0,100000}",
    "status": r"-?\w[\w ]{0,40}",
}
_LABEL = r"(?: {0,6}\d{1,7}: |\[\d{1,7}\] )?"
_SYMBOLS = {
    "*": ".{0,200}?",
    " ": r"[ \t]{0,16}",
    "{n}": r"\d{1,20}",
    "{start}": f"^{_LABEL}",
    "{end}": r"[ \t]{0,200}(?=[\r\n]|$)",
    "{next}": rf"\s{{1,200}}{_LABEL}[ \t]{{0,16}}",
}


def words_of(text: bytes) -> bytes:
    """Lower-case the letters, and turn all else but newlines to spaces. Hexadecimal digits go, so addresses do too."""
    return text.translate(_TO_WORDS, _HEX_DIGITS)


@dataclass(frozen=True)
class Phrase:
    #: The table's name for what it means.
    name: str
    text: str
    #: Its place in the table.
    order: int

    @cached_property
    def words(self) -> frozenset[bytes]:
        """Those of its first line."""
        return frozenset(words_of(re.sub(r"\{\w+\}", " ", self.text.partition("{next}")[0]).encode()).split())

    @cached_property
    def depends_on_numbers(self) -> bool:
        """Whether two lines with the same words can mean different things."""
        return bool(re.search(r"\d|\{(?:code|status|next)\}", self.text))

    def has_words_in(self, line: bytes) -> bool:
        """Whether the line has all its words, in any order."""
        words = line.translate(_TO_WORDS, _DIGITS).split()
        return all(word in words for word in self.text.encode().split())

    @cached_property
    def spans_lines(self) -> bool:
        return "{next}" in self.text

    @cached_property
    def pattern(self) -> re.Pattern[bytes]:
        """For a line in lower case."""
        return re.compile("".join(map(_pattern_of, re.split(r"(\{\w+\}|\*| )", self.text.lower()))).encode())


def _pattern_of(piece: str) -> str:
    if piece in _SYMBOLS:
        return _SYMBOLS[piece]
    return f"(?P<{piece[1:-1]}>{_FIELDS[piece[1:-1]]})" if re.fullmatch(r"\{\w+\}", piece) else re.escape(piece)


class PhraseTable:
    def __init__(self, table: Mapping[str, Iterable[str]]) -> None:
        rows = ((name, text) for name, texts in table.items() for text in texts)
        self._by_longest_word: dict[bytes, list[Phrase]] = defaultdict(list)
        for order, (name, text) in enumerate(rows):
            phrase = Phrase(name, text, order)
            self._by_longest_word[max(sorted(phrase.words), key=len)].append(phrase)
        self._keys = frozenset(self._by_longest_word)

    def candidates(self, words: set[bytes]) -> list[Phrase]:
        """The phrases that a line with these words may hold, in the table's order."""
        if self._keys.isdisjoint(words):
            return []
        phrases = (p for key in self._keys & words for p in self._by_longest_word[key] if p.words <= words)
        return sorted(phrases, key=lambda phrase: phrase.order)


def fields_of(found: re.Match[bytes], line: bytes) -> dict[str, str]:
    """The match's fields, in the letter case of the original line."""
    return {name: line[slice(*found.span(name))].decode() for name in found.re.groupindex}


def whole_lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Regroup chunks into blocks that end with a line. A line longer than a chunk is cut."""
    rest = b""
    for chunk in chunks:
        end = chunk.rfind(b"\n") + 1 or chunk.rfind(b"\r") + 1 or len(chunk)
        yield rest + chunk[:end]
        rest = chunk[end:]
    if rest:
        yield rest
