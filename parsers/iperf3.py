"""The report of `iperf3 --json`."""

from __future__ import annotations

import json

from msgspec import Struct

from seatrial.core.errors import ParseError


class Iperf3Run(Struct, frozen=True):
    #: The receiver's rate. The sender's also counts what is still in its buffers.
    gbit_s: float | None = None
    retransmits: int | None = None
    error: str | None = None


def parse(text: str) -> Iperf3Run:
    try:
        report, _ = json.JSONDecoder().raw_decode(text, text.index("{"))
        if error := report.get("error"):
            return Iperf3Run(error=str(error))
        end = report["end"]
        return Iperf3Run(end["sum_received"]["bits_per_second"] / 1e9, end["sum_sent"].get("retransmits"))
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError, OverflowError):
        raise ParseError("iperf3 printed no report") from None
