"""The standing of hosts over a week of runs, on made-up records."""

import json
import shutil
from pathlib import Path

import pytest

from seatrial.core.model import Status
from seatrial.core.structs import replace
from seatrial.reporting.campaign import Campaign
from seatrial.reporting.campaign.runs import note_earlier
from tests.helpers.made_up import part, result, seatrial, write_run
from tests.helpers.needs import CHECKOUT

CHECKS = ("gpu.ecc", "net.mtu", "stress.gpu", "fabric.ib_write_bw", "site.own")


def verdict(word):
    is_status = word in ("pass", "warn", "fail", "unknown")
    return result("a", "gpu.ecc", word) if is_status else result("a", "gpu.ecc", "skip", reason=word, detail="why")


@pytest.mark.parametrize(
    ("week", "state"),
    [
        ("pass", "accepted"),
        ("warn", "accepted"),
        ("waived", "accepted"),
        ("not_applicable", "accepted"),
        ("fail", "rejected"),
        ("unknown", "outstanding"),
        ("busy", "outstanding"),
        ("needs_sudo", "outstanding"),
        ("fail pass", "accepted"),
        ("pass fail", "rejected"),
        ("fail unknown", "rejected"),
        ("fail not_applicable", "rejected"),
        ("fail waived", "accepted"),
        ("pass unknown", "outstanding"),
        ("pass needs_sudo", "accepted"),
        ("unknown pass", "accepted"),
    ],
)
def test_the_latest_verdict_stands(week, state):
    for day, word in enumerate(week.split(), 1):
        write_run(Path(f"runs/{9 - day}"), [verdict(word), result("a", "net.mtu")], day=day)
    standing = Campaign([Path("runs")]).standings["a"]
    assert (standing.state, len(standing.attempts)) == (state, len(week.split()))
    assert standing.due == ([] if state == "accepted" else ["gpu.ecc"])


def test_a_host_is_not_accepted_on_nothing():
    write_run(Path("1"), [verdict("not_applicable"), result("b", "gpu.ecc")])
    write_run(Path("2"), [result("c", "gpu.ecc")], day=2, hosts=["c", "d"], complete=False)
    assert Campaign([Path()]).by_state() == {"rejected": [], "outstanding": ["a", "d"], "accepted": ["b", "c"]}


@pytest.mark.parametrize(
    ("before", "after", "voided"),
    [
        (part("gpu", "G", "S1"), part("gpu", "G", "S1"), []),
        (part("gpu", "G", "S1"), part("gpu", "G", None, None), []),
        (part("gpu", "G", "S1"), part("gpu", "G", "S2"), ["gpu.ecc", "stress.gpu", "fabric.ib_write_bw", "site.own"]),
        (part("hca", "H", "S1"), part("hca", "H", "S1", "2.0"), ["net.mtu", "fabric.ib_write_bw", "site.own"]),
        (
            part("hca", "H", None, id="a1"),
            part("hca", "H", None, id="a2"),
            ["net.mtu", "fabric.ib_write_bw", "site.own"],
        ),
        (part("board", "B", "S1"), part("board", "B", "S2"), list(CHECKS)),
    ],
)
def test_a_changed_part_voids_the_passes_that_it_touches(before, after, voided):
    write_run(Path("1"), [result("a", check) for check in CHECKS], parts={"a": [before]})
    write_run(Path("2"), [result("b", "gpu.ecc")], day=2, parts={"a": [after]})
    assert Campaign([Path()]).standings["a"].due == voided


def test_it_says_what_no_run_selected():
    write_run(Path("1"), [verdict("pass")], acceptance=True, not_selected=["net.mtu", "stress.gpu"])
    write_run(Path("2"), [result("a", "net.mtu")], day=2, not_selected=["gpu.ecc", "stress.gpu"])
    assert seatrial("report", "--campaign", ".").stdout.endswith("owes 2 checks. No run selected stress.gpu.\n")


def test_the_fabric_has_a_standing_of_its_own():
    write_run(Path("1"), [result("a", "gpu.ecc"), result("a", "ib.links", "fail", about="fabric")])
    campaign = Campaign([Path("1")])
    assert campaign.by_state() == {"rejected": ["fabric"], "outstanding": [], "accepted": ["a"]}
    assert campaign.exit_code() == 1
    said = seatrial("report", "--campaign", "1").stdout
    assert "Campaign: 1 accepted, 0 rejected, 0 outstanding after 1 run; the fabric is rejected." in said


def test_the_report_gives_every_attempt():
    for day, (status, serial) in enumerate((("fail", "S1"), ("pass", "S2")), 1):
        results = [result("a", "gpu.ecc", status), result("b", "gpu.ecc", status)]
        results += [result(host, "stress.gpu") for host in "ab" if day == 1]
        write_run(Path(f"{day}"), results, day=day, parts={"a": [part("gpu", "GPU 0", serial)]}, acceptance=True)
    assert seatrial("report", "--campaign", "1", "--format", "bad-nodes").stdout.split() == ["a", "b"]
    done = seatrial("report", "--campaign", "2", "1")
    assert done.exit_code == 3
    assert done.stdout.splitlines()[:7] == [
        "OUTSTANDING a",
        "  stress.gpu: voided: GPU 0 serial S1 -> S2",
        "  Attempt 1, 2026-03-01 02:00: 1 passed; gpu.ecc: fail: GPU 0: it is broken",
        "  Attempt 2, 2026-03-02 02:00: GPU 0 serial S1 -> S2; 2 verdicts voided; 1 passed",
        "",
        "ACCEPTED b",
        "  gpu.ecc: failed, then passed with no part changed",
    ]
    for name in ("c.json", "c.html", "c.md"):
        seatrial("report", "--campaign", ".", "-o", name)
        assert "voided: GPU 0 serial S1" in Path(name).read_text()
    assert json.loads(Path("c.json").read_text())["hosts"]["b"]["state"] == "accepted"


