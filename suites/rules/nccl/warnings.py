"""Turns NCCL's warnings into findings, by the rules in warnings.yaml. One warning on many ranks gives one finding."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from msgspec import Struct

from seatrial.checks import Findings
from seatrial.core.model import Status
from seatrial.core.precompiled import read_table
from seatrial.core.regex import regex
from seatrial.parsers.nccl.log import Complaint

_PEER = regex(r"(?:[Pp]eer:?|onnect to|recv from) ([\w.:%-]{1,255}?)(?:<\w{1,40}>|[, ]|$)")
_DEVICE = regex(r"(?:\bon dev |\bhca[ =]|open device |NET/IB ?: (?=\S{1,64}:\d))([\w.-]{1,64})")
_RANK = regex(r"[Rr]ank ?(\d{1,9})\]")
_MAX_NAMES = 8
_MAX_UNKNOWN = 5


class _Rule(Struct, frozen=True):
    pattern: str
    severity: str = "fail"
    secondary: bool = False
    origin: str = ""
    message: str = ""
    remedy: str = ""


@cache
def _rules() -> dict[re.Pattern[str], _Rule]:
    return {re.compile(entry["pattern"]): _Rule(**entry) for entry in read_table(Path(__file__).with_suffix(".yaml"))}


def origin_of(line: str) -> str:
    """The `origin` of the rule that explains a line of NCCL's, if it has one."""
    return next((rule.origin for pattern, rule in _rules().items() if pattern.search(line)), "")


def explanation_of(line: str) -> tuple[str, str]:
    """The message and the remedy for a line of NCCL's."""
    for pattern, rule in _rules().items():
        if rule.message and (match := pattern.search(line)):
            return rule.message.format_map(match.groupdict()), rule.remedy
    return "NCCL stopped", "Run again with NCCL_DEBUG=INFO; the first NCCL WARN line has the cause."


def abbreviated(names: Iterable[object]) -> str:
    """The first few of the distinct names, and a count of the rest."""
    distinct = [str(name) for name in dict.fromkeys(names) if name is not None]
    rest = len(distinct) - _MAX_NAMES
    return ", ".join(distinct[:_MAX_NAMES]) + (f" and {rest} more" if rest > 0 else "")


def judge_warnings(complaints: Iterable[Complaint], findings: Findings, *, finished: bool = False) -> bool:
    """Report the causes. Return True if one of them stopped the job.

    finished: the job completed, so no warning was fatal, and closed connections are only ranks exiting.
    """
    known, unknown = _grouped(complaints)
    causes = [key for key in known if not key[0].secondary]
    has_cause = any(rule.severity == "fail" for rule, _ in causes)
    by_table_order = sorted(known.keys() - causes, key=lambda key: (list(_rules().values()).index(key[0]), key[1]))
    secondary = [] if has_cause or finished else by_table_order[:1]
    for rule, message in [*causes, *secondary]:
        _report(Status("warn" if finished else rule.severity), message, rule.remedy, known[rule, message], findings)
    for group in [] if has_cause else unknown[:_MAX_UNKNOWN]:
        remedy = "seatrial does not know this warning. If the job failed, start from it."
        _report(Status.WARN, f"NCCL warned: {group[0].message[:200]}", remedy, group, findings)
    return (has_cause and not finished) or bool(secondary)


def _grouped(
    complaints: Iterable[Complaint],
) -> tuple[dict[tuple[_Rule, str], list[Complaint]], list[list[Complaint]]]:
    """Group the known warnings by rule and message, and the unknown ones by their text without numbers."""
    known: dict[tuple[_Rule, str], list[Complaint]] = defaultdict(list)
    unknown: dict[str, list[Complaint]] = defaultdict(list)
    for complaint in complaints:
        text = complaint.line if complaint.message in complaint.line else complaint.message
        match = next(filter(None, (pattern.search(text) for pattern in _rules())), None)
        if not match:
            unknown[re.sub(r"0x\w+|\d+", "", complaint.message)].append(complaint)
        elif (rule := _rules()[match.re]).severity != "harmless":
            known[rule, rule.message.format_map(match.groupdict())].append(complaint)
    return known, list(unknown.values())


def _report(severity: Status, message: str, remedy: str, group: list[Complaint], findings: Findings) -> None:
    devices = abbreviated(match[1] for complaint in group if (match := _DEVICE.search(complaint.message)))
    peers = abbreviated(match[1] for complaint in group if (match := _PEER.search(complaint.message)))
    ranks = abbreviated(match[1] for complaint in group if (match := _RANK.search(complaint.message)))
    places = (("seen by rank", ranks), ("on", devices), ("peer", peers))
    where = "; ".join(f"{label} {names}" for label, names in places if names)
    subject = abbreviated(complaint.host for complaint in group) or devices or "NCCL"
    findings.add(severity, subject, f"{message}: {where}" if where else message, evidence=group[0].line, remedy=remedy)
