"""The host settings that RDMA jobs need."""

from __future__ import annotations

import re
from collections import Counter

from seatrial.checks import Expect, Expected, Findings, Key, Trait
from seatrial.core.errors import NotApplicable
from seatrial.core.majority import majority
from seatrial.core.model import Status
from seatrial.fixtures.host.environment import require_rdma_nodes
from seatrial.fixtures.host.rails import Rail
from seatrial.parsers.environment import Environment
from seatrial.parsers.identity import Identity
from seatrial.parsers.sysfs.pci import PciDevice
from seatrial.parsers.sysfs.rdma import LAST_GID_READ, RdmaPort

SUBJECT = "rdma"
GPUDIRECT = Key("rdma.gpudirect", bool, "Whether GPUDirect RDMA must be possible; false where the hardware lacks it.")
PKEYS = Key("rdma.pkeys", list[str], "The partitions that each InfiniBand rail must be in, as 0xffff.")
MEMLOCK = Key("rdma.memlock_mib", int, "How much memory a login must be able to lock. Default: 1024.")
_DATA_CENTRE_CLASS = 0x0302
_FIRST_DMA_BUF_KERNEL = [5, 12]
_LIMITED_DEFAULT = "0x7fff"
_JOIN = "Add the port's GUID to the partition, in the subnet manager's partitions.conf or in UFM."
_JOIN_GUEST = (
    "Whoever runs the fabric sets a guest's partition. Check that the machines were created together (on Azure, in "
    "one scale set), and reboot this one."
)


def test_gpudirect(
    rails: list[Rail],
    bus_gpus: list[PciDevice],
    gpu_modules: dict[str, dict[str, str]],
    identity: Identity,
    expect: Expect,
    findings: Findings,
) -> None:
    """Adapters can reach GPU memory: by a peermem module, or by DMA-BUF with the open driver on Linux 5.12 or later."""
    wanted = expect(GPUDIRECT)
    if not (wanted.value if wanted else any(gpu.class_code == _DATA_CENTRE_CLASS for gpu in bus_gpus)):
        raise NotApplicable("the host's GPUs have no GPUDirect RDMA")
    if "nvidia" not in gpu_modules:
        raise NotApplicable("the NVIDIA driver is not loaded")
    is_open = "P" not in gpu_modules["nvidia"].get("taint", "")
    is_recent = [int(number) for number in re.findall(r"\d{1,9}", identity.kernel)[:2]] >= _FIRST_DMA_BUF_KERNEL
    is_efa = rails[0].port.is_efa
    module = "efa_nv_peermem" if is_efa else "nvidia-peermem"
    has_module = gpu_modules.keys() & ({"efa_nv_peermem"} if is_efa else {"nvidia_peermem", "nv_peer_mem"})
    if not (has_module or (is_open and is_recent)):
        findings.add(
            Status.FAIL if wanted else Status.WARN,
            module,
            f"GPUDirect RDMA is off: {module} is not loaded, and DMA-BUF is not available",
            evidence=f"{'open' if is_open else 'proprietary'} driver, kernel {identity.kernel}",
            basis=wanted.basis if wanted else None,
            remedy=f"Run `modprobe {module}`, and have it loaded at boot. Until then, NCCL is slower.",
            fix=None if is_efa else "nvidia-peermem",
        )


def test_gids(rails: list[Rail], roce_addresses_read: bool, findings: Findings) -> None:
    """Each RoCE rail that has an address has a RoCE v2 GID for it."""
    addressed = [rail for rail in rails if rail.address and not rail.port.is_infiniband]
    if not addressed:
        raise NotApplicable("no RoCE rail has an address")
    for rail in (rail for rail in addressed if rail.gid_index is None):
        table = "\n".join(f"{gid.index}: {gid.value} {gid.type}" for gid in rail.port.gids)
        if any(gid.index == LAST_GID_READ for gid in rail.port.gids):
            findings.unknown(rail, f"The GID of {rail.device} is not among the first {LAST_GID_READ + 1}")
        else:
            remedy = "Bring the interface down and up. If there is still no GID, check ROCE_EN in `mlxconfig`."
            message = f"{rail.device} has no RoCE v2 GID for its address"
            findings.fail(rail, message, evidence=f"{rail.address}\n{table}", remedy=remedy)


