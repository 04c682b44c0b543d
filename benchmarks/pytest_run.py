"""Times `pytest -m host` on a large fleet, beside as many empty tests. Needs root, to record the hosts.

python -m benchmarks.pytest_run [--hosts 256]

A stand-in for `ssh` answers at once with a host's recorded output, so the hosts' own work is left out.
"""

import argparse
import os
import tempfile
from pathlib import Path

from benchmarks.fleet_size import HEADING, measure, multiplied, record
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
    count = parser.parse_args().hosts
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
        measure("empty tests", count, *pytest, "test_empty.py", cwd=work)
        measure("the same, -n 2", count, *pytest, "test_empty.py", "-n", 2, cwd=work)
        ours = (*pytest, "-m", "host", "--hosts", f"node[0000-{count - 1:04}]", "--sudo")
        measure("pytest -m host", count, *ours, "--output", work / "one", cwd=work / "site")
        measure("the same, -n 2", count, *ours, "--output", work / "two", "-n", 2, cwd=work / "site")
        passed = (work / "two/records.ndjson").read_text().count('"status":"pass"')
        print(f"{passed} of {count * checks} results are passes")


if __name__ == "__main__":
    main()
