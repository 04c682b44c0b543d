"""Loads the pages' templates. Compiling them each time would be a fifth of a short run."""

from __future__ import annotations

from collections.abc import MutableMapping
from pathlib import Path
from typing import Any

import jinja2

from seatrial.core.precompiled import precompiled


class PrecompiledLoader(jinja2.BaseLoader):
    def load(
        self, environment: jinja2.Environment, name: str, globals: MutableMapping[str, Any] | None = None
    ) -> jinja2.Template:
        path = Path(__file__).with_name(name)
        code = precompiled(path, lambda text: environment.compile(text, name), jinja2.__version__)
        return environment.template_class.from_code(environment, code, globals or {})
