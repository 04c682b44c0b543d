"""`triage --job` with the records of Slurm releases that the lab lacks. They are written to the format of 24.05."""

import json
import os
import time
from pathlib import Path

import pytest

from seatrial.core.errors import UsageError
from seatrial.parsers.job import slurm
from seatrial.tools.triage import slurm as asking
from tests.helpers.jobs import retries_spent, start_up, text_of
from tests.helpers.made_up import seatrial
from tests.helpers.needs import CHECKOUT

END = int(time.time())
START = END - 7200
ERROR = "[rank1]: Traceback (most recent call last):\n[rank1]: ValueError: no label\n"
PROGRESS = "step 1 loss 0.9\nstep 2 loss 0.8\n"


def row(state, **fields):
    usual = {"JobID": "77", "JobName": "a|b c", "User": "ann", "ExitCode": "0:0", "Start": START, "End": END}
    usual |= {"NodeList": "n[1-4]", "WorkDir": Path.cwd(), "StdOut": "job-%j.txt", "State": state}
    return {"JobIDRaw": fields.get("JobID", "77"), **usual, **fields}


def step(state, exit_code="1:0"):
    return row(state, JobID="77.0", JobName="python", ExitCode=exit_code)


@pytest.fixture
def cluster(monkeypatch):
    """Stands in for Slurm's clients. A test sets `sacct` to rows, and any other client to its output."""
    answers = {}

    def output_of(program, *arguments, env):
        assert env == {"SLURM_TIME_FORMAT": "%s"}
        if program not in answers:
            raise UsageError(f"{program} failed: no")
        if program != "sacct":
            return answers[program]
        if arguments == ("--helpformat",):
            return " ".join((*slurm.FIELDS, *slurm.NEWER_FIELDS))
        names = arguments[-1].removeprefix("--format=").split(",")
        return "".join(slurm.DELIMITER.join(str(each.get(n, "")) for n in names) + "\n" for each in answers["sacct"])

    monkeypatch.setattr(asking, "output_of", output_of)
    return answers


def write_log(path, text, when=END):
    Path(path).write_text(text)
    os.utime(path, (when, when))


def triage(*arguments, log=PROGRESS, job="77"):
    if log is not None:
        write_log("job-77.txt", log)
    done = seatrial("triage", "--job", job, "--json", *arguments)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


def verdict(answer):
    return answer["cause"], answer["hosts"], answer["drain"]


@pytest.mark.parametrize(
    ("rows", "log", "cause"),
    [
        (["COMPLETED"], PROGRESS, "none"),
        (["COMPLETED"], None, "undetermined"),
        (["COMPLETED"], ERROR, "application"),
        (["COMPLETED", "FAILED"], PROGRESS, "undetermined"),
        (["COMPLETED", "CANCELLED by 0"], PROGRESS, "none"),
        (["COMPLETED", "OUT_OF_MEMORY"], PROGRESS, "application"),
        (["FAILED"], "Training finished\n", "undetermined"),
        (["FAILED"], None, "undetermined"),
        (["TIMEOUT"], None, "scheduler"),
        (["TIMEOUT"], ERROR, "application"),
        (["PREEMPTED"], PROGRESS, "scheduler"),
        (["CANCELLED by 1000"], PROGRESS, "scheduler"),
        (["OUT_OF_MEMORY"], PROGRESS, "application"),
    ],
)
def test_the_state_of_the_job_and_its_steps_with_its_log(cluster, rows, log, cause):
    cluster["sacct"] = [row(rows[0]), *map(step, rows[1:])]
    assert verdict(triage(log=log)) == (cause, [], [])


@pytest.mark.parametrize(("state", "drain"), [("FAILED", ["node03"]), ("PREEMPTED", []), ("TIMEOUT", [])])
def test_retries_drain_no_host_if_only_the_record_says_that_slurm_stopped_the_job(cluster, state, drain):
    cluster["sacct"] = [row(state, NodeList="node[01-04]")]
    assert triage(log=text_of(start_up(16), PROGRESS, retries_spent(0, 3), retries_spent(4, 3)))["drain"] == drain


def test_a_completed_job_whose_agent_lost_the_store_as_it_left_ended_well(cluster):
    cluster["sacct"] = [row("COMPLETED")]
    warning = (
        "[W312 04:10:31.2 TCPStore.cpp:115] [c10d] recvVector failed on SocketImpl(fd=3, remote=[n1]:29500)",
        "frame #2: c10::DistNetworkError::DistNetworkError(c10::SourceLocation) + 0x72 (0x7f80 in libc10.so)",
        "W0312 04:10:31.3 71 dynamic_rendezvous.py:1298] The node 'n2_71_0' has failed to shutdown the rendezvous "
        "'77' due to an error of type RendezvousConnectionError.",
    )
    assert verdict(triage(log=text_of(PROGRESS, warning))) == ("none", [], [])


