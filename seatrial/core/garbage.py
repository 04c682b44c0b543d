"""Tunes Python's garbage collector for a run."""

from __future__ import annotations

import gc


def collect_less_often() -> None:
    """Importing, parsing and pytest's items make many objects, and few of them become garbage in cycles."""
    gc.set_threshold(100_000, 5, 10)
