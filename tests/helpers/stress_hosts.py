"""Judges the stress checks on made-up trials of the lab's machines, without booting them."""

import json
from itertools import permutations

from seatrial.core.model import Evidence, Trial
from seatrial.core.structs import replace
from tests.helpers import listings
from tests.helpers.gpu_hosts import host_of
from tests.helpers.hosts import fixture_value, judge_host, views_of
from tests.lab.parts import gpu, stress

NO_AER = "/aer:yes\n/proc/sys/kernel/ostype:Linux\n"
TOOLS = {
    "pytorch_search": "torch found\n",
    "libcuda_search": "libcuda found by 0\n",
    "nvbandwidth_search": "/opt/nvbandwidth\n",
    "gpu_burn_search": "/opt/gpu-burn/gpu_burn\n",
    "dcgm_discovery": "8 GPUs found.\n",
}


def stress_host(machine, expect=None, load=None, **probes):
    """The machine as a `Host` that has PyTorch and the third-party load tools."""
    listed = {"gpu_listing": stress.listing(machine), "pci_link_listing": listings.listing(), **listings.environment()}
    host = host_of(machine, **{**listed, **TOOLS, **probes})
    return replace(host, expect=expect or {}, target={"load": load or {}})


def view_of(machine, **options):
    return views_of(stress_host(machine, **options))[0]


def task_of(machine, name, nightly=False, **options):
    return fixture_value(name, stress_host(machine, **options), nightly=nightly)


def judged(check, *runs, acceptance=False, **options):
    """Each run is a machine followed by its trials. Returns the first machine's result."""
    hosts = [stress_host(machine, **options) for machine, *_ in runs]
    trials = [trial for _, *trials in runs for trial in trials]
    result = judge_host(f"stress.{check}", *hosts, trials=trials, acceptance=acceptance)
    assert "internal error" not in result.message
    return result


def findings_of(result):
    return [(str(finding.severity), finding.component.partition(" (")[0]) for finding in result.findings]


def lines(*events):
    begin = {"event": "begin", "version": 1, "torch": "2.9.0"}
    return "".join(json.dumps(event) + "\n" for event in (begin, *events))


def fault(number, kind, doing="bf16", **more):
    return {"event": "fault", "gpu": number, "kind": kind, "doing": doing, **more}


def _end(count, faults, ended):
    dropped = {each["gpu"] for each in faults if each.get("kind") in ("error", "hang", "crash")}
    return [{"event": "end", "finished": [n for n in range(count) if n not in dropped]}] if ended else []


def stopped(machine, temperature=97, reasons=0):
    """The setup of a trial that the first GPU's heat stopped."""
    address = machine.state(gpu.Gpus).cards[0].bus_id
    sample = f"12, {address}, {temperature}, 80, 700, 1410, 100, 5, 16, 0x{reasons:016x}"
    return {"too_hot": {"sample": sample, "limit_c": 90}}


def trial_of(machine, setup, **outputs):
    return Trial((machine.name,), setup, {k: Evidence(v) if isinstance(v, str) else v for k, v in outputs.items()})


def telemetry(machine, *seconds):
    return "".join(f"{at}, {row}\n" for at in seconds for row in stress.samples(machine).splitlines())


def stressed(machine, *faults, ended=True, filled=None, setup=None, worked=None, probes=None, **outputs):
    """A run of stress.gpu at the rates and with the samples of the machine's chips. `filled` changes GPU 0's."""
    task, chips = task_of(machine, "stress_task", **(probes or {})), machine.state(stress.Stress).chips
    count = len(task_of(machine, "stress_devices", **(probes or {})))
    usual = {"event": "filled", "filled_bytes": 88, "total_bytes": 100, "shared": False, "model": "H100"}
    fills = [usual | {"gpu": n, "peer": (n + 1) % count if count > 1 else None} for n in range(count)]
    fills[0] |= filled or {}
    rates = [[n, name, chips[n].tflops] for n in range(count if worked is None else worked) for name in ("bf16", "fp8")]
    reports = [{"event": "rates", "seconds": seconds, "tflops": rates} for seconds in (60, 120)]
    printed = {
        "load": lines(*fills, *faults, *reports, *_end(count, faults, ended)),
        "telemetry": Evidence(telemetry(machine, 0, 60, 120), duration_seconds=120),
        "kernel": "",
        "aer_before": NO_AER,
        "aer_after": NO_AER,
        "ecc_before": stress.ecc_counts(machine),
        "ecc_after": stress.after_load(machine, stress.ecc_counts),
    }
    if "nvlink" in (probe.name for probe in task.counters):
        printed |= {
            "nvlink_before": gpu.link_errors(machine),
            "nvlink_after": stress.after_load(machine, gpu.link_errors),
        }
    return machine, trial_of(machine, {**task.setup, **(setup or {})}, **(printed | outputs))


def timed(machine, task, *faults, slow=None, without=(), ended=True, setup=None, **outputs):
    """A run of the bandwidth payload. `slow` gives GB/s by (test, GPUs), and `without` names those not timed."""
    numbers = range(len(machine.gpus))
    rates = {
        "copy_task": {
            **{("memory", n): 3000 for n in numbers},
            **{(test, n): 55 for n in numbers for test in ("to_host", "from_host")},
            **{("peer", *pair): 380 for pair in permutations(numbers, 2)},
        },
        "nvlink_task": {("all_reduce",): 475},
        "p2p_ib_task": {("send", n, (n + 1) % len(numbers)): 45 for n in numbers},
    }[task] | (slow or {})
    events = [
        {
            "event": "timed",
            "test": key[0],
            "gpus": key[1:],
            "size_bytes": 1,
            "moved_bytes": 1e9,
            "times": [1 / rate] * 3,
        }
        for key, rate in rates.items()
        if key not in without and key[0] not in without
    ]
    setup = {**task_of(machine, "copy_task" if task == "p2p_ib_task" else task).setup, **(setup or {})}
    return machine, trial_of(
        machine, setup, **{"load": lines(*faults, *events, *_end(len(numbers), faults, ended)), **outputs}
    )
