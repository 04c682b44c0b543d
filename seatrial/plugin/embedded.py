"""Runs the checks that need pytest for `seatrial run` and `replay`, in a session that prints nothing."""

from __future__ import annotations

import contextlib
import io
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Generic, TypeVar

import pytest

from seatrial.checks import Check, Fleet
from seatrial.core.errors import UsageError
from seatrial.core.model import CheckResult, Target
from seatrial.plugin.context import CHECK, CONTEXT, HOST, RunContext
from seatrial.plugin.results import record_in
from seatrial.reporting.records import result_of
from seatrial.run.catalogue import SuiteFile
from seatrial.run.runner import PytestSession
from seatrial.transport.remote import Connections

R = TypeVar("R")


def inside_pytest(
    site_files: Sequence[Path],
    built_in_files: Sequence[SuiteFile],
    targets: Sequence[Target],
    work: Callable[[PytestSession], R],
) -> R:
    for file in built_in_files:
        sys.modules.pop(file.module, None)  # pytest rewrites `assert` only in modules that it sees being imported.
    paths = [*(str(file.path) for file in built_in_files), *map(str, site_files)]
    session, printed = _Session(RunContext(targets), paths, work), io.StringIO()
    options = ["-p", "no:seatrial", "-p", "no:cacheprovider", "-p", "no:faulthandler", "-o", "addopts=", "-sq"]
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
        # pytest finds its configuration from the arguments, and a site's must not be mixed with our own.
        pytest.main([*options, "--tb=short", *map(str, site_files or paths)], plugins=[session])
    if session.error:
        raise session.error
    if not session.returned:
        raise UsageError(f"pytest cannot collect the checks:\n{printed.getvalue().strip()}")
    return session.returned[0]


class _Session(Generic[R]):
    """A pytest plugin that calls `work` instead of pytest's own loop over the tests."""

    def __init__(self, context: RunContext, paths: list[str], work: Callable[[PytestSession], R]) -> None:
        self._context = context
        self._paths = paths
        self._work = work
        self._stdout, self._stderr = sys.stdout, sys.stderr
        self._items: list[pytest.Item] = []
        self._results: list[CheckResult] = []
        self.checks: Mapping[str, Check] = {}
        self.returned: list[R] = []
        self.error: BaseException | None = None

    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> None:
        early_config.pluginmanager.import_plugin("seatrial.plugin.collection")
        early_config.stash[CONTEXT] = self._context

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        session.config.args[:] = self._paths

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        if not session.testsfailed:
            self._items = [item for item in session.items if CHECK in item.stash]
            self.checks = {item.stash[CHECK].id: item.stash[CHECK] for item in self._items}
            try:
                with contextlib.redirect_stdout(self._stdout), contextlib.redirect_stderr(self._stderr):
                    self.returned.append(self._work(self))
            except BaseException as error:
                self.error = error
        return True

    def judge(
        self, fleet: Fleet, connections: Connections | None, selected: Mapping[str, set[str]]
    ) -> Iterator[CheckResult]:
        self._context.fleet, self._context.connections = fleet, connections
        items = [item for item in self._items if item.stash[HOST] in selected.get(item.stash[CHECK].id, ())]
        for item, following in zip(items, [*items[1:], None], strict=False):
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
            yield from self._results
            self._results.clear()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if record := record_in(report):
            self._results.append(result_of(record))
