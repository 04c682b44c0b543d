"""`nvidia-smi -q` and `-q -x`: complete, partial, or filtered by grep."""

from __future__ import annotations

import html
from functools import lru_cache
from itertools import pairwise

from seatrial.core.regex import regex
from seatrial.parsers.nvidia_smi.fields import Cell, field_at, fields_of, level
from seatrial.parsers.nvidia_smi.sheet import Sheet
from seatrial.parsers.pasted import without_remark

# No XML library: it would reject truncated output, which still shows faults.
_ELEMENT = regex(r'<(/?)(\w{1,80})(?: id="([^"<>]{0,40})")?>(?:([^<]{0,300})</\2>)?')
_EMPTY_ELEMENT = regex(r"<(\w{1,80})></\1>")
_SECTION_START = regex(r"\n\t\t(?=<[^/])")
_MAX_CACHED_CHARACTERS = 4000
_TOP: tuple[str, ...] = ("",)
_GPU_HEADING = regex(r"GPU ([0-9A-Fa-f]{4,8}:[0-9A-Fa-f]{2}:[0-9A-Fa-f]{2}\.\d)")
_LABELLED = regex(r"([A-Za-z][\w ./()-]{0,90}):(?: (.*))?")
_MAX_DEPTH = 8
CUT_OFF = "the text is cut off"


def read_xml(text: str) -> Sheet:
    sheet = Sheet(in_order=True)
    if "<nvidia_smi_log>" in text and "</nvidia_smi_log>" not in text:
        sheet.incomplete = CUT_OFF
    cells, stack = sheet.heading, _TOP
    for section in _SECTION_START.split(_without_clock_lists(text)):
        read = _read_section if len(section) < _MAX_CACHED_CHARACTERS else _read_section.__wrapped__
        found, gpus, stack = read(section, stack)
        cells += found
        for gpu in gpus:
            sheet.gpus.append(cells := list(gpu))
    return _split_unheaded_gpus(sheet)


@lru_cache(maxsize=4096)
def _read_section(text: str, headings: tuple[str, ...]) -> tuple[list[Cell], list[list[Cell]], tuple[str, ...]]:
    """Its cells, those of each GPU that starts in it, and the open headings. Most sections are equal on all GPUs."""
    first: list[Cell] = []
    gpus: list[list[Cell]] = []
    cells, stack = first, list(headings)
    # An empty element would look like a heading.
    for closing, tag, address, value in _ELEMENT.findall(_EMPTY_ELEMENT.sub("", text) if "></" in text else text):
        if tag in ("gpu", "nvidia_smi_log"):
            stack = list(_TOP)
            if tag == "gpu" and not closing:
                gpus.append(cells := [("pci/bus_id", address)])
        elif closing:
            if stack[-1].endswith(level(tag) + "/"):
                stack.pop()
        elif value:
            cells.append((stack[-1] + level(tag), html.unescape(value.strip())))
        elif len(stack) < _MAX_DEPTH:
            stack.append(f"{stack[-1]}{level(tag)}/")
    return first, gpus, tuple(stack)


def _without_clock_lists(text: str) -> str:
    """The clock lists are half of the text."""
    first, *rest = text.split("<supported_clocks>")
    return first + "".join(piece.rpartition("</supported_clocks>")[2] for piece in rest)


def read_text(text: str) -> Sheet:
    sheet = Sheet(in_order=True)
    cells = sheet.heading
    lines = _indented_lines(text)
    # Web pages swallow the indentation.
    is_flat = sum(indent > 1 for indent, _ in lines) * 4 < len(lines)
    headings: list[tuple[int, str]] = []
    for indent, line in lines:
        if gpu := _GPU_HEADING.fullmatch(line):
            sheet.gpus.append(cells := [("pci/bus_id", gpu[1])])
            headings = []
            continue
        while headings and not is_flat and headings[-1][0] >= indent:
            headings.pop()
        if not (labelled := _LABELLED.fullmatch(line)):
            if _is_heading(line):
                headings = [*headings[-_MAX_DEPTH:], (indent, level(line))]
        elif not (value := (labelled[2] or "").strip()).endswith(" us"):
            levels = [*(name for _, name in headings), level(labelled[1])]
            cells.append((_flat_path(levels) if is_flat else "/".join(levels), value))
    paths = {path for path, _ in cells}
    if "NVSMI LOG" in text and "product_name" in paths and not paths & {"max_clocks/sm", "max_clocks"}:
        sheet.incomplete = CUT_OFF
    if "remapped_rows/correctable_error" in paths and "Remapping Failure" not in text:
        sheet.incomplete = CUT_OFF
    return _split_unheaded_gpus(sheet)


def _indented_lines(text: str) -> list[tuple[int, str]]:
    kept = (without_remark(line) for line in text.expandtabs(4).splitlines())
    lines = [(len(line) - len(line.lstrip()), line.strip()) for line in kept if line.strip()]
    # A selection that starts at a heading's first letter leaves its indentation behind.
    return [(indent or max(0, below - 4), line) for (indent, line), (below, _) in pairwise([*lines, (0, "")])]


def _is_heading(line: str) -> bool:
    """nvidia-smi capitalises each word of a heading, unlike a sentence that someone wrote above a fragment."""
    return line[0].isalpha() and len(line) < 50 and not any(word.islower() for word in line.split())


def _flat_path(levels: list[str]) -> str:
    """Without indentation, use the nearest headings that make a known path."""
    *headings, label = levels
    near = headings[-1:]
    # "Double Bit" follows "Single Bit", and both are under the last "Volatile" or "Aggregate".
    period = [name for name in headings if name in ("volatile", "aggregate")][-1:]
    tried = ([*near, label], [*period, *near, label], [label])
    return next((path for path in map("/".join, tried) if field_at(path)), "/".join([*near, label]))


def _split_unheaded_gpus(sheet: Sheet) -> Sheet:
    """In a fragment with no GPU heading, a repeated field belongs to the next GPU."""
    if sheet.gpus:
        return sheet
    loose, seen = Sheet(incomplete=sheet.incomplete), set[str]()
    for path, value in sheet.heading:
        field = next(iter(fields_of(path, value)), None)
        if field and field.name in ("driver", "cuda", "attached"):
            loose.heading.append((path, value))
            continue
        if field and (not loose.gpus or path in seen):
            loose.gpus.append([])
            seen.clear()
        if field:
            seen.add(path)
        (loose.gpus[-1] if loose.gpus else loose.heading).append((path, value))
    return loose
