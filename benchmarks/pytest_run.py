"""Times `pytest -m host` on a large fleet, beside as many empty tests. Needs root, to record the hosts.

python -m benchmarks.pytest_run [--hosts 256] [--repeats 3]

A stand-in for `ssh` answers at once with a host's recorded output, so the hosts' own work is left out.
"""

import argparse
import os
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.fleet_size import HEADING, measure, medians, multiplied, record
from seatrial.run.folder import RunFolder
from tests.helpers import running

EMPTY_TESTS = """
import pytest
@pytest.mark.parametrize("host", range({hosts}))
@pytest.mark.parametrize("check", range({checks}))
def test_nothing(check, host): pass
"""
SSH = """#!/bin/sh
while [ "$1" != -- ]; do shift; done
read -r brace && read -r library rest
sed "s/^@@MARK/@@${{library##*=}}/" {folder}/$2.out
sed "s/^@@MARK/@@${{library##*=}}/" {folder}/$2.err >&2
cat >/dev/null
"""


def write_answers(recorded, folder):
    folder.mkdir()
    for target in recorded.manifest().targets:
        out, err = ["\n@@MARK ready\n"], []
        for name, evidence in recorded.evidence(target.name).probes.items():
            if evidence.not_run:
                out.append(f"\n@@MARK absent {name}\n")
                continue
            for stream, text in ((out, evidence.stdout), (err, evidence.stderr)):
                stream.append(f"\n@@MARK begin {name}\n{text}\n@@MARK end {name} {evidence.returncode} 0 0\n")
        for suffix, stream in (("out", out), ("err", err)):
            (folder / f"{target.name}.{suffix}").write_text("".join(stream) + "\n@@MARK done\n")
    (folder / "ssh").write_text(SSH.format(folder=folder))
    (folder / "ssh").chmod(0o755)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, default=256)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    count = options.hosts
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        recorded = RunFolder(multiplied(record(work), count, work / "fleet"))
        write_answers(recorded, work / "answers")
        os.environ["PATH"] = f"{work / 'answers'}:{os.environ['PATH']}"
        assert running.seatrial("init", work / "site").returncode == 0
        (work / "site/seatrial.yaml").unlink()
        checks = len(recorded.manifest().selection)
        (work / "test_empty.py").write_text(EMPTY_TESTS.format(hosts=count, checks=checks))
        print(f"Simulated hosts, {checks} checks each\n{HEADING}")
        pytest = (*running.PYTEST, "-q", "--junitxml", "junit.xml", "--json-report")
        ours = (*pytest, "-m", "host", "--hosts", f"node[0000-{count - 1:04}]", "--sudo")
        runs = {
            "empty tests": ((*pytest, "test_empty.py"), work),
            "empty tests, -n 2": ((*pytest, "test_empty.py", "-n", 2), work),
            "pytest -m host": ((*ours, "--output", work / "one"), work / "site"),
            "pytest -m host -n 2": ((*ours, "--output", work / "two", "-n", 2), work / "site"),
        }
        measurers = [partial(measure, name, count, *command, cwd=cwd) for name, (command, cwd) in runs.items()]
        times = medians(options.repeats, measurers)
        for name, seconds in zip(runs, times, strict=True):
            print(f"Median of {name}: {seconds:.1f} s, or {seconds / times[0]:.2f} times the empty tests")
        passed = (work / "two/records.ndjson").read_text().count('"status":"pass"')
        print(f"{passed} of {count * checks} results are passes")


if __name__ == "__main__":
    main()
