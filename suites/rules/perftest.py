"""Rules for the output of perftest's `ib_write_bw` and `ib_write_lat`."""

from __future__ import annotations

import re

from seatrial.checks.trial_result import Sample, Symptom, TrialResult
from seatrial.core.errors import ParseError
from seatrial.core.model import Evidence, Finding, Status, Trial
from seatrial.core.regex import regex
from seatrial.core.structs import replace
from seatrial.load.pairs.perftest import CUDA_ERROR, DEFAULT_PORT
from seatrial.parsers import perftest
from seatrial.parsers.perftest import PerftestRun
from seatrial.suites.rules.pairs import read_both_directions

#: A healthy link carries at least this much of its line rate.
LINE_RATE_FRACTION = 0.9
CHECK_LINK = "Check the port's rate and error counters, its cable and its PCIe link."
_RETRIES_EXCEEDED = 12
_NO_SERVER = (
    f"Start the server first. If it was listening, open its TCP port ({DEFAULT_PORT} unless -p) to the client, "
    "and ping its address."
)
_NO_SRD = regex(r"SRD (?:not detected|connection only)")
_NEEDS_SRD = "Build perftest from source: EFA needs a build that can write over SRD, which Debian 12's cannot."
#: Errors that stop the test before it uses the link, each with its remedy.
_SETUP_ERRORS = (
    (r"Couldn't connect", _NO_SERVER),
    (r"Couldn't listen", "Stop the process that is using the port, or choose another with -p."),
    (CUDA_ERROR, "perftest could not use GPU memory. Check that it is built with CUDA, and finds libcuda.so."),
    (r"not found|No IB devices|Did not detect", "Name a device that `ibv_devices` lists."),
    (r"allocate MR", "Raise the locked-memory limit (`ulimit -l`). GPU memory needs nvidia-peermem or DMA-BUF."),
    (_NO_SRD.pattern, _NEEDS_SRD),
    (r"Unable to create QP|Failed to create QP", "On EFA, give perftest `-c SRD`. Elsewhere, check `ulimit -l`."),
    (r"Invalid Command|unrecognized option|Parser function", "This build of perftest lacks an option: see its --help."),
)
_LINK_ERRORS = (
    (r"state is", "Bring the port up: check its cable, and the subnet manager."),
    (r"modify QP|Connect the HCA", "Check that the GID index has the port's address, and both ends share a subnet."),
)


def failure(run: PerftestRun, component: str = "perftest") -> Finding | None:
    """The finding for the errors that perftest printed, if there are any."""
    if not run.errors:
        return None

    def finding(message: str, remedy: str, severity: Status = Status.FAIL) -> Finding:
        return Finding(severity, component, message, "\n".join(run.errors[:4]), remedy)

    if run.completion_status == _RETRIES_EXCEEDED:
        remedy = "Check the cable and the switch port, the GID index, and that the MTU is the same along the path."
        return finding("RDMA packets got no answer (error 12, retries exceeded)", remedy)
    if run.completion_status is not None:
        remedy = "Give both ends the same options. If they had them, look for the adapter's errors in the kernel log."
        return finding(f"An RDMA transfer ended in error {run.completion_status}", remedy)
    for rules, severity in ((_SETUP_ERRORS, Status.UNKNOWN), (_LINK_ERRORS, Status.FAIL)):
        for pattern, remedy in rules:
            if line := next((line for line in run.errors if re.search(pattern, line)), None):
                return finding(f"perftest could not start ({line})", remedy, severity)
    return finding(f"perftest failed ({run.errors[0]})", "Read the other end's output, and the kernel log.")


def read_trial(trial: Trial) -> TrialResult:
    result = read_both_directions(trial, _read_client)
    # A server that refuses SRD exits before the client starts.
    symptoms = [s.with_finding(remedy=_NEEDS_SRD) if _NO_SRD.search(s.finding.evidence) else s for s in result.symptoms]
    return replace(result, symptoms=symptoms)


def _read_client(host: str, client: Evidence) -> Sample | Symptom:
    if client.cut_off:
        return Symptom.of("The RDMA test hung", f"perftest {client.cut_off}\n{client.last_lines()}", CHECK_LINK)
    run = perftest.parse(f"{client.stdout}\n{client.stderr}")
    if finding := failure(run):
        # A transfer that had begun and then failed is no matter of set-up, so a later pass does not clear it.
        return Symptom(finding, if_transient=None if run.completion_status is None else Status.WARN)
    value = run.latency_us if run.latencies else run.gbit_s
    if client.returncode or value is None:
        raise ParseError(f"perftest exited with {client.returncode}, with incomplete output")
    return Sample(host, value, row=perftest.last_row(client.stdout))
