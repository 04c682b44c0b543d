"""Adds Slurm's record of a job to what its logs show."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from seatrial.core.hostnames import fold
from seatrial.core.model import Finding, Status
from seatrial.core.structs import replace
from seatrial.parsers.job.events import JobLog
from seatrial.parsers.job.slurm import Outage, SlurmJob
from seatrial.suites.rules.job.errors import Rule, errors_in, rules
from seatrial.suites.rules.job.origins import Origin, conclude, failed_processes, finding_of, in_order
from seatrial.suites.rules.job.result import Cause, Triage
from seatrial.suites.rules.job.victims import CHECK_HOST, Victims

#: The rule of errors.yaml that explains each of Slurm's states.
_RULES = {
    "TIMEOUT": "time_limit",
    "DEADLINE": "time_limit",
    "PREEMPTED": "preemption",
    "REQUEUED": "requeue",
    "CANCELLED": "cancelled",
    "OUT_OF_MEMORY": "host_memory",
}
_NODE_STATES = ("NODE_FAIL", "BOOT_FAIL")
_SUCCESS = ("", "0:0")
#: Slurm ends a job as it sets the node down.
_SAME_MOMENT_SECONDS = 60
#: A job may fail of a dead node well before Slurm gives the node up: SlurmdTimeout is 300 s by default.
_NOTICED_SECONDS = 900
_LATELY_SECONDS = 86400
_NO_LOG = "Name its log: `seatrial triage --job ID FILE`."


@dataclass(frozen=True)
class JobRecord:
    #: The last attempt that started, and those before it.
    job: SlurmJob
    earlier: tuple[SlurmJob, ...] = ()
    #: The node that each host name and address belongs to.
    aliases: Mapping[str, str] = field(default_factory=dict)
    outages: tuple[Outage, ...] = ()
    #: When Slurm was asked, in seconds since the epoch.
    read_at: float = 0

    @property
    def has_failed(self) -> bool:
        return not self.job.is_running and (self.job.state != "COMPLETED" or bool(_failed_steps(self.job)))

    @property
    def ending(self) -> Rule | None:
        return rules().get(_RULES.get(self.job.state, ""))

    def outages_between(self, job: SlurmJob, start: float, end: float) -> list[Outage]:
        return [outage for outage in self.outages if outage.node in job.nodes and start <= outage.time <= end]

    def lost_nodes(self, job: SlurmJob) -> tuple[str, ...]:
        """The nodes whose loss ended an attempt. Before 23.02, only the time at which a node went down tells."""
        if job.state not in _NODE_STATES:
            return in_order([job.failed_node])
        end = job.end or 0
        outages = self.outages_between(job, end - _SAME_MOMENT_SECONDS, end + _SAME_MOMENT_SECONDS)
        only = job.nodes if len(job.nodes) == 1 else ()
        return in_order([job.failed_node, *only, *(outage.node for outage in outages)])


def _failed_steps(job: SlurmJob) -> list[str]:
    """A script that ends with `echo done` exits 0 whatever its steps did. It may cancel a monitor that it started."""
    if not job.steps:
        return [] if job.step_exit_code in _SUCCESS or job.step_exit_code.startswith("0:") else [job.quote]
    failed = (step for step in job.steps if step.state in ("FAILED", "OUT_OF_MEMORY", "TIMEOUT", "NODE_FAIL"))
    return [f"sacct: step {step.id} ({step.name}) State={step.state} ExitCode={step.exit_code}" for step in failed]


def _has_finished_step(job: SlurmJob) -> bool:
    """When a script ends, Slurm cancels the steps that it left in the background, and logs that."""
    return any(step.state == "COMPLETED" and step.id.rpartition(".")[2].isdigit() for step in job.steps)


def with_silent_node(result: Triage, log: JobLog, nodes: Collection[str]) -> Triage:
    """Name the one node on which torchrun reported no failure. Only Slurm's list shows that it is missing."""
    if result.cause is not Cause.UNDETERMINED or result.hosts or not result.shows_failure:
        return result
    victims, layout = Victims(errors_in(log), log), log.layout
    reports = failed_processes(log, "torchrun")
    silent = set(nodes) - {layout.host_of(event.writer, event.file) for event in reports}
    if not (victims.timeouts and reports and len(silent) == 1):
        return result
    waiting = Counter(map(layout.host_of_rank, victims.ranks))
    # If as many of its ranks timed out as on another node, it was only stopped before it could report.
    own = sum(waiting.pop(host, 0) for host in (None, *silent))
    if any(layout.host_of_rank(rank) for rank in result.ranks) or not (
        result.ranks or own < min(waiting.values(), default=0)
    ):
        return result
    (node,) = silent
    message = f"Ranks timed out, and of the job's {len(nodes)} nodes only {node} reported no failure"
    origin = Origin((node,), result.ranks)
    return _replacing(result, conclude(Cause.UNDETERMINED, origin, message, log.quote(victims.events[0]), CHECK_HOST))


