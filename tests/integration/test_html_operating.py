"""report.html as an operator uses it: on the demo, on 600 hosts, on racks, and on the first release's run."""

import json
import re
import shutil
from pathlib import Path

import pytest

from seatrial.core.model import Measurement
from seatrial.reporting.html import evidence, overview, write_html
from tests.helpers import racks
from tests.helpers.made_up import result, seatrial, write_fleet, write_run
from tests.helpers.pages import assert_usable, go, visit

SEARCH = "#heatmap [type=search]"
BAD_GPU = "1654000002001"


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo") / "run"
    seatrial("demo", "-o", folder)
    return folder / "report.html"


def old_vbios(host):
    """A warning on every third host."""
    status = "pass" if int(host[4:]) % 3 else "warn"
    notes = {"serial": f"V{host[4:]}", "remedy": "Update it.", "evidence": f"a line of the log of {host}"}
    return [result(host, "fleet.vbios", status, "The VBIOS is old", "GPU 2", **notes)]


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    return write_html(write_fleet(tmp_path_factory.mktemp("large"), 600, 4, telemetry_points=2, more=old_vbios))


def search(browser, query):
    """The hosts and the columns that are left."""
    browser.js(f"const box = document.querySelector('{SEARCH}'); box.value = arguments[0]; box.oninput()", query)
    return browser.texts(".heat tbody th"), browser.texts(".heat thead th")[1:]


def test_the_search_takes_hosts_checks_statuses_serials_and_words(browser, demo):
    visit(browser, demo)
    browser.type(SEARCH, "node[02-03]")
    assert browser.texts(".heat tbody th") == ["node02", "node03"]
    for query, numbers in {
        "warn": "7",
        "CRITICAL": "2356",
        "unhealthy ok": "7148",
        "NODE0[1,5-7/2]": "571",
        "node[2-3]": "23",
        "node01, node08": "18",
        "node*4": "4",
        "node[01-04] fail": "23",
        "stress fail": "56",
        "gpu.ecc fail": "2",
        BAD_GPU: "2",
        "1654000004005": "4",
        "0xA088C20300030005": "3",
        "HW Thermal Slowdown": "6",
        "96.00.61.00.01": "7",
        "node[9-1]": "",
        "node[1-99999999999]": "",
        "node[x": "",
        "(*": "",
        "constructor": "",
    }.items():
        assert search(browser, query)[0] == [f"node0{number}" for number in numbers], query
    assert browser.texts("#heatmap .notice")[0].startswith('Nothing matches "constructor"')
    hosts, columns = search(browser, "gpu.ecc")
    assert (hosts[0], columns) == ("node02", ["gpu.ecc"])
    assert search(browser, "warn")[1] == ["fleet.vbios"]
    search(browser, "1654000004005")
    assert browser.texts(".matches li") == ["node04 GPU 5 (0000:93:00.0), serial 1654000004005"]


def test_it_fits_a_phone_and_has_a_dark_theme(browser, demo):
    assert_usable(browser, demo, "host/node03/fabric.ib_write_bw/0/raw", "host/node06", "certificate", "host/none")


def test_charts_follow_the_theme(browser, demo):
    visit(browser, demo)
    has = """return document.querySelector('#telemetry canvas').getContext('2d').getImageData(0, 0, 999, 999)
        .data.some((v, i, d) => i % 4 === 0 && v === arguments[0] && d[i + 1] === arguments[1])"""
    for theme, red in (("dark", (255, 128)), ("light", (198, 40))):
        browser.theme(theme)
        assert browser.js(has, *red), theme


def test_the_keyboard_reaches_every_cell_and_comes_back_to_it(browser, demo):
    visit(browser, demo, "heatmap/fail")
    focused = "return document.activeElement.ariaLabel"
    browser.js("document.querySelector('.matches li:last-child a').focus()")
    browser.press("Tab")
    assert browser.js(focused).startswith("node02 fabric.ib_write_bw: pass")
    browser.press("Down", "Down", "Right", "Right", "Left", "Up", "Up", "Up")
    assert browser.texts("#heatmap .readout")[0].startswith("node02 gpu.ecc: fail")
    browser.press("Enter")
    assert BAD_GPU in browser.texts("article.target h3")[0]
    browser.travel(-1)
    assert browser.js(focused).startswith("node02 gpu.ecc: fail")
    browser.press("Tab")
    assert browser.js("return document.activeElement.closest('.heat')") is None


def marked_in_sight(browser):
    return browser.js("""return [...document.querySelectorAll('#host mark')].filter((mark) => {
        const { left, top } = mark.getBoundingClientRect();
        return document.elementFromPoint(left + 2, top + 4) === mark;
    }).map((mark) => mark.textContent.trim().split(/\\s+/).join(' '))""")


