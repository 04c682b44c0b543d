"""How triage weighs one piece of evidence against another. Each answer has one main finding; the rest only warn."""

import pytest

from seatrial.core.model import Finding, Status
from seatrial.core.structs import replace
from seatrial.parsers.job import messages
from seatrial.parsers.job.flight_recorder import Call, Dump, GroupState
from seatrial.parsers.job.slurm import Outage, SlurmJob, Step
from seatrial.suites.rules.job import JobEvidence, triage
from seatrial.suites.rules.job.errors import rules
from seatrial.suites.rules.job.host_signs import Window
from seatrial.suites.rules.job.hosts import KERNEL, with_hosts
from seatrial.suites.rules.job.result import Cause, Triage
from seatrial.suites.rules.job.scheduler import JobRecord, with_record, with_silent_node
from tests.helpers import jobs
from tests.helpers.hosts import DAY, HOUR, NOW, Host, views_of
from tests.helpers.jobs import CANCELLED, ECC, FINISH, TIME_LIMIT, nccl, srun, triage_files, triage_log, watchdog

UP = list(jobs.start_up(16))
RUNNING = [*UP, *jobs.steps()]
BUG = "[rank5]: KeyError: 'labels'"
START, END = NOW - 6 * HOUR, NOW - HOUR


def assert_answer(result, answer, severities=None, words=""):
    """`answer` is "CAUSE HOST ... drain HOST ...", and `severities` are those of the findings, in order."""
    said = "\n".join(f"{finding.message}\n{finding.evidence}" for finding in result.findings)
    assert " ".join([result.cause.value, *result.hosts, *["drain"][: len(result.drain)], *result.drain]) == answer, said
    assert severities in (None, " ".join(finding.severity for finding in result.findings)), said
    assert words in said


def table(judge, rows):
    """Make a test from {name: (the arguments of `judge`, and then those of `assert_answer`)}."""

    @pytest.mark.parametrize("row", rows.values(), ids=list(rows))
    def test(row):
        assert_answer(judge(*row[0]), *row[1:])

    return test


def lost(rank, peer):
    return nccl(rank, f"misc/socket.cc:50 NCCL WARN socketProgress: Connection closed by remote peer {peer}<4000>")


def port_down(rank):
    return nccl(rank, "transport/net_ib.cc:100 NCCL WARN NET/IB : mlx5_2:1 Got async event : port error")


def timeouts(*but, **operations):
    return [watchdog(rank, operations.get(f"rank{rank}", "ALLREDUCE")) for rank in range(16) if rank not in but]


