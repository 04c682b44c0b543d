"""The rules for saved output, on golden files with one thing changed."""

import pytest

from seatrial.run.inspection import inspect_text
from tests.helpers.saved_output import BOOT, LSPCI, XID, bug_report, golden, labelled


def changed(name, *pairs):
    text = golden(name)
    for old, new in zip(pairs[::2], pairs[1::2], strict=True):
        assert old in text
        text = text.replace(old, new)
    return text


def table(rows):
    """Make a test from {name: (text, the severity of each finding or else the status, expected words ...)}."""

    @pytest.mark.parametrize("row", rows.values(), ids=list(rows))
    def test(row):
        text, verdict, *words = row
        found = inspect_text(text)
        findings = [finding for result in found.results for finding in result.findings]
        said = "\n".join(f"{finding.message}\n{finding.evidence}" for finding in findings)
        assert (" ".join(finding.severity for finding in findings) or found.status) == verdict, said
        assert [word for word in words if word not in said] == [], said

    return test


SATA = golden("smartctl/sata-healthy")
SMARTCTL = SATA.partition("SMART overall")[0]
SAS = f"{SMARTCTL}SMART Health Status: OK\n\nread:   0  0  0  0  0  9120.5  {{}}\n"
HOT_NVME = "SMART overall-health self-assessment test result: FAILED!\n\nSMART/Health Information (NVMe Log 0x02)\n"
HOT_NVME += "Critical Warning: 0x02\nPercentage Used: 2%\nMedia and Data Integrity Errors: 0\n"


def attribute(name, kind="Old_age ", failed="-", raw=0):
    return f"{SATA}{name}  0x0032   100   100   000    {kind}  Always       {failed}       {raw}\n"


test_drives = table(
    {
        "its own verdict": (SATA.replace("PASSED", "FAILED!"), "fail", "failed its own SMART health assessment"),
        "FAILED only for heat": (SMARTCTL + HOT_NVME, "warn"),
        "about to fail": (attribute("  1 Raw_Read_Error_Rate", "Pre-fail", "FAILING_NOW"), "fail", "its threshold"),
        "worn out": (attribute("233 Media_Wearout_Indicator", failed="FAILING_NOW"), "warn", "its threshold"),
        "media errors": (attribute("187 Reported_Uncorrect", raw=900), "warn", "has 900 (Reported_Uncorrect)"),
        "a vendor's own use of 197": (attribute("197 Total_Erase_Count", raw=1), "pass"),
        "something else pending": (attribute("240 Pending_Writes", raw=1), "pass"),
        "SAS": (SAS.format(0), "pass"),
        "SAS with errors": (SAS.format(900), "warn", "has 900"),
        "a fault in a part of the log": (golden("nvme-smart-log/read-only").partition("media_errors")[0], "fail"),
    }
)

STARTING, STARTED = golden("fabricmanager-log/ends-while-starting"), golden("fabricmanager-log/started")
NEW, UNTRAINED = (f"[Mar 02 2026 08:15:02] [ERROR] [tid 2210] {words}\n" for words in ("odd", "NVLink not trained"))
FATAL = golden("fabricmanager-log/fatal-sxid")
test_fabric_manager = table(
    {
        "a new error while it runs": (STARTED + NEW, "warn", "Fabric Manager logged: odd"),
        "a new error before a good start": (STARTING + NEW + STARTED, "pass"),
        "a new error while it starts": (STARTING + NEW, "fail warn", "failed to start"),
        "systemd's word alone": (
            "Mar 02 08:15:01 gpu01 systemd[1]: Failed to start NVIDIA fabric manager service.\n",
            "fail",
            "failed to start",
        ),
        "hardware, before a good start": (STARTING + UNTRAINED + STARTED, "warn", "has since started again"),
        "an SXid is reported once": (FATAL, "fail", "20034"),
    }
)


def imex(nodes, rows, state="DEGRADED"):
    lines = [f"Node #{n}   - 192.0.2.1{n}   - {status}   - Version: 580.95.05" for n, status in enumerate(nodes)]
    lines += ["", f" Nodes From\\To  {'   '.join(map(str, range(len(nodes))))}"]
    lines += [f"       {n}        {'   '.join(row)}" for n, row in enumerate(rows.split())]
    return "\n".join(["Nodes:", *lines, f"Domain State: {state}\n"])


