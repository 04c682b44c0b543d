"""Racks of trays, from stored evidence. The product plans each load; nccl-tests' rates are simulated."""

import json

import pytest

from seatrial.checks import judge
from seatrial.core.model import Evidence, Trial
from seatrial.core.racks import Tray, racks_by_host
from seatrial.load import Planning
from seatrial.run.catalogue import built_in_checks
from seatrial.run.retest import Retest
from tests.helpers import made_up, running
from tests.helpers.hosts import assert_result, fixture_value, judge_host
from tests.helpers.nccl_text import warning
from tests.helpers.needs import samples
from tests.helpers.racks import CHECKS, gpus_of, printed, racks, record, set_gpus, set_imex, slow_gpus, tray_host
from tests.lab.parts.gpu import Gpus
from tests.lab.parts.nvlink import NvlinkServices, imex_status

TRAYS, RACK = "fabric.nvlink_trays", "fabric.nvlink_rack"
FIRST, SECOND = "rack 1820000000001", "rack 1820000000002"
NO_DOMAIN = "00000000-0000-0000-0000-000000000000"


def small(count=1, trays=6):
    return racks(count, trays)


@pytest.fixture
def judged(tmp_path):
    """Every result of a run, by (host, check). The inventory expects as many trays as there are."""

    def run(machines, *arguments, expect=None, **options):
        expect = {"nvlink.trays": sum(name.startswith("r1") for name in machines), **(expect or {})}
        folder = record(tmp_path, machines, *arguments, expect={k: v for k, v in expect.items() if v != ""}, **options)
        checks = [built_in_checks()[name] for name in CHECKS]
        fleet = folder.fleet(folder.manifest(), checks)
        return {(host, check.id): judge(check, fleet.view(host)) for host in fleet.targets for check in checks}

    return run


def complaints(results):
    return {key: r.status for key, r in results.items() if r.status not in ("pass", "skip") and not r.blocked_by}


def replayed(folder, output):
    done = made_up.seatrial("replay", folder.path, "-o", output)
    return running.Outcome(done, output / "records.ndjson")


@pytest.fixture(scope="module")
def delivery(tmp_path_factory):
    """Two racks of 18: a tray that does not answer, a dead IMEX daemon, a tray outside its clique, and a slow GPU."""
    machines, work = racks(), tmp_path_factory.mktemp("delivery")
    set_imex(machines["r1t03"], imex="failed")
    set_gpus(machines["r2t05"], clique=7)
    return replayed(record(work / "run", machines, slow_gpus("r2t11 2"), unreachable=["r1t07"]), work / "out")


def test_in_two_racks_each_fault_is_blamed_on_its_own_tray_or_rack(delivery):
    assert {host: found for host in delivery.health if (found := delivery.complaints(host))} == {
        "r1t01": {"nvlink.rack": "warn"},
        "r1t03": {"nvlink.imex": "fail"},
        "r2t05": {"nvlink.clique": "fail"},
        "r2t11": {TRAYS: "fail"},
    }
    unhealthy = {host: health for host, health in delivery.health.items() if health != "OK"}
    assert unhealthy == {"r1t07": "UNKNOWN", **dict.fromkeys(["r1t03", "r2t05", "r2t11"], "CRITICAL")}
    assert "found 17: tray index 6 is missing" in delivery.said("r1t01", "nvlink.rack")
    (slow,) = delivery.results["r2t11", TRAYS]["findings"]
    assert (slow["component"], slow["serial"]) == ("GPU 2 (0000:4b:00.0)", "1654000029001")


def test_the_report_shows_each_rack(delivery):
    assert running.valid_records(delivery.records_file)
    assert (
        "Racks\n"
        "  1820000000001: 17 trays; clique 32766 on 17; IMEX running on 16, a channel on 17\n"
        "    r1t[01-06,08-18] in slots 1-6, 8-10, 20-27\n"
        "    over NVLink: all_reduce 840, all_gather 660, alltoall 690 GB/s on 16 trays\n"
        "  1820000000002: 18 trays; clique 32766 on 17, clique 7 on 1;"
    ) in delivery.done.stdout


