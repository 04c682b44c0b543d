"""The rules that read what nccl-tests and our payload print in a trial."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial.core.errors import ParseError
from seatrial.core.model import Evidence, Trial
from seatrial.core.structs import replace
from seatrial.load.nccl.log import trimmed
from seatrial.load.nccl.pytorch import MARK
from seatrial.load.pairs.ports import ALL_RAILS
from seatrial.suites.fabric.test_nccl import BUS_BANDWIDTH
from seatrial.suites.rules.nccl import nccl_tests, pytorch
from tests.helpers.collectives import run_collectives, step
from tests.helpers.pairs import RecordingSession, names


def events(*said, log="", **evidence):
    lines = [MARK + json.dumps(event) for event in ({"began": 0}, *said)]
    return Evidence("\n".join([log, *lines]), **evidence)


def finished(first, seconds=(0.1, 0.3), wrong=0, **more):
    return events(*({"rank": first + n, "bytes": 10**9, "seconds": seconds, "wrong": wrong} for n in (0, 1)), **more)


def waiting(first, *entered):
    return events({"first_rank": first, "entered": entered}, returncode=None, cut_off="was stopped")


def payload_result(one, other, operation="all_reduce", **ending):
    setup = step(gpus=2, rails=2, operation=operation).setup("pytorch") | ending
    return pytorch.read_trial(Trial(("n01", "n02"), setup, {"n01": one, "n02": other}))


@pytest.mark.parametrize(("operation", "busbw"), [("all_reduce", 7.5), ("all_gather", 3.75)])
def test_bus_bandwidth_is_the_algorithms_times_the_operations_factor(operation, busbw):
    result = payload_result(finished(0), finished(2), operation)
    assert [sample.value for sample in result.samples] == [pytest.approx(busbw)] * 2
    assert not result.symptoms


STOPPED, HUNG = {"stopped": ["n01"]}, {"stopped": ["n01", "n02"], "hung": True}
SOCKETS = "n02:7:7 [0] NCCL INFO NET/IB : No device found.\nn02:7:7 [0] NCCL INFO Using network Socket"
ONE_HCA = "n02:7:7 [0] NCCL INFO NET/IB : Using [0]mlx5_0:1/IB\nn02:7:7 [0] NCCL INFO Using network IB"
RETRIES = "n02:7:7 [0] net_ib.cc:1 NCCL WARN NET/IB : Got completion from peer 198.19.0.1<1> with status=12 opcode=0"


def failed(error, arrived=True, **more):
    return events({"rank": 2, "error": error, "arrived": arrived}, returncode=1, **more)


@pytest.mark.parametrize(
    ("other", "ending", "severity", "host", "words"),
    [
        (waiting(2, 1, 0), HUNG, "fail", "n02", "did not finish in 300 s: rank 3 of n02 never arrived"),
        (Evidence(returncode=None), HUNG, "fail", "n02", "rank 2, 3 of n02 never arrived"),
        (waiting(2, 5, 4), HUNG, "fail", None, "every rank joined (rank 3 of n02 fell behind)"),
        (waiting(2, 5, 5), STOPPED, "unknown", None, "interrupted"),
        (Evidence("", "No module named torch", 1), STOPPED, "unknown", "n02", "PyTorch did not start"),
        (failed("ImportError: PyTorch is built without CUDA", False), STOPPED, "unknown", "n02", "without CUDA"),
        (failed("OutOfMemoryError: CUDA out of memory", False), STOPPED, "unknown", "n02", "out of memory"),
        (failed("OutOfMemoryError: CUDA out of memory"), STOPPED, "unknown", "n02", "ran out of memory or was killed"),
        (failed("DefaultCPUAllocator: can't allocate memory"), STOPPED, "unknown", "n02", "out of memory"),
        (events({"rank": 3, "exit_code": -9}, returncode=1), STOPPED, "unknown", "n02", "was killed"),
        (
            failed("RuntimeError: errno: 98 - Address already in use"),
            STOPPED,
            "unknown",
            "n02",
            "port is already in use",
        ),
        (failed("DistNetworkError: name: EADDRINUSE"), STOPPED, "unknown", "n02", "port is already in use"),
        (failed("RuntimeError: CUDA error: uncorrectable ECC", False), STOPPED, "fail", "n02", "Rank 2 failed"),
        (events({"rank": 3, "exit_code": -11}, returncode=1), STOPPED, "fail", "n02", "Rank 3 failed (signal 11)"),
        (failed("RuntimeError: Connection closed"), STOPPED, "fail", None, "all_reduce failed (RuntimeError"),
        (failed("DistBackendError: remote", log=RETRIES), STOPPED, "fail", None, "198.19.0.1"),
    ],
)
def test_a_payload_that_did_not_finish(other, ending, severity, host, words):
    result = payload_result(waiting(0, 5, 5), other, **ending)
    [symptom] = result.symptoms
    assert (result.samples, symptom.finding.severity, symptom.host) == ((), severity, host)
    assert words in symptom.finding.message


@pytest.mark.parametrize(
    ("other", "severity", "host", "is_bad", "words"),
    [
        (finished(2, wrong=3), "fail", None, True, "no wrong values, but found 3"),
        (finished(2, log=SOCKETS), "fail", "n02", True, "fell back to TCP"),
        (finished(2, log=ONE_HCA), "warn", "n02", False, "did not use mlx5_1"),
    ],
)
def test_a_payload_that_finished_badly(other, severity, host, is_bad, words):
    [symptom] = payload_result(finished(0), other).symptoms
    assert (symptom.finding.severity, symptom.host, bool(symptom.grade)) == (severity, host, is_bad)
    assert words in symptom.finding.message


@pytest.mark.parametrize(
    ("one", "other", "ending", "unrepeated"),
    [
        (finished(0), finished(2, wrong=3), {}, "fail"),
        (waiting(0, 5, 5), waiting(2, 5, 4), HUNG, "warn"),
        (waiting(0, 5, 5), failed("RuntimeError: Connection closed"), STOPPED, "warn"),
        (waiting(0, 5, 5), failed("DistBackendError: remote", log=RETRIES), STOPPED, "warn"),
    ],
)
def test_of_symptoms_that_do_not_recur_only_wrong_values_still_fail(one, other, ending, unrepeated):
    assert [symptom.if_transient for symptom in payload_result(one, other, **ending).symptoms] == [unrepeated]


def test_a_payload_that_ends_well_and_says_nothing_is_neither_a_hang_nor_a_missing_pytorch():
    with pytest.raises(ParseError, match="no result"):
        payload_result(Evidence(), Evidence())


def test_sockets_are_no_fault_where_there_is_no_rdma_port_and_a_warning_of_no_host_goes_to_all():
    log = f"{SOCKETS}\n{SOCKETS.replace('n02', 'n01')}\nNCCL WARN Something new"
    found = payload_result(finished(0), finished(2, log=log), hcas={"n01": [], "n02": []}).symptoms
    assert [(symptom.host, symptom.finding.message) for symptom in found] == [
        (h, "NCCL warned: Something new") for h in names(2)
    ]


@given(st.data())
def test_a_payloads_output_that_is_cut_gives_no_measurement(data):
    whole = finished(2).stdout
    with pytest.raises(ParseError):
        payload_result(finished(0), Evidence(whole[: data.draw(st.integers(0, len(whole) - 1))]))


def table(wrong=0, ranks=(0, 1)):
    devices = "".join(
        f"#  Rank  {r} Group  0 Pid 7 on n0{n + 1} device  0 [0x1b] NVIDIA H100\n" for n, r in enumerate(ranks)
    )
    row = f"  1073741824  268435456  float  sum  -1  22000  48.81  48.81  {wrong}  24000  44.74  44.74  0\n"
    return f"{devices}#  size count type redop root time algbw busbw #wrong\n{row}# Out of bounds values : {wrong} OK\n"


def arrived(*hosts):
    return "".join(f"seatrial: rank {rank} is on {host}\n" for rank, host in enumerate(hosts))


def launched(evidence):
    return nccl_tests.read_trial(Trial(("n01", "n02"), step(rail="r0").setup("nccl-tests"), {"nccl-tests": evidence}))


def test_nccl_tests_gives_each_host_the_measurement_and_its_seconds():
    samples = launched(Evidence(table())).samples
    assert [(f.host, f.value, f.seconds) for f in samples] == [(host, 48.81, [0.022, 0.024]) for host in names(2)]


@pytest.mark.parametrize(
    ("evidence", "severity", "host", "words"),
    [
        (Evidence(table(wrong=9)), "fail", None, "no wrong values, but found 9"),
        (Evidence(table(ranks=(0, 0))), "unknown", None, "2 jobs of one rank each"),
        (Evidence(table(), "", 1), "unknown", None, "did not run"),
        (Evidence("", "mpirun: not found", 127), "unknown", None, "did not run"),
        (Evidence(RETRIES, "", 3), "fail", None, "198.19.0.1"),
        (Evidence(arrived("n01"), returncode=124, cut_off="timed out"), "fail", "n02", "rank 1 of n02 never arrived"),
        (Evidence(arrived("n01", "n02"), returncode=124, cut_off="timed out"), "fail", None, "every rank joined"),
        (Evidence("", returncode=124, cut_off="timed out"), "unknown", None, "did not run"),
        (Evidence(returncode=None, cut_off="dropped the connection"), "unknown", None, "interrupted"),
    ],
)
def test_nccl_tests_that_went_wrong(evidence, severity, host, words):
    result = launched(evidence)
    [symptom] = result.symptoms
    assert (list(result.samples), symptom.finding.severity, symptom.host) == ([], severity, host)
    assert words in symptom.finding.message


def test_only_the_logs_lines_on_the_network_are_kept():
    detail = "n02:7:7 [0] NCCL INFO Trees [0] 1/-1/-1->0->-1\n"
    assert trimmed(Evidence(detail + ONE_HCA + "\n" + table())).stdout == ONE_HCA + "\n" + table()


def nccl_said(message, name="n02"):
    return f"{name}:7:7 [0] init.cc:1 NCCL WARN {message}"


@pytest.mark.parametrize(
    "message",
    [
        "Bootstrap : no socket interface found",
        "Cuda failure 'CUDA driver version is insufficient for CUDA runtime version'",
        "Cuda failure 'peer mapping resources exhausted'",
        "Cuda failure 802 'system not yet initialized'",
        "Duplicate GPU detected : rank 0 and rank 1 both on CUDA device 1b000",
        "Error: network IB not found.",
    ],
)
def test_a_wrong_setup_is_no_fault_of_the_fabric_whichever_program_ran(message):
    ours = payload_result(waiting(0, 5, 5), failed("DistBackendError", log=nccl_said(message)), **STOPPED)
    for result in (ours, launched(Evidence(nccl_said(message), "", 3))):
        assert [(symptom.finding.severity, bool(symptom.finding.remedy)) for symptom in result.symptoms] == [
            ("unknown", True)
        ]


@pytest.mark.parametrize("error", ["invalid device ordinal", "system not yet initialized", "out of memory"])
def test_a_setup_error_that_nccl_tests_itself_reports_fails_no_host(error):
    text = f"n02: Test CUDA failure common.cu:941 '{error}'\n .. n02 pid 7: Test failure common.cu:844\n"
    assert {symptom.finding.severity for symptom in launched(Evidence(text, "", 2)).symptoms} == {"unknown"}


def test_a_rank_whose_libraries_do_not_fit_does_not_fail_its_host():
    error = failed("RuntimeError: CUDA error: no kernel image is available", False)
    [symptom] = payload_result(waiting(0, 5, 5), error, **STOPPED).symptoms
    assert (symptom.finding.severity, symptom.host) == ("unknown", "n02")


def severities(seen):
    _, found = run_collectives(4, seen)
    return {host: str(own.items[0].severity) for host, own in found.items() if own.items}


@pytest.mark.parametrize(
    ("evidence", "on_every_pair"),
    [
        (nccl_said("Cuda failure 700 'an illegal memory access was encountered'"), "unknown"),
        ("NCCL error in: x.cpp:77, internal error", "unknown"),
        (nccl_said("Cuda failure 220 'uncorrectable NVLink error detected during the execution'"), "fail"),
        (RETRIES, "fail"),
    ],
)
def test_an_error_that_every_pair_gives_needs_a_hardware_sign_to_fail(evidence, on_every_pair):
    [symptom] = launched(Evidence(evidence, "", 3)).symptoms
    assert severities(lambda hosts, rail: symptom) == dict.fromkeys(names(4), on_every_pair)
    assert severities(lambda hosts, rail: symptom if "n03" in hosts else 95) == {"n03": "fail"}


def test_ranks_that_crash_on_every_host_fail_none():
    [crash] = payload_result(waiting(0, 5, 5), events({"rank": 3, "exit_code": -11}, returncode=1), **STOPPED).symptoms
    assert set(severities(lambda hosts, rail: replace(crash, host=min(hosts))).values()) == {"unknown"}


def test_a_hosts_seconds_are_pooled_over_its_iterations():
    session, setup = RecordingSession(names(2)), step(gpus=2, rails=2).setup("pytorch")
    for number, own in enumerate(([1, 2], [3, 4, 5]), 1):
        about = {"round": number, "rail": ALL_RAILS, "parts": [ALL_RAILS] * 2, "limit": None, "basis": None}
        session.record(names(2), setup | about, {"n01": finished(0, own), "n02": finished(2, [9])})
    [spread] = [m for m in session.judged(BUS_BANDWIDTH)["n01"].measurements if m.name == "collective_seconds"]
    quartiles = {"p25": 2, "p50": 3, "p75": 4}
    assert spread.details == {
        "rail": ALL_RAILS,
        "group_size": 2,
        "count": 5,
        "min": 1,
        "max": 5,
        "mean": 3,
        **quartiles,
    }


def test_a_host_that_ended_well_adds_no_symptom_to_anothers_local_failure():
    [symptom] = payload_result(finished(0), failed("ImportError: PyTorch is built without CUDA", False)).symptoms
    assert symptom.host == "n02"
