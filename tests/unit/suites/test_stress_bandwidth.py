"""The rules for bandwidth inside a node, on made-up trials."""

import pytest

from seatrial.core.errors import NeedsTool, NotApplicable, Unsupported
from seatrial.core.model import Evidence
from seatrial.core.structs import replace
from seatrial.fixtures.stress import gpu as fixtures
from seatrial.load.pairs.perftest import Side
from seatrial.load.pairs.ports import Port
from seatrial.load.stress.launch import Launcher
from seatrial.run.catalogue import built_in_checks
from seatrial.run.selection import Expression, select
from seatrial.suites.rules.stress.rates import isolate
from tests.helpers.gpu_hosts import host
from tests.helpers.hosts import judge_host
from tests.helpers.stress_hosts import fault, findings_of, judged, stopped, stress_host, timed, trial_of, view_of
from tests.lab.parts import gpu

COPIES = ("memory_bandwidth", "host_bandwidth", "peer_bandwidth")
H100, SMALL = host(), host(gpus=4)


@pytest.mark.parametrize(
    ("marker", "checks"),
    [
        ("nvlink", {"nvlink"}),
        ("p2p_ib", {"p2p_ib"}),
        ("all_single_node", {*COPIES, "nvlink", "p2p_ib", "loopback"}),
        ("nightly", {"gpu", "gpu_speed", "gpu_thermal", "gpu_pcie", "gpu_counters"}),
    ],
)
def test_what_each_marker_selects(marker, checks):
    chosen = select(built_in_checks().values(), ["a"], Expression(marker, "-m"), Expression("stress.", "-k"))
    assert {name.removeprefix("stress.") for name in chosen} == checks


@pytest.mark.parametrize(
    ("check", "slow", "found"),
    [
        ("memory_bandwidth", {("memory", 2): 2390}, [("fail", "GPU 2")]),
        ("memory_bandwidth", {("memory", 2): 2410, ("to_host", 1): 1}, []),
        ("host_bandwidth", {("to_host", 2): 27, ("from_host", 2): 27}, [("fail", "GPU 2")]),
        ("host_bandwidth", {("from_host", 2): 48.1}, []),
        ("peer_bandwidth", {("peer", 3, n): 120 for n in range(8) if n != 3}, [("fail", "GPU 3")]),
        ("peer_bandwidth", {("peer", 3, 4): 336}, []),
    ],
)
def test_copies_are_compared_with_the_profile(check, slow, found):
    assert findings_of(judged(check, timed(H100, "copy_task", slow=slow))) == found


@pytest.mark.parametrize(
    ("bad", "culprits"),
    [
        ([(0, 1)], [(0, 1)]),
        ([(0, 1), (1, 0)], [(0, 1)]),
        ([(0, 1), (0, 2)], [(0, 1), (0, 2)]),
        ([(0, 1), (0, 2), (0, 3)], [(0,)]),
        ([(0, 1), (0, 2), (0, 3), (3, 2)], [(0,), (2, 3)]),
    ],
)
def test_a_gpu_is_the_suspect_only_if_half_of_its_own_are_bad(bad, culprits):
    assert list(isolate(bad, [(a, b) for a in range(4) for b in range(4) if a != b])) == culprits
    assert list(isolate([(0, 1), (1, 0)], [(0, 1), (1, 0)])) == [(0, 1)]


def test_small_copies_are_compared_with_the_inventory_but_not_with_a_profile():
    run = timed(H100, "copy_task", slow={("memory", n): 900 for n in range(8)}, setup={"mib": 16})
    assert judged("memory_bandwidth", run).status == "pass"
    assert judged("memory_bandwidth", run, expect={"stress.memory_gbyte_s": 1000}).status == "fail"


def test_pairs_across_the_cpus_are_not_compared_with_pairs_behind_one():
    machine = host("pcie")
    machine.gpus[3].numa_node = 1
    across = {("peer", *pair): 9 for n in range(3) for pair in ((n, 3), (3, n))}
    assert judged("peer_bandwidth", timed(machine, "copy_task", slow=across)).status == "pass"
    assert judged("peer_bandwidth", timed(machine, "copy_task", slow=across | {("peer", 0, 1): 270})).status == "warn"


@pytest.mark.parametrize(("platform", "count", "reach"), [("pcie", 9, None), ("pcie", 10, 4), ("hgx-h100", 16, None)])
def test_beyond_nine_gpus_without_nvlink_each_copies_to_its_eight_nearest(platform, count, reach):
    view = view_of(host(platform))
    layout = {"paths": [["NV18" if platform != "pcie" else "SYS"] * count] * count}
    task = fixtures.copy_task(view.get("full_gpus"), layout, view.get("stress_engine"), view.expect)
    assert (task.setup.get("reach"), " --reach 4 " in task.command()) == (reach, bool(reach))


