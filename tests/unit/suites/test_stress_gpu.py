"""Each rule of stress.gpu and its companions, on made-up trials."""

from types import SimpleNamespace

import pytest

from seatrial.checks import Findings
from seatrial.core.errors import NoVerdict
from seatrial.core.model import Evidence, HostEvidence
from seatrial.fixtures.stress.gpu import KERNEL_LOG
from seatrial.load.stress import counters
from seatrial.suites.stress.test_gpu import _report_idle_sms
from tests.helpers.gpu_hosts import host
from tests.helpers.stress_hosts import NO_AER, fault, findings_of, judged, stopped, stressed, task_of, telemetry
from tests.lab.parts.gpu import Gpus
from tests.lab.parts.stress import Stress, ecc_counts, listing

CHECKS = ("gpu", "gpu_speed", "gpu_thermal", "gpu_pcie", "gpu_counters")
HANG = fault(1, "hang", text="no answer in 130 s")


def on_gpu_1(status):
    return [] if status == "pass" else [(status, "GPU 1")]


def node(platform="hgx-h100", gpus=4, called="node", after=None, **chip):
    """Other keywords change GPU 1 under load, or the only one."""
    machine = host(platform, gpus, called=called)
    vars(machine.state(Stress).chips[:2][-1]).update(chip)
    machine.state(Stress).after = {1: after or {}}
    return machine


@pytest.mark.parametrize("platform", ["hgx-a100", "hgx-h100", "hgx-b200", "gb200", "dgx-spark", "pcie"])
def test_a_healthy_run_at_the_power_cap_passes(platform):
    run = stressed(node(platform, **{"width": 1, "generation": 1} if platform == "gb200" else {}))
    statuses = {check: judged(check, run).status for check in CHECKS}
    assert statuses == dict.fromkeys(CHECKS, "pass") | {
        "gpu_pcie": "skip" if platform in ("gb200", "dgx-spark") else "pass"
    }


@pytest.mark.parametrize(
    ("event", "status", "words"),
    [
        (fault(1, "repeat", count=3), "fail", "bf16 differed when it was repeated, in 3 of"),
        (fault(1, "exact", "fp8", count=2), "fail", "small integers in fp8"),
        (fault(1, "checksum", count=2), "fail", "failed its checksum"),
        (fault(1, "others", count=3), "fail", "3 peer GPUs agree"),
        (fault(1, "memory", "memory", count=1), "fail", "failed a pattern test"),
        (HANG, "fail", "Hang on GPU 1 while multiplying in bf16: no answer in 130 s"),
        (fault(1, "error", "fill", text="OutOfMemoryError: CUDA out of memory."), "fail", "Out of memory"),
        (fault(1, "error", text="RuntimeError: CUDA error: CUBLAS_STATUS_ALLOC_FAILED"), "fail", "Out of memory"),
        (fault(1, "error", text="AcceleratorError: CUDA error: unspecified launch failure"), "fail", "CUDA error on"),
        (fault(1, "error", text="RuntimeError: CUDA error: no kernel image is available"), "unknown", "could not load"),
        (fault(1, "error", "start", text="RuntimeError: No CUDA GPUs are available"), "unknown", "starting CUDA"),
        (fault(1, "error", text="TypeError: mm() got an unexpected keyword"), "unknown", "could not load"),
        (fault(1, "crash", text="exit code -9"), "unknown", "process died"),
    ],
)
def test_a_fault_is_told_apart_and_put_on_its_gpu(event, status, words):
    result = judged("gpu", stressed(node(), event))
    assert findings_of(result) == [(status, "GPU 1")] and words in result.message and result.findings[0].remedy


def copy_fault(sender):
    return fault(sender, "copy", "copy", peer=(sender + 1) % 4, count=1)


