"""Saved kernel logs."""

from __future__ import annotations

from seatrial.checks import kind
from seatrial.core.errors import ParseError
from seatrial.core.structs import replace
from seatrial.parsers.kernel import lines
from seatrial.parsers.kernel.events import KernelLog
from seatrial.parsers.kernel.log import parse
from seatrial.suites.rules.kernel.events import rate


class _Excerpt(KernelLog):
    is_excerpt = True


def _parse_excerpt(text: str) -> KernelLog:
    if not lines.detect(text):
        raise ParseError("it contains no kernel log line")
    log = parse(lines.without_prose(text))
    if not log.unrecognised and (why := lines.why_incomplete(text)):
        raise ParseError(why)
    return replace(_Excerpt(**vars(log)), events=tuple(map(rate, log.events)))


kind("dmesg", detect=lines.detect, parse=_parse_excerpt, provides=lambda log: {"kernel_log": log}, own_prefixes="times")
