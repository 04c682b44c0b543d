"""Choosing an engine, and judging the driver engine's results."""

import json

import pytest

from seatrial.core.errors import NeedsTool
from seatrial.core.model import Evidence
from seatrial.core.structs import replace
from seatrial.load.stress.engines import why_pytorch_cannot_run
from tests.helpers.gpu_hosts import host
from tests.helpers.stress_hosts import fault, findings_of, judged, lines, stressed, task_of
from tests.lab import Machine
from tests.lab.parts.stress import Stress

NO_PYTORCH = {"pytorch_search": "torch absent\n", "libcuda_search": "libcuda found by 0\n"}
NO_LIBCUDA = Evidence("", "OSError: libcuda.so.1: cannot open shared object file", 1)


@pytest.mark.parametrize(
    ("load", "probes", "expected"),
    [
        ({}, {}, ("torch", "python3", "driver")),
        ({}, {"libcuda_search": NO_LIBCUDA}, ("torch", "python3", None)),
        ({"stress_engine": "torch"}, {}, ("torch", "python3", None)),
        ({"stress_engine": "driver", "image": "a:1"}, {}, ("driver", "python3", None)),
        ({}, NO_PYTORCH, ("driver", "python3", None)),
        ({"python": "/opt/python"}, NO_PYTORCH, ("driver", "/opt/python", None)),
        (
            {"python": "/absent"},
            {"pytorch_search": Evidence(returncode=127), "libcuda_search": "libcuda found by 1\n"},
            ("driver", "python3", None),
        ),
        ({"image": "a:1"}, {"pytorch_search": Evidence("", "permission denied", 1)}, ("driver", "python3", None)),
    ],
)
def test_the_engine_its_python_and_its_fallback(load, probes, expected):
    engine = task_of(host(), "stress_engine", load=load, **{"libcuda_search": "libcuda found by 0\n", **probes})
    assert (engine.name, str(engine.launcher), engine.fallback and engine.fallback.name) == expected


@pytest.mark.parametrize(
    ("choice", "libcuda", "words"),
    [
        ("auto", NO_LIBCUDA, "has no PyTorch, and the driver alone cannot be used .OSError: libcuda.so.1"),
        ("driver", NO_LIBCUDA, "^the driver alone cannot be used"),
        ("torch", "libcuda found by 0\n", "has no PyTorch$"),
    ],
)
def test_a_host_with_no_engine_says_why(choice, libcuda, words):
    with pytest.raises(NeedsTool, match=words):
        task_of(host(), "stress_engine", load={"stress_engine": choice}, **NO_PYTORCH | {"libcuda_search": libcuda})


def failed(*texts, finished=()):
    errors = (fault(number, "error", "start", text=text) for number, text in enumerate(texts))
    return Evidence(lines(*errors, {"event": "end", "finished": finished}))


@pytest.mark.parametrize(
    ("load", "falls_back"),
    [
        (Evidence("", "ImportError: libcudnn.so.9: cannot open shared object file", 1), True),
        (Evidence("", "", 139), True),
        (failed("RuntimeError: CUDA error: no kernel image is available for execution on the device"), True),
        (failed("RuntimeError: The NVIDIA driver on your system is too old (found version 12020)."), True),
        (failed("CUDA error: no kernel image is available", finished=[1]), False),
        (failed("CUDA error: no kernel image is available", "CUDA error: uncorrectable ECC error"), False),
        (failed("CUDA error: an illegal memory access was encountered"), False),
        (Evidence(lines(fault(0, "hang"), {"event": "end", "finished": []})), False),
        (Evidence(lines() + '{"event": "fault", "gpu\n', returncode=1), False),
        (Evidence(returncode=None, cut_off="was stopped"), False),
    ],
)
def test_the_driver_takes_over_only_from_a_pytorch_that_shows_nothing_about_the_gpus(load, falls_back):
    assert bool(why_pytorch_cannot_run(load)) == falls_back


def with_driver(number, *faults, digests=(7,), sms=132, **chip):
    """A run of the driver engine on a host that has a GPU for each of `digests`."""
    machine = Machine(f"node{number}", number)
    machine.gpus = machine.gpus[: len(digests)]
    for each in machine.state(Stress).chips:
        vars(each).update({"tflops": 400, **chip})
    verified = [
        {"event": "verified", "gpu": gpu, "doing": "fp32", "digest": digest, "sms": sms}
        for gpu, digest in enumerate(digests)
    ]
    _, trial = stressed(machine, *faults, *verified, filled={"sms": 132}, probes=NO_PYTORCH)
    begin = json.dumps({"event": "begin", "version": 1, "engine": "driver"})
    load = Evidence(begin + "\n" + trial.outputs["load"].stdout.partition("\n")[2])
    return machine, replace(trial, outputs={**trial.outputs, "load": load})


