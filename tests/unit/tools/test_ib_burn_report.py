"""The verdict on a burn, from folders that are written here to the tools' formats."""

import json
import shutil

import pytest

from seatrial.core.structs import replace
from seatrial.suites.rules.infiniband.burn import Coverage
from tests.helpers.infiniband import PLAN, SAMPLES, fabric, verdict

SUMMARY = "## Summary: 8 nodes checked, 0 bad nodes found\n##  164 ports checked, {} ports have errors\n"
TRUNK = ("spine01", 1)


def traffic(words_at):
    rows = (
        f'Data Counters for {a.guid} "{a.name}"\n   GUID {a.guid} port {a.number}: '
        f"[PortXmitData == {words_at(b)} (1GB)] [PortRcvData == {words_at(a)} (1GB)]\n"
        for a, b in PLAN.links
        if a.kind == "switch"
    )
    return "".join(rows) + SUMMARY.format(0)


def words(gbit_s, trunk=None):
    """By the port that receives."""

    def at(port):
        return trunk if trunk is not None and (port.name, port.number) == TRUNK else 1000 + int(gbit_s * 300e9 / 32)

    return traffic(at)


def listing(without=()):
    return "".join(
        f'{a.guid} "{a.name}" {a.lid} {a.number}[  ] ==( 4X 53.125 Gbps Active/  LinkUp)==> '
        f'{b.guid} {b.lid} {b.number}[  ] "{b.name}" ( )\n'
        for a, b in PLAN.links
        if without not in ((a.name, a.number), (b.name, b.number))
    )


def client(number, gbit_s=196):
    lines = (" #bytes #iterations BW peak[Gb/sec] BW average[Gb/sec] MsgRate[Mpps]", f" 1048576 9 0.00 {gbit_s} 0.02")
    return "".join(f"{number}| {line}\n" for line in (*lines, "seatrial: exit 0"))


HEALTHY = {
    "traffic-before.txt": words(0),
    "traffic-after.txt": words(196),
    "errors-before.txt": SUMMARY.format(0),
    "errors-after.txt": SUMMARY.format(0),
    "links-after.txt": listing(),
    "node01.servers.log": "0| seatrial: listening\n1| seatrial: listening\n",
    "node02.servers.log": "2| seatrial: listening\n3| seatrial: listening\n",
    "node01.clients.log": client(0) + client(1),
    "node02.clients.log": client(2) + client(3),
}
ERRORS = 'Errors for 0xfc6a1c0300000060 "spine01"\n GUID 0xfc6a1c0300000060 port 1: [PortRcvErrors == 70]\n'
AT_THE_FLOOR = 1000 + int(90 * 300e9 / 32)
CASES = {
    "healthy": ({}, 0, []),
    "just at the floor": ({"traffic-after.txt": words(196, AT_THE_FLOOR + 99)}, 0, []),
    "just below it": (
        {"traffic-after.txt": words(196, AT_THE_FLOOR - 10**10)},
        1,
        ["at least 90 Gb/s from leaf01 port 3 to spine01 port 1, but found 89"],
    ),
    "nothing moved": ({"traffic-after.txt": words(0)}, 1, ["16 directed links did not carry their traffic"]),
    "cleared": ({"traffic-after.txt": words(196, 5)}, 3, ["1 directed link could not be measured"]),
    "full": ({"traffic-after.txt": words(196, 2**32 - 1)}, 3, ["1 directed link could not be measured"]),
    "no data counters": ({"traffic-before.txt": ""}, 3, ["16 directed links could not be measured"]),
    "no error counters": ({"errors-before.txt": ""}, 3, ["error counters could not be read"]),
    "error counters cut off": ({"errors-after.txt": ERRORS}, 3, ["error counters could not be read"]),
    "no listing": ({"links-after.txt": "denied"}, 3, ["links could not be read"]),
    "errors": ({"errors-after.txt": ERRORS + SUMMARY.format(1)}, 1, ["growing at spine01 port 1: PortRcvErrors by 70"]),
    "old errors": (dict.fromkeys(("errors-before.txt", "errors-after.txt"), ERRORS + SUMMARY.format(1)), 0, []),
    "a link died": (
        {"links-after.txt": listing(TRUNK), "traffic-after.txt": words(196, 2000)},
        1,
        ["leaf01 port 3 <-> spine01 port 1 is down", "1 directed link did not carry"],
    ),
    "a flow at its floor": ({"node02.clients.log": client(2, 90) + client(3)}, 0, []),
    "a slow flow": ({"node02.clients.log": client(2, 89) + client(3)}, 1, ["node02 mlx5_0 -> node02 mlx5_1: too slow"]),
    "a lost host": (
        {"node02.clients.log": "node02 dropped the connection half way"},
        3,
        ["the client on node02 gave no result, and likewise 1 other flow"],
    ),
    "a result and then a crash": (
        {"node02.clients.log": client(2).replace("exit 0", "exit 139") + client(3)},
        3,
        ["gave no result"],
    ),
    "a port in use": (
        {"node01.servers.log": "0| Couldn't listen to port 18601\n0| seatrial: exit 1\n1| seatrial: listening\n"},
        3,
        ["perftest could not start"],
    ),
    "not finished": ({"links-after.txt": None, "traffic-after.txt": None}, 3, ["stage 1 of 1 did not complete"]),
}


def write_burn(tmp_path, changes):
    shutil.copy(SAMPLES / "burn-plan-1.json", tmp_path / "plan.json")
    (tmp_path / "stage1").mkdir(exist_ok=True)
    for file, text in (HEALTHY | changes).items():
        if text is not None:
            (tmp_path / "stage1" / file).write_text(text)


@pytest.mark.parametrize("name", CASES)
def test_a_burns_verdict(name, tmp_path):
    changes, code, expected = CASES[name]
    write_burn(tmp_path, changes)
    found = verdict("burn", "--report", tmp_path)
    assert found[0] == code and all(w in message for w, message in zip(expected, found[1], strict=True)), found
    links = json.loads((tmp_path / "coverage.json").read_text())["links"]
    assert sum(link["took_errors"] for link in links) == (2 if name == "errors" else 0)


def test_hosts_that_were_left_out_are_named_by_reason(tmp_path):
    write_burn(tmp_path, {})
    plan = replace(PLAN, left_out={"node03": "busy", "node04": "busy", "node05": "locked"})
    found = [each.finding.message for each in Coverage(plan, tmp_path).findings()]
    assert found == ["node[03-04] did not take part: busy", "node05 did not take part: locked"]


def test_a_flow_with_no_result_quotes_the_end_of_its_log(tmp_path):
    write_burn(tmp_path, {"node02.clients.log": "Welcome\nto node02\n\nKilled\n\nConnection closed\n"})
    [found] = Coverage(PLAN, tmp_path).findings()
    assert found.finding.evidence == "to node02\nKilled\nConnection closed"


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--report", "."], "plan.json: No such file"),
        (["--resume", ".", "--seconds", "5"], "take no planning options"),
        (["--routes", "tables"], "requires --topology"),
        (["--topology", SAMPLES, "--hca", "mlx5_7"], "needs two named HCAs"),
    ],
)
def test_bad_usage_is_refused(arguments, expected):
    done = fabric("burn", *arguments)
    assert done.exit_code == 2 and expected in done.output
