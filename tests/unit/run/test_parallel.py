"""Judging on several cores gives what one core gives, parses nothing twice, and leaves no worker behind."""

import json
import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from tests.helpers import running

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="workers are forked only on Linux")

#: A process of its own has no thread, which would rule workers out.
SET_UP = """
import os, sys
from seatrial.core import parallel
os.sched_getaffinity = lambda pid: range(int(sys.argv[1]))
parallel.ITEMS_PER_WORKER = 1
"""
DEMO = """
from pathlib import Path
from seatrial.checks import view
from seatrial.cli import main
from seatrial.run import outputs
view._VIEW_CACHE_SIZE, outputs._BATCH_BYTES = 8, 50_000
work_out = view.HostView._fixture
def logged(self, source):
    with open("parsed", "a") as log:
        print(os.getpid(), self.target.name, source.name, file=log)
    return work_out(self, source)
view.HostView._fixture = logged
main(["demo"])
"""
TIMES = re.compile(r'("_ts"|"created"|"duration(_seconds)?"):[^,]+|time="[\d.]+"')


def python(code, cores, folder="."):
    Path(folder).mkdir(exist_ok=True)
    done = running.run(sys.executable, "-c", SET_UP + code, cores, cwd=folder)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_the_records_and_reports_are_the_same_and_each_fixture_is_worked_out_once():
    for cores in (1, 3):
        python(DEMO, cores, f"on{cores}")
    for name in ("records.ndjson", "junit.xml", "report.json"):
        alone, spread = (TIMES.sub("", Path(f"on{n}/seatrial-demo", name).read_text()) for n in (1, 3))
        assert alone.splitlines() == spread.splitlines()
    assert len(json.loads(Path("on3/seatrial-demo/report.json").read_text())["tests"]) > 800
    calls = [line.split() for line in Path("on3/parsed").read_text().splitlines()]
    assert len({pid for pid, _, _ in calls}) > 2
    assert set(Counter(host for _, host, fixture in calls if fixture == "gpu_report").values()) == {1}


def test_the_work_of_a_worker_that_is_killed_is_done_again():
    code = """
parent = os.getpid()
def double(number):
    if number == 7 and os.getpid() != parent:
        os.kill(os.getpid(), 9)
    return 2 * number
print(list(parallel.parallel_map(double, range(20))))
"""
    assert json.loads(python(code, 2)) == list(range(0, 40, 2))


@pytest.mark.parametrize(
    "trouble",
    [
        "forks = [os.fork]; os.fork = lambda: forks.pop()() if forks else os.close(-1)",
        "wrap = lambda number: (number, lambda: None)",
        "wrap = lambda number: (number, Unreadable(1, 2))",
    ],
    ids=["the second fork is refused", "a result cannot be pickled", "a result cannot be read back"],
)
def test_what_workers_cannot_do_is_done_by_the_controller(trouble):
    code = f"""
import multiprocessing
from seatrial.checks.parsed import ParsedEvidence, pack
class Unreadable(Exception):
    def __init__(self, one, other): super().__init__(one)
wrap = lambda number: (number, None)
{trouble}
assert [number for number, _ in parallel.parallel_map(wrap, range(20))] == list(range(20))
assert multiprocessing.active_children() == []
parsed = ParsedEvidence(None)
parsed.put("host", pack({{"value": wrap(1)}}))
assert parsed.get("host") in ({{}}, {{"value": (1, None)}})
"""
    python(code, 2)


@pytest.mark.parametrize(
    ("cores", "trouble", "where"),
    [
        (2, "", "worker"),
        (1, "", "controller"),
        (2, "in_worker = lambda: os.kill(os.getpid(), 9)", "controller"),
        (2, "in_worker = lambda: 1 / 0", "controller"),
        (2, "os.fork = lambda: os.close(-1)", "controller"),
        (2, "multiprocessing.current_process().daemon = True", "controller"),
    ],
    ids=["all is well", "one core", "the worker is killed", "the worker fails", "the fork is refused", "in a pool"],
)
def test_background_work_is_done_once_by_the_end_of_the_block(cores, trouble, where):
    code = f"""
import multiprocessing
parent, in_worker = os.getpid(), lambda: None
{trouble}
def work():
    if os.getpid() != parent:
        in_worker()
    os.write(1, b"controller " if os.getpid() == parent else b"worker ")
with parallel.in_background(work, 20):
    pass
print(multiprocessing.active_children())
"""
    assert python(code, cores) == f"{where} []\n"


def test_an_error_in_the_block_is_raised_and_ends_the_background_work():
    code = """
import multiprocessing, time
try:
    with parallel.in_background(lambda: time.sleep(600), 20):
        raise OSError("disk full")
except OSError as error:
    print(error, multiprocessing.active_children())
"""
    assert python(code, 2) == "disk full []\n"


def test_ctrl_c_does_not_wait_for_a_worker_that_is_stuck():
    code = """
import multiprocessing, signal, time
signal.signal(signal.SIGINT, signal.default_int_handler)
def hang(number):
    if number == 1:
        os.kill(os.getppid(), signal.SIGINT)
        time.sleep(600)
try:
    list(parallel.parallel_map(hang, range(3)))
except KeyboardInterrupt:
    print(multiprocessing.active_children())
"""
    assert python(code, 2) == "[]\n"


def test_workers_end_when_the_controller_is_killed():
    code = """
import time
def hang(number):
    if number:
        os.write(1, b"%d\\n" % os.getpid())
        time.sleep(600)
list(parallel.parallel_map(hang, range(3)))
"""
    command = [sys.executable, "-c", SET_UP + code, "2"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=running.environment()) as controller:
        workers = {int(controller.stdout.readline()) for _ in range(2)}
        assert len(workers - {controller.pid, os.getpid()}) == 2
        controller.kill()
        # The workers hold the pipe open for as long as they live.
        assert controller.communicate(timeout=running.START_SECONDS)[0] == b""
