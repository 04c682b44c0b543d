"""What NCCL writes under NCCL_DEBUG, and what PyTorch adds when a collective fails."""

from __future__ import annotations

import re
from collections import Counter, defaultdict

from msgspec import Struct, field

from seatrial.core.errors import ParseError
from seatrial.core.regex import regex

LEVEL = regex(r"NCCL (INFO|WARN|TRACE) ")
_PROCESS = regex(r"(?<![\w.-])([\w.<>-]{1,255}):(\d{1,9}):\d{1,9} \[-?\d{1,4}\]")
_FRAMEWORK_ERROR = regex(
    r"Watchdog caught collective operation timeout|NCCL error(?: in)?:|NCCL Error \d|NCCL communicator was aborted"
    r"|nccl(?:System|Internal|Remote|UnhandledCuda)Error|ncclInvalid(?:Usage|Argument)|NCCL's watchdog got stuck"
    r"|is setting up NCCL communicator and retrieving ncclUniqueId|Got completion (?:from peer|with error)"
    r"|watchdog thread terminated with exception|Some NCCL operations have failed|WorkNCCL\(.{0,200}\) ran for \d"
    r"|CUDA error: (?:uncorrectable|Invalid access of peer GPU memory)|NCCL operation .{1,200} failed: "
)
_MESSAGE = regex(
    r"Using (?:internal )?[Nn]etwork (?P<network>\w[\w ]{0,40})"
    r"|NET/IB ?: Using (?P<devices>\[.*)"
    r"|NET/IB ?: Made virtual device \[(?P<index>\d{1,4})\] name=(?P<names>\S+)"
    r"|(?P<no_rdma>NET/IB ?: No device found|Failed to open libibverbs|NCCL_IB_DISABLE set by environment to 1)"
    r"|NET/OFI Selected [Pp]rovider is (?P<provider>\w{1,20})"
    r"|NET/\w+ ?: GPU Direct RDMA (?P<gpudirect>Enabled|Disabled for HCA)"
    r"|(?:NCCL|RCCL) version (?P<version>\d[\d.]{2,12})"
    r"|(?P<connected>Connected all rings|Launch mode)"
)
# An error is traced up through the files that return it. Healthy jobs trace some too, but never this far.
# Since 2.30 the function's name follows the line number.
_FAILED_CALL = regex(r"(?:group|enqueue)\.cc:\d{1,5}(?: \([^()]{1,200}\))? -> [1-6]\b")
_CHANNEL = regex(r" via (NET/[\w ]{1,40}|P2P|SHM|direct shared)(?:/(\d{1,4}))?")
_COMMUNICATOR = regex(r"\bcomm \S{1,20} rank (\d{1,9}) n[rR]anks (\d{1,9})\b(?: nNodes (\d{1,9}))?")
# A device is NAME:PORT, then its rail and plane where NCCL_IB_HCA gives them.
_DEVICE = regex(r"(?:\[(\d{1,4})\](?:=\{\[\d{1,4}\])?|, \[\d{1,4}\]) ?([\w.+-]{1,128}):\d{1,3}(?::-?\d{0,5}){0,2}/")
_ADAPTERS = regex(r"\(found (\d{1,4}) nics\)")
_QUOTED = ("network", "devices", "gpudirect", "provider", "no_rdma")
_NVLS_CHANNELS = regex(r"NCCL INFO .{0,120} (\d{1,4}) nvls channels.{0,120}")
# The source file comes between a warning's process and its level.
_PREFIX_CHARACTERS = 600


class Channel(Struct, frozen=True):
    """A connection to another rank."""

    #: "IB", "Socket" or a plugin's name; None within a host.
    network: str | None
    devices: tuple[str, ...]
    receives: bool
    gpudirect: bool
    line: str


class Process(Struct, frozen=True):
    host: str | None
    pid: int | None
    network: str | None
    #: The RDMA devices that NCCL was allowed to use, and found active.
    devices: tuple[str, ...]
    #: One of each distinct kind.
    channels: tuple[Channel, ...]
    #: Whether NCCL said that GPUDirect RDMA is available, where it said.
    gpudirect: bool | None
    #: Its ranks in the largest communicator of the log.
    ranks: tuple[int, ...]
    #: It began to set up a communicator, and the log does not show the end of that.
    unfinished: bool
    #: The lines behind `network`, `devices`, `gpudirect` and `provider`, and `no_rdma`: why it has no device.
    quotes: dict[str, str]
    #: What the Libfabric plugin sends through: efa, cxi, tcp ...
    provider: str | None = None
    #: How many adapters that plugin found.
    adapter_count: int | None = None

    @property
    def uses_tcp(self) -> bool:
        networks = (self.network, *(channel.network for channel in self.channels))
        return "Socket" in networks or (self.provider in ("tcp", "sockets") and self.network != "IB")


class Complaint(Struct, frozen=True):
    """A warning of NCCL's, or an error that the framework raised."""

    host: str | None
    message: str
    line: str


class NcclLog(Struct, frozen=True):
    versions: tuple[str, ...]
    #: The size of the largest communicator, in ranks and, where shown, in nodes.
    rank_count: int | None
    node_count: int | None
    #: Some rank finished setting up.
    ready: bool
    processes: tuple[Process, ...]
    complaints: tuple[Complaint, ...]

    @property
    def hosts(self) -> list[str]:
        return list(dict.fromkeys(process.host for process in self.processes if process.host))

    def absent_ranks(self, count: int) -> list[int]:
        """Those of `count` ranks that the log never shows."""
        return sorted(set(range(count)).difference(*(process.ranks for process in self.processes)))


