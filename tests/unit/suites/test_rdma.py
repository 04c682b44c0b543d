"""Each rule of the RDMA checks, on both sides of its threshold."""

import pytest

from seatrial.core.model import Evidence
from seatrial.parsers.sysfs.rdma import Gid
from seatrial.run.inspection import inspect_text
from tests.helpers.described import DAY, DOWN, HOUR, Earlier, host, ib, nic, pci, results, roce, table
from tests.helpers.hosts import find_check
from tests.helpers.needs import GOLDEN

TWO, THREE = host(ib(0), ib(1)), host(ib(0), ib(1), ib(2))
ONE_UNUSED = host(ib(0), ib(1, **DOWN))
MANAGERS = [ib(n, rate_gbit_s=100, card="0000:05:00") for n in range(4, 8)]
MARKED = Evidence("/sys/class/infiniband/mlx5_1/device/vpd\n")
INIT = {"state": "INIT"}
ADDRESSED = nic(0, "192.0.2.1/24")


def spark(*up, **more):
    """Each socket is a function of two PCI devices."""
    places = [(f"{domain}:01:00", socket) for domain in ("0000", "0002") for socket in (0, 1)]
    ports = [
        roce(n, pci_address=f"{card}.{socket}", card=card, system_guid="a088", **({} if n in up else DOWN))
        for n, (card, socket) in enumerate(places)
    ]
    return host(*ports, **more)


test_count = table("rdma.count", {
    "as its peers": ([TWO, TWO, TWO], "pass"),
    "fewer than peers": ([host(ib(0)), TWO, TWO], "fail", "found 1; none at 0000:11:00.0'", "2 of 3 peers"),
    "a place that few have": ([host(ib(0)), TWO, TWO, TWO, THREE], "fail", "none at 0000:11:00.0'"),
    "none at all": ([host(), TWO, TWO], "fail", "found 0"),
    "fewer than ordered": (host(ib(0), expect={"rdma.count": 2}), "fail", "but found 1'"),
    "as ordered, with no PCI listing": (host(ib(0), pci_devices=None, expect={"rdma.count": 1}), "pass"),
    "a tie": ([host(ib(0)), TWO], "pass"),
    "no device": (host(), "skip"),
    "no device, and one named": (host(expect={"rdma.ports": ["mlx5_0"]}), "fail"),
    "switch managers are no ports": (host(ib(0), *MANAGERS, expect={"rdma.count": 2}), "fail", "found 1"),
    "nor one that is marked": (host(ib(0), ib(1), switch_manager_listing=MARKED, expect={"rdma.count": 2}), "fail"),
    "a named port is gone": (host(ib(0), expect={"rdma.ports": ["mlx5_0:1", "mlx5_7"]}), "fail", "named mlx5_7"),
    "a card with no driver": (host(ib(0), pci(0), pci(1, driver=None)), "warn", "0000:11:00.0"),
    "which explains the count": (host(ib(0), pci(1, driver=None), expect={"rdma.count": 2}), "fail", "no RDMA device"),
    "mlx5_ib is not loaded": (host(pci(0)), "warn", "modprobe"),
    "an Ethernet card needs no RDMA": (host(pci(0, class_code=0x0200)), "skip"),
    "a virtual function needs no driver": (host(ib(0), pci(1, "15b3:101e", driver=None)), "pass"),
    "an unreadable mark": (host(ib(0), switch_manager_listing=Evidence("", returncode=1)), "unknown"),
})  # fmt: skip