def test_each_fault_leads_to_the_very_line_of_its_raw_output(browser, demo):
    visit(browser, demo)
    lines = {
        "node02": "<dram_uncorrectable>3</dram_uncorrectable>",
        "node03": "1048576 93504 0.00 196.00 0.046751",
        "node05": '"event": "fault", "gpu": 6',
        "node06": "00000000:63:00.0, 84",
        "node07": "96.00.61.00.01",
    }
    for host, line in lines.items():
        browser.click(f"#actions a.raw[href*={host}]")
        assert line in "".join(marked_in_sight(browser)), host
        browser.travel(-1)


def test_every_raw_output_has_a_label_of_its_own_and_can_be_searched(browser, demo):
    visit(browser, demo, "host/node03")
    assert "BW average[Gb/sec]" in browser.texts("#host article pre")[0]
    browser.js("document.querySelectorAll('#host [type=search]')[0].closest('div').nextSibling.id = 'outputs'")
    browser.js("document.querySelectorAll('#outputs details').forEach((group) => group.show())")
    labels = browser.texts("#outputs details details summary")
    assert len(set(labels)) == len(labels) > 100
    browser.type("#host [type=search]", "196.00")
    assert len(browser.texts("#outputs summary")) == 10  # Two clients beside the other rails, and two trials alone.


def test_a_healthy_partner_is_not_red_and_names_the_cause(browser, demo):
    visit(browser, demo)
    red = browser.js("return [...document.querySelectorAll('.matrix .fail')].map((cell) => cell.title.slice(0, 6))")
    assert set(red) == {"node03"}
    assert "node07, node08 measured low only because of node03 mlx5_5" in browser.texts("#bandwidth")[0]
    assert "node07" not in browser.texts("#distributions figure")[0]
    go(browser, "host/node08")
    assert browser.texts("#host .fail") == []
    assert any("caused by node03 mlx5_5\n" in row and "196 Gb/s" in row for row in browser.texts("#host tr"))


def test_back_and_forward_return_to_where_the_reader_was(browser, demo):
    visit(browser, demo)
    place = "return [document.body.dataset.view, scrollY]"
    trail = []
    for link in ("nav [href='#bandwidth']", ".matrix .fail a", "nav [href='#certificate']", "nav [href='#untested']"):
        browser.js("scrollBy(0, 123)")
        trail.append(browser.js(place))
        browser.js("document.querySelector(arguments[0]).click()", link)
    last = browser.js(place)
    for earlier in reversed(trail):
        browser.travel(-1)
        assert browser.js(place) == earlier
    browser.travel(4)
    assert browser.js(place) == last


def test_an_address_that_leads_nowhere_says_so(browser, demo):
    visit(browser, demo)
    for place, words in [
        ("host/node99", 'This report has no host named "node99". See all hosts.'),
        ("host/NODE2", 'This report has no host named "NODE2". Did you mean node02? See all hosts.'),
        ("host/%zz", 'This report has no host named "%zz". See all hosts.'),
        ("host/node02/gpu.none", 'node02 has no result for "gpu.none" in this run.'),
        ("racks", 'This report has no section "racks".'),
    ]:
        go(browser, place)
        assert browser.texts("[role=alert]") == [words]
    browser.click("nav [href='#top']")
    assert browser.texts("[role=alert]") == []


def test_charts_have_titles_units_and_limits(browser, demo):
    visit(browser, demo)
    titles = browser.js("return [...document.querySelectorAll('figure h3')].map((h3) => h3.firstChild.data)")
    axes = browser.js("return [...plots.values()].flatMap((plot) => plot.axes.map((axis) => axis.label))")
    assert not [text for text in (*titles, *axes) if not text or "_" in text]
    assert {"Bandwidth (Gb/s)", "Readings", "Temperature (°C)", "Time under load (s)"} < set(axes)
    assert re.search(r"Dashed: ceiling \d+.*°C.* Thick red: GPU 3", browser.texts("#telemetry figure")[0])
    assert "Dashed: ceiling" in browser.texts("#telemetry figure")[1]
    # On a host that stays far from its limit, the line must still be inside the plot.
    go(browser, "host/node01")
    floor, top = browser.js("const [a, b] = [...plots.values()].slice(-5); return [a.scales.y.min, b.scales.y.max]")
    assert floor < 550 and top > 77


def test_health_has_one_name_and_says_whether_jobs_may_run(browser, demo):
    visit(browser, demo)
    said = {"node02": "CRITICAL\nA check failed: do not run jobs", "node07": "UNHEALTHY\nA check warned: may take jobs"}
    header = browser.texts("header")[0]
    for host, words in said.items():
        go(browser, f"host/{host}")
        assert words in header
        assert f"{host} {words}" in browser.texts("header")[0].replace("\n\n", "\n")