NODE_FAILURE = TIME_LIMIT.replace("TIME LIMIT", "NODE FAILURE")
CUDA = "[rank5]: RuntimeError: CUDA error: unknown error"
test_logs = table(triage_log, {
    "a bug is told once": ((RUNNING, BUG), "application node02", "fail"),
    "a port that went down beside a bug": ((RUNNING, port_down(8), BUG), "application node02", "fail warn"),
    "a port that went down beside a GPU's fault": (
        (RUNNING, port_down(8), f"[rank5]: {ECC}"), "hardware node02 drain node02", "fail"
    ),
    "an earlier attempt": (
        (jobs.START, RUNNING, NODE_FAILURE, jobs.START, RUNNING, TIME_LIMIT), "scheduler", "fail warn"
    ),
    "a lost node outweighs its victims' timeouts": ((RUNNING, timeouts(), NODE_FAILURE), "hardware"),
    "a bug after the loss of a node is its effect": ((RUNNING, NODE_FAILURE, BUG), "hardware"),
    "a GPU's fault after the loss of a node": (
        (RUNNING, NODE_FAILURE, f"[rank5]: {ECC}"), "hardware node02 drain node02"
    ),
    "a hang that ran into the time limit": ((RUNNING, timeouts(5), TIME_LIMIT), "undetermined node02"),
    "a rank's own error outweighs the time limit": ((RUNNING, CUDA, TIME_LIMIT), "undetermined node02"),
    "a bug on every host is still a bug": (
        (RUNNING, [BUG.replace("5", str(rank)) for rank in range(16)]), "application"
    ),
    "all time out": ((RUNNING, timeouts()), "undetermined", None, "only those that waited"),
    "most ranks are silent": ((RUNNING, timeouts(*range(1, 15))), "undetermined"),
    "the silent ranks are on two hosts": ((RUNNING, timeouts(5, 9)), "undetermined"),
    "a send beside the others' all_reduce": ((RUNNING, timeouts(rank5="SEND")), "undetermined"),
    "another collective, but not every rank's is known": (
        (RUNNING, timeouts(2, 9, rank5="BROADCAST")), "undetermined"
    ),
    "another collective at another point": (
        (RUNNING, timeouts(5), watchdog(5, "BROADCAST").replace("4821", "4822")), "undetermined"
    ),
    "two collectives, and no majority": (
        (RUNNING, [watchdog(rank, ("ALLREDUCE", "BROADCAST")[rank % 2]) for rank in range(16)]), "application"
    ),
    "a peer that lost another is no origin": (
        (RUNNING, lost(0, "node02"), lost(4, "node03")), "undetermined node03", None, "lost their connection"
    ),
    "a peer that was lost after a timeout": ((RUNNING, timeouts(), lost(0, "node09")), "undetermined"),
    "transfers that never worked": ((UP, jobs.retries_spent(0, 3), jobs.retries_spent(4, 3)), "config node03"),
    "an excerpt does not show that they never worked": (
        (jobs.retries_spent(0, 3), jobs.retries_spent(4, 3)), "hardware 192.0.2.3 drain 192.0.2.3"
    ),
    "a port that went down on most hosts": (
        (RUNNING, [*map(port_down, (0, 4, 8, 12))], timeouts()), "undetermined", "fail", "something that they share"
    ),
    "an exit with no error": (
        (RUNNING, jobs.summary("node02", 5, 1)), "undetermined node02", None, "no error of its own"
    ),
})  # fmt: skip

