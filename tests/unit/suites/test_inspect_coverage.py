"""What a file owes besides what it shows."""

from types import SimpleNamespace

import pytest

from seatrial.core.model import CONNECTION, CheckResult, Finding, Status
from seatrial.parsers.sections import Section
from seatrial.parsers.sections.reports import BUG_REPORT
from seatrial.suites.inspect import coverage
from seatrial.suites.rules.workload import causes_in

REFUSED = "ssh: connect to host gpu01 port 22: Connection refused"
FAILED = "Unable to read it"


@pytest.mark.parametrize(
    ("text", "fields", "checks", "note"),
    [
        (REFUSED, {"in_fleet": True}, [CONNECTION], ""),
        (REFUSED, {"in_fleet": True, "report": BUG_REPORT}, [], "not understood"),
        ("curl: (7) Connection refused", {"in_fleet": True}, [], "not understood"),
        ("see ssh: the manual", {"in_fleet": True}, [], "not understood"),
        (" \n", {}, [], "no output"),
        (FAILED, {"title": "nvidia-smi"}, ["nvidia-smi"], ""),
        (FAILED, {"title": "nvidia-smi", "report": BUG_REPORT}, [], "not understood"),
        (FAILED, {"title": "torchrun train.py"}, [], "not understood"),
    ],
)
def test_text_of_no_kind_is_unknown_only_if_ssh_or_a_known_tool_failed(text, fields, checks, note):
    results, noted = coverage.not_understood(Section.of(text, **fields))
    assert ([result.check for result in results], noted) == (checks, note)


def result_of(check, *severities):
    findings = tuple(Finding(severity, "GPU", "It broke") for severity in severities)
    return CheckResult("text", check, severities[0] if severities else Status.PASS, findings)


def test_an_older_log_adds_its_faults_but_not_its_gaps():
    older = [result_of("kernel.xid", Status.FAIL), result_of("kernel.pcie", Status.UNKNOWN), result_of("kernel.oom")]
    kept = coverage.from_earlier_boots(older, [], "kern.log")
    assert [(result.check, result.status) for result in kept] == [("kernel.xid", "fail"), ("kernel.oom", "pass")]


def test_what_could_not_be_read_is_no_cause_of_a_failed_launch():
    causes = causes_in([result_of("kernel.xid", Status.FAIL, Status.UNKNOWN)])
    assert [finding.severity for finding in causes] == ["fail"]


@pytest.mark.parametrize(
    ("sections", "check", "words"),
    [
        ([Section.of("a"), Section.of("b", kind="dmesg")], "dmesg", "nothing to judge"),
        ([Section.of(" "), Section.of("b")], "text", "not the output of a tool"),
        ([Section("", (), skipped="binary")], "text", "not the output of a tool"),
        ([Section.of("", skipped="no output")], "text", "there is no text"),
    ],
)
def test_why_nothing_was_judged(sections, check, words):
    result = coverage.nothing_judged(sections, [])
    assert (result.check, words in result.message) == (check, True)


@pytest.mark.parametrize(("model", "owed"), [("NVIDIA GH100", ["nvidia-smi"]), ("AMD MI300X", [])])
def test_a_sosreport_owes_nvidia_smi_only_if_it_shows_an_nvidia_gpu(model, owed):
    sections = [Section.of("a note"), Section.of("", report="sosreport")]
    each = [{}, {"pci_tree": SimpleNamespace(links=[SimpleNamespace(role="GPU", model=model)])}]
    assert [result.check for result in coverage.missing_from_report(sections, {"dmesg"}, each)] == owed


def test_a_host_owes_what_its_peers_show_except_uname():
    usual = coverage.usual_kinds([{"uname", "dmesg"}, {"uname", "dmesg"}, set()])
    assert [result.check for result in coverage.missing_among_peers(set(), usual)] == ["dmesg"]
