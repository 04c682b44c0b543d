"""The record stream: one JSON object a line."""

from __future__ import annotations

import dataclasses
import json
import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date, datetime, timezone
from enum import Enum
from fnmatch import fnmatchcase
from itertools import pairwise
from pathlib import Path
from typing import Any

import msgspec
from msgspec import MsgspecError, Struct

from seatrial.core.errors import UsageError
from seatrial.core.files import open_private
from seatrial.core.model import CheckResult, Finding, Measurement, Series, Status
from seatrial.core.structs import as_dict
from seatrial.reporting import layout
from seatrial.reporting.upgrade import upgrade_record

FORMAT_VERSION = 1
MAX_LINE_BYTES = 64 * 2**20
#: What goes wrong when stored JSON does not have the shape that we wrote.
DAMAGE = (ValueError, KeyError, TypeError, AttributeError, RecursionError, MsgspecError)
_STATUSES = {status.value: status for status in Status}
Record = dict[str, Any]
Scrub = Callable[[Mapping[str, object]], Record]


def _plain(value: object) -> object:
    if type(value) in (Measurement, Finding):
        return vars(value)
    if isinstance(value, Struct) or dataclasses.is_dataclass(value):
        # `inspect --json` prints parsed data, so a field that is renamed keeps its released key too.
        return as_dict(value) | {key: getattr(value, name) for key, name in getattr(value, "released_keys", {}).items()}
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, set | frozenset):
        return sorted(value)
    if isinstance(value, Enum):
        return value.value
    return value.isoformat() if isinstance(value, date) else str(value)


_ENCODER = json.JSONEncoder(default=_plain, allow_nan=False, check_circular=False, separators=(",", ":"))


def to_json(value: object) -> str:
    """One line of strict JSON. Dataclasses become objects; NaN and infinity become null."""
    try:
        return _ENCODER.encode(value)
    except ValueError:
        return _ENCODER.encode(json.loads(json.dumps(value, default=_plain), parse_constant=lambda name: None))


def model_to_json(value: object) -> str:
    """As `to_json`, but several times as fast. For evidence and results, whose fields are stored as they are named."""
    try:
        return msgspec.json.encode(value).decode("ascii")
    except (UnicodeError, TypeError):
        return to_json(value)  # Only this escapes what is not ASCII, and knows types such as NumPy's floats.


def from_json(data: bytes | str) -> Any:
    try:
        return msgspec.json.decode(data)
    except (ValueError, MsgspecError):
        return json.loads(data)  # It also reads lone surrogates, as a name that is not UTF-8 leaves.


class RecordWriter:
    def __init__(self, *paths: Path, scrub: Scrub | None = None) -> None:
        self._scrub = scrub
        try:
            self._files = [open_private(path) for path in dict.fromkeys(path.absolute() for path in paths)]
        except OSError as error:
            raise UsageError(f"{error.filename}: {error.strerror}") from None
        self._count = 0
        self._lock = threading.RLock()

    def write(self, record_type: str, /, **fields: object) -> None:
        with self._lock:
            self.write_encoded([(record_type, to_json(self._scrub(fields) if self._scrub else fields))])

    def write_result(self, result: CheckResult) -> None:
        with self._lock:
            self.write_encoded([("check_result", model_to_json(self._scrub(vars(result)) if self._scrub else result))])

    def write_encoded(self, records: Sequence[tuple[str, str]]) -> None:
        """Write records, each given as its type and the JSON of its fields. They are not scrubbed."""
        with self._lock:
            now = datetime.now(timezone.utc).isoformat(timespec="milliseconds")
            lines = "".join(
                f'{{"_type":"{kind}","_seq":{number},"_ts":"{now}"{"" if fields == "{}" else ","}{fields[1:]}\n'
                for number, (kind, fields) in enumerate(records, self._count + 1)
            )
            self._count += len(records)
            for file in self._files:
                file.write(lines)
                file.flush()

    def close(self) -> None:
        for file in self._files:
            file.close()


def read_records(path: Path, on_torn: Callable[[str], None] = lambda notice: None) -> Iterator[Record]:
    """The records of a file, or of a run's folder. A torn last line is passed over, and `on_torn` is told."""
    path = path / layout.RECORDS if path.is_dir() else path
    with reading(path), path.open("rb") as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES), b""), 1):
            if record := _record(line, path, number):
                yield record
            elif line.strip():
                if number == 1 or file.read(64).strip():
                    raise UsageError(f"{path}:{number}: not a seatrial record")
                on_torn(f"{path}:{number}: the last line is torn, and was left out")


def spans(path: Path, size: int) -> list[tuple[int, int]]:
    """Cut a file into runs of whole lines of about `size` bytes, each as its offset and length."""
    starts = [0]
    with reading(path), path.open("rb") as file:
        end = file.seek(0, os.SEEK_END)
        while starts[-1] < end:
            starts.append(min(end, file.seek(starts[-1] + size) + len(file.readline())))
    return [(start, following - start) for start, following in pairwise(starts)]


def read_span(path: Path, offset: int, length: int) -> list[Record]:
    """Part of a file that `read_records` has already found sound."""
    with reading(path), path.open("rb") as file:
        file.seek(offset)
        return [record for line in file.read(length).splitlines() if (record := _record(line, path, 1))]


def _record(line: bytes, path: Path, number: int) -> Record | None:
    try:
        record = from_json(line)
    except (ValueError, RecursionError):
        return None
    if not (isinstance(record, dict) and isinstance(record.get("_type"), str)):
        return None
    if record["_type"] == "diag_header" and isinstance(version := record.get("format_version"), int):
        require_version(f"{path}:{number}", version, FORMAT_VERSION)
    upgrade_record(record)
    return record


def read_results(run: str | Path, check: str = "*") -> list[CheckResult]:
    """The results in a run's folder or records file, with their measurements. `check` is an id, or as `fabric.*`."""
    records = (record for record in read_records(Path(run)) if record["_type"] == "check_result")
    return [result for result in map(result_of, records) if fnmatchcase(result.check, check)]


def status_of(record: Mapping[str, Any]) -> Status:
    """The status of a `check_result` record. To call the enum takes several times as long."""
    return _STATUSES.get(record["status"]) or Status(record["status"])


def result_of(record: Mapping[str, Any]) -> CheckResult:
    """A `check_result` record as the model has it."""
    try:
        fields = {name: record[name] for name in CheckResult.__dataclass_fields__ if name in record}
        fields.update(
            status=status_of(record),
            findings=tuple([Finding(**{**f, "severity": Status(f["severity"])}) for f in record["findings"]]),
            measurements=tuple([Measurement(**entry) for entry in record.get("measurements", ())]),
            series=tuple(
                [Series(s["name"], s["component"], tuple(map(tuple, s["points"]))) for s in record.get("series", ())]
            ),
            expect_keys=None if record["expect_keys"] is None else tuple(record["expect_keys"]),
        )
        return CheckResult(**fields)
    except DAMAGE as error:
        raise damaged(f"record {record.get('_seq')}", error) from None


@contextmanager
def reading(place: Path | str) -> Iterator[None]:
    """Turn what goes wrong while stored JSON is read into an error that names its place."""
    try:
        yield
    except OSError as error:
        raise UsageError(f"{place}: {error.strerror}") from None
    except DAMAGE as error:
        raise damaged(place, error) from None


def damaged(place: Path | str, error: Exception) -> UsageError:
    return UsageError(f"{place}: damaged ({type(error).__name__}: {error})")


def require_version(place: Path | str, version: int, newest: int) -> None:
    if version > newest:
        raise UsageError(f"{place}: format version {version} needs a newer seatrial")
