"""Rules for a host's NCCL and launcher settings."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct

from seatrial.core.model import Finding, Status
from seatrial.fixtures.host.nccl_variables import NcclNetwork
from seatrial.load.networks import kind_of
from seatrial.load.plugins import PLUGINS
from seatrial.parsers.nccl.variables import Assignment, Variables
from seatrial.parsers.sysfs.net import Interface
from seatrial.parsers.sysfs.rdma import RdmaPort

_SEE_NCCL_ENV = "`seatrial nccl-env` prints the settings that match the hosts."
#: The ports' listing holds the GID entries below this index.
_LISTED_GIDS = 20


class Selector(Struct, frozen=True):
    """NCCL's list syntax: names match by prefix unless `=` leads, and `^` before that excludes."""

    excludes: bool
    exact: bool
    entries: tuple[str, ...]

    @classmethod
    def of(cls, text: str) -> Selector:
        names = text.removeprefix("^")
        entries = tuple(filter(None, names.removeprefix("=").split(",")))
        return cls(text.startswith("^"), names.startswith("="), entries)

    def matches(self, entry: str, name: str, port: int = 1) -> bool:
        wanted, number, *_ = [*entry.split(":"), ""]
        return (name == wanted if self.exact else name.startswith(wanted)) and number in ("", str(port))

    def selects(self, name: str, port: int = 1) -> bool:
        return not self.entries or any(self.matches(entry, name, port) for entry in self.entries) != self.excludes


def bad_settings(variables: Variables, network: NcclNetwork) -> Iterator[tuple[Assignment, Finding]]:
    """Each bad assignment, with a finding whose message continues `NAME=value`.

    A script with branches may give a variable several values. It is reported only if all of them are bad.
    """
    for name, rule in RULES.items():
        assignments = variables.get(name, ())
        found = [list(rule(each.value, variables, network)) if each.value else [] for each in assignments]
        if found and all(found):
            yield from ((assignments[-1], finding) for finding in found[-1])


def _finding(severity: Status, message: str, remedy: str, part_id: str = "nccl") -> Finding:
    """`part_id` is the device or interface concerned, if a fault in that may be the cause."""
    return Finding(severity, "nccl", message, remedy=remedy, part_id=part_id)


def _hcas(value: str, variables: Variables, network: NcclNetwork) -> Iterator[Finding]:
    if not network.ports or network.plugin == "efa" or _uses_sockets(variables):
        return
    selector, selected = Selector.of(value), _selected(value, network)
    active = [port for port in network.ports if port.is_active]
    unusable = [] if selector.excludes else [e for e in selector.entries if not _matching(selector, e, active)]
    down = [port for entry in unusable for port in _matching(selector, entry, network.ports)]
    states = ", ".join(f"{e} is {'down' if _matching(selector, e, down) else 'not on this host'}" for e in unusable)
    part_id = down[0].device if down else "nccl"
    remedy = f"Set NCCL_IB_HCA={network.hca_list}. {_SEE_NCCL_ENV}" if network.rails else _SEE_NCCL_ENV
    if not selected:
        cabled = f"; the active ports are {_names(active)}" if active else ""
        text = f"leaves NCCL no active port{f' ({states})' if states else ''}{cabled}"
        yield _finding(Status.FAIL, text, remedy, part_id)
    elif unusable:
        yield _finding(Status.WARN, f"names a port that NCCL cannot use: {states}", remedy, part_id)
    # Leaving out storage ports is right, as long as each GPU keeps a port, and a lone GPU both halves of its own.
    elif len(selected) < min(len(network.rails), max(network.gpu_count, 2)):
        unused = [rail.port for rail in network.rails if rail.port not in selected]
        text = f"uses {len(selected)} of {len(network.rails)} fabric ports, and leaves out {_names(unused)}"
        yield _finding(Status.WARN, text, remedy)
    yield from _prefix_matches(selector, network)


def _prefix_matches(selector: Selector, network: NcclNetwork) -> Iterator[Finding]:
    """Report a device's full name that is also a prefix of another's, as mlx5_1 is of mlx5_10."""
    written = {entry.partition(":")[0] for entry in selector.entries}
    devices = {port.device for port in network.ports}
    for entry in selector.entries:
        extra = [p for p in _matching(selector, entry, network.ports) if p.is_active and p.device not in written]
        if extra and entry.partition(":")[0] in devices:
            exact = ("^=" if selector.excludes else "=") + ",".join(selector.entries)
            yield _finding(
                Status.WARN,
                f"matches by prefix, so {entry} also {'excludes' if selector.excludes else 'selects'} {_names(extra)}",
                f"Ask for exact names: NCCL_IB_HCA={exact}",
            )