FELL_OFF = "NVRM: Xid (PCI:0000:33:00): 79, GPU has fallen off the bus."
MORE_STEPS = [f"INFO {line}" for line in jobs.steps(10)[5:]]
EARLY_STEPS = [f"2025-03-12 03:00:0{second} {line}" for second, line in enumerate(jobs.steps())]
OUTLIVED = ["[rank9]: ERROR CUDA out of memory, skipping the batch", *MORE_STEPS]
TOLERATED = "[rank9]: WARNING CUDA out of memory, skipping the batch"
VAGUE = "[rank9]: RuntimeError: CUDA error: operation not permitted"
OOM_KILL = "slurmstepd: error: Detected 1 oom_kill event in StepId=77.0. Some of the step tasks have been OOM Killed."
WAITED = "RuntimeError: Timed out waiting 30000ms for recv operation to complete"
ACCUSED = "  Remote daemon: [[4101,0],2] on node node03"
RANK_5_EXITED = jobs.summary("node02", 5, 1)
WORKER_FAILED = "E0312 04:10:32.004 71 torch/distributed/elastic/api.py:86] failed (exitcode: 1) local_rank: 1 (pid: 7)"
test_errors_that_compete = table(triage_log, {
    "preempted long after the last step": ((EARLY_STEPS, TIME_LIMIT.replace("TIME LIMIT", "PREEMPTION")), "scheduler"),
    "out of time long after the last step": ((EARLY_STEPS, TIME_LIMIT), "undetermined", "fail", "probably hung"),
    "a restart that worked": ((RUNNING, BUG, WORKER_FAILED, MORE_STEPS, FINISH), "none", "warn", "was restarted"),
    "a connection lost after the end": ((RUNNING, FINISH, lost(0, "node02")), "none"),
    "a second bug is told once": ((RUNNING, BUG, "[rank9]: ValueError: no"), "application node02", "fail warn"),
    "a wrapper repeats the bug": (
        (RUNNING, "[rank5]: ValueError: no label", "[rank5]: RuntimeError: step 5 raised ValueError: no label"),
        "application node02", "fail",
    ),
    "an outlived Xid beside a bug": ((RUNNING, FELL_OFF, MORE_STEPS, BUG), "application node02", "fail warn", "79"),
    "an outlived error of its own beside a bug": ((RUNNING, OUTLIVED, BUG), "application node02", "fail"),
    "a dead worker's host outweighs an accusation": (
        (RUNNING, ACCUSED, "Worker IP address: 192.0.2.2 Worker port: 10002"), "undetermined node02"
    ),
    "and so does its rank": (
        (ACCUSED, "[rank5]: RuntimeError: DataLoader worker (pid(s) 7) exited unexpectedly"), "undetermined"
    ),
    "a death with no place does not": ((RUNNING, ACCUSED, "Killed"), "undetermined node03"),
    "but it is told if nobody is accused": ((RUNNING, "Killed"), "undetermined", "fail", rules()["killed"].message),
    "a victim's NCCL error": (
        (RUNNING, timeouts(5), "[rank0]: NCCL error in: ProcessGroupNCCL.cpp:1970"), "undetermined node02"
    ),
    "a vague error outweighs the time limit": ((RUNNING, VAGUE, TIME_LIMIT), "undetermined node03"),
    "an outlived vague error explains no exit": ((RUNNING, VAGUE, MORE_STEPS, RANK_5_EXITED), "undetermined node02"),
    "an outlived error explains no lost peer": ((RUNNING, OUTLIVED, lost(0, "node02")), "undetermined node02"),
    "nor a hang, and a victim's exit names no host": ((RUNNING, OUTLIVED, timeouts(), RANK_5_EXITED), "undetermined"),
    "an exit that may be a victim's": ((RUNNING, WAITED, RANK_5_EXITED), "undetermined"),
    "cancelled after its tasks had failed": ((RUNNING, srun("node01", "0-3"), CANCELLED), "undetermined"),
    "a bug below a signal from nobody": ((RUNNING, "Received 15 death signal", BUG), "undetermined", "fail warn"),
    "an OOM kill after the loss of a node": ((RUNNING, NODE_FAILURE, OOM_KILL), "hardware"),
    "an OOM kill after the time limit": ((RUNNING, TIME_LIMIT, OOM_KILL), "application"),
    "tasks that were only stopped": ((RUNNING, srun("node01", "0-3", "Terminated")), "undetermined", "fail", "0-3"),
    "a warning is a hint": ((RUNNING, TOLERATED, srun("node01", "0-3")), "undetermined", "fail warn", "as a warning"),
    "a vague one is not": ((RUNNING, VAGUE, MORE_STEPS, srun("node01", "0-3")), "undetermined", "fail"),
    "a warning in a job that ended well": ((RUNNING, TOLERATED, MORE_STEPS, FINISH), "none", ""),
    "a vague error in a job that ended well": ((RUNNING, VAGUE, MORE_STEPS, FINISH), "none", ""),
    "a timeout of no known rank": ((RUNNING, timeouts(5), WAITED), "undetermined node02"),
    "another collective of no known rank": (
        (RUNNING, timeouts(5), watchdog(5, "BROADCAST").partition("[Rank 5] ")[2]), "undetermined node02"
    ),
    "more ranks are silent than waited": (([*jobs.start_up(6)], watchdog(4), watchdog(5)), "undetermined"),
    "many of a host's ranks are silent, but not all": (([*jobs.start_up(8)], timeouts()[:5]), "undetermined"),
    "an excerpt that lacks rank 0": ((timeouts(0),), "undetermined", "fail", "only those that waited"),
})  # fmt: skip

