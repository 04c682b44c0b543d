"""The profiles are valid data, and each host gets the right one."""

import pytest

from seatrial.checks.expectations import KEYS
from seatrial.core.structs import replace
from seatrial.inventory import located, values
from seatrial.inventory.profiles import PARTIAL, built_in_profiles
from seatrial.reporting.records import to_json
from seatrial.run.catalogue import built_in_checks
from seatrial.run.inventory_schema import inventory_schema
from tests.helpers.gpu_hosts import host, view_of, without_switches
from tests.helpers.needs import CHECKOUT
from tests.lab.platforms import PLATFORMS

built_in_checks()
FULL_BOARDS = [name for name in built_in_profiles() if not name.endswith(PARTIAL)]


@pytest.mark.parametrize("profile", built_in_profiles().values(), ids=lambda profile: profile.name)
def test_each_value_has_a_source_and_would_be_valid_in_an_inventory(profile):
    assert [key for key in profile.expect if key not in KEYS or not profile.sources[key]] == []
    document = located.load(to_json(profile.expect), profile.name)
    assert values.section(document, "expect", inventory_schema()) == profile.expect


@pytest.mark.parametrize("name", FULL_BOARDS)
def test_each_profile_is_in_the_manual_and_is_detected_on_its_lab_platform(name):
    assert f"`{name}`" in (CHECKOUT / "docs/profiles.md").read_text()
    assert name in PLATFORMS and view_of(host(name)).profile.name == name


def sold_as(machine, product):
    machine.platform = replace(machine.platform, product=product)
    return machine


@pytest.mark.parametrize(
    ("machine", "profile"),
    [
        (host("cpu"), None),
        (host(gpus=1), "hgx-h100"),
        (without_switches(host(gpus=5)), "hgx-h100"),
        (without_switches(host(gpus=4)), "hgx-h100-partial"),
        (host("hgx-b200", gpus=1), "hgx-b200"),
        (sold_as(host("hgx-b200", gpus=1), "Standard PC"), "hgx-b200-partial"),
        (host("hgx-b200", gpus=0), "hgx-b200"),
        (sold_as(host("dgx-spark"), "GX10"), "dgx-spark"),
    ],
)
def test_a_host_that_has_lost_gpus_keeps_its_profile_and_a_share_of_a_board_does_not(machine, profile):
    assert getattr(view_of(machine).profile, "name", None) == profile


def test_a_share_of_a_board_lacks_the_counts_and_bandwidths_of_a_full_one():
    expect = built_in_profiles()["hgx-h100-partial"].expect
    assert "stress.bf16_tflops" in expect
    assert not {"gpu.count", "nvlink.links", "fabric.all_reduce_gbyte_s"} & set(expect)
