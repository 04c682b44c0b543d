"""Tunes Python's garbage collector for a run."""

from __future__ import annotations

import atexit
import gc


def collect_less_often() -> None:
    """Importing, parsing and pytest's items make many objects, and few of them become garbage in cycles."""
    gc.set_threshold(100_000, 5, 10)


def skip_collection_at_exit() -> None:
    """Python would search every object for garbage and free it, which takes seconds after a large run."""
    atexit.register(gc.freeze)
