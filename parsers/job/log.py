"""Reads a job's logs in one pass, in memory that depends on the number of ranks and not on the size of the logs.

A line's shape is its words alone. Each shape is looked up once a block, and only lines that may matter are then read.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from functools import cache
from itertools import compress, count, islice, takewhile
from typing import NamedTuple

from seatrial.core.regex import regex
from seatrial.parsers import tables
from seatrial.parsers.job.events import Event, Group, JobLog
from seatrial.parsers.job.messages import EXCEPTION_WORDS, QUOTE_BYTES, Candidates, Job, MessageReader
from seatrial.parsers.job.phrases import Phrase, PhraseTable, whole_lines, words_of

# The escape character: itself, and as JSON, `cat -v`, rsyslog and browsers write it.
_ESCAPES = (b"\x1b", b"\\u001b", b"^[", b"#033", "\u241b".encode())
_COLOURS = regex(b"(?:" + b"|".join(map(re.escape, _ESCAPES)) + rb")\[[0-9;?]{0,32}[A-Za-z]")
# `loss = self.training_step(batch)` in a traceback has the words of a line of progress, and no measurement.
_MEASUREMENT = regex(rb"(?<![\w/.-])\d+\.\d|\bnan\b", re.IGNORECASE)
_STEP = regex(r"\b(?:global_)?(?:step|iter|iteration)[\s:=#'\"(\[]{0,12}(\d{1,12})", re.IGNORECASE)
_EPOCH = regex(r"\bepoch\W{0,4}(\d{1,9})", re.IGNORECASE)
# Good jobs print PMIx's and UCX's errors.
_ALARM = regex(
    rb"(?<!PMIX )(?<!UCX  )\b(?:ERROR|CRITICAL|FATAL)\b(?![=_])|(?:^|[:\]] )Error: |srun: error|\b[Jj]ob failed"
    rb"|\b[Ee]xit (?:code|status):? [1-9]|(?:^|: )(?:Segmentation fault|Aborted|Terminated|Bus error)\s{0,9}$"
)
_ALARM_LINES = 60
# What follows a benchmark's result: lines with only a launcher's prefix, and its teardown.
_CLOSING = regex(rb"(?:^|#|>:|\d[:\]])\s{0,200}$|Collective test concluded|END TIME")
_PROGRESS_BYTES, _MAX_REPEATED_SHAPES, _TAIL_BYTES = 1500, 2000, 2**18
#: After this many lines with the same words and no new writer, more of them are only counted.
_FLOOD_LINES = 20_000


@cache
def _line_table() -> Mapping[str, list[str]]:
    return dict(tables.document("job_lines.yaml"))


@cache
def _facts() -> PhraseTable:
    return PhraseTable({name: texts for name, texts in _line_table().items() if name != "position"})


@cache
def _positions() -> list[Phrase]:
    return [Phrase("position", text, 0) for text in _line_table()["position"]]


def position_in(progress: Event) -> tuple[int, int] | None:
    """The step that a line of progress reports, and the job's last."""
    found = next(filter(None, (p.pattern.search(progress.text.encode().lower()) for p in _positions())), None)
    return (int(found["done"]), int(found["total"])) if found else None


def step_in(progress: Event | None) -> int | None:
    """The step that a line of progress reports, or else its epoch."""
    found = progress and (_STEP.search(progress.text) or _EPOCH.search(progress.text))
    return int(found[1]) if found else None


def _reports_progress(line: bytes, phrases: list[Phrase]) -> bool:
    """A longer line is a dump of the job's settings."""
    line = line.rstrip().rpartition(b"\r")[2]
    if len(line) > _PROGRESS_BYTES or b'File "' in line or not (_MEASUREMENT.search(line) or b" HTTP/" in line):
        return False
    return any(phrase.has_words_in(line) for phrase in phrases)


def _is_closing(line: bytes) -> bool:
    return b"NCCL INFO" in line or bool(_CLOSING.search(line[-QUOTE_BYTES:]))


class _Repeats(NamedTuple):
    lines: int
    group: Group | None


class LogReader:
    """`errors` are phrases by name; a line counts for its first. After one of `final`, a job may start anew."""

    def __init__(self, errors: PhraseTable, final: Iterable[str] = ()) -> None:
        self._errors, self._job = errors, Job(frozenset(final))

    @property
    def attempts(self) -> list[JobLog]:
        return self._job.attempts

    def read(self, name: str, chunks: Iterable[bytes]) -> None:
        file = _FileReader(self._errors, self._job, name)
        for lines in whole_lines(chunks):
            block = lines if b"\n" in lines else lines.replace(b"\r", b"\n")
            if b"\xa0" in block:  # Browsers and chat programs make spaces non-breaking.
                block = block.replace("\xa0".encode(), b" ")
            file.read(_COLOURS.sub(b"", block) if any(escape in block for escape in _ESCAPES) else block)


