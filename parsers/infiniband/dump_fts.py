"""Parse unicast forwarding tables from `dump_fts` (with or without `-n`) or `ibroute`."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass

from seatrial.core.errors import ParseError
from seatrial.core.regex import regex
from seatrial.parsers.infiniband.topology import guid_of

NO_ROUTE = 255
_SWITCH = regex(r"Unicast lids \[[^]\n]{1,40}\] of switch [^\n]{0,400}?guid (0x[0-9a-f]{1,16}) \(")
_ENTRY = regex(r"^[ \t]{0,16}0x([0-9a-f]{4}) +([01]\d\d|2[0-4]\d|25[0-5])\b", re.MULTILINE)
_DESTINATION = regex(r"0x([0-9a-f]{4}) +\d{3} +: \(Channel Adapter portguid (0x[0-9a-f]{1,16}): '(.{0,200})'\)")
_END = regex(r"\n[ \t]{0,16}(\d{1,5}) (?:valid )?lids dumped")


@dataclass(frozen=True)
class ForwardingTables:
    #: For each switch GUID, the output port indexed by destination LID.
    out_ports: Mapping[str, bytes]
    #: The base LID of each HCA, by GUID and by description, where the tables name destinations.
    lids: Mapping[str, int]

    @property
    def sha256(self) -> str:
        return hashlib.sha256(
            b"".join(guid.encode() + self.out_ports[guid] for guid in sorted(self.out_ports))
        ).hexdigest()


def parse(text: str) -> ForwardingTables:
    headers = list(_SWITCH.finditer(text))
    if not headers:
        raise ParseError("it has no table that starts with 'Unicast lids'")
    out_ports: dict[str, bytes] = {}
    lids: dict[str, int] = {}
    most_entries = 0
    for header, end in zip(headers, [*(other.start() for other in headers[1:]), len(text)], strict=True):
        entries, count = _ENTRY.findall(text, header.end(), end), _END.search(text, header.end(), end)
        if not count or len(entries) < int(count[1]):
            raise ParseError(f"the table of switch {header[1]} is cut off")
        ports = {int(lid, 16): int(port) for lid, port in entries}
        out_ports[guid_of(header[1])] = bytes(ports.get(lid, NO_ROUTE) for lid in range(max(ports, default=0) + 1))
        if len(entries) > most_entries:
            most_entries = len(entries)
            for lid, guid, description in _DESTINATION.findall(text, header.end(), end):
                lids.setdefault(guid_of(guid), int(lid, 16))
                lids.setdefault(description, int(lid, 16))
    return ForwardingTables(out_ports, lids)