def test_a_healthy_rack_of_18_passes_acceptance_with_no_configuration(judged):
    results = judged(racks(1, platform="gb300"), acceptance=True, expect={"nvlink.trays": ""})
    assert {result.status for result in results.values()} == {"pass", "skip"}
    assert {key: r.status for key, r in results.items() if r.about and r.status == "pass"}.keys() == {
        ("r1t01", "nvlink.rack"),
        ("r1t01", RACK),
    }
    assert [m.details["group_size"] for m in results["r1t01", RACK].measurements] == [18] * 3


@pytest.mark.parametrize(
    ("present", "options", "status", "words"),
    [
        (17, {}, "warn", "tray index 17 is missing"),
        (10, {}, "warn", "from slots 1-10"),
        (17, {"acceptance": True}, "unknown", "found 17"),
        (17, {"expect": {"nvlink.trays": 18}}, "fail", "the inventory"),
        (9, {}, "skip", "only 9 of the 18 trays"),
        (4, {}, "skip", "only 4 of the 18 trays"),
        (4, {"acceptance": True}, "unknown", "set nvlink.trays"),
    ],
)
def test_missing_trays(judged, present, options, status, words):
    results = judged(small(trays=present), **{"expect": {"nvlink.trays": ""}, **options})
    assert_result(results["r1t01", "nvlink.rack"], status, words)


@pytest.mark.parametrize("change", [{"clique": 7}, {"cluster_uuid": "7a1c0de5-0000-4000-8000-000000000999"}])
def test_a_rack_split_in_half_blames_no_tray_and_each_half_is_still_loaded(judged, change):
    machines = small()
    for name in ("r1t04", "r1t05", "r1t06"):
        set_gpus(machines[name], **change)
    results = judged(machines)
    assert complaints(results) == {("r1t01", "nvlink.rack"): "fail"}
    assert_result(results["r1t01", "nvlink.rack"], "fail", "but found 2", "r1t[01-03]:", "r1t[04-06]:")
    assert [results[host, TRAYS].status for host in machines] == ["pass"] * 6


def test_a_rack_that_is_divided_on_purpose_passes(judged):
    machines = small()
    for name in ("r1t05", "r1t06"):
        set_gpus(machines[name], clique=7)
    assert complaints(judged(machines, expect={"nvlink.cliques": 2}, acceptance=True)) == {}


def test_a_tray_that_joined_no_domain_fails_and_stays_in_its_rack(judged):
    machines = small()
    set_gpus(machines["r1t01"], cluster_uuid=NO_DOMAIN, clique=0)
    assert complaints(judged(machines)) == {("r1t01", "nvlink.clique"): "fail"}


def test_if_no_tray_joined_a_domain_the_switch_trays_are_blamed(judged):
    machines = small()
    for machine in machines.values():
        set_gpus(machine, cluster_uuid=NO_DOMAIN, clique=0)
    results = judged(machines)
    assert [key for key, status in complaints(results).items() if status != "unknown"] == [("r1t01", "nvlink.rack")]
    assert_result(results["r1t01", "nvlink.rack"], "fail", "None of the 6 trays", "switch trays")


@pytest.mark.parametrize(
    ("capture", "clique", "slot", "index"), [("gb200-aws-xml-580", 2, 14, 4), ("gb300-xml-580", 32766, 25, 15)]
)
def test_a_real_trays_place_is_read(capture, clique, slot, index):
    xml = (samples("corpus", "nvidia-smi") / f"{capture}.txt").read_text()
    tray = fixture_value("tray", tray_host(small(trays=1)["r1t01"], gpu_query=xml))
    assert tray == Tray("00000001-0000-0000-0000-000000000001", clique, "1820000000001", slot, index)


