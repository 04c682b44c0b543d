"""Matches kernel lines against the tables of known and harmless messages."""

from __future__ import annotations

import copy
import re
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from msgspec import Struct

from seatrial.core.long_text import Vocabulary, shape_of
from seatrial.core.regex import regex
from seatrial.core.structs import replace
from seatrial.parsers import tables


class Patterns:
    """Plain text with `*` for any text, matched against a shape. There is no backtracking."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self.texts = list(patterns)
        pieces = [shape_of(pattern).split("*") for pattern in self.texts]
        self._patterns = [(max(parts, key=len), parts, index) for index, parts in enumerate(pieces)]

    def possible_in(self, vocabulary: Vocabulary | None) -> Patterns:
        """Those that can occur in a text of only these words. They keep their indices."""
        if vocabulary is None:
            return self
        narrowed = copy.copy(self)
        narrowed._patterns = [pattern for pattern in self._patterns if vocabulary.allows(*pattern[1])]
        return narrowed

    def occur_in(self, shape: str) -> bool:
        return bool(self._patterns) and self.first_in(shape) is not None

    def first_in(self, shape: str) -> int | None:
        """The index of the first pattern that occurs in the shape."""
        for word, pieces, index in self._patterns:
            if word in shape and _contains_in_order(shape, pieces):
                return index
        return None


def _contains_in_order(shape: str, pieces: list[str]) -> bool:
    start = 0
    for piece in pieces:
        found = shape.find(piece, start)
        if found < 0:
            return False
        start = found + len(piece)
    return True


class MessageType(Struct, frozen=True, eq=False):
    #: The section of the table, such as `pcie`.
    subject: str
    #: The kind of part, such as `disk`.
    part_name: str
    part: re.Pattern[str] | None
    part_above: bool
    #: The line continues the previous report, and is about that report's part.
    continues: bool
    only: re.Pattern[str] | None
    unless: re.Pattern[str] | None
    #: No later line continues this one.
    standalone: bool
    #: The name of the event. None for a harmless line that a later pattern would otherwise match.
    event: str | None
    #: Used instead if the disk is a network volume.
    on_network_disk: MessageType | None = None

    def applies_to(self, line: str) -> bool:
        return (not self.only or bool(self.only.search(line))) and not (self.unless and self.unless.search(line))


#: A line's effect on each message type: it is a `match`, cancels earlier ones (`cleared_by`), explains those
#: that follow it (`excused_by`), or says what kind of disk a name stands for (`names_disk`).
Meaning = tuple[tuple[MessageType, str], ...]


def _message_type(subject: str, section: Mapping[str, Any], row: Mapping[str, Any]) -> MessageType:
    def pattern(text: str | None) -> re.Pattern[str] | None:
        return regex(text) if text else None

    return MessageType(
        subject=subject,
        part_name=row.get("name", section["name"]),
        part=pattern(row.get("part", section.get("part"))),
        part_above=row.get("part_above", False),
        continues=row.get("continues", False),
        only=pattern(row.get("only")),
        unless=pattern(row.get("unless")),
        standalone=row.get("standalone", False),
        event=row.get("event"),
    )


@cache
def _message_table() -> tuple[Patterns, list[Meaning]]:
    meanings: dict[str, Meaning] = {}
    for subject, section in tables.document("kernel_messages.yaml").items():
        substitute = (
            _message_type(subject, section, section["on_network_disk"]) if "on_network_disk" in section else None
        )
        for row in section["messages"]:
            message_type = replace(_message_type(subject, section, row), on_network_disk=substitute)
            for effect in ("match", "cleared_by", "excused_by", "names_disk"):
                for pattern in row.get(effect, ()):
                    meanings[pattern] = (*meanings.get(pattern, ()), (message_type, effect))
    return Patterns(meanings), list(meanings.values())


def known() -> Patterns:
    return _message_table()[0]


def meaning_of(shape: str, among: Patterns | None = None) -> Meaning | None:
    patterns, meanings = _message_table()
    index = (among or patterns).first_in(shape)
    return None if index is None else meanings[index]


@cache
def benign() -> Patterns:
    return Patterns(tables.rows("kernel_benign.txt"))
