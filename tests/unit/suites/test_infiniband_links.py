"""The rules for a fabric's link states and rates."""

import pytest

from seatrial.core.structs import replace
from seatrial.load.infiniband.reading import Reading
from seatrial.parsers.infiniband.topology import Link, topology_of
from seatrial.suites.rules.infiniband.fabric import link_findings
from tests.helpers.infiniband import (
    HCA,
    HEALTHY_LINK,
    LEAF,
    SPINE,
    assert_messages,
)


def beside_healthy_links(link, count=3):
    others = [replace(HEALTHY_LINK, port=LEAF.numbered(n + 1), peer=SPINE.numbered(n + 10)) for n in range(count)]
    return Reading(topology_of([link, *others]), is_excerpt=True)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, None),
        ({"best_width_lanes": 12}, None),
        ({"width_lanes": None, "lane_gbit_s": None}, None),
        ({"peer": None, "state": "Down", "physical_state": "Polling"}, None),
        ({"peer": None, "state": "Down", "physical_state": "Disabled"}, None),
        ({"peer": replace(HCA, kind="other"), "width_lanes": 1}, None),
        ({"peer": HCA, "lane_gbit_s": 25.78125}, None),
        ({"peer": None, "state": "Down", "physical_state": "LinkErrorRecovery"}, "fail leaf01 port 33 sees a cable"),
        ({"port": HCA, "peer": None, "state": "Down", "physical_state": "Polling"}, "fail node01 mlx5_0 is Down/Poll"),
        ({"peer": None}, "fail leaf01 port 33 is Active, and the far end does not answer"),
        ({"state": "Initialize"}, "fail leaf01 port 33 <-> spine01 port 2 is stuck in Initialize"),
        ({"state": "Armed"}, "stuck in Armed"),
        ({"state": "Armed", "width_lanes": 1}, "stuck in Armed"),
        ({"width_lanes": 1}, "fail leaf01 port 33 <-> spine01 port 2 is narrow: expected 4X HDR, but found 1X HDR"),
        ({"width_lanes": 2, "best_width_lanes": 4}, "fail leaf01 port 33 <-> spine01 port 2 is narrow"),
        ({"width_lanes": 2}, "warn leaf01 port 33 <-> spine01 port 2 is narrow: expected 4X HDR, but found 2X HDR"),
        ({"best_lane_gbit_s": 106.25}, "fail leaf01 port 33 <-> spine01 port 2 is slow: expected 4X NDR"),
        (
            {"lane_gbit_s": 25.78125},
            "warn leaf01 port 33 <-> spine01 port 2 is slow: expected 4X HDR, but found 4X EDR",
        ),
        ({"peer": HCA, "lane_gbit_s": 2.5}, "warn leaf01 port 33 <-> node01 mlx5_0 is slow"),
    ],
)
def test_a_link(changes, expected):
    assert_messages(link_findings(beside_healthy_links(replace(HEALTHY_LINK, **changes))), *filter(None, [expected]))


EMPTY = Link(LEAF.numbered(1), None, "Down", "Polling")


@pytest.mark.parametrize(
    ("topology", "expected"),
    [
        (topology_of([EMPTY]), "warn Only ports that are Down are listed"),
        (topology_of([EMPTY, replace(HEALTHY_LINK, state="Initialize")]), "fail No link is Active: 1 link stuck"),
        (replace(topology_of([HEALTHY_LINK]), unreadable=("0x1 ???",)), "unknown 1 line of the listing cannot be read"),
    ],
)
def test_findings_about_the_entire_listing(topology, expected):
    assert_messages(link_findings(Reading(topology, is_excerpt=True)), expected)


def test_a_known_cable_that_cannot_train_is_one_fault():
    links = [
        replace(EMPTY, physical_state="LinkErrorRecovery"),
        HEALTHY_LINK,
        replace(HEALTHY_LINK, port=SPINE, peer=LEAF),
    ]
    reading = Reading(topology_of(links), known=[(EMPTY.port, SPINE.numbered(1))])
    assert_messages(link_findings(reading), "fail leaf01 port 1 <-> spine01 port 1 is down (LinkErrorRecovery)")


def test_a_tie_of_rates_is_not_reported():
    assert link_findings(beside_healthy_links(replace(HEALTHY_LINK, lane_gbit_s=25.78125), count=1)) == []
