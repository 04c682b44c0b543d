"""The GPU stress load, and the five checks that judge it."""

from __future__ import annotations

import statistics
from collections.abc import Iterator
from typing import Any

from seatrial.checks import Expect, Expected, Findings, Key, Minimum, Trials, check
from seatrial.checks.view import as_no_verdict
from seatrial.core.errors import NotApplicable, NoVerdict, ParseError, Unknown, Unsupported
from seatrial.core.gpu import Gpu
from seatrial.core.model import Target, Trial
from seatrial.core.structs import replace
from seatrial.fixtures.host.gpu_slots import Slots
from seatrial.load.stress.devices import Device
from seatrial.load.stress.launch import Launcher
from seatrial.load.stress.settings import ENGINE
from seatrial.parsers.gpu_payload import DRIVER, Filled, PayloadRun
from seatrial.parsers.gpu_samples import Sample
from seatrial.suites.host import test_gpu_speed as at_rest
from seatrial.suites.rules.gpu import COOLING, gpus_reporting
from seatrial.suites.rules.stress import counters, thermal
from seatrial.suites.rules.stress.digests import compare_with_peer_hosts
from seatrial.suites.rules.stress.faults import FIX_PYTORCH, parse_run, report_faults, require_finished
from seatrial.suites.rules.stress.rates import Rate, check_limits, peer_medians

SUBJECT = "stress"
MIN_FILLED_PERCENT = 50
#: For unified memory. Below this, a GB10 also multiplies smaller matrices than its profile's minimum assumes.
MIN_UNIFIED_PERCENT = 15
#: Healthy GPUs of one model differ by several percent at their power cap.
FRACTION_OF_PEER_MEDIAN = 0.85
#: Below this share of its power limit, the driver engine has not tested a GPU's cooling.
MIN_POWER_PERCENT = 85
BF16 = Key("stress.bf16_tflops", float, "Minimum sustained bf16 matrix throughput of a GPU.")
TEMPERATURE = Key("stress.temperature_c", float, "The core temperature under load to warn above.")
_SLOW = "Compare its clock, power and temperature with its peers in the report. Reset it; if still slow, replace it."
_ALL_SLOW = "All the GPUs are slow. Check the power limit, the clocks and the cooling, and try another PyTorch."
_USE_PYTORCH = "Under `load:`, set `python` or `image` to a PyTorch with CUDA, and rerun the test."
_FREE = "Stop whatever is using the memory, or reset the GPU, then rerun the test."
_FREE_SHARED = "Free memory, drop the page cache (`sync; echo 3 >/proc/sys/vm/drop_caches`), then rerun the test."


def _completed(trial: Trial) -> PayloadRun:
    """Return the parsed run. If the load did not finish, raise `Unknown`, blocked by the check that reports why."""
    if "too_hot" in trial.setup:
        raise Unknown("the load was stopped early", blocked_by="stress.gpu_thermal")
    try:
        require_finished(trial, run := parse_run(trial))
    except Unknown as why:
        raise Unknown(why.message, evidence=why.evidence, remedy=why.remedy, blocked_by="stress.gpu") from None
    return run


def _require_all_loaded(trial: Trial, devices: list[Device]) -> None:
    if len(_completed(trial).finished or ()) < len(devices):
        raise Unknown("a GPU dropped out of the load", blocked_by="stress.gpu")


def _is_underfilled(filled: Filled) -> bool:
    minimum = MIN_UNIFIED_PERCENT if filled.shared else MIN_FILLED_PERCENT
    return 100 * filled.filled_bytes < minimum * filled.total_bytes


def _report_untested_precisions(run: PayloadRun, findings: Findings) -> None:
    if untested := {step: why for (_, step), why in run.unsupported.items() if step != "copy"}:
        findings.warn(
            "PyTorch",
            f"This PyTorch cannot multiply in {' or '.join(untested)}, so those tensor cores were not tested",
            evidence="\n".join(f"{step}: {why}" for step, why in untested.items()),
            remedy="Under `load:`, set `python` or `image` to a newer PyTorch.",
        )


def _report_unused_pytorch(trial: Trial, expect: Expect, findings: Findings) -> None:
    """A host need not have PyTorch. But one that the inventory names should work."""
    reason = trial.setup.get("engine_reason")
    if reason and expect.setting(ENGINE) != DRIVER and Launcher.of(expect) != Launcher():
        findings.warn("PyTorch", f"The load ran with the driver alone, since {reason}", remedy=FIX_PYTORCH)


