"""Runs one check on one host's evidence, and turns what it found into a result."""

from __future__ import annotations

import time
import traceback
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

from seatrial.checks.check import Check, pytest_exception
from seatrial.checks.expectations import KEYS
from seatrial.checks.findings import Findings
from seatrial.checks.obligations import Unmet, covering
from seatrial.checks.view import HostView, as_no_verdict
from seatrial.core.errors import Busy, NeedsSudo, NeedsTool, NotApplicable, NoVerdict, Unknown, Unsupported
from seatrial.core.model import CONNECTION, CheckResult, Finding, Status, worst
from seatrial.core.structs import replace


def judge(check: Check, evidence: HostView, extra: Mapping[str, Any] | None = None) -> CheckResult:
    """Judge one host. `extra` holds the arguments that pytest supplies."""
    result = _raw_result(check, evidence, extra or {})
    if not result.findings:
        return result
    # A load that could not run on a part, such as a dead link, may be a secondary finding too.
    names_parts = check.is_load and all(finding.part_id for finding in result.findings)
    if result.status in (Status.FAIL, Status.WARN) or names_parts:
        result = _suppress_secondary_findings(result, check, evidence)
    return _waive(result, evidence)


def _raw_result(check: Check, view: HostView, extra: Mapping[str, Any]) -> CheckResult:
    if check.id in view.results and not extra:
        return view.results[check.id]
    started = time.perf_counter()
    findings = Findings()
    view.expect.keys_read.clear()
    try:
        reasons = _call(check, view, findings, extra)
    except pytest_exception("skip") as skip:
        return CheckResult(view.target.name, check.id, Status.SKIP, reason=NotApplicable.reason, detail=str(skip))
    keys = _expect_keys(check, view)
    status, skipped, blocker = Status.PASS, None, None
    if reasons or findings.items:
        skipped, blocker = _settle(reasons, findings, check, view)
        status = Status.SKIP if skipped else worst([Status.PASS, *(item.severity for item in findings.items)])
    view.results[check.id] = result = CheckResult(
        host=view.target.name,
        check=check.id,
        status=status,
        findings=tuple(findings.items),
        metrics=findings.metrics,
        measurements=tuple(findings.measurements),
        series=tuple(findings.telemetry),
        reason=skipped.reason if skipped else None,
        detail=skipped.message if skipped else "",
        blocked_by=blocker if blocker != check.id else None,
        about=check.about,
        duration_seconds=round(time.perf_counter() - started, 6),
        optional=bool(skipped and skipped.optional),
        expect_keys=keys,
    )
    return result


def _settle(
    reasons: list[NoVerdict], findings: Findings, check: Check, view: HostView
) -> tuple[NoVerdict | None, str | None]:
    """Add to the findings what the reasons mean. Return why the check is skipped, and the check that blocks it."""
    if reasons and not findings.items and not isinstance(reasons[0], Unknown) and not view.fleet.mode.pasted:
        owed = _unmet_obligation(check, reasons[0], view)
        if isinstance(owed, Finding):
            findings.items.append(owed)
        reasons = [] if isinstance(owed, Finding) else [owed or reasons[0], *reasons[1:]]
    if tenant := view.optional("tenant"):
        reasons = [tenant.reason(check.id, reason) for reason in reasons]
    reasons = [_escalate(reason, check, view) for reason in reasons]
    unknowns = [reason for reason in reasons if isinstance(reason, Unknown)]
    has_findings = bool(findings.items)
    if has_findings:
        # A part that another check fails is reported there. It does not hide the other parts' findings.
        unknowns = [reason for reason in unknowns if not _is_reported(reason, check, view)]
    # Missing evidence keeps a check from passing, but adds nothing to a failure that was found anyway.
    if unknowns and worst(finding.severity for finding in findings.items) is not Status.FAIL:
        reason = unknowns[0]
        findings.unknown(check.id.partition(".")[0], reason.message, evidence=reason.evidence, remedy=reason.remedy)
    if tenant:
        findings.items = [tenant.finding(check.id, finding) for finding in findings.items]
    skipped = reasons[0] if reasons and not findings.items else None
    blocker = unknowns[0].blocked_by if unknowns and not has_findings else None
    return skipped, blocker


def _is_reported(reason: Unknown, check: Check, view: HostView) -> bool:
    cause = view.fleet.checks.get(reason.blocked_by or "")
    return cause is not None and cause.id != check.id and _raw_result(cause, view, {}).status is Status.FAIL


def _expect_keys(check: Check, view: HostView) -> tuple[str, ...]:
    keys = view.expect.keys_read
    if "fabric" in check.markers:
        # These limits are read while the load runs, to choose its next round.
        keys = [*keys, *(key for key in KEYS if key.startswith("fabric."))]
    return tuple(sorted(set(keys))) if keys else ()


