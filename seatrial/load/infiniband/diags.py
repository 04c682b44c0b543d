"""Run infiniband-diags on a host, and parse their output."""

from __future__ import annotations

import shlex
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeVar

from msgspec import Struct, field

from seatrial.core.errors import NoVerdict, ParseError, Unknown, Unsupported
from seatrial.core.model import Evidence
from seatrial.parsers.infiniband import counters as ib_counters
from seatrial.parsers.infiniband import iblinkinfo
from seatrial.parsers.infiniband.counters import Counters
from seatrial.parsers.infiniband.topology import Topology

T = TypeVar("T")
#: Runs a command as root. The arguments are the host, the command and a timeout in seconds.
RunAsRoot = Callable[[str, str, float], Evidence]

LINKS = ("iblinkinfo", "-l")
#: --skip-sl avoids a path record query for every port; the empty file overrides the site's thresholds.
ERRORS = ("ibqueryerrors", "--skip-sl", "--threshold-file", "/dev/null", "-s", "PortXmitWait")
TRAFFIC = ("ibqueryerrors", "--skip-sl", "--counters", "--switch")
ROUTES = ("dump_fts", "-n")
SWEEP_SECONDS = 300
#: Enough for a separate fabric on each of 16 rails, plus failures, without ever sweeping from every host.
MAX_SWEEPS = 24
_TRIES_PER_DEVICE = 2
_VIRTUAL_FUNCTION = "client_register for mgmt"


class HostPort(Struct, frozen=True):
    """An InfiniBand port of an inventory host."""

    host: str
    hostname: str
    device: str
    port: int
    guid: str

    @property
    def description(self) -> str:
        return f"{self.hostname} {self.device}"

    def command(self, tool: str, *flags: str) -> str:
        """Pin a tool to this port. By default it takes the first active port, which may be on another fabric."""
        return shlex.join([tool, "-C", self.device, "-P", str(self.port), *flags])


class FabricOutputs(Struct):
    """The tools' output for one fabric."""

    through: HostPort
    outputs: dict[str, Evidence] = field(default_factory=dict)
    topology: Topology | None = None


def discover_fabrics(scan_ports: Sequence[HostPort], run: RunAsRoot) -> list[FabricOutputs]:
    """List the links through each port that no earlier listing contains, so that each fabric is swept once.

    A host cannot tell fabrics apart by itself: they often share a subnet prefix and the subnet manager's LID.
    """
    fabrics: list[FabricOutputs] = []
    seen: set[str] = set()
    failures: Counter[str] = Counter()
    for port in scan_ports:
        if port.guid in seen or failures[port.device] >= _TRIES_PER_DEVICE or len(fabrics) >= MAX_SWEEPS:
            continue
        fabric = FabricOutputs(port, {"links": run(port.host, port.command(*LINKS), SWEEP_SECONDS)})
        fabrics.append(fabric)
        try:
            fabric.topology = topology_in(fabric.outputs["links"])
            seen |= fabric.topology.nodes.keys()
        except NoVerdict:
            failures[port.device] += 1
    failed = [fabric for fabric in fabrics if not fabric.topology and fabric.through.guid not in seen]
    return [fabric for fabric in fabrics if fabric.topology] + failed[:1]


def sample_errors(port: HostPort, run: RunAsRoot, seconds: float) -> Iterator[tuple[str, Evidence]]:
    """Yield the counters as `errors`. If any is non-zero, first yield them as `errors_before` and wait."""
    evidence = run(port.host, port.command(*ERRORS), SWEEP_SECONDS)
    try:
        rows = counters_in(evidence).ports
        again = seconds > 0 and any(row.counts.get(name) for row in rows for name in ib_counters.ERROR_COUNTERS)
    except NoVerdict:
        again = False
    if again:
        yield "errors_before", evidence
        time.sleep(seconds)
        evidence = run(port.host, port.command(*ERRORS), SWEEP_SECONDS)
    yield "errors", evidence


def topology_in(evidence: Evidence) -> Topology:
    if evidence.returncode and _VIRTUAL_FUNCTION in evidence.stderr:
        raise Unsupported("a virtual function is not allowed to read the fabric", optional=True)
    return parsed("iblinkinfo", iblinkinfo.parse, evidence)


def counters_in(evidence: Evidence) -> Counters:
    # It exits 1 when it has found errors.
    counters = parsed("ibqueryerrors", ib_counters.parse_ibqueryerrors, evidence, ok_codes=(0, 1))
    if not counters.ports_checked:
        raise Unknown("ibqueryerrors returned incomplete output", evidence=evidence.last_lines())
    return counters


def parsed(tool: str, parse: Callable[[str], T], evidence: Evidence, ok_codes: Sequence[int] = (0,)) -> T:
    remedy = f"Run {tool} on that host as root, with -C and -P, to see why."
    if evidence.cut_off or (not evidence.not_run and evidence.returncode not in ok_codes):
        raise Unknown(f"{tool} {evidence.ending}", evidence=evidence.last_lines(), remedy=remedy)
    try:
        return parse(evidence.complete().stdout)
    except ParseError as error:
        raise Unknown(f"cannot read {tool}: {error}", evidence=evidence.last_lines(), remedy=remedy) from None


def with_host_names(topology: Topology, host_ports: Mapping[str, HostPort]) -> Topology:
    """Name HCAs that have no node description after their host and device."""
    unnamed = (node for node, port in topology.nodes.items() if port.is_unnamed and node in host_ports)
    return topology.renamed({node: host_ports[node].description for node in unnamed})
