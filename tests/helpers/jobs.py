"""Lines of jobs' logs, written to the formats of NCCL, PyTorch and Slurm. Four ranks run on each host."""

from seatrial.suites.rules.job import JobEvidence, triage

ECC = "RuntimeError: CUDA error: uncorrectable ECC error encountered"
FINISH = "Training completed"
START = "Setting OMP_NUM_THREADS environment variable for each process to be 1 in default"
TIME_LIMIT = "slurmstepd: error: *** STEP 77.0 ON node01 CANCELLED AT 2025-03-12T04:10:31 DUE TO TIME LIMIT ***"
CANCELLED = "slurmstepd: error: *** STEP 77.0 ON node01 CANCELLED AT 2025-03-12T04:10:31 ***"


def host(rank):
    return f"node{rank // 4 + 1:02d}"


def nccl(rank, message):
    return f"{host(rank)}:{9000 + rank}:{9500 + rank} [{rank % 4}] {message}"


def start_up(size):
    for rank in range(size):
        yield nccl(rank, f"NCCL INFO Bootstrap : Using eth0:192.0.2.{rank // 4 + 1}<0>")
        yield nccl(rank, f"NCCL INFO comm 0x5a rank {rank} nranks {size} cudaDev {rank % 4} busId 1b - Init COMPLETE")


def steps(count=5):
    return [f"step {step} loss 2.{step}" for step in range(count)]


def watchdog(rank, operation="ALLREDUCE"):
    return (
        f"[rank{rank}]:[E312 04:10:31.000000000 ProcessGroupNCCL.cpp:616] [Rank {rank}] Watchdog caught collective "
        f"operation timeout: WorkNCCL(SeqNum=4821, OpType={operation}, NumelIn=64, NumelOut=64, Timeout(ms)=600000) "
        "ran for 600041 milliseconds before timing out."
    )


def retries_spent(rank, peer, adapter="mlx5_0"):
    return nccl(
        rank,
        f"transport/net_ib.cc:1698 NCCL WARN NET/IB : Got completion from peer 192.0.2.{peer}<48122> with status=12 "
        f"opcode=129 len=0 vendor err 129 (Recv) hca {adapter}",
    )


def nccl_tests(hosts):
    """A passing run, with rank 0 on the first of `hosts`."""
    yield "# nThread 1 nGpus 1 minBytes 8 maxBytes 134217728 step: 2(factor) warmup iters: 5 iters: 20"
    for rank, name in enumerate(hosts):
        yield f"#  Rank {rank:2} Group  0 Pid {700 + rank:6} on {name:>10} device  0 [0x1b] NVIDIA H100 80GB HBM3"
    yield from ("# Out of bounds values : 0 OK", "# Avg bus bandwidth    : 180.2", "#", "")


def hydra(*lines):
    """The banner of MPICH's and Intel MPI's launcher."""
    return [f"=   {line}" for line in ("BAD TERMINATION OF ONE OF YOUR APPLICATION PROCESSES", *lines)]


def summary(node, rank, local_rank):
    """An entry of torchrun's last report."""
    return [f"  host      : {node}", f"  rank      : {rank} (local_rank: {local_rank})", "  exitcode  : 1 (pid: 72)"]


def srun(node, tasks, ending="Exited with exit code 1"):
    return f"srun: error: {node}: {'tasks' if '-' in str(tasks) else 'task'} {tasks}: {ending}"


def text_of(*parts):
    """Each part is a line, or several."""
    return "".join(f"{line}\n" for part in parts for line in ([part] if isinstance(part, str) else part))


def triage_files(files, **options):
    evidence = JobEvidence()
    for name, content in files.items():
        evidence.add(name, [content if isinstance(content, bytes) else content.encode()])
    return triage(evidence, **options)


def triage_log(*parts, **options):
    return triage_files({"job.out": text_of(*parts)}, **options)


def answer(result):
    """The cause, the hosts where it began, and those to drain."""
    return result.cause.value, " ".join(result.hosts), " ".join(result.drain)
