"""Bandwidth inside one node."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from seatrial.checks import Expect, Expected, Findings, Key, Minimum, Origin, Trials, check
from seatrial.core.errors import NotApplicable, ParseError, Unknown
from seatrial.core.model import Finding, Status, Trial
from seatrial.core.structs import replace
from seatrial.load.stress.devices import Device
from seatrial.parsers import perftest
from seatrial.parsers.gpu_payload import PayloadRun
from seatrial.parsers.nccl import log as nccl_log
from seatrial.suites.rules.nccl.logs import report_gpudirect_off
from seatrial.suites.rules.nccl.nvls import nvls_fallback
from seatrial.suites.rules.perftest import LINE_RATE_FRACTION, failure
from seatrial.suites.rules.stress import bandwidth, counters
from seatrial.suites.rules.stress.attribution import Spread
from seatrial.suites.rules.stress.bandwidth import check_bandwidth, peer_pairs, without_secondary_faults
from seatrial.suites.rules.stress.faults import parse_run, report_faults, report_suspect
from seatrial.suites.rules.stress.rates import Rate, Route, check_limits
from seatrial.suites.rules.stress.thermal import report_thermal_stop

SUBJECT = "stress"
ALL = "all_single_node"
_NVLINK_CAUSES = ["nvlink.state", "nvlink.speed", "nvlink.fabric_manager"]
_PCIE_CAUSES = ["gpu.pcie_width", "pcie.links"]
_RDMA_CAUSES = ["rdma.gpudirect", "pcie.acs", *_PCIE_CAUSES]
#: Three checks share one load. Each reports the faults of its own steps.
_MEMORY, _HOST, _PEER = "stress.memory_bandwidth", "stress.host_bandwidth", "stress.peer_bandwidth"
_CHECK_OF_STEP = {"start": _MEMORY, "memory": _MEMORY, "host": _HOST, "peer": _PEER}

_MEMORY_KEY = Key("stress.memory_gbyte_s", float, "Minimum bandwidth of a copy in GPU memory, reads plus writes.")
_NVLINK_KEY = Key("stress.nvlink_all_reduce_gbyte_s", float, "Minimum all_reduce bus bandwidth inside a node.")
_P2P_IB_KEY = Key("stress.p2p_ib_gbit_s", float, "Minimum bandwidth between two GPUs of a node, over the network.")
MEMORY = Minimum("memory_gbyte_s", "GB/s", _MEMORY_KEY, fraction_of_peer_median=0.75)
ALL_REDUCE = Minimum("all_reduce_gbyte_s", "GB/s", _NVLINK_KEY, fraction_of_peer_median=0.75)
P2P_IB = Minimum("p2p_ib_gbit_s", "Gb/s", _P2P_IB_KEY, fraction_of_peer_median=0.75)
_LOOPBACK_KEY = Key("stress.loopback_gbit_s", float, "Minimum `ib_write_bw` from GPU memory via its local adapter.")
LOOPBACK = Minimum("loopback_gbit_s", "Gb/s", _LOOPBACK_KEY, fraction_of_peer_median=0.75)
_GPUDIRECT = "Check the PCIe links of the GPU and its adapter, and that ACS does not redirect their traffic (pcie.acs)."


def _run(trials: Trials, devices: list[Device], findings: Findings) -> PayloadRun:
    (trial,) = trials
    report_thermal_stop(trial, [device.gpu for device in devices], findings)
    return parse_run(trial)


def _check_copies(
    check_id: str,
    trials: Trials,
    limits: Sequence[Minimum],
    routes: Sequence[Route],
    devices: list[Device],
    expect: Expect,
    findings: Findings,
    remedy: str,
) -> None:
    """If a measurement is missing, the check is blocked by the one that reports the cause."""
    blocker: str | None = _MEMORY
    try:
        run = _run(trials, devices, findings if check_id == _MEMORY else Findings())
        if run.finished is not None:
            blocker = next((_CHECK_OF_STEP[fault.step] for fault in run.faults if fault.gpu not in run.finished), None)
        faults = [fault for fault in run.faults if _CHECK_OF_STEP[fault.step] == check_id]
        report_faults(faults, routes if check_id == _PEER else (), devices, trials, findings)
        check_bandwidth(trials, limits, routes, devices, expect, findings, remedy=remedy)
    except Unknown as why:
        why.blocked_by = blocker
        raise


def _each(devices: list[Device]) -> list[Route]:
    return [(number,) for number in range(len(devices))]


@check(markers=[ALL], caused_by=["nvlink.fabric_manager"])
def test_memory_bandwidth(copy_trials: Trials, full_gpus: list[Device], expect: Expect, findings: Findings) -> None:
    """A copy within each GPU's memory meets the profile's minimum, and keeps up with peer GPUs."""
    remedy = "Check the GPU's memory clock and temperature."
    _check_copies(_MEMORY, copy_trials, [MEMORY], _each(full_gpus), full_gpus, expect, findings, remedy)


@check(markers=[ALL], caused_by=_PCIE_CAUSES)
def test_host_bandwidth(copy_trials: Trials, full_gpus: list[Device], expect: Expect, findings: Findings) -> None:
    """Copies between each GPU and pinned memory on its NUMA node are intact and fast enough, in both directions."""
    limits = [bandwidth.HOST_TO_DEVICE, bandwidth.DEVICE_TO_HOST]
    remedy = "Check the GPU's PCIe link (gpu.pcie_width, pcie.links), and that each CPU memory channel has a DIMM."
    _check_copies(_HOST, copy_trials, limits, _each(full_gpus), full_gpus, expect, findings, remedy)


@check(markers=[ALL], caused_by=[*_NVLINK_CAUSES, _MEMORY])
def test_peer_bandwidth(copy_trials: Trials, full_gpus: list[Device], expect: Expect, findings: Findings) -> None:
    """Copies between every two GPUs are intact and fast enough. A GPU common to the slow pairs is named."""
    if len(full_gpus) < 2:
        raise NotApplicable("there is only one GPU")
    (trial,) = copy_trials
    pairs = peer_pairs(len(full_gpus), trial.setup.get("reach"))
    remedy = "Check the GPU's links (nvlink.state, nvlink.speed, nvlink.errors), or over PCIe its link and ACS."
    _check_copies(_PEER, copy_trials, [bandwidth.PEER_TO_PEER], pairs, full_gpus, expect, findings, remedy)


@check(markers=[ALL, "nvlink"], caused_by=[*_NVLINK_CAUSES, _PEER])
def test_nvlink(nvlink_trials: Trials, full_gpus: list[Device], expect: Expect, findings: Findings) -> None:
    """An all_reduce among the node's GPUs gives correct sums at full bus bandwidth, with no new NVLink errors.

    On Hopper and Blackwell baseboards, NCCL's log must show that it used NVLink SHARP.
    """
    run = without_secondary_faults(_run(nvlink_trials, full_gpus, findings))
    # A fault that several ranks report, such as a hang or a wrong sum, identifies none of them.
    if len({fault.gpu for fault in run.faults if fault.step != "start"}) > 1:
        report_suspect((), run.faults, full_gpus, findings, Spread.ALL)
    else:
        report_faults(run.faults, (), full_gpus, nvlink_trials, findings)
    (trial,) = nvlink_trials
    remedy = "stress.peer_bandwidth finds a slow GPU. If it passes, check Fabric Manager, and that NCCL may use NVLS."
    if fallback := nvls_fallback(trial.outputs["load"].stdout, len(full_gpus), expect):
        findings.append(fallback)
        remedy = fallback.remedy
    try:
        check_bandwidth(nvlink_trials, [ALL_REDUCE], [()], full_gpus, expect, findings, remedy=remedy)
    finally:
        if "nvlink_before" in trial.outputs:
            counters.report_nvlink(trial, [device.gpu for device in full_gpus], findings)


@check(markers=[ALL, "p2p_ib"], caused_by=[*_RDMA_CAUSES, "rdma.rate"])
def test_p2p_ib(p2p_ib_trials: Trials, full_gpus: list[Device], expect: Expect, findings: Findings) -> None:
    """Each GPU reaches the next through the adapters and the switch, with NVLink and shared memory disabled.

    Where each GPU has an adapter on its PCIe switch, NCCL's log must show that it used GPUDirect.
    """
    run = without_secondary_faults(_run(p2p_ib_trials, full_gpus, findings))
    if not run.timed and any(fault.step == "send" for fault in run.faults):
        raise Unknown(
            "no two GPUs could reach each other over the network",
            evidence="\n".join(fault.line for fault in run.faults),
            remedy="Check `nccl_env` under `load:`. If the rails are not connected to each other, waive this check.",
        )
    ring = [(number, (number + 1) % len(full_gpus)) for number in range(len(full_gpus))]
    report_faults(run.faults, ring, full_gpus, p2p_ib_trials, findings)
    (trial,) = p2p_ib_trials
    if trial.setup.get("port_gbit_s") and nccl_log.detect(log := trial.outputs["load"].stdout):
        report_gpudirect_off(nccl_log.parse(log), findings)
    remedy = "Check that GPU's adapter: its port, cable and PCIe link, and GPUDirect (rdma.gpudirect)."
    check_bandwidth(p2p_ib_trials, [P2P_IB], ring, full_gpus, expect, findings, remedy=remedy)


def _loopback_result(trial: Trial) -> float | Finding:
    """Return the bandwidth in Gb/s, or why there is none."""
    output = trial.outputs.get("client") or trial.outputs["server"]
    try:
        run = perftest.parse(f"{output.stdout}\n{output.stderr}")
    except ParseError:
        run = None
    if run and (failed := failure(run)):
        return failed
    if not run or run.gbit_s is None or output.returncode or output.cut_off:
        return Finding(
            Status.UNKNOWN, "", f"ib_write_bw {output.ending}, with no result", output.last_lines(), _GPUDIRECT
        )
    return run.gbit_s


def _loopback_rates(trial: Trial) -> Iterator[Rate]:
    result, setup = _loopback_result(trial), trial.setup
    if not isinstance(result, Finding):
        where, details = "in loopback through its adapter", {"rail": setup["port"]}
        yield Rate(LOOPBACK.metric, (setup["device"],), result, setup["rate_gbit_s"], where, details)


@check(markers=[ALL], caused_by=_RDMA_CAUSES)
def test_loopback(loopback_trials: Trials, full_gpus: list[Device], expect: Expect, findings: Findings) -> None:
    """Each adapter writes from its GPU's memory back into it at full speed, which tests GPUDirect without a cable."""
    for trial in loopback_trials:
        if isinstance(result := _loopback_result(trial), Finding):
            gpu = full_gpus[trial.setup["device"]]
            findings.append(replace(result, component=f"{trial.setup['port']} with {gpu.part.name}"))
    floor, link_rate = expect(_LOOPBACK_KEY), min(trial.setup["rate_gbit_s"] or 0 for trial in loopback_trials)
    # A profile assumes the platform's standard adapter. A slower one cannot reach that minimum.
    if floor and floor.origin is not Origin.INVENTORY and 0 < link_rate <= floor.value:
        basis = f"{LINE_RATE_FRACTION:.0%} of the port's {link_rate:g} Gb/s"
        floor = Expected(LINE_RATE_FRACTION * link_rate, basis, only_warns=floor.only_warns)
    check_limits(
        loopback_trials, _loopback_rates, [LOOPBACK], full_gpus, lambda key: floor, findings, remedy=_GPUDIRECT
    )
