"""The two engines of the stress and copy loads: PyTorch, and the driver alone."""

from __future__ import annotations

from msgspec import Struct

from seatrial.core.errors import ParseError
from seatrial.core.model import Evidence
from seatrial.load.stress.launch import Launcher
from seatrial.parsers import gpu_payload
from seatrial.parsers.cuda_errors import Cause
from seatrial.parsers.gpu_payload import DRIVER, TORCH

_SOFTWARE_CAUSES = (None, Cause.SETUP, Cause.NO_DEVICE)


class Engine(Struct, frozen=True):
    #: `TORCH` or `DRIVER`.
    name: str
    launcher: Launcher
    #: Why it is not PyTorch, if that is known before the load.
    reason: str = ""
    #: The engine to use if this one turns out to be unable to use the GPUs.
    fallback: Engine | None = None

    def payload(self, load: str) -> str:
        """`load` is stress or bandwidth."""
        return f"{'gpu' if self.name == TORCH else 'driver'}_{load}"

    @property
    def plan_line(self) -> str:
        if self.name == DRIVER:
            return f"With the driver alone ({self.reason})"
        return "With PyTorch" + (" (or the driver alone, if PyTorch cannot use the GPUs)" if self.fallback else "")


def why_pytorch_cannot_run(load: Evidence) -> str | None:
    """Return nothing if any GPU completed the load, or if anything points at a GPU: that must not be hidden."""
    try:
        run = gpu_payload.parse(load.stdout)
    except ParseError:
        never_began = not load.cut_off and load.returncode and not gpu_payload.has_events(load.stdout)
        return (load.stderr.strip().splitlines() or [f"it {load.ending}"])[-1][:400] if never_began else None
    if run.finished == () and run.faults and all(f.kind == "error" and f.cause in _SOFTWARE_CAUSES for f in run.faults):
        return run.faults[0].text
    return None