def test_the_failed_node_is_drained_and_not_the_one_that_wrote_the_notice(cluster):
    cluster["sacct"] = [row("NODE_FAIL", FailedNode="n3")]
    notice = "slurmstepd: error: *** JOB 77 ON n1 CANCELLED AT 2026-03-14T09:30:00 DUE TO NODE FAILURE ***\n"
    answer = triage(log=notice)
    assert verdict(answer) == ("hardware", ["n3"], ["n3"])
    assert "NodeName=n3 State=DRAIN" in answer["findings"][0]["remedy"]


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ({"n2": END, "n4": START + 5}, ("hardware", ["n2"], ["n2"])),
        ({"n2": END - 90000}, ("hardware", [], [])),
        (dict.fromkeys(("n1", "n2", "n3"), END), ("undetermined", [], [])),
    ],
)
def test_without_that_field_the_node_is_the_one_that_went_down_as_the_job_ended(cluster, events, expected):
    cluster["sacct"] = [row("NODE_FAIL")]
    cluster["sacctmgr"] = "".join(f"{node}|{at}|DOWN*|Not responding\n" for node, at in events.items())
    assert verdict(triage()) == expected


def test_a_node_that_slurm_gave_up_after_the_job_failed_is_only_a_suspect(cluster):
    cluster |= {"sacct": [row("FAILED")], "sinfo": f"n2|n2|192.0.2.2|{END + 300}|down*|Not responding\n"}
    assert verdict(triage()) == ("undetermined", ["n2"], [])


@pytest.mark.parametrize(
    ("waiting", "hosts"), [((0, 1, 2, 3, 4), ["n3"]), ((0, 1, 2, 3), ["n3"]), ((0, 1, 2, 3, 4, 5), [])], ids=str
)
def test_the_one_node_that_reports_no_failure_is_named_unless_all_its_ranks_waited_too(cluster, waiting, hosts):
    cluster["sacct"] = [row("FAILED", NodeList="n[1-3]")]
    log = "".join(
        f"[rank{rank}]: RuntimeError: Timed out waiting 30000ms for recv operation to complete\n" for rank in waiting
    )
    for rank in range(4):
        log += f"[0]:\n  host      : n{rank // 2 + 1}\n  rank      : {rank} (local_rank: {rank % 2})\n"
        log += f"  exitcode  : 1 (pid: {rank + 7})\n"
    assert verdict(triage(log=log)) == ("undetermined", hosts, [])


def test_a_monitor_that_slurm_cancels_at_the_end_is_no_failure(cluster):
    cluster["sacct"] = [row("COMPLETED"), step("CANCELLED", "0:15"), step("COMPLETED", "0:0")]
    assert (
        triage(log="slurmstepd: error: *** STEP 77.0 ON n1 CANCELLED AT 2026-03-14T09:30:00 ***\n")["cause"] == "none"
    )


def test_a_job_that_slurm_has_just_restarted_is_answered_for_the_node_that_it_lost(cluster, monkeypatch):
    monkeypatch.setattr("seatrial.tools.triage.hosts.ask_ras", lambda *arguments: "no answer")
    lost = row("NODE_FAIL", FailedNode="n2", Start=START - 900, End=START - 60)
    cluster["sacct"] = [lost, row("RUNNING", End="Unknown", NodeList="n[5-8]")]
    assert verdict(triage("--history", "h.sqlite")) == ("hardware", ["n2"], ["n2"])
    assert [(each["host"], each["jobs"]) for each in history()["job_failures"]] == [("n2", 1)]


def test_earlier_attempts_are_listed_and_counted_but_not_an_old_job_with_the_same_id(cluster):
    old = row("NODE_FAIL", FailedNode="n1", Start=START - 9_000_000, End=END - 9_000_000, User="bob")
    cluster["sacct"] = [old, row("NODE_FAIL", FailedNode="n2", Start=START - 900, End=START - 60), row("COMPLETED")]
    answer = triage("--history", "h.sqlite")
    assert (answer["cause"], [f["component"] for f in answer["findings"]]) == ("none", ["n2"])
    assert [(each["host"], each["hardware"]) for each in history()["job_failures"]] == [("n2", 1)]


