"""Describes one collective among some hosts: its ranks, their environment and its minimum bandwidth."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct, field

from seatrial.checks import Expect, Expected, Limit, Origin
from seatrial.core.structs import replace
from seatrial.load.networks import NCCLS_CHOICE
from seatrial.load.pairs import settings
from seatrial.load.pairs.ports import ALL_RAILS, Port
from seatrial.load.pairs.rdma import rail_rate
from seatrial.load.pairs.ssh import Contact
from seatrial.load.plugins import PLUGINS

#: Published floors apply from this size up. It is also enough to fill one rail.
_LARGE_MIB = 1024
_GPU_MIB, _CPU_MIB = 4096, 16
#: A rack's floors are published for 16 GiB. At 1 GiB a healthy one is a fifth slower.
_RACK_MIB, _LARGE_RACK_MIB = 16384, 4096
#: On a network that we do not know, a collective should take about a second.
_MIB_PER_GBIT_S, _UNKNOWN_RATE_MIB = 64, 256
#: In larger groups latency matters, so the line rate predicts little.
_MAX_GROUP_FOR_LINE_RATE = 8
#: NVLink carries part of a pair's work, so its bus bandwidth can be this much above what its ports carry.
_NVLINK_BONUS = 1.2
#: On the CPU and over plain TCP, healthy hosts differ as widely as they do in iperf3.
_PEER_FRACTION_ON_CPU = 0.5
_FLOORS = {"all_reduce": settings.ALL_REDUCE, "all_gather": settings.ALL_GATHER, "alltoall": settings.ALLTOALL}


class Node(Struct, frozen=True):
    """What planning knows of a host."""

    contact: Contact
    #: By rail.
    ports: Mapping[str, Port]
    #: The GPUs that CUDA can give to a rank, by their place on the PCI bus: each as CUDA_VISIBLE_DEVICES names it.
    gpus: Mapping[int, str]
    #: Whether its GPUs can fill its ports together: there is only one, or NVLink joins them.
    fills_ports: bool
    #: The settings that `seatrial nccl-env` gives it, other than those that name ports.
    env: Mapping[str, str]
    #: The largest collective that is safe, where the GPU's memory is the CPU's too.
    max_mib: int | None = None
    #: False where MIG or a container takes GPUs away. Then only the inventory's floor applies.
    has_all_gpus: bool = True
    #: The NVLink domain of a compute tray.
    rack: str | None = None

    @property
    def gpu_count(self) -> int:
        return len(self.gpus)


class Member(Struct, frozen=True):
    """One host's part in a step."""

    host: str
    hostname: str
    #: Where the other ranks find it.
    address: str
    #: One rank each, numbered among those in the environment's CUDA_VISIBLE_DEVICES. None is the CPU.
    gpus: Sequence[int | None]
    ports: Sequence[Port]
    env: Mapping[str, str]

    @property
    def set_up(self) -> str:
        """POSIX sh that must run before its ranks start."""
        return PLUGINS[self.ports[0].plugin].set_up if self.ports and self.ports[0].plugin else ""


class Step(Struct, frozen=True):
    operation: str
    #: A rail's name, or `ALL_RAILS`.
    rail: str
    members: Sequence[Member]
    size_bytes: int
    loops: int
    deadline_seconds: int
    floor: Expected[float] | None
    #: More to store with the trial.
    notes: Mapping[str, Any] = field(default_factory=dict)

    @property
    def hosts(self) -> list[str]:
        return [member.host for member in self.members]

    @property
    def ranks_per_host(self) -> int:
        return len(self.members[0].gpus)

    @property
    def world_size(self) -> int:
        return self.ranks_per_host * len(self.members)

    @property
    def on_cpu(self) -> bool:
        return self.members[0].gpus[0] is None

    def setup(self, tool: str) -> dict[str, Any]:
        """What is stored with the trial. The keys are part of the run format."""
        sides = {m.hostname.partition(".")[0]: [port.rdma for port in m.ports if port.rdma] for m in self.members}
        ports = [port for member in self.members for port in member.ports]
        width = ALL_RAILS if self.rail == ALL_RAILS else max(port.rate_gbit_s or 0 for port in ports)
        has_gpudirect = self.rail == ALL_RAILS and all(port.has_gpudirect for port in ports)
        is_direct = all(port.rdma and port.rdma.data_direct for port in ports)
        return {
            "operation": self.operation,
            "hostnames": [member.hostname for member in self.members],
            "ranks_a_host": self.ranks_per_host,
            "deadline_seconds": self.deadline_seconds,
            "hcas": {hostname: [side.device for side in own] for hostname, own in sides.items()},
            # NCCL itself leaves GPUDirect off where a GPU and its adapter share no PCIe switch.
            "gpudirect": has_gpudirect or all(any(side.gpu for side in own) for own in sides.values()),
            **({"plugin": ports[0].plugin} if ports[0].plugin else {}),
            **({"data_direct": True} if is_direct else {}),
            "like": f"{ports[0].peer_group} {len(self.members)} {width}",
            "details": {"tool": tool, "size_bytes": self.size_bytes},
            **({"of_peers": _PEER_FRACTION_ON_CPU} if self.on_cpu or _is_unknown(ports[0]) else {}),
            **self.notes,
        }


