"""Tables that parsers read."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from seatrial.core.precompiled import read_table


def rows(name: str) -> list[str]:
    """The lines of a text table, without its comments."""
    lines = Path(__file__).with_name(name).read_text(encoding="utf-8").splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def document(name: str) -> Any:
    return read_table(Path(__file__).with_name(name))