def test_a_retest_brings_the_runs_that_it_follows():
    first = write_run(Path("week/1"), [verdict("fail"), result("b", "gpu.ecc", "fail")])
    note_earlier(write_run(Path("week/2"), [verdict("pass")], day=2), "day2", [first.resolve()])
    shutil.move("week", "moved")
    assert Campaign([Path("moved/2")]).by_state() == {"rejected": ["b"], "outstanding": [], "accepted": ["a"]}
    shutil.move("moved/1", "elsewhere")
    assert seatrial("report", "--campaign", "moved/2").exit_code == 2
    assert seatrial("report", "--campaign", "moved/2", "elsewhere").exit_code == 1
    write_run(Path("moved/2"), [verdict("pass")], day=3)
    assert len(Campaign([Path("moved/2")]).runs) == 1


def driver(day, status, stated, host="a"):
    expected = ("host_expectations", {"host": host, "profile": None, "by_profile": {}, "by_inventory": stated})
    results = [result(host, "fleet.driver", status, expect_keys=("gpu.driver",)), result(host, "net.mtu")]
    write_run(Path(str(day)), results, day=day, records=[expected] if stated else [])
    return Campaign([Path()]).standings[host]


def test_leaving_an_expectation_out_clears_no_failure():
    assert driver(1, "fail", {"gpu.driver": ["590"]}).state == "rejected"
    assert driver(2, "pass", {}).state == "rejected"
    assert driver(3, "pass", {"gpu.driver": ["590"]}).state == "accepted"
    assert "Expectation" not in seatrial("report", "--campaign", ".").stdout


def test_a_loosened_expectation_is_on_the_certificate():
    driver(1, "fail", {"gpu.driver": ["590"]})
    assert driver(2, "pass", {"gpu.driver": ["580"]}).state == "accepted"
    for form in ("terminal", "markdown", "html"):
        assert "gpu.driver was loosened from" in seatrial("report", "--campaign", ".", "--format", form).stdout


def test_a_new_expectation_is_owed_by_the_check_that_reads_it():
    driver(1, "pass", {})
    expected = (
        "host_expectations",
        {"host": "a", "profile": None, "by_profile": {}, "by_inventory": {"gpu.driver": 1}},
    )
    write_run(Path("2"), [result("a", "net.mtu")], day=2, records=[expected])
    assert Campaign([Path()]).standings["a"].outstanding == {"fleet.driver": "not yet tested against gpu.driver 1"}


@pytest.mark.parametrize(("hidden", "state"), [("fail", "rejected"), ("unknown", "outstanding"), ("warn", "accepted")])
def test_a_waiver_ends_by_the_day_of_the_report(hidden, state):
    waived = replace(result("a", "gpu.ecc", hidden), status=Status.SKIP, reason="waived", waived_until="2026-03-05")
    write_run(Path("1"), [waived, result("a", "net.mtu")])
    assert [Campaign([Path("1")], today).state for today in ("2026-03-05", "2026-03-06")] == ["accepted", state]
    assert ("its waiver ended on 2026-03-05" in seatrial("report", "--campaign", "1").stdout) == (hidden != "warn")


def test_the_first_releases_waivers_end_too():
    sample = CHECKOUT / "tests/formats/run-1"
    waived = [Campaign([sample], today).standings["node03"].state for today in ("2027-02-01", "2027-02-02")]
    assert waived == ["accepted", "rejected"]


def test_what_was_once_tested_stays_owed():
    for day, word in enumerate(["pass", "unknown", "needs_tool"], 1):
        write_run(Path(str(day)), [verdict(word), result("a", "net.mtu")], day=day)
    assert Campaign([Path()]).state == "outstanding"


def test_it_lists_what_was_not_tested_and_does_not_call_the_fleet_accepted():
    untested = [
        result("a", "ib.links", "skip", reason="needs_tool", detail="iblinkinfo is not installed", about="fabric"),
        result("a", "stress.vendor_dcgm", "skip", reason="needs_tool", detail="dcgmi is not installed", optional=True),
    ]
    write_run(Path("1"), [verdict("fail"), result("a", "fleet.split", about="fleet"), *untested], acceptance=True)
    for form in ("terminal", "markdown", "html", "json"):
        said = seatrial("report", "--campaign", "1", "--format", form).stdout
        assert ("iblinkinfo is not installed" in said, "dcgmi is not installed" in said) == (True, True)
        assert "fleet is accepted" not in said


def test_results_that_were_cut_out_of_the_records_leave_a_run_incomplete():
    lines = (CHECKOUT / "tests/formats/run-1/records.ndjson").read_text().splitlines(keepends=True)
    Path("records.ndjson").write_text("".join(line for line in lines if '"status":"fail"' not in line))
    assert "1 of the run's results are missing" in seatrial("report", "records.ndjson").stdout
    assert seatrial("report", "--campaign", "records.ndjson").exit_code == 3


def test_the_certificates_title_names_waivers():
    write_run(Path("1"), [verdict("waived"), result("a", "net.mtu")], acceptance=True)
    assert "Acceptance certificate, with waivers<" in seatrial("report", "--campaign", "1", "--format", "html").stdout


def test_a_host_with_no_gpu_still_owes_a_check_whose_tool_has_gone():
    no_gpu = ("host_expectations", {"host": "a", "profile": None, "by_profile": {}, "by_inventory": {"gpu.count": 0}})
    for day, word in enumerate(["pass", "unknown", "needs_tool"], 1):
        write_run(Path(str(day)), [verdict(word), result("a", "net.mtu")], day=day, records=[no_gpu])
    assert Campaign([Path()]).state == "outstanding"
