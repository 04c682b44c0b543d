"""The PCIe bus."""

from __future__ import annotations

import re
from collections.abc import Iterator

from msgspec import Struct

from seatrial.checks import Baseline, Expect, Findings, Key, check
from seatrial.core.errors import NotApplicable
from seatrial.core.model import Part, Status
from seatrial.core.regex import regex
from seatrial.fixtures.host.counters import Window
from seatrial.fixtures.host.pcie import PciTree
from seatrial.parsers.pci_links import PciErrors, PciLink
from seatrial.parsers.sysfs.pci import DATA_DIRECT_ID
from seatrial.parsers.sysfs.rdma import RdmaPort

PCIE_ACS = Key("pcie.acs", bool, "True where ACS redirection is meant to be on, as on a host of virtual machines.")

MAX_CORRECTED_PER_HOUR = 60
_RESEAT = "Power off the node, and reseat the device and its riser or cable. If the fault persists, replace them."
_HARDWARE_BASIS = "the hardware's own report"
# These GPUs talk to their CPU over NVLink; their PCIe link status is meaningless.
_SUPERCHIP = regex(r"GB10\b|G[BH][23]00|\b(?:2e12|2941|2342|2348)\b")


class _LinkSpec(Struct, frozen=True):
    """A link to check, with the width and speed that both its ends support."""

    link: PciLink
    width: int | None
    speed_gt_s: float | None
    #: A GPU slows its link when it is idle.
    may_idle: bool
    severity: Status


def _spec_of(link: PciLink, port: PciLink | None, *, may_idle: bool = False, fails: bool = False) -> _LinkSpec:
    ends = (link, port) if port else (link,)
    width = link.max_width and min(end.max_width for end in ends if end.max_width)
    speed = link.max_speed_gt_s and min(end.max_speed_gt_s for end in ends if end.max_speed_gt_s)
    return _LinkSpec(link, width, speed, may_idle, Status.FAIL if fails else Status.WARN)


def _capped_by_peer_drives(spec: _LinkSpec, tree: PciTree) -> _LinkSpec:
    """Backplanes often give drives two lanes, or an older generation, by design: the host's best drive shows it."""
    drives = [link for link in tree.links if link.model == spec.link.model and not link.is_gone]
    width = min(spec.width or 0, max(2, *(drive.width or 0 for drive in drives)))
    speed = min(spec.speed_gt_s or 0, max(8, *(drive.speed_gt_s or 0 for drive in drives)))
    return _LinkSpec(spec.link, width, speed, False, Status.WARN)


def _links_to_judge(tree: PciTree) -> Iterator[_LinkSpec]:
    uplinks: dict[str | None, _LinkSpec] = {}
    for link in tree.links:
        above = list(tree.above(link))
        port = above[0] if above else None
        is_gpu = link.role == "GPU"
        if link.role in ("GPU", "NIC", "NVMe drive"):
            for switch, its_port in zip(above[1::2], above[2::2], strict=False):
                may_idle = is_gpu and (switch.address not in uplinks or uplinks[switch.address].may_idle)
                uplinks[switch.address] = _spec_of(switch, its_port, may_idle=may_idle)
        if link.role == "NIC":
            yield _spec_of(link, port, fails=bool(re.search("15b3|Mellanox", link.model)))
        elif link.role == "NVMe drive" and not tree.is_excerpt:
            yield _capped_by_peer_drives(_spec_of(link, port), tree)
        elif tree.is_excerpt and _is_relevant(link, tree):
            yield _spec_of(link, port, may_idle=is_gpu, fails=is_gpu)
    yield from uplinks.values()


def _is_relevant(link: PciLink, tree: PciTree) -> bool:
    """Whether to check a link of an excerpt: devices that jobs use, unidentified ones, and one that is shown alone."""
    if link.role == "GPU":
        return link.is_gone or not _SUPERCHIP.search(link.model)
    return link.role in ("NVMe drive", None) or link.is_gone or link.port_type == "Upstream" or len(tree.links) == 1


def _report_downgrade(spec: _LinkSpec, findings: Findings) -> bool:
    """Report a link that is narrower or slower than expected, and return whether it is."""
    link, remedy = spec.link, _RESEAT
    if not link.width:
        return False  # An empty slot, or a virtual function.
    is_narrow = link.width < spec.width if spec.width else "width" in link.downgraded
    is_slow = (link.speed_gt_s or 0) < spec.speed_gt_s if spec.speed_gt_s else "speed" in link.downgraded
    if is_narrow:
        expected, found = f"x{spec.width}" if spec.width else "more lanes", f"x{link.width}"
    elif is_slow and link.speed_gt_s and not spec.may_idle:
        expected, found = (
            f"{spec.speed_gt_s:g} GT/s" if spec.speed_gt_s else "a higher speed",
            f"{link.speed_gt_s:g} GT/s",
        )
        if link.role is None:
            remedy = f"An idle GPU slows its link: if this is one, check again under load. {_RESEAT}"
    else:
        return False
    message = f"Expected {expected}, but found {found} on {link.part.name}"
    findings.add(spec.severity, link, message, basis=_HARDWARE_BASIS, remedy=remedy)
    return True


