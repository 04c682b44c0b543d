"""Rules for NCCL's log: errors, and the transport and devices that it chose."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping

from seatrial.checks import Findings
from seatrial.core.model import Finding, Status
from seatrial.core.regex import regex
from seatrial.parsers.nccl.log import NcclLog, Process
from seatrial.suites.rules.nccl.warnings import abbreviated, judge_warnings

DATA_DIRECT_SUFFIX = "_dma"
# The two halves of a GB10's port. The log does not name the GPU, so these names stand for it.
_GB10_HALF = regex(r"roce(?:P2)?p1s0f[01]")
_OFI_FAILED = regex(r"NET/OFI (?:aws-ofi-nccl initialization failed|Only EFA provider)")
_CHECK_LIBFABRIC = (
    "Check that `fi_info -p efa` (on Slingshot, `-p cxi`) lists the adapters where the job runs. A container needs "
    "their device nodes."
)
_SETTINGS = "`seatrial nccl-env` prints the right settings."


def judge_log(
    log: NcclLog,
    findings: Findings,
    *,
    hcas: Mapping[str, Collection[str]] | None = None,
    gpudirect: bool | None = None,
    finished: bool = False,
) -> bool:
    """Report errors, a socket fallback, GPUDirect off and unused HCAs. True if an error stopped the job.

    hcas: the devices that each host should use, by the name that the log gives it. With them, sockets are a failure.
    gpudirect: whether these hosts can do GPUDirect RDMA, if that is known.
    finished: the job is known to have completed.
    """
    stopped = judge_warnings(log.complaints, findings, finished=finished)
    if len(log.versions) > 1:
        message = f"The ranks run different versions of NCCL: {abbreviated(log.versions)}"
        findings.warn("NCCL", message, remedy="Use one image, or one LD_LIBRARY_PATH, on every host.")
    if not _within_one_host(log):
        by_host = _rdma_processes(log)
        if fallback := socket_fallback(log, hcas):
            findings.append(fallback)
        if gpudirect is not False:
            report_gpudirect_off(log, findings)
        _fewer_adapters(by_host, hcas or {}, findings)
        if hcas is None:
            _fewer_devices(by_host, findings)
        else:
            _unused_devices(by_host, hcas, findings)
    return stopped


def judge_setup(log: NcclLog, findings: Findings) -> None:
    """Report a job that logged no error but did not initialise."""
    count = log.rank_count or 0
    waiting = [process for process in log.processes if process.unfinished]
    absent = [] if log.ready else log.absent_ranks(min(count, 1_000_000))
    remedy = "If the job hung here, read the logs of the other ranks, and check NCCL_SOCKET_IFNAME and NCCL_IB_HCA."
    if absent:
        message = f"{len(absent)} of {count} ranks never arrived, as far as this log shows: {abbreviated(absent)}"
        findings.unknown("NCCL", message, remedy=remedy)
    elif waiting or not log.ready:
        subject = abbreviated(process.host for process in waiting) or "NCCL"
        findings.unknown(subject, "The log ends before NCCL has finished initialising", remedy=remedy)


def _within_one_host(log: NcclLog) -> bool:
    """A single-node job picks a network too, and sends nothing over it."""
    channels = [channel for process in log.processes for channel in process.channels]
    if any(channel.network for channel in channels) or len(log.hosts) > 1:
        return False
    if log.node_count:
        return log.node_count == 1
    seen = {rank for process in log.processes for rank in process.ranks}
    return len(seen) == log.rank_count or (log.ready and bool(channels))


def _rdma_processes(log: NcclLog) -> dict[str, list[Process]]:
    by_host = defaultdict(list)
    for process in log.processes:
        if process.network and process.network != "Socket" and process.provider not in ("tcp", "sockets"):
            by_host[process.host or "NCCL"].append(process)
    return by_host


def socket_fallback(log: NcclLog, hcas: Mapping[str, Collection[str]] | None) -> Finding | None:
    """The finding for ranks that use TCP. It is a failure if RDMA is known to be available."""
    on_tcp = [p for p in log.processes if p.uses_tcp]
    if not on_tcp:
        return None
    first = on_tcp[0]
    why = first.quotes.get("no_rdma", "")
    how = "network Socket"
    if first.provider and first.network != "Socket":
        why, how = first.quotes["provider"], f"Libfabric's {first.provider} provider"
        cause, remedy = ", because Libfabric found no adapter", _CHECK_LIBFABRIC
    elif any(_OFI_FAILED.search(complaint.message) for complaint in log.complaints):
        why = next(complaint.line for complaint in log.complaints if _OFI_FAILED.search(complaint.message))
        cause, remedy = ", because the Libfabric plugin did not start", _CHECK_LIBFABRIC
    elif "NCCL_IB_DISABLE" in why:
        cause, remedy = ", because NCCL_IB_DISABLE is 1", "Unset NCCL_IB_DISABLE."
    elif "libibverbs" in why:
        cause, remedy = (
            ", because libibverbs is missing",
            "Install libibverbs1 and ibverbs-providers where the job runs.",
        )
    else:
        cause = ", because it found no RDMA device" if why else ""
        remedy = f"Check that the ports are active, and that a container has /dev/infiniband. {_SETTINGS}"
    quotes = (why, first.quotes.get("network"), next((c.line for c in first.channels if c.network), None))
    must_use_rdma = _rdma_processes(log) or (hcas and any(hcas.values()))
    return Finding(
        Status.FAIL if must_use_rdma else Status.WARN,
        abbreviated(process.host for process in on_tcp) or "NCCL",
        f"NCCL fell back to TCP ({how}) in place of RDMA{cause}",
        evidence="\n".join(filter(None, quotes)),
        remedy=remedy,
    )


def report_gpudirect_off(log: NcclLog, findings: Findings) -> None:
    without = {}
    for host, processes in _rdma_processes(log).items():
        channels = [channel for process in processes for channel in process.channels if channel.network]
        if any(c.gpudirect for c in channels) or any(_GB10_HALF.fullmatch(d) for p in processes for d in p.devices):
            continue
        # Healthy hosts may send through host memory, so only a receiving channel shows that it is off.
        quotes = [channel.line for channel in channels if channel.receives]
        if not any(process.gpudirect for process in processes):
            quotes += [process.quotes["gpudirect"] for process in processes if process.gpudirect is False]
        if quotes:
            without[host] = quotes[0]
    if without:
        findings.warn(
            abbreviated(without),
            "GPUDirect RDMA is off: no channel has GDRDMA, so data is copied through host memory",
            evidence=next(iter(without.values())),
            remedy="Load nvidia-peermem or use a driver with DMA-BUF, and check NCCL_NET_GDR_LEVEL. In a virtual "
            "machine, set NCCL_TOPO_FILE to the provider's file.",
        )


def _devices(processes: list[Process]) -> list[str]:
    return list(dict.fromkeys(device for process in processes for device in process.devices))


def _quote(processes: list[Process]) -> str:
    return next((process.quotes["devices"] for process in processes if "devices" in process.quotes), "")


def _fewer_devices(by_host: Mapping[str, list[Process]], findings: Findings) -> None:
    """With no inventory, compare each host with the others in the log."""
    found = {host: _devices(processes) for host, processes in by_host.items() if _quote(processes)}
    most = max(map(len, found.values()), default=0)
    for host, devices in found.items():
        if len(devices) < most:
            message = f"NCCL has {len(devices)} RDMA devices here ({abbreviated(devices)}), and {most} on another host"
        elif len(devices) == 1 and _GB10_HALF.fullmatch(devices[0]):
            message = f"NCCL has only {devices[0]}; on a DGX Spark that is one half of the port, and half its speed"
        else:
            continue
        findings.warn(host, message, evidence=_quote(by_host[host]), remedy=f"Check the other ports. {_SETTINGS}")


def _fewer_adapters(
    by_host: Mapping[str, list[Process]], hcas: Mapping[str, Collection[str]], findings: Findings
) -> None:
    """The Libfabric plugin counts its adapters, and does not name them."""
    counted = {host: process for host, processes in by_host.items() for process in processes if process.adapter_count}
    most = max((process.adapter_count or 0 for process in counted.values()), default=0)
    for host, process in counted.items():
        if (process.adapter_count or 0) < (expected := len(hcas.get(host, ())) or most):
            message = f"NCCL found {process.adapter_count} of {expected} adapters"
            findings.warn(host, message, evidence=process.quotes["provider"], remedy=_CHECK_LIBFABRIC)


def _unused_devices(
    by_host: Mapping[str, list[Process]], hcas: Mapping[str, Collection[str]], findings: Findings
) -> None:
    for host, processes in by_host.items():
        carrying = {device for process in processes for channel in process.channels for device in channel.devices}
        used = {device.removesuffix(DATA_DIRECT_SUFFIX) for device in carrying or _devices(processes)}
        if used and (unused := [hca for hca in hcas.get(host, ()) if hca not in used]):
            message = f"NCCL did not use {abbreviated(unused)}; it used {abbreviated(sorted(used))}"
            findings.warn(host, message, evidence=_quote(processes), remedy=f"Check NCCL_IB_HCA. {_SETTINGS}")
