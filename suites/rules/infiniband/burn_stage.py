"""Judge one stage of a burn from its logs and counter readings."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from seatrial.core.errors import NoVerdict, ParseError
from seatrial.core.model import Finding, Status
from seatrial.core.regex import regex
from seatrial.core.structs import replace
from seatrial.core.text import counted
from seatrial.load.infiniband.burn.commands import by_flow
from seatrial.load.infiniband.burn.folder import Role, StageFolder, log_name
from seatrial.load.infiniband.burn.graph import Array
from seatrial.load.infiniband.burn.plan import BurnPlan, Transfer
from seatrial.load.infiniband.reading import CounterBaseline, Reading
from seatrial.load.pairs.perftest import INSTALL
from seatrial.load.servers import LISTENING
from seatrial.parsers import perftest
from seatrial.parsers.infiniband import counters as ib_counters
from seatrial.parsers.infiniband import iblinkinfo
from seatrial.parsers.infiniband.topology import PortKey
from seatrial.suites.rules.infiniband import fabric
from seatrial.suites.rules.infiniband.findings import PortFinding, port_finding
from seatrial.suites.rules.perftest import failure

#: Headers and the rate limiter cost a few percent.
TOLERANCE = 0.9
#: The data counters count words of four bytes.
_GBIT_PER_WORD = 32 / 1e9
_FULL_32_BIT_COUNTER = 2**32 - 1
_EXIT = regex(r"^seatrial: exit (\d{1,3})$", re.MULTILINE)
_MAX_LISTED = 4


class StageOutcome:
    def __init__(self, plan: BurnPlan, folder: StageFolder) -> None:
        self._plan = plan
        self.folder = folder
        self._flows = plan.stages[folder.number - 1]
        self._logs: dict[str, tuple[str, dict[int, str]]] = {}

    @property
    def succeeded(self) -> bool:
        """Whether --resume can skip this stage."""
        return self.folder.has_run and not self.flow_findings and not np.isnan(self.gbit_s).all()

    @cached_property
    def gbit_s(self) -> Array:
        """Each directed link's throughput, measured at the receiving switch if there is one. NaN if unknown."""
        before, after = (self._words(f"traffic-{when}.txt") for when in ("before", "after"))
        rates = np.full(len(self._plan.links), np.nan)
        for index, (a, b) in enumerate(self._plan.links):
            key = (b.key, "PortRcvData") if b.kind == "switch" else (a.key, "PortXmitData")
            # A count that fell was cleared in between.
            if key in before and key in after and before[key] <= after[key] and after[key] != _FULL_32_BIT_COUNTER:
                rates[index] = (after[key] - before[key]) * _GBIT_PER_WORD / self._plan.config.stage_seconds
        return rates

    def _words(self, name: str) -> dict[tuple[PortKey, str], int]:
        counters = self.folder.parsed(name, ib_counters.parse_ibqueryerrors)
        return {
            (row.port.key, kind): n for row in (counters.ports if counters else ()) for kind, n in row.counts.items()
        }

    @cached_property
    def _reading(self) -> Reading:
        before, after = (
            self.folder.parsed(f"errors-{when}.txt", ib_counters.parse_ibqueryerrors) for when in ("before", "after")
        )
        topology = self.folder.parsed("links-after.txt", iblinkinfo.parse)
        are_complete = before and after and before.ports_checked and after.ports_checked
        return Reading(
            topology and topology.renamed({a.node: a.description for a, _ in self._plan.links if a.kind == "hca"}),
            after if are_complete else None,
            CounterBaseline(before, self._plan.config.stage_seconds) if before else None,
            known=self._plan.links[::2],
        )

    @cached_property
    def link_findings(self) -> list[PortFinding]:
        try:
            return fabric.link_findings(self._reading, known_basis="the plan")
        except NoVerdict:
            return [self._unreadable("links", "links-after.txt")]

    @cached_property
    def error_findings(self) -> list[PortFinding]:
        try:
            findings = fabric.error_findings(self._reading)
        except NoVerdict:
            return [self._unreadable("error counters", "errors-after.txt")]
        basis = f"a reading before stage {self.folder.number}"
        return [replace(f, finding=replace(f.finding, basis=basis)) if f.finding.basis else f for f in findings]

    def _unreadable(self, what: str, file: str) -> PortFinding:
        message = f"The {what} could not be read around stage {self.folder.number}"
        remedy = "The host that reads the fabric needs infiniband-diags and root."
        return port_finding(Status.UNKNOWN, (), message, remedy, self.folder.text(file)[-300:])

    @property
    def had_failure(self) -> bool:
        """Whether a failed flow or link explains why links carried less than planned."""
        return bool(self.flow_findings or (self._reading.topology and self._reading.lost_cables))

    @cached_property
    def flow_findings(self) -> list[PortFinding]:
        """One finding per kind of failure, since a lost host fails all of its flows."""
        groups: dict[tuple[Status, str, str], list[tuple[Transfer, Finding]]] = defaultdict(list)
        for flow, finding in self._failures():
            groups[finding.severity, finding.component, finding.remedy].append((flow, finding))
        return [self._summary([flow for flow, _ in group], group[0][1]) for group in groups.values()]

    def _summary(self, flows: list[Transfer], first: Finding) -> PortFinding:
        names = ", ".join(map(str, flows[:_MAX_LISTED])) + (", ..." if len(flows) > _MAX_LISTED else "")
        more = f", and likewise {counted(len(flows) - 1, 'other flow')}" if len(flows) > 1 else ""
        message = f"In stage {self.folder.number}, {flows[0]}: {first.message}{more}"
        ends = (flows[0].source, flows[0].target)
        return port_finding(first.severity, ends, message, first.remedy, first.evidence, component=names)

    def _failures(self) -> Iterator[tuple[Transfer, Finding]]:
        rates = {a.key: rate for (a, _), rate in zip(self._plan.links, self._plan.gbit_s.tolist(), strict=True)}
        for number, flow in enumerate(self._flows):
            server_log, server = self._log(flow.target.host, "servers", number)
            client_log, client = self._log(flow.source.host, "clients", number)
            if LISTENING not in server:
                yield flow, _failure(server, server_log, f"the server on {flow.target.host}", "did not start")
                continue
            gbit_s = _rate(client)
            floor = TOLERANCE * min(flow.gbit_s, self._plan.config.min_fraction * rates[flow.source.key])
            if gbit_s is None:
                yield flow, _failure(client, client_log, f"the client on {flow.source.host}", "gave no result")
            elif gbit_s < floor:
                remedy = "Check both HCAs' PCIe links, and the rate and errors of the links between them."
                message = f"too slow: expected at least {floor:.0f} Gb/s, but found {gbit_s:g}"
                yield flow, Finding(Status.FAIL, "throughput", message, remedy=remedy)

    def _log(self, host: str | None, role: Role, number: int) -> tuple[str, str]:
        """Return the host's full log, and this flow's part of it."""
        name = log_name(host, role)
        if name not in self._logs:
            self._logs[name] = (text := self.folder.text(name), by_flow(text))
        return self._logs[name][0], self._logs[name][1].get(number, "")


def _parse(text: str) -> perftest.PerftestRun | None:
    try:
        return perftest.parse(text)
    except ParseError:
        return None


def _rate(client: str) -> float | None:
    run = _parse(client)
    return run.gbit_s if run and not run.errors and _EXIT.findall(client) == ["0"] else None


def _failure(text: str, log: str, process: str, problem: str) -> Finding:
    """Return perftest's own error if it printed one, or else report `problem` with the end of the log."""
    run = _parse(text)
    if run and (finding := failure(run)):
        return finding
    ending = _EXIT.search(text)
    last_lines = "\n".join([line for line in (text if ending else log).splitlines() if line.strip()][-3:])
    remedy = INSTALL if ending and ending[1] == "127" else "Check that the host is up, and read its log."
    return Finding(Status.UNKNOWN, process, f"{process} {problem}", last_lines, remedy)
