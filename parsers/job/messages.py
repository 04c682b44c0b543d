"""Notes what single lines of a job's log say: errors, where ranks ran, and how processes ended."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from seatrial.core.regex import regex
from seatrial.parsers.job.events import EXCEPTION, Course, Event, Group, JobLog
from seatrial.parsers.job.fields import ending_of, for_each_host, numbers_in
from seatrial.parsers.job.layout import MAX_RANKS
from seatrial.parsers.job.phrases import Phrase, fields_of, words_of
from seatrial.parsers.job.writers import Writer, host_name, writer_of, writer_of_file

#: One of these ends a word in every line that `_EXCEPTION` can match.
_ENDINGS = (
    b"error errors exception exceptions dynamo.exc interrupt stopiteration expired notfound failure socket.timeout"
)
EXCEPTION_WORDS = regex(b"(?:%s)(?: |$)" % b"|".join(map(words_of, _ENDINGS.split())))
_EXCEPTION = regex(
    rb"(?<![\w./(`'\"])(?<!::)(?:[A-Za-z_]\w{0,60}\.){0,12}"
    rb"(?P<type>_?[A-Z]\w{0,60}(?:Error|Exception|Expired|NotFound|Failure)|Exception|StopIteration|KeyboardInterrupt"
    rb"|(?:(?<=\.errors\.)|(?<=\.exceptions\.)|(?<=\.exc\.))[A-Z]\w{0,60}(?<!Warning)|socket\.(?:timeout|gaierror))"
    rb"(?:: (?P<text>.{0,120})|:?\s{0,200}$)"
)
# Tracebacks, C++ frames and `set -x` quote code, which may hold the text of an error that never happened.
_SOURCE_CODE = regex(
    r"(?:^|[\]:)] ?)(?:\s{2,}(?:raise|except|if|elif|assert|print|return|class|from)\b|\++ \w|frame #\d)"
)
_QUIET_LEVEL = regex(r"\b(?:WARNING|INFO|DEBUG)\b|Warning: |\bW\d{4} \d\d:")
_LOUD_LEVEL = regex(r"\b(?:ERROR|CRITICAL|FATAL|NCCL WARN)\b|\[[EF]\d")
# "Exited before training completed", "Epoch 1 training complete" and "Training completed: 45%" are no good end.
_QUALIFIED = regex(
    r"\b(?:before|until|once|when|if|not|never|will|wait(?:ing)?|tokenizer|warm-?up"
    r"|(?:epoch|fold|stage|phase|trial) \d+)\b[^.|\]]*$",
    re.IGNORECASE,
)
_PART_DONE = regex(rb"(?:completed?|finished|done)\W{1,3}(?:\d\d?(?:\.\d+)? ?%|(?:for )?epoch \d)", re.IGNORECASE)
_VARIABLE = regex(r"0x[0-9a-f]+|\d+|'[^']*'|\S*/\S*")
_MAX_GROUPS, _MAX_EVENTS, _QUOTES_PER_GROUP, QUOTE_BYTES = 2000, 400_000, 64, 600
_FATAL_SIGNALS = ("4", "6", "7", "8", "9", "11", "15")
_MATCHES_PER_LINE, _MAX_TASKS_PER_HOST = 256, 1024
#: Of a longer line, this much is read at each end.
_END_BYTES = 2**16


class Candidates(NamedTuple):
    """What a line may hold, by its words."""

    facts: list[Phrase]
    errors: list[Phrase]
    may_be_exception: bool


@dataclass
class Job:
    #: The errors after which the scheduler may start the job anew.
    final: frozenset[str]
    attempts: list[JobLog] = field(default_factory=lambda: [JobLog()])
    events_kept: int = 0


class MessageReader:
    """Reads the lines of one file into a job's logs."""

    def __init__(self, job: Job, name: str) -> None:
        self._job, self._name, self.default = job, name, writer_of_file(name)
        self._attempt, self.log = 0, job.attempts[0]
        self._has_ended = False
        #: What an earlier line said of the process that the next one continues with, by the launcher's task.
        self._pending: dict[int | None, dict[str, str]] = defaultdict(dict)
        self._agent_workers: dict[str, set[str]] = defaultdict(set)
        self._worker_agents: dict[str, str] = {}
        self._ignoring: set[Writer] = set()
        #: The host of a Ray task whose exception the driver is printing.
        self._remote_host: str | None = None
        #: By writer, the rank whose traceback it is printing.
        self._relayed: dict[Writer, int] = {}
        #: Where the last line was counted.
        self.latest_group: Group | None = None
        self._number, self._line = 0, b""
        self._next_lines: Sequence[bytes] = ()
        self.log.files[name] = 0
        self.log.layout.note_writer(self.default, name)
        self._before_file = self.log.layout.extent()

    @property
    def course(self) -> Course:
        return self.log.courses[self._name]

    def read(self, number: int, line: bytes, next_lines: Sequence[bytes], candidates: Candidates) -> None:
        self._number, self._next_lines, self.latest_group = number, next_lines, None
        # A progress bar redraws itself after a carriage return, on one line.
        parts = line.rstrip(b"\r").split(b"\r")
        for part in dict.fromkeys(parts):
            self._line = part if len(part) <= 2 * _END_BYTES else part[:_END_BYTES] + b" " + part[-_END_BYTES:]
            self._read_part(candidates)

    def _matches(self, phrase: Phrase, lowered: bytes) -> list[tuple[dict[str, str], int]]:
        """The fields and the start of each match. Ranks that write at once put several messages on one line."""
        text = self._line
        if phrase.spans_lines:
            text = b"\n".join([text, *self._next_lines])
            lowered = text.lower()
        matches = islice(phrase.pattern.finditer(lowered), _MATCHES_PER_LINE)
        return [(fields_of(found, text), found.start()) for found in matches]

    def _read_part(self, candidates: Candidates) -> None:
        lowered = self._line.lower()
        noted = set()
        for phrase in candidates.facts:
            is_known = phrase.name in noted or (phrase.name == "exit" and "task_exit" in noted)
            is_known = is_known or (phrase.name == "start" and self._is_starting())
            for fields, start in () if is_known else self._matches(phrase, lowered):
                noted.add(phrase.name)
                self._note_fact(phrase.name, fields, start)
        for phrase in candidates.errors:
            if matches := self._matches(phrase, lowered):
                for fields, start in matches:
                    for each in for_each_host(fields):
                        self._note_error(phrase.name, "", each, start)
                return
        if candidates.may_be_exception and (found := _EXCEPTION.search(self._line)):
            detail = (found["text"] or b"").decode(errors="replace").strip()
            summary = found["type"].decode() + (f": {detail}" if detail else "")
            self._note_error(EXCEPTION, _VARIABLE.sub("", summary)[:60], {"summary": summary}, found.start())

    def _is_starting(self) -> bool:
        """Every rank prints the same first lines, and only the first since any work says something."""
        course = self.course
        has_worked = any(map(course.is_after_launch, (course.progress, course.finish, course.result)))
        return self.log.has_start and course.launch is not None and not (has_worked or self._has_ended)

    def _before(self, start: int) -> str:
        """The line up to a message, without the middle of a long one."""
        line = self._line
        return (line[:start] if start < 800 else line[:300] + b" " + line[start - 500 : start]).decode(errors="replace")

    def _writer(self, before: str, fields: Mapping[str, str]) -> Writer:
        """Who wrote the line; or whom it is about, where the message says."""
        writer = writer_of(before, self.default)
        self.log.layout.note_writer(writer, self._name)
        if "host" in fields or "rank" in fields:
            host = host_name(fields.get("host"))
            writer = Writer(host=host, rank=int(fields["rank"]) if "rank" in fields else None)
        return writer._replace(local_rank=int(fields["local"])) if "local" in fields else writer

    def _event(self, writer: Writer, fields: Mapping[str, str], start: int | None) -> Event:
        text = b""
        if start is not None:
            text = self._line[0 if start < QUOTE_BYTES // 2 else start - 100 :][:QUOTE_BYTES]
        quote = text.decode(errors="replace").strip()
        return Event(self._name, self._number, quote, writer, fields, self.log.progress[self._name])

    def _add(
        self,
        groups: dict[tuple[str, str, bool], Group],
        key: tuple[str, str, bool],
        writer: Writer,
        fields: Mapping[str, str],
        start: int,
    ) -> None:
        if key not in groups and len(groups) >= _MAX_GROUPS and key[0] == EXCEPTION:
            self.log.is_truncated = True
            del groups[next(k for k in reversed(groups) if k[0] == EXCEPTION)]  # Keep the first ones, and the last.
        group = groups.get(key) or groups.setdefault(key, Group(*key))
        group.count += 1
        self.latest_group = group
        group.last_progress[self._name] = self.log.progress[self._name]
        identity = (self._name, writer, fields.get("peer"), fields.get("device"), fields.get("ranks"))
        if identity in group.events:
            return
        is_quoted = len(group.events) < _QUOTES_PER_GROUP
        if is_quoted or self._job.events_kept < _MAX_EVENTS:
            group.events[identity] = self._event(writer, fields, start if is_quoted else None)
            self._job.events_kept += 1
        else:
            self.log.is_truncated = True

    def _note_error(self, name: str, detail: str, fields: Mapping[str, str], start: int) -> None:
        before = self._before(start)
        if _SOURCE_CODE.search(before):
            return
        writer = self._writer(before, fields)
        if "peer" in fields:
            self.log.layout.note_peer(fields["peer"], self._name)
        if self._remote_host and not writer.host and b"RayTaskError" not in self._line:
            writer, self._remote_host = writer._replace(host=self._remote_host), None
        is_tolerated = bool(_QUIET_LEVEL.search(before)) and not _LOUD_LEVEL.search(before)
        if self._ignoring and writer in self._ignoring and _EXCEPTION.search(self._line):
            self._ignoring.remove(writer)
            is_tolerated = True
        if self._relayed and writer in self._relayed and _EXCEPTION.search(self._line):
            writer = Writer(rank=self._relayed.pop(writer))
        self.course.open_traceback = None
        self._has_ended |= name in self._job.final
        self._add(self.log.errors, (name, detail or fields.get("code", ""), is_tolerated), writer, fields, start)

    def _note_exit(
        self, source: str, ending: str | None, writer: Writer, fields: Mapping[str, str], start: int
    ) -> None:
        if ending:
            self._add(self.log.exits, (source, ending, False), writer, fields, start)

    def _note_fact(self, name: str, fields: dict[str, str], start: int) -> None:
        if name == "start" and self._has_ended:
            self._start_attempt()
        if name in ("start", "launch", "nccl_tests_end"):
            self._note_new_program(name)
        layout = self.log.layout
        if name == "member":
            layout.note_communicator(int(fields["size"]))
            if not layout.is_new_member(int(fields["size"])):
                return
        before = self._before(start)
        writer = self._writer(before, {} if name == "member" or name.startswith("summary") else fields)
        layout.note_introduction(fields.get("host") or writer.host)
        if name == "member":
            layout.note_member(int(fields["rank"]), int(fields["size"]), writer)
        elif name == "address" and writer.host:
            layout.note_address(fields["address"], writer.host)
        elif name == "size":
            layout.note_size(int(fields["size"]))
        elif name in ("placement", "agent"):
            layout.note_writer(writer, self._name)
        elif name == "scheduler_host":
            layout.scheduler_hosts[fields["host"]] = None
        elif name == "jax":
            layout.has_task_per_rank = True
        else:
            self._note_course(name, writer, before, fields, start)

    def _note_new_program(self, name: str) -> None:
        """Its ranks may be on other hosts than the last one's."""
        layout, course = self.log.layout, self.course
        layout.is_relaunched |= bool(course.progress)
        if name == "nccl_tests_end" or any(map(course.is_after_launch, (course.finish, course.result))):
            layout.forget_since(self._before_file)

    def _note_course(self, name: str, writer: Writer, before: str, fields: dict[str, str], start: int) -> None:
        """A line that shows how far the job has come, or that introduces an exception."""
        self.log.has_start |= name == "start"
        if name == "remote_exception":
            self._remote_host = host_name(fields["address"])
        elif name == "relayed_exception" and len(self._relayed) < MAX_RANKS:
            self._relayed[writer] = int(fields["twin"])
        elif name == "ignored_exception" and len(self._ignoring) < MAX_RANKS:
            self._ignoring.add(writer)
        elif name not in ("finish", "result", "start", "launch", "doubt", "traceback"):
            self._note_process(name, writer, fields, start)
        elif not _SOURCE_CODE.search(before):
            self._note_ending(name, before, self._event(writer, fields, start))

    def _note_ending(self, name: str, before: str, event: Event) -> None:
        """A line that shows a good end, or that takes it back."""
        course = self.course
        if name == "finish" and not (_QUALIFIED.search(before) or _PART_DONE.search(self._line)):
            course.finish, course.progress_before_finish = event, course.progress
        elif name == "result":
            course.result = event
        elif name == "doubt":
            course.doubt = event
        elif name == "traceback" and event.writer not in self._ignoring:
            course.open_traceback = event
        elif name in ("start", "launch"):
            course.launch = event

    def _note_process(self, name: str, writer: Writer, fields: dict[str, str], start: int) -> None:
        """A launcher's report of a process, which may take several lines."""
        layout, pending = self.log.layout, self._pending[writer.mpi_rank or writer.task]
        layout.has_agents |= name.startswith("agent") or "local" in fields
        if name in ("agent_stops_worker", "agent_lost_worker") and len(self._worker_agents) < MAX_RANKS:
            self._agent_workers[fields["count"]].add(fields["pid"])
            self._worker_agents[fields["pid"]] = fields["count"]
        elif name in ("summary_host", "summary_rank"):
            pending |= fields
        elif name in ("mpi_process", "hydra_process"):
            self._pending[None] = {**fields, "launcher": name}
        elif name == "summary_exit" and pending.keys() >= {"host", "rank", "local"}:
            host, rank, local_rank = host_name(pending["host"]), int(pending.pop("rank")), int(pending["local"])
            writer = Writer(rank=rank, host=host, local_rank=local_rank, task=writer.task)
            layout.note_writer(writer, self._name)
            workers = self._agent_workers.get(self._worker_agents.get(fields["pid"], ""), ())
            layout.note_worker(host, rank, local_rank, len(workers))
            self._note_exit("torchrun", ending_of(fields["status"]), writer, fields, start)
        elif name == "task_exit":
            layout.scheduler_hosts[fields["host"]] = None
            layout.note_tasks(numbers_in(fields["ranks"], _MAX_TASKS_PER_HOST), fields["host"])
            self._note_exit("srun", ending_of(fields["status"]), writer, fields, start)
        elif name in ("mpi_exit", "hydra_signal") and "launcher" in self._pending[None]:
            process = self._pending.pop(None)
            # MPICH's "exit code" is a wait status: 9 is SIGKILL, and 139 SIGSEGV with a core file.
            is_status = process["launcher"] == "hydra_process" and "rank" not in process
            is_signal = name == "hydra_signal" or (is_status and fields["status"].strip() in _FATAL_SIGNALS)
            writer = self._writer("", process)
            layout.note_mpi_rank(writer.rank, writer.host)
            self._note_exit("mpirun", ending_of(fields["status"], is_signal), writer, fields, start)
        elif name == "signal":
            if writer.host and "rank" in fields:
                layout.note_mpi_rank(writer.rank, writer.host)
            self._note_exit("launcher", ending_of(fields.get("status", "0"), True), writer, fields, start)
        elif name == "exit":
            self._note_exit("launcher", ending_of(fields["status"]), writer, fields, start)

    def _start_attempt(self) -> None:
        attempts = self._job.attempts
        self._attempt, self._has_ended = self._attempt + 1, False
        if self._attempt == len(attempts):
            attempts.append(JobLog())
        self.log = attempts[self._attempt]
        self.log.files[self._name] = self._number
        self._before_file = self.log.layout.extent()
