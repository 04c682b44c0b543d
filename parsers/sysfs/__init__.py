"""Many small files of /sys and /proc, read by one `grep`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache

from seatrial.core.errors import ParseError
from seatrial.core.regex import regex

# Read last, so that a host with none of the files can be told from a read that failed.
_LAST_FILE = "/proc/sys/kernel/ostype"
# The first colon ends the path, unless it is inside a folder that is named by a PCI address.
_FOLDER_REST = r"[0-9a-f]{2}(?::[0-9a-f]{2}\.[0-7])?/"
_LINE = regex(rf"(/[^:\n]*(?::{_FOLDER_REST}[^:\n]*)*):(?!{_FOLDER_REST})([^\r\n]*)")
#: Hosts of one model print many of their listings alike, and most lines of the others.
_CACHED_LISTINGS, _CACHED_LINES = 64, 16_384


def command(*globs: str) -> str:
    """A shell command that prints each line of these files after its path. Unreadable files are left out."""
    return f"grep -asH '' {' '.join(globs)} {_LAST_FILE}; :"


def under(folder: str, names: Iterable[str]) -> list[str]:
    """Globs for several files in one folder: POSIX sh has no braces."""
    return [f"{folder}/{name}" for name in names]


@lru_cache(_CACHED_LISTINGS)
def parse(text: str) -> Mapping[str, str]:
    """The text of each file, by its path."""
    lines: dict[str, list[str]] = defaultdict(list)
    for path, line in filter(None, map(_path_and_line, text.split("\n"))):
        lines[path].append(line)
    if lines.pop(_LAST_FILE, None) != ["Linux"]:
        raise ParseError("the listing of system files is incomplete")
    return {path: "\n".join(content).strip() for path, content in lines.items()}


@lru_cache(_CACHED_LINES)
def _path_and_line(listed: str) -> tuple[str, str] | None:
    found = _LINE.match(listed)
    return (found[1], found[2]) if found else None


@lru_cache(_CACHED_LISTINGS)
def folders(text: str, parent: str) -> Mapping[str, Mapping[str, str]]:
    """Parse a listing, and give the files of each folder in `parent`."""
    return by_folder(parse(text), parent)


def by_folder(files: Mapping[str, str], parent: str) -> dict[str, dict[str, str]]:
    """For each folder in `parent`, its files by their path inside it."""
    found: dict[str, dict[str, str]] = defaultdict(dict)
    prefix, length = parent + "/", len(parent) + 1
    for path, content in files.items():
        if path[:length] == prefix:
            folder, _, inside = path[length:].partition("/")
            if inside:
                found[folder][inside] = content
    return dict(found)


def integer(text: str | None, base: int = 10) -> int | None:
    """None where the file is missing or holds no number."""
    try:
        number = int(text, base) if text else None
    except ValueError:
        return None
    if number and number.bit_length() > 128:
        raise ParseError("a number is larger than any counter or register")
    return number


def uevent(text: str | None) -> dict[str, str]:
    return {key: value for key, _, value in (line.partition("=") for line in (text or "").splitlines())}
