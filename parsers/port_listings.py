"""RDMA ports as `ibstat`, `ibstatus` and `ibv_devinfo` print them: blocks of `name: value`."""

from __future__ import annotations

import re
from collections.abc import Mapping

from msgspec import Struct

from seatrial.core.errors import ParseError
from seatrial.core.regex import regex
from seatrial.parsers import sysfs
from seatrial.parsers.sysfs.rdma import RdmaPort

_DEVICE = regex(r"(?:CA:? '|hca_id:\s*|Infiniband device ')([\w.-]+)'?(?: port (\d{1,3}) status:)?$")
_PORT = regex(r"Port (\d{1,3}):$|port:\s+(\d{1,3})$")
_UNREADABLE = regex(r"(?:stat of IB device|Failed to open device|Failed to query device props)(?: '([\w.-]+)')?")
_NO_DEVICE = regex(r"No IB devices found|Failed to get IB devices list|can't list IB device names")
_NUMBER = regex(r"\d{1,5}(?:\.\d{1,5})?")
_WIDTH = regex(r"\b(\d{1,2})X")
_STATES = {"active": "ACTIVE", "down": "DOWN", "init": "INIT", "initializing": "INIT", "armed": "ARMED"}
_LINK_LAYERS = {"infiniband": "InfiniBand", "ib": "InfiniBand", "ethernet": "Ethernet"}
_FIELD_ALIASES = {
    "ca type": "model",
    "vendor part id": "model",
    "fw ver": "firmware version",
    "sys image guid": "system image guid",
    "phys port cnt": "number of ports",
    "phys state": "physical state",
    "port lid": "base lid",
}
_IBSTAT_PORT_FIELDS = {"state", "physical state", "rate", "base lid", "sm lid", "link layer"}
_PORT_FIELDS = _IBSTAT_PORT_FIELDS | {"active mtu", "max mtu", "active width", "active speed"}


class Listing(Struct, frozen=True):
    ports: tuple[RdmaPort, ...]
    #: The tool's errors, as (the device if it names one, the line).
    errors: tuple[tuple[str | None, str], ...] = ()
    #: What the output lacks, if it is incomplete.
    gap: str | None = None


def detect_ibstat(text: str) -> int:
    if re.search(r"^[ \t]*(?:CA:? '[\w.-]+'|Infiniband device '[\w.-]+' port \d+ status:)[ \t]*$", text, re.M):
        return 95
    return 50 if re.search(r"stat of IB device|Physical state: (?:LinkUp|Polling|Disabled)", text) else 0


def detect_devinfo(text: str) -> int:
    if re.search(r"^[ \t]*hca_id:\s", text, re.M):
        return 96
    excerpt = r"state:\s+PORT_[A-Z]+ \(\d\)|No IB devices found|Failed to get IB devices list"
    return 50 if re.search(excerpt, text) else 0


def parse(text: str) -> Listing:
    device: dict[str, str] = {}
    devices, errors = [device], []
    blocks: list[tuple[dict[str, str], dict[str, str]]] = []
    for line in map(str.strip, text.splitlines()):
        name, _, value = line.partition(":")
        name = name.strip().lower().replace("_", " ")
        name = _FIELD_ALIASES.get(name, name)
        if header := _DEVICE.match(line):
            device = {"name": header[1]}
            devices.append(device)
            if header[2]:
                blocks.append((device, {"number": header[2]}))
        elif header := _PORT.match(line):
            blocks.append((device, {"number": header[1] or header[2]}))
        elif error := _UNREADABLE.search(line) or _NO_DEVICE.search(line):
            errors.append((error[1] if error.lastindex else None, line))
        elif name in _PORT_FIELDS:
            # After `grep`, only a field that comes again shows where the next port starts.
            if not blocks or blocks[-1][0] is not device or name in blocks[-1][1]:
                blocks.append((device, {"number": str(1 + sum(owner is device for owner, _ in blocks[-64:]))}))
            blocks[-1][1][name] = value.strip()
        else:
            device.setdefault(name, value.strip())
    ports = [port for place, block in enumerate(blocks, 1) if (port := _port(*block, place))]
    if not ports and not errors:
        raise ParseError("no port state found")
    missing = "a port shows no state" if len(ports) < len(blocks) else _missing_output(devices, blocks)
    return Listing(tuple(ports), tuple(errors), missing)


def _missing_output(devices: list[dict[str, str]], blocks: list[tuple[dict[str, str], dict[str, str]]]) -> str | None:
    last = devices[-1]
    shown = sum(owner is last for owner, _ in blocks)
    if "name" in last and shown < (sysfs.integer(last.get("number of ports")) or 1):
        return f"the text ends before the last port of {last['name']}"
    # Old versions of ibstat print no link layer, and end a port with its GUID.
    lacks_end = ("hardware version" in last and "port guid" not in last) or (blocks and "link layer" in blocks[0][1])
    if blocks and lacks_end and _link_layer(blocks[-1][1]) is None:
        return "the text ends inside its last port"
    return None


def _link_layer(port: Mapping[str, str]) -> str | None:
    return _LINK_LAYERS.get(port.get("link layer", "").lower())


def _port(device: Mapping[str, str], port: Mapping[str, str], place: int) -> RdmaPort | None:
    word = re.search(r"(?:port_)?([a-z]+)", port.get("state", "").lower())
    if not word or word[1] not in _STATES:
        return None
    name, model = device.get("name", f"port #{place}"), device.get("model")
    system_guid = _guid(device.get("system image guid"))
    width = _WIDTH.search(port.get("active width") or port.get("rate", ""))
    lane, mtu = _number(port.get("active speed")), _number(port.get("active mtu"))
    physical = re.search(r"[A-Za-z_]+", port.get("physical state", ""))
    # A name such as roceP2p1s0f1 tells the PCI device, where one adapter is two.
    function = re.fullmatch(r"((?:roce|ib)P?\d*p\d+s\d+)f\d", name)
    return RdmaPort(
        device=name,
        number=int(port["number"]) if "name" in device else 1,
        state=_STATES[word[1]],
        physical_state=physical[0] if physical else None,
        rate_gbit_s=lane * int(width[1]) if lane and width else _number(port.get("rate")),
        link_layer=_link_layer(port),
        lid=sysfs.integer(port.get("base lid"), 0),
        sm_lid=sysfs.integer(port.get("sm lid"), 0),
        firmware=device.get("firmware version") or None,
        board_id=device.get("board id") or None,
        guid=_guid(device.get("node guid")),
        model=f"MT{model}" if model and model.isdecimal() else model or None,
        card=function[1] if function else system_guid,
        system_guid=system_guid,
        width=int(width[1]) if width else None,
        active_mtu_bytes=int(mtu) if mtu else None,
        max_mtu_bytes=int(_number(port.get("max mtu")) or 0) or None,
    )


def _number(text: str | None) -> float | None:
    found = _NUMBER.match(text or "")
    return float(found[0]) if found else None


def _guid(text: str | None) -> str | None:
    """Format a GUID as sysfs does."""
    digits = (text or "").lower().removeprefix("0x").replace(":", "")
    return ":".join(re.findall("....", digits)) if len(digits) == 16 and digits.strip("0") else None
