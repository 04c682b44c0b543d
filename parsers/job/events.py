"""What a job's log says, with repeats merged."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from seatrial.parsers.job.layout import Layout
from seatrial.parsers.job.writers import Writer

#: The name of a Python exception that matches none of the caller's phrases.
EXCEPTION = "exception"


@dataclass(frozen=True, slots=True)
class Event:
    file: str
    line: int
    #: Empty once its group has quotes enough.
    text: str
    writer: Writer
    fields: Mapping[str, str]
    #: How many lines of progress its file has before it.
    progress: int


@dataclass
class Group:
    """One message, with each writer's first line of it."""

    name: str
    #: What tells it from others of its name: an exception's text, or how a process ended.
    detail: str = ""
    #: It was logged as a warning or a note, or Python said that it ignored it.
    is_tolerated: bool = False
    events: dict[object, Event] = field(default_factory=dict)
    count: int = 0
    #: By file, how many lines of progress there are before its last line.
    last_progress: dict[str, int] = field(default_factory=dict)

    @property
    def first(self) -> Event:
        return next(iter(self.events.values()))


@dataclass
class Course:
    """The last line of each kind that shows how far one file's job has come."""

    launch: Event | None = None
    progress: Event | None = None
    #: It says that the work is done.
    finish: Event | None = None
    progress_before_finish: Event | None = None
    #: A benchmark's result.
    result: Event | None = None
    #: It is no error that we know, but a good job would not end with it.
    doubt: Event | None = None
    #: A line near the end that is logged as an error, whatever it says.
    alarm: Event | None = None
    #: A traceback whose exception has not come.
    open_traceback: Event | None = None
    #: The number of the last line that is more than a process closing down.
    last_line: int = 0

    def is_after_launch(self, event: Event | None) -> bool:
        return bool(event and not (self.launch and self.launch.line > event.line))


@dataclass
class JobLog:
    """One attempt of a job. A requeued job appends its next attempt to the same file."""

    #: Each file, with its number of lines.
    files: dict[str, int] = field(default_factory=dict)
    layout: Layout = field(default_factory=Layout)
    errors: dict[tuple[str, str, bool], Group] = field(default_factory=dict)
    #: Processes that failed, by who reported it and by `detail`: a signal's name, `OOM`, or an exit code.
    exits: dict[tuple[str, str, bool], Group] = field(default_factory=dict)
    #: By file, how many lines report progress. No order is known between files: hosts' clocks differ.
    progress: Counter[str] = field(default_factory=Counter)
    #: The last two lines of progress.
    latest_progress: list[Event] = field(default_factory=list)
    courses: dict[str, Course] = field(default_factory=lambda: defaultdict(Course))
    #: The log shows the job starting, so it is no excerpt from the middle.
    has_start: bool = False
    #: The log has more distinct errors than are kept.
    is_truncated: bool = False
    #: It is the tail of a log, so the numbers of its lines mean nothing.
    is_tail: bool = False

    def progress_after(self, group: Group) -> int:
        """How many lines of progress follow the message, in the file where there are fewest."""
        return min(self.progress[file] - before for file, before in group.last_progress.items())

    def quote(self, *events: Event) -> str:
        """Each line with its number, and with its file where there are several."""
        if self.is_tail:
            return "\n".join(event.text for event in events)
        places = (f"{e.file}:{e.line}" if len(self.files) > 1 else f"line {e.line}" for e in events)
        return "\n".join(f"{place}: {event.text}" for place, event in zip(places, events, strict=True))
