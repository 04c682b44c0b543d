"""A systemd unit's log, in any journalctl or syslog format, split into program and message."""

from __future__ import annotations

import json
from contextlib import suppress

from msgspec import Struct

from seatrial.core.regex import regex

_PREFIX = regex(r"(?:^|\s)([\w.@()/-]{1,80})\[\d+\]:(?: |$)|\d \S+ (dockerd|systemd|kernel): ")
# With `-o cat`, only their wording tells systemd's messages from the service's.
_SYSTEMD = regex(
    r"[\w.@-]+\.(?:service|socket)(?::| failed| holdoff)|(?:Start|Stopp|Reload)(?:ing|ed) |Failed to (?:start|listen)"
    r"|Dependency failed|Unit |[Ss]tart request repeated|Job for "
)
# journalctl's remarks and the other fields of `-o verbose`; a pager's last line; a prompt or a fence.
_NO_MESSAGE = regex(r"-- |░|[A-Z_]{3,}=|.{0,40} \[s=[0-9a-f]{32};|lines \d+-\d+|\S{0,80}[$#](?: |$)|```")


class Line(Struct, frozen=True):
    #: The program that logged it. None if the format omits that and the message is not systemd's.
    program: str | None
    message: str


def parse(text: str) -> list[Line]:
    return [line for line in map(_line, text.splitlines()) if line and line.message.strip()]


def _line(text: str) -> Line | None:
    if text.startswith("{") and '"MESSAGE"' in text:
        with suppress(ValueError, KeyError, RecursionError):
            entry = json.loads(text)
            return Line(str(entry.get("SYSLOG_IDENTIFIER", "")) or None, str(entry["MESSAGE"]))
    prefix = _PREFIX.search(text, 0, 200)
    if prefix and '="' not in text[: prefix.start()]:
        program = prefix[1] or prefix[2]
        return Line("systemd" if program in ("init.scope", "(dockerd)") else program, text[prefix.end() :])
    message = text.strip().removeprefix("MESSAGE=")
    if _NO_MESSAGE.match(message):
        return None
    return Line("systemd" if _SYSTEMD.match(message) else None, message)
