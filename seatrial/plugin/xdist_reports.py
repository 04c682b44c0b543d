"""Sends a check's reports from an xdist worker in one piece. xdist encodes value by value, which is slow."""

from __future__ import annotations

import pickle
from collections.abc import Generator
from typing import Any

import pytest

from seatrial.reporting.testcases import SUITE

_PICKLED = "seatrial_pickled"


@pytest.hookimpl(wrapper=True)
def pytest_report_to_serializable(
    config: pytest.Config, report: pytest.TestReport | pytest.CollectReport
) -> Generator[None, dict[str, Any] | None, dict[str, Any] | None]:
    fields = yield
    if fields and hasattr(config, "workerinput") and report.nodeid.startswith(f"{SUITE}::"):
        return {_PICKLED: pickle.dumps(fields)}
    return fields


@pytest.hookimpl(tryfirst=True)
def pytest_report_from_serializable(data: dict[str, Any]) -> None:
    """Unpacks in place, for pytest's own hook to read."""
    if pickled := data.pop(_PICKLED, None):
        data.update(pickle.loads(pickled))
