# What the errors in a job's log mean. A line counts for the first rule that matches. parsers/job/phrases.py has the syntax.
#
# `role` says what part an error can play. From the strongest evidence to the weakest:
#   cause (the default)  It ends a job by itself.
#   rdma                 A transfer got no answer. The end that all such errors share is at fault.
#   accusation           A survivor names the ranks or the host that stopped.
#   death                A process or a host vanished, and said nothing.
#   vague                It is reported only if the log has nothing better.
#   timeout, lost_peer   Its writer was waiting for another rank: a victim.
#   notice               The scheduler ended the job. What follows is teardown.
#   stop                 Something told the job to stop. Exceptions and kills that follow are teardown.
#   teardown             It shows that the job failed, and no more.
#   harmless             It would otherwise match a later rule.
#
# `exits` are the endings of a process, as a launcher reports them, that count as this error.
# `crash: true` marks an error that a rank may also raise as it gives up waiting.
# `survivable: true` marks one that a job can outlive. It counts only if the job failed.
# `early: true` marks one that is logged as a warning, and explains a later failure.
# `per_host: true` marks one that holds for each of its hosts, unless the log names all the job's hosts and most have it.
# `of_host: true` marks a hardware sign that may be old, or of a GPU that the job did not use. A job can outlive it.
# `spreads: true` marks one that a fault on another host can cause, so any other sign comes first.
# A rule without a `message` takes its message and remedy from ../nccl/warnings.yaml.

harmless:
  role: harmless
  match:
    - "ras/*NCCL WARN"
    - "NCCL INFO RAS"
    - "Some NCCL operations have failed or timed out"
    - "CUDA kernel errors might be asynchronously reported"
    - "Unable to register * factory"
    - "The actor is dead because its worker process has died"
    - "The server socket has failed to listen on [::]"
    - "The server socket has failed to bind to [::]"
    - "The client socket has failed to connect to *(errno: 97"
    - "The client socket has failed to connect to *(errno: 99"
    - "NCCL INFO * retrying"

# The scheduler

node_failure:
  cause: hardware
  per_host: true
  match: ["error: Node failure on {hosts}", "due to failure of node {host}"]
  message: Slurm lost the node
  remedy: Read its previous boot's kernel log and its BMC's events. A restart, or a slurmd that died, looks the same.
unnamed_node_failure:
  role: notice
  cause: hardware
  match: ["DUE TO NODE FAILURE"]
  message: Slurm lost one of the job's nodes. The host in this notice is only the job's first
  remedy: "`seatrial triage --job ID` or `sacct -D -j ID -o FailedNode` names it."
time_limit:
  role: notice
  cause: scheduler
  match:
    - DUE TO TIME LIMIT
    - TERM_RUNLIMIT
    - "APPLICATION TIMED OUT, TIMEOUT"
    - job ending due to application timeout
    - "PBS: job killed: walltime"
    - Job was active longer than specified deadline
    - "State: TIMEOUT"
    - The user-provided time limit for job execution has been reached
  message: The job reached its time limit
  remedy: Ask for more time, or resume from the last checkpoint.
preemption:
  role: notice
  cause: scheduler
  match: ["DUE TO PREEMPTION", "TERM_PREEMPT", "Job {n} has been preempted", "Preempted by a pod", "Preempted by pod", "Evicted pod", "Reason: Evicted", "The node was low on resource"]
  message: The job was preempted or evicted
  remedy: Resume from the last checkpoint.
requeue:
  role: notice
  cause: scheduler
  match: ["DUE TO JOB REQUEUE"]
  message: The job was requeued
  remedy: "`sacct -D -j ID` shows each attempt, and how it ended."
refused:
  cause: scheduler
  match:
    - "error: Unable to allocate resources"
    - "error: Unable to create step for job"
    - "error: Unable to confirm allocation"
    - "error: Batch job submission failed"
    - "error: Task launch for * failed on node {host}:"
    - "error: Prolog failed"
    - Requested job constraints can never be met
  message: The scheduler could not start the job or its step
  remedy: The quoted line has its reason. Compare the request with the allocation, and read slurmd's log on a node that it names.