@pytest.mark.parametrize(
    ("faults", "blamed"),
    [
        ([copy_fault(0), copy_fault(1)], [("fail", "GPU 1 (0000:33:00.0)")]),
        ([copy_fault(1)], [("fail", "GPU 1 (0000:33:00.0) and GPU 2 (0000:4b:00.0)")]),
        ([copy_fault(0), fault(1, "memory", "memory", count=1)], [("fail", "GPU 1 (0000:33:00.0)")]),
        ([copy_fault(n) for n in range(4)], [("fail", "GPUs")]),
        (
            [copy_fault(n) for n in range(3)],
            [("fail", "GPU 1 (0000:33:00.0)"), ("fail", "GPU 2 (0000:4b:00.0) and GPU 3 (0000:63:00.0)")],
        ),
        ([fault(n, "split") for n in range(4)], [("fail", "GPUs")]),
        ([fault(1, "crash", text="exit code -11"), fault(1, "repeat", count=1)], [("fail", "GPU 1 (0000:33:00.0)")]),
    ],
)
def test_faults_between_gpus_are_put_on_what_they_share(faults, blamed):
    assert [(f.severity, f.component) for f in judged("gpu", stressed(node(), *faults)).findings] == blamed


@pytest.mark.parametrize(
    ("precision", "gpus", "status"), [("fp8", 4, "unknown"), ("bf16", 4, "fail"), ("fp8", 1, "fail")]
)
def test_a_private_precision_that_is_wrong_on_every_gpu_is_attributed_to_pytorch(precision, gpus, status):
    faults = [fault(n, "exact", precision, count=64) for n in range(gpus)]
    assert judged("gpu", stressed(node(gpus=gpus), *faults)).status == status


@pytest.mark.parametrize(
    ("percent", "shared", "status"), [(49, False, "warn"), (50, False, "pass"), (15, True, "pass"), (14, True, "warn")]
)
def test_memory_that_was_mostly_taken_is_not_tested_in_silence(percent, shared, status):
    assert judged("gpu", stressed(node(), filled={"filled_bytes": percent, "shared": shared})).status == status


def test_a_precision_that_pytorch_lacks_is_recorded_on_its_gpu():
    result = judged("gpu", stressed(node(), {"event": "unsupported", "gpu": 1, "doing": "fp8", "text": "no"}))
    assert [m.details["untested"] for m in result.measurements] == [{}, {"fp8": "no"}, {}, {}]
    assert findings_of(result) == [("warn", "PyTorch")] and "cannot multiply in fp8" in result.message
    assert [m.details["precisions"] for m in result.measurements] == [["bf16", "fp8"]] * 4


def test_gpus_that_cannot_copy_to_each_other_lack_no_precision():
    run = stressed(node(), {"event": "unsupported", "gpu": 1, "doing": "copy", "text": "no"})
    assert judged("gpu", run).status == "pass"


@pytest.mark.parametrize(
    "damaged",
    [
        {"ended": False},
        {"load": ""},
        {"load": Evidence("", "ImportError: libcudnn.so.9", 1)},
        {"load": '{"event": "begin", "version": 2}\n'},
        {"load": '{"event": "begin", "version": 1}\n{"event": "end"}\n'},
    ],
)
def test_nothing_passes_on_a_load_that_did_not_reach_its_end(damaged):
    results = [judged(check, stressed(node(), **damaged)) for check in CHECKS]
    assert [(r.status, r.blocked_by) for r in results] == [("unknown", None), *[("unknown", "stress.gpu")] * 4]


@pytest.mark.parametrize(
    ("faults", "filled"),
    [([fault(4, "exact")], {}), ([fault(1, "copy", peer=1)], {}), ([], {"total_bytes": 0}), ([], {"gpu": 1})],
)
def test_a_line_that_cannot_be_true_is_malformed(faults, filled):
    result = judged("gpu", stressed(node(), *faults, filled=filled))
    assert (result.status, "a line is malformed" in result.message) == ("unknown", True)


def test_a_gpu_that_shows_no_work_does_not_pass():
    assert findings_of(judged("gpu", stressed(node(), worked=3))) == [("unknown", "GPU 3")]
    assert judged("gpu_speed", stressed(node(), worked=0)).status == "unknown"


def test_a_fault_stands_though_the_load_was_cut_off_or_stopped():
    assert judged("gpu", stressed(node(), HANG, ended=False)).status == "fail"
    assert judged("gpu", stressed(node(), HANG, setup=stopped(node()))).status == "fail"


