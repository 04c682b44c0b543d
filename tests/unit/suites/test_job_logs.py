"""Which failure of a job's log came first, where it began, and when a host is drained."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial.parsers.job.phrases import words_of
from seatrial.suites.rules.job import JobEvidence, triage
from seatrial.suites.rules.job.errors import error_phrases, rules
from tests.helpers.jobs import (
    CANCELLED,
    ECC,
    FINISH,
    START,
    TIME_LIMIT,
    answer,
    host,
    hydra,
    nccl,
    nccl_tests,
    retries_spent,
    srun,
    start_up,
    steps,
    summary,
    text_of,
    triage_files,
    triage_log,
    watchdog,
)
from tests.helpers.needs import samples

UP = list(start_up(16))
RUNNING = [*UP, *steps()]
BUG = "KeyError: 'labels'"
LOST_STORE = "[W312 04:10:31.2 TCPStore.cpp:106] [c10d] sendBytes failed on SocketImpl(fd=3, remote=[node01]:29500)"
WORKER_FAILED = (
    "E0312 04:10:32.004 71 torch/distributed/elastic/api.py:869] failed (exitcode: 1) local_rank: 2 (pid: 72)"
)
PORT_DOWN = nccl(8, "transport/net_ib.cc:100 NCCL WARN NET/IB : mlx5_2:1 Got async event : port error")
PORT_UP = nccl(8, "transport/net_ib.cc:100 NCCL WARN NET/IB : mlx5_2:1 Got non-fatal async event: port active(9)")
PREEMPTED = TIME_LIMIT.replace("TIME LIMIT", "PREEMPTION")
PREFLIGHT = list(nccl_tests(["node09"] * 16))
LOST_NODE03 = [retries_spent(0, 3), retries_spent(4, 3)]
XID = "NVRM: Xid (PCI:0000:1b:00): 79, pid=1, GPU has fallen off the bus."
NOWHERE = ("undetermined", "", "")


def victims(*other_than):
    return [watchdog(rank) for rank in range(16) if rank not in other_than]


HARDWARE = {
    "an ECC error among timeouts": ([RUNNING, victims(9), f"[rank9]: {ECC}"], "node03"),
    "an ECC error during teardown": ([RUNNING, CANCELLED, f"[rank9]: {ECC}"], "node03"),
    "a rank that is srun's task": (
        [f"[rank9]: {ECC}", srun("node03", 9), srun("node01", "0-3", "Terminated")],
        "node03",
    ),
    "a label that is srun's task": ([f" 2: {ECC}", srun("node01", 0), srun("node03", 2)], "node03"),
    "DeepSpeed's prefix": ([f"node03: {ECC}", f"node01: {watchdog(0)}"], "node03"),
    "Ray's prefix": ([f"\x1b[36m(Worker pid=7, ip=192.0.2.9)\x1b[0m {ECC}"], "192.0.2.9"),
    "a lost node, not the notice's": (["srun: error: Node failure on node03", CANCELLED], "node03"),
    "two lost nodes": (["srun: error: Node failure on node[03-04]"], "node03 node04"),
    "the peer that all lost": ([RUNNING, (retries_spent(rank, 3) for rank in (0, 4, 12))], "node03"),
    "the host that lost all": ([RUNNING, (retries_spent(8, peer) for peer in (1, 2, 4))], "node03"),
    "progress in another file": ([UP, (retries_spent(rank, 3) for rank in (0, 4)), watchdog(0)], "node03"),
    "an Xid that condemns": (["node03: NVRM: Xid (PCI:0000:1b:00): 79, pid=1, GPU has gone"], "node03"),
    "a port that went down": ([RUNNING, PORT_DOWN, victims()], "node03"),
    "lost nodes with a hyphen": (["srun: error: Node failure on gpu-[03-04],gpu-09"], "gpu-03 gpu-04 gpu-09"),
    "syslog's prefix": ([UP[:2], f"Mar 12 04:10:31 node03 kernel: [99.1] {XID}"], "node03"),
    "SkyPilot's prefix": ([RUNNING, f"(worker2, rank=2, pid=7, ip=192.0.2.3) {ECC}"], "node03"),
    "Horovod's prefix": ([RUNNING, f"[9]<stderr>:{ECC}"], "node03"),
    "PALS's prefix": ([f"x3005c0s7b0n0 9: {ECC}"], "x3005c0s7b0n0"),
    "a rank's own word": ([RUNNING, f"[Rank 9] NCCL watchdog thread terminated with exception: {ECC}"], "node03"),
    "an ECC error after its peer's NVLink error": (
        [RUNNING, "[rank1]: CUDA error: uncorrectable NVLink error detected", f"[rank9]: {ECC}"],
        "node03",
    ),
    "a checkpoint's error that another rank prints": (
        [RUNNING, "[rank0]: Traceback (most recent call last): (RANK 9)", f"[rank0]: {ECC}"],
        "node03",
    ),
    "a lost GPU before buffered steps": ([UP, "[rank9]: pynvml.NVMLError_GpuIsLost", steps(), FINISH], "node03"),
    "a flap that transfers did not outlast": ([RUNNING, PORT_DOWN, retries_spent(0, 3), PORT_UP], "node03"),
    "a port that stayed down, and then scancel": ([RUNNING, PORT_DOWN, retries_spent(0, 3), CANCELLED], "node03"),
    "an adapter that failed": ([RUNNING, PORT_DOWN.replace("port error", "local catastrophic error")], "node03"),
    "retries, and then srun stops the rest": ([RUNNING, LOST_NODE03, srun("node01", 0), CANCELLED], "node03"),
    "retries, and a hang up to the time limit": ([RUNNING, LOST_NODE03, victims(), TIME_LIMIT], "node03"),
    "a host in upper case": ([f"DGX-H100-03: {ECC}", f"DGX-H100-01: {watchdog(0)}"], "DGX-H100-03"),
    "a host with underscores": ([f"gpu_node_03: {ECC}"], "gpu_node_03"),
    "a host in two cases": ([f"NODE03: {ECC}", srun("node03", 2)], "node03"),
    "syslog's prefix in upper case": ([f"Mar 12 04:10:31 DGX03 kernel: [99.1] {XID}"], "DGX03"),
    "Hydra's pattern of host and rank": ([f"[GPU_Node03:9] {ECC}"], "GPU_Node03"),
    "Hydra's pattern of rank and host": ([f"[9@node03] {ECC}"], "node03"),
    "Intel MPI's table of ranks": (["[0] MPI startup(): 9       7009     node03     {1}", f"[9] {ECC}"], "node03"),
    "Intel MPI's banner, after a bystander's": (
        [
            f"[9] {ECC}",
            *(hydra(f"RANK {r} PID 7 RUNNING AT {host(r)}", "KILLED BY SIGNAL: 9 (Killed)") for r in (0, 9)),
        ],
        "node03",
    ),
    "mpiexec starts torchrun": (
        [(f"[{line[5]}] {line}" for line in UP), f"[1] [rank2]: {ECC}"],
        "node01",
    ),
    "mpirun starts torchrun": (
        [START, (f"[1,{int(line[5]) - 1}]<stdout>:{line}" for line in UP), f"[1,2]<stderr>:{ECC}"],
        "node03",
    ),
    "ranks that a preflight had elsewhere": ([PREFLIGHT, f"[rank9]: {ECC}", summary("node03", 9, 1)], "node03"),
    "ranks that a good job had elsewhere": (
        [(line.replace("node0", "node1") for line in RUNNING), FINISH, RUNNING, f"[rank9]: {ECC}"],
        "node03",
    ),
    "the first of two jobs that failed": (
        [RUNNING, f"[rank9]: {ECC}", srun("node03", 2), START, BUG, srun("node01", 0)],
        "node03",
    ),
    "two hosts of many": (["using world size: 512", f"node03: {ECC}", f"node04: {ECC}"], "node03 node04"),
}


@pytest.mark.parametrize("case", HARDWARE)
def test_a_hardware_sign_drains_its_own_host(case):
    log, hosts = HARDWARE[case]
    result = triage_log(*log)
    assert answer(result) == ("hardware", hosts, hosts)
    assert "rain" in result.findings[0].remedy.lower().splitlines()[0]


@pytest.mark.parametrize(
    "prefix",
    [
        "[9] ",
        "[RANK9]: ",
        "[rank_9] ",
        "[Rank-9]:",
        "[rank: 9] ",
        "[rank 9] ",
        "RANK_9: ",
        "Rank 9: ",
        "(Worker_TP9 pid=7) ",
    ],
)
def test_a_ranks_prefix_is_read_in_any_spelling(prefix):
    result = triage_log(RUNNING, prefix + ECC)
    assert (result.drain, result.ranks) == (("node03",), (9,))


@pytest.mark.parametrize("label", ["GPU0", "FP16", "CUDA12", "layer_3", "local_rank_1", "Thread-2", "Qwen2", "E0312"])
def test_a_label_of_the_programs_own_is_no_host(label):
    assert answer(triage_log(f"{label}: {ECC}")) == ("hardware", "", "")


NO_DRAIN = {
    "a flap, and then timeouts": ([RUNNING, PORT_DOWN, PORT_UP, victims()], ("undetermined", "node03", "")),
    "a flap, and a silent rank": ([RUNNING, PORT_DOWN, PORT_UP, victims(1)], ("undetermined", "node01", "")),
    "a port, and a silent rank": ([RUNNING, PORT_DOWN, victims(1)], ("undetermined", "node01", "")),
    "a port, and a lost store": ([RUNNING, PORT_DOWN, LOST_STORE, WORKER_FAILED], ("undetermined", "node01", "")),
    "a port, and a kill elsewhere": (
        [RUNNING, PORT_DOWN, srun("node02", 1, "Killed"), victims(4, 5, 6, 7)],
        ("undetermined", "node02", ""),
    ),
    "a port, and retries elsewhere": ([RUNNING, PORT_DOWN, retries_spent(0, 2)], ("undetermined", "node02", "")),
    "a port, and a CUDA error": ([RUNNING, PORT_DOWN, "[rank1]: CUDA error: bad"], ("undetermined", "node01", "")),
    "retries before a preemption": ([RUNNING, LOST_NODE03, PREEMPTED], ("undetermined", "node03", "")),
    "retries and exits before the time limit": (
        [RUNNING, LOST_NODE03, WORKER_FAILED, TIME_LIMIT],
        ("undetermined", "node03", ""),
    ),
    "retries before scancel": ([RUNNING, LOST_NODE03, CANCELLED], ("undetermined", "node03", "")),
    "a flap and retries before a preemption": (
        [RUNNING, PORT_DOWN, PORT_UP, LOST_NODE03, PREEMPTED],
        ("undetermined", "node03", ""),
    ),
    "ranks that a failed job had elsewhere": (
        [START, steps(), f"[rank9]: {BUG}", summary("node07", 9, 1), RUNNING, f"[rank9]: {ECC}"],
        ("hardware", "", ""),
    ),
    "a preflight's ranks alone": ([PREFLIGHT, f"[rank9]: {ECC}"], ("hardware", "", "")),
    "srun's task is Hydra's proxy": ([f"[1] {ECC}", srun("node02", 1)], ("hardware", "node02", "")),
    "every host's error": ([RUNNING, (f"[rank{rank}]: {ECC}" for rank in range(16))], NOWHERE),
    "only a victim gives its name": (
        [f"[rank3]: {ECC}", nccl(4, "NCCL WARN socketProgress: Connection closed by remote peer node01<4100>")],
        ("hardware", "", ""),
    ),
    "a victim that names no peer": ([ECC, nccl(4, "NCCL WARN Connection reset by peer")], ("hardware", "", "")),
    "another host's start-up": ([UP[0], ECC, srun("node03", 2)], ("hardware", "node03", "")),
    "a rank within a group": (
        [RUNNING, nccl(9, "NCCL INFO comm 0x6 rank 1 nranks 4 cudaDev 1 busId 1b - Init COMPLETE"), f"[Rank 1] {ECC}"],
        ("hardware", "", ""),
    ),
    "a rank within a pipeline's stage": ([RUNNING, f"[2025-03-12 04:10:31 TP1 PP2] {ECC}"], ("hardware", "", "")),
    "every node lost": ([RUNNING, "srun: error: Node failure on node[01-04]"], NOWHERE),
    "an old Xid before a good job": ([f"node01: {XID}", RUNNING, FINISH], ("none", "", "")),
    "a port that the job outlived": ([UP, PORT_DOWN, steps(), victims(1)], ("undetermined", "node01", "")),
    "retries to a rank that raised": ([RUNNING, LOST_NODE03, f"[rank9]: {BUG}"], ("undetermined", "node03", "")),
    "a host that merely exited first": ([ECC, srun("node02", 1), srun("node01", 0)], ("hardware", "node02", "")),
    "localhost": ([f"localhost:9:9 [0] NCCL WARN Cuda failure '{ECC}'"], ("hardware", "", "")),
    "a logger's source file": ([f"ERROR 03-12 [core.py:12345] {ECC}"], ("hardware", "", "")),
    "a traceback's source code": ([f'    if "{ECC}" in str(error):', BUG], ("application", "", "")),
    "a script's trace": ([f"+ grep '{ECC}' last.log", steps(), FINISH], ("none", "", "")),
    "prose": (["will requeue after a node failure on slurm", steps(), FINISH], ("none", "", "")),
    "an application's Xid": (["node03: NVRM: Xid (PCI:0000:1b:00): 13, Graphics Exception"], NOWHERE),
    "retries at start-up": ([UP, (retries_spent(rank, 3) for rank in (0, 4))], ("config", "node03", "")),
    "retries on one path": ([RUNNING, retries_spent(0, 3)], ("undetermined", "node03", "")),
    "retries between two hosts": (
        [start_up(8), steps(), retries_spent(0, 2), retries_spent(1, 2, "mlx5_1")],
        ("undetermined", "node02", ""),
    ),
    "retries with no common end": ([RUNNING, retries_spent(0, 2), retries_spent(8, 4)], NOWHERE),
    "retries to a rank that ran out of memory": (
        [RUNNING, LOST_NODE03, srun("node03", 2, "Out Of Memory")],
        ("application", "node03", ""),
    ),
    "retries to a rank that was killed": (
        [RUNNING, srun("node03", 2, "Killed"), LOST_NODE03],
        ("undetermined", "node03", ""),
    ),
    "retries after timeouts": ([RUNNING, victims(), LOST_NODE03], ("undetermined", "node03", "")),
    "retries after scancel": ([RUNNING, CANCELLED, LOST_NODE03], ("scheduler", "", "")),
    "a port, and then a bug": ([UP, PORT_DOWN, f"[rank1]: {BUG}"], ("application", "node01", "")),
    "a port, and then the time limit": ([UP, PORT_DOWN, TIME_LIMIT], ("scheduler", "", "")),
    "a launch failure": ([RUNNING, "[rank9]: CUDA error: unspecified launch failure"], ("undetermined", "node03", "")),
    "a notice of node failure": ([TIME_LIMIT.replace("TIME LIMIT", "NODE FAILURE")], ("hardware", "", "")),
}


@pytest.mark.parametrize("case", NO_DRAIN)
def test_a_host_that_may_be_healthy_is_not_drained(case):
    log, want = NO_DRAIN[case]
    result = triage_log(*log)
    assert answer(result) == want
    assert not any("scontrol" in finding.remedy for finding in result.findings)


FIRST_FAILURES = {
    "after its victims": ([RUNNING, victims(9), f"[rank9]: {BUG}"], ("application", "node03", "")),
    "a victim's own exception": ([RUNNING, victims(), f"[rank9]: {BUG}"], NOWHERE),
    "before its victims": ([RUNNING, f"[rank9]: {BUG}", victims(9)], ("application", "node03", "")),
    "every rank's exception": ([RUNNING, (f"[rank{r}]: {BUG}" for r in range(16))], ("application", "", "")),
    "the silent rank": ([RUNNING, victims(9)], ("undetermined", "node03", "")),
    "the silent host": ([RUNNING, victims(8, 9, 10, 11)], ("undetermined", "node03", "")),
    "silent ranks on two hosts": ([RUNNING, victims(1, 9)], NOWHERE),
    "no silent rank": ([RUNNING, victims()], NOWHERE),
    "one host's excerpt": ([watchdog(rank) for rank in (4, 5, 6, 7)], NOWHERE),
    "another collective": ([RUNNING, victims(9), watchdog(9, "BROADCAST")], ("application", "node03", "")),
    "the peer that was lost": (
        [RUNNING, (f"[rank{r}]: RuntimeError: Connection closed by peer [192.0.2.3]:4100" for r in (0, 4))],
        ("undetermined", "node03", ""),
    ),
    "teardown after the time limit": ([RUNNING, TIME_LIMIT, f"[rank9]: {BUG}"], ("scheduler", "", "")),
    "exits after scancel": ([RUNNING, CANCELLED, srun("node02", 1)], ("scheduler", "", "")),
    "a hang up to the time limit": (
        ["2025-03-12 01:00:00 step 1 loss 2.1", "2025-03-12 01:00:10 step 2 loss 2.0", TIME_LIMIT],
        NOWHERE,
    ),
    "the OOM killer": ([RUNNING, srun("node02", 1, "Out Of Memory"), LOST_STORE], ("application", "node02", "")),
    "SIGKILL": ([RUNNING, srun("node02", 1, "Killed")], ("undetermined", "node02", "")),
    "buffered steps after the traceback": ([BUG, steps(50)], ("application", "", "")),
    "tracebacks that look like steps": (
        [f"ERROR {BUG}", ["    loss = self.training_step(model, batch)"] * 5],
        ("application", "", ""),
    ),
    "an exception class of another name": (["triton.runtime.errors.OutOfResources: no"], ("application", "", "")),
    "an exception on a Ray worker": (
        ["ray.exceptions.RayTaskError(KeyError): ray::W.step() (pid=7, ip=192.0.2.9, actor_id=3a)", BUG],
        ("application", "192.0.2.9", ""),
    ),
    "Open MPI's lost daemon": (
        ["ORTE has lost communication with its daemon located on node:", "", "  hostname:  node03"],
        ("undetermined", "node03", ""),
    ),
    "a killed daemon": (
        ["command terminated with exit code 137", "Remote daemon: [[11,0],1] on node node03"],
        ("undetermined", "node03", ""),
    ),
    "Open MPI's wrapped notice": (
        ["prterun noticed that process rank 9 with PID 71 on node node03 exited on", "signal 11 (Segmentation fault)."],
        ("application", "node03", ""),
    ),
    "JAX's silent task": (
        [
            "0: The following tasks are unhealthy (stopped sending heartbeats):",
            "0: /job:jax_worker/replica:0/task:2",
            srun("node01", 0, "Aborted"),
            srun("node03", 2, "Terminated"),
        ],
        ("undetermined", "node03", ""),
    ),
    "MPICH's kill": (hydra("PID 7 RUNNING AT node03", "EXIT CODE: 9"), ("undetermined", "node03", "")),
    "MPICH's crash": (hydra("PID 7 RUNNING AT ann@node03", "EXIT CODE: 11"), ("application", "node03", "")),
    "Hydra's time limit": (["[mpiexec@node01] APPLICATION TIMED OUT, TIMEOUT = 60s"], ("scheduler", "", "")),
    "Intel MPI's proxy": (
        ["[mpiexec@node01] Error: Unable to run bstrap_proxy on node03 (pid 7, exit code 768)"],
        ("config", "node03", ""),
    ),
    "an error in MPI": (
        [RUNNING, "Abort(15) on node 9 (rank 9 in comm 0): Fatal error in PMPI_Allreduce: Other MPI error"],
        ("undetermined", "node03", ""),
    ),
    "a failed job, and then a good one": (
        [RUNNING, f"[rank9]: {BUG}", summary("node03", 9, 1), START, steps(), FINISH],
        ("application", "node03", ""),
    ),
    "Cray's MPICH": (
        ["MPICH ERROR [Rank 9] [job id 7.0] [nid0003] - Abort(15) (rank 9 in comm 0): Fatal error in PMPI_Barrier:"],
        ("undetermined", "nid0003", ""),
    ),
    "PALS's signal": (
        ["x3005c0s7b0n0: rank 9 died from signal 11 and dumped core", "x3005c0s1b0n0: rank 0 died from signal 15"],
        ("application", "x3005c0s7b0n0", ""),
    ),
    "glog's crash": (["(pid=7, ip=192.0.2.9) *** SIGSEGV (@0x8) received by PID 7"], ("application", "192.0.2.9", "")),
    "jsrun": (["ERROR: One or more process (first noticed rank 8) terminated with signal 11"], ("application", "", "")),
    "a warning is no cause": (["WARNING cannot load: ModuleNotFoundError: apex", srun("node01", 0)], NOWHERE),
}


@pytest.mark.parametrize("case", FIRST_FAILURES)
def test_the_first_failure_is_told_from_its_cascade(case):
    log, want = FIRST_FAILURES[case]
    assert answer(triage_log(*log)) == want


ENDINGS = {
    "the last step": (["step 9/10 loss 2.1", "step 10/10 loss 2.0"], "none"),
    "an earlier step": (["step 8/10 loss 2.1", "step 9/10 loss 2.0"], "undetermined"),
    "an error that it outlived": ([BUG, steps(), FINISH], "none"),
    "a timeout that it outlived": (["upload: Operation timed out!", steps(), FINISH], "none"),
    "an ignored exception": ([steps(), FINISH, "Exception ignored in: <function __del__>", BUG], "none"),
    "agents that lose the store": ([steps(), FINISH, LOST_STORE], "none"),
    "a restart": ([steps(), f"[rank2]: {BUG}", WORKER_FAILED, steps(), FINISH], "none"),
    "a restart after an ECC error": ([steps(), f"[rank2]: {ECC}", WORKER_FAILED, steps(), FINISH], "hardware"),
    "a script that always says so": ([steps(), BUG, srun("node01", 0), FINISH], "application"),
    "a benchmark": (["# Avg bus bandwidth    : 180.2"], "none"),
    "a benchmark's teardown": (
        [PREFLIGHT, "[1,0]<stdout>:#", nccl(0, "NCCL INFO comm 0x5 - Destroy COMPLETE")],
        "none",
    ),
    "a benchmark, and then a job": ([PREFLIGHT, "Loading the model"], "undetermined"),
    "a benchmark, and then NCCL starts": ([PREFLIGHT, UP[0]], "undetermined"),
    "a benchmark, and then another": ([PREFLIGHT, PREFLIGHT[0]], "undetermined"),
    "a benchmark after a job that stopped": ([steps(), PREFLIGHT], "undetermined"),
    "a communicator that was closed": ([steps(), nccl(0, "NCCL INFO comm 0x5 - Destroy COMPLETE")], "undetermined"),
    "a second job's first steps": ([steps(), FINISH, steps(2)], "undetermined"),
    "a slower rank's last step": ([steps(), FINISH, steps()[-1]], "none"),
    "a second job's NCCL": ([RUNNING, FINISH, UP], "undetermined"),
    "a second job that loses a peer": ([steps(), FINISH, "Starting training", LOST_STORE], "undetermined"),
    "a second launch after the last step": (["step 10/10 loss 2.0", START], "undetermined"),
    "a server that shuts down after an error": (
        ["CRITICAL 03-12 engine gone", ["INFO closing"] * 9, "Application shutdown complete."],
        "undetermined",
    ),
    "an unknown error after the end": ([steps(), FINISH, "Error: could not upload the model"], "undetermined"),
    "a shell's word after the end": ([steps(), FINISH, "Aborted"], "undetermined"),
    "an unknown error before more work": (["ERROR no metrics server", steps(), FINISH], "none"),
    "PMIx's error at the end": ([steps(), FINISH, "[node01:00071] PMIX ERROR: UNREACHABLE in file a.c"], "none"),
    "a tokenizer's end": (["Tokenizer training complete"], "undetermined"),
    "Megatron's exit on a signal": ([steps(), "[exiting program after receiving SIGTERM.]"], "undetermined"),
    "a summary that looks like a step": ([steps(), FINISH, "Total steps: 5, final loss 2.1"], "none"),
    "Transformers' summary and evaluation": (
        [f"{{'{key}': 1.5, 'loss': 1.2, 'epoch': {n}}}" for key, n in (("lr", 2.9), ("train_runtime", 3), ("f1", 3))],
        "none",
    ),
    "two good jobs": ([PREFLIGHT, START, steps(), FINISH, START, steps(), FINISH], "none"),
    "nothing": ([], "undetermined"),
    "Megatron's last line": ([steps(), "[after training is done] datetime: 2025-03-12 04:10:31"], "none"),
    "a promise": (["Results are uploaded once training is done"], "undetermined"),
    "a denial": ([steps(), "worker exited before training completed"], "undetermined"),
    "a percentage": ([steps(), "Training completed: 45%"], "undetermined"),
    "an epoch's end": ([steps(), "Epoch 1 training complete"], "undetermined"),
    "an epoch's last step": (["Epoch 1/3 step 10/10 loss 2.0"], "undetermined"),
    "the last epoch's last step": (["Epoch 3/3 step 10/10 loss 2.0"], "none"),
    "a validation's last step": ([steps(), "validation step 10/10 loss 2.0"], "undetermined"),
    "a download": (["Download successfully completed."], "undetermined"),
    "a script that ran nothing": (["job.sh: line 9: torchrun: command not found", FINISH], "undetermined"),
    "a script's slip before the work": (["job.sh: line 2: module: command not found", steps(), FINISH], "none"),
    "a traceback that is cut off": ([steps(), FINISH, "Traceback (most recent call last):"], "undetermined"),
    "a second launch": ([START, steps(), FINISH, START], "undetermined"),
    "an exit code": ([steps(), FINISH, "Job finished with exit code 1"], "undetermined"),
    "a server that never started": (["Application startup failed.", "Application shutdown complete."], "undetermined"),
}


@pytest.mark.parametrize("case", ENDINGS)
def test_a_job_ended_well_only_if_its_log_shows_it(case):
    log, cause = ENDINGS[case]
    assert triage_log(*log).cause.value == cause


FILES = {
    "a preflight beside steps": ([PREFLIGHT], [steps()], "undetermined"),
    "a preflight beside a launch": ([PREFLIGHT], [START], "undetermined"),
    "a benchmark beside an empty stderr": ([PREFLIGHT], [], "none"),
    "a second job that stops": ([START, steps(), FINISH], [START, steps(3)], "undetermined"),
    "another host of the same job": ([START, steps(), FINISH], [START, steps()], "none"),
    "a rank that stops early": (["step 10/10 loss 2.0"], ["step 4/10 loss 2.0"], "undetermined"),
    "a traceback that is cut off": ([steps(), FINISH], ["Traceback (most recent call last):"], "undetermined"),
    "an unknown error on stderr": ([steps(), FINISH], ["ERROR: the upload failed"], "undetermined"),
    "a preflight's ranks": ([PREFLIGHT], [f"[rank9]: {ECC}", summary("node03", 9, 1)], "hardware"),
}


@pytest.mark.parametrize("case", FILES)
def test_one_files_good_end_does_not_speak_for_another(case):
    one, other, cause = FILES[case]
    files = [("a.log", text_of(*one)), ("b.log", text_of(*other))]
    for result in (triage_files(dict(files)), triage_files(dict(files[::-1]))):
        assert (result.cause.value, result.drain) == (cause, ("node03",) if cause == "hardware" else ())


def test_a_hardware_sign_that_the_job_outlived_is_a_warning():
    (finding,) = triage_log(f"node01: {XID}", RUNNING, FINISH).findings
    assert finding.severity.value == "warn" and XID in finding.evidence


def test_retries_drain_no_host_if_the_time_limit_may_have_come_first():
    files = {"job.out": text_of(RUNNING, LOST_NODE03), "job.err": text_of(TIME_LIMIT)}
    assert answer(triage_files(files)) == ("undetermined", "node03", "")


def test_a_requeued_job_is_judged_by_its_last_attempt_and_reports_the_first():
    notice = TIME_LIMIT.replace("TIME LIMIT", "NODE FAILURE")
    first = [START, *steps(), "srun: error: Node failure on node03", notice]
    result = triage_log(first, START, steps(), FINISH)
    assert result.cause.value == "none"
    assert [(f.component, f.message) for f in result.findings] == [("node03", "Attempt 1 of 2: Slurm lost the node")]
    assert answer(triage_log(first, START)) == ("hardware", "node03", "node03")


@pytest.mark.parametrize("order", [1, -1])
def test_the_order_of_files_means_nothing(order):
    files = {"job.err": text_of(f"ERROR {BUG}"), "job.out": text_of(steps(500))}
    assert triage_files(dict(list(files.items())[::order])).cause.value == "application"
    files = {"rank_0.log": text_of(steps(), FINISH), "rank_1.log": text_of(steps(50))}
    assert triage_files(dict(list(files.items())[::order])).cause.value == "none"


def test_a_file_for_each_rank_gives_the_rank_and_quotes_the_file():
    files = {f"rank_{rank}.log": text_of(UP[2 * rank + 1], ECC if rank == 9 else watchdog(rank)) for rank in range(16)}
    first = triage_files(files).findings[0]
    assert (first.component, first.evidence) == ("node03, rank 9, GPU 1", f"rank_9.log:2: {ECC}")


def test_a_flood_of_one_message_hides_no_other():
    flood = text_of(["WARNING TimeoutError: retrying", "node03: NVRM: Xid (PCI:0000:1b:00): 13, pid=1"] * 20_100)
    last = text_of("WARNING TimeoutError: retrying", "node03: NVRM: Xid (PCI:0000:1b:00): 79, pid=1")
    evidence = JobEvidence()
    evidence.add("job.out", [flood.encode(), last.encode()])
    result = triage(evidence)
    assert result.drain == ("node03",) and result.findings[0].evidence.startswith("line 40202:")
    assert [group.count for group in evidence.logs.attempts[0].errors.values() if group.is_tolerated] == [20_101]


def test_secrets_in_a_quote_are_masked():
    result = triage_log("ValueError: bad HF_TOKEN=hf_abcdefghijklmnopqrstuvwxyz012345")
    assert "hf_abcdef" not in repr(result) and "HF_TOKEN" in result.findings[0].evidence


def test_every_phrase_can_match_and_no_earlier_rule_takes_it():
    fields = {"{start}": "", "{end}": "", "{next}": "\n", "*": " "}
    for name, rule in rules().items():
        for text in rule.match:
            line = re.sub(r"\{\w+\}|\*", lambda found: fields.get(found[0], "111"), text).lower().encode()
            candidates = error_phrases().candidates(set(words_of(line).split()))
            assert next((p.name for p in candidates if p.pattern.search(line)), None) == name, text


SOFTWARE = [BUG, CANCELLED, TIME_LIMIT, LOST_STORE, WORKER_FAILED, srun("node02", 1), srun("node03", 2, "Killed")]


@given(st.lists(st.sampled_from([*UP[::5], *victims()[::3], *steps(), START, FINISH, *SOFTWARE])))
def test_no_mixture_of_software_failures_blames_the_hardware(lines):
    result = triage_log(lines)
    assert not result.drain and result.cause.value != "hardware"


def test_third_party_logs_have_their_labelled_answers():
    for case in sorted(samples("incidents", "real").glob("*.json")):
        want, result = json.loads(case.read_text()), triage_files({"log": case.with_suffix(".txt").read_bytes()})
        assert result.cause.value in want["cause"], case.name
        assert not want["hosts"] or set(result.hosts) == set(want["hosts"]), case.name
        assert set(result.drain) == set(want["hosts"] if want["drain"] else ()), case.name