@pytest.mark.parametrize(
    ("fields", "name"),
    [
        ({"StdOut": "logs/%x-%6j.out"}, "logs/a|b c-000077.out"),
        ({"StdOut": "%u/%N.%J.log"}, "ann/n1.77.log"),
        ({"JobID": "70_7", "JobIDRaw": "77", "StdOut": "[%A]_%a"}, "[70]_7"),
        ({"StdOut": "", "SubmitLine": "sbatch -N 4 -o 'my log' run.sh -o model.pt"}, "my log"),
        ({"StdOut": "", "SubmitLine": "sbatch run.sh"}, "logs/train_77.err"),
    ],
)
def test_the_log_is_found(cluster, fields, name):
    cluster["sacct"] = [row("FAILED", **fields)]
    for each in (name, "model.pt", "slurm-177.out", "rank_77.log", "slurm-5_77.out"):
        Path(each).parent.mkdir(exist_ok=True)
        write_log(each, ERROR)
    assert triage(log=None)["job"]["logs"] == [str(Path(name).absolute())]


def test_a_binary_file_with_the_jobs_id_is_left_out(cluster):
    cluster["sacct"] = [row("TIMEOUT", StdOut="")]
    Path("weights-77.out").write_bytes(bytes(range(256)) * 4)
    assert triage(log=None)["job"]["logs"] == []


def test_a_log_that_a_later_job_has_overwritten_is_read_only_if_named(cluster):
    cluster["sacct"] = [row("FAILED")]
    write_log("job-77.txt", ERROR, END + 86400)
    assert [triage(*files, log=None)["cause"] for files in ((), ("job-77.txt",))] == ["undetermined", "application"]


def test_scontrol_alone_is_enough_and_a_jobs_name_is_only_text(cluster):
    cluster["scontrol"] = (
        "JobId=77 JobName=x JobState=COMPLETED NodeList=n9\n   UserId=ann(1000) GroupId=ann(1000)\n"
        "   JobState=NODE_FAIL Reason=NodeDown FailedNode=n2 Dependency=(null)\n"
        f"   StartTime={START} EndTime={END} Deadline=N/A\n   ReqNodeList=(null) ExcNodeList=n8\n   NodeList=n[1-2]\n"
        f"   WorkDir=/no where\n   StdOut={Path.cwd()}/job-77.txt\n"
    )
    answer = triage()
    assert (verdict(answer), answer["job"]["nodes"]) == (("hardware", ["n2"], ["n2"]), ["n1", "n2"])


@pytest.mark.parametrize(
    ("rows", "arguments", "words"),
    [
        ([], ["--job", "77"], "no record of job 77"),
        ([], ["--job=--help"], "give a Slurm job's id"),
        ([], [], "or give --job"),
        ([{"JobID": "77_1"}, {"JobID": "77_2"}], ["--job", "77"], "name one of its tasks, such as 77_1"),
        ([{"State": "PENDING", "Start": "Unknown", "NodeList": "None assigned"}], ["--job", "77"], "has not started"),
        ([{}], ["--job", "77", "--check", "--hosts", "other"], "none of the job's nodes"),
        ([{}], ["--job", "77", "--since", "noon"], "write it as"),
    ],
)
def test_bad_input(cluster, rows, arguments, words):
    cluster["sacct"] = [row("FAILED") | fields for fields in rows]
    done = seatrial("triage", *arguments)
    assert (done.exit_code, words in done.stderr) == (2, True), done.stderr


def history(*arguments):
    return json.loads(seatrial("history", "--history", "h.sqlite", "--json", *arguments).stdout)


def test_a_first_release_history_counts_each_job_once_and_lists_recent_repeat_offenders(cluster):
    Path("h.sqlite").write_bytes((CHECKOUT / "tests/formats/history-1.sqlite").read_bytes())
    before = history()
    assert before["runs"] and before["repeat_offenders"] == []
    for job, node, days in (("1", "n1", 40), ("2", "n1", 1), ("2", "n1", 1), ("3", "n2", 2), ("4", "n2", 0)):
        ended = END - days * 86400
        cluster["sacct"] = [row("NODE_FAIL", JobID=job, FailedNode=node, Start=ended - 9, End=ended)]
        answer = triage("--history", "h.sqlite", job=job)
    assert "2 failures have begun on n2" in answer["findings"][-1]["message"]
    after = history()
    assert after["runs"] == before["runs"]
    assert [(each["host"], each["jobs"]) for each in after["job_failures"]] == [("n1", 2), ("n2", 2)]
    assert [each["host"] for each in after["repeat_offenders"]] == ["n2"]
    assert [each["job"] for each in history("--host", "n2")["job_failures"]] == ["4", "3"]


@pytest.mark.parametrize(("names", "offenders"), [("aaa", 0), ("abc", 1)])
def test_one_faulty_script_makes_no_offender(cluster, names, offenders):
    for job, name in enumerate(names):
        cluster["sacct"] = [row("FAILED", JobID=str(job), JobName=name, StdOut="job-77.txt")]
        log = f"{ERROR}srun: error: n1: task 1: Exited with exit code 1\n"
        assert verdict(triage("--history", "h.sqlite", job=str(job), log=log)) == ("application", ["n1"], [])
    assert len(history()["repeat_offenders"]) == offenders
