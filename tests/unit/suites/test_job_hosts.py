"""What `triage --check` makes of a job's hosts. The listings are written to their tools' formats."""

from datetime import datetime, timedelta, timezone

import pytest

from seatrial.core.errors import UsageError
from seatrial.core.gpu import Gpu
from seatrial.core.host_errors import HostError
from seatrial.core.model import Finding, Status
from seatrial.core.structs import replace
from seatrial.parsers import gpu_samples
from seatrial.parsers.ipmitool import BmcEvent
from seatrial.run.options import HostOptions
from seatrial.suites.rules.job.host_signs import Window
from seatrial.suites.rules.job.hosts import KERNEL, SAMPLES, with_hosts
from seatrial.suites.rules.job.result import Cause, Triage
from seatrial.suites.rules.job.stragglers import SampledGpu, find_stragglers
from seatrial.tools.triage.hosts import hosts_of
from tests.helpers.hosts import DAY, HOUR, NOW, Host, views_of
from tests.helpers.networks import interface

START, END = NOW - 6 * HOUR, NOW - HOUR
FELL_OFF = "NVRM: Xid (PCI:0000:33:00): 79, GPU has fallen off the bus."
OOM = "Out of memory: Killed process 4242 (python3) total-vm:87033376kB, anon-rss:60356340kB"
UNKNOWN = Triage(Cause.UNDETERMINED)
ZONE = timezone(timedelta(hours=-3, minutes=-30))


def host(*lines, source="journal", booted=NOW - 9 * DAY, kept=NOW - 9 * DAY, bmc=(), probes=None, **given):
    forms = {
        "journal": lambda at: f"[{at:.6f}] kernel:",
        "ring": lambda at: f"[{at - booted:12.6f}]",
        "syslog": lambda at: f"[{datetime.fromtimestamp(at, ZONE):%b %e %H:%M:%S}] [ 77.000000]",
        "syslog, RFC 3339": lambda at: f"[{datetime.fromtimestamp(at, ZONE).isoformat()}]",
    }
    text = "".join(f"{forms[source](at)} {message}\n" for at, message in [(kept, "first line"), *lines])
    listing = f"-- clock {NOW} -0330 {NOW - booted}.00\n-- {source.partition(',')[0]}\n{text}-- end\n"
    events = [BmcEvent(1, NOW - at, sensor, event, True, f"{sensor} | {event}") for at, sensor, event in bmc]
    probes = {"bmc_event_listing": "", KERNEL: listing, **(probes or {})}
    return Host(probes, {"bmc_events": events, "interfaces": [], **given})


def checked(*hosts, result=UNKNOWN, is_running=False, checks=()):
    hosts = [*hosts, *[host()] * (3 - len(hosts))]
    answer = with_hosts(result, iter(views_of(*hosts, checks=checks)), Window(START, END), is_running=is_running)
    text = "\n".join(f"{finding.message} {finding.evidence}" for finding in answer.findings)
    return (answer.cause.value, " ".join(answer.hosts), " ".join(answer.drain)), text


CONDEMNED, SUSPECT, NOBODY = ("hardware", "h1", "h1"), ("undetermined", "h1", ""), ("undetermined", "", "")


@pytest.mark.parametrize("source", ["journal", "ring", "syslog", "syslog, RFC 3339"])
@pytest.mark.parametrize(
    ("at", "expected"), [(START - 90, NOBODY), (START + 90, CONDEMNED), (END + 20, CONDEMNED), (END + 300, NOBODY)]
)
def test_only_an_xid_of_the_jobs_time_counts(source, at, expected):
    verdict, text = checked(host((at, FELL_OFF), source=source))
    assert (verdict, "Xid 79" in text) == (expected, expected == CONDEMNED)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("NVRM: Xid (PCI:0000:33:00): 31, pid=1, name=python3, Ch 00000008, MMU Fault", NOBODY),
        ("EDAC MC4: 1 UE memory read error on CPU_SrcID#1_MC#0_Chan#1_DIMM#0 (channel:1 slot:0)", CONDEMNED),
        ("EDAC MC4: 1 CE memory read error on CPU_SrcID#1_MC#0_Chan#1_DIMM#0 (channel:1 slot:0)", NOBODY),
        ("nvidia-nvswitch0: SXid (PCI:0000:05:00.0): 20034, Fatal, Link 30 LTSSM Fault Up", CONDEMNED),
        ("Kernel panic - not syncing: Fatal exception", SUSPECT),
        ("nfs: server filer not responding, still trying", SUSPECT),
        ("mlx5_core 0000:1a:00.0 eth2: Link down", SUSPECT),
        ("ata3: SATA link down (SStatus 0 SControl 300)", NOBODY),
    ],
)
def test_only_a_hardware_sign_drains(line, expected):
    assert checked(host((END - 5, line)))[0] == expected


