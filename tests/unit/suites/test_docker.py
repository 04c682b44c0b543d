"""The Docker checks: each dockerd version's errors, in each journalctl format, on a host and in saved output."""

import json
import re

import pytest

from seatrial.core.model import Evidence
from seatrial.parsers import docker_log
from seatrial.run.inspection import inspect_text
from tests.helpers.hosts import Host, judge_host
from tests.helpers.needs import GOLDEN, samples


def golden(name):
    return (GOLDEN / "docker-log" / f"{name}.txt").read_text()


def entry(message, level="info"):
    return f'time="2026-03-02T08:15:04.120398551Z" level={level} msg="{message}"\n'


STARTING = "Starting docker.service - Docker Application Container Engine...\n" + entry("Starting up")
UP_TO_27 = STARTING + entry("Daemon has completed initialization")
FROM_28 = STARTING + entry("Initializing buildkit")
EXITED = "docker.service: Main process exited, code=exited, status=1/FAILURE\n"
KILLED = (
    "docker.service: Main process exited, code=killed, status=9/KILL\ndocker.service: Failed with result 'signal'.\n"
)
READY = entry("API listen on /run/docker.sock")
CORRUPT = "failed to open database file /raid/docker/buildkit/cache.db: invalid database\n"
FREE_PAGES = """panic: freepages: failed to get all reachable pages (page 3: multiple references)

goroutine 212 [running]:
go.etcd.io/bbolt.(*DB).freepages.func2()
\tgo.etcd.io/bbolt/db.go:1202 +0x8d
created by go.etcd.io/bbolt.(*DB).freepages in goroutine 1
"""
LOOP = golden("real-20.10-restart-loop")


def live(state, journal, restarts=0, result="success", active_seconds=86400):
    """The results of docker.daemon and docker.buildkit. Runs stored by the first release have no `restarts`."""
    active, sub = state.split()
    units = f"Id=docker.service\nLoadState=loaded\nActiveState={active}\nSubState={sub}\nUnitFileState=enabled\n"
    if restarts is not None:
        since = (100_000 - active_seconds) * 10**6
        units += f"Result={result}\nNRestarts={restarts}\nActiveEnterTimestampMonotonic={since}\n\nUptime=100000\n"
    info = "version=26.1.5\nruntimes=runc\n" if active == "active" else ""
    probes = {"docker_units": units, "docker_journal": journal, "docker_info": info}
    checks = ["docker.daemon", "docker.buildkit"]
    return [judge_host(check, Host(probes), checks=checks) for check in checks]


def summary(results):
    return " ".join("blocked" if result.blocked_by else result.status for result in results)


@pytest.mark.parametrize(
    "error",
    [
        UP_TO_27 + CORRUPT,
        UP_TO_27 + CORRUPT.replace("invalid database", "checksum error"),
        UP_TO_27 + "invalid database\n",
        UP_TO_27 + "version mismatch\n",
        UP_TO_27 + "file size too small 4096\n",
        UP_TO_27 + FREE_PAGES,
        FROM_28 + FREE_PAGES,
        FROM_28 + "error initializing buildkit: error creating buildkit instance: " + CORRUPT,
        golden("real-26.1-cache-truncated"),
    ],
    ids=lambda text: text.splitlines()[-1][-40:],
)
def test_each_sign_of_a_corrupt_buildkit_database_names_the_fix(error):
    daemon, buildkit = live("failed failed", error + EXITED)
    assert (summary([daemon, buildkit]), buildkit.findings[0].fix) == ("blocked fail", "docker-buildkit")
    assert docker_log.parse(error).corrupt_database == "buildkit"


@pytest.mark.parametrize(
    ("journal", "words"),
    [
        (UP_TO_27 + CORRUPT.replace("invalid database", "no space left on device") + EXITED, "Free space"),
        (UP_TO_27 + CORRUPT.replace("invalid database", "input/output error") + EXITED, "input/output error"),
        (STARTING + "unknown flag: --graph\nSee 'dockerd --help'.\n" + EXITED, "is down: unknown flag: --graph"),
        (UP_TO_27 + CORRUPT + EXITED + STARTING + "no hosts configured\n" + EXITED, "is down: no hosts configured"),
        (STARTING + entry("Error starting cluster component", "fatal") + EXITED, "is down: Error starting cluster"),
        (golden("real-26.1-volumes-header"), "volumes/metadata.db aside"),
        (golden("real-26.1-network-pages"), "local-kv.db aside"),
    ],
    ids=lambda value: value[-30:],
)
def test_another_cause_is_quoted_and_not_blamed_on_buildkit(journal, words):
    daemon, buildkit = live("failed failed", journal)
    assert (summary([daemon, buildkit]), words in repr(daemon)) == ("fail pass", True), daemon


@pytest.mark.parametrize(
    "journal",
    [
        "",
        EXITED,
        UP_TO_27 + CORRUPT + EXITED + STARTING + KILLED,
        STARTING + "some library's warning\n" + entry("Loading containers: start.") + KILLED,
        STARTING + FREE_PAGES + EXITED,
        UP_TO_27 + "panic: invalid freelist page: 0\n",
        UP_TO_27 + CORRUPT[:66] + ">\n" + EXITED,
        "".join(golden("real-26.1-cache-truncated").splitlines(keepends=True)[-400:]),
        Evidence("", "Failed to open journal", 1),
    ],
    ids=range(9),
)
def test_buildkit_does_not_pass_when_the_cause_is_not_shown(journal):
    assert summary(live("failed failed", journal)) == "fail blocked"


