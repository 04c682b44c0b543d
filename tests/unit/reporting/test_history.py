"""What changed from night to night, on made-up records."""

import json
import sqlite3
from pathlib import Path

import pytest

from seatrial.core.errors import UsageError
from seatrial.core.model import Measurement
from seatrial.core.structs import replace
from seatrial.reporting.gate import Gate
from seatrial.reporting.history import open_history, trends
from seatrial.reporting.results import Results
from tests.helpers.made_up import part, result, seatrial, write_run

PASSES, FAILS, WARNS = (result("a", "gpu.ecc", status) for status in ("pass", "fail", "warn"))
UNKNOWN = result("a", "gpu.ecc", "unknown", "nvidia-smi timed out")
LOST = result("a", "gpu.ecc", "unknown", "cannot be reached", blocked_by="connection")


def skipped(reason, host="a", detail="why"):
    return result(host, "gpu.ecc", "skip", reason=reason, detail=detail)


class Nights:
    def __init__(self, history):
        self.history, self.day = history, 0

    def __call__(self, *results, records=(), **more):
        """The changes of one more night."""
        self.day += 1
        if LOST in results:
            records = [("host_error", {"host": "a", "error": "cannot be reached"})]
        self.results = Results(write_run(Path(f"day{self.day}"), results, day=self.day, records=records, **more))
        self.changes = self.history.add(self.results)
        return self.changes.items

    def kinds(self, *results, **more):
        return sorted(change.kind for change in self(*results, **more))

    def exit_code(self, **gate):
        return Gate(**gate).decide(self.results, self.changes)[0]


@pytest.fixture
def night():
    with open_history(None) as history:
        yield Nights(history)


@pytest.mark.parametrize(
    ("nights", "last"),
    [
        ([PASSES, PASSES], []),
        ([PASSES, FAILS], ["new"]),
        ([FAILS, FAILS], ["still_broken"]),
        ([FAILS, PASSES], ["fixed"]),
        ([FAILS, PASSES, PASSES], []),
        ([FAILS, PASSES, FAILS], ["new"]),
        ([WARNS, FAILS], ["new"]),
        ([FAILS, WARNS], ["still_broken"]),
        ([FAILS, UNKNOWN], ["new", "not_retested"]),
        ([FAILS, LOST], ["new", "not_retested"]),
        ([FAILS, LOST, LOST], ["not_retested", "still_broken"]),
        ([FAILS, LOST, FAILS], ["fixed", "still_broken"]),
        ([FAILS, UNKNOWN, FAILS], ["still_broken"]),
        ([FAILS, skipped("busy")], ["not_retested"]),
        ([FAILS, skipped("waived")], ["not_retested"]),
        ([FAILS, skipped("not_applicable")], ["not_retested"]),
        ([FAILS, skipped("busy"), PASSES], ["fixed"]),
        ([FAILS, result("a", "net.mtu")], ["not_retested"]),
        ([FAILS, result("b", "gpu.ecc")], ["not_retested"]),
        ([FAILS, result("b", "gpu.ecc"), result("b", "gpu.ecc")], []),
        ([FAILS, result("a", "gpu.ecc", "fail", component="GPU 1")], ["new", "not_retested"]),
        ([FAILS, result("a", "gpu.ecc", "fail", "now it is 5 errors")], ["still_broken"]),
        ([result("a", "gpu.ecc", "fail", serial=serial) for serial in ("S1", "S2")], ["new"]),
        ([result("a", "gpu.ecc", "fail", serial=serial) for serial in ("S1", None, "S1")], ["still_broken"]),
        ([result(host, "ib.links", "fail", about="fabric") for host in "ab"], ["still_broken"]),
    ],
)
def test_only_a_later_pass_means_fixed(night, nights, last):
    assert [night.kinds(verdict) for verdict in nights][-1] == last


def test_a_blocked_check_is_told_only_where_its_cause_is_not(night):
    blocked = result("a", "gpu.ecc", "unknown", blocked_by="gpu.driver")
    assert [change.check for change in night(result("a", "gpu.driver", "fail"), blocked)] == ["gpu.driver"]
    assert [change.check for change in night(blocked) if change.kind == "new"] == ["gpu.ecc"]


def gpus(*serials, firmware="1.0"):
    return [part("gpu", f"GPU {n}", serial, firmware, f"0000:0{n}:00.0") for n, serial in enumerate(serials)]


