"""The kernel: its log of this boot, its modules and its command line."""

from __future__ import annotations

from collections.abc import Callable

from seatrial.checks import Expect, Findings, Key, Trait, check
from seatrial.core.errors import NotApplicable
from seatrial.core.long_text import shape_of
from seatrial.core.structs import replace
from seatrial.fixtures.host.environment import KERNEL_CMDLINE, KERNEL_MODULES
from seatrial.fixtures.host.pcie import PciTree
from seatrial.parsers.environment import Environment
from seatrial.parsers.kernel.events import KernelLog, Unrecognised
from seatrial.parsers.kernel.patterns import Patterns
from seatrial.parsers.pci_links import PciErrors
from seatrial.parsers.sysfs.pci import PciDevice
from seatrial.suites.rules.kernel.events import RatedEvent, lookback_hours, quote, rate, report_events
from seatrial.suites.rules.kernel.span import record_span, require_span
from seatrial.suites.rules.kernel.xids import persistent_sxids, persistent_xids, report_sxids, report_xids

KERNEL_BENIGN = Key(
    "kernel.benign", list[str], "Parts of kernel lines that are harmless here. Digits match any digit, and * any text."
)

_MAX_UNRECOGNISED = 10
_INFINIBAND_CLASS = 0x0207
_LOG_CHECKS = ("xid", "sxid", "gpu_driver", "pcie", "mce", "rdma", "storage", "lockups")


def _without(log: KernelLog, is_superseded: Callable[[RatedEvent], bool]) -> KernelLog:
    return replace(log, events=tuple(event for event in log.events if not is_superseded(rate(event))))


def _judge_events(log: KernelLog, subject: str, expect: Expect, findings: Findings) -> None:
    report_events(log, subject, findings)
    persistent = (event for event in log.events if event.subject == subject and rate(event).hours is None)
    require_span(log, lookback_hours(subject), persistent, expect, findings)


@check(caused_by=["gpu.lost", "gpu.ecc", "gpu.row_remap", "gpu.sram", "gpu.retired_pages"])
def test_xid(kernel_log: KernelLog, expect: Expect, findings: Findings) -> None:
    """No GPU has logged an Xid error that is still unresolved.

    Each GPU gets one finding: the first fault of its cascade, classed as hardware, driver or application, with
    NVIDIA's action. A hardware fault is reported until an Xid 154 says that no recovery is needed, or
    `seatrial fix gpu-reset` or `acknowledge-xids` clears it. An application's Xid is a warning for an hour.

    Like every check of the log, it is unknown if the log does not reach back to the boot, or for a check of the last
    day, that far. `kernel.log_days` accepts a shorter log.
    """
    report_xids(kernel_log, findings)
    record_span(kernel_log, findings)
    require_span(kernel_log, None, persistent_xids(kernel_log), expect, findings)


def test_sxid(kernel_log: KernelLog, expect: Expect, findings: Findings) -> None:
    """No NVSwitch has logged a fatal SXid error since boot, or a non-fatal one in the last day."""
    report_sxids(kernel_log, findings)
    require_span(kernel_log, None, persistent_sxids(kernel_log), expect, findings)


@check(caused_by=["gpu.driver", "gpu.lost", "gpu.count", "gpu.nouveau", "kernel.xid"])
def test_gpu_driver(kernel_log: KernelLog, expect: Expect, findings: Findings) -> None:
    """The NVIDIA driver has not logged that a GPU fell off the bus or could not be initialised.

    On a live host `gpu.driver` compares the library with the module, so one container's old library fails nothing.
    """
    log = _without(kernel_log, lambda event: bool(event.read_live_by) and not kernel_log.is_excerpt)
    _judge_events(log, "gpu_driver", expect, findings)


@check(caused_by=["gpu.lost", "kernel.xid", "gpu.pcie_width", "pcie.links", "pcie.aer"])
def test_pcie(
    kernel_log: KernelLog,
    pci_tree: PciTree | None,
    pci_errors: list[PciErrors] | None,
    pci_devices: list[PciDevice] | None,
    environment: Environment | None,
    expect: Expect,
    findings: Findings,
) -> None:
    """The kernel has logged no PCIe error, no device whose driver failed, and no adapter that its link limits.

    Where the link itself can be read, `pcie.links` judges it in place of the line from boot. Where the kernel has
    counted a device's corrected errors, `pcie.aer` judges their rate in place of their lines. A device that
    has a driver now is not blamed for an earlier failure to load one.
    """
    live = {("pcie.links", link.address) for link in (pci_tree.links if pci_tree else ()) if link.width}
    live |= {("pcie.aer", errors.address) for errors in pci_errors or () if errors.correctable}
    live |= {("driver", device.address) for device in pci_devices or () if device.driver}
    log = _without(kernel_log, lambda event: (event.read_live_by, event.part) in live)
    if environment and environment.is_virtual:
        log = _without(log, lambda event: event.read_live_by == "pcie.links")  # A VM's links are emulated.
    _judge_events(log, "pcie", expect, findings)


@check(caused_by=["memory.edac", "cpu.throttle"])
def test_mce(kernel_log: KernelLog, expect: Expect, findings: Findings) -> None:
    """The kernel has logged no uncorrected memory or CPU error since boot, and no corrected one in the last day.

    A fatal error that the firmware recorded in the previous boot is a warning.
    """
    _judge_events(kernel_log, "mce", expect, findings)


