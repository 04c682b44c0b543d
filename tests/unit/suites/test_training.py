"""fabric.training: the real schedule and rules, on simulated results of each rank."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial.core.errors import ParseError
from seatrial.core.gpu import Gpu
from seatrial.core.model import Evidence
from seatrial.core.structs import replace
from seatrial.fixtures.fabric.training import SLOWDOWNS
from seatrial.load.stress.devices import Device
from seatrial.load.stress.launch import Launcher
from seatrial.load.training import schedule
from seatrial.parsers import training
from tests.helpers.collectives import node
from tests.helpers.damage import assert_no_internal_error, fewer, with_damage
from tests.helpers.hosts import Host, assert_result, judge_hosts
from tests.helpers.pairs import RecordingSession, names

STEPS = 6


class Cluster:
    """Each fault is a function of the host, the GPU, the round and the group. An error spreads through all_reduce."""

    def __init__(self, hosts=4, gpus=2, networked=True, **faults):
        self.hosts, self.gpus, self.networked, self.faults = names(hosts), gpus, networked, faults

    def fault(self, name, *where):
        return self.faults.get(name, lambda *_: None)(*where)

    def output(self, host, number, group):
        places = [(member, gpu) for member in group for gpu in range(self.gpus)]
        failures = {place: failure for place in places if (failure := self.fault("failure", *place, number, group))}
        if failures:
            own = [{"gpu": gpu, **failure} for (member, gpu), failure in failures.items() if member == host]
            return own or [{"gpu": 0, "phase": "communication", "hung": True}]
        flips = {place: flip for place in places if (flip := self.fault("flip", *place, number, group))}
        return [self.rank(host, gpu, number, group, flips) for gpu in range(self.gpus)]

    def rank(self, host, gpu, number, group, flips):
        """A flip happens at the third step. Its value tells one wrong result from another."""
        spread = str(sorted(flips.values())) if flips else ""
        compute = self.fault("compute", host, gpu, number, group) or 0.02
        return {
            "gpu": gpu,
            "platform": self.fault("platform", host) or "H100, PyTorch 2.9",
            "parameters": 1,
            "losses": [7.0, self.fault("loss") or 0.5],
            "gradients": ["0", "1", f"2{flips.get((host, gpu), '')}", *[f"3{spread}"] * (STEPS - 3)],
            "weights": ["0", "1", *[f"2{spread}"] * (STEPS - 2)],
            "wrong_sum": 2 if flips else self.fault("wrong_sum", host, gpu, number, group),
            "compute": compute,
            "fastest_compute": compute,
            "wait": 0.0,
            "communication": self.fault("communication", number, group) or 0.005,
        }

    def run(self, monkeypatch):
        def run_task(session, host, task, progress):
            events = self.output(host, task.setup["round"], task.setup["group"])
            printed = "".join(f"{training.MARK}{json.dumps(event)}\n" for event in events)
            assert "SEATRIAL_PAYLOAD" in task.command()
            session.record([host], task.setup, {"load": self.fault("evidence", host) or Evidence(printed)})

        monkeypatch.setattr(schedule, "run_task", run_task)
        session = RecordingSession(self.hosts)
        trainers = dict.fromkeys(self.hosts, schedule.Trainer(Launcher(), [f"GPU-{n}" for n in range(self.gpus)]))
        nodes = {host: node(host, rails=2, gpus=self.gpus) for host in self.hosts}
        fabrics = [nodes] if self.networked and len(nodes) > 1 else []
        schedule.TrainingTest(trainers, fabrics, STEPS, SLOWDOWNS).plan().run(session)
        self.trials = session.trials
        return self.judged(self.trials)

    def judged(self, trials):
        gpus = [Gpu(index=n, pci_address=f"0000:1{n}:00.0", serial=f"165{n}") for n in range(self.gpus)]
        known = {"training_gpus": [Device(f"GPU-{gpu.index}", gpu) for gpu in gpus]}
        hosts = [Host(name=host, given=known) for host in self.hosts]
        return dict(zip(self.hosts, judge_hosts("fabric.training", *hosts, trials=trials), strict=True))

    def groups(self, number):
        return sorted({tuple(t.setup["group"]) for t in self.trials if t.setup["round"] == number})


@pytest.fixture
def run(monkeypatch):
    return lambda *arguments, **options: Cluster(*arguments, **options).run(monkeypatch)


def complaints(results):
    return {host: str(result.status) for host, result in results.items() if result.status != "pass"}


def on(host, gpu=None, value=1, rounds=None):
    """A fault of one host or GPU: in every round, or in some."""
    return lambda h, g, number, group: (
        value if h == host and gpu in (None, g) and number in (rounds or [number]) else None
    )


@pytest.mark.parametrize(("hosts", "gpus"), [(1, 1), (1, 8), (2, 1), (3, 4), (17, 2)])
def test_a_healthy_cluster_passes_in_two_rounds_at_most(monkeypatch, hosts, gpus):
    cluster = Cluster(hosts, gpus)
    results = cluster.run(monkeypatch)
    assert complaints(results) == {}
    assert max(trial.setup["round"] for trial in cluster.trials) == (1 if (hosts, gpus) == (1, 8) else 2)
    assert hosts < 17 or [len(group) for group in cluster.groups(2)] == [5, 6, 6]
    measured = {m.name for m in results["n01"].measurements}
    assert {"step_compute_seconds", "final_loss"} <= measured
    assert ("step_communication_seconds" in measured) == (hosts * gpus > 1)


@pytest.mark.parametrize("rounds", [None, [1]], ids=["always", "once"])
@pytest.mark.parametrize(("hosts", "gpus"), [(1, 3), (3, 1), (4, 8)])
def test_a_corrupting_gpu_is_run_again_and_named_though_its_error_spreads(monkeypatch, hosts, gpus, rounds):
    cluster = Cluster(hosts, gpus, flip=on("n01", gpus - 1, rounds=rounds))
    results = cluster.run(monkeypatch)
    assert complaints(results) == {"n01": "fail"}
    assert [finding.serial for finding in results["n01"].findings] == [f"165{gpus - 1}"]
    assert_result(results["n01"], "fail", "gradients from step 3", f"in {1 if rounds else 2} of its 2 runs")
    assert cluster.groups(2) == [("n01",)]
    assert not any("n01" in group for group in cluster.groups(3))


def test_with_few_connections_the_hosts_of_a_group_still_start_together(monkeypatch):
    waves = []
    monkeypatch.setattr(RecordingSession, "width", 13)
    monkeypatch.setattr(RecordingSession, "together", lambda _, work, items: waves.append(len(list(map(work, items)))))
    assert complaints(Cluster(17, 1).run(monkeypatch)) == {}
    assert waves == [13, 4, 5 + 6, 6]


def test_a_gpu_that_corrupts_only_in_a_group_is_named_and_the_others_train_again(monkeypatch):
    cluster = Cluster(flip=on("n03", 0, rounds=[2]))
    assert complaints(cluster.run(monkeypatch)) == {"n03": "fail"}
    assert cluster.groups(4) == [("n01", "n02", "n04")]


def test_of_two_single_gpu_hosts_the_one_that_disagrees_with_itself_is_named(run):
    results = run(2, 1, flip=lambda host, gpu, number, group: host == "n02" and number)
    assert complaints(results) == {"n01": "unknown", "n02": "fail"}
    assert_result(results["n01"], "unknown", "trains correctly alone")


@pytest.mark.parametrize(
    ("hosts", "gpus", "flip", "unknown", "words"),
    [
        (2, 1, on("n02"), ["n01", "n02"], "no result has a majority"),
        (1, 1, on("n01", rounds=[1]), ["n01"], "no result has a majority"),
        (4, 8, on("n02"), ["n02"], "all its GPUs agree with each other"),
        (3, 4, lambda *where: str(where), names(3), "no result has a majority"),
        (4, 8, lambda host, gpu, number, group: gpu == int(host[-1]), names(4), "so did most of its peers"),
    ],
    ids=["a tie", "alone", "a whole node alike", "never repeatable", "on every node"],
)
def test_different_bits_with_no_sign_of_one_bad_gpu_blame_no_hardware(run, hosts, gpus, flip, unknown, words):
    results = run(hosts, gpus, flip=flip)
    assert complaints(results) == dict.fromkeys(unknown, "unknown")
    assert_result(results[unknown[0]], "unknown", words)


def test_hosts_with_other_software_are_compared_and_grouped_apart(monkeypatch):
    newer = ("n03", "n04")
    cluster = Cluster(platform=lambda host: host in newer and "H100, PyTorch 2.10")
    assert complaints(cluster.run(monkeypatch)) == {}
    assert cluster.groups(2) == [("n01", "n02"), newer]


@pytest.mark.parametrize(("hosts", "gpus"), [(4, 2), (1, 2), (3, 1)])
def test_a_straggler_is_named_with_its_compute_time(run, hosts, gpus):
    results = run(hosts, gpus, compute=on("n01", gpus - 1, 0.027))
    assert complaints(results) == {"n01": "fail"}
    assert_result(results["n01"], "fail", f"Straggler: GPU {gpus - 1}", "27 ms a step, against 20 ms")


@pytest.mark.parametrize("compute", [on("n01", 1, 0.025), on("n01", 1, 0.1, rounds=[1])], ids=["a little", "once"])
def test_a_gpu_that_is_a_little_slow_or_slow_once_passes(run, compute):
    assert complaints(run(compute=compute)) == {}


def test_slow_communication_is_told_from_slow_compute(run):
    inside = run(communication=lambda number, group: group == ["n02"] and 0.02)
    assert complaints(inside) == {"n02": "warn"}
    assert_result(inside["n02"], "warn", "slow inside the node: 20 ms a step, against 5 ms")
    between = run(16, communication=lambda number, group: "n03" in group and len(group) > 1 and 0.02)
    assert complaints(between) == {"n03": "warn"}
    assert [finding.component for finding in between["n03"].findings] == ["network"]


HUNG = {"phase": "communication", "hung": True}


@pytest.mark.parametrize("hosts", [3, 4, 5, 8])
def test_a_group_that_hangs_is_narrowed_down_to_one_host(run, hosts):
    results = run(hosts, failure=lambda host, gpu, number, group: "n02" in group and len(group) > 1 and HUNG)
    assert complaints(results) == {"n02": "fail"}
    assert_result(results["n02"], "fail", "hung for", "its partners pass without it")


def test_a_hang_that_every_group_has_is_unknown_and_one_that_does_not_recur_warns(run):
    always = run(failure=lambda host, gpu, number, group: len(group) > 1 and HUNG)
    assert complaints(always) == dict.fromkeys(names(4), "unknown")
    assert complaints(run(failure=on("n01", value=HUNG, rounds=[2]))) == dict.fromkeys(names(4), "warn")


def test_an_all_reduce_that_fails_once_inside_a_node_warns_with_its_error(run):
    failure = {"phase": "communication", "error": "DistBackendError: Watchdog caught a timeout"}
    results = run(failure=on("n01", 1, failure, rounds=[1]))
    assert complaints(results) == {"n01": "warn"}
    assert_result(results["n01"], "warn", "failed (DistBackendError", "but not again")


def test_a_rank_that_fails_in_a_group_is_reported_on_its_own_host(run):
    failure = {"phase": "compute", "error": "CUDA error: uncorrectable ECC error encountered"}
    results = run(failure=on("n02", 1, failure, rounds=[2]))
    assert [host for host, result in results.items() if "ECC" in result.message] == ["n02"]


@pytest.mark.parametrize(
    ("wrong_sum", "expected"),
    [
        (on("n02", 1, 4, rounds=[1]), {"n02": "fail"}),
        (on("n02", 1, 4, rounds=[2]), {"n02": "fail"}),
        (lambda host, gpu, number, group: number if "n02" in group and len(group) > 1 else None, {"n02": "fail"}),
        (lambda host, gpu, number, group: 4 if number == 2 else None, dict.fromkeys(names(4), "unknown")),
        (lambda *where: 0, dict.fromkeys(names(4), "unknown")),
    ],
    ids=["in a node", "on one receiver", "from one sender", "once, everywhere", "always, everywhere"],
)
def test_a_wrong_sum_of_equal_gradients(run, wrong_sum, expected):
    results = run(wrong_sum=wrong_sum)
    assert complaints(results) == expected
    assert_result(results["n02"], expected["n02"], "wrong sum")


@pytest.mark.parametrize(
    ("failure", "status", "words"),
    [
        ({"phase": "communication", "error": "CUDA error: uncorrectable ECC error encountered"}, "fail", "Xid"),
        ({"phase": "compute", "error": "CUDA error: unspecified launch failure"}, "fail", "launch failure"),
        ({"phase": "compute", "hung": True}, "fail", "hung on GPU 1"),
        ({"phase": "compute", "error": "OutOfMemoryError: CUDA out of memory"}, "unknown", "another process"),
        ({"phase": "start", "error": "RuntimeError: no kernel image is available"}, "unknown", "`image`"),
        ({"phase": "communication", "signal": 9}, "unknown", "OOM killer"),
        ({"phase": "communication", "signal": 6}, "unknown", "inside the node"),
    ],
)
def test_a_rank_that_fails(run, failure, status, words):
    results = run(failure=on("n02", 1, failure))
    assert complaints(results) == {"n02": status}
    assert_result(results["n02"], status, words)


def test_an_error_on_every_host_is_the_softwares(run):
    error = {"phase": "compute", "error": "CUDA error: an illegal memory access was encountered"}
    assert complaints(run(failure=lambda host, gpu, *_: gpu == 0 and error)) == dict.fromkeys(names(4), "unknown")


@pytest.mark.parametrize(
    ("evidence", "words"),
    [
        (Evidence("", "ModuleNotFoundError: No module named 'torch'", 1), "exited with 1"),
        (Evidence(returncode=None, cut_off="is unreachable"), "is unreachable"),
        (Evidence(f'{training.MARK}{{"gpu": 0, "gradients": ['), "no result"),
        (Evidence(f'{training.MARK}{{"gpu": 99, "phase": "compute"}}'), "no result"),
        (Evidence(f'{training.MARK}{{"gpu": 0, "phase": "compute", "error": null}}'), "no result"),
    ],
)
def test_a_host_with_no_result_is_unknown(run, evidence, words):
    results = run(evidence=lambda host: host == "n02" and evidence)
    assert complaints(results) == {"n02": "unknown"}
    assert_result(results["n02"], "unknown", words)


def test_a_loss_that_is_not_finite_never_passes(run):
    for result in run(loss=lambda: float("nan"), wrong_sum=lambda *where: 3).values():
        assert_result(result, "unknown", "not finite")


def test_pytorch_without_cuda_is_listed_as_not_tested(run):
    printed = Evidence(f'{training.MARK}{{"without_cuda": "2.9.0+cpu"}}\n', returncode=1)
    result = run(1, evidence=lambda host: printed)["n01"]
    assert (result.status, result.reason, result.optional) == ("skip", "needs_tool", True)


def test_with_any_trial_lost_a_corrupting_host_is_never_passed_on_its_wrong_results(monkeypatch):
    cluster = Cluster(3, 1, flip=on("n01"))
    cluster.run(monkeypatch)
    for lost in cluster.trials:
        blanked = replace(lost, outputs={"load": Evidence()})
        for trials in (
            [t for t in cluster.trials if t is not lost],
            [blanked if t is lost else t for t in cluster.trials],
        ):
            assert cluster.judged(trials)["n01"].status != "pass"


def test_a_damaged_line_is_a_parse_error():
    with pytest.raises(ParseError, match="damaged"):
        training.parse(f'{training.MARK}{{"gradients": []}}')


@pytest.fixture(scope="module")
def recorded():
    cluster = Cluster(3, flip=on("n02", 1))
    with pytest.MonkeyPatch.context() as monkeypatch:
        cluster.run(monkeypatch)
    return cluster


@fewer
@given(data=st.data())
def test_any_damage_to_a_hosts_output_gives_a_result(recorded, data):
    trials = list(recorded.trials)
    at = data.draw(st.integers(0, len(trials) - 1))
    trials[at] = with_damage(trials[at], data)
    assert_no_internal_error(recorded.judged(trials).values())


def test_each_host_records_the_loss_of_its_own_ranks(monkeypatch):
    class Diverging(Cluster):
        def rank(self, host, *where):
            return super().rank(host, *where) | {"losses": [7.0, 0.5 if host == "n01" else 0.6]}

    results = Diverging(2, 1).run(monkeypatch)
    assert {m.value for m in results["n02"].measurements if m.name == "final_loss"} == {0.6}


def test_a_wrong_sum_in_every_group_is_unknown_though_each_node_sums_correctly(run):
    results = run(wrong_sum=lambda host, gpu, number, group: 4 if len(group) > 1 else None)
    assert_result(results["n01"], "unknown", "as in every such run")


def test_a_wrong_sum_on_every_node_of_one_platform_is_unknown(run):
    newer = ("n03", "n04")
    results = run(
        platform=lambda host: host in newer and "H100, PyTorch 2.10",
        wrong_sum=lambda host, *where: 4 if host in newer else None,
    )
    assert complaints(results) == dict.fromkeys(newer, "unknown")


def test_a_wrong_sum_on_every_node_that_finished_is_unknown(run):
    failure = {"phase": "compute", "error": "CUDA error: uncorrectable ECC error encountered"}
    results = run(failure=on("n04", 1, failure), wrong_sum=lambda *where: 4)
    assert_result(results["n01"], "unknown", "as in every such run")


def test_a_wrong_sum_that_only_one_host_of_the_only_group_receives_fails_that_host(run):
    results = run(2, wrong_sum=lambda host, gpu, number, group: 4 if host == "n02" and len(group) > 1 else None)
    assert complaints(results) == {"n01": "unknown", "n02": "fail"}


def test_a_collective_that_always_hangs_inside_a_node_is_unknown(run):
    results = run(failure=lambda host, gpu, number, group: list(group) == ["n01"] and HUNG)
    assert_result(results["n01"], "unknown", "hung for")


def test_a_host_whose_group_hangs_and_whose_pairs_are_slow_is_not_cleared(run):
    results = run(
        8,
        failure=on("n02", value=HUNG, rounds=[2]),
        communication=lambda number, group: 0.5 if "n02" in group and len(group) > 1 else None,
    )
    assert complaints(results) == {"n02": "fail"}
    assert_result(results["n02"], "fail", "hung for", "its partners pass without it")
