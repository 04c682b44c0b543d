"""The compute trays of multi-node NVLink systems, and their grouping into racks."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property

from msgspec import Struct

from seatrial.core.majority import Majority, majority

#: The `about` of a check that judges a whole rack.
RACK = "rack"
#: A ClusterUUID and a clique id. NCCL joins GPUs over NVLink only where both agree.
Clique = tuple[str | None, int | None]


class Tray(Struct, frozen=True):
    """Where a host says that it is. The field names are keys of the `host_rack` record."""

    #: The NVLink domain's ClusterUUID. None if the tray has joined no domain.
    domain: str | None
    clique: int | None
    #: The serial number of the rack's chassis.
    chassis: str | None = None
    slot: int | None = None
    #: Its place among the rack's compute trays.
    tray_index: int | None = None

    @property
    def partition(self) -> Clique:
        return self.domain, self.clique


class Rack(Struct, frozen=True, dict=True):
    #: The chassis serial number, or else the domain's UUID.
    name: str
    #: By host, in slot order.
    trays: Mapping[str, Tray]

    def __str__(self) -> str:
        return f"rack {self.name}"

    @cached_property
    def cliques(self) -> dict[Clique, list[str]]:
        """The hosts of each clique, the largest first. A tray that has joined no domain is in none."""
        hosts = defaultdict(list)
        for host, tray in self.trays.items():
            if tray.domain:
                hosts[tray.partition].append(host)
        return dict(sorted(hosts.items(), key=lambda entry: -len(entry[1])))

    @cached_property
    def main_clique(self) -> Majority[Clique] | None:
        return majority({clique: len(hosts) for clique, hosts in self.cliques.items()})


def racks_by_host(trays: Mapping[str, Tray]) -> dict[str, Rack]:
    """Group trays by NVLink domain, which may span two chassis. One that left its domain stays with its chassis."""
    domains_in = defaultdict(list)
    for tray in trays.values():
        if tray.chassis and tray.domain:
            domains_in[tray.chassis].append(tray.domain)
    # Some hypervisors give every rack one serial. Then a slot is taken twice, and only the domain tells racks apart.
    slots = defaultdict(list)
    for tray in trays.values():
        slots[tray.chassis].append(tray.slot)
    home = {}
    for chassis, taken in slots.items():
        if chassis and len(set(taken)) == len(taken):
            usual = majority(domains_in[chassis], at_least=1)
            home[chassis] = usual.value if usual else chassis
    groups: dict[str, dict[str, Tray]] = defaultdict(dict)
    for host, tray in sorted(trays.items(), key=lambda entry: (entry[1].chassis or "", entry[1].slot or 0)):
        groups[home.get(tray.chassis or "") or tray.domain or f"of {host}"][host] = tray
    racks = [Rack(_name(key, members, home), members) for key, members in groups.items()]
    return {host: rack for rack in racks for host in rack.trays}


def _name(key: str, trays: Mapping[str, Tray], known_chassis: Mapping[str, str]) -> str:
    serials = dict.fromkeys(tray.chassis for tray in trays.values() if tray.chassis and tray.chassis in known_chassis)
    return "+".join(serials) or key
