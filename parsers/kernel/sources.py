"""Where a live host keeps the kernel log of this boot, and how far back it reaches.

No source is enough alone: the ring wraps, the journal is vacuumed or stops with its disk, and syslog's files rotate.
The command joins them in order of time.
"""

from __future__ import annotations

import re

from msgspec import Struct

from seatrial.core.regex import regex

_END = "-- end of the log, read at "
_GAP = "-- the lines before this point do not join up with those after it"
#: A large machine's ring may wrap before any program can read it. A log that lacks only these seconds is complete.
_EARLY_SECONDS = 30
_EARLY_LINES = regex(r"\] (?:kernel: )?(?:Linux version \d|Freeing unused kernel|Run \S+ as init process)")
_STAMP = regex(r"^\[ *(\d{1,10}\.\d{6})\]", re.MULTILINE)

_UNTHINNED_LINES, _REPEATS_KEPT = 10_000, 20
# Bounds a flood on the host. Past the first lines, each distinct message of each device keeps its first few
# repeats and its last, in order; so no fault is lost, and neither is the line that clears it.
THIN = f"""awk 'NR <= {_UNTHINNED_LINES} {{ print; next }}
{{ key = $0; sub(/^[^]]*] /, "", key)
  device = match(key, /[0-9a-f]+:[0-9a-f]+:[0-9a-f.]+([^)]*[)]: [0-9]+)?|(dev |nvme|md|server |scsi host)[0-9a-z.]+/) \\
    ? substr(key, RSTART, RLENGTH) : ""
  gsub(/[a-f]*[0-9][0-9a-fx]*/, "", key); key = device key
  if (++times[key] > {_REPEATS_KEPT}) delete kept[last[key]]
  last[key] = NR; kept[NR] = $0 }}
END {{ for (n = {_UNTHINNED_LINES + 1}; n <= NR; n++) if (n in kept) print kept[n] }}'"""

# journalctl prints nothing, and exits 0, for a user who may not read the journal.
_SOURCES = r"""journal() { journalctl -k -b -q --no-pager --no-hostname -o short-monotonic "$@"; }
first_time() { sed -n 's/^\[ *\([0-9.]*\)\].*/\1/p; q'; }
where() { test=$1; shift; awk '/^\[ *[0-9.]+\]/ { at = substr($0, 2) + 0 } '"$test" "$@"; }
journal_end=$(journal -n 1 2>/dev/null | first_time)
journal_start=$(journal 2>/dev/null | first_time)
ring_start=$(dmesg 2>/dev/null | first_time)"""

# The files hold many boots. They are used only up to a line that the ring or the journal has too, to the microsecond:
# that proves both that it is this boot and that nothing is missing in between.
_FROM_SYSLOG = rf"""syslog() {{
  for file in $(ls -tr /var/log/kern.log* || ls -tr /var/log/messages*); do gzip -cdf "$file"; done |
    sed -n 's/^[^[]* kernel: \[/[/p'
}} 2>/dev/null
oldest=$(printf '%s\n' $journal_start $ring_start | sort -n | sed q)
if [ -n "$oldest" ] && [ "${{oldest%.*}}" -ge {_EARLY_SECONDS} ]; then
  range=$(syslog | where 'NR == 1 || at < before - 60 || /] Linux version / {{ from = NR }} {{ before = at }}
    at == a || at == b {{ print from "," NR; exit }}' a="$oldest" b="${{ring_start:-$oldest}}")
  [ -z "$range" ] || syslog | sed -n "${{range}}p" | where 'at < oldest' oldest="$oldest"
fi"""

# A journal that has stopped leaves a gap if the ring no longer holds its last line. Their clocks may differ.
_MARK_GAP = rf"""dmesg 2>/dev/null | grep -qF -- "$(journal -n 1 | sed 's/^[^:]*: //; q')" ||
  echo "[$ring_start]" | where 'at > end {{ print "{_GAP}" }}' end="$journal_end" """


def command(*, errors_only: bool = False, since_boot: bool = True) -> str:
    """Without `since_boot`, nothing older than the journal is added, so that two listings can be compared."""
    journal, ring = ("journal -p err", "dmesg -l emerg,alert,crit,err") if errors_only else ("journal", "dmesg")
    older = f"""{ring} 2>/dev/null | where 'at < start' start="$journal_start" """
    return f"""{_SOURCES}
{{
{_FROM_SYSLOG if since_boot and not errors_only else ""}
if [ -z "$journal_end" ]; then {ring}; else
  {older if since_boot else ""}
  {journal} && {{
    {"" if errors_only else _MARK_GAP}
    {ring} 2>/dev/null | where 'at > end' end="$(journal -n 1 | first_time)"
  }}
fi && read -r now idle </proc/uptime && echo "{_END}$now"
}} | {THIN}"""


class Listing(Struct, frozen=True):
    text: str
    #: When it was read, in seconds since boot. None if the command did not finish.
    now_seconds: float | None

    @property
    def start_seconds(self) -> float | None:
        """From when on the log is complete, in seconds since boot: 0 if it reaches back to the boot."""
        unbroken = self.text.rpartition(_GAP)[2]
        first = _STAMP.search(unbroken)
        if _EARLY_LINES.search(unbroken) or (first and float(first[1]) < _EARLY_SECONDS):
            return 0
        return float(first[1]) if first else self.now_seconds


def parse(output: str) -> Listing:
    text, end, now = output.rpartition(_END)
    try:
        return Listing(text, float(now)) if end else Listing(output, None)
    except ValueError:
        return Listing(output, None)