def test_a_fault_on_many_hosts_keeps_its_links_and_serials(browser, large):
    assert_usable(browser, large, "host/node0006")
    go(browser, "")
    few = browser.texts("#actions summary")[0]
    assert all(f"node0{n}03 serial S00{n}020" in few for n in range(6))
    browser.js("document.querySelector('#actions .warn details').open = true")
    assert browser.texts(".occurrences li") == [f"node{n:04} serial V{n:04}" for n in range(3, 601, 3)]
    browser.click(".occurrences li:last-child a")
    assert "V0600" in browser.texts("article.target h3")[0]
    browser.travel(-1)
    browser.click("#actions .warn summary a")
    assert browser.texts("#heatmap [role=status]") == ["200 of 600 hosts"]
    assert search(browser, "S005997")[0] == ["node0600"]
    assert search(browser, "gpu.ecc fail")[0] == [f"node0{n}03" for n in range(6)]


def test_a_reading_is_excused_only_where_the_check_did_not_blame_its_port(browser):
    def link(host, peer, status, **more):
        readings = [Measurement("bandwidth_gbit_s", 100, f"{host}-port", peer, floor=360)]
        return result(host, "fabric.x", status, component=f"{host}-port", figures=readings, **more)

    results = [link("a", "b", "fail"), link("b", "a", "fail"), link("c", "d", "pass"), link("d", "c", "pass")]
    results += [link("e", "f", "pass"), link("f", "e", "unknown", blocked_by="rdma.rate")]
    browser.open(write_html(write_run(Path("run"), results)))
    cells = "[...document.querySelectorAll('.matrix:last-of-type td[title]')].slice(-6)"
    assert browser.js(f"return {cells}.map((cell) => cell.className + cell.title.split('360')[1])") == [
        *["fail"] * 2,
        *["excused; not held against this host: its check passed"] * 2,
        "excused; caused by f f-port",
        "fail",
    ]


def test_past_its_limits_the_page_still_leads_to_every_host(browser, monkeypatch):
    monkeypatch.setattr(overview, "MAX_MORE_HOSTS", 2)
    monkeypatch.setattr(overview, "MAX_MORE_FAULTS", 5)
    monkeypatch.setattr(evidence, "MAX_CHARACTERS", 12_000)
    hosts = [f"n{number}" for number in range(30)]
    results = [result(h, "gpu.ecc", "fail", f"{h} is broken", evidence=f"errors of {h}: 3") for h in hosts]
    results += [result(h, "gpu.modes", "warn") for h in hosts]
    probes = {h: {"log": f"{h} " * 1000, "ecc": f"errors of {h}: 3"} for h in hosts}
    browser.open(write_html(write_run(Path("run"), results, probes=probes, reads={"gpu.ecc": ["ecc"]})))
    assert "5 more with this remedy\n\nAnd 15 more, on their hosts' pages" in browser.texts("#actions .fail")[0]
    assert "And 20 more hosts" in browser.js("return document.querySelector('#actions article.warn').textContent")
    go(browser, "host/n29/gpu.ecc/0/raw")
    assert marked_in_sight(browser) == ["errors of n29: 3"]


def test_a_run_that_did_not_record_what_checks_read_still_leads_to_raw_output(browser, demo):
    old = Path(shutil.copytree(demo.parent, "old"))
    records = [json.loads(line) for line in (old / "records.ndjson").read_text().splitlines()]
    for entry in next(record for record in records if record["_type"] == "run_checks")["checks"]:
        del entry["reads"]
    (old / "records.ndjson").write_text("".join(json.dumps(record) + "\n" for record in records))
    browser.open(write_html(old), "host/node02/gpu.ecc/0/raw")
    assert marked_in_sight(browser) == ["<dram_uncorrectable>3</dram_uncorrectable>"]


def test_racks_show_their_trays_and_a_racks_fault_marks_no_tray(browser):
    machines = racks.racks(trays=6)
    racks.set_gpus(machines["r2t04"], clique=7)
    for name in ("r1t04", "r1t05", "r1t06"):
        racks.set_gpus(machines[name], clique=7)
    racks.record(Path("recorded"), machines)
    seatrial("replay", "recorded", "-o", "run")
    assert_usable(browser, Path("run/report.html"))
    first, second = browser.texts("#racks article")
    assert "The rack itself" in first and "CRITICAL" not in first
    assert "The rack itself" not in second and "CRITICAL r2t04" in second
    assert [tray.split()[-2] for tray in browser.texts(".trays .fail")] == ["r2t04"]
    browser.click("#racks h3 a")
    assert sorted(browser.texts(".heat tbody th")) == [f"r1t0{number}" for number in range(1, 7)]
    assert "rack: fail" in browser.texts("header")[0]
    go(browser, "host/r1t01")
    assert "The rack has a fault of its own" in browser.texts("header")[0]
    assert "does not count against it" in browser.texts("#host article")[0]
