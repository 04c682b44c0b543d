"""The rules for DCGM, nvbandwidth and gpu-burn, on made-up trials."""

import subprocess
from types import SimpleNamespace

import pytest

from seatrial.core.errors import NeedsTool, NotApplicable, Unknown, Unsupported
from seatrial.core.model import Evidence
from seatrial.load.stress import vendor
from seatrial.parsers import gpu_burn
from seatrial.run.inspection import inspect_text
from seatrial.suites.rules.stress.attribution import Spread
from seatrial.suites.rules.stress.vendor import _burn_problem
from tests.helpers import needs, stress_text
from tests.helpers.gpu_hosts import host
from tests.helpers.stress_hosts import findings_of, judged, stopped, task_of, trial_of

H100, SMALL, ONE = host(), host(gpus=4), host(gpus=1)


def vendor_run(tool, machine, load, setup=None):
    return judged(
        f"vendor_{tool}",
        (machine, trial_of(machine, {**task_of(machine, f"{tool}_task").setup, **(setup or {})}, load=load)),
    )


def dcgm(name):
    return (needs.GOLDEN / "dcgmi-diag" / f"{name}.txt").read_text()


NVBANDWIDTH, BURN = stress_text.nvbandwidth, stress_text.gpu_burn
UNKNOWN = [("unknown", "stress")]
ILLEGAL = "Failure during compute: an illegal memory access was encountered\n"


