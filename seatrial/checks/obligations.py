"""What a host owes: parts that must be tested, so that their checks cannot be skipped as not applicable."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from fnmatch import fnmatchcase
from functools import cache

from msgspec import Struct

from seatrial.checks.sources import arguments_of
from seatrial.core.errors import NoVerdict
from seatrial.core.model import Finding

#: None if nothing is owed. A `Finding` if a part is missing. A `NoVerdict` if it is there, and went untested.
Unmet = Finding | NoVerdict | None
Rule = Callable[..., Unmet]


class Obligation(Struct, frozen=True):
    function: Rule
    #: Fixtures, as in a check. Only those that identify a host are sure to have been collected.
    arguments: Mapping[str, bool]
    #: Patterns of the ids of the checks that it holds to account.
    covers: tuple[str, ...]
    #: The check that reports the finding. The other checks are blocked by it.
    reported_by: str | None


OBLIGATIONS: dict[str, Obligation] = {}


def obligation(*, covers: Iterable[str], reported_by: str | None = None) -> Callable[[Rule], Rule]:
    """Declare a rule that is consulted whenever one of these checks is about to be skipped.

    Besides fixtures it may take `check_id`, and `skip`, the reason why the check would be skipped.
    """

    def declare(function: Rule) -> Rule:
        OBLIGATIONS[function.__name__] = Obligation(function, arguments_of(function), tuple(covers), reported_by)
        covering.cache_clear()
        return function

    return declare


@cache
def covering(check_id: str) -> list[Obligation]:
    def matches(pattern: str) -> bool:
        return fnmatchcase(check_id, pattern) if "*" in pattern else check_id == pattern  # fnmatch compiles a regex.

    return [each for each in OBLIGATIONS.values() if any(map(matches, each.covers))]
