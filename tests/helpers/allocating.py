"""A lab for `--allocate`, and the ways to end a run in it."""

import signal

import pytest

from tests.helpers import running
from tests.lab import fleet
from tests.lab.slurm import SlurmLab

NIGHTLY = ("--allocate", "-m", "nightly", "-k", "fabric.ib_write_bw", "--min-coverage", 100)
#: A load that runs until it is stopped.
ENDLESS_PING = "#!/bin/sh\ntouch /tmp/loaded; exec sleep 600"


def allocation_lab(count):
    machines = fleet(count, "hgx-h200", rails=1)
    for machine in machines:
        machine.edits.append(lambda tree: tree.write("/usr/local/sbin/ping", ENDLESS_PING, 0o755))
    return SlurmLab(machines)


@pytest.fixture(autouse=True)
def idle_cluster(lab, monkeypatch):
    """Each test of a module that imports this waits for the jobs of the one before."""
    monkeypatch.setenv("SLURM_CONF", lab.environment["SLURM_CONF"])
    running.wait_until(lambda: not lab.slurm("squeue -h"))


def loaded(outcome):
    return [host for (host, _), result in outcome.results.items() if result["status"] == "pass"]


def assert_nodes_are_given_back(lab, ending):
    """End a run in mid-load with a signal, or with "scancel"."""
    lab.shell("node01", "rm -f /tmp/loaded")
    controller = lab.start("run", "--allocate", "-m", "fabric", "-k", "fabric.ping", hosts="node[01-02]")
    running.wait_until(
        lambda: not lab.shell("node01", "test -e /tmp/loaded", check=False).returncode, running.START_SECONDS
    )
    assert lab.slurm("squeue -h -o '%j %N'") == "seatrial-load node[01-02]\n"
    if ending == "scancel":
        lab.slurm("scancel --name seatrial-load")
    else:
        controller.send_signal(ending)
    printed = controller.communicate()[0]
    running.wait_until(lambda: not lab.slurm("squeue -h"))
    running.wait_until(lambda: "sleep 600" not in lab.processes("node01") + lab.processes("node02"))
    assert controller.returncode == (-ending if ending == signal.SIGKILL else 3), printed
    assert ("Stopping the load" in printed) == (ending == "scancel")
