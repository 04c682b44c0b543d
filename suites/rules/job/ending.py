"""How a job ended when no error of its own explains it."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import datetime

from seatrial.core.masking import mask_message
from seatrial.core.model import Status
from seatrial.parsers.job.events import Course, Event, JobLog
from seatrial.parsers.job.log import position_in, step_in
from seatrial.suites.rules.job.errors import Error
from seatrial.suites.rules.job.origins import Origin, conclude, finding_of
from seatrial.suites.rules.job.result import Cause, Triage
from seatrial.suites.rules.job.victims import MORE_EVIDENCE

#: A job hung if it logged no progress for this long before its time limit, and for this many of its usual intervals.
_HANG_SECONDS, _HANG_INTERVALS = 1800, 10
#: The job's clock may be in another time zone than Slurm's. Zones differ by multiples of this.
_ZONE_SECONDS = 1800
#: Buffers and slower ranks put some lines of progress after the last line of the work.
_LATE_PROGRESS_LINES = 5
_LINES_AFTER_DOUBT = 5
#: Steps that are counted within an epoch, or that are not the training's.
_PART_OF_WORK = re.compile(r"\b(?:val|valid\w*|eval\w*|test\w*|warm-?up|epoch)\b.*\b(?:step|iter)", re.IGNORECASE)
_LAST_EPOCH = re.compile(r"\bepoch\W{0,3}(\d+) ?/ ?\1\b", re.IGNORECASE)
_START_UP_COLLECTIVES = 100
_TIME = re.compile(r"(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d)")


def judge_notice(notice: Error, log: JobLog) -> Triage:
    message, remedy = notice.wording
    if notice.rule.name == "time_limit" and (idle := _idle_seconds(notice.first, log)):
        message += f", {idle / 60:.0f} minutes after its last progress, so it had probably hung"
        quote = log.quote(log.latest_progress[-1], notice.first)
        return conclude(Cause.UNDETERMINED, Origin(), message, quote, MORE_EVIDENCE)
    return conclude(notice.rule.cause, Origin(), message, log.quote(notice.first), remedy)


def _idle_seconds(notice: Event, log: JobLog) -> float | None:
    times = [time for event in (*log.latest_progress, notice) if (time := _time_of(event))]
    if len(times) < 3:
        return None
    interval, idle = (times[1] - times[0]).total_seconds(), (times[2] - times[1]).total_seconds()
    may_be_a_zone = idle % _ZONE_SECONDS <= max(2 * interval, 60)
    return idle if idle > max(_HANG_SECONDS, _HANG_INTERVALS * interval) and not may_be_a_zone else None


def _time_of(event: Event) -> datetime | None:
    if found := _TIME.search(event.text):
        with suppress(ValueError):
            return datetime.fromisoformat(f"{found[1]}T{found[2]}")
    return None


def has_worked(log: JobLog) -> bool:
    """Progress may have gone to another file. The number of a collective that timed out then shows it."""
    numbers = (int(group.first.fields.get("seq", 0)) for group in log.errors.values() if group.events)
    return bool(log.progress) or max(numbers, default=0) > _START_UP_COLLECTIVES


def finishing_line(log: JobLog) -> Event | None:
    """The line which shows that the work was done."""
    claim = _claim(log)
    return None if claim and _objection(claim, log) else claim


def _claim(log: JobLog) -> Event | None:
    """A line that would show a good end, if nothing spoke against it."""
    courses = log.courses.values()
    claims = (*(course.finish or _last_step(course) for course in courses), *(course.result for course in courses))
    return next(filter(None, claims), None)


def _last_step(course: Course) -> Event | None:
    last = course.progress
    if not last or (_PART_OF_WORK.search(last.text) and not _LAST_EPOCH.search(last.text)):
        return None
    position = position_in(last)
    return last if position and position[0] == position[1] else None


def _objection(claim: Event, log: JobLog) -> tuple[str, Event | None] | None:
    """Why the claim does not hold for the whole log, and the line that shows it."""
    own = log.courses[claim.file]
    for course in log.courses.values():
        if doubt := _doubt_in(course, log):
            return "beside a sign that it failed", doubt
        if claim is own.result:
            if course.progress or not _is_only_benchmark(course):
                return "only of a benchmark, which was not the whole job", course.progress
        elif work := _unfinished_work(course, own):
            return "it also shows work that has no end", work
    return None


def _doubt_in(course: Course, log: JobLog) -> Event | None:
    """A sign of trouble with no work after it."""
    end = course.finish or _last_step(course) or course.result
    doubts = [course.open_traceback, course.alarm]
    if end and course.doubt and course.doubt.line >= end.line - _LINES_AFTER_DOUBT:
        doubts.append(course.doubt)
    return next((e for e in doubts if e and e.progress >= (end.progress if end else log.progress[e.file])), None)


def _is_only_benchmark(course: Course) -> bool:
    if not course.result:
        return not (course.last_line or course.launch)
    return course.is_after_launch(course.result) and course.last_line <= course.result.line


def _unfinished_work(course: Course, finished: Course) -> Event | None:
    """A line of a second job, or of a rank that stopped early. `finished` is the file that claims a good end."""
    finish, last, last_step = course.finish, course.progress, _last_step(course)
    if finish or last_step:
        if not any(map(course.is_after_launch, (finish, last_step))):
            return course.launch
        if not (finish and last) or last_step:
            return None
        is_same_step = step_in(last) in (None, step_in(course.progress_before_finish), step_in(finish))
        return None if is_same_step and last.progress - finish.progress <= _LATE_PROGRESS_LINES else last
    # Often only one rank says that the work is done, and stderr counts steps in its own way.
    is_comparable = (course.launch and finished.launch) or (last and position_in(last) and not finished.finish)
    return last if is_comparable and len({step_in(last), step_in(finished.progress)} - {None}) > 1 else None


def without_failure(log: JobLog) -> Triage:
    """A log that merely stops does not show that the job ended well."""
    if claim := _claim(log):
        if not (objection := _objection(claim, log)):
            return Triage(Cause.NONE, shows_failure=False, ending=mask_message(log.quote(claim)))
        message = f"The log says that the work was done, but {objection[0]}"
        remedy = "`seatrial triage --job ID` asks Slurm how it ended."
        finding = finding_of(Status.UNKNOWN, Origin(), message, log.quote(*filter(None, (claim, objection[1]))), remedy)
        return Triage(Cause.UNDETERMINED, findings=(finding,), shows_failure=False)
    finding = finding_of(
        Status.UNKNOWN,
        Origin(),
        "The log shows no failure, and no end of the work. The job may be running, hung, killed or finished",
        log.quote(*log.latest_progress[-1:]),
        "Add its stderr, if that went to another file. `seatrial triage --job ID` asks Slurm how it ended.",
    )
    return Triage(Cause.UNDETERMINED, findings=(finding,), shows_failure=False)