LOST_NODE03 = [jobs.retries_spent(0, 3), jobs.retries_spent(4, 3)]
NODE03_LOST_ALL = [jobs.retries_spent(8, peer) for peer in (1, 2, 4)]
DRAIN_NODE03 = "hardware node03 drain node03"
test_links = table(triage_log, {
    "a port beside another rank's exit": (
        (RUNNING, port_down(8), lost(0, "node02"), lost(4, "node01")), "undetermined node03", "fail", "does not show"
    ),
    "a flap is no reason for a process to end": (
        (RUNNING, port_down(8), port_down(8).replace("error", "active"), LOST_NODE03, TIME_LIMIT),
        "undetermined node03", None, f"come first: {rules()['time_limit'].message}",
    ),
    "a transfer that names no peer": (
        (RUNNING, LOST_NODE03, nccl(12, "NCCL WARN NET/IB : Got completion with error 12, opcode 0, len 0")),
        DRAIN_NODE03,
    ),
    "PyTorch repeats a line without its host": (
        (RUNNING, NODE03_LOST_ALL, NODE03_LOST_ALL[0].partition("WARN ")[2]), DRAIN_NODE03
    ),
    "two adapters are two witnesses": ((RUNNING, LOST_NODE03[0], jobs.retries_spent(1, 3, "mlx5_1")), DRAIN_NODE03),
    "one that has no name is not a second": (
        (RUNNING, LOST_NODE03[0], jobs.retries_spent(1, 3).partition(" hca")[0]), "undetermined node03"
    ),
    "nor is one that lost another host": (
        (RUNNING, jobs.retries_spent(8, 3), jobs.retries_spent(9, 1, "mlx5_1")), "undetermined node03"
    ),
    "an exception on a host whose own transfers failed": (
        (RUNNING, NODE03_LOST_ALL, "[rank8]: RuntimeError: step failed"), DRAIN_NODE03
    ),
    "an exception on a victim": ((RUNNING, LOST_NODE03, "[rank4]: RuntimeError: step failed"), DRAIN_NODE03),
})  # fmt: skip

NO_PLACE = "KeyError: 'labels'"
EXITS = [srun(f"node{task + 1:02}", task) for task in range(12)]
MPI_EXIT = ["  Process name: [[4101,1],5]", "  Exit code:    1"]
test_errors_that_name_no_host = table(triage_log, {
    "torchrun reports one host": ((RUNNING, NO_PLACE, RANK_5_EXITED), "application node02"),
    "mpirun reports one rank": ((RUNNING, NO_PLACE, MPI_EXIT), "application node02"),
    "as many lines as hosts": ((NO_PLACE, NO_PLACE, EXITS[:2]), "application"),
    "more ranks than a host has": (
        (jobs.START, [f"[rank{rank}]: {NO_PLACE}" for rank in range(40, 49)], EXITS), "application"
    ),
    "a Ray worker beside the driver": ((f"(RayTrainWorker pid=7) {NO_PLACE}", EXITS[:2]), "application"),
})  # fmt: skip


def test_a_log_with_too_many_errors_says_so(monkeypatch):
    monkeypatch.setattr(messages, "_MAX_GROUPS", 1)
    assert "some were not read" in triage_log(RUNNING, BUG, "[rank6]: ValueError: no").findings[-1].message


def waits(number, **more):
    return state(number, number, **more)


def state(last, unfinished=None, operation="all_reduce"):
    calls = {number: Call(operation, "") for number in range(unfinished or last, last + 1)}
    return GroupState("", last, unfinished, False, calls)


def with_dumps(size, groups, transfers=None):
    """`groups` has each group's states by rank. All ranks belong to every group, and rank N runs on hostN."""
    evidence = JobEvidence()
    evidence.add_text("job.out", jobs.text_of(line for line in UP if line.startswith("node01")))
    ranks = {rank for states in groups.values() for rank in states}
    for rank in ranks:
        own = {name: states[rank] for name, states in groups.items() if rank in states}
        evidence.dumps[rank] = Dump(own, dict.fromkeys(groups, frozenset(range(size))), (transfers or {}).get(rank))
    return triage(evidence)


RECV = "recv 2<-0"
CROSSED = {"a": {0: waits(9), 1: state(8)}, "b": {0: state(2), 1: waits(3)}}
test_dumps = table(with_dumps, {
    "each waits in the group that the other is late for": ((2, CROSSED), "application", None, "wait for each other"),
    "or both wait for a rank that left no dump": ((3, CROSSED), "undetermined node01", None, "left no dump"),
    "or for a transfer": ((2, CROSSED, {0: RECV}), "undetermined"),
    "late because it waits for a transfer": (
        (3, {"a": {0: waits(9), 1: waits(9), 2: state(8)}}, {2: RECV}), "undetermined", None, "2 of 3 ranks"
    ),
    "only a transfer waits": (
        (2, {"a": {0: state(9), 1: state(9)}}, {1: RECV}), "undetermined", None, f"waits in {RECV}"
    ),
    "a collective that only some could finish": ((2, {"a": {0: waits(10), 1: state(10, 9)}}), "undetermined"),
    "broadcasts that the root has finished": (
        (2, {"a": {0: state(10, operation="broadcast"), 1: state(10, 8, "broadcast")}}), "undetermined"
    ),
    "late because it waits where nobody is late": (
        (2, {"a": CROSSED["a"], "b": {0: waits(3), 1: waits(3)}}), "undetermined"
    ),
    "Gloo's ranks wait for each other": (
        (2, {"a": {0: state(9), 1: state(8)}, "b": {0: state(2), 1: state(3)}}), "application"
    ),
    "most dumps are missing": ((5, {"a": {0: waits(9), 1: waits(9)}}), "undetermined"),
    "one dump of two": ((2, {"a": {0: waits(9)}}), "undetermined"),
    "an old group's entries were overwritten": (
        (2, {"a": {0: state(9)}, "b": {0: state(4), 1: state(4)}}), "undetermined", "unknown"
    ),
    "no majority": (
        (2, {"a": {0: waits(9), 1: waits(9, operation="broadcast")}}), "application", None, "rank 0\nbroadcast"
    ),
})  # fmt: skip


