"""The rules of the PCIe checks, and of the kernel's modules and parameters."""

import pytest

from seatrial.run.inspection import inspect_text
from tests.helpers.hosts import DAY, HOUR, assert_result
from tests.helpers.listings import environment, listing, measured, uptime, verdict

DEVICES = "/sys/bus/pci/devices/"
GPU, NIC, NVME = ("10de:2330", 0x030200), ("15b3:1021", 0x020700), ("144d:a80a", 0x010802)
OTHER_NIC, BRIDGE = ("8086:1592", 0x020000), ("1000:c030", 0x060400)


def device(bus, kind, now=(16, 32), most=(16, 32), *, to=None, function=0, **files):
    """Links are (lanes, GT/s); `to` is the bus behind a bridge."""
    files["uevent"] = f"DRIVER=mlx5_core\nPCI_CLASS={kind[1]:X}\nPCI_ID={kind[0].upper()}"
    for which, (width, speed) in {"current": now, "max": most}.items():
        files |= {f"{which}_link_width": width, f"{which}_link_speed": f"{speed:.1f} GT/s PCIe"}
    files |= {"secondary_bus_number": to} if to else {}
    return {f"0000:{bus:02x}:00.{function}/{name}": text for name, text in files.items()}


def bus(*devices):
    text = listing({path: text for each in devices for path, text in each.items()}, DEVICES)
    return {"pci_listing": text, "pci_link_listing": text}


def switch(uplink, *below):
    """A root port, a switch's upstream port, and a downstream port for each device."""
    ports = [device(3, BRIDGE, to=4 + n, function=n) for n in range(len(below))]
    ends = [device(4 + n, kind) for n, kind in enumerate(below)]
    return [device(1, BRIDGE, to=2), device(2, BRIDGE, uplink, to=3), *ports, *ends]


def drives(*links):
    return [device(n, NVME, link, (4, 16)) for n, link in enumerate(links, 1)]


@pytest.mark.parametrize(
    ("devices", "status", "words"),
    [
        ([device(2, NIC)], "pass", ""),
        ([device(2, NIC, (8, 32)), device(2, NIC, (8, 32), function=1)], "fail", "Expected x16, but found x8 on NIC"),
        ([device(2, NIC, (16, 16))], "fail", "Expected 32 GT/s, but found 16 GT/s"),
        ([device(2, NIC, (16, 0))], "pass", ""),
        ([device(2, OTHER_NIC, (8, 32))], "warn", "Expected x16"),
        ([device(2, OTHER_NIC, (1, 5), (2, 5))], "skip", "no NIC"),
        ([device(1, BRIDGE, (8, 16), (8, 16), to=2), device(2, NIC, (8, 16))], "pass", ""),
        ([device(2, NIC, (63, 0))], "fail", "fallen off the bus"),
        ([device(2, NIC), device(3, NIC, (0, 0))], "pass", ""),
        ([device(2, GPU, (8, 2.5))], "skip", "no NIC"),
        (switch((8, 32), GPU), "warn", "x8 on PCIe switch 0000:02:00.0"),
        (switch((16, 2.5), GPU), "pass", ""),
        (switch((16, 2.5), GPU, NIC), "warn", "2.5 GT/s on PCIe switch"),
        (switch((16, 2.5), NIC, GPU), "warn", "2.5 GT/s on PCIe switch"),
        (drives((2, 8), (2, 8)), "pass", ""),
        (drives((4, 16), (2, 16)), "warn", "Expected x4, but found x2 on NVMe drive 0000:02:00.0"),
        (drives((4, 16), (4, 8)), "warn", "Expected 16 GT/s"),
        (drives((1, 16)), "warn", "Expected x2"),
        (drives((4, 5)), "warn", "Expected 8 GT/s"),
    ],
)
def test_links(devices, status, words):
    assert_result(result := verdict("pcie.links", bus(*devices)), status, words)
    assert len(result.findings) <= 1


@pytest.mark.parametrize(
    ("slot", "rate", "status"), [((16, 16), 400, "warn"), ((16, 16), 200, "pass"), (None, 200, "pass")]
)
def test_a_slot_must_carry_its_port_unless_the_card_takes_no_more(slot, rate, status):
    port = {
        "device/uevent": "PCI_SLOT_NAME=0000:02:00.0",
        "ports/1/state": "4: ACTIVE",
        "ports/1/link_layer": "Ethernet",
    }
    port |= {"ports/1/phys_state": "5: LinkUp", "ports/1/rate": f"{rate} Gb/sec (4X NDR)"}
    card = device(2, NIC, slot) if slot else device(2, NIC, (4, 32), (4, 32))
    probes = bus(device(1, BRIDGE, slot or (4, 32), slot or (4, 32), to=2), card)
    assert_result(
        verdict("pcie.links", probes | {"rdma_listing": listing(port, "/sys/class/infiniband/mlx5_0/")}), status
    )
    down = listing(port | {"ports/1/state": "1: DOWN"}, "/sys/class/infiniband/mlx5_0/")
    assert_result(verdict("pcie.links", probes | {"rdma_listing": down}), "pass")


