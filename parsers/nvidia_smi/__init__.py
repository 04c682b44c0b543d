"""The output of nvidia-smi, in each of its formats."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Any

from seatrial.core.errors import ParseError
from seatrial.core.gpu import GpuProcess, GpuReport
from seatrial.core.regex import regex
from seatrial.core.structs import replace
from seatrial.parsers.nvidia_smi import fields, nested, rows
from seatrial.parsers.nvidia_smi.fields import Cell
from seatrial.parsers.nvidia_smi.gpu import NvidiaGpu
from seatrial.parsers.nvidia_smi.sheet import Sheet
from seatrial.parsers.sysfs.pci import normal_address

#: Without persistence mode each call initialises every GPU, which has taken over 25 s on eight A100s.
NVIDIA_SMI_SECONDS = 90
#: Plain `nvidia-smi` exits with this after it warns of a corrupt infoROM. No other format checks the infoROM.
INFOROM_EXIT_CODE = 14
_FAILURE = regex(
    r"(?:Failed to initialize NVML|NVIDIA-SMI has failed|NVIDIA-SMI couldn't find|No devices were found"
    r"|No devices found|Failed to properly shut down NVML|Unable to determine the number of GPUs).{0,300}"
    r"(?:\nNVML library version: .{1,20})?"
)
_LOST = regex(
    r"Unable to determine the (?:device handle|PCI bus id|PCI info|product name) for (?:GPU|gpu|the target device) ?"
    r"(?:(\d{1,3}): )?"
    r"([0-9A-Fa-f]{4,8}:[0-9A-Fa-f]{2}:[0-9A-Fa-f]{2}\.\d)?(\d{1,3})?:? ?([^\n<]{0,200})"
)
_NVIDIA_WORD = regex(r"GPU-[0-9a-f]{8}|NVIDIA|Tesla| MiB|\[GPU|\[Unk")
_BAD_INFOROM = regex(r"WARNING: (?i:infoROM is corrupted at gpu) (\S{1,20})")
_NOT_RUN = regex(r'Field "[^"\n]{1,90}" is not a valid field to query|nvidia-smi(?:: command|:|\') not found')
_MAX_GPUS = 64
_ONE_GPU = regex(r"^==> (\d{1,3}): (.*)$", re.MULTILINE)
_PROCESS_FIELDS = {"type": "type", "name": "name", "process_name": "name"}


def command(query: str) -> str:
    """Run the shell command `query`, and if it fails, again for each GPU with `-i INDEX` added.

    nvidia-smi gives up on every GPU when one of them is lost. Only `-L` continues, with a line for each.
    """
    return f"""{query}; status=$?