def test_pairs_out_of_reach_are_not_missed():
    far = [("peer", a, b) for a in range(8) for b in range(8) if 2 < (a - b) % 8 < 6]
    runs = (timed(H100, "copy_task", without=far, setup=setup) for setup in ({"reach": 2}, {"reach": 3}, {}))
    assert [judged("peer_bandwidth", run).status for run in runs] == ["pass", "unknown", "unknown"]


def verdicts(run):
    return [result.blocked_by or str(result.status) for result in (judged(check, run) for check in COPIES)]


def test_a_fault_in_the_copies_is_reported_by_its_own_check_alone():
    pairs = [("peer", *pair) for n in (0, 2, 3) for pair in ((n, 1), (1, n))]
    hang = fault(1, "hang", "host", text="no answer")
    run = timed(SMALL, "copy_task", hang, without=[("to_host", 1), ("from_host", 1), *pairs])
    assert verdicts(run) == ["pass", "fail", "stress.host_bandwidth"]
    wrong = [fault(n, "copy", "peer", peer=1, count=9) for n in (0, 2, 3)]
    assert findings_of(judged("peer_bandwidth", timed(SMALL, "copy_task", *wrong))) == [("fail", "GPU 1")]
    assert verdicts(timed(SMALL, "copy_task", *wrong, without=["to_host"])) == ["pass", "unknown", "fail"]


def test_copies_that_were_cut_off_stopped_or_not_possible_pass_nothing():
    first = "stress.memory_bandwidth"
    assert verdicts(timed(SMALL, "copy_task", ended=False)) == ["unknown", first, first]
    assert verdicts(timed(SMALL, "copy_task", load="", setup=stopped(SMALL))) == ["fail", first, first]
    refusal = {"event": "unsupported", "gpu": 0, "doing": "peer", "text": "the compute mode allows one process"}
    result = judged("peer_bandwidth", timed(SMALL, "copy_task", refusal, without=["peer"]))
    assert result.status == "unknown" and "GPU 0 to GPU 1: the compute mode" in result.message
    assert judged("peer_bandwidth", timed(host("dgx-spark"), "copy_task")).reason == "not_applicable"


def test_the_spread_of_the_seconds_is_given_for_each_host():
    spread = judged("peer_bandwidth", timed(SMALL, "copy_task", slow={("peer", 0, 1): 350})).measurements[-1]
    assert (spread.name, spread.details["count"]) == ("peer_seconds", 36)
    assert [spread.details[name] for name in ("p50", "max")] == pytest.approx([1 / 380, 1 / 350], rel=1e-4)


def hangs(*numbers, doing="all_reduce"):
    return [fault(number, "hang", doing, text="no answer") for number in numbers]


@pytest.mark.parametrize(
    ("faults", "rate", "found"),
    [
        ([], 441, []),
        ([], 439, [("fail", "GPUs")]),
        (hangs(*range(8)), None, [("fail", "GPUs")]),
        ([fault(n, "sum", "all_reduce", count=1) for n in range(8)], 475, [("fail", "GPUs")]),
        ([*hangs(0, 1), fault(2, "error", "all_reduce", text="CUDA error: launch failure")], None, [("fail", "GPU 2")]),
        (hangs(1, 2, doing="start"), None, [("fail", "GPU 1"), ("fail", "GPU 2")]),
        ([], None, [("unknown", "stress")]),
    ],
)
def test_all_reduce(faults, rate, found):
    run = timed(H100, "nvlink_task", *faults, slow={("all_reduce",): rate or 1}, without=[] if rate else ["all_reduce"])
    assert findings_of(judged("nvlink", run)) == found


def test_nvlink_errors_during_all_reduce():
    after = gpu.link_errors(host(link_errors={(4, "Recovery Errors"): 2}))
    run = timed(H100, "nvlink_task", nvlink_before=gpu.link_errors(H100), nvlink_after=after)
    assert findings_of(judged("nvlink", run)) == [("fail", "GPU 1")]


def unreachable(*pairs):
    return [fault(a, "error", "send", peer=b, text="DistBackendError: NCCL error: remote error") for a, b in pairs]


@pytest.mark.parametrize(
    ("faults", "options", "found"),
    [
        ([], {}, []),
        ([], {"slow": {("send", 0, 1): 22, ("send", 1, 2): 22}}, [("fail", "GPU 1")]),
        (unreachable((0, 1), (1, 0)), {"without": [("send", 0, 1)]}, [("fail", "GPU 0")]),
        (unreachable((0, 1), (2, 3)), {"without": ["send"]}, [("unknown", "stress")]),
        (hangs(1, doing="start"), {"without": ["send"]}, [("fail", "GPU 1")]),
    ],
)
def test_gpu_to_gpu_over_the_network(faults, options, found):
    assert findings_of(judged("p2p_ib", timed(H100, "p2p_ib_task", *faults, **options))) == found