def test_a_later_recovery_does_not_hide_the_xid():
    recovery = (
        "NVRM: Xid (PCI:0000:33:00): 154, GPU recovery action changed from 0x1 (GPU Reset Required) to 0x0 (None)"
    )
    assert checked(host((END - 9, FELL_OFF.replace("79", "119")), (END + 9, recovery)))[0] == CONDEMNED


def test_what_most_hosts_log_blames_none():
    verdict, text = checked(*[host((END - 5, FELL_OFF))] * 2)
    assert (verdict, "h[1-2] are alike" in text) == (NOBODY, True)


@pytest.mark.parametrize(
    ("result", "at", "expected"),
    [
        (Triage(Cause.APPLICATION, ("h1",)), END - 5, CONDEMNED),
        (Triage(Cause.APPLICATION, ("h1",)), START + 5, ("application", "h1", "")),
        (Triage(Cause.APPLICATION, ("h2",)), END - 5, ("application", "h2", "")),
        (Triage(Cause.SCHEDULER), START + 5, CONDEMNED),
        (Triage(Cause.UNDETERMINED, ("h2",)), END - 5, CONDEMNED),
        (Triage(Cause.NONE, shows_failure=False), END - 5, ("none", "", "")),
    ],
)
def test_hardware_overrules_the_log_only_where_it_fits(result, at, expected):
    verdict, text = checked(host((at, FELL_OFF)), result=result)
    assert (verdict, "Xid 79" in text) == (expected, True)


def test_an_oom_kill_explains_the_death_of_a_process_on_that_host():
    assert checked(host((END - 5, OOM)), result=Triage(Cause.UNDETERMINED, ("h1",)))[0] == ("application", "h1", "")
    assert checked(host((START + 5, OOM)))[0] == NOBODY


def test_a_restart_is_a_suspect_and_a_lost_log_is_never_called_clean():
    verdict, text = checked(host(booted=END + 400, kept=END + 405))
    assert verdict == SUSPECT
    assert "h1: The kernel log is incomplete" in text and "the kernel log on h[2-3]" in text


def test_the_previous_boot_counts_and_the_next_boots_own_faults_do_not():
    boot = (END + 30, "Linux version 6.8.0")
    assert checked(host((END - 300, FELL_OFF), boot, booted=boot[0]))[0] == CONDEMNED
    assert checked(host(boot, (END + 40, FELL_OFF), booted=boot[0]))[0] == SUSPECT


@pytest.mark.parametrize(
    ("event", "booted", "expected"),
    [
        ((END - 5, "Processor #0x01", "IERR"), NOW - DAY, CONDEMNED),
        ((START - 500, "Processor #0x01", "IERR"), NOW - DAY, NOBODY),
        ((END + 500, "Memory #0x02", "Uncorrectable ECC"), END + 600, CONDEMNED),
        ((END + 500, "Memory #0x02", "Uncorrectable ECC"), NOW - DAY, NOBODY),
        ((END - 5, "Power Supply PS1", "Power Supply AC lost"), NOW - DAY, NOBODY),
        ((END - 5, "System Event #0x83", "Timestamp Clock Sync"), NOW - DAY, NOBODY),
    ],
)
def test_the_bmcs_events(event, booted, expected):
    assert checked(host(bmc=[event], booted=booted))[0] == expected


@pytest.mark.parametrize(
    ("errors", "expected"),
    [
        ([HostError.NO_ROUTE], SUSPECT),
        (["timed out after 300 s"], SUSPECT),
        ([HostError.LOGIN_REFUSED], NOBODY),
        ([HostError.NEEDS_SLURM_JOB], NOBODY),
        ([HostError.TIMED_OUT] * 3, NOBODY),
    ],
)
def test_a_host_that_does_not_answer_is_a_suspect_unless_the_fault_is_ours(errors, expected):
    verdict, text = checked(*(Host(error=error) for error in errors))
    assert (verdict, str(errors[0]) in text) == (expected, True)


def test_hosts_that_were_not_read_are_not_called_clean():
    assert "sign" not in checked(*[Host(error=HostError.LOGIN_REFUSED)] * 3)[1]


def test_a_suspect_does_not_hide_that_a_failed_jobs_file_was_not_read():
    result = Triage(Cause.UNDETERMINED, ("h1",), findings=(Finding(Status.UNKNOWN, "the job", "A file is damaged"),))
    assert "A file is damaged" in checked(result=result)[1]


@pytest.mark.parametrize(
    ("odd", "expected"),
    [({"state": "down"}, CONDEMNED), ({"state": "down", "enabled": False}, NOBODY), ({"speed_mbit_s": 1000}, NOBODY)],
)
def test_of_the_links_faults_only_a_lost_carrier_stops_a_job(odd, expected):
    usual = replace(interface("eth2"), state="up", speed_mbit_s=400_000)
    hosts = [host(interfaces=[each], rdma_ports=[]) for each in (replace(usual, **odd), usual, usual, usual)]
    assert checked(*hosts, checks=["net.link"])[0] == expected


