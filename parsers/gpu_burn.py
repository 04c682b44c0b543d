"""gpu-burn output. Only the progress lines prove that a GPU was tested; the exit code and the final OK do not."""

from __future__ import annotations

import math
import re
from typing import ClassVar

from msgspec import Struct, field

from seatrial.core.errors import ParseError
from seatrial.core.regex import regex

_PROGRESS = regex(r"(?:(\d{1,3}\.\d)% +)?proc'd: ")
_WORK = regex(r"(-?\d{1,12})K?(?: \((\d{1,12}|inf) Gflop/s\))?")
_ERROR_COUNT = regex(r"-?\d{1,12}(?: {1,3}\((DIED|WARNING)!\))?")
_VERDICT = regex(r"GPU (\d{1,3}): (OK|FAULTY)")
_TESTED = regex(r"Tested (\d{1,3}) GPUs:")
_SECONDS = regex(r"Burning for (\d{1,9}) seconds")
#: A worker prints one of these as it exits, without its GPU's index, and often at the end of a progress line.
_EXIT_ERRORS = ("Couldn't init a GPU test", "Failure during compute")
_ERROR_MESSAGE = regex(
    rf"{'|'.join(_EXIT_ERRORS)}|Couldn't init CUDA|No CUDA devices|No clients are alive|terminate called|what\(\):"
    r"|Segmentation fault|error while loading shared libraries"
)
#: The operations that gpu-burn counts for one product. Older versions multiply smaller matrices.
_GFLOP_A_PRODUCT = 1100
#: A GPU has stalled when it has been silent this long, and for this many of its batches.
_STALL_SECONDS, _STALL_BATCHES = 10, 4
_MAX_ERRORS = 200


class BurnedGpu(Struct, frozen=True):
    index: int
    #: As of the last progress line; None if there is none.
    products: int | None
    gflop_s: float | None
    died: bool
    miscalculated: bool
    #: What its worker printed as it died. If several died together, this has the errors of all of them.
    exit_errors: tuple[str, ...] = ()
    #: Its worker is alive but made no progress. gpu-burn waits for a failed GPU until the end, then prints OK.
    stalled: bool = False
    #: Whether any progress line showed work on this GPU.
    worked: bool = False


class BurnRun(Struct, frozen=True):
    released_keys: ClassVar = {"whole": "complete", "complaints": "errors"}

    gpus: tuple[BurnedGpu, ...]
    #: Whether the final summary lists every GPU.
    complete: bool
    errors: tuple[str, ...]
    last_progress: str
    #: Exit errors that no progress line links to a GPU.
    unattributed_errors: tuple[str, ...] = ()


class _Progress(Struct):
    """The progress lines so far. The dictionaries are by GPU."""

    percent: float = 0
    line: str = ""
    counts: str = ""
    work: dict[int, tuple[int, float | None]] = field(default_factory=dict)
    grew_at: dict[int, float] = field(default_factory=dict)
    #: The products of one batch, or a multiple of that.
    batch: dict[int, int] = field(default_factory=dict)
    wrong: set[int] = field(default_factory=set)
    dead: dict[int, tuple[str, ...]] = field(default_factory=dict)
    pending: list[str] = field(default_factory=list)
    deaths: int = 0

    def read(self, start: re.Match[str], line: str) -> None:
        counts, has_errors, rest = line[start.end() :].partition("errors: ")
        if not has_errors:
            return
        self.percent, self.line = float(start[1] or self.percent), line[:1000]
        # Once a process has died, the same line is redrawn hundreds of thousands of times.
        if counts == self.counts and self.dead and "WARNING" not in rest:
            return
        self.counts = counts
        marks = dict(enumerate(_ERROR_COUNT.findall(rest.partition("temps:")[0])))
        self.wrong |= {gpu for gpu, mark in marks.items() if mark == "WARNING"}
        for gpu, (count, rate) in enumerate(_WORK.findall(counts)):
            products = int(count)
            if products > self.work.get(gpu, (0, None))[0]:
                self.grew_at[gpu], self.batch[gpu] = self.percent, math.gcd(self.batch.get(gpu, 0), products)
            self.work[gpu] = products, float(rate) if rate.isdecimal() else None
            if (products == -1 or marks.get(gpu) == "DIED") and gpu not in self.dead:
                self._note_death(gpu)

    def _note_death(self, gpu: int) -> None:
        self.dead[gpu] = tuple(dict.fromkeys(self.pending))
        self.deaths += 1
        if self.deaths >= len(self.pending):
            self.pending, self.deaths = [], 0

    def has_stalled(self, gpu: int, run_seconds: int) -> bool:
        products, rate = self.work.get(gpu, (0, None))
        if products <= 0 or not rate or gpu not in self.grew_at:
            return False
        silent = (self.percent - self.grew_at[gpu]) / 100 * run_seconds
        return silent > max(_STALL_SECONDS, _STALL_BATCHES * self.batch[gpu] * _GFLOP_A_PRODUCT / rate)


def detect(text: str) -> int:
    if "%  proc'd: " in text or (_TESTED.search(text) and _VERDICT.search(text)):
        return 100
    return 70 if _SECONDS.search(text) or any(f"{words}: " in text for words in _EXIT_ERRORS) else 0


def parse(text: str) -> BurnRun:
    progress, errors = _Progress(), dict[str, None]()
    for line in map(str.strip, text.splitlines()):
        if start := _PROGRESS.search(line, 0, 200):
            progress.read(start, line)
        if len(errors) < _MAX_ERRORS and (found := _ERROR_MESSAGE.search(line, max(line.find("temps:"), 0))):
            message = line[found.start() :][:300]
            errors[message] = None
            if found[0] in _EXIT_ERRORS and len(progress.pending) < _MAX_ERRORS:
                progress.pending.append(message)
    verdicts = {int(gpu): verdict for gpu, verdict in _VERDICT.findall(text)}
    if not (progress.work or verdicts or errors):
        raise ParseError("it shows no progress and no result")
    seconds, tested = _SECONDS.search(text), _TESTED.search(text)
    gpus = []
    for index in sorted({*progress.work, *verdicts}):
        products, rate = progress.work.get(index, (None, None))
        died = index in progress.dead
        # What it counts as a dead process's errors is garbage, which also makes it say FAULTY.
        wrong = index in progress.wrong or (verdicts.get(index) == "FAULTY" and not died)
        stalled = progress.has_stalled(index, int(seconds[1]) if seconds else 0)
        exit_errors, worked = progress.dead.get(index, ()), index in progress.grew_at
        gpus.append(BurnedGpu(index, products, rate, died, wrong, exit_errors, stalled, worked))
    complete = bool(tested and len(verdicts) == int(tested[1]) > 0)
    return BurnRun(tuple(gpus), complete, tuple(errors), progress.line, tuple(dict.fromkeys(progress.pending)))
