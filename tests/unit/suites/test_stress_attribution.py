"""An error under load is the hardware's only on a hardware sign: one that it names, or other GPUs without it."""

import json
import re
import subprocess

import pytest

from seatrial.checks.sources import SOURCES
from seatrial.parsers import dcgmi
from seatrial.parsers.cuda_errors import Cause, cause_of
from seatrial.run.inspection import inspect_text
from seatrial.suites.rules.stress.attribution import FIND_CRASH
from tests.helpers import gpu_hosts
from tests.helpers.gpu_hosts import host
from tests.helpers.stress_hosts import fault, findings_of, judged, stressed, timed
from tests.lab.parts.gpu import Gpus
from tests.lab.tree import Tool

ECC = "RuntimeError: CUDA error: uncorrectable ECC error encountered"
ILLEGAL = "AcceleratorError: CUDA error: an illegal memory access was encountered"
NEW = "RuntimeError: CUDA error: something that no version has printed yet"
SOFTWARE = [
    "RuntimeError: CUDA error: CUBLAS_STATUS_INVALID_VALUE when calling `cublasSgemm( handle, opa, opb, m, n, k)`",
    "RuntimeError: CUDA error: CUBLAS_STATUS_NOT_INITIALIZED when calling `cublasCreate(handle)`",
    "RuntimeError: CUDA error: peer mapping resources exhausted",
    "RuntimeError: Unexpected error from cudaGetDeviceCount(). Error 802: system not yet initialized",
    "RuntimeError: Unexpected error from cudaGetDeviceCount(). Error 804: forward compatibility was attempted",
    "DistBackendError: NCCL error in: x.cpp:77, Bootstrap : no socket interface found",
    "RuntimeError: CUDA error: the provided PTX was compiled with an unsupported toolchain.",
    "RuntimeError: CUDA error: MPS client failed to connect to the MPS control daemon or the MPS server",
    "OSError: libcublasLt.so.12: cannot open shared object file",
]


def blames_hardware(result):
    return any(re.search("replace|reseat|drain", finding.remedy, re.IGNORECASE) for finding in result.findings)


def errors(text, *numbers, doing="bf16"):
    return [fault(number, "error", doing, text=text) for number in numbers]


@pytest.mark.parametrize(
    ("cause", "spellings"),
    [
        (Cause.HARDWARE, ["CUDA_ERROR_ECC_UNCORRECTABLE", "cudaErrorNvlinkUncorrectable", "cudaErrorContained", ECC]),
        (Cause.FABRIC, ["CUDA_ERROR_SYSTEM_NOT_READY", "cudaErrorSystemNotReady", "Cuda failure 802"]),
        (Cause.NO_DEVICE, ["CUDA_ERROR_NO_DEVICE", "cudaErrorNoDevice", "NVML_ERROR: [Driver Not Loaded]"]),
        (Cause.EXECUTION, ["CUDA_ERROR_LAUNCH_FAILED", "cudaErrorIllegalAddress", "CUBLAS_STATUS_EXECUTION_FAILED"]),
        (Cause.SETUP, ["CUDA_ERROR_TOO_MANY_PEERS", "cudaErrorInsufficientDriver", "cudaErrorUnsupportedPtxVersion"]),
        (Cause.OUT_OF_MEMORY, ["CUDA_ERROR_OUT_OF_MEMORY", "CUBLAS_STATUS_ALLOC_FAILED"]),
        (Cause.OTHER, [NEW, "CUDA error: unknown error"]),
        (None, ["KeyError: 3"]),
    ],
)
def test_an_error_is_known_by_its_name_in_each_api(cause, spellings):
    assert {cause_of(text) for text in spellings} == {cause}


@pytest.mark.parametrize("text", SOFTWARE)
@pytest.mark.parametrize(("gpus", "failing"), [(1, [0]), (4, [1]), (4, range(4))])
def test_an_error_of_the_set_up_never_fails_a_gpu(text, gpus, failing):
    result = judged("gpu", stressed(host(gpus=gpus), *errors(text, *failing, doing="start")))
    assert (result.status, blames_hardware(result)) == ("unknown", False) and text in result.message


