"""Imports `suites/` and `fixtures/`, which declares every built-in check, probe, fixture, key and kind."""

from __future__ import annotations

import importlib
import pkgutil
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from msgspec import Struct

from seatrial import suites
from seatrial.checks.check import MARKERS, Check, check_of, markers_for, pytest_exception, pytest_marks
from seatrial.checks.sources import arguments_of, closure
from seatrial.core.errors import UsageError, did_you_mean
from seatrial.core.regex import regex

SUITES = Path(suites.__file__).resolve().parent
# `assert` is here because only pytest can show the values that it compared.
_PYTEST_FEATURE = regex(
    r"^\s*(import pytest|from pytest|assert |async def test_|class Test|def (setup|teardown)_(module|function)\b)",
    re.MULTILINE,
)
_SUBJECT = regex(r'^SUBJECT = "(\w+)"', re.MULTILINE)
_TEST = regex(r"^def test_(\w+)", re.MULTILINE)


class SuiteFile(Struct, frozen=True):
    """A `test_*.py` under `suites/`."""

    path: Path
    module: str
    #: "host", "fabric" or "stress", from its folder. A mark on a test overrides it.
    kind: str
    checks: tuple[Check, ...]
    #: If false, it holds only plain functions of evidence, which `seatrial run` calls without pytest.
    needs_pytest: bool


def suite_files(with_loads: bool = True) -> Mapping[Path, SuiteFile]:
    """Without the load tests, much less is imported, and a short run starts sooner."""
    return _all_files() if with_loads else _host_files()


@cache
def _host_files() -> Mapping[Path, SuiteFile]:
    _import_all("seatrial.fixtures.host")
    for module in ("fixtures.fabric.ports", "suites.rules.obligations", "suites.rules.tenants"):
        importlib.import_module(f"seatrial.{module}")
    return {path: _load(path) for path in _paths() if _kind_of(path) == "host"}


@cache
def _all_files() -> Mapping[Path, SuiteFile]:
    _import_all("seatrial.fixtures")
    _import_all("seatrial.suites.inspect")
    return {path: _host_files().get(path) or _load(path) for path in _paths()}


def _import_all(package: str) -> None:
    for module in pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}."):
        importlib.import_module(module.name)


@cache
def _paths() -> list[Path]:
    return sorted(SUITES.rglob("test_*.py"), key=lambda path: (list(MARKERS).index(_kind_of(path)), path))


@cache
def built_in_checks(with_loads: bool = True) -> Mapping[str, Check]:
    checks: dict[str, Check] = {}
    for file in suite_files(with_loads).values():
        for check in file.checks:
            if checks.setdefault(check.id, check) is not check:
                raise UsageError(f"{file.path}: there is already a check {check.id}; rename the test")
    return checks


def acceptance_ids() -> list[str]:
    """The checks of a full acceptance run. Load tests' ids are read from their source, to spare importing them."""
    ids = [check.id for check in built_in_checks(with_loads=False).values() if "acceptance" in check.markers]
    for path in (path for path in _paths() if _kind_of(path) != "host"):
        source = path.read_text(encoding="utf-8")
        subject = found[1] if (found := _SUBJECT.search(source)) else path.stem.removeprefix("test_")
        ids += [f"{subject}.{name}" for name in _TEST.findall(source)]
    return ids


def find_check(check_id: str) -> Check:
    checks = built_in_checks()
    if check_id not in checks:
        raise UsageError(f"there is no check '{check_id}'{did_you_mean(check_id, checks)}")
    return checks[check_id]


def _kind_of(path: Path) -> str:
    folder = path.relative_to(SUITES).parts[0]
    return folder if folder in MARKERS else "host"


def _load(path: Path) -> SuiteFile:
    relative, kind = path.relative_to(SUITES), _kind_of(path)
    name = ".".join((suites.__name__, *relative.with_suffix("").parts))
    try:
        module = importlib.import_module(name)
    except pytest_exception("skip"):  # From `pytest.importorskip`, for example.
        return SuiteFile(path, name, kind, (), needs_pytest=True)
    checks = tuple(
        check_of(function, markers_for(pytest_marks(function), closure(arguments_of(function)), kind))
        for attribute, function in vars(module).items()
        if attribute.startswith("test_") and getattr(function, "__module__", None) == name
    )
    needs_pytest = (
        any(check.needs_pytest for check in checks)
        or any((SUITES / folder / "conftest.py").exists() for folder in relative.parents)
        or bool(_PYTEST_FEATURE.search(path.read_text(encoding="utf-8")))
    )
    return SuiteFile(path, name, kind, checks, needs_pytest)
