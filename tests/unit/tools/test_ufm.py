"""From UFM's event logs to ports to disable."""

import gzip
import json
from datetime import timedelta

import pytest

import seatrial
from seatrial.run.inspection import inspect_text
from tests.helpers import running
from tests.helpers.infiniband import fabric
from tests.helpers.memory import assert_peak_under
from tests.helpers.ufm_logs import START, at_port, event, long_log, on_link, routine
from tests.lab.ibsim import two_levels


@pytest.fixture
def triage(tmp_path):
    def read(*lines, wiring=None, **options):
        (tmp_path / "event.log").write_text("".join(lines))
        if wiring:
            (tmp_path / "topology").write_text(wiring.text())
        return seatrial.ufm_actions(tmp_path / "event.log", topology=wiring and tmp_path / "topology", **options)

    return read


def ports(report):
    return [(action.switch, action.port) for action in report.actions]


@pytest.mark.parametrize("code", [110, 112, 113, 115, 116, 702, 915, 916, 917, 918])
def test_each_code_leads_to_an_action_that_quotes_it(triage, code):
    [action] = triage(routine(0), at_port(5, code)).actions
    assert isinstance(action, seatrial.PortAction)
    assert (action.switch, action.port, action.cause) == ("leaf01", 5, at_port(5, code).strip())
    assert action.command.endswith("-G 0xfc6a1c0300000001 5 disable")


def test_events_of_both_ends_make_one_action_with_the_most_severe_cause(triage):
    [action] = triage(
        at_port(0, 110, "spine01", 1), at_port(9, 112), on_link(20), on_link(30, 328), on_link(40)
    ).actions
    assert (action.peer, action.cable_serial, "[110]" in action.cause) == ("spine01 port 1", "MT01", True)
    assert (action.first_seen, action.last_seen) == (START, START + timedelta(seconds=40))
    assert action.reason.startswith("link went down (2 events 329)")


@pytest.mark.parametrize(
    "line",
    [
        at_port(0, 702, words="Peer Port spine01:1 is considered by SM as unhealthy due to MANUAL."),
        at_port(0, 112, words="Link-Downed counter. Peer info: Computer: node01 HCA-1 / 1."),
        at_port(0, 110, words="Peer info: Computer: Mellanox Technologies Aggregation Node / 1."),
        on_link(0).replace("Switch:spine01:1", "Computer:node01 HCA-1"),
        on_link(0, 328),
    ],
)
def test_what_is_no_cables_fault_leads_to_none(triage, line):
    report = triage(line)
    assert (report.actions, report.gaps, report.events_read) == ([], [], 1)


def test_the_topology_tells_a_reboot_from_a_trunk_that_fell(triage):
    report = triage(at_port(0, 112, port=1), at_port(9, 112, port=5), wiring=two_levels())
    assert [(action.port, action.peer) for action in report.actions] == [(5, "spine01 port 1")]


def test_a_hosts_bad_link_is_disabled_at_the_switch(triage):
    line = event(0, 917, "[Hardware] IBPort [default(1) / Computer: node02 / mlx5_1]: Symbol BER Error", "CRITICAL")
    assert "give --topology" in triage(line).warnings[0]
    assert ports(triage(line, wiring=two_levels())) == [("leaf02", 2)]


@pytest.mark.parametrize(
    ("count", "apart", "pruned"), [(49, 0.001, 0), (50, 0.02, 50), (50, 0.021, 0), (400, 0.01, 400)]
)
def test_bursts_are_pruned(triage, count, apart, pruned):
    burst = [at_port(10 + number * apart, port=6) for number in range(count)]
    report = triage(at_port(0), *burst, at_port(60, port=7))
    assert [port for _, port in ports(report)] == ([5, 7] if pruned else [5, 6, 7])
    assert report.events_dropped.get("in bursts", 0) == pruned


def test_since_drops_older_events(triage):
    report = triage(at_port(59), at_port(60, port=6), since=START + timedelta(minutes=1))
    assert (ports(report), report.events_dropped) == ([("leaf01", 6)], {"too old": 1})


@pytest.mark.parametrize(
    ("later", "replaced", "is_reported"),
    [
        ([on_link(100, 328)], [], True),
        ([on_link(100, 328, serial="MT02")], [], False),
        ([on_link(100, 328, serial="MT02"), at_port(399, 112)], [], False),
        ([on_link(100, 328, serial="MT02"), at_port(401)], [], True),
        ([at_port(100, 1500, words="New cable S/N MT02 is detected", level="INFO")], [], False),
        ([], ["mt01"], False),
        ([], ["MT99"], True),
        ([at_port(4000)], ["MT01"], True),
        ([at_port(4000)], ["leaf01:5"], False),
        ([], ["spine01:1"], False),
        ([at_port(4000)], ["LEAF01:3/1@2026-03-02T09:30"], True),
        ([], ["leaf01:5@2026-03-02T09:30"], False),
    ],
)
def test_a_replaced_cables_events_are_dropped(triage, later, replaced, is_reported):
    assert bool(triage(at_port(0), on_link(50), *later, replaced=replaced).actions) == is_reported


def test_unknown_codes_are_counted_and_alarms_are_passed_on(triage):
    report = triage(routine(0, 4711), routine(5, 4711), routine(9, 907))
    assert report.unknown_codes == {4711: (2, routine(0, 4711).strip())}
    assert "a switch is down" in report.warnings[0] and not report.actions