class _ProcessBuilder(Struct):
    """One process, as far as the log has been read."""

    values: dict[str, str] = field(default_factory=dict)
    quotes: dict[str, str] = field(default_factory=dict)
    devices: dict[int, tuple[str, ...]] = field(default_factory=dict)
    channels: dict[tuple[str | None, int | None, bool, bool], str] = field(default_factory=dict)
    ranks: set[tuple[int, int]] = field(default_factory=set)
    node_count: int = 0
    setups: Counter[str] = field(default_factory=Counter)

    def read(self, message: str, line: str) -> None:
        if channel := _CHANNEL.search(message):
            network = channel[1][4:].strip() if channel[1].startswith("NET/") else None
            index = int(channel[2]) if channel[2] else None
            self.channels.setdefault((network, index, "[receive]" in message, "GDRDMA" in message), line)
        elif communicator := _COMMUNICATOR.search(message):
            self.ranks.add((int(communicator[1]), int(communicator[2])))
            self.node_count = max(self.node_count, int(communicator[3] or 0))
            self.setups.update(stage for stage in ("Init START", "Init COMPLETE") if stage in message)
        elif match := _MESSAGE.match(message):
            self._note(match, line)

    def _note(self, match: re.Match[str], line: str) -> None:
        name = match.lastgroup or ""
        if name == "names":
            self.devices[int(match["index"])] = tuple(match["names"].split("+"))
        elif name == "devices":
            index = 0
            for number, names in _DEVICE.findall(match["devices"]):
                index = int(number or index)
                self.devices[index] = (*(() if number else self.devices.get(index, ())), *names.split("+"))
        if self.values.get(name) != "Enabled":
            self.values[name], self.quotes[name] = match[name].strip(), line

    def build(self, host: str | None, pid: int | None, rank_count: int | None) -> Process:
        channels = tuple(
            Channel(network, self.devices.get(index, ()) if index is not None else (), receives, gpudirect, line)
            for (network, index, receives, gpudirect), line in self.channels.items()
        )
        # Versions before 2.6 never say which network they chose.
        networks = [self.values.get("network"), *(channel.network for channel in channels)]
        networks += ["IB" if self.devices else None, "Socket" if "no_rdma" in self.values else None]
        adapters = _ADAPTERS.search(self.quotes.get("provider", ""))
        return Process(
            host=host,
            pid=pid,
            network=next(filter(None, networks), None),
            devices=tuple(dict.fromkeys(name for names in self.devices.values() for name in names)),
            channels=channels,
            gpudirect=self.values["gpudirect"] == "Enabled" if "gpudirect" in self.values else None,
            ranks=tuple(sorted(rank for rank, count in self.ranks if count == rank_count)),
            unfinished=self.setups["Init START"] > self.setups["Init COMPLETE"],
            quotes={k: v for k, v in self.quotes.items() if k in _QUOTED},
            provider=self.values.get("provider"),
            adapter_count=int(adapters[1]) if adapters else None,
        )


def detect(text: str) -> int:
    return 90 if LEVEL.search(text) else 60 if _FRAMEWORK_ERROR.search(text) else 0


def parse(text: str) -> NcclLog:
    """The lines of several ranks may be mixed, with any launcher's prefix before them."""
    if not detect(text):
        raise ParseError("this is not NCCL's log")
    seen: dict[tuple[str | None, int | None], _ProcessBuilder] = defaultdict(_ProcessBuilder)
    complaints = []
    for line in _unwrapped(text):
        if level := LEVEL.search(line):
            who = _PROCESS.search(line, max(0, level.start() - _PREFIX_CHARACTERS), level.start())
            host, pid = (who[1], int(who[2])) if who else (None, None)
            message, quote = line[level.end() :][:2000], line[who.start() if who else 0 :][:600]
            seen[host, pid].read(message, quote)
            if level[1] == "WARN" or _FAILED_CALL.match(message):
                complaints.append(Complaint(host, message, quote))
        elif _FRAMEWORK_ERROR.search(line):
            complaints.append(Complaint(None, line[:2000], line[:600]))
    rank_count = max((count for one in seen.values() for _, count in one.ranks), default=None)
    return NcclLog(
        versions=tuple(sorted({one.values["version"] for one in seen.values() if "version" in one.values})),
        rank_count=rank_count,
        node_count=max((one.node_count for one in seen.values()), default=0) or None,
        ready=any(one.setups["Init COMPLETE"] or "connected" in one.values for one in seen.values()),
        processes=tuple(one.build(host, pid, rank_count) for (host, pid), one in seen.items()),
        complaints=tuple(complaints),
    )


def line_without_nvls(text: str) -> str | None:
    """The line that shows it, if no communicator has an NVLS channel. Versions before 2.17 do not say."""
    found = list(_NVLS_CHANNELS.finditer(text))
    return found[0][0] if found and not any(int(line[1]) for line in found) else None


def _unwrapped(text: str) -> list[str]:
    """Split into lines, and join an error's continuation lines to it: people wrap them, and PyTorch adds the cause."""
    lines: list[str] = []
    open_lines = 0
    for line in text.splitlines():
        starts_entry = LEVEL.search(line) or _FRAMEWORK_ERROR.search(line)
        is_continuation = (
            line[:1] in (" ", "\t") or "Last error:" in line or (lines and lines[-1].endswith("Last error:"))
        )
        if open_lines and is_continuation and not starts_entry:
            lines[-1] += f" {line.strip()}"
            open_lines -= 1
        else:
            lines.append(line.strip())
            open_lines = 3 if starts_entry and "NCCL INFO" not in line else 0
    return lines
