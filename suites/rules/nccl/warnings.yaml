# What NCCL's warnings, and PyTorch's errors about NCCL, mean. The first rule that matches decides.
# A message may use its pattern's named groups. A `secondary` error follows from another, and is reported only when it is alone.
# `origin` is `software` for a fault of the job's build or settings, and `unclear` where hardware or software may cause it.

- pattern: >-
    NET/OFI (?:Only EFA provider|aws-ofi-nccl initialization|Failed to initialize|Unable to find a protocol|Could not find any)|Failed
    to open libibverbs|Could not find real path|failed to IPC register userbuff|NET/Plugin|Cannot get incoming CPU|Accept
    failed Resource temporarily|async (?:\w+ )?event ?: (?:client rereg|port active|GID table|communication est|SM change|LID change|P_Key change)
  severity: harmless

# Another job on the host has the RAS port. This one runs as usual, but cannot be asked through RAS.
- pattern: 'ras/client_support\.cc.{0,60}(?:bind|listen).{0,40}Address already in use'
  severity: harmless

- pattern: 'MNNVL .{0,40}is available but not working.{0,60}IMEX channel'
  origin: software
  message: NCCL cannot use NVLink between trays, because the job has no IMEX channel
  remedy: Give it one of /dev/nvidia-caps-imex-channels, with NVreg_CreateImexChannel0=1 or Slurm's switch/nvidia_imex. A container needs NVIDIA_IMEX_CHANNELS=0 too.
- pattern: 'MNNVL .{0,40}is available but not (?:working|supported)'
  origin: software
  message: NCCL cannot use NVLink between trays, because IMEX is not working
  remedy: Check that nvidia-imex runs on every tray of the job, with `nvidia-imex-ctl -N` or `seatrial run -k nvlink.imex`.

- pattern: '(?:Got completion|CQE with error|communicator error).{0,300}?(?:error |status=(?:\w+\()?)12\b'
  message: RDMA retry count exceeded (completion status 12), so packets did not get through
  remedy: Test that path with `seatrial run -m fabric`. Look at both ports and their cables; on RoCE also at the MTU, the GID index and flow control.
- pattern: '(?:Got completion|CQE with error).{0,300}?(?:error |status=(?:\w+\()?)5\b'
  secondary: true
  message: RDMA work was flushed (completion status 5) after an earlier error
  remedy: Find the first error, in the logs of all ranks.
- pattern: '(?:Got completion|CQE with error).{0,300}?(?:error |status=(?:\w+\()?)(?P<status>4|10|11)\b'
  message: An HCA could not reach the memory that it was given (completion status {status})
  remedy: Check PCIe ACS and the IOMMU on both hosts, with `seatrial run --sudo -k pcie`.
- pattern: '(?:Got completion|CQE with error).{0,300}?(?:error |status=(?:\w+\()?)(?P<status>\d+)'
  message: An RDMA transfer failed with completion status {status}
  remedy: Run `seatrial run` on both hosts, and read their kernel logs.
- pattern: 'async (?:\w+ )?event.{0,60}?: (?P<event>(?i:port[ _]err|[\w ]{0,30}(?:catastrophic|fatal))[\w ]{0,30})'
  message: An HCA reported "{event}" during the job
  remedy: Check that port's link and cable, with `seatrial run -k rdma`.

- pattern: 'ibv_modify_qp failed.{0,200}local GID index (?P<index>\d+), local GID (?:::|N/A)?(?:,|$)'
  message: GID index {index} is an empty slot, so no RoCE connection could be set up
  remedy: Unset NCCL_IB_GID_INDEX, as the index changes with reboots, and check that the interface has its address. `seatrial nccl-env` prints the right settings.
- pattern: 'ibv_modify_qp failed'
  message: An RDMA connection could not be set up (ibv_modify_qp)
  remedy: The two ports must share a link layer and, on RoCE, have a route and a GID of one family. `seatrial nccl-env` prints the right settings.
- pattern: '(?P<call>ibv_reg_\w*mr\w*) failed.{0,40}(?:Bad address|Invalid argument|not supported)'
  message: Memory could not be registered with the HCA ({call})
  remedy: Check GPUDirect RDMA (nvidia-peermem or DMA-BUF), and that `ulimit -l` is unlimited in the job.
- pattern: '(?P<call>ibv_reg_\w*mr\w*|ibv_create_(?:cq|qp)) failed'
  message: "{call} failed, most often because the limit on locked memory is too low"
  remedy: Make `ulimit -l` unlimited in the job (memlock in limits.conf, LimitMEMLOCK for slurmd, `--ulimit memlock=-1` for Docker).
- pattern: 'ibv_open_device failed|Unable to open device|ibv_get_device_list failed'
  severity: warn
  message: An RDMA device could not be opened
  remedy: Give the job /dev/infiniband, and a libibverbs that knows the device.
- pattern: 'incompatible link type|[Mm]ismatch.{0,40}(?:NET|[Nn]et) device|wrong type \d+ != \d+'
  origin: software
  message: The ranks chose different networks or devices
  remedy: Give every rank the same NCCL_IB_HCA and NCCL_IB_DISABLE. `seatrial nccl-env` prints the right settings.

- pattern: 'NET/OFI (?P<what>Request\b.{0,20}completed with error|Couldn''t open \w+|Creating new endpoint|Unable to register memory)'
  message: "The Libfabric (EFA) plugin failed: {what}"
  remedy: Check `fi_info -p efa` and `ulimit -l` on every host, and that the security group passes all traffic among them.
