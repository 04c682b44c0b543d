"""Each rule of the checks of interfaces, on both sides of its threshold."""

import pytest

from seatrial.core.errors import ParseError
from seatrial.core.model import Evidence
from seatrial.parsers.sysfs.net import parse_addresses
from tests.helpers.described import DOWN, HOUR, Earlier, host, ib, nic, roce, table

NO_LINK, SET_DOWN = {"state": "down"}, {"state": "down", "enabled": False}
IPOIB = {"is_ipoib": True, "mode": "datagram"}
NAMED = {"fabric.interfaces": ["eth0"]}
UP = host(nic(0), nic(1))

test_link = table("net.link", {
    "down unlike its peers": ([host(nic(0), nic(1, **NO_LINK)), UP, UP], "warn", "eth1 to be up, but it has no link"),
    "down everywhere": ([host(nic(0), nic(1, **NO_LINK))] * 3, "pass"),
    "the other socket": ([host(nic(0), nic(1, **NO_LINK)), *[host(nic(0, **NO_LINK), nic(1))] * 2], "pass"),
    "named": (host(nic(0, **SET_DOWN), expect=NAMED), "fail", "administratively down"),
    "named, and virtual": (host(nic(0, **SET_DOWN, pci_address=None), expect=NAMED), "fail"),
    "named, and missing": (host(nic(1, pci_address=None), expect=NAMED), "fail", "named eth0"),
    "left to rdma.port_state": (host(roce(0, **DOWN), nic(0, **NO_LINK), expect=NAMED), "pass"),
    "IPoIB down on an active port": (host(ib(0, interface="eth0"), nic(0, **SET_DOWN), expect=NAMED), "fail"),
    "left to net.bond": ([host(nic(0), nic(1, **NO_LINK, bond_link="down")), UP, UP], "pass"),
    "slower than its peers": ([host(nic(0, speed_mbit_s=100), nic(1)), UP, UP], "warn", "found 100"),
    "left to rdma.rate": ([host(roce(0), nic(0, speed_mbit_s=100), nic(1)), UP, UP], "pass"),
    "no speed shown": ([host(nic(0, speed_mbit_s=None), nic(1)), UP, UP], "pass"),
    "slower than agreed": (host(nic(0), expect=NAMED | {"fabric.speed_mbit_s": 400_001}), "fail"),
    "as agreed": (host(nic(0), expect=NAMED | {"fabric.speed_mbit_s": 400_000}), "pass"),
    "nothing physical": (host(nic(0, pci_address=None)), "skip"),
})  # fmt: skip


def end(number, mtu, subnet="192.0.2", expect=None, profile=None, **more):
    return host(roce(0), nic(0, f"{subnet}.{number}/24", mtu=mtu, **more), expect=expect, profile=profile)


test_mtu = table("net.mtu", {
    "jumbo": ([end(1, 9000), end(2, 9000)], "pass"),
    "1500 at both ends": ([end(1, 1500), end(2, 1500)], "warn", "Expected MTU 9000", "fix='mtu'"),
    "the small end of a pair": ([end(1, 1500), end(2, 9000)], "fail", "h2, on its subnet", "silently"),
    "the large end of a pair": ([end(1, 9000), end(2, 1500)], "pass"),
    "larger than the rest": ([end(1, 9000), end(2, 4200), end(3, 4200)], "fail", "2 other hosts"),
    "routed, unlike its peers": ([end(1, 4200), end(1, 9000, "198.51.100"), end(1, 9000, "203.0.113")], "warn"),
    "stated": ([end(1, 9000, expect={"fabric.mtu": 4200}), end(2, 9000)], "fail", "the inventory"),
    "a site profile's": (end(1, 4200, profile={"fabric.mtu": 9000}), "warn", "profile site"),
    "1500 as agreed": (end(1, 1500, expect={"fabric.mtu": 1500}), "pass"),
    "IPoIB cannot do 9000": (end(1, 2044, expect={"fabric.mtu": 9000}, **IPOIB), "pass"),
    "IPoIB can do 4092": (end(1, 2044, expect={"fabric.mtu": 4092}, **IPOIB), "fail", "fix=None"),
    "Ethernet can": (end(1, 2044, expect={"fabric.mtu": 9000}), "fail"),
    "IPoIB ends differ": ([end(1, 2044, **IPOIB), end(2, 4092, **IPOIB)], "warn"),
    "the management port": (end(1, 1500, has_default_route=True), "skip"),
})  # fmt: skip

