"""For each `expect` key that a contract may state: the check that verifies it, and where its value on a host is."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import Any

from msgspec import Struct

from seatrial.checks import HostView
from seatrial.fixtures.host.network_traits import TOTAL

_Read = Callable[[Any], Iterable[object]]


class Requirement(Struct, frozen=True):
    key: str
    #: For a buyer, with the unit and the direction of a limit.
    title: str
    check: str
    #: A fixture of that check, and how to read from it a value for each part. None stands for one that is not shown.
    fixture: str | None = None
    read: _Read = lambda value: [value]
    #: Or else the check's measurements that are held to the key.
    metrics: tuple[str, ...] = ()

    def found(self, view: HostView) -> list[Any]:
        value = view.optional(self.fixture) if self.fixture else None
        return [] if value is None else [each for each in self.read(value) if each is not None]


def _each(field: str) -> _Read:
    return lambda parts: map(attrgetter(field), parts)


def _entry(name: str) -> _Read:
    return lambda mapping: [mapping[name]]


def _logs(field: str) -> _Read:
    return lambda logs: map(attrgetter(field), logs.values())


def _memory_gib(gpus: Any) -> Iterable[float]:
    return (round(gpu.memory_mib / 1024, 1) for gpu in gpus if gpu.memory_mib)


def _active_links(gpus: Any) -> Iterable[int]:
    return (len(links.active) for links in gpus)


_READ: list[tuple[str, str, str, str, _Read]] = [
    ("gpu.count", "GPUs", "gpu.count", "gpus", lambda gpus: [len(gpus)]),
    ("gpu.name", "GPU model", "gpu.model", "gpus", _each("name")),
    ("gpu.memory_gib", "GPU memory as sold, GiB", "gpu.memory_size", "gpus", _memory_gib),
    ("gpu.remapped_rows", "Remapped rows per GPU, at most", "gpu.wear", "gpus", _each("all_remapped_rows")),
    ("gpu.driver", "GPU driver", "fleet.driver", "driver_versions", dict.values),
    ("gpu.vbios", "VBIOS", "fleet.vbios", "gpus", _each("vbios")),
    ("gpu.gsp", "GSP firmware", "fleet.gsp", "gpus", _each("gsp")),
    ("gpu.cuda", "CUDA toolkit", "fleet.cuda", "cuda_versions", dict.values),
    ("gpu.ecc_mode", "ECC is on", "gpu.ecc_mode", "gpus", _each("ecc_enabled")),
    ("gpu.persistence", "Persistence mode is on", "gpu.persistence", "gpus", _each("persistence")),
    ("gpu.compute_mode", "Compute mode", "gpu.modes", "gpus", _each("compute_mode")),
    ("gpu.mig", "MIG is on", "gpu.modes", "gpus", _each("mig")),
    ("gpu.temperature_c", "GPU temperature at rest, °C, under", "gpu.temperature", "gpus", _each("temperature_c")),
    ("gpu.power_limit_w", "GPU power limit, W, at least", "gpu.power_limit", "gpus", _each("power_limit_w")),
    ("gpu.application_clock_mhz", "GPU clock, MHz, at least", "gpu.clocks", "gpus", _each("application_clock_mhz")),
    ("gpu.pcie_width", "PCIe lanes per GPU", "gpu.pcie_width", "gpus", _each("pcie_width")),
    ("nvlink.links", "Active NVLinks per GPU", "nvlink.state", "gpu_links", _active_links),
    (
        "nvlink.speed_gbyte_s",
        "NVLink speed, GB/s, at least",
        "nvlink.speed",
        "gpu_links",
        lambda gpus: (speed for links in gpus for speed in links.speeds.values()),
    ),
    ("nvlink.switches", "NVSwitch chips", "nvlink.switches", "nvswitch_count", lambda count: [count]),
    ("rdma.count", "RDMA ports", "rdma.count", "port_counts", lambda count: [count]),
    ("rdma.active_ports", "Active RDMA ports", "rdma.port_state", "active_ports", _entry(TOTAL)),
    ("rdma.model", "Adapter model", "rdma.model", "job_ports", _each("model_name")),
    ("rdma.link_layer", "Link layer", "rdma.link_layer", "job_ports", _each("link_layer")),
    ("rdma.rate_gbit_s", "Port rate, Gb/s, at least", "rdma.rate", "rails", _each("port.rate_gbit_s")),
    ("rdma.firmware", "Adapter firmware", "rdma.firmware", "network_ports", _each("firmware")),
    (
        "rdma.transceiver_firmware",
        "Transceiver firmware",
        "rdma.transceiver_firmware",
        "phy_links",
        _each("module_firmware"),
    ),
    ("rdma.ofed", "OFED", "fleet.ofed", "ofed_versions", dict.values),
    ("fabric.mtu", "Fabric MTU", "net.mtu", "fabric_mtus", dict.values),
    ("cpu.model", "CPU model", "cpu.model", "cpus", lambda cpus: [cpus.model]),
    ("cpu.count", "Logical CPUs", "cpu.count", "cpu_setup", _entry("count")),
    ("cpu.numa_nodes", "NUMA nodes", "cpu.numa", "cpu_setup", _entry("nodes")),
    ("cpu.numa_balancing", "NUMA balancing is on", "cpu.numa", "cpu_setup", _entry("balancing")),
    ("cpu.governor", "CPU governor", "cpu.governor", "cpu_setup", _entry("governor")),
    ("memory.size_gib", "Memory, GiB", "memory.size", "memory_total_kb", lambda kb: [round(kb / 2**20, 1)]),
    ("memory.dimms", "DIMMs", "memory.dimms", "dimm_setup", _entry("count")),
    ("memory.speed_mt_s", "DIMM speed, MT/s, at least", "memory.dimms", "dimms", _each("speed_mt_s")),
    ("memory.swap", "Swap is on", "memory.swap", "has_swap", lambda has_swap: [has_swap]),
    ("storage.nvme_count", "NVMe drives", "storage.nvme_count", "nvme_count", lambda count: [count]),
    ("storage.nvme_sizes_gb", "NVMe drives, by size in GB", "storage.nvme_size", "drives_by_size", lambda by: [by]),
    (
        "storage.max_media_errors",
        "Media errors per drive, at most",
        "storage.nvme_health",
        "smart_logs",
        _logs("media_errors"),
    ),
    (
        "storage.max_power_on_hours",
        "Power-on hours per drive, at most",
        "storage.nvme_age",
        "smart_logs",
        _logs("power_on_hours"),
    ),
    ("system.kernel", "Kernel", "fleet.kernel", "kernel_versions", dict.values),
    ("system.os", "Operating system", "fleet.os", "os_versions", dict.values),
    ("system.bios", "BIOS", "fleet.bios", "bios_versions", dict.values),
    ("system.bmc_firmware", "BMC firmware", "system.bmc_firmware", "bmc_versions", dict.values),
]
_BUS = "bus_bandwidth_gbyte_s"
#: With no measurement, the check's verdict is all that shows it.
_MEASURED = [
    ("nvlink.fabric_manager", "Fabric Manager runs", "nvlink.fabric_manager"),
    ("nvlink.trays", "Compute trays per rack", "nvlink.rack", "trays"),
    ("rdma.ports", "Ports that carry jobs", "rdma.port_state"),
    ("rdma.max_raw_ber", "Raw bit error rate, at most", "rdma.ber", "raw_ber"),
    ("rdma.max_ber", "Bit error rate after correction, at most", "rdma.ber", "symbol_ber", "effective_ber"),
    ("fabric.interfaces", "Interfaces that carry jobs", "net.link"),
    ("fabric.speed_mbit_s", "Link speed, Mb/s, at least", "net.link"),
    ("fabric.ib_write_bw_gbit_s", "RDMA write per rail, Gb/s, at least", "fabric.ib_write_bw", "bandwidth_gbit_s"),
    ("fabric.latency_us", "RDMA latency, µs, at most", "fabric.ib_write_lat", "latency_us"),
    ("fabric.tcp_gbit_s", "TCP per rail, Gb/s, at least", "fabric.tcp", "bandwidth_gbit_s"),
    ("fabric.all_reduce_gbyte_s", "all_reduce by group size, GB/s, at least", "fabric.nccl_all_reduce", _BUS),
    ("fabric.rail_all_reduce_gbyte_s", "all_reduce on one rail, GB/s, at least", "fabric.nccl_all_reduce", _BUS),
    ("fabric.all_gather_gbyte_s", "all_gather by group size, GB/s, at least", "fabric.nccl_all_gather", _BUS),
    ("fabric.alltoall_gbyte_s", "alltoall by group size, GB/s, at least", "fabric.nccl_alltoall", _BUS),
    ("stress.bf16_tflops", "Sustained bf16 per GPU, TFLOP/s, at least", "stress.gpu_speed", "bf16_tflops"),
    ("stress.temperature_c", "GPU temperature under load, °C, at most", "stress.gpu_thermal", "peak_temperature_c"),
    ("stress.memory_gbyte_s", "GPU memory bandwidth, GB/s, at least", "stress.memory_bandwidth", "memory_gbyte_s"),
    (
        "stress.host_device_gbyte_s",
        "Host to GPU and back, GB/s, at least",
        "stress.host_bandwidth",
        "host_to_device_gbyte_s",
        "device_to_host_gbyte_s",
    ),
    ("stress.peer_gbyte_s", "GPU to GPU, GB/s, at least", "stress.peer_bandwidth", "peer_gbyte_s"),
    ("stress.nvlink_all_reduce_gbyte_s", "all_reduce in a node, GB/s, at least", "stress.nvlink", "all_reduce_gbyte_s"),
    ("stress.p2p_ib_gbit_s", "GPU to GPU over the network, Gb/s, at least", "stress.p2p_ib", "p2p_ib_gbit_s"),
    ("stress.loopback_gbit_s", "GPU memory to adapter, Gb/s, at least", "stress.loopback", "loopback_gbit_s"),
]
#: A certificate shows any other key with the verdicts of the checks that read it.
REQUIREMENTS = {
    **{row[0]: Requirement(*row) for row in _READ},
    **{key: Requirement(key, title, check, metrics=tuple(metrics)) for key, title, check, *metrics in _MEASURED},
}
