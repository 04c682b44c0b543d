"""report.html, in a real browser."""

import json
import re

import pytest

from seatrial.core.model import Measurement, Series
from seatrial.reporting.html import Page, charts, evidence, hosts, write_html
from tests.helpers.made_up import HOSTILE, part, result, write_fleet, write_run


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return write_html(write_fleet(tmp_path_factory.mktemp("small"), 8, 6))


def data_of(html):
    return json.loads(re.search(r'id="data">(.*?)</script>', html)[1])


def test_it_opens_with_the_verdict_and_the_remedies(browser, small):
    browser.open(small)
    assert browser.texts("h1") == ["Do not run jobs on 2 of 8 hosts"]
    assert browser.texts("h2")[:2] == ["What to do", "Hosts and checks"]
    reset, reseat = browser.texts("#actions article")
    assert re.search(r"Reset the GPU.*node0003 GPU 0, serial S000020: Expected 0 ECC errors", reset, re.S)
    assert re.search(r"Reseat the cable.*node0006 mlx5_1", reseat, re.S)
    assert browser.js("return performance.getEntriesByType('resource')") == []


def test_a_cell_leads_to_its_finding_and_the_raw_evidence(browser, small):
    browser.open(small)
    browser.click(".heat td.fail")
    assert browser.texts("h1") == ["node0003 CRITICAL"]
    assert browser.texts("#host article pre") == ["0, 3, Enabled, Enabled"]
    browser.click("#host article summary")
    browser.click("#host article a")
    browser.click("#host .controls + div summary")
    assert "a line of the log of node0003" in browser.texts("#host details pre")[0]
    assert any("S000027" in row for row in browser.texts("#host tr"))


def test_the_rail_matrix_marks_the_slow_port_and_not_its_partners(browser, small):
    browser.open(small)
    marked = browser.js(
        "return [...document.querySelectorAll('.matrix')].map(m => [...m.querySelectorAll('.fail')].map(c => c.title))"
    )
    assert [title.split(",")[0] for title in marked[0]] == ["node0006 mlx5_1"]
    assert len(marked[1]) == 2
    assert all(title.startswith("node0006") for title in marked[1])


def test_the_charts_are_drawn(browser, small):
    browser.open(small)
    assert "floor 360 Gb/s. 2 outside. Grey: 2" in browser.texts("#distributions figure")[0]
    assert "GPU 7" in browser.texts("#telemetry .u-legend")[0]
    has_red = """return [...document.querySelectorAll('#distributions canvas')].map(canvas => canvas.getContext('2d')
        .getImageData(0, 0, canvas.width, canvas.height).data.some((v, i, d) => v === 198 && d[i + 1] === 40))"""
    assert browser.js(has_red) == [True, True]


def test_it_prints_as_a_certificate(browser, small):
    browser.open(small)
    browser.devtools("Emulation.setEmulatedMedia", media="print")
    assert browser.texts("h2") == browser.texts("#certificate h2")
    (paper,) = browser.texts("main")
    for text in ("Not accepted", "at least 360 Gb/s", "90% of the link's rate", "580.95.05", "S000077"):
        assert text in paper


def test_a_large_fleet_is_folded_paged_and_searched(browser, tmp_path):
    browser.open(write_html(write_fleet(tmp_path, 150, 5, telemetry_points=2)))
    assert browser.texts(".heat tbody th") == ["node0003 and 1 more", "node0006 and 1 more", "node0001 and 145 more"]
    browser.click("[name=troubled]")
    assert browser.texts(".heat thead th")[1:] == ["fabric.ib_write_bw", "gpu.ecc"]
    browser.click(".heat tbody tr:last-child a:last-child")
    browser.click("[name=Next]")
    assert browser.texts("#heatmap .controls .faint") == ["rows 41 to 80 of 146"]
    browser.click(".heat tbody a")
    browser.travel(-1)
    assert browser.texts("#heatmap .controls .faint") == ["rows 41 to 80 of 146"]
    browser.click("[name=folded]")
    browser.type("[type=search]", "0149")
    assert browser.texts(".heat tbody th") == ["node0149"]
    assert {"node0006", "node0106"} < set(browser.texts(".matrix tbody th"))


