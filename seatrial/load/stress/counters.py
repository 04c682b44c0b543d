"""Error counters and logs, read before and after a load."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from seatrial.checks import Probe
from seatrial.core.errors import NoVerdict
from seatrial.core.model import Evidence, HostEvidence
from seatrial.core.structs import replace
from seatrial.parsers import ecc_counts, pci_links
from seatrial.parsers.nvidia_smi import NVIDIA_SMI_SECONDS

ECC = Probe("ecc", ecc_counts.COMMAND, NVIDIA_SMI_SECONDS)
# NVLink 5 has dozens of counters per link, nearly all 0.
NVLINK = Probe("nvlink", "nvidia-smi nvlink -e | grep -v -e ': 0$' -e '^$'", NVIDIA_SMI_SECONDS)
AER = Probe("aer", pci_links.AER_COMMAND)


@dataclass(frozen=True)
class LogProbe(Probe):
    """Prints a log, then one trailer line. Only the lines added during the load are stored."""

    #: Raises `NoVerdict` if the output is not a readable log.
    validate: Callable[[Evidence], object] = field(kw_only=True)


def outputs(probes: Sequence[Probe], before: HostEvidence, after: HostEvidence) -> dict[str, Evidence]:
    """Return the outputs to store: `NAME_before` and `NAME_after` for a counter, and `NAME` for a log."""
    stored = {}
    for probe in probes:
        first, last = (_output(reading, probe) for reading in (before, after))
        if isinstance(probe, LogProbe):
            stored[probe.name] = _new_lines(probe, first, last)
        else:
            stored |= {f"{probe.name}_before": first, f"{probe.name}_after": last}
    return stored


def _output(reading: HostEvidence, probe: Probe) -> Evidence:
    why = f"was not read: {reading.error}" if reading.error else "was not read"
    return reading.probes.get(probe.name) or Evidence(returncode=None, cut_off=why)


def _new_lines(probe: LogProbe, before: Evidence, after: Evidence) -> Evidence:
    """Find the new lines by their text, because the kernel's timestamps drift."""
    try:
        for listing in (before, after):
            probe.validate(listing.complete())
    except NoVerdict as why:
        return Evidence(stderr=f"{why.message}\n{why.remedy}", returncode=1)
    old = set(before.stdout.splitlines())
    lines = after.stdout.splitlines()[:-1]
    # Lines were lost unless the second reading starts with a line from the first.
    cut_off = None if old.issuperset(lines[:1]) else "overflowed during the load"
    return replace(after, stdout="".join(f"{line}\n" for line in lines if line not in old), cut_off=cut_off)
