"""Keeps compiled templates in `__pycache__`, as Python keeps modules. Compiling them is a fifth of a short run."""

from __future__ import annotations

import sys
from contextlib import suppress
from pathlib import Path

import jinja2
from jinja2.bccache import Bucket

from seatrial.core.version import VERSION


class TemplateCache(jinja2.FileSystemBytecodeCache):
    """As with modules, nothing fails if the folder is read-only or its disk is full."""

    def __init__(self) -> None:
        name = f"template-%s.{VERSION}.jinja-{jinja2.__version__}.{sys.implementation.cache_tag}.pyc"
        super().__init__(str(Path(__file__).with_name("__pycache__")), name)

    def load_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):
            super().load_bytecode(bucket)

    def dump_bytecode(self, bucket: Bucket) -> None:
        if not sys.dont_write_bytecode:
            with suppress(OSError):
                super().dump_bytecode(bucket)
