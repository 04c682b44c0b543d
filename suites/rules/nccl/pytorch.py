"""Reads a trial in which our torch.distributed payload ran the collective."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from msgspec import Struct, field

from seatrial.checks import Findings
from seatrial.checks.trial_result import Sample, Symptom, TrialResult
from seatrial.core.errors import ParseError
from seatrial.core.model import Evidence, Status, Trial
from seatrial.load.nccl.pytorch import FIRST_PORT, MARK
from seatrial.parsers.nccl import log as nccl_log
from seatrial.suites.rules.nccl import collectives
from seatrial.suites.rules.nccl.logs import judge_log
from seatrial.suites.rules.nccl.warnings import abbreviated
from seatrial.suites.rules.pairs import interrupted

_BUS_FACTOR = {"all_reduce": 2, "all_gather": 1, "alltoall": 1}


class _Events(Struct):
    """What the payload printed on one host during one step."""

    began: bool = False
    #: By rank: 0 until it arrives, and then one more than the collectives that it has entered.
    entered: dict[int, int] = field(default_factory=dict)
    results: list[dict[str, Any]] = field(default_factory=list)
    failure: dict[str, Any] | None = None


def _parse_events(text: str) -> _Events:
    events = _Events()
    for line in text.splitlines():
        if line.startswith(MARK):
            try:
                event = json.loads(line[len(MARK) :])
            except ValueError:
                continue  # A truncated line. A rank without its result fails the step anyway.
            events.began |= "began" in event
            events.entered |= dict(enumerate(event.get("entered", ()), event.get("first_rank", 0)))
            if "seconds" in event:
                events.results.append(event)
            events.failure = events.failure or (event if event.keys() & {"error", "exit_code"} else None)
    return events


def read_trial(trial: Trial) -> TrialResult:
    setup, events = trial.setup, {host: _parse_events(trial.outputs[host].stdout) for host in trial.hosts}
    findings, text = Findings(), "".join(evidence.stdout for evidence in trial.outputs.values())
    log = nccl_log.parse(text) if nccl_log.detect(text) else None
    if fallback := collectives.nvlink_fallback(trial, log):
        return TrialResult(symptoms=[fallback])
    if log := collectives.relevant_log(trial, log):
        judge_log(log, findings, hcas=setup["hcas"], gpudirect=setup["gpudirect"])
    found = collectives.from_findings(findings, trial, log)
    results = (result for host_events in events.values() for result in host_events.results)
    counts = {result["rank"]: result["wrong"] for result in results if result["wrong"]}
    if counts:
        evidence = abbreviated(f"rank {rank}: {count}" for rank, count in counts.items())
        found.append(collectives.wrong_values(max(counts.values()), evidence))
    if any(len(host_events.results) != setup["ranks_a_host"] for host_events in events.values()):
        return TrialResult(symptoms=_why_unfinished(trial, events, found))
    return TrialResult([_sample(host, host_events.results, trial) for host, host_events in events.items()], found)


def _sample(host: str, results: Sequence[Mapping[str, Any]], trial: Trial) -> Sample:
    seconds = [max(loop) for loop in zip(*(result["seconds"] for result in results), strict=True)]
    world, size = len(results) * len(trial.hosts), results[0]["bytes"]
    busbw = size / fmean(seconds) / 1e9 * _BUS_FACTOR[trial.setup["operation"]] * (world - 1) / world
    evidence = f"{size} bytes among {world} ranks, in {fmean(seconds):.4g} s on average"
    return Sample(host, busbw, evidence, seconds=seconds)


def _why_unfinished(trial: Trial, events: Mapping[str, _Events], logged: list[Symptom]) -> list[Symptom]:
    """When one host fails the others do too, so look for a local failure first."""
    ended = [host for host in trial.hosts if host not in trial.setup.get("stopped", ())]
    if stopped := next(filter(None, (interrupted(trial.outputs[host]) for host in ended)), None):
        return [stopped]
    local = [_local_failure(host, events[host], trial.outputs[host]) for host in ended]
    if any(local):
        return [symptom for symptom in local if symptom]
    if any(symptom.grade for symptom in logged):
        return logged
    if failure := next((host_events.failure for host_events in events.values() if host_events.failure), None):
        error = failure.get("error", "")
        return [collectives.failed(trial, error.partition("\n")[0] or f"rank {failure['rank']} ended", error)]
    if not trial.setup.get("hung"):
        raise ParseError("the payload ended with no result")
    count = trial.setup["ranks_a_host"]
    entered = {
        rank: (host, events[host].entered.get(rank, 0))
        for index, host in enumerate(events)
        for rank in range(index * count, (index + 1) * count)
    }
    absent: dict[str, list[int]] = {}
    for rank, (host, progress) in entered.items():
        if not progress:
            absent.setdefault(host, []).append(rank)
    furthest = max(progress for _, progress in entered.values())
    behind = abbreviated(f"rank {rank} of {host}" for rank, (host, progress) in entered.items() if progress < furthest)
    return collectives.hang(trial, absent, f" ({behind} fell behind)" if behind else "")


def _local_failure(host: str, events: _Events, evidence: Evidence) -> Symptom | None:
    """A failure before the network was used, or of the process itself."""
    failure = events.failure or {}
    error = failure.get("error", "")
    if evidence.returncode and not events.began:
        remedy = "Under `load:`, set `python` or `image` to a PyTorch that starts on this host."
        return Symptom.of("PyTorch did not start", evidence.last_lines(), remedy, Status.UNKNOWN, host=host)
    if error.startswith("ImportError"):
        remedy = "Under `load:`, set `python` or `image` to a PyTorch with CUDA, or `nccl_tests` to its folder."
        return Symptom.of(error.partition(": ")[2], error, remedy, Status.UNKNOWN, host=host)
    if "out of memory" in error.lower() or "can't allocate memory" in error or failure.get("exit_code") == -9:
        remedy = "Stop whatever is using the memory, or give a smaller --load collective_mib."
        return Symptom.of(
            f"Rank {failure['rank']} ran out of memory or was killed", error, remedy, Status.UNKNOWN, host=host
        )
    if "EADDRINUSE" in error or "ddress already in use" in error:
        remedy = f"Stop the process that is using a TCP port from {FIRST_PORT} up."
        return Symptom.of("The ranks' TCP port is already in use", error, remedy, Status.UNKNOWN, host=host)
    if failure.get("arrived") is False or failure.get("exit_code", 0) < 0:
        cause = error.partition("\n")[0][:200] or f"signal {-failure['exit_code']}"
        remedy = "Run `seatrial run -m host` on the host, and read its kernel log."
        return collectives.classified(Symptom.of(f"Rank {failure['rank']} failed ({cause})", error, remedy, host=host))
    return None