test_port_state = table("rdma.port_state", {
    "down unlike its peers": ([ONE_UNUSED, TWO, TWO], "fail", "mlx5_1", "2 of 3 peers", "reseat"),
    "down everywhere": ([ONE_UNUSED] * 3, "pass"),
    "an odd port down everywhere": ([host(ib(0), ib(1), ib(2, **DOWN))] * 3, "pass"),
    "down everywhere, but was up": ([host(ib(0), ib(1), ib(2, **DOWN, counters={"link_downed": 1}))] * 3, "warn"),
    "cabled to its other socket": ([ONE_UNUSED, *[host(ib(0, **DOWN), ib(1))] * 2], "pass"),
    "down unlike the host's own": (host(ib(0), ib(1), ib(2, **DOWN)), "warn", "2 of the host's 3", "rdma.ports"),
    "half of them down": (host(ib(0), ib(1), ib(2, **DOWN), ib(3, **DOWN)), "pass"),
    "down, addressed": (host(roce(0), roce(1, **DOWN), nic(1, "192.0.2.1/24")), "warn", "has an address", "is up"),
    "named": (host(ib(0), ib(1, **DOWN), expect={"rdma.ports": ["mlx5_0", "mlx5_1"]}), "fail", "the inventory"),
    "not named": (host(ib(0), ib(1), ib(2, **DOWN), expect={"rdma.ports": ["mlx5_0"]}), "pass"),
    "named by interface": (host(roce(0, **DOWN), nic(0), expect={"fabric.interfaces": ["eth0"]}), "fail"),
    "too few": (host(ib(0), ib(1, **DOWN), expect={"rdma.active_ports": 2}), "fail", "evidence='mlx5_1 port 1: DOWN"),
    "too few: which": ([host(ib(0), ib(1, **DOWN), expect={"rdma.active_ports": 2}), TWO, TWO], "fail", "mlx5_1 to"),
    "enough": (host(ib(0), ib(1), ib(2, **DOWN), expect={"rdma.active_ports": 2}), "pass"),
    "disabled": (host(ib(0, state="DOWN", physical_state="Disabled")), "warn", "ibportstate"),
    "no subnet manager": ([host(ib(0), ib(1, **INIT)), TWO, TWO], "fail", "opensm"),
    "no subnet manager anywhere": ([host(ib(0), ib(1, **INIT))] * 3, "fail"),
    "Ethernet set down": (host(roce(0, state="DOWN", physical_state="Disabled"), ADDRESSED), "warn", "interface is up"),
    "unused Ethernet": (host(roce(0, state="DOWN", physical_state="Disabled")), "skip"),
    "one cable in a Spark": ([spark(0, 2)] * 2, "pass"),
    "other sockets of two Sparks": ([spark(0, 2), spark(1, 3)], "pass"),
    "one half down": ([spark(0), spark(0, 2)], "warn", "mlx5_2", "other half"),
    "one half down on both": ([spark(0)] * 2, "warn", "other half"),
    "no cable": ([spark()] * 2, "skip"),
})  # fmt: skip

test_port_state_under_acceptance = table("rdma.port_state", {
    "no cable": ([spark()] * 2, "warn", "No RDMA port has a link"),
    "no cable, and alone": (spark(), "skip"),
    "no cable, as agreed": ([spark(expect={"rdma.active_ports": 0})] * 2, "skip"),
    "a cable that should be there": ([host(roce(0, **DOWN), ADDRESSED)] * 2, "warn", "has an address"),
    "cabled": ([spark(0, 2)] * 2, "pass"),
}, acceptance=True)  # fmt: skip


@pytest.mark.parametrize(
    ("link_layer", "states", "severities"),
    [
        ("Ethernet", "Down", ["fail"]),
        ("InfiniBand", "Active Down", ["warn"]),
        ("Ethernet", "Active Down", []),
        ("Ethernet", "Active Active Down Down", ["warn", "warn"]),
    ],
)
def test_port_state_in_saved_ibstat_output(link_layer, states, severities):
    port = "CA 'mlx5_{}'\n\tCA type: MT4129\n\tPort 1:\n\t\tState: {}\n\t\tRate: 400\n\t\tLink layer: {}\n"
    text = "".join(port.format(number, state, link_layer) for number, state in enumerate(states.split()))
    (result,) = inspect_text(text, checks=[find_check("rdma.port_state")]).results
    assert [finding.severity for finding in result.findings] == severities


test_subnet_manager = table("rdma.subnet_manager", {
    "there is one": (TWO, "pass"),
    "armed": (host(ib(0), ib(1, state="ARMED")), "fail", "mlx5_1"),
    "on a port that is not for jobs": (host(ib(0), ib(1, **INIT), expect={"rdma.ports": ["mlx5_0"]}), "pass"),
    "RoCE needs none": (host(roce(0), roce(1, **INIT)), "skip"),
})  # fmt: skip

