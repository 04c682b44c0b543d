"""The answer to "why did the job end, and where did that begin?"."""

from __future__ import annotations

import re
import shlex
from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum

from seatrial.core.hostnames import fold
from seatrial.core.model import Finding, Status
from seatrial.core.structs import replace
from seatrial.parsers.job.layout import is_address
from seatrial.reporting.verdict import exit_code_of


class Cause(str, Enum):
    HARDWARE = "hardware"
    CONFIG = "config"
    APPLICATION = "application"
    SCHEDULER = "scheduler"
    NONE = "none"
    UNDETERMINED = "undetermined"


@dataclass(frozen=True)
class Triage:
    cause: Cause
    #: Where the failure began. Empty if that cannot be told, or if all hosts are alike.
    hosts: tuple[str, ...] = ()
    #: The hosts that a hardware sign condemns.
    drain: tuple[str, ...] = ()
    #: The first failure comes first.
    findings: tuple[Finding, ...] = ()
    #: The ranks at which it began.
    ranks: tuple[int, ...] = ()
    #: Every host that the evidence names.
    job_hosts: tuple[str, ...] = ()
    #: False if the job ended well, and if the evidence merely stops.
    shows_failure: bool = True
    #: The line which shows that it ended well.
    ending: str = ""
    #: False if the log shows that the job failed, and nothing more.
    has_lead: bool = True

    @property
    def status(self) -> Status:
        return {Cause.NONE: Status.PASS, Cause.UNDETERMINED: Status.UNKNOWN}.get(self.cause, Status.FAIL)

    @property
    def exit_code(self) -> int:
        return exit_code_of(self.status)

    def with_finding(self, finding: Finding) -> Triage:
        return replace(self, findings=(*self.findings, finding))

    def with_suspect(self, host: str, finding: Finding) -> Triage:
        """Add evidence that points to a host without condemning it. The host is named if no cause is known."""
        hosts = tuple(dict.fromkeys((*self.hosts, host))) if self.cause is Cause.UNDETERMINED else self.hosts
        return replace(self.with_finding(finding), hosts=hosts)

    def with_hardware_fault(self, host: str, finding: Finding) -> Triage:
        """Add a hardware sign from a host. Hosts that were only suspects are no longer named."""
        drain = tuple(dict.fromkeys((*self.drain, host)))
        ranks = self.ranks if host in self.hosts else ()
        findings = (with_drain_command(finding, [host]), *self.findings)
        return Triage(Cause.HARDWARE, drain, drain, findings, ranks, self.job_hosts)


def with_drain_command(finding: Finding, hosts: Collection[str]) -> Finding:
    names, addresses = ([host for host in hosts if is_address(host) is wanted] for wanted in (False, True))
    steps = [f"Drain the node that has the address {address}." for address in addresses]
    if names:
        reason = f"Reason=seatrial: {re.split(r'[.:] ', finding.message)[0][:100]}"
        steps.append(shlex.join(["scontrol", "update", f"NodeName={fold(names)}", "State=DRAIN", reason]))
    return replace(finding, remedy="\n".join(filter(None, [*steps, finding.remedy])))
