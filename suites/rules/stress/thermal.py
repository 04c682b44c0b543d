"""Rules for the temperature and throttling samples taken during a load."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from seatrial.checks import Expected, Findings
from seatrial.core.errors import Unknown
from seatrial.core.gpu import Gpu
from seatrial.core.model import Evidence, Trial
from seatrial.core.structs import as_dict, replace
from seatrial.load.stress.telemetry import DEFAULT_STOP_C, MAX_SAMPLES
from seatrial.parsers import gpu_samples, nvidia_smi
from seatrial.parsers.gpu_payload import TORCH
from seatrial.parsers.gpu_samples import HW_SLOWDOWN, HW_THERMAL, SEVERE_REASONS, Sample
from seatrial.suites.rules.gpu import COOLING
from seatrial.suites.rules.stress.rates import Medians, Rate

#: Degrees above the median that cause a warning. Air-cooled GPUs vary widely with their position in the chassis.
ABOVE_SAME_SLOT, ABOVE_ANY_SLOT = 15, 25
SERIES = ("temperature_c", "memory_temperature_c", "power_w", "clock_mhz")
_MAX_GAP_SECONDS = 90
_PRECAUTION = (
    "A GB10 that gets much hotter can hang or lose power. Clear its vents and cool the room, then rerun the test. "
    "To load it regardless, set `stress_stop_c` under `load:`."
)


def report_thermal_stop(
    trial: Trial, gpus: Sequence[Gpu], findings: Findings, configured: Expected[float] | None = None
) -> str | None:
    """Report a load that was stopped for overheating, and return the PCI address of the GPU that caused it."""
    if not (too_hot := trial.setup.get("too_hot")):
        return None
    if "zone" in too_hot:
        message = f"The load was stopped as a precaution: {too_hot['zone']} reached {too_hot['temperature_c']:g} C"
        findings.unknown("cooling", message, remedy=_PRECAUTION)
        return None
    [[sample]] = gpu_samples.parse(too_hot["sample"]).values()
    gpu = {gpu.pci_address: gpu for gpu in gpus}.get(sample.address, Gpu(pci_address=sample.address))
    earlier = gpu_samples.parse(trial.outputs.get("telemetry", Evidence()).stdout).get(sample.address, ())
    peak = max(each.temperature_c or 0 for each in (sample, *earlier))
    ceiling = configured or Expected(too_hot["limit_c"], "the temperature that stops the load")
    findings.measure(gpu, "peak_temperature_c", peak, ceiling=ceiling.value, basis=ceiling.basis)
    if (sample.reasons or 0) & HW_THERMAL:
        why = f"{gpu.label} went into HW Thermal Slowdown"
    elif too_hot.get("precaution") and (sample.temperature_c or 0) < DEFAULT_STOP_C:
        message = f"The load was stopped as a precaution: {gpu.label} reached {sample.temperature_c:g} C"
        findings.unknown(gpu, message, evidence=sample.as_csv, remedy=_PRECAUTION)
        return sample.address
    else:
        why = f"{gpu.label} reached {sample.temperature_c:g} C, and its limit is {too_hot['limit_c']} C"
    findings.fail(
        gpu, f"The load was stopped after {sample.seconds:g} s: {why}", evidence=sample.as_csv, remedy=COOLING
    )
    return sample.address


def samples_by_gpu(trial: Trial, gpus: Sequence[Gpu]) -> Iterator[tuple[Gpu, list[Sample]]]:
    """Yield each GPU that has samples. Then raise `Unknown` if any was never busy, or its samples end early."""
    telemetry, missing = trial.outputs["telemetry"], None
    by_address = gpu_samples.parse(telemetry.stdout)
    # The last stored sample may be from the start of its window, and windows are longest just after they double.
    latest_expected = telemetry.duration_seconds * (1 - 4 / MAX_SAMPLES) - _MAX_GAP_SECONDS
    for gpu in gpus:
        samples = [each for each in by_address.get(gpu.pci_address or "", ()) if each.temperature_c is not None]
        if samples:
            yield gpu, samples
        if not samples or samples[-1].seconds < latest_expected:
            missing = Unknown(
                f"nvidia-smi did not report on {gpu.label} throughout the load", evidence=telemetry.stderr
            )
        elif not any(sample.is_busy for sample in samples):
            missing = Unknown(f"{gpu.label} was never seen busy", remedy="Set stress_seconds to 30 or more.")
    if missing:
        raise missing


def watts_reached(samples: Sequence[Sample]) -> float | None:
    """The upper quartile while busy: the precisions take turns, and draw different power."""
    watts = sorted(sample.power_w for sample in samples if sample.is_busy and sample.power_w is not None)
    return watts[3 * len(watts) // 4] if watts else None


def most_severe(samples: Sequence[Sample]) -> Sample:
    """Ignore a single HW Slowdown with no other reason: it also appears briefly when the clocks change."""
    others = [sample for sample in samples if (sample.reasons or 0) & SEVERE_REASONS != HW_SLOWDOWN]
    return max(others if len(others) == len(samples) - 1 > 0 else samples, key=lambda sample: sample.sort_key)


def as_gpu(gpu: Gpu, sample: Sample) -> Gpu:
    """Return the GPU with the sample's values, so that the host checks' rules can be applied to it."""
    seen = nvidia_smi.parse(sample.as_csv).gpus[0]
    values = {name: value for name, value in as_dict(seen).items() if name in seen.shown or name in seen.printed}
    return replace(gpu, **values, printed={**gpu.printed, **seen.printed})


def _peak_metric(trial: Trial) -> str:
    """One engine may heat a GPU more than the other."""
    return f"peak with {trial.setup.get('engine', TORCH)}"


def peaks(trial: Trial) -> Iterator[Rate]:
    """Yield each GPU's peak temperature twice: keyed by its model and slot, and by its model alone."""
    for address, samples in gpu_samples.parse(trial.outputs["telemetry"].stdout).items():
        model, peak = trial.setup["models"].get(address), max(sample.temperature_c or 0 for sample in samples)
        if model and peak and any(sample.is_busy for sample in samples):
            yield from (Rate(_peak_metric(trial), (), peak, peer_key) for peer_key in ((model, address), model))


def ceiling_by_peers(gpu: Gpu, trial: Trial, medians: Medians) -> Expected[float] | None:
    margins = (((gpu.name, gpu.pci_address), ABOVE_SAME_SLOT, " in its slot"), (gpu.name, ABOVE_ANY_SLOT, ""))
    ceilings = (
        Expected(median.value + margin, f"{margin} C above {median.basis}{where}")
        for peer_key, margin, where in margins
        if (median := medians.get((_peak_metric(trial), peer_key)))
    )
    return min(ceilings, key=lambda ceiling: ceiling.value, default=None)
