"""`df`: space in blocks or with units, or inodes."""

from __future__ import annotations

import re

from msgspec import Struct

from seatrial.core.errors import ParseError
from seatrial.core.model import Part
from seatrial.core.regex import regex

_HEADER = regex(r"^Filesystem +(?:Type +)?(\w{1,8}-blocks|Size|Inodes) .*Mounted on *$", re.M)
_AMOUNT = r"(-?[\d.,]{1,24}[KMGTPE]?i?|-)"
_ROW = regex(rf"(?<!\S){_AMOUNT} +{_AMOUNT} +{_AMOUNT} +(?:(\d{{1,3}})%|-) +(/.*)")


class Usage(Struct, frozen=True):
    source: str
    mount_point: str
    #: KiB, or inodes; None where df printed other units.
    total: int | None
    available: int | None
    #: None where the file system has no fixed number, as for inodes on btrfs.
    used_percent: int | None
    line: str

    @property
    def part(self) -> Part:
        return Part(self.mount_point, self.mount_point, quote=self.line)


class Table(Struct, frozen=True):
    of_inodes: bool
    rows: tuple[Usage, ...]


def detect(text: str) -> int:
    return 90 if _HEADER.search(text) else 0


def parse(text: str) -> Table:
    header = _HEADER.search(text)
    if not header:
        raise ParseError("no df header found")
    is_exact = header[1] in ("1024-blocks", "1K-blocks", "Inodes")
    rows, above = [], ""
    for line in text[header.end() :].splitlines():
        if row := _ROW.search(line[:4096]):
            total, available = (int(n) if is_exact and n.isdecimal() else None for n in (row[1], row[3]))
            # Without -P, a long name has a line to itself.
            source = (line[: row.start()].strip() or above).partition(" ")[0]
            rows.append(
                Usage(source, row[5], total, available, int(row[4]) if row[4] else None, " ".join(line.split()))
            )
        above = line.strip()
    if not rows:
        raise ParseError("df lists no file system")
    return Table(header[1] == "Inodes", tuple(rows))