def test_racks_that_report_one_chassis_serial_are_told_apart_by_domain():
    trays = {f"{domain}{slot}": Tray(domain, 1, "1820", slot, slot) for domain in "ab" for slot in (1, 2)}
    assert [rack.name for rack in racks_by_host(trays).values()] == ["a", "a", "b", "b"]


def test_where_jobs_start_imex_a_stopped_daemon_is_no_fault_and_nothing_passes_over_nvlink(judged):
    machines = small()
    for machine in machines.values():
        set_imex(machine, imex="inactive", imex_enabled=False, imex_channel=False, imex_nodes=[])
    results = judged(machines)
    assert {(check, status) for (_, check), status in complaints(results).items()} == {
        (TRAYS, "unknown"),
        (RACK, "unknown"),
    }
    assert_result(results["r1t02", TRAYS], "unknown", "IMEX is not running in its rack", "Slurm allocation")
    assert_result(results["r1t02", "nvlink.imex_channel"], "skip", "when it starts")


@pytest.mark.parametrize(
    ("change", "check", "words"),
    [
        ({"imex_channel": False}, "nvlink.imex_channel", "5 of 6 trays"),
        ({"imex": "inactive"}, "nvlink.imex", "5 of 6 trays"),
        ({"imex_nodes": ["198.18.0.1", "198.18.0.2"]}, "nvlink.imex", "Only one list has 198.18.0.3"),
    ],
)
def test_a_tray_whose_imex_differs_from_its_racks_fails(judged, change, check, words):
    machines = small()
    set_imex(machines["r1t02"], **change)
    results = judged(machines)
    assert complaints(results) == {("r1t02", check): "fail"}
    assert_result(results["r1t02", check], "fail", words)


@pytest.mark.parametrize(
    ("status", "blamed", "words"),
    [
        ({"odd": [3]}, ("r1t04", "nvlink.imex"), "version mismatch"),
        ({"odd": [3], "state": "D"}, ("r1t04", "nvlink.imex"), "management network"),
        ({"down": [3]}, ("r1t04", "nvlink.imex"), "is UNAVAILABLE"),
        ({"odd": [3, 4, 5], "state": "N"}, ("r1t01", "nvlink.rack"), "between 9 pairs"),
    ],
)
def test_a_daemon_that_is_cut_off_is_reported_once(judged, status, blamed, words):
    machines = small()
    nodes = machines["r1t01"].state(NvlinkServices).imex_nodes
    probes = {name: {"imex_status": imex_status(nodes, n, **status)} for n, name in enumerate(machines)}
    results = judged(machines, probes=probes)
    assert complaints(results) == {blamed: "fail"}
    assert_result(results[blamed], "fail", words)


@pytest.mark.parametrize(
    ("slow", "parts"),
    [
        (["r1t01 0"], {"r1t01": ["GPU 0"]}),
        (["r1t02 1", "r1t05 3"], {"r1t02": ["GPU 1"], "r1t05": ["GPU 3"]}),
        (["r1t03 2", "r1t03 3"], {"r1t03": ["GPU 2", "GPU 3"]}),
        ([f"r1t04 {gpu}" for gpu in range(4)], {"r1t04": ["NVLink"]}),
    ],
)
def test_a_slow_gpu_is_named_and_four_are_their_tray(judged, slow, parts):
    results = judged(small(), slow_gpus(*slow))
    assert complaints(results) == {(host, TRAYS): "fail" for host in parts}
    assert {host: [f.component.partition(" (")[0] for f in results[host, TRAYS].findings] for host in parts} == parts


@pytest.mark.parametrize(
    ("change", "status"), [({"imex": "inactive", "imex_enabled": False}, "warn"), ({"imex_nodes": []}, "pass")]
)
def test_a_tray_that_is_not_set_up_for_imex_does_not_fail(judged, change, status):
    machines = small(trays=4)
    set_imex(machines["r1t02"], **change)
    assert judged(machines)["r1t02", "nvlink.imex"].status == status


