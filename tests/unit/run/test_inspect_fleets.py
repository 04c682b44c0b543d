"""Several hosts' output is a fleet: peers are compared, silent hosts are named, and expectations apply."""

import pytest
from hypothesis import given

from seatrial.run.inspection import inspect_text
from tests.helpers.damage import assert_no_internal_error, damaged, fewer
from tests.helpers.made_up import seatrial
from tests.helpers.needs import GOLDEN
from tests.helpers.saved_output import (
    BOOT,
    LSPCI,
    XID,
    bug_report,
    gpu_csv,
    inspected,
    labelled,
    messages,
    statuses,
    write,
)

RULE = "-" * 15
GOOD = dict.fromkeys(["n1", "n2", "n3"], gpu_csv())
LAYOUTS = {
    "pdsh": lambda hosts: labelled(**hosts),
    "interleaved": lambda hosts: "".join(
        f"{host}: {line}\n" for n in range(9) for host, text in hosts.items() for line in text.splitlines()[n : n + 1]
    ),
    "clush -b": lambda hosts: f"{RULE}\nn[1-3] (3)\n{RULE}\n{hosts['n1']}{RULE}\nn4\n{RULE}\n{hosts['n4']}",
    "ansible": lambda hosts: "".join(f"{host} | CHANGED | rc=0 >>\n{text}" for host, text in hosts.items()),
    "pssh": lambda hosts: "".join(f"[1] 10:11:12 [SUCCESS] {host}\n{text}" for host, text in hosts.items()),
    "bug reports": lambda hosts: "".join(bug_report(host, gpus=text) for host, text in hosts.items()),
}


def fleet(tmp_path, text, *options):
    return inspected(*options, *write(tmp_path, {"out": text}))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("odd", "words"),
    [
        (gpu_csv(4), "n4: Expected 8 GPUs, but found 4"),
        (gpu_csv(driver="570.86.15"), "n4: Expected driver 580.95.05"),
        (gpu_csv(clocks=[705] * 8), "n4: GPU 0 is busy at 705 MHz"),
    ],
    ids=["count", "driver", "clock"],
)
def test_the_host_that_differs_from_its_peers_is_named(tmp_path, layout, odd, words):
    found = fleet(tmp_path, LAYOUTS[layout](GOOD | {"n4": odd}))
    assert statuses(found) == dict.fromkeys(GOOD, "pass") | {"n4": "warn"}
    assert words in messages(*found)


def test_a_host_that_lists_fewer_adapters_than_its_peers_or_the_contract_fails(tmp_path):
    two = (GOLDEN / "ibstat/healthy.txt").read_text()
    one = two[: two.rindex("CA '")]
    found = fleet(tmp_path, labelled(n1=two, n2=two, n3=two, n4=one))
    assert statuses(found) == dict.fromkeys(GOOD, "pass") | {"n4": "fail"}
    assert "Expected 2 RDMA ports, but found 1" in messages(*found)
    assert "Expected 8 RDMA ports, but found 2" in messages(*fleet(tmp_path, two, "--expect", "rdma.count=8"))
    asked_for_one = fleet(tmp_path, f"$ ibstat mlx5_0\n{one}", "--expect", "rdma.count=8")
    assert [each["status"] for each in asked_for_one] == ["unknown"]


def test_hosts_with_another_gpu_are_not_peers(tmp_path):
    found = fleet(tmp_path, labelled(**GOOD, n4=gpu_csv(2, name="NVIDIA L40S", clocks=[900, 900])))
    assert set(statuses(found).values()) == {"pass"}


@pytest.mark.parametrize("name", ["gpu", "test", "nvidia-dgx"])
@pytest.mark.parametrize(
    ("prompt", "error"),
    [("", "{0}3: ssh: connect to host {0}3 port 22: No route\n"), ("$ clush -w {0}1 -w {0}[2-3] x\n", "")],
)
def test_a_silent_host_is_named_though_the_names_look_like_labels(tmp_path, name, prompt, error):
    text = prompt.format(name) + labelled(**{f"{name}{n}": gpu_csv() for n in (1, 2)}) + error.format(name)
    assert statuses(fleet(tmp_path, text)) == {f"{name}1": "pass", f"{name}2": "pass", f"{name}3": "unknown"}


