"""`--allocate` under a real Slurm: it takes nodes, and gives them back. tests/slurm has more."""

import signal

import pytest

from tests.helpers.allocating import NIGHTLY, allocation_lab, assert_nodes_are_given_back, loaded
from tests.helpers.allocating import idle_cluster as idle_cluster


@pytest.fixture(scope="module")
def lab():
    with allocation_lab(2) as lab:
        yield lab


def test_nodes_that_collect_through_srun_are_loaded_in_steps_of_our_job(lab):
    outcome = lab.run(*NIGHTLY, "--connection", "srun", hosts="node[01-02]", env=lab.environment)
    assert (loaded(outcome), outcome.done.returncode) == (["node01", "node02"], 0), outcome.done.stdout


def test_sigkill_gives_the_nodes_back_with_no_load_on_them(lab):
    assert_nodes_are_given_back(lab, signal.SIGKILL)
