"""What a load test measures, and the bound that it must keep."""

from __future__ import annotations

from collections.abc import Callable
from typing import ClassVar

from msgspec import Struct

from seatrial.checks.expectations import Expected, Key, Origin
from seatrial.checks.trial_result import TrialResult
from seatrial.core.model import Status, Trial


class Limit(Struct, frozen=True):
    """Use `Minimum` or `Maximum`."""

    is_maximum: ClassVar[bool]

    #: The measurement's name, which ends in its unit: `bandwidth_gbit_s`.
    metric: str
    #: The unit in messages: `Gb/s`.
    unit: str
    #: The `expect` key that sets the bound.
    key: Key[float] | None = None
    #: A second bound, as a multiple of the peers' median.
    fraction_of_peer_median: float | None = None
    severity: Status = Status.FAIL
    #: The bound when `key` is not set, as a fraction of the ports' line rate.
    fraction_of_line_rate: float | None = None
    #: Extracts the measurements and errors from a trial, for a load that is graded while it runs.
    read: Callable[[Trial], TrialResult] | None = None

    def is_met(self, value: float, bound: float) -> bool:
        return value <= bound if self.is_maximum else value >= bound

    def severity_for(self, bound: Expected[float]) -> Status:
        """The severity of missing this bound."""
        return Status.WARN if bound.only_warns else self.severity

    def from_peers(self, median: Expected[float] | None) -> Expected[float] | None:
        if median is None or self.fraction_of_peer_median is None:
            return None
        fraction = self.fraction_of_peer_median
        return Expected(fraction * median.value, f"{fraction:.0%} of {median.basis}", Origin.PEERS)


class Minimum(Limit, frozen=True):
    is_maximum = False


class Maximum(Limit, frozen=True):
    is_maximum = True
