"""Parse a cabling plan saved from a spreadsheet: one row per cable, with a device and a port for each end."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from seatrial.core.errors import UsageError
from seatrial.core.files import read_text
from seatrial.core.regex import regex
from seatrial.parsers.infiniband.topology import port_number

_MAX_BYTES = 32 * 2**20
_TITLE_ROWS = 30
_HEADER_HINT = "name them as in `from,from port,to,to port` or `host,hca,switch,port`"
_ROLES = {
    "other": {"rack", "row", "u", "ru", "cable", "length", "label", "serial", "sn", "type", "speed", "location"}
    | {"note", "notes", "comment", "comments", "model", "status", "lid", "ip", "vendor", "role"},
    "port": {"port", "interface", "intf", "cage"},
    "hca": {"hca", "nic", "adapter"},
    "node": {"device", "node", "name", "host", "hostname", "server", "switch", "leaf", "spine", "system", "end"}
    | {"from", "to", "source", "src", "destination", "dest", "dst", "target", "local", "remote", "peer", "a", "b", "z"},
}
_SYNONYMS = {"src": "source", "dest": "destination", "dst": "destination", "hostname": "host"}
_PORT = regex(r"(?:port|ib|swp|p)? ?([\d/]+)(?:[.,]0+)?", re.IGNORECASE)
_HCA = regex(r"((?:mlx|hca|ib|roce|hfi|qib)[\w-]*)(?:[/: ](\d))?", re.IGNORECASE)


class PlannedEnd(Struct, frozen=True):
    #: A switch, a host, or a host and its HCA; or a GUID.
    name: str
    number: int


class PlannedCable(Struct, frozen=True):
    a: PlannedEnd
    b: PlannedEnd
    #: File and line.
    place: str


def read_cabling_plan(path: Path) -> list[PlannedCable]:
    rows, columns = _table(read_text(path, _MAX_BYTES), path)
    cables, seen = [], dict[tuple[str, int], PlannedCable]()
    for line, cells in rows:
        place = f"{path}:{line}"
        texts = [[cells[index] if index < len(cells) else "" for index in end] for end in columns]
        # A comment has one cell; a spare port has one end; a printed sheet repeats its header.
        if sum(map(bool, cells)) < 2 or not all(map(any, texts)) or _columns(cells):
            continue
        cable = PlannedCable(_end(texts[0], place), _end(texts[1], place), place)
        ends = [(end.name.lower(), end.number) for end in (cable.a, cable.b)]
        earlier = [seen.get(end) for end in ends]
        if earlier[0] and earlier[0] is earlier[1]:
            continue
        for (name, number), other in zip(ends, earlier, strict=True):
            if other:
                raise UsageError(f"{place}: {name} port {number} already has another cable, at {other.place}")
        seen |= dict.fromkeys(ends, cable)
        cables.append(cable)
    if not cables:
        raise UsageError(f"{path}: it lists no cable")
    return cables


def _table(text: str, path: Path) -> tuple[list[tuple[int, list[str]]], Sequence[Sequence[int]]]:
    """Return the rows below the header and each end's columns, trying delimiters until one yields a header."""
    for delimiter in ",;\t|":
        rows = list(_rows(text, delimiter, path))
        for index, (_, cells) in enumerate(rows[:_TITLE_ROWS]):
            if len(cells) == 4 and all(_PORT.fullmatch(cell) or _HCA.fullmatch(cell) for cell in cells[1::2]):
                if index == 0:
                    return rows, [[0, 1], [2, 3]]
            elif columns := _columns(cells):
                return rows[index + 1 :], columns
    raise UsageError(f"{path}: no header names a device and a port for each end of a cable; {_HEADER_HINT}")


def _rows(text: str, delimiter: str, path: Path) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text.replace("\0", "")), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            # A spreadsheet keeps 17/1 from becoming a date by writing '17/1 or ="17/1".
            cells = [" ".join(cell.split()).removeprefix("=").strip("'\"") for cell in row]
            if any(cells) and not cells[0].startswith("# "):
                yield reader.line_num, cells
    except csv.Error as error:
        raise UsageError(f"{path}:{reader.line_num}: {error}") from None


def _columns(header: list[str]) -> list[list[int]] | None:
    """Return each end's column indexes: its device, then its HCA and port. None if this is not a header."""
    words = [
        {
            _SYNONYMS.get(word, word)
            for word in re.findall(r"[a-z]+|\d+", re.sub("([a-z])([A-Z])", r"\1 \2", cell).lower())
        }
        for cell in header
    ]
    roles = [next((role for role, known in _ROLES.items() if cell & known), None) for cell in words]
    ends = [[index] for index, role in enumerate(roles) if role == "node"]
    if len(ends) != 2 or any(len(word) > 1 and word.isdigit() for cell in words for word in cell):
        return None
    for index in (index for wanted in ("hca", "port") for index, role in enumerate(roles) if role == wanted):
        labels = words[index] | ({"host", "server", "node"} if words[index] & _ROLES["hca"] else set())
        # Prefer the end whose device column shares the most words, then one with no port yet, then the nearest.
        end = max(ends, key=lambda end: (len(labels & words[end[0]]), -len(end), end[0] < index, -abs(end[0] - index)))
        end.append(index)
    return ends if all(len(end) > 1 for end in ends) else None


def _end(cells: list[str], place: str) -> PlannedEnd:
    name, *rest = cells
    if not name or not any(rest):
        raise UsageError(f"{place}: {f'{name} has no port' if name else 'an end has a port and no device'}")
    number = 1
    for cell in filter(None, rest):
        port, hca = _PORT.fullmatch(cell), _HCA.fullmatch(cell)
        if port and (found := port_number(port[1])):
            number = found
        elif hca and not port:
            name, number = name if name.endswith(f" {hca[1]}") else f"{name} {hca[1]}", int(hca[2] or 1)
        else:
            raise UsageError(
                f"{place}: '{cell}' is not a port such as 33, 17/1 or mlx5_0. "
                "If the spreadsheet made a date of it, format that column as text and type it again"
            )
    return PlannedEnd(name, number)