def test_pkeys(
    rails: list[Rail], partitions: Trait[dict[str, tuple[str, ...]]], expect: Expect, findings: Findings
) -> None:
    """Each InfiniBand rail is in the partitions of the inventory, or of the same port on peers.

    A guest's rail that is only a limited member of the default partition has joined none, and reaches no other guest.
    """
    ports = [rail.port for rail in rails if rail.port.is_infiniband and rail.port.pkeys]
    if not ports:
        raise NotApplicable("no InfiniBand rail reports its partitions")
    for port in ports:
        configured = expect(PKEYS)
        expected = configured or partitions.majority(port.place)
        if port.is_virtual and not configured and port.pkeys == (_LIMITED_DEFAULT,):
            message = f"{port.name} has joined no partition"
            findings.fail(port, message, evidence=f"pkeys: {_LIMITED_DEFAULT}", remedy=_JOIN_GUEST)
        elif expected and (missing := [key for key in expected.value if key.lower() not in port.pkeys]):
            findings.add(
                Status.FAIL if configured else Status.WARN,
                port,
                f"{port.name} is not in partition {', '.join(missing)}",
                evidence="pkeys: " + " ".join(port.pkeys),
                basis=expected.basis,
                remedy=_JOIN_GUEST if port.is_virtual else _JOIN,
            )


def test_memlock(
    rails: list[Rail], memlock_bytes: float, environment: Environment | None, expect: Expect, findings: Findings
) -> None:
    """A login may lock enough memory to register RDMA buffers."""
    require_rdma_nodes(environment)
    minimum, mib = expect.or_default(MEMLOCK, 1024), memlock_bytes / 2**20
    if mib < minimum.value:
        findings.warn(
            "memlock",
            f"Expected a memlock limit of {minimum.value} MiB or more, but found {mib:g} MiB",
            evidence=f"ulimit -l: {memlock_bytes / 1024:.0f}",
            basis=minimum.basis,
            remedy="Put `* - memlock unlimited` in /etc/security/limits.d, and LimitMEMLOCK=infinity in the unit "
            "that starts jobs. Otherwise ibv_reg_mr fails.",
        )


def test_gpu_affinity(
    bus_gpus: list[PciDevice], rails: list[Rail], network_ports: list[RdmaPort], findings: Findings
) -> None:
    """Where a host has a rail for every GPU, each GPU has an RDMA port on the same NUMA node."""
    gpus = [gpu for gpu in bus_gpus if gpu.numa_node is not None]
    if len(gpus) < 2 or len(rails) < len(gpus) or any(rail.numa_node is None for rail in rails):
        raise NotApplicable("the host does not have a rail for each of several GPUs, or does not show NUMA nodes")
    # Ports that are down count here, since rdma.port_state reports them.
    served = {port.numa_node for port in network_ports if port.link_layer == rails[0].port.link_layer}
    for node, count in Counter(gpu.numa_node for gpu in gpus if gpu.numa_node not in served).items():
        findings.warn(
            f"NUMA node {node}",
            f"NUMA node {node} has {count} of the GPUs, but no RDMA port",
            evidence="\n".join(f"{rail.device}: node {rail.numa_node}" for rail in rails),
            remedy="See `nvidia-smi topo -m`, and move the adapters to the slots that the server's manual gives.",
        )


def test_roce_qos(rails: list[Rail], roce_settings: Trait[dict[tuple[str, str], str]], findings: Findings) -> None:
    """PFC, trust and ECN settings match across the host's RoCE rails, and across peers."""
    ports, compared = {rail.port.place: rail.port for rail in rails}, False
    for (place, name), value in roce_settings.value.items():
        expected = roce_settings.majority((place, name))
        local = majority(other for (_, setting), other in roce_settings.value.items() if setting == name)
        if local and not expected:
            expected = Expected(local.value, f"{local.count} of the host's {local.total} rails")
        compared = compared or expected is not None
        if expected and value != expected.value:
            findings.warn(
                ports[place],
                f"Expected {name} {expected.value}, but found {value} on {ports[place].interface}",
                basis=expected.basis,
                remedy="Apply the fabric's QoS settings to it (`mlnx_qos`, or `dcb`), and have them applied at boot.",
            )
    if not compared:
        raise NotApplicable("there is no peer or other rail to compare with")
