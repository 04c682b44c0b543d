"""A site's own load obeys the rules of ours: a workload, a marked check's probe, or a test with `host`."""

import os
import re
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest

from seatrial import UsageError, workload
from tests.helpers import needs, running
from tests.lab import Lab, Machine
from tests.lab.parts.gpu_faults import card

RAN = "/tmp/ran"
LOCK = "/dev/shm/seatrial-load.lock"
#: Each load notes whether the host's lock was held while it ran.
OWN = f"""
import pytest
from seatrial import Evidence, probe, workload

def note(name):
    return f"flock -n {LOCK} true && echo unlocked >>{RAN}; echo {{name}} >>{RAN}; echo fine"

workload("declared", note("workload"), timeout=30, seconds=20)
probe("marked", note("probe"))
probe("shared", "echo read")

def test_workload(declared: Evidence | None):
    assert declared is None or declared.output() == "fine\\n"

@pytest.fixture
def through_pytest(marked):
    return marked.output()

@pytest.mark.host
@pytest.mark.stress
def test_probe(through_pytest, shared):
    assert through_pytest == "fine\\n"

@pytest.fixture(scope="module")
def server(host):
    host.check_output(note("fixture") + "; setsid sleep 601 >/dev/null 2>&1 &")

@pytest.mark.fabric
@pytest.mark.parametrize("attempt", [1, 2])
def test_live(host, server, attempt):
    assert host.run("pgrep -fx 'sleep 601'").succeeded
    assert host.check_output(note("host")) == "fine"

def test_reads(shared, host):
    assert shared.output() == host.run("echo read").stdout
"""
#: These never end, and leave their process group.
ENDLESS = """
import pytest
from seatrial import workload

ESCAPE = "setsid sh -c 'trap \\"\\" TERM; sleep 602' & sleep 603"
workload("limited", ESCAPE, timeout=1, root=True)
workload("absent", "hpl", timeout=5, tool="no-such-hpl")

def test_limited(limited): ...
def test_absent(absent): ...

@pytest.mark.stress
def test_live(host):
    host.run("setsid sleep 602 & sleep 603")
"""
FIO = """
from seatrial import workload

workload("fio", "fio --name=a --ioengine=null --size=1g --rate=1m --numjobs=2 --time_based --runtime=600", timeout=600)

def test_fio(fio): ...
"""
LOSES_ITS_LOCK = f"""
from seatrial import workload

workload("loses", "pkill -fx 'sleep 2147483' && flock {LOCK} true && sleep 1", timeout=600)
workload("later", "! flock -n {LOCK} true", timeout=600)

def test_lock(loses, later):
    assert (loses.returncode, later.returncode) == (0, 0)
"""
LOADS = ("own.workload", "own.probe", "own.live")
EVERY_LOAD = ("-m", "stress or fabric", "-k", "own.")
FRONTS = {"seatrial": (*running.SEATRIAL, "run"), "pytest": running.PYTEST, "xdist": (*running.PYTEST, "-n", "2")}


@pytest.fixture(scope="module")
def booted():
    machines = [Machine("idle", 1, "cpu"), Machine("busy", 2, "dgx-spark"), Machine("locked", 3, "cpu")]
    card(machines[1], 0).processes.append((4242, "python3"))
    machines[2].at_boot.append(f": >{LOCK}; flock {LOCK} sleep 6000 >/dev/null 2>&1 &")
    with Lab(machines) as lab:
        assert running.seatrial("init", lab.work).returncode == 0
        (lab.work / "seatrial.yaml").unlink()
        for name, text in {"own": OWN, "endless": ENDLESS, "disk": FIO}.items():
            (lab.work / f"test_{name}.py").write_text(text)
        yield lab


@pytest.fixture
def lab(booted):
    for host in booted.machines:
        booted.shell(host, f"rm -f {RAN}")
    return booted


def run(lab, front, *arguments, hosts=None):
    out = Path("out").absolute()
    done = running.run(*lab.controller, *FRONTS[front], *arguments, "--output", out, *lab.reach(hosts), cwd=lab.work)
    return running.Outcome(done, out / "records.ndjson")