READY = ["READY"] * 3
test_imex = table(
    {
        "degraded, with no more said": (imex(READY, "CCC CCC CCC"), "warn", "is DEGRADED"),
        "one down": (golden("nvidia-imex-ctl/one-daemon-down"), "fail", "192.0.2.13 is UNAVAILABLE"),
        "all down": (imex(["UNAVAILABLE"] * 2, "II II", "DOWN"), "fail", "none of its 2 nodes"),
        "one starting": (imex([*READY[:2], "WAITING_FOR_PEERS"], "CCC CCC CCC"), "warn", "WAITING_FOR_PEERS"),
        "one recovering": (imex(READY, "CCR CCR RRC"), "warn", "2 other nodes (recovering)"),
        "one cut off, and a pair": (
            imex(["READY"] * 5, "CDCCD DCCCD CCCCD CCCCD DDDDC"),
            "fail fail",
            "not connected to 4 other nodes",
        ),
    }
)

IPOIB = ("-I- Subnet Manager            0          0", "-I- IPoIB Subnets Check       {}          {}")
test_ibdiagnet = table(
    {
        "the port, not its stage": (golden("ibdiagnet/narrow-link"), "fail", "reports: Link: leaf01/U1/P7"),
        "IPoIB's rate": (changed("ibdiagnet/clean", IPOIB[0], IPOIB[1].format(1, 0)), "pass"),
        "an IPoIB error": (changed("ibdiagnet/clean", IPOIB[0], IPOIB[1].format(0, 1)), "fail", "has 1 error"),
    }
)

NO_QP = " Failed to modify QP 71 to RTR\n Unable to Connect the HCA's through the link\n"
test_perftest = table({"the queue pairs cannot connect": (NO_QP, "fail", "could not start")})

SEL = golden("ipmitool-sel/power-came-back")
LOG_EVENT = "   3 | 03/02/26 | 08:15:03 UTC | Event Logging Disabled SEL | {}\n"
test_bmc_log = table(
    {
        "cut off": (SEL + "   3 | 03/02/26 | 08:15:03 UTC | Memory #0x02 | Uncorr", "unknown", "is cut off"),
        "cut off sooner": ("   3 | 03/02/26 | 08:15:03 UTC | Memo", "unknown", "is cut off"),
        "from an old ipmitool": (LOG_EVENT.format("Log area reset/cleared") * 2, "pass"),
        "an OEM record is short": (SEL + "   3 | OEM record e0 | 0102030405\n", "pass"),
        "full": (SEL + LOG_EVENT.format("Log full | Asserted"), "warn", "is full or disabled"),
        "no longer full": (SEL + LOG_EVENT.format("Log full | Deasserted"), "pass"),
        "cleared": (SEL + LOG_EVENT.format("Log area reset/cleared | Asserted"), "pass"),
    }
)


def with_history(line, dmesg=BOOT):
    return bug_report(dmesg=dmesg, more=f"  journalctl -b -1:\nMar 01 10:00:00 gpu01 kernel: {line}")


THROTTLED = "index, name, clocks.current.sm [MHz], utilization.gpu [%], clocks_event_reasons.hw_slowdown\n" + "".join(
    f"{n}, NVIDIA H200, {1980 if n else 705} MHz, 100 %, {'Not Active' if n else 'Active'}\n" for n in range(8)
)
XID_79, OOPS = XID.partition("] ")[2], "Kernel panic - not syncing: Fatal exception\n"
test_what_a_report_covers = table(
    {
        "an earlier boot's panic only warns": (with_history(OOPS), "warn", "an earlier boot"),
        "a fault of both boots is told once": (with_history(XID_79, BOOT + XID), "fail"),
        "an earlier boot's strange line": (with_history("widget0: fatal error in frobnicator\n"), "pass"),
        "a tool that printed no error": (f"$ lspci\n{LSPCI}$ ibstat -l\nmlx5_0\n", "pass"),
        "ssh's error in a transcript": (f"$ lspci\n{LSPCI}$ ./push\nssh: Could not resolve hostname a\n", "pass"),
        "a slow GPU with a reason is told once": (THROTTLED, "fail", "HW Slowdown"),
        "a host that printed something else": (labelled(n1=LSPCI, n2="hello"), "unknown", "not that of a tool"),
    }
)
