"""Serves `host`, and every probe, fixture and load, as pytest fixtures of the host under test."""

from __future__ import annotations

import inspect
from types import ModuleType
from typing import Any

import pytest
import testinfra.host

from seatrial.checks.site_names import SITE_NAMES
from seatrial.checks.sources import BUILT_IN, SOURCES, Fixture, Load
from seatrial.plugin import internals
from seatrial.plugin.context import CHECK, CONTEXT
from seatrial.plugin.load_tests import LOCK, HostLock
from seatrial.transport.script import tagged

#: The fixture that every check is parametrised on.
HOST_NAME = "seatrial_host"
_REGISTERED = pytest.StashKey[set[str]]()


class NeedsLiveHost(internals.Skipped):
    """The test applies, but a replay cannot run it."""


class _Host(testinfra.host.Host):
    """Tags the commands of a load test, so that they are stopped when the host's lock is released."""

    def __init__(self, backend: Any, lock: HostLock) -> None:
        super().__init__(backend)
        self._lock = lock

    def run(self, command: str, *args: str, **kwargs: Any) -> Any:
        return super().run(tagged(command, self._lock.tag) if self._lock.tag else command, *args, **kwargs)


@pytest.fixture(scope="module")
def seatrial_host(request: pytest.FixtureRequest) -> str:
    """The name of the host under test."""
    return str(request.param)


@pytest.fixture(scope="module")
def host(request: pytest.FixtureRequest, seatrial_host: str) -> testinfra.host.Host:
    """testinfra's `host`, on seatrial's hosts and backends."""
    connections = request.config.stash[CONTEXT].connections
    if connections is None:
        raise NeedsLiveHost("it needs the live host, and this is a replay")
    backend = connections.backends[seatrial_host]
    live = _Host(backend, request.config.stash[LOCK])
    backend.set_host(live)
    return live


@pytest.hookimpl(tryfirst=True)
def pytest_pycollect_makeitem(collector: pytest.Collector) -> None:
    """Register fixtures for any sources that are new, since the module just imported may have declared some."""
    registered = collector.config.stash.setdefault(_REGISTERED, set())
    if len(registered) < len(SOURCES) + len(BUILT_IN):
        names = {*SOURCES, *BUILT_IN} - registered
        registered |= names
        plugin = ModuleType(f"seatrial-evidence-{len(registered)}")
        vars(plugin).update({name: _as_pytest_fixture(name) for name in names})
        collector.config.pluginmanager.register(plugin)


def is_evidence(item: pytest.Function, name: str) -> bool:
    """False if a parameter or an ordinary pytest fixture supplies this argument."""
    return hasattr(internals.fixture_function(item, name), "is_evidence")


def _as_pytest_fixture(name: str) -> object:
    def evidence(request: pytest.FixtureRequest, seatrial_host: str) -> Any:
        view = request.config.stash[CONTEXT].view(seatrial_host)
        # If the test itself takes this argument, the judge decides what its absence means.
        read = view.optional if name in request.node.stash[CHECK].arguments else view.get
        return read(SITE_NAMES.get(name, name))

    vars(evidence).update(is_evidence=True, __signature__=inspect.signature(evidence))
    source = SOURCES.get(name)
    if isinstance(source, Fixture):
        # `--fixtures` follows this to show where the fixture is defined.
        vars(evidence).update(__wrapped__=source.function)
        evidence.__doc__, evidence.__module__ = source.function.__doc__, source.function.__module__
    elif source:
        evidence.__doc__ = "This load's `Trials`." if isinstance(source, Load) else "This command's `Evidence`."
    else:
        evidence.__doc__ = BUILT_IN[name]
    return pytest.fixture(name=name)(evidence)
