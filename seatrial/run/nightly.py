"""Options for recurring runs: the history, the load budget and the exit code."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from seatrial.core.errors import UsageError
from seatrial.reporting.gate import Gate
from seatrial.run.budget import Budget
from seatrial.run.options import option
from seatrial.run.start import RUNS

DEFAULT_HISTORY = RUNS / "history.sqlite"


@dataclass(frozen=True)
class NightlyOptions:
    history: str | None = option(
        f"Add the run to this history, and report changes first. Default, where one is needed: {DEFAULT_HISTORY}.",
        "FILE",
    )
    new_only: bool = option("Only faults that are new to the history set the exit code.", default=False)
    min_coverage: float | None = option(
        "Exit 1 if a smaller share of the applicable checks ran.", "PERCENT", type=float
    )
    load_nodes: int | None = option("Load at most this many hosts, least recently loaded first.", "N", type=int)
    load_minutes: float | None = option("Plan at most this much load.", "MINUTES", type=float)

    def __post_init__(self) -> None:
        if not 0 <= (self.min_coverage or 0) <= 100:
            raise UsageError("--min-coverage must be from 0 to 100")
        if not ((self.load_nodes or 0) >= 0 and (self.load_minutes or 0) >= 0):
            raise UsageError("--load-nodes and --load-minutes must be 0 or more")


class NightlySettings:
    """The options, resolved. The history is read before any host is contacted, so a bad file fails early."""

    def __init__(self, options: NightlyOptions, *, nightly: bool, has_output: bool, strict: bool) -> None:
        limited = options.load_nodes is not None or options.load_minutes is not None
        needed = limited or options.new_only or (nightly and not has_output)
        default = DEFAULT_HISTORY if needed else None
        self.history = Path(options.history) if options.history else default
        last_loaded, self.earlier_hardware = {}, {}
        if self.history:
            from seatrial.reporting.history import open_history  # Late, as most runs keep none.

            with open_history(self.history) as history:
                last_loaded, self.earlier_hardware = history.last_loaded(), history.earlier_hardware()
        seconds = None if options.load_minutes is None else options.load_minutes * 60
        self.budget = Budget(options.load_nodes, seconds, last_loaded) if limited or nightly else None
        self.gate = Gate(strict, options.new_only, options.min_coverage)
