"""What was bought: models, sizes and wear against the inventory."""

from types import SimpleNamespace

import pytest

from seatrial.checks.expectations import KEYS
from seatrial.core.errors import ParseError
from seatrial.core.gpu import Gpu
from seatrial.parsers import drives
from seatrial.parsers.drives import Nvme, Smart
from seatrial.parsers.sysfs import vpd
from seatrial.run.catalogue import built_in_checks
from seatrial.suites.rules.requirements import REQUIREMENTS
from tests.helpers.described import host, ib, pci
from tests.helpers.hosts import Host, assert_result, judge_host

DRIVES = [Nvme(f"nvme{n}", "live", "model", f"S{n}") for n in range(3)]


def with_gpu(expect, **fields):
    return Host(given={"gpus": [Gpu(0, shown=frozenset(fields), **fields)]}, expect=expect)


@pytest.mark.parametrize(
    ("texts", "status"),
    [(["h100  80gb"], "pass"), (["H200", "H100"], "pass"), (["H100 NVL"], "fail"), ([" "], "unknown")],
)
def test_a_name_must_contain_one_of_the_texts(texts, status):
    assert_result(judge_host("gpu.model", with_gpu({"gpu.name": texts}, name="NVIDIA H100 80GB HBM3")), status)


@pytest.mark.parametrize(
    ("model", "status"),
    [("Intel(R) Xeon(R) Platinum 8480C", "pass"), ("Intel(R) Xeon(R) Platinum 8468", "fail"), (None, "unknown")],
)
def test_a_cpu_is_named_without_its_trademarks(model, status):
    described = Host(given={"cpus": SimpleNamespace(model=model)}, expect={"cpu.model": ["xeon platinum 8480"]})
    assert_result(judge_host("cpu.model", described), status)


@pytest.mark.parametrize(
    ("sold", "mib", "status"),
    [
        *[(80, 81559, "pass"), (141, 143771, "pass"), (24, 23028, "pass"), (288, 275040, "pass")],
        *[(80, 40448, "fail"), (94, 81559, "fail"), (80, 143771, "warn")],
    ],
)
def test_memory_is_given_as_sold(sold, mib, status):
    assert_result(judge_host("gpu.memory_size", with_gpu({"gpu.memory_gib": sold}, memory_mib=mib)), status)


@pytest.mark.parametrize(("allowed", "nightly", "status"), [(3, False, "pass"), (2, False, "fail"), (2, True, "warn")])
def test_rows_remapped_for_either_cause_are_wear(allowed, nightly, status):
    described = with_gpu({"gpu.remapped_rows": allowed}, remapped_rows=1, remapped_rows_correctable=2)
    assert_result(judge_host("gpu.wear", described, nightly=nightly), status)


def test_a_limit_of_no_wear_is_not_met_by_a_gpu_that_shows_none():
    described = with_gpu({"gpu.remapped_rows": 0}, remapped_rows=None)
    described.given.update(pci_devices=[], bus_gpus=[pci()])
    assert_result(judge_host("gpu.wear", described, acceptance=True), "unknown", "the inventory sets gpu.remapped_rows")


OLDER = {"model": "MT4123", "board_id": "MT_223", "rate_gbit_s": 200}


@pytest.mark.parametrize(
    ("check", "third", "gpus", "status"),
    [
        ("rdma.model", {}, 3, "pass"),
        ("rdma.model", OLDER, 3, "fail"),
        ("rdma.model", OLDER, 2, "pass"),
        ("rdma.model", {**OLDER, "link_layer": "Ethernet"}, 3, "pass"),
        ("rdma.model", {"model": "MT4126"}, 3, "unknown"),
        ("rdma.link_layer", {}, 3, "pass"),
        ("rdma.link_layer", {"link_layer": None}, 3, "unknown"),
        ("rdma.link_layer", {"link_layer": "Ethernet"}, 3, "fail"),
        ("rdma.link_layer", {"link_layer": "Ethernet"}, 2, "pass"),
    ],
)
def test_a_wrong_rail_is_told_from_a_storage_adapter(check, third, gpus, status):
    expect = {"rdma.model": ["connectx-7"], "rdma.link_layer": "infiniband"}
    assert_result(judge_host(check, host(ib(0), ib(1), ib(2, **third), bus_gpus=[pci()] * gpus, expect=expect)), status)