@pytest.mark.parametrize(
    ("gpus", "faults", "found", "hardware"),
    [
        (4, errors(ILLEGAL, 1), [("fail", "GPU 1")], True),
        (4, errors(NEW, 1, 2), [("fail", "GPU 1"), ("fail", "GPU 2")], True),
        (4, errors(ILLEGAL, *range(4)), [("unknown", "GPUs")], False),
        (4, errors(ILLEGAL, 0, 1) + errors(NEW, 2, 3), [("unknown", "GPUs")], False),
        (4, errors("OutOfMemoryError: CUDA out of memory", *range(4)), [("unknown", "GPUs")], False),
        (4, [fault(n, "hang", "start", text="no answer") for n in range(4)], [("unknown", "GPUs")], False),
        (4, errors(NEW, 0, 1, 2) + errors(ECC, 3), [("unknown", "GPU 0"), ("fail", "GPU 3")], True),
        (2, errors(ECC, 0, 1), [("fail", "GPU 0"), ("fail", "GPU 1")], True),
        (4, [fault(n, "repeat", count=9) for n in range(4)], [("unknown", "GPUs")], False),
        (4, [fault(n, k, count=9) for n in range(4) for k in ("exact", "checksum")], [("fail", "GPUs")], False),
        (4, [fault(1, "crash", text="exit code -11")], [("unknown", "GPU 1")], False),
        (
            4,
            [fault(n, "repeat", count=9) for n in range(3)] + [fault(3, "memory", "memory", count=1)],
            [("fail", f"GPU {n}") for n in range(4)],
            True,
        ),
        (1, errors(ECC, 0), [("fail", "GPU 0")], True),
        (1, errors(ILLEGAL, 0), [("fail", "GPU 0")], False),
        (1, errors(NEW, 0), [("unknown", "GPU 0")], False),
        (1, [fault(0, "hang", text="no answer")], [("fail", "GPU 0")], False),
        (1, [fault(0, "exact", "fp8", count=9)], [("fail", "GPU 0")], False),
        (1, [fault(0, "memory", "memory", count=1)], [("fail", "GPU 0")], True),
    ],
)
def test_a_fault_is_compared_with_the_other_gpus(gpus, faults, found, hardware):
    result = judged("gpu", stressed(host(gpus=gpus), *faults))
    assert (findings_of(result), blames_hardware(result)) == (found, hardware)
    assert "peer host" not in result.message


def test_an_error_on_every_gpu_of_one_model_is_the_softwares():
    machine = host(gpus=4)
    for card in machine.state(Gpus).cards[2:]:
        card.name = "NVIDIA L40S"
    assert judged("gpu", stressed(machine, *errors(NEW, 2, 3))).status == "unknown"


@pytest.mark.parametrize(
    ("peers_faults", "status"),
    [(errors(ILLEGAL, 0), "unknown"), ([], "fail"), (errors(SOFTWARE[0], 0, doing="start"), "fail")],
)
def test_a_lone_gpu_is_compared_with_those_of_its_peers(peers_faults, status):
    own, peer = (host("dgx-spark", called=name) for name in "ab")
    result = judged("gpu", stressed(own, *errors(ILLEGAL, 0)), stressed(peer, *peers_faults))
    assert (result.status, blames_hardware(result)) == (status, not peers_faults)
    assert ("every peer host shows the same" in result.message) == (status == "unknown")


@pytest.mark.parametrize(
    ("faults", "words"),
    [
        (errors("CUDA error: system not yet initialized", 1), "Fabric Manager"),
        ([fault(n, "split") for n in range(4)], "dcgmi diag"),
        ([fault(1, "sum", "all_reduce", count=1)], "replace"),
    ],
)
def test_the_remedy_suits_the_fault(faults, words):
    assert words in judged("gpu", stressed(host(gpus=4), *faults)).findings[0].remedy


def test_gpus_that_are_all_slow_are_not_to_be_replaced():
    results = [judged("gpu_speed", stressed(host(gpus=n)), expect={"stress.bf16_tflops": 2000}) for n in (1, 2, 8)]
    assert [(result.status, blames_hardware(result)) for result in results] == [("fail", False)] * 3


REMOTE = "DistBackendError: NCCL error in: x.cpp:77, remote process exited or there was a network error"


@pytest.mark.parametrize(
    ("faults", "found"),
    [
        (errors(SOFTWARE[5], *range(4), doing="join"), [("unknown", "GPUs")]),
        (errors("NCCL error: unhandled cuda error", *range(4), doing="all_reduce"), [("unknown", "GPUs")]),
        (errors("CUDA error: uncorrectable NVLink error", *range(4), doing="all_reduce"), [("fail", "GPUs")]),
        (errors(REMOTE, 0, 1, 3, doing="all_reduce") + errors(ECC, 2, doing="all_reduce"), [("fail", "GPU 2")]),
    ],
)
def test_an_error_in_a_collective_inside_the_node(faults, found):
    result = judged("nvlink", timed(host(gpus=4), "nvlink_task", *faults, without=["all_reduce"]))
    assert [each for each in findings_of(result) if each != ("unknown", "stress")] == found