cancelled:
  role: stop
  cause: scheduler
  match: ["JOB {n} ON * CANCELLED AT", "STEP * ON * CANCELLED AT", "TERM_OWNER", "TERM_ADMIN", "Job allocation {n} has been revoked"]
  message: The job was cancelled
  remedy: "`sacct -j ID -o State%30` shows by whom."
hangup:
  role: stop
  cause: config
  match: ["Received 1 death signal", "Received Signals.SIGHUP death signal"]
  message: The launcher got SIGHUP, as it does when its terminal closes, even under nohup
  remedy: Start it under tmux, setsid or a scheduler.
interrupted:
  role: stop
  match: ["Received 2 death signal", "Received Signals.SIGINT death signal", "KeyboardInterrupt"]
  message: Someone interrupted the job
  remedy: If it hung, save a Flight Recorder dump or `ncclras` output before you stop it next time.
terminated:
  role: stop
  match:
    - "Received 15 death signal"
    - "Received Signals.SIGTERM death signal"
    - "Main process received SIGTERM"
    - exiting program after receiving SIGTERM
    - "SignalException: Process {n} got signal"
    - "srun: Terminating StepId"
    - "srun: Terminating job step"
    - "srun: Job step aborted"
    - "Unable to shutdown process {n} via *forcefully exiting"
  message: The job was told to stop, and the log does not say by whom
  remedy: Read the logs of its other hosts, and the scheduler's record of the job.

# Hardware

ecc:
  cause: hardware
  match:
    - uncorrectable ECC error encountered
    - "error: uncorrectable ECC error"
    - cudaErrorECCUncorrectable
    - CUDA_ERROR_ECC_UNCORRECTABLE
  message: A GPU had an uncorrectable ECC error
  remedy: Reset that GPU, then check its row remapping with `seatrial run -k gpu`.
nvlink:
  cause: hardware
  spreads: true
  match: [uncorrectable NVLink error detected, cudaErrorNvlinkUncorrectable, CUDA_ERROR_NVLINK_UNCORRECTABLE]
  message: An uncorrectable NVLink error stopped the job
  remedy: One link can fail every rank of a host. The Xid names the GPU; `seatrial run -k "nvlink or kernel"` shows it.
gpu_lost:
  cause: hardware
  of_host: true
  match: [has fallen off the bus, GPU is lost, NVMLError_GpuIsLost, GPU requires reset, "Unable to determine the device handle for GPU*Unknown Error"]
  message: A GPU stopped responding to its driver
  remedy: Power-cycle the node, then test it with `seatrial run -m stress`.
# Only the codes that ../kernel/xids.yaml rates as a hardware failure count.
xid:
  cause: hardware
  of_host: true
  match: ["NVRM: Xid (*): {code},"]
  message: The driver logged an Xid that points to the hardware
  remedy: "`seatrial run -k kernel` on that host says what to do about it."
adapter_failed:
  cause: hardware
  of_host: true
  match: ["NET/IB : *async *event*: local catastrophic error", "NET/IB : *async *event*: device fatal"]
  message: An RDMA adapter had a fatal error
  remedy: Read that host's kernel log and ports, with `seatrial run -k "rdma or kernel"`.
port_up:
  role: harmless
  match: ["NET/IB : *async *event*: port active"]
# links.py decides whether it stopped the job.
port_down:
  cause: hardware
  survivable: true
  match: ["NET/IB : {device}:{n} *async *event*: port error", "NET/IB : Got async event : port error"]
  message: An RDMA port went down during the job
  remedy: Check that port's link and cable, with `seatrial run -k rdma`.
gpu_fault:
  match:
    - unspecified launch failure
    - "CUDA error: unknown error"
    - "Cuda failure * unknown error"
    - CUDA_ERROR_LAUNCH_FAILED
    - CUDA_ERROR_UNKNOWN
    - peer GPU memory over nvlink or a hardware error
    - the launch timed out and was terminated
    - an illegal instruction was encountered
    - hardware stack error
    - HW Exception by GPU node
  message: CUDA failed with an error that either a faulty GPU or a faulty kernel can cause
  remedy: Look for an Xid on that host, with `seatrial run -k "gpu or kernel"`. With one, or if it recurs on the same GPU, it is the hardware.

