"""What one host recorded while a job ran: its kernel's lines, its restarts and its BMC's events."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timezone
from enum import Enum

from seatrial.checks import Findings
from seatrial.core.model import Finding, Status
from seatrial.core.structs import replace
from seatrial.parsers.ipmitool import BmcEvent
from seatrial.parsers.kernel import log as kernel_log
from seatrial.parsers.kernel.events import KernelLog
from seatrial.parsers.kernel.window import Line, TimedLog
from seatrial.suites.rules.bmc import rule_for
from seatrial.suites.rules.kernel.events import rate, report_events
from seatrial.suites.rules.kernel.xids import report_sxids, report_xids, xid_table

#: Allows for clocks that differ, and for a driver that logs a fault after the job has died of it.
SLACK_SECONDS = 60
#: A node that crashed may take this long to boot again.
RESTART_SECONDS = 1800
#: A fault this close to the job's end may have ended it: PyTorch waits up to 30 minutes for a dead rank.
_LATE_SECONDS = 2400
#: Failures of these subjects are hardware's, except for the events that software causes too.
_HARDWARE_SUBJECTS = ("gpu_driver", "pcie", "mce", "rdma", "storage")
_ALSO_SOFTWARE = ("api_mismatch", "fabric_manager_mismatch", "init_failed", "filesystem_error", "command_timeout")
_OOM_KILLS = ("cgroup_oom", "host_oom")
_CRASH_RECORDS = ("previous_boot_fatal_error", "previous_boot_crash")
_LINK_DOWN = re.compile(r"\b(?:Link (?:is )?down|Cable unplugged)\b", re.IGNORECASE)
#: The driver says so after a reset. That does not undo what the Xid did to the job.
_RECOVERED = re.compile(r"Xid .*: 154, .* to 0x0 ")
_READ_LOGS = "Read the end of `journalctl -b -1` there, its BMC's events and any crash dump."


class Weight(Enum):
    #: It condemns the host.
    HARDWARE = "hardware"
    #: The kernel killed a process for want of memory.
    OOM = "oom"
    #: It names the host, if nothing else explains the failure.
    SUSPECT = "suspect"
    NOTE = "note"


@dataclass(frozen=True)
class Sign:
    weight: Weight
    #: The same on each host that shows the same thing.
    kind: str
    #: The weight decides its severity in the answer.
    finding: Finding
    #: It was logged near the job's end.
    is_late: bool = True


@dataclass(frozen=True)
class Window:
    """When a job ran, in seconds since the epoch."""

    start: float
    end: float

    def __str__(self) -> str:
        return f"from {clock_time(self.start)} to {clock_time(self.end)}"

    @property
    def late(self) -> float:
        return max(self.start, self.end - _LATE_SECONDS)


def clock_time(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, timezone.utc):%Y-%m-%d %H:%M:%S} UTC"


def restart_in(log: TimedLog, window: Window) -> float | None:
    return next((time for time in log.boots() if window.start < time <= window.end + RESTART_SECONDS), None)


def kernel_signs(log: TimedLog, window: Window) -> Iterator[Sign]:
    restart = restart_in(log, window)
    # A boot logs faults and link changes of its own.
    end = min(window.end + SLACK_SECONDS, restart - 1 if restart and restart > window.late else float("inf"))
    late = list(_signs_in(log.between(window.late, end)))
    yield from late
    seen = {(sign.kind, sign.finding.component) for sign in late}
    for sign in _signs_in(log.between(window.start, window.late) if window.start < window.late else []):
        if sign.weight is Weight.HARDWARE and (sign.kind, sign.finding.component) not in seen:
            yield replace(sign, is_late=False)
    if restart:
        when = "during the job" if restart <= window.end else "just after the job ended"
        last = log.between(window.start, restart - 1)[-3:]
        evidence = "\n".join([*(_stamped(line) for line in last), f"booted at {clock_time(restart)}"])
        finding = Finding(Status.WARN, "", f"It restarted {when}", evidence, _READ_LOGS)  # no break
        yield Sign(Weight.SUSPECT, "restart", finding)
        booted = _parsed(log.between(restart - 1, restart + kernel_log.BOOT_SECONDS))
        for event in (event for event in booted.events if event.name in _CRASH_RECORDS):
            weight = Weight.HARDWARE if event.name == _CRASH_RECORDS[0] else Weight.NOTE
            yield from _event_signs(replace(booted, events=(event,)), weight)


def _stamped(line: Line) -> str:
    return f"{clock_time(line[0])} {line[1]}"


def _parsed(lines: Sequence[Line]) -> KernelLog:
    """The lines are given syslog's form, so that a finding quotes each with its time."""
    stamped = (
        f"{datetime.fromtimestamp(time, timezone.utc):%Y-%m-%dT%H:%M:%SZ} kernel: {text}" for time, text in lines
    )
    return kernel_log.parse("\n".join(line for line in stamped if not _RECOVERED.search(line)))


