"""Damaged input gives a result or a clear error. The other parsers are fuzzed beside their own tests."""

import json
import pickle
import re
import shutil
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial.core.errors import ParseError, UsageError
from seatrial.parsers import dcgmi, iperf3, slurm
from seatrial.parsers.infiniband import ufm_rest
from seatrial.parsers.infiniband.cabling_plan import read_cabling_plan
from seatrial.parsers.infiniband.list_files import NAMES, read_lists
from seatrial.parsers.job import slurm as job_slurm
from seatrial.parsers.kernel import window
from seatrial.reporting.records import to_json
from seatrial.run.inspection import inspect_text
from tests.helpers import stress_hosts
from tests.helpers.damage import assert_no_internal_error, damaged, damaged_bytes, damaged_json, fewer, with_damage
from tests.helpers.gpu_hosts import host
from tests.helpers.jobs import start_up, text_of, triage_files, watchdog
from tests.helpers.needs import CHECKOUT, GOLDEN
from tests.helpers.saved_output import golden

FABRIC = CHECKOUT / "tests/formats/infiniband"
HUGE = "9" * 400

CELLS = ("77", "77", "job", "ann", "FAILED", "1:0", "0:0", "1800000000", "1800000900", "n[1-4]", "sbatch -o 'a b' x.sh")
TEXTS = {
    "sacct": (
        lambda text: job_slurm.parse_sacct(text, (*job_slurm.FIELDS, "SubmitLine")),
        "".join(job_slurm.DELIMITER.join((job, *CELLS[1:])) + "\n" for job in ("77", "77.0")),
    ),
    "scontrol show job": (
        job_slurm.parse_scontrol,
        "JobId=77 ArrayJobId=70 ArrayTaskId=7 JobName=x\n   UserId=ann(1000)\n   JobState=COMPLETING Reason=NodeDown\n"
        "   StartTime=1800000000 EndTime=1800000900\n   NodeList=n[1-2]\n   StdOut=/home/ann/job-77.txt\n",
    ),
    "sinfo": (job_slurm.parse_nodes, "n2|n2|192.0.2.2|1800000000|down*|Not responding\n"),
    "sacctmgr": (job_slurm.parse_events, "n2|1800000000|DOWN*|Not responding\n"),
    "scontrol show node": (
        slurm.parse,
        "NodeName=n1 CPUAlloc=4 CPUEfctv=8 CPUTot=8 Gres=gpu:h100:8(S:0-1) State=MIXED+DRAIN\n"
        "ReservationName=r Nodes=n[1-2] State=ACTIVE\nJobId=77 User=ann\n",
    ),
    "scontrol -d show job": (
        slurm.parse_allocations,
        "JobId=77 JobName=x\n     Nodes=n[1-2] CPU_IDs=0-3,8 Mem=0 GRES=gpu:h100:8(IDX:0-7)\n",
    ),
    "the kernel's lines of a job's time": (
        lambda text: window.parse(text).boots(),
        "-- clock 1800000000 -0330 900.00\n-- journal\n[1799999200.000001] kernel: Linux version 6.8\n-- syslog\n"
        "[Jan 15 04:20:00] [ 77.000000] a\n[2027-01-15T04:21:00-03:30] b\n-- ring\n[   12.000001] c\n-- end\n",
    ),
    "dcgmi health": (
        dcgmi.parse_health,
        "| Overall Health | Warning |\n| GPU | |\n| -> GPU ID: 0 | Warning |\n|    -> Errors | PCIe replays |\n",
    ),
    "iperf3": (iperf3.parse, '{"end": {"sum_received": {"bits_per_second": 2e10}, "sum_sent": {"retransmits": 0}}}'),
}


@pytest.mark.parametrize("name", TEXTS)
@fewer
@given(data=st.data())
def test_a_tools_text(name, data):
    parse, text = TEXTS[name]
    assert parse(text)
    with suppress(ParseError, UsageError):
        assert parse(data.draw(damaged([text]))) is not None


JSON_REPORTS = [
    (path.parent.name, json.loads(text))
    for path in sorted(GOLDEN.glob("*/*.txt"))
    if (text := path.read_text(encoding="utf-8").strip()).startswith("{") and text.endswith("}")
]


@given(data=st.data())
def test_a_report_in_json(data):
    kind, report = data.draw(st.sampled_from(JSON_REPORTS))
    assert_no_internal_error(inspect_text(json.dumps(data.draw(damaged_json([report])), indent=1), kind).results)


def assert_drains_nothing(files):
    """Neither a dump nor a RAS report holds a hardware sign."""
    with suppress(ParseError):
        assert triage_files(files).drain == ()


DUMPS = {path.name: path.read_bytes() for path in sorted(GOLDEN.glob("job-log/flight-recorder-behind/*"))}
DUMP = json.loads(DUMPS[min(DUMPS)])
DUMP["entries"] = DUMP["entries"][-2:]
LOG = {"job.out": text_of(start_up(8), watchdog(0))}


