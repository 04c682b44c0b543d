"""The symptoms of a failed collective, whichever program ran it."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from seatrial.checks import Findings
from seatrial.checks.trial_result import Grade, Symptom
from seatrial.core.model import Status, Trial
from seatrial.core.regex import regex
from seatrial.core.structs import replace
from seatrial.parsers.cuda_errors import Cause, cause_of
from seatrial.parsers.nccl.log import NcclLog
from seatrial.suites.rules.nccl.logs import socket_fallback
from seatrial.suites.rules.nccl.networks import on_plugin, slow_paths
from seatrial.suites.rules.nccl.warnings import abbreviated, origin_of

_CHECK_PATH = "See the results of fabric.ping and fabric.ib_write_bw on the link, and check that no firewall drops TCP."
_CHECK_SETUP = (
    "Check that the NCCL, CUDA and driver versions match, that Fabric Manager runs, and `nccl_env` under `load:`."
)
_NETWORK_ERROR = regex(r"connect|timed out|no route|unreachable|completion", re.IGNORECASE)
_SETUP_CAUSES = (Cause.SETUP, Cause.NO_DEVICE, Cause.FABRIC, Cause.OUT_OF_MEMORY)


def hang(trial: Trial, absent: Mapping[str, Sequence[int]], behind: str = "", evidence: str = "") -> list[Symptom]:
    """`absent` has the ranks that never arrived, by host."""
    hung = f"{trial.setup['operation']} did not finish in {trial.setup['deadline_seconds']} s"
    remedy = "Look for a stuck GPU (`nvidia-smi`, the kernel log) or a hung file system on the host."
    if absent:
        return [
            Symptom.of(f"{hung}: rank {abbreviated(ranks)} of {host} never arrived", evidence, remedy, host=host)
            for host, ranks in absent.items()
        ]
    return [Symptom.of(f"{hung}, though every rank joined{behind}", evidence, _CHECK_PATH, if_transient=Status.WARN)]


def wrong_values(count: float, evidence: str) -> Symptom:
    remedy = "Run `seatrial run -m stress` on these hosts, and read their PCIe and port error counters."
    return Symptom.of(f"Expected no wrong values, but found {count:.0f}", evidence, remedy, if_transient=Status.FAIL)


def nvlink_fallback(trial: Trial, log: NcclLog | None) -> Symptom | None:
    """NCCL gives no warning when it cannot use NVLink between trays, and takes the network."""
    processes = log.processes if log and "rack" in trial.setup else ()
    line = next((channel.line for process in processes for channel in process.channels if channel.network), None)
    remedy = (
        "Check that every GPU has joined the fabric (nvlink.fabric_state), that NCCL is 2.25 or later, and that "
        "none of NCCL_MNNVL_ENABLE=0, NCCL_CUMEM_ENABLE=0 and NCCL_P2P_DISABLE=1 is set, as in /etc/nccl.conf."
    )
    return Symptom.of("NCCL fell back to the network in place of NVLink", line, remedy) if line else None


def relevant_log(trial: Trial, log: NcclLog | None) -> NcclLog | None:
    """Over NVLink, NCCL chooses a network too, and sends nothing over it. Then only its warnings count."""
    return replace(log, processes=()) if log and "rack" in trial.setup else log


def failed(trial: Trial, error: str, evidence: str) -> Symptom:
    message = f"{trial.setup['operation']} failed ({error[:200]})"
    symptom = Symptom.of(message, evidence, _CHECK_PATH, if_transient=Status.WARN)
    return symptom if _NETWORK_ERROR.search(evidence) else classified(symptom)


def classified(symptom: Symptom) -> Symptom:
    """Classify by the CUDA error in the evidence. A setup error is `unknown`, and blames no hardware."""
    cause = cause_of(symptom.finding.evidence)
    if cause in _SETUP_CAUSES:
        return replace(symptom.with_finding(severity=Status.UNKNOWN, remedy=_CHECK_SETUP), if_transient=None)
    return replace(symptom, may_be_software=cause is not Cause.HARDWARE)


def from_findings(findings: Findings, trial: Trial, log: NcclLog | None) -> list[Symptom]:
    """The host that logs an error is often its victim, so only a socket fallback is blamed on the host that logs it."""
    hosts = {name.partition(".")[0]: host for name, host in zip(trial.setup["hostnames"], trial.hosts, strict=True)}
    fallback = log and socket_fallback(log, trial.setup["hcas"])
    symptoms = []
    for finding in (*findings.items, *(slow_paths(trial, log) if log else ())):
        names = (name.partition(".")[0] for name in finding.component.split(", "))
        named = [hosts[name] for name in names if name in hosts]
        if finding == fallback:
            # It only warns where the hosts have no RDMA port and need no plugin, and those may use sockets.
            if (graded := on_plugin(trial, finding)).severity is Status.FAIL:
                symptoms += [Symptom(graded, host=host) for host in named]
        elif finding.severity is Status.WARN:
            symptoms += [Symptom(finding, Grade.GOOD, host) for host in named or trial.hosts]
        else:
            symptoms.append(_by_origin(Symptom(finding)) if finding.severity is Status.FAIL else Symptom(finding))
    return symptoms


def _by_origin(symptom: Symptom) -> Symptom:
    evidence = symptom.finding.evidence
    origin = origin_of(evidence)
    if origin == "software":
        return symptom.with_finding(severity=Status.UNKNOWN)
    symptom = replace(symptom, if_transient=Status.WARN)
    return classified(symptom) if origin == "unclear" and not _NETWORK_ERROR.search(evidence) else symptom
