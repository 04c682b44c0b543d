"""Addresses, names, bonds and error counts."""

from __future__ import annotations

from collections import defaultdict

from seatrial.checks import Baseline, Expect, Findings, Trait
from seatrial.core.errors import NotApplicable, Unknown
from seatrial.core.model import Evidence, Status
from seatrial.fixtures.host.counters import Window
from seatrial.fixtures.host.network import FABRIC_INTERFACES
from seatrial.fixtures.host.network_traits import Claims, shared_claims
from seatrial.fixtures.host.rails import Rail
from seatrial.parsers.identity import Identity
from seatrial.parsers.sysfs.net import Interface
from seatrial.suites.rules.rdma_ports import CHECK_CABLE, judge_errors

SUBJECT = "net"
_GIVE_ADDRESS = (
    "Assign one in the host's network configuration; if net.netplan fails, fix that first. "
    "On a DGX Spark, run NVIDIA Sync's Cluster Assistant again."
)
_NOT_FOUND = 2
# With no previous run, errors are compared with all traffic since boot. A few errors in a few packets are noise.
_MAX_ERROR_RATIO, _MIN_ERRORS = 0.001, 1000


def test_addresses(
    ip_addresses: Evidence,
    job_interfaces: list[Interface] | None,
    rails: list[Rail] | None,
    addressed_rails: Trait[dict[str, bool]] | None,
    address_claims: Trait[Claims],
    expect: Expect,
    findings: Findings,
) -> None:
    """Each fabric interface that needs an address has one, and no address is duplicated in the cluster.

    RoCE needs an address. InfiniBand needs one only if the inventory names its interface, or peers have one.
    """
    if not job_interfaces and not address_claims.value:
        raise NotApplicable("no physical interface has an address")
    named = expect(FABRIC_INTERFACES)
    ports = {rail.interface: rail.port for rail in rails or ()}
    for interface in job_interfaces or ():
        if interface.addresses or interface.master:
            continue
        port = ports.get(interface)
        usual = addressed_rails.majority(port.place) if addressed_rails and port else None
        expected = named or (usual if usual and usual.value else None)
        is_roce = port is not None and not port.is_infiniband
        if expected or (port and is_roce and not port.lends):
            findings.add(
                Status.FAIL if named or (expected and is_roce) else Status.WARN,
                interface,
                f"{interface.name} is up, but has no address",
                basis=expected.basis if expected else None,
                remedy=_GIVE_ADDRESS,
            )
    for _, address, others in shared_claims(address_claims):
        remedy = "Give one of them another address. If they are on separate networks, put them in separate clusters."
        findings.fail(address, f"Another host has the address {address}", evidence=f"also on {others}", remedy=remedy)


def test_errors(
    interfaces: list[Interface],
    net_counters: dict[str, dict[str, int]],
    counter_window: Window,
    baseline: Baseline,
    expect: Expect,
    findings: Findings,
) -> None:
    """No Ethernet interface's errors are growing fast or, on a first run, exceed 0.1% of its packets."""
    wired = [i for i in interfaces if i.pci_address and i.is_up and i.speed_mbit_s and not i.is_ipoib]
    physical = [interface for interface in wired if interface.name in net_counters]
    if not physical:
        raise NotApplicable("no wired Ethernet interface is up")
    before = baseline.get("net_counters") or {}
    for interface in physical:
        counts = net_counters[interface.name]
        for name, total in (("rx_errors", "rx_packets"), ("tx_errors", "tx_packets")):
            if not (errors := counts.get(name)):
                continue
            findings.measure(interface, f"{name}_count", errors, counter=True)
            if (then := before.get(interface.name, {}).get(name)) is not None:
                judge_errors(interface, name, counter_window.growth(errors, then), expect, findings)
            elif errors >= _MIN_ERRORS and errors > _MAX_ERROR_RATIO * counts.get(total, 0):
                message = f"{name} are more than {_MAX_ERROR_RATIO:.1%} of the packets on {interface.name}"
                evidence = f"since boot: {name} {errors}, {total} {counts.get(total, 0)}"
                findings.warn(interface, message, evidence=evidence, remedy=CHECK_CABLE)


