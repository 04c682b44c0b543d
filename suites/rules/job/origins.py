"""Works out on which ranks and hosts an error began, and words the finding."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from seatrial.core.hostnames import fold
from seatrial.core.masking import mask_message
from seatrial.core.model import Finding, Status
from seatrial.core.text import natural
from seatrial.parsers.job.events import Event, JobLog
from seatrial.parsers.job.fields import numbers_in
from seatrial.parsers.job.layout import Layout
from seatrial.parsers.job.writers import Writer
from seatrial.suites.rules.job.errors import Error
from seatrial.suites.rules.job.result import Cause, Triage, with_drain_command
from seatrial.suites.rules.nccl.warnings import abbreviated

#: More lines than this, with nothing to say who wrote them, cannot all be from one host.
_RANKS_PER_HOST = 8
#: A launcher sends these to the survivors.
_STOPPED = ("SIGTERM", "SIGINT", "SIGHUP")


@dataclass(frozen=True)
class Origin:
    hosts: tuple[str, ...] = ()
    ranks: tuple[int, ...] = ()
    #: Such as `GPU 5`, or `local rank 5`.
    device: str = ""
    #: The host is only the first on which a process exited.
    is_inferred: bool = False
    #: The error is on most of the job's hosts, or on all.
    is_widespread: bool = False

    @property
    def name(self) -> str:
        if self.is_widespread:
            return "the whole job"
        ranks = f"rank{'s' if len(self.ranks) > 1 else ''} {abbreviated(self.ranks)}" if self.ranks else ""
        return ", ".join(filter(None, (fold(self.hosts), ranks, self.device))) or "the job"


def in_order(hosts: Iterable[str | None]) -> tuple[str, ...]:
    return tuple(sorted(set(filter(None, hosts)), key=natural))


def origin_of_ranks(ranks: Collection[int], layout: Layout) -> Origin:
    device = _device_of(Writer(rank=min(ranks)), layout) if len(ranks) == 1 else ""
    return Origin(in_order(map(layout.host_of_rank, ranks)), tuple(sorted(ranks)), device)


def _device_of(writer: Writer, layout: Layout) -> str:
    if (gpu := layout.gpu_of(writer)) is not None:
        return f"GPU {gpu}"
    return "" if (local_rank := layout.local_rank_of(writer)) is None else f"local rank {local_rank}"


def origin_of(error: Error, log: JobLog, victims: Collection[int] = ()) -> Origin:
    layout = log.layout
    is_sign = error.rule.cause is Cause.HARDWARE
    places = [(e.writer, layout.rank_of(e.writer), _host_of(e, layout, is_sign)) for e in error.events]
    ranks = tuple(sorted({rank for _, rank, _ in places if rank is not None}))
    hosts = in_order(host for _, _, host in places)
    devices = {_device_of(writer, layout) for writer, _, _ in places} - {""}
    device = devices.pop() if len(devices) == 1 and len(ranks) <= 1 and len(hosts) <= 1 else ""
    # The log may name only the hosts that failed.
    least_hosts = layout.world_size // _RANKS_PER_HOST if is_sign else 0
    may_be_shared = not error.rule.per_host or layout.names_every_host
    if len(hosts) > 1 and may_be_shared and 2 * len(hosts) > max(layout.host_count(), least_hosts):
        return Origin(is_widespread=True)
    has_unplaced = any(not host and (rank is not None or writer.is_beside_driver) for writer, rank, host in places)
    if hosts:
        # Some ranks' hosts are unknown, so the error may be everywhere. A hardware sign holds for its own host anyway.
        return Origin(() if has_unplaced and not is_sign else hosts, ranks, device)
    if any(writer.is_beside_driver for writer, _, _ in places) or len(ranks) > _RANKS_PER_HOST:
        return Origin((), ranks, device)
    return _inferred_origin(error, log, victims, Origin((), ranks, device))


def _host_of(event: Event, layout: Layout, must_be_sure: bool) -> str | None:
    if must_be_sure:
        return layout.sure_host_of(event.writer, event.file)
    twin = layout.host_of_rank(int(event.fields["twin"])) if "twin" in event.fields else None
    return layout.host_of(event.writer, event.file) or twin


def _inferred_origin(error: Error, log: JobLog, victims: Collection[int], known: Origin) -> Origin:
    """An error whose lines name no host probably began where a process first exited."""
    layout = log.layout
    if reported := failed_processes(log, "torchrun", victims):
        hosts = in_order(layout.host_of(event.writer, event.file) for event in reported)
        is_one_hosts = len(hosts) == 1 and not known.ranks and error.count <= _RANKS_PER_HOST
        return Origin(hosts, (), known.device) if is_one_hosts else known
    writers = len(known.ranks) or error.count
    first = next(iter(failed_processes(log, "srun") or failed_processes(log, "mpirun", victims)), None)
    if first and known.ranks and first.writer.rank not in (None, *known.ranks):
        return known
    if not first or writers >= max(layout.host_count(), 2):
        return known
    hosts = in_order([layout.host_of(first.writer, first.file)])
    ranks = known.ranks or (() if first.writer.rank is None else (first.writer.rank,))
    is_task_per_rank = not (layout.has_agents or layout.has_mpi)
    is_its_task = is_task_per_rank and known.ranks == tuple(numbers_in(first.fields.get("ranks", "")))
    return Origin(hosts, ranks, known.device, is_inferred=not (known.ranks and is_its_task))


def failed_processes(log: JobLog, launcher: str | None = None, victims: Collection[int] = ()) -> list[Event]:
    """The launcher's reports of processes that ended by themselves, other than the victims', in the log's order."""
    groups = (g for g in log.exits.values() if g.detail not in _STOPPED and launcher in (None, g.name))
    events = (event for group in groups for event in group.events.values() if event.writer.rank not in victims)
    return sorted(events, key=lambda event: (event.file, event.line))


def finding_of(severity: Status, origin: Origin, message: str, evidence: str, remedy: str) -> Finding:
    if origin.is_inferred and origin.hosts:
        message += f". The line names no host, and {fold(origin.hosts)} was the first to exit"
    return Finding(severity, origin.name, mask_message(message), mask_message(evidence), remedy)


def conclude(cause: Cause, origin: Origin, message: str, evidence: str, remedy: str, *, drain: bool = False) -> Triage:
    finding = finding_of(Status.FAIL, origin, message, evidence, remedy)
    condemned = origin.hosts if drain else ()
    return Triage(cause, origin.hosts, condemned, (with_drain_command(finding, condemned),), origin.ranks)
