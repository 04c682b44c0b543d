"""Parse `iblinkinfo`, in its block form and its line form (`-l`)."""

from __future__ import annotations

import re

from seatrial.core.regex import regex
from seatrial.core.structs import replace
from seatrial.parsers.infiniband import failure
from seatrial.parsers.infiniband.topology import SPEEDS, Link, NodeKind, Port, Topology, guid_of, kind_of, topology_of

_GUID = r"0x[0-9a-fA-F]{1,16}"
_PLACE = r"(?P<lid>\d{1,5}) (?P<number>\d{1,3}) ?\[[ \d]{0,4}\]"
_HEADER = regex(rf"(Switch|CA|Router):? (?:({_GUID}) ?)?(.{{0,200}}):")
_NEAR = regex(rf'(?:(?P<guid>{_GUID}) )?(?:"(?P<name>.{{0,200}})" )?{_PLACE} ?$')
_FAR = regex(rf'(?:(?P<guid>{_GUID}) )?{_PLACE} "(?P<name>.{{0,200}})"(?P<notes>.*)')
_STATE = regex(r"(?:(\d{1,2})X (.{0,40}) )?(\w+) ?/ ?([\w ?]+)")
_RATE = regex(r"(\d{1,3}(?:\.\d{1,6})?) Gbps")
_BEST_WIDTH = regex(r"Could be (\d{1,2})X")
_ROW = regex(r"\d ?\[[ \d]{0,4}\] +==\(")
_MAX_LINE = 1000
_MAX_HCA_PORTS = 2


def detect(text: str) -> int:
    return 90 if _ROW.search(text) else failure.detect("iblinkinfo", text)


def parse(text: str) -> Topology:
    rows: list[Link] = []
    unreadable = []
    header: Port | None = None
    stated: dict[str, NodeKind] = {}
    for raw in text.splitlines():
        line = " ".join(raw[:_MAX_LINE].split())
        if found := _HEADER.fullmatch(line):
            header = Port(found[3], 0, kind_of(found[3], found[1]), found[2] and guid_of(found[2]))
            stated[header.description] = header.kind
        elif "==(" in line:
            if row := read_row(line, header):
                rows.append(row)
            else:
                unreadable.append(line)
    if not rows:
        raise failure.parse_error(text, "it lists no port")
    return topology_of(_identified(rows, stated), unreadable)


def read_row(line: str, header: Port | None = None) -> Link | None:
    """Parse one port's line, with whitespace collapsed. In the block form, `header` supplies the node's name."""
    near_text, _, rest = line.partition("==(")
    state_text, arrow, far_text = (part.strip() for part in rest.partition("==>"))
    near, state, far = _NEAR.search(near_text), _STATE.match(state_text), _FAR.match(far_text)
    if not (near and state and arrow and (far or far_text.startswith(("[", '"Port not')))):
        return None
    # In grep's output the header above a row may be another node's.
    if header and (near["name"] is not None or bool(near["guid"]) == (header.kind == "switch")):
        header = None
    if header:
        port = replace(_port(near), description=header.description, kind=header.kind, guid=header.guid or _guid(near))
    else:
        port = _port(near) if near["guid"] else replace(_port(near), kind="switch")
    notes = far["notes"] if far else ""
    best_width = _BEST_WIDTH.search(notes)
    return Link(
        port=port,
        peer=_port(far) if far else None,
        state="Initialize" if state[3].startswith("Init") else state[3],
        physical_state=state[4].strip(),
        width_lanes=int(state[1]) if state[1] else None,
        lane_gbit_s=_lane_rate(state[2] or ""),
        best_width_lanes=int(best_width[1]) if best_width else None,
        best_lane_gbit_s=_lane_rate(notes),
        line=line,
    )


def _lane_rate(text: str) -> float | None:
    found = _RATE.search(text)
    return SPEEDS["FDR10"][0] if "FDR10" in text else float(found[1]) if found else None


def _guid(found: re.Match[str]) -> str | None:
    return guid_of(found["guid"]) if found["guid"] else None


def _port(found: re.Match[str]) -> Port:
    name, number = (found["name"] or "").strip(), int(found["number"])
    kind = "switch" if number > _MAX_HCA_PORTS else kind_of(name)
    return Port(name, number, kind, _guid(found), int(found["lid"]))


def _identified(rows: list[Link], stated: dict[str, NodeKind]) -> list[Link]:
    """Fill in each end's GUID and kind from other rows, since the block form omits them for the peer."""
    guids: dict[tuple[str, int | None], set[str]] = {}
    for row in rows:
        if row.port.guid:
            guids.setdefault((row.port.description, row.port.lid), set()).add(row.port.guid)
    # Without a subnet manager all LIDs are equal, so identify a peer by the row that points back.
    guid_by_link = {
        (r.port.description, r.port.number, r.peer.description, r.peer.number): r.port.guid for r in rows if r.peer
    }
    switches = {end.node for row in rows for end in row.ends if end.kind == "switch"}

    def completed(end: Port, other: Port | None) -> Port:
        candidates = guids.get((end.description, end.lid), set())
        guid = end.guid or (min(candidates) if len(candidates) == 1 else None)
        if other and not guid:
            guid = guid_by_link.get((end.description, end.number, other.description, other.number))
        kind = stated.get(end.description) or ("switch" if end.node in switches else end.kind)
        return end if (guid, kind) == (end.guid, end.kind) else replace(end, guid=guid, kind=kind)

    return [
        replace(row, port=completed(row.port, None), peer=row.peer and completed(row.peer, row.port)) for row in rows
    ]
