"""IMEX, which shares GPU memory between the trays of a rack: `nvidia-imex-ctl -N`, and a host's set-up."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping

from msgspec import Struct, field

from seatrial.core.errors import ParseError
from seatrial.core.regex import regex

CHANNELS = "/dev/nvidia-caps-imex-channels"
# A host may have 2,048 channels. Slurm's controller is asked only where its answer matters.
SETUP_COMMAND = f"""channel=
for node in {CHANNELS}/channel*; do
if [ -r "$node" ]; then channel="usable $node"; break; elif [ -e "$node" ]; then channel="denied $node"; fi; done
echo "$channel"
for link in /etc/systemd/system/*.wants/nvidia-imex.service; do [ -L "$link" ] && echo enabled; done
if [ -d /etc/nvidia-imex ]; then
    sed -n 's/^[[:space:]]*\\([^#[:space:]][^#[:space:]]*\\).*/node \\1/p' /etc/nvidia-imex/nodes_config.cfg 2>/dev/null
    echo
    case $channel in usable*) ;; *) timeout 5 scontrol show config 2>/dev/null | grep '^SwitchType' ;; esac
fi
echo end"""
# The command service is off by default, so a failure is no fault. It can wait long for a tray that is down.
STATUS_COMMAND = "if grep -qsx nvidia-imex /proc/[0-9]*/comm; then timeout 12 nvidia-imex-ctl -N 2>&1 </dev/null; fi; :"

_NODE = regex(
    r"\bNode #(\d{1,4})\s+([-*])\s+([\w.:%-]{1,255})[\s*]+-\s+\*?([A-Z][A-Z_ ]{0,40}[A-Z])\*?"
    r"(?:\s+-\s+Version:[ \t]*\*?([\w.]{0,40})\*?)?(?:\s+-\s+Hostname:[ \t]*(\S{0,255}))?"
)
_MATRIX = regex(r"Nodes From\\+To((?:\s+\d{1,4})+)")
_ROW = regex(r"\s*(\d{1,4})((?:\s+\*?(?:[A-Z]|![A-Z]!)\*?)+)\s*")
_STATE = regex(r"Domain State:\s*\*?(\w{1,20})")
_JSON = regex(r'\s*\{(?=.*"nodes"\s*:\s*\{)(?=.*"connections"\s*:)(?=.*"host"\s*:)', re.DOTALL)
#: The matrix's letters, as the JSON spells them.
_CONNECTIONS = {
    "C": "CONNECTED",
    "I": "INVALID",
    "N": "NEVER_CONNECTED",
    "R": "RECOVERING",
    "D": "DISCONNECTED",
    "A": "AUTHENTICATING",
    "!V!": "VERSION_MISMATCH",
    "!M!": "MAP_MISMATCH",
    "!A!": "AUTHENTICATION_ERROR",
}


class ImexNode(Struct, frozen=True):
    number: int
    #: As nodes_config.cfg has it: an address or a name.
    address: str
    #: READY, UNAVAILABLE, WAITING_FOR_RECOVERY ...
    status: str
    version: str | None = None
    hostname: str | None = None
    #: Whether the command ran on this node. Older versions do not say.
    is_local: bool = False
    #: The state of its connection to each node, by number. Empty if its row is missing.
    connections: Mapping[int, str] = field(default_factory=dict)
    line: str = ""

    @property
    def is_ready(self) -> bool:
        return self.status == "READY"


class ImexDomain(Struct, frozen=True):
    nodes: tuple[ImexNode, ...]
    #: UP, DEGRADED or DOWN. None if the output ends early.
    state: str | None


class ImexSetup(Struct, frozen=True):
    #: The first channel that this user can open, and one that exists but cannot be opened.
    channel: str | None
    denied_channel: str | None
    #: Whether systemd starts the daemon at boot.
    is_enabled: bool
    #: The entries of nodes_config.cfg, in order.
    nodes: tuple[str, ...]
    #: Whether Slurm's switch/nvidia_imex plugin makes a channel for each job.
    slurm_makes_channels: bool


def detect(text: str) -> int:
    if _JSON.match(text[:20_000]) or _MATRIX.search(text) or ("Domain State:" in text and _NODE.search(text)):
        return 100
    return 80 if any(found[5] is not None for found in _NODE.finditer(text)) else 0


def parse(text: str) -> ImexDomain:
    """Read -N, with or without -H and -j. Of the snapshots that -n prints, the last counts."""
    if not detect(text):
        raise ParseError("this is not the output of nvidia-imex-ctl -N")
    if _JSON.match(text[:20_000]):
        return _from_json(text)
    listed: dict[int, re.Match[str]] = {}
    rows: dict[int, dict[int, str]] = {}
    columns: list[int] = []
    state = None
    for line in text.splitlines():
        if node := _NODE.search(line):
            if columns or state:
                listed, rows, columns, state = {}, {}, [], None
            listed[int(node[1])] = node
        elif header := _MATRIX.search(line):
            columns = [int(number) for number in header[1].split()]
        elif columns and (row := _ROW.fullmatch(line)):
            cells = [_CONNECTIONS.get(cell, cell) for cell in row[2].replace("*", " ").split()]
            rows[int(row[1])] = dict(zip(columns, cells, strict=False))
        elif found := _STATE.search(line):
            state = found[1]
    nodes = (
        ImexNode(n, m[3], m[4], m[5] or None, m[6] or None, m[2] == "*", rows.get(n, {}), " ".join(m[0].split()))
        for n, m in listed.items()
    )
    return ImexDomain(tuple(nodes), state)


def _from_json(text: str) -> ImexDomain:
    try:
        report = json.loads(text)
        nodes = [
            ImexNode(
                number=int(number),
                address=str(node["host"]),
                status=str(node["status"]),
                version=str(node.get("version") or "") or None,
                hostname=str(node.get("hostName") or "") or None,
                connections={int(peer): str(link["status"]) for peer, link in node["connections"].items()},
                line=f"Node #{number} - {node['host']} - {node['status']}",
            )
            for number, node in report["nodes"].items()
        ]
        return ImexDomain(tuple(sorted(nodes, key=lambda node: node.number)), str(report["status"]))
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        raise ParseError("the JSON of nvidia-imex-ctl is truncated or corrupt") from None


def parse_setup(text: str) -> ImexSetup:
    lines = [words for line in text.splitlines() if (words := line.split())]
    if lines[-1:] != [["end"]]:
        raise ParseError("the listing of IMEX's set-up is incomplete")
    values = {words[0]: words[-1] for words in lines}
    return ImexSetup(
        channel=values.get("usable"),
        denied_channel=values.get("denied"),
        is_enabled="enabled" in values,
        nodes=tuple(words[-1] for words in lines if words[0] == "node"),
        slurm_makes_channels=values.get("SwitchType") == "switch/nvidia_imex",
    )
