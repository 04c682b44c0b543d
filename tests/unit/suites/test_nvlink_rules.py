"""The rules about NVLink, NVSwitch, their services and DCGM's watches."""

import pytest

from seatrial.core.model import Evidence
from seatrial.run.inspection import inspect_text
from tests.helpers.gpu_hosts import complaints, evidence_of, host, judged, without_switches
from tests.helpers.hosts import find_check
from tests.lab.parts.nvlink import NvlinkServices

ALL_DOWN = dict.fromkeys(range(18))
BRIDGED = {"name": "NVIDIA A100 80GB PCIe", "links": 12, "link_speed": 25}
CUBE_MESH = {"name": "Tesla V100-SXM2-32GB", "links": 6, "link_speed": 25.781}


def share(gpus, **changes):
    """A virtual machine with some GPUs of an HGX H100."""
    machine = without_switches(host(gpus=gpus, **changes))
    machine.state(NvlinkServices).fabric_manager = None
    return machine


@pytest.mark.parametrize(
    ("machine", "status"),
    [
        (host(odd_links=ALL_DOWN), "fail"),
        (host(every={"odd_links": {0: None}}), "fail"),
        (host(gpus=2, links=17), "fail"),
        (share(1, odd_links=ALL_DOWN), "skip"),
        (share(2), "pass"),
        (share(2, odd_links={3: None}), "fail"),
        (share(2, odd_links=ALL_DOWN), "fail"),
        (host("pcie", every=BRIDGED | {"odd_links": ALL_DOWN}), "skip"),
        (host("pcie", every=BRIDGED, odd_links=ALL_DOWN), "pass"),
        (host("pcie", every=BRIDGED, odd_links={0: None}), "warn"),
        (host("pcie", every=CUBE_MESH, odd_links={0: None}), "pass"),
    ],
)
def test_how_many_links_a_gpu_needs(machine, status):
    assert judged("nvlink.state", machine).status == status


def test_the_inventory_can_ask_for_bridges():
    machine = host("pcie", every=BRIDGED | {"odd_links": dict.fromkeys(range(12))})
    assert complaints(machine, expect={"nvlink.links": 12}) == {"nvlink.state": "fail"}


@pytest.mark.parametrize(
    ("name", "gpus", "links", "down", "status"),
    [
        ("NVIDIA H100 80GB HBM3", 2, 18, 1, "fail"),
        ("NVIDIA H100 80GB HBM3", 1, 18, 18, "warn"),
        ("NVIDIA A800-SXM4-80GB", 8, 12, 4, "pass"),
        ("NVIDIA A800-SXM4-80GB", 8, 12, 5, "fail"),
        ("NVIDIA A100-SXM4-40GB", 2, 12, 1, "fail"),
        ("NVIDIA H800", 8, 8, 1, "fail"),
        ("NVIDIA GB200", 4, 18, 1, "fail"),
        ("NVIDIA H200 NVL", 2, 18, 6, "pass"),
        ("NVIDIA H100 NVL", 2, 18, 18, "warn"),
        ("NVIDIA GeForce RTX 3090", 2, 4, 4, "pass"),
        ("Tesla P100-SXM2-16GB", 4, 4, 0, "pass"),
        ("Tesla V100-SXM2-32GB", 4, 6, 1, "warn"),
        ("Tesla V100-SXM2-32GB", 8, 6, 1, "fail"),
    ],
)
def test_pasted_links_are_held_to_the_models_design(name, gpus, links, down, status):
    machine = host(gpus=gpus, every={"name": name, "links": links, "odd_links": dict.fromkeys(range(down))})
    assert inspect_text(evidence_of(machine).probes["nvlink_status"].stdout).status == status


@pytest.mark.parametrize(
    ("machine", "status"),
    [
        (host(odd_links={0: 25}), "pass"),
        (host(every={"link_speed": 24.9}), "fail"),
        (host("hgx-b200", every={"link_speed": 26.562}), "fail"),
        (host("pcie", every=BRIDGED), "pass"),
        (share(1, odd_links=ALL_DOWN), "skip"),
        (host("pcie", every=BRIDGED, odd_links={0: 12.5}), "fail"),
    ],
)
def test_speed_is_held_to_the_profile_or_else_to_the_hosts_other_links(machine, status):
    assert judged("nvlink.speed", machine).status == status


@pytest.mark.parametrize(
    ("counter", "now", "before", "options", "status"),
    [
        ("CRC Errors", 239, None, {}, "pass"),
        ("CRC Errors", 240, None, {}, "warn"),
        ("CRC Errors", 5000, None, {"uptime_hours": 1000}, "pass"),
        ("CRC Errors", 5000, 4991, {}, "pass"),
        ("CRC Errors", 5000, 4990, {}, "warn"),
        ("CRC Errors", 65535, 65535, {}, "warn"),
        ("Replay Errors", 24, None, {"expect": {"nvlink.errors_per_hour": 1}}, "warn"),
        ("Recovery Errors", 1, None, {}, "warn"),
        ("Recovery Errors", 1, None, {"uptime_hours": 25}, "pass"),
        ("Recovery Errors", 1, 1, {}, "pass"),
        ("Recovery Errors", 2, 1, {"uptime_hours": 1000}, "warn"),
    ],
    ids=str,
)
def test_link_errors_are_judged_by_their_rate(counter, now, before, options, status):
    earlier = before and host(link_errors={(3, counter): before})
    assert judged("nvlink.errors", host(link_errors={(3, counter): now}), before=earlier, **options).status == status


