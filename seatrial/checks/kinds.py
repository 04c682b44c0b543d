"""The kinds of tool output that can be judged from a file or a paste."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, Generic, Literal, TypeVar

from msgspec import Struct

T = TypeVar("T")
Prefixes = Literal["none", "times", "all"]


class Kind(Struct, Generic[T], frozen=True):
    name: str
    #: How surely text is of this kind: 0 not at all, 50 by loose lines, 100 by a header that no other tool has.
    detect: Callable[[str], int]
    parse: Callable[[str], T]
    #: The fixtures that the parsed text supplies. Every check that needs only those is judged.
    provides: Callable[[T], Mapping[str, Any]] | None = None
    #: For what no host check judges: a load's output, or the text being cut off. It calls the checks' own rules.
    #: It takes the parsed text, the findings, and then any fixtures by name. If the text is sound but a measurement has
    #: no limit to compare with, it raises `Unsupported`: the text passes, with that note.
    judge: Callable[..., None] | None = None
    #: What its parser reads for itself before a line. For the others, that is taken off and each host is judged alone.
    own_prefixes: Prefixes = "none"


KINDS: dict[str, Kind[Any]] = {}


def kind(
    name: str,
    *,
    detect: Callable[[str], int],
    parse: Callable[[str], T],
    provides: Callable[[T], Mapping[str, Any]] | None = None,
    judge: Callable[..., None] | None = None,
    own_prefixes: Prefixes = "none",
) -> None:
    KINDS[name] = Kind(name, detect, parse, provides, judge, own_prefixes)