def _report_idle_sms(run: PayloadRun, devices: list[Device], findings: Findings) -> None:
    for number, filled in run.filled.items():
        used = max((verified.sms for (gpu, _), verified in run.verified.items() if gpu == number), default=None)
        if used and filled.sms and used < filled.sms:
            message = f"Only {used} of the {filled.sms} SMs of {devices[number].label} were given work"
            findings.unknown(devices[number], message, remedy="Stop MPS, if it is running, and rerun the test.")


@check(markers=["nightly"], caused_by=["nvlink.fabric_manager"])
def test_gpu(
    stress_trials: Trials, stress_devices: list[Device], gpus: list[Gpu], expect: Expect, findings: Findings
) -> None:
    """Under full load every GPU computes correct results, passes a memory test, and has no error or hang.

    It fills 90% of the free memory, multiplies random matrices of several magnitudes in each precision, and copies
    between GPUs. Each product is compared bit for bit with a repeat and with peer GPUs. Without PyTorch it needs only
    the driver, and then also compares the SMs of each GPU.
    """
    (trial,) = stress_trials
    run = parse_run(trial, len(stress_devices)) if trial.outputs["load"].stdout.strip() else _completed(trial)
    faults = compare_with_peer_hosts(run, stress_trials, stress_devices, findings)
    report_faults(faults, run.ring, stress_devices, stress_trials, findings)
    _report_untested_precisions(run, findings)
    _report_unused_pytorch(trial, expect, findings)
    _report_idle_sms(run, stress_devices, findings)
    engine: dict[str, Any] = {"engine": run.engine, "engine_reason": trial.setup.get("engine_reason")}
    for number, filled in run.filled.items():
        device, percent = stress_devices[number], round(100 * filled.filled_bytes / filled.total_bytes, 1)
        untested = {step: why for (gpu, step), why in run.unsupported.items() if gpu == number}
        precisions = [name for gpu, name in run.rates if gpu == number]
        findings.measure(device, "memory_filled_percent", percent, untested=untested, precisions=precisions, **engine)
        if _is_underfilled(filled):
            message = f"Only {percent:g}% of the memory of {device.label} was free to be tested"
            findings.warn(device, message, remedy=_FREE_SHARED if filled.shared else _FREE)
    for gpu in gpus:
        if all(device.gpu is not gpu for device in stress_devices):
            findings.unknown(gpu, f"{gpu.label} has no MIG instance to load", remedy="Create one, or disable MIG.")
    worked = {gpu for gpu, _ in run.rates}.intersection(_completed(trial).finished or ())
    accounted_for = worked | {fault.gpu for fault in run.faults}
    for number, device in enumerate(stress_devices):
        if number not in accounted_for:
            findings.unknown(device, f"The load shows no work on {device.label}", remedy="Rerun the test.")


def _rate_name(run: PayloadRun, precision: str) -> str:
    """The driver engine is slower by design. With names of their own, its rates never look like a regression."""
    return f"driver_{precision}_tflops" if run.engine == DRIVER else f"{precision}_tflops"