def test_a_gpu_with_link_errors_has_their_sum_recorded():
    result = judged("nvlink.errors", host(link_errors={(3, "CRC Errors"): 2, (4, "Replay Errors"): 1}))
    assert [(entry.component, entry.value) for entry in result.measurements] == [("GPU 1 (0000:33:00.0)", 3)]


@pytest.mark.parametrize("probe", ["nvlink_status", "nvlink_errors", "topology_matrix"])
@pytest.mark.parametrize("output", [Evidence(""), Evidence("rubbish"), Evidence("", "Unknown Error", 255)], ids=repr)
def test_links_that_cannot_be_read_are_unknown(probe, output):
    assert set(complaints(host(), **{probe: output}).values()) == {"unknown"}


def matrix(count, path):
    rows = (f"GPU{a}\t" + "\t".join(" X " if a == b else path({a, b}) for b in range(count)) for a in range(count))
    return "".join(f"\tGPU{n}" for n in range(count)) + "\tCPU Affinity\n" + "".join(f"{row}\t0-31\n" for row in rows)


@pytest.mark.parametrize(
    ("count", "path", "status", "blamed"),
    [
        (1, None, "pass", []),
        (8, lambda pair: "NV18", "pass", []),
        (8, lambda pair: "SYS" if 3 in pair else "NV18", "fail", [3]),
        (8, lambda pair: "NV7" if 3 in pair else "NV8", "fail", [3]),
        (8, lambda pair: "NV12" if pair == {2, 5} else "NV18", "fail", [2, 5]),
        (8, lambda pair: "NV12" if pair in ({0, 1}, {2, 3}) else "SYS", "pass", []),
        (8, lambda pair: "NV6" if max(pair) < 4 or min(pair) > 3 else "SYS", "pass", []),
        (8, lambda pair: "PIX", "pass", []),
        (4, lambda pair: "NV3" if pair == {1, 3} else "NV4", "warn", [1, 3]),
        (4, lambda pair: "SYS" if 3 in pair else "NV4", "warn", [3]),
        (5, lambda pair: "PHB" if 3 in pair else "NV4", "pass", []),
        (4, lambda pair: "NV2" if pair == {2, 3} else "NV1", "pass", []),
        (8, lambda pair: "SYS" if pair == {2, 3} else "NV1", "warn", [2, 3]),
    ],
)
def test_an_uneven_matrix_is_put_down_to_its_gpus(count, path, status, blamed):
    inspection = inspect_text(matrix(count, path))
    parts = [finding.component for result in inspection.results for finding in result.findings]
    assert (inspection.status, parts) == (status, [f"GPU {index}" for index in blamed])


@pytest.mark.parametrize("path", ["NV18", "NV4"])
def test_a_matrix_that_is_cut_off_in_a_row_blames_no_gpu(path):
    text = matrix(4, lambda pair: path)
    results = inspect_text(text[: text.rindex(f"\t{path}")]).results
    assert [finding.severity for result in results for finding in result.findings] == ["unknown"]


def test_a_board_whose_matrix_has_no_nvlink_at_all_fails():
    assert complaints(host(), topology_matrix=matrix(8, lambda pair: "SYS")) == {"nvlink.topology": "fail"}


def test_one_gpu_has_no_topology_to_judge():
    assert judged("nvlink.topology", host(gpus=1)).status == "skip"


def test_mig_turns_nvlink_off_without_a_fault():
    assert complaints(host(every={"mig": "Enabled", "mig_pending": "Enabled", "odd_links": ALL_DOWN})) == {}


def test_no_nvswitch_in_sight_is_a_fault_only_if_the_inventory_or_like_hosts_have_them():
    machine = without_switches(host())
    assert complaints(machine) == {}
    assert complaints(machine, expect={"nvlink.switches": 4}) == {"nvlink.switches": "fail"}
    assert complaints(machine, peers=[host(called="a"), host(called="b")]) == {"nvlink.switches": "fail"}


def test_nvswitches_that_nothing_gives_a_number_for_pass():
    machine = host()
    for function in machine.gpus:
        function.id = "10de:2324"
    assert judged("nvlink.switches", machine).status == "pass"


WAITING = {"fabric_state": "In Progress", "fabric_status": "N/A"}


