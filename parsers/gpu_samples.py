"""Rows of `nvidia-smi --query-gpu` taken during a load, each prefixed with its time in seconds."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from seatrial.core.regex import regex
from seatrial.parsers.sysfs.pci import normal_address

COLUMNS = (
    "pci.bus_id,temperature.gpu,temperature.memory,power.draw,clocks.sm,utilization.gpu,"
    "pcie.link.gen.current,pcie.link.width.current,clocks_event_reasons.active"
)
HW_SLOWDOWN, SW_THERMAL, HW_THERMAL, POWER_BRAKE = 0x8, 0x20, 0x40, 0x80
SEVERE_REASONS = HW_SLOWDOWN | HW_THERMAL | POWER_BRAKE
_BUSY_PERCENT = 90
_OTHER = r"[^,\d][^,]{0,40}"
_ROW = regex(
    r"(\d{1,9}), ([^,]{1,20})"
    + rf", (?:(\d{{1,9}}(?:\.\d{{1,9}})?)|{_OTHER})" * 7
    + rf", (?:(0x[0-9A-Fa-f]{{16}})|{_OTHER})"
)
_address = lru_cache(maxsize=256)(normal_address)


class Sample(NamedTuple):
    seconds: float
    address: str
    temperature_c: float | None
    memory_temperature_c: float | None
    power_w: float | None
    clock_mhz: float | None
    utilization_percent: float | None
    pcie_generation: float | None
    pcie_width: float | None
    reasons: int | None
    line: str

    @property
    def is_busy(self) -> bool:
        """MIG hides the utilisation."""
        return self.utilization_percent is None or self.utilization_percent >= _BUSY_PERCENT

    @property
    def sort_key(self) -> tuple[int, int, bool, float]:
        """Orders samples from the most benign to the most throttled and hottest."""
        reasons = self.reasons or 0
        return reasons & SEVERE_REASONS, reasons & SW_THERMAL, self.is_busy, self.temperature_c or 0

    @property
    def as_csv(self) -> str:
        """As nvidia-smi prints it with a header."""
        return f"{COLUMNS.replace(',', ', ')}\n{self.line.partition(', ')[2]}\n"


def command(driver: str | None) -> str:
    """An unknown field fails the entire query, and older drivers know only `clocks_throttle_reasons`."""
    major = (driver or "").partition(".")[0]
    columns = COLUMNS if major.isdecimal() and int(major) >= 550 else COLUMNS.replace("event", "throttle")
    return f"nvidia-smi --query-gpu={columns} --format=csv,noheader,nounits"


def read(line: str) -> Sample | None:
    """Return None for any other line, such as the one for a lost GPU."""
    if not (row := _ROW.fullmatch(line)) or not (address := _address(row[2])):
        return None
    seconds, _, *cells, mask = row.groups()
    core, memory, power, clock, busy, generation, width = [float(cell) if cell else None for cell in cells]
    reasons = int(mask, 16) if mask else None
    return Sample(float(seconds), address, core, memory, power, clock, busy, generation, width, reasons, line)


@lru_cache(maxsize=1)  # A host's checks read the same text, one after another.
def parse(text: str) -> Mapping[str, Sequence[Sample]]:
    """Return the samples by PCI address."""
    samples: dict[str, list[Sample]] = {}
    for sample in filter(None, map(read, text.splitlines())):
        samples.setdefault(sample.address, []).append(sample)
    return samples
