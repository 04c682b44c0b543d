"""A run under pytest's own command: choose the hosts and checks, then gather the evidence once for all the items."""

from __future__ import annotations

import fcntl
from collections.abc import Callable, Generator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

import pytest

from seatrial.core.files import open_private
from seatrial.core.garbage import collect_less_often, skip_collection_at_exit
from seatrial.core.site import site_root
from seatrial.core.structs import replace
from seatrial.plugin.collection import is_plain, is_replaced
from seatrial.plugin.context import CHECK, CONTEXT, HOST, RunContext, as_pytest_errors
from seatrial.plugin.options import is_dry_run, option, options_of
from seatrial.plugin.reporter import Reporter
from seatrial.reporting import layout
from seatrial.reporting.testcases import SUITE
from seatrial.run.catalogue import SUITES, built_in_checks, find_check, suite_files
from seatrial.run.earlier_hardware import with_earlier_hardware
from seatrial.run.folder import Manifest, RunFolder
from seatrial.run.hosts import Hosts, resolve_hosts
from seatrial.run.options import HostOptions, RunOptions
from seatrial.run.output_folder import OutputFolder, without_secrets
from seatrial.run.retest import RETEST_MARKERS, Retest
from seatrial.run.runner import Runner
from seatrial.run.selection import Expression, may_run, selection_of
from seatrial.run.start import baseline_folder, new_folder, new_manifest


@dataclass
class Run:
    hosts: Hosts
    markers: Expression
    manifest: Manifest
    #: Whether the arguments ask for the entire site, which includes the built-in checks.
    includes_suites: bool
    retest: Retest | None = None
    baseline: RunFolder | None = None
    #: None in an xdist worker.
    reporter: Reporter | None = None
    #: Keeps xdist's workers from collecting until the folder is ready for them.
    gate: TextIO | None = None


RUN = pytest.StashKey[Run]()
_MANY_TESTS = 5000


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session: pytest.Session) -> None:
    config = session.config
    collect_less_often()
    with as_pytest_errors():
        shared = getattr(config, "workerinput", {}).get(SUITE)
        # A worker is told the campaign's runs: by now their folder may hold this one too.
        earlier = shared["earlier"] if shared else option(config, "retest")
        retest = Retest(map(Path, earlier), option(config, "output")) if earlier else None
        hosts = (retest.hosts if retest else resolve_hosts)(options_of(config, HostOptions))
        markers = Expression(config.option.markexpr or (RETEST_MARKERS if retest else ""), "-m")
        connections = hosts.connect()
        context = config.stash[CONTEXT] = RunContext(hosts.targets, connections)
        manifest = new_manifest(hosts.targets, markers)
        if retest:
            manifest = replace(manifest, mode=retest.mode)
        run = config.stash[RUN] = Run(hosts, markers, manifest, _is_entire_site(config), retest)
        config.args[:] = map(_as_path_argument, config.args)
        if run.includes_suites:
            config.args[:] = [arg for arg in config.args if not _path_in(arg, config).is_relative_to(SUITES)]
        if shared:
            if retest:
                retest.observe(shared["parts"])
            run.manifest = replace(manifest, **shared["manifest"])
            context.folder, run.baseline = (path and RunFolder(Path(path)) for path in shared["folders"])
        elif not any(map(config.getoption, ("collectonly", "showfixtures", "show_fixtures_per_test", "setupplan"))):
            run.baseline = baseline_folder(option(config, "baseline"), option(config, "output"))
            if retest:
                retest.detect_swapped_parts(hosts.targets, connections)
            context.folder = folder = _output_folder(config, manifest.run_id)
            run.reporter = Reporter(config, folder, manifest, retest)
            config.pluginmanager.register(run.reporter)


def _path_in(argument: str, config: pytest.Config) -> Path:
    return Path(config.invocation_params.dir, argument.partition("::")[0]).resolve()


def _is_entire_site(config: pytest.Config) -> bool:
    paths = (_path_in(argument, config) for argument in config.args)
    return config.args_source is not config.ArgsSource.ARGS or any(site_root(path) == path for path in paths)


def _as_path_argument(argument: str) -> str:
    """Turn `seatrial::gpu.ecc[node01]` into `.../test_gpu.py::test_ecc[node01]`, which pytest can look up."""
    if not argument.startswith(f"{SUITE}::"):
        return argument
    check_id, bracket, parameters = argument.removeprefix(f"{SUITE}::").partition("[")
    check = find_check(check_id)
    path = next(file.path for file in suite_files().values() if check in file.checks)
    return f"{path}::{check.function.__name__}{bracket}{parameters}"


