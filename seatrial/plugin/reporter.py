"""Writes the records and the fleet's report from pytest's reports. Under xdist only the controller has one."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pytest

from seatrial.checks import Fleet
from seatrial.core.errors import UsageError
from seatrial.core.model import Status
from seatrial.core.ownership import exclusive_file, is_same
from seatrial.plugin import internals
from seatrial.plugin.context import CONTEXT
from seatrial.plugin.options import is_dry_run, option
from seatrial.plugin.results import apply_result, record_in
from seatrial.plugin.xdist_workers import take_host_records
from seatrial.reporting import layout
from seatrial.reporting.campaign import Campaign
from seatrial.reporting.campaign.runs import note_earlier
from seatrial.reporting.campaign.views import standing_lines
from seatrial.reporting.file_types import RUN_FILES, check_records_output
from seatrial.reporting.json_report import run_metadata
from seatrial.reporting.records import result_of
from seatrial.reporting.summary import Summary
from seatrial.reporting.terminal import Line, report_lines
from seatrial.reporting.testcases import INCOMPLETE, SUITE, explanation, metadata_of, node_id
from seatrial.reporting.verdict import EXIT_OK
from seatrial.run.catalogue import built_in_checks
from seatrial.run.folder import Manifest
from seatrial.run.output_folder import OutputFolder
from seatrial.run.outputs import write_reports
from seatrial.run.recorder import Recorder
from seatrial.run.retest import NOTHING_DUE, Retest


class Reporter:
    def __init__(self, config: pytest.Config, folder: OutputFolder, manifest: Manifest, retest: Retest | None) -> None:
        self._config = config
        self._folder = folder
        self._manifest = manifest
        self._retest = retest
        #: After a re-test, where its campaign stands.
        self._campaign_lines: list[Line] = []
        self._record_files = [folder.path / layout.RECORDS]
        self._summary: Summary | None = None
        if copy := option(config, "ndjson"):
            self._add_copy(Path(copy))

    def _add_copy(self, copy: Path) -> None:
        if copy.resolve() == self._record_files[0].resolve():
            return
        if copy.name in RUN_FILES and is_same(copy.parent, self._folder.path):
            raise UsageError(f"--ndjson {copy}: the run writes that file itself; choose another name")
        check_records_output(copy)
        self._config.add_cleanup((stack := ExitStack()).close)
        stack.enter_context(exclusive_file(copy))
        # A dry run does not replace a real run's records.
        if not (is_dry_run(self._config) and copy.is_file() and copy.stat().st_size):
            self._record_files.append(copy)

    def begin(self) -> None:
        """Tests are selected, so the run starts. Until now, no earlier run or file has been touched."""
        if not self._folder.has_begun:
            self._folder.begin()
            if self._retest:
                note_earlier(self._folder.path, self._manifest.run_id, self._retest.campaign.runs)
            self._recorder = Recorder(self._record_files, self._manifest)

    @cached_property
    def _fleet(self) -> Fleet:
        """First needed when a result arrives, by which time the evidence is in the folder."""
        manifest = self._folder.manifest()
        fleet = self._config.stash[CONTEXT].fleet or self._folder.fleet(manifest, built_in_checks().values())
        self._recorder.selected(manifest.selection, fleet.checks.values())
        return fleet

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if (sent := take_host_records(report)) and not self._recorder.has_host(sent.host):
            _ = self._fleet  # This records the selection, which comes before any host.
            self._recorder.judged(sent)
        if not (record := record_in(report)):
            return
        internals.set_json_metadata(self._config, report, lambda: metadata_of(record))
        result = result_of(record)
        if self._summary or not self._folder.has_begun:
            return
        if not self._recorder.has_host(result.host):
            self._recorder.host(self._fleet.view(result.host))
        self._recorder.result(result)
        if result.status is Status.WARN and (junit := internals.junit_writer(self._config)):
            output = ElementTree.Element("system-out")
            output.text = f"warn\n{explanation(result)}"
            junit.node_reporter(report).append(output)

    @pytest.hookimpl(wrapper=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None]:
        """Before the other reports are written, so that they too can say that the run is incomplete."""
        (self._folder.path / layout.LOCK).unlink(missing_ok=True)
        interrupted = session.exitstatus == pytest.ExitCode.INTERRUPTED
        if interrupted and not (self._folder.holds_earlier_run or self._folder.has_begun):
            del self._record_files[1:]
            self.begin()
        if self._folder.has_begun:
            self._finish(session, interrupted)
        if self._retest:
            self._answer_for_campaign(session, self._retest)
        return (yield)

    def _answer_for_campaign(self, session: pytest.Session, retest: Retest) -> None:
        """A re-test passes only once its whole campaign is accepted, even if it had nothing to run."""
        if self._summary:
            campaign = Campaign([self._folder.path])
        elif session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED:
            campaign, session.exitstatus = retest.campaign, pytest.ExitCode.OK
            self._campaign_lines.append((NOTHING_DUE, ""))
        else:
            return
        self._campaign_lines += standing_lines(campaign)
        if session.exitstatus == pytest.ExitCode.OK and campaign.exit_code() != EXIT_OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def _finish(self, session: pytest.Session, interrupted: bool) -> None:
        began = layout.manifest_path(self._folder.path).exists()
        for host in self._fleet.targets if began else ():
            if not self._recorder.has_host(host) and layout.evidence_path(self._folder.path, host).exists():
                self._recorder.host(self._fleet.view(host))
        self._recorder.close()
        refused = session.exitstatus == pytest.ExitCode.USAGE_ERROR and not self._folder.has_evidence
        if (began and not refused) or (interrupted and not self._folder.holds_earlier_run):
            self._write_reports(session)
        else:
            self._folder.roll_back()

    def _write_reports(self, session: pytest.Session) -> None:
        self._summary = write_reports(self._folder.path)
        if not self._summary.complete:
            name = node_id(INCOMPLETE.check, INCOMPLETE.host)
            for when in ("call", "teardown"):
                report = pytest.TestReport(name, (SUITE, 0, INCOMPLETE.check), {}, "passed", None, when)
                if when == "call":
                    apply_result(report, INCOMPLETE)
                self._config.hook.pytest_runtest_logreport(report=report)
        decision = self._summary.decide()
        if session.exitstatus == pytest.ExitCode.OK and decision.exit_code != EXIT_OK:
            # A run, or a host, on which every check was skipped has not passed.
            session.exitstatus = pytest.ExitCode.TESTS_FAILED if decision.judged else pytest.ExitCode.NO_TESTS_COLLECTED

    @pytest.hookimpl(optionalhook=True)
    def pytest_json_modifyreport(self, json_report: dict[str, Any]) -> None:
        if self._summary:
            json_report["seatrial"] = run_metadata(self._summary)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: Any) -> Generator[None]:
        """Show our report instead of a section per failure, of which one dead host would have a hundred."""
        stats = terminalreporter.stats
        all_reports = {outcome: stats[outcome] for outcome in ("failed", "error") if outcome in stats}
        stats.update(
            {outcome: [r for r in all_reports[outcome] if not hasattr(r, "seatrial")] for outcome in all_reports}
        )
        try:
            yield
        finally:
            stats.update(all_reports)
        if lines := [*(report_lines(self._summary) if self._summary else ()), *self._campaign_lines]:
            terminalreporter.section("seatrial")
            for text, colour in lines:
                terminalreporter.line(text, **({colour: True, "bold": True} if colour else {}))
        if self._summary:
            terminalreporter.line(f"Reports and evidence: {self._folder.path}")
