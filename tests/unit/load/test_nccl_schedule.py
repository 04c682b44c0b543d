"""Planning collectives: their ranks, floors and order."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial.checks.trial_result import Symptom
from seatrial.core.errors import Unsupported
from seatrial.core.model import Status
from seatrial.core.structs import replace
from seatrial.fixtures.fabric.nccl import collective_gpus
from seatrial.load.nccl.schedule import groups_of
from seatrial.load.nccl.steps import step_among
from seatrial.load.pairs.ports import ALL_RAILS
from seatrial.suites.fabric.test_nccl import BUS_BANDWIDTH
from tests.helpers import gpu_hosts
from tests.helpers.collectives import node, run_collectives, step
from tests.helpers.pairs import expect_of, names, verdicts

SPARK = {"rails": 2, "rate": 200, "gpus": 1, "expect": expect_of("dgx-spark")}


@pytest.mark.parametrize(
    ("options", "floor"),
    [
        (SPARK, 20),
        ({**SPARK, "rails": 1}, 20),
        ({**SPARK, "rails": 1, "rate": 100}, 7.5),
        ({**SPARK, "rail": "r1"}, 7.5),
        ({**SPARK, "count": 3, "operation": "all_gather"}, 10),
        ({**SPARK, "expect": expect_of("dgx-spark", {"collective_mib": 1023})}, None),
        ({"count": 8}, 240),
        ({"count": 9}, None),
        ({"fills_ports": False}, None),
        ({"count": 9, "expect": expect_of(all_reduce_gbyte_s={"9": 900})}, 900),
        ({"rail": "r1", "expect": expect_of(all_reduce_gbyte_s={"2": 400}, rail_all_reduce_gbyte_s={"2": 45})}, 45),
    ],
)
def test_the_floor_in_gigabytes(options, floor):
    found = step(**options).floor
    assert (found and found.value) == floor


def test_in_total_every_gpu_and_port_takes_part_and_infiniband_handshakes_on_the_management_network():
    member = step(rails=2).members[1]
    assert (member.gpus, member.address) == (list(range(8)), "198.18.0.2")
    assert (member.env["NCCL_IB_HCA"], member.env["NCCL_SOCKET_IFNAME"]) == ("=mlx5_0:1,mlx5_1:1", "=eno1")
    assert not member.env.keys() & {"NCCL_IB_GID_INDEX", "NCCL_MNNVL_ENABLE"}


def test_one_rail_takes_the_gpu_beside_it_and_the_users_environment_wins():
    member = step(rail="r3", roce=True, expect=expect_of(load={"nccl_env": {"NCCL_DEBUG": "TRACE"}})).members[0]
    assert (member.gpus, member.env["CUDA_VISIBLE_DEVICES"], member.address) == ([0], "3", "198.19.3.1")
    names = ("IB_HCA", "IB_GID_INDEX", "SOCKET_IFNAME", "MNNVL_ENABLE", "DEBUG")
    assert [member.env[f"NCCL_{name}"] for name in names] == ["=mlx5_3:1", "3", "=eth3", "0", "TRACE"]


def test_the_size_stays_within_shared_memory():
    assert (step().size_bytes, step(rail="r0").size_bytes, step(max_mib=100).size_bytes) == (2**32, 2**30, 100 * 2**20)


@given(st.integers(3, 30), st.integers(3, 8), st.integers(0, 3))
def test_groups_take_in_every_host_and_never_overlap_in_a_round(count, size, iteration):
    rounds = groups_of(names(count), size := min(size, count), iteration)
    assert {host for groups in rounds for group in groups for host in group} == set(names(count))
    for groups in rounds:
        assert len({host for group in groups for host in group}) == size * len(groups)


def sizes(session, host):
    return Counter((len(t.hosts), t.setup["rail"]) for t in session.trials if host in t.hosts)


def test_a_healthy_fleet_runs_each_size_in_total_and_rail_by_rail():
    session, found = run_collectives(16, lambda hosts, rail: 95)
    assert verdicts(found) == {}
    assert sizes(session, "n05") == {(size, rail): 3 for size in (2, 4, 8, 16) for rail in (ALL_RAILS, "r0", "r1")}
    assert {m.peer for m in found["n05"].measurements if m.details["group_size"] == 16} == {"n[01-16]"}


@pytest.mark.parametrize(
    ("options", "runs"),
    [({"nightly": True}, {(2, ALL_RAILS): 1}), ({"operation": "all_gather"}, {(2, ALL_RAILS): 3, (4, ALL_RAILS): 3})],
)
def test_a_nightly_run_has_only_pairs_and_all_gather_no_single_rails(options, runs):
    assert sizes(run_collectives(4, lambda hosts, rail: 95, **options)[0], "n01") == runs


def test_between_trays_nvlink_is_off_and_groups_take_a_tray_from_each_rack():
    assert {member.env["NCCL_MNNVL_ENABLE"] for member in step(rack="a", gpus=4, rails=4).members} == {"0"}
    session, _ = run_collectives(16, lambda hosts, rail: 95, rack_of=lambda host: f"rack {(int(host[1:]) - 1) // 4}")
    assert ("n01", "n05", "n09", "n13") in {trial.hosts for trial in session.trials}


def test_the_floor_of_alltoall_is_one_gpus_share_of_the_ports_and_only_warns():
    floor = step(operation="alltoall").floor
    assert (floor.value, floor.only_warns) == (pytest.approx(0.6 * 50 * 15 / 8), True)


def test_a_slow_rail_is_named_once_and_its_host_joins_no_group():
    session, found = run_collectives(8, lambda hosts, rail: 10 if "n03" in hosts and rail != "r0" else 95)
    assert verdicts(found) == {"n03": ["fail mlx5_1"]}
    assert max(size for size, _ in sizes(session, "n03")) == 2


def test_a_host_that_is_slow_only_in_total_is_named_so():
    _, found = run_collectives(4, lambda hosts, rail: 10 if "n03" in hosts and rail == ALL_RAILS else 95)
    assert verdicts(found) == {"n03": ["fail all rails"]}


def test_a_host_that_never_arrives_is_not_waited_for_on_each_rail():
    absent = Symptom.of("It never arrived", host="n03")
    session, found = run_collectives(5, lambda hosts, rail: absent if "n03" in hosts else 95)
    assert verdicts(found) == {"n03": ["fail all rails"]}
    assert sizes(session, "n03") == {(2, ALL_RAILS): 1}


@pytest.mark.parametrize(
    ("result", "severities", "words", "remedy"),
    [
        (10, "fail fail", "in a group of 4 (n[01-04]), whose hosts pass in pairs", "between the switches"),
        (
            Symptom.of("It hung", remedy="Look.", host="n01"),
            "fail unknown",
            "It hung on all rails in a group of 4",
            "Look.",
        ),
        (Symptom.of("No launcher", remedy="Get one.", severity=Status.UNKNOWN), "unknown unknown", "of 4", "Get one."),
    ],
)
def test_a_group_of_hosts_that_are_good_in_pairs(result, severities, words, remedy):
    def seen(hosts, rail):
        return result if len(hosts) == 4 and rail == ALL_RAILS else 95

    session, found = run_collectives(4, seen, group_iterations=1)
    [first], [second] = found["n01"].items, found["n02"].items
    assert f"{first.severity} {second.severity}" == severities
    assert words in first.message and remedy in first.remedy
    assert sizes(session, "n01")[4, ALL_RAILS] == 2


def test_a_fault_in_pairs_is_not_mixed_up_with_an_unrelated_group():
    _, found = run_collectives(5, lambda hosts, rail: 10 if hosts == {"n01", "n03"} and rail == "r0" else 95)
    assert verdicts(found) == {"n01": ["fail mlx5_0"], "n03": ["fail mlx5_0"]}


def test_one_slow_group_is_cleared_by_the_next():
    results = iter([10])
    _, found = run_collectives(4, lambda hosts, rail: next(results, 95) if len(hosts) == 4 else 95)
    assert verdicts(found) == {}


def test_ranks_get_only_the_gpus_that_cuda_has_and_no_floor_of_a_full_host():
    nodes = {host: replace(node(host), gpus={1: "GPU-b", 3: "GPU-d"}, has_all_gpus=False) for host in names(2)}
    steps = [
        step_among(nodes, "all_reduce", rail, expect_of("hgx-h100"), BUS_BANDWIDTH) for rail in (ALL_RAILS, "r3", "r0")
    ]
    assert [(s.members[0].gpus, s.members[0].env["CUDA_VISIBLE_DEVICES"], s.floor) for s in steps] == [
        ([0, 1], "GPU-b,GPU-d", None),
        ([0], "GPU-d", None),
        ([0], "GPU-b", None),
    ]


def test_the_gpus_of_a_collective_are_those_that_the_login_sees_without_mig():
    view = gpu_hosts.view_of(gpu_hosts.host(gpus=3))
    bus, gpus = view.get("bus_gpus"), view.get("gpus")
    assert collective_gpus(bus, gpus) == {0: "0", 1: "1", 2: "2"}
    assert collective_gpus(bus, gpus[1:]) == {1: "0", 2: "1"}
    assert collective_gpus(bus, [replace(gpus[0], mig=True), *gpus[1:]]) == {1: gpus[1].uuid, 2: gpus[2].uuid}
    with pytest.raises(Unsupported, match="MIG"):
        collective_gpus(bus, [replace(gpu, mig=True) for gpu in gpus])