def step_among(nodes: Mapping[str, Node], operation: str, rail: str, expect: Expect, limit: Limit) -> Step:
    """With `ALL_RAILS`, every GPU takes part, over each rail that two of the hosts share."""
    reach = Counter(name for node in nodes.values() for name in node.ports)
    rails = [name for name in reach if reach[name] > 1] if rail == ALL_RAILS else [rail]
    gpu_count = min(node.gpu_count for node in nodes.values())
    on_every_host = (name for name in rails if reach[name] == len(nodes))
    usable = (name for name in on_every_host if all(node.ports[name].carries_handshake for node in nodes.values()))
    handshake_rail = next(usable, None)
    members = []
    for host, node in nodes.items():
        ports = [node.ports[name] for name in rails if name in node.ports]
        handshake = node.ports[handshake_rail] if handshake_rail else None
        visible = _visible_gpus(node, gpu_count, None if rail == ALL_RAILS else ports[0])
        gpus: Sequence[int | None] = list(range(len(visible))) or [None]
        env = {
            **_environment(node, ports, handshake),
            **_common_environment(len(nodes), visible, expect),
            # The trays of a rack share NVLink too, and would leave the adapters idle.
            **({"NCCL_MNNVL_ENABLE": "0"} if node.rack or rail != ALL_RAILS else {}),
        }
        address = handshake.ip if handshake else node.contact.address
        members.append(Member(host, node.contact.names[0], address, gpus, ports, env))
    mib = max(expect.setting(settings.COLLECTIVE_MIB), 0) or (_GPU_MIB if gpu_count else _CPU_MIB)
    mib = min(mib if rail == ALL_RAILS else min(mib, _LARGE_MIB), *(node.max_mib or mib for node in nodes.values()))
    if _is_unknown(members[0].ports[0]) and expect.setting(settings.COLLECTIVE_MIB) <= 0:
        rates = [member.ports[0].rate_gbit_s for member in members]
        mib = min(mib, *(max(int(_MIB_PER_GBIT_S * rate), 1) if rate else _UNKNOWN_RATE_MIB for rate in rates))
    at_full_rate = mib >= _LARGE_MIB and all(node.has_all_gpus for node in nodes.values())
    fills_ports = at_full_rate and all(node.fills_ports for node in nodes.values())
    fraction = limit.fraction_of_line_rate if fills_ports else None
    floor = _floor(operation, rail, members, expect, is_large=at_full_rate, fraction=fraction)
    return Step(operation, rail, members, mib * 2**20, *_loops_and_deadline(expect), floor)


def step_over_nvlink(
    nodes: Mapping[str, Node], ports: Sequence[Port], operation: str, expect: Expect, notes: Mapping[str, Any]
) -> Step:
    """A collective among the trays of one rack. Each of `ports` stands for a tray, or with `gpu_index` for one GPU."""
    gpu, gpu_count = ports[0].gpu_index, min(node.gpu_count for node in nodes.values())
    members = []
    for port in ports:
        node = nodes[port.host]
        visible = list(node.gpus.values())[slice(gpu_count) if gpu is None else slice(gpu, gpu + 1)]
        gpus = list(range(len(visible)))
        env = {**_socket_environment(node.contact.interface), **_common_environment(len(nodes), visible, expect)}
        members.append(Member(port.host, node.contact.names[0], node.contact.address, gpus, [port], env))
    mib = max(expect.setting(settings.COLLECTIVE_MIB), 0) or _RACK_MIB
    floor = expect(settings.RACK_FLOORS[operation]) if gpu is None else None
    at_full_rate = mib >= _LARGE_RACK_MIB and all(node.has_all_gpus for node in nodes.values())
    if floor and not (at_full_rate or floor.origin is Origin.INVENTORY):
        floor = None
    return Step(operation, ALL_RAILS, members, mib * 2**20, *_loops_and_deadline(expect), floor, notes)


