"""Rules for Fabric Manager's log. Its errors are explained in `fabric_manager.yaml`."""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path

from msgspec import Struct

from seatrial.checks import Findings
from seatrial.core.model import Status
from seatrial.core.precompiled import read_table
from seatrial.parsers.fabric_manager import Error, FabricManagerLog
from seatrial.parsers.kernel.events import KernelLog, Xid
from seatrial.parsers.sysfs.pci import normal_address
from seatrial.suites.rules.kernel.xids import report_sxids

_MAX_UNKNOWN = 5
_NAME = "Fabric Manager"
_READ_LOG = "Read /var/log/fabricmanager.log and `journalctl -u nvidia-fabricmanager` for the cause."


class _Rule(Struct, frozen=True):
    pattern: str
    severity: str
    message: str
    remedy: str
    hardware: bool = False


@cache
def _rules() -> list[_Rule]:
    return [_Rule(**row) for row in read_table(Path(__file__).with_suffix(".yaml"))]


def judge_log(log: FabricManagerLog, findings: Findings) -> None:
    """A successful start ends the errors before it, except that a hardware error remains a warning."""
    _report_sxids([error for error in log.errors if error.sxid and error.last_at > log.started_at], findings)
    earlier = Findings()
    _report_sxids([error for error in log.errors if error.sxid and error.last_at < log.started_at], earlier)
    unexplained = []
    by_rule: dict[_Rule, Error] = {}
    for error in (error for error in log.errors if not error.sxid):
        if rule := next((rule for rule in _rules() if re.search(rule.pattern, error.message)), None):
            by_rule[rule] = max(error, by_rule.get(rule, error), key=lambda each: each.last_at)
        elif error.last_at > log.started_at:
            unexplained.append(error)
    for rule, error in by_rule.items():
        if error.last_at > log.started_at or rule.hardware:
            into = findings if error.last_at > log.started_at else earlier
            into.add(Status(rule.severity), _NAME, rule.message, evidence=error.line, remedy=rule.remedy)
    is_explained = any(error.last_at > log.started_at for error in by_rule.values())
    for finding in earlier.items:
        message = f"{finding.message}; Fabric Manager has since started again"
        findings.warn(finding.component, message, evidence=finding.evidence, remedy=finding.remedy)
    if not is_explained:
        _report_state(log, unexplained, findings)
    for error in unexplained[:_MAX_UNKNOWN]:
        remedy = "seatrial does not know this error. `nvidia-smi -q` shows whether each GPU has joined the fabric."
        findings.warn(_NAME, f"Fabric Manager logged: {error.message[:200]}", evidence=error.line, remedy=remedy)


def _report_state(log: FabricManagerLog, errors: list[Error], findings: Findings) -> None:
    if log.state == "failed" or (log.state == "starting" and errors):
        message = "Fabric Manager failed to start, so CUDA cannot start on GPUs behind NVSwitch"
        findings.fail(_NAME, message, evidence=errors[-1].line if errors else log.state_line, remedy=_READ_LOG)
    elif log.state == "stopped":
        remedy = "If the host has NVSwitch, start it (`seatrial fix fabric-manager`)."
        findings.warn(_NAME, "Fabric Manager is stopped", evidence=log.state_line, remedy=remedy)
    elif log.state == "starting":
        message = "The log ends before Fabric Manager has set up the NVSwitches"
        findings.unknown(_NAME, message, evidence=log.state_line, remedy=_READ_LOG)


def _report_sxids(errors: list[Error], findings: Findings) -> None:
    sxids = tuple(
        Xid(
            code=error.sxid or 0,
            address=normal_address(error.switch or "") or "?",
            detail="fatal" if error.is_fatal else "non-fatal",
            count=error.count,
            first_line=error.line,
            first_at=error.first_at,
            last_at=error.last_at,
            last_seconds=None,
        )
        for error in errors
    )
    report_sxids(KernelLog(0, sxids=sxids), findings)