def _gid_index(value: str, variables: Variables, network: NcclNetwork) -> Iterator[Finding]:
    if not value.isdecimal() or len(value) > 4 or "1" in _values(variables, "NCCL_IB_GID_AUTO"):
        return
    selected = [port for hcas in _values(variables, "NCCL_IB_HCA") or [""] for port in _selected(hcas, network)]
    roce = [rail for rail in network.rails if rail.port in selected and kind_of(rail.port).uses_gid_index]
    if not roce or _uses_sockets(variables):
        return
    remedy = "Leave NCCL_IB_GID_INDEX unset: NCCL 2.21 and later find the RoCE v2 entry on each host."
    index = int(value)
    wrong = next((rail for rail in roce if rail.gid_index not in (None, index)), None)
    if wrong is None and index != network.gid_index:
        yield _finding(Status.WARN, "pins an index that can drift on one node after a reboot", remedy)
    elif wrong:
        is_empty = index < _LISTED_GIDS and all(gid.index != index for gid in wrong.port.gids)
        text = f"pins {'an empty' if is_empty else 'the wrong'} entry of {wrong.device}"
        text += f", whose RoCE v2 address is at index {wrong.gid_index}"
        yield _finding(Status.FAIL if is_empty else Status.WARN, text, remedy)


def _socket_interfaces(value: str, variables: Variables, network: NcclNetwork) -> Iterator[Finding]:
    named = [interface for interface in network.interfaces if Selector.of(value).selects(interface.name)]
    return _require_usable(named, network)


def _named_interfaces(value: str, variables: Variables, network: NcclNetwork) -> Iterator[Finding]:
    """These take exact names. Open MPI also selects subnets, and UCX RDMA ports, `all` and exclusions."""
    names = value.split(",")
    if "/" in value or value == "all" or value.startswith("^"):
        return
    if not any(f"{port.device}:{port.number}" in names for port in network.ports if port.is_active):
        yield from _require_usable([interface for interface in network.interfaces if interface.name in names], network)


def _require_usable(named: Sequence[Interface], network: NcclNetwork) -> Iterator[Finding]:
    if any(interface.is_up and (interface.addresses or interface.name == "lo") for interface in named):
        return
    usable = [i for i in network.interfaces if i.is_up and i.addresses and (i.pci_address or i.has_default_route)]
    choices = ", ".join(f"{i.name} (management)" if i.has_default_route else i.name for i in usable)
    remedy = f"Name an interface that is up and has an address{f': {choices}' if choices else ''}. {_SEE_NCCL_ENV}"
    if up := [interface for interface in named if interface.is_up]:
        yield _finding(Status.WARN, "names an interface that has no address", remedy, up[0].name)
    elif named:
        yield _finding(Status.FAIL, "names an interface that is down", remedy, named[0].name)
    else:
        yield _finding(Status.FAIL, "names no interface or active port of this host", remedy)


def _traffic_class(value: str, variables: Variables, network: NcclNetwork) -> Iterator[Finding]:
    expected = network.traffic_class
    if expected is not None and value != str(expected) and any(rail.port.is_roce for rail in network.rails):
        yield _finding(Status.WARN, f"is not the fabric's traffic class, {expected}", f"Set NCCL_IB_TC={expected}.")


def _rdma_off(value: str, variables: Variables, network: NcclNetwork) -> Iterator[Finding]:
    # NCCL_IB_DISABLE turns off only NCCL's own transport, which a plugin replaces.
    if network.plugin and value.lower() == "socket":
        text = f"keeps NCCL on plain TCP, though the host has {PLUGINS[network.plugin].title}"
        yield _finding(Status.WARN, text, "Leave it unset.")
    elif network.rails and network.plugin != "efa" and value.lower() in ("1", "socket"):
        yield _finding(Status.WARN, "keeps NCCL on TCP, though the host has RDMA ports up", "Leave it unset.")


def _uses_sockets(variables: Variables) -> bool:
    return _values(variables, "NCCL_IB_DISABLE") == ["1"] or _values(variables, "NCCL_NET") == ["Socket"]


def _values(variables: Variables, name: str) -> list[str]:
    return [assignment.value for assignment in variables.get(name, ()) if assignment.value]


def _selected(hcas: str, network: NcclNetwork) -> list[RdmaPort]:
    selector = Selector.of(hcas)
    return [port for port in network.ports if port.is_active and selector.selects(port.device, port.number)]


def _matching(selector: Selector, entry: str, ports: Sequence[RdmaPort]) -> list[RdmaPort]:
    return [port for port in ports if selector.matches(entry, port.device, port.number)]


def _names(ports: Sequence[RdmaPort]) -> str:
    return ", ".join(port.name for port in ports)


RULES: dict[str, Callable[[str, Variables, NcclNetwork], Iterator[Finding]]] = {
    "NCCL_IB_HCA": _hcas,
    "NCCL_IB_GID_INDEX": _gid_index,
    "NCCL_IB_TC": _traffic_class,
    "NCCL_IB_DISABLE": _rdma_off,
    "NCCL_NET": _rdma_off,
    "MGMT_IFNAME": _named_interfaces,
    "NCCL_SOCKET_IFNAME": _socket_interfaces,
    "GLOO_SOCKET_IFNAME": _named_interfaces,
    "TP_SOCKET_IFNAME": _named_interfaces,
    "UCX_NET_DEVICES": _named_interfaces,
    "OMPI_MCA_btl_tcp_if_include": _named_interfaces,
    "OMPI_MCA_oob_tcp_if_include": _named_interfaces,
}
