"""The phases of a run: collect, load, judge and record. The command line and the pytest plugin both use this."""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Iterator, Mapping, Sequence
from typing import Protocol

from msgspec import Struct, field

from seatrial.checks import Check, Fleet, judge
from seatrial.core.console import say
from seatrial.core.model import CheckResult, Finding, Status
from seatrial.core.parallel import parallel_map, worker_count
from seatrial.load.scheduler import run_loads
from seatrial.reporting import layout
from seatrial.run.allocation import Allocation
from seatrial.run.budget import Budget
from seatrial.run.catalogue import built_in_checks
from seatrial.run.collect import collect, fact_names
from seatrial.run.folder import Manifest, RunFolder
from seatrial.run.options import RunOptions
from seatrial.run.recorder import JudgedHost, Recorder
from seatrial.run.replay import copy_evidence
from seatrial.run.retest import Retest
from seatrial.transport.remote import Connections

_MANY_HOSTS = 256


class PytestSession(Protocol):
    """A pytest session that has collected the checks which need one: a site's, and ours that use pytest's features."""

    checks: Mapping[str, Check]

    def judge(
        self, fleet: Fleet, connections: Connections | None, selected: Mapping[str, set[str]]
    ) -> Iterator[CheckResult]:
        """Run each check on the hosts that are selected for it."""


def all_checks(session: PytestSession | None, with_loads: bool = True) -> dict[str, Check]:
    return {**built_in_checks(with_loads), **(session.checks if session else {})}


class Runner(Struct, frozen=True):
    """One run. Its evidence comes from the hosts, through `connections`, or from the runs that it `replays`."""

    folder: RunFolder
    manifest: Manifest
    #: The known checks, by id. The manifest selects among them.
    catalogue: Mapping[str, Check]
    connections: Connections | None = None
    replays: Sequence[RunFolder] = ()
    options: RunOptions = field(default_factory=RunOptions)
    baseline: RunFolder | None = None
    retest: Retest | None = None
    budget: Budget | None = None
    #: Also collect the `host_*` facts that no selected check needs.
    with_facts: bool = True

    @property
    def checks(self) -> list[Check]:
        return [self.catalogue[check_id] for check_id in self.manifest.selection if check_id in self.catalogue]

    def fleet(self) -> Fleet:
        return self.folder.fleet(self.manifest, self.checks)

    def run(self, session: PytestSession | None = None) -> None:
        """Gather the evidence, judge it, and write the records.

        Ctrl-C stops the gathering, and what was gathered is still judged. A second one stops the judging.
        Either way the records are valid, and say that the run is incomplete.
        """
        self.folder.write_manifest(self.manifest)
        hosts = [target.name for target in self.manifest.targets]
        recorder = Recorder([self.folder.path / layout.RECORDS], self.manifest)
        with contextlib.suppress(KeyboardInterrupt), contextlib.closing(recorder):
            recorder.selected(self.manifest.selection, self.checks)
            try:
                self.gather()
            except KeyboardInterrupt:
                recorder.interrupted = True
                hosts = [host for host in hosts if layout.evidence_path(self.folder.path, host).exists()]
            self._judge(hosts, recorder, session)
        if len(hosts) >= _MANY_HOSTS:
            gc.collect()  # The reports then reuse the memory that judging took.

    def gather(self) -> None:
        """Put the evidence in the folder: collect and run the loads, or copy it from the replayed runs."""
        if self.connections is None:
            copy_evidence(self.replays, self.folder)
            return
        collect(
            self.manifest.targets,
            self.connections,
            self._facts(),
            checks=self.checks,
            mode=self.manifest.mode,
            folder=self.folder,
            baseline=self.baseline,
        )
        self._run_loads(self.connections)

    def _facts(self) -> list[str]:
        """However narrow an acceptance run is, its campaign must know which parts it tested."""
        if self.with_facts:
            return fact_names()
        return ["host_parts"] if self.manifest.mode.acceptance else []

    def _run_loads(self, connections: Connections) -> None:
        # A site's probe is a load in a load test, unless a read-only check has had it collected already.
        collected = {probe.name for check in self.checks for probe in check.probes}
        by_name = {load.name: load for check in self.checks for load in check.loads if load.name not in collected}
        if self.options.dry_run and all(load.reads_only for load in by_name.values()):
            say("No load test is selected. Choose them with -m, as in -m acceptance.")
        if not by_name:
            return
        loads = sorted(by_name.values(), key=lambda load: load.order)
        if self.retest:
            loads = self.retest.restrict(loads)
        if self.budget:
            loads = self.budget.restrict(loads)
        fleet = self.fleet()
        if self.baseline:
            fleet.earlier_log_of = self.baseline.load_log
        checks_by_load = {
            name: [check.id for check in self.checks if load in check.loads] for name, load in by_name.items()
        }
        with contextlib.ExitStack() as stack:
            allocation = None
            if self.options.allocate and not all(load.reads_only for load in loads):
                allocation = stack.enter_context(
                    Allocation(fleet, connections, self.budget.seconds if self.budget else None)
                )
            run_loads(loads, fleet, connections, self.options, self.folder.append_to_load, allocation, checks_by_load)

    def _judge(self, hosts: Sequence[str], recorder: Recorder, session: PytestSession | None) -> None:
        """Call plain checks directly, since a pytest item for each is too slow at thousands of hosts."""
        fleet = self.fleet()
        everyone = set(fleet.targets)
        selected = {name: everyone if some is None else set(some) for name, some in self.manifest.selection.items()}
        plain = [check_id for check_id in selected if not (session and check_id in session.checks)]

        def judge_host(host: str) -> JudgedHost:
            checks = ((check_id, self.catalogue.get(check_id)) for check_id in plain if host in selected[check_id])
            with fleet.brief_view(host) as view:
                results = [judge(check, view) if check else _undefined_check(name, host) for name, check in checks]
                return JudgedHost.of(view, results)

        if worker_count(len(hosts)) > 1:
            _ = fleet.peer_values  # Or each worker would read every host.
        for judged in parallel_map(judge_host, hosts):
            recorder.judged(judged)
        if session:
            for result in session.judge(fleet, None if recorder.interrupted else self.connections, selected):
                recorder.result(result)


def _undefined_check(check_id: str, host: str) -> CheckResult:
    message = "the run included this check, but it is not defined here"
    finding = Finding(Status.UNKNOWN, check_id, message, remedy="Replay it in the site folder that defines the check.")
    return CheckResult(host, check_id, Status.UNKNOWN, (finding,))
