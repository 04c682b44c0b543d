"""Groups the ports of many hosts into rails: the sets of ports that can reach each other."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from ipaddress import ip_interface
from typing import TypeVar

from msgspec import Struct

from seatrial.core.model import ALL_RAILS as ALL_RAILS
from seatrial.load.networks import ETHERNET, NetworkKind
from seatrial.load.pairs.localise import Endpoint
from seatrial.load.pairs.perftest import Side
from seatrial.parsers.sysfs.net import Interface

K = TypeVar("K")


class Port(Struct, frozen=True):
    """A host's attachment to one rail."""

    host: str
    #: What findings call it: its interface, or its RDMA port.
    name: str
    #: Its position in the host, which is the same on its peers.
    place: str
    #: Equal among hosts that should be identical.
    peer_group: Hashable = None
    interface: Interface | None = None
    #: With its prefix.
    address: str | None = None
    #: The folders above and of its PCI function in sysfs, from the root complex down.
    pci_path: tuple[str, ...] = ()
    #: Whether it has a route through a gateway.
    routed: bool = False
    rate_gbit_s: float | None = None
    rdma: Side | None = None
    #: The LID of its subnet manager, on InfiniBand.
    manager: int | None = None
    #: The index, in PCI order, of the GPU nearest to it.
    gpu_index: int | None = None
    kind: NetworkKind = ETHERNET
    #: The NCCL plugin that drives it, by its name in `PLUGINS`.
    plugin: str | None = None
    #: Whether a collective can be confined to this port and the GPU that it serves.
    works_alone: bool = True
    #: The platform has GPUDirect, though the PCI bus does not show it.
    has_gpudirect: bool = False

    @property
    def end(self) -> Endpoint:
        return Endpoint(self.host, self.name)

    @property
    def card(self) -> tuple[str, str]:
        """Equal among the ports of one adapter, which share its PCIe link."""
        address = self.pci_path[-1] if self.pci_path else self.interface and self.interface.pci_address
        return self.host, address.rpartition(".")[0] if address else self.name

    @property
    def ip(self) -> str:
        return (self.address or "").partition("/")[0]

    @property
    def carries_handshake(self) -> bool:
        """Whether tools make their first TCP connection over this port, not over the management network."""
        return self.kind.needs_address and "." in self.ip and not self.plugin

    @property
    def network(self) -> str:
        if self.manager is not None:
            return f"InfiniBand {self.manager}"
        return str(ip_interface(self.address or "").network) if self.kind.needs_address else self.kind.name


def rails_of(ports: Iterable[Port]) -> dict[str, list[Port]]:
    """The ports that can be load partners, by the name of their rail. A port with no partner is on none."""
    rails: dict[str, list[Port]] = {}
    for group in _grouped((port.peer_group, port) for port in ports).values():
        for network, members in _networks(group).items():
            found = _rails_within(members)
            for rail in found:
                by_subnet = len(found) == 1 and "/" in network
                name = first = network if by_subnet else Counter(port.name for port in rail).most_common(1)[0][0]
                copies = 1
                while name in rails:
                    copies += 1
                    name = f"{first} ({copies})"
                rails[name] = rail
    return rails


def _networks(ports: Sequence[Port]) -> dict[str, list[Port]]:
    """Group ports by subnet. Routed subnets that each hold only some of the hosts count as one network."""
    hosts = len({port.host for port in ports})
    reach = Counter(network for network, _ in {(port.network, port.host) for port in ports})
    return _grouped(("routed" if port.routed and reach[port.network] < hosts else port.network, port) for port in ports)


def _rails_within(ports: list[Port]) -> list[list[Port]]:
    """Where a host has several ports in one network, match them by position, and any left over by order."""
    if len({port.host for port in ports}) == len(ports):
        return [ports] if len(ports) > 1 else []
    by_place = _grouped((port.place, port) for port in ports).values()
    left_over = _grouped((rail[0].host, rail[0]) for rail in by_place if len(rail) == 1).values()
    by_order = _grouped(numbered for of_host in left_over for numbered in enumerate(of_host)).values()
    return [rail for rail in (*by_place, *by_order) if len(rail) > 1]


def _grouped(keyed: Iterable[tuple[K, Port]]) -> dict[K, list[Port]]:
    groups = defaultdict(list)
    for key, port in keyed:
        groups[key].append(port)
    return groups


def fabrics_of(rails: Mapping[str, Sequence[Port]]) -> list[dict[str, Sequence[Port]]]:
    """Group the rails that have hosts in common."""
    fabrics: list[tuple[set[str], dict[str, Sequence[Port]]]] = []
    for name, ports in rails.items():
        hosts, joined = {port.host for port in ports}, dict[str, Sequence[Port]]()
        for touching in [fabric for fabric in fabrics if not fabric[0].isdisjoint(hosts)]:
            fabrics.remove(touching)
            hosts, joined = hosts | touching[0], joined | touching[1]
        fabrics.append((hosts, joined | {name: ports}))
    return [joined for _, joined in fabrics]


def hosts_of(rails: Mapping[str, Sequence[Port]]) -> list[str]:
    """The hosts on these rails, in the order of the largest rail."""
    return list(dict.fromkeys(port.host for rail in sorted(rails.values(), key=len, reverse=True) for port in rail))
