"""Compares the driver engine's results between hosts. They depend only on the GPU's model, unlike those of cuBLAS."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence

from seatrial.checks import Findings, Fleet, Trials
from seatrial.core.errors import Unknown
from seatrial.core.model import Trial
from seatrial.load.stress.devices import Device
from seatrial.parsers.gpu_payload import FaultEvent, PayloadRun
from seatrial.suites.rules.stress.faults import parse_run

#: By model and precision, how many GPUs gave each digest.
Votes = Mapping[tuple[str, str], Counter[int]]


def _votes_by_host(trials: Sequence[Trial], fleet: Fleet) -> dict[str, Votes]:
    groups: dict[Hashable, dict[tuple[str, str], Counter[int]]] = defaultdict(lambda: defaultdict(Counter))
    for trial in trials:
        try:
            run = parse_run(trial)
        except Unknown:
            continue
        for (gpu, precision), verified in run.verified.items():
            groups[fleet.view(trial.hosts[0]).peer_group][run.filled[gpu].model, precision][verified.digest] += 1
    return {trial.hosts[0]: groups[fleet.view(trial.hosts[0]).peer_group] for trial in trials}


def compare_with_peer_hosts(
    run: PayloadRun, trials: Trials, devices: Sequence[Device], findings: Findings
) -> list[FaultEvent]:
    """Return the run's faults, with one more for each GPU that its peers outvote. That also settles a tie in a host."""
    if not run.verified:  # no break
        return list(run.faults)
    votes, faults = trials.once(_votes_by_host)[trials.host], list(run.faults)
    outvoted_here = {(fault.gpu, fault.step) for fault in faults if fault.kind == "others"}
    undecided: dict[int, str] = {}
    for (gpu, precision), verified in run.verified.items():
        counts = votes[run.filled[gpu].model, precision]
        [(majority, count)] = counts.most_common(1)
        if 2 * count <= counts.total():
            undecided.setdefault(gpu, precision)
        elif verified.digest != majority and (gpu, precision) not in outvoted_here:
            line = json.dumps({"gpu": gpu, "doing": precision, "digest": verified.digest, "of_peers": majority})
            faults = [fault for fault in faults if (fault.kind, fault.step) != ("split", precision)]
            faults.append(FaultEvent(gpu, "others", precision, None, count, "", line, run.engine))
    for gpu, precision in undecided.items():
        if not any(fault.gpu == gpu for fault in faults):
            message = f"{devices[gpu].label} and its peers on other hosts disagree in {precision}, with no majority"
            findings.unknown(devices[gpu], message, remedy="One of them is faulty. Rerun with a third such host.")
    return faults