def with_record(result: Triage, record: JobRecord, *, has_log: bool) -> Triage:
    job = record.job
    lost = record.lost_nodes(job)
    if lost or job.state in _NODE_STATES:
        result = _lost_node(result, record, lost)
    elif job.is_running:
        result = _running(result, record)
    elif record.has_failed:
        result = _failed(result, job, has_log)
    elif not result.shows_failure or (result.cause is Cause.SCHEDULER and _has_finished_step(job)):
        result = _completed(result, job, has_log)
    else:
        message = "Slurm recorded success, so the batch script ignored this failure, or the job recovered from it"
        result = result.with_finding(finding_of(Status.WARN, Origin(), message, job.quote, ""))
    if record.has_failed and job.start and job.end and not lost:
        result = _with_outages(result, record.outages_between(job, job.start, job.end + _NOTICED_SECONDS), job)
    for number, attempt in enumerate(record.earlier, 1):
        origin = Origin(record.lost_nodes(attempt))
        message = f"Slurm ended attempt {number} of {len(record.earlier) + 1} as {attempt.state}"
        remedy = rules()["node_failure"].remedy if origin.hosts else ""
        result = result.with_finding(finding_of(Status.WARN, origin, message, attempt.quote, remedy))
    return replace(result, job_hosts=job.nodes or result.job_hosts)


def _replacing(result: Triage, conclusion: Triage) -> Triage:
    """Keep what the logs showed, as warnings. That they merely stop no longer matters."""
    kept = [f for f in result.findings if result.shows_failure or f.severity is not Status.UNKNOWN]
    if not result.has_lead:
        kept = [finding for finding in kept if finding.evidence]
    return replace(conclusion, findings=(*conclusion.findings, *(replace(f, severity=Status.WARN) for f in kept)))


def _are_most(nodes: tuple[str, ...], job: SlurmJob) -> bool:
    return len(nodes) > 1 and 2 * len(nodes) > len(job.nodes)


def _lost_node(result: Triage, record: JobRecord, lost: tuple[str, ...]) -> Triage:
    job, rule = record.job, rules()["node_failure"]
    outages = record.outages_between(job, job.start or 0, (job.end or 0) + _SAME_MOMENT_SECONDS)
    quote = "\n".join([job.quote, *dict.fromkeys(f"{o.node} is down: {o.reason}" for o in outages if o.node in lost)])
    if _are_most(lost, job):
        message = f"Slurm lost {fold(lost)} at once, which points to something that they share"
        remedy = "Check their power, the management network and slurmctld's log."
        return _replacing(result, conclude(Cause.UNDETERMINED, Origin(is_widespread=True), message, quote, remedy))
    if result.drain and set(lost) <= set(result.drain):
        first, *others = result.findings
        return replace(result, findings=(replace(first, evidence=f"{first.evidence}\n{quote}"), *others))
    if not lost:
        remedy = "slurmctld's log names it. `--check` finds a node that has restarted, or that does not answer."
        unnamed = conclude(Cause.HARDWARE, Origin(), "Slurm lost one of the job's nodes", quote, remedy)
        return _replacing(result, unnamed)
    named = conclude(Cause.HARDWARE, Origin(lost), rule.message, quote, rule.remedy, drain=True)
    if result.drain:  # The log has a hardware sign on another host too.
        drain = in_order([*lost, *result.drain])
        return replace(named, hosts=drain, drain=drain, findings=(*named.findings, *result.findings))
    return _replacing(result, named)


