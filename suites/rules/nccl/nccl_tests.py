"""Reads a trial in which nccl-tests ran the collective."""

from __future__ import annotations

from collections import Counter, defaultdict
from statistics import fmean

from seatrial.checks import Findings
from seatrial.checks.trial_result import Sample, Symptom, TrialResult
from seatrial.core.model import Status, Trial
from seatrial.core.structs import replace
from seatrial.load.nccl.nccl_tests import RANK_STARTED, TOOL
from seatrial.parsers.nccl import log as nccl_log
from seatrial.parsers.nccl import nccl_tests
from seatrial.suites.rules.nccl import collectives
from seatrial.suites.rules.nccl.logs import judge_log
from seatrial.suites.rules.nccl.results import judge_run
from seatrial.suites.rules.pairs import interrupted


def read_trial(trial: Trial) -> TrialResult:
    evidence, setup, findings = trial.outputs[TOOL], trial.setup, Findings()
    if stopped := interrupted(evidence):
        return TrialResult(symptoms=[stopped])
    text = f"{evidence.stdout}\n{evidence.stderr}"
    run = nccl_tests.parse(text) if nccl_tests.detect(text) else None
    known = {"hcas": setup["hcas"], "gpudirect": setup["gpudirect"]}
    count = run and (sum(t.wrong or 0 for row in run.rows for t in row.timings) or run.out_of_bounds)
    if run and count:
        return TrialResult(symptoms=[collectives.wrong_values(count, "\n".join(row.line for row in run.rows[-2:]))])
    full_log = run.log if run else nccl_log.parse(text) if nccl_log.detect(text) else None
    if fallback := collectives.nvlink_fallback(trial, full_log):
        return TrialResult(symptoms=[fallback])
    log = collectives.relevant_log(trial, full_log)
    run = run and replace(run, log=log)
    usable = bool(run and judge_run(run, findings, ranks=setup["ranks_a_host"] * len(trial.hosts), **known))
    if log and not run:
        judge_log(log, findings, **known)
    found = collectives.from_findings(findings, trial, log)
    is_explained = any(symptom.finding.severity is Status.FAIL for symptom in found)
    # With no rank at all, it is the launcher that hung.
    if evidence.cut_off and RANK_STARTED.search(text) and not is_explained:
        absent = _missing_ranks(trial, text, full_log)
        return TrialResult(symptoms=collectives.hang(trial, absent, evidence=evidence.last_lines()))
    if not (run and usable) or evidence.returncode:
        remedy = "Start the test by hand on these hosts, and fix what the launcher reports."
        not_run = Symptom.of(f"{TOOL} did not run", evidence.last_lines(8), remedy, Status.UNKNOWN)
        return TrialResult(symptoms=found if any(symptom.grade for symptom in found) else [not_run])
    seconds = [timing.time / 1e6 for row in run.rows for timing in row.timings if timing.time]
    if not (rates := [rate for row in run.rows if (rate := row.busbw_gbyte_s) is not None]):
        return TrialResult(symptoms=found)
    busbw = round(fmean(rates), 2)
    row = _named(run.rows[-1])
    return TrialResult([Sample(host, busbw, seconds=seconds, row=row) for host in trial.hosts], found)


def _named(row: nccl_tests.Row) -> dict[str, str]:
    best = max(row.timings, key=lambda timing: timing.busbw_gbyte_s or 0)
    values = {"time (us)": best.time, "algbw (GB/s)": best.algbw_gbyte_s, "busbw (GB/s)": best.busbw_gbyte_s}
    return {"size (B)": str(row.size_bytes)} | {name: f"{v:.10g}" for name, v in values.items() if v is not None}


def _missing_ranks(trial: Trial, text: str, log: nccl_log.NcclLog | None) -> dict[str, list[int]]:
    """By host, the ranks that never started, or else those that never initialised NCCL while others did."""
    count = trial.setup["ranks_a_host"]
    hosts = dict(zip(trial.setup["hostnames"], trial.hosts, strict=True))
    placed = {int(rank): hosts.get(hostname) for rank, hostname in RANK_STARTED.findall(text)}
    absent = defaultdict(list)
    if missing := [rank for rank in range(count * len(hosts)) if rank not in placed]:
        started = Counter(placed.values())
        for rank, host in zip(missing, (h for h in trial.hosts for _ in range(count - started[h])), strict=False):
            absent[host].append(rank)
    elif log and log.rank_count:
        for rank in log.absent_ranks(len(placed)):
            absent[placed[rank] or trial.hosts[0]].append(rank)
    return absent
