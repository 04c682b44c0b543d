"""Missing or corrupt evidence gives neither a pass nor a failure. Each probe of a healthy host is corrupted in turn."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from seatrial.checks import Fleet, judge
from seatrial.checks.sources import closure
from seatrial.core.structs import replace
from seatrial.run.catalogue import built_in_checks
from seatrial.run.collect import fact_names
from seatrial.run.folder import RunFolder
from tests.helpers.damage import damaged
from tests.lab import Lab, clouds, fleet

CHECKS = [check for check in built_in_checks().values() if not check.loads]
PROBES = sorted({probe.name for check in CHECKS for probe in check.probes})
CORRUPTIONS = {
    "missing": lambda intact: None,
    "cut off": lambda intact: replace(
        intact, stdout=intact.stdout[: len(intact.stdout) // 2], cut_off="gave no answer"
    ),
    "garbage": lambda intact: replace(intact, stdout="lorem ipsum\n\ufffd 12 dolor\n"),
}
NUMBER = re.compile(r"\d+")
#: These print free text, so any text is valid.
FREE_TEXT = {"kernel_error_listing", "docker_journal"}


def recorded(machines):
    """A target and its evidence."""
    with Lab(machines) as lab:
        folder = RunFolder(lab.run("--sudo").folder)
        return folder.manifest().targets[0], folder.evidence("node01")


@pytest.fixture(scope="module", params=["hgx-h100", "dgx-spark"])
def healthy(request):
    return recorded(fleet(1, request.param, rails=2))


@pytest.fixture(scope="module", params=[clouds.aws, clouds.azure, clouds.gb300])
def unusual(request):
    """These have EFA, partitions and IMEX."""
    return recorded([request.param("node01", 1)])


@pytest.mark.parametrize("how", CORRUPTIONS)
def test_no_check_passes_or_fails_on_a_corrupt_probe(healthy, how):
    target, intact = healthy
    wrong = {}
    for name in PROBES:
        if intact.probes[name].not_run or (how == "garbage" and name in FREE_TEXT):
            continue
        probes = {**intact.probes, name: CORRUPTIONS[how](intact.probes[name])}
        evidence = replace(intact, probes={key: value for key, value in probes.items() if value})
        view = Fleet([target], lambda host, evidence=evidence: evidence, CHECKS).view(target.name)
        for check in (check for check in CHECKS if name in (probe.name for probe in check.probes)):
            result = judge(check, view)
            if result.status not in ("unknown", "skip") or "internal error" in result.message:
                wrong.setdefault(name, []).append(str(result))
    assert wrong == {}


@settings(max_examples=5 * settings().max_examples)
@given(data=st.data())
def test_any_text_from_any_probe_gives_a_result_or_a_clean_parse_error(healthy, data):
    """This reaches the parsers that no kind of `inspect` has."""
    judge_damaged(*healthy, data)


@pytest.mark.slow
@settings(max_examples=5 * settings().max_examples)
@given(data=st.data())
def test_any_text_from_a_cloud_host_or_a_tray_gives_a_result_or_a_clean_parse_error(unusual, data):
    judge_damaged(*unusual, data)


@pytest.mark.slow
def test_no_number_is_too_long_to_judge(healthy):
    assert errors_from_long_numbers(*healthy) == {}


@pytest.mark.slow
def test_no_number_of_a_cloud_host_or_a_tray_is_too_long_to_judge(unusual):
    assert errors_from_long_numbers(*unusual) == {}


def errors_from_long_numbers(target, intact):
    """Each number in turn, of each kind of line, is made too long for a float and then for `int`."""
    errors = {}
    for name, probe in intact.probes.items():
        lines = {re.sub(r"\d+", "", line[0]): line for line in re.finditer(".+", probe.stdout)}.values()
        for number in (found for line in lines for found in NUMBER.finditer(probe.stdout, *line.span())):
            for digits in (400, 5000):
                text = probe.stdout[: number.start()] + "9" * digits + probe.stdout[number.end() :]
                for error in internal_errors(target, intact, name, text):
                    errors[error[:90]] = probe.stdout[max(0, number.start() - 40) : number.end()]
    return errors


def judge_damaged(target, intact, data):
    name = data.draw(st.sampled_from([name for name, found in intact.probes.items() if not found.not_run]))
    text = data.draw(st.text() | damaged([intact.probes[name].stdout]))
    assert internal_errors(target, intact, name, text) == []


def internal_errors(target, intact, name, text):
    """With `text` in place of that probe's output."""
    evidence = replace(intact, probes={**intact.probes, name: replace(intact.probes[name], stdout=text)})
    view = Fleet([target], lambda host: evidence, CHECKS).view(target.name)
    messages = [judge(check, view).message for check in CHECKS if name in (probe.name for probe in check.probes)]
    errors = (view.outcome(facts).error for facts in fact_names() if name in (s.name for s in closure([facts])))
    return [words for words in (*messages, *(error.message for error in errors if error)) if "internal error" in words]
