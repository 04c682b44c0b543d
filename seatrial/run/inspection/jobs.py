"""One rank's log shows only that it waited, so a job's files are judged together, as `seatrial triage` judges them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from seatrial.core.errors import ParseError
from seatrial.core.model import CheckResult, worst
from seatrial.core.structs import replace
from seatrial.core.text import counted
from seatrial.parsers.job.writers import Writer, are_ranks_of_one_job, writer_of_file
from seatrial.parsers.sections import joined
from seatrial.run.inspection.judging import Part
from seatrial.suites.rules.job import JobEvidence, triage
from seatrial.suites.rules.job.result import Triage

_JOB_LOG = "job-log"
_SURE_KINDS = (_JOB_LOG, "nccl-log")
#: A rank's log may have no line of a launcher's or of NCCL's.
_POSSIBLE_KINDS = (*_SURE_KINDS, "docker-log", None)
_POINTER = "If these logs are of one job, `seatrial triage` reads them together and names the rank that failed first"


def judge_together(parts_by_result: Sequence[Sequence[Part]]) -> None:
    """Give one verdict to files that are named after ranks. Other logs of jobs keep their own, with a note."""
    by_file: dict[str, list[Part]] = defaultdict(list)
    for part in (part for parts in parts_by_result for part in parts if _may_be_of_job(part)):
        by_file[part.section.file].append(part)
    if len(by_file) < 2:
        return
    members = [part for parts in by_file.values() for part in parts]
    result = _triage(by_file) if are_ranks_of_one_job(by_file) else None
    if not result or not (result.shows_failure or any(part.section.kind == _JOB_LOG for part in members)):
        for part in members:
            part.note = part.note or (_POINTER if part.section.kind in _SURE_KINDS else "")
        return
    # Only the first result that is printed has the evidence.
    findings, status = result.findings, worst(finding.severity for finding in result.findings)
    note = f"{counted(len(by_file), 'file')} were judged as one job, as `seatrial triage` judges them"
    for parts in parts_by_result:
        verdict = CheckResult("text", _JOB_LOG, status if findings else result.status, findings)
        for part in filter(_may_be_of_job, parts):
            part.section, part.data, part.results, part.note = (
                replace(part.section, kind=_JOB_LOG),
                result,
                [verdict],
                note,
            )
            findings = tuple(replace(finding, evidence="", remedy="") for finding in findings[:1])


def _may_be_of_job(part: Part) -> bool:
    section = part.section
    if section.report or section.skipped or section.incomplete or section.kind not in _POSSIBLE_KINDS:
        return False
    return section.kind in _SURE_KINDS or writer_of_file(section.file) != Writer()


def _triage(by_file: dict[str, list[Part]]) -> Triage | None:
    evidence = JobEvidence()
    try:
        for file, parts in by_file.items():
            evidence.add_text(file, joined([part.section for part in parts]).text)
    except ParseError:
        return None
    return triage(evidence)
