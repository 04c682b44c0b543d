"""Everything that is known of one job, read from its files."""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import PurePath

from seatrial.core.errors import ParseError
from seatrial.parsers.job import flight_recorder, ras
from seatrial.parsers.job.flight_recorder import Dump
from seatrial.parsers.job.pickles import load_plain
from seatrial.parsers.job.ras import RasReport
from seatrial.parsers.job.writers import writer_of_file
from seatrial.suites.rules.job.errors import new_reader

#: Dumps and RAS reports are read in one piece. Logs have no limit.
MAX_DOCUMENT_BYTES = 64 * 2**20
_HEAD_BYTES = 2**16
_PICKLE = re.compile(rb"\x80[\x02-\x05]")
_DUMP_KEY = re.compile(rb"entries|pg_config")
_JSON = re.compile(
    # Above it may be RAS's greeting, a prompt, a comment or Markdown's fence.
    rb"\s{0,200}(?:(?:SERVER PROTOCOL \d+|OK|(?:```|#|//|\S{0,200}[$#] )[^\r\n]{0,200}[\r\n])\s{0,8}){0,8}"
    rb'(?=\{\s*(?:"version":\s*"[\d.]+",\s*)?"(?:comm_lib_version|entries|nccl_\w+|pg_\w+|communicators)")'
)


class NotEvidence(ParseError):
    """The file is of another kind, and not a damaged log, dump or report."""


class JobEvidence:
    def __init__(self) -> None:
        self.logs = new_reader()
        self.dumps: dict[int, Dump] = {}
        self.ras_reports: list[RasReport] = []
        #: The files that could not be read, each with the reason.
        self.unread: list[str] = []

    def add_text(self, name: str, text: str) -> None:
        self.add(name, [text.encode(errors="replace")])

    def add(self, name: str, chunks: Iterable[bytes]) -> None:
        """Read a log, a Flight Recorder dump or a RAS report, whichever the content is. Raises `ParseError`."""
        rest = iter(chunks)
        first = next(rest, b"").removeprefix(codecs.BOM_UTF8)
        chunks = chain([first], rest)
        if _PICKLE.match(first):
            if _rank_of_dump(name) is None and not _DUMP_KEY.search(first):
                raise NotEvidence("a pickle, but no Flight Recorder dump")
            self._add_document(name, load_plain(_joined(chunks)))
        elif start := _JSON.match(first):
            self._add_document(name, _json(_joined(chunks)[start.end() :]))
        elif first.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            self.add(name, (text.encode() for text in codecs.iterdecode(chunks, "utf-16", "replace")))
        elif b"\0" in first[:_HEAD_BYTES].strip(b"\0") and not _is_text(first[:_HEAD_BYTES]):
            raise NotEvidence("not a log, a Flight Recorder dump or a RAS report")
        else:
            self.logs.read(name, chunks)
            # A report may have been saved together with the log.
            if ras.is_text(text := first.decode(errors="replace")):
                self.ras_reports.append(ras.parse_text(text))

    def _add_document(self, name: str, document: object) -> None:
        if ras.is_json(document):
            self.ras_reports.append(ras.parse_json(document))
        elif not flight_recorder.is_dump(document):
            raise NotEvidence("neither a Flight Recorder dump nor a RAS report")
        elif (rank := _rank_of_dump(name)) is None:
            raise ParseError("a Flight Recorder dump's name must end in its rank, as in nccl_trace_rank_3")
        elif self.dumps.setdefault(rank, dump := flight_recorder.parse(document)) != dump:
            raise ParseError(f"a second, different dump of rank {rank}; give the dumps of one attempt")


def _rank_of_dump(name: str) -> int | None:
    """A copy may have a host or a time after its rank."""
    rank, last = writer_of_file(name).rank, re.search(r"([0-9]{1,7})(?:\.[A-Za-z]\w*)*$", PurePath(name).name)
    return int(last[1]) if rank is None and last else rank


def _is_text(head: bytes) -> bool:
    """A node that crashes leaves a run of zero bytes in a log that is otherwise text."""
    text = head.replace(b"\0", b"")
    return len(re.findall(rb"[\x01-\x06\x0e-\x1a]", text)) <= len(text) // 100


def _joined(chunks: Iterator[bytes]) -> bytes:
    data = bytearray()
    for chunk in chunks:
        data += chunk
        if len(data) > MAX_DOCUMENT_BYTES:
            raise ParseError(f"larger than the limit of {MAX_DOCUMENT_BYTES // 2**20} MiB for a dump or a RAS report")
    return bytes(data)


def _json(data: bytes) -> object:
    try:
        return json.JSONDecoder().raw_decode(data.decode(errors="replace"))[0]
    except (ValueError, RecursionError) as error:
        raise ParseError(f"incomplete or damaged JSON: {error}") from None