STORAGE = {"model": "MT4125", "link_layer": "Ethernet"}
test_rate = table("rdma.rate", {
    "below its peers": ([host(ib(0), ib(1, rate_gbit_s=200)), TWO, TWO], "fail", "Expected 400 Gb/s, but found 200"),
    "like its peers": ([host(ib(0), ib(1, rate_gbit_s=200))] * 3, "pass"),
    "below the inventory": (host(ib(0), expect={"rdma.rate_gbit_s": 401}), "fail", "the inventory"),
    "at the inventory's": (host(ib(0), ib(1, **STORAGE, rate_gbit_s=100), expect={"rdma.rate_gbit_s": 400}), "pass"),
    "slower as ordered": ([host(ib(0, rate_gbit_s=200), expect={"rdma.rate_gbit_s": 200}), TWO, TWO], "pass"),
    "a side port": ([host(ib(0), ib(1, **STORAGE, rate_gbit_s=r)) for r in (25, 100, 100)], "warn", "found 25"),
    "below the host's own": (host(ib(0), ib(1, rate_gbit_s=200)), "warn", "1 of the host's 2"),
    "one faster than the rest": (host(ib(0), ib(1, rate_gbit_s=200), ib(2, rate_gbit_s=200)), "pass"),
    "a port that is down has no rate": (host(ib(0), ib(1, **DOWN, rate_gbit_s=10)), "pass"),
    "nor a say": (host(ib(0, rate_gbit_s=25), ib(1, **DOWN, rate_gbit_s=40)), "pass"),
    "SDR on every host": ([host(ib(0, rate_gbit_s=10))] * 3, "warn", "fallen back"),
    "SDR on a card that does no more": (host(ib(0, rate_gbit_s=10, model="MT23108")), "pass"),
    "10 Gb/s Ethernet": (host(roce(0, rate_gbit_s=10)), "pass"),
    "not shown": (host(ib(0, rate_gbit_s=None)), "unknown"),
    "not shown by one": (host(ib(0), ib(1, rate_gbit_s=None)), "pass"),
})  # fmt: skip

OLD = {"firmware": "28.39.1002"}
test_firmware = table("rdma.firmware", {
    "odd in the host": (host(ib(0), ib(1), ib(2, **OLD)), "warn", "28.39.1002 on mlx5_2", "2 of the host's 3"),
    "odd among hosts": ([host(ib(0, **OLD)), host(ib(0)), host(ib(0))], "warn", "peers"),
    "another model": (host(ib(0), ib(1), ib(2, **OLD, board_id="DEL_036")), "pass"),
    "a tie": (host(ib(0), ib(1, **OLD)), "skip"),
    "one shows none": (host(ib(0), ib(1), ib(2, firmware=None)), "pass"),
})  # fmt: skip


def counting(name, now, then=None, seconds_ago=HOUR, port=ib, **more):
    earlier = Earlier() if then is None else Earlier(seconds_ago, rdma_ports=[port(0, counters={name: then})])
    return host(port(0, counters={name: now}), baseline=earlier, **more)


TWO_KINDS = {"symbol_error": 3, "port_rcv_errors": 1, "link_downed": 0}
UNDROPPED = Earlier(HOUR, rdma_ports=[ib(0, counters={"symbol_error": 0, "link_downed": 0})])
test_counters = table("rdma.counters", {
    "old errors": (counting("symbol_error", 5002, 5000), "pass", "symbol_error_count"),
    "above NVIDIA's level": (counting("symbol_error", 5003, 5000), "warn", "1e-15", "3 since the previous run"),
    "within it for a day": (counting("symbol_error", 34, 0, DAY), "pass"),
    "above it for a day": (counting("symbol_error", 35, 0, DAY), "warn", "1e-15"),
    "not for RoCE": (counting("symbol_error", 10, 0, port=roce), "pass"),
    "a link that dropped": (host(ib(0, counters={"symbol_error": 9, "link_downed": 1}), baseline=UNDROPPED), "pass"),
    "other errors": (counting("port_rcv_errors", 5010, 5000), "pass"),
    "other errors beside symbol errors": (host(ib(0, counters=TWO_KINDS), baseline=UNDROPPED), "warn", "Symbol errors"),
    "more of them": (counting("port_rcv_errors", 5011, 5000), "warn", "at most 10"),
    "new errors": (counting("symbol_error", 5011, 5000), "warn", "11 since the previous run"),
    "a slow trickle": (counting("port_rcv_errors", 240, 0, DAY), "pass"),
    "allowed more": (counting("symbol_error", 50, 0, expect={"fabric.errors_per_hour": 50}), "pass"),
    "few since boot": (counting("symbol_error", 2400, uptime=10 * DAY), "pass"),
    "many since boot": (counting("symbol_error", 2401, uptime=10 * DAY), "warn", "since boot"),
    "stopped": (counting("link_error_recovery", 255, 255), "warn", "perfquery -R -C mlx5_0"),
    "Ethernet's do not stop": (counting("link_error_recovery", 255, 255, port=roce), "pass"),
    "none kept": (host(ib(0)), "skip"),
    "a port that is down": (host(ib(0, **DOWN, counters={"symbol_error": 65535})), "skip"),
})  # fmt: skip


