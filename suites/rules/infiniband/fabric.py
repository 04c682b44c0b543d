"""Apply the link, counter and cabling rules to a fabric, and attribute each finding to a host or to the fabric."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache

from seatrial.checks import Findings
from seatrial.core.errors import NotShown, NoVerdict, Unknown
from seatrial.core.model import Finding, Status
from seatrial.core.structs import replace
from seatrial.load.infiniband.reading import Reading
from seatrial.load.infiniband.scan import Fabrics, FabricScan
from seatrial.suites.rules.infiniband import cabling, counters, links, pattern
from seatrial.suites.rules.infiniband.findings import PortFinding, port_finding

FabricRule = Callable[[Reading], list[PortFinding]]
_EARLIER_RUN = "an earlier run, which saw a cable there"
_INCOMPLETE = "The listing is incomplete: some switches appear only as the far end of a link"
_LIST_AGAIN = "List the entire fabric again. If it persists, the tool's warnings name the unresponsive switch."


def dead_link_findings(reading: Reading, known_basis: str = _EARLIER_RUN) -> list[PortFinding]:
    """Report planned or previously seen cables that have no link."""
    topology = reading.require_topology()
    if not topology.is_complete:
        return [] if reading.is_excerpt else [port_finding(Status.UNKNOWN, (), _INCOMPLETE, _LIST_AGAIN)]
    return [
        *links.down_findings(topology.dead_cables(reading.planned_cables), topology, cabling.BASIS, planned=True),
        *links.down_findings(reading.lost_cables, topology, known_basis, planned=False),
    ]


def link_findings(reading: Reading, known_basis: str = _EARLIER_RUN) -> list[PortFinding]:
    dead = dead_link_findings(reading, known_basis)
    reported = {port.key for found in dead for port in found.ports}
    listed = links.listing_findings(reading.require_topology())
    return dead + [found for found in listed if not any(port.key in reported for port in found.ports)]


def error_findings(reading: Reading) -> list[PortFinding]:
    if reading.errors is None:
        raise reading.read_error or NotShown("the text has no counters")
    if not reading.errors.covers_errors:
        raise Unknown("there are no error counters to judge", remedy="Run ibqueryerrors, or perfquery without -x.")
    found = list(counters.counter_findings(reading.errors, reading.baseline, reading.topology))
    if reading.errors.is_cut_off and not found:
        raise Unknown("the counter output is incomplete", remedy="Provide the complete output, to its last line.")
    return found


def cabling_findings(reading: Reading) -> list[PortFinding]:
    """Report miswiring, except what a dead link already explains."""
    topology = reading.require_topology()
    if not topology.is_complete:
        raise NotShown(_INCOMPLETE, remedy=_LIST_AGAIN)
    if reading.plan:
        return list(cabling.miswired(reading.planned_cables, topology))
    explained = {end.name for cable in reading.lost_cables for end in cable}
    return [f for f in pattern.pattern_findings(topology) if not any(port.name in explained for port in f.ports)]


def report_fabrics(fabrics: Fabrics, rule: FabricRule, findings: Findings) -> None:
    """Add the findings that belong to no host. An unreadable fabric does not hide another fabric's findings."""
    errors = []
    for reading in fabrics.readings:
        try:
            for found in rule(reading):
                if not fabrics.scan.hosts_at(found.ports):
                    findings.append(found.finding)
        except NoVerdict as error:
            errors.append(error)
    if errors and (len(errors) == len(fabrics.readings) or isinstance(errors[0], Unknown)):
        raise errors[0]


@lru_cache(maxsize=1)  # Every host's check asks about the same scan.
def findings_by_host(scan: FabricScan) -> dict[str, list[Finding]]:
    """Return the findings on each inventory host's links, with the host's device as `part_id`."""
    found: list[PortFinding] = []
    for reading in (reading for readings in scan.readings.values() for reading in readings):
        for rule in (link_findings, error_findings, cabling_findings):
            with contextlib.suppress(NoVerdict):
                found += rule(reading)
    by_host = defaultdict(list)
    for each in found:
        for host, device in scan.hosts_at(each.ports).items():
            by_host[host].append(replace(each.finding, part_id=device or each.finding.part_id))
    return by_host
