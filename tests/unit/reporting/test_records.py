"""The quick ways to write and read JSON agree with the standard library."""

import json
from pathlib import Path

import numpy
import pytest

from seatrial.core.model import CheckResult, Finding, Measurement, Status
from seatrial.reporting.records import from_json, model_to_json, to_json


@pytest.mark.parametrize("text", ["plain", "café \u2028", "\udc80", "\x00\x7f", Path("/scratch")])
@pytest.mark.parametrize("number", [3, 1e-255, 2**70, float("nan"), numpy.float64(1.5)])
def test_a_result_is_stored_alike_either_way(text, number):
    measured = Measurement("speed", number, details={"where": text})
    result = CheckResult("a", "b.c", Status.FAIL, (Finding(Status.FAIL, "part", text),), {"n": number}, (measured,))
    line = model_to_json(result)
    assert line.isascii()
    assert from_json(line.encode()) == json.loads(to_json(result))
