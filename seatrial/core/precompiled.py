"""Keeps our compiled tables and templates in `__pycache__`, as Python keeps modules."""

from __future__ import annotations

import marshal
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from seatrial.core.files import replacing
from seatrial.core.version import VERSION


def precompiled(path: Path, compile_text: Callable[[str], Any], compiler_version: str = "") -> Any:
    """Compile a file that ships with seatrial. As with a module, nothing fails if the result cannot be kept."""
    text = path.read_text(encoding="utf-8")
    key, cached = (VERSION, compiler_version, text), path.parent / "__pycache__"
    cached /= f"{path.name}.{sys.implementation.cache_tag}.pyc"
    with suppress(OSError, EOFError, ValueError, TypeError):
        cached_key, value = marshal.loads(cached.read_bytes())
        if cached_key == key:
            return value
    value = compile_text(text)
    if not sys.dont_write_bytecode:
        with suppress(OSError), replacing(cached) as draft:
            draft.write_bytes(marshal.dumps((key, value)))
    return value


def read_table(path: Path) -> Any:
    """Load a YAML file that ships with seatrial."""
    return precompiled(path, _parse_yaml)


def _parse_yaml(text: str) -> Any:
    import yaml

    return yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
