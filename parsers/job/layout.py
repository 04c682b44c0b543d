"""Joins a job's ranks, hosts, GPUs and addresses."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from seatrial.parsers.job.writers import Writer, host_name

#: Larger numbers in a log are not ranks.
MAX_RANKS = 2**18
_USUAL_RANKS_PER_HOST = 8


def is_address(name: str) -> bool:
    return ":" in name or bool(re.fullmatch(r"[\d.]+", name))


class Extent(NamedTuple):
    """How much a layout held at some time."""

    world_size: int
    communicator_size: int
    table_sizes: tuple[int, ...]


@dataclass
class Layout:
    #: The most ranks that anything in the log speaks of, or 0.
    world_size: int = 0
    #: Every rank that wrote something, or that the launcher mentions.
    ranks_seen: set[int] = field(default_factory=set)
    #: The names that the scheduler uses. A host may call itself something else.
    scheduler_hosts: dict[str, None] = field(default_factory=dict)
    task_hosts: dict[int, str] = field(default_factory=dict)
    address_hosts: dict[str, str | None] = field(default_factory=dict)
    #: A launcher such as torchrun starts the ranks, so srun's tasks are its agents.
    has_agents: bool = False
    #: Something shows that each of srun's tasks is one rank, unless it is an agent.
    has_task_per_rank: bool = False
    #: mpirun starts the ranks, so srun's tasks may be its daemons.
    has_mpi: bool = False
    #: Something was launched after work had been done, so a rank may have run on two hosts.
    is_relaunched: bool = False
    #: By file, the other ends of its failed connections.
    _peers: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    _all_own_names: dict[str, None] = field(default_factory=dict)
    _host_tasks: dict[str, int] = field(default_factory=dict)
    #: By file, the names that its writers give their own hosts.
    _own_names: dict[str, dict[str, None]] = field(default_factory=lambda: defaultdict(dict))
    _task_names: dict[str, int] = field(default_factory=dict)
    _rank_hosts: dict[int, str] = field(default_factory=dict)
    _latest_rank_hosts: dict[int, str] = field(default_factory=dict)
    _mpi_hosts: dict[int, str] = field(default_factory=dict)
    _process_ranks: dict[tuple[str | None, int | None], int] = field(default_factory=dict)
    #: The processes of the largest communicator, by rank. None where two communicators of that size disagree.
    _members: dict[int, Writer | None] = field(default_factory=dict)
    _communicator_size: int = 0
    #: The size of the largest communicator that holds only some ranks.
    _group_size: int = 0
    #: The hosts that a launcher or a start-up line names. One that only an error names may be a victim.
    _introduced: set[str] = field(default_factory=set)
    _first_ranks: dict[str, int] = field(default_factory=dict)
    _local_ranks: dict[int, int] = field(default_factory=dict)
    _has_remote_workers: bool = False

    def _placements(self) -> tuple[dict[Any, Any], ...]:
        ranks = (self._rank_hosts, self._latest_rank_hosts, self._mpi_hosts, self._members, self._process_ranks)
        return (*ranks, self.task_hosts, self._task_names)

    def extent(self) -> Extent:
        return Extent(self.world_size, self._communicator_size, tuple(map(len, self._placements())))

    def forget_since(self, extent: Extent) -> None:
        """Forget where ranks and tasks ran. Hosts keep their names and addresses."""
        for table, size in zip(self._placements(), extent.table_sizes, strict=True):
            while len(table) > size:
                table.popitem()
        self.world_size = extent.world_size
        if self._communicator_size != extent.communicator_size:
            self._communicator_size, self._members, self._process_ranks = 0, {}, {}

    def note_writer(self, writer: Writer, file: str) -> None:
        if writer.mpi_rank is not None:
            self.note_mpi_rank(writer.mpi_rank, writer.host)
            self.has_agents |= writer.rank != writer.mpi_rank
        if writer.rank is not None:
            self.note_rank(writer.rank, None if writer.rank == writer.mpi_rank else writer.host)
        if writer.address and writer.host:
            self._has_remote_workers = True
            if writer.address != writer.host:
                self.note_address(writer.address, writer.host)
        if writer.host and len(self._own_names[file]) < MAX_RANKS:
            self._own_names[file][writer.host] = self._all_own_names[writer.host] = None
            if writer.task is not None:
                self._task_names.setdefault(writer.host, writer.task)
                self.task_hosts.setdefault(writer.task, writer.host)

    def note_mpi_rank(self, rank: int | None, host: str | None) -> None:
        self.has_mpi = True
        if host and rank is not None and rank < MAX_RANKS:
            self._mpi_hosts.setdefault(rank, host)

    def note_tasks(self, tasks: list[int], host: str) -> None:
        self.task_hosts |= dict.fromkeys(tasks, host)
        self.has_task_per_rank |= any(self._host_tasks.setdefault(host, task) != task for task in tasks)

    def note_peer(self, peer: str, file: str) -> None:
        if host_name(peer) and len(self._peers[file]) < _USUAL_RANKS_PER_HOST:
            self._peers[file].add(peer)

    def note_rank(self, rank: int, host: str | None = None) -> None:
        if rank < MAX_RANKS:
            self.ranks_seen.add(rank)
            self.note_size(rank + 1)
            if host:
                self._rank_hosts.setdefault(rank, host)
                self._latest_rank_hosts[rank] = host

    def note_size(self, size: int) -> None:
        if self.world_size < size <= MAX_RANKS:
            self.world_size = size

    def note_introduction(self, host: str | None) -> None:
        if host and len(self._introduced) < MAX_RANKS:
            self._introduced.add(host)

    def note_communicator(self, size: int) -> None:
        if size != self._communicator_size:
            self._group_size = max(self._group_size, min(size, self._communicator_size))

    def is_new_member(self, size: int) -> bool:
        """Whether a communicator of this size can say anything about the job's ranks."""
        return self._communicator_size <= size <= MAX_RANKS

    def note_member(self, rank: int, size: int, writer: Writer) -> None:
        """NCCL counts ranks within each communicator, so only the largest one's are the job's."""
        if size > self._communicator_size:
            self._communicator_size, self._members, self._process_ranks = size, {}, {}
            self.note_size(size)
        if rank < size:
            known = self._members.setdefault(rank, writer)
            if known and known.host != writer.host:
                self._members[rank] = None
            self._process_ranks[writer.host, writer.pid] = rank

    def note_worker(self, host: str | None, rank: int, local_rank: int, workers: int) -> None:
        """torchrun gives a host's `workers` consecutive ranks."""
        first = max(rank - local_rank, 0)
        if host:
            self._first_ranks[host] = first
        self._local_ranks[rank] = local_rank
        for sibling in range(first, first + min(max(workers, local_rank + 1), 256)):
            self.note_rank(sibling, host)

    def note_address(self, address: str, host: str) -> None:
        """Containers and bridges repeat one address on many hosts. Then it names none."""
        if self.address_hosts.setdefault(address, host) != host:
            self.address_hosts[address] = None

    @property
    def _has_world(self) -> bool:
        """Whether the largest communicator holds every rank."""
        return self._communicator_size >= self.world_size

    @property
    def names_every_host(self) -> bool:
        return self._has_world and 0 < self._communicator_size == len(self._members)

    def has_seen(self, rank: int) -> bool:
        return rank in self.ranks_seen or (self._has_world and rank in self._members)

    def name(self, host: str) -> str:
        """The scheduler's name for a host, or else its own. An address that the log never explains stays as it is."""
        host = host.removeprefix("::ffff:")
        host = (self.address_hosts.get(host) or host).removesuffix(".localdomain")
        if host in self.scheduler_hosts or is_address(host):
            return host
        short = host.partition(".")[0]
        for known in (self.scheduler_hosts, self._all_own_names):
            if name := next((name for name in (short.lower(), short, short.upper()) if name in known), None):
                return name
        return self.task_hosts.get(self._task_names.get(host, -1), host)

    def hosts(self) -> list[str]:
        return list(dict.fromkeys([*self.scheduler_hosts, *map(self.name, self._all_own_names)]))

    def host_count(self) -> int:
        """A host with two names that the log does not join counts once."""
        hosts, scheduled = self.hosts(), len(self.scheduler_hosts)
        addresses = sum(map(is_address, hosts))
        return max(scheduled, addresses, len(hosts) - scheduled - addresses)

    def _stated_rank(self, writer: Writer) -> int | None:
        """Where mpirun starts torchrun, its prefix counts agents."""
        return None if self.has_agents and writer.rank == writer.mpi_rank else writer.rank

    def rank_of(self, writer: Writer) -> int | None:
        rank = self._stated_rank(writer)
        if rank is None and writer.pid is not None and self._has_world:
            return self._process_ranks.get((writer.host, writer.pid))
        return rank

    def _member(self, rank: int | None) -> Writer | None:
        return self._members.get(rank) if rank is not None and self._has_world else None

    def host_of_rank(self, rank: int) -> str | None:
        member = self._member(rank)
        host = self._rank_hosts.get(rank) or (member.host if member else None)
        if not host and not self.has_agents:
            host = self._mpi_hosts.get(rank) or (self.task_hosts.get(rank) if self.has_task_per_rank else None)
        return host and self.name(host)

    def gpu_of(self, writer: Writer) -> int | None:
        """CUDA's index, as NCCL prints it."""
        member = self._member(self._stated_rank(writer))
        return member.gpu if member and writer.gpu is None else writer.gpu

    def local_rank_of(self, writer: Writer) -> int | None:
        return writer.local_rank if writer.rank is None else self._local_ranks.get(writer.rank, writer.local_rank)

    def host_of(self, writer: Writer, file: str | None) -> str | None:
        if writer.host:
            return self.name(writer.host)
        if writer.mpi_rank in self._mpi_hosts:
            return self.name(self._mpi_hosts[writer.mpi_rank])
        rank = self._stated_rank(writer)
        if rank is not None and (host := self.host_of_rank(rank)):
            return host
        if writer.task in self.task_hosts:
            return self.name(self.task_hosts[writer.task])
        return None if file is None or self._has_remote_workers else self._only_host(writer, file)

    def sure_host_of(self, writer: Writer, file: str) -> str | None:
        """As `host_of`, without the guesses that could drain a healthy host."""
        if writer.may_be_group_rank and (writer.rank or 0) < self._group_size and self.host_count() > 1:
            writer = writer._replace(rank=None)
        if self.is_relaunched and writer.rank is not None and self._has_moved(writer.rank):
            writer = writer._replace(rank=None, mpi_rank=None, task=None)
        if host := self.host_of(writer, file=None):
            return host
        host = self.host_of(writer, file)
        is_introduced = not self._introduced.isdisjoint(self._own_names.get(file, ()))
        return host if is_introduced and set(self.scheduler_hosts) <= {host} else None

    def _has_moved(self, rank: int) -> bool:
        member = self._member(rank)
        hosts = (self._rank_hosts.get(rank), self._latest_rank_hosts.get(rank), member.host if member else None)
        is_disputed = rank in self._members and self._members[rank] is None
        return is_disputed or len({self.name(host) for host in hosts if host}) > 1

    def _only_host(self, writer: Writer, file: str) -> str | None:
        """The host of a file that nothing but one host wrote to, if the writer can be one of its ranks."""
        names = self._own_names.get(file, {})
        if not 0 < len(names) <= 2 or len(self.scheduler_hosts) > 1:
            return None
        # A victim may be the only one to give its name. It then also names the host that it lost.
        hosts = set(map(self.name, [*names, *self._peers.get(file, ())]))
        first = next((self._first_ranks[name] for name in names if name in self._first_ranks), 0)
        if len(hosts) > 1 or (writer.rank is not None and not 0 <= writer.rank - first < _USUAL_RANKS_PER_HOST):
            return None
        return hosts.pop()
