"""What a certificate says, on made-up runs."""

from pathlib import Path

import pytest

from seatrial.core.model import Measurement, Status
from seatrial.core.structs import replace
from seatrial.reporting.campaign import Campaign
from seatrial.reporting.certificate import Certificate
from seatrial.reporting.html import Page
from seatrial.reporting.results import Results
from seatrial.tools.bundle.tickets import tickets
from tests.helpers.made_up import HOSTILE, part, result, write_run

GUID = "a088:c203:0001:0000"
READS = {"stress.gpu": ["stress_trials"]}


def of_campaign():
    return Certificate.of_campaign(Campaign([Path()]))


def stressed(day, seconds, contract=None, status="pass", figures=()):
    length = {"setting": "stress_seconds", "phrase": "{} s", "value": seconds, "default": 300}
    load = {"load": "stress_trials", "trials": 1, "seconds": seconds + 9, "lengths": [length]}
    record = {"host": "a", "loads": [load], "by_inventory": {"stress_seconds": contract} if contract else {}}
    results = [result("a", "stress.gpu", status, figures=figures)]
    return write_run(Path(str(day)), results, day=day, records=[("host_loads", record)], acceptance=True, reads=READS)


@pytest.mark.parametrize(
    ("seconds", "contract", "words"),
    [
        (300, None, None),
        (600, 600, None),
        (2, None, "was 2 s on a; the default is 300 s"),
        (60, 60, "was 60 s on a; the contract asks for 60 s, and the default is 300 s"),
        (300, 600, "was 300 s on a; the contract asks for 600 s"),
    ],
)
def test_a_short_load_is_in_the_title_and_before_all_else(seconds, contract, words):
    run = Results(stressed(1, seconds, contract))
    for certificate in (Certificate.of_run(run), of_campaign()):
        assert certificate.heading.title == "Acceptance certificate" + (", with shortened loads" if words else "")
        assert [words in line for line in certificate.outcomes.loads.shortened()] == ([True] if words else [])


def test_only_a_load_that_stands_counts_and_a_lowered_contract_hides_nothing():
    stressed(1, 2, 600, "fail")
    stressed(2, 300, 300)
    assert "was 300 s on a; the contract asks for 600 s" in of_campaign().outcomes.loads.shortened()[0]
    stressed(3, 600, 300)
    assert of_campaign().heading.title == "Acceptance certificate"
    assert of_campaign().checks()["stress.gpu"].duration == ["set to 600 s", "took 609 s"]


def test_a_load_of_unrecorded_length_is_not_taken_for_a_full_one():
    assert "How long the load ran is not recorded" in Page(write_run(Path("1"), [result("a", "stress.gpu")])).html()


@pytest.mark.parametrize(
    ("details", "words"),
    [({}, "PyTorch on a."), ({"engine": "driver", "engine_reason": "no torch"}, "the driver alone on a (no torch).")],
)
def test_it_names_the_stress_engine(details, words):
    stressed(1, 300, figures=[Measurement("memory_filled_percent", 90, "GPU 0", details=details)])
    assert list(of_campaign().engines()) == [f"GPU stress ran with {words}"]


def test_a_host_with_two_versions_is_not_counted_among_every_host():
    def gpus(odd):
        return [part("gpu", f"GPU {n}", f"S{n}", "old" if n == odd else "new") for n in range(4)]

    write_run(Path("1"), [result(host, "gpu.ecc") for host in "ab"], parts={"a": gpus(None), "b": gpus(2)})
    assert list(of_campaign().hardware.versions("ab")) == [
        ("VBIOS", "new", "a; b (3 of 4)"),
        ("VBIOS", "old", "b (GPU 2)"),
    ]


def test_a_part_that_was_taken_out_is_not_among_the_serials():
    for day, count in ((1, 2), (2, 1)):
        listed = {"host": "a", "parts": [part("disk", f"nvme{n}", f"S{n}") for n in range(count)], "versions": {}}
        write_run(
            Path(str(day)), [result("a", "gpu.ecc")], day=day, records=[("host_parts", listed | {"complete": True})]
        )
    assert of_campaign().hardware.serials("a")[0].parts == [("nvme0", "S0")]
    assert [event.text for event in of_campaign().history.events] == ["1 of 2 NVMe drives are left"]