retries_spent:
  role: rdma
  cause: hardware
  match:
    - "Got completion from peer {peer}*status=12 * hca {device}"
    - "Got completion from peer {peer}*(12) * hca {device}"
    - "Got completion from peer {peer}*status=12 opcode"
    - "Got completion from peer {peer}*(12) opcode"
    - "Got completion from peer {peer}*with error 12,"
    - "Got completion with error 12,"
    - "Transport retry count exceeded on {device}:"
    - "completion with error: transport retry counter exceeded"
    - "NET/OFI Request * completed with error*Unresponsive receiver"
    - "NET/OFI Request * completed with error*Unreachable remote"
  message: RDMA retry count exceeded, so packets did not get through
  remedy: Read the ports at both ends with `seatrial run -k rdma`, and test the path with `seatrial run -m fabric`.
flushed:
  role: lost_peer
  match: ["Got completion from peer * status=5 opcode", "Got completion from peer *(5) opcode", "Got completion *with error 5,"]

# Configuration

stub_driver:
  cause: config
  early: true
  match: [CUDA driver is a stub library, CUDA_ERROR_STUB_LIBRARY]
  message: The job loaded the CUDA toolkit's stub libcuda, and so had no GPU
  remedy: Take the `stubs` folder out of LD_LIBRARY_PATH.
fabric_manager:
  cause: config
  early: true
  match: [system not yet initialized, CUDA_ERROR_SYSTEM_NOT_READY, "Failed to bind NVLink SHARP (NVLS) Multicast"]
  message: CUDA could not set up the NVSwitch fabric
  remedy: Check that Fabric Manager runs, with `seatrial run -k gpu`. After restarting it, reset the GPUs.
wrong_build:
  cause: config
  early: true
  match:
    - no kernel image is available
    - CUDA driver version is insufficient
    - The NVIDIA driver on your system is too old
    - "Driver/library version mismatch"
    - "unsupported display driver / cuda driver combination"
    - forward compatibility was attempted on non supported HW
    - PTX was compiled with an unsupported toolchain
    - "error: invalid device function"
    - "mismatches the version that was used to compile PyTorch"
  message: The image was not built for this GPU or driver
  remedy: Use an image built for this GPU, with a CUDA version that the driver supports. After a driver update, reboot.
no_gpu:
  cause: config
  match:
    - No CUDA GPUs are available
    - Found no NVIDIA driver
    - "error: no CUDA-capable device is detected"
    - "Cuda failure * no CUDA-capable device is detected"
    - "ProcessGroupNCCL is only supported with GPUs"
    - Torch not compiled with CUDA enabled
    - Failed to infer device type
    - "could not select device driver"
    - "CUDA driver initialization failed"
    - "CUDA-capable device(s) is/are busy or unavailable"
    - all CUDA-capable devices are busy or unavailable
  message: The job could not use a GPU
  remedy: Check the job's GPU request, CUDA_VISIBLE_DEVICES and the container's GPUs. If only one host does this, run `seatrial run -k gpu` on it.
duplicate_gpu:
  cause: config
  match: ["Duplicate GPU detected : rank {n} and rank {twin}", Duplicate GPU detected]
too_many_ranks:
  cause: config
  match:
    - invalid device ordinal
    - "device >= 0 && device < num_gpus"
    - There are not enough slots available
    - "number of required GPUs exceeds the total number of available"
    - "is larger than the number of available GPUs"
    - "Cannot provide a placement group"
    - "No available node types can fulfill resource request"
  message: The job asks for more GPUs or slots than it was given
  remedy: Match the launcher's number of processes to the allocation, and choose each one's device by its local rank.
