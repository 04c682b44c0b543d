"""Parsing the kernel log, in each of its styles."""

from fnmatch import fnmatchcase
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial.core import long_text
from seatrial.parsers.kernel import blocks
from seatrial.parsers.kernel import lines as kernel_lines
from seatrial.parsers.kernel import log as kernel_log
from seatrial.parsers.kernel.patterns import Patterns, benign, known, meaning_of
from seatrial.run.inspection import inspect_text
from tests.helpers.kernel_logs import (
    CORRECTED,
    xid,
)


@pytest.mark.parametrize(
    "prefix",
    [
        "",
        "[  812.345678] ",
        "[  812.345678][ T4242] ",
        "<4>[  812.345678] ",
        "4,1802,812345678,-;",
        "[Mon Jan  5 10:00:00 2026] ",
        "[  +0.000123] ",
        "kern  :warn  : 2026-01-05T10:00:00,123456+00:00 ",
        "Jan  5 10:00:00 node01 kernel: [  812.345678] ",
        "2026-01-05T10:00:00.123456+01:00 node01 kernel: ",
        "[  812.345678] node01 kernel: ",
        "node01: kern: warning: [2026-01-05T10:00:00.123456789Z]: ",
        "node01: [  812.345678] ",
        "/var/log/kern.log:17:Jan  5 10:00:00 node01 kernel: ",
    ],
)
def test_each_style_of_log_is_read(prefix):
    found = inspect_text("".join(f"{prefix}{line}\n" for line in (xid(79), CORRECTED, "widget0: fatal")))
    assert (found.kind, [item.code for item in found.data.xids]) == ("dmesg", [79])
    assert [event.part for event in found.data.events] == ["0000:00:03.1"]
    assert [line.template for line in found.data.unrecognised] == ["widget#: fatal"]


@given(st.lists(st.text("ab0 *", max_size=7), max_size=4), st.text("ab0 ", max_size=12))
def test_patterns_are_found_as_the_shell_would_find_them(patterns, shape):
    matching = (index for index, pattern in enumerate(patterns) if fnmatchcase(shape, f"*{pattern}*"))
    assert Patterns(patterns).first_in(shape) == next(matching, None)


def test_other_programs_in_a_syslog_are_not_the_kernel():
    text = (
        "Jan  5 10:00:00 node01 kernel: eth0: renamed\nJan  5 10:00:01 node01 app[7]: fatal: Out of memory: Kill it\n"
    )
    assert inspect_text(text).status == "pass"


@given(st.lists(st.sampled_from([*known().texts, "kern  :err   : ", "failed", xid(79)]) | st.text(max_size=5)))
def test_the_prefilter_keeps_every_relevant_line(pieces):
    line = "".join(pieces).replace("\n", "")
    passed = list(blocks.Block(line, 0, len(line), 1).read(kernel_log._prefilter(*kernel_lines.ALARMS), False))
    assert passed or not kernel_lines.read(long_text.shape_of(line))


PIECES = [*known().texts, *benign().texts, "[   900.000001] ", "kernel: ", "failed ", "may corrupt ", "fatal ", xid(79)]


@given(st.lists(st.lists(st.sampled_from(PIECES) | st.sampled_from(" x0\t"), max_size=4), max_size=5), st.booleans())
def test_a_log_whose_lines_never_repeat_is_read_as_any_other(lines, all_errors):
    text = "\n".join("".join(pieces).replace("*", " ") for pieces in lines)
    usual = kernel_log.parse(text, all_errors=all_errors)
    with patch.multiple(blocks, _MANY_LINES=0, _CACHED_LINES=0):
        assert kernel_log.parse(text, all_errors=all_errors) == usual


def test_blocks_join_up_and_the_newest_unrecognised_lines_are_kept(monkeypatch):
    lines = ["NVRM: The NVIDIA GPU 0000:b3:00.0", "NVRM: (PCI ID: 10de:26b5) has", "NVRM: fallen off the bus", xid(119)]
    text = "\n".join([*lines, "NVRM: loading NVIDIA", "", *(f"widget {letter} failed" for letter in "ghijk")])
    complete = kernel_log.parse(text)
    assert (complete.events[0].part, complete.driver_loaded_at, complete.lines) == ("0000:b3:00.0", 5, 11)
    monkeypatch.setattr(long_text, "_BLOCK_CHARACTERS", 1)
    assert kernel_log.parse(text) == complete
    monkeypatch.setattr(kernel_log, "_TEMPLATES_KEPT", 2)
    assert kernel_log.parse(text).unrecognised == complete.unrecognised[-2:]


def test_among_more_new_lines_than_are_kept_no_fault_is_lost_and_a_frequent_line_keeps_its_count(monkeypatch):
    lines = [line for letter in "ghijklmn" for line in (f"widget {letter} failed", f"fan {ord(letter):#x} failed")]
    lines[9:9] = [xid(79), "BERT: Error records from previous boot:", "[Hardware Error]: event severity: fatal"]
    lines[12:12] = ["[Hardware Error]:   section_type: PCIe error"]
    complete = kernel_log.parse(text := "\n".join(lines))
    monkeypatch.setattr(long_text, "_BLOCK_CHARACTERS", 1)
    monkeypatch.setattr(kernel_log, "_TEMPLATES_KEPT", 3)
    log = kernel_log.parse(text)
    assert (log.xids, log.events) == (complete.xids, complete.events)
    assert [event.name for event in log.events] == ["previous_boot_fatal_error"]
    assert [(line.template, line.count, line.first_at) for line in log.unrecognised] == [
        ("fan # failed", 8, 2),
        ("widget m failed", 1, 17),
        ("widget n failed", 1, 19),
    ]


def test_each_regular_expression_of_the_message_table_compiles():
    types = {message_type for text in known().texts for message_type, _ in meaning_of(long_text.shape_of(text))}
    patterns = [pattern for one in types for pattern in (one.part, one.only, one.unless) if pattern]
    assert patterns
    assert not any(pattern.search("") for pattern in patterns)
