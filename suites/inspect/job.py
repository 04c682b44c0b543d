"""A job's log, judged as `seatrial triage` judges it."""

from __future__ import annotations

from seatrial.checks import Findings, kind
from seatrial.core.regex import regex
from seatrial.suites.rules.job import JobEvidence, triage
from seatrial.suites.rules.job.result import Triage

# A launcher's own lines. NCCL's log and nccl-tests' table have kinds of their own.
_LAUNCHER = regex(
    r"\bsrun: (?:error|Job step|Terminating)|\bslurmstepd(?:-[\w.-]+)?: error: "
    r"|\*\*\* (?:STEP|JOB) \S+ ON \S+ CANCELLED"
    r"|torch[./]distributed[./](?:elastic|run\b|launch)|ChildFailedError|ProcessRaisedException|ProcessExitedException"
    r"|\(Ray\w+ pid=\d|\(raylet\b|\(VllmWorker|\(EngineCore|launch\.py:\d+:sigkill_handler|/job:jax_worker"
    r"|noticed that process rank|detected that one or more processes exited|didn't join collective"
    r"|JAX distributed service|\(first noticed rank \d|\b(?:ORTE|PRTE) (?:has lost|was unable)|\bmpirun was unable to"
    r"|ray\.exceptions\.\w+Error|BAD TERMINATION OF ONE|\[mpiexec@|Received sigquit from a child"
)
# One rank's lines, without the launcher's.
_RANK = regex(
    r"\[(?i:rank[_-]?|default)\d+\]:|(?m:^\[\d+\] (?:Traceback|\w+Error))|\[[\d: -]{20}TP\d+\]|<std(?:out|err)>:"
)
_FAILURE = regex(r"Traceback \(most recent call last\)|CUDA error: |Fatal Python error")
_LOST_ADDRESS = regex(r"Got completion from peer (?:::ffff:)?([\d.]{7,15})<")
_OVER_NCCL_LOG, _UNDER_NCCL_LOG = 92, 58


def _detect(text: str) -> int:
    # NCCL's log names those that lost a peer. Where its start-up lines say who that is, triage names the peer.
    lost = _LOST_ADDRESS.search(text)
    if _LAUNCHER.search(text) or (lost and f":{lost[1]}<0>" in text):
        return _OVER_NCCL_LOG
    if _RANK.search(text):
        # With each rank's host and its timeout, the silent one can be named.
        is_placed = "- Init COMPLETE" in text and "Watchdog caught collective" in text
        return _OVER_NCCL_LOG if is_placed or _FAILURE.search(text) else _UNDER_NCCL_LOG
    return 0


def _parse(text: str) -> Triage:
    evidence = JobEvidence()
    evidence.add_text("", text)
    return triage(evidence)


def _judge(result: Triage, findings: Findings) -> None:
    for finding in result.findings:
        findings.append(finding)


kind("job-log", detect=_detect, parse=_parse, judge=_judge, own_prefixes="all")