parallel_sizes:
  cause: config
  match: ["world_size (*) is not divisible by", "world size (*) is not divisible by", "must be divisible by tensor parallel size", "is not divisible by tensor parallel", "is not divisible by micro batch size", "Check batch related parameters", "Invalid parallel dims"]
  message: The job's parallel sizes do not fit its number of ranks or its model
  remedy: Change the sizes or the number of nodes, as the quoted line says.
shared_memory:
  cause: config
  match: ["failed to extend /dev/shm", "Error while creating shared memory segment", "Error while attaching to shared memory segment", "posix_fallocate failed"]
bus_error:
  cause: config
  crash: true
  exits: [SIGBUS]
  match: ["is killed by signal: Bus error", "Unexpected bus error encountered in worker", "Fatal Python error: Bus error", "Bus error (core dumped)", "Caught signal 7 (Bus error"]
  message: A process died of a bus error, most often because /dev/shm is full or a mapped file changed
  remedy: Give the container more --shm-size, and do not replace libraries or data while the job runs.
port_in_use:
  cause: config
  match: [Address already in use, EADDRINUSE]
  message: A port that the workload needs is already in use
  remedy: Stop the earlier launch, or use another port.
disk_full:
  cause: config
  match: [No space left on device, Disk quota exceeded, "PytorchStreamWriter failed writing file"]
  message: A disk or /dev/shm is full
  remedy: Free some space, or give the container more --shm-size.
limits:
  cause: config
  match: [Too many open files, "can't start new thread", "pthread_create failed", "received 0 items of ancdata"]
  message: The job reached a limit on open files or threads
  remedy: Raise `ulimit -n` and `ulimit -u` in the job.
file_system:
  match: ["[Errno 5] Input/output error", Stale file handle, Transport endpoint is not connected, "Cannot send after transport endpoint shutdown"]
  message: A file system failed
  remedy: Check that host's mounts and disks with `seatrial run -k "storage or kernel"`, and the file servers.
gated_model:
  cause: config
  match: [GatedRepoError, "401 Client Error", Cannot access gated repo]
  message: The model's repository refused the download
  remedy: Accept the model's licence, and give the container a valid HF_TOKEN.
wrong_cpu:
  cause: config
  exits: [SIGILL]
  match: [exec format error, "Illegal instruction (core dumped)"]
  message: The image is for another CPU architecture
  remedy: Use the image for this host's architecture.
not_installed:
  cause: config
  match:
    - "ModuleNotFoundError:"
    - "ImportError: *-packages/"
    - "ImportError: *.so"
    - "ImportError: * install"
    - "ImportError: * requires"
    - "ImportError: No module named"
    - "error while loading shared libraries"
    - "symbol lookup error"
    - "OSError: * cannot open shared object file"
    - "OSError: * undefined symbol"
    - "error: execve():"
    - "can't open file *No such file"
    - "was unable to find the specified executable"
    - "was unable to launch the specified application"
    - "RuntimeError: Error building extension"
    - "pyxis: couldn't start container"
    - "OCI runtime create failed"
  message: The job's environment lacks a program, a module or a library that it needs
  remedy: Install it, or activate the right environment or image, on every host.
not_found:
  role: vague
  cause: config
  exits: ["127"]
  message: A command was not found (exit code 127)
  remedy: Check PATH in the job, on every host.
launcher_settings:
  cause: config
  match:
    - "environment variable * expected, but not set"
    - "Unable to find address for"
    - "Unable to find interface for"
    - "Gloo connectFullMesh failed"
    - "OMPI was not built with SLURM's PMI support"
    - "ORTE was unable to reliably start one or more daemons"
    - "Unable to run bstrap_proxy on {host}"
    - "Host key verification failed"
    - "ssh: connect to host {host} port"
    - "ssh: Could not resolve hostname"
    - "Permission denied (publickey"
    - "ss1.ss_family == ss2.ss_family"
    - "TPU initialization failed"
    - "An ORTE daemon has unexpectedly failed after launch"
  message: The launcher's settings do not let the ranks find each other
  remedy: Check MASTER_ADDR, GLOO_SOCKET_IFNAME and the hosts' names, and how the launcher reaches each host.
