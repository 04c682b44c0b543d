"""Choosing pairs, and isolating faults."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import localisation
from seatrial.checks import Expected, Origin
from seatrial.checks.trial_result import Grade, Symptom
from seatrial.core.model import Status
from seatrial.core.structs import replace
from seatrial.suites.fabric.test_rdma import WRITE_LATENCY
from tests.helpers.pairs import LIMIT, names, read, run_pairs, slow, verdicts


def blamed(count, seen, limit=LIMIT, **options):
    return run_pairs(count, seen, limit=limit, **options).judged(limit)


def once(result, then=390):
    results = itertools.chain([result], itertools.repeat(then))
    return lambda link: next(results)


def test_the_benchmarks_fleet_is_settled_in_five_rounds_with_no_healthy_part_blamed():
    score = localisation.score(localisation.planner, hosts=1024, rails=8, fleets=1)
    assert (score.found, score.wrongly_blamed, score.undecided) == (score.faulty, 0, 0)
    assert score.faulty == 82 and score.most_rounds <= 5


@given(st.integers(4, 12), st.data())
def test_any_one_slow_port_is_named_and_no_host_is_in_two_pairs_at_once(count, data):
    host, rail = data.draw(st.sampled_from(names(count))), data.draw(st.sampled_from(["r0", "r1"]))
    session = run_pairs(count, slow(f"{host} {rail}"))
    assert verdicts(session.judged(LIMIT)) == {host: [f"fail {rail}"]}
    for _, trials in itertools.groupby(session.trials, lambda trial: trial.setup["round"]):
        hosts = [host for pair in {frozenset(trial.hosts) for trial in trials} for host in pair]
        assert len(hosts) == len(set(hosts))


SWITCH = [f"n0{number} r0" for number in range(1, 5)]


@pytest.mark.parametrize(
    ("count", "seen", "hosts", "verdict", "words", "remedy"),
    [
        (
            3,
            slow("n02 r1"),
            ["n02"],
            "fail r1",
            "360 Gb/s, but measured 200 Gb/s on r1, against n[01,03]",
            "Check the port",
        ),
        (6, slow("n02 r0", "n02 r1"), ["n02"], "fail all rails", "on every rail", "what the host's rails share"),
        (16, slow(*SWITCH), names(4), "fail r0", "neighbours n[01-04]: suspect the switch", "Check that switch"),
        (4, slow(*SWITCH), names(4), "fail r0", "every pair tried on rail r0", "the rail's switches"),
        (2, slow("n01 r0"), names(2), "fail r0", "link between n01 r0 and n02 r0; no third host", "both ends"),
        (6, slow("n02 r1", speed=350), ["n02"], "fail r1", "measured 350", "Check the port"),
    ],
    ids=["port", "host", "switch", "rail", "two hosts", "near miss"],
)
def test_the_blame_rests_on(count, seen, hosts, verdict, words, remedy):
    found = blamed(count, seen)
    assert verdicts(found) == {host: [verdict] for host in hosts}
    [finding] = found[hosts[0]].items
    assert words in finding.message and remedy in finding.remedy
    assert finding.basis == "the rate" and "seen" in finding.evidence


def test_two_slow_ports_of_three_are_each_named_with_their_own_measurement():
    found = blamed(6, lambda link: 100 if "n02 r0" in link else 200 if "n02 r2" in link else 390, rails=3)
    assert verdicts(found) == {"n02": ["fail r0", "fail r2"]}
    assert ["measured 100" in finding.message for finding in found["n02"].items] == [True, False]


def test_a_host_with_as_many_ports_as_the_others_lacks_none():
    on_own_rail = ["n01 r1", "n02 r1", *(f"{host} r2" for host in names(6)[2:])]
    assert verdicts(blamed(6, slow(), rails=3, absent=on_own_rail)) == {}


def test_a_good_group_does_not_clear_a_port_that_is_bad_in_pairs():
    session = run_pairs(4, slow("n02 r0"))
    session.record(names(4), {**session.trials[0].setup, "parts": ["r0"] * 4, "like": "groups", "seen": 390}, {})
    assert verdicts(session.judged(LIMIT)) == {"n02": ["fail r0"]}


def test_a_path_between_two_good_ends_is_named_as_that():
    found = blamed(6, lambda link: 200 if link == {"n01 r0", "n04 r0"} else 390)
    assert verdicts(found) == {"n01": ["fail r0"], "n04": ["fail r0"]}
    assert "both ends pass with other hosts" in found["n01"].items[0].message


@pytest.mark.parametrize("count", [2, 3, 8])
def test_one_slow_reading_blames_nobody(count):
    assert verdicts(blamed(count, once(100))) == {}


@pytest.mark.parametrize(("speed", "is_blamed"), [(360, False), (359, True)])
def test_the_floor_itself_passes(speed, is_blamed):
    assert bool(verdicts(blamed(4, slow("n01 r0", speed=speed)))) == is_blamed


@pytest.mark.parametrize(
    ("bound", "speed", "basis"),
    [
        (None, 311, "peers alone: 80% of the peer median"),
        (None, 313, None),
        (Expected(100, "the rate"), 200, "80% of the peer median"),
        (Expected(100, "the inventory", Origin.INVENTORY), 200, None),
    ],
)
def test_peers_tighten_any_floor_but_the_inventorys(bound, speed, basis):
    found = blamed(8, slow("n01 r0", speed=speed), bound=bound)
    assert [finding.basis for own in found.values() for finding in own.items] == ([basis] if basis else [])


@pytest.mark.parametrize(("basis", "found"), [("the inventory", {}), ("the rate", {"n01": ["fail r0"]})])
def test_a_stored_trial_with_no_origin_is_graded_as_it_was(basis, found):
    session = run_pairs(8, slow("n01 r0"), bound=Expected(100, basis))
    for trial in session.trials:
        del trial.setup["origin"]
    assert verdicts(session.judged(LIMIT)) == found


def test_a_lone_pair_is_no_peer_of_itself():
    found = blamed(2, slow("n01 r0", speed=1), rails=1, bound=None)
    assert [(sample.value, sample.floor, sample.peer) for sample in found["n01"].measurements] == [(1, None, "n02")]


def test_latency_has_a_ceiling_and_only_warns():
    limit = replace(WRITE_LATENCY, read=read)
    found = blamed(4, lambda link: 9 if "n03 r0" in link else 2, limit, bound=Expected(5, "the profile"))
    assert verdicts(found) == {"n03": ["warn r0"]}
    assert {(sample.floor, sample.ceiling) for sample in found["n01"].measurements} == {(None, 5)}


def test_a_port_that_peers_have_and_this_one_lacks_fails():
    found = blamed(5, slow(), absent=["n02 r1"])
    assert verdicts(found) == {"n02": ["fail r1"]}
    assert "it is down" in found["n02"].items[0].message


def test_a_port_that_half_the_hosts_have_is_not_expected_of_the_others():
    assert verdicts(blamed(4, slow(), absent=["n01 r1", "n02 r1"])) == {}


def test_a_port_whose_partners_are_all_at_fault_is_unknown_and_not_down():
    def seen(link):
        return [Symptom.of("It broke", host=end[:3]) for end in link if end.endswith("r1")] or 390

    found = blamed(3, seen)
    assert sorted(verdicts(found).values()) == [["fail r1"], ["fail r1"], ["unknown r1"]]


def test_one_slow_reading_leaves_both_ends_unknown_and_names_neither():
    session = run_pairs(2, slow("n01 r0"), rails=1)
    del session.trials[1:]  # The run was stopped before the pair was measured again.
    found = session.judged(LIMIT)
    assert verdicts(found) == {"n01": ["unknown r0"], "n02": ["unknown r0"]}
    assert "far end" not in found["n01"].items[0].message


def test_the_partner_of_a_named_culprit_is_unknown_when_no_other_is_left():
    found = blamed(2, lambda link: Symptom.of("It broke", remedy="Fix it.", host="n02"), rails=1)
    assert [(f.severity, f.message, f.remedy) for f in found["n02"].items] == [("fail", "It broke on r0", "Fix it.")]
    assert verdicts(found)["n01"] == ["unknown r0"]
    assert "at the far end, n02" in found["n01"].items[0].message


def test_an_end_that_is_neither_cleared_nor_confirmed_is_unknown():
    results = iter([350, Symptom.of("It broke", host="n02")])
    [finding] = blamed(2, lambda link: next(results), rails=1)["n01"].items
    assert finding.severity == "unknown" and "no healthy peer was left" in finding.message


def test_a_test_that_cannot_be_made_is_unknown_and_suspects_no_cable():
    found = blamed(2, lambda link: Symptom.of("No server", remedy="Start it.", severity=Status.UNKNOWN), rails=1)
    said = [(f.severity, f.message, f.remedy) for f in found["n01"].items]
    assert said == [("unknown", "No server on the link between n01 r0 and n02 r0", "Start it.")]


def test_a_trial_with_no_measurement_never_passes():
    assert verdicts(blamed(2, lambda link: [], rails=1)) == {"n01": ["unknown r0"], "n02": ["unknown r0"]}


def test_wrong_values_that_do_not_recur_still_fail_both_hosts():
    found = blamed(4, once(Symptom.of("Wrong values", if_transient=Status.FAIL)), rails=1)
    assert verdicts(found) == {"n01": ["fail all rails"], "n03": ["fail all rails"]}
    assert "among n[01,03]; it did not recur" in found["n01"].items[0].message
    assert verdicts(blamed(4, once(Symptom.of("Lost a packet")), rails=1)) == {}


def test_wrong_values_that_follow_one_host_clear_its_partners():
    found = blamed(4, lambda link: Symptom.of("Wrong values", if_transient=Status.FAIL) if "n01 r0" in link else 390)
    assert verdicts(found) == {"n01": ["fail r0"]}


def test_a_note_is_made_once_to_its_host_and_asks_for_no_more_rounds():
    remark = Symptom.of("GPUDirect is off", severity=Status.WARN, grade=Grade.GOOD, host="n01")
    session = run_pairs(2, lambda link: [390, remark])
    assert verdicts(session.judged(LIMIT)) == {"n01": ["warn all rails"]}
    assert len(session.trials) == 2
