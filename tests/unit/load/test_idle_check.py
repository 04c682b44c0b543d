"""A host is loaded only on evidence that it is idle, or that it has no GPU."""

from types import SimpleNamespace

import pytest

from seatrial.core.model import Evidence, HostEvidence
from seatrial.core.structs import replace
from seatrial.load import idle_check
from tests.helpers.gpu_hosts import host, host_of
from tests.helpers.hosts import views_of
from tests.lab.machine import PciFunction

NO_TOOL = Evidence(not_run="tool", tool="nvidia-smi")
NO_SMI = {"gpu_job_listing": NO_TOOL, "gpu_query": NO_TOOL}
NO_NODES = {"gpu_access_listing": "end\n"}
JOB = "4711, python3\n"
CONTAINER = "usable /dev/nvidia0\ncontainer\nend\n"


def with_driver(driver, count=8):
    machine = host()
    for function in machine.gpus[:count]:
        function.driver = driver
    return machine


def with_amd(driver):
    machine = host(gpus=0)
    machine.other_pci.append(PciFunction("0000:c1:00.0", "1002:74a1", 0x120000, driver))
    return machine


def node(machine, **probes):
    """A probe given as None was not collected."""
    found = host_of(machine, **{"gpu_job_listing": "", "slurm_listing": "no slurmd\n"} | probes)
    return replace(found, probes={name: each for name, each in found.probes.items() if each is not None})


def why(machine, **probes):
    return idle_check.why_not_idle(views_of(node(machine, **probes))[0])


@pytest.mark.parametrize(
    ("machine", "probes"),
    [
        (host(), {}),
        (host(), {"gpu_job_listing": "No running processes found\n"}),
        (host(), {"gpu_job_listing": "812, /usr/lib/xorg/Xorg\n"}),
        (host(), {"gpu_query": "garbled"}),
        (host(), {"gpu_access_listing": CONTAINER}),
        (host(used=40000), {}),
        (host(gpus=0), NO_SMI | NO_NODES),
        (host(gpus=0), NO_SMI | NO_NODES | {"gpu_job_listing": Evidence("No devices were found", returncode=6)}),
        (with_driver(None), NO_SMI | NO_NODES),
        (with_amd(None), NO_SMI | NO_NODES),
    ],
)
def test_a_host_that_is_idle_or_has_no_gpu_may_be_loaded(machine, probes):
    assert why(machine, **probes) is None


@pytest.mark.parametrize(
    ("machine", "probes", "message"),
    [
        (host(), NO_SMI, "not on the PATH"),
        (host(), NO_SMI | NO_NODES, "not on the PATH"),
        (host(gpus=0), NO_SMI | {"gpu_access_listing": CONTAINER}, "not on the PATH"),
        (host(gpus=0), NO_SMI | NO_NODES | {"pci_listing": None}, "not on the PATH"),
        (host(gpus=0), NO_SMI | {"gpu_access_listing": "cut off"}, "not on the PATH"),
        (host(), {"pci_listing": None}, "could not be listed"),
        (host(), {"gpu_job_listing": None}, "not collected"),
        (host(), {"gpu_job_listing": Evidence(returncode=9)}, "exited with 9"),
        (host(), {"gpu_job_listing": Evidence(cut_off="timed out")}, "timed out"),
        (host(), {"gpu_job_listing": "Unable to determine the device handle for GPU1: Unknown Error\n"}, "a list of"),
        (host(), {"gpu_job_listing": "[Not Supported]\n"}, "a list of"),
        (host(), {"gpu_job_listing": "[Unknown Error], [Unknown Error]\n"}, "a list of"),
        (with_amd("amdgpu"), NO_SMI | NO_NODES, "accelerators are idle: AMD"),
        (with_driver("vfio-pci", 1), {}, "bound to vfio-pci"),
        (host(), {"gpu_access_listing": CONTAINER, "gpu_query": "garbled"}, "hidden from this login"),
        (host(), {"slurm_listing": None}, "not collected"),
        (host(), {"slurm_listing": ""}, "did not print the node state"),
        (host(), {"slurm_listing": Evidence(not_run="root")}, "needs root"),
        (host(), {"slurm_listing": Evidence("", "scontrol: not found", 127)}, "Slurm is not responding"),
    ],
)
def test_a_host_that_may_be_busy_is_unknown(machine, probes, message):
    refusal = why(machine, **probes)
    assert refusal.reason is None
    assert message in refusal.message + refusal.evidence


@pytest.mark.parametrize("access", [CONTAINER, "usable /dev/nvidia0\ndenied /dev/nvidia1\nend\n"])
def test_gpus_that_are_kept_from_this_login_may_have_jobs(access):
    only_one = host_of(host(gpus=1)).probes["gpu_query"]
    assert "0000:33:00.0 is hidden" in why(host(), gpu_query=only_one, gpu_access_listing=access).evidence
    assert why(host(), gpu_query=only_one) is None, "on the host itself, the driver has lost the others"


@pytest.mark.parametrize("row", ["4711, [Not Found]", "[N/A], python3", "812, Xorg\n[N/A], [N/A]\n4711, python3"])
def test_a_job_whose_id_or_name_is_hidden_is_a_job(row):
    assert why(host(), gpu_job_listing=row).reason == "busy"


def test_a_job_in_another_container_shows_by_its_memory():
    assert why(host(used=40000), gpu_access_listing=CONTAINER).reason == "busy"


NOT_OURS = {"slurm_listing": "ours 7\nNodeName=node State=ALLOCATED\nJobId=8 User=eve\n"}


@pytest.mark.parametrize(
    ("answers", "message"),
    [
        ([{"gpu_job_listing": JOB}] * 3 + [{}], None),
        ([None, {}], None),
        ([{"gpu_job_listing": JOB}] * 10, "a job is using its GPUs"),
        ([NOT_OURS] * 10, "another Slurm job is running on the node"),
        ([NO_SMI], "cannot tell whether its GPUs are idle: nvidia-smi is not on the PATH"),
        ([None, None], "dropped the connection"),
    ],
)
def test_a_host_that_was_idle_is_asked_again(monkeypatch, answers, message):
    """An answer of None is a dropped connection."""
    monkeypatch.setattr(idle_check, "_PAUSE_SECONDS", 0)
    left = [
        HostEvidence(error="dropped the connection") if a is None else node(host(), **a).evidence() for a in answers
    ]
    session = SimpleNamespace(fleet=views_of(node(host()))[0].fleet, collect=lambda name, probes: left.pop(0))
    refusal = idle_check.why_not_idle_now(session, "node")
    assert (refusal and refusal.message, left) == (message, [])
