"""Reach fabrics through the inventory's hosts."""

from __future__ import annotations

import io
from collections.abc import Iterable

from seatrial.core.console import say
from seatrial.core.errors import NotApplicable, Unknown
from seatrial.core.hostnames import fold
from seatrial.core.model import Evidence
from seatrial.core.structs import replace
from seatrial.fixtures.host.infiniband import NEEDS, find_ports
from seatrial.run.collect import collect
from seatrial.run.hosts import Hosts
from seatrial.transport.remote import Connections


class LiveFabrics:
    """The hosts' InfiniBand ports, of which at least one can read its fabric."""

    def __init__(self, hosts: Hosts, more_fixtures: Iterable[str] = ()) -> None:
        self.connections = hosts.connect()
        self.fleet = fleet = collect(hosts.targets, self.connections, [*NEEDS, *more_fixtures])
        self.host_ports, self.scan_ports, errors = find_ports(fleet, fleet.targets)
        if not self.scan_ports:
            error = min(
                errors.values(), key=lambda error: (isinstance(error, NotApplicable), isinstance(error, Unknown))
            )
            affected = fold(host for host, other in errors.items() if other.message == error.message)
            message = f"no host can read a fabric: {affected}: {error.message}"
            raise Unknown(message, evidence=error.evidence, remedy=error.remedy or "Name a host on it with --hosts.")
        if unreachable := [host for host in fleet.targets if fleet.view(host).evidence.error]:
            say(f"Could not reach {fold(unreachable)}.")

    def as_root(self, host: str, command: str, timeout: float) -> Evidence:
        """Run a command as root and keep all its output, which can exceed the limit for probes."""
        output = io.BytesIO()
        evidence = stream(self.connections, host, command, timeout, output, root=True)
        return replace(evidence, stdout=output.getvalue().decode(errors="replace"))


def stream(
    connections: Connections, host: str, command: str, timeout: float, into: io.BufferedIOBase, *, root: bool
) -> Evidence:
    """Run a command, with no limit on how much it prints."""

    def write(data: bytes) -> None:
        into.write(data)

    evidence = connections.run(host, command, timeout, root=root, on_output=write)
    return replace(evidence, cut_off=None) if evidence.returncode == 0 else evidence