@pytest.mark.parametrize(
    ("wanted", "sizes", "status"),
    [
        ({"3840": 2, "1920": 1}, (1920, 3840, 3840), "pass"),
        ({"3840": 2, "1920": 1}, (3840, 3840, 3840), "pass"),
        ({"3840": 2, "1920": 1}, (960, 3840, 3840), "fail"),
        ({"2000": 3}, (1920, 1920, 1920), "fail"),
        ({"3840": 3}, (3840, 3840), "unknown"),
        ({"3.84": 3}, (960, 960, 960), "unknown"),
        ({"4TB": 3}, (960, 960, 960), "unknown"),
    ],
)
def test_each_ordered_drive_needs_one_as_large(wanted, sizes, status):
    listing = "".join(f"/sys/class/nvme/nvme{n}/nvme{n}c{n}n1/size:{gb * 10**9 // 512}\n" for n, gb in enumerate(sizes))
    probes = {"drive_size_listing": f"{listing}/proc/sys/kernel/ostype:Linux\n"}
    described = Host(probes, {"nvme_drives": DRIVES}, {"storage.nvme_sizes_gb": wanted})
    assert_result(judge_host("storage.nvme_size", described), status)


@pytest.mark.parametrize("line", ["Power On Hours:   31,033", "Power On Hours:   31.033", "power_on_hours\t: 31033"])
def test_power_on_hours_are_read_from_either_tool_in_any_locale(line):
    assert drives.parse_smart(f"drive nvme0\n{line}\n")["nvme0"].power_on_hours == 31033


@pytest.mark.parametrize(
    ("check", "log", "acceptance", "status"),
    [
        ("storage.nvme_age", Smart(0, 0, 0, "", 500), True, "pass"),
        ("storage.nvme_age", Smart(0, 0, 0, "", 501), True, "fail"),
        ("storage.nvme_age", Smart(0, 0, 0, "", None), True, "unknown"),
        ("storage.nvme_age", Smart(0, 0, 0, "", 501), False, "skip"),
        ("storage.nvme_health", Smart(0, 0, 1, ""), True, "fail"),
        ("storage.nvme_health", Smart(0, 0, 1, ""), False, "warn"),
    ],
)
def test_a_used_drive_fails_only_its_acceptance(check, log, acceptance, status):
    machine = SimpleNamespace(is_virtual=False, is_container=False)
    given = {"nvme_drives": DRIVES[:1], "smart_logs": {"nvme0": log}, "environment": machine}
    described = Host(given=given, expect={"storage.max_power_on_hours": 500, "storage.max_media_errors": 0})
    assert_result(judge_host(check, described, acceptance=acceptance), status)


def test_a_drives_age_is_unknown_without_a_smart_log():
    described = Host(given={"nvme_drives": DRIVES[:1], "smart_logs": None}, expect={"storage.max_power_on_hours": 500})
    assert_result(judge_host("storage.nvme_age", described, acceptance=True), "unknown", "--sudo")


def test_a_label_is_read_from_vpd_as_far_as_it_is_whole():
    data = b"\x82\x03\x00CX7\x90\x1d\x00PN\x06MCX75 EC\x02A5SN\x08MT2304  RV\x01\x00\x78"
    found = vpd.parse(f"== mlx5_0\n {data.hex(' ')}\n== mlx5_1\n {data[:30].hex(' ')}\n== mlx5_2\n")
    assert list(found.values()) == [vpd.Vpd("MCX75", "MT2304"), vpd.Vpd("MCX75", None), vpd.Vpd(None, None)]
    with pytest.raises(ParseError):
        vpd.parse("== mlx5_0\nod: error\n")


def test_each_requirement_names_a_key_and_a_check():
    assert {requirement.check for requirement in REQUIREMENTS.values()} <= built_in_checks().keys()
    assert REQUIREMENTS.keys() <= KEYS.keys()


def test_an_adapter_with_no_product_name_passes_if_the_order_lists_what_it_shows():
    port = ib(0, model="MT4126")
    assert_result(
        judge_host("rdma.model", host(port, bus_gpus=[pci()], expect={"rdma.model": [port.model_name]})), "pass"
    )