@pytest.mark.parametrize(
    ("disabled", "warnings"),
    [
        ([("leaf01", 5), ("leaf01", 7)], []),
        ([("leaf01", 5), ("leaf01", 6), ("leaf01", 7)], ["take 3 of the 4 uplinks of leaf01"]),
        ([("leaf01", 2)], ["would cut off node02 mlx5_0."]),
        ([("leaf01", 2), ("leaf02", 2)], ["would cut off node02 from the fabric"]),
        ([("leaf03", port) for port in range(5, 9)], ["cut off node05 mlx5_0, node06", "4 of the 4 uplinks of leaf03"]),
    ],
)
def test_it_warns_of_what_the_actions_cut_off(triage, disabled, warnings):
    report = triage(*(at_port(9 * n, 110, *port) for n, port in enumerate(disabled)), wiring=two_levels())
    assert ports(report) == disabled
    assert all(words in warning for words, warning in zip(warnings, report.warnings, strict=True))


def test_a_listing_alone_gives_its_dead_and_narrow_links(tmp_path):
    wiring = two_levels()
    (tmp_path / "earlier").write_text(wiring.text())
    wiring.unplug("leaf01", 5)
    wiring.rates["leaf02", 7] = "1xHDR"
    (tmp_path / "now").write_text(wiring.text())
    report = seatrial.ufm_actions(topology="now", earlier="earlier")
    assert [(a.switch, a.port, a.peer) for a in report.actions] == [
        ("leaf01", 5, "spine01 port 1"),
        ("leaf02", 7, "spine02 port 3"),
    ]
    (tmp_path / "plan.csv").write_text("leaf01,5,spine01,1\n")
    assert ports(seatrial.ufm_actions(topology="now", cabling="plan.csv")) == ports(report)
    (tmp_path / "now").write_text(wiring.text()[:900])
    assert seatrial.ufm_actions(topology="now", earlier="earlier").gaps


def test_rotated_logs_are_read_in_the_order_of_their_times(tmp_path):
    (tmp_path / "event.log.2.gz").write_bytes(gzip.compress((on_link(0) + at_port(5, port=9)).encode()))
    (tmp_path / "event.log.10").write_text(on_link(-900))
    (tmp_path / "event.log").write_bytes(on_link(900, 328, serial="MT02").replace("\n", "\r\n").encode("utf-8-sig"))
    done = fabric("ufm", tmp_path, "-o", "actions.jsonl")
    [action] = map(json.loads, (tmp_path / "actions.jsonl").read_text().splitlines())
    assert (done.exit_code, action["action"], action["port"], action["version"]) == (1, "disable_port", 9, 1)
    assert [line for line in done.stderr.splitlines() if not line.startswith("# ")] == [action["command"]]
    assert "Read 4 events; dropped 2 of replaced cables" in done.stderr


def test_standard_input_is_a_log():
    done = running.seatrial("fabric", "ufm", "-", "--since", "2026-03-02", stdin=at_port(0))
    assert done.returncode == 1 and json.loads(done.stdout)["switch"] == "leaf01"


@pytest.mark.parametrize(
    ("content", "arguments", "code", "words"),
    [
        (routine(0).encode(), [], 0, "0 ports to disable"),
        (at_port(-9e8).encode(), ["--since", "7d"], 0, "1 too old"),
        (b"", [], 3, "no UFM event"),
        (routine(0).encode() + b"\0\xff\nrubbish\n", [], 3, "2 lines could not be read"),
        (gzip.compress(at_port(0).encode())[:-20], [], 2, "damaged"),
        (b"", ["--since", "yesterday"], 2, "write 2026-03-01"),
        (b"", ["--since", "2026-03-01T00:00+01:00"], 2, "no zone"),
        (b"", ["--cabling", "plan.csv"], 2, "give --topology or --url"),
        (b"", ["--replaced", "leaf01:x"], 2, "write SERIAL or SWITCH:PORT"),
    ],
)
def test_only_a_log_that_was_read_can_be_clean(tmp_path, content, arguments, code, words):
    (tmp_path / "log").write_bytes(content)
    done = fabric("ufm", "log", *arguments)
    assert (done.exit_code, done.stdout) == (code, "") and words in done.stderr, done.stderr


def test_memory_does_not_grow_with_the_log(tmp_path):
    (tmp_path / "log").write_text("".join(long_log(20_000, links=16)))
    assert len(seatrial.ufm_actions(tmp_path / "log").actions) == 16
    # The log is 3 MB. Reading it takes 75 kB, and refilling Python's free lists up to 120 kB more.
    assert_peak_under(500_000, lambda: seatrial.ufm_actions(tmp_path / "log"))


@pytest.mark.parametrize(
    ("text", "status"),
    [
        (at_port(0) + at_port(9), "warn"),
        (at_port(0) + at_port(9) + at_port(19), "fail"),
        (at_port(0, 917, level="CRITICAL"), "fail"),
        (routine(0, 4711), "pass"),
        (at_port(0, 4711), "warn"),
        (routine(0, 920), "warn"),
    ],
)
def test_pasted_events(text, status):
    assert inspect_text(text).status == status


@pytest.mark.parametrize(
    ("code", "remedy"), [(4711, "Look the event up"), (920, "Look the event up"), (331, "a reboot")]
)
def test_a_pasted_event_that_implicates_no_cable_has_its_own_remedy(code, remedy):
    [finding] = inspect_text(at_port(0, code)).results[0].findings
    assert remedy in finding.remedy


@pytest.mark.parametrize(
    ("line", "ending"),
    [(routine(0, 9999).replace("INFO", "WARNING"), "does not know"), (at_port(0, 9999), "at leaf01 port 5")],
    ids=["no place", "a port"],
)
def test_an_unknown_event_is_placed_only_as_exactly_as_its_line_allows(line, ending):
    (result,) = inspect_text(routine(0) + line).results
    assert result.findings[0].message.endswith(ending)
