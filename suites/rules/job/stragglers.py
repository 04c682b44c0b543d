"""The GPU that slows a job down: the one whose clock, heat or link differs from its peers'."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from seatrial.core.gpu import Gpu
from seatrial.core.majority import majority
from seatrial.core.model import Finding, Status
from seatrial.core.structs import replace
from seatrial.parsers.gpu_samples import HW_SLOWDOWN, HW_THERMAL, POWER_BRAKE, SW_THERMAL, Sample
from seatrial.suites.rules.gpu import COOLING
from seatrial.suites.rules.job.host_signs import Sign, Weight
from seatrial.suites.rules.stress.thermal import ABOVE_ANY_SLOT, ABOVE_SAME_SLOT

#: Healthy GPUs at their power cap differ by up to about a tenth.
_MIN_CLOCK_FRACTION = 0.85
#: A median needs this many GPUs.
MIN_PEERS = 3
_POWER = "Check the power supplies and the GPU's power cables, and look for events in the BMC's log."
_CLOCKS = "Compare its power limit and locked clocks with its peers': `seatrial run -k gpu`."
_SLOT = "Reseat the GPU and its riser or cables."
_SLOWDOWNS = {
    POWER_BRAKE: ("HW Power Brake Slowdown", Weight.HARDWARE, _POWER),
    HW_THERMAL: ("HW Thermal Slowdown", Weight.HARDWARE, COOLING),
    HW_SLOWDOWN: ("HW Slowdown", Weight.HARDWARE, f"{_POWER} {COOLING}"),
    SW_THERMAL: ("SW Thermal Slowdown", Weight.SUSPECT, COOLING),
}


@dataclass(frozen=True)
class SampledGpu:
    host: str
    gpu: Gpu
    samples: Sequence[Sample]

    @property
    def busy(self) -> list[Sample]:
        """An idle GPU lowers its clock and its link's speed. One busy moment says too little."""
        busy = [sample for sample in self.samples if sample.is_busy]
        return busy if len(busy) > 1 else []

    def usual(self, name: str) -> float | None:
        values = [getattr(sample, name) for sample in (self.samples if name == "pcie_width" else self.busy)]
        return median(known) if (known := [value for value in values if value]) else None

    def is_slowed_by(self, reason: int) -> bool:
        return 2 * sum(1 for sample in self.busy if (sample.reasons or 0) & reason) > len(self.busy)


def find_stragglers(gpus: Sequence[SampledGpu]) -> Iterator[tuple[str, Sign]]:
    """Yield each outlier's host and its sign. Peers are the GPUs of one model."""
    by_model = defaultdict(list)
    for each in gpus:
        by_model[each.gpu.name].append(each)
    for peers in by_model.values():
        usual: dict[str, float] = {}
        for name in ("clock_mhz", "temperature_c", "pcie_width", "pcie_generation"):
            values = [value for each in peers if (value := each.usual(name))]
            if len(values) >= MIN_PEERS and (not name.startswith("pcie") or majority(values)):
                usual[name] = median(values)
        by_slot: dict[str | None, list[float]] = defaultdict(list)
        for each in peers:
            by_slot[each.gpu.pci_address] += filter(None, [each.usual("temperature_c")])
        in_slot = {slot: median(values) for slot, values in by_slot.items() if len(values) >= MIN_PEERS}
        for each in peers:
            if sign := _difference(each, usual, in_slot.get(each.gpu.pci_address)):
                part, sample = each.gpu.part, (each.busy or each.samples)[-1]
                details = replace(sign.finding, component=part.name, part_id=part.id, serial=part.serial)
                yield each.host, replace(sign, finding=replace(details, evidence=sample.as_csv))


def _difference(each: SampledGpu, usual: Mapping[str, float], heat_in_slot: float | None) -> Sign | None:
    def sign(weight: Weight, kind: str, message: str, remedy: str) -> Sign:
        return Sign(weight, kind, Finding(Status.WARN, "", f"{each.gpu.label} {message}", remedy=remedy))  # no break

    own = {name: value for name in usual if (value := each.usual(name))}
    if "clock_mhz" in own and own["clock_mhz"] < _MIN_CLOCK_FRACTION * usual["clock_mhz"]:
        message = f"runs at {own['clock_mhz']:g} MHz, and its peers at {usual['clock_mhz']:g}"
        for reason, (name, weight, remedy) in _SLOWDOWNS.items():
            if each.is_slowed_by(reason):
                return sign(weight, name, f"{message}: {name}", remedy)
        return sign(Weight.SUSPECT, "clock", message, _CLOCKS)
    if not each.gpu.is_superchip:
        if "pcie_width" in own and own["pcie_width"] < usual["pcie_width"]:
            message = f"has a PCIe link of x{own['pcie_width']:g}, and its peers of x{usual['pcie_width']:g}"
            return sign(Weight.HARDWARE if each.gpu.is_for_training else Weight.SUSPECT, "width", message, _SLOT)
        if "pcie_generation" in own and own["pcie_generation"] < usual["pcie_generation"]:
            message = f"has a PCIe Gen{own['pcie_generation']:g} link, and its peers Gen{usual['pcie_generation']:g}"
            return sign(Weight.SUSPECT, "generation", message, _SLOT)
    if heat := own.get("temperature_c"):
        peers, margin = (heat_in_slot, ABOVE_SAME_SLOT) if heat_in_slot else (usual["temperature_c"], ABOVE_ANY_SLOT)
        if heat > peers + margin:
            return sign(Weight.SUSPECT, "heat", f"is at {heat:g} C, and its peers at {peers:g}", COOLING)
    return None
