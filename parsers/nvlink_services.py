"""Fabric Manager and IMEX: their units, their processes, and the manager's version."""

from __future__ import annotations

from msgspec import Struct

from seatrial.core.errors import ParseError
from seatrial.core.regex import regex
from seatrial.parsers import sysfs

# The processes count too: under Kubernetes they run in the driver's container, with no unit.
COMMAND = (
    "systemctl show -p Id -p LoadState -p ActiveState nvidia-fabricmanager nvidia-imex; echo;"
    " grep -shx -e nv-fabricmanage -e nvidia-imex /proc/[0-9]*/comm;"
    " command -v nv-fabricmanager >/dev/null && nv-fabricmanager --version; echo; echo end"
)
_VERSION = regex(r"Fabric Manager version is ?: ?(\d[\d.]{1,20})")


class Service(Struct, frozen=True):
    #: systemd's ActiveState; None if it has no unit.
    state: str | None
    has_process: bool

    @property
    def is_running(self) -> bool:
        return self.has_process or self.state == "active"


class NvlinkServices(Struct, frozen=True):
    fabric_manager: Service
    imex: Service
    fabric_manager_version: str | None


def parse(text: str) -> NvlinkServices:
    lines = text.splitlines()
    if lines[-1:] != ["end"]:
        raise ParseError("the listing of services is incomplete")
    units = map(sysfs.uevent, text.split("\n\n"))
    states = {unit.get("Id"): unit.get("ActiveState") for unit in units if unit.get("LoadState") != "not-found"}
    version = _VERSION.search(text)
    return NvlinkServices(
        fabric_manager=Service(states.get("nvidia-fabricmanager.service"), "nv-fabricmanage" in lines),
        imex=Service(states.get("nvidia-imex.service"), "nvidia-imex" in lines),
        fabric_manager_version=version[1] if version else None,
    )