@check(caused_by=["pcie.links"])
def test_rdma(kernel_log: KernelLog, expect: Expect, findings: Findings) -> None:
    """No network adapter has logged overheating, a rejected cable, a command time-out or a health error."""
    _judge_events(kernel_log, "rdma", expect, findings)


@check(caused_by=["storage.raid", "storage.nvme_count", "storage.nvme_health"])
def test_storage(kernel_log: KernelLog, expect: Expect, findings: Findings) -> None:
    """The kernel has logged no I/O error, NVMe reset, failed controller or RAID member, or damaged file system.

    Errors on a network volume (Ceph, iSCSI, NVMe over Fabrics) are a warning for an hour: detaching one causes them.
    """
    _judge_events(kernel_log, "storage", expect, findings)


@check(caused_by=["kernel.xid", "kernel.storage", "kernel.nfs", "storage.mounts"])
def test_lockups(kernel_log: KernelLog, expect: Expect, findings: Findings) -> None:
    """The kernel has not crashed since boot, and has had no stuck CPU or hung task in the last day."""
    _judge_events(kernel_log, "lockups", expect, findings)


@check(caused_by=["system.file_handles"])
def test_oom(kernel_log: KernelLog, expect: Expect, findings: Findings) -> None:
    """The host has not run out of memory or file handles in the last day, nor a job hit its limit in the last hour."""
    _judge_events(kernel_log, "oom", expect, findings)


@check(caused_by=["storage.mounts"])
def test_nfs(kernel_log: KernelLog, expect: Expect, findings: Findings) -> None:
    """Each NFS or Lustre server that stopped responding has come back."""
    _judge_events(kernel_log, "nfs", expect, findings)


@check(caused_by=[f"kernel.{name}" for name in _LOG_CHECKS])
def test_unrecognised(
    kernel_log: KernelLog, unrecognised_lines: list[Unrecognised], expect: Expect, findings: Findings
) -> None:
    """The last day's log has no suspect line that is neither a known fault nor known to be harmless.

    A line is suspect by its words or by its log level. In the first five minutes of a boot, only words such as
    `fatal` count. Lines that differ only in numbers and addresses are one finding, with their count.
    """
    allowed = Patterns(expect.or_default(KERNEL_BENIGN, []).value)
    lines = [
        line
        for line in unrecognised_lines
        if kernel_log.is_recent(line, 24) and allowed.first_in(shape_of(line.first_line)) is None
    ]
    remedy = "Look the line up. If it is harmless here, add part of it to `kernel.benign` under `expect:`."
    for line in lines[:_MAX_UNRECOGNISED]:
        findings.warn("kernel log", f"Unrecognised line: {line.template[:160]}", evidence=quote(line), remedy=remedy)
    if rest := lines[_MAX_UNRECOGNISED:]:
        findings.warn("kernel log", f"{len(rest)} more unrecognised lines", evidence=quote(*rest), remedy=remedy)
    require_span(kernel_log, 24, (), expect, findings)


@check(caused_by=["gpu.driver"])
def test_modules(environment: Environment, pci_devices: list[PciDevice], expect: Expect, findings: Findings) -> None:
    """The kernel modules that the inventory names are loaded, and so are those that InfiniBand adapters need."""
    needed = {}
    if any(device.driver == "mlx5_core" and device.class_code == _INFINIBAND_CLASS for device in pci_devices):
        needed = dict.fromkeys(("mlx5_ib", "ib_uverbs"), "the hardware's own report")
    if named := expect(KERNEL_MODULES):
        needed |= {name.replace("-", "_"): named.basis for name in named.value}
    if not needed:
        raise NotApplicable("no module is expected")
    for name, basis in needed.items():
        if name not in environment.modules:
            findings.fail(
                name,
                f"Expected the module {name} to be loaded, but it is not",
                evidence=f"there is no /sys/module/{name}",
                basis=basis,
                remedy=f"Run `modprobe {name}`, and list it in /etc/modules-load.d.",
            )


def test_cmdline(
    environment: Environment,
    bus_parameters: Trait[str],
    pci_tree: PciTree | None,
    expect: Expect,
    findings: Findings,
) -> None:
    """The kernel was started with the expected parameters, and on x86 bare metal the IOMMU is in passthrough.

    With none expected, the IOMMU and PCI parameters are those of its peers.
    """
    named, usual = expect(KERNEL_CMDLINE), bus_parameters.majority()
    endpoints = [link for link in pci_tree.links if link.role in ("GPU", "NIC")] if pci_tree else []
    # Grace needs its SMMU to translate.
    translated = [end for end in endpoints if end.role == "GPU" and (end.iommu or "").startswith("DMA")]
    evidence = " ".join(environment.cmdline)
    remedy = "Change the kernel parameters in the boot loader, and reboot."
    if named:
        if missing := " ".join(word for word in named.value if word not in environment.cmdline):
            message = f"Expected {missing} on the kernel's command line, but it is not there"
            findings.warn("kernel", message, evidence=evidence, basis=named.basis, remedy=remedy)
    elif translated and len(endpoints) > 1 and environment.arch == "x86_64":
        message = "Expected IOMMU passthrough, but the IOMMU translates GPU traffic, which slows or breaks GPUDirect"
        remedy = "Add iommu=pt to the kernel parameters in the boot loader, and reboot."
        findings.warn("kernel", message, evidence=evidence, remedy=remedy)
    elif usual and usual.value != bus_parameters.value:
        message = f"Expected IOMMU and PCI parameters {usual.value}, but found {bus_parameters.value}"
        findings.warn("kernel", message, evidence=evidence, basis=usual.basis, remedy=remedy)
