"""Expands and folds host ranges such as `node[01-64]`, and handles passwords in addresses."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote

from seatrial.core.errors import UsageError
from seatrial.core.regex import regex

MAX_HOSTS = 100_000
#: Groups, clusters and waivers name the same hosts again.
MAX_MENTIONS = 5 * MAX_HOSTS
MAX_NAME_CHARACTERS = 512
MAX_RANGES = 8
MAX_DIGITS = 18

_RANGE = regex(r"\[([0-9,/-]+)\]")
_SPAN = regex(r"(\d+)(?:-(\d+)(?:/(\d+))?)?")
_NUMBER = regex(r"\d+")
_PLAIN_NAME = regex(r"[A-Za-z0-9_.-]+")
_WORD = regex(r"(?:[^,\s\[]+|\[[0-9,/-]*\]|\[)+")
_LOGIN = regex(r"([a-z][a-z-]*://)?([^:/?\[]*):(?!//)(.*)(@[^@]*)", re.DOTALL)
_QUERY = regex(r"\?(?:ssh_\w+|sudo\w*|\w*timeout\w*|controlpersist|\w*ssl|namespace|container|context|\w*config)=")


class HostBudget:
    """Limits the total number of hosts in one source, across all its lists and lines."""

    def __init__(self) -> None:
        self._names: set[str] = set()
        self._mentions = 0

    def expand(self, text: str) -> list[str]:
        """Return the distinct names in a list such as `a,ops@node[01,03]:22`, in order."""
        names: dict[str, None] = {}
        for word in _WORD.finditer(text):
            expanded = dict.fromkeys(self._expand_word(with_quoted_password(word[0])))
            self._names.update(expanded)
            if len(self._names) > MAX_HOSTS:
                raise UsageError(f"with {shown(word[0])}, there are more than {MAX_HOSTS} hosts in all")
            names |= expanded
        return list(names)

    def spend(self, mentions: int) -> None:
        self._mentions += mentions
        if self._mentions > MAX_MENTIONS:
            raise UsageError(f"hosts and groups are named more than {MAX_MENTIONS} times in all")

    def _expand_word(self, word: str) -> Iterator[str]:
        pieces = _RANGE.split(word, MAX_RANGES + 1)
        texts, ranges = pieces[::2], pieces[1::2]
        if len(ranges) > MAX_RANGES:
            raise UsageError(f"{shown(word)} has more than {MAX_RANGES} ranges")
        if sum(map(len, texts)) > MAX_NAME_CHARACTERS:
            raise UsageError(f"{shown(word)} is longer than {MAX_NAME_CHARACTERS} characters")
        # Count first, so that a huge range is refused before it is expanded.
        count = math.prod(_size(spans, word) for spans in ranges)
        if count > MAX_HOSTS:
            raise UsageError(f"{shown(word)} names more than {MAX_HOSTS} hosts")
        self.spend(count)
        for numbers in itertools.product(*(_numbers(spans, word) for spans in ranges)):
            yield "".join(map(str.__add__, texts, (*numbers, "")))


def expand(text: str) -> list[str]:
    """Return the distinct names in one list, in order."""
    return HostBudget().expand(text)


def _size(spans: str, word: str) -> int:
    size = 0
    for text in spans.split(","):
        if not (span := _SPAN.fullmatch(text)):
            raise UsageError(f"{shown(word)} has a bad range: write it as [01-04], [1,3] or [0-8/2]")
        if any(len(number) > MAX_DIGITS for number in span.groups("")):
            raise UsageError(f"{shown(word)} has a number of more than {MAX_DIGITS} digits")
        low, high, step = int(span[1]), int(span[2] or span[1]), int(span[3] or 1)
        if low > high or not step:
            raise UsageError(f"{shown(word)} has a bad range: {text} {'runs backwards' if step else 'has a step of 0'}")
        size += (high - low) // step + 1
    return size


def _numbers(spans: str, word: str) -> list[str]:
    from ClusterShell.RangeSet import RangeSet, RangeSetException

    try:
        return list(RangeSet(spans).striter())
    except RangeSetException as error:
        raise UsageError(f"{shown(word)} has a bad range: {str(error)[:100]}") from None


def _split_login(address: str) -> tuple[str, str, str, str] | None:
    """Return the scheme, user, password and the rest from `@` on, or None if there is no password."""
    if "@" not in address:
        return None
    query = _QUERY.search(address) if "://" in address else None
    end = query.start() if query else len(address)
    login = _LOGIN.fullmatch(address, 0, end)
    return (login[1] or "", login[2], login[3], login[4] + address[end:]) if login else None


def with_quoted_password(address: str) -> str:
    """Percent-encode the password, so that no part of it is read as a range, a path, or the host to connect to."""
    if not (login := _split_login(address)):
        return address
    scheme, user, password, rest = login
    return f"{scheme}{user.replace('@', '%40')}:{quote(password, safe='%', errors='replace')}{rest}"


def without_password(address: str) -> str:
    """Turn `user:password@host` into `user@host`."""
    login = _split_login(address)
    return login[0] + login[1] + login[3] if login else address


def password_in(address: str) -> str | None:
    login = _split_login(address)
    return login[2] if login else None


def without_passwords(hosts: str) -> str:
    """Remove the passwords from a list of hosts, and change nothing else."""
    return _WORD.sub(lambda word: without_password(word[0]), hosts)


def shown(address: str) -> str:
    """Shorten an address for an error message. Hide its password, even one truncated by a comma or a `#`."""
    text = re.sub(r"^((?:[a-z-]+://)?[\w.-]+:)(?!//|\d*$|\d+[/?]|[0-9A-Fa-f]*:)[^@]+$", r"\1***", address[:2000])
    text = without_password(address) if "@" in address else text
    return repr(text if len(text) <= 80 else f"{text[:77]}...")


def _can_fold(name: str) -> bool:
    """ClusterShell refuses huge numbers, and treats each number in a name as a dimension."""
    numbers = _NUMBER.findall(name)
    is_small = len(numbers) <= 2 * MAX_RANGES and all(len(number) <= MAX_DIGITS for number in numbers)
    return is_small and bool(_PLAIN_NAME.fullmatch(name))


def fold(names: Iterable[str]) -> str:
    """Return the shortest way to write these names, such as `node[03-09]`."""
    unique = list(dict.fromkeys(names))
    plain = [name for name in unique if _can_fold(name)]
    if len(plain) < 2:
        return ",".join(unique)
    from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet

    folded = str(NodeSet.fromlist(plain, resolver=RESOLVER_NOGROUP))
    return ",".join([folded, *(name for name in unique if not _can_fold(name))])
