"""What a host owes: a part that is missing or cannot be tested is never "not applicable"."""

import json

import pytest

from seatrial.checks import Fleet, judge
from seatrial.checks.expectations import KEYS, Mode
from seatrial.core.model import Target, Waiver
from seatrial.core.structs import replace
from seatrial.fixtures.host.accelerators import other_accelerators
from seatrial.parsers.sysfs.pci import PciDevice
from seatrial.run.catalogue import built_in_checks
from seatrial.run.folder import RunFolder
from seatrial.suites.rules.obligations import CONTRACT_KEYS
from tests.helpers import running
from tests.helpers.made_up import seatrial
from tests.lab import Lab, Machine, fleet
from tests.lab.parts.accelerators import with_efa, without_gpus

HOST_CHECKS = [check for check in built_in_checks().values() if not check.loads]


@pytest.fixture(scope="module")
def evidence():
    """One real visit to each kind of host."""
    machines = [
        Machine("hgx", 1, rails=1),
        without_gpus(Machine("no-tray", 2, rails=1)),
        Machine("pcie", 3, "pcie"),
        without_gpus(Machine("no-cards", 4, "pcie")),
        without_gpus(Machine("gb200", 7, "gb200", rails=1)),
        Machine("cpu", 5, "cpu"),
        Machine("amd", 6, "cpu").plant("amd_accelerators"),
    ]
    with Lab(machines) as lab:
        folder = RunFolder(lab.run("--sudo").folder)
        return {machine.name: folder.evidence(machine.name) for machine in machines}


def results(evidence, host, *peers, acceptance=False, **target):
    targets = [Target(host, **target), *map(Target, peers)]
    view = Fleet(targets, evidence.get, HOST_CHECKS, mode=Mode(acceptance=acceptance), today="2026-01-01").view(host)
    return {check.id: judge(check, view) for check in HOST_CHECKS}


def complaints(found):
    return {check: r.status for check, r in found.items() if r.status not in ("pass", "skip") and not r.blocked_by}


def test_nvswitches_mean_a_gpu_board(evidence):
    found = results(evidence, "no-tray")
    assert complaints(found)["gpu.count"] == "fail"
    assert "it has 4 NVSwitches" in found["gpu.count"].message
    assert (found["gpu.ecc"].status, found["gpu.ecc"].blocked_by) == ("unknown", "gpu.count")


def test_a_gb200_tray_is_known_by_its_name(evidence):
    assert complaints(results(evidence, "gb200"))["gpu.count"] == "fail"


def test_peers_of_the_same_model_show_that_gpus_are_missing(evidence):
    assert complaints(results(evidence, "no-cards")) == {}
    assert complaints(results(evidence, "cpu", "pcie", "hgx")) == {}
    found = results(evidence, "no-cards", "pcie")
    assert complaints(found) == {"gpu.count": "unknown"}
    assert "1 of the 2 hosts of this model have 4" in found["gpu.count"].message


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, {}),
        ({"acceptance": True}, {"gpu.count": "unknown"}),
        ({"acceptance": True, "expect": {"gpu.count": 0}}, {}),
        ({"expect": {"gpu.driver": ["590"]}}, {"gpu.count": "unknown"}),
        ({"expect": {"gpu.driver": ["590"], "gpu.cuda": ["13"], "gpu.count": 0}, "acceptance": True}, {}),
        ({"expect": {"rdma.rate_gbit_s": 400}}, {"rdma.count": "unknown"}),
        ({"expect": {"rdma.rate_gbit_s": 400, "rdma.count": 0}}, {}),
    ],
)
def test_a_machine_that_never_had_a_gpu(evidence, options, expected):
    assert complaints(results(evidence, "cpu", **options)) == expected


def test_other_vendors_accelerators_are_untested_until_that_is_waived(evidence):
    for options in ({}, {"expect": {"gpu.count": 0}}, {"acceptance": True}):
        found = results(evidence, "amd", **options)
        assert complaints(found) == {"gpu.vendor": "unknown"}
        assert found["gpu.ecc"].blocked_by == "gpu.vendor"
    waived = results(evidence, "amd", acceptance=True, waivers=(Waiver("gpu.vendor", "tested with RVS"),))
    assert {result.status for result in waived.values()} == {"pass", "skip"}
    assert waived["gpu.ecc"].reason == "waived"


@pytest.mark.parametrize(
    ("devices", "count"),
    [
        ("1002:740f/0380", 1),
        ("1da3:1020/1200 1da3:1020/1200", 2),
        ("1d0f:7364/0880", 1),
        ("1ae0:0063/ff00", 1),
        ("8086:0bd5/0380", 1),
        ("abcd:0001/1200", 1),
        ("1002:744c/0300 1002:744c/0300", 2),
        ("1a03:2000/0300 102b:0536/0300 102b:0538/0380 1d0f:1111/0300 1d0f:efa1/0200 1ae0:0042/0200", 0),
        ("1414:008e/0302 1002:164e/0300 8086:4940/0b40 8086:0b25/0880 10de:2330/0302", 0),
        ("8086:7d1d/1200@0000:00:0b.0 8086:4680/0380@0000:00:02.0", 0),
    ],
)
def test_accelerators_are_told_from_displays_and_offload_engines(devices, count):
    bus = []
    for number, word in enumerate(devices.split()):
        ids, _, address = word.partition("@")
        bus.append(PciDevice(address or f"0000:{number + 1:02x}:00.0", ids[:9], int(ids[10:], 16), None, 0, 0))
    assert sum(map(len, other_accelerators(bus).values())) == count


