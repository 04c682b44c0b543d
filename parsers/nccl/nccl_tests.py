"""What the programs of nccl-tests print, from NCCL 1's layout to today's."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec import Struct

from seatrial.core.errors import ParseError
from seatrial.core.regex import regex
from seatrial.parsers.nccl import log as nccl_log
from seatrial.parsers.nccl.log import NcclLog

_NUMBER = r"-?\d{1,20}(?:\.\d{0,9})?(?:e[+-]\d{2,3})?"
_CELL = regex(rf"{_NUMBER}|N/A|-?nan|-?inf")
_ROW = regex(
    r"(?<![\w.])(\d{1,20})[ \t]+(\d{1,20})[ \t]+(u?int\d{0,2}|char|half|float|double|bfloat16|fp?8\w{1,8})\b"
    r"(?:[ \t]+(sum|prod|max|min|avg|mulsum|none)\b)?"
)
# A row is written in three pieces, and mpirun can put the rank's tag before each.
_TAG = regex(r"\[\d{1,6}(?:,\d{1,6})?\](?:<stdout>:)?")
_COLUMNS = regex(r"\balgbw\s+busbw\b")
_OPTIONS = regex(r"nThread \d{1,9} nGpus \d{1,9} minBytes \d{1,20} maxBytes (\d{1,20})")
_RANK = regex(
    r"\bRank +(\d{1,9}) (?:Group +\d{1,9} )?(?:(?:Pid +\d{1,9} )?on +(\S{1,255})|uses)"
    r" device +(\d{1,9}) \[\S{1,20}\] (.*)"
)
_OUT_OF_BOUNDS = regex(r"Out of bounds values *: *(\d{1,20}) +(?:OK|FAILED)")
_AVERAGE = regex(rf"Avg bus bandwidth *: *({_NUMBER})( +FAILED)?")
_COLLECTIVE = regex(r"Collective test starting: (\w{1,40})_perf")
_FAILURE = regex(
    r"Test (?:(?:NCCL|CUDA|HIP) )?failure \S{1,255}:\d|Test timeout \(|Invalid number of GPUs: "
    r"|(?:NCCL|Cuda) failure \S{1,255}\.(?:cu|h):\d"
)
_LAUNCHER_FAILURE = regex(
    r"exited on signal \d|_perf(?:_mpi)?: error while loading shared libraries|srun: error: .{1,255}: tasks? \d"
    r"|unable to reliably start one or more daemons|could not access$|Signal: Segmentation fault"
)
# NCCL writes to the same stream, so its lines land in the middle of rows.
_LOG_LINE = regex(r"(?:\[\d{4}-[\d :.-]{5,25}\] )?(?:^\d|(?<!N/)(?!N/A)[A-Za-z])[\w.-]{0,80}:\d{1,9}:\d{1,9} \[")
# Before 2.13 the last column was the largest error, printed as 2e-07. A count has an exponent only from a million up.
_LARGEST_ERROR = regex(r"\de(?:-\d+|\+0[0-5])")


class Timing(Struct, frozen=True):
    time: float | None
    algbw_gbyte_s: float | None
    busbw_gbyte_s: float | None
    #: Elements that came back wrong. None where checking was off, and in the old layout.
    wrong: float | None
    #: The old layout's largest difference from the right result. Rounding gives 1e-07 or so.
    largest_error: float | None


class Row(Struct, frozen=True):
    size_bytes: int
    type: str
    #: Out of place, then in place. A truncated row has only the first.
    timings: tuple[Timing, ...]
    line: str

    @property
    def busbw_gbyte_s(self) -> float | None:
        """The better of the two: all_gather out of place also pays for a copy."""
        return max((t.busbw_gbyte_s for t in self.timings if t.busbw_gbyte_s is not None), default=None)


class Rank(Struct, frozen=True):
    rank: int
    host: str | None
    device: int
    gpu: str


class NcclRun(Struct, frozen=True):
    #: "all_reduce" and so on, where the version says, or the bandwidths show.
    collective: str | None
    planned_bytes: int | None
    ranks: tuple[Rank, ...]
    rows: tuple[Row, ...]
    time_unit: str
    #: From the closing lines: how many tests gave wrong values, and the mean over all sizes, tiny ones too.
    out_of_bounds: int | None
    average_busbw_gbyte_s: float | None
    #: The program's own verdict against NCCL_TESTS_MIN_BW.
    below_own_minimum: bool
    #: Whether the last table has its closing lines.
    finished: bool
    #: The lines in which the program, or its launcher, says why it stopped.
    failures: tuple[str, ...]
    log: NcclLog | None

    @property
    def busbw_by_size(self) -> dict[int, float]:
        """GB/s by rising size; the best, where a size ran several times."""
        rates = ((row.size_bytes, rate) for row in self.rows if (rate := row.busbw_gbyte_s) is not None)
        return dict(sorted(rates))

    @property
    def busbw_gbyte_s(self) -> float | None:
        """At the largest size."""
        return next(reversed(self.busbw_by_size.values()), None)


def detect(text: str) -> int:
    if any(pattern.search(text) for pattern in (_OPTIONS, _OUT_OF_BOUNDS, _AVERAGE, _COLLECTIVE, _FAILURE, _RANK)):
        return 100
    if _COLUMNS.search(text) and "out-of-place" in text:
        return 100
    return 95 if any(_row(line, "") for line in text.splitlines()) else 0


def parse(text: str) -> NcclRun:
    """Give it stdout and stderr together. Tables that follow one another are read as one."""
    if not detect(text):
        raise ParseError("this is not the output of nccl-tests")
    header, finished = "", False
    rows, ranks = [], []
    for line in _without_log(text):
        if row := _row(line, header):
            rows.append(row)
            finished = False
        elif _COLUMNS.search(line):
            header, finished = line, False
        elif rank := _RANK.search(line):
            ranks.append(Rank(int(rank[1]), rank[2], int(rank[3]), rank[4].strip()))
        elif _OPTIONS.search(line):
            finished = False
        elif _OUT_OF_BOUNDS.search(line):
            finished = True
    collective, options = _COLLECTIVE.search(text), _OPTIONS.search(text)
    counts, averages = _OUT_OF_BOUNDS.findall(text), _AVERAGE.findall(text)
    failures = (s.strip()[:300] for s in text.splitlines() if _FAILURE.search(s) or _LAUNCHER_FAILURE.search(s))
    return NcclRun(
        collective=collective[1] if collective else _all_reduce(rows, len(ranks)),
        planned_bytes=int(options[1]) if options else None,
        ranks=tuple(ranks),
        rows=tuple(rows),
        time_unit="ms" if "res" in header.split() else "us",
        out_of_bounds=sum(map(int, counts)) if counts else None,
        average_busbw_gbyte_s=float(averages[-1][0]) if averages else None,
        below_own_minimum=any(failed for _, failed in averages),
        finished=finished,
        failures=tuple(dict.fromkeys(failures)),
        log=nccl_log.parse(text) if nccl_log.detect(text) else None,
    )


def _all_reduce(rows: list[Row], ranks: int) -> str | None:
    """Its bus bandwidth is the algorithm's times 2(n-1)/n. With two ranks, a reduce has that ratio too, and a root."""
    if not rows or ranks < 2 or (ranks == 2 and " sum -1 " not in rows[-1].line):
        return None
    last = rows[-1].timings[0]
    ratio = (last.busbw_gbyte_s or 0) / (last.algbw_gbyte_s or 1)
    return "all_reduce" if abs(ratio - 2 * (ranks - 1) / ranks) < 0.05 else None


