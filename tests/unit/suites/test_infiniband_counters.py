"""The rules for a fabric's error counters."""

import pytest

from seatrial.core.errors import Unknown
from seatrial.core.structs import replace
from seatrial.load.infiniband.reading import CounterBaseline, Reading
from seatrial.parsers.infiniband.counters import ERROR_COUNTERS, Counters, PortCounters
from seatrial.parsers.infiniband.topology import topology_of
from seatrial.suites.rules.infiniband.counters import counter_findings, thresholds
from seatrial.suites.rules.infiniband.fabric import error_findings
from tests.helpers.infiniband import (
    HCA,
    HEALTHY_LINK,
    LEAF,
    SPINE,
    assert_messages,
    messages,
)


def counters(counts, port=LEAF, **more):
    return Counters((PortCounters(port, counts),), 2, **more)


@pytest.mark.parametrize("name", thresholds())
def test_each_counter_is_judged_at_its_threshold(name):
    rule, severity = thresholds()[name], "fail" if thresholds()[name].cause == "cable" else "warn"
    assert messages(counter_findings(counters({name: rule.total - 1}))) == []
    assert_messages(counter_findings(counters({name: rule.total})), "warn Errors of unknown age at leaf01 port 33")
    before = CounterBaseline(counters({name: 1}), 10)
    slower = counter_findings(counters({name: rule.min_growth}), before)
    assert_messages(slower, *(["warn Symbol errors"] if name == "SymbolErrorCounter" else []))
    assert_messages(counter_findings(counters({name: 1 + rule.min_growth}), before), f"{severity} Errors are growing")


@pytest.mark.parametrize(
    ("then", "now", "seconds", "far", "expected"),
    [
        ({"SymbolErrorCounter": 5000}, {"SymbolErrorCounter": 5000}, 60, SPINE, None),
        ({}, {"SymbolErrorCounter": 2}, 720, SPINE, None),
        ({}, {"SymbolErrorCounter": 3}, 720, SPINE, "warn Symbol errors at leaf01 port 33 exceed"),
        ({}, {"SymbolErrorCounter": 34}, 86400, SPINE, None),
        ({}, {"SymbolErrorCounter": 35}, 86400, SPINE, "warn Symbol errors"),
        ({}, {"SymbolErrorCounter": 9}, 0, SPINE, None),
        ({}, {"SymbolErrorCounter": 9, "LinkDownedCounter": 1}, 720, HCA, None),
        ({}, {"SymbolErrorCounter": 239}, 7200, SPINE, "warn Symbol errors"),
        ({}, {"SymbolErrorCounter": 240}, 7200, SPINE, "fail Errors are growing"),
        ({"SymbolErrorCounter": 5000}, {"SymbolErrorCounter": 20}, 60, SPINE, "SymbolErrorCounter by 20"),
        ({"SymbolErrorCounter": 65535}, {"SymbolErrorCounter": 65535}, 60, SPINE, "at its maximum"),
        ({}, {"LinkDownedCounter": 2}, 60, SPINE, "fail Errors are growing"),
        ({}, {"LinkDownedCounter": 2, "SymbolErrorCounter": 900}, 60, HCA, None),
        ({}, {"LinkDownedCounter": 3}, 60, HCA, "fail Errors are growing"),
        ({}, {"SymbolErrorCounter": 900}, 60, None, None),
        ({}, {"PortXmitWait": 10**9, "VL15Dropped": 500}, 60, SPINE, None),
    ],
)
def test_counters_are_judged_by_their_growth(then, now, seconds, far, expected):
    topology = topology_of([replace(HEALTHY_LINK, peer=far)])
    findings = counter_findings(counters(now), CounterBaseline(counters(then), seconds), topology)
    assert_messages(findings, *filter(None, [expected]))


def test_a_slow_growth_of_symbol_errors_scales_with_the_link_and_disables_nothing():
    now, before = counters({"SymbolErrorCounter": 50}), CounterBaseline(counters({}), 86400)
    xdr = replace(HEALTHY_LINK, width_lanes=4, lane_gbit_s=212.5)
    assert list(counter_findings(now, before, topology_of([xdr]))) == []
    assert [finding.disable for finding in counter_findings(now, before, topology_of([HEALTHY_LINK]))] == [False]


def test_both_ends_errors_are_one_fault_and_silent_ports_are_unknown():
    rows = tuple(PortCounters(port, {"PortRcvErrors": 60}) for port in (LEAF, SPINE))
    findings = counter_findings(Counters(rows, 9, ports_unread=1), None, topology_of([HEALTHY_LINK]))
    assert_messages(findings, "unknown The counters of 1 port", "PortRcvErrors 60; Errors of unknown age at spine01")


def test_a_port_that_erred_is_named_as_the_topology_names_it():
    errors = counters({"PortRcvErrors": 60}, replace(HCA, description=""))
    assert_messages(
        counter_findings(errors, None, topology_of([replace(HEALTHY_LINK, peer=HCA)])), "age at node01 mlx5_0: "
    )


def test_counters_of_traffic_alone_show_nothing_of_errors():
    with pytest.raises(Unknown):
        error_findings(Reading(errors=counters({"PortXmitData": 5})))


def test_every_error_counter_has_a_threshold():
    assert thresholds().keys() == ERROR_COUNTERS
