"""A report in pytest-json-report's layout, streamed from the records."""

from __future__ import annotations

import time
from collections import Counter
from typing import Any

from seatrial.core.model import Status
from seatrial.reporting.records import model_to_json, to_json
from seatrial.reporting.summary import Summary
from seatrial.reporting.testcases import OUTCOMES, TestCase, node_id

SEPARATOR = ",\n"
CLOSING = "\n]}\n"
_PYTEST_FAILED, _PYTEST_INTERRUPTED = 1, 2


def run_metadata(summary: Summary) -> dict[str, Any]:
    """What the report's `seatrial` key holds."""
    health = {host: summary.health(host).value for host in summary.hosts}
    return {"run_id": summary.header.get("run_id"), "complete": summary.complete, "health": health}


def opening(summary: Summary) -> str:
    outcomes: Counter[str] = Counter(error=int(not summary.complete))
    for status, count in summary.counts.items():
        outcomes[OUTCOMES[status]] += count
    failed = _PYTEST_FAILED if summary.decide().exit_code else 0
    head = {
        "created": time.time(),
        "duration": summary.footer.get("duration_seconds", 0),
        "exitcode": failed if summary.complete else _PYTEST_INTERRUPTED,
        "root": ".",
        "environment": {},
        "summary": {**+outcomes, "total": outcomes.total(), "collected": outcomes.total()},
        "seatrial": run_metadata(summary),
    }
    return to_json(head).removesuffix("}") + ',"tests":['


def entry(case: TestCase) -> str:
    outcome = OUTCOMES[case.status]
    stage = {"duration": case.duration_seconds, "outcome": "failed" if outcome == "error" else outcome}
    if outcome != "passed":
        stage["longrepr"] = case.headline
    test = {
        "nodeid": node_id(case.check, case.host),
        "outcome": outcome,
        "metadata": case.metadata,
        "setup" if case.status is Status.UNKNOWN else "call": stage,
    }
    return model_to_json(test)
