"""Rails are measured at once, and blamed only for what they do alone."""

from types import SimpleNamespace

import pytest

from seatrial.checks.trial_result import Symptom
from seatrial.core.model import Evidence, Status, Trial
from seatrial.load.pairs import rdma
from seatrial.load.pairs.perftest import Side
from seatrial.load.pairs.ports import Port
from seatrial.load.pairs.rounds import Nominal, Pair
from seatrial.load.pairs.together import cards, unshared
from seatrial.suites.rules.perftest import read_trial
from tests.helpers.pairs import LIMIT, names, run_together, verdicts


def test_a_healthy_fleet_has_each_link_measured_once_beside_the_others():
    session = run_together(6, lambda link, busy: 390)
    assert [trial.setup["together"] for trial in session.trials] == [4] * 12
    assert verdicts(session.judged(LIMIT)) == {}


@pytest.mark.parametrize("count", [3, 4, 7])
def test_a_slow_port_is_blamed_for_what_it_measures_alone(count):
    found = run_together(count, lambda link, busy: 390 if "n02 r1" not in link else 200 if busy == 1 else 150)
    found = found.judged(LIMIT)
    assert verdicts(found) == {"n02": ["fail r1"]}
    assert "measured 200" in found["n02"].items[0].message


@pytest.mark.parametrize("count", [2, 3, 8])
@pytest.mark.parametrize("crowded", [200, Symptom.of("The server did not start", severity=Status.UNKNOWN, host="n01")])
def test_hosts_that_all_cannot_run_their_rails_at_once_pass_on_each_alone(count, crowded):
    found = run_together(count, lambda link, busy: 390 if busy == 1 else crowded).judged(LIMIT)
    assert (verdicts(found), list(found)) == ({}, list(dict.fromkeys([*found, *names(count)])))
    assert {m.value for own in found.values() for m in own.measurements} == {390}


@pytest.mark.parametrize("count", [4, 5, 16])
def test_a_host_that_is_slow_only_with_all_rails_busy_draws_a_warning_and_its_partners_none(count):
    found = run_together(count, lambda link, busy: 200 if busy > 1 and link & {"n02 r0", "n02 r1"} else 390)
    found = found.judged(LIMIT)
    assert verdicts(found) == {"n02": ["warn all rails"]}
    assert "measured 200 Gb/s on r0, r1 while its other rails were busy" in found["n02"].items[0].message
    partners = found["n02"].items[0].message.partition("against ")[2].partition(";")[0]
    assert partners and "02" not in partners
    assert {m.value for m in found["n02"].measurements if m.name == "all_rails_busy_bandwidth_gbit_s"} == {200}


@pytest.mark.parametrize(
    ("error", "warned"),
    [(" Completion with error at client\n Failed status 12: wr_id 0", ["n01", "n03"]), ("Couldn't connect to a:1", [])],
)
def test_a_transfer_that_fails_only_with_all_rails_busy_is_not_forgotten(error, warned):
    failed = Evidence("", error, 1)
    symptom = read_trial(Trial(("a", "b"), {}, {"0 client": failed, "1 client": failed})).symptoms[0]
    found = run_together(4, lambda link, busy: symptom if busy > 1 and "n01 r2" in link else 390).judged(LIMIT)
    assert verdicts(found) == {host: ["warn all rails"] for host in warned}
    assert all("on rail r2, while their other rails were busy" in found[host].items[0].message for host in warned)


def test_a_path_that_was_congested_once_blames_nobody():
    session = run_together(8, lambda link, busy: 200 if busy > 1 and link == {"n01 r0", "n05 r0"} else 390)
    assert verdicts(session.judged(LIMIT)) == {}
    assert any(trial.setup.get("confirms") for trial in session.trials)


def test_a_run_that_stops_before_a_rail_is_measured_alone_does_not_fail_it():
    session = run_together(3, lambda link, busy: 200 if "n02 r1" in link else 390)
    session.trials = [trial for trial in session.trials if "together" in trial.setup]
    assert verdicts(session.judged(LIMIT)) == {"n02": ["unknown r1"]}


def pair(root_port, address, gpu=None):
    path = ("0000:00", root_port, "switch", address)
    near, far = (Port(host, address, address, rdma=Side(address, gpu=gpu), pci_path=path) for host in "ab")
    return Pair(near, far, Nominal(400, None))


@pytest.mark.parametrize(
    ("pairs", "needs", "cpus", "batches"),
    [
        ([pair("r1", "1a:00.0"), pair("r1", "1a:00.1"), pair("r1", "1b:00.0")], cards, 64, [[0, 2], [1]]),
        ([pair("r1", "1a:00.0"), pair("r1", "1b:00.0"), pair("r2", "2a:00.0")], rdma.pcie_links, 64, [[0, 2], [1]]),
        ([pair("r1", "1a:00.0", "gpu0"), pair("r1", "1b:00.0", "gpu1")], rdma.pcie_links, 64, [[0, 1]]),
        ([pair("r1", "1a:00.0", "gpu0"), pair("r1", "1b:00.0", "gpu0")], rdma.pcie_links, 64, [[0], [1]]),
        ([pair(f"r{n}", f"{n}a:00.0") for n in range(3)], cards, 16, [[0, 1], [2]]),
        ([pair(f"r{n}", f"{n}a:00.0") for n in range(2)], cards, 4, [[0], [1]]),
    ],
)
def test_rails_that_share_a_pcie_link_or_too_few_cpus_take_turns(pairs, needs, cpus, batches):
    view = SimpleNamespace(optional=lambda name: SimpleNamespace(online=range(cpus)))
    planning = SimpleNamespace(fleet=SimpleNamespace(view=lambda host: view))
    assert unshared(planning, 8, needs)(pairs) == batches
