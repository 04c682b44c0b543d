"""Builds the commands of probes that depend on a host's settings."""

from __future__ import annotations

from collections.abc import Iterable

from seatrial.checks.expectations import Expect
from seatrial.core.probe import Probe
from seatrial.core.structs import replace


def for_host(probes: Iterable[Probe], expect: Expect) -> list[Probe]:
    """Return the probes with this host's commands. The quickest go first, so a dropped connection loses the least."""
    return [
        probe if isinstance(probe.command, str) else replace(probe, command=probe.command(expect))
        for probe in sorted(probes, key=lambda probe: probe.timeout)
    ]
