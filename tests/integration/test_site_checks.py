"""A site folder, its own checks, and pytest's options, on this machine."""

import json
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from seatrial import read_results
from tests.helpers.needs import CHECKOUT
from tests.helpers.running import PYTEST, Outcome, run, seatrial, valid_records

OWN_TESTS = """
import pytest
from seatrial import probe

probe("greeting", "echo hello")

def test_warns(greeting, findings):
    findings.warn("greeter", greeting.output().strip(), remedy="Say less.")

def test_asserts(host):
    assert host.file("/no/such/file").exists

@pytest.fixture
def kernel(identity):
    return identity.kernel

@pytest.mark.parametrize("count", [1])
def test_through_a_fixture(kernel, count):
    assert kernel

def test_crashes(greeting):
    raise KeyError("oops")

@pytest.mark.skip(reason="not today")
def test_skipped(findings):
    findings.fail("x", "ran")

@pytest.mark.stress
def test_load(findings):
    findings.fail("x", "ran")
"""
OWN_VERDICTS = {
    "own.warns": "warn",
    "own.asserts": "fail",
    "own.through_a_fixture": "pass",
    "own.crashes": "unknown",
    "own.skipped": "skip",
}


@pytest.fixture(autouse=True)
def site(_temporary_working_folder):
    assert seatrial("init").returncode == 0


def statuses(done, folder="out"):
    return {check: r["status"] for (_, check), r in Outcome(done, Path(folder, "records.ndjson")).results.items()}


def test_own_checks_get_the_same_verdicts_from_every_front():
    Path("test_own.py").write_text(OWN_TESTS)
    assert statuses(seatrial("run", "-k", "own.", "-o", "out")) == OWN_VERDICTS
    assert statuses(run(*PYTEST, "test_own.py", "--output", "by-pytest"), "by-pytest") == OWN_VERDICTS
    assert statuses(seatrial("replay", "out", "-o", "again"), "again") == OWN_VERDICTS | {"own.asserts": "skip"}
    elsewhere = seatrial("replay", Path("out").absolute(), cwd="/")
    assert (elsewhere.returncode, "is not defined here" in elsewhere.stdout) == (3, True)


NAMES_THAT_BECAME_OURS = """
import pytest
from seatrial import fixture, probe

probe("imex_status", "echo probe")

@fixture
def summary(gpu_table, slots):
    return f"{gpu_table.output().strip()} {slots}"

@fixture
def slots(imex_status):
    return imex_status.output().strip()

@fixture
def bmc_versions():
    return "trait"

@pytest.fixture
def indirect(slots):
    return slots

def test_model(summary, bmc_versions, indirect, findings):
    findings.warn("names", f"{summary} {bmc_versions} {indirect}")
"""


def test_a_site_keeps_the_names_that_a_later_release_began_to_use():
    with Path("conftest.py").open("a") as conftest:
        conftest.write('from seatrial import probe\nprobe("gpu_table", "echo conftest")\n')
    Path("test_gpu.py").write_text(NAMES_THAT_BECAME_OURS)
    chosen = ("-k", "gpu.model or gpu.inforom", "--output")
    fronts = {"run": seatrial("run", *chosen, "run"), "pytest": run(*PYTEST, *chosen, "pytest")}
    # As the first release stored them.
    shutil.copytree("run", "first")
    (stored,) = Path("first/evidence").iterdir()
    evidence = json.loads(stored.read_text())
    assert "conftest" not in evidence["probes"]["gpu_table"]["stdout"]
    evidence["probes"] |= {name: evidence["probes"].pop(f"site__{name}") for name in ("gpu_table", "imex_status")}
    stored.write_text(json.dumps(evidence))
    Path("first/run.json").write_text(json.dumps(json.loads(Path("run/run.json").read_text()) | {"probe_set": 1}))
    fronts["replay"] = seatrial("replay", "first", "-o", "replay")
    for folder, done in fronts.items():
        (result,) = read_results(folder, "gpu.model")
        assert result.message == "conftest probe trait probe"
        assert "gpu.model is the id of a built-in check, which will not run" in done.stderr


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("def test_ecc(findings): pass", "gpu.ecc is the id of a built-in check; rename"),
        ("import seatrial; seatrial.probe('gpus', 'true')", "already a probe or fixture named 'gpus'"),
        ("from seatrial import probe; probe('slots', 'true'); probe('slots', 'false')", "already a probe or fixture"),
    ],
)
def test_a_name_that_was_always_ours_or_is_used_twice_is_refused(source, words):
    Path("test_gpu.py").write_text(source)
    done = seatrial("run")
    assert (done.returncode, words in done.stderr) == (2, True)


