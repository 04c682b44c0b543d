"""The main job: sixteen hosts over real SSH, from the command line to verdicts and reports."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.helpers import running
from tests.lab import Lab, fleet
from tests.lab.machine import all_faults

PLANTED = {"node03": "ecc_errors", "node05": "gsp_timeout", "node09": "small_mtu", "node12": "full_disk"}
DEAD = "node16"
#: Tests of their own drive the loads that need an RDMA device or a GPU.
WITHOUT_HARDWARE = "not (stress. or fabric.) or fabric.ping"


@pytest.fixture(scope="module")
def lab():
    machines = fleet(16, "hgx-h200", rails=2)
    for machine in machines:
        machine.plant(*([PLANTED[machine.name]] if machine.name in PLANTED else []))
    machines[-1].plant("refuses_ssh")
    with Lab(machines) as lab:
        assert running.seatrial("init", lab.work / "site").returncode == 0
        (lab.work / "site/seatrial.yaml").unlink()
        yield lab


def pytest_on(lab, name, *arguments, hosts=None):
    done = running.run(
        *lab.controller,
        *running.PYTEST,
        *lab.reach(hosts),
        *("--sudo", "--output", lab.work / name, "--ndjson", lab.work / f"{name}.ndjson"),
        *arguments,
        cwd=lab.work / "site",
    )
    return running.Outcome(done, lab.work / f"{name}.ndjson")


@pytest.fixture(scope="module")
def accepted(lab):
    reports = ("--junitxml", "out.xml", "--json-report")
    return pytest_on(lab, "accepted", "-m", "acceptance", "-k", WITHOUT_HARDWARE, *reports)


def test_exactly_the_planted_faults_are_reported(lab, accepted):
    expected = {host: dict(all_faults()[PLANTED[host]].caught_by) if host in PLANTED else {} for host in lab.machines}
    assert {host: accepted.complaints(host) for host in lab.machines} == expected
    assert accepted.health == dict.fromkeys(lab.machines, "OK") | dict.fromkeys(PLANTED, "CRITICAL") | {DEAD: "UNKNOWN"}
    assert accepted.results["node10", "fabric.ping"]["status"] == "pass"
    assert accepted.results["node09", "fabric.ping"]["status"] != "pass"
    assert [(r["host"], r["error"]) for r in accepted.of_type("host_error")] == [(DEAD, "connection refused")]
    assert accepted.done.returncode == 1


def test_the_records_junit_and_the_json_report_agree(lab, accepted):
    assert running.valid_records(accepted.records_file)[-1]["complete"]
    statuses = [result["status"] for result in accepted.results.values()]
    suite = ElementTree.parse(lab.work / "site/out.xml").find("testsuite")
    counted = {name: int(suite.get(name)) for name in ("tests", "failures", "errors", "skipped")}
    assert list(counted.values()) == [len(statuses), *map(statuses.count, ("fail", "unknown", "skip"))]
    tests = {test["nodeid"]: test for test in json.loads((lab.work / "site/.report.json").read_text())["tests"]}
    carried = tests["seatrial::gpu.ecc[node03]"]["metadata"]["findings"]
    assert carried == accepted.results["node03", "gpu.ecc"]["findings"]


def test_the_terminal_leads_with_faults_and_gives_a_dead_host_one_line(accepted):
    printed = accepted.done.stdout
    assert printed.index("Expected 0 ECC errors, but found 3 on GPU 1") < printed.index(
        "node[01-02,04,06-08,10-11,13-15]"
    )
    assert printed.count("connection refused") == 1


def test_a_replay_gives_the_same_verdicts_with_no_host_reachable(lab, accepted):
    done = running.seatrial("replay", lab.work / "accepted", "-o", "again")
    assert running.Outcome(done, Path("again/records.ndjson")).verdicts == accepted.verdicts
    assert done.returncode == 1


def test_four_workers_agree_and_collect_each_host_once(lab, accepted):
    def logins():
        return lab.shell("node03", "grep -c Accepted /run/lab/sshd.log").stdout

    before = int(logins())
    shared = pytest_on(lab, "shared", "-m", "host", "-k", "gpu.", "-n", "4", hosts="node[01-03,16]")
    assert int(logins()) == before + 1
    assert len(shared.verdicts) > 40
    assert {key: accepted.verdicts[key] for key in shared.verdicts} == shared.verdicts
    records = running.valid_records(shared.records_file)
    assert records[-1]["complete"]
    assert [record["_type"] for record in records[:2]] == ["diag_header", "run_checks"]
    for record_type, hosts in (("host_expectations", {"node01", "node02", "node03"}), ("host_error", {"node16"})):
        recorded = [record["host"] for record in records if record["_type"] == record_type]
        assert (hosts <= set(recorded), len(recorded)) == (True, len(set(recorded)))
    assert (records[-1]["successful"], records[-1]["failed"]) == (3, 1)


def test_shards_join_into_one_run_whose_peers_span_them(lab, accepted):
    shards = [lab.run("--shard", f"{n}/3", "-k", "net.mtu", hosts="node[07-09]").folder for n in (1, 2, 3)]
    joined = running.Outcome(running.seatrial("replay", *shards, "-o", "joined"), Path("joined/records.ndjson"))
    assert joined.health == {"node07": "OK", "node08": "OK", "node09": "CRITICAL"}
    twice = running.seatrial("replay", shards[0], shards[0])
    assert (twice.returncode, "shards share no host" in twice.stderr) == (2, True)


def test_no_load_starts_unless_it_is_asked_for_by_name(lab):
    outcome = lab.run("-m", "not stress", "-k", "gpu.ecc or fabric.ping", hosts="node[01-02]")
    assert {check for _, check in outcome.results if check.startswith("fabric")} == set()
    assert outcome.health == {"node01": "OK", "node02": "OK"}
