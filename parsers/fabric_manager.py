"""Fabric Manager's log: its own file, its lines in the journal, or `systemctl status`."""

from __future__ import annotations

import re

from msgspec import Struct

from seatrial.core.errors import ParseError
from seatrial.core.regex import regex

_OWN = regex(r"\[(?:\w{3} \d\d \d{4}|\d{4}-\d\d-\d\d) [\d:]{8}\] \[([A-Z]{4,8})\] \[tid \d+\] ?")
_JOURNAL = regex(r"\b(?:nv-fabricmanager?|nvidia-fabricmanager(?:-start\.sh)?)\[\d+\]: ")
_UNIT = regex(r"nvidia-fabricmanager(?:\.service|:)|NVIDIA fabric manager service", re.IGNORECASE)
_UNIT_STATE = regex(r"^\s*Active: (\w+)")
_UNIT_FAILED = regex(r"Failed to start|Failed with result|service failed because")
_BARE = regex(
    r"detected NVSwitch (?:non-)?fatal error|NV_WARN_NOTHING_TO_DO|fabric manager NVIDIA GPU driver interface"
    r"|Successfully configured all the available|aborting fabric manager|Fabric Manager detected GPU"
    r"|Fabric Manager Log init|fabric manager config file item|match with any supported system topology"
)
_STARTING = regex(r"Fabric Manager Log init|Fabric Manager version .{1,30} is running|Starting .{0,40}fabric manager")
_STARTED = regex(r"Successfully configured all the available|Started .{0,40}(?i:fabric manager)")
_STOPPED = regex(r"Stopped .{0,40}(?i:fabric manager)")
_WORKING = regex(r"inband|multicast|partition")
# The journal does not show the level.
_ERROR_WORDS = regex(r"\b(?:error|fail|abort|fatal|unable|invalid|don't match|not loaded)", re.IGNORECASE)
_NOT_NUMBERS = regex(r"0x\w+|\b[0-9a-f]{16}\b|\d+")
_SXID = regex(r"NVSwitch (non-fatal|fatal) error (\d{1,6})(?:.{0,80}?pci bus id (\S+))?")
_MAX_LINE, _MAX_ERRORS = 1000, 1000


class Error(Struct):
    """The lines with one message."""

    message: str
    line: str
    first_at: int
    last_at: int
    count: int = 1
    #: For an NVSwitch's error.
    sxid: int | None = None
    is_fatal: bool = False
    switch: str | None = None


class FabricManagerLog(Struct, frozen=True):
    errors: tuple[Error, ...]
    #: The line at which it last finished setting up the fabric; 0 if none shows that.
    started_at: int
    #: starting, running, failed or stopped, as of the last line; None if the text does not say.
    state: str | None
    state_line: str


def detect(text: str) -> int:
    own = sum(1 for line in text[:100_000].splitlines() if _OWN.search(line, 0, 200) or _JOURNAL.search(line, 0, 200))
    if own and own > text.count(" kernel: ", 0, 100_000):
        return 85
    return 60 if _BARE.search(text) or (_UNIT.search(text) and _UNIT_FAILED.search(text)) or _is_status(text) else 0


def _is_status(text: str) -> bool:
    return "nvidia-fabricmanager.service - " in text and "Active: " in text


def parse(text: str) -> FabricManagerLog:
    errors: dict[object, Error] = {}
    started_at, state, state_line, unit_state, is_known = 0, None, "", None, False
    for number, line in enumerate((line[:_MAX_LINE].strip() for line in text.splitlines()), 1):
        own = _OWN.search(line)
        prefix = own or _JOURNAL.search(line)
        if active := _UNIT_STATE.match(line):
            unit_state = (
                {"active": "running", "failed": "failed", "inactive": "stopped"}.get(active[1], "starting"),
                line,
            )
        elif not (prefix or _UNIT.search(line) or _BARE.search(line)):
            continue
        is_known, message = True, line[prefix.end() :] if prefix else line
        if _STARTED.search(message):
            started_at, state, state_line = number, "running", line
        elif _STARTING.search(message):
            state, state_line = "starting", line
        elif _STOPPED.search(message):
            # systemd also stops a unit that has failed.
            state, state_line = (state, state_line) if state == "failed" else ("stopped", line)
        elif _UNIT_FAILED.search(message) and not own:
            state, state_line = "failed", line
        elif own[1] in ("ERROR", "CRITICAL", "FATAL") if own else _is_error(message, is_own=bool(prefix)):
            _count(errors, message, line, number)
        elif _WORKING.search(message) and state == "starting":
            state = "running"
    if not is_known:
        raise ParseError("it has no line of Fabric Manager's")
    return FabricManagerLog(tuple(errors.values()), started_at, *(unit_state or (state, state_line)))


def _is_error(message: str, *, is_own: bool) -> bool:
    return bool((is_own or _BARE.search(message)) and _ERROR_WORDS.search(message) and "Exit code" not in message)


def _count(errors: dict[object, Error], message: str, line: str, number: int) -> None:
    sxid = _SXID.search(message)
    key = sxid.groups() if sxid else _NOT_NUMBERS.sub("", message)
    if error := errors.get(key):
        error.count, error.last_at = error.count + 1, number
    elif sxid:
        errors[key] = Error(message, line, number, number, 1, int(sxid[2]), sxid[1] == "fatal", sxid[3])
    elif len(errors) < _MAX_ERRORS:
        errors[key] = Error(message, line, number, number)