def test_a_gpu_that_is_still_lost_condemns_its_host():
    hosts = [host(gpus=[Gpu(0, "H100", lost=lost), Gpu(1, "H100")]) for lost in ("GPU is lost", None, None)]
    assert checked(*hosts, checks=["gpu.lost"])[0] == CONDEMNED


def sampled(times=5, name="H100", **odd):
    """Four GPUs, of which the last has the `odd` values in `times` of its five samples."""
    rows = []
    for second in range(5):
        for index in range(4):
            values = {"heat": 60 + 4 * index, "clock": 1700 - 40 * index, "busy": 100, "gen": 5, "width": 16, "why": 4}
            values |= odd if index == 3 and second < times else {}
            form = "{heat}, 70, 690.1, {clock}, {busy}, {gen}, {width}, 0x{why:016X}\n"
            rows.append(f"{second}, 00000000:1{index}:00.0, {form.format(**values)}")
    gpus = [Gpu(index, name, pci_address=f"0000:1{index}:00.0") for index in range(4)]
    return host(probes={SAMPLES: "".join(rows)}, gpus=gpus)


@pytest.mark.parametrize(
    ("odd", "expected", "words"),
    [
        ({}, NOBODY, "samples of 12 busy GPUs"),
        ({"clock": 900, "why": 0x48}, CONDEMNED, "GPU 3 runs at 900 MHz, and its peers at 1640: HW Thermal Slowdown"),
        ({"clock": 900}, SUSPECT, "GPU 3 runs at 900 MHz"),
        ({"clock": 900, "why": 0x8, "times": 1}, NOBODY, ""),
        ({"clock": 345, "busy": 0, "gen": 1}, NOBODY, "11 busy GPUs"),
        ({"heat": 91}, SUSPECT, "GPU 3 is at 91 C"),
        ({"width": 8}, SUSPECT, "x8, and its peers of x16"),
        ({"gen": 3}, SUSPECT, "Gen3"),
    ],
)
def test_the_gpu_that_differs_from_its_peers_is_named(odd, expected, words):
    running = Triage(Cause.UNDETERMINED, shows_failure=False)
    verdict, text = checked(sampled(**odd), sampled(), sampled(), result=running, is_running=True)
    assert (verdict, words in text) == (expected, True), text


def test_idle_gpus_are_not_said_to_have_been_compared():
    idle = "0, 00000000:10:00.0, 30, 35, 70.1, 345, 0, 1, 16, 0x0000000000000001\n"
    text = checked(host(probes={SAMPLES: idle}, gpus=[Gpu(0, "H100", pci_address="0000:10:00.0")]))[1]
    assert "Too few GPUs were busy" in text and "samples of" not in text


class Superchip(Gpu):
    is_superchip = True


@pytest.mark.parametrize(
    ("kind", "odd", "expected"),
    [
        (Gpu, [{}, {"clock": 900}], []),
        (Gpu, [{}, {}, {"clock": 900}], ["clock"]),
        (Gpu, [{}, {}, {"width": 8}, {"width": 8}], []),
        (Gpu, [{}, {}, {}, {"width": "[N/A]"}], []),
        (Gpu, [{}, {}, {"heat": 95}], ["heat"]),
        (Gpu, [{}, {}, {"width": 1}], ["width"]),
        (Superchip, [{}, {}, {"width": 1}], []),
    ],
)
def test_a_straggler_needs_enough_peers_that_agree(kind, odd, expected):
    gpus = []
    for index, values in enumerate(odd):
        form = "0, 00000000:10:00.0, {heat}, 70, 690.1, {clock}, 100, 5, {width}, 0x0000000000000004\n"
        (samples,) = gpu_samples.parse(form.format(**{"heat": 60, "clock": 1700, "width": 16} | values)).values()
        gpus.append(SampledGpu("h1", kind(index, "H100", pci_address=f"0000:1{index}:00.0"), [*samples] * 2))
    assert [sign.kind for _, sign in find_stragglers(gpus)] == expected


def test_only_plain_names_in_a_log_become_targets():
    names = ["n1", "docker://x", "-oProxyCommand=x", "root@n2", "192.0.2.1", "n[1-9]", "a,b", "localhost"]
    assert [target.address for target in hosts_of(names, HostOptions(), is_complete=False).targets] == ["n1"]
    with pytest.raises(UsageError, match="name them with --hosts"):
        hosts_of(names[1:], HostOptions(), is_complete=False)


def test_hosts_says_how_to_reach_the_jobs_nodes_and_adds_no_other():
    hosts = hosts_of(["n1", "n2"], HostOptions(hosts="ops@n1.example:22,n9"), is_complete=True)
    assert [(target.name, target.address) for target in hosts.targets] == [("n1", "ops@n1.example:22")]
