"""dockerd's log, as `journalctl`, `systemctl status` or dockerd itself prints it.

What a corrupt buildkit database makes dockerd print depends on its version, and on the file:

- 28 and later: `error initializing buildkit: error creating buildkit instance: invalid database`.
- Up to 27, after `Daemon has completed initialization`: `failed to open database file PATH: invalid database`, or for
  containerdmeta.db and history.db only `invalid database`. The daemon's other databases add `failed to start daemon`.
- Any version, for damage past the file's header: a Go panic or memory fault in bbolt.
"""

from __future__ import annotations

import itertools
import re
from typing import ClassVar, Literal

from msgspec import Struct, field

from seatrial.core.errors import ParseError
from seatrial.core.regex import regex
from seatrial.core.structs import replace
from seatrial.parsers import docker, journal_lines
from seatrial.parsers.docker import State, Unit
from seatrial.parsers.journal_lines import Line

Database = Literal["buildkit", "network", "volumes"]

_SIGNATURE = regex(
    r"\bdockerd(?:\[\d+\])?: |\bdocker\.service\b|Docker Application Container Engine|error initializing buildkit"
    r"|failed to start daemon|Error starting daemon|(?:to|configure) the Docker daemon|Daemon has completed init"
    r"|API listen on |Loading containers: |github\.com/(?:docker/docker|moby/moby)/|/engine/vendor/"
    r"|ExecStart=/usr/s?bin/dockerd|Error response from daemon: |libcontainerd: "
    r"|failed to open database file (?!/var/lib/buildkit/)/[^:\n]{1,200}/buildkit/",
    re.IGNORECASE,
)
_KERNEL = regex(r" kernel: |^\[ *\d+\.\d+\] (?!\S+ \S+\[\d+\]: )", re.MULTILINE)
_UNIT_STATE = regex(r"\bActive: (\w+)(?: \(([\w-]+))?.*")
_UNIT = r"(?:(?:snap\.docker\.dockerd|docker)\.service|Docker App|Service for snap application docker\.dockerd)"

# An entry of dockerd's logger: as text, as JSON, or on a terminal. It prints the error that it exits with bare.
_LOG_ENTRY = regex(r'\btime="|(?<![\w-])level=|^\{"|\b(?:TRAC|DEBU|INFO|WARN|ERRO|FATA|PANI)\[')
_FATAL_ENTRY = regex(r'level=(?:fatal|panic) |"level":"(?:fatal|panic)"|\b(?:FATA|PANI)\[')
_ENTRY_TEXT = regex(r'(?:msg=|"msg":)"?(.*)|\] (.*)')
_ENTRY_TIME = regex(r'\btime="(\d{4}-[\d:.T-]{15,})')
# bbolt's errors for a damaged file.
_DAMAGE = r"invalid database|checksum error|version mismatch|file size too small"
_FATAL = regex(
    r"(?:(?i:failed to start daemon|Error starting daemon|error initializing buildkit|failed to load listeners"
    r"|unable to configure the Docker daemon)|failed to open database file |(?<![\w/.])panic: |\bfatal error: "
    rf"|^(?:{_DAMAGE})(?: \d+)?$).*"
)
_BEGINS = regex(rf'\bStarting {_UNIT}|(?:msg="|"msg":"|\] )Starting up\b')
_READY = regex(rf"API listen on |\bStarted {_UNIT}")
_STOPPED = regex(rf"Daemon shutdown complete(?!.*error[=\"])|\bStopped {_UNIT}")
_FAILED = regex(
    rf"[Ff]ailed (?:to start|for) {_UNIT}|Cannot connect to the Docker daemon"
    rf"|{_UNIT}(?:: Failed with|: Start request repeated|: Scheduled restart| failed| entered failed)"
    rf"|{_UNIT}: [Mm]ain process exited.{{0,40}}(?:FAILURE|INVALIDARGUMENT)|Main PID: \d+ \(code=exited, status=[1-9]"
)
_EXITED = regex(r"[Mm]ain process exited|Failed with result '(?:exit-code|signal|core-dump|timeout|oom-kill)")
# The end of a Go stack dump, whose first lines are missing.
_STACK_LINE = regex(r"\.go:\d+ \+0x|^goroutine \d+ |^created by |^r(?:ip|flags) +0x")
_GPUS_REFUSED = regex(
    r"could not select device driver.*|(?i:unknown (?:or invalid )?runtime (?:name:|specified) nvidia)"
    r"|nvidia-container-cli: [\w ]{1,30}error.*|unresolvable CDI devices.*"
)
# Matched without spaces, because a terminal may have wrapped the line anywhere.
_DAMAGED = regex(_DAMAGE.replace(" ", "") + "|corrupt|freelist|unexpectedeof")
_OWNERS: dict[Database, re.Pattern[str]] = {
    "network": regex(r"libnetwork|local-kv\.db|networkcontroller"),
    "volumes": regex(r"volume/service|volumestore"),
    "buildkit": regex(r"buildkit|builder-next"),
}
_BUILDKIT_FOLDER = regex(r"database file (/[^:]*/buildkit)/")
_QUOTED_CHARACTERS = 600


