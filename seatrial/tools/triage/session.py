"""One triage: from the job's files, Slurm's record and the hosts, to the history."""

from __future__ import annotations

import hashlib
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from seatrial.core.console import say
from seatrial.core.errors import ParseError, UsageError
from seatrial.core.hostnames import fold
from seatrial.core.model import Finding, Status
from seatrial.core.structs import replace
from seatrial.parsers.job.layout import is_address
from seatrial.reporting.history import jobs, open_history
from seatrial.run.hosts import Hosts
from seatrial.run.nightly import DEFAULT_HISTORY
from seatrial.run.options import HostOptions, option
from seatrial.suites.rules.job import JobEvidence, triage
from seatrial.suites.rules.job.host_signs import Window
from seatrial.suites.rules.job.hosts import with_hosts
from seatrial.suites.rules.job.result import Cause, Triage
from seatrial.suites.rules.job.scheduler import JobRecord, with_record, with_silent_node
from seatrial.tools.triage import hosts as job_hosts
from seatrial.tools.triage import slurm
from seatrial.tools.triage.files import read_files

#: Without Slurm's record, the job is taken to have run for this long before its log was last written.
_DEFAULT_SECONDS = 6 * 3600
_HEAD_BYTES = 4096


@dataclass(frozen=True)
class TriageOptions:
    job: str | None = option("Take the log, nodes and times of this job from Slurm.", "ID")
    check: bool = option("Also read the job's hosts: their kernel logs, BMCs and GPUs. No load.", default=False)
    since: str | None = option("When the job started, for --check. Default: from Slurm, or 6 h before its end.", "TIME")
    until: str | None = option("When the job ended. Default: from Slurm, or when its log was last written.", "TIME")
    history: str | None = option(
        f"Count the failure in this history. Default with --job: {DEFAULT_HISTORY}, if it exists.", "FILE"
    )


@dataclass(frozen=True)
class Answer:
    result: Triage
    record: JobRecord | None
    #: The logs that were found through Slurm.
    logs: Sequence[Path]


def run_triage(files: Sequence[str], options: TriageOptions, host_options: HostOptions) -> Answer:
    if not files and options.job is None:
        raise UsageError("name the job's logs, or give --job ID")
    if host_options != HostOptions() and not (options.check or options.job):
        raise UsageError("the options for reaching hosts need --check or --job")
    record = None if options.job is None else slurm.read_job(options.job)
    job = record.job if record else None
    logs = _readable(slurm.find_logs(job), files) if job else []
    evidence = read_files([*map(str, logs), *files])
    window = _window(files, options, record)
    result = _judge(evidence, record, {})
    if options.check or (job and job.is_running):
        hosts = job_hosts.hosts_of(result.job_hosts, host_options, is_complete=bool(job and job.nodes))
        result = _with_live_evidence(result, evidence, record, hosts, window if options.check else None)
    if path := _history_of(options):
        try:
            result = _with_history(result, path, record, window, files)
        except UsageError as error:
            if options.history:
                raise
            say(f"seatrial: the failure was not counted: {error}")
    return Answer(result, record, logs)


def _with_live_evidence(
    result: Triage, evidence: JobEvidence, record: JobRecord | None, hosts: Hosts, window: Window | None
) -> Triage:
    """Ask a running job's RAS. With a `window`, also read the hosts for that time."""
    job, notes = record.job if record else None, []
    connections = job_hosts.connect(hosts, job)
    if job and job.is_running:
        report = job_hosts.ask_ras(hosts, connections, job)
        if isinstance(report, str):
            remedy = "RAS needs NCCL 2.24 or later, and bash on the node."
            notes.append(Finding(Status.UNKNOWN, "the job", "NCCL's RAS did not answer", report, remedy))
        else:
            evidence.ras_reports.append(report)
            result = _judge(evidence, record, {})
            if not result.shows_failure:
                notes.append(Finding(Status.PASS, "the job", "NCCL's RAS shows no rank that is dead or stuck"))
            elif any(map(is_address, result.hosts)) and not window:
                result = _judge(evidence, record, job_hosts.read_addresses(hosts, connections))
    if window:
        # Without Slurm, a log that merely stops is taken for a job that still runs.
        is_running = job.is_running if job else not result.shows_failure and result.cause is not Cause.NONE
        fleet = job_hosts.read_hosts(hosts, connections, window, job, is_running or not result.shows_failure)
        result = _judge(evidence, record, job_hosts.addresses_in(fleet))
        if unread := [host for host in result.job_hosts if host not in fleet.targets]:
            notes.append(Finding(Status.UNKNOWN, fold(unread), f"{fold(unread)}: The host was not read"))
        result = with_hosts(result, map(fleet.view, fleet.targets), window, is_running=is_running)
    return replace(result, findings=(*result.findings, *notes))


