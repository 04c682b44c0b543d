"""The values that every layer shares: evidence, findings and verdicts."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, Literal

from msgspec import Struct

from seatrial.core.errors import NeedsSudo, NeedsTool, Unknown

#: What `blocked_by` says when the host itself could not be read.
CONNECTION = "connection"
#: The name, as a rail and as a part, of all of a host's rails used together.
ALL_RAILS = "all rails"


class _Text(str, Enum):
    def __str__(self) -> str:
        return str(self.value)


class Health(_Text):
    OK = "OK"
    UNHEALTHY = "UNHEALTHY"
    CRITICAL = "CRITICAL"
    UNKNOWN = "UNKNOWN"


class Status(_Text):
    """A verdict, from the least severe to the most."""

    SKIP = "skip"
    PASS = "pass"
    WARN = "warn"
    UNKNOWN = "unknown"
    FAIL = "fail"

    @property
    def rank(self) -> int:
        return _RANK[self]

    @property
    def health(self) -> Health:
        return _HEALTH.get(self, Health.UNKNOWN)


_RANK = {status: rank for rank, status in enumerate(Status)}
_HEALTH = {Status.PASS: Health.OK, Status.WARN: Health.UNHEALTHY, Status.FAIL: Health.CRITICAL}


def worst(statuses: Iterable[Status]) -> Status:
    """The most severe status; `skip` when nothing was judged."""
    return max(statuses, key=_RANK.__getitem__, default=Status.SKIP)


@dataclass(frozen=True)
class Evidence:
    """What one command printed."""

    stdout: str = ""
    stderr: str = ""
    returncode: int | None = 0
    duration_seconds: float = 0.0
    #: Why the output is incomplete: a time-out, a signal, too much of it, a dropped connection.
    cut_off: str | None = None
    #: Why the command never ran: its tool is absent, it needs root, sudo refused, or a utility such as awk is absent.
    not_run: Literal["tool", "root", "sudo", "utility"] | None = None
    #: What messages call the command.
    tool: str = "the command"
    #: What in the host's set-up kept it from running, or from running as root, and what to do about that.
    cause: str = ""
    remedy: str = ""

    def complete(self) -> Evidence:
        """This evidence, if the command ran to its end, whatever its exit code."""
        if self.not_run and self.cause:
            raise Unknown(self.cause, evidence=self.last_lines(), remedy=self.remedy)
        if self.not_run == "tool":
            raise NeedsTool(f"{self.tool} is not installed")
        if self.not_run == "root":
            raise NeedsSudo("needs root", remedy="Run again with --sudo.")
        if self.not_run == "sudo":
            raise Unknown(
                "sudo refused to run the probes that need root",
                evidence=self.stderr,
                remedy="Check the password and this user's sudo rights, or give --sudo-password-command.",
            )
        if self.cut_off:
            raise Unknown(f"{self.tool} {self.cut_off}", evidence=self.last_lines())
        return self

    def output(self) -> str:
        """Standard output, if the command ran to its end and exited 0."""
        if self.complete().returncode != 0:
            raise Unknown(f"{self.tool} exited with {self.returncode}", evidence=self.last_lines())
        return self.stdout

    @property
    def lacked_its_tool(self) -> bool:
        """A probe that takes either of two tools says so with the shell's 127."""
        return self.not_run == "tool" or self.returncode == 127

    @property
    def ending(self) -> str:
        """How it ended, to follow the command's name."""
        return self.cut_off or f"exited with {self.returncode}"

    def last_lines(self, count: int = 3) -> str:
        """The end of what was printed, to quote in a finding."""
        text = self.stderr.strip() or self.stdout.strip()
        return "\n".join(text[-2000:].splitlines()[-count:])


class Part(Struct, frozen=True):
    """A piece of hardware or software that a finding can name."""

    name: str
    #: The same for one device in every tool: its PCI address, or its interface or RDMA device name.
    id: str | None = None
    serial: str | None = None
    #: Evidence for findings that bring none of their own.
    quote: str = ""


@dataclass(frozen=True)
class Finding:
    severity: Status
    component: str
    message: str
    evidence: str = ""
    remedy: str = ""
    #: Where the expected value came from.
    basis: str | None = None
    #: The name of the `seatrial fix` that repairs it.
    fix: str | None = None
    part_id: str | None = None
    serial: str | None = None