def _without_log(text: str) -> Iterator[str]:
    begun = ""
    for line in text.splitlines():
        if nccl_log.LEVEL.search(line):
            if (begun or _ROW.search(line)) and (start := _LOG_LINE.search(line)):
                begun += line[: start.start()]
        elif line.strip():
            yield from (begun, line) if _ROW.search(line) or "#" in line else (f"{begun} {line}",)
            begun = ""
    yield begun


def _row(line: str, header: str) -> Row | None:
    if not (start := _ROW.search(line)):
        return None
    words = _TAG.sub(" ", line[start.end() :]).split()
    cells = words[: next((n for n, word in enumerate(words) if not _CELL.fullmatch(word)), None)]
    # Headers name columns that some rows leave blank, so the row's own width decides where it can.
    if cells[:1] == ["-1"] or len(cells) in (9, 17) or ("root" in header and len(cells) < 8):
        del cells[:1]
    width = 8 if "i_min" in header or len(cells) == 16 else 4
    timings = tuple(_timing(cells[at : at + 4], header) for at in (0, width) if len(cells) >= at + 4)
    return Row(int(start[1]), start[3], timings, " ".join(line[start.start() :].split())[:300]) if timings else None


def _timing(cells: list[str], header: str) -> Timing:
    time, algbw, busbw, last = (float(cell) if cell[-1].isdigit() else None for cell in cells)
    is_count = "wrong" in header if header else not _LARGEST_ERROR.fullmatch(cells[3])
    return Timing(time, algbw, busbw, last if is_count else None, None if is_count else last)
