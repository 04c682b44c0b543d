"""Hosts and steps for tests of collectives, with no lab."""

from types import SimpleNamespace

from seatrial.core.structs import replace
from seatrial.load.nccl.schedule import CollectiveTest
from seatrial.load.nccl.steps import Node, step_among
from seatrial.load.networks import INFINIBAND, ROCE
from seatrial.load.pairs.perftest import Side
from seatrial.load.pairs.ports import ALL_RAILS, Port
from seatrial.load.pairs.rounds import Measured
from seatrial.load.pairs.ssh import Contact
from seatrial.suites.fabric.test_nccl import BUS_BANDWIDTH
from tests.helpers.pairs import RecordingSession, expect_of, names, read


def node(host, rails=8, rate=400, gpus=8, roce=False, **more):
    ports = {
        f"r{r}": Port(
            host,
            f"mlx5_{r}",
            str(r),
            interface=SimpleNamespace(name=f"eth{r}", mtu=9000),
            address=f"198.19.{r}.{host[-1]}/24",
            rate_gbit_s=rate,
            rdma=Side(f"mlx5_{r}", gid_index=3 if roce else None),
            manager=None if roce else 1,
            gpu_index=r % gpus,
            kind=ROCE if roce else INFINIBAND,
        )
        for r in range(rails)
    }
    contact = Contact([host], f"198.18.0.{host[-1]}", None, "eno1")
    return Node(contact, ports, {n: str(n) for n in range(gpus)}, **{"fills_ports": True, "env": {}, **more})


def step(count=2, rail=ALL_RAILS, expect=None, operation="all_reduce", **options):
    return step_among(
        {host: node(host, **options) for host in names(count)}, operation, rail, expect or expect_of(), BUS_BANDWIDTH
    )


def run_collectives(count, seen, operation="all_reduce", nightly=False, rack_of=None, **load):
    """`seen` gives a step's result from its hosts and its rail."""
    limit = replace(BUS_BANDWIDTH, read=read)
    nodes = {host: node(host, rails=2, rack=rack_of and rack_of(host)) for host in names(count)}
    session = RecordingSession(names(count), load=load)

    def run(_, steps):
        results = (seen({member.host for member in step.members}, step.rail) for step in steps)
        return [Measured({}, s.floor, s.setup("fake") | {"seen": r}) for s, r in zip(steps, results, strict=True)]

    rails = {rail: [own.ports[rail] for own in nodes.values()] for rail in ("r0", "r1")}
    engines = dict.fromkeys(nodes, SimpleNamespace(title="fake", run=run))
    CollectiveTest(operation, rails, nodes, engines, expect_of(load=load, nightly=nightly), limit).plan().run(session)
    return session, session.judged(limit)
