"""Parse port counters from `ibqueryerrors` (errors, or traffic with `--counters`) and `perfquery`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from msgspec import Struct

from seatrial.core.regex import regex
from seatrial.core.structs import replace
from seatrial.parsers.infiniband import failure, iblinkinfo
from seatrial.parsers.infiniband.topology import Link, Port, guid_of, kind_of

ERROR_COUNTERS = frozenset(
    {"SymbolErrorCounter", "PortRcvErrors", "LinkErrorRecoveryCounter", "LocalLinkIntegrityErrors"}
    | {"ExcessiveBufferOverrunErrors", "LinkDownedCounter", "PortXmitDiscards"}
)
#: The names that releases before 1.5.8 print.
_OLD_NAMES = {
    "SymbolErrors": "SymbolErrorCounter",
    "LinkRecovers": "LinkErrorRecoveryCounter",
    "LinkDowned": "LinkDownedCounter",
    "RcvErrors": "PortRcvErrors",
    "RcvRemotePhysErrors": "PortRcvRemotePhysicalErrors",
    "RcvSwRelayErrors": "PortRcvSwitchRelayErrors",
    "XmtDiscards": "PortXmitDiscards",
    "XmtConstraintErrors": "PortXmitConstraintErrors",
    "RcvConstraintErrors": "PortRcvConstraintErrors",
    "LinkIntegrityErrors": "LocalLinkIntegrityErrors",
    "ExcBufOverrunErrors": "ExcessiveBufferOverrunErrors",
    "XmtWait": "PortXmitWait",
    "XmtData": "PortXmitData",
    "RcvData": "PortRcvData",
}
_GUID = r"0x[0-9a-fA-F]{1,16}"
_NODE = regex(rf'(Errors|Data Counters) for (?:({_GUID}) )?"(.*)"')
_PORT = regex(rf"GUID ({_GUID}) port (\d{{1,3}}|ALL):")
_COUNT = regex(r"\[(\w{1,64}) == (\d{1,20})[] ]")
_CHECKED = regex(r"(\d{1,9}) ports checked(?:, (\d{1,9}) (?:ports have|bad ports))?")
_FAILURES = regex(r"(\d{1,9}) PMA query failures")
_QUERY_SIGNS = regex(rf"GUID {_GUID} port (?:\d+|ALL): +\[|## Summary: \d+ nodes checked")
_PERFQUERY_HEADER = regex(r"# ?Port[\w ]{0,40}: Lid (\d{1,5}) port (\d{1,3})", re.IGNORECASE)
_PERFQUERY_ROW = regex(r"(\w{1,64})(?:\[\d+\])?:\.+ ?(\d{1,20})(?:\s.*)?")
_PERFQUERY_SIGNS = regex(
    r"^[ \t]{0,16}(?:PortSelect|Symbol[eE]rror\w{0,8}|LinkDowned\w{0,8}|Port(?:Xmit|Rcv)\w{1,24}):\.{2,}\d",
    re.MULTILINE,
)
#: perfquery prints these last, so a reading that has one is complete.
_LAST_ROWS = frozenset(["ExcessiveBufferOverrunErrors", "VL15Dropped", "PortXmitWait"])
_MAX_LINE = 4000


@dataclass(frozen=True)
class PortCounters:
    port: Port
    counts: Mapping[str, int]
    #: Only printed by `ibqueryerrors -r`.
    link: Link | None = None
    line: str = field(default="", compare=False)

    @property
    def lists_errors(self) -> bool:
        return not ERROR_COUNTERS.isdisjoint(self.counts)


class Counters(Struct, frozen=True):
    """`ibqueryerrors` omits zero counters, so only its summary proves that an unlisted port is clean."""

    ports: tuple[PortCounters, ...]
    ports_checked: int | None = None
    #: Ports that did not answer, or that the summary counts and the text lacks.
    ports_unread: int = 0
    #: The text stops before the tool's last line.
    is_cut_off: bool = False

    @property
    def covers_errors(self) -> bool:
        """Whether errors would appear here if there were any. They would not in a listing of traffic counters."""
        if any(row.lists_errors for row in self.ports):
            return True
        return bool(self.ports or self.ports_checked) and not any("PortXmitData" in row.counts for row in self.ports)


def canonical_name(counter: str) -> str:
    return _OLD_NAMES.get(counter, counter)


def detect_ibqueryerrors(text: str) -> int:
    return 95 if _QUERY_SIGNS.search(text) else failure.detect("ibqueryerrors", text)


def parse_ibqueryerrors(text: str) -> Counters:
    ports: list[PortCounters] = []
    sums: list[PortCounters] = []
    node = Port("", 0, "switch")
    # Rejoin rows that an email client wrapped.
    for raw in re.sub(r"\n[ \t]{0,16}(?=\[|==|\d{1,20}[] ]|\w{1,64} ==)", " ", text).splitlines():
        line = " ".join(raw[:_MAX_LINE].split())
        if found := _NODE.match(line):
            stated = None if found[1] != "Errors" else "switch" if found[2] else "ca"
            node = Port(found[3], 0, kind_of(found[3], stated))
        elif found := _PORT.search(line):
            counts = {canonical_name(name): int(count) for name, count in _COUNT.findall(line)}
            number = 255 if found[2] == "ALL" else int(found[2])
            row = PortCounters(replace(node, guid=guid_of(found[1]), number=number), counts, line=line)
            (sums if found[2] == "ALL" else ports).append(row)
        elif line.startswith("Link info:") and ports and (link := iblinkinfo.read_row(line)):
            ports[-1] = replace(ports[-1], link=replace(link, port=ports[-1].port))
    checked, failures = _CHECKED.search(text), _FAILURES.search(text)
    if not (ports or sums or checked):
        raise failure.parse_error(text, "it has neither a port's counters nor a summary")
    missing = max(0, int(checked[2] or 0) - len(ports)) if checked else 0
    detailed = {row.port.guid for row in ports}
    return Counters(
        ports=(*ports, *(row for row in sums if row.port.guid not in detailed)),
        ports_checked=int(checked[1]) if checked else None,
        ports_unread=missing + (int(failures[1]) if failures else 0),
        is_cut_off=not checked,
    )


def detect_perfquery(text: str) -> int:
    return 90 if _PERFQUERY_SIGNS.search(text) else failure.detect("perfquery", text)


def parse_perfquery(text: str) -> Counters:
    """Return one reading per header, in order. The same port may appear more than once."""
    readings: list[tuple[Port, dict[str, int]]] = []
    for line in text.splitlines():
        line = line[:_MAX_LINE].strip()
        if header := _PERFQUERY_HEADER.match(line):
            readings.append((Port(f"LID {header[1]}", int(header[2]), "switch", lid=int(header[1])), {}))
        elif row := _PERFQUERY_ROW.fullmatch(line):
            name = canonical_name(row[1])
            if not readings or (name in readings[-1][1] and not readings[-1][0].lid):
                readings.append((Port("the port", 1, "hca", lid=0), {}))
            readings[-1][1][name] = int(row[2])
    if not any(counts for _, counts in readings):
        raise failure.parse_error(text, "it has no counter")
    # Text without a PortSelect line was filtered by grep, not truncated.
    last = readings[-1][1]
    is_cut_off = not last or ("PortSelect" in last and not last.keys() & _LAST_ROWS)
    return Counters(tuple(PortCounters(port, counts) for port, counts in readings), is_cut_off=is_cut_off)
