"""Which nodes of a real Slurm may be loaded over SSH, and what the ranks that srun starts there are given."""

import shlex

import pytest

from seatrial.checks import Expect
from seatrial.checks.expectations import Mode
from seatrial.checks.sources import SOURCES
from seatrial.core.model import Evidence, Target
from seatrial.core.structs import replace
from seatrial.parsers import slurm
from seatrial.run.catalogue import built_in_checks
from tests.helpers import running
from tests.helpers.gpu_hosts import host_of
from tests.helpers.hosts import views_of
from tests.lab import fleet
from tests.lab.slurm import CPUS, SlurmLab

AS_OPS = "setpriv --reuid ops --regid ops --clear-groups"
PREFIX = "/opt/apps/slurm"
AS_A_MODULE = f"""mkdir -p {PREFIX}/bin {PREFIX}/sbin
mv /usr/bin/scontrol /usr/bin/squeue /usr/bin/srun {PREFIX}/bin; cp /usr/sbin/slurmd {PREFIX}/sbin
mv /etc/slurm {PREFIX}/etc; {PREFIX}/sbin/slurmd -f {PREFIX}/etc/slurm.conf"""
ALL_OF_IT = f"{CPUS} 0,1,2,3,4,5,6,7"


class PrivateLab(SlurmLab):
    """Users see only their own jobs, and node02 has Slurm as an environment module."""

    def __init__(self, machines):
        super().__init__(machines)
        self._configuration += "PrivateData=jobs\n"
        machines[1].at_boot[machines[1].at_boot.index("slurmd")] = AS_A_MODULE


@pytest.fixture(scope="module")
def lab():
    with PrivateLab(fleet(2, "hgx-h200", rails=1)) as lab:
        yield lab


@pytest.fixture
def salloc(lab):
    def salloc(options, user=AS_OPS):
        said = lab.shell("node01", f"{user} salloc --no-shell -D / {options}").stderr
        return said.partition("Granted job allocation ")[2].split()[0]

    yield salloc
    lab.slurm("scancel --partition batch")
    running.wait_until(lambda: not lab.slurm("squeue -h"))


def hold(lab, host, first="", **load):
    """The outcome of the gate, from its probe as a user who is not root."""
    built_in_checks()
    target, probe = Target(host, load=load), SOURCES["slurm_listing"]
    script = f"{first}{AS_OPS} sh -c {shlex.quote(probe.command(Expect(target, Mode(), lambda: None)))}"
    done = lab.shell(host, f"unshare -m sh -c {shlex.quote(script)}", check=False)
    node = host_of(lab.machines[host], slurm_listing=Evidence(done.stdout, done.stderr, done.returncode))
    return views_of(replace(node, target={"load": load}))[0].outcome("slurm_hold")


def given_to_ranks(lab, options, ranks_a_host):
    shape = f"--nodelist=node[01-02] --nodes=2 --ntasks-per-node={ranks_a_host} --ntasks={2 * ranks_a_host}"
    rank = "sh -c 'echo $SLURM_CPUS_ON_NODE $CUDA_VISIBLE_DEVICES'"
    script = f"{slurm.FIND_COMMANDS}\ncd /; srun {shlex.join(options)} {shape} --immediate=60 {rank}"
    return lab.shell("node02", f"{AS_OPS} sh -c {shlex.quote(script)}").stdout.splitlines()


def test_ranks_in_an_exclusive_job_get_its_gpus_also_where_slurm_is_off_the_path(lab, salloc):
    job = salloc("--exclusive --nodes 2")
    (options,) = {hold(lab, host, slurm_job=job).value for host in lab.machines}
    assert given_to_ranks(lab, options, 8) == [ALL_OF_IT] * 16


@pytest.mark.parametrize("ranks_a_host", [1, 8])
def test_ranks_in_a_reservation_get_every_gpu_and_cpu(lab, salloc, ranks_a_host):
    lab.slurm("scontrol create reservation=fix nodes=ALL users=ops starttime=now duration=60")
    try:
        (options,) = {hold(lab, host, slurm_reservation="fix").value for host in lab.machines}
        assert given_to_ranks(lab, options, ranks_a_host) == [ALL_OF_IT] * 2 * ranks_a_host
    finally:
        running.wait_until(lambda: not lab.slurm("squeue -h"))
        lab.slurm("scontrol delete reservation=fix")


def test_a_job_that_slurm_hides_from_us_still_bars_the_node(lab, salloc):
    job = salloc("--nodelist node01")
    assert hold(lab, "node01", slurm_job=job).error is None
    salloc("--nodelist node01", user="")
    assert hold(lab, "node01", slurm_job=job).error.evidence == f"2 CPUs are allocated, 1 of them to our job {job}"


@pytest.mark.parametrize(("hostname", "reason"), [("node01", "busy"), ("login", "not_applicable")])
def test_a_node_is_known_as_one_where_proc_hides_slurmd(lab, hostname, reason):
    first = "mount -t proc -o hidepid=2 proc /proc; "
    first += f"printf '#!/bin/sh\\necho {hostname}' >/tmp/uname; chmod 755 /tmp/uname; PATH=/tmp:$PATH; "
    assert hold(lab, "node01", first).error.reason == reason


def test_a_users_process_named_slurmd_does_not_choose_our_scontrol(lab):
    plant = "mkdir -p /tmp/own/sbin; cp /bin/sleep /tmp/own/sbin/slurmd"
    pid = lab.shell("node02", f"{plant}; {AS_OPS} /tmp/own/sbin/slurmd 600 >/dev/null 2>&1 & echo $!").stdout
    running.wait_until(lambda: "/tmp/own/sbin/slurmd 600" in lab.processes("node02"))
    path = lab.shell("node02", f"{slurm.FIND_COMMANDS}\necho $PATH; kill {pid}").stdout
    assert PREFIX in path and "/tmp/own" not in path