@dataclass(frozen=True)
class Measurement:
    """A value for reports and history. Its name ends in its unit, such as `bandwidth_gbit_s`."""

    name: str
    value: float
    component: str = ""
    #: The other host, or hosts, of a fabric measurement.
    peer: str | None = None
    floor: float | None = None
    ceiling: float | None = None
    basis: str | None = None
    serial: str | None = None
    #: True for a count since boot, of which only growth matters.
    counter: bool = False
    #: Anything else that describes it: rail, group_size, count, min, max, mean, p25, p50, p75.
    details: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Series:
    """Telemetry over time, as (seconds since the start, value). Its name ends in its unit."""

    name: str
    component: str
    points: tuple[tuple[float, float], ...]


@dataclass(frozen=True)
class CheckResult:
    host: str
    check: str
    status: Status
    findings: tuple[Finding, ...] = ()
    metrics: Mapping[str, float] = field(default_factory=dict)
    measurements: tuple[Measurement, ...] = ()
    series: tuple[Series, ...] = ()
    #: Why it was skipped: not_applicable, waived, busy, needs_sudo, needs_tool, unsupported or not_collected.
    reason: str | None = None
    #: The same, in words.
    detail: str = ""
    #: The check, or `connection`, whose fault left this one unknown.
    blocked_by: str | None = None
    #: What was judged through the host, if not the host itself: "fabric".
    about: str | None = None
    duration_seconds: float = 0.0
    #: True for a skip that nobody owes, such as a vendor's tool that repeats a test of ours.
    optional: bool = False
    #: The last day of the waiver, as YYYY-MM-DD.
    waived_until: str | None = None
    #: The `expect` keys that the verdict depends on, set or not. None in the first release's records.
    expect_keys: tuple[str, ...] | None = ()

    @property
    def health(self) -> Health:
        return self.status.health

    @property
    def message(self) -> str:
        return "; ".join(finding.message for finding in self.findings) or self.detail

    @property
    def suggested_remediation(self) -> str:
        return " ".join(dict.fromkeys(finding.remedy for finding in self.findings if finding.remedy))

    def __str__(self) -> str:
        return f"{self.check}: {self.status}" + (f": {self.message}" if self.message else "")


@dataclass(frozen=True)
class Waiver:
    check: str
    reason: str
    #: The last day on which it holds, as YYYY-MM-DD.
    until: str | None = None


class Shard(Struct, frozen=True):
    """One of the parts that --shard cut a list of hosts into."""

    index: int
    count: int
    #: How many hosts the full list has, and a hash of their names. None in the first release's runs.
    total_hosts: int | None = None
    digest: str | None = None


class EarlierHardware(Struct, frozen=True):
    """The most of each part that earlier runs found under a host's name."""

    gpus: int
    product: str | None
    hostname: str | None = None
    rdma_ports: int = 0
    nvme_drives: int = 0

    def is_of(self, product: str | None, hostname: str | None) -> bool:
        """A name such as `localhost` may have meant another machine."""
        return product == self.product and self.hostname in (None, hostname)


@dataclass(frozen=True)
class Target:
    """A host, with all that the inventory says of it."""

    name: str
    #: How to reach it: `user@host:port` or a testinfra URL.
    address: str = "local://"
    cluster: str | None = None
    group: str | None = None
    profile: str | None = None
    expect: Mapping[str, Any] = field(default_factory=dict)
    load: Mapping[str, Any] = field(default_factory=dict)
    waivers: tuple[Waiver, ...] = ()
    #: What Slurm or Kubernetes said of it: scheduler, state, reason, drained.
    scheduled: Mapping[str, Any] | None = None
    shard: Shard | None = None
    #: The keys of `expect` and `load`, and the word `profile`, that the command line set.
    overrides: tuple[str, ...] = ()
    earlier_hardware: EarlierHardware | None = None
    #: The settings of `load` that say how long loads run, as the inventory has them. None in the first release's runs.
    inventory_lengths: Mapping[str, int] | None = None


class HostEvidence(Struct, frozen=True):
    """Everything that was collected from one host."""

    probes: Mapping[str, Evidence] = {}
    #: Why collection ended early, and ssh's stderr.
    error: str | None = None
    stderr: str = ""
    #: When collection began, by the controller's clock, in seconds since the epoch.
    collected_at: float = 0.0
    #: The counter probes of an earlier run.
    baseline: HostEvidence | None = None


class Trial(Struct, frozen=True):
    """One load that some hosts took part in, and what its commands printed."""

    hosts: tuple[str, ...]
    #: What was run, as JSON values: interfaces, sizes, the round.
    setup: Mapping[str, Any]
    outputs: Mapping[str, Evidence]