@pytest.mark.parametrize(
    ("tool", "machine", "load", "found"),
    [
        ("dcgm", H100, dcgm("v3-pass"), []),
        ("dcgm", H100, Evidence(dcgm("v4-json-one-gpu-fails"), returncode=226), [("fail", "GPU 1")]),
        ("dcgm", H100, Evidence(dcgm("v3-persistence-off"), returncode=226), [("warn", "DCGM")]),
        ("dcgm", H100, dcgm("v4-all-skipped"), [("unknown", "DCGM")]),
        ("dcgm", H100, Evidence(dcgm("v3-pass"), returncode=1), UNKNOWN),
        ("dcgm", H100, Evidence(cut_off="gave no answer in 1200 s"), UNKNOWN),
        ("nvbandwidth", H100, NVBANDWIDTH(8), []),
        ("nvbandwidth", H100, NVBANDWIDTH(8, slow=5), [("fail", "GPU 5")]),
        ("nvbandwidth", H100, NVBANDWIDTH(8, host=26), [("fail", f"GPU {n}") for n in range(8)]),
        ("nvbandwidth", H100, NVBANDWIDTH(8, peer=None), UNKNOWN),
        ("nvbandwidth", host("pcie"), NVBANDWIDTH(4, peer=None), []),
        ("nvbandwidth", H100, NVBANDWIDTH(7), UNKNOWN),
        ("nvbandwidth", H100, Evidence(NVBANDWIDTH(8), returncode=134), UNKNOWN),
        ("nvbandwidth", H100, Evidence(NVBANDWIDTH(8), cut_off="hung"), UNKNOWN),
        ("nvbandwidth", H100, Evidence("", "libboost_program_options.so: cannot open", 127), UNKNOWN),
        ("gpu_burn", SMALL, BURN(*[50000] * 4), []),
        ("gpu_burn", SMALL, BURN(50000, "wrong", 50000, 0), [("fail", "GPU 1"), ("unknown", "GPU 3")]),
        ("gpu_burn", SMALL, BURN(50000, 50000, 34000, 50000), [("warn", "GPU 2")]),
        ("gpu_burn", SMALL, BURN(50000, 50000, 50000), [("unknown", "gpu-burn")]),
        ("gpu_burn", SMALL, "", UNKNOWN),
        ("gpu_burn", SMALL, BURN(50000, "wrong"), [("fail", "GPU 1")]),
        (
            "gpu_burn",
            SMALL,
            BURN(0, 9, "died", 9, complaint="Failure during compute: x"),
            [("unknown", "GPU 0"), ("unknown", "GPU 1"), ("fail", "GPU 2"), ("unknown", "GPU 3")],
        ),
        ("gpu_burn", SMALL, BURN(50000, "died", 50000, 50000), [("unknown", "GPU 1")]),
        ("gpu_burn", SMALL, BURN(*["wrong"] * 4), [("unknown", "GPUs")]),
        ("gpu_burn", SMALL, BURN(*["died"] * 4, complaint=ILLEGAL * 4), [("unknown", "GPUs")]),
        (
            "gpu_burn",
            SMALL,
            BURN(*["died"] * 4, complaint=f"{ILLEGAL * 3}Failure during compute: x"),
            [("unknown", "GPUs")],
        ),
        (
            "nvbandwidth",
            H100,
            f"{NVBANDWIDTH(8)}[CUDA_ERROR_ECC_UNCORRECTABLE] uncorrectable ECC error encountered in expression x",
            [("fail", "GPUs")],
        ),
        ("gpu_burn", ONE, BURN("wrong"), [("fail", "GPU 0")]),
        ("gpu_burn", ONE, BURN("died", complaint="Failure during compute: x"), [("unknown", "GPU 0")]),
        ("gpu_burn", ONE, BURN("died", complaint=f"{ILLEGAL}Failure during compute: x"), [("fail", "GPU 0")]),
        ("gpu_burn", ONE, BURN(50000) + ILLEGAL, [("fail", "GPUs")]),
        ("gpu_burn", ONE, Evidence(BURN(50000), cut_off="hung"), UNKNOWN),
        ("gpu_burn", ONE, Evidence(BURN(50000), returncode=1), UNKNOWN),
        ("nvbandwidth", H100, NVBANDWIDTH(8) + "Running device_local_copy.", [("unknown", "nvbandwidth")]),
        ("nvbandwidth", H100, NVBANDWIDTH(8) + "ERROR: Testcase x not found!", [("unknown", "nvbandwidth")]),
        ("nvbandwidth", H100, "nvbandwidth Version: v0.8", [("unknown", "nvbandwidth"), *UNKNOWN]),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_vendor_tools(tool, machine, load, found):
    assert findings_of(vendor_run(tool, machine, load)) == found


@pytest.mark.parametrize("tool", ["dcgm", "nvbandwidth", "gpu_burn"])
def test_heat_stops_a_vendor_tool_too(tool):
    assert findings_of(vendor_run(tool, SMALL, Evidence(cut_off="was stopped"), stopped(SMALL))) == [("fail", "GPU 0")]


@pytest.mark.parametrize(
    ("task", "machine", "options", "error"),
    [
        ("dcgm", H100, {"dcgm_discovery": Evidence(not_run="tool")}, NeedsTool),
        ("dcgm", H100, {"dcgm_discovery": Evidence(returncode=None, cut_off="hung")}, Unknown),
        (
            "dcgm",
            H100,
            {"dcgm_discovery": Evidence("Error: Unable to connect to host engine.", "", 255)},
            NeedsTool,
        ),
        ("dcgm", host("dgx-spark"), {}, Unsupported),
        ("dcgm", H100, {"load": {"dcgm_level": 5}}, Unknown),
        ("nvbandwidth", H100, {"nvbandwidth_search": ""}, NeedsTool),
        ("gpu_burn", H100, {"gpu_burn_search": "", "load": {"gpu_burn": "/opt/missing"}}, NeedsTool),
        ("nvlink", host("pcie"), {}, NotApplicable),
        ("copy", host(every={"mig": "Enabled"}), {}, Unknown),
    ],
)
def test_a_load_that_cannot_run_says_why(task, machine, options, error):
    with pytest.raises(error) as raised:
        task_of(machine, f"{task}_task", **options)
    assert raised.value.optional == (error in (NeedsTool, Unsupported) and "load" not in options)


def test_gpu_burn_leaves_room_where_the_memory_is_shared():
    assert ["-m 30%" in task_of(each, "gpu_burn_task").command() for each in (H100, host("dgx-spark"))] == [False, True]


def test_gpu_burns_flood_is_thinned_on_the_host_and_keeps_its_meaning(tmp_path):
    text = BURN(50000, "wrong", "died")
    line = "\r" + text.split("\r")[1].partition("\n")[0]
    (tmp_path / "it's output").write_bytes(text.replace(line, (line + "read[2] error 0\n") * 5000).encode())
    tool = tmp_path / "gpu burn"
    tool.write_text('#!/bin/sh\ncat "it\'s output"\n')
    tool.chmod(0o755)
    command = vendor.gpu_burn_command(str(tool), task_of(SMALL, "full_gpus"), 60, False)
    printed = subprocess.run(["sh", "-c", command], capture_output=True, text=True, cwd="/", check=True).stdout
    assert len(printed) < 2000 and gpu_burn.parse(printed) == gpu_burn.parse(text)


@pytest.mark.parametrize(
    ("sample", "status", "words"),
    [
        ("nvbandwidth/wrong-data", "fail", "found wrong data"),
        ("nvbandwidth/ecc-error", "fail", "hit a CUDA error"),
        ("gpu-burn/died-at-start", "unknown", "couldn't find compare kernel"),
    ],
)
def test_how_a_vendors_tool_ended(sample, status, words):
    [result] = inspect_text((needs.GOLDEN / f"{sample}.txt").read_text()).results
    assert (result.status, words in result.message) == (status, True), result


def test_gpu_burn_stalling_on_every_gpu_blames_no_hardware():
    stalled = SimpleNamespace(miscalculated=False, exit_errors=[], stalled=True)
    assert [_burn_problem(stalled, spread)[0] for spread in (Spread.ALL, Spread.SOME)] == ["unknown", "fail"]


def test_a_gpu_burn_process_that_dies_in_silence_fails_only_a_gpu_that_had_worked_beside_healthy_ones():
    def severity(worked, spread):
        gpu = SimpleNamespace(miscalculated=False, exit_errors=[], stalled=False, died=True, worked=worked)
        return _burn_problem(gpu, spread)[0]

    cases = [(True, Spread.SOME), (False, Spread.SOME), (True, Spread.ALL)]
    assert [severity(*case) for case in cases] == ["fail", "unknown", "unknown"]