def ports(*networks, **more):
    return [
        Port("node", f"mlx5_{n}", str(n), address=address, rdma=Side(f"mlx5_{n}", gpu=H100.gpus[n].address), **more)
        for n, address in enumerate(networks)
    ]


def test_gpus_meet_over_the_network_only_where_their_rails_are_joined():
    view = view_of(H100, load={"nccl_env": {"NCCL_IB_TC": "106", "NCCL_P2P_DISABLE": "0"}})
    devices, apart = view.get("full_gpus"), ("192.0.2.1/25", "192.0.2.129/25")
    with pytest.raises(Unsupported):
        fixtures.connected_ports(devices, ports(*apart))
    with pytest.raises(NotApplicable):
        fixtures.connected_ports(devices[:1], ports(None, manager=1))
    joined = fixtures.connected_ports(devices, ports(*apart, routed=True))
    command = fixtures.p2p_ib_task(devices, joined, view.get("gpu_topology"), Launcher(), view.expect).command()
    assert all(word in command for word in ("NCCL_IB_HCA==mlx5_0:1,mlx5_1:1", "NCCL_IB_TC=106", "NCCL_P2P_DISABLE=1"))


def test_loopback_takes_the_adapters_that_have_a_gpu_behind_their_switch():
    view, (near, far) = view_of(H100), ports(None, None, manager=1)
    lone = replace(near, rdma=Side("mlx5_0"))
    devices = view.get("full_gpus")
    assert fixtures.loopback_task(devices, [lone, far], [lone, far], view.expect).ports == [(far, 1)]
    with pytest.raises(NotApplicable):
        fixtures.loopback_task(devices, [lone], [lone], view.expect)
    with pytest.raises(NeedsTool):
        fixtures.loopback_task(devices, [near], [lone], view.expect)


def test_loopback_keeps_the_inventorys_minimum_on_a_slower_port():
    trial = trial_of(H100, {"port": "mlx5_1", "device": 1, "rate_gbit_s": 200}, client=looped(181))
    assert judged("loopback", (H100, trial), expect={"stress.loopback_gbit_s": 250}).status == "fail"


def looped(gbit_s):
    header = " #bytes     #iterations    BW peak[Gb/sec]    BW average[Gb/sec]   MsgRate[Mpps]\n"
    return f"{header} 8388608    9000     0.00     {gbit_s}     0.005\n"


@pytest.mark.parametrize(
    ("outputs", "port_rate", "found"),
    [
        ({"client": looped(381)}, 400, []),
        ({"client": looped(379)}, 400, [("fail", "GPU 1")]),
        ({"client": looped(181)}, 200, []),
        ({"client": looped(179)}, 200, [("fail", "GPU 1")]),
        ({"server": Evidence("", "Couldn't allocate MR", 1)}, 400, [("unknown", "mlx5_1 with GPU 1")]),
        ({"client": Evidence(looped(390), cut_off="hung")}, 400, [("unknown", "mlx5_1 with GPU 1")]),
        ({"client": Evidence(looped(390), returncode=1)}, 400, [("unknown", "mlx5_1 with GPU 1")]),
        ({"client": looped(390).partition("\n")[0]}, 400, [("unknown", "mlx5_1 with GPU 1")]),
        ({"client": "rubbish"}, 400, [("unknown", "mlx5_1 with GPU 1")]),
        (
            {"client": Evidence("", "Completion with error at client\nFailed status 4: wr_id 0", 1)},
            400,
            [("fail", "mlx5_1 with GPU 1")],
        ),
    ],
)
def test_loopback(outputs, port_rate, found):
    trial = trial_of(H100, {"port": "mlx5_1", "device": 1, "rate_gbit_s": port_rate}, **outputs)
    assert findings_of(judged("loopback", (H100, trial))) == found


def test_loopback_with_no_minimum_is_recorded():
    trial = trial_of(H100, {"port": "mlx5_1", "device": 1, "rate_gbit_s": 200}, client=looped(181))
    unknown_model = stress_host(H100)
    result = judge_host("stress.loopback", replace(unknown_model, given={"profile": None}), trials=[trial])
    assert ([entry.value for entry in result.measurements], result.findings) == ([181], ())


def test_gpu_to_gpu_over_the_network_needs_no_log_from_nccl():
    run = timed(H100, "p2p_ib_task", setup={"port_gbit_s": 400})
    assert findings_of(judged("p2p_ib", run)) == []