def ran(lab):
    found = {host: set(lab.shell(host, f"cat {RAN}", check=False).stdout.split()) for host in lab.machines}
    return {host: names for host, names in found.items() if names}


def verdicts(outcome, host):
    return {check: r["detail"] or r["status"] for (name, check), r in outcome.results.items() if name == host}


@pytest.mark.parametrize("front", ["seatrial", "xdist"])
def test_load_runs_under_the_lock_on_idle_hosts_only_and_replays(lab, front):
    outcome = run(lab, front, *EVERY_LOAD)
    assert ran(lab) == {"idle": {"workload", "probe", "fixture", "host"}}, outcome.done.stdout + outcome.done.stderr
    assert {r["status"] for r in outcome.of_type("check_result") if r["host"] == "idle"} == {"pass"}
    assert verdicts(outcome, "busy") == dict.fromkeys(LOADS, "a job is using its GPUs")
    assert verdicts(outcome, "locked") == dict.fromkeys(LOADS, "another seatrial run is loading this host")
    running.wait_until(lambda: lab.processes("idle") == [])
    if front == "seatrial":
        again = Path("again").absolute()
        replay = running.seatrial("replay", outcome.folder, "-o", again, cwd=lab.work)
        replayed = running.Outcome(replay, again / "records.ndjson").verdicts
        assert replayed.pop(("idle", "own.live")) == ("skip", [], "unsupported")
        assert replayed.items() <= outcome.verdicts.items() and len(replayed) == 8


@pytest.mark.parametrize("front", ["seatrial", "pytest"])
def test_a_dry_run_shows_the_plan_and_starts_nothing(lab, front):
    done = run(lab, front, *EVERY_LOAD, "--dry-run", "--force", hosts="idle,busy").done
    assert ran(lab) == {}
    assert all(f"  {name} on " in done.stderr for name in ("declared", "marked", "own.live")), done.stderr
    assert " passed" not in done.stdout


@pytest.mark.parametrize(
    ("selection", "said"),
    [
        (("-m", "stress", "-k", "stress.gpu["), "No load is planned:\n  Left out, idle: no NVIDIA GPU"),
        (("-k", "own."), "No load test is selected"),
    ],
)
def test_a_dry_run_with_nothing_to_load_says_why(lab, selection, said):
    assert said in lab.seatrial("run", *selection, "--dry-run", hosts="idle").stderr


@pytest.mark.parametrize("front", ["seatrial", "pytest"])
def test_without_asking_for_load_only_the_read_only_check_runs_even_on_a_busy_host(lab, front):
    outcome = run(lab, front, "-m", "host", "-k", "own.", hosts="busy")
    assert (verdicts(outcome, "busy"), ran(lab)) == ({"own.reads": "pass"}, {})


def test_the_manuals_example_of_a_load_runs_fio(lab):
    needs.need_programs("fio")
    found = re.search(
        r"```python\n# (test_scratch\.py)\n(.*?)```", (needs.CHECKOUT / "docs/site-tests.md").read_text(), re.S
    )
    (lab.work / found[1]).write_text(found[2].replace("4g", "4m").replace("--runtime=60", "--runtime=200ms"))
    lab.shell("idle", "mkdir -m 777 /scratch")
    result = run(lab, "seatrial", "-m", "stress", "-k", "scratch.", hosts="idle").results["idle", "scratch.write"]
    assert result["status"] in ("pass", "fail") and result["metrics"]["write_gbyte_s"] > 0, result
    assert lab.shell("idle", "ls /scratch").stdout == ""


def test_force_loads_a_busy_host_but_not_a_locked_one(lab):
    run(lab, "seatrial", *EVERY_LOAD, "--force", hosts="busy,locked")
    assert ran(lab) == {"busy": {"workload", "probe", "fixture", "host"}}


def test_load_keeps_to_the_budget(lab):
    budget = ("--load-minutes", "0.1", "--history", Path("history").absolute())
    outcome = run(lab, "seatrial", *EVERY_LOAD, *budget, hosts="idle")
    assert ran(lab) == {}
    assert {result["reason"] for result in outcome.results.values()} == {"busy"}


