"""The reports that every run leaves in its folder."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from seatrial.core.files import open_private
from seatrial.core.parallel import in_background, parallel_map
from seatrial.reporting import json_report, junit, layout
from seatrial.reporting.changes import Changes
from seatrial.reporting.html import Page, write_html
from seatrial.reporting.records import Record, from_json, read_span, spans, to_json
from seatrial.reporting.summary import Summary
from seatrial.reporting.testcases import INCOMPLETE, case_of

_BATCH_BYTES = 2**18


def write_reports(folder: Path, page: Page | None = None, changes: Changes | None = None) -> Summary:
    """`page` spares reading the records again."""
    page = page or Page(folder)
    summary = page.results.summary
    with in_background(lambda: write_test_reports(folder, summary), len(summary.hosts)):
        write_html(folder, page, changes)
    return summary


def write_test_reports(folder: Path, summary: Summary) -> None:
    """JUnit XML, and pytest-json-report's JSON."""
    with open_private(folder / layout.JUNIT) as xml, open_private(folder / layout.JSON_REPORT) as json:
        xml.write(junit.opening(summary))
        json.write(json_report.opening(summary))
        separator = "\n"
        for testcases, tests in _entries(folder / layout.RECORDS, summary):
            if tests:
                xml.write(testcases)
                json.write(separator + tests)
                separator = json_report.SEPARATOR
        xml.write(junit.CLOSING)
        json.write(json_report.CLOSING)


def _entries(records: Path, summary: Summary) -> Iterator[tuple[str, str]]:
    """Both reports' text, for a batch of results at a time."""

    def of_span(span: tuple[int, int]) -> tuple[str, str]:
        return _text_of([record for record in read_span(records, *span) if record["_type"] == "check_result"])

    yield from parallel_map(of_span, spans(records, _BATCH_BYTES))
    if not summary.complete:
        yield _text_of([from_json(to_json(INCOMPLETE))])


def _text_of(records: Sequence[Record]) -> tuple[str, str]:
    cases = list(map(case_of, records))
    return "".join(map(junit.entry, cases)), json_report.SEPARATOR.join(map(json_report.entry, cases))
