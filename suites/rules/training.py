"""Rules for the training load: different bits, ranks that failed, bad collectives and stragglers."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct

from seatrial.checks import Findings
from seatrial.core.hostnames import fold
from seatrial.core.model import Part, Status
from seatrial.load.stress.devices import Device
from seatrial.load.training.analysis import Analysis
from seatrial.load.training.checksums import Difference
from seatrial.load.training.runs import Run
from seatrial.parsers.cuda_errors import cause_of
from seatrial.parsers.training import Failure
from seatrial.suites.rules.stress.attribution import FIND_CRASH, FIND_XID, Spread, attribute
from seatrial.suites.rules.stress.faults import FIX_PYTORCH

_CORRUPTS = (
    "Drain the node: it corrupts data silently. Send this run's bundle to the vendor, and have the part replaced."
)
_COMPARE_SOFTWARE = (
    "Rerun with another PyTorch or image, and with more hosts of the same model. Compare the hosts' CUDA libraries "
    "and their NVIDIA_ and CUBLAS_ variables."
)
_CHECK_LINKS = "Check nvlink.*, pcie.* and stress.nvlink on this host."
_CHECK_NETWORK = "See the results of fabric.nccl_all_reduce and rdma.* on these hosts."
_CHECK_SPEED = "Check its clocks, temperature and power limit under load (stress.gpu), and the load on the host's CPUs."


class HostTraining(Struct, frozen=True):
    """One host's part in the training runs."""

    host: str
    #: Empty if it trained on its CPU.
    devices: Sequence[Device]
    analysis: Analysis

    @property
    def runs(self) -> list[Run]:
        return self.analysis.by_host[self.host]

    def part(self, gpu: int) -> Part:
        return self.devices[gpu].part if self.devices else Part("CPU")

    def label(self, gpu: int) -> str:
        return self.devices[gpu].label if self.devices else "the CPU"


def report_differences(training: HostTraining, findings: Findings) -> None:
    """Blame a GPU only if it is the exception. Bits that differ on a whole node, or on many, are the software's."""
    by_gpu: dict[int, list[tuple[Run, Difference]]] = defaultdict(list)
    for run in training.runs:
        if difference := training.analysis.checksums.differences.get(run):
            for gpu in (gpu for host, gpu in difference.found if host == training.host):
                by_gpu[gpu].append((run, difference))
    unproven = {gpu: found for gpu, found in by_gpu.items() if _why_unproven(training, *found[0])}
    if unproven:
        gpu, [(run, difference), *_] = next(iter(unproven.items()))
        part = training.part(gpu) if len(unproven) == 1 else Part("GPUs")
        message = f"Training gave different {_what(difference)}: {_why_unproven(training, run, difference)}"
        findings.unknown(part, message, evidence=_evidence(training, gpu, run, difference), remedy=_COMPARE_SOFTWARE)
    for gpu in sorted(by_gpu.keys() - unproven.keys()):
        run, difference = by_gpu[gpu][0]
        peers = "a peer" if difference.agreeing == 1 else f"{difference.agreeing} peers"
        findings.fail(
            training.part(gpu),
            f"Training on {training.label(gpu)} gave different {_what(difference)} than on {peers} with the same "
            f"hardware and software, in {len(by_gpu[gpu])} of its {len(training.runs)} runs",
            evidence="\n".join(_evidence(training, gpu, *each) for each in by_gpu[gpu]),
            remedy=_CORRUPTS,
        )


def _what(difference: Difference) -> str:
    return f"{difference.stage} from step {difference.step + 1}"


def _evidence(training: HostTraining, gpu: int, run: Run, difference: Difference) -> str:
    rank = run.ranks[training.host, gpu]
    return (
        f"step {difference.step + 1}: checksum {difference.found[training.host, gpu]}, "
        f"expected {difference.expected or 'unknown'}; final loss {rank.losses[-1]:.6g}; {rank.platform}"
    )


def _why_unproven(training: HostTraining, run: Run, difference: Difference) -> str | None:
    if difference.expected is None:
        return "no result has a majority, so the wrong one cannot be told"
    here = [checksum for (host, _), checksum in difference.found.items() if host == training.host]
    if len(here) == len(training.devices) > 1 and len(set(here)) == 1:
        return "all its GPUs agree with each other but not with their peers, which points to its software"
    if run.platform in training.analysis.unrepeatable_platforms:
        return "so did most of its peers, which points to their software"
    return None


def report_rank_failures(training: HostTraining, findings: Findings) -> None:
    """Report the first error, crash or hang of each GPU."""
    first: dict[int, tuple[Run, Failure]] = {}
    for run in training.runs:
        for (host, gpu), failure in run.local_failures.items():
            if host == training.host:
                first.setdefault(gpu, (run, failure))
    is_whole_host = len(first) == len(training.devices) > 1
    for gpu, (run, failure) in list(first.items())[: 1 if is_whole_host else None]:
        part, label = (Part("GPUs"), "all GPUs") if is_whole_host else (training.part(gpu), training.label(gpu))
        # Only a run that finished elsewhere, or here on another try, shows that the software works.
        works = failure.phase != "start" and not is_whole_host and training.analysis.has_finished_like(run)
        if failure.hung:
            how = "did not start" if failure.phase == "start" else f"made no progress for {run.setup['hang_seconds']} s"
            message = f"Training hung on {label}: it {how}"
            status, remedy = Status.FAIL if works else Status.UNKNOWN, f"{FIND_XID} {FIX_PYTORCH}"
        elif failure.signal:
            message = f"Training on {label} was killed by signal {failure.signal}"
            status, remedy = Status.UNKNOWN, FIND_CRASH
        else:
            message = f"Training on {label} failed ({_first_line(failure.error)})"
            status, remedy = attribute(cause_of(failure.error), Spread.SOME if works else Spread.ALL, FIX_PYTORCH)
        findings.add(status, part, message, evidence=failure.error, remedy=remedy)


