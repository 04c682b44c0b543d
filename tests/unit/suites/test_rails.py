"""Which ports are rails."""

import pytest

from seatrial.core.errors import NotApplicable
from seatrial.core.model import Evidence
from tests.helpers.described import DOWN, host, ib, pci, roce, table
from tests.helpers.hosts import fixture_value

GPUS = [pci(0x80 + n, "10de:2330", 0x0302, "nvidia") for n in range(8)]
COMPUTE = [ib(n, sm_lid=1) for n in range(8)]
UNCABLED = [ib(n, **DOWN) for n in range(8)]


def card(bus, functions, **changes):
    places = {"card": f"0000:{bus:02x}:00"}
    return [ib(bus + n, pci_address=f"0000:{bus:02x}:00.{n}", **places, **changes) for n in range(functions)]


STORAGE = [*card(0x29, 2, sm_lid=1), *card(0xAA, 2, sm_lid=1)]


def rails(*parts, **values):
    return [rail.port for rail in fixture_value("rails", host(*parts, **values))]


@pytest.mark.parametrize(
    ("compute", "others"),
    [
        (COMPUTE, STORAGE),
        (COMPUTE[:6], STORAGE),
        ([*COMPUTE[:7], ib(7, sm_lid=1, board_id="replaced")], STORAGE),
        (COMPUTE, [ib(8, sm_lid=1, board_id="storage"), ib(9, sm_lid=1, board_id="storage")]),
        (COMPUTE, [ib(8, sm_lid=40), ib(9, sm_lid=40)]),
        (COMPUTE[:7], [UNCABLED[7], ib(8, sm_lid=40)]),
        ([port for bus in range(0x20, 0x30, 2) for port in card(bus, 2)], [ib(0x40)]),
        ([ib(n, sm_lid=1 + n // 8) for n in range(16)], []),
        ([ib(n, sm_lid=1 + n // 5) for n in range(8)], []),
        ([*COMPUTE[:7], ib(7, sm_lid=1, board_id="replaced")], []),
    ],
    ids=[
        "two-port storage cards",
        "and two compute cards missing",
        "and a replaced compute card",
        "storage cards of another model",
        "storage under another subnet manager",
        "and a compute port down",
        "two-port compute cards",
        "two planes",
        "rails under several subnet managers",
        "a replaced card",
    ],
)
def test_rails_are_the_compute_ports_only(compute, others):
    assert rails(*GPUS, *compute, *others) == compute


def test_a_host_without_gpus_uses_every_fast_port():
    assert len(rails(*COMPUTE, *STORAGE)) == 12


def test_storage_ports_do_not_stand_in_for_an_uncabled_compute_fabric():
    with pytest.raises(NotApplicable):
        rails(*GPUS, *UNCABLED, *card(0x29, 2, board_id="storage"))


def test_the_mark_on_one_function_of_an_nvswitch_bridge_covers_the_others():
    marked = Evidence("/sys/class/infiniband/mlx5_112/device/vpd\n")
    with pytest.raises(NotApplicable):
        rails(*GPUS, *card(0x70, 2, rate_gbit_s=100), switch_manager_listing=marked)


test_port_state = table(
    "rdma.port_state",
    {
        "only storage is up": (host(*GPUS, *UNCABLED, *card(0x29, 2, board_id="other")), "warn", "GPUs' own ports"),
        "nothing is cabled": (host(*GPUS, *(roce(n, **DOWN) for n in range(8))), "skip"),
        "only storage is up, as agreed": (
            host(*GPUS, *UNCABLED, *card(0x29, 2, board_id="other"), expect={"rdma.active_ports": 2}),
            "pass",
        ),
        "storage is not cabled": (host(*GPUS, *COMPUTE, *card(0x29, 2, board_id="other", **DOWN)), "pass"),
    },
)
