"""Pasted output of ping."""

from __future__ import annotations

from collections.abc import Sequence

from seatrial.checks import Findings, kind
from seatrial.core.structs import replace
from seatrial.parsers import ping
from seatrial.parsers.ping import Ping
from seatrial.suites.rules.ping import ETHERNET_PAYLOAD, diagnose


def _judge(runs: Sequence[Ping], findings: Findings) -> None:
    small = {run.destination: run for run in runs if (run.payload_bytes or 0) <= ETHERNET_PAYLOAD and run.received}
    for run in runs:
        if symptom := diagnose(run, None if run in small.values() else small.get(run.destination)):
            path = f"path to {run.destination}" if run.destination else "path"
            findings.append(replace(symptom.finding, component=path))


kind("ping", detect=ping.detect, parse=ping.parse, judge=_judge)