def test_a_pass_does_not_vouch_for_a_limit_that_was_not_applied():
    requirement = {
        "key": "stress.bf16_tflops",
        "title": "bf16",
        "check": "stress.gpu_speed",
        "metrics": ["bf16_tflops"],
    }
    stated = {"profile": None, "by_profile": {}, "by_inventory": {"stress.bf16_tflops": 550}}
    results = [
        result(host, "stress.gpu_speed", figures=[Measurement("bf16_tflops", value, "GPU 0", floor=floor)])
        for host, value, floor in (("a", 600, 550), ("b", 90, 80))
    ]
    records = [("host_expectations", {"host": host, **stated}) for host in "ab"]
    write_run(Path("1"), results, records=[("run_checks", {"checks": [], "requirements": [requirement]}), *records])
    (row,) = of_campaign().requirements.rows()
    assert (row.found, [count[1:] for count in row.tested.counts]) == (["600"], [("pass", 1), ("not tested", 1)])


def test_a_waived_fault_keeps_its_figure_and_its_words():
    slow = result("a", "fabric.tcp", "fail", "slow", figures=[Measurement("tcp_gbit_s", 4, "eth0", "b", floor=9)])
    write_run(Path("1"), [replace(slow, status=Status.SKIP, reason="waived", detail="agreed"), result("a", "net.mtu")])
    assert [row.measured for row in of_campaign().measurements.rows()] == ["4 Gb/s"]
    assert of_campaign().waivers() == [("a", ["fabric.tcp"], "agreed", ["GPU 0: slow"])]


def test_a_fabric_that_was_not_tested_is_in_the_title():
    untested = result("a", "ib.links", "skip", reason="needs_tool", detail="no iblinkinfo", about="fabric")
    write_run(Path("1"), [result("a", "gpu.ecc"), untested], acceptance=True)
    assert of_campaign().heading.title == "Acceptance certificate, with untested checks"


def test_the_first_page_names_the_optional_tests_that_did_not_run():
    skipped = result("a", "dcgm.health", "skip", reason="needs_tool", detail="no dcgmi", optional=True)
    page = Page(write_run(Path("1"), [result("a", "gpu.ecc"), skipped], acceptance=True)).html()
    assert "Optional, and not run on one host or more: dcgm.health." in page.partition("Hosts and runs")[0]


def test_a_runs_id_stays_text_in_the_margins():
    page = Page(write_run(Path("1"), [result("a", "gpu.ecc")], run_id=f'"}}</style>{HOSTILE}')).html()
    assert (page.count("</style>"), '"}<' in page) == (2, False)


def ticket(finding, **adapter):
    parts = [
        part("hca", "mlx5_0", GUID, id="mlx5_0", model="ConnectX-7", address="0000:1a:00.0", **adapter),
        part("transceiver", "mlx5_0 transceiver", "MT23FT1", id="mlx5_0", model="MMA4Z00"),
        part("disk", "NVMe drive nvme1", "S64H", id="0000:c1:00.0", model="PM9A3", address="0000:c1:00.0"),
    ]
    folder = write_run(Path("1"), [result("a", "some.check", "fail", **finding)], parts={"a": parts})
    records = []
    Results(folder, records.append)
    ((_, text),) = tickets(records)
    return {label: value.strip() for label, _, value in (line.partition(":") for line in text.splitlines())}


def test_a_ticket_tells_an_adapters_serial_from_its_guid():
    finding = {"component": "mlx5_0", "part_id": "mlx5_0", "serial": GUID}
    fields = ticket(finding, card_serial="MT2304X")
    assert [fields[name] for name in ("Serial", "GUID", "Model", "PCI address")] == [
        "MT2304X",
        GUID,
        "ConnectX-7",
        "0000:1a:00.0",
    ]
    assert "Serial: MT23FT1" in fields["Transceiver"]
    assert ticket(finding)["Serial"].startswith("not read")


def test_a_ticket_finds_a_transceiver_and_a_drive():
    fields = ticket({"component": "mlx5_0", "part_id": "mlx5_0", "serial": "MT23FT1"})
    assert (fields["Part"], fields["Model"], GUID in fields["Adapter"]) == ("mlx5_0 transceiver", "MMA4Z00", True)
    fields = ticket({"component": "NVMe drive nvme1", "part_id": "nvme1", "serial": "S64H"})
    assert (fields["Model"], fields["PCI address"]) == ("PM9A3", "0000:c1:00.0")
