"""How each tool's output is told from its neighbours' in one text. A kind's `detect` then has the last word."""

from __future__ import annotations

import re
from functools import cache

from msgspec import Struct


class Tool(Struct, frozen=True, eq=False):
    """The patterns match at the start of a line, after any indentation.

    Each is tried on every line that no tool claims, so one that is slow to fail starts with a quick lookahead.
    """

    kinds: tuple[str, ...]
    #: The command that prints it, or the name of its log file.
    command: str
    #: Lines that no other tool prints.
    lines: str
    #: The start of one run's output, where its parser reads only one run.
    first: str | None = None
    #: A run goes on until such a line, as a server and its client in one terminal print their starts together.
    result: str | None = None
    #: Other tools' lines that it prints too.
    shares: str | None = None
    #: Its other lines, besides those that are indented or drawn.
    body: str | None = None
    #: Its parser compares the runs of several commands.
    joins: bool = False
    #: A service's journal, whose lines may have times like the kernel's.
    is_journal: bool = False


_ADDRESS = r"(?:[0-9a-fA-F]{4,8}:)?[0-9a-fA-F]{2}:[0-9a-fA-F]{2}\.[0-7]"
_LISTED_GPU = r"GPU \d{1,3}: .{1,200}\n"
_LOST_GPU = r"Unable to determine the (?:device handle|PCI|product name|number of GPUs)"
_SMI_ERROR = rf"{_LOST_GPU}|NVIDIA-SMI (?:has failed|couldn't)|Failed to initialize NVML|No devices (?:were )?found"
_NVLINK = r"[ \t]*(?:Link \d{1,3}[:,] |NVLE:|NVML: |Device does not have|NVLink is not)"
_COLUMN = r"[a-z][\w.]{1,90}(?: \[\S{1,8}\])?"
_SYSLOG = (
    r"(?:(?:\S{3,6} [ \d]\d [\d:.]{8,15}|\d{4}-\d\d-\d\d[T ][\d:.+Z-]{8,21}) (?:\S{1,253} )?"
    r"|\[[ \d]{1,10}\.\d{6}\] [\w.-]{1,253} (?=[\w.-]{1,40}\[\d+\]: ))"
)
_UNIT_STATUS = r"[^\w\s] {0}\.service - "

JOB = Tool(
    ("nccl-tests", "nccl-log", "job-log"),
    r"\w+_perf(?:_mpi)?|mpirun|mpiexec|torchrun|deepspeed",
    r"# (?:nThread|Collective test|nccl-tests|Out of bounds|Avg bus| +Rank +\d| +size +count)"
    r"|\d{1,20} +\d{1,20} +(?:float|double|half|bfloat16|u?int\d*) "
    r"|\[rank\d|srun: |slurmstepd|Traceback \(most|\[Rank \d+\] |torch\.distributed\."
    r"|(?=.*NCCL).{0,200}(?:NCCL (?:INFO|WARN) |ProcessGroupNCCL)",
    body=r".",
)
KERNEL = Tool(
    ("dmesg",),
    r"dmesg|journalctl|kern(?:el)?\.log|messages|syslog",
    r"(?:<\d>|kern ? ?:\w+ *: )?\[(?: {0,8}\d{1,10}\.\d{6}|\w{3} \w{3} [ \d]\d [\d:]{8} \d{4})\] "
    r"(?![\w.-]{1,253} [\w.-]{1,40}\[\d+\]: )"
    rf"|{_SYSLOG}kernel: |kern  ?:\w+ *: |NVRM: |nvidia-nvswitch\d|.{{0,80}}NVRM: Xid",
    body=rf"-- |{_SYSLOG}",
)
SMI = Tool(
    ("nvidia-smi",),
    r"nvidia-smi(?!.*(?:nvlink|topo))",
    rf"{_SMI_ERROR}|GPU {_ADDRESS}$|<gpu id=|\| +\d{{1,3}} +(?:NVIDIA|Tesla|GeForce|Quadro) |WARNING: infoROM"
    r"|(?:Attached GPUs|Product Name|GPU Recovery Action|[DS]RAM Uncorrectable) {4,}:|</nvidia_smi_log>"
    r"|(?:ECC Errors|Remapped Rows|Retired Pages|GPU Reset Status|Clocks (?:Event|Throttle) Reasons) *$",
    first=r"(?:\w{3} \w{3} [ \d]\d [\d:]{8} \d{4} *\n)?(?:[ \t]*\+-+\+ *\n)?[ \t]*\| NVIDIA-SMI \d|=+NVSMI LOG"
    r"|(?:<\?xml .*\n.*nvidia_smi_log.*\n[ \t]*)?<nvidia_smi_log>|GPU 0: .{1,80}\(UUID: GPU-"
    rf"|(?={_COLUMN}, )"
    r"(?=.{0,400}?(?:index, |gpu_[a-z]|pci\.|pcie\.|ecc\.|clocks[._]|\.gpu\b|memory\.[tuf]|_rows\.|driver_version))"
    rf"{_COLUMN}(?:, {_COLUMN}){{1,200}} *$",
    body=r"[^,\n]{1,80}, |GPU \d|<|\w{3} \w{3} [ \d]\d [\d:]{8}|[A-Z][\w ]{1,40}(?: {4,}:|$)|NVML library|WARNING",
)