def attempt(state, end=END, failed_node=None, steps=()):
    nodes = ("node01", "node02", "node03", "node04")
    steps = [Step("77.0", "python", each, "1:0") for each in steps]
    return SlurmJob("77", "77", "", "", state, "0:0", "0:0", START, end, nodes, failed_node, "", (), state, steps)


def with_slurm(log, job, down=(), *earlier):
    outages = tuple(Outage(node, END, f"{node} is silent") for node in down)
    record = JobRecord(job, earlier, outages=outages, read_at=NOW)
    return with_record(triage_log(RUNNING, *log, has_failed=record.has_failed), record, has_log=True)


NODE03_FAILED, STILL_RUNNING = attempt("NODE_FAIL", failed_node="node03"), attempt("RUNNING", None)
test_slurms_record = table(with_slurm, {
    "a failed node, in any state": (
        ([], attempt("FAILED", failed_node="node03")), "hardware node03 drain node03", "fail"
    ),
    "two signs of one host": (([f"[rank9]: {ECC}"], NODE03_FAILED), "hardware node03 drain node03", "fail"),
    "bare exits are kept": (([srun("node02", 5)], NODE03_FAILED), "hardware node03 drain node03", "fail warn"),
    "its reason is quoted": (([], NODE03_FAILED, ["node03"]), "hardware node03 drain node03", "fail", "is silent"),
    "the log's error is kept as a warning": (([BUG], NODE03_FAILED), "hardware node03 drain node03", "fail warn"),
    "and so is another host's fault": (
        ([f"[rank5]: {ECC}"], NODE03_FAILED), "hardware node02 node03 drain node02 node03", "fail fail"
    ),
    "no node is named": (([], attempt("NODE_FAIL")), "hardware", "fail", "one of the job's nodes"),
    "running": (([], STILL_RUNNING), "undetermined", "unknown", "has not ended"),
    "running, with an error": (([BUG], STILL_RUNNING), "application node02", "fail"),
    "restarted a moment ago": (([], STILL_RUNNING, (), NODE03_FAILED), "hardware node03 drain node03", "fail warn"),
    "restarted long ago": (
        ([], STILL_RUNNING, (), attempt("NODE_FAIL", NOW - 2 * DAY, "node03")), "undetermined", "unknown warn"
    ),
    "restarted, with no node lost": (([], STILL_RUNNING, (), attempt("PREEMPTED")), "undetermined", "unknown warn"),
    "out of memory explains a log that does not": (([], attempt("OUT_OF_MEMORY")), "application"),
    "and a cancelled step": (([CANCELLED], attempt("OUT_OF_MEMORY")), "application", "fail warn"),
    "but not a GPU's fault": (([f"[rank5]: {ECC}"], attempt("OUT_OF_MEMORY")), "hardware node02 drain node02"),
    "a time limit explains no hang": ((timeouts(5), attempt("TIMEOUT")), "undetermined node02"),
    "srun cancelled its own step": (([CANCELLED], attempt("FAILED", steps=["FAILED"] * 2)), "undetermined"),
    "the script ignored a failure": (([BUG], attempt("COMPLETED")), "application node02", "fail warn"),
    "a node went down as it failed": (([], attempt("FAILED"), ["node03"]), "undetermined node03", "fail warn"),
    "most nodes did": (([], attempt("FAILED"), ["node01", "node02", "node03"]), "undetermined", "fail"),
    "a node went down as it ended well": (([FINISH], attempt("COMPLETED"), ["node03"]), "none", ""),
    "a record with no end": (([], attempt("FAILED", None), ["node03"]), "undetermined"),
    "a record with no start": (([], replace(attempt("FAILED"), start=None), ["node03"]), "undetermined"),
    "success keeps the log's warnings": (([FELL_OFF, MORE_STEPS], attempt("COMPLETED")), "none", "warn", "79"),
    "a time limit explains bare exits": (([srun("node01", "0-3", "Terminated")], attempt("TIMEOUT")), "scheduler"),
})  # fmt: skip


