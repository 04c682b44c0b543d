"""JUnit XML, as Jenkins and GitLab read it, streamed from the records."""

from __future__ import annotations

from functools import lru_cache
from html import escape

from seatrial.core.model import Status
from seatrial.core.text import printable
from seatrial.reporting.summary import Summary
from seatrial.reporting.testcases import SUITE, TestCase, item_name

CLOSING = "</testsuite></testsuites>\n"
_ELEMENTS = {Status.FAIL: "failure", Status.UNKNOWN: "error", Status.SKIP: "skipped"}


def opening(summary: Summary) -> str:
    counts, extra_error = summary.counts, int(not summary.complete)
    totals = _attributes(
        name=SUITE,
        tests=sum(counts.values()) + extra_error,
        failures=counts[Status.FAIL],
        errors=counts[Status.UNKNOWN] + extra_error,
        skipped=counts[Status.SKIP],
        time=f"{summary.footer.get('duration_seconds', 0):.3f}",
        timestamp=summary.header.get("started", "")[:19],
    )
    return f'<?xml version="1.0" encoding="utf-8"?>\n<testsuites><testsuite {totals}>\n'


def entry(case: TestCase) -> str:
    name = item_name(_escaped(case.check), _escaped(case.host))
    start = f'<testcase classname="{SUITE}" name="{name}" time="{case.duration_seconds:.3f}"'
    if case.status is Status.PASS:
        return f"{start}/>\n"
    text = escape(case.explanation, quote=False)
    if element := _ELEMENTS.get(case.status):
        return f'{start}><{element} message="{_escaped(case.headline)}">{text}</{element}></testcase>\n'
    return f"{start}><system-out>warn\n{text}</system-out></testcase>\n"


def _attributes(**values: object) -> str:
    return " ".join(f'{name}="{_escaped(str(value))}"' for name, value in values.items())


@lru_cache(maxsize=1024)
def _escaped(text: str) -> str:
    return escape(printable(text))