def _running(result: Triage, record: JobRecord) -> Triage:
    if result.shows_failure:
        return result
    # Slurm restarts a job that lost a node, often before anyone asks why it died.
    for attempt in record.earlier[-1:]:
        if record.read_at - (attempt.end or 0) < _LATELY_SECONDS and (lost := record.lost_nodes(attempt)):
            return _lost_node(result, replace(record, job=attempt), lost)
    job = record.job
    remedy = "If it hangs or is slow, `--check` reads its hosts and compares their GPUs."
    finding = finding_of(Status.UNKNOWN, Origin(), "The job has not ended, and shows no failure", job.quote, remedy)
    return _replacing(result, Triage(Cause.UNDETERMINED, findings=(finding,), shows_failure=False))


def _failed(result: Triage, job: SlurmJob, has_log: bool) -> Triage:
    """The log's own cause stands: a job that has failed often hangs until it is cancelled or runs out of time."""
    quote = "\n".join([job.quote, *_failed_steps(job)[:3]])
    ran_out = any(step.state == "OUT_OF_MEMORY" for step in job.steps)
    rule = rules().get(_RULES.get("OUT_OF_MEMORY" if ran_out else job.state, ""))
    is_unexplained = result.cause in (Cause.UNDETERMINED, Cause.SCHEDULER)
    if rule and rule.cause is not Cause.SCHEDULER and is_unexplained:
        return _replacing(result, conclude(rule.cause, Origin(result.hosts), rule.message, quote, rule.remedy))
    # srun cancels a step whose task has failed, and logs that as Slurm logs a user's scancel.
    is_own_doing = result.cause is Cause.SCHEDULER and job.state == "FAILED" and bool(_failed_steps(job)[1:])
    if result.shows_failure and not is_own_doing and (result.has_lead or not rule):
        return result
    if rule:
        return _replacing(result, conclude(rule.cause, Origin(), rule.message, quote, rule.remedy))
    what = "A step failed, though the batch script exited 0" if job.state == "COMPLETED" else "The job failed"
    message = f"{what}, and " + ("its log does not say why" if has_log else "no log was read")
    remedy = "Add its other logs, or use --check to read its hosts." if has_log else _NO_LOG
    return _replacing(result, conclude(Cause.UNDETERMINED, Origin(), message, quote, remedy))


def _completed(result: Triage, job: SlurmJob, has_log: bool) -> Triage:
    if has_log:
        ending = "; ".join(filter(None, (job.quote, result.ending)))
        return _replacing(result, Triage(Cause.NONE, shows_failure=False, ending=ending))
    message = "Slurm recorded success, but no log was read, and a batch script can exit 0 after a failure"
    finding = finding_of(Status.UNKNOWN, Origin(), message, job.quote, _NO_LOG)
    return Triage(Cause.UNDETERMINED, findings=(finding,), shows_failure=False)


def _with_outages(result: Triage, outages: list[Outage], job: SlurmJob) -> Triage:
    by_node = {outage.node: outage for outage in outages}
    if _are_most(tuple(by_node), job):
        return result
    for node, outage in by_node.items():
        message = f"Slurm set {node} down during the job, or just after it"
        finding = Finding(Status.WARN, node, message, f"Reason={outage.reason}", rules()["node_failure"].remedy)
        result = result.with_suspect(node, finding)
    return result