launcher_options:
  cause: config
  match:
    - "srun: error: Invalid"
    - "srun: fatal:"
    - "srun: unrecognized option"
    - "sbatch: error:"
    - "mpirun: Error: unknown option"
    - "torchrun: error:"
    - "requires setting the environment variable"
  message: The launcher's options or the job's environment variables are wrong
  remedy: Correct them in the job's script, as the quoted line says.
spare_agents:
  cause: config
  match: ["'NoneType' object has no attribute 'is_failed'"]
  message: More torchrun agents were started than the job has nodes, and the spare ones crashed
  remedy: Start one torchrun on each node, with --ntasks-per-node=1.
nccl_setup:
  cause: config
  match:
    - "ibv_modify_qp failed"
    - "ibv_reg_mr failed"
    - "ibv_reg_mr_iova2 failed"
    - "ibv_reg_dmabuf_mr failed"
    - "ibv_create_cq failed"
    - "ibv_create_qp failed"
    - "Got completion * status=4 opcode"
    - "Got completion *(4) opcode"
    - "Got completion *with error 4,"
    - "incompatible link type"
    - "Could not find NET with id"
    - "no socket interface found"
    - "no usable listening interface found"
    - "Error: network * not found"
    - "Failed to initialize any NET plugin"
    - "Mismatched NCCL version"
    - "NET/OFI Couldn't open"
    - "NET/OFI Unable to register memory"
nccl_no_route:
  role: vague
  cause: config
  match:
    - "socketStartConnect: Connect to * failed : Software caused connection abort"
    - "socketStartConnect: Connect to * failed : Network is unreachable"
    - "socketStartConnect: Connect to * failed : No route to host"
    - "socketPollConnect: * No route to host"
    - "socketPollConnect: * Connection timed out"
    - "Net : Connect to * failed : No route to host"
    - "Call to connect *: Connection timed out"
    - "Call to connect *: No route to host"
no_rendezvous:
  role: vague
  cause: config
  match:
    - "The client socket has timed out after * while trying to connect"
    - "The client socket has failed to connect to any network address"
    - "waiting for clients. {n}/{n} clients joined"
    - RendezvousTimeoutError
    - "Timed out initializing process group in store based barrier"
    - "network addresses of * cannot be retrieved*RuntimeError"
  message: The ranks did not all meet at start-up
  remedy: Check that every node started, that all agree on the number of nodes, and that each can reach the master's address and port.

# The application

gpu_memory:
  cause: application
  match:
    - CUDA out of memory
    - HIP out of memory
    - "CUDA error: out of memory"
    - "Cuda failure * out of memory"
    - "Failed to CUDA calloc"
    - "torch.OutOfMemoryError:"
    - "Error: RESOURCE_EXHAUSTED"
    - "ResourceExhaustedError:"
    - CUDA_ERROR_OUT_OF_MEMORY
    - CUBLAS_STATUS_ALLOC_FAILED
    - No available memory for the cache blocks
    - "Free memory on device * is less than"
    - "is larger than the maximum number of tokens that can be stored in KV cache"
    - "which is larger than the available KV cache memory"
    - "Not enough memory. Please try to increase"
  message: The workload ran out of GPU memory
  remedy: Lower its batch size, memory fraction or context length, or use more GPUs. If one GPU alone is short, look for another process on it.
host_memory:
  cause: application
  exits: [OOM]
  match:
    - "Detected {n} oom_kill event"
    - "Detected {n} oom-kill event"
    - "Exceeded job memory limit"
    - "State: OUT_OF_MEMORY"
    - "TERM_MEMLIMIT"
    - "Reason: OOMKilled"
    - "Out of memory: Killed process"
    - "Memory on the node (IP: {host},"
    - "killed due to the node running low on memory"
    - "Workers (tasks / actors) killed due to memory pressure (OOM) at node *IP: {host})"
    - "is killed by signal: Killed"
    - "DefaultCPUAllocator: can't allocate memory"
    - "[Errno 12] Cannot allocate memory"
    - "std::bad_alloc"
  message: The job ran out of host memory
  remedy: Ask for more memory, or use less; for example, fewer data loader workers, or a model that is built on the meta device.
