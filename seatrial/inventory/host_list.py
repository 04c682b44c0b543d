"""Reads a plain list of hosts, or an MPI hostfile."""

from __future__ import annotations

import io

from seatrial.core.hostnames import HostBudget
from seatrial.core.model import Target
from seatrial.core.regex import regex
from seatrial.inventory import values
from seatrial.inventory.located import Located
from seatrial.inventory.schema import Inventory

_MPI_OPTION = regex(r"\s[\w-]+\s*=\s*\S+")
_MPICH_SLOTS = regex(r"^([\w.-]+):(\d{1,3})\b(?::\S*)?$")


def read(text: str, source: str) -> Inventory:
    """`node1:8` is MPICH's count of slots. A port is 22, has four digits or more, or follows `user@`."""
    budget, names = HostBudget(), list[str]()
    for number, line in enumerate(io.StringIO(text), 1):
        hosts = _MPI_OPTION.sub("", line.partition("#")[0]).strip().strip("\"'")
        if (slots := _MPICH_SLOTS.match(hosts)) and slots[2] != "22":
            hosts = slots[1]
        if hosts:
            names += values.hosts_in(Located(hosts, f"{source}:{number}"), budget)
    return inventory_of(names)


def inventory_of(names: list[str]) -> Inventory:
    return Inventory({"default": [Target(name, values.address_of(name)) for name in dict.fromkeys(names)]})
