"""Describes a test function as a check: its id, its markers and the evidence that it needs."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cached_property
from typing import Any, Literal

from msgspec import Struct

from seatrial.checks.limits import Limit
from seatrial.checks.site_names import names_seen_by
from seatrial.checks.sources import BUILT_IN, SOURCES, TRAITS, F, Load, Probe, Source, arguments_of, closure

#: The markers that each kind of check carries.
MARKERS = {
    "host": ("host", "nightly", "acceptance"),
    "fabric": ("fabric", "acceptance"),
    "stress": ("stress", "acceptance"),
}
# These tell pytest how to run a test. They are not for selecting it.
_PYTEST_MARKS = frozenset({"filterwarnings", "parametrize", "skip", "skipif", "usefixtures", "xfail"})


class Check(Struct, frozen=True, dict=True):
    id: str
    function: Callable[..., Any]
    arguments: Mapping[str, bool]
    markers: frozenset[str]
    caused_by: tuple[str, ...] = ()
    peers_only: bool = False
    about: str | None = None
    limit: Limit | None = None
    #: Evidence that it takes indirectly, through ordinary pytest fixtures.
    also_needs: tuple[str, ...] = ()
    #: The loads made for a test with no `@load`. One named after a probe runs that probe, instead of collecting it.
    site_loads: tuple[Load, ...] = ()

    @property
    def description(self) -> str:
        return inspect.getdoc(self.function) or ""

    @property
    def summary(self) -> str:
        return " ".join(self.description.partition("\n\n")[0].split())

    @property
    def is_load(self) -> bool:
        return "host" not in self.markers

    @property
    def needs_pytest(self) -> bool:
        """Whether it has marks, parameters or fixtures that only pytest can apply, or a workload to plan."""
        takes_only_evidence = self.arguments and all(name in SOURCES or name in BUILT_IN for name in self.arguments)
        has_workload = self.is_load and any(probe.load_seconds for probe in self.probes)
        return bool(pytest_marks(self.function)) or not takes_only_evidence or has_workload

    @cached_property
    def sources(self) -> list[Source]:
        for_planning = (name for load in self.site_loads for name in load.arguments)
        loads = {load.name: load for load in self.site_loads}
        needed = closure((*self.arguments, *self.also_needs, *for_planning), names_seen_by(self.function))
        return [*(source for source in needed if source.name not in loads), *loads.values()]

    @property
    def compares_hosts(self) -> bool:
        return not TRAITS.isdisjoint(self.arguments)

    @property
    def probes(self) -> list[Probe]:
        return [source for source in self.sources if isinstance(source, Probe)]

    @property
    def needs_root(self) -> bool:
        """Whether it requires a probe that only root can run."""
        return _needs_root(self.arguments)

    @property
    def loads(self) -> list[Load]:
        return [source for source in self.sources if isinstance(source, Load)]


def _needs_root(arguments: Mapping[str, bool]) -> bool:
    required = (SOURCES.get(name) for name, is_optional in arguments.items() if not is_optional)
    return any(s.root is True if isinstance(s, Probe) else _needs_root(s.arguments) for s in required if s)


def check(
    *,
    caused_by: Iterable[str] = (),
    markers: Iterable[str] = (),
    peers_only: bool = False,
    about: str | None = None,
    limit: Limit | None = None,
) -> Callable[[F], F]:
    """Set a check's options.

    caused_by: checks whose faults also make this one fail. A finding is not reported again when one of them has a
        finding at least as severe on the same part, or when either finding has no part id.
    markers: more markers, such as `nightly` on a short load.
    peers_only: it compares hosts, so it means nothing on a single one.
    about: what it tests through the host, such as "fabric". Its result does not count towards the host's health.
    limit: the bound on what its load measures, for a planner that chooses each round by the results so far.
    """

    def declare(function: F) -> F:
        vars(function)["seatrial_options"] = (tuple(caused_by), tuple(markers), peers_only, about, limit)
        return function

    return declare


def check_of(function: Callable[..., Any], markers: Iterable[str]) -> Check:
    """`test_ecc` in `test_gpu.py`, or in a module that says `SUBJECT = "gpu"`, is `gpu.ecc`."""
    stem = function.__module__.rpartition(".")[2].removeprefix("test_").removesuffix("_test")
    subject = getattr(sys.modules.get(function.__module__), "SUBJECT", stem)
    caused_by, more_markers, peers_only, about, limit = getattr(
        function, "seatrial_options", ((), (), False, None, None)
    )
    return Check(
        id=f"{subject}.{function.__name__.removeprefix('test_')}",
        function=function,
        arguments=arguments_of(function),
        markers=frozenset((*markers, *more_markers)),
        caused_by=caused_by,
        peers_only=peers_only,
        about=about,
        limit=limit,
    )


def markers_for(marks: Collection[str], sources: Iterable[Source], default_kind: str) -> set[str]:
    """Return a test's markers. It is a load test if it is marked as one, or if one of its sources starts load."""
    kind = next((kind for kind in ("stress", "fabric") if kind in marks), default_kind)
    if kind == "host" and any(map(_starts_load, sources)):
        kind = "stress"
    # A `host` mark, as on a whole module, does not make a load test read-only.
    return (set(marks) - _PYTEST_MARKS - {"host"}).union(MARKERS[kind])


def _starts_load(source: Source) -> bool:
    if isinstance(source, Load):
        return not source.reads_only
    return isinstance(source, Probe) and source.load_seconds is not None


def pytest_marks(function: Callable[..., Any]) -> set[str]:
    """Return the names of the pytest marks on a function and on its module."""
    names: set[str] = set()
    for owner in (function, sys.modules.get(function.__module__)):
        marks = getattr(owner, "pytestmark", [])
        names.update(mark.name for mark in (marks if isinstance(marks, list | tuple) else [marks]))
    return names


def pytest_exception(name: Literal["skip", "fail"]) -> tuple[type[BaseException], ...]:
    """What `pytest.skip` or `pytest.fail` raises, for an `except` clause. Empty if nothing has imported pytest."""
    pytest = sys.modules.get("pytest")
    return (getattr(pytest, name).Exception,) if pytest else ()
