"""Read and write the three list files that describe a fabric: ib_server.list, ib_switch.list and ib_switch.link."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from seatrial.core.errors import UsageError
from seatrial.core.files import read_text
from seatrial.core.regex import regex
from seatrial.parsers.infiniband.topology import Link, Port, Topology, guid_of, topology_of

NAMES = SERVERS, SWITCHES, LINKS = "ib_server.list", "ib_switch.list", "ib_switch.link"
_COLUMNS = {SERVERS: "GUID host hca", SWITCHES: "GUID name", LINKS: "GUID1 GUID2 port1 port2"}
_SEPARATOR = regex(r"[\s,;]+")
_NO_HCA = "-"


def read_lists(folder: Path) -> Topology:
    nodes: dict[str, Port] = {}
    for name in (SERVERS, SWITCHES):
        for place, (guid, *words) in _rows(folder / name):
            description = " ".join(words).removesuffix(f" {_NO_HCA}")
            node = Port(description, 0, "hca" if name == SERVERS else "switch", _guid(guid, place))
            if nodes.setdefault(node.node, node) != node:
                raise UsageError(f"{place}: {guid} is already listed, as {nodes[node.node].description}")
    peers: dict[Port, Port] = {}
    for place, words in _rows(folder / LINKS):
        a, b = (_port(nodes, guid, number, place) for guid, number in zip(words[:2], words[2:4], strict=True))
        for near, far in ((a, b), (b, a)):
            if peers.setdefault(near, far) != far:
                raise UsageError(f"{place}: {near} already has another cable, to {peers[near]}")
    if not peers:
        raise UsageError(f"{folder / LINKS}: it lists no link")
    return topology_of(Link(near, far) for near, far in peers.items())


def list_texts(topology: Topology) -> dict[str, str]:
    nodes = sorted({end.node: end for cable in topology.cables for end in cable}.values(), key=lambda node: node.name)
    if nameless := next((node for node in nodes if not node.guid), None):
        raise UsageError(f"the list files need GUIDs, and the listing has none for {nameless.name}")
    servers = (node for node in nodes if node.kind == "hca")
    rows = {
        SERVERS: [f"{n.guid} {n.description if ' ' in n.description else f'{n.name} {_NO_HCA}'}" for n in servers],
        SWITCHES: [f"{node.guid} {node.name}" for node in nodes if node.kind == "switch"],
        LINKS: [f"{a.guid} {b.guid} {a.number} {b.number}" for a, b in topology.cables],
    }
    return {name: "".join(f"{line}\n" for line in lines) for name, lines in rows.items()}


def _rows(path: Path) -> Iterator[tuple[str, list[str]]]:
    columns = _COLUMNS[path.name]
    for number, line in enumerate(read_text(path).splitlines(), 1):
        words = [word for word in _SEPARATOR.split(line.partition("#")[0].replace('"', "")) if word]
        if not words or words[0].upper().startswith("GUID"):
            continue
        if len(words) < len(columns.split()):
            raise UsageError(f"{path}:{number}: expected `{columns}`, but found `{line.strip()[:80]}`")
        yield f"{path}:{number}", words


def _guid(text: str, place: str) -> str:
    try:
        return guid_of(re.sub("^[SHsh]-", "", text))
    except ValueError as error:
        raise UsageError(f"{place}: {error}") from None


def _port(nodes: dict[str, Port], guid: str, number: str, place: str) -> Port:
    node = nodes.get(_guid(guid, place))
    if node is None:
        raise UsageError(f"{place}: {guid} is in neither {SERVERS} nor {SWITCHES}")
    if not (re.fullmatch("[0-9]{1,3}", number) and 0 < int(number) < 255):
        raise UsageError(f"{place}: '{number}' is not a port number from 1 to 254")
    return node.numbered(int(number))
