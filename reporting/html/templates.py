"""Fills a page's template. Whatever hosts wrote stays text, and only our own script may run."""

from __future__ import annotations

import base64
import hashlib
import re
from collections.abc import Iterable
from pathlib import Path

from seatrial.core.hostnames import fold
from seatrial.core.text import counted, moment, number, printable
from seatrial.reporting.html.certificate import by_basis, page_margins
from seatrial.reporting.parts import identified
from seatrial.reporting.records import to_json

_SCRIPTS = (
    "vendor/uPlot.iife.min.js",
    "page.js",
    "grid.js",
    "search.js",
    "heatmap.js",
    "racks.js",
    "charts.js",
    "raw.js",
    "host.js",
    "routes.js",
)
_STYLES = ("vendor/uPlot.min.css", "page.css", "certificate.css", "print.css")


def render(template: str, data: object = None, /, **values: object) -> str:
    """`data` is for the page's script; without it the page has none."""
    from jinja2 import Environment, StrictUndefined
    from markupsafe import Markup

    from seatrial.reporting.html.loader import PrecompiledLoader

    environment = Environment(
        loader=PrecompiledLoader(),
        autoescape=True,
        undefined=StrictUndefined,
        optimized=False,  # Each template is used once.
        trim_blocks=True,
        lstrip_blocks=True,
    )

    def ranges(names: Iterable[str]) -> Markup:
        """A long list of hosts may wrap after a comma, and never inside a number."""
        return Markup(",<wbr>").join(fold(names).split(","))

    def prose(text: str) -> Markup:
        """What stands in backticks is a command."""
        pieces = re.split(r"`([^`]+)`", text)
        return Markup().join(Markup("<code>{}</code>").format(p) if n % 2 else p for n, p in enumerate(pieces))

    environment.filters |= {"fold": ranges, "prose": prose, "counted": counted, "moment": moment, "number": number}
    environment.filters |= {"page_margins": page_margins, "by_basis": by_basis, "identified": identified}
    script = _read(*_SCRIPTS) if data else ""
    page = environment.get_template(template).render(
        style=Markup(_read(*_STYLES)),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data=Markup(to_json(data).replace("<", "\\u003c")),
        **values,
    )
    return printable(page)


def _read(*names: str) -> str:
    return "\n".join((Path(__file__).parent / name).read_text(encoding="utf-8") for name in names)
