"""Each data-centre platform over real SSH: a healthy fleet is accepted, and faults are blamed on the right part."""

import json

import pytest

from tests.helpers import needs
from tests.lab import Lab
from tests.lab.on_premises import RACK_GBYTE_S, RATES, healthy_fleet
from tests.lab.parts.fabric import Wire
from tests.lab.parts.gpu import TRAY_PLATFORMS

SHORT = {"stress_seconds": 1, "bandwidth_loops": 2, "link_seconds": 1, "group_iterations": 1, "training_steps": 6}
TRAYS, REDUCE, WRITE = "fabric.nvlink_trays", "fabric.nccl_all_reduce", "fabric.ib_write_bw"
ONE_RAIL = ("-m", "fabric", "-k", WRITE, "--expect", "rdma.ports=mlx5_0")
each_platform = pytest.mark.parametrize("platform", RATES)


def configure(lab):
    """The lab's TCP is as fast as this machine's CPU, and it has only some trays of a rack."""
    needs.need_programs("mpirun", "iperf3")
    expect = {"fabric.tcp_gbit_s": 0.001}
    if next(iter(lab.machines.values())).platform_name in TRAY_PLATFORMS:
        expect["nvlink.trays"] = len(lab.machines)
    cluster = {"hosts": ",".join(lab.machines), "expect": expect, "load": SHORT}
    (lab.work / "seatrial.yaml").write_text(json.dumps({"clusters": {"lab": cluster}}))


def complaints(outcome):
    return {host: found for host in outcome.health if (found := outcome.complaints(host))}


def change(lab, *hosts, **fields):
    for host in hosts:
        wire = lab.machines[host].state(Wire)
        vars(wire).update(fields)
        wire.update(lab)


@each_platform
def test_a_healthy_fleet_is_accepted_with_no_warning(platform):
    needs.need_module("torch")
    with Lab(healthy_fleet(platform, 2)) as lab:
        configure(lab)
        outcome = lab.run("-m", "acceptance", "--sudo")
    assert (complaints(outcome), outcome.done.returncode) == ({}, 0), outcome.done.stdout
    assert set(outcome.health.values()) == {"OK"}
    owed = ("stress.gpu_speed", "stress.host_bandwidth", WRITE, REDUCE, "fabric.nccl_all_gather")
    assert [outcome.results["node02", check]["status"] for check in owed] == ["pass"] * len(owed)


@each_platform
def test_faults_of_the_network_are_blamed_on_their_part(platform):
    machines = healthy_fleet(platform, 4)
    lost = machines[3].nics.pop()
    with Lab(machines) as lab:
        configure(lab)
        missing = lab.run("--sudo", "-k", "rdma.")
        assert complaints(missing) == {"node04": {"rdma.count": "fail"}}, missing.done.stdout
        assert (lost.pci.address if machines[3].nics else "but found 0") in missing.said("node04", "rdma.count")

        # The lab's perftest has no CUDA, and from host memory no port is held to more than 400 Gb/s.
        half = {"mlx5_0": 0.49 * min(lost.rate_gbit_s, 400)}
        change(lab, "node02", gbit_s=half)
        one = lab.run(*ONE_RAIL, hosts="node[01-03]")
        assert complaints(one) == {"node02": {WRITE: "fail"}}, one.done.stdout
        assert [finding["component"] for finding in one.results["node02", WRITE]["findings"]] == ["mlx5_0"]

        change(lab, *lab.machines, gbit_s=half)
        every = lab.run(*ONE_RAIL, hosts="node[01-03]")
        assert list(complaints(every).values()) == [{WRITE: "fail"}] * 3, every.done.stdout
        assert "suspect the rail's switches" in every.said("node01", WRITE)

        change(lab, *lab.machines, gbit_s={})
        change(lab, "node02", nccl="sockets")
        sockets = lab.run("-m", "nightly and fabric", "-k", REDUCE, hosts="node[01-03]")
        assert complaints(sockets) == {"node02": {REDUCE: "fail"}}, sockets.done.stdout
        assert "fell back to TCP" in sockets.said("node02", REDUCE)


def test_half_speed_rails_that_perftest_cannot_fill_from_host_memory_fail_the_collective():
    with Lab(healthy_fleet("hgx-b300", 2)) as lab:
        configure(lab)
        change(lab, *lab.machines, gbit_s={nic.rdma: 392 for nic in lab.machines["node01"].nics if nic.rdma})
        outcome = lab.run("-m", "fabric", "-k", f"{WRITE} or {REDUCE}")
    assert complaints(outcome) == {host: {REDUCE: "fail"} for host in ("node01", "node02")}, outcome.done.stdout


@pytest.mark.parametrize("platform", TRAY_PLATFORMS)
def test_a_rack_with_a_slow_gpu_is_accepted_after_a_re_test_among_its_own_trays(platform):
    with Lab(healthy_fleet(platform, 4)) as lab:
        configure(lab)
        change(lab, "node03", nvlink_gbyte_s=[RACK_GBYTE_S, RACK_GBYTE_S / 2, RACK_GBYTE_S, RACK_GBYTE_S])
        first = lab.run("-m", "acceptance", "-k", "fabric.nvlink_ or nvlink.", "--sudo")
        expected = {"node01": {"fabric.nvlink_rack": "unknown"}, "node03": {TRAYS: "fail"}}
        assert complaints(first) == expected, first.done.stdout
        assert [finding["component"] for finding in first.results["node03", TRAYS]["findings"]] == [
            "GPU 1 (0000:33:00.0)"
        ]
        change(lab, "node03", nvlink_gbyte_s=[RACK_GBYTE_S] * 4)
        again = lab.run("--retest", first.folder, "--sudo")
        assert (complaints(again), again.done.returncode) == ({}, 0), again.done.stdout
        assert "GB/s on 4 trays" in again.done.stdout
        assert [process for host in lab.machines for process in lab.processes(host)] == []