def test_a_virtual_machine_has_no_links_to_judge():
    assert_result(verdict("pcie.links", bus(device(2, NIC, (1, 2.5))) | environment(virtual=True)), "skip", "virtual")


def errors(**counts):
    files = {f"{DEVICES}0000:02:00.0/aer_dev_{kind}": f"TOTAL_ERR_X {count}" for kind, count in counts.items()}
    return {"pci_error_listing": listing({"/aer": "yes"} | files)}


@pytest.mark.parametrize(
    ("probes", "before", "status", "words"),
    [
        ({"pci_error_listing": listing()}, None, "skip", "counts no"),
        (errors(), None, "pass", ""),
        (errors(fatal=1, correctable=10**6), None, "fail", "has had 1 since boot"),
        (errors(correctable=14_399), None, "pass", ""),
        (errors(correctable=14_400), None, "warn", "14400 since boot"),
        (errors(correctable=1439) | uptime(60), None, "pass", ""),
        (errors(correctable=1440) | uptime(60), None, "warn", "60 correctable"),
        (errors(nonfatal=239), None, "pass", ""),
        (errors(nonfatal=240), None, "warn", "nonfatal"),
        (errors(correctable=10**6 + 59), errors(correctable=10**6), "pass", ""),
        (errors(correctable=60), errors(), "warn", "60 since the previous run"),
        (errors(correctable=5), errors(correctable=10**6), "pass", ""),
    ],
)
def test_error_counters(probes, before, status, words):
    assert_result(result := verdict("pcie.aer", probes, before=before), status, words)
    assert len(result.findings) <= 1


@pytest.mark.parametrize(
    ("seconds", "count", "status"), [(60, 59, "pass"), (DAY, 1439, "pass"), (2 * HOUR, 120, "warn")]
)
def test_growth_is_a_rate_over_at_least_an_hour(seconds, count, status):
    assert_result(verdict("pcie.aer", errors(correctable=count), before=errors(), seconds_ago=seconds), status)


def test_only_counters_above_zero_are_kept_for_the_history():
    result = verdict("pcie.aer", errors(correctable=3))
    assert measured(result) == {("PCI device 0000:02:00.0", "pcie_correctable_errors"): 3}


def acs(address, flags):
    ports = {"0000:03:00.0": "", "0000:03:00.1": "", address: f"\t\tACSCtl:\tSrcValid+ {flags}\n"}
    return {"pci_bridge_listing": "".join(f"{port} PCI bridge: LSI PEX890xx\n{text}" for port, text in ports.items())}


DENIED = {
    "pci_bridge_listing": "".join(f"0000:03:00.{n} PCI bridge: LSI\n\tCapabilities: <access denied>\n" for n in "01")
}


@pytest.mark.parametrize(
    ("probes", "expect", "status"),
    [
        (acs("0000:03:00.0", "ReqRedir- CmpltRedir-"), {}, "pass"),
        (acs("0000:03:00.0", "ReqRedir+ CmpltRedir-"), {}, "warn"),
        (acs("0000:03:00.1", "ReqRedir- CmpltRedir+"), {"pcie.acs": False}, "warn"),
        (acs("0000:03:00.0", "ReqRedir+"), {"pcie.acs": True}, "skip"),
        (acs("0000:03:00.0", "ReqRedir+") | environment(cmdline="pci=config_acs=xx111x0@0008:00:00.0"), {}, "skip"),
        (acs("0000:03:00.0", "ReqRedir+") | bus(*switch((16, 32), NIC)), {}, "skip"),
        (acs("0000:01:00.0", "ReqRedir+") | bus(device(1, BRIDGE, to=2), device(2, GPU)), {}, "skip"),
        (acs("0000:01:00.0", "ReqRedir+"), {}, "pass"),
        ({"pci_bridge_listing": "0000:03:00.0 PCI bridge: LSI\n"}, {}, "unknown"),
        (DENIED, {}, "unknown"),
        (DENIED | environment(container=True), {}, "skip"),
    ],
)
def test_acs(probes, expect, status):
    assert_result(verdict("pcie.acs", bus(*switch((16, 32), GPU, NIC)) | probes, expect=expect), status)


@pytest.mark.parametrize(
    ("kind", "modules", "named", "status", "words"),
    [
        (OTHER_NIC, "", None, "skip", ""),
        (NIC, "mlx5_ib ib_uverbs", None, "pass", ""),
        (NIC, "mlx5_ib", None, "fail", "modprobe ib_uverbs"),
        (OTHER_NIC, "nvidia_peermem", ["nvidia-peermem"], "pass", ""),
        (OTHER_NIC, "nvidia", ["nvidia-peermem"], "fail", "the inventory"),
    ],
)
def test_modules(kind, modules, named, status, words):
    probes = bus(device(2, kind)) | environment(modules=modules)
    assert_result(verdict("kernel.modules", probes, expect=named and {"kernel.modules": named}), status, words)


