"""`dcgmi diag`, as a table or JSON, from DCGM 2, 3 and 4; and `dcgmi health -c`."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import ClassVar

from msgspec import Struct, field

from seatrial.core.errors import ParseError
from seatrial.core.regex import regex
from seatrial.parsers.pasted import table_line

_STATUS = r"(Pass|Fail|Warn|Skip|Not Run)"
_RESULT = regex(
    rf"(?:([A-Za-z_]{{2,12}}) ?(\d{{1,3}}): )?{_STATUS}\**(?: - (?:All|([GC]PU)s?:? ?([\d, ]{{0,200}})))?", re.I
)
# Outside a warning's text, accept anything after the result: ignoring a failure would make the table pass.
_LOOSE_RESULT = regex(rf"\W{{0,4}}{_RESULT.pattern}", re.I)
_CATEGORY = regex(r"[|+]-{2,9} +([A-Za-z ]{1,30}?) +-")
_NOTE = regex(r"(Warning|Error|Info)(?:: ?(?:([A-Za-z_]{2,12}) ?(\d{1,3})|.*))?")
_ABOUT_GPU = regex(r"\bGPU (\d{1,3})\b")
_WRAP = 45
_HEALTH = ("Healthy", "Warning", "Failure")
_JSON_FIELD = regex(
    r'"(category|name|gpu_ids?|entity_group|entity_id|test_summary|status|warnings?|runtime_error)"\s{0,9}:\s{0,9}'
    r'(?:"((?:[^"\\\n]|\\.){0,4000})"|(\d{1,9}))?'
)
_RUN_ERROR = regex(
    r"^.{0,200}(?:incompatible with the diagnostic|Unable to complete diagnostic|Diagnostic (?:could not|can only) be"
    r"|[Cc]annot run diagnostic|[Uu]nable to (?:establish a connection to the specified host|connect to host engine)"
    r"|diagnostic is already running|Detected unsupported Cuda version|NVVS binary"
    r"|\bnvvs\b.{0,80}(?:fail|not )).{0,600}",
    re.MULTILINE,
)
_HEADING = regex(
    r'"DCGM (GPU )?Diagnostic"|"category" ?: ?"(Deployment|Integration|Hardware|Stress)",\s{0,40}"tests"'
    r"|\| Diagnostic +\| Result |ran diagnostic for group"
)
_TABLE_ROW = regex(
    rf"^[ \t]*\|[^|\n]{{1,40}}\| (?:GPU\d+: {_STATUS}|{_STATUS} - (?:All|GPU))|\| (?:Error|Warning) +\| GPU \d",
    re.MULTILINE,
)
_DEPLOYMENT_ROW = regex(
    r"\| (?:Denylist|Blacklist|NVML Library|Persistence Mode|Page Retirement\S*(?: Remap)?|Graphics Processes|Inforom"
    rf"|software) +\| {_STATUS}"
)


class Result(Struct, frozen=True):
    #: pass, fail, warn, skip or not run.
    status: str
    #: None if it applies to all GPUs, or to the host.
    gpu: int | None = None
    #: The entity, if it is not a GPU: "CPU 0", "Switch 3".
    other: str | None = None


class Note(Struct):
    text: str
    gpu: int | None = None
    other: str | None = None


class DiagnosticTest(Struct, frozen=True):
    name: str
    category: str | None
    results: list[Result] = field(default_factory=list)
    warnings: list[Note] = field(default_factory=list)


class Diagnosis(Struct, frozen=True):
    released_keys: ClassVar = {"whole": "complete", "refusal": "error"}

    tests: tuple[DiagnosticTest, ...]
    #: Why it did not start, or did not finish.
    error: str | None = None
    complete: bool = True


def detect(text: str) -> int:
    if _HEADING.search(text):
        return 100
    return 70 if _TABLE_ROW.search(text) or _DEPLOYMENT_ROW.search(text) or _RUN_ERROR.search(text) else 0


def parse(text: str) -> Diagnosis:
    diagnosis = _read_json(text) if re.search(r'"(status|runtime_error)"\s{0,9}:', text) else _read_table(text)
    if not diagnosis.tests and not diagnosis.error:
        raise ParseError("it has no test results")
    return diagnosis


def _read_table(text: str) -> Diagnosis:
    tests: list[DiagnosticTest] = []
    note: Note | None = None
    for category, label, cell in _rows(text):
        if noted := _NOTE.fullmatch(label):
            about = _entity(noted[2], noted[3]) if noted[2] else (_gpu_named(cell), None)
            note = Note(cell[1 : 1 + _WRAP], *about)
            if noted[1] != "Info":
                # Pasted without the row of its test.
                result = Result("fail" if noted[1] == "Error" else "warn", *about)
                tests = tests or [DiagnosticTest(category or "unnamed", category, [result])]
                tests[-1].warnings.append(note)
        elif found := (_RESULT.fullmatch if note and not label else _LOOSE_RESULT.match)(cell.strip()):
            if label or not tests:
                tests.append(DiagnosticTest(label or "unnamed", category))
            entity, number, status, entities, listed = found.groups()
            tests[-1].results.extend(_results(status.lower(), entity or entities, number or listed or ""))
            note = None
        elif note and not label and len(note.text) < 4000:
            note.text += cell[1 : 1 + _WRAP]
    drawn = [line for line in map(table_line, text.splitlines()) if line.startswith(("|", "+-"))]
    error = _RUN_ERROR.search("\n".join(line for line in text.splitlines() if "|" not in line))
    complete = not tests or bool(re.fullmatch(r"\+-+\+-+\+", drawn[-1]))
    return Diagnosis(tuple(tests), error[0].strip() if error else None, complete)


def _rows(text: str) -> Iterator[tuple[str | None, str, str]]:
    category = None
    for line in map(table_line, text.splitlines()):
        if heading := _CATEGORY.match(line):
            category = heading[1]
        elif line.startswith("|"):
            label, _, cell = line[1:].partition("|")
            yield category, label.strip(), cell.removesuffix("|")


def _entity(group: str, number: str) -> tuple[int | None, str | None]:
    """Return a GPU's index, or else the entity's name. Each kind of entity is numbered from 0."""
    return (int(number), None) if group.upper() == "GPU" else (None, f"{group} {number}")


def _results(status: str, group: str, numbers: str) -> list[Result]:
    return [Result(status, *_entity(group, n)) for n in re.findall(r"\d{1,9}", numbers)] or [Result(status)]


def _gpu_named(text: str) -> int | None:
    named = _ABOUT_GPU.search(text)
    return int(named[1]) if named else None


def _read_json(text: str) -> Diagnosis:
    """Read key by key, in dcgmi's sorted order, so that a truncated document still shows its failures."""
    text, complete = _sorted_json(text)
    tests: list[DiagnosticTest] = []
    category = error = None
    group, numbers = "GPU", ""
    for key, quoted, number in _JSON_FIELD.findall(text):
        value = number or quoted.replace("\\n", " ").replace("\\", "")
        if key == "category":
            category = value
        elif key == "runtime_error":
            error = value
        elif key == "name":
            tests.append(DiagnosticTest(value, category))
            group, numbers = "GPU", ""
        elif key == "entity_group":
            group = value
        elif key in ("gpu_id", "gpu_ids", "entity_id", "test_summary"):
            numbers = value
        elif tests and value and key == "status":
            status = value.lower().replace("skipped", "skip").replace("_", " ")
            tests[-1].results.extend(_results(status, group, numbers))
        elif tests and value:
            about = _entity(group, numbers) if numbers.isdecimal() else (_gpu_named(value), None)
            tests[-1].warnings.append(Note(value, *about))
    return Diagnosis(tuple(test for test in tests if test.results), error, complete)


def _sorted_json(text: str) -> tuple[str, bool]:
    try:
        start = text.index("{")
        document, end = json.JSONDecoder(strict=False).raw_decode(text, start)
    except (ValueError, RecursionError):
        return text, False
    rest = text[end:]
    return (text, False) if '"status"' in rest + text[:start] else (json.dumps(document, sort_keys=True), True)


class HealthReport(Struct, frozen=True):
    #: Healthy, Warning or Failure.
    overall: str
    incidents: str


def parse_health(text: str) -> HealthReport:
    """Return the worst health of all groups, with the incidents of every group."""
    reports: list[tuple[str, list[str]]] = []
    for _, label, cell in _rows(text):
        if label == "Overall Health" and cell.strip() in _HEALTH:
            reports.append((cell.strip(), []))
        elif reports and label != "Health Monitor Report":
            reports[-1][1].append(" ".join(filter(None, (label.removeprefix("-> "), cell.strip()))))
    if not reports:
        raise ParseError("it has no Overall Health row")
    incidents = dict.fromkeys("\n".join(details) for _, details in reports if details)
    return HealthReport(max((overall for overall, _ in reports), key=_HEALTH.index), "\n".join(incidents))