def test_bond(interfaces: list[Interface], bond_sizes: Trait[dict[str, int]], findings: Findings) -> None:
    """Each bond has as many members as on peers, all with a link and, under LACP, in one aggregator."""
    # Loading the bonding module makes an empty bond0 that nobody asked for.
    bonds = [i for i in interfaces if i.enabled and i.bond_members is not None and (i.bond_members or i.addresses)]
    if not bonds:
        raise NotApplicable("no bond")
    for bond in bonds:
        members = [interface for interface in interfaces if interface.name in (bond.bond_members or ())]
        up = [member for member in members if member.bond_link == "up"]
        evidence = "\n".join(f"{member.name}: {member.bond_link}" for member in members)
        usual = bond_sizes.majority(bond.name)
        if not up:
            findings.fail(bond, f"No member of {bond.name} has a link", evidence=evidence, remedy=CHECK_CABLE)
        elif down := [member.name for member in members if member not in up]:
            message = f"{bond.name} is running without {', '.join(down)}"
            findings.warn(bond, message, evidence=evidence, remedy=CHECK_CABLE)
        elif usual and len(members) < usual.value:
            message = f"Expected {usual.value} members of {bond.name}, but found {len(members)}"
            remedy = "Look for the missing interface in `ip link`, and in the bond's settings."
            findings.warn(bond, message, evidence=evidence, basis=usual.basis, remedy=remedy)
        elif len({member.bond_aggregator for member in members}) > 1:
            evidence = "\n".join(f"{member.name}: aggregator {member.bond_aggregator}" for member in members)
            message = f"The members of {bond.name} have not joined one LACP aggregator, so only some carry traffic"
            findings.warn(bond, message, evidence=evidence, remedy="Put their switch ports in one LAG or MLAG.")


def test_arp(rails: list[Rail], roce_addresses_read: bool, arp_guarded: set[str], findings: Findings) -> None:
    """RoCE rails that share an IPv4 subnet do not answer ARP for each other."""
    on_subnet: dict[str, set[str]] = defaultdict(set)
    for rail in (rail for rail in rails if "." in (rail.subnet or "") and not rail.port.is_infiniband):
        if interface := rail.interface:  # no break
            # Interfaces in different VRFs do not see each other's addresses.
            vrf = f" in {interface.master}" if interface.master else ""
            on_subnet[f"{rail.subnet}{vrf}"].add(interface.name)
    if not on_subnet:
        raise NotApplicable("no RoCE rail has an IPv4 address")
    for subnet, names in on_subnet.items():
        if len(names) > 1 and "all" not in arp_guarded and (unguarded := sorted(names - arp_guarded)):
            findings.warn(
                subnet,
                f"{' and '.join(sorted(names))} share a subnet, and answer ARP for each other",
                evidence=f"arp_ignore and arp_filter are off on {', '.join(unguarded)}",
                remedy="Give each rail a separate subnet; or set net.ipv4.conf.all.arp_ignore=1 and "
                "arp_announce=2, and route by source address.",
            )


def test_hostname(identity: Identity, name_lookup: Evidence, name_claims: Trait[Claims], findings: Findings) -> None:
    """The host's name resolves on the host, and no other host of the cluster has it."""
    if name_lookup.returncode == _NOT_FOUND:
        findings.warn(
            "host name",
            "The host's name does not resolve",
            evidence=f"getent ahosts {identity.hostname}: not found",
            remedy="Add it to /etc/hosts or to DNS. MPI and PyTorch look it up when a job starts.",
        )
    elif " STREAM" not in name_lookup.output():
        raise Unknown("getent printed no address", evidence=name_lookup.last_lines())
    for what, name, others in shared_claims(name_claims):
        findings.warn(
            what,
            f"Another host is also named {name}",
            evidence=f"also on {others}",
            remedy="Rename one with `hostnamectl set-hostname`. MPI treats hosts with the same name as one.",
        )