def _report_small_slot(link: PciLink, rate_gbit_s: float | None, findings: Findings) -> None:
    """Warn if the slot gives less bandwidth than both the card supports and its port needs."""
    if not (link.width and link.speed_gt_s and link.max_width and link.max_speed_gt_s and rate_gbit_s):
        return
    slot_gbit_s = link.width * link.speed_gt_s
    if slot_gbit_s < link.max_width * link.max_speed_gt_s and slot_gbit_s < rate_gbit_s:
        findings.warn(
            link,
            f"{link.part.name} has a {rate_gbit_s:g} Gb/s port, limited by a PCIe slot of {slot_gbit_s:g} Gb/s"
            f" (x{link.width} at {link.speed_gt_s:g} GT/s)",
            basis=_HARDWARE_BASIS,
            remedy=f"Move it to a slot with x{link.max_width} at {link.max_speed_gt_s:g} GT/s.",
        )


@check(caused_by=["gpu.pcie_width", "gpu.lost"])
def test_links(pci_tree: PciTree, rdma_ports: list[RdmaPort] | None, findings: Findings) -> None:
    """NICs, NVMe drives, and the switches above them and above GPUs, have the PCIe links that both ends support.

    A NIC's slot must also carry its port's rate. A GPU's own link is `gpu.pcie_width`, except in the output of lspci.
    """
    rates = {port.pci_address: port.rate_gbit_s for port in rdma_ports or () if port.is_active}
    # With data direct, the GPUs' traffic does not cross the NIC's slot.
    if any(link.model == DATA_DIRECT_ID for link in pci_tree.links):
        rates = {}
    # The functions of one card share its link.
    cards: dict[object, _LinkSpec] = {}
    for spec in _links_to_judge(pci_tree):
        cards.setdefault(spec.link.address[:-2] if spec.link.address else spec.link.quote, spec)
    if not pci_tree.is_excerpt and not any(spec.link.width for spec in cards.values()):
        raise NotApplicable("no NIC, NVMe drive or switch shows a PCIe link")
    for spec in cards.values():
        link = spec.link
        if link.is_gone:
            remedy = "Power-cycle the node. If the fault persists, check the device's power and reseat it."
            findings.fail(link, f"{link.part.name} is not responding: it has fallen off the bus", remedy=remedy)
        elif not _report_downgrade(spec, findings):
            _report_small_slot(link, rates.get(link.address), findings)


@check(caused_by=["gpu.lost", "pcie.links"])
def test_aer(pci_errors: list[PciErrors], counter_window: Window, baseline: Baseline, findings: Findings) -> None:
    """No PCIe device has had a fatal error since boot, or keeps logging non-fatal or corrected ones.

    Corrected errors count from 60 an hour, and non-fatal ones from one an hour: since the previous run, or else on
    average since boot.
    """
    earlier: list[PciErrors] | None = baseline.get("pci_errors")
    before = {errors.address: errors for errors in earlier or ()}
    for errors in pci_errors:
        part = Part(f"PCI device {errors.address or ''}".strip(), errors.address)
        then = before.get(errors.address, PciErrors(None))
        if errors.flags:
            message = f"{part.name} has logged uncorrectable PCIe errors: {', '.join(errors.flags)}"
            findings.warn(part, message, evidence=f"UESta: {'+ '.join(errors.flags)}+", remedy=_RESEAT)
        if errors.fatal:
            message = f"Expected no fatal PCIe error, but {part.name} has had {errors.fatal} since boot"
            findings.fail(part, message, evidence=f"TOTAL_ERR_FATAL {errors.fatal}", remedy=_RESEAT)
        for kind, limit in (("nonfatal", 1), ("correctable", MAX_CORRECTED_PER_HOUR)):
            if count := getattr(errors, kind):
                findings.measure(part, f"pcie_{kind}_errors", count, counter=True)
            growth = counter_window.growth(count, None if earlier is None else getattr(then, kind))
            if growth.per_hour >= limit and not errors.fatal:
                message = f"Expected under {limit} {kind} PCIe errors an hour, but {part.name} has had"
                evidence = f"aer_dev_{kind}: {count}"
                findings.warn(part, f"{message} {growth.count} {growth.period}", evidence=evidence, remedy=_RESEAT)


def test_acs(switch_ports: list[PciLink], expect: Expect, findings: Findings) -> None:
    """On bare metal, no PCIe switch redirects the traffic between GPUs and NICs through the CPU (ACS)."""
    if (allowed := expect(PCIE_ACS)) and allowed.value:
        raise NotApplicable(f"{allowed.basis} expects ACS to be on")
    if redirecting := [port for port in switch_ports if port.acs_redirect]:
        addresses = " ".join(filter(None, (port.address for port in redirecting)))
        findings.warn(
            "PCIe switches",
            f"Expected ACS redirection off, but it is on in {len(redirecting)} of {len(switch_ports)} switch ports,"
            " which slows or breaks GPUDirect",
            evidence=f"ACSCtl: ReqRedir+ or CmpltRedir+ {addresses}".strip(),
            remedy="Unless the host runs virtual machines, disable ACS in the BIOS, or at each boot with"
            " `setpci -s ADDRESS ECAP_ACS+0x6.w=0000`.",
        )
