"""The rules for the output of ping."""

import pytest

from seatrial.core.model import Evidence, Trial
from seatrial.run.inspection import inspect_text
from seatrial.suites.rules import ping


def pings(received, sent=100, size=8972):
    totals = f"{sent} packets transmitted, {received} received, {100 - 100 * received // sent}% packet loss, time 9ms"
    return f"PING 192.0.2.1 (192.0.2.1) {size}({size + 28}) bytes of data.\n\n{totals}\n"


def pinged(small, few, many):
    evidence = Evidence("next\n".join([pings(small, 5, 56), pings(few, 2), pings(many), ""]))
    return Trial(("a", "b"), {"mtu": 9000, "mtus": [9000, 9000]}, {"a": evidence, "b": evidence})


@pytest.mark.parametrize(
    ("replies", "severity", "words"),
    [
        ((5, 2, 100), None, ""),
        ((5, 2, 99), "warn", "1% of 9000-byte packets were lost"),
        ((5, 2, 98), "fail", "2% of 9000-byte packets were lost"),
        ((5, 0, 100), None, ""),
        ((5, 2, 0), "fail", "100% of 9000-byte packets were lost"),
        ((5, 0, 0), "fail", "dropped by a switch"),
        ((0, 0, 0), "fail", "The link is dead"),
    ],
)
def test_ping_tells_loss_from_a_small_mtu_and_a_dead_link(replies, severity, words):
    symptoms = ping.read_trial(pinged(*replies)).symptoms
    assert {symptom.finding.severity for symptom in symptoms} == {severity} - {None}
    assert all(words in symptom.finding.message for symptom in symptoms)


@pytest.mark.parametrize(
    ("other", "words"),
    [(pings(5, 5, 1472), "dropped by a switch"), (pings(5, 5, 1473), "get no answer"), (pings(0, 5, 56), "is dead")],
    ids=["small", "large", "dead"],
)
def test_a_pasted_small_ping_explains_a_large_one_to_the_same_host(other, words):
    [result] = inspect_text(pings(0) + other).results
    assert words in result.message
    assert ("dropped" in result.message, "get no answer" in result.message) == (
        ("dropped" in words),
        ("dropped" not in words),
    )


STARTED = pings(0).partition("\n")[0] + "\n"
REPLY = "8980 bytes from 192.0.2.1: icmp_seq={} ttl=64 time=0.1 ms\n"


@pytest.mark.parametrize(
    ("text", "status", "words"),
    [
        (pings(100), "pass", ""),
        (STARTED + "From 192.0.2.9 icmp_seq=1 Frag needed and DF set (mtu = 1500)", "fail", "for a router (MTU 1500)"),
        (STARTED + "ping: local error: message too long, mtu=1500", "fail", "sender's own interface"),
        (STARTED + "From 192.0.2.9 icmp_seq=1 Destination Host Unreachable", "fail", "far end is unreachable"),
        (STARTED + REPLY.format(1) + REPLY.format(4), "fail", "2 replies are missing"),
        (STARTED + REPLY.format(1) + REPLY.format(2), "unknown", "printed no summary"),
    ],
    ids=["answered", "router", "sender", "unreachable", "gaps", "cut"],
)
def test_a_pasted_ping(text, status, words):
    [result] = inspect_text(text).results
    assert (result.status, words in result.message, len(result.findings)) == (status, True, status != "pass")


def test_duplicates_do_not_hide_lost_packets():
    inspection = inspect_text(pings(50).replace("received, ", "received, +2 duplicates, "))
    assert inspection.status == "fail"


def test_the_totals_are_quoted_only_if_ping_printed_them():
    texts = [pings(50), STARTED + "From 192.0.2.9 icmp_seq=1 Destination Host Unreachable"]
    quoted = [inspect_text(text).results[0].findings[0].evidence for text in texts]
    assert ["packets transmitted" in evidence for evidence in quoted] == [True, False]
