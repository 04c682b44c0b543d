"""The sources of a check's arguments: probes, and the fixtures that parse what they print."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any, Literal, TypeVar, overload

from msgspec import Struct

from seatrial.checks.expectations import Expect
from seatrial.checks.site_names import SITE_NAMES, is_ours, is_reserved, names_seen_by
from seatrial.core.errors import UsageError
from seatrial.core.probe import Probe as Probe
from seatrial.core.regex import regex
from seatrial.core.structs import replace

F = TypeVar("F", bound=Callable[..., Any])

#: The arguments that the judge itself supplies, as `pytest --fixtures` describes them.
BUILT_IN = {
    "findings": "Where a check reports failures, warnings and measurements.",
    "expect": "The host's expected values, from the inventory and its profile.",
    "baseline": "The host as an earlier run saw it, since the same boot.",
    "target": "The host's entry in the inventory.",
    "collected_at": "When the host's evidence was collected, in seconds since the epoch.",
}
#: Raised by each release that adds probes. A run's folder records it.
PROBE_SET = 2


class Fixture(Struct, frozen=True):
    """A function from other sources to a value. An argument of its name receives that value."""

    name: str
    function: Callable[..., Any]
    #: Each argument's name, and whether it is optional.
    arguments: Mapping[str, bool]
    #: The check that reports it when this fixture is unavailable.
    blocked_by: str | None = None


class Load(Struct, frozen=True):
    """Work that follows collection. An argument of its name receives the host's `Trials`."""

    name: str
    plan: Callable[..., Any]
    #: The fixtures that its plan reads.
    arguments: Mapping[str, bool]
    reads_only: bool = False
    #: Loads run from the lowest to the highest, so that a simple test finds a fault before a complex one does.
    order: int = 100


Source = Probe | Fixture | Load
SOURCES: dict[str, Source] = {}
#: The names of the fixtures that are compared among peers.
TRAITS: set[str] = set()
#: The names of the fixtures that are written as records, in order.
FACTS: dict[str, None] = {}


def register(source: Source) -> None:
    name, other = source.name, SOURCES.get(source.name, source)
    if _is_built_in(other) != _is_built_in(source) and not is_reserved(name):
        SOURCES[name], sites = (source, other) if _is_built_in(source) else (other, source)
        SITE_NAMES[name] = f"site__{name}"
        register(replace(sites, name=SITE_NAMES[name]))
    elif name in BUILT_IN or _origin(other) != _origin(source):
        raise UsageError(f"there is already a probe or fixture named '{name}'")
    else:
        SOURCES[name] = source


def _is_built_in(source: Source) -> bool:
    """Of the probes, only those added since the first release can be told from a site's."""
    if isinstance(source, Probe):
        return source.since > 1
    return isinstance(source, Load) or is_ours(source.function)


def _origin(source: Source) -> object:
    """Identify a source's definition, so that importing its module twice is not a conflict."""
    function = source.command if isinstance(source, Probe) else getattr(source, "function", None)
    if isinstance(source, Load):
        function = source.plan
    code = getattr(function, "__code__", None)
    return (code.co_filename, code.co_firstlineno) if code else function


def probe(
    name: str,
    command: str | Callable[[Expect], str],
    *,
    timeout: float = 10,
    root: bool | Literal["preferred"] = False,
    tool: str | None = None,
    raw: bool = False,
    counters: bool = False,
    since: int = 1,
    lane: str | None = None,
    first: bool = False,
) -> Probe:
    """Declare a read-only shell command, whose evidence checks and fixtures then ask for by name."""
    if not (name.isidentifier() and name.isascii()):
        raise UsageError(f"probe name '{name}' must be usable as an argument's name")
    declared = Probe(name, command, timeout, root, tool, raw, counters, since, lane=lane, first=first)
    register(declared)
    return declared


@overload
def fixture(function: F, /) -> F: ...
@overload
def fixture(*, blocked_by: str) -> Callable[[F], F]: ...
def fixture(function: F | None = None, /, *, blocked_by: str | None = None) -> F | Callable[[F], F]:
    """Declare a function whose arguments name probes or fixtures. It runs once per host."""

    def declare(function: F) -> F:
        register(Fixture(function.__name__, function, arguments_of(function), blocked_by))
        return function

    return declare(function) if function else declare


def trait(function: F) -> F:
    """Declare a small fixture to compare among peers. Checks receive it as a `Trait`."""
    TRAITS.add(fixture(function).__name__)
    return function


def facts(function: F) -> F:
    """Declare a fixture whose dict is written, without a verdict, as a record named after the function."""
    FACTS[fixture(function).__name__] = None
    return function


_OPTIONAL = regex(r"\|\s*None$|^None\s*\||^(typing\.)?Optional\[")


@cache
def arguments_of(function: Callable[..., Any]) -> Mapping[str, bool]:
    return {
        name: bool(_OPTIONAL.search(str(parameter.annotation)))
        for name, parameter in inspect.signature(function).parameters.items()
        if parameter.default is parameter.empty
    }


def closure(names: Iterable[str], renamed: Mapping[str, str] = {}) -> list[Source]:
    """Return these sources and everything that they depend on, dependencies first."""
    found: dict[str, Source] = {}

    def visit(name: str) -> None:
        source = SOURCES.get(name)
        if source and name not in found:
            seen = names_seen_by(source.function) if isinstance(source, Fixture) else {}
            for argument in getattr(source, "arguments", ()):
                visit(seen.get(argument, argument))
            found[name] = source

    for name in names:
        visit(renamed.get(name, name))
    return list(found.values())
