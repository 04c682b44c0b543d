"""Damaged input, for fuzzing parsers. Random input alone would never get past a header."""

import copy
import re

from hypothesis import settings
from hypothesis import strategies as st

from seatrial.core.structs import replace
from seatrial.reporting.records import to_json

#: For a test whose examples are slow, or whose input is small.
fewer = settings(max_examples=settings().max_examples // 4)
#: `int` refuses 5,000 digits and a superscript, though `isdigit` accepts both. `float` makes 400 digits infinite.
_NUMBERS = ["0", "-1", "99", "9" * 30, "9" * 400, "9" * 5000, "\u00b2", "1.2.3", "nan", "inf", ""]
_VALUES = [None, True, 0, -1, 99, 10**30, 0.5, float("inf"), float("nan"), "", "x", [], [[]], [None], {}, {"x": {}}]


@st.composite
def damaged(draw, texts):
    """Real output with pieces cut out, repeated or replaced, or with odd numbers."""
    text = draw(st.sampled_from(texts))
    for _ in range(draw(st.integers(1, 4))):
        if draw(st.booleans()) and (numbers := [found.span() for found in re.finditer(r"\d+", text)]):
            (start, end), piece = draw(st.sampled_from(numbers)), draw(st.sampled_from(_NUMBERS))
        else:
            start = draw(st.integers(0, len(text)))
            end = start + draw(st.sampled_from([0, 1, 2, 10, 80, len(text)]))
            pieces = ["\n", ":", "N/A", "9" * 30, "-", ".", text[:start][-200:]]
            piece = draw(st.text(max_size=6) | st.sampled_from(pieces))
        text = text[:start] + piece + text[end:]
    return text


@st.composite
def damaged_bytes(draw, samples):
    data = draw(st.sampled_from(samples))
    for _ in range(draw(st.integers(1, 3))):
        start, piece = draw(st.integers(0, len(data))), draw(st.binary(max_size=4))
        data = data[:start] + piece + data[start + draw(st.sampled_from([len(piece), len(piece), 0, 10, len(data)])) :]
    return data


def _places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places(value[key])


@st.composite
def damaged_json(draw, documents):
    """A document that is still valid JSON, with values missing or of another type."""
    document = copy.deepcopy(draw(st.sampled_from(documents)))
    for _ in range(draw(st.integers(1, 3))):
        if places := list(_places(document)):
            parent, key = places[draw(st.integers(0, len(places) - 1))]
            if draw(st.integers(0, 3)):
                parent[key] = copy.deepcopy(draw(st.sampled_from(_VALUES)))
            else:
                del parent[key]
    return document


def with_damage(trial, data):
    name = data.draw(st.sampled_from(sorted(trial.outputs)))
    text = data.draw(damaged([trial.outputs[name].stdout]))
    return replace(trial, outputs={**trial.outputs, name: replace(trial.outputs[name], stdout=text)})


def assert_no_internal_error(results):
    assert "internal error" not in to_json([result.findings for result in results])