def diagnosis(name, *results):
    entries = [
        {"entity_group": group, "entity_group_id": 1, "entity_id": number, "status": status}
        | ({"warnings": [{"warning": f"Trouble with {group} {number}"}]} if status == "Fail" else {})
        for group, number, status in results
    ]
    test = {"name": name, "results": entries, "test_summary": {"status": min(result[2] for result in results)}}
    return json.dumps({"DCGM Diagnostic": {"test_categories": [{"category": "Hardware", "tests": [test]}]}})


CPU_TABLE = """| Diagnostic                | Result                                         |
+-----  Hardware  ----------+------------------------------------------------+
| cpu_eud                   | Fail                                           |
|                           | CPU0: Fail                                     |
| Warning: CPU0             | Trouble with CPU 0                             |
|                           | CPU1: Pass                                     |
+---------------------------+------------------------------------------------+
"""


@pytest.mark.parametrize(
    ("text", "found", "hardware"),
    [
        (diagnosis("cpu_eud", ("CPU", 0, "Fail"), ("CPU", 1, "Pass")), [("fail", "CPU 0")], False),
        (CPU_TABLE, [("fail", "CPU 0")], False),
        (diagnosis("eud", ("GPU", 0, "Pass"), ("Switch", 0, "Fail")), [("fail", "Switch 0")], False),
        (diagnosis("cpu_eud", ("CPU", 0, "Pass")), [("unknown", "DCGM")], False),
        (diagnosis("pcie", ("GPU", 0, "Pass"), ("GPU", 1, "Fail")), [("fail", "GPU 1")], True),
        (diagnosis("pcie", ("GPU", 0, "Fail"), ("GPU", 1, "Fail")), [("fail", "GPU 0"), ("fail", "GPU 1")], False),
    ],
    ids=range(6),
)
def test_dcgms_verdict_goes_to_the_part_that_it_tested(text, found, hardware):
    [result] = inspect_text(text).results
    assert (findings_of(result), blames_hardware(result)) == (found, hardware)
    assert all(f.evidence == f"Trouble with {f.component}" for f in result.findings if f.severity == "fail")


@pytest.mark.parametrize(("watched", "status"), [("Failure", "fail"), ("Healthy", "pass"), (None, "skip")])
def test_watches_on_a_group_of_the_sites_own_are_read(tmp_path, watched, status):
    unwatched = "Error: Health watches not enabled. Please enable watches. \n"
    report = f"| Health Monitor Report |\n| Overall Health | {watched} |\n| -> GPU ID 3 | {watched} |\n"
    groups = "".join(f"| -> {n}              |   |\n|    -> Group ID   | {n}    |\n" for n in (0, 12))
    tool = Tool("dcgmi").answers("group -l", groups).answers("health -c", unwatched, 1)
    tool.answers("health -g 0 -c", unwatched, 1).answers("health -g 12 -c", report if watched else unwatched)
    (tmp_path / "dcgmi").write_text(tool.script())
    (tmp_path / "dcgmi").chmod(0o755)
    command = f"PATH={tmp_path}:$PATH\n{SOURCES['dcgm_health_check'].command}"
    printed = subprocess.run(["sh", "-c", command], capture_output=True, text=True).stdout
    assert gpu_hosts.judged("dcgm.health", host(), dcgm_health_check=printed).status == status


def test_the_worst_of_the_groups_counts_and_each_incident_is_told_once():
    warning = "| Health Monitor Report |\n| Overall Health | Warning |\n| -> GPU ID 3 | Warning |\n"
    report = dcgmi.parse_health(f"| Overall Health | Healthy |\n{warning}{warning}")
    assert (report.overall, report.incidents) == ("Warning", "GPU ID 3 Warning")


def test_copies_that_hang_between_all_gpus_fail():
    hangs = [fault(n, "hang", "copy", peer=(n + 1) % 4, text="no answer") for n in range(4)]
    assert judged("gpu", stressed(host(gpus=4), *hangs)).status == "fail"


def test_a_peer_that_ended_early_with_the_same_error_counts():
    own, peer = (host("dgx-spark", called=name) for name in "ab")
    result = judged("gpu", stressed(own, *errors(ILLEGAL, 0)), stressed(peer, *errors(ILLEGAL, 0), ended=False))
    assert (result.status, "every peer host shows the same" in result.message) == ("unknown", True)


def test_the_remedy_for_a_crash_is_to_find_what_ended_the_process():
    [finding] = judged("gpu", stressed(host(gpus=2), fault(1, "crash", text="exit code -11"))).findings
    assert finding.remedy == FIND_CRASH