def test_each_verdict_has_its_form_in_junit_and_the_json_report():
    Path("test_own.py").write_text(OWN_TESTS)
    done = run(*PYTEST, "test_own.py", "--junitxml", "pytest.xml", "--json-report", "--output", "out")
    assert (done.returncode, "1 warning" in done.stdout) == (1, True)
    for file in ("pytest.xml", "out/junit.xml"):
        inside = sorted(child.tag for case in ElementTree.parse(file).iter("testcase") for child in case)
        assert inside == ["error", "failure", "skipped", "system-out"]
    for file in (".report.json", "out/report.json"):
        tests = {test["metadata"]["check"]: test for test in json.loads(Path(file).read_text())["tests"]}
        assert [tests[check]["outcome"] for check in OWN_VERDICTS] == ["passed", "failed", "passed", "error", "skipped"]
        assert tests["own.warns"]["metadata"]["findings"][0]["remedy"] == "Say less."


def test_the_manuals_example_of_an_own_check_works():
    example = re.search(
        r"```python\n# (test_site\.py)\n(.*?)```", (CHECKOUT / "docs/site-tests.md").read_text(), re.DOTALL
    )
    Path(example[1]).write_text(example[2])
    assert len([line for line in example[2].splitlines() if line]) <= 10
    assert statuses(seatrial("run", "-k", "site.", "-o", "out")) == {"site.scratch": "fail"}


def test_a_broken_site_file_is_a_usage_error():
    Path("test_own.py").write_text("def test_(:\n")
    done = seatrial("run")
    assert (done.returncode, "test_own.py" in done.stderr, "SyntaxError" in done.stderr) == (2, True, True)


def test_last_failed_repeats_only_what_failed(tmp_path_factory):
    elsewhere = tmp_path_factory.mktemp("elsewhere") / "ssh_config"
    elsewhere.touch()
    options = ("-k", "storage.space or memory.size", "--expect", "memory.size_gib=999999", "--output", "out")
    assert statuses(run(*PYTEST, *options, "--ssh-config", elsewhere))["memory.size"] == "fail"
    assert [*elsewhere.parent.iterdir()] == [elsewhere]
    assert statuses(run(*PYTEST, *options, "--lf")) == {"memory.size": "fail"}


def test_a_node_id_selects_its_item_and_an_existing_file_is_no_test_path(tmp_path_factory):
    records = tmp_path_factory.mktemp("elsewhere") / "out.ndjson"
    records.touch()
    run(*PYTEST, "--ndjson", records, "seatrial::storage.space[local://]")
    assert [r["check"] for r in valid_records(records) if r["_type"] == "check_result"] == ["storage.space"]


def test_another_plugins_options_of_the_same_name_do_not_stop_a_run():
    Path("rival.py").write_text(
        "def pytest_addoption(parser):\n"
        "    parser.addoption('--profile', action='store_true')\n"
        "    parser.addoption('--inventory')\n"
    )
    options = ("--profile", "hgx-h100", "--inventory=seatrial.yaml", "--output", "out")
    assert statuses(run(*PYTEST, "-p", "rival", "-k", "storage.space", *options))
    assert json.loads(Path("out/run.json").read_text())["targets"][0]["profile"] == "hgx-h100"


def test_a_run_that_judges_nothing_is_not_green():
    Path("test_own.py").write_text(OWN_TESTS)
    assert run(*PYTEST, "-k", "own.skipped").returncode == pytest.ExitCode.NO_TESTS_COLLECTED
    assert seatrial("run", "-k", "own.skipped").returncode == 3


def test_strict_fails_a_warning():
    Path("test_own.py").write_text(OWN_TESTS)
    assert [seatrial("run", "-k", "own.warns", *flag).returncode for flag in ([], ["--strict"])] == [0, 1]


def test_init_and_a_run_keep_what_is_there():
    Path("seatrial.yaml").write_text("clusters: {mine: {hosts: 'local://'}}")
    assert "Kept seatrial.yaml" in seatrial("init").stdout
    assert Path("seatrial.yaml").read_text().startswith("clusters: {mine")
    Path("out/evidence").mkdir(parents=True)
    assert (seatrial("run", "-o", "out").returncode, Path("out/evidence").exists()) == (2, True)