- pattern: 'Could not find NET with id'
  origin: software
  message: NCCL's topology lacks a network device that it needs (Could not find NET)
  remedy: Check NCCL_IB_HCA and NCCL_TOPO_FILE, and that the job sees /dev/infiniband.

- pattern: 'no (?:socket|usable listening) interface found|NET/Socket : no interface found'
  origin: software
  message: No socket interface matches NCCL_SOCKET_IFNAME
  remedy: Name one that is up and has an address. `seatrial nccl-env` prints the right settings.
- pattern: 'Error: network .{1,40} not found|Failed to initialize any NET plugin'
  origin: software
  message: The network that NCCL was told to use is not available
  remedy: Check NCCL_NET and NCCL_IB_HCA, and that the job sees /dev/infiniband.
- pattern: '(?i:connect).{0,120}(?P<why>No route to host|Network is unreachable|Connection timed out|Software caused connection abort)'
  message: "A rank could not connect to another: {why}"
  remedy: Set NCCL_SOCKET_IFNAME to an interface that all hosts share, and let the firewall pass it.
- pattern: '(?i:connect).{0,120}Connection refused'
  secondary: true
  message: "A rank could not connect to another: Connection refused"
  remedy: That rank has ended, or NCCL_SOCKET_IFNAME names an interface that the hosts do not share. Read its log.

- pattern: 'shared memory segment|/dev/shm/nccl|posix_fallocate failed'
  origin: software
  message: NCCL could not get shared memory in /dev/shm
  remedy: Give the container more, with `--shm-size=1g` or `--ipc=host`. On a host, set RemoveIPC=no in logind.conf.
- pattern: 'Duplicate GPU detected'
  origin: software
  message: Two ranks were given the same GPU (Duplicate GPU detected)
  remedy: Start no more ranks on a host than it has GPUs, and choose each one's device by its local rank.
- pattern: '(?i:Cuda failure).{0,20}out of memory|Failed to CUDA (?:host |c|m)alloc'
  origin: software
  message: CUDA ran out of memory
  remedy: Stop what else holds the GPU's memory, or use smaller buffers.
- pattern: 'system not yet initialized|NVLink SHARP \(NVLS\) Multicast|transport/nvls\.cc.{0,20}NCCL WARN Cuda failure'
  origin: software
  message: CUDA could not set up the NVSwitch fabric
  remedy: Check that Fabric Manager runs, with `seatrial run -k gpu`. After restarting it, reset the GPUs.
- pattern: 'CUDA driver (?:version is insufficient|is a stub)|Driver/library version mismatch|no kernel image is available|invalid device function'
  origin: software
  message: This CUDA or NCCL build is incompatible with the driver or the GPU
  remedy: Use a build for this GPU, with a CUDA version that the driver supports. After a driver update, reboot.
- pattern: '(?i:Cuda failure) (?:(?:\S{1,255}:)?\d+ )?''?(?P<error>[^'']{1,120})'
  origin: unclear
  message: "A CUDA call failed: {error}"
  remedy: Look for an Xid on that host, with `seatrial run -k "gpu or kernel"`.
- pattern: 'CUDA error: (?P<error>[\w -]{1,120})'
  origin: unclear
  message: "A CUDA call failed: {error}"
  remedy: Look for an Xid on that host, with `seatrial run -k "gpu or kernel"`.
- pattern: '(?P<call>nvml\w+)\S{0,20} failed: (?P<error>.{1,80})'
  origin: unclear
  message: "{call} failed: {error}"
  remedy: Check that host's GPUs, with `seatrial run -k "gpu or kernel"`.
- pattern: '[Mm]essage truncated|collective mismatch|Mismatched NCCL version'
  origin: software
  message: The ranks disagree on a collective's size, or on NCCL's version or settings
  remedy: Run the same code, NCCL version and environment on every rank.

- pattern: 'Connection (?:closed|reset) by|remote process exited|ncclRemoteError|Broken pipe|Socket recv failed while polling'
  secondary: true
  message: The connection to another rank was closed
  remedy: That rank probably ended first. Read its log, and its host's kernel log.
- pattern: 'Watchdog caught colle|WorkNCCL\(.{0,200}\) ran for|Some NCCL operations have failed or timed out'
  secondary: true
  message: A collective never finished, and the watchdog ended it (timeout)
  remedy: A rank that did not time out is the one that never arrived. Read its log, then run `seatrial run` on its host.
- pattern: 'watchdog got stuck|retrieving ncclUniqueId'
  secondary: true
  message: A rank waited for the others until its timeout
  remedy: Find the rank that never started or that stopped, and read its log.
- pattern: '(?P<error>unhandled (?:system|cuda|CUDA) error|internal error|invalid (?:usage|argument)|nccl\w{6,13}Error|ncclInvalid\w+|communicator was aborted)'
  secondary: true
  origin: unclear
  message: "NCCL stopped: {error}"
  remedy: Run again with NCCL_DEBUG=INFO; the first NCCL WARN line has the cause.
- pattern: '(?P<error>NCCL [Ee]rror|watchdog thread terminated|NCCL operation .{1,60} failed)'
  secondary: true
  origin: unclear
  message: "NCCL stopped: {error}"
  remedy: Run again with NCCL_DEBUG=INFO; the first NCCL WARN line has the cause.
- pattern: '(?:group|enqueue)\.cc:\d+(?: \([^()]{1,200}\))? -> (?P<code>\d)'
  secondary: true
  origin: unclear
  message: A call to NCCL failed with error {code}
  remedy: The first NCCL WARN line above it has the cause.