def test_the_busy_guard_asks_again_before_each_load(lab):
    listing = "/usr/local/sbin/nvidia-smi"
    lab.shell(
        "busy",
        f"cp {listing} /tmp/real; sed -i '2i case $1 in --query-c*) [ -e {RAN} ] || exit 0; exit 9;; esac' {listing}",
    )
    try:
        outcome = run(lab, "seatrial", *EVERY_LOAD, hosts="busy")
    finally:
        lab.shell("busy", f"cp /tmp/real {listing}")
    assert ran(lab) == {"busy": {"workload"}}
    assert all("cannot tell whether" in outcome.said("busy", check) for check in LOADS[1:])


def test_a_lock_that_is_lost_during_one_load_is_taken_again_for_the_next(lab):
    (lab.work / "test_lost.py").write_text(LOSES_ITS_LOCK)
    outcome = run(lab, "seatrial", "-m", "stress", "-k", "lost.", hosts="idle")
    assert verdicts(outcome, "idle") == {"lost.lock": "pass"}


def test_a_time_limit_or_a_missing_tool_is_unknown_and_leaves_nothing(lab):
    outcome = run(lab, "seatrial", "-m", "stress", "-k", "endless.limited or endless.absent", "--sudo", hosts="idle")
    assert "limited timed out after 1 s" in outcome.said("idle", "endless.limited")
    assert "no-such-hpl is not installed" in outcome.said("idle", "endless.absent")
    assert "Left out, idle (endless.absent): no-such-hpl is not installed" in outcome.done.stderr
    running.wait_until(lambda: lab.processes("idle") == [])


@contextmanager
def under_load(lab, front, check, process):
    out = Path("out").absolute()
    with lab.start("-m", "stress", "-k", check, "--output", out, hosts="idle", program=FRONTS[front]) as controller:
        try:
            running.wait_until(
                lambda: sum(line.startswith(process) for line in lab.processes("idle")) >= 2, running.START_SECONDS
            )
            yield controller
        finally:
            if controller.poll() is None:
                os.killpg(controller.pid, signal.SIGKILL)


@pytest.mark.parametrize(
    ("front", "check", "process", "ending"),
    [
        ("seatrial", "endless.live", "sleep 60", signal.SIGKILL),
        ("pytest", "endless.live", "sleep 60", signal.SIGTERM),
        ("seatrial", "disk.fio", "fio", signal.SIGKILL),
    ],
)
def test_a_controller_that_is_stopped_leaves_no_process(lab, front, check, process, ending):
    needs.need_programs("fio")
    with under_load(lab, front, check, process) as controller:
        controller.send_signal(ending)
        running.wait_until(lambda: lab.processes("idle") == [])
        controller.wait()
    if ending != signal.SIGKILL:
        assert running.valid_records("out/records.ndjson")[-1]["complete"] is False


def test_a_run_that_collected_a_marked_probe_with_the_others_still_replays(lab):
    """As release 0.1 stored it: in the host's evidence, with no load log."""
    marked = lab.work / "test_old.py"
    marked.write_text("from seatrial import probe\nprobe('hpl', 'echo 7')\ndef test_hpl(hpl): assert hpl.stdout < '5'")
    outcome = run(lab, "seatrial", "-k", "old.hpl", hosts="idle")
    marked.write_text(marked.read_text() + "\nimport pytest\npytestmark = pytest.mark.stress")
    again = Path("again").absolute()
    replay = running.Outcome(
        running.seatrial("replay", outcome.folder, "-o", again, cwd=lab.work), again / "records.ndjson"
    )
    assert verdicts(replay, "idle") == {"old.hpl": "fail"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"name": "a b"}, "argument's name"),
        ({"command": ["fio"]}, "must be a string"),
        ({"timeout": 0}, "timeout must be a positive number"),
        ({"timeout": "60"}, "timeout must be a positive number"),
        ({"seconds": 61}, "would stop it at 60 s"),
    ],
)
def test_a_bad_declaration_says_what_is_wrong(arguments, message):
    with pytest.raises(UsageError, match=message):
        workload(**{"name": "fio", "command": "fio", "timeout": 60, **arguments})
