"""Saved output of lspci."""

from __future__ import annotations

from collections import defaultdict

from seatrial.checks import Findings, kind
from seatrial.core.regex import regex
from seatrial.fixtures.host.pcie import PciTree
from seatrial.parsers import lspci
from seatrial.parsers.pci_links import PciLink

_DATA_DIRECT = regex(r"Data Direct|15b3:2100|Mellanox.* Device 2100")


def _gpudirect_ports(tree: PciTree) -> list[PciLink]:
    """The switch ports, except those known to lead to no GPU or NIC, such as ports to NVSwitches or drives."""
    roles_below = defaultdict(set)
    for link in tree.links:
        for port in tree.above(link) if link.role != "PCIe switch" else ():
            roles_below[port.address].add(link.role)

    shows_every_device = any(link.address == "0000:00:00.0" and link.role == "PCI device" for link in tree.links)

    def may_carry(port: PciLink) -> bool:
        if roles := roles_below.get(port.address):
            return bool(roles & {"GPU", "NIC"})
        is_empty = port.width == 0 or (shows_every_device and port.secondary_bus is not None)
        return not is_empty

    ports = (link for link in tree.links if link.role in ("PCIe switch", None) and link.port_type != "Root")
    return [port for port in ports if port.acs_redirect is not None and may_carry(port)]


def _fixtures(listing: lspci.Listing) -> dict[str, object]:
    tree = PciTree(listing.links, is_excerpt=True)
    found: dict[str, object] = {"pci_tree": tree, "pci_errors": list(listing.errors)}
    # Data direct needs ACS on.
    has_data_direct = any(_DATA_DIRECT.search(link.model) for link in listing.links)
    return found if has_data_direct else found | {"switch_ports": _gpudirect_ports(tree)}


def _report_incomplete(listing: lspci.Listing, findings: Findings) -> None:
    if listing.denied:
        findings.unknown("lspci", "lspci was not allowed to read the links", remedy="Run `sudo lspci -vvv`.")
    elif listing.cut_off:
        findings.unknown(
            "lspci", "The text ends before the last device's link", remedy="Provide all of `sudo lspci -vvv`."
        )


kind("lspci", detect=lspci.detect, parse=lspci.parse, provides=_fixtures, judge=_report_incomplete)
