"""Runs ib_write_bw from a GPU's memory through its local adapter and back. This needs no cable or second host."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import Struct

from seatrial.load import Session
from seatrial.load.pairs.perftest import Perftest
from seatrial.load.pairs.ports import Port
from seatrial.load.servers import serve_and_call
from seatrial.load.stress.running import Progress

_SET_UP_SECONDS, _START_SECONDS = 40, 4
#: The message size that the profiles' minimums assume.
_MESSAGE_BYTES = 8 * 2**20


class Loopbacks(Struct, frozen=True):
    #: Each port, with the number of the GPU on its PCIe switch.
    ports: Sequence[tuple[Port, int]]
    seconds_per_port: int

    @property
    def seconds(self) -> float:
        return len(self.ports) * (self.seconds_per_port + _START_SECONDS)


def run(session: Session, host: str, task: Loopbacks, progress: Progress) -> None:
    """Test one port at a time, since two adapters may share a GPU."""
    test = Perftest(seconds=task.seconds_per_port, size=_MESSAGE_BYTES)
    for port, device in task.ports:
        assert port.rdma
        server, client = test.server(port.rdma), test.client(port.rdma, "127.0.0.1")
        outputs = serve_and_call(session, host, server, host, client, test.seconds + _SET_UP_SECONDS)
        session.record([host], {"port": port.name, "device": device, "rate_gbit_s": port.rate_gbit_s}, outputs)
