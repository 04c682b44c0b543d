"""Saved output of `ipmitool sel list` and `sel elist`."""

from __future__ import annotations

import math

from seatrial.checks import Findings, kind
from seatrial.core.model import Part, Status
from seatrial.fixtures.host.bmc import CLEAR_LOG
from seatrial.fixtures.host.counters import DAY
from seatrial.parsers import ipmitool
from seatrial.parsers.ipmitool import BmcEvent
from seatrial.suites.rules.bmc import LOG_STOPPED, open_faults

#: A log holds years of events, and the text does not say when the host was last repaired or restarted.
RECENT_DAYS = 30
#: The separators before a record's event, and before its Asserted or Deasserted, which an old ipmitool leaves out.
_TO_EVENT, _TO_STATE = 4, 5


def _is_cut_off(events: list[BmcEvent]) -> bool:
    if not events or "OEM record" in events[-1].line:
        return False
    *earlier, last = (event.line.count("|") for event in events if "OEM record" not in event.line)
    return last < (_TO_STATE if min(earlier, default=0) >= _TO_STATE else _TO_EVENT)


def _judge(events: list[BmcEvent], findings: Findings) -> None:
    for event, rule in open_faults(events):
        part = Part(event.sensor, event.sensor_name or None, quote=event.line)
        message, days = f"The BMC logged {event.sensor}: {event.text or 'an event'}", (event.seconds_ago or 0) / DAY
        if RECENT_DAYS < days < math.inf:
            remedy = f"{rule.remedy} If it has been repaired: {CLEAR_LOG}"
            findings.warn(part, f"{message}, {days:.0f} days before the end of the log", remedy=remedy)
        else:
            findings.add(rule.severity, part, message, remedy=rule.remedy)
    if _is_cut_off(events):
        findings.unknown("BMC event log", "The last record is cut off", remedy="Provide all of `ipmitool sel elist`.")
    if events and events[-1].is_asserted and events[-1].text.startswith(LOG_STOPPED):
        message = "The BMC's event log is full or disabled, so new faults are not recorded"
        findings.add(Status.WARN, "BMC event log", message, evidence=events[-1].line, remedy=CLEAR_LOG)


kind("ipmitool-sel", detect=ipmitool.detect_events, parse=ipmitool.parse_saved_events, judge=_judge)
