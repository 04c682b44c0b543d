"""Fits advice to someone who rents the host, and so cannot reseat a card or, in a container, change the host at all."""

from __future__ import annotations

from fnmatch import fnmatchcase

from msgspec import Struct

from seatrial.checks import Expect, Key, fixture
from seatrial.core.errors import NeedsSudo, NeedsTool, NotApplicable, NoVerdict, Unknown, Unsupported
from seatrial.core.model import CONNECTION, Finding, Status
from seatrial.core.structs import replace
from seatrial.parsers.environment import Environment
from seatrial.parsers.gpu_devices import GpuAccess
from seatrial.parsers.sysfs.pci import PciDevice

RENTED = Key(
    "system.rented", bool, "Whether someone else runs the host. Default: true in a cloud or an unprivileged container."
)
#: The checks whose faults are in hardware, and whose remedies may need hands on it.
_HARDWARE = (
    *("gpu.count", "gpu.lost", "gpu.ecc", "gpu.ecc_corrected", "gpu.inforom", "gpu.pcie_*", "gpu.r[eo]*", "gpu.sram"),
    *("gpu.temperature", "gpu.throttle", "nvlink.errors", "nvlink.s*", "nvlink.topology", "dcgm.*", "pcie.*"),
    *("rdma.count", "rdma.counters", "rdma.flaps", "rdma.port_state", "rdma.rate", "rdma.subnet_manager"),
    *("rdma.ber", "rdma.firmware", "rdma.transceiver*", "net.link", "net.errors", "net.rails", "memory.size"),
    *("memory.edac", "kernel.mce", "kernel.pcie", "kernel.*xid", "storage.nvme_*", "fleet.vbios"),
    *("stress.*", "fabric.ib_*", "fabric.tcp", "fabric.nvlink_*"),
)
#: The checks of what belongs to the host, and not to a container on it.
_OF_THE_HOST = (
    *("gpu.*", "nvlink.*", "dcgm.*", "pcie.*", "rdma.*", "ib.*", "cpu.*", "kernel.*", "docker.*", "memory.*"),
    *("system.*", "storage.nvme_*", "storage.raid", "storage.zpool", "net.link", "net.errors", "net.bond", "net.mtu"),
    "stress.gpu_counters",
    *("net.rails", "fleet.bios", "fleet.driver", "fleet.gsp", "fleet.kernel", "fleet.vbios", "fleet.split"),
)
_OF_THE_CONTAINER = ("gpu.processes", "memory.shm")
#: A container cannot tell whether the host has these.
_HIDDEN = ("system.bmc_*", "nvlink.fabric_manager")
_NEW_CONTAINER = (
    "This cannot be fixed from inside a container. If it persists after a restart of the container, send "
    "`seatrial bundle` to whoever runs the host, and ask for another machine."
)
_ASK_THE_HOST = "Only whoever runs the host can look into this. Ask them, or waive the check."


def _is_among(check_id: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(check_id, pattern) for pattern in patterns)


def _is_out_of_reach(check_id: str) -> bool:
    return _is_among(check_id, _OF_THE_HOST) and check_id not in _OF_THE_CONTAINER


class Tenant(Struct, frozen=True):
    """Someone who rents a whole machine, or a virtual one."""

    provider: str

    def finding(self, check_id: str, finding: Finding) -> Finding:
        if finding.severity is Status.UNKNOWN or not _is_among(check_id, _HARDWARE):
            return finding
        note = f"A hardware fault is for {self.provider} to repair: send them `seatrial bundle`."
        return replace(finding, remedy=f"{finding.remedy} {note}".strip())

    def reason(self, check_id: str, reason: NoVerdict) -> NoVerdict:
        return reason


class ContainerTenant(Tenant, frozen=True):
    #: As "a container with 2 of the host's 8 GPUs".
    container: str

    def finding(self, check_id: str, finding: Finding) -> Finding:
        remedy = finding.remedy
        if finding.severity is not Status.UNKNOWN:
            remedy = _NEW_CONTAINER if _is_out_of_reach(check_id) or _is_among(check_id, _HARDWARE) else remedy
        # The share of the GPUs is the renter's to state.
        elif _is_out_of_reach(check_id) and check_id != "gpu.count":
            remedy = _ASK_THE_HOST
        return replace(finding, remedy=remedy, fix=None)

    def reason(self, check_id: str, reason: NoVerdict) -> NoVerdict:
        """Neither root nor a tool would show the host to a container."""
        lacks_log = isinstance(reason, Unknown) and check_id.startswith("kernel.") and reason.blocked_by != CONNECTION
        lacks_tool = isinstance(reason, NeedsTool) and _is_out_of_reach(check_id)
        seems_absent = isinstance(reason, NotApplicable) and _is_among(check_id, _HIDDEN)
        if lacks_log or lacks_tool or seems_absent or isinstance(reason, NeedsSudo):
            return Unsupported(
                f"{'the kernel log, with its Xids, is ' if lacks_log else ''}not visible from {self.container}",
                remedy=_ASK_THE_HOST,
                evidence=reason.evidence or reason.message,
                optional=reason.optional or seems_absent,
            )
        return reason


@fixture
def tenant(
    environment: Environment | None, gpu_access: GpuAccess | None, bus_gpus: list[PciDevice] | None, expect: Expect
) -> Tenant | None:
    """Who the advice is for, unless that is the host's owner."""
    stated = expect(RENTED)
    if stated and not stated.value:
        return None
    provider, on_bus = expect.cloud.provider if expect.cloud else "the provider", len(bus_gpus or ())
    if environment and environment.is_container:
        if share := gpu_access and gpu_access.share_of(on_bus):
            return ContainerTenant(provider, f"a container with {share} of the host's {on_bus} GPUs")
        if stated or environment.is_unprivileged:
            return ContainerTenant(provider, "a container")
    return Tenant(provider) if stated or expect.cloud else None
