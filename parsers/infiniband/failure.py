"""Recognise the errors that infiniband-diags print when they cannot reach the fabric."""

from __future__ import annotations

import re

from seatrial.core.errors import ParseError
from seatrial.core.regex import regex

_FATAL = regex(r"(\w{1,20}): iberror: ")
_CAUSE = regex(r"^ibwarn: \[\d{1,9}\] (.{1,200})|iberror: (.{1,200})", re.MULTILINE)


def detect(tool: str, text: str) -> int:
    return 50 if "iberror" in text and tool in _FATAL.findall(text) else 0


def parse_error(text: str, message: str) -> ParseError:
    """Build an error that quotes the tool's first message, which is the root cause of the later ones."""
    cause = _CAUSE.search(text)
    return ParseError(f"{message}; the tool reported: {cause[1] or cause[2]}" if cause else message)
