"""Collects checks. A test in `suites/`, or a site's test that takes evidence or `host`, is a check on each host."""

from __future__ import annotations

import sys
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import pytest

from seatrial.checks import Check
from seatrial.checks.check import check_of, markers_for
from seatrial.checks.site_names import is_reserved, names_seen_by
from seatrial.checks.sources import SOURCES, closure
from seatrial.core.signals import graceful_stop
from seatrial.core.structs import replace
from seatrial.plugin import fixtures, internals, load_tests, results, xdist_workers
from seatrial.plugin.context import CHECK, CONTEXT, HOST, as_pytest_errors
from seatrial.plugin.fixtures import HOST_NAME, is_evidence
from seatrial.reporting.testcases import SUITE
from seatrial.run.catalogue import SUITES, SuiteFile, built_in_checks, suite_files

_MARKER_HELP = {
    "host": "read-only checks",
    "fabric": "load between hosts",
    "stress": "load inside a host",
    "acceptance": "everything, in full",
    "nightly": "host checks, and short load on idle hosts",
}
#: By test and its marks, so that all hosts share one `Check`.
_CHECKS = pytest.StashKey[dict[tuple[str, frozenset[str]], Check]]()
#: Each built-in check's file and line, which pytest is slow to look up.
_PLACES = pytest.StashKey[dict[str, tuple[str, int | None]]]()
_REPLACED = pytest.StashKey[set[str]]()


class SuiteModule(internals.ModuleByName):
    """A file of built-in checks."""

    file: SuiteFile

    def __repr__(self) -> str:
        return f"<Module {self.path.name}>"


def pytest_configure(config: pytest.Config) -> None:
    for plugin in (load_tests, fixtures, results, xdist_workers):
        config.pluginmanager.register(plugin)
    with as_pytest_errors():
        checks = built_in_checks().values()
    for marker in sorted({*_MARKER_HELP, *(name for check in checks for name in check.markers)}):
        config.addinivalue_line("markers", f"{marker}: seatrial: {_MARKER_HELP.get(marker, 'a group of checks')}")
    # A site's own naming convention must not hide the built-in checks.
    config.addinivalue_line("python_files", "test_*.py")
    config.addinivalue_line("python_functions", "test_")
    internals.collect_all_files_under_last_failed(config)
    stack = ExitStack()
    stack.enter_context(graceful_stop())
    config.add_cleanup(stack.close)


@pytest.hookimpl(tryfirst=True)
def pytest_collect_directory(path: Path, parent: pytest.Collector) -> pytest.Dir | None:
    """As a `Package`, a folder of `suites/` would be imported a second time, under another name."""
    return pytest.Dir.from_parent(parent, path=path) if path.resolve().is_relative_to(SUITES) else None


@pytest.hookimpl(tryfirst=True)
def pytest_pycollect_makemodule(module_path: Path, parent: pytest.Collector) -> SuiteModule | None:
    file = suite_files().get(module_path.resolve())
    if file is None:
        return None
    root = parent.config.rootpath
    shown = module_path.relative_to(root) if module_path.is_relative_to(root) else file.path.relative_to(SUITES.parent)
    # -k matches the names of an item's parents too. Under `seatrial run` it does not match a file's name, so nor here.
    module: SuiteModule = SuiteModule.from_parent(parent, path=module_path, name=SUITE, nodeid=shown.as_posix())
    module.file, module.module_name = file, file.module
    if file.needs_pytest:
        module.add_marker(pytest.mark.usefixtures(HOST_NAME))  # Even a test that takes no evidence runs per host.
    return module


def suite_file_of(node: pytest.Item) -> SuiteFile | None:
    module = node.getparent(SuiteModule)
    return module.file if module else None


def is_plain(node: pytest.Item) -> bool:
    """Whether this is a built-in check that uses nothing of pytest's."""
    file = suite_file_of(node)
    return file is not None and not file.needs_pytest


@pytest.hookimpl(tryfirst=True)
def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if HOST_NAME in metafunc.fixturenames:
        names = [target.name for target in metafunc.config.stash[CONTEXT].targets]
        # With module scope, pytest groups a module's tests by host, so that they can share that host's fixtures.
        shares_nothing = is_plain(metafunc.definition) and "host" not in metafunc.fixturenames
        scope = "function" if shares_nothing else "module"
        metafunc.parametrize(HOST_NAME, names, ids=names, indirect=True, scope=scope)  # type: ignore[arg-type]


def pytest_itemcollected(item: pytest.Item) -> None:
    callspec = getattr(item, "callspec", None)
    if not (isinstance(item, pytest.Function) and callspec and HOST_NAME in callspec.params):
        return
    file, host = suite_file_of(item), callspec.params[HOST_NAME]
    marks = frozenset(mark.name for mark in item.iter_markers())
    known, key = item.config.stash.setdefault(_CHECKS, {}), (item.nodeid.partition("[")[0], marks)
    if key not in known:
        known[key] = _check_of_item(item, marks, file)
    check = item.stash[CHECK] = known[key]
    item.stash[HOST] = host
    for name in check.markers - marks:
        item.add_marker(_mark(name))
    if file and not file.needs_pytest:
        # The judge hands a plain check its evidence. To set that up as fixtures too would double the test's time.
        names = (name for name in item.fixturenames if name not in (HOST_NAME, "request"))
        item.fixturenames = [name for name in names if not is_evidence(item, name)]
    if file:
        # A built-in check's node id does not depend on the file that defines it, or on where that is installed.
        # The location keeps the function's name, or -v would print `gpu.ecc` as `gpu::ecc`.
        places = item.config.stash.setdefault(_PLACES, {})
        if check.id not in places:
            places[check.id] = item.location[:2]
        item.location = (*places[check.id], item.name)
        item.name = f"{check.id}[{host if len(callspec.params) == 1 else callspec.id}]"
        internals.set_node_id(item, f"{SUITE}::{item.name}")
    else:
        item.extra_keyword_matches.add(check.id)


@cache
def _mark(name: str) -> pytest.MarkDecorator:
    mark: pytest.MarkDecorator = getattr(pytest.mark, name)
    return mark


def _replace_built_in(item: pytest.Item, check_id: str) -> None:
    """The site may have had this id first, and its waivers and history go by it."""
    clash = f"{item.path}: {check_id} is the id of a built-in check"
    if is_reserved(check_id):
        raise pytest.UsageError(f"{clash}; rename the file or the test")
    print(f"seatrial: {clash}, which will not run; to run both, rename the file or the test", file=sys.__stderr__)
    item.config.stash.setdefault(_REPLACED, set()).add(check_id)


def is_replaced(item: pytest.Item) -> bool:
    """Whether this is a built-in check whose id a site's check has."""
    replaced = item.config.stash.get(_REPLACED, ())
    return CHECK in item.stash and item.stash[CHECK].id in replaced and suite_file_of(item) is not None


def _check_of_item(item: pytest.Function, marks: frozenset[str], file: SuiteFile | None) -> Check:
    sources = closure(item.fixturenames, names_seen_by(item.obj))
    check = check_of(item.obj, markers_for(marks, sources, file.kind if file else "host"))
    if not file and check.id in built_in_checks():
        _replace_built_in(item, check.id)
    if is_plain(item):
        return built_in_checks()[check.id]
    indirect = tuple(name for name in item.fixturenames if name in SOURCES and name not in check.arguments)
    check, uses_host = replace(check, also_needs=indirect), "host" in item.fixturenames
    has_built_in_load = file and check.loads and not uses_host
    return load_tests.with_loads(check, uses_host) if check.is_load and not has_built_in_load else check