arguments:
  cause: application
  match:
    - "error: unrecognized arguments"
    - "error: the following arguments are required"
    - ": error: argument -"
    - ": error: ambiguous option"
    - "Some specified arguments are not used by the HfArgumentParser"
  message: The program refused its arguments
  remedy: Correct its command line.
bad_index:
  cause: application
  match: ["device-side assert triggered", "thread: [*] Assertion `*` failed"]
  message: A kernel's assertion failed, most often because an index is out of range
  remedy: Run again with CUDA_LAUNCH_BLOCKING=1 to find the operation.
bad_address:
  cause: application
  match: [an illegal memory access was encountered, "error: misaligned address", CUDA_ERROR_ILLEGAL_ADDRESS, Memory access fault by GPU]
  message: A kernel used an illegal address, which is nearly always a bug
  remedy: Run again with CUDA_LAUNCH_BLOCKING=1 or compute-sanitizer. Suspect the GPU only if other jobs fail on it too.
not_a_number:
  cause: application
  match: ["found NaN in local", "found Inf in local", "Unexpected result nan", "Current loss scale already at minimum"]
  message: The loss or a gradient is no longer a finite number
  remedy: Resume from a checkpoint on other GPUs. If it then passes that step, test the first ones with `seatrial run -m stress`.
different_collectives:
  cause: application
  match:
    - Detected mismatch between collectives on ranks
    - "DDP expects same model across all ranks"
    - "op.preamble.length <= op.nbytes"
    - "Message truncated : received"
    - "collective mismatch error"
    - Mismatched collective detected
  message: The ranks disagree on a collective or its size
  remedy: Run the same code on every rank, and look for a branch or a tensor's size that depends on the rank's data.
heap:
  cause: application
  crash: true
  match: [double free detected, double free or corruption, "free(): invalid", "malloc(): corrupted", "malloc(): invalid", "malloc(): unaligned", "corrupted size vs. prev_size", corrupted double-linked list, "munmap_chunk(): invalid pointer", stack smashing detected]
  message: A process corrupted its own memory, and aborted
  remedy: The stack below that line names the library. Try another version of it.
segfault:
  cause: application
  crash: true
  exits: [SIGSEGV, SIGFPE]
  match:
    - "Caught signal 11 (Segmentation fault"
    - "Fatal Python error: Segmentation fault"
    - "Fatal Python error: Floating point exception"
    - "Signal: Segmentation fault (11)"
    - "SIGSEGV received at time"
    - "SIGSEGV (*) received by PID"
    - "Segmentation fault (core dumped)"
    - "line {n}: {n} Segmentation fault"
    - "is killed by signal: Segmentation fault"
    - "Segfault encountered"
  message: A process crashed with a segmentation fault or an arithmetic trap, which is nearly always a bug
  remedy: Read its stack or its core file. Suspect the host only if other jobs crash there too.
mpi_abort:
  role: vague
  cause: application
  match: ["MPI_ABORT was invoked on rank {rank}", "application called MPI_Abort(*) - process {rank}"]
  message: The program called MPI_Abort
  remedy: Read what that rank printed before it.

# Ranks that others accuse

never_joined:
  role: accusation
  match:
    - "[{ranks}] finished collective #{n}, but didn't join"
    - "ranks [{ranks}] are the lagging ranks"
    - "Rank {ranks} failed to pass monitoredBarrier"
    - "Ranks {ranks} failed to pass monitoredBarrier"
  message: A rank never joined the collective that the others were waiting in
  remedy: Look for a branch that only it takes, or a slow step such as reading data. If its host is the same each time, run `seatrial run` on it.
