"""Network interfaces, from sysfs and `ip -o addr`."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from ipaddress import ip_interface

from seatrial.core.errors import ParseError
from seatrial.core.model import Part
from seatrial.core.regex import regex
from seatrial.parsers import sysfs

_FOLDER = "/sys/class/net"
_FILES = ["operstate", "flags", "mtu", "address", "speed", "type", "mode", "device/uevent", "master/uevent"]
_BOND_FILES = ["bonding/slaves", "bonding_slave/mii_status", "bonding_slave/ad_aggregator_id"]
_ROUTES = "/proc/net/route"
COMMAND = sysfs.command(*sysfs.under(f"{_FOLDER}/*", [*_FILES, *_BOND_FILES]), _ROUTES)
_ADDRESS = regex(r"^\d+: (\S+)\s+inet6? ([0-9a-f.:]+)(?: peer [0-9a-f.:]+)?(/\d+)?.* scope (global|link)", re.M)
#: A pair of hosts on one cable may have no other IPv4 addresses.
LINK_LOCAL = "169.254."
_IFF_UP = 0x1
_ARPHRD_INFINIBAND = 32


@dataclass(frozen=True)
class Interface:
    name: str
    #: The kernel's operstate: up, down, lowerlayerdown, unknown ...
    state: str
    #: Administratively up, with or without a link.
    enabled: bool
    mtu: int
    mac: str | None
    speed_mbit_s: int | None
    #: With their prefix, as `192.0.2.1/24`: the global ones, then IPv4's link-local.
    addresses: tuple[str, ...]
    pci_address: str | None
    #: The bond or bridge that it is a member of.
    master: str | None
    is_ipoib: bool
    #: IPoIB's datagram or connected.
    mode: str | None
    #: Whether the host's preferred default route uses it.
    has_default_route: bool = False
    #: None unless it is a bond.
    bond_members: tuple[str, ...] | None = None
    #: Its MII status in its bond (up, down, going down ...), and the LACP aggregator that it joined.
    bond_link: str | None = None
    bond_aggregator: int | None = None

    @property
    def place(self) -> str:
        """Its PCI location, which identifies the same interface on a peer whatever its name."""
        return self.pci_address or self.name

    @property
    def subnets(self) -> list[str]:
        return [subnet_of(address) for address in self.addresses]

    @property
    def is_up(self) -> bool:
        return self.enabled and self.state in ("up", "unknown")

    @property
    def part(self) -> Part:
        return Part(self.name, self.name, quote=f"{self.name}: state {self.state}, mtu {self.mtu}")


@lru_cache(1024)
def subnet_of(address: str) -> str:
    return str(ip_interface(address).network)


def parse(listing: str, addresses: Mapping[str, tuple[str, ...]]) -> list[Interface]:
    interfaces = []
    all_files = sysfs.parse(listing)
    default = _default_interface(all_files.get(_ROUTES, ""))
    for name, files in sysfs.by_folder(all_files, _FOLDER).items():
        mtu, flags = sysfs.integer(files.get("mtu")), sysfs.integer(files.get("flags"), 16)
        if mtu is None or flags is None:
            continue  # A container's interface that went away while we read.
        speed = sysfs.integer(files.get("speed"))
        interfaces.append(
            Interface(
                name=name,
                state=files.get("operstate", "unknown"),
                enabled=bool(flags & _IFF_UP),
                mtu=mtu,
                mac=files.get("address") or None,
                speed_mbit_s=speed if speed and speed > 0 else None,
                addresses=addresses.get(name, ()),
                pci_address=sysfs.uevent(files.get("device/uevent")).get("PCI_SLOT_NAME"),
                master=sysfs.uevent(files.get("master/uevent")).get("INTERFACE"),
                is_ipoib=sysfs.integer(files.get("type")) == _ARPHRD_INFINIBAND,
                mode=files.get("mode"),
                has_default_route=name == default,
                bond_members=tuple(files["bonding/slaves"].split()) if "bonding/slaves" in files else None,
                bond_link=files.get("bonding_slave/mii_status"),
                bond_aggregator=sysfs.integer(files.get("bonding_slave/ad_aggregator_id")),
            )
        )
    if not interfaces:
        raise ParseError(f"{_FOLDER} lists no interface")
    return interfaces


def _default_interface(routes: str) -> str | None:
    rows = (line.split() for line in routes.splitlines())
    defaults = [(sysfs.integer(row[6]) or 0, row[0]) for row in rows if row[1:2] == row[7:8] == ["00000000"]]
    return min(defaults)[1] if defaults else None


def parse_addresses(text: str) -> dict[str, tuple[str, ...]]:
    """The addresses of each interface, from `ip -o addr`."""
    if not re.search(r"^\d+: \S+\s+inet", text, re.M):
        raise ParseError("ip lists no address, not even the loopback's")
    addresses: dict[str, tuple[str, ...]] = defaultdict(tuple)
    for name, address, prefix, scope in sorted(_ADDRESS.findall(text), key=lambda found: found[3]):
        if scope == "link" and not address.startswith(LINK_LOCAL):
            continue
        try:
            subnet_of(address + prefix)
        except ValueError as error:
            raise ParseError(str(error)) from None
        addresses[name.partition("@")[0]] += (address + prefix,)
    return dict(addresses)
