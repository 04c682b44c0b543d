"""The kernel's lines between two times, from whichever boots were running then.

A node that crashed has usually restarted, so its last lines are only in a persistent journal or in syslog's files.
"""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import datetime, timedelta, timezone

from msgspec import Struct

from seatrial.core.errors import ParseError
from seatrial.core.regex import regex
from seatrial.parsers.kernel.sources import THIN

_CLOCK = regex(r"^-- clock (\d{1,11}) ([-+]\d\d)(\d\d) (\d{1,10}(?:\.\d+)?)$", re.MULTILINE)
_SECTION = regex(r"^-- (journal|syslog|ring|end)$", re.MULTILINE)
_JOURNAL = regex(r"^\[(\d{1,11}\.\d{6})\] (?:kernel: )?(.*)", re.MULTILINE)
_RING = regex(r"^\[ *(\d{1,10}\.\d{6})\] (.*)", re.MULTILINE)
_SYSLOG = regex(r"^\[([^\]]{15,32})\] (?:\[ *\d+\.\d{6}\] )?(.*)", re.MULTILINE)
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
#: The first line that a boot logs.
_BOOT = ("Linux version ", "Booting Linux on physical CPU")
_EARLY_SECONDS = 30

Line = tuple[float, str]


def command(start: int, end: int) -> str:
    """Each source's first line is always printed, since it shows how far back the source reaches."""
    return rf"""read -r up idle </proc/uptime; echo "-- clock $(date '+%s %z') $up"
journal() {{ journalctl -q --no-pager --no-hostname -o short-unix _TRANSPORT=kernel "$@" 2>/dev/null |
  sed -n 's/^\([0-9][0-9.]*\) /[\1] /p'; }}
echo '-- journal'; journal | sed q; journal --since @{start} --until @{end} | {THIN}
echo '-- syslog'
for file in $(ls -tr /var/log/kern.log* || ls -tr /var/log/messages*); do
  [ "$(date -r "$file" +%s)" -lt {start} ] || gzip -cdf "$file"
done 2>/dev/null | sed -n 's/^\([^[]\{{15,32\}}\) [^ ]* kernel: /[\1] /p' | {THIN}
echo '-- ring'; dmesg 2>/dev/null | {THIN}
echo '-- end'"""


class TimedLog(Struct, frozen=True):
    #: In seconds since the epoch, by the host's clock, and in order.
    lines: tuple[Line, ...]
    booted_at: float
    #: The time from which on some source has kept the lines. None if no source could be read.
    kept_since: float | None

    def boots(self) -> list[float]:
        return sorted({self.booted_at, *(time for time, message in self.lines if message.startswith(_BOOT))})

    def between(self, start: float, end: float) -> list[Line]:
        return [line for line in self.lines if start <= line[0] <= end]


def parse(text: str) -> TimedLog:
    parts = _SECTION.split(text)
    if not (clock := _CLOCK.search(parts[0])):
        raise ParseError("the host's clock could not be read")
    sections = dict(reversed(list(zip(parts[1::2], parts[2::2], strict=True))))
    hours, minutes = int(clock[2]), int(clock[2][0] + clock[3])
    now = datetime.fromtimestamp(int(clock[1]), timezone(timedelta(hours=hours, minutes=minutes)))
    booted_at = now.timestamp() - float(clock[4])
    journal = [(float(time), message) for time, message in _JOURNAL.findall(sections.get("journal", ""))]
    stamped = ((_syslog_time(time, now), message) for time, message in _SYSLOG.findall(sections.get("syslog", "")))
    syslog = [(time, message) for time, message in stamped if time]
    ring = [(booted_at + float(time), message) for time, message in _RING.findall(sections.get("ring", ""))]
    # The ring's clock drifts, so it only adds what the others lack: a journal stops when its disk fails.
    lines: list[Line] = []
    for source in (journal, syslog, ring):
        known, since = {message for _, message in lines}, min(lines, default=(0, ""))[0] - _EARLY_SECONDS
        lines += [(time, message) for time, message in source if time < since or message not in known]
    firsts = [source[0][0] for source in (journal, syslog, ring) if source]
    kept_since = min(firsts, default=None)
    if kept_since is not None and 0 < kept_since - booted_at < _EARLY_SECONDS:
        kept_since = booted_at
    return TimedLog(tuple(sorted(dict.fromkeys(lines), key=lambda line: line[0])), booted_at, kept_since)


def _syslog_time(stamp: str, now: datetime) -> float | None:
    """Read RFC 3339, or the traditional form, which has no year and no zone."""
    with suppress(ValueError):
        if stamp[:3] not in _MONTHS:
            return datetime.fromisoformat(stamp.replace("Z", "+00:00")).timestamp()
        month = _MONTHS.index(stamp[:3]) + 1
        day, hour, minute, second = map(int, re.split(r"[ :]+", stamp[4:15].strip()))
        year = now.year - 1 if (month, day) > (now.month, now.day) else now.year
        return datetime(year, month, day, hour, minute, second, tzinfo=now.tzinfo).timestamp()
    return None
