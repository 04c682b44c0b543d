"""Rules for the faults that a payload reports: wrong values, out of memory, CUDA errors, crashes and hangs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence

from seatrial.checks import Findings, Fleet, Trials
from seatrial.core.errors import ParseError, Unknown
from seatrial.core.model import Status, Trial
from seatrial.load.stress.devices import Device, part_of, route
from seatrial.parsers import gpu_payload
from seatrial.parsers.cuda_errors import Cause
from seatrial.parsers.gpu_payload import DRIVER, FaultEvent, PayloadRun
from seatrial.suites.rules.gpu import REPLACE, RESEAT
from seatrial.suites.rules.stress.attribution import FIND_CRASH, SUSPECT_SOFTWARE, Spread, attribute
from seatrial.suites.rules.stress.rates import Route, isolate

FIX_PYTORCH = (
    "Under `load:`, set `python` or `image` to a PyTorch that is built for CUDA, this driver and this GPU. "
    "Check that LD_LIBRARY_PATH does not put other CUDA libraries ahead of PyTorch's, and check `nccl_env`."
)
FIX_DRIVER = (
    "Check that the driver is 535 or later, and that its libcuda and libnvidia-ptxjitcompiler match it. "
    "To compare, run `--load stress_engine=torch` where there is PyTorch, and send us a bundle."
)
#: A fault's kind and step. Its text is ignored: CUDA reports an error through whichever call comes next.
Symptom = tuple[str, str]
_WRONG_VALUES = {
    "repeat": "a product in {step} differed when it was repeated, in {count} of its words",
    "exact": "a product of small integers in {step} failed its exact checksum, in {count} of its rows",
    "checksum": "a product in {step} failed its checksum, in {count} of its rows",
    "sm": "{sms} computed other results in {step} than the rest of its SMs, in {count} of its tiles",
    "tiles": "products in {step} differed between SMs or repeats, in {count} of their tiles",
    "known": "the self-test in {step} did not give its known answer",
    "others": "its {step} product differs from the one that {count} peer GPUs agree on",
    "split": "peer GPUs disagree on a product in {step}, and no result has a majority",
    "memory": "its memory failed a pattern test, in {count} of its words",
    "copy": "a copy corrupted {count} of its words",
    "sum": "all_reduce gave a wrong sum, in {count} of its loops",
}
_PRECISIONS = ("bf16", "fp16", "tf32", "fp32", "fp64", "fp8", "fp4", "int8", "int32")
_STEPS = {
    "start": "while starting CUDA",
    "fill": "while filling its memory",
    "memory": "while testing its memory",
    "host": "while copying to the host and back",
    "copy": "while copying between GPUs",
    "peer": "while copying between GPUs",
    "join": "while joining the process group",
    "all_reduce": "in all_reduce",
    "send": "while sending over the network",
    **{name: f"while multiplying in {name}" for name in _PRECISIONS},
}
_PRIVATE_PRECISIONS = ("fp8", "fp4", "int8")
_FATAL = ("error", "hang", "crash")
#: These show a wrong value without relying on a tolerance, or on cuBLAS giving equal bits.
_CERTAIN = ("exact", "memory", "copy", "sum")
#: These show that the GPU is inconsistent with itself, which different software would not change.
_INTERMITTENT = ("repeat", "memory", "copy", "sm")
#: These affect most SMs of a GPU, as a bug in our kernels or in the driver's compiler would.
_WIDESPREAD = ("known", "tiles")
_OTHER_PYTORCH = "Rerun with another PyTorch, or with this one on another host, to rule out the software."
_OTHER_HOST = "Rerun together with another host of this model, to tell the GPU from the software."
_CHECK_LINKS = "Check nvlink.*, pcie.* and rdma.* on this host. Over PCIe, also check IOMMU translation and ACS."


def parse_run(trial: Trial, gpu_count: int | None = None) -> PayloadRun:
    load = trial.outputs["load"]
    try:
        return gpu_payload.parse(load.stdout, gpu_count or len(trial.setup.get("kinds", ())))
    except ParseError as error:
        remedy = _software_remedy(trial.setup.get("engine"))
        raise Unknown(f"{error}, and {load.ending}", evidence=load.last_lines(), remedy=remedy) from None


def _software_remedy(engine: str | None) -> str:
    return FIX_DRIVER if engine == DRIVER else FIX_PYTORCH


def require_finished(trial: Trial, run: PayloadRun) -> None:
    load = trial.outputs["load"]
    if run.finished is None:
        raise Unknown(
            f"incomplete output: the load {load.ending}", evidence=load.last_lines(), remedy="Rerun the test."
        )


def report_faults(
    faults: Sequence[FaultEvent],
    pairs: Collection[Route],
    devices: Sequence[Device],
    trials: Trials,
    findings: Findings,
) -> None:
    """Add one finding per suspect. `pairs` were tested; a fault on a GPU explains the faults of its pairs."""
    shared = _common_to_all(faults, devices)
    by_gpus: dict[Route, list[FaultEvent]] = defaultdict(list)
    for group in shared.values():
        by_gpus[tuple(sorted({fault.gpu for fault in group}))] += group
    for numbers, group in by_gpus.items():
        report_suspect(() if len(numbers) == len(devices) else numbers, group, devices, findings, Spread.ALL)
    by_suspect: dict[Route, list[FaultEvent]] = defaultdict(list)
    between: dict[Route, list[FaultEvent]] = defaultdict(list)
    for fault in faults:
        if fault in shared.get((fault.kind, fault.step), ()):
            continue
        if fault.peer is not None:
            between[fault.gpu, fault.peer].append(fault)
        else:
            by_suspect[() if fault.kind == "split" else (fault.gpu,)].append(fault)
    unexplained = [pair for pair in between if not any((end,) in by_suspect for end in pair)]
    for suspect, explained in isolate(unexplained, {*pairs, *between}).items():
        by_suspect[suspect] += [fault for pair in explained for fault in between[pair]]
    for suspect, suspect_faults in by_suspect.items():
        report_suspect(suspect, suspect_faults, devices, findings, _spread(suspect_faults, devices, trials))


def _could_be_software(fault: FaultEvent) -> bool:
    """Error 802 is reported per GPU, so that it can be linked to a Fabric Manager failure."""
    return fault.kind != "split" and fault.cause not in (Cause.HARDWARE, Cause.FABRIC)


def _common_to_all(faults: Sequence[FaultEvent], devices: Sequence[Device]) -> dict[Symptom, list[FaultEvent]]:
    """Return the faults seen on every GPU of a model that has several, ignoring GPUs that had dropped out."""
    by_model: dict[tuple[Symptom, str | None], list[FaultEvent]] = defaultdict(list)
    for fault in filter(_could_be_software, faults):
        by_model[(fault.kind, fault.step), devices[fault.gpu].gpu.name].append(fault)
    dropped = {fault.gpu for fault in faults if fault.kind in _FATAL}
    shared: dict[Symptom, list[FaultEvent]] = defaultdict(list)
    for (symptom, model), group in by_model.items():
        tried = {number for number, device in enumerate(devices) if device.gpu.name == model}
        if tried <= dropped | {fault.gpu for fault in group} and len({devices[f.gpu].gpu.uuid for f in group}) > 1:
            shared[symptom] += group
    return dict(shared)


def _spread(faults: Sequence[FaultEvent], devices: Sequence[Device], trials: Trials) -> Spread:
    """A host with one GPU is compared with its peers."""
    if len({device.gpu.uuid for device in devices}) > 1:
        return Spread.SOME
    peers = trials.once(_symptoms_of_peers)[trials.host]
    observed = {(fault.kind, fault.step) for fault in faults}
    if any(not symptoms for symptoms in peers):
        return Spread.SOME
    return Spread.ALL if len(peers) > 1 and all(observed <= symptoms for symptoms in peers) else Spread.ALONE


def _symptoms_of_peers(trials: Sequence[Trial], fleet: Fleet) -> dict[str, list[set[Symptom]]]:
    """For each host, the symptoms of each host in its peer group, itself included, on which the same engine ran."""
    groups: dict[object, list[set[Symptom]]] = defaultdict(list)
    keys = {trial.hosts[0]: (fleet.view(trial.hosts[0]).peer_group, trial.setup.get("engine")) for trial in trials}
    for trial in trials:
        try:
            run = parse_run(trial)
        except Unknown:
            continue
        if run.faults or run.finished is not None:
            groups[keys[trial.hosts[0]]].append({(fault.kind, fault.step) for fault in run.faults})
    return {host: groups[key] for host, key in keys.items()}


def report_suspect(
    suspect: Route, faults: Sequence[FaultEvent], devices: Sequence[Device], findings: Findings, spread: Spread
) -> None:
    """Add one finding that describes the first of the most severe faults, with all of them as evidence."""
    on_all = spread is Spread.ALL and len({fault.gpu for fault in faults}) == len(devices)
    who = " and ".join(devices[end].label for end in suspect) or ("every GPU" if on_all else "the GPUs")
    verdicts = [(*_verdict(fault, suspect, spread), fault) for fault in faults]
    severity, remedy, fault = max(verdicts, key=lambda verdict: verdict[0].rank)
    message = _describe(fault, who, devices)
    if spread is Spread.ALL and len(suspect) == 1:
        message += "; every peer host shows the same"
    evidence = "\n".join(fault.line for fault in faults)
    findings.add(severity, part_of(devices, suspect), message, evidence=evidence, remedy=remedy)


def _describe(fault: FaultEvent, who: str, devices: Sequence[Device]) -> str:
    path = "" if fault.peer is None else f" ({route(devices, (fault.gpu, fault.peer))})"
    if fault.kind in _WRONG_VALUES:
        step = "memory patterns" if fault.step == "start" else fault.step
        sms = " and ".join(f"SM {number}" for number in fault.sms)
        return f"Wrong values on {who}: {_WRONG_VALUES[fault.kind].format(step=step, count=fault.count, sms=sms)}{path}"
    step = _STEPS.get(fault.step, f"in step {fault.step}")
    cause = fault.cause
    if fault.kind != "error":
        what = "Hang on" if fault.kind == "hang" else "The process died on"
    elif cause is Cause.OUT_OF_MEMORY:
        what = "Out of memory on"
    elif cause in (None, Cause.SETUP, Cause.NO_DEVICE):
        what = "The driver engine could not load" if fault.engine == DRIVER else "PyTorch could not load"
    else:
        what = "CUDA error on"
    return f"{what} {who} {step}{path}: {fault.text}"


def _verdict(fault: FaultEvent, suspect: Route, spread: Spread) -> tuple[Status, str]:
    on_links = len(suspect) != 1
    repair = _CHECK_LINKS if on_links else RESEAT
    if fault.kind in _WRONG_VALUES:
        return _verdict_on_values(fault, on_links, spread)
    if fault.kind == "crash":
        return Status.UNKNOWN, FIND_CRASH
    if fault.kind == "hang":
        # Every rank of a collective hangs when one link fails, and so does every copy over a misconfigured bus.
        if fault.peer is not None or fault.step == "all_reduce":
            return Status.FAIL, repair
        return attribute(Cause.EXECUTION, spread, _software_remedy(fault.engine), repair)
    cause = fault.cause
    if cause is Cause.OUT_OF_MEMORY and spread is Spread.SOME:
        remedy = "The driver reported that memory as free. Look for another process on the GPU; if none, reset it."
        return Status.FAIL, remedy
    return attribute(cause, spread, _software_remedy(fault.engine), repair)


def _verdict_on_values(fault: FaultEvent, on_links: bool, spread: Spread) -> tuple[Status, str]:
    if fault.kind == "split":
        return Status.FAIL, "Run `dcgmi diag -r 3` to find the faulty GPU, and replace it."
    if fault.engine == DRIVER and (spread is Spread.ALL or (spread is Spread.ALONE and fault.kind in _WIDESPREAD)):
        suspects = f"{SUSPECT_SOFTWARE} {_CHECK_LINKS}" if fault.kind == "copy" else SUSPECT_SOFTWARE
        return Status.UNKNOWN, f"{suspects if spread is Spread.ALL else _OTHER_HOST} {FIX_DRIVER}"
    if on_links and fault.kind in ("copy", "sum"):
        return Status.FAIL, _CHECK_LINKS
    if spread is Spread.ALL:
        is_certain = fault.kind in _CERTAIN and fault.step not in _PRIVATE_PRECISIONS
        return Status.FAIL if is_certain else Status.UNKNOWN, f"{SUSPECT_SOFTWARE} Try another PyTorch or driver."
    return Status.FAIL, REPLACE if spread is Spread.SOME or fault.kind in _INTERMITTENT else _OTHER_PYTORCH
