"""Which nodes `--allocate` takes under a real Slurm, and the endings that CI does not try."""

import re
import signal

import pytest

from tests.helpers import running
from tests.helpers.allocating import NIGHTLY, allocation_lab, assert_nodes_are_given_back, loaded
from tests.helpers.allocating import idle_cluster as idle_cluster


@pytest.fixture(scope="module")
def lab():
    with allocation_lab(4) as lab:
        yield lab


def job_of(lab, outcome):
    job = re.search(r"Slurm job (\d+) holds", outcome.done.stderr)[1]
    return dict(re.findall(r"(\S+?)=(\S*)", lab.slurm(f"scontrol show job {job}")))


def test_nights_take_turns_in_the_lowest_tier_that_will_have_us_and_leave_a_busy_node_alone(lab):
    lab.slurm("scontrol create partition=urgent nodes=ALL prioritytier=9")
    lab.slurm("scontrol create partition=spare nodes=ALL prioritytier=0 maxtime=8")
    lab.slurm("scontrol create partition=closed nodes=ALL prioritytier=0 default=yes disablerootjobs=yes")
    try:
        first = lab.run(*NIGHTLY, "--load-nodes", 2)
        theirs = lab.slurm("sbatch --parsable -p batch -w node03 -o /dev/null --wrap 'sleep 600'").strip()
        running.wait_until(lambda: lab.slurm("squeue -h -o %i:%T").split() == [f"{theirs}:RUNNING"])
        second = lab.run(*NIGHTLY, "--load-nodes", 2)
        jobs = [job_of(lab, night) for night in (first, second)]
        assert lab.slurm(f"squeue -h -j {theirs} -o %T") == "RUNNING\n"
    finally:
        lab.slurm("scancel --user root; scontrol update partition=batch default=yes")
        running.wait_until(lambda: not lab.slurm("squeue -h"))
        lab.slurm("for name in urgent spare closed; do scontrol delete partition=$name; done")
    assert (loaded(first), loaded(second)) == (["node01", "node02"], ["node01", "node04"])
    assert (first.done.returncode, second.done.returncode) == (0, 0), second.done.stdout
    assert [job["NodeList"] for job in jobs] == ["node[01-02]", "node[01,04]"]
    expected = {"Partition": "spare", "TimeLimit": "00:08:00", "OverSubscribe": "NO", "Nice": "2000000000"}
    assert expected.items() <= jobs[0].items()
    assert jobs[0]["TresPerNode"].endswith("gpu:8") and jobs[0]["JobState"] in ("COMPLETING", "COMPLETED")


def test_a_refusal_is_unknown_and_quotes_slurm(lab):
    outcome = lab.run(*NIGHTLY[:-2], hosts="node[01-02]", env={"SALLOC_RESERVATION": "absent"})
    assert outcome.health == {"node01": "UNKNOWN", "node02": "UNKNOWN"}
    assert "reservation is invalid" in outcome.said("node01", "fabric.ib_write_bw")
    assert outcome.done.returncode == 3


def test_a_dry_run_allocates_nothing(lab):
    before = lab.slurm("squeue -h -t all -o %i")
    done = lab.seatrial("run", *NIGHTLY, "--load-nodes", 2, "--dry-run", "--history", "dry.sqlite")
    assert (done.returncode, "would allocate node[01-02]" in done.stderr) == (0, True), done.stderr
    assert set(lab.slurm("squeue -h -t all -o %i").split()) <= set(before.split())


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, "scancel"], ids=str)
def test_however_the_run_ends_the_nodes_are_given_back_with_no_load_on_them(lab, ending):
    assert_nodes_are_given_back(lab, ending)