def test_a_gpu_that_dropped_out_is_reported_once():
    assert {judged(check, stressed(node(), HANG)).blocked_by for check in CHECKS[1:]} == {"stress.gpu"}


@pytest.mark.parametrize(
    ("platform", "tflops", "expect", "status"),
    [
        ("hgx-h100", 549, {}, "fail"),
        ("hgx-h100", 1110, {}, "pass"),
        ("hgx-h100", 1100, {}, "warn"),
        ("hgx-h100", 1250, {"stress.bf16_tflops": 1260}, "fail"),
        ("pcie", 790, {}, "warn"),
        ("pcie", 770, {}, "fail"),
    ],
)
def test_a_slow_gpu_is_compared_with_its_floor_and_its_peers(platform, tflops, expect, status):
    result = judged("gpu_speed", stressed(node(platform, tflops=tflops)), expect=expect)
    assert findings_of(result) == on_gpu_1(status)
    assert [series.name for series in result.series] == ["bf16_tflops"] * 4


def test_a_lone_gpu_is_compared_only_with_peer_hosts():
    slow, fast = (stressed(node("dgx-spark", called=name, tflops=rate)) for name, rate in (("a", 70), ("b", 95)))
    assert [judged("gpu_speed", *hosts).status for hosts in ([slow], [slow, fast], [fast, slow])] == [
        "pass",
        "warn",
        "pass",
    ]
    assert judged("gpu_speed", slow, stressed(node("pcie", called="b"))).status == "pass"


def test_a_host_whose_gpus_are_all_slow_is_one_finding():
    assert findings_of(judged("gpu_speed", stressed(node()), expect={"stress.bf16_tflops": 2000})) == [("fail", "GPUs")]


@pytest.mark.parametrize(
    ("chip", "expect", "status", "words"),
    [
        ({"reasons": 0x88}, {}, "fail", "HW Power Brake"),
        ({"reasons": 0x8}, {}, "fail", "HW Slowdown"),
        ({"reasons": 0x24, "temperature": 87}, {}, "warn", "SW Thermal"),
        ({"temperature": 86}, {}, "warn", "at most 85 C under load, but found 86"),
        ({"temperature": 85}, {}, "pass", ""),
        ({"temperature": 76}, {"stress.temperature_c": 75}, "warn", "at most 75 C"),
        ({"memory_temperature": 95}, {}, "warn", "memory under 95 C"),
        ({"memory_temperature": "N/A"}, {}, "pass", ""),
    ],
)
def test_heat_and_throttling_under_load(chip, expect, status, words):
    result = judged("gpu_thermal", stressed(node(**chip)), expect=expect)
    assert findings_of(result) == on_gpu_1(status) and words in result.message
    assert len(result.series) == 16 - (chip.get("memory_temperature") == "N/A")


def test_one_instant_of_hw_slowdown_is_a_change_of_clocks():
    rows = telemetry(node(reasons=0x8), 0) + telemetry(node(), 2, 4)
    assert judged("gpu_thermal", stressed(node(), telemetry=rows)).status == "pass"


@pytest.mark.parametrize(("temperature", "status"), [(75, "pass"), (76, "warn")])
def test_a_gpu_has_a_smaller_margin_against_its_slot_on_peer_hosts(temperature, status):
    hosts = [stressed(node(temperature=temperature)), stressed(node(called="b")), stressed(node(called="c"))]
    assert judged("gpu_thermal", *hosts).status == status


@pytest.mark.parametrize(
    ("reasons", "words"), [(0, "reached 97 C, and its limit is 90 C"), (0x48, "HW Thermal Slowdown")]
)
def test_a_stop_for_heat_is_the_one_fault(reasons, words):
    machine = node()
    machine.state(Stress).chips[0].reasons = 0x48
    run = stressed(machine, load=Evidence(cut_off="was not started"), setup=stopped(machine, reasons=reasons))
    result = judged("gpu_thermal", run)
    assert findings_of(result) == [("fail", "GPU 0")] and words in result.message
    assert {judged(check, run).blocked_by for check in CHECKS if check != "gpu_thermal"} == {"stress.gpu_thermal"}


