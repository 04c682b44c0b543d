"""Which skipped checks a host owes all the same. tests/integration/test_obligations.py has whole hosts."""

from types import SimpleNamespace

import pytest

from seatrial.checks import Expected
from seatrial.core.errors import Busy, NeedsTool, NotApplicable, Unsupported
from seatrial.core.gpu import Gpu
from seatrial.core.model import Finding, Status
from seatrial.suites.rules import obligations
from seatrial.suites.rules.tenants import ContainerTenant, Tenant
from tests.helpers.described import host, ib, pci
from tests.helpers.hosts import views_of

ABSENT, BUSY = NotApplicable("there is none"), Busy("a job is running")
H100, AMD = pci(1, "10de:2330", 0x0302, "nvidia"), pci(2, "1002:74a1", 0x1200, "amdgpu")
OMNI_PATH, BMC = pci(3, "8086:24f0", 0x0208, "hfi1"), pci(4, "1a03:2000", 0x0300, "ast")


def outcome(unmet):
    """A finding's severity, or the type of the reason that replaces the skip's."""
    return unmet.severity if isinstance(unmet, Finding) else unmet and type(unmet)


def view_of(expect=None, **mode):
    return views_of(host(expect=expect), **mode)[0]


@pytest.mark.parametrize(
    ("devices", "skip", "owed"), [([AMD], ABSENT, "unknown"), ([AMD, H100], ABSENT, None), ([AMD], BUSY, None)]
)
def test_another_vendors_accelerators(devices, skip, owed):
    assert outcome(obligations.other_vendors_accelerators(devices, skip)) == owed


@pytest.mark.parametrize(
    ("count", "changes", "owed"),
    [
        (None, {}, None),
        (8, {}, "fail"),
        (None, {"earlier_counts": {"gpus": Expected(8, "an earlier run")}}, "fail"),
        (8, {"pci_devices": [H100]}, Unsupported),
        (8, {"bus_gpus": [H100]}, None),
        (8, {"gpus": [Gpu(0)]}, None),
        (8, {"skip": BUSY}, None),
    ],
)
def test_missing_gpus(count, changes, owed):
    view = view_of(count and {"gpu.count": count})
    nothing = {"pci_devices": [], "bus_gpus": [], "gpus": None, "installed_gpus": None, "earlier_counts": {}}
    arguments = {**nothing, "skip": ABSENT, **changes}
    assert outcome(obligations.missing_gpus(target=view.target, expect=view.expect, **arguments)) == owed


@pytest.mark.parametrize(
    ("ports", "skip", "owed"), [([], ABSENT, Unsupported), ([ib()], ABSENT, None), ([], BUSY, None)]
)
def test_another_vendors_adapter(ports, skip, owed):
    assert outcome(obligations.missing_adapters([OMNI_PATH], ports, view_of().target, skip)) == owed


@pytest.mark.parametrize(
    ("devices", "skip", "owed"), [([BMC], ABSENT, NeedsTool), ([], ABSENT, None), ([BMC], BUSY, None)]
)
def test_a_bmc_without_its_driver(devices, skip, owed):
    assert outcome(obligations.bmc(devices, skip)) == owed


@pytest.mark.parametrize(
    ("hosts", "has_ports", "check", "skip", "owed"),
    [
        (2, False, "fabric.tcp", ABSENT, "unknown"),
        (2, True, "fabric.tcp", ABSENT, None),
        (2, True, "fabric.nccl_all_reduce", ABSENT, "unknown"),
        (1, True, "fabric.nccl_all_reduce", ABSENT, None),
        (2, True, "fabric.nccl_all_reduce", BUSY, None),
    ],
)
def test_gpu_hosts_owe_a_collective(hosts, has_ports, check, skip, owed):
    fleet = SimpleNamespace(once=lambda count: {"a": hosts})
    installed = SimpleNamespace(value=SimpleNamespace(gpus=8, cluster="a"), fleet=fleet)
    assert outcome(obligations.collective(installed, [ib()] if has_ports else [], check, skip)) == owed


AGE = {"storage.max_power_on_hours": 500}


@pytest.mark.parametrize(
    ("check", "expect", "skip", "owed"),
    [
        ("storage.nvme_age", AGE, ABSENT, Unsupported),
        ("storage.nvme_age", AGE, BUSY, None),
        ("storage.nvme_age", AGE | {"storage.nvme_count": 0}, ABSENT, None),
        ("cpu.model", {"cpu.model": "EPYC", "storage.nvme_count": 0}, ABSENT, Unsupported),
    ],
)
def test_what_the_inventory_states_is_owed_under_acceptance(check, expect, skip, owed):
    view = view_of(expect, acceptance=True)
    assert outcome(obligations.contract(view.target, view.expect, check, skip)) == owed


MACHINE, CONTAINER = Tenant("AWS"), ContainerTenant("AWS", "a container")


@pytest.mark.parametrize(
    ("tenant", "check", "severity", "words"),
    [
        (MACHINE, "gpu.ecc", Status.FAIL, "for AWS to repair"),
        (MACHINE, "gpu.ecc", Status.UNKNOWN, None),
        (MACHINE, "storage.space", Status.FAIL, None),
        (CONTAINER, "gpu.ecc", Status.FAIL, "ask for another machine"),
        (CONTAINER, "gpu.ecc", Status.UNKNOWN, "Ask them"),
        (CONTAINER, "gpu.count", Status.UNKNOWN, None),
        (CONTAINER, "storage.space", Status.UNKNOWN, None),
    ],
)
def test_a_tenant_is_sent_to_the_owner_only_for_what_the_owner_must_do(tenant, check, severity, words):
    remedy = tenant.finding(check, Finding(severity, "a part", "it is broken", remedy="Mend it.")).remedy
    assert words in remedy if words else remedy == "Mend it."


def test_a_host_of_no_known_model_owes_no_gpus_by_its_peers():
    view = view_of()
    installed = SimpleNamespace(value=SimpleNamespace(model=None), fleet=SimpleNamespace(once=lambda work: {}))
    assert obligations.missing_gpus([], [], None, installed, {}, view.target, view.expect, ABSENT) is None


@pytest.mark.parametrize(
    ("expect", "owed"),
    [({}, None), ({"rdma.rate_gbit_s": 400}, "unknown"), ({"rdma.rate_gbit_s": 400, "rdma.count": 0}, None)],
)
def test_adapters_are_owed_if_the_inventory_describes_them_and_does_not_count_none(expect, owed):
    assert outcome(obligations.missing_adapters([], [], view_of(expect).target, ABSENT)) == owed


@pytest.mark.parametrize(
    ("check", "expect", "owed"),
    [
        ("storage.nvme_age", AGE, None),
        ("gpu.memory_size", {"gpu.memory_gib": 80}, Unsupported),
        ("gpu.memory_size", {"gpu.memory_gib": 80, "gpu.count": 0}, None),
    ],
)
def test_what_the_inventory_states_is_owed_on_any_night_unless_it_is_a_drives_wear(check, expect, owed):
    view = view_of(expect)
    assert outcome(obligations.contract(view.target, view.expect, check, ABSENT)) == owed
