"""Applies the plan, the idle check, the lock and the lease to load tests that have no `@load` of their own."""

from __future__ import annotations

import copy
import fcntl
import secrets
from contextlib import ExitStack
from functools import cache

import pytest

from seatrial.checks import Check, HostView, Probe
from seatrial.checks.sources import SOURCES, Fixture, closure
from seatrial.core.errors import NeedsSudo, NeedsTool, NoVerdict, Unknown
from seatrial.core.structs import replace
from seatrial.load import Session
from seatrial.load.idle_check import why_not_idle_now
from seatrial.load.locks import Locks
from seatrial.load.site import command_load, permit
from seatrial.plugin.context import CHECK, CONTEXT, HOST, view_of
from seatrial.reporting import layout
from seatrial.run.catalogue import suite_files
from seatrial.transport.remote import Connections


class HostLock:
    """The load lock that this process holds on one host. Releasing it stops whatever the tests left running there.

    It is kept through a module's tests of one host, which may share a server that a fixture has started.
    """

    def __init__(self) -> None:
        #: For `script.tagged`; empty while no host is held.
        self.tag = ""
        self._scope: object = None
        self._stack = ExitStack()

    def take(self, item: pytest.Item, view: HostView, connections: Connections, force: bool) -> NoVerdict | None:
        if self._scope == _scope(item):
            return None
        self.release()
        host, tag = view.target.name, secrets.token_hex(8)
        if folder := item.config.stash[CONTEXT].folder:
            # Wait for this run's other xdist workers. Only another run's lock makes the host busy.
            turn = self._stack.enter_context(layout.evidence_path(folder.path, host).open("a"))
            fcntl.flock(turn, fcntl.LOCK_EX)
        why = self._stack.enter_context(Locks(connections, tag)).take(host)
        if not (why or force):
            why = why_not_idle_now(Session("", view.fleet, connections, lambda entry: None), host)
        if why:
            self.release()
        else:
            self.tag, self._scope = tag, _scope(item)
        return why

    def release_unless_needed_by(self, item: pytest.Item | None) -> None:
        if item is None or _scope(item) != self._scope:
            self.release()

    def release(self) -> None:
        self.tag, self._scope = "", None
        self._stack.close()


LOCK = pytest.StashKey[HostLock]()


def _scope(item: pytest.Item) -> object:
    return item.path, item.stash.get(HOST, None)


def pytest_configure(config: pytest.Config) -> None:
    lock = config.stash[LOCK] = HostLock()
    config.add_cleanup(lock.release)


def with_loads(check: Check, uses_host: bool) -> Check:
    """Add a load for each of the test's own probes, and a permit if it may run commands itself."""
    loads = [command_load(probe) for probe in check.probes if probe.name not in _built_in_probes()]
    if uses_host or not loads:
        loads.append(permit(check.id))
    return replace(check, site_loads=tuple(loads))


@cache
def _built_in_probes() -> frozenset[str]:
    checks = (check for file in suite_files().values() for check in file.checks if check.loads or not check.is_load)
    names = [source.name for check in checks for source in check.sources]
    fixtures = (source for source in SOURCES.values() if isinstance(source, Fixture))
    names += [fixture.name for fixture in fixtures if fixture.function.__module__.startswith("seatrial.")]
    return frozenset(source.name for source in closure(names) if isinstance(source, Probe))


def pytest_runtest_setup(item: pytest.Item) -> None:
    """Refuse the load before any fixture is set up, since a fixture may itself start it."""
    # Under --setup-plan nothing is collected, and no fixture runs.
    if not (CHECK in item.stash and item.stash[CHECK].site_loads and item.config.stash[CONTEXT].fleet):
        return
    check, view = item.stash[CHECK], view_of(item)
    if why := _why_not_planned(check, view) or _why_not_now(item, check, view):
        raise copy.copy(why)


def _why_not_planned(check: Check, view: HostView) -> NoVerdict | None:
    """A missing tool or root is left to the judge, as for any probe: the argument may be optional."""
    reasons = (view.fleet.log_of(load.name).why_not_run(view.target.name) for load in check.site_loads)
    return next((why for why in reasons if why and not isinstance(why, NeedsTool | NeedsSudo)), None)


def _why_not_now(item: pytest.Item, check: Check, view: HostView) -> NoVerdict | None:
    connections = item.config.stash[CONTEXT].connections
    if connections is None or permit(check.id) not in check.site_loads:
        return None
    log = view.fleet.log_of(check.id)
    if not (admitted := log.by_host.get(view.target.name)):
        return Unknown(log.unfinished or "the load was not planned for this host")
    return item.config.stash[LOCK].take(item, view, connections, admitted[0].setup["force"])


@pytest.hookimpl(trylast=True)
def pytest_runtest_teardown(item: pytest.Item, nextitem: pytest.Item | None) -> None:
    item.config.stash[LOCK].release_unless_needed_by(nextitem)
