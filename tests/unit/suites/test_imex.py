"""IMEX and the rack's count of trays, where a tray shows only part of its setup."""

import pytest

from seatrial.core.model import Shard
from seatrial.core.racks import Tray
from seatrial.core.structs import replace
from seatrial.parsers.imex import ImexDomain, ImexSetup
from seatrial.suites.rules.imex import node_faults
from tests.helpers.hosts import assert_result, judge_host
from tests.helpers.racks import racks, set_imex, tray_host
from tests.lab.parts.nvlink import imex_status

NODES = [f"198.18.0.{number}" for number in range(1, 5)]
#: As in a run from before the setup was collected.
UNREAD = {"given": {"imex_setup": None}}
STOPPED = {"imex": "inactive", "imex_enabled": False}
OTHERS_ONLY = {"imex_nodes": NODES[1:]}


def tray(number, *, probes=None, given=None, **imex):
    machine = racks(1, 4)[f"r1t{number:02}"]
    set_imex(machine, **imex)
    return replace(tray_host(machine, **(probes or {})), given=given or {})


def judged(check, own, mates):
    return judge_host(check, tray(1, **own), *(tray(number, **mates) for number in (2, 3, 4)))


@pytest.mark.parametrize(
    ("own", "mates", "status"),
    [
        (STOPPED, UNREAD, "warn"),
        (STOPPED, OTHERS_ONLY, "pass"),
        ({}, UNREAD, "pass"),
        (UNREAD, {}, "pass"),
        ({"imex_nodes": NODES[:1]}, STOPPED, "pass"),
        ({"imex_nodes": NODES[:1]}, OTHERS_ONLY, "pass"),
        ({"probes": {"imex_status": imex_status(NODES, down=range(4))}}, {}, "pass"),
    ],
    ids=[
        "stopped, and the others' lists are unread",
        "stopped, and in no list",
        "the others' lists are unread",
        "its own list is unread",
        "unlike the lists of stopped daemons",
        "unlike lists that leave it out",
        "no node answers, which is not this tray's fault",
    ],
)
def test_daemon(own, mates, status):
    assert_result(judged("nvlink.imex", own, mates), status)


def test_a_daemon_that_a_container_cannot_see_is_not_reported_as_stopped():
    hidden = tray(1, imex=None, imex_enabled=False, imex_nodes=[], probes={"gpu_access_listing": "container\nend\n"})
    result = judge_host("nvlink.imex", replace(hidden, expect={"nvlink.imex": True}))
    assert "a container cannot see" in result.message and "not running" not in result.message


def test_a_channel_is_not_expected_by_trays_whose_setup_is_unread():
    assert_result(judged("nvlink.imex_channel", {"imex_channel": False}, UNREAD), "warn", "No IMEX channel")


def test_a_rack_with_trays_missing_quotes_only_what_is_known():
    status = imex_status(NODES, down=[3])
    hosts = [tray(number, probes={"imex_status": status}) for number in (1, 2, 3)]
    result = judge_host("nvlink.rack", *(replace(host, expect={"nvlink.trays": 4}) for host in hosts))
    assert_result(result, "fail", "found 3", "UNAVAILABLE")
    assert "READY" not in result.findings[0].evidence


CHANNEL = "/dev/nvidia-caps-imex-channels/channel0"


@pytest.mark.parametrize(
    ("denied", "by_slurm", "status", "words"),
    [(CHANNEL, False, "fail", f"Let the users who run jobs read {CHANNEL}"), (None, True, "skip", "when it starts")],
)
def test_a_channel_that_is_denied_or_made_by_slurm(denied, by_slurm, status, words):
    setup = ImexSetup(None, denied, True, tuple(NODES), by_slurm)
    assert_result(judged("nvlink.imex_channel", {"given": {"imex_setup": setup}}, {}), status, words)


def test_a_domain_that_lists_no_node_is_not_said_to_be_down():
    assert list(node_faults(ImexDomain((), "UP"))) == []


def placed(*places, **fields):
    return [replace(tray(n, given={"tray": place}), **fields) for n, place in enumerate(places, 1)]


def test_trays_that_show_no_slot_are_counted_all_the_same():
    places = [Tray("uuid", 1), Tray("uuid", 1, slot=2, tray_index=1), Tray("uuid", 1)]
    result = judge_host("nvlink.rack", *placed(*places, expect={"nvlink.trays": 4}))
    assert_result(result, "fail", "found 3", "answered, from slots 2")


def test_a_rack_passes_if_no_number_of_trays_is_expected():
    host = tray(1, given={"profile": None})
    assert_result(judge_host("nvlink.rack", host), "pass")


@pytest.mark.parametrize(("shards", "status"), [(1, "fail"), (2, "skip")])
def test_trays_are_missing_only_once_all_shards_are_in(shards, status):
    hosts = [replace(tray(n), expect={"nvlink.trays": 3}, target={"shard": Shard(1, shards)}) for n in (1, 2)]
    assert_result(judge_host("nvlink.rack", *hosts), status)
