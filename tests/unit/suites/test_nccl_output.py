"""The rules for the output of nccl-tests and for NCCL's log."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial.checks import Expected, Findings
from seatrial.core.precompiled import read_table
from seatrial.parsers.nccl import log as nccl_log
from seatrial.parsers.nccl import nccl_tests
from seatrial.run.inspection import inspect_text
from seatrial.suites.rules.nccl import warnings
from seatrial.suites.rules.nccl.logs import judge_log, judge_setup, socket_fallback
from seatrial.suites.rules.nccl.results import LARGE_BYTES, judge_run, judge_speed
from tests.helpers.nccl_text import GIB, log, rank_log, row, set_up, table, warning
from tests.helpers.needs import GOLDEN

HEALTHY = rank_log("a", 0) + rank_log("b", 1)
SPARKS = {"gpu": "NVIDIA GB10"}
H100 = {"gpu": "NVIDIA H100 80GB HBM3", "hosts": "a" * 8, "collective": None}


def told(findings):
    return "\n".join(f"{f.severity} {f.component}: {f.message}" for f in findings)


def inspected(text):
    return told(finding for result in inspect_text(text).results for finding in result.findings)


def judged(rule, parsed, **options):
    findings = Findings()
    rule(parsed, findings, **options)
    return told(findings.items)


def says(text, words):
    """Exactly one finding with these words; or, with none given, no finding."""
    return words in text and "\n" not in text if words else not text


@pytest.mark.parametrize(
    ("line", "figures"),
    [
        ("64 16 float sum -1 9.1 1.00 2.00 0 9.2 3.00 4.00 7", [(2, 0, None), (4, 7, None)]),
        ("[1,0]<stdout>: 64 16 half none 0 9.1 1.00 2.00 0 9.2 3.00 4.00 N/A", [(2, 0, None), (4, None, None)]),
        (" 0: 64 16 bfloat16 9.1 1.00 2.00 2e-07 9.2 3.00 4.00 1e+00", [(2, None, 2e-07), (4, None, 1)]),
        ("64 16 int8 sum -1 1.2e+07 1.00 2.00 1e+06 9.2 3.0", [(2, 1e6, None)]),
        ("64 16 float sum -1 9.1 1.00 2.00 0 9.2 3.00 4.00 0 2026-01-02 03:04:05", [(2, 0, None), (4, 0, None)]),
        ("64 16 float sum -1 9.1 1.00 2.00 0 8 9 9 1.5 9.2 3.00 4.00 0 8 9 9 1.5", [(2, 0, None), (4, 0, None)]),
    ],
)
def test_each_layout_of_a_row_is_read(line, figures):
    (read,) = nccl_tests.parse(line).rows
    assert [(t.busbw_gbyte_s, t.wrong, t.largest_error) for t in read.timings] == figures


@pytest.mark.parametrize("host", ["node1", "a.example.com"])
@pytest.mark.parametrize("wrong", ["0", "N/A"])
def test_a_log_line_may_land_after_any_part_of_a_row(host, wrong):
    whole = row(GIB, 20, wrong)
    for at in (0, whole.index("-1") + 2, whole.index(f" {wrong} ", 50) + len(wrong) + 1, len(whole) - 1):
        text = table([whole[:at] + log(host, "Connected all rings") + whole[at:]])
        assert nccl_tests.parse(text).rows == nccl_tests.parse(table([whole])).rows, at


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (table([row(GIB, 13.3)], **SPARKS), ""),
        (table([row(GIB, 13.2)], **SPARKS), "warn a, b: Bus bandwidth is 13.2 GB/s at 1 GiB, expected at least 13.3"),
        (table([row(GIB, 3)], collective=None, **SPARKS), "Bus bandwidth is 3 GB/s"),
        (table([row(GIB, 3)], collective="alltoall", **SPARKS), ""),
        (table([row(LARGE_BYTES, 3)], **SPARKS), "at 256 MiB"),
        (table([row(LARGE_BYTES - 4, 3)], **SPARKS), ""),
        (table([row(GIB, 120, ratio=1.75)], **H100), "expected at least 293.3"),
        (table([row(GIB, 120, ratio=0.875)], **H100), ""),
        (table([row(GIB, 120, ratio=1.5)], **H100 | {"hosts": "aaaa"}), ""),
        (table([row(GIB, 120)], **H100 | {"hosts": "ab" * 8, "collective": "all_reduce"}), ""),
        (table([row(GIB, 40), row(2 * GIB, 20)]), ""),
        (table([row(GIB, 40), row(2 * GIB, 19.9)]), "warn a, b: Bus bandwidth is 19.9 GB/s at 2 GiB, after 40"),
        (table([row(GIB, 9)]).replace("11.5", "11.5 FAILED"), "fail a, b: The mean bus bandwidth, 11.5"),
        (table([row(GIB, 9)], out_of_bounds=1), "fail a, b: The collective gave wrong values"),
        (row(GIB, 9, "1"), "fail NCCL: The collective gave wrong values, up to 1 in one test"),
        (row(GIB, 9, "9e-01"), "unknown NCCL: The table ends at 1 GiB"),
        (row(GIB, 9, "1e+00") + "# Out of bounds values : 0 OK", ""),
        (table([row(8, 0)]).replace("Rank  1", "Rank  0"), "warn a, b: 2 jobs of one rank each"),
        ("b: Test CUDA failure common.cu:1 'out of memory'", "ran out of memory"),
        ("b: Test CUDA failure common.cu:1 'unspecified launch failure'", "failed: unspecified launch failure"),
        (table([]), "unknown a, b: The table has no rows"),
        (table([row(GIB, 9)]) + table([]).split("#\n")[0], "unknown"),
        (table([row(8, 0)], hosts="a"), "unknown a: Only one rank took part"),
        (table([row(GIB, 0)], hosts=""), "Only one rank"),
        (table([row(8, 0)]), ""),
        (table([row(GIB, 0)]), "unknown a, b: Only one rank"),
        (table([row(GIB, 9)]) + warning("Connection closed by remote peer b<9>"), ""),
        (table([row(GIB, 9)]) + warning("Call to ibv_reg_mr failed"), "warn a: ibv_reg_mr failed"),
        (row(GIB, 9) + warning("Call to ibv_reg_mr failed"), "fail a: ibv_reg_mr failed"),
        (row(GIB, 40) + row(2 * GIB, 9), "unknown NCCL: The table ends at 2 GiB"),
        (row(GIB, 9, "1e+00"), "wrong values, first at 1 GiB"),
        ("b: Test timeout (60s) common.cu:1", "fail b: The test stopped"),
        (table([]) + "mpirun noticed that process rank 1 on node b exited on signal 9 (Killed).", "signal 9"),
        (table([row(GIB, 20)], **SPARKS) + rank_log("a", 0, way="") + rank_log("b", 1, way=""), ""),
        (table([row(GIB, 20)]) + rank_log("a", 0, way="") + rank_log("b", 1), "warn a: GPUDirect"),
    ],
    ids=lambda value: value if len(value) < 80 else "",
)
def test_a_table_is_judged(text, words):
    assert says(inspected(text), words), inspected(text)


def test_a_live_run_is_held_to_its_ranks_and_floor():
    run = nccl_tests.parse(table([row(GIB, 20)]))
    assert judge_run(run, Findings(), ranks=2)
    assert not judge_run(run, Findings(), ranks=3)
    assert "unknown a, b: 2 ranks took part, expected 3" in judged(judge_run, run, ranks=3)
    assert judged(judge_speed, run, floor=Expected(20, "us")) == ""
    assert judged(judge_speed, run, floor=Expected(20.1, "us")).startswith("fail")


def test_findings_quote_the_lines_that_show_them():
    def evidence(text):
        return inspect_text(text).results[0].findings[0].evidence

    assert evidence(table([row(GIB, 40), row(2 * GIB, 9)])).startswith(f"{2 * GIB} ")
    assert evidence(log("a", "x via P2P/IPC", "x [send] via NET/Socket/0")).endswith("via NET/Socket/0")


def test_the_json_report_is_judged_like_the_table():
    text = (GOLDEN / "nccl-tests/json-report.txt").read_text()
    assert says(inspected(text.replace("24.0", "3.0")), "warn spark1, spark2: Bus bandwidth is 3 GB/s")
    assert says(inspected(text.replace('"unchecked"', "false")), "NCCL_TESTS_MIN_BW")
    assert says(inspected(text.partition(',"out_of_bounds"')[0] + "}"), "without its closing lines")
    assert says(inspected(text[:-20]), "truncated or corrupt")
    assert says(inspected(text.replace('[""]', '["Call to ibv_reg_mr failed"]')), "ibv_reg_mr")


@given(st.data())
def test_no_beginning_of_a_faulty_run_passes(data):
    text = table([row(1024, 1), row(GIB, 20, "12")], out_of_bounds=2).replace("#\n", HEALTHY, 1)
    assert inspect_text(text[: data.draw(st.integers(0, len(text)))]).status != "pass"


_NO_MNNVL = "MNNVL (cliqueSize 8) is available but not working on this system. Check the IMEX"
COMPLAINTS = {
    f"{_NO_MNNVL} channel configuration (/dev/nvidia-caps-imex-channels).": "has no IMEX channel",
    f"{_NO_MNNVL} configuration (nvidia-imex-ctl -N).": "IMEX is not working",
    "NET/IB : Got async event : client reregistration": "",
    "ras/client_support.cc:181 NCCL WARN Call to bind failed: Address already in use": "",
    "NET/IB : Got completion with error 12, opcode 0, len 0, vendor err 129": "fail a: RDMA retry count exceeded",
    "NET/IB : Got completion from peer fe80::1%ib0<3> with error 5, opcode 0": "earlier error: peer fe80::1%ib0",
    "NET/IB : Got completion from peer b<3> with status=4 opcode=1 len=12": "reach the memory",
    "NET/IB : Got completion from peer b<3> with status=13 opcode=1": "completion status 13",
    "NET/IB : mlx5_3:1 Got async event : port error": 'reported "port error" during the job: on mlx5_3',
    "Call to ibv_modify_qp failed with 61 No data, on dev r0:1,\n  local GID index 3, local GID ::, x": "index 3 is an",
    "Call to ibv_modify_qp failed with 110, local GID index 3, local GID ::ffff:192.0.2.1, x": "could not be set up",
    "Call to ibv_reg_mr_iova2 failed with error Bad address": "could not be registered",
    "Call to ibv_create_cq failed with error Cannot allocate memory": "locked memory",
    "NET/IB : Unable to open device mlx5_2": "warn a: An RDMA device could not be opened: on mlx5_2",
    "socketFinalizeAccept: wrong type 4 != 3": "different networks",
    "Bootstrap : no socket interface found": "NCCL_SOCKET_IFNAME",
    "Error: network IB not found.": "not available",
    "socketStartConnect: Connect to 192.0.2.2<9> failed : No route to host": "No route to host: peer 192.0.2.2",
    "socketPollConnect: connect to 192.0.2.2<9> returned Connection refused, exceeded": "refused: peer 192.0.2.2",
    "Error while creating shared memory segment /dev/shm/nccl-x (size 9637888)": "/dev/shm",
    "Duplicate GPU detected : rank 0 and rank 1 both on CUDA device 1000": "same GPU",
    "Cuda failure 2 'out of memory'": "ran out of memory",
    "Cuda failure 802 'system not yet initialized'": "NVSwitch",
    "Cuda failure 'CUDA driver version is insufficient for CUDA runtime version'": "is incompatible",
    "Cuda failure 'an illegal memory access was encountered'": "failed: an illegal memory access was encountered",
    "nvmlDeviceGetHandleByIndex(1) failed: Unknown Error": "nvmlDeviceGetHandleByIndex failed: Unknown Error",
    "NET/Socket : message truncated : receiving 4096 bytes instead of 8": "disagree",
    "socketProgress: Connection closed by remote peer b<9>": "fail a: The connection to another rank was closed",
    "[Rank 1] Watchdog caught collective operation timeout": "(timeout): seen by rank 1",
    "ProcessGroupNCCL's watchdog got stuck for 600 seconds": "waited for the others",
    "ncclSystemError: System call failed": "NCCL stopped: ncclSystemError",
    "NET/OFI Request completed with error. RC: 21": "fail a: The Libfabric (EFA) plugin failed: Request",
    "Could not find NET with id 0": "lacks a network device",
    "CUDA error: uncorrectable NVLink error detected": "A CUDA call failed: uncorrectable NVLink error",
    "NCCL error in: a.cpp:1": "NCCL stopped: NCCL error",
    "group.cc:65 -> 3": "A call to NCCL failed with error 3",
    "Something new": "warn a: NCCL warned: Something new",
}


@pytest.mark.parametrize(("message", "words"), COMPLAINTS.items())
def test_each_complaint_has_its_cause(message, words):
    assert says(inspected(HEALTHY + warning(message)), words), inspected(HEALTHY + warning(message))


def test_sockets_are_put_down_to_a_libfabric_plugin_that_did_not_start():
    text = warning("NET/OFI aws-ofi-nccl initialization failed") + log("a", "Using network Socket")
    assert "because the Libfabric plugin did not start" in inspected(text)


def test_every_rule_has_a_case_above():
    assert len(read_table(Path(warnings.__file__).with_suffix(".yaml"))) == len(COMPLAINTS) - 1


def test_many_ranks_and_their_echoes_give_one_finding():
    cause = "".join(warning("Call to ibv_reg_mr failed", f"n{number}") for number in range(10))
    echoes = warning("Connection closed by remote peer n1<9>") + "RuntimeError: NCCL error: internal error\n"
    assert says(inspected(echoes + cause + warning("Something new")), "n6, n7 and 2 more: ibv_reg_mr failed")
    assert says(inspected(echoes), "was closed")
    assert inspected(echoes + warning("Unable to open device mlx5_2")).count("\n") == 1


def test_pytorch_passes_on_the_cause_under_its_own_error():
    text = "ncclSystemError: System call failed.\nLast error:\nBootstrap : no socket interface found\n"
    assert says(inspected(text), "NCCL_SOCKET_IFNAME")


SOCKET = "Using network Socket"
NO_GPUDIRECT = "NET/IB : GPU Direct RDMA Disabled for HCA 0 'mlx5_0'"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (rank_log("a", 0) + log("b", SOCKET), "fail b: NCCL fell back"),
        (log("a", "NCCL_IB_DISABLE set by environment to 1.", SOCKET), "warn a: NCCL fell back to TCP"),
        (log("a", "NCCL_IB_DISABLE set by environment to 1."), "because NCCL_IB_DISABLE is 1"),
        (log("a", "NET/IB : No device found.", SOCKET), "because it found no RDMA device"),
        (rank_log("a", 0, ["rocep1s0f0", "roceP2p1s0f0"], way=""), ""),
        (rank_log("a", 0, ["rocep1s0f0"], [0]), "warn a: NCCL has only rocep1s0f0"),
        (rank_log("a", 0, ["mlx5_0"], [0]), ""),
        (log("a", "Failed to open libibverbs.so[.1]", SOCKET), "libibverbs is missing"),
        (log("a", SOCKET, set_up(0)) + log("a", SOCKET, set_up(1), pid=7), ""),
        (log("a", SOCKET, "comm 0x1 rank 0 nRanks 8 nNodes 1 localRanks 8", set_up(0, 8)), ""),
        (log("a", SOCKET, "comm 0x1 rank 0 nRanks 8 nNodes 2 localRanks 4", set_up(0, 8)), "fell back"),
        (log("a", "Ring 00 : 0 -> 1 [send] via NET/IB/0", set_up(0)), ""),
        (log("a", "Using network IB", NO_GPUDIRECT), "GPUDirect RDMA is off"),
        (
            log("a", "NET/IB : GPU Direct RDMA Enabled for HCA 1", "Using network IB", set_up(0))
            + log("a", NO_GPUDIRECT, "Using network IB", pid=7),
            "",
        ),
        (log("a", "x [send] via NET/IB/0", "x [receive] via direct shared memory", set_up(0)), ""),
        (log("a", SOCKET) + log("b", "NCCL version 2.27.7"), "warn a: NCCL fell back"),
        (rank_log("a", 0) + log("b", "Using network IB"), ""),
        (log("a", "Using network IB"), "unknown NCCL: The log ends before"),
        (log("a", "Using network IB", "NET/IB : GPU Direct RDMA Enabled for HCA 1", NO_GPUDIRECT, set_up(0)), ""),
        (rank_log("a", 0) + rank_log("b", 1, ["mlx5_0"], [0]), "warn b: NCCL has 1 RDMA devices here (mlx5_0), and 2"),
        (rank_log("a", 0) + rank_log("b", 1).replace("2.27.7", "2.21.5"), "warn NCCL: The ranks run different"),
        (rank_log("a", 0), ""),
        (HEALTHY + log("b", set_up(1, stage="START")), "unknown b: The log ends before"),
    ],
    ids=lambda value: value if len(value) < 60 else "",
)
def test_a_log_is_judged(text, words):
    assert says(inspected(text), words), inspected(text)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (rank_log("a", 0), ""),
        (rank_log("a", 0, used=[0]), "warn a: NCCL did not use mlx5_1; it used mlx5_0"),
        (rank_log("a", 0, ["mlx5_1"], used=[]), "did not use mlx5_0"),
        (rank_log("a", 0, used=[2]) + log("a", "NET/IB : Made virtual device [2] name=mlx5_0+mlx5_1 ndevs=2"), ""),
        (log("a", "NET/IB : Using [0]={[0] mlx5_0:1/IB, [1] mlx5_1:1/IB} [RO]", "x [send] via NET/IB/0"), ""),
        (log("a", SOCKET), "fail a: NCCL fell back"),
        (log("a", "Using network Libfabric"), ""),
    ],
    ids=lambda value: value if len(value) < 60 else "",
)
def test_a_live_log_is_held_to_the_hosts_devices(text, words):
    assert says(judged(judge_log, nccl_log.parse(text), hcas={"a": ["mlx5_0", "mlx5_1"]}), words)


def test_the_ranks_that_never_arrived_are_named():
    waiting = nccl_log.parse(log("a", set_up(0, 4, "START")) + log("c", set_up(2, 4, "START")))
    assert says(judged(judge_setup, waiting), "unknown NCCL: 2 of 4 ranks never arrived")
    assert waiting.absent_ranks(4) == [1, 3]


@pytest.mark.parametrize("place", ["group.cc:708", "group.cc:708 (ncclGroupEndInternal)"])
def test_a_failed_call_fails_the_job_in_either_layout(place):
    text = f"a:7:7 [0] x.cc:1 NCCL WARN Something new\na:7:7 [0] NCCL INFO {place} -> 2\n"
    assert inspect_text(text).status == "fail"


@pytest.mark.parametrize("fields", ["1", "1:0", "1:3:1", "1::1"])
def test_devices_are_read_with_or_without_their_rail_and_plane(fields):
    text = (
        f"a:7:7 [0] NCCL INFO NET/IB : Using [0]mlx5_0:{fields}/IB [1]mlx5_1:{fields}/RoCE [RO]; OOB eth0:10.0.0.1<0>"
    )
    assert nccl_log.parse(text).processes[0].devices == ("mlx5_0", "mlx5_1")


@pytest.mark.parametrize(
    ("busbw", "gpu", "hosts", "words"),
    [
        (4, "NVIDIA H200", "aaaabbbb", "warn NCCL: Bus bandwidth peaks at 4 GB/s"),
        (11, "NVIDIA H200", "aaaabbbb", ""),
        (4, "NVIDIA L40S", "aaaabbbb", ""),
        (4, "NVIDIA H200", "ab", ""),
    ],
)
def test_training_nodes_that_are_slower_than_any_fabric_are_a_warning(busbw, gpu, hosts, words):
    assert says(inspected(table([row(2**27, busbw)], hosts, gpu)), words)


TRAINING_NODES = {"gpu": "NVIDIA H100 80GB HBM3", "hosts": "aaaabbbb"}


@pytest.mark.parametrize(
    ("rows", "ranks", "said", "unsaid"),
    [
        ([row(2**20, 2)], TRAINING_NODES, "that needs messages of", "100 Gb/s"),
        ([row(2**20, 3), row(GIB, 2)], TRAINING_NODES, "peaks at 2 GB/s", "that needs messages of"),
        ([row(GIB, 20)], {}, "no floor is known", "that needs messages of"),
        ([row(4 * GIB, 470)], H100 | {"collective": "all_reduce"}, "pass", "was not judged"),
        ([row(GIB, 6), row(2 * GIB, 2)], TRAINING_NODES, "after 6", "100 Gb/s"),
    ],
    ids=["small messages", "only large messages count", "no floor", "a floor", "another fault"],
)
def test_what_is_said_of_a_pasted_bandwidth(rows, ranks, said, unsaid):
    (result,) = inspect_text(table(rows, **ranks)).results
    text = f"{result.status} {result.message} {result.detail}"
    assert said in text and unsaid not in text, text


@pytest.mark.parametrize(
    "messages",
    [
        ["NET/OFI Selected provider is efa, fabric is efa (found 2 nics)", "Using network Socket"],
        ["Using network Socket"],
        ["Using network IB", "Channel 00/0 : 0[0] -> 1[0] [send] via NET/Socket/0"],
    ],
)
def test_plain_sockets_are_not_put_down_to_libfabrics_provider(messages):
    assert "(network Socket)" in inspected(log("a", *messages))


def test_a_plugin_that_did_not_start_is_quoted_and_no_other_warning():
    text = warning("Something new") + warning("NET/OFI aws-ofi-nccl initialization failed")
    finding = socket_fallback(nccl_log.parse(text + log("a", "Using network Socket")), None)
    assert "initialization failed" in finding.evidence and "Something new" not in finding.evidence
