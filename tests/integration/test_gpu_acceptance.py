"""Acceptance under pytest, over real SSH, on hosts whose nvidia-smi is NVIDIA's own in three driver versions."""

from xml.etree import ElementTree

import pytest

from seatrial.core.structs import replace
from tests.helpers import running
from tests.lab import Lab, Machine
from tests.lab.machine import all_faults
from tests.lab.parts.gpu import Gpus

#: By driver, the platform and each host's fault.
GROUPS = {
    "470.256.02": ("hgx-a100", {"old1": None, "old2": "nvlink_crc_errors"}),
    "535.261.03": ("hgx-h100", {"mid1": None, "mid2": "corrupt_inforom", "mid3": "nvlinks_down"}),
    "550.163.01": ("hgx-h100", {"new1": None, "new2": "faults_behind_a_lost_gpu", "new3": "unreadable_remapped_rows"}),
}
PLANTED = {host: fault for _, faults in GROUPS.values() for host, fault in faults.items()}


@pytest.fixture(scope="module")
def lab():
    machines = []
    for driver, (platform, faults) in GROUPS.items():
        for name, fault in faults.items():
            machines.append(machine := Machine(name, len(machines) + 1, platform, rails=2))
            machine.state(Gpus).driver = driver
            # Hosts of one product are peers, and would be warned of their different drivers.
            machine.platform = replace(machine.platform, product=f"Server {driver[:3]}")
            machine.plant(*filter(None, [fault]))
    with Lab(machines) as lab:
        assert running.seatrial("init", lab.work / "site").returncode == 0
        (lab.work / "site/seatrial.yaml").unlink()
        yield lab


@pytest.fixture(scope="module")
def accepted(lab):
    reports = ("--ndjson", lab.work / "out.ndjson", "--junitxml", lab.work / "out.xml")
    selection = ("-m", "acceptance", "-k", "not (stress. or fabric.)", "--sudo")
    done = running.run(*lab.controller, *running.PYTEST, *lab.reach(), *selection, *reports, cwd=lab.work / "site")
    return running.Outcome(done, lab.work / "out.ndjson")


def test_the_hosts_run_nvidias_own_program(lab):
    for driver, (_, faults) in GROUPS.items():
        host = next(iter(faults))
        # The help text, with its version, is compiled into the program.
        assert f"NVIDIA System Management Interface -- v{driver[:3]}." in lab.shell(host, "nvidia-smi -h").stdout


def test_exactly_the_planted_faults_are_named(accepted):
    expected = {host: dict(all_faults()[fault].caught_by) if fault else {} for host, fault in PLANTED.items()}
    assert {host: accepted.complaints(host) for host in PLANTED} == expected
    assert accepted.health == dict.fromkeys(["old1", "mid1", "new1"], "OK") | {
        "old2": "UNHEALTHY",
        "mid2": "UNHEALTHY",
        "mid3": "CRITICAL",
        "new2": "CRITICAL",
        "new3": "UNKNOWN",
    }
    assert "Expected 0 ECC errors, but found 3 on GPU 5" in accepted.done.stdout
    assert accepted.done.returncode == 1


def test_junit_fails_the_same_checks(lab, accepted):
    cases = ElementTree.parse(lab.work / "out.xml").iter("testcase")
    failed = {case.get("name") for case in cases if case.find("failure") is not None}
    assert failed == {"nvlink.state[mid3]", "gpu.lost[new2]", "gpu.ecc[new2]", "nvlink.state[new2]"}
    assert running.valid_records(accepted.records_file)[-1]["complete"]