@pytest.mark.parametrize("check", ["gpu_thermal", "gpu_pcie"])
@pytest.mark.parametrize(
    "samples",
    [
        Evidence("", 'Field "x" is not a valid field to query.'),
        Evidence(telemetry(node(utilization=3), 0, 2)),
        Evidence(telemetry(node(temperature="[Unknown Error]"), 0, 2)),
        Evidence(telemetry(node(), 0, 2), duration_seconds=300),
    ],
)
def test_telemetry_with_gaps_passes_nothing(check, samples):
    assert findings_of(judged(check, stressed(node(), telemetry=samples))) == [("unknown", "stress")]


@pytest.mark.parametrize(("chip", "status"), [({"width": 8}, "fail"), ({"generation": 3}, "warn")])
def test_the_pcie_link_under_load(chip, status):
    rows = (telemetry(node(), 0) if "width" in chip else "") + telemetry(node(**chip), 2)
    assert findings_of(judged("gpu_pcie", stressed(node(), telemetry=rows))) == [(status, "GPU 1")]


def test_a_superchip_beside_a_card_has_no_link_to_judge():
    machine = node(width=1)
    machine.state(Gpus).cards[1].c2c = "Enabled"
    assert judged("gpu_pcie", stressed(machine)).status == "pass"


def test_a_link_that_was_slow_while_idle_or_waking_passes():
    rows = (
        telemetry(node(generation=1, width=8, utilization=0), 0)
        + telemetry(node(generation=1), 2)
        + telemetry(node(), 4)
    )
    assert judged("gpu_pcie", stressed(node(), telemetry=rows)).status == "pass"


@pytest.mark.parametrize(
    ("after", "hours", "status"),
    [
        ({"uncorrected": 1}, 0, "fail"),
        ({"corrected": 102}, 0, "pass"),
        ({"corrected": 103}, 0, "warn"),
        ({"corrected": 103}, 2, "pass"),
        ({"uncorrected": "N/A"}, 0, "unknown"),
        ({"uncorrected": "[GPU requires reset]"}, 0, "fail"),
        ({"lost": True}, 0, "fail"),
        ({"link_errors": {(2, "Recovery Errors"): 1}}, 0, "fail"),
        ({"link_errors": {(2, "CRC Errors"): 100}}, 0, "pass"),
        ({"link_errors": {(2, "CRC Errors"): 101}}, 0, "warn"),
    ],
)
def test_gpu_counters_that_grow(after, hours, status):
    load = stressed(node())[1].outputs["load"].stdout
    result = judged("gpu_counters", stressed(node(after=after), load=Evidence(load, duration_seconds=3600 * hours)))
    assert findings_of(result) == on_gpu_1(status)


def ecc(*counts):
    """GPU 1's uncorrected and corrected counts, volatile and then aggregate. With two, as older runs asked."""
    header, *rows = (row.split(", ") for row in ecc_counts(node()).splitlines())
    rows[1][1:] = map(str, counts)
    return "".join(", ".join(row[: 1 + len(counts)]) + "\n" for row in (header, *rows))


@pytest.mark.parametrize(
    ("persistence", "before", "after", "status"),
    [
        ("Disabled", (0, 0, 2, 40), (0, 0, 2, 140), "pass"),
        ("Disabled", (0, 0, 2, 40), (0, 0, 2, 141), "warn"),
        ("Disabled", (0, 0, 2, 40), (0, 0, 3, 40), "fail"),
        ("Disabled", (0, 0, "[N/A]", "[N/A]"), (0, 0, "[N/A]", "[N/A]"), "unknown"),
        ("Disabled", (0, 0), (0, 0), "unknown"),
        ("Disabled", (0, 3), (0, 5), "pass"),
        ("Enabled", (0, 0), (0, 0), "pass"),
        ("Enabled", (0, 0, 0, 7), (0, 101, 0, 7), "warn"),
        ("Enabled", (0, 5000), (0, 101), "warn"),
    ],
)
def test_ecc_errors_are_seen_though_the_volatile_counts_reset(persistence, before, after, status):
    run = stressed(host(gpus=4, persistence=persistence), ecc_before=ecc(*before), ecc_after=ecc(*after))
    assert findings_of(judged("gpu_counters", run)) == on_gpu_1(status)