def test_what_a_host_wrote_stays_text(browser, tmp_path):
    host = "docker://a/<b>%"
    figures = [Measurement("x_gbit_s", value, HOSTILE + str(value), host, floor=2, basis=HOSTILE) for value in (1, 3)]
    lines = [Series(HOSTILE, HOSTILE, ((0, 1), (1, 2)))]
    notes = {"evidence": HOSTILE, "remedy": HOSTILE, "serial": HOSTILE, "figures": figures, "series": lines}
    results = [result(host, "kernel.xid", "fail", HOSTILE, HOSTILE, **notes)]
    parts, probes = {host: [part(HOSTILE, HOSTILE, HOSTILE, HOSTILE)]}, {host: {"log": HOSTILE + "\udcff<!--"}}
    page = write_html(write_run(tmp_path, results, parts=parts, probes=probes))
    browser.open(page)
    browser.click("header a")
    shown = browser.texts("#host article pre")[0]
    assert shown == HOSTILE.replace("\x1b", r"\x1b").replace("\x07", r"\x07").replace("\u202e", r"\u202e")
    assert browser.js("return [document.scripts.length, document.images.length]") == [2, 0]
    assert browser.js("return document.title").startswith("seatrial")
    assert not re.search("[\x1b\x07\u202e]", page.read_text() + browser.js("return document.body.textContent"))


@pytest.mark.parametrize(
    ("results", "more", "verdict"),
    [
        ([result("a", "gpu.ecc")], {}, "No fault found on 1 host"),
        ([result("a", "gpu.ecc")], {"hosts": ["a", "partner"]}, "No fault found on 1 host"),
        ([result("a", "gpu.ecc")], {"hosts": ["a", "b"], "complete": False}, "No verdict on 2 of 2 hosts"),
        ([], {"hosts": ["a"]}, "No verdict on 1 of 1 host"),
        ([result("a", "gpu.ecc", "warn")], {}, "Someone should look at 1 of 1 host"),
        ([result("a", "gpu.ecc"), result("a", "ib.links", "fail", about="fabric")], {}, "A fault in what the hosts"),
    ],
)
def test_the_page_is_green_only_with_evidence(browser, tmp_path, results, more, verdict):
    browser.open(write_html(write_run(tmp_path, results, **more)))
    assert browser.texts("h1")[0].startswith(verdict)


def test_it_says_what_was_not_tested(browser, tmp_path):
    results = [
        result("a", "pcie.acs", "skip", reason="needs_sudo", detail="needs root"),
        result("b", "pcie.acs", "unknown", "cannot be reached", blocked_by="connection"),
    ]
    lost = ("host_error", {"host": "b", "error": "cannot be reached", "stderr": "No route to host"})
    browser.open(write_html(write_run(tmp_path, results, records=[lost])))
    (said,) = browser.texts("#untested")
    assert re.search(r"no load on the fabric.* or the GPUs.*Not reached.*\tb\n.*needs root\tpcie.acs\ta", said, re.S)
    assert "Check the host's power" in browser.texts("#actions")[0]


def test_the_certificate_claims_only_what_was_judged_and_gives_the_expected_values(browser, tmp_path):
    results = [result(host, "gpu.count") for host in "ab"] + [result("a", "gpu.ecc", "unknown", remedy="Run `a <b>`.")]
    records = [
        ("host_expectations", {"host": host, "profile": "hgx", "by_profile": {"gpu.count": 8}, "by_inventory": own})
        for host, own in (("a", {}), ("b", {"gpu.driver": ["580.95.05"]}))
    ]
    browser.open(write_html(write_run(tmp_path, results, records=records)), "certificate")
    assert [row.split() for row in browser.texts(":is(.others, .checks, .gaps) tbody tr")] == [
        ["gpu.driver", "580.95.05", "the", "inventory", "b"],
        ["gpu.count", "8", "profile", "hgx", "every", "host"],
        ["gpu.count", "All", "is", "well", "with", "gpu.count.", "2", "pass", "1"],
        ["No", "verdict", "gpu.ecc", "it", "is", "broken", "a"],
    ]
    browser.open(tmp_path / "report.html")
    assert re.search(r"No verdict.*gpu.ecc\ta", browser.texts("#untested")[0])
    assert browser.texts("#actions h3 code") == ["a <b>"]


