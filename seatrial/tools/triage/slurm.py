"""Asks Slurm about a job, and finds its logs."""

from __future__ import annotations

import glob
import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from seatrial.core.console import say
from seatrial.core.errors import UsageError
from seatrial.core.hostnames import fold
from seatrial.core.programs import output_of
from seatrial.core.structs import replace
from seatrial.parsers.job import slurm
from seatrial.parsers.job.slurm import Outage, SlurmJob
from seatrial.suites.rules.job.scheduler import JobRecord

#: The states after which Slurm starts the same job again. After any other, a repeated id is another job's.
_RESTARTED = ("REQUEUED", "NODE_FAIL", "PREEMPTED", "RESIZING", "BOOT_FAIL")
#: Allows for a file server's clock, and for a slow teardown.
_WRITE_SLACK_SECONDS = 600
_MAX_FILES_SEARCHED = 100_000
_PATTERN = re.compile(r"%(\d{0,2})([%AaJjNnstuxb])")


def _ask(*command: str) -> str:
    return output_of(*command, env={"SLURM_TIME_FORMAT": "%s"})


def read_job(job_id: str) -> JobRecord:
    """sacct knows every attempt. scontrol needs no accounting and is never behind, but soon forgets a job."""
    if not re.fullmatch(r"[0-9]{1,10}(?:_[0-9]{1,10})?", job_id):
        raise UsageError(f"--job {job_id[:40]}: give a Slurm job's id, such as 1234, or 1234_5 for a task of an array")
    stored: list[SlurmJob] = []
    live: list[SlurmJob] = []
    problems = []
    try:
        stored = _from_sacct(job_id)
    except UsageError as error:
        problems.append(str(error))
    try:
        live = slurm.parse_scontrol(_ask("scontrol", "show", "job", job_id))
    except UsageError as error:
        problems.append(str(error))
    if not (stored or live):
        raise UsageError(f"Slurm has no record of job {job_id}, so name its log instead. {'; '.join(problems)}")
    if len(tasks := sorted({job.id for job in (*stored, *live) if "_" in job.id})) > 1:
        raise UsageError(f"job {job_id} is an array; name one of its tasks, such as {tasks[0]}")
    *earlier, job = _attempts(_joined(stored), _joined(live))
    if job.start is None and job.state == "PENDING" and not any(path.exists() for path in _named_logs(job)):
        raise UsageError(f"job {job_id} has not started")
    return JobRecord(job, tuple(earlier), *_nodes_of([*earlier, job]), time.time())


def _from_sacct(job_id: str) -> list[SlurmJob]:
    known = _ask("sacct", "--helpformat").split()
    names = [*slurm.FIELDS, *(name for name in slurm.NEWER_FIELDS if name in known)]
    options = ("--duplicates", "--noheader", "--parsable2", f"--delimiter={slurm.DELIMITER}")
    return slurm.parse_sacct(_ask("sacct", f"--jobs={job_id}", *options, f"--format={','.join(names)}"), names)


def _joined(jobs: list[SlurmJob]) -> list[SlurmJob]:
    """The parts of a heterogeneous job start together, and are one job."""
    by_start: dict[int | None, SlurmJob] = {}
    for job in jobs:
        if "+" in job.id and (first := by_start.get(job.start)):
            nodes, steps = tuple(dict.fromkeys(first.nodes + job.nodes)), first.steps + job.steps
            job = replace(first, nodes=nodes, steps=steps, failed_node=first.failed_node or job.failed_node)
        by_start[job.start] = job
    return list(by_start.values())


def _attempts(stored: list[SlurmJob], live: list[SlurmJob]) -> list[SlurmJob]:
    """Return the attempts that started, in order; or else the one that did not."""
    by_start = {job.start: job for job in stored}
    for job in live:
        if known := by_start.get(job.start):
            is_behind = known.is_running and not job.is_running
            job = replace(job, steps=known.steps, nodes=known.nodes) if is_behind else known
        by_start[job.start] = job
    started = sorted((job for job in by_start.values() if job.start), key=lambda job: job.start or 0)
    attempts = started[-1:] or list(by_start.values())
    for job in reversed(started[:-1]):
        if job.state not in _RESTARTED or job.user != attempts[0].user:
            break
        attempts.insert(0, job)
    if live:
        attempts[-1] = replace(attempts[-1], outputs=live[0].outputs)
    return attempts