def test_a_failed_job_with_no_log_is_a_failure():
    result = with_record(Triage(Cause.UNDETERMINED, shows_failure=False), JobRecord(attempt("FAILED")), has_log=False)
    assert_answer(result, "undetermined", "fail", "no log was read")


def test_a_lost_node_keeps_what_could_not_be_read_and_quotes_no_other_nodes_outage():
    logged = Triage(Cause.UNDETERMINED, findings=(Finding(Status.UNKNOWN, "the job", "A file is damaged"),))
    record = JobRecord(NODE03_FAILED, outages=(Outage("node01", START + 5, "a fan"),))
    result = with_record(logged, record, has_log=True)
    assert_answer(result, DRAIN_NODE03, "fail warn", "A file is damaged")
    assert "a fan" not in result.findings[0].evidence


@pytest.mark.parametrize(
    ("before", "node_count", "answer"),
    [
        (Triage(Cause.UNDETERMINED), 3, "undetermined n3"),
        (Triage(Cause.UNDETERMINED), 4, "undetermined"),
        (Triage(Cause.APPLICATION), 3, "application"),
        (Triage(Cause.UNDETERMINED, ("n1",)), 3, "undetermined n1"),
        (Triage(Cause.UNDETERMINED, ranks=(1,)), 3, "undetermined"),
        (Triage(Cause.UNDETERMINED, shows_failure=False), 3, "undetermined"),
    ],
)
def test_a_silent_node_is_named_only_if_it_is_alone_and_nothing_better_is_known(before, node_count, answer):
    evidence = JobEvidence()
    reports = (["[0]:", *jobs.summary(f"n{rank // 2 + 1}", rank, rank % 2)] for rank in range(4))
    evidence.add_text("job.out", jobs.text_of(timeouts()[:4], *reports))
    nodes = ["n1", "n2", "n3", "n4"][:node_count]
    assert_answer(with_silent_node(before, evidence.logs.attempts[-1], nodes), answer)


OOM = "Out of memory: Killed process 4242 (python3) total-vm:87033376kB, anon-rss:60356340kB"
LINK_DOWN = "mlx5_core 0000:1a:00.0 eth2: Link down"
KILLED = srun("node02", 5, "Killed")


def with_kernel_logs(log, *logs, count=4):
    """The hosts' kernel lines as the job ended, from node01 on. A line may be a pair, with its time."""
    hosts = []
    for number, lines in enumerate([*logs, *[[]] * (count - len(logs))], 1):
        timed = [(NOW - DAY, "first line"), *((END - 5, line) if isinstance(line, str) else line for line in lines)]
        journal = "".join(f"[{at:.6f}] kernel: {line}\n" for at, line in timed)
        probes = {KERNEL: f"-- clock {NOW} +0000 {DAY}.00\n-- journal\n{journal}-- end\n", "bmc_event_listing": ""}
        hosts.append(Host(probes, {"bmc_events": [], "interfaces": []}, name=f"node{number:02}"))
    return with_hosts(triage_log(RUNNING, *log), iter(views_of(*hosts)), Window(START, END), is_running=False)