def _is_unknown(port: Port) -> bool:
    return port.kind is NCCLS_CHOICE and not port.plugin


def _loops_and_deadline(expect: Expect) -> tuple[int, int]:
    return max(expect.setting(settings.COLLECTIVE_LOOPS), 1), max(expect.setting(settings.COLLECTIVE_DEADLINE), 1)


def _common_environment(host_count: int, visible: Sequence[str], expect: Expect) -> dict[str, str]:
    return {
        # Pairs already show each host's transport, and the log of thousands of ranks is huge.
        "NCCL_DEBUG": "INFO" if host_count == 2 else "WARN",
        "NCCL_DEBUG_SUBSYS": "INIT,NET",
        **expect.setting(settings.NCCL_ENV),
        **({"CUDA_VISIBLE_DEVICES": ",".join(visible)} if visible else {}),
    }


def _socket_environment(interface: str | None) -> dict[str, str]:
    return {"NCCL_SOCKET_IFNAME": f"={interface}", "OMPI_MCA_btl_tcp_if_include": interface} if interface else {}


def _visible_gpus(node: Node, count: int, port: Port | None) -> list[str]:
    """The first `count` GPUs, or for one port its nearest GPU, if CUDA can use that one."""
    names = list(node.gpus.values())[:count]
    return [node.gpus.get(port.gpu_index or 0, names[0])] if port and names else names


def _environment(node: Node, ports: Sequence[Port], handshake: Port | None) -> dict[str, str]:
    interfaces = [port.interface.name for port in ports if port.interface]
    socket = handshake.interface.name if handshake and handshake.interface else node.contact.interface
    sides = [port.rdma for port in ports if port.rdma]
    if plugin := ports[0].plugin:
        return {**_socket_environment(socket), **PLUGINS[plugin].settings(interfaces, socket)}
    return {**node.env, **_socket_environment(socket), **ports[0].kind.nccl_env(sides, interfaces)}


def _total_gbit_s(ports: Sequence[Port]) -> float:
    return sum(port.rate_gbit_s or 0 for port in ports)


def _floor(
    operation: str, rail: str, members: Sequence[Member], expect: Expect, *, is_large: bool, fraction: float | None
) -> Expected[float] | None:
    """The minimum in GB/s: the one that is set, or else `fraction` of the ports' rates, which are in Gb/s."""
    key = _FLOORS[operation] if rail == ALL_RAILS else settings.RAIL_ALL_REDUCE if operation == "all_reduce" else None
    ports = max((member.ports for member in members), key=_total_gbit_s)
    stated = expect(key) if key else None
    if stated and (floor := stated.value.get(str(len(members)))):
        # A profile's floor is that of a host with a full set of adapters.
        hides_rate = ports[0].plugin in ("tcpx", "tcpxo") and not ports[0].rate_gbit_s
        within_reach = is_large and (hides_rate or floor <= _NVLINK_BONUS * _total_gbit_s(ports) / 8)
        if stated.origin is Origin.INVENTORY or within_reach:
            return Expected(floor, stated.basis, stated.origin, stated.only_warns)
    return _floor_by_line_rate(operation, members, ports, expect, fraction)


def _floor_by_line_rate(
    operation: str, members: Sequence[Member], ports: Sequence[Port], expect: Expect, fraction: float | None
) -> Expected[float] | None:
    rates = [rate for port in ports if port.rdma and (rate := rail_rate(port.rate_gbit_s, expect))]
    if not (rates and fraction and len(members) <= _MAX_GROUP_FOR_LINE_RATE):
        return None
    total = sum(rate.value for rate in rates)
    floor = Expected(fraction * total / 8, f"{fraction:.0%} of {total:g} Gb/s, by {rates[0].basis}")
    if operation != "alltoall":
        return floor
    # Each GPU has only its share of the ports, and what stays within a host does not use them. Few operators
    # publish a floor for it, so this one only warns.
    local, world = len(members[0].gpus), sum(len(member.gpus) for member in members)
    share = (world - 1) / (world - local) / local
    return replace(floor, value=floor.value * share, basis=f"one GPU's share of {floor.basis}", only_warns=True)