def _nodes_of(attempts: list[SlurmJob]) -> tuple[dict[str, str], tuple[Outage, ...]]:
    """Neither question is essential, and PrivateData may forbid both."""
    aliases: dict[str, str] = {}
    outages: list[Outage] = []
    if nodes := fold({node for job in attempts for node in job.nodes}):
        with suppress(UsageError):
            options = ("--all", "--noheader", "--Node", f"--nodes={nodes}", f"--format={slurm.NODE_FORMAT}")
            aliases, outages = slurm.parse_nodes(_ask("sinfo", *options))
        with suppress(UsageError):
            since = time.strftime("%Y-%m-%dT%H:%M:%S", time.localtime(attempts[0].start))
            query = ("show", "event", f"nodes={nodes}", f"start={since}", f"format={slurm.EVENT_FORMAT}")
            outages += slurm.parse_events(_ask("sacctmgr", "--noheader", "--parsable2", *query))
    return aliases, tuple(dict.fromkeys(outages))


def find_logs(job: SlurmJob) -> list[Path]:
    """Return the files that Slurm names, and those in the job's folder that have its id in their names."""
    logs = []
    named = _named_logs(job)
    for path in dict.fromkeys([*named, *_logs_with_id(job)]):
        try:
            if not path.is_file():
                if path in named and path != Path(os.devnull):
                    say(f"seatrial: left out {path}: no such file on this machine")
            elif _was_written_by(job, path.stat().st_mtime):
                logs.append(path)
            elif path in named:
                say(f"seatrial: left out {path}: it was last written outside the job's time; name it to read it")
        except OSError as error:
            say(f"seatrial: left out {path}: {error.strerror}")
    return logs


def _was_written_by(job: SlurmJob, written: float) -> bool:
    return (job.start or 0) - _WRITE_SLACK_SECONDS <= written <= (job.end or written) + _WRITE_SLACK_SECONDS


def _named_logs(job: SlurmJob) -> list[Path]:
    array, _, task = job.id.partition("+")[0].partition("_")
    values = {"A": array, "a": task or "4294967294", "j": job.raw_id, "u": job.user, "x": job.name, "%": "%"}
    paths = []
    for output in job.outputs:
        # What differs by node, step or task becomes a wildcard.
        pattern = _PATTERN.sub(
            lambda found: glob.escape(values[found[2]].zfill(int(found[1] or 0))) if found[2] in values else "*",
            glob.escape(output).replace("%J", "%j*"),
        )
        paths += sorted(glob.glob(os.path.join(glob.escape(job.work_dir), pattern))) or [
            str(Path(job.work_dir, output))
        ]
    return list(map(Path, paths))


def _logs_with_id(job: SlurmJob) -> Iterator[Path]:
    """Before 24.05, sacct does not store the log's name. Nor does it ever store that of `srun --output`."""
    ids = "|".join(map(re.escape, {job.raw_id, job.id}))
    # Once the job's own log is known, a short id proves too little: it is as likely to be a rank's number.
    if not job.work_dir or (job.outputs and len(job.raw_id) < 5):
        return
    name = re.compile(
        rf"(?:.*[^0-9])?(?<!rank)(?<!rank[-_])(?<!\d_)(?:{ids})(?:[^0-9].*)?\.(?:out|err|log)|.*\.[oe](?:{ids})"
    )
    for pattern in ("*", "*/*"):
        found = islice(glob.iglob(os.path.join(glob.escape(job.work_dir), pattern)), _MAX_FILES_SEARCHED)
        yield from sorted(Path(path) for path in found if name.fullmatch(os.path.basename(path)))
