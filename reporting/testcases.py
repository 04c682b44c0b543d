"""How a verdict reads as a pytest test: its node id, its outcome and its text."""

from __future__ import annotations

from typing import Any

from msgspec import Struct

from seatrial.core.model import CheckResult, Finding, Status
from seatrial.core.text import printable
from seatrial.reporting.records import Record, result_of, status_of
from seatrial.reporting.terminal import finding_lines

SUITE = "seatrial"
OUTCOMES = {
    Status.PASS: "passed",
    Status.WARN: "passed",
    Status.FAIL: "failed",
    Status.UNKNOWN: "error",
    Status.SKIP: "skipped",
}
_METADATA = ("host", "check", "status", "reason", "blocked_by", "findings", "metrics")
_STOPPED = Finding(
    Status.UNKNOWN, "run", "The run is incomplete: it was stopped before every check was judged, or lacks a shard"
)
#: Stands in the reports of a run that was cut short, so that no CI reads it as green.
INCOMPLETE = CheckResult("all", "run.complete", Status.UNKNOWN, (_STOPPED,))


def item_name(check_id: str, host: str) -> str:
    return f"{check_id}[{host}]"


def node_id(check_id: str, host: str) -> str:
    return f"{SUITE}::{item_name(check_id, host)}"


def headline(result: CheckResult) -> str:
    cause = f"blocked by {result.blocked_by}: " if result.blocked_by else ""
    return printable(f"{result.reason}: {result.detail}" if result.reason else cause + result.message)


def explanation(result: CheckResult) -> str:
    return "\n\n".join("\n".join(finding_lines(finding)) for finding in result.findings)


class TestCase(Struct, frozen=True):
    """What JUnit and the JSON report say of a result."""

    host: str
    check: str
    status: Status
    duration_seconds: float
    metadata: dict[str, Any]
    headline: str = ""
    explanation: str = ""


def metadata_of(record: Record) -> dict[str, Any]:
    """What a test's `metadata` holds, in our JSON report and in pytest's."""
    return {name: record[name] for name in _METADATA}


def case_of(record: Record) -> TestCase:
    """Most results are passes, for which no `CheckResult` need be built."""
    status, texts = status_of(record), ("", "")
    if status is not Status.PASS:
        result = result_of(record)
        texts = headline(result), explanation(result)
    return TestCase(record["host"], record["check"], status, record["duration_seconds"], metadata_of(record), *texts)
