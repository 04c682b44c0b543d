"""Turns the options of `seatrial run` into a `Runner`: its hosts, selection, baseline and limits on load."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from seatrial.checks import Check
from seatrial.core.errors import NotApplicable, UsageError
from seatrial.core.structs import replace
from seatrial.reporting.campaign.runs import note_earlier
from seatrial.run.earlier_hardware import with_earlier_hardware
from seatrial.run.folder import Manifest, RunFolder
from seatrial.run.hosts import resolve_hosts
from seatrial.run.nightly import NightlyOptions, NightlySettings
from seatrial.run.options import HostOptions, RunOptions
from seatrial.run.output_folder import OutputFolder
from seatrial.run.retest import RETEST_MARKERS, Retest
from seatrial.run.runner import PytestSession, Runner, all_checks
from seatrial.run.selection import Expression, select, why_none
from seatrial.run.start import baseline_folder, new_manifest


class RunRequest:
    def __init__(
        self,
        markers: str | None,
        keywords: str,
        output: str | None,
        retest_of: Sequence[Path],
        strict: bool,
        host_options: HostOptions,
        run_options: RunOptions,
        nightly_options: NightlyOptions,
    ) -> None:
        self.output = output
        self.options = run_options
        self.retest = Retest(retest_of, output) if retest_of else None
        default_markers = RETEST_MARKERS if self.retest else "host"
        self._markers = Expression(default_markers if markers is None else markers, "-m")
        self._keywords = keywords
        self.with_loads = self._markers.names != {"host"}
        hosts = self.retest.hosts(host_options) if self.retest else resolve_hosts(host_options, self.with_loads)
        is_nightly = "nightly" in self._markers.asked_for
        self.nightly = NightlySettings(nightly_options, nightly=is_nightly, has_output=bool(output), strict=strict)
        self._connections = hosts.connect()
        self._baseline = baseline_folder(run_options.baseline, output)
        self._inventory = hosts.inventory
        self.targets = with_earlier_hardware(hosts.targets, self._baseline, self.nightly.earlier_hardware)
        if self.retest:
            self.retest.detect_swapped_parts(self.targets, self._connections)

    def select(self, session: PytestSession | None) -> Manifest:
        """Choose the checks. The selection is empty only for a re-test that has nothing left to run."""
        offered = [check for check in all_checks(session, self.with_loads).values() if self._inventory.wants(check)]
        names, keywords = [target.name for target in self.targets], Expression(self._keywords, "-k")
        selection = select(offered, names, self._markers, keywords)
        if not selection:
            offered = [check for check in all_checks(session).values() if self._inventory.wants(check)]
            raise UsageError(f"no check is selected: {why_none(offered, names, keywords)}")
        manifest = replace(new_manifest(self.targets, self._markers), selection=selection, keywords=self._keywords)
        if self.retest:
            return replace(manifest, selection=self.retest.due(names, selection), mode=self.retest.mode)
        return manifest

    def run(self, manifest: Manifest, folder: OutputFolder, session: PytestSession | None) -> None:
        folder.begin()
        if self.retest:
            note_earlier(folder.path, manifest.run_id, self.retest.campaign.runs)
        with_facts = bool(self.retest or self.nightly.history or not self._keywords)
        self._runner(folder, manifest, all_checks(session, self.with_loads), with_facts).run(session)

    def dry_run(self, manifest: Manifest, session: PytestSession | None) -> list[str]:
        """Show the load plan. Return the hosts that a real run would not test: busy, unreachable or lacking a tool."""
        load_tests = {check.id: check for check in all_checks(session).values() if check.is_load}
        with tempfile.TemporaryDirectory() as scratch:
            runner = self._runner(RunFolder(Path(scratch)), manifest, load_tests, with_facts=False)
            replace(runner, baseline=None).gather()
            logs = [runner.folder.load_log(load.name) for check in runner.checks for load in check.loads]
        left_out = ((host, why) for log in logs for host, why in log.left_out.items())
        not_ready = (host for host, why in left_out if not (why.optional or isinstance(why, NotApplicable)))
        return list(dict.fromkeys(not_ready))

    def _runner(self, folder: RunFolder, manifest: Manifest, checks: Mapping[str, Check], with_facts: bool) -> Runner:
        return Runner(
            folder,
            manifest,
            checks,
            self._connections,
            options=self.options,
            baseline=self._baseline,
            retest=self.retest,
            budget=self.nightly.budget,
            with_facts=with_facts,
        )