REBOOT = (END + 30, "Linux version 6.8.0")
BERT = ["BERT: Error records from previous boot:", "[Hardware Error]: event severity: fatal"]
BERT += ["[Hardware Error]:  Error 0, type: fatal", "[Hardware Error]:   section_type: memory error"]
NOTES = [f"NVRM: Xid (PCI:0000:{bus:02x}:00): 31, pid=1, name=python3, MMU Fault" for bus in range(12)]
test_kernel_logs = table(with_kernel_logs, {
    "a sign is told once": (([], [(START + 9, FELL_OFF), FELL_OFF]), "hardware node01 drain node01", "fail pass"),
    "two hosts of four": (([], [FELL_OFF], [FELL_OFF]), "hardware node02 node01 drain node02 node01", "fail fail pass"),
    "three hosts of four": (([], *[[FELL_OFF]] * 3), "undetermined", "unknown warn pass"),
    "a suspect": (([], [LINK_DOWN]), "undetermined node01", "warn pass"),
    "an OOM kill where it began": (([KILLED], [], [OOM]), "application node02", "fail fail pass"),
    "an OOM kill elsewhere": (([KILLED], [OOM]), "undetermined node02 node01"),
    "an OOM kill beside a bug": (([BUG], [], [OOM]), "application node02", "fail warn pass"),
    "no OOM kill where it began": (([KILLED], [], [LINK_DOWN]), "undetermined node02", "fail warn pass"),
    "a suspect beside a drained host": (([], [FELL_OFF], [LINK_DOWN]), "hardware node01 drain node01"),
    "a restart": (([], [REBOOT]), "undetermined node01", "warn pass", "It restarted"),
    "the firmware's record of the crash": (
        ([], [REBOOT, *((END + 31, line) for line in BERT)]), "hardware node01 drain node01"
    ),
    "the next boot's own errors": (([], [REBOOT, (END + 40, OOM)]), "undetermined node01", "warn pass"),
    "another GPU's Xid does not set a host apart": (([], [FELL_OFF, NOTES[0]], [FELL_OFF], [FELL_OFF]), "undetermined"),
    "many warnings": (([], NOTES), "undetermined", f"unknown{' warn' * 11} pass", "2 more warnings"),
})  # fmt: skip


def test_the_one_host_of_a_job_shares_its_fault_with_nobody():
    assert_answer(with_kernel_logs([], [FELL_OFF], count=1), "hardware node01 drain node01")


def test_a_second_report_of_the_failure_is_a_warning():
    ras = "Job summary\n=======\nDEAD\n  Process 9005 on node 192.0.2.3 managing GPU 1\n"
    assert_answer(triage_files({"job.out": jobs.text_of(RUNNING, BUG), "ras": ras}), "application node02", "fail warn")


def counts(communicator, collective, usual, **odd):
    """A RAS report's block, in which the ranks named as rank5=89 differ from the others of 16."""
    yield f"#0-0 ({communicator * 16}) MISMATCH"
    yield f"  Communicator ranks have different {collective} operation counts"
    yield f"  {16 - len(odd)} ranks have launched up to operation {usual}"
    for rank, count in ((int(name[4:]), count) for name, count in odd.items()):
        process = f"GPU {rank % 4} managed by process 9 on node 192.0.2.{rank // 4 + 1}"
        yield f"  Rank {rank} has launched up to operation {count} -- {process}"


def with_ras(*blocks):
    return triage_files({"job.out": jobs.text_of(UP), "ras": jobs.text_of(*blocks)})


test_ras_reports = table(with_ras, {
    "late because it waits in another communicator": (
        ([*counts("a", "AllReduce", 90, rank5=89)], [*counts("b", "AllReduce", 6, rank5=8, rank9=5)]),
        "undetermined node03",
    ),
    "counts that name no rank are no mismatch": (
        ([*counts("a", "AllReduce", 90), "  8 ranks have launched up to operation 89"],
         [*counts("a", "Broadcast", 3), "  8 ranks have launched up to operation 4"]),
        "undetermined",
    ),
    "another collective elsewhere is no mismatch": (
        ([*counts("a", "AllReduce", 90, rank5=89)], [*counts("b", "Broadcast", 3, rank5=4)]), "undetermined"
    ),
})  # fmt: skip


def test_a_file_that_could_not_be_read_takes_away_no_cause():
    evidence = JobEvidence()
    evidence.add_text("job.out", jobs.text_of(RUNNING, BUG))
    evidence.unread.append("job.err: damaged")
    assert_answer(triage(evidence), "application node02", "fail unknown")
