"""The `mtu` fix: which ends it changes, and when it changes none."""

import json

import pytest

from seatrial.core.errors import UsageError
from seatrial.core.structs import replace
from seatrial.tools.fixes.change import apply, prepare, prepare_undo, undo
from seatrial.tools.fixes.host import HostSnapshot
from tests.helpers import needs
from tests.helpers.fixing import HALVES, change_id, cut_off, quick_lab, snapshots, sparks, survey_of
from tests.lab.parts.netplan import VENDOR, Netplan


@pytest.fixture(autouse=True)
def _real_tools():
    needs.need_programs("netplan", "ping", "flock")


def test_mtu_changes_both_ends_or_neither():
    machines = sparks(mtu=1500)
    machines[1].nics[1].switch_mtu = 1500
    with quick_lab(machines) as lab:
        before = snapshots(lab)

        def refusals(hosts):
            change = prepare(survey_of(lab, "mtu", hosts))
            assert change.active_hosts == []
            return str(change.refusals)

        assert "name both ends" in refusals("spark01")
        assert "connection refused" in refusals("spark01,spark02:2")
        # The switch is on the fabric too, so the second host can be reached through it.
        lab.on_switch("ip addr add 198.19.0.254/24 dev rail0")
        assert f"{HALVES[0]} does not carry our SSH connection" in refusals(f"spark01,{over_the_fabric(lab)}")
        assert "198.19.0.254" in refusals(None)
        lab.on_switch("ip addr flush dev rail0")
        lab.shell("spark02", f"ip neigh flush dev {HALVES[0]}")

        done = lab.seatrial("fix", "mtu", "--sudo", "--apply", "--yes")
        assert done.returncode == 1
        assert f"FAILED: Ping spark02 with 8972 bytes from {HALVES[1]}" in done.stdout
        assert "reversed on every host" in done.stdout
        assert snapshots(lab) == before
        with pytest.raises(UsageError, match="also applied to spark02"):
            prepare_undo(survey_of(lab, "mtu", "spark01"), change_id(done))


def over_the_fabric(lab):
    with lab.access.known_hosts.open("a") as known:
        known.write("198.19.0.2 " + (lab.folder / "host_key.pub").read_text())
    return "198.19.0.2"


def test_mtu_follows_the_jumbo_end_and_keeps_an_earlier_overlay():
    machines = sparks(mtu=1500)
    machines[0].nics[0].mtu = 4200
    theirs = "/etc/netplan/99-zz-cx7-mtu.yaml"
    machines[1].state(Netplan).files[theirs] = "network: {ethernets: {cx7-0: {mtu: 1500}}}"
    with quick_lab(machines) as lab:
        change = prepare(survey_of(lab, "mtu"))
        apply(change)
        assert change.refusals == {}
        mtus = " ".join(f"/sys/class/net/{half}/mtu" for half in HALVES)
        assert [lab.shell(host, f"cat {mtus}").stdout.split() for host in lab.machines] == [["4200", "9000"]] * 2
        assert "1500" in lab.shell("spark02", f"cat {theirs}").stdout


def test_mtu_refuses_where_it_cannot_save_the_mtu_of_that_interface_alone():
    machines = undefined, shared, bare, other_tool, sound = sparks(5, mtu=1500)
    undefined.state(Netplan).files[VENDOR] = "network: {version: 2}"
    shared.state(Netplan).files[VENDOR] = json.dumps({"network": {"ethernets": {"cx7": {"match": {"name": "en*"}}}}})
    bare.nics[1].address = None
    other_tool.state(Netplan).in_use = False
    with quick_lab(machines) as lab:
        survey = survey_of(lab, "mtu")
        change = prepare(survey)
        reasons = ["netplan does not set up", "'cx7' covers", f"no address on {HALVES[1]}", "no netplan file"]
        for machine, reason in zip(machines, reasons, strict=False):
            assert reason in str(change.refusals[machine.name])
        assert (change.active_hosts, sound.name in change.refusals) == ([], False)
        conflicting = [replace(t, expect={"fabric.mtu": 9000 + n}) for n, t in enumerate(survey.targets[3:])]
        assert "different MTUs" in str(prepare(HostSnapshot(survey.fix, conflicting, survey.connections)).refusals)


def test_when_one_end_is_lost_the_other_goes_back():
    machines = sparks(mtu=1500)
    for machine in machines:
        machine.nics[1].network = machine.nics[0].network
    with quick_lab(machines) as lab:
        # Both halves of a real port share one wire, so each learns neighbours of the other's subnet too.
        lab.shell("spark01", "ping -c 1 -w 5 198.19.1.2")
        assert "198.19.1.1" in lab.shell("spark02", f"ip neigh show dev {HALVES[0]}").stdout
        before = snapshots(lab)
        change = prepare(cut_off(survey_of(lab, "mtu"), {"spark02": "done 2"}))
        apply(change)
        assert (list(change.refusals), list(change.confirmed)) == (["spark02"], ["spark01"])
        assert [host for host, now in snapshots(lab).items() if now != before[host]] == ["spark02"]
        with pytest.raises(UsageError, match=f"partly undone; finish that first: seatrial fix --undo {change.id}"):
            prepare(survey_of(lab, "mtu"))
        undo(prepare_undo(survey_of(lab, "mtu", run_checks=False), change.id))
        assert snapshots(lab) == before


def test_a_ring_of_three_is_repaired_cable_by_cable_and_then_healthy():
    machines = sparks(3, mtu=1500)
    for place, machine in enumerate(machines):
        for index, nic in enumerate(machine.nics):
            subnet = 2 * ((place + index // 2) % 3) + index % 2
            nic.network, nic.address = f"rail{subnet}", f"198.19.{subnet}.{machine.number}/24"
    with quick_lab(machines) as lab:
        done = lab.seatrial("fix", "mtu", "--sudo", "--apply", "--yes")
        assert (done.returncode, done.stdout.count("Then: Ping")) == (0, 12), done.stdout
        outcome = lab.run("-m", "nightly", "-k", "net or rdma.port_state or fabric.ping")
        assert set(outcome.health.values()) == {"OK"}, outcome.done.stdout
        assert {outcome.results[host, "fabric.ping"]["status"] for host in lab.machines} == {"pass"}
        assert "-x NCCL_IB_SUBNET_AWARE_ROUTING=1" in lab.seatrial("nccl-env", "--format", "mpirun").stdout
