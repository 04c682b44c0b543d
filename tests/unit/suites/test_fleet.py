"""Version outliers, ties, splits, and duplicate identifiers."""

import pytest

from seatrial.core.model import Evidence
from seatrial.core.structs import replace
from seatrial.fixtures.host.host_facts import counted_parts, host_network
from seatrial.parsers.drives import parse_nvme
from seatrial.reporting.parts import HostPart, parts_of
from tests.helpers.described import host, ib, nic, results, table

_OTHERS = dict.fromkeys(f"{name}_versions" for name in ("driver", "vbios", "cuda", "ofed", "adapter", "os"))


def kernels(letters, **more):
    return [host(kernel=f"6.8.0-{letter}", **_OTHERS, **more) for letter in letters]


@pytest.mark.parametrize(
    ("letters", "odd", "splits"),
    [
        ("a", "", 0),
        ("aa", "", 0),
        ("ab", "", 1),
        ("abc", "", 1),
        ("aab", "b", 0),
        ("aabb", "", 1),
        ("aaaaaabb", "", 1),
        ("aaaaaaabb", "bb", 0),
        ("aaaaabbc", "c", 1),
    ],
)
def test_a_few_are_odd_a_tie_blames_nobody_and_a_split_is_one_finding(letters, odd, splits):
    judged = results("fleet.kernel", kernels(letters))
    assert "".join(letter for letter, result in zip(letters, judged, strict=True) if result.findings) == odd
    reported = [result for result in results("fleet.split", kernels(letters)) if result.findings]
    assert [(result.status, result.about, len(result.findings)) for result in reported] == [
        ("warn", "fleet", 1)
    ] * splits


def allowing(kernel, *versions):
    return host(kernel=kernel, expect={"system.kernel": list(versions)})


test_versions = table("fleet.kernel", {
    "any of those listed": (allowing("6.8.0", "5.15.0", "6.8.0"), "pass"),
    "a series": (allowing("6.8.0", "6.8"), "pass"),
    "not a longer number": (allowing("6.81.0", "6.8"), "fail", "the inventory"),
    "peers name no series": ([host(kernel=kernel) for kernel in ("6.8.1", "6.8", "6.8")], "warn"),
    "alone": (host(), "skip", "kernel 6.8.0 was not checked"),
    "split": (kernels("ab"), "skip", "fleet.split"),
})  # fmt: skip

test_split = table("fleet.split", {
    "alone": (kernels("a"), "skip"),
    "names both sides": (kernels("baa") + kernels("ba"), "warn", "6.8.0-a: h[2-3,5]", "6.8.0-b: h[1,4]"),
    "allowed": (kernels("baaba", expect={"system.kernel": ["6.8.0-a", "6.8.0-b"]}), "pass"),
})  # fmt: skip


def files(machine_id):
    return Evidence(f"/etc/machine-id:{machine_id}\n/proc/sys/kernel/ostype:Linux\n")


def machine(machine_id, *parts, boot_id=None):
    made = host(*parts, serial_listing=files(machine_id))
    return replace(made, given=made.given | {"identity": replace(made.given["identity"], boot_id=boot_id)})


test_duplicates = table("fleet.duplicates", {
    "all differ": ([machine(n, ib(0, guid=f"a088:000{n}")) for n in (1, 2)], "pass"),
    "a cloned image": ([machine(1)] * 2, "warn", "machine id", "also on h2"),
    "a GUID": ([machine(n, ib(0, guid="a088:0001")) for n in (1, 2)], "fail", "GUID"),
    "a MAC address": ([machine(n, nic(0, mac="02:00:00:00:00:01")) for n in (1, 2)], "fail", "MAC"),
    "unset GUIDs": ([machine(n, ib(0, guid="0000:0000:0000:0000")) for n in (1, 2)], "pass"),
    "Hyper-V's GUIDs": ([machine(n, ib(0, guid="0015:5dff:fe33:ff0b")) for n in (1, 2)], "pass"),
    "one machine under two names": ([machine(1, boot_id="b")] * 2, "pass"),
    "alone": (machine(1), "skip"),
})  # fmt: skip


def test_the_network_record_has_every_interface_and_the_way_out():
    way_out = nic(1, "2001:db8::1/64", "192.0.2.1/24", has_default_route=True, mac="02:00:00:00:00:01", mtu=1500)
    record = host_network([nic(0, state="down", speed_mbit_s=None), way_out])
    assert (record["default_iface"], record["mgmt_ip"]) == ("eth1", "192.0.2.1")
    assert [[each[key] for key in ("name", "state", "mtu", "mac", "speed", "ip")] for each in record["interfaces"]] == [
        ["eth0", "down", 9000, None, None, None],
        ["eth1", "up", 1500, "02:00:00:00:00:01", 400_000, "192.0.2.1"],
    ]
    assert set(host_network(None).values()) == {None}


def test_the_parts_record_is_what_reports_read():
    drive = {"serial": "S64H", "firmware_rev": "GDC5902Q", "address": "0000:5e:00.0"}
    drives = parse_nvme(
        "".join(f"/sys/class/nvme/nvme0/{name}:{text}\n" for name, text in drive.items()) + files(1).stdout
    )
    record = counted_parts(host().given["identity"], files(1), None, [ib(0, guid="a088:0001")], drives, None, "inbox")
    assert parts_of(record["parts"]) == [
        HostPart("hca", "mlx5_0", "mlx5_0", "a088:0001", "28.43.1014", "ConnectX-7 (MT4129, MT_838)", "0000:10:00.0"),
        HostPart("disk", "NVMe drive nvme0", "0000:5e:00.0", "S64H", "GDC5902Q", None, "0000:5e:00.0"),
        HostPart("board", "board", "Product", None, "2.4.4", "Product"),
    ]
    assert (record["versions"]["ofed"], record["versions"]["driver"]) == ("inbox", None)
