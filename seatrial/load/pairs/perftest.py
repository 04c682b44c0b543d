"""Commands for perftest's `ib_write_bw` and `ib_write_lat`."""

from __future__ import annotations

import shlex

from msgspec import Struct

from seatrial.load.servers import announcing

INSTALL = "Install perftest: `apt install perftest` or `dnf install perftest`."
DEFAULT_PORT = 18515
#: Errors in setting up GPU memory. Match it against errors only: a healthy run mentions CUDA too.
CUDA_ERROR = r"CUDA|libcuda|cu[A-Z]|GPU context|DMA-BUF|init memory|Unsupported memory type"


class Side(Struct, frozen=True):
    """One end of a test."""

    device: str
    port: int = 1
    #: RoCE and EFA only.
    gid_index: int | None = None
    numa_node: int | None = None
    #: The PCI address of the GPU whose memory to use. Only builds with CUDA can.
    gpu: str | None = None
    #: Register that memory through DMA-BUF, where nvidia-peermem is not loaded.
    dmabuf: bool = False
    #: Reach that memory through the adapter's data direct function.
    data_direct: bool = False
    connection: str | None = None
    #: RoCE only.
    traffic_class: int | None = None


class Perftest(Struct, frozen=True):
    """What both ends must agree on. Tests that share a host at one time each need their own `tcp_port`."""

    tool: str = "ib_write_bw"
    seconds: int = 5
    tcp_port: int = DEFAULT_PORT
    size: int = 2**20

    def server(self, side: Side) -> str:
        """POSIX sh that prints `seatrial.load.servers.LISTENING` when the client may start."""
        return _pinning(side) + announcing(f"$pin {shlex.join(self.arguments(side))}", self.tcp_port)

    def client(self, side: Side, server_address: str) -> str:
        return f"{_pinning(side)}$pin {shlex.join([*self.arguments(side), server_address])}"

    def arguments(self, side: Side) -> list[str]:
        words = [self.tool, "-d", side.device, "-i", str(side.port), "-p", str(self.tcp_port), "-F"]
        if side.gid_index is not None:
            words += ["-x", str(side.gid_index)]
        if side.connection:
            words += ["-c", side.connection]
        if side.traffic_class is not None:
            words.append(f"--tclass={side.traffic_class}")
        if self.tool.endswith("_lat"):
            return words
        # One queue pair may not fill 400 Gb/s.
        words += ["--report_gbits", "-s", str(self.size), "-q", "2", "-D", str(self.seconds)]
        if side.gpu:
            words.append(f"--use_cuda_bus_id={side.gpu}")
            if side.dmabuf or side.data_direct:
                words.append("--use_cuda_dmabuf")
            if side.data_direct:
                words.append("--use_data_direct")
        return words


def _pinning(side: Side) -> str:
    """Sets $pin. Memory follows the CPU that first touches it; a cpuset that forbids the node leaves it unpinned."""
    if side.numa_node is None:
        return "pin=\n"
    return (
        f'pin="taskset -c $(cat /sys/devices/system/node/node{side.numa_node}/cpulist 2>/dev/null)"\n'
        "$pin true 2>/dev/null || pin=\n"
    )