def carrier(now, then):
    earlier = Earlier(HOUR, rdma_ports=[roce(0)], net_counters={"eth0": {"carrier_changes": then}})
    return host(roce(0), net_counters={"eth0": {"carrier_changes": now}}, baseline=earlier)


test_flaps = table("rdma.flaps", {
    "the peer restarted": (counting("link_downed", 105, 100), "pass", "link_down_count"),
    "flapping": (counting("link_downed", 106, 100), "warn", "6 times"),
    "over a week": (counting("link_downed", 35, 0, 7 * DAY), "pass"),
    "since boot": (counting("link_downed", 51, uptime=10 * DAY), "warn", "since boot"),
    "stopped": (counting("link_downed", 255, 255), "warn", "maximum"),
    "Ethernet, steady": (carrier(511, 501), "pass"),
    "Ethernet, flapping": (carrier(14, 2), "warn"),
    "not counted": (host(ib(0)), "skip"),
    "not counted by one": (host(ib(0), ib(1, counters={"link_downed": 0})), "pass"),
    "a port that is down": (host(ib(0, **DOWN, counters={"link_downed": 255})), "skip"),
})  # fmt: skip


def with_driver(taint, *modules, class_code=0x0302, **more):
    loaded = {"nvidia": {"taint": taint}} if taint else {}
    return host(ib(0), pci(9, "10de:2330", class_code), gpu_modules=loaded | {name: {} for name in modules}, **more)


test_gpudirect = table("rdma.gpudirect", {
    "peermem": (with_driver("POE", "nvidia_peermem"), "pass"),
    "DMA-BUF": (with_driver("OE", kernel="5.12.0"), "pass"),
    "an old kernel": (with_driver("OE", kernel="5.4.0-150"), "warn", "fix='nvidia-peermem'"),
    "an endless release": (with_driver("POE", kernel="5" * 5000), "warn"),
    "the proprietary driver": (with_driver("POE"), "warn"),
    "required": (with_driver("POE", expect={"rdma.gpudirect": True}), "fail"),
    "not wanted": (with_driver("POE", expect={"rdma.gpudirect": False}), "skip"),
    "a desktop card": (with_driver("POE", class_code=0x0300), "skip"),
    "no driver": (with_driver(None), "skip"),
})  # fmt: skip

test_gids = table("rdma.gids", {
    "has one": (host(roce(0, "192.0.2.1"), ADDRESSED), "pass"),
    "for an old address": (host(roce(0, "192.0.2.9"), ADDRESSED), "fail", "192.0.2.1/24"),
    "beyond what is read": (host(roce(0, gids=(Gid(19, "fe80::1", "RoCE v2", "eth0"),)), ADDRESSED), "unknown"),
    "no address": (host(roce(0), nic(0)), "skip"),
    "InfiniBand": (host(ib(0, interface="eth0"), ADDRESSED), "skip"),
})  # fmt: skip

MEMBER, LIMITED = host(ib(0, pkeys=("0x7fff", "0x8001"))), host(ib(0, pkeys=("0x7fff",)))
test_pkeys = table("rdma.pkeys", {
    "unlike its peers": ([LIMITED, MEMBER, MEMBER], "warn", "partition 0x8001"),
    "in more": ([MEMBER, LIMITED, LIMITED], "pass"),
    "alone": (LIMITED, "pass"),
    "set": (host(ib(0, pkeys=("0x7fff",)), expect={"rdma.pkeys": ["0x7FFF", "0x8001"]}), "fail", "partition 0x8001'"),
    "none shown": (host(ib(0)), "skip"),
    "RoCE": (host(roce(0, pkeys=("0xffff",))), "skip"),
})  # fmt: skip