case $status in 0 | {INFOROM_EXIT_CODE}) exit $status ;; esac
nvidia-smi -L 2>&1 | grep -a -e '^GPU [0-9]' -e '^Unable to determine .* for [Gg][Pp][Uu]' | {{
    index=0
    while IFS= read -r line; do
        printf '\\n==> %s: %s\\n' "$index" "$line"
        {query} -i "$index" </dev/null 2>&1
        index=$((index + 1))
    done
}}
exit $status"""


def parse(text: str, *, with_numbers: bool = False) -> GpuReport:
    """Parse one run of nvidia-smi, or the output of `command`."""
    together, *pieces = _ONE_GPU.split(text) if "==> " in text else [text]
    if not pieces:
        return _parse_run(text, with_numbers)
    reports = [_parse_one_gpu(*piece) for piece in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True)]
    gpus = [report.gpus[0] for report in reports]
    if not any(gpu.pci_address or gpu.lost for gpu in gpus):
        return _parse_run(together, with_numbers)
    for lost in lost_gpus(together):
        # It may have answered the second time, or the output may end before its turn.
        again = next((gpu for gpu in gpus if gpu.pci_address == lost.pci_address), lost)
        if lost.pci_address and (again is lost or not again.lost):
            gpus = [*(gpu for gpu in gpus if gpu is not again), replace(lost, index=again.index)]
    attached = next((report.attached for report in reports if report.attached), None)
    incomplete = next((report.gap for report in reports if report.gap), None)
    if attached and len(gpus) < attached:
        incomplete = incomplete or f"the text shows {len(gpus)} of {attached} GPUs"
        gpus += [NvidiaGpu()] * (min(attached, _MAX_GPUS) - len(gpus))  # The driver has them, so they are not missing.
    return GpuReport(tuple(gpus), None, attached, incomplete)


def _parse_one_gpu(index: str, listed: str, output: str) -> GpuReport:
    """`listed` is its line of `-L`, which has the address that some errors leave out."""
    try:
        report = _parse_run(output, with_numbers=False)
    except ParseError:
        report = GpuReport()
    candidates = [*report.gpus, *lost_gpus(listed), NvidiaGpu()]
    gpu = next((gpu for gpu in candidates if gpu.pci_address), candidates[0])
    is_complete = gpu.lost or (gpu.pci_address and not report.gap)
    incomplete = None if is_complete else f"the output for GPU {index} is incomplete"
    return GpuReport((replace(gpu, index=int(index)),), None, report.attached, incomplete)


def _parse_run(text: str, with_numbers: bool) -> GpuReport:
    sheet = _sheet(text)
    heading = fields.read(sheet.heading)
    attached = heading.get("attached")
    lost = lost_gpus(text)
    is_numbered = sheet.in_order and attached == len(sheet.gpus) and not lost
    gpus = [_gpu(cells, heading, index if is_numbered else None) for index, cells in enumerate(sheet.gpus)]
    gpus = _with_inforom_warnings([*gpus, *lost], text)
    # Some versions follow the line about a lost GPU with "No devices were found".
    failure = None if lost else _FAILURE.search(_outside_xml(text))
    if not gpus and not failure:
        error = _NOT_RUN.search(text)
        raise ParseError(error[0] if error else "it describes no GPU")
    incomplete = sheet.incomplete
    if attached and 1 < len(gpus) < attached:
        incomplete = incomplete or f"the text shows {len(gpus)} of {attached} GPUs"
    if gpus and not any(gpu.printed or gpu.unreadable or gpu.lost for gpu in gpus):
        incomplete = incomplete or "every value in the text is N/A"
    numbers = tuple(_numbers(cells) for cells in (sheet.heading, *sheet.gpus)) if with_numbers else ()
    return GpuReport(
        tuple(gpus), failure[0].strip() if failure else None, attached, incomplete, tuple(filter(None, numbers))
    )


def is_table_without_warning(text: str) -> bool:
    """Whether this is plain `nvidia-smi` with no corrupt infoROM, which is quicker to tell than to parse it."""
    return rows.has_gpu_row(text) and not _BAD_INFOROM.search(text)


def detect(text: str) -> int:
    if any(mark in text for mark in ("<nvidia_smi_log>", "NVSMI LOG", "| NVIDIA-SMI ", '<gpu id="')):
        return 100
    if _FAILURE.search(text) or _LOST.search(text) or _BAD_INFOROM.search(text):
        return 60
    known = {field.name for cells in _sheet(text[:20_000]).gpus for cell in cells for field in fields.fields_of(*cell)}
    # Other tools also print a name, a serial number or a UUID.
    distinctive = known - {"name", "serial", "uuid", "index", "pci_address", "fan_percent"}
    if distinctive:
        return 55
    return 30 if (known and _NVIDIA_WORD.search(text)) or _NOT_RUN.search(text) else 0


def lost_gpus(text: str) -> list[NvidiaGpu]:
    """The GPUs named by the error lines that any nvidia-smi command may print."""
    gpus = {}
    for found in _LOST.finditer(text):
        index, address = found[1] or found[3], normal_address(found[2] or "")
        reason = found[4].partition(".")[0].strip() or "no answer"
        printed = {"lost": found[0].strip()}
        gpus[address or index] = NvidiaGpu(
            int(index) if index else None, pci_address=address, lost=reason, printed=printed
        )
    return list(gpus.values())


def _outside_xml(text: str) -> str:
    """The text around the XML, where errors are. Searching all of it would cost as much as parsing it."""
    before, _, rest = text.partition("<gpu id=")
    return before + rest.rpartition("</gpu>")[2]


def _sheet(text: str) -> Sheet:
    if "</" in text and (sheet := nested.read_xml(text)).gpus:
        return sheet
    readers = (rows.read_table, nested.read_text, rows.read_csv, rows.read_list)
    return next((sheet for read in readers if (sheet := read(text)).gpus), Sheet())


def _gpu(cells: Sequence[Cell], heading: dict[str, Any], index: int | None) -> NvidiaGpu:
    values = fields.read(cells)
    values.pop("attached", None)
    if index is not None:
        values["index"] = index
    values |= {name: values.get(name) or heading.get(name) for name in ("driver", "cuda")}
    values["pci_address"] = normal_address(values.get("pci_address") or "")
    if not (values.get("serial") or "").strip("0"):
        values["serial"] = None
    others = [cell for cell in cells if cell[0] == "?" or "processes" in cell[0]]
    for path, text in others:
        if path == "?" and fields.is_error(text):
            values["lost"] = values["lost"] or text.strip("[]")
        elif path == "processes" and fields.is_failure(text):
            values["unreadable"]["processes"] = text
    if values.get("mig"):
        # A user of one instance may not read the usage of the full GPU.
        values["unreadable"] = {name: text for name, text in values["unreadable"].items() if "Permissions" not in text}
    return NvidiaGpu(**values, processes=_processes(others))


def _processes(cells: Iterable[Cell]) -> tuple[GpuProcess, ...]:
    processes: list[dict[str, Any]] = []
    for path, text in cells:
        if path.startswith("processes/"):
            label = path.rpartition("/")[2]
            number = fields.number_and_unit(text)
            if label in ("pid", "process_id") and number:
                processes.append({"pid": int(number[0]), "name": ""})
            elif processes and label in _PROCESS_FIELDS:
                processes[-1][_PROCESS_FIELDS[label]] = text
            elif processes and number and label in ("used_memory", "used_gpu_memory"):
                processes[-1]["memory_mib"] = number[0]
    return tuple(GpuProcess(**process) for process in processes)


def _with_inforom_warnings(gpus: list[NvidiaGpu], text: str) -> list[NvidiaGpu]:
    warnings = {normal_address(found[1]): found[0] for found in _BAD_INFOROM.finditer(text)}
    listed = {gpu.pci_address for gpu in gpus}
    gpus = [*gpus, *(NvidiaGpu(pci_address=address) for address in warnings if address not in listed)]
    for at, gpu in enumerate(gpus):
        if warning := warnings.get(gpu.pci_address):
            gpus[at] = replace(gpu, inforom_checksum="corrupted", printed={**gpu.printed, "inforom_checksum": warning})
    return gpus


def _numbers(cells: Iterable[Cell]) -> dict[str, dict[str, Any]]:
    numbers = ((path, fields.number_and_unit(text)) for path, text in cells)
    by_path: dict[str, dict[str, Any]] = {}
    for position, (path, number) in enumerate(numbers):
        if number:
            by_path[f"{path}#{position}" if path in by_path else path] = {"value": number[0], "unit": number[1]}
    return by_path
