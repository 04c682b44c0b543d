"""The verdict in a sentence, and the problems grouped by what to do about them."""

from __future__ import annotations

from collections import Counter

from msgspec import Struct, field

from seatrial.core.host_errors import connection_remedy
from seatrial.core.model import CONNECTION, Finding, Health, Status
from seatrial.core.text import counted
from seatrial.reporting.summary import FindingGroup, Summary

_HEADLINES = {
    Status.FAIL: "Do not run jobs on {}",
    Status.UNKNOWN: "No verdict on {}",
    Status.WARN: "Someone should look at {}",
}

_SHARED_HEADLINES = {Status.FAIL: "A fault in", Status.UNKNOWN: "No verdict on", Status.WARN: "Someone should look at"}


class Action(Struct):
    remedy: str
    severity: Status
    problems: list[FindingGroup] = field(default_factory=list)

    @property
    def hosts(self) -> list[str]:
        return list(dict.fromkeys(host for problem in self.problems for host in problem.hosts))

    @property
    def fixes(self) -> list[str]:
        return list(dict.fromkeys(problem.finding.fix for problem in self.problems if problem.finding.fix))


def headline(summary: Summary) -> tuple[Status, str]:
    status = summary.decide().status
    counts: Counter[Health] = Counter(map(summary.health, summary.hosts))
    everyone = counted(len(summary.hosts), "host")
    if status is Status.PASS:
        return status, _no_fault(summary, counts[Health.OK])
    if count := counts[status.health]:
        return status, _HEADLINES[status].format(f"{count} of {everyone}")
    if summary.counts[status]:
        return status, f"{_SHARED_HEADLINES[status]} what the hosts share, such as the fabric"
    if summary.missing_shards:
        return status, f"No verdict on {summary.missing_shards}"
    return status, "No verdict: the run did not judge everything"


def _no_fault(summary: Summary, healthy: int) -> str:
    hosts = len(summary.header["hosts"]) if summary.header.get("retest") else len(summary.hosts)
    where = counted(hosts, "host") if healthy == hosts else f"{healthy} of {counted(hosts, 'host')}"
    if summary.header.get("retest"):
        return f"No fault found in what was re-tested, on {where}"
    if summary.missing_shards:
        return f"No fault found on {where}; this run does not cover {summary.missing_shards}"
    return f"No fault found on {where}" + ("" if healthy == hosts else "; nothing was tested on the others")


def actions(summary: Summary) -> list[Action]:
    """The most severe first."""
    by_remedy: dict[tuple[Status, str], Action] = {}
    for problem in (*_unreachable(summary), *summary.problems()):
        severity, remedy = problem.finding.severity, problem.finding.remedy or "Look at the evidence."
        by_remedy.setdefault((severity, remedy), Action(remedy, severity)).problems.append(problem)
    return sorted(by_remedy.values(), key=lambda action: -action.severity.rank)


def _unreachable(summary: Summary) -> list[FindingGroup]:
    problems = []
    for error, hosts in summary.unreachable.items():
        finding = Finding(Status.UNKNOWN, "", error, next(iter(hosts.values())), connection_remedy(error))
        problems.append(FindingGroup(finding, {CONNECTION: None}, dict.fromkeys(hosts)))
    return problems