def _first_line(error: str) -> str:
    return error.partition("\n")[0][:200]


def report_collectives(training: HostTraining, findings: Findings) -> None:
    """Report the most severe bad all_reduce inside the node, and the most severe between nodes."""
    analysis = training.analysis
    for is_group in (False, True):
        runs = [run for run in training.runs if run.is_group == is_group]
        bad = [run for run in runs if analysis.has_bad_collective(run) and not has_diverged(run)]
        wrong = [run for run in bad if run in analysis.checksums.wrong_sums]
        if wrong:
            _report_wrong_sum(training, wrong[-1], findings)
        elif failed := [run for run in bad if not run.is_complete]:
            _report_failed_collective(training, failed[-1], len(failed) == len(runs), findings)
        elif bad and len(bad) == len(runs):
            timing = analysis.communication[bad[-1]]
            message = (
                f"The gradient all_reduce is slow {_where(bad[-1])}: {_against(timing.seconds, timing.peer_seconds)}"
            )
            findings.warn(_link_part(bad[-1]), message, remedy=_CHECK_NETWORK if is_group else _CHECK_LINKS)


def _report_wrong_sum(training: HostTraining, run: Run, findings: Findings) -> None:
    analysis = training.analysis
    step = analysis.checksums.wrong_sums[run]
    message = f"The gradient all_reduce gave a wrong sum at step {step + 1} {_where(run)}"
    remedy = f"Drain the node. {_CHECK_NETWORK if run.is_group else _CHECK_LINKS}"
    like = [other for other in analysis.runs if other.is_complete and other.platform == run.platform]
    steps = {analysis.checksums.wrong_sums.get(other) for other in like if other.is_group == run.is_group}
    blamed = analysis.blamed_for(run) if run.is_group else run.hosts
    if steps == {step} and not (run.is_group and len(blamed) == 1):
        findings.unknown(_link_part(run), f"{message}, as in every such run", remedy=_COMPARE_SOFTWARE)
    elif training.host in blamed:
        others = f", and any of {fold(blamed)} may be the cause" if len(blamed) > 1 else ""
        findings.fail(_link_part(run), message + others, remedy=remedy)
    elif not blamed:
        findings.unknown(
            _link_part(run), f"{message}, but not in pairs, so no host can be named", remedy=_CHECK_NETWORK
        )


def _report_failed_collective(training: HostTraining, run: Run, is_every_run: bool, findings: Findings) -> None:
    analysis = training.analysis
    errors = [failure.error for output in run.outputs.values() for failure in output.failures if failure.error]
    how = f"failed ({_first_line(errors[0])})" if errors else f"hung for {run.setup['hang_seconds']} s or was aborted"
    message, evidence = f"The gradient all_reduce {how} {_where(run)}", "\n".join(errors[:2])
    remedy = _CHECK_NETWORK if run.is_group else _CHECK_LINKS
    if run.is_group and analysis.is_cleared(training.host):
        if not analysis.blamed_for(run):
            findings.warn(_link_part(run), f"{message}, but not again", evidence=evidence, remedy=remedy)
    elif not run.is_group and not is_every_run:
        findings.warn(_link_part(run), f"{message}, but not again", evidence=evidence, remedy=remedy)
    elif run.is_group and analysis.blamed_for(run) == [training.host]:
        findings.fail(_link_part(run), f"{message}; its partners pass without it", evidence=evidence, remedy=remedy)
    else:
        findings.unknown(_link_part(run), message, evidence=evidence, remedy=remedy)


def _where(run: Run) -> str:
    return f"among {fold(run.hosts)}" if run.is_group else "inside the node"


def _link_part(run: Run) -> str:
    return "network" if run.is_group else "GPU links"


def _against(seconds: float, peer_seconds: float | None) -> str:
    return f"{1000 * seconds:.3g} ms a step, against {1000 * (peer_seconds or 0):.3g} ms on its peers"


def has_diverged(run: Run) -> bool:
    return not all(math.isfinite(loss) for rank in run.ranks.values() for loss in rank.losses)


def report_step_times(training: HostTraining, findings: Findings) -> None:
    """Record each GPU's compute time and each run's communication time, and name a straggler."""
    for gpu in range(len(training.devices) or 1):
        if timing := training.analysis.compute.get((training.host, gpu)):
            basis = f"{timing.factor:g} times the median of {timing.peers} peers" if timing.ceiling else None
            part = training.part(gpu)
            findings.measure(part, "step_compute_seconds", timing.seconds, ceiling=timing.ceiling, basis=basis)
            if timing.is_slow:
                message = (
                    f"Straggler: {training.label(gpu)} computes for {_against(timing.seconds, timing.peer_seconds)}"
                )
                findings.fail(part, message, remedy=_CHECK_SPEED, basis=basis)
    for run in (run for run in training.runs if run.is_complete):
        own = [rank for (host, _), rank in run.ranks.items() if host == training.host]
        details = {"group_size": len(run.hosts), "round": run.setup["round"]}
        findings.measure("training", "final_loss", own[0].losses[-1], steps=len(own[0].gradients), **details)
        if run.world_size > 1:
            findings.measure(_link_part(run), "step_communication_seconds", run.communication_seconds, **details)
            findings.measure(_link_part(run), "step_wait_seconds", min(rank.wait for rank in own), **details)
