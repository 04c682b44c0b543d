"""Flight Recorder dumps and NCCL's RAS reports. The Gloo dumps are captured from PyTorch 2.13; the rest are written."""

import json
import pickle

import pytest

from seatrial.core.errors import ParseError
from seatrial.parsers.job.layout import Layout
from seatrial.parsers.job.ras import Ranks, RasReport
from seatrial.suites.rules.job.ras import judge_ras
from tests.helpers.jobs import FINISH, answer, start_up, text_of, triage_files, watchdog
from tests.helpers.needs import GOLDEN


@pytest.mark.parametrize(
    ("name", "cause", "words"),
    [("behind", "undetermined", "never called all_reduce number 4"), ("mismatch", "application", "different")],
)
def test_real_dumps_name_the_rank(name, cause, words):
    paths = (GOLDEN / "job-log" / f"flight-recorder-{name}").iterdir()
    result = triage_files({path.name: path.read_bytes() for path in paths})
    assert (result.cause.value, result.ranks) == (cause, (2,))
    assert words in result.findings[0].message


def entry(sequence, state="scheduled", group="0", operation="all_reduce", size=4):
    return {
        "process_group": (group, "default_pg" if group == "0" else ""),
        "collective_seq_id": sequence,
        "profiling_name": f"nccl:{operation}",
        "input_sizes": [[size]],
        "input_dtypes": ["Float"],
        "state": state,
    }


def dumps(usual, odd=None, groups=None):
    """Eight ranks' dumps, as pickles. `odd` has the entries of those that differ, or None for one that left none."""
    config = {name: {"ranks": str(ranks)} for name, ranks in {"0": list(range(8)), **(groups or {})}.items()}
    by_rank = dict.fromkeys(range(8), usual) | (odd or {})
    return {
        f"nccl_trace_rank_{rank}": pickle.dumps({"version": "2.10", "pg_config": config, "entries": entries}, 2)
        for rank, entries in by_rank.items()
        if entries is not None
    }


DONE, WAITING = [entry(8, "completed")], [entry(8, "completed"), entry(9)]
DUMPS = {
    "behind": (dumps(WAITING, {5: DONE}), "undetermined", (5,)),
    "idle, in dumps of unfinished work alone": (dumps([entry(9)], {5: []}), "undetermined", (5,)),
    "stuck where its peers have gone on": (
        dumps([entry(9)], {5: [entry(7), entry(8), entry(9)]}),
        "undetermined",
        (5,),
    ),
    "a broadcast that its root has finished": (
        dumps([entry(8, operation="broadcast"), entry(9)], {5: [entry(9)]}),
        "undetermined",
        (),
    ),
    "no dump": (dumps(WAITING, {5: None}), "undetermined", (5,)),
    "never started": (dumps([entry(9, "started")], {5: [entry(9)]}), "undetermined", (5,)),
    "all wait": (dumps(WAITING), "undetermined", ()),
    "another size": (dumps(WAITING, {5: [entry(9, size=8)]}), "application", (5,)),
    "another collective": (dumps(WAITING, {5: [entry(9, operation="broadcast")]}), "application", (5,)),
    "late because it waits in another group": (
        dumps(WAITING, {4: [*DONE, entry(3, group="1")], 5: [*DONE, entry(2, "completed", "1")]}, {"1": [4, 5]}),
        "undetermined",
        (5,),
    ),
}


@pytest.mark.parametrize("case", DUMPS)
def test_dumps_name_the_rank_that_the_others_waited_for(case):
    files, cause, ranks = DUMPS[case]
    result = triage_files(files)
    assert (result.cause.value, result.ranks, result.drain, result.shows_failure) == (cause, ranks, (), True)


@pytest.mark.parametrize("name", ["trace_5", "TRACE_5.PKL", "trace_rank_5.20250312", "rank5_node02", "rank_5 (1).pkl"])
def test_a_dumps_name_gives_its_rank(name):
    files = dumps(WAITING, {5: DONE})
    files[name] = files.pop("nccl_trace_rank_5")
    assert triage_files(files).findings[0].evidence.startswith("Rank 5 stopped after number 8")


def test_a_missing_dump_is_shown_by_a_group_that_its_rank_belongs_to():
    in_both = [entry(3, group="1"), *WAITING]
    result = triage_files(dumps(WAITING, {0: in_both, 1: in_both, 5: None}, {"1": [0, 1]}))
    assert result.findings[0].evidence == "7 ranks reached all_reduce number 9 of process group 0 (default_pg)"


def test_two_dumps_of_one_rank_must_agree():
    files = dumps(WAITING, {5: DONE})
    assert triage_files(files | {"copy_5": files["nccl_trace_rank_5"]}).ranks == (5,)
    with pytest.raises(ParseError, match="second, different dump of rank 5"):
        triage_files(files | {"old_5": files["nccl_trace_rank_0"]})


def test_dumps_that_agree_do_not_show_that_the_job_ended_well():
    result = triage_files(dumps(DONE))
    assert (result.cause.value, result.shows_failure) == ("undetermined", False)


def test_a_log_that_ends_well_does_not_outweigh_dumps_of_a_hang():
    assert triage_files(dumps(WAITING) | {"job.out": FINISH}).cause.value == "undetermined"
    assert triage_files(dumps(DONE) | {"job.out": FINISH}).cause.value == "none"


def test_the_log_gives_a_dumps_rank_its_host():
    files = dumps(WAITING, {5: DONE}) | {"job.out": text_of(start_up(8), watchdog(0))}
    assert answer(triage_files(files)) == ("undetermined", "node02", "")