test_memlock = table("rdma.memlock", {
    "unlimited": (host(ib(0), memlock_listing=Evidence("unlimited\n")), "pass"),
    "a gibibyte": (host(ib(0), memlock_listing=Evidence(f"{2**30}\n")), "pass"),
    "less": (host(ib(0), memlock_listing=Evidence(f"{2**30 - 2**20}\n")), "warn", "1023 MiB"),
    "nothing": (host(ib(0), memlock_listing=Evidence("")), "unknown"),
})  # fmt: skip


def placed(gpu_nodes, port_nodes, *more):
    gpus = [pci(20 + n, "10de:2330", 0x0302, "nvidia", node) for n, node in enumerate(gpu_nodes)]
    return host(*gpus, *(ib(n, numa_node=node) for n, node in enumerate(port_nodes)), *more)


test_gpu_affinity = table("rdma.gpu_affinity", {
    "one on each": (placed((0, 1), (0, 1)), "pass"),
    "all on one": (placed((0, 1), (0, 0)), "warn", "NUMA node 1"),
    "a storage port does not serve": (placed((0, 1), (0, 0), ib(5, **STORAGE, numa_node=1)), "warn"),
    "fewer rails than GPUs": (placed((0, 1), (0,)), "skip"),
    "one GPU": (placed((1,), (0,)), "skip"),
    "GPUs show no node": (placed((None, None), (0, 0)), "skip"),
    "ports show no node": (placed((0, 1), (None, None)), "skip"),
})  # fmt: skip


def with_qos(*lossless, ecn=1):
    dcb = "".join(f"dev eth{n}\nprio-pfc 0:off 3:{word} \ndscp-prio AF31:3\n" for n, word in enumerate(lossless))
    files = "".join(f"/sys/class/net/eth0/ecn/roce_{end}/enable/3:{ecn}\n" for end in ("np", "rp"))
    listings = {"dcb_listing": Evidence(dcb), "ecn_listing": Evidence(files + "/proc/sys/kernel/ostype:Linux\n")}
    return host(*map(roce, range(len(lossless))), **listings)


test_roce_qos = table("rdma.roce_qos", {
    "alike": ([with_qos("on")] * 2, "pass"),
    "odd in the host": (with_qos("on", "on", "off"), "warn", "Expected PFC 3, but found off on eth2"),
    "odd among hosts": ([with_qos("on", ecn=0), with_qos("on"), with_qos("on")], "warn", "Expected ECN 3"),
    "odd in the host, like its peers": ([with_qos("on", "on", "off")] * 3, "pass"),
    "nothing to go by": (with_qos("on"), "skip"),
})  # fmt: skip


def test_a_listing_that_ends_inside_a_port_is_unknown():
    text = (GOLDEN / "ibstat/healthy.txt").read_text()
    second = text.index("CA 'mlx5_1'") + len("CA 'mlx5_1'")
    assert {inspect_text(text[:end]).status for end in range(second, len(text) - 12, 5)} <= {"unknown", "warn"}


def test_a_small_mtu_on_infiniband_is_not_taken_for_roces():
    text = (GOLDEN / "ibv-devinfo/spark-at-mtu-1500.txt").read_text().partition("\n\n")[0]
    assert inspect_text(text.replace("Ethernet", "InfiniBand")).status == "pass"


def test_two_hosts_pasted_together_may_name_one_port_twice():
    port = "CA 'mlx5_0'\n\tCA type: MT4129\n\tPort 1:\n\t\tState: {}\n\t\tRate: 400\n\t\tLink layer: {}\n"
    inspection = inspect_text(port.format("Active", "InfiniBand") + port.format("Down", "Ethernet"), "ibstat")
    assert [result.message for result in inspection.results if "internal error" in result.message] == []


def test_only_a_port_that_may_be_unused_comes_with_advice_to_name_the_used_ones():
    fleets = [[ONE_UNUSED, TWO, TWO], [host(ib(0), ib(1), ib(2, **DOWN))]]
    findings = [finding for hosts in fleets for finding in results("rdma.port_state", hosts)[0].findings]
    assert [(f.severity, "If the port is unused" in f.remedy) for f in findings] == [("fail", False), ("warn", True)]