def test_a_daemon_whose_command_service_is_off_is_no_fault(judged):
    machines = small(trays=3)
    nodes = machines["r1t01"].state(NvlinkServices).imex_nodes
    status = imex_status(nodes, down=[1]).replace(" D ", " C ")
    assert complaints(judged(machines, probes={name: {"imex_status": status} for name in machines})) == {}


@pytest.mark.parametrize("has_channel", [True, False])
def test_containers_need_a_channel_and_no_daemon_of_their_own(judged, has_channel):
    machines = small(trays=3)
    for machine in machines.values():
        set_imex(machine, imex=None, imex_enabled=False, imex_channel=has_channel, imex_nodes=[])
    probes = {name: {"gpu_access_listing": "container\nend\n"} for name in machines}
    results = judged(machines, probes=probes)
    assert_result(results["r1t02", "nvlink.imex"], "skip", "a container cannot see")
    if has_channel:
        assert (complaints(results), results["r1t02", TRAYS].status) == ({}, "pass")
    else:
        assert_result(results["r1t02", "nvlink.imex_channel"], "warn", "NVIDIA_IMEX_CHANNELS=0")
        assert results["r1t02", TRAYS].status == "unknown"


@pytest.mark.parametrize(("trays", "reason"), [(1, "not_applicable"), (18, "unsupported")])
def test_the_nvlink_of_a_tray_that_runs_alone_is_untested_unless_you_have_no_other(judged, trays, reason):
    assert judged(small(trays=1), expect={"nvlink.trays": trays})["r1t01", TRAYS].reason == reason


def test_a_rack_is_not_accepted_until_all_its_trays_have_run_together(judged):
    results = judged(small(), slow_gpus("r1t03 1"), acceptance=True)
    assert complaints(results) == {("r1t03", TRAYS): "fail", ("r1t01", RACK): "unknown"}
    assert_result(results["r1t01", RACK], "unknown", "5 of its 6 trays")


def test_a_few_trays_do_not_earn_their_rack_acceptance_though_imex_shows_the_rest(judged):
    status = imex_status([f"198.18.0.{number}" for number in range(1, 19)])
    machines = small(trays=3)
    probes = {name: {"imex_status": status} for name in machines}
    results = judged(machines, probes=probes, acceptance=True, expect={"nvlink.trays": 18})
    assert complaints(results) == {("r1t01", RACK): "unknown"}


def test_a_tray_that_lost_a_gpu_does_not_keep_the_others_from_using_all_of_theirs(judged):
    machines, used = small(), set()
    machines["r1t02"].state(Gpus).cards.pop()
    machines["r1t02"].gpus.pop()
    results = judged(machines, lambda step: used.add(step.ranks_per_host) or printed(step))
    assert (used, results["r1t02", TRAYS].blocked_by) == ({4}, "gpu.count")


def whole_rack(operation, **output):
    return lambda step: printed(step, **(output if len(step.hosts) > 2 and step.operation == operation else {}))


@pytest.mark.parametrize(
    ("nccl_tests", "status", "words"),
    [
        (lambda step: printed(step, 0.5), "fail", ["every pair of trays", "profile gb200", "switch trays"]),
        (whole_rack("all_reduce", fraction=0.5), "fail", ["in all_reduce on 6 trays", "which pass in pairs"]),
        (whole_rack("alltoall", fraction=0.5), "warn", ["in alltoall", "unconfirmed"]),
        (whole_rack("all_gather", wrong=3), "fail", ["Expected no wrong values"]),
        (lambda step: printed(step, through=["NET/IB/0/GDRDMA"]), "fail", ["fell back to the network", "nccl.conf"]),
        (lambda step: printed(step, 0.8, nvls=0), "warn", ["without NVLink SHARP", "0 nvls channels"]),
    ],
    ids=["half speed", "slow all_reduce", "slow alltoall", "wrong values", "network", "no NVLS"],
)
def test_what_no_tray_explains_is_the_racks(judged, nccl_tests, status, words):
    results = judged(small(), nccl_tests)
    assert {key: found for key, found in complaints(results).items() if found != "unknown"} == {("r1t01", RACK): status}
    assert_result(results["r1t01", RACK], status, FIRST, *words)


