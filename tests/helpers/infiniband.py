"""Sample InfiniBand fabrics, and helpers for running `seatrial fabric`."""

import json

from click.testing import CliRunner

from seatrial.cli import main
from seatrial.core.model import Evidence
from seatrial.core.structs import replace
from seatrial.load.infiniband import diags
from seatrial.load.infiniband.burn.plan_file import read_plan
from seatrial.load.infiniband.diags import HostPort
from seatrial.parsers.infiniband.topology import Link, Port
from tests.helpers.needs import CHECKOUT, GOLDEN
from tests.lab.ibsim import three_levels, two_levels

LEAF, SPINE = Port("leaf01", 33, "switch", "0x1"), Port("spine01", 2, "switch", "0x2")
HCA = Port("node01 mlx5_0", 1, "hca", "0x3")
HEALTHY_LINK = Link(LEAF, SPINE, "Active", "LinkUp", 4, 53.125)
LISTING = (GOLDEN / "iblinkinfo/lines-healthy.txt").read_text()
CLEAN = (GOLDEN / "ibqueryerrors/clean.txt").read_text()
SAMPLES = CHECKOUT / "tests/formats/infiniband"
PLAN = read_plan(SAMPLES / "burn-plan-1.json")


def messages(findings):
    return [f"{each.finding.severity} {each.finding.message}" for each in findings]


def assert_messages(findings, *expected):
    found = messages(findings)
    assert len(found) == len(expected) and all(w in f for w, f in zip(expected, found, strict=True)), found


def host_ports():
    topology = diags.topology_in(Evidence(LISTING))
    hcas = sorted((port for port in topology.nodes.values() if port.kind == "hca"), key=str)
    return [HostPort(port.host, port.host, port.hca, 1, port.guid) for port in hcas]


def on_a_second_fabric():
    """The same hosts' other ports, and their fabric's listing."""
    others = [replace(each, device="mlx5_9", guid=each.guid.replace("a088", "b088")) for each in host_ports()]
    return others, LISTING.replace("0xa088", "0xb088").replace("0xfc6a", "0xec6a")


def fabric(*arguments):
    return CliRunner().invoke(main, ["fabric", *map(str, arguments)], catch_exceptions=False)


def verdict(*arguments):
    done = fabric(*arguments, "--json")
    return done.exit_code, [finding["message"] for finding in json.loads(done.stdout)["findings"]]


def damaged_tree():
    wiring = two_levels(hosts=8, rails=3, hosts_a_leaf=8, spines=4, parallel=2)
    wiring.unplug("leaf02", 9)
    wiring.rates["leaf03", 10] = "1xHDR"
    # No shortest way between HCAs goes through a switch that has none.
    wiring.join("spine01", "core01")
    return wiring


#: How to build it, its routing engine, and the most stages that it may take.
FABRICS = {
    "two levels": (lambda: two_levels(hosts=16, rails=2, hosts_a_leaf=8, spines=4, parallel=2), "ftree", 3),
    # It has 64 LIDs, of which dump_fts shows 63.
    "three levels": (lambda: three_levels(pods=4, rails=2, radix=4), "ftree", 3),
    "three levels by up/down": (lambda: three_levels(pods=3, rails=2, radix=2), "updn", 3),
    "oversubscribed": (lambda: two_levels(hosts=8, rails=2, hosts_a_leaf=4, spines=2, parallel=1), "ftree", 4),
    "damaged": (damaged_tree, "minhop", 4),
}
