"""Remedies and helpers shared by the GPU checks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from seatrial.checks import Baseline
from seatrial.core.errors import NotApplicable, NotShown, Unknown
from seatrial.core.gpu import Gpu, require_responsive
from seatrial.fixtures.host.counters import Growth, Window

BUSY_PERCENT = 90
UNREADABLE = "Look for Xid lines in the kernel log, and rerun the check. If the error persists, reset the GPU."
RESET = "Drain the node and reset the GPU (`seatrial fix gpu-reset`), or reboot the node."
REPLACE = "Drain the node, save the output of nvidia-bug-report.sh, and have the GPU replaced."
COOLING = "Check the fans, the inlet air or coolant, and the seating of the heat sink."
RESEAT = "Drain the node and power-cycle it. If the fault persists, reseat or replace the GPU."


def gpus_reporting(gpus: Sequence[Gpu], what: str, *names: str) -> Iterator[Gpu]:
    """Yield the GPUs that report any of these fields. Then raise if a GPU could not be checked, or none has them."""
    any_reported, missing, failed = False, None, []
    for gpu in gpus:
        if has_value := any(getattr(gpu, name) is not None for name in names):
            any_reported = True
            yield gpu
            if not (gpu.unreadable or gpu.lost):
                continue
        error = next((gpu.unreadable[name] for name in names if name in gpu.unreadable), None)
        if gpu.is_unresponsive:
            if error or not has_value:
                failed.append(gpu)
        elif error:
            missing = Unknown(f"{gpu.label} did not report its {what}: {error}", evidence=error, remedy=UNREADABLE)
        elif not (missing or has_value or all(map(gpu.may_omit, names)) or gpu.shown.intersection(names)):
            missing = NotShown(f"nvidia-smi does not show the {what} of {gpu.label}")
    if missing and not (failed and isinstance(missing, NotShown)):
        raise missing
    require_responsive(failed)
    if not any_reported:
        raise NotApplicable(f"no GPU here reports its {what}")


def counter_growth(gpu: Gpu, counter: str, baseline: Baseline, window: Window) -> Growth:
    """The increase of a GPU's counter since the previous run, or since boot."""
    earlier = (getattr(then, counter) for then in baseline.get("gpus") or () if then.uuid == gpu.uuid)
    return window.growth(getattr(gpu, counter), next(earlier, None))
