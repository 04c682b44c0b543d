"""The formats of nvidia-smi with one row per GPU: its table, CSV and `-L`."""

from __future__ import annotations

import re
from collections.abc import Iterator

from seatrial.core.regex import regex
from seatrial.parsers.nvidia_smi.fields import Cell, field_at, is_error, level
from seatrial.parsers.nvidia_smi.nested import CUT_OFF
from seatrial.parsers.nvidia_smi.sheet import Sheet
from seatrial.parsers.pasted import table_line

_ADDRESS = r"[0-9A-Fa-f]{4,8}:[0-9A-Fa-f]{2}:[0-9A-Fa-f]{2}\.\d"
_MAX_LINE = 200
_VERSIONS = regex(r"(Driver|KMD|CUDA(?: UMD)?) Version: (\S+)")
_FIRST_ROW = regex(
    rf"\| ?(\d{{1,3}}) ([^|]+?)(?: (On|Off|N/A|ERR!|TCC|WDDM|MCDM))? ?"
    rf"\| ?({_ADDRESS}|N/A|ERR!) ?([^|]*)\| ?([^|]*?) ?\|?"
)
_SECOND_ROW = regex(r"\| ?(\S+) (\S+) (\S+) ([^|]*?) ?\| ?(?:\d{1,3}% )?([^|]*?) ?\| ?(\S+) ([^|]*?) ?\|?")
_THIRD_ROW = regex(r"\| ?\| ?\| ?([^| ]+) ?\|?")
_MIG_ROW = regex(r"\| (\d{1,3}) \d{1,3} \d{1,3} \d{1,3} \| (\S+) / (\S+) ?\| ?\d{1,4} (\S+) ?\|[^|]*\|")
_PROCESS_ROW = regex(r"\| (\d{1,3}) (?:\S+ \S+ )?(\d{1,9}) ([CGM+]{1,5}) (.+) (\S+) \|")
_LISTED = regex(r"^[ \t]*GPU (\d{1,3}): ([^\n(]{1,80}) \(UUID: (GPU-[\w-]{1,64})\)", re.MULTILINE)

_MODE = r"(?:Enabled|Disabled|\[?N/A\]?|\[[\w ]{1,30}\])"
_ECC_ROW = regex(rf"\d{{1,3}}, ?(?:\d{{1,20}}|\[?N/A\]?|\[[\w ]{{1,30}}\]|ERR!), ?{_MODE}, ?{_MODE}", re.I)
_ECC_START = regex(r"\d{1,3}(,|$)")
_ECC_COLUMNS = ["index", "ecc/errors/uncorrected/volatile/total", "ecc/mode/current", "ecc/mode/pending"]
_SHAPES = {
    "name": regex(r"(NVIDIA|Tesla|GeForce|Quadro|GRID|[AH]100)[ -][\w .-]{1,60}"),
    "uuid": regex(r"GPU-[0-9a-f-]{8,40}"),
    "pci/bus_id": regex(r"[0-9A-F]{8}:[0-9A-F]{2}:[0-9A-F]{2}\.\d"),
    "clocks_event_reasons/active": regex(r"0x0{13}(?!1FF)[0-9A-F]{3}"),
}
NO_HEADER = "the CSV has no header, so its columns cannot be told apart"


def _table_lines(text: str) -> Iterator[str]:
    return (" ".join(line.split()) for line in map(table_line, text.splitlines()) if 0 < len(line) < _MAX_LINE)


def has_gpu_row(text: str) -> bool:
    return any(map(_FIRST_ROW.fullmatch, _table_lines(text)))


def read_table(text: str) -> Sheet:
    sheet = Sheet(heading=[(level(f"{label} version"), value) for label, value in _VERSIONS.findall(text)])
    by_index: dict[str, list[Cell]] = {}
    cells: list[Cell] = []
    rows_read = 0
    for line in _table_lines(text):
        if first := _FIRST_ROW.fullmatch(line):
            sheet.incomplete = CUT_OFF if rows_read == 1 else sheet.incomplete
            sheet.gpus.append(cells := _first_row(*first.groups()))
            by_index[first[1]], rows_read = cells, 1
        elif rows_read == 1 and (second := _SECOND_ROW.fullmatch(line)):
            cells += _second_row(*second.groups())
            rows_read = 2
        elif rows_read == 2 and (third := _THIRD_ROW.fullmatch(line)):
            cells.append(("mig/mode/current", third[1]))
        elif (process := _PROCESS_ROW.fullmatch(line)) and process[1] in by_index:
            labels = ("process_id", "type", "name", "used_gpu_memory")
            by_index[process[1]] += zip((f"processes/{label}" for label in labels), process.groups()[1:], strict=True)
        elif instance := _MIG_ROW.fullmatch(line):
            if instance[1] not in by_index:
                sheet.gpus.append(by_index.setdefault(instance[1], [("index", instance[1])]))
            _add_instance(by_index[instance[1]], *instance.groups()[1:])
        elif "ERR!" in line.removeprefix("|ERR!"):
            sheet.gpus.append([("?", "ERR!")])
        elif rows_read == 2:
            rows_read = 0
    if rows_read or (sheet.gpus and text.rstrip().rpartition("\n")[2].count("|") in (1, 3) and "Processes" not in text):
        sheet.incomplete = CUT_OFF
    return sheet


