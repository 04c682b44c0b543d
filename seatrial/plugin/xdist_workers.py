"""Spares xdist's controller work, since every result of every worker has to pass through it."""

from __future__ import annotations

import pickle
from collections import Counter
from collections.abc import Generator
from typing import Any

import pytest

from seatrial.plugin.context import CHECK, CONTEXT, HOST, view_of
from seatrial.reporting.testcases import SUITE
from seatrial.run.recorder import JudgedHost

_PICKLED = "seatrial_pickled"
_HOST_RECORDS = "seatrial_host_records"
_HOSTS_SENT = pytest.StashKey[set[str]]()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """A worker's first report on a host carries that host's records, as the worker has parsed its evidence."""
    report = yield
    if hasattr(item.config, "workerinput") and CHECK in item.stash and item.config.stash[CONTEXT].fleet:
        sent = item.config.stash.setdefault(_HOSTS_SENT, set())
        if item.stash[HOST] not in sent:
            sent.add(item.stash[HOST])
            host = JudgedHost.of(view_of(item), ())
            vars(report)[_HOST_RECORDS] = host.host, host.is_unreachable, host.records
    return report


def take_host_records(report: pytest.TestReport) -> JudgedHost | None:
    if not (attached := vars(report).pop(_HOST_RECORDS, None)):
        return None
    host, is_unreachable, records = attached
    return JudgedHost(host, is_unreachable, records, [], Counter())


@pytest.hookimpl(wrapper=True)
def pytest_report_to_serializable(
    config: pytest.Config, report: pytest.TestReport | pytest.CollectReport
) -> Generator[None, dict[str, Any] | None, dict[str, Any] | None]:
    """xdist encodes a report value by value, which takes several times as long as to pickle it."""
    fields = yield
    if fields and hasattr(config, "workerinput") and report.nodeid.startswith(f"{SUITE}::"):
        return {_PICKLED: pickle.dumps(fields)}
    return fields


@pytest.hookimpl(tryfirst=True)
def pytest_report_from_serializable(data: dict[str, Any]) -> None:
    """Unpacks in place, for pytest's own hook to read."""
    if pickled := data.pop(_PICKLED, None):
        data.update(pickle.loads(pickled))
