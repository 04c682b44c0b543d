"""Runs perftest between two hosts, in both directions, for bandwidth and latency."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from seatrial.checks import Expect, Expected, Limit, Origin
from seatrial.core.errors import ParseError
from seatrial.core.model import Evidence
from seatrial.core.regex import regex
from seatrial.core.structs import replace
from seatrial.load import Session
from seatrial.load.networks import EFA
from seatrial.load.pairs.perftest import CUDA_ERROR, Perftest
from seatrial.load.pairs.ports import Port
from seatrial.load.pairs.rounds import Measured, Pair
from seatrial.load.pairs.settings import RAIL_RATE, link_seconds
from seatrial.load.pairs.together import cards, run_links
from seatrial.parsers import perftest

_STARTUP_SECONDS = 40
#: The fastest port that a CPU's PCIe Gen5 x16 link can fill.
_HOST_MEMORY_GBIT_S = 400
_NO_GPU_MEMORY = regex(rf"allocate MR|create IB resources|Data Direct is not supported|{CUDA_ERROR}")
#: perftest polls on one core, whose other thread should be free.
CPUS_PER_RAIL = 2
#: The root complex, and a root port.
_ROOT_PORT_DEPTH = 2


def rail_rate(reported_gbit_s: float | None, expect: Expect) -> Expected[float] | None:
    """What one rail can carry. A profile may lower the reported rate, where PCIe is the limit, but never raise it."""
    rate = expect(RAIL_RATE, hardware=reported_gbit_s)
    if rate and rate.origin is not Origin.INVENTORY and reported_gbit_s and reported_gbit_s < rate.value:
        return Expected(reported_gbit_s, "the hardware's own report", Origin.HARDWARE)
    return rate


def write_floor(pair: Pair, limit: Limit, expect: Expect, *, from_gpu: bool = True) -> Expected[float] | None:
    if limit.key and (stated := expect(limit.key)):
        return stated
    rate, fraction = rail_rate(pair.nominal.rate_gbit_s, expect), limit.fraction_of_line_rate
    if not (rate and fraction):
        return None
    if not from_gpu and rate.value > _HOST_MEMORY_GBIT_S and rate.origin is not Origin.INVENTORY:
        rate = Expected(_HOST_MEMORY_GBIT_S, "the PCIe link to host memory")
    # One report shows that SRD reaches the port's rate.
    only_warns = pair.near.kind is EFA
    basis = f"{fraction:.0%} of {rate.value:g} Gb/s, by {rate.basis}"
    return Expected(fraction * rate.value, basis, only_warns=only_warns)


def pcie_links(pair: Pair) -> list[Hashable]:
    """What a bandwidth test fills: the adapter's link, and its GPU's or the one up to the CPU."""
    ports = (pair.near, pair.far)
    if _is_from_gpu(pair):
        return [*cards(pair), *((port.host, port.rdma and port.rdma.gpu) for port in ports)]
    return [*cards(pair), *((port.host, port.pci_path[:_ROOT_PORT_DEPTH]) for port in ports if port.pci_path)]


def _is_from_gpu(pair: Pair) -> bool:
    return all(port.rdma and port.rdma.gpu for port in (pair.near, pair.far))


def _without_gpus(pair: Pair) -> Pair:
    near, far = (replace(port, rdma=port.rdma and replace(port.rdma, gpu=None)) for port in (pair.near, pair.far))
    return replace(pair, near=near, far=far)


def measure_bandwidth(session: Session, pairs: Sequence[Pair], limit: Limit) -> list[Measured]:
    expect = session.fleet.view(pairs[0].near.host).expect
    test = Perftest(seconds=link_seconds(expect, pairs[0].is_measured_twice))
    pairs = [pair if _is_from_gpu(pair) else _without_gpus(pair) for pair in pairs]
    outputs = _run(session, pairs, test)
    # rdma.gpudirect reports a GPU whose memory cannot be registered; the link can still be measured.
    refused = [
        n for n, pair in enumerate(pairs) if _is_from_gpu(pair) and any(map(_lacks_gpu_memory, outputs[n].values()))
    ]
    if refused:
        pairs = [_without_gpus(pair) if n in refused else pair for n, pair in enumerate(pairs)]
        for n, again in zip(refused, _run(session, [pairs[n] for n in refused], test), strict=True):
            outputs[n] = again
    measured = []
    for pair, of_link in zip(pairs, outputs, strict=True):
        from_gpu = _is_from_gpu(pair)
        setup = {"details": {"memory": "gpu" if from_gpu else "host"}}
        measured.append(Measured(of_link, write_floor(pair, limit, expect, from_gpu=from_gpu), setup))
    return measured


def _lacks_gpu_memory(evidence: Evidence) -> bool:
    try:
        errors = perftest.parse(evidence.stdout).errors
    except ParseError:
        errors = ()
    return bool(evidence.returncode and _NO_GPU_MEMORY.search("\n".join((*errors, evidence.stderr))))


def measure_latency(session: Session, pairs: Sequence[Pair], limit: Limit) -> list[Measured]:
    ceiling = session.fleet.view(pairs[0].near.host).expect(limit.key) if limit.key else None
    return [Measured(of_link, ceiling) for of_link in _run(session, pairs, Perftest("ib_write_lat"))]


def _run(session: Session, pairs: Sequence[Pair], test: Perftest) -> list[dict[str, Evidence]]:
    def server(port: Port, tcp_port: int) -> str:
        assert port.rdma
        return replace(test, tcp_port=tcp_port).server(port.rdma)

    def client(sender: Port, receiver: Port, tcp_port: int) -> str:
        assert sender.rdma
        address = (
            receiver.ip if receiver.carries_handshake else session.fleet.view(receiver.host).get("contact").address
        )
        return replace(test, tcp_port=tcp_port).client(sender.rdma, address)

    return run_links(session, pairs, server, client, test.tcp_port, test.seconds + _STARTUP_SECONDS)