@given(
    damaged_bytes([pickle.dumps(DUMP, 2)])
    | damaged_json([DUMP]).map(pickle.dumps)
    | damaged_json([DUMP]).map(json.dumps)
)
def test_a_flight_recorder_dump(dump):
    assert_drains_nothing(DUMPS | {min(DUMPS): dump})


PROCESS = "GPU 1 managed by process 9005 on node 192.0.2.2"
RAS_TEXTS = [
    f"Job summary\n===========\n\n#0-0 (27a079b828ff0001) {text}\n"
    for text in (
        f"INCOMPLETE\n  Missing communicator data from 1 rank\n  Rank 5 -- {PROCESS}",
        f"ERROR\n  Asynchronous error on 1 rank\n  Rank 5 reported Remote process error -- {PROCESS}",
        "DEAD\n  1 job process is considered dead\n  Process 9005 on node 192.0.2.2 managing GPU 1",
        "MISMATCH\n  Communicator ranks have different AllReduce operation counts\n"
        f"  7 ranks have launched up to operation 90\n  Rank 5 has launched up to operation 89 -- {PROCESS}",
    )
]
RANKS = [
    {"rank": n, "host": f"192.0.2.{n}", "cuda_dev": 0, "status": {"init_state": 0}, "collective_counts": {"Send": ops}}
    for n, ops in enumerate([9, 9, 8])
]
MISSING = [{"rank": 3, "host": "192.0.2.3", "cuda_dev": 0, "status": {"considered_dead": True}}]
RAS = [
    {"nccl_version": "2.29.1", "communicators": [{"hash": "0x1", "size": 4, "ranks": RANKS, "missing_ranks": missing}]}
    for missing in ([], MISSING)
]


@given(damaged(RAS_TEXTS) | damaged_json(RAS).map(json.dumps), st.booleans())
def test_a_ras_report(report, has_log):
    assert_drains_nothing({"ras": report} | (LOG if has_log else {}))


PORT = {"logical_state": "Active", "physical_state": "Link Up", "active_width": "4x", "active_speed": "HDR"}
UFM = [
    [
        PORT | {"name": "a1_1", "number": 1, "node_description": "leaf01:1", "system_name": "leaf01", "peer": "b2_1"},
        PORT | {"name": "b2_1", "number": 1, "node_description": "n1 mlx5_0", "system_name": "n1", "peer": "a1_1"},
    ],
    {"Ports": {"a1_1": {"statistics": {"Infiniband_SymbolErrors": 9}}}},
]


@fewer
@given(damaged_json(UFM[:1]), damaged_json(UFM[1:]) | st.just(UFM[1]))
def test_ufms_responses(ports, counters):
    with suppress(ParseError):
        assert ufm_rest.parse_counters(counters, ufm_rest.parse_ports(ports))


@fewer
@given(st.sampled_from([*NAMES, "cabling.csv"]), st.data())
def test_a_cabling_plan_or_list_file(name, data):
    shutil.copytree(FABRIC, ".", dirs_exist_ok=True)
    Path(name).write_text(data.draw(damaged([(FABRIC / name).read_text()])), errors="replace")
    with suppress(UsageError):
        assert read_lists(Path()).links if name in NAMES else read_cabling_plan(Path(name))


@pytest.fixture(scope="module")
def stress_runs():
    machine, wrong = host(gpus=2), stress_hosts.fault(1, "exact", count=3)
    copies = stress_hosts.timed(machine, "copy_task")
    return {"gpu": stress_hosts.stressed(machine, wrong), "host_bandwidth": copies, "peer_bandwidth": copies}


@fewer
@given(data=st.data())
def test_what_a_stress_trial_printed(stress_runs, data):
    check = data.draw(st.sampled_from(sorted(stress_runs)))
    machine, trial = stress_runs[check]
    assert_no_internal_error([stress_hosts.judged(check, (machine, with_damage(trial, data)))])


@pytest.mark.parametrize(
    ("name", "pattern", "replacement", "status"),
    [
        ("nccl-tests/json-report", r'"size": ?\d+', f'"size": {HUGE}', "unknown"),
        ("ibstat/healthy", r"Base lid: \d+", f"Base lid: 0x{HUGE * 20}", "unknown"),
        ("mlxlink/ndr-healthy", r"(Link Down Counter +): \d+", rf"\1: {HUGE}", "unknown"),
        ("fwupd/history-json-2.0", r'"UpdateError" ?: ".*"', '"UpdateError": 7', "warn"),
    ],
)
def test_what_fuzzing_has_found(name, pattern, replacement, status):
    text, count = re.subn(pattern, replacement, golden(name))
    found = inspect_text(text)
    assert count and to_json(found.data)
    assert_no_internal_error(found.results)
    assert found.status == status