@pytest.mark.parametrize(
    ("state", "journal", "more", "expected"),
    [
        ("activating start", LOOP, {"restarts": 6}, "blocked fail"),
        ("activating start", LOOP, {"restarts": 1}, "blocked fail"),
        ("activating start", LOOP, {"restarts": None}, "blocked fail"),
        ("activating auto-restart-queued", LOOP, {}, "blocked fail"),
        ("deactivating final-sigterm", "", {"result": "exit-code"}, "fail blocked"),
        ("inactive dead", LOOP, {}, "blocked fail"),
        ("activating start", "", {"restarts": 6}, "fail blocked"),
        ("activating start", LOOP, {"restarts": 0}, "unknown blocked"),
        ("activating start", UP_TO_27, {}, "unknown blocked"),
        ("inactive dead", golden("stopped"), {}, "warn pass"),
        ("inactive dead", READY + FREE_PAGES + golden("stopped").split("\n", 3)[3], {}, "warn pass"),
        ("active running", "", {"restarts": 6, "active_seconds": 20}, "warn pass"),
        ("active running", "", {"restarts": 6}, "pass pass"),
        ("active running", "", {"restarts": 1, "active_seconds": 20}, "pass pass"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_restart_loop_is_caught_in_each_of_its_states(state, journal, more, expected):
    assert summary(live(state, journal, **more)) == expected


def test_a_restart_loop_fails_for_a_user_who_cannot_read_the_journal():
    hidden = Evidence("", "Hint: You are currently not seeing messages from other users and the system.")
    daemon, buildkit = live("activating start", hidden, restarts=6)
    assert "down after 6 automatic restarts" in daemon.findings[0].message
    assert buildkit.reason == "needs_sudo"


def labelled(template, daemon="dockerd", manager="systemd"):
    def reformat(text):
        lines = [(manager if re.match(r"docker\.s|St|Failed", line) else daemon, line) for line in text.splitlines()]
        return "".join(template(program, line) + "\n" for program, line in lines)

    return reformat


def short(program, line):
    return f"Mar 02 08:15:04 spark1 {program}[7]: {line}"


FORMATS = {
    "cat": str,
    "short": labelled(short),
    "reverse": lambda text: "\n".join(labelled(short)(text).splitlines()[::-1]),
    "with-unit": labelled(short, "docker.service", "init.scope"),
    "snap": labelled(short, "docker.dockerd"),
    "wrapper script": labelled(short, "sh"),
    "short-monotonic": labelled(lambda program, line: f"[  612.000001] spark1 {program}[7]: {line}"),
    "syslog": labelled(lambda program, line: f"Mar  2 08:15:04 spark1 {program}: {line}"),
    "explained": labelled(lambda program, line: short(program, line) + "\n░░ Subject: Unit failed"),
    "json": labelled(lambda program, line: json.dumps({"MESSAGE": line, "SYSLOG_IDENTIFIER": program})),
    "verbose": labelled(lambda program, line: f"    _COMM={program}\n    MESSAGE={line}"),
    "dockerd's JSON": lambda text: re.sub(r'time=(\S+) level=(\w+) msg=(".*").*', r'{"level":"\2","msg":\3}', text),
    "on a terminal": lambda text: re.sub(r'time="(\S+)" level=\w+ msg="(.*)"', r"INFO[\1] \2", text),
}


@pytest.mark.parametrize("reformat", FORMATS.values(), ids=list(FORMATS))
def test_the_log_format_changes_nothing(reformat):
    broken = inspect_text(reformat(golden("real-26.1-history-header")))
    assert (broken.status, broken.data.corrupt_database) == ("fail", "buildkit")
    assert inspect_text(reformat(golden("real-26.1-bad-tls") + golden("real-26.1-started"))).status == "pass"


@pytest.mark.parametrize(
    ("text", "status"),
    [
        (CORRUPT, "fail"),
        (UP_TO_27 + EXITED + CORRUPT, "fail"),
        ("NRestarts=6\nId=docker.service\nActiveState=activating\nSubState=start\n", "fail"),
        (UP_TO_27, "unknown"),
        (READY + FREE_PAGES, "fail"),
        (READY + FREE_PAGES + entry("ignoring event"), "pass"),
        (FROM_28 + entry("Completed buildkit initialization") + entry("Daemon has completed initialization"), "pass"),
        (UP_TO_27 + entry(f"{CORRUPT.strip()}, resetting to empty", "error") + READY, "pass"),
        (UP_TO_27 + CORRUPT + EXITED + UP_TO_27 + READY, "pass"),
        (labelled(short)(UP_TO_27 + READY) + short("myapp", "panic: invalid freelist page: 0"), "pass"),
    ],
    ids=range(10),
)
def test_pasted_text(text, status):
    inspection = inspect_text(text)
    assert (inspection.kind, inspection.status) == ("docker-log", status)


def test_the_words_around_a_paste_are_not_taken_for_the_error():
    assert docker_log.parse(f"Docker will not start:\n{EXITED}Any ideas?\n").fatal is None


def test_third_party_recordings_of_a_corrupt_database():
    recordings = sorted(samples("recordings").glob("dockerd-*corrupt*"))
    assert {inspect_text(path.read_text()).data.corrupt_database for path in recordings} == {"buildkit"}
    assert {summary(live("activating start", path.read_text(), restarts=6)) for path in recordings} == {"blocked fail"}


def test_restarts_are_no_loop_if_the_time_of_the_last_is_not_shown():
    units = "Id=docker.service\nLoadState=loaded\nActiveState=active\nSubState=running\nNRestarts=6\n"
    probes = {"docker_units": units, "docker_journal": "", "docker_info": "version=26.1.5\nruntimes=runc\n"}
    assert judge_host("docker.daemon", Host(probes)).status == "pass"
