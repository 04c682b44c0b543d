"""The cache of compiled tables and templates."""

import marshal
import sys
from pathlib import Path

import pytest

from seatrial.core.precompiled import precompiled, read_table
from tests.helpers.needs import CHECKOUT


@pytest.fixture
def table(monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    Path("__pycache__").mkdir()
    Path("table.txt").write_text("a b")
    assert precompiled(Path("table.txt"), str.split) == ["a", "b"]
    return Path("table.txt")


def test_a_file_is_compiled_again_only_if_it_or_its_compiler_has_changed(table):
    assert precompiled(table, str.upper) == ["a", "b"]
    assert precompiled(table, str.upper, "2.0") == "A B"
    table.write_text("a c")
    assert precompiled(table, str.upper, "2.0") == "A C"


@pytest.mark.parametrize("length", [0, 5, -1])
def test_a_damaged_cache_is_replaced(table, length):
    (cached,) = Path("__pycache__").iterdir()
    cached.write_bytes(cached.read_bytes()[:length])
    assert precompiled(table, str.upper) == precompiled(table, str.lower) == "A B"


def test_it_works_where_nothing_can_be_kept(table):
    Path("__pycache__").rename("elsewhere")
    Path("__pycache__").touch()
    assert precompiled(table, str.upper) == "A B"


def test_every_table_can_be_kept():
    paths = [path for folder in ("parsers", "suites", "seatrial") for path in (CHECKOUT / folder).rglob("*.yaml")]
    assert len(paths) > 20
    for table in map(read_table, paths):
        assert marshal.loads(marshal.dumps(table)) == table
