"""The one rule for what is usual among peers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from typing import Generic, TypeVar

from msgspec import Struct

T = TypeVar("T", bound=Hashable)


class Majority(Struct, Generic[T], frozen=True):
    value: T
    count: int
    total: int

    def __str__(self) -> str:
        return f"{self.count} of {self.total}"


def majority(values: Iterable[T] | Mapping[T, int], *, at_least: int = 2) -> Majority[T] | None:
    """The value that more than half have, from the values or their counts. A tie gives None, as does a lone value."""
    counts: Counter[T] = Counter(values)
    for value, count in counts.most_common(1):
        if count >= at_least and 2 * count > counts.total():
            return Majority(value, count, counts.total())
    return None
