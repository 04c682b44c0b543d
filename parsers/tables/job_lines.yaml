# The lines that say where a job's ranks ran, how far it came, and how its processes ended. parsers/job/phrases.py has the syntax.

# A rank of one of NCCL's communicators.
member:
  - "NCCL INFO * rank {rank} nranks {size} cudaDev * - Init"
address:
  - "NCCL INFO Bootstrap : Using *:{address}<"
  - "NCCL INFO NET/IB : Using *OOB *:{address}<"
  - "NCCL INFO NET/Socket : Using *:{address}<"
  - "NCCL INFO Bootstrap : Using *:{address}%"
  - "NCCL INFO NET/IB : Using *OOB *:{address}%"
size:
  - "using world size: {size}"
  - "global_rank: {n}, member: {n}/{size}"
  - "dist_world_size={size}"
placement:
  - "# Rank {rank} Group {n} Pid {pid} on {host} device {gpu}"
  - "# Rank {rank} Pid {pid} on {host} device {gpu}"
  - "MPI startup(): {rank} {pid} {host} {"
  - "(ip={host}, pid={pid}) world_rank={rank},"
scheduler_host:
  - "NodeName={host}"
  - "STEP * ON {host} CANCELLED AT"
  - "JOB {n} ON {host} CANCELLED AT"
# The first lines of a job, which a buffer is unlikely to have delayed.
start:
  - "Setting OMP_NUM_THREADS environment variable for each process"
  - "NCCL INFO Bootstrap : Using"
# What ended well before one of these, or before a `start`, was an earlier job or an earlier part of this one.
launch:
  - "nThread {n} nGpus {n}"
  - "MPI startup(): Intel(R) MPI Library"
  - "Starting elastic_operator"
  - "dist_world_size={n}"
  - "using world size: {n}"
  - "Initializing distributed: GLOBAL_RANK"
  - "Initializing * LLM engine"
  - Started server process
  - Running training
  - Starting training
  - Start training
  - Training starts
  - "{start}START TIME:"
nccl_tests_end:
  - "Avg bus bandwidth : {n}"

# JAX numbers its processes as srun does its tasks.
jax:
  - JAX distributed service
  - /job:jax_worker/
# Ray's driver prints a worker's traceback below this.
remote_exception:
  - "RayTaskError*(pid={n}, ip={address}"
# When one rank cannot save or load a distributed checkpoint, the others print its traceback.
relayed_exception:
  - "Traceback (most recent call last): (RANK {twin})"
traceback:
  - "Traceback (most recent call last):"

# torchrun's agents, and the three lines of each entry of their summaries.
agent:
  - "The node '{host}_{n}_{n}' has failed"
agent_starts:
  - "Setting OMP_NUM_THREADS environment variable for each process"
agent_stops_worker:
  - "{count} torch/distributed/elastic/*] Sending process {pid} closing signal"
agent_lost_worker:
  - "{count} torch/distributed/elastic/*] failed (exitcode: *(pid: {pid})"
summary_host:
  - " host : {host}"
summary_rank:
  - "rank : {rank} (local_rank: {local})"
summary_exit:
  - "exitcode : {status}(pid: {pid})"

task_exit:
  - "srun: error: {host}: task {ranks}: {status}"
  - "srun: error: {host}: tasks {ranks}: {status}"
mpi_process:
  - "Process name: [[{n},{n}],{rank}]"
  - "Process name: [*@{n},{rank}]"
mpi_exit:
  - "Exit code: {status}"
  - "= EXIT STATUS: {status}"
hydra_process:
  - "= PID {pid} RUNNING AT *@{host}"
  - "= PID {pid} RUNNING AT {host}"
  - "= RANK {rank} PID {pid} RUNNING AT {host}"
hydra_signal:
  - "= KILLED BY SIGNAL: {status}"
  - "YOUR APPLICATION TERMINATED WITH THE EXIT STRING: *(signal {status})"
# `status` is a signal, by its number or its name.
signal:
  - "noticed that process rank {rank} with PID {n} on node {host} exited on signal {status}"
  - "noticed that process rank {rank} with PID {n} on node {host} exited on{next}signal {status}"
  - "process {local} terminated with signal {status}"
  - "died with <Signals.{status}:"
  - "{start}{host}: rank {rank} died from signal {status}"
  - "rank {rank} died from signal {status}"
  - "(first noticed rank {rank}) terminated with signal {status}"
# `status` is an exit code, negative for a signal.
exit:
  - "failed (exitcode: {status}) local_rank: {local} (pid: {pid})"
  - "exits with return code = {status}"
  - "process {local} terminated with exit code {status}"
  - "{start}{host}: rank {rank} exited with code {status}"
  - "rank {rank} exited with code {status}"
  - "pid {pid} died, exit code: {status}"
  - "Child process with PID {pid} terminated with code {status}"
  - "Child process unexpectedly failed with exitcode={status}"
  - "Child process unexpectedly failed with an exit code {status}"
  - "Scheduler or DataParallelController {pid} terminated with {status}"
  - "pdsh@*: {host}: ssh exited with exit code {status}"
  - "exited with code {status}"
  - "Command exited with non-zero status {status}"
  - "command terminated with exit code {status}"
  - "Exited with exit code {status}."
  - "finished with exit code {status}"
  - "{start} Exit status: {status}"

# These are matched by their words alone, in any order, since a log may hold millions of them.
progress:
  - step loss
  - steps loss
  - iter loss
  - iteration loss
  - epoch loss
  - batch loss
  - it s loss
  - iteration elapsed time
  - step tokens per second
  - step samplespersec
  - step tflop s
  - avg generation throughput
  - decode batch throughput
  - post http ok
  - iteration consumed samples
  - step lr
  - epoch accuracy
# Where a line of progress says how far the job has come.
position:
  - "iteration {done}/ {total}"
  - "step {done}/ {total}"
  - "step: {done}/ {total}"
  - "iter {done}/ {total}"
# A good end only if the benchmark was the whole job. Many jobs measure their network first.
result:
  - "Out of bounds values : 0 OK"
  - "busbw: {n}"
  - "busbw {n}"
  - "bus bandwidth : {n}"
finish:
  - Training completed
  - Training complete
  - Training finished
  - Training is done
  - Training done
  - Finished training
  - Done training
  - after training is done
  - "exiting program at iteration"
  - "exiting program after"
  - "'train_runtime':"
  - "`Trainer.fit` stopped: `max"
  - Process group destroyed
  - "Process {n} exits successfully"
  - worker group successfully finished
  - Local worker group finished (WorkerState.SUCCEEDED)
  - "State: COMPLETED"
  - "{start}Successfully completed."
  - "Job '*' succeeded"
  - Job completed successfully
  - Job finished successfully
  - Application shutdown complete
# A script goes on after these, and prints its last line whatever happened.
doubt:
  - ": command not found"
  - "line {n}: *: Permission denied"
  - "line {n}: *: No such file or directory"
  - "{start}FATAL:"
  - ", aborting"
# Python prints the next exception and carries on.
ignored_exception:
  - Exception ignored in
  - Exception ignored on
  - "--- Logging error ---"