@pytest.mark.parametrize(
    ("platform", "cards", "services", "expect", "complaint"),
    [
        ("hgx-a100", {}, {"fabric_manager": "failed"}, {}, {"nvlink.fabric_manager": "fail"}),
        ("hgx-a100", {}, {"fabric_manager": None}, {}, {"nvlink.fabric_manager": "fail"}),
        ("hgx-a100", {}, {"fabric_manager": None}, {"nvlink.fabric_manager": False}, {}),
        ("hgx-h100", {}, {"version": "580.126.09"}, {}, {"nvlink.fabric_manager": "warn"}),
        ("hgx-a100", {}, {"version": "580.126.09", "fabric_manager": "failed"}, {}, {"nvlink.fabric_manager": "fail"}),
        ("hgx-h100", WAITING, {}, {}, {"nvlink.fabric_state": "fail"}),
        ("hgx-h100", {"fabric_status": "Insufficient Resources"}, {}, {}, {"nvlink.fabric_state": "fail"}),
        ("hgx-b200", {}, {"fabric_manager": None}, {}, {}),
        ("hgx-b200", {}, {"fabric_manager": None}, {"nvlink.fabric_manager": True}, {"nvlink.fabric_manager": "fail"}),
        ("hgx-b200", WAITING, {"fabric_manager": "inactive"}, {}, {"nvlink.fabric_manager": "fail"}),
        ("gb200", WAITING, {}, {}, {"nvlink.fabric_state": "fail"}),
        ("gb200", {}, {"imex": "failed"}, {}, {"nvlink.imex": "warn"}),
        ("gb200", {}, {"imex": "inactive"}, {"nvlink.imex": True}, {"nvlink.imex": "fail"}),
        ("gb200", {}, {"imex": "active", "imex_channel": True}, {"nvlink.imex": True}, {}),
        ("gb200", {}, {"imex": "failed"}, {"nvlink.imex": False}, {}),
    ],
    ids=str,
)
def test_the_fabric_and_its_services(platform, cards, services, expect, complaint):
    machine = host(platform, every=cards)
    vars(machine.state(NvlinkServices)).update(services)
    assert complaints(machine, expect=expect) == complaint


@pytest.mark.parametrize(("state", "fix"), [("failed", "fabric-manager"), (None, None)])
def test_only_a_fabric_manager_that_is_installed_can_be_started(state, fix):
    machine = host()
    machine.state(NvlinkServices).fabric_manager = state
    assert [finding.fix for finding in judged("nvlink.fabric_manager", machine).findings] == [fix]


def test_a_running_fabric_manager_passes_where_its_need_or_a_version_is_not_known():
    assert judged("nvlink.fabric_manager", host("hgx-b200")).status == "pass"
    for probe, version in (("gpu_query", "driver_version"), ("nvlink_service_listing", "version is")):
        without = evidence_of(host()).probes[probe].stdout.replace(version, "other")
        assert judged("nvlink.fabric_manager", host(), **{probe: without}).status == "pass"


def test_a_trays_domain_is_judged_from_pasted_text_but_not_with_a_gpu_lost():
    assert inspect_text(evidence_of(host("gb200")).probes["gpu_query"].stdout).status == "pass"
    assert judged("nvlink.imex", host("gb200", lost=True)).blocked_by == "gpu.lost"


def test_a_fabric_manager_outside_systemd_or_outside_the_container_is_no_fault():
    in_a_pod = "nv-fabricmanage\nFabric Manager version is : 1.2\nend\n"
    assert judged("nvlink.fabric_manager", host(), nvlink_service_listing=in_a_pod).status == "pass"
    hidden = {"nvlink_service_listing": "end\n", "gpu_access_listing": "container\nend\n"}
    assert judged("nvlink.fabric_manager", host(), **hidden).status == "skip"


@pytest.mark.parametrize(
    ("label", "value", "status"),
    [
        ("Summary", "Healthy", "pass"),
        ("Summary", "Unhealthy", "fail"),
        ("Summary", "Limited Capacity", "warn"),
        ("Bandwidth", "Not Supported", "pass"),
        ("Route Unhealthy", "True", "warn"),
        ("Incorrect Configuration", "None", "pass"),
        ("Incorrect Configuration", "No Partition", "fail"),
    ],
)
def test_the_fabrics_health(label, value, status):
    text = f"Fabric\n    State : Completed\n    Health\n        {label} : {value}\n"
    assert inspect_text(text).status == status


@pytest.mark.parametrize(
    ("output", "status"),
    [
        ("| Overall Health            | Healthy |", "pass"),
        ("| Overall Health            | Warning |", "warn"),
        ("| Overall Health            | Failure |", "fail"),
        ("| Overall Health            | Fail", "unknown"),
        ("Error: Health watches not enabled. Please enable watches.", "skip"),
        ("Error: unable to establish a connection to the specified host: localhost", "skip"),
    ],
)
def test_dcgms_watches(output, status):
    assert judged("dcgm.health", host(), dcgm_health_check=output).status == status


def test_what_dcgm_only_repeats_is_reported_once():
    assert complaints(host(uncorrected=1), dcgm_health_check="| Overall Health | Failure |") == {"gpu.ecc": "fail"}


def test_a_gpu_that_counts_only_traffic_has_no_errors_recorded():
    text = "GPU 0: NVIDIA H100 80GB HBM3 (UUID: GPU-1)\n\t Link 0: Tx packets: 9000\n\t Link 0: Rx Errors: 0\n"
    (result,) = inspect_text(text, checks=[find_check("nvlink.errors")]).results
    assert (result.status, list(result.measurements)) == ("pass", [])