def test_kernel_parameters():
    def started(cmdline, *, iommu="identity", others=(NIC,), arch="x86_64"):
        devices = [device(2, GPU, **{"iommu_group/type": iommu}), *(device(3, kind) for kind in others)]
        return bus(*devices) | environment(cmdline=cmdline, arch=arch)

    assert_result(verdict("kernel.cmdline", started("ro", iommu="DMA-FQ")), "warn", "iommu=pt")
    assert_result(verdict("kernel.cmdline", started("ro", iommu="DMA-FQ", arch="aarch64")), "pass")
    assert_result(verdict("kernel.cmdline", started("ro", iommu="DMA-FQ", others=())), "pass")
    assert_result(verdict("kernel.cmdline", started("ro", iommu="DMA-FQ", others=(NVME,))), "pass")
    only_the_nic = bus(device(2, GPU), device(3, NIC, **{"iommu_group/type": "DMA"}))
    assert_result(verdict("kernel.cmdline", only_the_nic), "pass")
    assert_result(verdict("kernel.cmdline", started("ro a=1"), expect={"kernel.cmdline": ["a=1"]}), "pass")
    assert_result(
        verdict("kernel.cmdline", started("ro a=1"), expect={"kernel.cmdline": ["a=1", "b"]}), "warn", "Expected b on"
    )
    peers = [started("root=b iommu=pt pci=realloc")] * 2
    assert_result(verdict("kernel.cmdline", started("root=a pci=realloc iommu=pt"), peers=peers), "pass")
    assert_result(verdict("kernel.cmdline", started("root=a iommu=pt"), peers=peers), "warn", "2 of 3 peers")


@pytest.mark.parametrize(
    ("width", "below", "status"),
    [
        (16, "3D controller: NVIDIA Corporation Device 2330 (rev a1)", "warn"),
        (16, "Infiniband controller: Mellanox Technologies MT2910 Family (rev 01)", "warn"),
        (16, None, "warn"),
        (0, None, "pass"),
        (2, "Bridge: NVIDIA Corporation Device 22a3 (rev a1)", "pass"),
        (4, "Non-Volatile memory controller: Samsung Electronics Co Ltd Device a826 (rev 01)", "pass"),
    ],
)
def test_pasted_acs_counts_only_on_ports_that_may_lead_to_a_gpu_or_nic(width, below, status):
    port = (
        "42:01.0 PCI bridge: Broadcom / LSI Device c030 (rev b0)\n\tBus: primary=42, secondary=43, subordinate=43\n"
        f"\tCapabilities: [68] Express (v2) Downstream Port\n\t\tLnkSta:\tSpeed 32GT/s, Width x{width}\n"
        "\t\tACSCtl:\tSrcValid+ TransBlk- ReqRedir+ CmpltRedir+\n"
    )
    assert inspect_text(port + (f"43:00.0 {below}\n" if below else "")).status == status
    if not below:
        assert inspect_text(f"00:00.0 Host bridge: Intel Corporation Device 09a2 (rev 04)\n{port}").status == "pass"


def test_pasted_acs_is_no_fault_beside_a_data_direct_function():
    bridge = "0008:02:00.0 PCI bridge: Mellanox Technologies Device 197c\n\t\tACSCtl:\tReqRedir- CmpltRedir+\n\n"
    function = "0008:03:00.0 DMA controller: Mellanox Technologies CX8 Family [CX8 Data Direct Interface]\n"
    link = "\t\tLnkCap:\tSpeed 64GT/s, Width x16\n\t\tLnkSta:\tSpeed 64GT/s, Width x16\n"
    assert "ACS redirection" in repr(inspect_text(bridge))
    assert "ACS redirection" not in repr(inspect_text(bridge + function + link))


def in_a_small_slot(link, *others):
    """A 400 Gb/s NIC in a slot of 16 lanes at 16 GT/s."""
    port = {"device/uevent": "PCI_SLOT_NAME=0000:02:00.0", "ports/1/state": "4: ACTIVE"}
    port |= {"ports/1/link_layer": "Ethernet", "ports/1/phys_state": "5: LinkUp", "ports/1/rate": "400 Gb/sec (4X NDR)"}
    probes = bus(device(1, BRIDGE, link, (16, 16), to=2), device(2, NIC, link), *others)
    return verdict("pcie.links", probes | {"rdma_listing": listing(port, "/sys/class/infiniband/mlx5_0/")})


def test_a_small_slot_is_not_reported_beside_a_downgrade_or_with_data_direct():
    assert [finding.severity for finding in in_a_small_slot((8, 16)).findings] == ["fail"]
    assert_result(in_a_small_slot((16, 16)), "warn")
    assert_result(in_a_small_slot((16, 16), device(9, ("15b3:2100", 0x080100))), "pass")


def test_only_a_slow_device_of_no_known_kind_may_be_an_idle_gpu():
    text = "LnkCap: Port #0, Speed 16GT/s, Width x16\nLnkSta: Speed 2.5GT/s (downgraded), Width x16 (ok)\n"
    (pasted,) = [finding for result in inspect_text(text).results for finding in result.findings]
    (nic,) = verdict("pcie.links", bus(device(2, NIC, (16, 16)))).findings
    assert ["An idle GPU" in finding.remedy for finding in (pasted, nic)] == [True, False]
