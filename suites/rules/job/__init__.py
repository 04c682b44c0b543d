"""Why a job ended, and where that began: from its logs, its Flight Recorder dumps and NCCL's RAS report."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from seatrial.core.model import Status
from seatrial.core.structs import replace
from seatrial.core.text import counted
from seatrial.suites.rules.job.errors import Rule
from seatrial.suites.rules.job.evidence import JobEvidence as JobEvidence
from seatrial.suites.rules.job.first_failure import judge_log
from seatrial.suites.rules.job.flight_recorder import judge_dumps
from seatrial.suites.rules.job.origins import Origin, finding_of
from seatrial.suites.rules.job.ras import judge_ras
from seatrial.suites.rules.job.result import Cause, Triage

_MAX_EARLIER_ATTEMPTS = 10


def triage(
    evidence: JobEvidence,
    *,
    addresses: Mapping[str, str] | None = None,
    has_failed: bool = False,
    ending: Rule | None = None,
) -> Triage:
    """`addresses` name the hosts that a log gives only by address. The scheduler's record gives the other two."""
    *earlier, log = evidence.logs.attempts
    # A buffer can put a start-up line after the scheduler's notice, where it looks like a new attempt.
    if earlier and not (log.progress or log.errors or log.exits or any(each.finish for each in log.courses.values())):
        log = earlier.pop()
    layout = log.layout
    for attempt in evidence.logs.attempts:
        attempt.layout.address_hosts.update(addresses or {})
    for member in (member for report in evidence.ras_reports for member in report.world):
        layout.note_rank(member.rank or 0, member.host)
    results = (
        [judge_log(log, has_failed=has_failed, ending=ending)]
        if log.files or not (evidence.dumps or evidence.ras_reports)
        else []
    )
    results += [judge_dumps(evidence.dumps, layout)] if evidence.dumps else []
    results += [judge_ras(report, layout) for report in evidence.ras_reports]
    # If nothing shows a failure, a report or a dump says more than a log that merely stops.
    result = max(results if any(each.shows_failure for each in results) else results[::-1], key=_strength)
    for other in results:
        if other is not result and other.shows_failure:
            result = result.with_finding(replace(other.findings[0], severity=Status.WARN))
    for number, attempt in list(enumerate(earlier, 1))[-_MAX_EARLIER_ATTEMPTS:]:
        finding = judge_log(attempt, has_failed=True).findings[0]
        message = f"Attempt {number} of {len(earlier) + 1}: {finding.message}"
        result = result.with_finding(replace(finding, severity=Status.WARN, message=message))
    return replace(_with_unread(result, evidence.unread), job_hosts=tuple(layout.hosts()))


def _with_unread(result: Triage, unread: Sequence[str]) -> Triage:
    """The failure may be in a file that is damaged."""
    if not unread:
        return result
    message = f"{counted(len(unread), 'file')} of the job could not be read"
    finding = finding_of(Status.UNKNOWN, Origin(), message, "\n".join(unread[:4]), "Get the files again.")
    if result.cause is Cause.NONE:
        result = replace(result, cause=Cause.UNDETERMINED, ending="")
    return result.with_finding(finding)


def _strength(result: Triage) -> tuple[bool, ...]:
    """A cause counts for more than a place, and a place for more than a bare failure. Among equals the log decides."""
    has_cause = result.cause not in (Cause.UNDETERMINED, Cause.SCHEDULER, Cause.NONE)
    has_place = bool(result.hosts or result.ranks)
    return has_cause, has_place, result.shows_failure, result.cause in (Cause.SCHEDULER, Cause.NONE)