@pytest.mark.parametrize(
    ("too_hot", "found"),
    [
        (stopped(node("dgx-spark"), 88)["too_hot"] | {"precaution": True}, ("unknown", "GPU 0")),
        (stopped(node("dgx-spark"), 90)["too_hot"] | {"precaution": True}, ("fail", "GPU 0")),
        (stopped(node("dgx-spark"), 88)["too_hot"] | {"limit_c": 85}, ("fail", "GPU 0")),
        ({"zone": "thermal_zone2", "temperature_c": 95.4}, ("unknown", "cooling")),
    ],
)
def test_a_gb10_that_is_stopped_as_a_precaution_neither_passes_nor_fails(too_hot, found):
    run = stressed(node("dgx-spark"), load=Evidence(cut_off="was stopped"), setup={"too_hot": too_hot})
    result = judged("gpu_thermal", run)
    assert (findings_of(result)[0], result.status) == (found, found[0])
    assert judged("gpu", run).blocked_by == "stress.gpu_thermal"


@pytest.mark.parametrize(("percent", "tflops", "status"), [(50, 44, "fail"), (10, 44, "unknown"), (10, 53, "pass")])
def test_a_gb10_is_not_called_slow_on_matrices_smaller_than_its_floor_assumes(percent, tflops, status):
    run = stressed(node("dgx-spark", tflops=tflops), filled={"filled_bytes": percent, "shared": True})
    assert judged("gpu_speed", run).status == status


def aer(**counts):
    folder = "/sys/bus/pci/devices/0000:33:00.0"
    return "".join(f"{folder}/aer_dev_{name}:TOTAL_ERR_X {count}\n" for name, count in counts.items()) + NO_AER


@pytest.mark.parametrize(
    ("counts", "status"),
    [
        ({"fatal": 1, "nonfatal": 9}, "fail"),
        ({"nonfatal": 6}, "warn"),
        ({"correctable": 61}, "warn"),
        ({"correctable": 60}, "pass"),
    ],
)
def test_pcie_errors_that_grow(counts, status):
    run = stressed(node(), aer_before=aer(nonfatal=5), aer_after=aer(**{"nonfatal": 5, **counts}))
    assert findings_of(judged("gpu_counters", run)) == on_gpu_1(status)


def test_counts_from_before_the_load_are_ignored():
    machine = host(gpus=4, uncorrected=3, corrected=5000, link_errors={(2, "Recovery Errors"): 7})
    assert judged("gpu_counters", stressed(machine)).status == "pass"


def test_links_that_were_not_read_before_the_load_are_ignored():
    machine = host(gpus=4, link_errors={(2, "Recovery Errors"): 7})
    before = "".join(listing(machine).splitlines(keepends=True)[:1])
    assert judged("gpu_counters", stressed(machine, nvlink_before=before)).status == "unknown"


@pytest.mark.parametrize("name", ["ecc_before", "ecc_after", "aer_after", "nvlink_before", "nvlink_after"])
@pytest.mark.parametrize("damaged", [Evidence("lorem\n"), Evidence(returncode=None, cut_off="gave no answer in 45 s")])
def test_counters_that_cannot_be_read_pass_nothing(name, damaged):
    assert judged("gpu_counters", stressed(node(), **{name: damaged})).status == "unknown"


OLD_XID = "[  400.000000] NVRM: Xid (PCI:0000:1b:00): 79, GPU has fallen off the bus.\n"
NEW_XID = "[  390.000000] NVRM: Xid (PCI:0000:33:00): 48, An uncorrectable double bit error (DBE)\n"
END = "-- end of the log, read at 900.0\n"


