"""The rules of the netplan and Docker checks, on what their probes print."""

import pytest

from seatrial.core.model import Evidence
from seatrial.core.structs import replace
from tests.helpers.hosts import Host, fixture_value, judge_host
from tests.helpers.needs import GOLDEN
from tests.helpers.networks import interface
from tests.lab.parts.netplan import STUB, STUB_UUID


class Gpu:
    is_nvidia_gpu = True


def verdict(check, probes, **given):
    result = judge_host(check, Host(probes, given))
    return f"{result} {result.suggested_remediation} fix={[finding.fix for finding in result.findings]}"


BAD_STUB = f"bad 612 612 {STUB}:1:1: Invalid YAML"


@pytest.mark.parametrize(
    ("lines", "status", "words"),
    [
        ([BAD_STUB, "connections other"], "fail", "fix=['netplan-stub']"),
        ([BAD_STUB, "connections"], "fail", "fix=['netplan-stub']"),
        ([BAD_STUB, f"connections {STUB_UUID}"], "fail", "depend on it. fix=[None]"),
        ([BAD_STUB], "fail", "depend on it. fix=[None]"),
        ([BAD_STUB, "invalid Error in network definition"], "fail", "Keep the file"),
        (["bad 9 0 /etc/netplan/50-x.yaml:2:1: Invalid YAML", "connections"], "fail", "from a backup"),
        (["invalid Error in network definition"], "fail", "merged configuration"),
        ([], "unknown", "named no file"),
    ],
)
def test_netplan_that_cannot_be_read(lines, status, words):
    said = verdict("net.netplan", {"netplan_survey": "\n".join([f"file {STUB}", *lines, "end unreadable"])})
    assert said.startswith(f"net.netplan: {status}") and words in said, said
    assert said.endswith(("fix=[None]", "fix=['netplan-stub']")), "one finding"


@pytest.mark.parametrize(
    ("definition", "changes", "words"),
    [
        ("cx0:\n      mtu: 9000", {}, "pass"),
        ("cx0:\n      mtu: 4200", {}, "warn: cx0 has MTU 9000 now, but netplan will leave it at 4200"),
        ("cx0: {}", {}, "fix=['mtu']"),
        ("cx0: {}", {"mtu": 1500}, "pass"),
        ("cx0:\n      mtu: 2044", {"is_ipoib": True}, "fix=[None]"),
        ("cx0: {}", {"is_ipoib": True}, "skip"),
        ("cx0: {}", {"master": "bond0"}, "skip"),
        ("cx0:\n      dhcp4: true", {}, "skip"),
        ("cx1: {}", {}, "skip"),
        ('a:\n      match:\n        name: "cx*"', {}, "at 1500"),
        ('a:\n      match:\n        macaddress: "02:0A"', {"mac": "02:0a"}, "at 1500"),
        ('cx0:\n      match:\n        macaddress: "02:0B"', {"mac": "02:0a"}, "skip"),
        ('a:\n      match:\n        macaddress: "02:0B"\n      set-name: "cx0"', {}, "at 1500"),
    ],
)
def test_the_mtu_after_a_reboot(definition, changes, words):
    config = "".join(f"config {line}\n" for line in f"  ethernets:\n    {definition}".splitlines())
    probes = {"netplan_survey": f"file /etc/netplan/a.yaml\n{config}end readable"}
    assert words in verdict("net.mtu_saved", probes, job_interfaces=[replace(interface("cx0"), **changes)])


def units(service, enabled="enabled", socket="inactive"):
    active, sub = service.split()
    return (
        f"Id=docker.service\nLoadState=loaded\nActiveState={active}\nSubState={sub}\nUnitFileState={enabled}\n\n"
        f"Id=docker.socket\nLoadState=loaded\nActiveState={socket}\n"
    )


INFO = "version=28.3.3\nstorage=overlay2\nroot=/raid/docker\nrunning=3\nruntimes=nvidia runc \n3f4e5d6c7b8a\n"
DENIED = Evidence("", "permission denied while trying to connect", 1)


@pytest.mark.parametrize(
    ("shown", "info", "words"),
    [
        (units("active running"), INFO, "pass"),
        (units("active running"), DENIED, "pass"),
        (units("active running"), Evidence(cut_off="timed out"), "unknown"),
        (units("activating start"), "", "unknown"),
        (units("activating auto-restart"), "", "fail"),
        (units("inactive dead"), "", "warn"),
        (units("inactive dead", enabled="disabled"), "", "skip"),
        (units("inactive dead", socket="active"), "", "skip"),
    ],
)
def test_the_docker_daemon(shown, info, words):
    probes = {"docker_units": shown, "docker_info": info, "docker_journal": ""}
    assert verdict("docker.daemon", probes).startswith(f"docker.daemon: {words}")


def test_readable_netplan_passes():
    assert verdict("net.netplan", {"netplan_survey": f"file {STUB}\nend readable"}).startswith("net.netplan: pass")


def test_a_corrupt_database_fails_and_names_its_fix():
    log = (GOLDEN / "docker-log/buildkit.txt").read_text()
    said = verdict("docker.buildkit", {"docker_units": units("failed failed"), "docker_journal": log})
    assert said.startswith("docker.buildkit: fail") and "fix=['docker-buildkit']" in said


def test_a_full_disk_is_not_taken_for_a_corrupt_database():
    log = (GOLDEN / "docker-log/buildkit-disk-full.txt").read_text()
    probes = {"docker_units": units("failed failed"), "docker_info": "", "docker_journal": log}
    assert verdict("docker.buildkit", probes).startswith("docker.buildkit: pass")
    assert "Free space on the disk" in verdict("docker.daemon", probes)


@pytest.mark.parametrize(
    ("gpus", "hook", "info", "status"),
    [
        ([Gpu], "", INFO, "pass"),
        ([Gpu], "/usr/bin/hook", DENIED, "pass"),
        ([Gpu], "", DENIED, "warn"),
        ([], "", "", "skip"),
    ],
)
def test_docker_with_gpus(gpus, hook, info, status):
    probes = {"docker_units": units("active running"), "docker_info": info, "container_toolkit_listing": hook}
    assert verdict("docker.gpu_runtime", probes, pci_devices=gpus).startswith(f"docker.gpu_runtime: {status}")


def test_the_docker_record_has_nulls_for_what_a_host_cannot_give():
    assert fixture_value("host_docker", Host({"docker_info": INFO})) == {
        "docker_version": "28.3.3",
        "docker_storage": "overlay2",
        "docker_root": "/raid/docker",
        "docker_nvidia_runtime": True,
        "docker_running": 3,
        "docker_sparkrun": 1,
    }
    assert set(fixture_value("host_docker", Host({"docker_info": DENIED})).values()) == {None}
