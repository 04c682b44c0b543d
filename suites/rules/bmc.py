"""Which IPMI events and sensor states are faults. The rules are in `bmc_events.yaml`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from pathlib import Path

from msgspec import Struct

from seatrial.core.model import Status
from seatrial.core.precompiled import read_table
from seatrial.core.regex import regex
from seatrial.parsers.ipmitool import BmcEvent

LOG_STOPPED = ("Log full", "All event logging disabled")
_WORD = regex(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")


class Rule(Struct, frozen=True):
    event: str
    severity: Status
    remedy: str
    type: str = ""
    name: str = ""
    incident: bool = False
    before_boot: bool = False
    ended_by: str = ""

    def is_ended_by(self, text: str) -> bool:
        return bool(self.ended_by) and _starts_with(text, self.ended_by)


def _starts_with(text: str, pattern: str) -> bool:
    return bool(re.match(rf"(?:{pattern})(?![a-z])", text, re.IGNORECASE))


@cache
def _rules() -> list[Rule]:
    table = read_table(Path(__file__).with_name("bmc_events.yaml"))
    return [
        Rule(**row | {"severity": Status(row["severity"]), "remedy": table["remedies"][row.get("remedy", "part")]})
        for row in table["rules"]
    ]


@lru_cache(maxsize=4096)
def rule_for(text: str, sensor_type: str, sensor_name: str) -> Rule | None:
    """The first rule that matches an event or state, or None if it is routine."""
    words = " ".join(_WORD.findall(sensor_name))
    for rule in _rules():
        matches_sensor = re.match(rule.type, sensor_type) and re.search(rule.name, words, re.IGNORECASE)
        if matches_sensor and _starts_with(text, rule.event):
            return rule
    return None


def open_faults(events: list[BmcEvent]) -> Iterator[tuple[BmcEvent, Rule]]:
    """The latest occurrence of each fault, except states that were later deasserted."""
    by_sensor: dict[str, dict[str, tuple[BmcEvent, Rule]]] = {}
    for event in events:
        faults = by_sensor.setdefault(event.sensor, {})
        for text, (_, earlier) in list(faults.items()):
            has_ended = earlier.is_ended_by(event.text) if event.is_asserted else event.text == text
            if has_ended and not earlier.incident:
                del faults[text]
        if event.is_asserted and (rule := rule_for(event.text, event.sensor_type, event.sensor_name)):
            faults[event.text] = (event, rule)
    for faults in by_sensor.values():
        yield from faults.values()