class DockerLog(Struct, frozen=True):
    released_keys: ClassVar = {"buildkit_damaged": "buildkit_damaged"}

    #: The daemon's state at the end of the log; None if it does not say.
    state: State | None
    #: The daemon's last fatal error, unless it has started since.
    fatal: str | None = None
    #: The error is truncated, or is a panic without its stack.
    fatal_is_incomplete: bool = False
    corrupt_database: Database | None = None
    #: Where the error names it.
    buildkit_folder: str | None = None
    #: The line that shows the state.
    quote: str = ""
    #: Why a container was last refused its GPUs, unless the daemon has started since.
    gpus_refused: str | None = None
    #: The systemd unit, if systemctl was queried.
    unit: Unit | None = None

    @property
    def buildkit_damaged(self) -> bool:
        return self.corrupt_database == "buildkit"


class _Process(Struct):
    """What one dockerd process printed."""

    #: Its lines that are not log entries, since the last one that is.
    bare: list[str] = field(default_factory=list)
    #: From the first line of a known fatal error on.
    fatal: list[str] = field(default_factory=list)
    #: From version 29 it also logs that error as it shuts down.
    logged: list[str] = field(default_factory=list)
    has_begun: bool = False
    is_serving: bool = False
    has_exited: bool = False
    is_loading_buildkit: bool = False
    has_loaded_buildkit: bool = False

    def read(self, line: Line, is_labelled: bool) -> None:
        message = line.message
        if _LOG_ENTRY.search(message):
            self._read_entry(message.strip())
        elif self.fatal:
            self.fatal.append(message)
        elif known := _FATAL.search(message.strip()):
            self.fatal = [known[0]]
        # Before and after the log, a line without a label may be the words of whoever pasted it.
        elif line.program or (self.has_begun and not (is_labelled or self.has_exited)):
            self.bare.append(message.strip())

    def _read_entry(self, entry: str) -> None:
        self.bare, self.has_begun = [], True
        if self.is_serving and not self.has_exited:
            # It is still running, so that was a container's error, which the journald driver logs under docker.service.
            self.fatal = []
        if _FATAL_ENTRY.search(entry) and not self.fatal:
            text = _ENTRY_TEXT.search(entry)
            self.fatal = [(text[1] or text[2] or entry) if text else entry]
        elif "Completed buildkit init" in entry:
            self.is_loading_buildkit, self.has_loaded_buildkit = False, True
        elif "Initializing buildkit" in entry or "Daemon has completed init" in entry:
            self.is_loading_buildkit = not self.has_loaded_buildkit
        elif "Daemon shutdown complete" in entry and (known := _FATAL.search(entry)):
            self.logged = [known[0].removesuffix('"')]

    @property
    def error(self) -> list[str]:
        if self.fatal or self.logged or not self.has_exited:
            return self.fatal or self.logged
        return [] if any(map(_STACK_LINE.search, self.bare)) else self.bare


def detect(text: str) -> int:
    matches = len(_SIGNATURE.findall(text))
    if not matches:
        return 0
    return 80 if matches > len(_KERNEL.findall(text)) else 10


def parse(text: str) -> DockerLog:
    log = _read(_oldest_first(journal_lines.parse(text)))
    if "Id=docker.service" in text and "ActiveState=" in text:
        unit = docker.parse_units(text)["docker.service"]
        return with_unit_state(log, unit.state, unit.quote, unit)
    if header := _docker_header(text):
        state = docker.unit_state(header[1], header[2], has_failed="(Result: " in header[0])
        return with_unit_state(log, state, header[0].strip()[:_QUOTED_CHARACTERS])
    if not (log.state or _SIGNATURE.search(text)):
        raise ParseError("no dockerd log lines found")
    return log