BARE, BARE_IPOIB = host(roce(0), nic(0)), host(ib(0, interface="eth0"), nic(0, **IPOIB))
IPOIB_ENDS = [host(ib(0, interface="eth0"), nic(0, f"192.0.2.{n}/24", **IPOIB)) for n in (2, 3)]
test_addresses = table("net.addresses", {
    "has one": (end(1, 9000), "pass"),
    "RoCE without": (BARE, "warn", "Cluster Assistant"),
    "RoCE without, unlike its peers": ([BARE, end(2, 9000), end(3, 9000)], "fail"),
    "named": (host(nic(0), expect=NAMED), "fail"),
    "in a bridge": (host(roce(0), nic(0, master="br0")), "pass"),
    "lent to containers": (host(roce(0, lends=True), nic(0)), "pass"),
    "InfiniBand needs none": ([BARE_IPOIB] * 3, "pass"),
    "unless its peers have": ([BARE_IPOIB, *IPOIB_ENDS], "warn"),
    "twice": ([end(1, 9000)] * 6, "fail", "192.0.2.1", "h2, h3, h4 and 2 more"),
    "a service address": ([host(nic(0, "192.0.2.1/32", f"192.0.2.{n}/24")) for n in (2, 3)], "pass"),
    "link-local twice": ([end(1, 9000, "169.254.7")] * 2, "pass"),
    "a container bridge": ([host(nic(0, "172.17.0.1/16", pci_address=None))] * 2, "skip"),
})  # fmt: skip


def erring(errors, packets=0, then=None, **more):
    earlier = Earlier() if then is None else Earlier(HOUR, net_counters={"eth0": {"tx_errors": then}})
    return host(nic(0, **more), net_counters={"eth0": {"tx_errors": errors, "tx_packets": packets}}, baseline=earlier)


test_errors = table("net.errors", {
    "a thousandth": (erring(1000, 1_000_000), "pass", "tx_errors_count"),
    "more": (erring(1000, 999_999), "warn", "0.1%"),
    "a few among few": (erring(999, 2000), "pass"),
    "old": (erring(5010, then=5000), "pass"),
    "growing": (erring(5011, 10**9, then=5000), "warn", "11 since"),
    "Wi-Fi": (erring(5000, speed_mbit_s=None), "skip"),
    "virtual": (erring(5000, pci_address=None), "skip"),
    "down": (erring(5000, **NO_LINK), "skip"),
    "left to rdma.counters": (erring(5000, **IPOIB), "skip"),
    "not counted": (host(nic(0)), "skip"),
})  # fmt: skip


def bond(*links, aggregators=(1, 1), addresses=(), **more):
    members = [nic(n, bond_link=link, bond_aggregator=aggregators[n]) for n, link in enumerate(links)]
    names = tuple(member.name for member in members)
    return host(nic(9, *addresses, name="bond0", bond_members=names, **more), *members, nic(5))


test_bond = table("net.bond", {
    "complete": ([bond("up", "up")] * 2, "pass"),
    "one down": (bond("up", "down"), "warn", "without eth1"),
    "all down": (bond("down", "down"), "fail"),
    "one missing": ([bond("up"), bond("up", "up"), bond("up", "up")], "warn", "Expected 2 members"),
    "two aggregators": (bond("up", "up", aggregators=(1, 2)), "warn", "LACP"),
    "the module's own": (bond(), "skip"),
    "empty, with an address": (bond(addresses=["192.0.2.1/24"]), "fail"),
    "set down": (bond("down", **SET_DOWN), "skip"),
    "none": (host(nic(0, "192.0.2.1/24")), "skip"),
})  # fmt: skip


def two_rails(second, *guarded, first="192.0.2.1/24", port=roce, **more):
    ports = [port(n, interface=f"eth{n}") for n in (0, 1)]
    return host(*ports, nic(0, first), nic(1, *filter(None, [second]), **more), arp_guarded=set(guarded))


test_arp = table("net.arp", {
    "two subnets": (two_rails("198.51.100.1/24"), "pass"),
    "one": (two_rails("192.0.2.2/24", "eth0"), "warn", "off on eth1"),
    "guarded by all": (two_rails("192.0.2.2/24", "all"), "pass"),
    "guarded by each": (two_rails("192.0.2.2/24", "eth0", "eth1"), "pass"),
    "in a VRF": (two_rails("192.0.2.2/24", master="vrf1"), "pass"),
    "one has no address": (two_rails(None), "pass"),
    "IPv6": (two_rails("2001:db8::2/64", first="2001:db8::1/64"), "skip"),
    "InfiniBand": (two_rails("192.0.2.2/24", port=ib), "skip"),
})  # fmt: skip

FOUND = Evidence("192.0.2.1       STREAM node\n192.0.2.1       DGRAM\n")
test_hostname = table("net.hostname", {
    "resolves": ([host(name_lookup=FOUND)] * 2, "pass"),
    "does not": (host(name_lookup=Evidence(returncode=2)), "warn", "/etc/hosts"),
    "no answer": (host(name_lookup=Evidence()), "unknown"),
    "twice": ([host(name_lookup=FOUND, hostname="ubuntu")] * 2, "warn", "also named ubuntu", "h2"),
})  # fmt: skip


def test_of_link_local_addresses_only_ipv4s_count_and_they_come_last():
    text = (
        "2: eth0    inet 169.254.7.1/16 brd 169.254.255.255 scope link eth0\\       valid_lft forever\n"
        "2: eth0    inet6 fe80::1/64 scope link \\       valid_lft forever\n"
        "2: eth0    inet 192.0.2.1/24 scope global eth0\\       valid_lft forever\n"
    )
    assert parse_addresses(text) == {"eth0": ("192.0.2.1/24", "169.254.7.1/16")}
    with pytest.raises(ParseError):
        parse_addresses("")