def _signs_in(lines: Sequence[Line]) -> Iterator[Sign]:
    log, of_gpus, of_switches = _parsed(lines), Findings(), Findings()
    report_xids(log, of_gpus)
    for finding in of_gpus.items:
        codes = sorted({xid.code for xid in log.xids if xid.address == finding.part_id})
        origins = {xid_table().look_up(code).origin for code in codes}
        is_sign = finding.severity is Status.FAIL and "hardware" in origins
        weight = Weight.HARDWARE if is_sign else Weight.SUSPECT if finding.severity is Status.FAIL else Weight.NOTE
        yield Sign(weight, f"Xid {codes}", finding)
    report_sxids(log, of_switches)
    for finding in of_switches.items:
        yield Sign(Weight.HARDWARE if finding.severity is Status.FAIL else Weight.NOTE, "SXid", finding)
    for event in log.events:
        weight = Weight.NOTE
        if event.name in _OOM_KILLS:
            weight = Weight.OOM
        elif rate(event).severity is Status.FAIL:
            is_sign = event.subject in _HARDWARE_SUBJECTS and event.name not in _ALSO_SOFTWARE
            weight = Weight.HARDWARE if is_sign else Weight.SUSPECT
        yield from _event_signs(replace(log, events=(event,)), weight)
    if downs := [
        _stamped(line) for line in lines if _LINK_DOWN.search(line[1]) and not re.search("pciehp|SATA", line[1])
    ]:
        remedy = "Check that port's cable, and its counters at both ends."
        finding = Finding(Status.WARN, "", "A network link went down", "\n".join(downs[:4]), remedy)  # no break
        yield Sign(Weight.SUSPECT, "link", finding)


def _event_signs(log: KernelLog, weight: Weight) -> Iterator[Sign]:
    (event,), findings = log.events, Findings()
    report_events(log, event.subject, findings)
    return (Sign(weight, f"{event.subject} {event.name}", finding) for finding in findings.items)


def bmc_signs(events: Sequence[BmcEvent], read_at: float, window: Window, restart: float | None) -> Iterator[Sign]:
    """A BMC's clock is often wrong, so only its events' ages are used. POST may be the first to log a crash."""
    end, latest = max(window.end, restart or 0) + SLACK_SECONDS, {}
    for event in events:
        time = read_at - (float("inf") if event.seconds_ago is None else event.seconds_ago)
        rule = rule_for(event.text, event.sensor_type, event.sensor_name) if event.is_asserted else None
        if rule and window.start <= time <= end:
            # A failed fan or power supply stops no job, unless the host went down.
            is_fatal = rule.severity is Status.FAIL and (rule.incident or rule.before_boot or restart)
            weight = Weight.HARDWARE if is_fatal else Weight.SUSPECT if rule.incident else Weight.NOTE
            message = f"The BMC logged {event.sensor}: {event.text or 'an event'}"
            finding = Finding(rule.severity, event.sensor, message, event.line, rule.remedy)
            latest[message] = Sign(weight, f"BMC {event.text}", finding, time >= window.late)
    yield from latest.values()
