"""Times a replay of large fleets with every check and report, beside an earlier commit. Needs root.

python -m benchmarks.fleet_size [--hosts 256 1024 4096] [--against COMMIT] [--repeats 3] [--keep DIR]
"""

import argparse
import contextlib
import os
import random
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from seatrial.core.structs import replace
from seatrial.reporting.layout import LOAD, evidence_path
from seatrial.run.folder import RunFolder
from tests.helpers import running
from tests.helpers.needs import CHECKOUT
from tests.lab import Lab, fleet

FAULTS = ("ecc_errors", "gsp_timeout", "unplugged_rail", "nvlinks_down")
#: One host in this many has a fault.
FAULTY_EVERY = 20
HEADING = f"{'':20}  hosts   seconds    ms/host  peak MiB"
EARLIER = """
import os, sys
from pathlib import Path
from benchmarks.fleet_size import multiplied, record
os.environ["PYTHONPATH"] = os.getcwd()
(work := Path("work").absolute()).mkdir()
multiplied(record(work), int(sys.argv[1]), work / "fleet")
"""


def record(work):
    """A healthy lab host, and one with each fault."""
    machines = fleet(1 + len(FAULTS))
    for machine, fault in zip(machines[1:], FAULTS, strict=True):
        machine.plant(fault)
    with Lab(machines, work) as lab:
        return RunFolder(lab.run("--sudo").folder)


def varied(text, number):
    """A host's evidence with its own ids, sensor readings and times, so that caches help no more than is real."""
    text = re.sub(r"GPU-[0-9a-f]{8}", f"GPU-{number:08x}", text)
    text = re.sub(r"(?<=<serial>)\d{5}|(?<=: MT2)\d{5}", f"{number:05}", text)
    text = re.sub(r"a088:c203:[0-9a-f]{4}", f"a088:c203:{number:04x}", text)
    text = re.sub(r"(?<=/address:)..:..", f"{number >> 8:02x}:{number & 255:02x}", text)
    rng = random.Random(number)

    def other_digits(found):
        return "".join(rng.choices("0123456789", k=len(found[0])))

    text = re.sub(r"(?<=temp>\d)\d(?= C)|(?<=\.)\d{6}(?=\] )|\d\d(?= W</\w+_draw)|\d\d(?= kB)", other_digits, text)
    sensors = r"(?:\[dBm\]|\[mA\]|\[mV\]|\[Min\]|Per Lane) +: [\d.,]+"
    return re.sub(sensors, lambda line: re.sub(r"\d{1,2}(?=,|$)", other_digits, line[0]), text)


def multiplied(recorded, count, path):
    manifest, folder = recorded.manifest(), RunFolder(path)
    healthy, *faulty = (evidence_path(recorded.path, target.name).read_text() for target in manifest.targets)
    targets = [replace(manifest.targets[0], name=f"node{number:04}") for number in range(count)]
    folder.write_manifest(replace(manifest, targets=targets))
    evidence_path(path, "any").parent.mkdir()
    for number, target in enumerate(targets):
        text = healthy if number % FAULTY_EVERY else faulty[number // FAULTY_EVERY % len(faulty)]
        evidence_path(path, target.name).write_text(re.sub(r"node0\d\b", target.name, varied(text, number)))
    for load in (recorded.path / LOAD).iterdir():
        log = recorded.load_log(load.stem)
        log.left_out = dict.fromkeys((target.name for target in targets), log.left_out[manifest.targets[0].name])
        for entry in log.entries():
            folder.append_to_load(load.stem, entry)
    return path


def measure(name, count, *command, cwd):
    """Peak memory is that of the command and its workers together, with shared pages counted once."""
    os.sync()  # Or it would share the machine with the writing of its input.
    started, peak_kib = time.perf_counter(), 0
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, env=running.environment(), cwd=cwd)
    while process.poll() is None:
        with contextlib.suppress(subprocess.TimeoutExpired, OSError):
            children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
            rollups = "".join(Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in (process.pid, *children))
            peak_kib = max(peak_kib, sum(map(int, re.findall(r"^Pss: +(\d+)", rollups, re.MULTILINE))))
            process.wait(1)
    seconds = time.perf_counter() - started
    assert process.returncode in (0, 1)
    print(f"{name:20} {count:6} {seconds:9.1f} {1000 * seconds / count:10.1f} {peak_kib / 1024:9.0f}", flush=True)
    return seconds


def medians(rounds, measurers):
    """They take turns, since a machine's speed drifts."""
    times = [[measurer() for measurer in measurers] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def measure_replay(name, count, source, cwd):
    shutil.rmtree(cwd / "replayed", ignore_errors=True)
    # `python -m` imports from its working folder first.
    return measure(name, count, sys.executable, "-m", "seatrial", "replay", source, "-o", "replayed", cwd=cwd)


def check_out_with_fleet(commit, count, work):
    """That commit records a fleet with its own probes, which is then varied as ours is."""
    tree = work / "earlier"
    tree.mkdir()
    archive = subprocess.run(["git", "archive", commit], cwd=CHECKOUT, stdout=subprocess.PIPE, check=True).stdout
    subprocess.run(["tar", "-x"], input=archive, cwd=tree, check=True)
    subprocess.run([sys.executable, "-c", EARLIER, str(count)], cwd=tree, check=True)
    for number, path in enumerate(sorted(tree.glob("work/fleet/evidence/*"))):
        path.write_text(varied(path.read_text(), number))
    return tree


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, nargs="+", default=[256, 1024, 4096])
    parser.add_argument("--against", metavar="COMMIT", help="also time this commit, on the first size")
    parser.add_argument("--repeats", type=int, default=3, help="how often to time the two, with --against")
    parser.add_argument("--keep", type=Path, help="leave the recorded fleets here, to profile")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        work = options.keep or Path(scratch)
        work.mkdir(exist_ok=True)
        recorded = record(work)
        print(f"Simulated hosts, {len(recorded.manifest().selection)} checks each\n{HEADING}", flush=True)
        for count in options.hosts:
            source = multiplied(recorded, count, work / f"fleet{count}")
            measure_ours = partial(measure_replay, "seatrial replay", count, source, work)
            if options.against and count == options.hosts[0]:
                tree = check_out_with_fleet(options.against, count, work)
                measure_theirs = partial(measure_replay, options.against, count, "work/fleet", tree)
                theirs, ours = medians(options.repeats, [measure_theirs, measure_ours])
                print(f"Medians: {theirs:.1f} s and {ours:.1f} s, or {ours / theirs:.2f} times {options.against}")
            else:
                measure_ours()


if __name__ == "__main__":
    main()
