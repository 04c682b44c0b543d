"""A run, two repairs and a re-test give one certificate. It is printed, and held against what the lab was made of."""

import base64
import json
import re
import subprocess

import pytest

from seatrial.tools.bundle.tickets import tickets
from tests.helpers import needs, running
from tests.helpers.campaign import NEW_GPU_SERIAL, run_campaign
from tests.helpers.made_up import result, seatrial, write_run
from tests.helpers.pages import assert_usable


@pytest.fixture(scope="module")
def campaign(tmp_path_factory):
    return run_campaign(tmp_path_factory.mktemp("site"))


@pytest.fixture(scope="module")
def page(campaign):
    path = campaign.folder.parent / "certificate.html"
    assert seatrial("report", "--campaign", campaign.folder, "-o", path).exit_code == 0
    return path


def printed(browser, page):
    """The text of each page on paper."""
    needs.need_programs("pdftotext")
    browser.open(page)
    pdf = base64.b64decode(browser.devtools("Page.printToPDF")["data"])
    text = subprocess.run(["pdftotext", "-layout", "-", "-"], input=pdf, capture_output=True, check=True).stdout
    return [" ".join(sheet.split()) for sheet in text.decode().split("\f")[:-1]]


def cells(browser, selector):
    return [" ".join(text.split()) for text in browser.texts(selector)]


def test_the_first_run_finds_the_faults_and_pytest_retests_what_the_repairs_touched(campaign):
    assert {host: campaign.first.complaints(host) for host in campaign.first.health} == {
        "node01": {},
        "node02": {"fabric.ib_write_bw": "fail"},
        "node03": {"stress.gpu_thermal": "fail"},
    }
    assert (campaign.first.done.returncode, campaign.retest.done.returncode) == (1, 0), campaign.retest.done.stdout
    assert {host for host, _ in campaign.retest.results} == {"node02", "node03"}
    assert [host for host, check in campaign.retest.results if check == "stress.gpu"] == ["node03"]
    assert "Campaign: 3 accepted, 0 rejected, 0 outstanding after 2 runs" in campaign.retest.done.stdout
    running.valid_records(campaign.retest.records_file)


@pytest.mark.parametrize(
    ("key", "required", "found", "outcome", "runs"),
    [
        ("gpu.name", "NVIDIA L40S", "NVIDIA L40S", "3 pass", "1; 2 on node03"),
        ("rdma.model", "ConnectX-7", "ConnectX-7 (MT4129, MT_0000000838)", "3 pass", "1; 2 on node[02-03]"),
        ("fabric.tcp_gbit_s", "0.001", "", "3 not tested", ""),
        ("storage.nvme_sizes_gb", "2 x 3840", "2 x 3840", "3 pass", "1"),
        ("storage.max_power_on_hours", "1300", "212 to 9120", "1 waived 2 pass", "1"),
        ("stress.temperature_c", "80", "60 to 65", "3 pass", "1; 2 on node03"),
        ("fabric.ib_write_bw_gbit_s", "185", "193 to 195", "3 pass", "1; 2 on node[02-03]"),
    ],
)
def test_each_requirement_has_its_value_its_figure_and_its_run(browser, page, key, required, found, outcome, runs):
    browser.open(page)
    row = cells(browser, f"[data-key='{key}'] td")
    assert [*row[1:3], *row[4:]] == [required, found, outcome, runs]


def test_a_loads_time_is_that_of_its_log(browser, page, campaign):
    def seconds(outcome):
        lines = (outcome.folder / "load/stress_trials.ndjson").read_text().splitlines()
        trials = (entry["trial"] for entry in map(json.loads, lines) if "trial" in entry)
        return {t["hosts"][0]: max(out["duration_seconds"] for out in t["outputs"].values()) for t in trials}

    took = (seconds(campaign.first) | seconds(campaign.retest)).values()
    browser.open(page)
    setting, *shown = map(int, re.findall(r"\d+", cells(browser, "[data-key='stress.bf16_tflops'] td")[3]))
    assert (setting, shown[0], shown[-1]) == pytest.approx((2, min(took), max(took)), abs=0.6)


def test_the_replaced_parts_keep_their_figures(browser, page):
    browser.open(page)
    notes = cells(browser, ".outliers div")
    assert "Earlier, in run 1: 97 °C on node03, GPU 1 (0000:33:00.0)" in notes
    assert "Earlier, in run 1: 95 Gb/s on node02, mlx5_1" in notes
    assert [note for note in notes if note.startswith("Left out") and "95 Gb/s on node01," in note]
    assert not browser.texts(".outliers .now")
    repairs = " ".join(cells(browser, ".history b"))
    assert "serial MT240002X0001 -> MT240099X0001" in repairs
    assert f"serial 1654000003001 -> {NEW_GPU_SERIAL}" in repairs
    (serials,) = browser.texts(".serials")
    assert [each in serials for each in (NEW_GPU_SERIAL, "MT230002FT001", "1654000003001")] == [True, True, False]


def test_every_page_has_the_runs_and_its_number_and_the_first_the_short_load(browser, page, campaign):
    sheets = printed(browser, page)
    first, last = (outcome.records[0]["run_id"] for outcome in (campaign.first, campaign.retest))
    for number, sheet in enumerate(sheets, 1):
        assert f"from {first} to {last} Page {number} of {len(sheets)}" in sheet
    assert "stress_seconds was 2 s on node[01-03]; the contract asks for 3600 s" in sheets[0]
    assert "GPU stress ran with PyTorch on every host" in sheets[0]
    assert "For the customer" in sheets[-1]
    assert printed(browser, campaign.retest.folder / "report.html") == sheets


def test_printing_drops_no_fault(browser, tmp_path):
    faults = [result(f"n{n}", "gpu.ecc", "fail", f"fault number {n}.", remedy="Reset it.") for n in range(120)]
    seatrial("report", write_run(tmp_path / "run", faults), "-o", tmp_path / "page.html")
    paper = " ".join(printed(browser, tmp_path / "page.html"))
    assert sorted(map(int, re.findall(r"fault number (\d+)\.", paper))) == list(range(120))


def test_the_campaigns_pages_are_usable_on_a_screen(browser, page, campaign):
    assert_usable(browser, page)
    assert_usable(browser, campaign.first.folder / "report.html", "host/node03")
    assert_usable(browser, campaign.retest.folder / "report.html", "certificate")


def test_the_adapters_ticket_has_what_its_label_says(campaign):
    text = next(text for name, text in tickets(campaign.first.records) if "node02-mlx5_1" in name)
    fields = dict(re.findall(r"^(\w[\w ]*): +(.*)", text, re.MULTILINE))
    wanted = {"Serial": "MT240002X0001", "Part number": "MCX75310AAS-NEAT", "PCI address": "0000:32:00.0"}
    assert wanted.items() <= fields.items()
    assert "MT230002FT001" in fields["Transceiver"]
