"""Parse UFM's event log, one line at a time."""

from __future__ import annotations

import re
from datetime import datetime

from msgspec import Struct

from seatrial.core.errors import ParseError
from seatrial.core.regex import regex
from seatrial.parsers.infiniband.topology import Port, guid_of, kind_of, port_number

MAX_LINE = 4000
_HEAD = regex(
    r"(?:(\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d)(?:[.,](\d{1,6}))? +)?\[\d{1,12}\]\s{1,20}\[(\d{1,5})\]\s{1,20}"
    r"(INFO|MINOR|WARNING|CRITICAL|ERROR)\b",
    re.IGNORECASE,
)
_SYSLOG_TIME = regex(r"[A-Z][a-z]{2} +\d+ \d\d:|\d{4}-\d\d-\d\d")
_HEX = r"(?:0x)?[0-9a-fA-F]{16}"
_TYPE = "(Switch|Computer|Router|Gateway)"
_DEVICE = regex(rf"\[[^]/[]{{1,64}} / {_TYPE}: ?([^]]{{1,200}})\](?: ?\[dev_id: ({_HEX})\])?")
_PEER_INFO = regex(rf"Peer info:.{{0,64}}?{_TYPE}: ?(.{{1,200}})")
_PEER_PORT = regex(r"Peer Port (.{1,200}?) is considered")
_LINK_END = regex(rf"\({_TYPE}: ?(.{{1,200}}?)\) ?({_HEX}):(\d{{1,3}})")
_OLD_LINK_END = regex(rf"({_HEX}) \({_TYPE}: ?(.{{1,200}}?)\) ?: ?(\d{{1,3}})")
_BARE_LINK_END = regex(rf"(?:Source|Dest):? ({_HEX})_(\d{{1,3}})")
_NODE = regex(r"(\w{1,20}) \(([^()]{1,200})\) (?:node|switch|gateway|router) is ", re.IGNORECASE)
_SERIAL = regex(r"S/N:? ?(?!N/?A\b|None\b)([\w-]{3,40})")


class Event(Struct, frozen=True):
    #: In the UFM server's local time, with no zone.
    time: datetime | None
    code: int
    level: str
    line: str

    @property
    def ends(self) -> tuple[Port, ...]:
        """The ports that it names: none, one, or both ends of a link."""
        line = self.line
        if ends := _LINK_END.findall(line):
            return tuple(_link_end(*end) for end in ends[:2])
        if ends := _OLD_LINK_END.findall(line):
            return tuple(_link_end(kind, name, guid, number) for guid, kind, name, number in ends[:2])
        device, peer, peer_port = _DEVICE.search(line), _PEER_INFO.search(line), _PEER_PORT.search(line)
        found = [device and _device(device[1], device[2], device[3])]
        if peer:
            found.append(_device(peer[1], peer[2].rstrip(". "), None))
        elif peer_port:
            name, label = [*re.split(r" ?: ?| / |/", peer_port[1], maxsplit=1), ""][:2]
            found.append(_device("Switch" if port_number(label) else "Computer", f"{name} / {label}", None))
        bare = (Port("", int(number), "switch", guid_of(guid)) for guid, number in _BARE_LINK_END.findall(line))
        return tuple(filter(None, found)) or tuple(bare)

    @property
    def node(self) -> str | None:
        """The host or switch of an event about a node, which names no port."""
        found = _NODE.search(self.line) or _DEVICE.search(self.line)
        return found[2].partition(" / ")[0].strip() if found else None

    @property
    def cable_serial(self) -> str | None:
        found = _SERIAL.search(self.line)
        return found[1] if found else None


def detect(text: str) -> int:
    return 95 if _HEAD.search(text) else 0


def parse_line(line: str) -> Event | None:
    head = _HEAD.search(line, 0, 400)
    if not head:
        return None
    try:
        time = datetime.fromisoformat(f"{head[1]}.{head[2] or '':0<6}") if head[1] else None
    except ValueError:
        return None
    return Event(time, int(head[3]), head[4].upper(), line[head.start() : MAX_LINE].rstrip())


def parse(text: str) -> list[Event]:
    """Parse an excerpt, rejoining wrapped lines."""
    lines: list[str] = []
    for line in filter(None, map(str.strip, text.splitlines())):
        if not lines or _HEAD.search(line, 0, 400) or _SYSLOG_TIME.match(line) or len(lines[-1]) > MAX_LINE:
            lines.append(line)
        else:
            lines[-1] += f" {line}"
    events = list(filter(None, map(parse_line, lines)))
    if not events:
        raise ParseError("it has no UFM event")
    return events


def _link_end(stated: str, text: str, guid: str, number: str) -> Port:
    name, colon, label = text.rpartition(":")
    if not (colon and port_number(label)):
        name, label = text.partition(" (")[0], ""
    return Port(name, int(number), kind_of(name, stated), guid_of(guid), twin=label.count("/") == 2)


def _device(stated: str, text: str, guid: str | None) -> Port | None:
    """Parse `leaf01 / NA / 16`, `leaf01 / 1/17/1`, `node01 HCA-1 / 1` or `node01 / HCA-10`."""
    name, *places = (part.strip() for part in text.split(" / "))
    label = places[-1] if places else ""
    number, kind = port_number(label), kind_of(name, stated)
    if kind == "hca":
        hca = next((place.partition("/")[0] for place in places if place[:1].isalpha() and place != "NA"), "")
        return Port(f"{name} {hca}".strip(), number or 1, kind, guid and guid_of(guid))
    if number is None:
        return None
    return Port(name, number, kind, guid and guid_of(guid), twin=label.count("/") == 2)