def test_a_gpu_is_followed_from_host_to_host(night):
    def errors(host, gpu, count):
        counter = Measurement("corrected_errors", count, gpu, serial="S2", counter=True)
        return result(host, "gpu.ecc", "fail", component=gpu, serial="S2", figures=[counter])

    night(errors("a", "GPU 1", 4), result("b", "gpu.ecc"), parts={"a": gpus("S1", "S2"), "b": gpus("S3", "S4")})
    changes = night(PASSES, errors("b", "GPU 0", 9), parts={"a": gpus("S1", "S3"), "b": gpus("S2", "S4")})
    assert {(change.kind, change.host, change.text) for change in changes} == {
        ("new", "b", "GPU 0: it is broken (serial S2 failed this check in a too)"),
        ("fixed", "a", "GPU 1: it is broken (broken since 2026-03-01 02:00)"),
        ("counter", "b", "GPU 0: corrected_errors 4 -> 9"),
        ("swapped", "a", "GPU 1: serial S2 -> S3 (it was GPU 0 of b)"),
        ("swapped", "b", "GPU 0: serial S3 -> S2 (it was GPU 1 of a)"),
    }
    night(PASSES, errors("b", "GPU 0", 9), parts={"a": gpus("S1", "S3"), "b": gpus("S2", "S4")})
    story = trends.of_serial(night.history.database, "S2")
    assert [(row["host"], row["first_seen"][8:10], row["last_seen"][8:10]) for row in story["places"]] == [
        ("b", "02", "03"),
        ("a", "01", "01"),
    ]
    assert [row["readings"] for row in story["trends"]] == [[4, 9, 9]]


def test_a_fault_that_names_only_an_address_is_put_down_to_the_serial_there(night):
    night(
        result("a", "kernel.xid", "fail", component="GPU 0000:01:00.0", part_id="0000:01:00.0"),
        parts={"a": gpus("S1", "S2")},
    )
    assert [row["check"] for row in trends.of_serial(night.history.database, "S2")["faults"]] == ["kernel.xid"]


def test_a_part_that_cannot_be_seen_was_not_swapped(night):
    night(PASSES, parts={"a": gpus("S1", "S2")})
    assert night(PASSES, parts={"a": gpus(None, None, firmware=None)}) == []
    assert night(PASSES, parts={"a": [{**gpus("S1", "S2")[1], "component": "GPU 0"}]}) == []
    assert [change.message for change in night(PASSES, parts={"a": gpus("S9", "S2")})] == ["serial S1 -> S9"]


def test_an_update_is_told_once(night):
    night(PASSES, parts={"a": gpus("S1", "S2")}, versions={"a": {"driver": "570", "vbios": "1.0"}})
    changes = night(
        PASSES, parts={"a": gpus("S1", "S2", firmware="2")}, versions={"a": {"driver": "580", "vbios": "2"}}
    )
    assert [change.text for change in changes] == ["driver 570 -> 580", "vbios 1.0 -> 2"]
    changes = night(PASSES, parts={"a": gpus("S1", "S2", firmware="3")}, versions={"a": {"driver": None}})
    assert [change.text for change in changes] == ["gpu firmware 2 -> 3"]


@pytest.mark.parametrize(
    ("counts", "told"),
    [([7], []), ([7, 7], []), ([7, 8], ["7 -> 8"]), ([0, 3], ["0 -> 3"]), ([7, 2], []), ([7, 0, 2], ["0 -> 2"])],
)
def test_counters_matter_by_their_growth(night, counts, told):
    for count in counts:
        changes = night(result("a", "x.y", figures=[Measurement("errors", count, "p", counter=True)] if count else []))
    assert [change.message.removeprefix("errors ") for change in changes] == told


def test_a_new_part_brings_its_own_counts(night):
    night(PASSES, parts={"a": gpus("S1")})
    used = result("a", "gpu.ecc", figures=[Measurement("errors", 5, "GPU 0", serial="S2", counter=True)])
    assert night.kinds(used, parts={"a": gpus("S2")}) == ["swapped"]


@pytest.mark.parametrize(
    ("speeds", "told"),
    [
        ([400, 380], []),
        ([400, 379], ["400 -> 379, down 5%"]),
        ([400, 388, 376], ["400 -> 376, down 6%"]),
        ([400, 370, 400], []),
        ([400, 300], []),
        ([410, 390, 400, 400, 400, 400, 361], []),
        ([409, 391, 400, 400, 400, 400, 361], ["400 -> 361, down 10%"]),
    ],
)
def test_bandwidth_drifts_while_still_above_its_floor(night, speeds, told):
    for day, speed in enumerate(speeds):
        changes = night(result("a", "fabric.bw", figures=[Measurement("gbit_s", speed, "p", f"peer{day}", floor=360)]))
    assert [change.message.removeprefix("gbit_s ") for change in changes] == told


def test_a_slow_partner_is_no_drift(night):
    for speeds in ([400], [400, 300, 365]):
        changes = night(
            result("a", "fabric.bw", figures=[Measurement("gbit_s", s, "p", "b", floor=360) for s in speeds])
        )
    assert changes == []


def test_a_run_can_fail_on_new_faults_only(night):
    codes = []
    for verdict in (FAILS, FAILS, UNKNOWN, UNKNOWN, WARNS):
        night(verdict, result("b", "gpu.ecc"))
        codes.append((night.exit_code(), night.exit_code(new_only=True)))
    assert codes == [(1, 1), (1, 0), (3, 3), (3, 0), (0, 0)]
    for more in ({"complete": False}, {}):
        night(LOST if not more else PASSES, **more)
        assert night.exit_code(new_only=True) == 3
    night(LOST)
    assert night.exit_code(new_only=True) == 3, "nothing was judged"


