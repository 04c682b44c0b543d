"""A kernel log shows that a fault is absent only for the time that it covers."""

from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial.checks import Findings
from seatrial.run.inspection import inspect_text
from seatrial.suites.rules.kernel.span import record_span, require_span
from tests.helpers.hosts import DAY, HOUR, assert_result
from tests.helpers.kernel_logs import (
    CHATTER,
    FIRST_LINE,
    XID,
    judge_lines,
    text_of,
)
from tests.helpers.listings import UPTIME

SINCE_BOOT = ["xid", "sxid", "gpu_driver", "pcie", "mce", "rdma", "storage", "lockups", "nfs"]
LAST_DAY = ["oom", "unrecognised"]


@pytest.mark.parametrize("check", SINCE_BOOT + LAST_DAY)
def test_a_check_passes_only_on_a_log_that_covers_its_window(check):
    assert_result(judge_lines(check, FIRST_LINE), "pass")
    assert_result(
        result := judge_lines(check, (UPTIME - 20, CHATTER)), "unknown", "only the last 20 s", "--sudo", "persistent"
    )
    assert result.blocked_by == (None if check == "xid" else "kernel.xid")
    assert_result(judge_lines(check, (UPTIME - DAY + 1, CHATTER)), "unknown")
    assert_result(judge_lines(check, (UPTIME - DAY, CHATTER)), "pass" if check in LAST_DAY else "unknown")


@pytest.mark.parametrize(
    ("first", "status"),
    [
        ((2.5, "pci 0000:17:00.0: reg 0x10"), "pass"),
        ((75, "Freeing unused kernel image (initmem) memory: 4924K"), "pass"),
        ((75, "kernel: Linux version 6.14.0"), "pass"),
        ((75, CHATTER), "unknown"),
    ],
)
def test_a_ring_that_wrapped_before_any_program_ran_still_reaches_the_boot(first, status):
    assert_result(judge_lines("xid", first), status)


def test_a_fault_in_a_short_log_still_fails_and_a_warning_does_not_hide_the_gap():
    assert_result(judge_lines("xid", (UPTIME - 20, XID)), "fail", "Xid 79")
    assert_result(judge_lines("xid", (UPTIME - 20, XID.replace("79", "13"))), "unknown", "Xid 13", "covers only")


def test_the_inventory_may_accept_some_days_but_never_less_than_one():
    assert_result(judge_lines("xid", (UPTIME - 3 * DAY, CHATTER), log_days=3), "pass")
    assert_result(judge_lines("xid", (UPTIME - 2 * DAY, CHATTER), log_days=3), "unknown", "last 2 days, not 3 days")
    assert_result(judge_lines("xid", (UPTIME - HOUR, CHATTER), log_days=0), "unknown")
    assert_result(judge_lines("xid", FIRST_LINE, now=HOUR, log_days=3), "pass")


def test_the_span_is_recorded():
    assert judge_lines("xid", FIRST_LINE).metrics == {"log_span_hours": 240}
    assert judge_lines("xid", (DAY, CHATTER), (2 * DAY, XID)).metrics == {
        "log_span_hours": 216,
        "log_start_after_boot_hours": 24,
        "fault_logged_after_boot_hours": 48,
    }


def test_a_pasted_excerpt_is_judged_for_what_it_shows():
    assert inspect_text(text_of([(UPTIME, CHATTER)] * 2)).status == "pass"


@given(st.integers(30, UPTIME), st.lists(st.integers(30, UPTIME), max_size=5), st.data())
def test_losing_the_start_of_a_faulty_log_never_passes(at, others, data):
    lines = [FIRST_LINE, *sorted([(at, XID), *((time, CHATTER) for time in others)])]
    assert judge_lines("xid", *lines[data.draw(st.integers(0, len(lines))) :]).status in ("fail", "unknown")


def test_the_inventorys_days_do_not_lengthen_the_window_of_a_check_that_looks_back_a_day():
    assert_result(judge_lines("oom", (UPTIME - DAY, CHATTER), log_days=3), "pass")


@pytest.mark.parametrize(
    ("check", "line"),
    [
        ("storage", "watchdog: BUG: soft lockup - CPU#3 stuck for 23s! [python3:4100]"),
        ("storage", "mce: [Hardware Error]: CPU 3: Machine Check Exception: 5 Bank 4: b200000000070005"),
        ("oom", "Out of memory: Killed process 4100 (python3) total-vm:1000kB, anon-rss:900kB"),
    ],
)
def test_no_time_is_recorded_for_another_checks_fault_or_one_that_expires(check, line):
    assert judge_lines(check, FIRST_LINE, (UPTIME - HOUR, line)).metrics == {}


@pytest.mark.parametrize(("start", "now"), [(None, UPTIME), (DAY, None)])
def test_a_log_with_no_time_at_one_end_has_no_span(start, now):
    log, findings = SimpleNamespace(start_seconds=start, now_seconds=now), Findings()
    require_span(log, None, [SimpleNamespace(last_seconds=DAY)], None, findings)
    assert (record_span(log, findings), findings.metrics) == (0, {})


def test_a_fault_with_no_time_does_not_hide_the_time_of_another():
    faults, findings = [SimpleNamespace(last_seconds=seconds) for seconds in (None, DAY)], Findings()
    require_span(SimpleNamespace(start_seconds=0, now_seconds=UPTIME), None, faults, None, findings)
    assert findings.metrics == {"fault_logged_after_boot_hours": 24}
