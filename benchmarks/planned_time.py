"""The load plan of `-m acceptance` for fleets of several sizes, from a lab host's evidence. Needs root.

python -m benchmarks.planned_time [--hosts 2 3 64 1023 1024]

These are the planners' own estimates for healthy hosts, as `--dry-run` shows them. No load runs.
"""

import argparse
import tempfile
from pathlib import Path
from types import SimpleNamespace

from seatrial.checks.expectations import Mode
from seatrial.core.structs import replace
from seatrial.core.text import duration
from seatrial.load import Planning
from seatrial.run.catalogue import built_in_checks
from seatrial.run.collect import collect
from seatrial.run.folder import Manifest, RunFolder
from seatrial.run.hosts import resolve_hosts
from seatrial.run.options import HostOptions
from tests.lab import Lab, fleet
from tests.lab.parts.stress import Stress

PAIRS = ("ping_trials", "tcp_trials", "write_bandwidth_trials", "write_latency_trials")
OPTIONS = SimpleNamespace(dry_run=True, force=False, yes=False)


def record():
    [machine] = fleet(1, "hgx-h100")
    machine.state(Stress).pytorch = "cuda"
    machine.cpus = 224
    with Lab([machine]) as lab, lab.inside():
        hosts = resolve_hosts(HostOptions(hosts=machine.name, ssh_config=str(lab.access.ssh_config), sudo=True))
        found = collect(hosts.targets, hosts.connect(), checks=built_in_checks().values(), mode=Mode(acceptance=True))
        return hosts.targets[0], found.view(machine.name).evidence


def planned_seconds(target, evidence, count, path):
    folder, checks = RunFolder(path), built_in_checks()
    targets = [replace(target, name=f"node{number:04}") for number in range(count)]
    for each in targets:
        folder.write_evidence(each.name, evidence)
    manifest = Manifest("planned", "2026-01-01", "", targets, dict.fromkeys(checks), Mode(acceptance=True))
    hosts, planned = [each.name for each in targets], folder.fleet(manifest, checks.values())
    loads = {load.name: load for check in checks.values() for load in check.loads if not load.reads_only}
    plans = {name: load.plan(Planning(planned, hosts, OPTIONS, {}, hosts)) for name, load in loads.items()}
    return {name: plan.seconds for name, plan in plans.items() if plan and plan.hosts}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, nargs="+", default=[2, 3, 64, 1023, 1024])
    counts = parser.parse_args().hosts
    target, evidence = record()
    for count in counts:
        with tempfile.TemporaryDirectory() as scratch:
            seconds = planned_seconds(target, evidence, count, Path(scratch))
        pairs = sum(seconds[name] for name in PAIRS)
        print(f"{count} hosts: {duration(sum(seconds.values()))}, of which ping, TCP and RDMA {pairs:.0f} s")
        print("   ", ", ".join(f"{name.removesuffix('_trials')} {duration(each)}" for name, each in seconds.items()))


if __name__ == "__main__":
    main()
