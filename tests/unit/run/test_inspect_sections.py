"""Every part of a transcript or a report is judged, and what was not is listed."""

import itertools

import pytest

from seatrial.run.inspection import inspect_text, splitting
from tests.helpers.made_up import seatrial
from tests.helpers.saved_output import BOOT, LSPCI, XID, bug_report, golden, gpu_csv, inspected, messages, write

PROMPTS = [
    "ops@gpu01:~$ ",
    "[root@gpu01 tmp]# ",
    "(base) ops@gpu01:/data$ sudo ",
    "$ ",
    "# ",
    "bash-5.1# ",
    "+ ",
    "\u279c  ~ ",
    "gpu01:~ # ",
    "",
]
FAULTY = [
    "dmesg/journal-gpu-off-the-bus",
    "nvidia-smi/table-ecc-errors",
    "dcgmi-diag/v4-json-one-gpu-fails",
    "nccl-tests/wrong-values",
    "ibstat/initializing",
    "nvlink/states-gpu-with-no-lines",
    "smartctl/sata-failing",
    "fabricmanager-log/fatal-sxid",
]
HEALTHY = ["nvidia-smi/real-550-table-healthy", "ibstat/healthy", "nccl-tests/json-report", "ibdiagnet/clean"]


def one(tmp_path, text):
    [found] = inspected(*write(tmp_path, {"paste": text}))
    return found


@pytest.mark.parametrize("prompt", PROMPTS)
def test_each_command_of_a_transcript_is_a_section(tmp_path, prompt):
    found = one(
        tmp_path, f"{prompt}lspci\n{LSPCI}{prompt}dmesg\n{XID}{prompt}nvidia-smi -L\n{golden('nvidia-smi/list')}"
    )
    sections = [(section["kind"], section["lines"][0], section["status"]) for section in found["sections"]]
    assert (found["kind"], found["status"]) == ("transcript", "fail")
    assert sections == [("lspci", 2, "pass"), ("dmesg", 4, "fail"), ("nvidia-smi", 6, "pass")]


@pytest.mark.parametrize("faulty", FAULTY)
def test_a_fault_is_found_beside_any_other_output_with_no_prompt_between(faulty):
    others = [name for name in HEALTHY if name.partition("/")[0] != faulty.partition("/")[0]]
    for pair in (order for other in others for order in itertools.permutations([faulty, other])):
        assert inspect_text("".join(map(golden, pair))).status == "fail", pair


def test_healthy_outputs_together_pass():
    assert inspect_text("".join(map(golden, HEALTHY))).status == "pass"


def test_a_pass_says_what_it_covers_and_what_it_does_not(tmp_path):
    [path] = write(tmp_path, {"paste": f"$ lspci\n{LSPCI}$ ./probe --token=hunter2secret\nwidget 7: green\n"})
    printed = seatrial("inspect", path)
    assert printed.exit_code == 0
    assert "Judged: lspci (line 2): pass" in printed.stdout
    assert "Not judged (not understood): ./probe --token=*** (line 4)" in printed.stdout
    assert "hunter2" not in str(inspected(path))


@pytest.mark.parametrize("output", ["", "^C\n", "Segmentation fault (core dumped)\n"])
def test_a_tool_that_hung_or_crashed_is_no_pass(tmp_path, output):
    found = one(tmp_path, f"$ lspci\n{LSPCI}$ nvidia-smi\n{output}")
    assert found["status"] == "unknown"
    assert "`nvidia-smi`" in messages(found)


def test_a_tool_that_is_not_installed_is_listed(tmp_path):
    found = one(tmp_path, f"$ ibstat\nbash: ibstat: command not found\n$ lspci\n{LSPCI}")
    assert (found["status"], found["sections"][0]["note"]) == ("pass", "not installed, or no such file")


@pytest.mark.parametrize(
    ("changes", "status", "words"),
    [
        ({}, "pass", ""),
        ({"dmesg": BOOT + XID}, "fail", "Xid 79"),
        ({"gpus": golden("nvidia-smi/driver-mismatch")}, "fail", "mismatch"),
        ({"gpus": ""}, "unknown", "no output of nvidia-smi"),
        ({"dmesg": ""}, "unknown", "no kernel log"),
        ({"is_complete": False}, "unknown", "stops before its last line"),
        ({"more": f"  journalctl -b -1:\nMar 01 10:00:00 gpu01 kernel: {XID[15:]}"}, "fail", "an earlier boot"),
    ],
)
def test_a_bug_report(tmp_path, changes, status, words):
    found = one(tmp_path, bug_report(**changes))
    assert (found["kind"], found["host"], found["status"]) == ("nvidia-bug-report", "gpu01", status)
    assert words in messages(found)
    assert {"title": "/etc/issue", "kind": None, "status": "skip"}.items() <= found["sections"][1].items()


@pytest.mark.parametrize(("log", "status"), [(BOOT, "pass"), (BOOT + XID, "fail"), ("", "unknown")])
def test_an_sosreport(tmp_path, log, status):
    files = {
        "hostname": "gpu07\n",
        "etc/notes": XID,
        "sos_commands/kernel/dmesg": log,
        "sos_commands/kernel/lsmod": "Module Size Used by\n",
        "sos_commands/pci/lspci_-nnvv": LSPCI,
        "sos_commands/nvidia/nvidia-smi_--query-gpu_index_name_--format_csv": gpu_csv(),
        "sos_commands/infiniband/ibv_devinfo_-v": "timeout: failed to run command 'ibv_devinfo': No such file\n",
    }
    write(tmp_path / "sosreport-gpu07-2026-03-02-abcdefg", files)
    [found] = inspected(tmp_path)
    assert (found["kind"], found["host"], found["status"]) == ("sosreport", "gpu07", status)
    unread = [section["title"] for section in found["sections"] if section["note"] == "not understood"]
    assert {"lsmod", "/etc/* (1 file)"} <= set(unread)


@pytest.mark.parametrize("stamp", ["Jan  5 10:00:00", "2026-01-05T10:00:00.123456+00:00"])
def test_a_kernel_line_that_ends_like_a_command_is_no_prompt(stamp):
    lines = ("audit: ran as root> lspci", "NVRM: Xid (PCI:0000:3b:00): 79, GPU has fallen off the bus.")
    found = inspect_text("".join(f"{stamp} gpu01 kernel: {line}\n" for line in lines))
    assert [(part.section.kind, part.section.lines) for part in found.parts] == [("dmesg", (1, 2))]


def test_a_long_text_loses_its_prefixes_throughout_though_only_its_ends_show_that_it_should(monkeypatch):
    port = "CA 'mlx5_{}'\n\tPort 1:\n\t\tState: Active\n\t\tPhysical state: LinkUp\n\t\tRate: 400\n"
    text = "".join(f"10:00:00 {line}\n" for n in range(60) for line in port.format(n).splitlines())
    complete = inspect_text(text)
    monkeypatch.setattr(splitting, "_SAMPLE_CHARACTERS", 300)
    assert len(text) > 20 * 300
    assert inspect_text(text).parts[0].section == complete.parts[0].section
    assert (complete.kind, complete.parts[0].section.text.count("\nCA ")) == ("ibstat", 59)