def test_one_tray_that_takes_the_network_is_named_and_no_gpu_of_it(judged):
    results = judged(
        small(), lambda step: printed(step, through=["NET/IB/0" if "r1t04" in step.hosts else "P2P/MNNVL"])
    )
    assert complaints(results) == {("r1t04", TRAYS): "fail"}
    (finding,) = results["r1t04", TRAYS].findings
    assert (finding.component, "reseat" in finding.remedy) == ("NVLink", False)


def test_wrong_values_that_do_not_recur_are_reported_on_their_own_rack(judged):
    wrong = iter([3])
    results = judged(small(2, 4), lambda step: printed(step, wrong=next(wrong, 0) if "r2t01" in step.hosts else 0))
    assert complaints(results) == {("r2t01", RACK): "fail"}
    assert_result(results["r2t01", RACK], "fail", "did not recur")


def hung_without(absent, step):
    hosts = enumerate(member.hostname for member in step.members for _ in member.gpus)
    started = "".join(f"seatrial: rank {rank} is on {host}\n" for rank, host in hosts if host != absent)
    return Evidence(started, returncode=124, cut_off="gave no answer")


def test_a_tray_that_hangs_only_with_its_whole_rack_is_named(judged):
    def nccl_tests(step):
        if len(step.hosts) > 2 and "r1t03" in step.hosts:
            return hung_without("r1t03", step)
        return printed(step)

    results = judged(small(trays=4), nccl_tests)
    assert_result(results["r1t03", TRAYS], "fail", "on the whole rack")
    assert_result(results["r1t01", RACK], "unknown", "Repair r1t03")


def test_a_rack_without_nvls_does_not_taint_another(judged):
    results = judged(small(2, 4), lambda step: printed(step, nvls=0 if step.hosts[0].startswith("r2") else 24))
    assert complaints(results) == {("r2t01", RACK): "warn"}


def test_an_imex_error_from_every_pair_blames_no_hardware(judged):
    text = "MNNVL (cliqueSize 8) is available but not working on this system. Check the IMEX channel configuration."
    results = judged(small(), lambda step: Evidence(warning(text, step.hosts[0]), returncode=3))
    assert set(complaints(results).values()) == {"unknown"}
    assert_result(results["r1t01", RACK], "unknown", "IMEX")
    assert_result(results["r1t02", TRAYS], "unknown", "no pair of trays")


def test_one_slow_rack_of_two_is_named_and_the_other_passes(judged):
    results = judged(small(2), lambda step: printed(step, 0.7 if any(g.startswith("r2") for g in gpus_of(step)) else 1))
    assert [key for key, status in complaints(results).items() if status != "unknown"] == [("r2t01", RACK)]
    assert results["r1t01", RACK].status == "pass"


def test_each_rack_has_its_own_standing_in_a_campaign(tmp_path):
    def day(number, machines, **options):
        run = record(
            tmp_path / f"raw{number}", machines, acceptance=True, expect={"nvlink.trays": 4}, **options, day=number
        )
        return replayed(run, tmp_path / "week" / str(number))

    def states():
        report = made_up.seatrial("report", "--campaign", tmp_path / "week", "--format", "json").stdout
        return {name: s["state"] for name, s in json.loads(report)["hosts"].items() if s["state"] != "accepted"}

    split = small(2, 4)
    for name in ("r1t03", "r1t04", "r2t03", "r2t04"):
        set_gpus(split[name], clique=7)
    day(1, split)
    assert states() == {FIRST: "rejected", SECOND: "rejected"}
    day(2, split | small(1, 4))
    assert states() == {SECOND: "rejected"}
    day(3, small(2, 4), unreachable=["r2t01"])
    assert states().keys() == {"r2t01", SECOND, "rack"}
    day(4, small(2, 4))
    assert states() == {}


