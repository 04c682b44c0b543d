"""Runs a check's item through the judge, and makes pytest's report agree with the result."""

from __future__ import annotations

import bdb
import inspect
import warnings
from collections.abc import Generator
from typing import Any, NoReturn

import pytest

from seatrial.checks import Findings, judge
from seatrial.core.errors import NotApplicable, NoVerdict, Unsupported
from seatrial.core.masking import mask
from seatrial.core.model import CONNECTION, CheckResult, Finding, Status
from seatrial.core.structs import replace
from seatrial.plugin.context import CHECK, HOST, view_of
from seatrial.plugin.fixtures import NeedsLiveHost, is_evidence
from seatrial.reporting.records import Record, from_json, model_to_json
from seatrial.reporting.testcases import explanation, headline
from seatrial.run.catalogue import built_in_checks

_RESULT = pytest.StashKey[CheckResult]()


class _Call:
    """Calls a test function, and remembers its arguments and what it raised."""

    def __init__(self, item: pytest.Function) -> None:
        self._item, self.__module__ = item, item.obj.__module__
        self.arguments: dict[str, Any] = {}
        self.error: BaseException | None = None

    def __call__(self, **arguments: Any) -> None:
        self.arguments = arguments
        try:
            self._item.obj(**arguments)
        except BaseException as error:
            self.error = error
            raise


class _RaisingFindings(Findings):
    """Raises at the first failure, so that --pdb shows the check's variables as they were then."""

    def fail(self, subject: Any, message: str, **notes: Any) -> None:
        __tracebackhide__ = True
        raise AssertionError(message)

    def add(self, severity: Status, subject: Any, message: str, **notes: Any) -> None:
        __tracebackhide__ = True
        if severity is Status.FAIL:
            raise AssertionError(message)

    def append(self, finding: Finding) -> None:
        __tracebackhide__ = True
        self.add(finding.severity, finding.component, finding.message)


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem: pytest.Function) -> bool | None:
    item = pyfuncitem
    if CHECK not in item.stash or inspect.iscoroutinefunction(item.obj):
        return None
    check, host, view = item.stash[CHECK], item.stash[HOST], view_of(item)
    if "host" in item.fixturenames and view.evidence.error:
        unreachable = Finding(Status.UNKNOWN, host, view.evidence.error, view.evidence.stderr)
        _store_result(item, CheckResult(host, check.id, Status.UNKNOWN, (unreachable,), blocked_by=CONNECTION))
        return True
    # A site's fixture that happens to have the name of one of ours does not replace a plain check's evidence.
    is_plain = check is built_in_checks().get(check.id)
    extra = {name: item.funcargs[name] for name in check.arguments if not (is_plain or is_evidence(item, name))}
    view.results.pop(check.id, None)  # One id may stand for several parametrised tests.
    call = _Call(item)
    result = judge(replace(check, function=call), view, extra)
    if isinstance(call.error, pytest.xfail.Exception | pytest.exit.Exception | bdb.BdbQuit):
        raise call.error
    _store_result(item, result)
    # Only --pdb and xfail need an exception. Without them, pytest would format a traceback that nobody sees.
    if item.config.getoption("usepdb", False) or item.get_closest_marker("xfail"):
        _raise_failure(item, call, result)
    return True


def _raise_failure(item: pytest.Function, call: _Call, result: CheckResult) -> None:
    if result.status in (Status.FAIL, Status.UNKNOWN) and call.error and not isinstance(call.error, NoVerdict):
        raise call.error
    if result.status is not Status.FAIL:
        return
    starts_load = bool(item.stash[CHECK].site_loads)
    if item.config.getoption("usepdb", False) and "findings" in call.arguments and not starts_load:
        item.obj(**{**call.arguments, "findings": _RaisingFindings()})
    raise AssertionError(headline(result))


def _store_result(item: pytest.Item, result: CheckResult) -> None:
    item.stash[_RESULT] = result = _masked(result)
    if result.status is Status.WARN:
        warnings.warn_explicit(headline(result), UserWarning, result.check, 0)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if CHECK in item.stash and (call.when == "call" or (call.when == "setup" and not report.passed)):
        apply_result(report, _final_result(item, report, call.excinfo.value if call.excinfo else None))
    return report


def _final_result(item: pytest.Item, report: pytest.TestReport, error: BaseException | None) -> CheckResult:
    """Combine the judge's result, if the test got that far, with what pytest's marks and fixtures decided."""
    check, host, judged = item.stash[CHECK], item.stash[HOST], item.stash.get(_RESULT, None)
    if isinstance(error, NoVerdict):  # A fixture lacked its evidence, or the load was refused.
        vars(report).pop("wasxfail", None)
        return _masked(_judge_without_running(item, error))
    if report.skipped and hasattr(report, "wasxfail"):
        # An expected failure is a waiver written in the test.
        detail = f"xfail: {report.wasxfail}" if report.wasxfail else "xfail"
        failure = judged or CheckResult(host, check.id, Status.SKIP)
        return replace(failure, status=Status.SKIP, reason="waived", detail=detail, blocked_by=None)
    if judged and report.failed and judged.status in (Status.PASS, Status.WARN):  # It passed under a strict xfail.
        unexpected = Finding(Status.FAIL, check.id, report.longreprtext)
        return replace(judged, status=Status.FAIL, findings=(unexpected, *judged.findings))
    if judged:
        if judged.status not in (Status.PASS, Status.WARN):
            vars(report).pop("wasxfail", None)
        return judged
    if report.skipped:
        reason = Unsupported.reason if isinstance(error, NeedsLiveHost) else NotApplicable.reason
        return CheckResult(host, check.id, Status.SKIP, reason=reason, detail=str(error))
    cause = f"there is no fixture '{error.argname}'" if isinstance(error, pytest.FixtureLookupError) else str(error)
    finding = Finding(Status.UNKNOWN, check.id, f"the test could not run: {cause or report.longreprtext[-1000:]}")
    return _masked(CheckResult(host, check.id, Status.UNKNOWN, (finding,)))


def _judge_without_running(item: pytest.Item, why: NoVerdict) -> CheckResult:
    """The judge still decides whether `why` is a skip or `unknown`, and applies waivers."""

    def refuse() -> NoReturn:
        raise why

    check, view = item.stash[CHECK], view_of(item)
    view.results.pop(check.id, None)
    return judge(replace(check, function=refuse, arguments={}), view)


def _masked(result: CheckResult) -> CheckResult:
    """A test may read a host through testinfra, bypassing the transport that masks secrets in probes' output."""
    findings = (replace(f, message=mask(f.message), evidence=mask(f.evidence)) for f in result.findings)
    return replace(result, findings=tuple(findings)) if result.findings else result


def apply_result(report: pytest.TestReport, result: CheckResult) -> None:
    """Set the report's outcome from the result, and attach the result in a form that xdist can send."""
    vars(report)["seatrial"] = model_to_json(result)
    if result.status is Status.SKIP:
        report.outcome, report.longrepr = "skipped", (result.check, 0, headline(result))
    elif result.status in (Status.FAIL, Status.UNKNOWN):
        report.outcome, report.longrepr = "failed", f"{headline(result)}\n{explanation(result)}"
        if result.status is Status.UNKNOWN:
            report.when = "setup"  # pytest and JUnit then count an error, not a failure.


def record_in(report: pytest.TestReport) -> Record | None:
    attached = getattr(report, "seatrial", None)
    return from_json(attached) if attached else None
