"""Host memory, from /proc/meminfo and the kernel's EDAC counters."""

from __future__ import annotations

import re

from msgspec import Struct

from seatrial.core.errors import ParseError
from seatrial.core.regex import regex
from seatrial.parsers import sysfs

_EDAC = "/sys/devices/system/edac/mc"
COMMAND = sysfs.command("/proc/meminfo")
EDAC_COMMAND = sysfs.command(
    *sysfs.under(f"{_EDAC}/mc*", ["ce_count", "ue_count", "*/dimm_label", "*/dimm_ce_count", "*/dimm_ue_count"])
)
_AMOUNT = regex(r"^(\w+): +(\d{1,20}) kB", re.MULTILINE)


class Memory(Struct, frozen=True):
    total_kb: int
    available_kb: int | None
    swap_total_kb: int
    swap_used_kb: int


class EccCounts(Struct, frozen=True):
    #: A DIMM, or a controller for the errors that it could not attribute to a DIMM.
    name: str
    corrected: int
    uncorrected: int


def parse(text: str) -> Memory:
    amounts = {name: int(kb) for name, kb in _AMOUNT.findall(sysfs.parse(text).get("/proc/meminfo", ""))}
    if not amounts.get("MemTotal"):
        raise ParseError("/proc/meminfo has no MemTotal")
    swap = amounts.get("SwapTotal", 0)
    return Memory(amounts["MemTotal"], amounts.get("MemAvailable"), swap, swap - amounts.get("SwapFree", swap))


def parse_edac(text: str) -> list[EccCounts]:
    counts = []
    for controller, files in sysfs.folders(text, _EDAC).items():
        dimms = [
            EccCounts(
                f"DIMM {files.get(f'{folder}/dimm_label') or f'{controller}/{folder}'}",
                *(sysfs.integer(files.get(f"{folder}/dimm_{kind}_count")) or 0 for kind in ("ce", "ue")),
            )
            for folder in (path.partition("/")[0] for path in files if path.endswith("/dimm_ce_count"))
        ]
        corrected, uncorrected = (sysfs.integer(files.get(f"{kind}_count")) for kind in ("ce", "ue"))
        if corrected is None or uncorrected is None:
            raise ParseError(f"{controller} has no error counts")
        corrected -= sum(dimm.corrected for dimm in dimms)
        uncorrected -= sum(dimm.uncorrected for dimm in dimms)
        counts += [*dimms, EccCounts(f"memory controller {controller}", max(corrected, 0), max(uncorrected, 0))]
    return counts