def test_a_value_of_the_contract_that_cannot_be_verified(evidence):
    contract = {"expect": {"gpu.count": 0, "rdma.ofed": ["24.10"], "rdma.count": 0, "fabric.mtu": 9000}}
    assert complaints(results(evidence, "cpu", acceptance=True, **contract)) == {}
    found = results(evidence, "pcie", expect={"nvlink.speed_gbyte_s": 25})["nvlink.speed"]
    assert (found.reason, "the inventory sets nvlink.speed_gbyte_s" in found.detail) == ("unsupported", True)
    strictly = results(evidence, "pcie", acceptance=True, expect={"nvlink.speed_gbyte_s": 25})
    assert complaints(strictly) == {"nvlink.speed": "unknown"}


def test_the_contract_names_real_checks_and_keys():
    assert CONTRACT_KEYS.keys() <= built_in_checks().keys()
    assert {key for keys in CONTRACT_KEYS.values() for key in keys} <= KEYS.keys()


def test_a_tool_that_only_this_host_lacks_keeps_it_from_acceptance(evidence):
    probes = evidence["hgx"].probes
    bare = {
        name: replace(probe, stdout="", not_run="tool") if probe.tool == "ipmitool" else probe
        for name, probe in probes.items()
    }
    hosts = {"hgx": evidence["hgx"], "bare": replace(evidence["hgx"], probes=bare)}
    assert results(hosts, "bare", acceptance=True)["system.bmc_sensors"].reason == "needs_tool"
    assert results(hosts, "bare", "hgx")["system.bmc_sensors"].reason == "needs_tool"
    assert results(hosts, "bare", "hgx", acceptance=True)["system.bmc_sensors"].status == "unknown"


def test_gpus_that_were_there_last_night_are_owed_every_night_after(tmp_path):
    def night(machine, *options):
        with Lab([machine], tmp_path) as lab:
            return lab.seatrial("run", "-k", "gpu.count or storage.space", *options)

    history = ("--history", "history.sqlite")
    assert night(Machine("box", 1, "pcie"), *history).returncode == 0
    for options in ((), (), ("-o", "elsewhere", *history)):
        done = night(without_gpus(Machine("box", 1, "pcie")), *options)
        assert (done.returncode, "an earlier run" in done.stdout) == (1, True)
    assert night(Machine("box", 1, "cpu")).returncode == 0


def test_gpu_hosts_owe_a_collective_on_any_network():
    machines = [*map(with_efa, fleet(2)), Machine("plain1", 3, "pcie", rails=0), Machine("head", 4, "cpu")]
    with Lab(machines) as lab:
        run = lab.run("-m", "fabric or host", "-k", "fabric. or storage.space", "--min-coverage", "100")
        alone = lab.run("-m", "fabric or host", "-k", "fabric. or storage.space", hosts="plain1,head")
    assert run.health == {"node01": "UNKNOWN", "node02": "UNKNOWN", "plain1": "UNKNOWN", "head": "OK"}
    assert run.complaints("plain1") == {"fabric.nccl_all_reduce": "unknown"}
    assert run.results["node01", "fabric.ib_write_bw"]["status"] == "unknown"
    assert (run.done.returncode, "Coverage is 100%" in run.done.stdout) == (1, False)
    assert alone.done.returncode == 0


def test_a_host_with_no_gpu_gets_no_certificate(tmp_path):
    with Lab([Machine("head", 1, "cpu")], tmp_path) as lab:
        refused = lab.run("-m", "acceptance", "--sudo")
        agreed = lab.run("-m", "acceptance", "--sudo", "--expect", "gpu.count=0")
        under_pytest = running.run(
            *lab.controller,
            *running.PYTEST,
            "-m",
            "acceptance",
            "-k",
            "gpu.ecc",
            *lab.reach(),
            "--output",
            tmp_path / "pytest",
            "-p",
            "no:cacheprovider",
            cwd=running.CHECKOUT,
        )
    assert (refused.done.returncode, agreed.done.returncode, under_pytest.returncode) == (3, 0, 1)
    for run, state in ((refused, "outstanding"), (agreed, "accepted")):
        assert ("Acceptance certificate" in (run.folder / "report.html").read_text()) == (state == "accepted")
        assert json.loads(seatrial("report", "--campaign", run.folder, "--format", "json").stdout)["state"] == state
