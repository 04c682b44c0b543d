"""Parse `ibnetdiscover`: its topology file and its ports report (`-p`)."""

from __future__ import annotations

import re
from collections.abc import Iterator

from seatrial.core.regex import regex
from seatrial.parsers.infiniband import failure
from seatrial.parsers.infiniband.topology import (
    SPEEDS,
    TWIN_PORT_COUNT,
    Link,
    Port,
    Topology,
    guid_of,
    kind_of,
    topology_of,
)

_HEX = r"[0-9a-fA-F]{1,16}"
_NODE = regex(rf'(?:Switch|Ca|Hca|Rt) (\d{{1,3}}) "([SHR])-({_HEX})"(?: ?# ?"(.*)"(.*))?')
_PLACE = rf"\[(\d{{1,3}})\](?:\[ext \d+\])? ?(?:\(({_HEX})\))?"
_CABLE = regex(rf'{_PLACE} ?"([SHR])-({_HEX})"{_PLACE}(?: ?#([^"]*)"(.*)"(.*))?')
_END = rf"(CA|SW|RT) (\d{{1,5}}) (\d{{1,3}}) (0x{_HEX})"
_REPORT = regex(rf"{_END} (\d{{1,2}}x|\?+) (\S+) (?:- {_END} \( '(.*)' - '(.*)' \)|'(.*)')")
_RATE = regex(r"\b(\d{1,2})x ?(\w+)")
_LID = regex(r"\blid (\d{1,5})")
_STARTS_LIKE_A_ROW = regex(r'\[\d|(?:CA|SW) \d+ \d+ 0x|(?:Switch|Ca) \d+ "')
_SIGNS = regex(
    rf'^[ \t]{{0,16}}(?:(?:Switch|Ca|Hca)\s+\d+\s+"[SH]-{_HEX}"|\[\d+\]\S{{0,30}}\s+"[SH]-{_HEX}"\['
    rf"|(?:CA|SW) +\d+ +\d+ +0x{_HEX} )",
    re.MULTILINE,
)
_MAX_LINE = 1000


def detect(text: str) -> int:
    return 90 if _SIGNS.search(text) else failure.detect("ibnetdiscover", text)


def parse(text: str) -> Topology:
    unreadable: list[str] = []
    rows = list(_rows(text, unreadable))
    if not rows:
        raise failure.parse_error(text, "it lists no port")
    return topology_of(rows, unreadable)


def _rows(text: str, unreadable: list[str]) -> Iterator[Link]:
    node: re.Match[str] | None = None
    for raw in text.splitlines():
        line = " ".join(raw[:_MAX_LINE].split())
        if found := _NODE.match(line):
            node = found
        elif found := _CABLE.match(line):
            yield _cable(node, found, line)
        elif found := _REPORT.match(line):
            yield _report_row(found, line)
        elif _STARTS_LIKE_A_ROW.match(line):
            unreadable.append(line)


def _cable(node: re.Match[str] | None, found: re.Match[str], line: str) -> Link:
    number, port_guid, peer_type, peer_guid, peer_number, peer_port_guid, near, peer_name, far = found.groups("")
    # Only an HCA's rows have a GUID after the port, so an excerpt without its header still tells the kind.
    ports, letter, guid, name, notes = node.groups("") if node else ("0", "H" if port_guid else "S", "", "", "")
    guid, peer_guid = port_guid or guid, peer_port_guid or peer_guid
    twin = int(ports) >= TWIN_PORT_COUNT
    port = Port(name, int(number), kind_of(name, letter), guid_of(guid) if guid else None, _lid(near + notes), twin)
    peer = Port(peer_name, int(peer_number), kind_of(peer_name, peer_type), guid_of(peer_guid), _lid(far))
    return _link(port, peer, far, line)


def _report_row(found: re.Match[str], line: str) -> Link:
    def end(group: int, name: str) -> Port:
        stated, lid, number, guid = found.groups()[group - 1 : group + 3]
        return Port(name, int(number), kind_of(name, stated), guid_of(guid), int(lid))

    if not found[7]:
        return Link(end(1, found[13]), line=line)
    return _link(end(1, found[11]), end(7, found[12]), f"{found[5]} {found[6]}", line)


def _link(port: Port, peer: Port, rate_text: str, line: str) -> Link:
    rate = _RATE.search(rate_text)
    lane_gbit_s = SPEEDS[rate[2]][0] if rate and rate[2] in SPEEDS else None
    return Link(port, peer, width_lanes=int(rate[1]) if rate else None, lane_gbit_s=lane_gbit_s, line=line)


def _lid(text: str) -> int | None:
    found = _LID.search(text)
    return int(found[1]) if found else None