class _FileReader:
    def __init__(self, errors: PhraseTable, job: Job, name: str) -> None:
        self._errors, self._job, self._name = errors, job, name
        self._messages = MessageReader(job, name)
        self._lines_read = 0
        self._repeats: dict[bytes, _Repeats] = {}

    def read(self, block: bytes) -> None:
        shapes = words_of(block).split(b"\n")
        relevant, may_be_progress = self._classify(set(shapes))
        lines = block.split(b"\n") if relevant or may_be_progress else []
        examples = dict(zip(shapes, lines, strict=True)) if may_be_progress else {}
        progress = {shape for shape, phrases in may_be_progress.items() if _reports_progress(examples[shape], phrases)}
        floods = {shape: self._repeats[shape].group for shape in relevant if self._is_flood(shape, relevant[shape])}
        relevant = {shape: candidates for shape, candidates in relevant.items() if shape not in floods}
        self._count_floods(floods, shapes, progress)
        is_progress = bytes(map(progress.__contains__, shapes)) if progress else b""
        done = 0
        for at in compress(count(), map(relevant.__contains__, shapes)) if relevant else ():
            self._note_progress(lines, is_progress, done, at)
            done, kept = at, self._job.events_kept
            self._messages.read(self._lines_read + at + 1, lines[at], lines[at + 1 : at + 3], relevant[shapes[at]])
            self._note_repeat(shapes[at], is_new=self._job.events_kept > kept)
        self._note_progress(lines, is_progress, done, len(shapes))
        self._note_tail(block, len(shapes), is_progress)
        self._lines_read += len(shapes) - 1
        self._messages.log.files[self._name] = self._lines_read

    def _note_tail(self, block: bytes, lines: int, is_progress: bytes) -> None:
        """Any block may be the file's last."""
        course = self._messages.course
        tail = block[-_TAIL_BYTES:].split(b"\n")[::-1]
        closing = sum(1 for _ in takewhile(_is_closing, tail))
        if closing < lines:
            course.last_line = self._lines_read + lines - closing
        for back, line in enumerate(tail[:_ALARM_LINES]):
            if _ALARM.search(line[:QUOTE_BYTES]):
                progress = self._messages.log.progress[self._name] - is_progress.count(1, lines - back)
                text = line[:QUOTE_BYTES].decode(errors="replace").strip()
                course.alarm = Event(
                    self._name, self._lines_read + lines - back, text, self._messages.default, {}, progress
                )
                break

    def _note_repeat(self, shape: bytes, is_new: bool) -> None:
        if len(self._repeats) > _MAX_REPEATED_SHAPES:
            self._repeats.clear()
        earlier = self._repeats.get(shape)
        self._repeats[shape] = _Repeats(0 if is_new or not earlier else earlier.lines + 1, self._messages.latest_group)

    def _is_flood(self, shape: bytes, candidates: Candidates) -> bool:
        repeats = self._repeats.get(shape)
        if not repeats or repeats.lines < _FLOOD_LINES or candidates.facts:
            return False
        return not any(phrase.depends_on_numbers for phrase in candidates.errors)

    def _count_floods(self, floods: Mapping[bytes, Group | None], shapes: list[bytes], progress: set[bytes]) -> None:
        for shape, group in floods.items():
            if group:
                group.count += shapes.count(shape)
                before = islice(shapes, len(shapes) - shapes[::-1].index(shape))
                steps = sum(map(progress.__contains__, before))
                group.last_progress[self._name] = self._messages.log.progress[self._name] + steps

    def _classify(self, shapes: set[bytes]) -> tuple[dict[bytes, Candidates], dict[bytes, list[Phrase]]]:
        """The shapes that may hold a fact or an error, and those that may report progress."""
        relevant, progress = {}, {}
        facts_in, errors_in = _facts().candidates, self._errors.candidates
        for shape in shapes:
            words = set(shape.split())
            facts, errors, may_be_exception = facts_in(words), errors_in(words), bool(EXCEPTION_WORDS.search(shape))
            if facts and (phrases := [fact for fact in facts if fact.name == "progress"]):
                facts, progress[shape] = [fact for fact in facts if fact.name != "progress"], phrases
            if facts or errors or may_be_exception:
                relevant[shape] = Candidates(facts, errors, may_be_exception)
        return relevant, progress

    def _note_progress(self, lines: list[bytes], is_progress: bytes, start: int, end: int) -> None:
        if not (found := is_progress.count(1, start, end)):
            return
        log = self._messages.log
        log.progress[self._name] += found
        last = is_progress.rfind(1, start, end)
        for at in (is_progress.rfind(1, start, last), last):
            if at >= 0:
                text = lines[at].rstrip().rpartition(b"\r")[2][:QUOTE_BYTES].decode(errors="replace").strip()
                event = Event(
                    self._name, self._lines_read + at + 1, text, self._messages.default, {}, log.progress[self._name]
                )
                log.latest_progress = [*log.latest_progress[-1:], event]
                self._messages.course.progress = event