def _sustained(trial: Trial) -> Iterator[Rate]:
    """The median of the run's second half, when the GPU is hot."""
    run = parse_run(trial)
    for (gpu, precision), points in run.rates.items():
        value = statistics.median(tflops for _, tflops in points[len(points) // 2 :])
        yield Rate(_rate_name(run, precision), (gpu,), value, run.filled[gpu].model, f"in {precision}")


def _best_bf16(trials: Trials) -> float:
    """Return the highest bf16 rate among this host's GPUs and the medians of their peers."""
    (trial,) = trials
    rates = [rate for rate in _sustained(trial) if rate.metric == "bf16_tflops"]
    medians = [peer_medians(trials, _sustained).get((rate.metric, rate.peer_key)) for rate in rates]
    return max([rate.value for rate in rates] + [median.value for median in medians if median], default=0)


def _require_a_comparison(rates: list[Rate], trials: Trials, target: Target, expect: Expect) -> None:
    """The driver engine can show that a GPU meets the inventory's minimum, but not that it misses it."""
    if BF16.name in target.expect and (stated := expect(BF16)):
        if any(rate.value < stated.value for rate in rates if rate.metric == "driver_bf16_tflops"):
            message = f"the inventory sets {BF16.name}, and the driver engine is too slow to verify that"
            raise Unsupported(message, remedy=_USE_PYTORCH)
    elif any((rate.metric, rate.peer_key) not in peer_medians(trials, _sustained) for rate in rates):
        message = "the driver engine has no minimum speed, and there is no peer GPU to compare with"
        raise Unsupported(message, remedy=_USE_PYTORCH, optional=not expect.mode.acceptance)


@check(markers=["nightly"], caused_by=["stress.gpu_thermal", "gpu.throttle"])
def test_gpu_speed(
    stress_trials: Trials, stress_devices: list[Device], target: Target, expect: Expect, findings: Findings
) -> None:
    """Once hot, each GPU meets its profile's matrix throughput, and is within 15% of peer GPUs in each precision.

    The minimum assumes PyTorch. With the driver alone, GPUs are only compared with their peers.
    """
    (trial,) = stress_trials
    run = _completed(trial)
    has_mig = any(device.instance is not None for device in stress_devices)
    floor = None if has_mig or run.engine == DRIVER else expect(BF16)
    all_slow = floor is not None and _best_bf16(stress_trials) < floor.value
    if all_slow and any(filled.shared and _is_underfilled(filled) for filled in run.filled.values()):
        raise Unknown("too little memory was free for matrices of full size", remedy=_FREE_SHARED)
    limits = {}
    for (gpu, precision), points in run.rates.items():
        key = BF16 if floor and precision == "bf16" else None
        limits[precision] = Minimum(_rate_name(run, precision), "TFLOP/s", key, FRACTION_OF_PEER_MEDIAN)
        if precision == "bf16":
            findings.series(stress_devices[gpu], _rate_name(run, precision), points)
    remedy = _ALL_SLOW if all_slow else _SLOW
    rates = check_limits(stress_trials, _sustained, [*limits.values()], stress_devices, expect, findings, remedy=remedy)
    _require_all_loaded(trial, stress_devices)
    if not run.rates:
        raise Unknown("the load shows no work", blocked_by="stress.gpu")
    if any(fault.kind == "known" for fault in run.faults):
        raise Unknown("the driver engine failed its self-test", blocked_by="stress.gpu")
    if run.engine == DRIVER:
        _require_a_comparison(rates, stress_trials, target, expect)


def _physical_gpus(devices: list[Device]) -> list[Gpu]:
    return list({device.gpu.uuid: device.gpu for device in devices}.values())


def _memory_limit(gpu: Gpu) -> float:
    return gpu.memory_max_operating_c or at_rest.MEMORY_LIMIT_C


def _report_temperature(gpu: Gpu, samples: list[Sample], ceiling: Expected[float] | None, findings: Findings) -> None:
    """Report only the first of throttling, a hot core and hot memory, since each explains the next."""
    hottest = max(samples, key=lambda sample: sample.temperature_c or 0)
    memory = max(samples, key=lambda sample: sample.memory_temperature_c or 0)
    peak, memory_limit = hottest.temperature_c or 0, _memory_limit(gpu)
    limit, basis = (ceiling.value, ceiling.basis) if ceiling else (None, None)
    findings.measure(gpu, "peak_temperature_c", peak, ceiling=limit, basis=basis)
    before = len(findings.items)
    at_rest.test_throttle([thermal.as_gpu(gpu, thermal.most_severe(samples))], findings)
    if len(findings.items) > before:
        return
    if ceiling and peak > ceiling.value:
        message = f"Expected at most {ceiling.value:g} C under load, but found {peak:g} C on {gpu.label}"
        findings.warn(gpu, message, evidence=hottest.as_csv, basis=ceiling.basis, remedy=COOLING)
    elif (memory_c := memory.memory_temperature_c or 0) >= memory_limit:
        message = f"Expected memory under {memory_limit} C under load, but found {memory_c:g} C on {gpu.label}"
        findings.warn(gpu, message, evidence=memory.as_csv, remedy=COOLING)


def _measure_power(gpu: Gpu, samples: list[Sample], findings: Findings) -> str | None:
    """Record the watts reached as a share of the limit. Return what falls short of a thermal test, if anything."""
    watts = thermal.watts_reached(samples)
    if watts is None or not gpu.power_limit_w:
        return f"{gpu.label} does not report its power and its limit"
    percent = round(100 * watts / gpu.power_limit_w, 1)
    findings.measure(gpu, "power_limit_percent", percent, power_w=watts, limit_w=gpu.power_limit_w)
    if percent < MIN_POWER_PERCENT:
        return f"{gpu.label} drew {watts:.0f} W, {percent:g}% of its limit, and {MIN_POWER_PERCENT}% is needed"
    return None


@check(markers=["nightly"], caused_by=["gpu.throttle"])
def test_gpu_thermal(stress_trials: Trials, stress_devices: list[Device], expect: Expect, findings: Findings) -> None:
    """Under load no GPU is throttled by heat or the power brake, or is hotter than expected or than peer GPUs.

    Running at the power cap is normal. A GPU that passes its temperature limit stops its host's load. With the
    driver alone, it is not tested unless each GPU reaches 85% of its power limit.
    """
    (trial,) = stress_trials
    gpus = _physical_gpus(stress_devices)
    stopped_by = thermal.report_thermal_stop(trial, gpus, findings, expect(TEMPERATURE))
    medians = peer_medians(stress_trials, thermal.peaks)
    shortfalls = []
    try:
        for gpu, samples in thermal.samples_by_gpu(trial, gpus):
            for name in thermal.SERIES:
                if points := [(s.seconds, getattr(s, name)) for s in samples if getattr(s, name) is not None]:
                    findings.series(gpu, name, points)
            if memory_c := max(sample.memory_temperature_c or 0 for sample in samples):
                findings.measure(gpu, "peak_memory_temperature_c", memory_c, ceiling=_memory_limit(gpu))
            if gpu.pci_address != stopped_by:
                ceiling = expect(TEMPERATURE) or thermal.ceiling_by_peers(gpu, trial, medians)
                _report_temperature(gpu, samples, ceiling, findings)
            shortfalls.append(_measure_power(gpu, samples, findings))
    finally:
        _require_all_loaded(trial, stress_devices)
    if trial.setup.get("engine") == DRIVER and (shortfall := next(filter(None, shortfalls), None)):
        message = f"the driver engine was no thermal test: {shortfall}"
        raise Unsupported(message, remedy=_USE_PYTORCH, optional=not expect.mode.acceptance)


@check(markers=["nightly"], caused_by=["gpu.pcie_width", "pcie.links"])
def test_gpu_pcie(
    stress_trials: Trials, stress_devices: list[Device], slots: Slots | None, expect: Expect, findings: Findings
) -> None:
    """Under load each GPU's PCIe link keeps all its lanes and reaches its full speed, which an idle link need not."""
    (trial,) = stress_trials
    gpus = [gpu for gpu in _physical_gpus(stress_devices) if not gpu.is_superchip]
    if not gpus:
        raise NotApplicable("these GPUs reach the CPU over NVLink-C2C, not PCIe")
    try:
        for gpu, samples in thermal.samples_by_gpu(trial, gpus):
            if busy := [sample for sample in samples if sample.is_busy]:
                narrowest = min(busy, key=lambda sample: (sample.pcie_width or 0, -(sample.pcie_generation or 0)))
                loaded = replace(thermal.as_gpu(gpu, narrowest), utilization_percent=100)
                for reporting in gpus_reporting([loaded], "PCIe link", "pcie_width", "pcie_generation"):
                    at_rest.judge_pcie_link(reporting, gpus, slots, None, expect, findings)
    finally:
        _require_all_loaded(trial, stress_devices)


@check(markers=["nightly"])
def test_gpu_counters(stress_trials: Trials, stress_devices: list[Device], gpus: list[Gpu], findings: Findings) -> None:
    """The load causes no Xid, no uncorrected ECC or PCIe error, no NVLink recovery, and few corrected errors."""
    (trial,) = stress_trials
    rules = [counters.report_kernel, counters.report_ecc, counters.report_aer]
    unreadable = []
    if "nvlink_before" in trial.outputs:
        rules.append(counters.report_nvlink)
    for rule in rules:
        try:
            rule(trial, gpus, findings)
        except (NoVerdict, ParseError) as why:
            unreadable.append(as_no_verdict(why, "the counters"))
    _require_all_loaded(trial, stress_devices)
    if unreadable:
        raise unreadable[0]
