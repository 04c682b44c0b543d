"""The Xids that a reset or an operator has cleared, as `seatrial fix` records them on the host.

A record names the stamp of the last line that it clears. So it needs no clock, and cannot hide a later line.
"""

from __future__ import annotations

from msgspec import Struct

from seatrial.core.regex import regex

#: Readable by every user, and emptied by a reboot.
FOLDER = "/run/seatrial/cleared-xids"
_PREFIX = "-- cleared: "
#: Prints this boot's records. They go before the log.
COMMAND = (
    f"""{{ read -r boot </proc/sys/kernel/random/boot_id && sed -n "s/^$boot /{_PREFIX}/p" {FOLDER}/*; }} 2>/dev/null"""
)
_RECORD = regex(rf"{_PREFIX}(?:(\S{{1,40}}) (\d{{1,6}}) (\d{{1,10}}\.\d{{6}}) (reset|acknowledged)|.*)\n")


class ClearedXid(Struct, frozen=True):
    address: str
    code: int
    #: Lines up to this stamp, in seconds since boot, are cleared.
    until_seconds: float
    by_reset: bool

    def record(self, boot_id: str) -> str:
        how = "reset" if self.by_reset else "acknowledged"
        return f"{boot_id} {self.address} {self.code} {self.until_seconds:.6f} {how}\n"


def split(listing: str) -> tuple[tuple[ClearedXid, ...], str]:
    """Return the records that the listing starts with, and the rest. A damaged record clears nothing."""
    records, position = [], 0
    while found := _RECORD.match(listing, position):
        position = found.end()
        if found[1]:
            records.append(ClearedXid(found[1], int(found[2]), float(found[3]), found[4] == "reset"))
    return tuple(records), listing[position:]