def _first_row(index: str, name: str, persistence: str | None, address: str, display: str, ecc: str) -> list[Cell]:
    cells = [("index", index), ("name", name), ("pci/bus_id", address), ("display_active", display.strip())]
    if persistence and persistence in ("On", "Off"):
        cells.append(("persistence_mode", persistence))
    # The cell holds the count; or Off; or On, under MIG. A star marks a change of mode at the next reset.
    count, changes = ecc.rstrip("*"), ecc.endswith("*")
    if count not in ("On", "Off"):
        cells.append((_ECC_COLUMNS[1], count))
    if count.isdigit() or count in ("On", "Off"):
        enabled = count != "Off"
        cells += [("ecc/mode/current", str(enabled)), ("ecc/mode/pending", str(enabled != changes))]
    return cells


def _second_row(
    fan: str, temperature: str, pstate: str, power: str, memory: str, utilization: str, mode: str
) -> list[Cell]:
    cells = [("fan/speed", fan), ("temperature/gpu", temperature), ("pstate", pstate), ("utilization/gpu", utilization)]
    for paths, pair in ((("power/draw", "power/limit"), power), (("memory/used", "memory/total"), memory)):
        cells += zip(paths, pair.split(" / "), strict=False)
    return [*cells, ("compute_mode", mode.replace("E. ", "Exclusive_"))]


def _add_instance(cells: list[Cell], used: str, total: str, errors: str) -> None:
    """Under MIG, errors are counted in the rows of the instances. A GPU keeps the first count among its cells."""
    cells += [("mig_device/memory/used", used), ("mig_device/memory/total", total)]
    cells.insert(len(cells) if errors in ("0", "N/A") else 0, (_ECC_COLUMNS[1], errors))


def read_list(text: str) -> Sheet:
    return Sheet(gpus=[list(zip(("index", "name", "uuid"), row, strict=True)) for row in _LISTED.findall(text)])


def read_csv(text: str) -> Sheet:
    sheet, columns = Sheet(), list[str]()
    for line in filter(None, map(str.strip, text.splitlines())):
        values = [value.strip().strip('"') for value in line.split(",")]
        if header := _header(values):
            columns = header
        elif columns and len(values) == len(columns) and (len(values) > 1 or len(line) < 60):
            sheet.gpus.append(list(zip(columns, values, strict=True)))
        elif columns:
            sheet.incomplete = (
                "a row does not have the header's columns" if "," in line or line.isdigit() else sheet.incomplete
            )
        elif _ECC_ROW.fullmatch(", ".join(values)):
            sheet.gpus.append(list(zip(_ECC_COLUMNS, values, strict=True)))
        elif len(values) > 1 and (cells := _guessed(values)):
            sheet.gpus.append(cells)
            sheet.incomplete = NO_HEADER
        elif _ECC_START.match(line):
            sheet.incomplete = sheet.incomplete or "a row is cut off or unreadable"
    return sheet


def _header(values: list[str]) -> list[str] | None:
    names = [value.partition(" [")[0] for value in values]
    if not all(re.fullmatch(r"[a-z][\w.]{1,90}", name) for name in names):
        return None
    known = [name for name in names if field_at(level(name))]
    is_nvidia_smi = any("." in name or "_" in name for name in known) or {"index", "name"} <= set(known)
    return [level(name) for name in names] if is_nvidia_smi else None


def _guessed(values: list[str]) -> list[Cell] | None:
    """The cells of a row with no header, if any of them can only be nvidia-smi's."""
    paths = [next((path for path, shape in _SHAPES.items() if shape.fullmatch(value)), "?") for value in values]
    if set(paths) == {"?"} and not any(v.endswith(" MiB") or (v.startswith("[") and is_error(v)) for v in values):
        return None
    if values[0].isdigit() and len(values[0]) < 3:
        paths[0] = "index"
    return list(zip(paths, values, strict=True))