def test_a_pickle_runs_nothing(tmp_path):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "created"), "w")

    for protocol in (2, 3, 4, 5):
        with pytest.raises(ParseError, match="refused"):
            triage_files({"rank_0": pickle.dumps({"version": Payload(), "entries": []}, protocol)})
    assert not (tmp_path / "created").exists()


def nested(depth):
    value = ["x"]
    for _ in range(depth):
        value = [value, value]
    return value


BAD_DUMPS = {
    "a huge memo index": b"\x80\x02]r\xff\xff\xff\x7f.",
    "a huge string": b"\x80\x04\x8d\xff\xff\xff\xff\xff\xff\xff\x3fx",
    "shared lists": pickle.dumps({"version": "2", "entries": [entry(1) | {"profiling_name": nested(60)}]}),
    "shared lists as a number": pickle.dumps({"version": "2", "entries": [entry(nested(60))]}),
    "cut short": dumps(WAITING)["nccl_trace_rank_0"][:-20],
    "one entry, many times": pickle.dumps({"version": "2", "entries": [entry(1)] * 200_001}),
    "a checkpoint": pickle.dumps({"weights": [1.0]}),
    "cut JSON": b'{"entries": [{"pg_id"',
    "deep JSON": b'{"entries": ' + b"[" * 100_000,
}


@pytest.mark.parametrize("case", BAD_DUMPS)
def test_a_damaged_or_hostile_dump_is_refused(case):
    with pytest.raises(ParseError):
        triage_files({"rank_0": BAD_DUMPS[case]})


HEADING = "Job summary\n===========\n\nCommunicators... (0.01s)\n=============\n\n"
COUNTS = "#0-0 (27a079b828ff0001) MISMATCH\n  Communicator ranks have different {} operation counts\n"
RANK_5 = "  Rank 5 has launched up to operation {} -- GPU 1 managed by process 9005 on node 192.0.2.2\n"
OTHERS = "  7 ranks have launched up to operation {}\n"
BEHIND = COUNTS.format("AllReduce") + OTHERS.format(90) + RANK_5.format(89)
REPORTS = {
    "dead": (
        "DEAD\n  1 job process is considered dead (unreachable via the RAS network)\n"
        "  Process 9005 on node 192.0.2.2 managing GPU 1\n",
        ("undetermined", "node02", ""),
    ),
    "unresponsive": (
        "#0-0 (27a079b828ff0001) INCOMPLETE\n  Missing communicator data from 1 rank\n"
        "  Rank 5 -- GPU 1 managed by process 9005 on node 192.0.2.2\n",
        ("undetermined", "node02", ""),
    ),
    "behind": (BEHIND, ("undetermined", "node02", "")),
    "another collective": (
        BEHIND + COUNTS.format("Broadcast") + OTHERS.format(3) + RANK_5.format(4),
        ("application", "node02", ""),
    ),
    "an error, perhaps a victim's": (
        "#0-0 (27a079b828ff0001) ERROR\n  Asynchronous error on 1 rank\n"
        "  Rank 5 reported Remote process error -- GPU 1 managed by process 9005 on node 192.0.2.2\n",
        ("undetermined", "", ""),
    ),
    "nothing wrong": ("", ("undetermined", "", "")),
}


@pytest.mark.parametrize("case", REPORTS)
def test_a_ras_report_names_the_host_and_drains_none(case):
    text, want = REPORTS[case]
    assert answer(triage_files({"job.out": text_of(start_up(8)), "ras.txt": HEADING + text})) == want


@pytest.mark.parametrize(
    "line", ["{}\r", "{}\r\n", "node01: {}\n", " 0: {}\n", "2025-03-12T04:10:31.1Z {}\n", "> {}\n"]
)
def test_a_ras_report_reads_alike_however_it_was_saved(line):
    text = "".join(map(line.format, (HEADING + BEHIND).splitlines()))
    assert triage_files({"ras.txt": text}).ranks == (5,)


def test_a_rank_that_has_caught_up_by_the_next_report_is_not_named():
    assert not triage_files({"ras.txt": HEADING + BEHIND + HEADING}).shows_failure


def test_ranks_that_a_report_only_counts_do_not_hide_the_one_that_it_names():
    report = RasReport({"unresponsive": [Ranks(5, "node02", 1, ""), Ranks(None, None, None, "", 12)]})
    assert judge_ras(report, Layout()).findings[0].component == "node02, rank 5, GPU 1"


def test_a_ras_report_alone_says_what_it_shows():
    assert "RAS shows no dead rank" in triage_files({"ras.txt": HEADING}).findings[0].message


@pytest.mark.parametrize("above", ["SERVER PROTOCOL 2\nOK\n", "```json\n", "ann@node01:~$ ncclras -f json\r\n"])
@pytest.mark.parametrize("is_missing", [True, False])
def test_a_ras_report_in_json_names_the_rank(is_missing, above):
    def row(rank, **more):
        return {"rank": rank, "host": f"192.0.2.{rank // 4 + 1}", "cuda_dev": rank % 4, "status": {}} | more

    ranks = [row(rank, collective_counts={"AllReduce": 89 if rank == 5 else 90}) for rank in range(8)]
    missing = [ranks.pop(5) and row(5, status={"unresponsive": True, "considered_dead": False})] if is_missing else []
    communicator = {"hash": "0x1", "size": 8, "ranks": ranks, "missing_ranks": missing}
    text = above + json.dumps({"nccl_version": "2.29.1", "communicators": [communicator]})
    result = triage_files({"ras.json": text})
    assert (result.hosts, result.ranks) == (("192.0.2.2",), (5,))
