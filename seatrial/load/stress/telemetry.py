"""Stores a bounded number of GPU samples during a load, and detects overheating."""

from __future__ import annotations

import threading
import time
from collections.abc import Mapping

from seatrial.core.gpu import Gpu
from seatrial.core.model import Evidence
from seatrial.core.regex import regex
from seatrial.parsers import gpu_samples
from seatrial.parsers.gpu_samples import HW_THERMAL, Sample

INTERVAL_SECONDS = 2
MAX_SAMPLES = 100
DEFAULT_STOP_C, HIGHEST_STOP_C = 90, 100
#: A GPU that reports T.Limit enters hardware slowdown this far past 0.
_PAST_T_LIMIT_C = 2
#: A GB10 can hang or lose power before its GPU protects itself. Owners report that with the GPU at 91 C, and with a
#: thermal zone of the board above 95 C.
GB10_STOP_C, GB10_ZONE_STOP_C = 88, 95
ZONES_COMMAND = "grep -sH . /sys/class/thermal/thermal_zone*/temp"
_ZONE = regex(r"/sys/class/thermal/(thermal_zone\d{1,4})/temp:(-?\d{1,9})")
#: A zone with no sensor may report an impossible temperature.
_HIGHEST_REAL_C = 120


def is_gb10(gpu: Gpu) -> bool:
    return "GB10" in (gpu.name or "").split()


def stop_temperature(gpu: Gpu, configured: int) -> int:
    """T.Limit tracks the hottest of several sensors and is sometimes wrong, so it can only adjust the default."""
    by_headroom = (gpu.temperature_c or 0) + (gpu.headroom_c or 0) + _PAST_T_LIMIT_C
    limit = gpu.slowdown_c or min(max(by_headroom, DEFAULT_STOP_C), HIGHEST_STOP_C)
    return configured or (min(limit, GB10_STOP_C) if is_gb10(gpu) else limit)


class Recorder:
    """Keeps each GPU's most severe sample per time window. The window doubles when there are too many samples."""

    def __init__(self, limits: Mapping[str, int]) -> None:
        #: By PCI address.
        self._limits = limits
        self._kept: dict[tuple[int, str], Sample] = {}
        self._window = INTERVAL_SECONDS
        self._unreadable = ""
        self._lock = threading.Lock()
        self._started = time.monotonic()
        #: The first sample past its GPU's limit.
        self.too_hot: Sample | None = None
        #: The first thermal zone past its limit, with its temperature.
        self.hot_zone: tuple[str, float] | None = None

    @property
    def must_stop(self) -> bool:
        return bool(self.too_hot or self.hot_zone)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def add_line(self, line: str, seconds: float | None = None) -> Sample | None:
        if zone := _ZONE.fullmatch(line.strip()):
            celsius = int(zone[2]) / 1000
            if GB10_ZONE_STOP_C < celsius < _HIGHEST_REAL_C:
                self.hot_zone = self.hot_zone or (zone[1], celsius)
            return None
        sample = gpu_samples.read(f"{self.seconds if seconds is None else seconds:.0f}, {line.strip()}")
        if not sample or sample.address not in self._limits:
            self._unreadable = line.strip()[:300] or self._unreadable
            return None
        with self._lock:
            while sample.seconds >= MAX_SAMPLES * self._window:
                self._window *= 2
                earlier, self._kept = self._kept, {}
                for each in earlier.values():
                    self._keep(each)
            self._keep(sample)
        if (sample.temperature_c or 0) >= self._limits[sample.address] or (sample.reasons or 0) & HW_THERMAL:
            self.too_hot = self.too_hot or sample
        return sample

    def _keep(self, sample: Sample) -> None:
        place = (int(sample.seconds // self._window), sample.address)
        if place not in self._kept or sample.sort_key > self._kept[place].sort_key:
            self._kept[place] = sample

    def evidence(self) -> Evidence:
        with self._lock:
            rows = "".join(f"{sample.line}\n" for sample in self._kept.values())
        return Evidence(rows, self._unreadable, duration_seconds=round(self.seconds, 1), tool="nvidia-smi")
