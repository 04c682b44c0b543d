"""The PCI Vital Product Data (VPD) of RDMA adapters, which holds what is printed on a card's label."""

from __future__ import annotations

import re

from msgspec import Struct

from seatrial.core.errors import ParseError

COMMAND = """for card in /sys/class/infiniband/*; do [ -r "$card/device/vpd" ] || continue
echo "== ${card##*/}"; od -An -v -tx1 -N 1024 "$card/device/vpd" 2>/dev/null; done; :"""
# Each resource is a tag, a 16-bit length and its data. The read-only one holds a keyword, a length and a value each.
_NAME, _READ_ONLY = 0x82, 0x90


class Vpd(Struct, frozen=True):
    part_number: str | None
    serial: str | None


def parse(text: str) -> dict[str, Vpd]:
    """By RDMA device."""
    _, *pieces = re.split(r"^== (\S+)\n", text, flags=re.MULTILINE)
    try:
        dumps = {device: bytes.fromhex(dump) for device, dump in zip(pieces[::2], pieces[1::2], strict=True)}
    except ValueError:
        raise ParseError("the adapters' VPD is not in hexadecimal") from None
    keywords = {device: _keywords(dump) for device, dump in dumps.items()}
    return {device: Vpd(own.get(b"PN") or None, own.get(b"SN") or None) for device, own in keywords.items()}


def _keywords(data: bytes) -> dict[bytes, str]:
    if data[:1] == bytes([_NAME]):
        data = data[3 + int.from_bytes(data[1:3], "little") :]
    if data[:1] != bytes([_READ_ONLY]):
        return {}
    fields, found = data[3 : 3 + int.from_bytes(data[1:3], "little")], {}
    while len(fields) >= 3 and len(fields) >= (end := 3 + fields[2]):
        found[fields[:2]] = fields[3:end].decode("ascii", "replace").strip(" \0")
        fields = fields[end:]
    return found