def test_files_named_for_hosts_are_a_fleet(tmp_path):
    paths = write(tmp_path, GOOD | {"n4": gpu_csv(4), "n5": ""})
    expected = dict.fromkeys(GOOD, "pass") | {"n4": "warn", "n5": "unknown"}
    assert statuses(inspected(tmp_path)) == statuses(inspected(*paths)) == expected


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        ("", "pdsh@head: n4: command timeout\nsending signal 15 to n4 [ssh] pid 7\n", "command timeout"),
        ("", "clush: n4: exited with exit code 255\n", "exit code 255"),
        (
            "n4: ssh: connect to host n4 port 22: No route to host\n",
            "pdsh@h: n4: ssh exited with exit code 255\n",
            "route",
        ),
        ("", labelled(n4=gpu_csv()) + "pdsh@head: n4: command timeout\n", "no complete answer"),
        ("$ pdsh -w 'n[1-4]' nvidia-smi\n", "", "printed nothing"),
        ("", "n4: bash: nvidia-smi: command not found\n", "command not found"),
        ("", labelled(n4=BOOT), "no nvidia-smi output"),
    ],
)
def test_a_host_that_gave_no_answer_is_named(tmp_path, before, after, words):
    found = fleet(tmp_path, before + labelled(**GOOD) + after)
    assert statuses(found) == dict.fromkeys(GOOD, "pass") | {"n4": "unknown"}
    [finding] = found[-1]["findings"]
    assert words in finding["message"]


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ((), "pass"),
        (("--expect", "gpu.count=4"), "pass"),
        (("--expect", "gpu.count=8"), "fail"),
        (("--profile", "hgx-h100"), "fail"),
        (("--expect", "rdma.count=8"), "unknown"),
    ],
)
def test_expectations_apply(tmp_path, options, status):
    assert statuses(fleet(tmp_path, gpu_csv(4), *options)) == {None: status}
    assert statuses(fleet(tmp_path, labelled(n1=gpu_csv(4), n2=gpu_csv(4)), *options)) == {"n1": status, "n2": status}


def test_the_inventory_says_who_should_have_answered(tmp_path):
    [inventory] = write(tmp_path, {"site.yaml": "clusters:\n  lab:\n    hosts: n[1-4]\n    expect: {gpu.count: 8}\n"})
    found = fleet(tmp_path, labelled(**GOOD | {"n3": gpu_csv(4)}), "--inventory", inventory)
    assert statuses(found) == {"n1": "pass", "n2": "pass", "n3": "fail", "n4": "unknown"}


@pytest.mark.parametrize("options", [("--expect", "gpu.cont=8"), ("--profile", "hgx"), ("--inventory", "absent.yaml")])
def test_a_wrong_option_is_refused(tmp_path, options):
    assert seatrial("inspect", *options, *write(tmp_path, {"out": gpu_csv()})).exit_code == 2


def test_hosts_with_one_verdict_are_printed_together(tmp_path):
    printed = seatrial("inspect", *write(tmp_path, {"out": labelled(**GOOD, n4=gpu_csv(7))})).stdout
    assert "n[1-3]: nvidia-smi: pass" in printed
    assert "WARN  gpu.count  n4" in printed


def test_a_heading_of_countless_hosts_is_refused(tmp_path):
    printed = seatrial("inspect", *write(tmp_path, {"out": f"{RULE}\nn[1-20001] (20001)\n{RULE}\n{gpu_csv()}"}))
    assert printed.exit_code == 2
    assert "out: it names more than 20000 hosts" in printed.output


TRANSCRIPTS = [
    *(layout(GOOD | {"n4": gpu_csv(7)}) for layout in LAYOUTS.values()),
    f"ops@n1:~$ lspci\n{LSPCI}[root@n2 tmp]# dmesg\n{XID}+ nvidia-smi\n{gpu_csv()}",
    bug_report(more=f"  journalctl -b -1:\nMar 01 10:00:00 gpu01 kernel: {XID[15:]}"),
]


@fewer
@given(damaged(TRANSCRIPTS))
def test_any_damage_to_a_transcript_gives_a_result(text):
    assert_no_internal_error(inspect_text(text).results)