@pytest.mark.parametrize(
    ("header", "more", "is_certificate"),
    [
        ({"acceptance": True}, [], True),
        ({}, [], False),
        ({"acceptance": True, "not_selected": ["stress.gpu"]}, [], False),
        ({"acceptance": True}, [result("b", "gpu.count")], False),
    ],
)
def test_only_a_whole_acceptance_run_is_headed_as_a_certificate(tmp_path, header, more, is_certificate):
    page = Page(write_run(tmp_path, [result("a", "gpu.ecc"), *more], **header)).html()
    assert ("Acceptance certificate" in page) == is_certificate
    assert ("<code>stress.gpu</code>" in page) == ("not_selected" in header)


def test_a_full_page_keeps_the_faulty_hosts(tmp_path, monkeypatch):
    monkeypatch.setattr(evidence, "MAX_CHARACTERS", 4000)
    monkeypatch.setattr(hosts, "MAX_READINGS", 50)
    monkeypatch.setattr(charts, "MAX_TELEMETRY_POINTS", 200)
    data = data_of(Page(write_fleet(tmp_path, 20, 4)).html())
    assert [host for host, _ in data["evidence"]][:2] == ["node0003", "node0006"]
    assert len(data["evidence"]) < 6
    assert [host["name"] for host in data["hosts"] if host["figures"]] == ["node0003", "node0006"]
    assert (len(data["telemetry"]["hosts"]), data["telemetry"]["total"]) == (2, 20)


def test_telemetry_opens_on_the_host_whose_fault_it_may_show(tmp_path):
    series = [Series("temperature_c", "GPU 0", ((0, 40), (5, 90)))]
    results = [result("a", "gpu.ecc", "fail"), result("a", "stress.gpu", series=series)]
    data = data_of(Page(write_run(tmp_path, [*results, result("b", "stress.gpu", "warn", series=series)])).html())
    assert [host for host, _ in data["telemetry"]["hosts"]] == ["b", "a"]


def test_a_later_value_of_a_parametrised_check_hides_no_failure(tmp_path):
    results = [result("a", "site.mounts", status, f"it is a {status}") for status in ("warn", "fail", "pass")]
    (verdict,) = filter(None, data_of(Page(write_run(tmp_path, results)).html())["verdicts"])
    assert (verdict["status"], len(verdict["findings"])) == ("fail", 2)


def test_an_adapter_can_be_found_by_its_guid_and_by_its_cards_serial(tmp_path):
    adapter = part("hca", "mlx5_0", "a088:c203:0001:0000") | {"card_serial": "MT2330X001"}
    data = data_of(Page(write_run(tmp_path, [result("a", "x.y")], parts={"a": [adapter]})).html())
    assert data["hosts"][0]["serials"] == ["a088:c203:0001:0000, MT2330X001"]


def test_a_full_page_keeps_every_status(tmp_path, monkeypatch):
    monkeypatch.setattr(hosts, "MAX_FINDING_CHARACTERS", 1000)
    data = data_of(Page(write_run(tmp_path, [result(f"n{n}", "gpu.ecc", "fail", f"{n}") for n in range(30)])).html())
    assert len(data["verdicts"]) < 10
    assert {data["verdicts"][data["rows"][host["row"]][0]]["status"] for host in data["hosts"]} == {"fail"}


def test_long_output_keeps_both_ends_and_damaged_evidence_is_left_out(tmp_path):
    probes = {"a": {"log": "first" + "." * 10**6 + "last"}, "b": {}}
    write_run(tmp_path, [result("a", "x.y"), result("b", "x.y")], probes=probes)
    (tmp_path / "evidence" / "b.json").write_text("{")
    assert re.fullmatch(r"first\.+\n\[.* 800009 characters .*\]\n\.+last", data_of(Page(tmp_path).html())["texts"][0])
    assert data_of(Page(tmp_path / "records.ndjson").html())["texts"] == []
