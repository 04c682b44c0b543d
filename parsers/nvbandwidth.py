"""NVIDIA's nvbandwidth, as text."""

from __future__ import annotations

import re

from msgspec import Struct

from seatrial.core.errors import ParseError
from seatrial.core.regex import regex

_RUNNING = regex(r"Running (\w{1,80})\.")
_CELL = regex(r"\d{1,9}\.\d{1,9}|N/A")
_WRONG_DATA = regex(r"Invalid value when checking the pattern|h_errorFlag == 0")
_ERROR = regex(r"\[(?:CUDA_ERROR|cudaError)\w{1,60}\]|NVML_ERROR|ASSERT in expression|^(?:ERROR|Error)\b")
#: When CUDA does not start, this is all that it prints.
_OWN_ERROR = regex(
    r"(?:\[(?:CUDA_ERROR|cudaError)\w{1,60}\]|NVML_ERROR:|ASSERT) .{0,200}?in expression .{1,600}?\(\) : "
)


class Cell(Struct, frozen=True):
    test: str
    #: The column's GPU; and before it the row's, where the rows are not the CPU.
    gpus: tuple[int, ...]
    gbyte_s: float


class NvbandwidthRun(Struct, frozen=True):
    cells: tuple[Cell, ...]
    #: The tests whose matrix is complete.
    completed: tuple[str, ...]
    #: The test that started and did not finish.
    unfinished: str | None
    wrong_data: tuple[str, ...]
    errors: tuple[str, ...]


def detect(text: str) -> int:
    if "nvbandwidth Version:" in text or re.search(r"(?:SUM|Running) \w{1,60}_memcpy_\w", text):
        return 100
    return 90 if _OWN_ERROR.search(text) else 0


def parse(text: str) -> NvbandwidthRun:
    if not detect(text):
        raise ParseError("this is not nvbandwidth output")
    lines = [line.strip() for line in text.splitlines()]
    cells: list[Cell] = []
    completed, test, rows_are = [], None, ""
    for line in lines:
        first, *rest = line.split() or [""]
        if running := _RUNNING.fullmatch(line):
            test, rows_are = running[1], ""
        elif "(row)" in line:
            rows_are = "" if "(GB/s)" not in line else "CPU" if "CPU(row)" in line else "GPU"
        elif first == "SUM" and test:
            completed.append(test)
            test = None
        elif test and rows_are and re.fullmatch(r"[0-9]{1,3}", first) and rest and all(map(_CELL.fullmatch, rest)):
            row = (int(first),) if rows_are == "GPU" else ()
            cells += [Cell(test, (*row, gpu), float(cell)) for gpu, cell in enumerate(rest) if cell != "N/A"]
    return NvbandwidthRun(
        # The last row of an unfinished matrix may be cut inside a number.
        cells=tuple(cell for cell in cells if cell.test in completed),
        completed=tuple(completed),
        unfinished=test,
        wrong_data=tuple(line[:300] for line in lines if _WRONG_DATA.search(line)),
        errors=tuple(line[:300] for line in lines if _ERROR.search(line)),
    )