no_heartbeat:
  role: accusation
  match:
    - "Task /job:jax_worker/replica:0/task:{ranks} heartbeat timeout"
    - "/job:jax_worker/replica:0/task:{ranks} stopped sending heartbeats"
    - "stopped sending heartbeats):{next}/job:jax_worker/replica:0/task:{ranks}"
    - "stopped sending heartbeats):{next}{ranks}{end}"
    - "stopped sending heartbeats*/job:jax_worker/replica:0/task:{ranks}"
    - "stopped sending heartbeats"
  message: A process stopped sending heartbeats
  remedy: Read its log, and its host's kernel log.
lost_host:
  role: accusation
  match:
    - "Remote daemon: * on node {host}"
    - "lost communication with its daemon located on node:{next}hostname: {host}"
    - "address: {host} and node name: * has been marked dead"
    - "and ip: {host} has been marked dead"
    - "has been marked dead because the detector has missed"
    - "TERM_REMOVE_HUNG_JOB"
    - "error: Node {host} not responding"
    - "PEER_DEAD: Process {n} on node {host}"
  message: The launcher lost contact with a host
  remedy: See whether that host is up, and read its kernel log. Running out of memory can do this too.

killed:
  role: death
  crash: true
  exits: [SIGKILL]
  match: ["line {n}: {n} Killed", "{start}Killed{end}"]
  message: A process was killed with SIGKILL, most often by the kernel when the host is out of memory
  remedy: That host's kernel log shows an OOM kill; `seatrial run -k kernel` reads it. If there is none, someone or something else sent the signal.
worker_died:
  role: death
  crash: true
  match: ["Worker IP address: {host} Worker port", "A worker died or was killed while executing a task", "Worker proc * died unexpectedly", "DataLoader worker (pid(s) *) exited unexpectedly"]
  message: A worker process died, and the log does not say why
  remedy: Read that worker's own log, and its host's kernel log.

# Victims

watchdog:
  role: timeout
  match:
    - "Watchdog caught collective operation timeout: WorkNCCL(SeqNum={seq}, OpType={op}, NumelIn={count},"
    - "Watchdog caught collective operation timeout: WorkNCCL(SeqNum={seq}, OpType={op},"
    - "Watchdog caught collective operation timeout"
    - "WorkNCCL(*) ran for {n} milliseconds before timing out"
  message: Ranks timed out in a collective, waiting for another
# A rank that is told of a timeout says how far it has come. It was waiting only if it has work left.
dump_request:
  role: teardown
  match: ["Last enqueued NCCL work: {seq}, last completed NCCL work: {done}"]
timeout:
  role: timeout
  match:
    - "Timed out waiting {n}ms for"
    - "Application timeout caused pair closure"
    - "is setting up NCCL communicator and retrieving ncclUniqueId*timeout"
    - "wait timeout after {n}ms"
    - "Socket Timeout"
    - "watchdog got stuck for"
    - "Heartbeat monitor timed out"
    - "Watchdog timeout (self.watchdog_timeout"
    - "RPC call to * timed out"
    - "Engine iteration timed out"
    - "DEADLINE_EXCEEDED"
    - "RayChannelTimeoutError"
    - "Termination timeout for"
    - "Operation timed out!"
    - "NCCL timeout in"
  message: Ranks timed out, waiting for another
# At the end of a good job too, torchrun's agents lose the store if its host is the first to leave.
lost_store:
  role: lost_peer
  survivable: true
  match: ["failed on SocketImpl(*remote=[{peer}]"]
lost_peer:
  role: lost_peer
  match:
    - "Connection closed by remote peer {peer}"
    - "Connection closed by peer [{peer}]"
    - "Read error [{peer}]"
    - "writev [{peer}]"
    - "Socket closed [{peer}]"
    - "Call to recv from {peer}* failed"
    - "Connect to {peer}* failed : Connection refused"
    - "Peer host: {peer}"
    - "remote process exited or there was a network error"
    - "ncclRemoteError"
    - "Connection reset by peer"
    - "Connection closed by peer"
    - "Socket unexpectedly closed"
    - "Broken pipe"
    - "failed to recv, got 0 bytes"
    - "DistNetworkError"
    - "DistStoreError"
    - "RendezvousConnectionError"
    - "RendezvousClosedError"
    - "is setting up NCCL communicator and retrieving ncclUniqueId"
    - "NCCL communicator was aborted"
    - "Terminating process because the JAX distributed service detected fatal errors"
    - "ConnectionRefusedError"
    - "EOFError"
  message: Ranks lost their connection to another