def _readable(logs: Sequence[Path], files: Sequence[str]) -> list[Path]:
    """Leave out what the user has named too, and what cannot be read as a log: Slurm's record may be enough."""
    named, kept = [Path(name).resolve() for name in files], []
    for path in logs:
        try:
            with path.open("rb") as file:
                JobEvidence().add(str(path), [file.read(_HEAD_BYTES)])
        except (OSError, ParseError) as error:
            say(f"seatrial: left out {path}: {getattr(error, 'strerror', None) or error}")
        else:
            kept += [] if any(map(path.resolve().is_relative_to, named)) else [path]
    return kept


def _judge(evidence: JobEvidence, record: JobRecord | None, addresses: Mapping[str, str]) -> Triage:
    if not record:
        return triage(evidence, addresses=addresses)
    evidence.logs.attempts[-1].layout.scheduler_hosts.update(dict.fromkeys(record.job.nodes))
    result = triage(
        evidence, addresses={**record.aliases, **addresses}, has_failed=record.has_failed, ending=record.ending
    )
    result = with_silent_node(result, evidence.logs.attempts[-1], record.job.nodes)
    return with_record(result, record, has_log=any(log.files for log in evidence.logs.attempts))


def _window(files: Sequence[str], options: TriageOptions, record: JobRecord | None) -> Window:
    start, end = (record.job.start, record.job.end) if record else (None, None)
    paths = [] if record else [Path(name) for name in files if name != "-"]
    written = (each.stat().st_mtime for path in paths for each in (path, *path.glob("*")) if each.is_file())
    until = _time("--until", options.until) or end or max(written, default=time.time())
    since = _time("--since", options.since) or start or until - _DEFAULT_SECONDS
    if since > until and (options.since or options.until):
        raise UsageError("--since must be before the job's end")
    return Window(min(since, until), until)


def _time(name: str, text: str | None) -> float | None:
    try:
        return None if text is None else datetime.fromisoformat(text.replace("Z", "+00:00")).timestamp()
    except (ValueError, OverflowError, OSError):
        raise UsageError(f"{name} {text}: write it as 2026-03-14T09:30, in local time or with a zone") from None


def _history_of(options: TriageOptions) -> Path | None:
    if options.history:
        return Path(options.history)
    return DEFAULT_HISTORY if options.job and DEFAULT_HISTORY.exists() else None


def _with_history(result: Triage, path: Path, record: JobRecord | None, window: Window, files: Sequence[str]) -> Triage:
    blamed = result.hosts if result.cause not in (Cause.NONE, Cause.SCHEDULER) else ()
    first = result.findings[0] if result.findings else Finding(Status.PASS, "", "")
    with open_history(path) as history:
        if record:
            for attempt in record.earlier:
                key, ended = f"{attempt.raw_id}@{attempt.start}", attempt.end or window.start
                failure = jobs.JobFailure(key, attempt.id, attempt.name, ended, "hardware", f"Slurm: {attempt.state}")
                if lost := record.lost_nodes(attempt):
                    jobs.record(history.database, failure, lost)
                    blamed = tuple(host for host in blamed if not (record.job.is_running and host in lost))
            key, job, name = f"{record.job.raw_id}@{record.job.start}", record.job.id, record.job.name
        else:
            paths = [name if name == "-" else str(Path(name).resolve()) for name in files]
            # Standard input has no name, and a job may overwrite an earlier job's log.
            text = "\n".join([*paths, first.evidence if "-" in files else str(window.end)])
            key, job, name = hashlib.sha256(text.encode(errors="replace")).hexdigest(), files[0], None
        failure = jobs.JobFailure(key, job, name, window.end, result.cause.value, first.message)
        jobs.record(history.database, failure, blamed)
        offenders = [row for row in jobs.repeat_offenders(history.database) if row["host"] in result.hosts]
    for row in offenders:
        message = f"{row['jobs']} failures have begun on {row['host']} in the last {jobs.RECENT_DAYS} days"
        remedy = f"`seatrial history --host {row['host']}` lists them. Test it with `seatrial run -m acceptance`."
        result = result.with_finding(Finding(Status.WARN, row["host"], message, remedy=remedy))
    return result