def with_unit_state(log: DockerLog, state: State, quote: str, unit: Unit | None = None) -> DockerLog:
    """What the log shows, given the state that systemd has the daemon in now."""
    if state == "running":
        return DockerLog(state, quote=quote, gpus_refused=log.gpus_refused, unit=unit)
    # Someone has started it by hand, perhaps after a repair: the earlier failures say nothing of this attempt.
    if state == "starting" and unit and unit.restarts == 0:
        return DockerLog(state, quote=quote, unit=unit)
    if log.fatal or (state == "starting" and log.state == "failed"):
        state = "failed"
    return replace(log, state=state, quote=quote, unit=unit)


def _read(lines: list[Line]) -> DockerLog:
    # The log may be the whole system's, and dockerd may run under a wrapper's name.
    programs = {line.program for line in lines if _SIGNATURE.search(f"{line.program}: {line.message}")}
    lines = [line for line in lines if line.program in {None, "systemd", *programs} or "docker" in str(line.program)]
    is_labelled = any(line.program not in (None, "systemd") for line in lines)
    state: State | None = None
    quote, refused = "", None
    processes = [_Process()]
    for line in lines:
        message, process = line.message.strip(), processes[-1]
        if found := _GPUS_REFUSED.search(message):
            refused = found[0][:_QUOTED_CHARACTERS]
        if _READY.search(message) or (process.has_loaded_buildkit and "Daemon has completed init" in message):
            state, quote, refused, processes = "running", message, None, [_Process(is_serving=True)]
        elif _BEGINS.search(message):
            processes.append(_Process(has_begun=True))
            if process.error:
                state = "failed"
            elif state != "failed":
                state, quote = "starting", message
        elif _FAILED.search(message):
            state, quote = "failed", message
            process.has_exited |= bool(_EXITED.search(message))
        # systemd also says "Stopped" between two attempts.
        elif _STOPPED.search(message) and state != "failed":
            state, quote = "stopped", message
        elif line.program != "systemd":
            process.read(line, is_labelled)
    if processes[-1].error:
        state = "failed"
    log = DockerLog(state, quote=quote[:_QUOTED_CHARACTERS], gpus_refused=refused)
    died = next((process for process in reversed(processes) if process.error or process.has_exited), None)
    return _with_error(log, died) if died and died.error and state == "failed" else log


def _with_error(log: DockerLog, process: _Process) -> DockerLog:
    fatal, *following = process.error
    database: Database | None = None
    if fatal.startswith(("panic: ", "fatal error: ")):
        # Only the first stack is that of the goroutine that died.
        stack = "".join(re.split(r"^\s*goroutine \d+ ", "\n".join(following), flags=re.MULTILINE)[1:2])
        is_incomplete = not stack
        if "bolt" in stack:
            # bbolt checks free pages in a goroutine of its own, whose stack names no caller.
            database = _owner(stack) or ("buildkit" if process.is_loading_buildkit else None)
            is_incomplete = database is None and "main." not in stack
    else:
        is_incomplete = fatal.endswith((">", "...", "…"))
        squeezed = "".join("".join([fatal, *following[:1]]).lower().split())
        if _DAMAGED.search(squeezed):
            database = "buildkit" if re.match(_DAMAGE, fatal) else _owner(squeezed)
    folder = _BUILDKIT_FOLDER.search(fatal)
    return replace(
        log,
        fatal=fatal.strip()[:_QUOTED_CHARACTERS],
        fatal_is_incomplete=is_incomplete and database is None,
        corrupt_database=database,
        buildkit_folder=folder[1] if folder else None,
    )


def _owner(text: str) -> Database | None:
    return next((database for database, pattern in _OWNERS.items() if pattern.search(text)), None)


def _oldest_first(lines: list[Line]) -> list[Line]:
    """`journalctl -r` prints the newest first. A clock that was set back makes one step backwards, not most."""
    times = [found[1] for line in lines if (found := _ENTRY_TIME.search(line.message))]
    steps = list(itertools.pairwise(times))
    backwards = sum(later < earlier for earlier, later in steps)
    return lines[::-1] if backwards > max(1, len(steps) / 2) else lines


def _docker_header(text: str) -> re.Match[str] | None:
    """The state that `systemctl status` gives docker.service, which may be one of several units shown."""
    return _UNIT_STATE.search(text, max(text.find("docker.service - "), 0) if text.count("Active: ") > 1 else 0)