def test_drained_hosts_do_not_set_the_exit_code(night):
    drained = [("host_scheduler", {"host": "a", "state": "drained", "reason": "RMA 17", "drained": True})]
    night(FAILS, result("b", "gpu.ecc"), records=drained)
    assert night.exit_code() == night.exit_code(new_only=True) == 0
    assert "a  drained: RMA 17" in seatrial("report", "day1").stdout
    night(PASSES, result("b", "gpu.ecc"), result("a", "ib.links", "fail", about="fabric"), records=drained)
    assert night.exit_code() == 1


def test_drained_hosts_count_where_they_are_what_was_asked_about(night):
    drained = [("host_scheduler", {"host": "a", "state": "drained", "reason": None, "drained": True})]
    night(FAILS, result("b", "gpu.ecc"), records=drained, acceptance=True)
    assert night.exit_code() == 1
    for verdict, code in ((FAILS, 1), (PASSES, 0)):
        night(verdict, records=drained)
        assert night.exit_code() == code


def test_a_run_can_fail_on_too_little_coverage(night):
    owed = [result(host, "gpu.ecc") for host in "abc"] + [result("a", "stress.gpu", "skip", reason="busy")]
    night(*owed, skipped("not_applicable", "e"), skipped("waived", "f"), replace(skipped("busy", "g"), optional=True))
    assert [night.exit_code(min_coverage_percent=least) for least in (75, 75.1)] == [0, 1]


def test_a_run_enters_once_and_in_order(night):
    first = night(FAILS)
    night(PASSES)
    assert night.history.add(Results(Path("day1"))).items == first
    with pytest.raises(UsageError, match="before the last run"):
        night.history.add(Results(write_run(Path("late"), [FAILS], day=1, run_id="late")))
    assert len(trends.of_fleet(night.history.database)["runs"]) == 2


def test_the_history_command_takes_a_folder_of_runs_in_any_order():
    for name, day, verdict in (("z", 1, FAILS), ("y", 2, PASSES), ("x", 3, FAILS)):
        write_run(Path("runs", name), [verdict], day=day)
    assert seatrial("history", "runs").exit_code == 0
    shown = json.loads(seatrial("history", "runs", "--json").stdout)
    assert [(run["new"], run["fixed"], run["CRITICAL"]) for run in shown["runs"]] == [(1, 0, 1), (0, 1, 0), (1, 0, 1)]
    assert shown["recurring_faults"] == [{"times": 2, "host": "a", "check": "gpu.ecc"}]
    assert "2026-03-02 02:00  OK" in seatrial("history", "--host", "a").stdout
    assert "no host 'b'" in seatrial("history", "--host", "b").stderr
    assert "Fixed: 1" in seatrial("report", "runs/y", "--history", "seatrial-runs/history.sqlite").stdout
    assert [seatrial("diff", *pair).exit_code for pair in (("runs/z", "runs/x"), ("runs/y", "runs/x"))] == [0, 1]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        ("PRAGMA user_version = 2", "format version 2 needs a newer seatrial"),
        ("PRAGMA application_id = 7", "not a seatrial history"),
        (None, "file is not a database"),
    ],
)
def test_a_file_that_is_no_history_of_ours_is_refused_and_left_alone(spoil, cause):
    path = Path("h.sqlite")
    seatrial("history", "--history", path, write_run(Path("run"), [FAILS]))
    if spoil:
        sqlite3.connect(path).execute(spoil).connection.close()
    else:
        path.write_text("notes, and no database\n" * 20)
    before, done = path.read_bytes(), seatrial("history", "--history", path, "run")
    assert (done.exit_code, path.read_bytes()) == (2, before)
    assert cause in done.stderr


def tray_gpus(*numbers):
    """The GPUs at these places, as nvidia-smi numbers them. The two on a board have one serial."""
    addresses = [(f"0000:0{place}:00.0", f"S{place // 2}") for place in numbers]
    return {"a": [part("gpu", f"GPU {n} ({id})", serial, id=id) for n, (id, serial) in enumerate(addresses)]}


@pytest.mark.parametrize("left", [(0, 1, 2, 3), (0, 1), (2, 3), (0, 2, 3)])
def test_gpus_that_share_a_serial_count_as_two(night, left):
    night(PASSES, parts=tray_gpus(0, 1, 2, 3))
    assert night.kinds(PASSES, parts=tray_gpus(*left)) == []
    assert night.history.earlier_hardware()["a"].gpus == 4


def test_a_fault_of_one_rack_is_not_ended_by_another_racks_pass(night):
    def tray(host, chassis):
        place = {"domain": chassis, "clique": 1, "chassis": chassis, "slot": 1, "tray_index": 0}
        return "host_rack", {"host": host, **place, "imex_running": True, "imex_channel": None}

    trays = [tray("a", "1"), tray("b", "2")]
    night(result("a", "nvlink.rack", "fail", component="rack 1", about="rack"), records=trays[:1])
    assert night.kinds(result("b", "nvlink.rack", about="rack"), records=trays[1:]) == ["not_retested"]
    (fixed,) = night(result("a", "nvlink.rack", about="rack"), records=trays[:1])
    assert (fixed.kind, fixed.host) == ("fixed", "rack 1")