@pytest.mark.parametrize(
    ("after", "found"),
    [
        (OLD_XID + END, []),
        (OLD_XID + NEW_XID + END, [("fail", "GPU 1")]),
        (END, [("unknown", "stress")]),
        ("[  500.000000] a line of the flood\n" + END, [("unknown", "stress")]),
        (NEW_XID + END, [("fail", "GPU 1")]),
        (None, [("unknown", "stress")]),
    ],
)
def test_only_new_kernel_lines_count_whatever_their_clock_says(after, found):
    readings = (HostEvidence({"kernel": Evidence(text)} if text else {}) for text in (OLD_XID + END, after))
    assert findings_of(judged("gpu_counters", stressed(node(), **counters.outputs([KERNEL_LOG], *readings)))) == found


@pytest.mark.parametrize(
    ("log", "remedy"),
    [(Evidence("", "Operation not permitted", 1), "--sudo"), (Evidence(cut_off="hung"), "Rerun the test")],
)
def test_an_unread_kernel_log_has_the_remedy_for_its_cause(log, remedy):
    outputs = counters.outputs([KERNEL_LOG], *[HostEvidence({"kernel": log})] * 2)
    assert remedy in judged("gpu_counters", stressed(node(), **outputs)).suggested_remediation


def test_each_mig_instance_is_loaded_and_the_full_gpus_minimum_does_not_apply():
    machine = node(gpus=3)
    cards = machine.state(Gpus).cards
    cards[1].mig = cards[2].mig = "Enabled"
    instances = "".join(f"  MIG 3g.40gb     Device  {n}: (UUID: MIG-0{n})\n" for n in range(2))
    probes = {"gpu_listing": listing(machine).replace("GPU 2:", f"{instances}GPU 2:")}
    assert task_of(machine, "stress_task", **probes).command().endswith(f"{cards[0].uuid} MIG-00 MIG-01\n")
    run = stressed(machine, fault(2, "repeat", count=1), probes=probes)
    found = [(f.severity, f.component) for f in judged("gpu", run, **probes).findings]
    assert found == [("fail", "GPU 1 (0000:33:00.0), MIG device 1"), ("unknown", "GPU 2 (0000:4b:00.0)")]
    assert judged("gpu_speed", run, expect={"stress.bf16_tflops": 2000}, **probes).status == "pass"


@pytest.mark.parametrize(
    ("card", "words"), [({"lost": True}, "not responding"), ({"mig": "Enabled"}, "nothing to run on")]
)
def test_a_host_that_cannot_be_loaded_says_why(card, words):
    with pytest.raises(NoVerdict, match=words):
        task_of(host(gpus=2, every={"mig": "Enabled"}, **card), "stress_task")


@pytest.mark.parametrize(
    ("load", "nightly", "seconds"), [({}, False, 300), ({}, True, 60), ({"stress_seconds": 7200}, False, 7200)]
)
def test_how_long_the_load_runs(load, nightly, seconds):
    task = task_of(node(), "stress_task", load=load, nightly=nightly)
    assert f" --seconds {seconds} " in task.command() and task.timeout > task.seconds > seconds


@pytest.mark.parametrize(("reading", "peaks"), [(80, [80]), ("N/A", [])])
def test_the_memorys_peak_temperature_is_recorded_if_it_is_shown(reading, peaks):
    result = judged("gpu_thermal", stressed(node(gpus=1, memory_temperature=reading)))
    assert [m.value for m in result.measurements if m.name == "peak_memory_temperature_c"] == peaks


@pytest.mark.parametrize(("used", "messages"), [({0: 100, 1: 132}, ["Only 100 of the 132"]), ({}, [])])
def test_idle_sms_are_counted_for_each_gpu_that_was_verified(used, messages):
    filled = dict.fromkeys((0, 1), SimpleNamespace(sms=132))
    verified = {(number, "bf16"): SimpleNamespace(sms=sms) for number, sms in used.items()}
    findings = Findings()
    _report_idle_sms(SimpleNamespace(filled=filled, verified=verified), task_of(node(), "stress_devices"), findings)
    assert [finding.message.partition(" SMs")[0] for finding in findings.items] == messages


def test_a_named_pytorch_that_ran_the_load_is_no_warning():
    options = {"load": {"python": "/opt/venv/bin/python"}}
    assert judged("gpu", stressed(node(gpus=1), probes=options), **options).status == "pass"
