"""RDMA ports, from /sys/class/infiniband."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from msgspec import Struct

from seatrial.core.errors import ParseError
from seatrial.core.model import Part
from seatrial.core.regex import regex
from seatrial.parsers import sysfs
from seatrial.parsers.sysfs.pci import EFA_IDS

_FOLDER = "/sys/class/infiniband"
_GID_INDEXES = ("?", "1?")
LAST_GID_READ = 19
#: The counters that a bad cable increments, and the value at which each saturates. Discards mean congestion instead.
LINK_ERROR_MAXIMA = {
    "symbol_error": 65535,
    "port_rcv_errors": 65535,
    "link_error_recovery": 255,
    "local_link_integrity_errors": 15,
    "excessive_buffer_overrun_errors": 15,
}
LINK_DOWNED, LINK_DOWNED_MAXIMUM = "link_downed", 255
EFA_COUNTERS = (
    *("rx_drops", "rdma_read_wr_err", "rdma_write_wr_err"),
    *("retrans_timeout_events", "unresponsive_remote_events", "impaired_remote_conn_events"),
)
#: Connect-IB's to ConnectX-8's, from the PCI ID list.
VIRTUAL_FUNCTION_IDS = frozenset(
    f"15b3:{id}" for id in ("1004", "1012", "1014", "1016", "1018", "101a", "101c", "101e")
)
#: By `hca_type`, which is MT and the PCI device id in decimal. The names are the PCI ID list's.
_PRODUCTS = {
    f"MT{device_id}": name
    for name, device_ids in {
        "ConnectX-3": (0x1003,),
        "ConnectX-3 Pro": (0x1007,),
        "Connect-IB": (0x1011, 0x1012),
        "ConnectX-4": (0x1013, 0x1014),
        "ConnectX-4 Lx": (0x1015, 0x1016),
        "ConnectX-5": (0x1017, 0x1018),
        "ConnectX-5 Ex": (0x1019, 0x101A),
        "ConnectX-6": (0x101B, 0x101C),
        "ConnectX-6 Dx": (0x101D,),
        "ConnectX-6 Lx": (0x101F,),
        "ConnectX-7": (0x1021,),
        "ConnectX-8": (0x1023,),
        "BlueField-2 integrated ConnectX-6 Dx": (0xA2D6,),
        "BlueField-3 integrated ConnectX-7": (0xA2DC,),
    }.items()
    for device_id in device_ids
}
COMMAND = sysfs.command(
    *sysfs.under(
        f"{_FOLDER}/*",
        ["fw_ver", "board_id", "node_guid", "device/uevent", "device/numa_node", "device/net/*/dev_port"],
    ),
    *sysfs.under(
        f"{_FOLDER}/*", ["hca_type", "sys_image_guid", "device/physfn/vendor", "device/sriov_numvfs", "ports/*/pkeys/?"]
    ),
    *sysfs.under(f"{_FOLDER}/*/ports/*/counters", [*LINK_ERROR_MAXIMA, LINK_DOWNED]),
    *sysfs.under(f"{_FOLDER}/*/ports/*/hw_counters", EFA_COUNTERS),
    *sysfs.under(f"{_FOLDER}/*/ports/*", ["state", "phys_state", "rate", "link_layer", "lid", "sm_lid"]),
    *(
        f"{_FOLDER}/*/ports/*/{folder}/{index}"
        for folder in ("gids", "gid_attrs/types", "gid_attrs/ndevs")
        for index in _GID_INDEXES
    ),
)
_RATE = regex(r"(\d{1,5}(?:\.\d+)?) Gb/sec(?: \((\d{1,2})X)?")


class Gid(Struct, frozen=True):
    index: int
    value: str
    #: "RoCE v2" or "IB/RoCE v1".
    type: str | None
    interface: str | None


@dataclass(frozen=True)
class RdmaPort:
    device: str
    number: int
    #: ACTIVE, INIT, ARMED or DOWN.
    state: str
    #: LinkUp, Polling, Disabled ...
    physical_state: str | None = None
    rate_gbit_s: float | None = None
    #: InfiniBand or Ethernet.
    link_layer: str | None = None
    lid: int | None = None
    sm_lid: int | None = None
    firmware: str | None = None
    board_id: str | None = None
    guid: str | None = None
    pci_address: str | None = None
    numa_node: int | None = None
    interface: str | None = None
    gids: tuple[Gid, ...] = ()
    #: The chip, as MT4129.
    model: str | None = None
    #: The same for all the ports of one PCI device.
    card: str | None = None
    #: The same for all the PCI devices of one adapter: a Spark's, or a Socket Direct card, is two.
    system_guid: str | None = None
    #: The lanes in use.
    width: int | None = None
    #: An SR-IOV virtual function.
    is_virtual: bool = False
    #: A virtual function whose physical function is on this host too, so it is meant for a container or guest.
    is_lent: bool = False
    #: A physical function with virtual functions enabled.
    lends: bool = False
    #: The partitions that it is a member of, as 0xffff.
    pkeys: tuple[str, ...] = ()
    counters: Mapping[str, int] = field(default_factory=dict, hash=False)
    #: The RDMA MTU, which only ibv_devinfo shows.
    active_mtu_bytes: int | None = None
    max_mtu_bytes: int | None = None
    #: Vendor and device, as `15b3:1021`.
    pci_id: str = ""

    @property
    def place(self) -> str:
        """Its PCI location, which identifies the same port on a peer whatever its name."""
        return f"{self.pci_address or self.device}/{self.number}"

    @property
    def product(self) -> str | None:
        return _PRODUCTS.get(self.model or "")

    @property
    def model_name(self) -> str | None:
        """The product, its chip and its board id (PSID), as far as they are known."""
        codes = ", ".join(filter(None, (self.model, self.board_id)))
        return f"{self.product} ({codes})" if self.product else codes or None

    @property
    def is_infiniband(self) -> bool:
        return self.link_layer == "InfiniBand"

    @property
    def is_roce(self) -> bool:
        return self.link_layer == "Ethernet"

    @property
    def is_efa(self) -> bool:
        return self.pci_id.startswith(EFA_IDS)

    @property
    def name(self) -> str:
        return self.device if self.number == 1 else f"{self.device}:{self.number}"

    @property
    def is_active(self) -> bool:
        return self.state == "ACTIVE"

    @property
    def part(self) -> Part:
        quote = f"{self.device} port {self.number}: {self.state}"
        quote += f", {self.physical_state}" if self.physical_state else ""
        quote += f", {self.rate_gbit_s:g} Gb/s" if self.rate_gbit_s else ""
        return Part(self.name, self.device, self.guid, quote)


def parse(text: str) -> list[RdmaPort]:
    ports = []
    for device, files in sysfs.folders(text, _FOLDER).items():
        numbered = sysfs.by_folder(files, "ports")
        if not numbered:
            raise ParseError(f"{device} shows no port")
        ports += [_port(device, files, number, port) for number, port in numbered.items()]
    return ports


def _port(device: str, files: Mapping[str, str], number_text: str, port: Mapping[str, str]) -> RdmaPort:
    number = sysfs.integer(number_text)
    if number is None or not port.get("state"):
        raise ParseError(f"{device} port {number_text} shows no state")
    rate = _RATE.match(port.get("rate", ""))
    numa_node = sysfs.integer(files.get("device/numa_node"))
    gids = _gids(port)
    uevent = sysfs.uevent(files.get("device/uevent"))
    address = uevent.get("PCI_SLOT_NAME")
    pkeys = (value for path, value in port.items() if path.startswith("pkeys/"))
    counts = {name: sysfs.integer(port.get(f"counters/{name}")) for name in (*LINK_ERROR_MAXIMA, LINK_DOWNED)}
    counts |= {name: sysfs.integer(port.get(f"hw_counters/{name}")) for name in EFA_COUNTERS}
    pci_id = uevent.get("PCI_ID", "").lower()
    # A bond's GIDs name the bond, which is the interface that has the address.
    interfaces = [gid.interface for gid in gids if gid.interface] + [
        name
        for name, netdev in sysfs.by_folder(files, "device/net").items()
        if sysfs.integer(netdev.get("dev_port")) == number - 1
    ]
    return RdmaPort(
        device=device,
        number=number,
        state=port["state"].rpartition(" ")[2],
        physical_state=port.get("phys_state", "").partition(": ")[2] or None,
        rate_gbit_s=float(rate[1]) if rate else None,
        link_layer=port.get("link_layer"),
        lid=sysfs.integer(port.get("lid"), 16),
        sm_lid=sysfs.integer(port.get("sm_lid"), 16),
        firmware=files.get("fw_ver") or None,
        board_id=files.get("board_id") or None,
        guid=files.get("node_guid"),
        pci_address=address,
        numa_node=None if numa_node == -1 else numa_node,
        interface=interfaces[0] if interfaces else None,
        gids=gids,
        model=files.get("hca_type") or None,
        card=address.rpartition(".")[0] if address else None,
        system_guid=files.get("sys_image_guid"),
        width=int(rate[2]) if rate and rate[2] else None,
        is_virtual=pci_id in VIRTUAL_FUNCTION_IDS,
        is_lent="device/physfn/vendor" in files,
        lends=bool(sysfs.integer(files.get("device/sriov_numvfs"))),
        # The top bit is full membership; the rest is zero in an empty slot.
        pkeys=tuple(sorted({pkey for pkey in pkeys if (sysfs.integer(pkey, 16) or 0) & 0x7FFF})),
        counters={name: count for name, count in counts.items() if count is not None},
        pci_id=pci_id,
    )


def _gids(port: Mapping[str, str]) -> tuple[Gid, ...]:
    gids = []
    for path, value in port.items():
        index = sysfs.integer(path.removeprefix("gids/")) if path.startswith("gids/") else None
        # An unused entry is all zeros, or the bare link-local prefix.
        if index is not None and value.removeprefix("fe80").strip("0:"):
            attributes = (port.get(f"gid_attrs/{name}/{index}") for name in ("types", "ndevs"))
            gids.append(Gid(index, value, *attributes))
    return tuple(sorted(gids, key=lambda gid: gid.index))
