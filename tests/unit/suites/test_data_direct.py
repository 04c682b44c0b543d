"""pcie.data_direct, on described paths between a GPU and its adapter."""

from seatrial.fixtures.host.data_direct import DirectPath
from seatrial.parsers.pci_links import PciLink
from tests.helpers.described import host, pci, table

FLAGS = ("SrcValid", "ReqRedir", "CmpltRedir", "UpstreamFwd")
GPU, *BRIDGES = (PciLink(pci(n).address, None) for n in range(4))
#: The one flag that is off on each bridge.
ACS = {
    bridge.address: {flag: flag != off for flag in FLAGS}
    for bridge, off in zip(BRIDGES, ("ReqRedir", "CmpltRedir", "SrcValid"), strict=True)
}
ROOT = BRIDGES[2].address


def tray(*gpus, acs=ACS):
    return host(data_direct_paths=[DirectPath(GPU, *BRIDGES)], acs_controls=acs, bus_gpus=[pci(n) for n in gpus])


test_data_direct = table("pcie.data_direct", {
    "as rdma_topo sets it": (tray(0), "pass"),
    "a GPU without": (tray(0, 9), "warn", "GPU 0000:19:00.0 has no data direct function"),
    "a wrong flag": (tray(0, acs=ACS | {ROOT: dict.fromkeys(FLAGS, True)}), "warn", f"ACS SrcValid- on {ROOT}"),
    "unread": (tray(0, acs=ACS | {ROOT: {}}), "unknown", ROOT),
})  # fmt: skip