#: Where two match one line, the earlier wins.
TOOLS = (
    Tool(
        ("fabricmanager-log",),
        r"fabricmanager\.log|(?:journalctl|systemctl status|service).*nvidia-fabricmanager|nv-fabricmanager",
        r"\[\w{3} \d\d \d{4} [\d:]{8}\] \[[A-Z]{4,8}\] \[tid |Fabric Manager Log init|"
        rf"{_SYSLOG}(?:nv-fabricmanager|nvidia-fabricmanager|systemd\[1\]: .{{0,40}}(?i:nvidia.fabric ?manager))|"
        + _UNIT_STATUS.format("nvidia-fabricmanager"),
        body=rf"Message payload|{_SYSLOG}",
        joins=True,
        is_journal=True,
    ),
    Tool(
        ("docker-log",),
        r"(?:journalctl|systemctl status|service).*docker|dockerd",
        rf"{_SYSLOG}(?:dockerd|systemd\[1\]: .{{0,40}}[Dd]ocker[. ])|docker: Error response|"
        r"time=\"[\d:.T+Z-]{19,36}\" level=\w+ msg=\"(?:Starting up|Daemon |API listen|Loading containers)|"
        + _UNIT_STATUS.format("docker"),
        body=r".",
        joins=True,
        is_journal=True,
    ),
    KERNEL,
    Tool(
        ("gpu-burn",),
        r"gpu[_-]burn",
        r"Burning for \d|Initialized device \d|\d{1,3}\.\d% +proc'd: |Tested \d+ GPUs:|GPU \d+: (?:OK|FAULTY)",
        first=rf"(?: {{0,40}}{_LISTED_GPU}){{1,16}}"
        r"(?=\s{0,9}(?:Using compare|Burning for|Initialized device|\d.{0,9}proc'd))"
        r"|Using compare file",
        # Into a pipe, each of its processes prints the heading again.
        result=r"Tested \d+ GPUs:|Aborting",
        shares=r"GPU \d{1,3}: ",
        body=r".",
    ),
    Tool(
        ("nvlink",),
        r"nvidia-smi.*nvlink",
        rf"(?:{_LOST_GPU}.*\s{{1,9}})?{_LISTED_GPU}(?: {{0,40}}GPU [1-9]\d?: .*\n){{0,15}}\s{{0,9}}{_NVLINK}"
        r"|Link \d{1,3}: (?:[\d.]+ GB/s|<?inactive|.*Errors)",
        shares=rf"GPU [1-9]\d?: |{_LOST_GPU}",
        body=r"GPU \d|NVML|NVLE|Link |Device does not",
    ),
    Tool(
        ("topo",),
        r"nvidia-smi.*topo",
        r"GPU\d{1,3}[ \t]+(?:X|NV\d+|PIX|PXB|PHB|NODE|SYS|SOC)\s",
        first=r"(?:\[4m)?GPU0[ \t]+(?:GPU1|NIC0|mlx\w+|CPU Affinity)",
        body=r"(?:NIC )?Legend|\S+[ \t]+(?:X|PIX|PXB|PHB|NODE|SYS|SOC)\s",
    ),
    SMI,
    Tool(
        ("lspci",),
        r"lspci",
        rf"{_ADDRESS} \"?(?:[A-Z3][\w /()-]{{2,50}}(?: \[[0-9a-f]{{4}}\])?|[0-9a-f]{{4}})[:\"] "
        r"|(?:LnkCap|LnkSta|ACSCtl):\s",
        body=r"[0-9a-f]{2,3}: [0-9a-f]{2} |pcilib",
    ),
    Tool(
        ("ibstat",),
        r"ibstat|ibstatus",
        r"CA:? '[\w.-]+'|Infiniband device '|Physical state: |ibpanic: .*stat of IB",
        body=r"Port \d|[A-Z][\w ]{1,30}: ",
    ),
    Tool(("ibv-devinfo",), r"ibv_devinfo", r"hca_id:\s|state:\s+PORT_|No IB devices found$|Failed to get IB devices"),
    Tool(
        ("iblinkinfo",),
        r"iblinkinfo",
        r"(?:CA|Switch): .*:$|(?=.*==\().{0,200}\d ?\[[ \d]{0,4}\] +==\(",
        body=r"Switch ",
    ),
    Tool(
        ("ibnetdiscover",),
        r"ibnetdiscover",
        r"# Topology file|vendid=0x|(?:Switch|Ca|Hca)\s+\d+ \"[SH]-|\[\d+\]\S{0,30}\s+\"[SH]-|(?:CA|SW) +\d+ +\d+ 0x",
        body=r"\w+=0x|Non-Chassis|Chassis",
    ),
    Tool(
        ("ibqueryerrors",),
        r"ibqueryerrors",
        r"Errors for (?:0x|\")|GUID 0x\w+ port |## Summary: \d+ nodes",
        shares=r".{0,80}Link info:",
        joins=True,
    ),
    Tool(
        ("perfquery",),
        r"perfquery",
        r"# ?Port[\w ]{0,40}: Lid |(?:Port|Symbol|Link)\w+:\.{2}",
        body=r"\w+:\.",
        joins=True,
    ),
    Tool(
        ("ibdiagnet",),
        r"ibdiagnet|ibdiagnet2?\.log",
        r"-[IW]- |-E- (?:Link|lid=|Fabric|Ports? )|Loading IBDIAG|STAGE +Errors",
        body=r".",
    ),
    Tool(
        ("mlxlink",),
        r"mlxlink|mstlink",
        r"(?:Operational|Troubleshooting|Module) Info *$|Physical Counters and BER"
        r"|(?:Status Opcode|Raw Physical BER) +:",
        body=r"[A-Z][\w \[\]()/.]{1,50}(?::|$)",
    ),
    Tool(
        ("hca-self-test",),
        r"hca_self_test(?:\.ofed)?",
        r"(?:Port State o[nf] |Error Counter Check|Firmware Check on |Kernel Syslog Check).{0,60}\.\.\.",
        first=r"-+ Performing Adapter Device Self Test",
        body=r".{1,80}\.\.\.",
    ),
    Tool(
        ("ufm-events",),
        r"event\.log",
        r".{0,120}\[\d{1,12}\] +\[\d{1,5}\] +(?:INFO|MINOR|WARNING|CRITICAL) ",
        body=r".",
    ),
    Tool(
        ("perftest",),
        r"ib_(?:write|read|send|atomic)_(?:bw|lat)",
        r"#bytes +#iterations|\* Waiting for client|Completion with error at",
        first=r"(?:RDMA_Write|RDMA_Read|Send|Atomic \w+) [\w ]{0,40}(?:BW|Latency) Test",
        result=r"#bytes|Completion with error|Failed|Couldn't|Unable",
        shares=r"No IB devices found",
        body=r".",
    ),
    Tool(
        ("ping",),
        r"ping6?",
        r"PING6? \S+ ?\(|\d+ bytes from \S+.* (?:icmp_)?seq=|--- \S+ ping statistics|\d+ packets transmitted",
        body=r"rtt |round-trip|From |ping",
        joins=True,
    ),
    Tool(
        ("dcgmi-diag",),
        r"dcgmi(?= diag|$)",
        r"\|-{5} +(?:Metadata|Deployment) ",
        first=r"(?:Successfully ran diagnostic.*\n)?(?:[ \t]*\+-+\+-+\+ *\n)?[ \t]*\| Diagnostic +\| Result",
    ),
    Tool(
        ("nvbandwidth",), r"nvbandwidth", r"(?:SUM|Running) \w{1,60}_memcpy_", first=r"nvbandwidth Version:", body=r"."
    ),
    Tool(
        ("nvidia-imex-ctl",),
        r"nvidia-imex-ctl",
        r"Node #\d+ +[-*] |Nodes From\\To|Domain State: ",
        first=r"Connectivity Table Legend",
        body=r"Nodes:|\S{1,3} - ",
    ),
    Tool(
        ("smartctl",),
        r"smartctl",
        r"=== START OF [A-Z ]+ SECTION|SMART (?:overall-health|Health Status|/Health Information)",
        first=r"smartctl \d+\.\d.{0,60}\[",
        body=r".",
    ),
    Tool(
        ("nvme-smart-log",),
        r"nvme smart-log",
        r"(?:critical_warning|media_errors)\s+:",
        first=r"Smart Log for NVME device",
        body=r"\w[\w ]{1,50}\s:|\w[\w ]{1,50}\t+:",
    ),
    Tool(
        ("ipmitool-sel",),
        r"ipmitool.* sel e?list",
        r"[0-9a-f]{1,4} \| +(?:\d\d/\d\d/\d{2,4}|Pre-Init) +\| |SEL has no entries",
    ),
    Tool(
        ("dmidecode",),
        r"dmidecode",
        r"Handle 0x[0-9A-F]{4}, DMI type ",
        first=r"# dmidecode \d",
        body=r"Getting SMBIOS|SMBIOS |\d+ structures|Table at|[A-Z3][\w ()/-]{1,50}$",
    ),
    Tool(
        ("df",), r"df", r"(?!)", first=r"Filesystem +(?:Type +)?(?:\w+-blocks|Size|Inodes) ", body=r".* (?:\d+%|-) +/"
    ),
    Tool(("fwupd",), r"fwupdmgr", r"[│├└─ ]{0,40}Device ID: +[0-9a-f]{40}", body=r"."),
    Tool(("uname",), r"uname", r"Linux \S+ \d+\.\d+\S* #\d"),
    JOB,
)
_BY_KIND = {kind: tool for tool in TOOLS for kind in tool.kinds}
#: What may stand before a tool's name in a command.
_RUNNER = (
    r"(?:(?:sudo|time|env|timeout|watch|cat|tail|head|less|grep|zcat|srun|ssh|pdsh|clush|docker|kubectl)\b.*?[ '\"])?"
)


def tool_of(kind: str | None) -> Tool | None:
    return _BY_KIND.get(kind or "")


def tool_named(command: str) -> Tool | None:
    """The tool that a command runs, or whose log it reads."""
    found = _commands().match(command[:400]) if command else None
    return TOOLS[int(found.lastgroup[1:])] if found and found.lastgroup else None


@cache
def _commands() -> re.Pattern[str]:
    names = "|".join(f"(?P<t{n}>{tool.command})" for n, tool in enumerate(TOOLS))
    return re.compile(rf"{_RUNNER}(?:\w+=\S* )*(?:\S*/)?(?:{names})(?![\w-])")
