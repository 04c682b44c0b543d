"""Formats text and numbers for display, and escapes control characters from hosts and users."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from itertools import groupby

from seatrial.core.regex import regex

# Control characters other than tab and newline, bidirectional overrides, and characters that XML forbids.
_UNPRINTABLE = regex("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def with_part(component: str, message: str) -> str:
    """Prefix the message with its component unless it mentions it. "GPU 1" counts for "GPU 1 (0000:33:00.0)"."""
    name = re.escape(component.partition(" (")[0])
    return message if re.search(rf"(?<!\w){name}(?!\w)", message) or not component else f"{component}: {message}"


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Lay rows out in columns, two spaces apart."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" + ("" if count == 1 else "s")


def names_of(checks: Iterable[str], most: int = 6) -> str:
    names = list(checks)
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def number(value: float) -> str:
    """Format integers in full, and other numbers to four significant digits."""
    return f"{value:.0f}" if value == int(value) or abs(value) >= 1000 else f"{value:.4g}"


def spans(numbers: Iterable[int]) -> str:
    """Format numbers as `1-3, 7`."""
    runs = ([n for _, n in run] for _, run in groupby(enumerate(sorted(set(numbers))), lambda at: at[1] - at[0]))
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def moment(timestamp: str) -> str:
    """Shorten an ISO 8601 UTC time to the minute."""
    return timestamp[:16].replace("T", " ")


def natural(name: str) -> list[str]:
    """Return a sort key that puts node9 before node10."""
    return [piece.zfill(20) if piece.isdigit() else piece for piece in re.split(r"(\d+)", name)]


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