@pytest.mark.parametrize("kind", ["known", "tiles", "sm", "memory"])
def test_a_result_that_is_wrong_on_every_gpu_is_unknown_and_on_one_it_fails(kind):
    runs = (
        with_driver(1, *(fault(n, kind, count=1, sms=[3]) for n in gpus), digests=[7] * 3) for gpus in ((0, 1, 2), (1,))
    )
    assert [findings_of(judged("gpu", run)) for run in runs] == [[("unknown", "GPUs")], [("fail", "GPU 1")]]


def test_a_lone_gpu_that_fails_the_self_test_fails_only_beside_one_that_ran_the_same_engine():
    wrong, (machine, _) = with_driver(1, fault(0, "known", count=264)), with_driver(2)
    peers = ([], [stressed(machine)], [with_driver(2)])
    assert [judged("gpu", wrong, *others).status for others in peers] == ["unknown", "unknown", "fail"]
    assert judged("gpu_speed", wrong, with_driver(2)).blocked_by == "stress.gpu"


def test_one_wrong_sm_fails_a_lone_gpu():
    [finding] = judged("gpu", with_driver(1, fault(0, "sm", count=2, sms=[16, 17]))).findings
    assert finding.severity == "fail" and "SM 16 and SM 17 computed" in finding.message


@pytest.mark.parametrize(
    ("digests", "found"),
    [([7, 7, 8], []), ([8, 7, 7], [("fail", "GPU 0")]), ([8, 7], [("unknown", "GPU 0")]), ([8], [])],
)
def test_hosts_with_one_gpu_vote_on_its_results(digests, found):
    runs = [with_driver(number, digests=[digest]) for number, digest in enumerate(digests, 1)]
    assert findings_of(judged("gpu", *runs)) == found


def test_a_peer_host_settles_a_tie_between_two_gpus():
    tied = with_driver(1, fault(0, "split", "fp32"), fault(1, "split", "fp32"), digests=[7, 8])
    assert findings_of(judged("gpu", tied)) == [("fail", "GPUs")]
    assert findings_of(judged("gpu", tied, with_driver(2, digests=[7, 7]))) == [("fail", "GPU 1")]


def test_sms_that_got_no_work_keep_a_gpu_from_passing():
    assert findings_of(judged("gpu", with_driver(1, sms=66))) == [("unknown", "GPU 0")]


def test_a_gpu_that_its_own_host_has_outvoted_is_not_outvoted_again():
    run = with_driver(1, fault(0, "others", "fp32", count=2), digests=[8, 7, 7])
    [finding] = judged("gpu", run).findings
    assert finding.evidence.count("\n") == 0


@pytest.mark.parametrize(
    ("load", "status"),
    [({}, "pass"), ({"python": "/opt/python"}, "warn"), ({"python": "/opt/python", "stress_engine": "driver"}, "pass")],
)
def test_a_pytorch_that_the_inventory_names_is_missed(load, status):
    assert judged("gpu", with_driver(1), load=load).status == status


@pytest.mark.parametrize(
    ("gpus", "options", "status"),
    [
        (2, {}, "pass"),
        (1, {}, "skip"),
        (1, {"expect": {"stress.bf16_tflops": 390}}, "pass"),
        (2, {"expect": {"stress.bf16_tflops": 600}}, "unknown"),
    ],
)
def test_its_speed_passes_only_on_a_comparison_and_never_fails_a_minimum(gpus, options, status):
    assert judged("gpu_speed", with_driver(1, digests=[7] * gpus), **options).status == status


@pytest.mark.parametrize(
    ("chip", "acceptance", "status"),
    [
        ({"power_w": 600}, True, "pass"),
        ({"power_w": 590}, False, "skip"),
        ({"power_w": 590}, True, "unknown"),
        ({"power_w": 300, "reasons": 0x80}, False, "fail"),
    ],
)
def test_it_is_a_thermal_test_only_near_the_power_limit(chip, acceptance, status):
    assert judged("gpu_thermal", with_driver(1, **chip), acceptance=acceptance).status == status


def test_a_gpu_under_pytorch_is_not_compared_with_cooler_ones_under_the_driver_engine():
    machine, _ = with_driver(1, temperature=80)
    assert judged("gpu_thermal", stressed(machine), *(with_driver(n, temperature=45) for n in (2, 3))).status == "pass"


def test_a_peer_host_that_settles_one_tie_leaves_the_other_faults():
    tied = with_driver(
        1, *(fault(n, "split", "fp32") for n in (0, 1)), fault(0, "memory", "memory", count=1), digests=[7, 8]
    )
    assert findings_of(judged("gpu", tied, with_driver(2, digests=[7, 7]))) == [("fail", "GPU 0"), ("fail", "GPU 1")]
