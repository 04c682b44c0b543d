"""Burn plans, compared with ibtracert on fabrics that the real OpenSM has routed."""

import json
import re
import shlex
import subprocess
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pytest

from seatrial.core.errors import ParseError, UsageError
from seatrial.core.structs import replace
from seatrial.load.infiniband.burn.commands import Commands
from seatrial.load.infiniband.burn.config import BurnConfig
from seatrial.load.infiniband.burn.plan import plan_burn
from seatrial.parsers.infiniband import dump_fts
from seatrial.tools.fabric import saved
from tests.helpers import needs
from tests.helpers.infiniband import (
    FABRICS,
    fabric,
)
from tests.lab.ibsim import Simulator, two_levels

HDR = 200


@dataclass
class Routed:
    name: str
    wiring: object
    topology: Path
    tables: Path
    #: By ibtracert, for every pair of HCAs.
    paths: dict

    def plan(self, tmp_path, *arguments):
        done = fabric(
            "burn", "--topology", self.topology, "--routes", self.tables, "--plan", tmp_path / "p", *arguments
        )
        assert done.exit_code == 0, done.output
        return json.loads((tmp_path / "p").read_text())

    def rate(self, port):
        far = self.wiring.ports[port[0]][port[1]]
        return HDR / 4 if port in self.wiring.rates or far in self.wiring.rates else HDR

    def shares(self, stage):
        """What part of each link's rate the stage's flows add up to."""
        shares = Counter()
        for flow in stage:
            for port in self.paths[ends(flow)]:
                shares[port] += flow["gbit_s"] / self.rate(port)
        return shares


def ends(flow):
    return tuple("{host} {hca}".format(**flow[end]) for end in ("src", "dst"))


@pytest.fixture(scope="module")
def routed_as(tmp_path_factory):
    kept = {}

    def route(name):
        if name not in kept:
            build, engine, _ = FABRICS[name]
            folder, wiring = tmp_path_factory.mktemp("routed"), build()
            with Simulator(wiring, engine) as simulator:
                files = (
                    simulator.saved(folder / "topology", "ibnetdiscover"),
                    simulator.saved(folder / "fts", "dump_fts"),
                )
                kept[name] = Routed(name, wiring, *files, simulator.trace_all())
        return kept[name]

    return route


@pytest.mark.parametrize("name", FABRICS)
def test_a_plan_crosses_every_link_that_any_route_uses(routed_as, name, tmp_path):
    routed = routed_as(name)
    plan, used = routed.plan(tmp_path), {port for path in routed.paths.values() for port in path}
    assert plan["version"] == 1 and len(plan["stages"]) <= FABRICS[name][2]
    best = Counter()
    for stage in plan["stages"]:
        senders, receivers = zip(*map(ends, stage), strict=True)
        assert len(set(senders)) == len(set(receivers)) == len(stage)
        best |= routed.shares(stage)
    assert best.keys() == used
    assert min(best.values()) > 0.499 and max(best.values()) < 1.001
    every_port = {port for cable in routed.wiring.cables for port in cable}
    assert {(link["from"]["node"], link["from"]["port"]) for link in plan["unreachable"]} == every_port - used
    assert name != "damaged" or ("core01", 1) in every_port - used


def test_a_plan_keeps_to_its_config_and_its_hosts(routed_as, tmp_path):
    routed, hosts = routed_as("two levels"), [f"node{number:02}" for number in range(1, 13)]
    section = {
        "min_link_throughput": 0.3,
        "max_link_throughput": 40,
        "parallel_stage_size": 10,
        "parallel_stage_time": 9,
    }
    document = {
        "ib_burn": section,
        "ib_hcas": {"mlx5_1": "ibp60s0"},
        "node_info": {"nodes": hosts, "user": "u", "port": 2},
    }
    (tmp_path / "config.json").write_text(json.dumps(document))
    plan = routed.plan(tmp_path, "--config", tmp_path / "config.json", "--script", tmp_path / "ib_burn.sh")
    assert {end for stage in plan["stages"] for flow in stage for end in ends(flow)} == {f"{h} mlx5_1" for h in hosts}
    assert max(map(len, plan["stages"])) == 10 and plan["stage_seconds"] == 9
    assert {round(share, 3) for stage in plan["stages"] for share in routed.shares(stage).values()} == {0.4}
    script = (tmp_path / "ib_burn.sh").read_text()
    assert "on node01 ssh://u@node01:2 " in script and "--rate_limit=80.0" in script and "node[13-16]" in script
    refused = subprocess.run([tmp_path / "ib_burn.sh", "logs"], input="n\n", capture_output=True, text=True)
    assert refused.returncode == 2 and not (tmp_path / "logs").exists()


def test_tables_of_another_time_are_refused(routed_as, tmp_path):
    routed = routed_as("two levels")
    tables = saved.read_routes(routed.tables)
    topology = saved.read_topology(routed.topology)
    one_lost = replace(
        topology, links=tuple(k for k in topology.links if (k.port.name, k.port.number) != ("leaf01", 9))
    )
    with pytest.raises(UsageError, match="out of leaf01 port 9, which does not lead there"):
        plan_burn(one_lost, tables, BurnConfig())
    with pytest.raises(UsageError, match="lack switch"):
        plan_burn(topology, replace(tables, out_ports=dict(list(tables.out_ports.items())[1:])), BurnConfig())
    with pytest.raises(UsageError, match="cut off or damaged"):
        plan_burn(replace(topology, is_complete=False), tables, BurnConfig())
    with pytest.raises(ParseError, match="cut off"):
        dump_fts.parse(routed.tables.read_text()[:-200])


def test_the_real_ib_write_bw_takes_our_options():
    needs.need_programs("ib_write_bw")
    plan = plan_burn(two_levels(2, 1, 2, 0).topology(), None, BurnConfig(0.3, 0.4))
    line = Commands(plan, lambda host: "127.0.0.1").clients(plan.stages[0])["node01"].splitlines()[0]
    words = shlex.split(shlex.split(line)[3].replace("mlx5_0", "no_such_device"))
    said = subprocess.run(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout
    assert "--rate_limit=80.0" in words and re.search("not found|Did not detect devices", said), said
