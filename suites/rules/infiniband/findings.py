"""A finding together with the fabric ports that it concerns."""

from __future__ import annotations

from msgspec import Struct

from seatrial.core.model import Finding, Status
from seatrial.parsers.infiniband.topology import Port

RESEAT = "Reseat both ends and clean the fibre. If it persists, replace the cable, then each transceiver in turn."


class PortFinding(Struct, frozen=True):
    finding: Finding
    #: Empty if the finding is about the entire fabric.
    ports: tuple[Port, ...]
    #: The link degrades traffic, so jobs are better off with it disabled.
    disable: bool


def port_finding(
    severity: Status,
    ports: tuple[Port, ...],
    message: str,
    remedy: str,
    evidence: str = "",
    basis: str | None = None,
    component: str | None = None,
    disable: bool = False,
) -> PortFinding:
    """Build a finding whose component defaults to the link between `ports`."""
    name = component or " <-> ".join(map(str, ports)) or None
    finding = Finding(severity, name or "the fabric", message, evidence, remedy, basis, part_id=name)
    return PortFinding(finding, ports, disable)
