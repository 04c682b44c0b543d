"""A fault that has rotated out of the kernel log is not reported as fixed."""

import pytest

from seatrial.core.structs import replace
from seatrial.reporting.history import open_history
from seatrial.reporting.log_span import LoggedFailures
from seatrial.reporting.results import Results
from tests.helpers.hosts import DAY, HOUR
from tests.helpers.kernel_logs import (
    CHATTER,
    FIRST_LINE,
    XID,
    judge_lines,
)
from tests.helpers.listings import UPTIME
from tests.helpers.made_up import seatrial, write_run

AT = UPTIME - HOUR
FAULTY = [FIRST_LINE, (AT, XID)]
RECOVERED = "NVRM: Xid (PCI:0000:3b:00): 154, GPU recovery action changed from 0x1 (GPU Reset Required) to 0x0 (None)"


def night(folder, day, *lines, booted_days_ago=None, **expect):
    """Day 1 is read at UPTIME."""
    now = UPTIME + (day - 1) * DAY if booted_days_ago is None else int(booted_days_ago * DAY)
    return write_run(folder / str(day), [judge_lines("xid", *lines, now=now, **expect)], day=day)


def last_change(*runs):
    """What the last run changed about the GPU, and the verdict that a campaign takes from it."""
    failures = LoggedFailures()
    with open_history(None) as history:
        for results in map(Results, runs):
            changes, verdicts = history.add(results), failures.verdicts(results)
    return [c.kind for c in changes.items if c.component.startswith("GPU")], verdicts["host"]["kernel.xid"].status


def test_a_wrapped_ring_does_not_fix_last_nights_xid(tmp_path):
    runs = night(tmp_path, 1, *FAULTY), night(tmp_path, 2, (UPTIME + HOUR, CHATTER))
    done = seatrial("diff", *runs)
    assert done.exit_code != 0
    assert "Fixed: none" in done.output
    assert last_change(*runs) == (["not_retested"], "unknown")
    assert last_change(*runs, night(tmp_path, 3, FIRST_LINE, booted_days_ago=0.5)) == (["fixed"], "pass")


@pytest.mark.parametrize(
    ("lines", "booted_days_ago", "expected"),
    [
        pytest.param([(AT + 1, CHATTER)], None, (["not_retested"], "unknown"), id="rotated out"),
        pytest.param(
            [(AT + 1, CHATTER), (UPTIME + 4 * DAY, XID.replace("79", "13"))],
            None,
            (["not_retested"], "unknown"),
            id="a lesser fault",
        ),
        pytest.param([(AT - 1, CHATTER), (AT, XID), (UPTIME, RECOVERED)], None, (["fixed"], "pass"), id="cleared"),
        pytest.param([(DAY, CHATTER)], 3, (["fixed"], "pass"), id="rebooted"),
    ],
)
def test_an_accepted_short_log_fixes_only_what_it_could_have_seen(tmp_path, lines, booted_days_ago, expected):
    later = night(tmp_path, 5, *lines, booted_days_ago=booted_days_ago, log_days=1)
    assert Results(later).verdicts["host"]["kernel.xid"].status in ("pass", "warn")
    assert last_change(night(tmp_path, 1, *FAULTY), later) == expected


def test_a_fault_stays_open_night_after_night_and_so_does_one_from_a_run_with_no_times(tmp_path):
    old = write_run(tmp_path / "old", [replace(judge_lines("xid", *FAULTY), metrics={})])
    later = [night(tmp_path, day, (DAY, CHATTER), log_days=1) for day in (2, 3)]
    assert last_change(old, *later) == (["not_retested"], "unknown")


def test_a_warning_that_has_expired_is_fixed_on_a_short_log_too(tmp_path):
    first = night(tmp_path, 1, FIRST_LINE, (UPTIME, XID.replace("79", "13")))
    assert last_change(first, night(tmp_path, 5, (UPTIME + DAY, CHATTER), log_days=1)) == (["fixed"], "pass")