wrapper:
  role: teardown
  match:
    - ChildFailedError
    - ProcessRaisedException
    - ProcessExitedException
    - "CalledProcessError: Command *returned non-zero exit status"
    - RayTaskError
    - ActorDiedError
    - RayActorError
    - ActorUnavailableError
    - WorkerCrashedError
    - NodeDiedError
    - TrainingFailedError
    - WorkerGroupError
    - EngineDeadError
    - AsyncEngineDeadError
    - MQEngineDeadError
    - EngineGenerateError
    - CancelledError
    - "Engine core initialization failed"
    - "Engine process failed to start"
    - "WorkerProc initialization failed"
    - "RuntimeError: cancelled"
    - "Executor failed"
    - is already dead, terminating server process
    - "is killed by signal: Terminated"
    - "ChildProcessError: worker died"
    - "ZMQError: Operation not supported"
    - "Got fatal signal from worker processes"
    - "Received sigquit from a child"
    - "driver shutting down"
    - "cannot schedule new futures after"
    - "Event loop is closed"
    - "Primary job terminated normally, but"
    - "BAD TERMINATION OF ONE OF YOUR APPLICATION PROCESSES"
    - one of the processes terminated badly
    - "srun: Force Terminated"
    - "State: FAILED"
    - "CheckpointException ranks:"
    - "Application startup failed"
    - "STEPD TERMINATED ON"

# Errors that say too little

nccl_cuda:
  role: vague
  match: ["Cuda failure {n}", "Cuda failure '", "nvmlDeviceGetHandleByIndex(*) failed", "nvmlDeviceGetHandleByPciBusId(*) failed", "nvmlInit_v2() failed"]
nccl_transfer:
  role: vague
  match: ["Got completion from peer", "Got completion with error", "NET/OFI Request * completed with error"]
cuda:
  role: vague
  match: ["CUDA error:", "CUDNN_STATUS_EXECUTION_FAILED", "CUDNN_STATUS_INTERNAL_ERROR", "CUDNN_STATUS_NOT_INITIALIZED", "Triton Error [CUDA]", "CUDA unknown error", "Test CUDA failure"]
  message: A CUDA call failed
  remedy: Run again with CUDA_LAUNCH_BLOCKING=1, and look for an Xid on that host with `seatrial run -k "gpu or kernel"`.
nccl:
  role: vague
  match:
    - "NCCL error in"
    - "NCCL error:"
    - "NCCL Error {n}:"
    - "NCCL operation * failed"
    - "Test NCCL failure"
    - ncclSystemError
    - ncclInternalError
    - ncclUnhandledCudaError
    - ncclInvalidUsage
    - ncclInvalidArgument
  message: NCCL failed, and the log does not say why
  remedy: Run again with NCCL_DEBUG=INFO; the first NCCL WARN line has the cause.
mpi:
  role: vague
  match:
    - "[{host}] - Abort({n}) (rank {rank} in comm 0): Fatal error in"
    - "Abort({n}) on node {rank}*: Fatal error in"
    - Fatal error in PMPI_
    - Fatal error in MPI_
    - An error occurred in MPI_
  message: An MPI call failed
  remedy: The lines below that one have its reason. A rank that lost its peer reports this too.
wrong_values:
  match: ["Out of bounds values : {n} FAILED"]
  message: A collective returned wrong values
  remedy: Find the host or the link with `seatrial run -m fabric`.
abort:
  role: vague
  crash: true
  exits: [SIGABRT]
  match: ["terminate called after throwing", "terminate called without an active exception", "Fatal Python error: Aborted", "Aborted (core dumped)", "SIGABRT received at time"]
  message: A process aborted
  remedy: Read what it printed last, and its core file.

# Any other Python exception.
exception:
  cause: application
  message: The job raised an exception
  remedy: The traceback above that line shows where.
