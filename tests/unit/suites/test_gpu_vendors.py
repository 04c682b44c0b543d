"""One new module is enough for the GPU checks to judge another vendor's GPUs."""

import json
import subprocess
import sys

from tests.helpers.described import host, pci, table
from tests.helpers.needs import CHECKOUT

MODULE = """
from seatrial.checks import probe
from seatrial.core.gpu import Gpu, GpuReport
from seatrial.fixtures.host.gpu_vendors import GpuVendor

def read(evidence, on_bus):
    counts = enumerate(evidence.output().split())
    return GpuReport(tuple(Gpu(index, uncorrected_ecc_errors=int(count)) for index, count in counts))

VENDOR = GpuVendor("Acme", lambda device: device.id == "abcd:0001", probe("acme_query", "acme-smi", raw=True), read)
"""
# Vendors are found at import, so this needs a process of its own.
SCRIPT = """
import json, sys
from seatrial.fixtures.host import gpu_vendors
gpu_vendors.__path__.append(sys.argv[1])
from seatrial.core.model import Evidence
from tests.helpers.listings import listing, verdict

bus = listing({"uevent": "PCI_ID=ABCD:0001\\nPCI_CLASS=120000"}, "/sys/bus/pci/devices/0000:1b:00.0/")
probes = {"pci_listing": bus, "gpu_query": Evidence(not_run="tool", tool="nvidia-smi"), "gpu_access_listing": "end"}
cases = [("gpu.vendor", "0"), ("gpu.count", "0"), ("gpu.ecc", "0"), ("gpu.ecc", "3"), ("gpu.temperature", "0")]
print(json.dumps([verdict(check, probes | {"acme_query": output}).status for check, output in cases]))
"""


def test_a_new_vendors_gpu_is_counted_and_checked_and_a_field_that_it_lacks_is_unknown(tmp_path):
    (tmp_path / "acme.py").write_text(MODULE)
    done = subprocess.run([sys.executable, "-c", SCRIPT, tmp_path], capture_output=True, text=True, cwd=CHECKOUT)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == ["pass", "pass", "pass", "fail", "unknown"]


test_vendor = table("gpu.vendor", {
    "NVIDIA's": (host(pci(0, "10de:2330", 0x0302, "nvidia")), "pass"),
    "only another's": (host(pci(0, "1002:74a1", 0x1200, "amdgpu")), "unknown"),
    "none": (host(pci(0)), "skip"),
})  # fmt: skip