def test_a_re_test_loads_only_the_faulty_trays_own_rack(tmp_path):
    machines = small(2, 4)
    run = record(tmp_path / "raw", machines, slow_gpus("r2t03 1"), acceptance=True, expect={"nvlink.trays": 4})
    retest = Retest([replayed(run, tmp_path / "out").folder], None)
    second = [host for host in machines if host.startswith("r2")]
    assert retest.due(list(machines), dict.fromkeys(CHECKS)) == {TRAYS: ["r2t03"], RACK: second}
    check = built_in_checks()[TRAYS]
    planning = Planning(run.fleet(run.manifest(), [check]), list(machines), None)
    assert retest._partners({"r2t03"}, [check], planning) == ["r2t01", "r2t02"]


def test_a_tray_with_no_healthy_partner_left_is_unknown_and_its_rack_is_left_to_the_others():
    hosts = [tray_host(machine) for machine in small(trays=3).values()]
    trials = [Trial(("r1t01",), {"unpaired": "NVLink", "rail": FIRST}, {})]
    assert_result(judge_host(TRAYS, *hosts, trials=trials), "unknown", "No healthy tray was left")
    assert_result(judge_host(RACK, *hosts, trials=trials), "skip", "through another tray")


def test_a_pair_that_is_slow_only_together_is_the_racks_and_its_trays_are_tested(judged):
    results = judged(small(trays=4), lambda step: printed(step, 0.5 if set(step.hosts) == {"r1t01", "r1t03"} else 1))
    assert complaints(results) == {("r1t01", RACK): "fail"}
    assert_result(results["r1t01", RACK], "fail", "which pass with other trays")
    assert len(results["r1t01", RACK].findings) == 1


def test_a_pair_that_is_slow_once_is_cleared(judged):
    fractions = iter([0.5])
    assert complaints(judged(small(trays=4), lambda step: printed(step, next(fractions, 1)))) == {}


def test_a_rack_whose_pairs_are_all_slow_has_that_one_finding(judged):
    results = judged(small(trays=3), lambda step: printed(step, 0.5), acceptance=True)
    assert [finding.severity for finding in results["r1t01", RACK].findings] == ["fail"]


def test_wrong_values_that_were_isolated_to_a_tray_are_not_also_the_racks(judged):
    results = judged(small(trays=4), lambda step: printed(step, wrong=3 if "r1t03" in step.hosts else 0))
    assert complaints(results) == {("r1t03", TRAYS): "fail"}


def test_a_tray_that_is_absent_from_its_whole_rack_once_is_not_blamed(judged):
    is_first = iter([True])

    def nccl_tests(step):
        if len(step.hosts) > 2 and next(is_first, False):
            return hung_without("r1t03", step)
        return printed(step)

    assert judged(small(trays=4), nccl_tests)["r1t03", TRAYS].status == "pass"


def test_only_the_trays_that_ran_without_nvls_are_named(judged):
    results = judged(small(trays=4), lambda step: printed(step, nvls=0 if "r1t01" in step.hosts else 24))
    assert_result(results["r1t01", RACK], "warn", "among r1t[01,03] of")


def test_a_fallback_to_the_network_is_found_behind_channels_that_stay_on_nvlink(judged):
    results = judged(small(trays=3), lambda step: printed(step, through=["P2P/CUMEM", "NET/IB/0"]))
    assert_result(results["r1t01", RACK], "fail", "fell back to the network", "NET/IB/0")


def test_a_pair_that_fell_back_to_the_network_is_not_also_said_to_lack_nvls(judged):
    def nccl_tests(step):
        return printed(step, through=["NET/IB/0"], nvls=0) if "r1t04" in step.hosts else printed(step)

    assert complaints(judged(small(), nccl_tests)) == {("r1t04", TRAYS): "fail"}