def _unmet_obligation(check: Check, skip: NoVerdict, view: HostView) -> Unmet:
    """What takes the place of a skip, if the host owes that test."""
    supplied = {"check_id": check.id, "skip": skip}
    for rule in covering(check.id):
        bound = view.bind(rule, supplied)
        if bound.error:
            # To say that nothing is owed needs evidence too.
            return bound.error if isinstance(skip, NotApplicable) and isinstance(bound.error, Unknown) else None
        unmet = rule.function(**view.with_peers(rule, bound.value, supplied))
        if isinstance(unmet, Finding) and check.id != rule.reported_by:
            return Unknown(unmet.message, remedy=unmet.remedy, evidence=unmet.evidence, blocked_by=rule.reported_by)
        if unmet:
            return unmet
    return None


def _call(check: Check, view: HostView, findings: Findings, extra: Mapping[str, Any]) -> list[NoVerdict]:
    """Call the check, and return the reasons, other than its findings, why it cannot pass."""
    supplied = {**extra, "findings": findings}
    bound = view.bind(check, supplied)
    if bound.error:
        return [bound.error]
    try:
        check.function(**view.with_peers(check, bound.value, supplied))
    except _test_failures() as error:
        if isinstance(error, AssertionError) and _is_internal(error):
            return [as_no_verdict(error, check.id)]
        message, _, explanation = str(error).partition("\n")
        findings.fail(check.id, message or "an assertion failed", evidence=explanation)
    except Exception as error:
        return [as_no_verdict(error, check.id), *bound.partial_evidence]
    return list(bound.partial_evidence)


def _test_failures() -> tuple[type[BaseException], ...]:
    return AssertionError, *pytest_exception("fail")


def _is_internal(error: AssertionError) -> bool:
    """An `assert` in a test is a verdict. One in seatrial's own library code is a bug."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    module: str = frame.f_globals.get("__name__", "")
    return module.startswith("seatrial.") and not module.rpartition(".")[2].startswith("test_")


def _escalate(reason: NoVerdict, check: Check, view: HostView) -> NoVerdict:
    """Turn a skip into `unknown` if this run requires the test."""
    if view.is_outside_excerpt(reason):
        return NotApplicable(reason.message)
    if not reason.optional and _is_required(reason, check, view):
        return Unknown(f"not tested: {reason.message}", remedy=reason.remedy, evidence=reason.evidence)
    return reason


def _is_required(reason: NoVerdict, check: Check, view: HostView) -> bool:
    if check.is_load and isinstance(reason, NeedsTool | Unsupported):
        return True
    if not view.fleet.mode.acceptance:
        return False
    if isinstance(reason, NeedsTool):
        # A tool that no peer has is listed as untested. One that only this host lacks could be hiding a fault.
        probes = view.evidence.probes
        lacking = {p.name for p in check.probes if p.name in probes and probes[p.name].lacked_its_tool}
        return not check.loads and bool(lacking) and lacking <= view.fleet.probes_run_in(view.peer_group)
    return isinstance(reason, Busy | NeedsSudo | Unsupported)


def _suppress_secondary_findings(result: CheckResult, check: Check, view: HostView) -> CheckResult:
    """Remove findings already explained by a check in `caused_by`. If none remain, set `blocked_by`."""
    remaining, blocker = list(result.findings), None
    for cause in filter(None, map(view.fleet.checks.get, check.caused_by)):
        faults = [f for f in _raw_result(cause, view, {}).findings if f.severity is not Status.UNKNOWN]
        rest = [finding for finding in remaining if not any(_explains(fault, finding, view) for fault in faults)]
        if len(rest) < len(remaining):
            remaining, blocker = rest, blocker or cause.id
    if remaining:
        return replace(result, findings=tuple(remaining), status=worst(finding.severity for finding in remaining))
    if result.status is Status.WARN:
        # As `unknown` it would outrank its cause, and a host with one warning would be UNKNOWN.
        return replace(result, blocked_by=blocker)
    secondary = tuple(replace(finding, severity=Status.UNKNOWN) for finding in result.findings)
    return replace(result, status=Status.UNKNOWN, findings=secondary, blocked_by=blocker)


def _explains(fault: Finding, finding: Finding, view: HostView) -> bool:
    aliases = view.optional("part_aliases") or {}
    ids = {aliases.get(part_id, part_id) for part_id in (fault.part_id, finding.part_id)}
    same_part = None in ids or len(ids) == 1
    return same_part and fault.severity.rank >= finding.severity.rank


def _waive(result: CheckResult, view: HostView) -> CheckResult:
    """A waiver covers its check, and the checks that its fault blocks. It never hides an unreachable host."""
    if result.blocked_by == CONNECTION:
        return result
    names = [result.check, result.blocked_by or result.check]
    waivers = [w for w in view.target.waivers if any(fnmatchcase(name, w.check) for name in names)]
    for waiver in waivers:
        if waiver.until is None or waiver.until >= view.fleet.today:
            detail = waiver.reason + (f" (until {waiver.until})" if waiver.until else "")
            return replace(
                result, status=Status.SKIP, reason="waived", detail=detail, blocked_by=None, waived_until=waiver.until
            )
    return replace(result, detail=f"its waiver ended on {waivers[0].until}") if waivers else result
