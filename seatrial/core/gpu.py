"""A GPU of any vendor, as its driver describes it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from seatrial.core.errors import Unknown
from seatrial.core.model import Part


@dataclass(frozen=True)
class GpuProcess:
    pid: int
    name: str
    #: C for compute, G for graphics, M for MPS, or several joined by "+".
    type: str = "C"
    memory_mib: float | None = None


@dataclass(frozen=True)
class Gpu:
    """A field is None if the GPU lacks the feature or the output lacks the field; `shown` tells which.

    A vendor's subclass overrides the properties that depend on its product names and error texts.
    """

    index: int | None = None
    name: str | None = None
    uuid: str | None = None
    serial: str | None = None
    #: As sysfs writes it.
    pci_address: str | None = None
    #: The N of /dev/nvidiaN.
    minor: int | None = None
    vbios: str | None = None
    gsp: str | None = None
    driver: str | None = None
    cuda: str | None = None
    persistence: bool | None = None
    display_active: bool | None = None
    compute_mode: str | None = None
    mig: bool | None = None
    mig_pending: bool | None = None
    c2c: bool | None = None
    inforom: str | None = None
    inforom_checksum: str | None = None
    recovery_action: str | None = None
    reset_required: bool | None = None
    drain_recommended: bool | None = None

    memory_mib: int | None = None
    memory_used_mib: int | None = None
    utilization_percent: int | None = None
    pstate: str | None = None
    fan_percent: int | None = None
    processes: tuple[GpuProcess, ...] = ()

    temperature_c: int | None = None
    #: T.Limit: the degrees left before the GPU slows itself.
    headroom_c: int | None = None
    slowdown_c: int | None = None
    max_operating_c: int | None = None
    memory_temperature_c: int | None = None
    memory_max_operating_c: int | None = None
    power_w: float | None = None
    power_limit_w: float | None = None
    default_power_limit_w: float | None = None

    clock_mhz: int | None = None
    max_clock_mhz: int | None = None
    application_clock_mhz: int | None = None
    default_application_clock_mhz: int | None = None
    power_capped: bool | None = None
    hw_slowdown: bool | None = None
    sw_thermal_slowdown: bool | None = None
    hw_thermal_slowdown: bool | None = None
    power_brake: bool | None = None

    pcie_generation: int | None = None
    max_pcie_generation: int | None = None
    pcie_width: int | None = None
    max_pcie_width: int | None = None
    pcie_replays: int | None = None

    ecc_enabled: bool | None = None
    ecc_pending: bool | None = None
    #: Since the driver was loaded or the GPU reset, as are the corrected ones.
    uncorrected_ecc_errors: int | None = None
    corrected_ecc_errors: int | None = None
    lifetime_uncorrected_ecc_errors: int | None = None
    undated_uncorrected_ecc_errors: int | None = None
    sram_threshold_exceeded: bool | None = None
    repair_pending: bool | None = None
    unrepairable_memory: bool | None = None
    #: For uncorrectable errors.
    remapped_rows: int | None = None
    remapped_rows_correctable: int | None = None
    remap_pending: bool | None = None
    remap_failed: bool | None = None
    banks_without_spares: int | None = None
    retired_pages: int | None = None
    retirement_pending: bool | None = None

    fabric_state: str | None = None
    fabric_status: str | None = None
    clique: int | None = None
    cluster_uuid: str | None = None
    fabric_health: str | None = None
    fabric_bandwidth: str | None = None
    fabric_route_unhealthy: bool | None = None
    fabric_misconfiguration: str | None = None
    #: Where it is in a rack. Slots count the switch trays too; tray indexes do not.
    chassis_serial: str | None = None
    slot: int | None = None
    tray_index: int | None = None
    #: What its NVLinks lead to: "Switch Connected" or "Direct Connected".
    peer_type: str | None = None

    #: The driver's error for a GPU that it cannot reach. Most other fields are then None.
    lost: str | None = None
    #: The fields that the output has, even as N/A.
    shown: frozenset[str] = frozenset()
    #: The text printed in place of a field's value, such as `ERR!`.
    unreadable: Mapping[str, str] = field(default_factory=dict)
    #: Each field as it was printed, to quote.
    printed: Mapping[str, str] = field(default_factory=dict)

    @property
    def errors(self) -> dict[str, str]:
        """The unreadable fields whose error points to the GPU, not to software or permissions."""
        return {}

    @property
    def is_unresponsive(self) -> bool:
        return bool(self.lost)

    @property
    def is_desktop(self) -> bool:
        """A consumer or workstation card, which ships with ECC off or has none."""
        return False

    @property
    def is_for_training(self) -> bool:
        """An HBM part, which is always meant to have ECC on and a full-width link."""
        return False

    @property
    def is_module(self) -> bool:
        """A module on a baseboard, not a card in a slot."""
        return False

    @property
    def is_superchip(self) -> bool:
        """It has a coherent link to its CPU, so its PCIe link carries no data."""
        return False

    def may_omit(self, name: str) -> bool:
        """Whether some drivers never print this field."""
        return False

    @property
    def all_remapped_rows(self) -> int | None:
        counts = [count for count in (self.remapped_rows, self.remapped_rows_correctable) if count is not None]
        return sum(counts) if counts else None

    @property
    def label(self) -> str:
        """`GPU 3`; or its address, if its index is unknown."""
        number = self.pci_address or self.uuid if self.index is None else self.index
        return "the GPU" if number is None else f"GPU {number}"

    @property
    def part(self) -> Part:
        where = f" ({self.pci_address})" if self.pci_address and self.index is not None else ""
        return Part(self.label.removeprefix("the ") + where, self.pci_address or self.label, self.serial)

    def quote(self, *names: str) -> str:
        return "\n".join(dict.fromkeys(self.printed[name] for name in names if name in self.printed))


@dataclass(frozen=True)
class GpuReport:
    """The output of a vendor's tool. The field names are keys in the output of `seatrial inspect --json`."""

    gpus: tuple[Gpu, ...] = ()
    #: The tool's error, if it could reach no GPU at all.
    failure: str | None = None
    #: How many GPUs the driver counts.
    attached: int | None = None
    #: Why the output is incomplete.
    gap: str | None = None
    #: For each GPU, every number in the output with its unit; filled only on request.
    figures: tuple[dict[str, dict[str, Any]], ...] = ()
    #: This output is the only evidence about the host, which need not be a cluster node.
    is_excerpt: ClassVar[bool] = False


def require_responsive(gpus: Sequence[Gpu] | None) -> None:
    """Raise `Unknown` if a GPU is unresponsive, so that the check cannot pass. `gpu.lost` reports that GPU."""
    if failed := [gpu.label for gpu in gpus or () if gpu.is_unresponsive]:
        raise Unknown(f"not checked on {', '.join(failed)}: not responding", blocked_by="gpu.lost")


def part_at(gpus: Sequence[Gpu] | None, index: int | None) -> Part:
    """The part for a GPU that another tool names by its index."""
    return (next((gpu for gpu in gpus or () if gpu.index == index), None) or Gpu(index)).part