def _output_folder(config: pytest.Config, run_id: str) -> OutputFolder:
    folder = new_folder(option(config, "output"), run_id)
    if folder.holds_earlier_run and is_dry_run(config):
        folder.close()  # A dry run does not replace a real run.
        folder = new_folder(None, run_id)
    config.add_cleanup(folder.close)
    return folder


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    """Tell an xdist worker which run it is part of."""
    run, folder = node.config.stash[RUN], node.config.stash[CONTEXT].folder
    if folder and not run.gate:
        with as_pytest_errors():
            run.gate = open_private(folder.path / layout.LOCK, "a")
            node.config.add_cleanup(run.gate.close)
            fcntl.flock(run.gate, fcntl.LOCK_EX)
    node.workerinput[SUITE] = {
        "manifest": {name: getattr(run.manifest, name) for name in ("run_id", "started", "command")},
        "folders": [each and str(each.path.absolute()) for each in (folder, run.baseline)],
        "earlier": [str(path) for path in run.retest.campaign.runs] if run.retest else [],
        "parts": run.retest.parts_seen if run.retest else {},
    }


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_node_collection_finished(node: Any, ids: list[str]) -> None:
    run = node.config.stash[RUN]
    if ids and run.reporter and run.gate:
        with as_pytest_errors():
            try:
                run.reporter.begin()
            finally:
                run.gate.close()


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(
    collector: pytest.Collector,
) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    """Add `suites/` to the session. As an argument, pytest would drop it if it were installed inside the site."""
    report = yield
    if isinstance(collector, pytest.Session) and collector.config.stash[RUN].includes_suites:
        report.result.insert(0, pytest.Dir.from_parent(collector, path=SUITES))
    return report


def pytest_ignore_collect(collection_path: Path, config: pytest.Config) -> bool | None:
    """Under `-m host`, make no item for each load test on each host, only to deselect it."""
    markers = config.stash[RUN].markers
    if markers.names == markers.asked_for == {"host"} and collection_path in (SUITES / "fabric", SUITES / "stress"):
        return True
    return None


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    run = config.stash[RUN]

    def is_wanted(item: pytest.Item) -> bool:
        check = item.stash.get(CHECK, None)
        if check is None:
            return True
        return run.hosts.inventory.wants(check) and may_run(check.markers, run.markers) and not is_replaced(item)

    _keep(items, is_wanted, config)
    if run.retest:
        names = [target.name for target in run.hosts.targets]
        pairs = ((item.stash[CHECK].id, item.stash[HOST]) for item in items if CHECK in item.stash)
        due = {check: set(on or names) for check, on in run.retest.due(names, selection_of(pairs, len(names))).items()}
        _keep(items, lambda item: CHECK in item.stash and item.stash[HOST] in due.get(item.stash[CHECK].id, ()), config)
    # Plain checks go host by host, so that each host's evidence is parsed once. The others keep pytest's order.
    hosts = {target.name: index for index, target in enumerate(run.hosts.targets)}
    checks = {check_id: index for index, check_id in enumerate(built_in_checks())}
    plain = sorted(filter(is_plain, items), key=lambda item: (hosts[item.stash[HOST]], checks[item.stash[CHECK].id]))
    items[:] = [*plain, *(item for item in items if not is_plain(item))]


def _keep(items: list[pytest.Item], is_wanted: Callable[[pytest.Item], bool], config: pytest.Config) -> None:
    if deselected := [item for item in items if not is_wanted(item)]:
        items[:] = filter(is_wanted, items)
        config.hook.pytest_deselected(items=deselected)


@pytest.hookimpl(tryfirst=True)
def pytest_runtestloop(session: pytest.Session) -> None:
    """The first process to take the lock collects and runs the loads. The others wait for it, and only read."""
    config, run, context = session.config, session.config.stash[RUN], session.config.stash[CONTEXT]
    items = [item for item in getattr(session, "items", ()) if CHECK in item.stash]
    if not (items and context.folder) or session.testsfailed:
        return
    selection = selection_of(((item.stash[CHECK].id, item.stash[HOST]) for item in items), len(context.targets))
    with as_pytest_errors(), open_private(context.folder.path / layout.LOCK, "a") as lock:
        targets = with_earlier_hardware(run.manifest.targets, run.baseline)
        runner = Runner(
            context.folder,
            replace(run.manifest, targets=targets, selection=selection, keywords=config.option.keyword),
            {item.stash[CHECK].id: item.stash[CHECK] for item in items},
            context.connections,
            options=options_of(config, RunOptions),
            baseline=run.baseline,
            retest=run.retest,
            with_facts=bool(run.retest or not config.option.keyword),
        )
        if run.reporter:
            run.reporter.begin()
        fcntl.flock(lock, fcntl.LOCK_EX)
        # If that process dies, no other repeats the load: what it had not gathered is unknown.
        if not context.folder.has_manifest():
            context.folder.write_manifest(without_secrets(runner.manifest))
            runner.gather()
    context.fleet = runner.fleet()


def pytest_sessionfinish(session: pytest.Session) -> None:
    # Only where it pays, since the process may be a user's program that calls `pytest.main`.
    if session.testscollected >= _MANY_TESTS:
        skip_collection_at_exit()
