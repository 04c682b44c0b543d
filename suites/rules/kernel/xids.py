"""Findings for NVIDIA's Xid (GPU) and SXid (NVSwitch) errors."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path

from msgspec import Struct

from seatrial.checks import Findings
from seatrial.core.model import Part, Status
from seatrial.core.precompiled import read_table
from seatrial.parsers.kernel.events import KernelLog, Xid
from seatrial.parsers.kernel.log import RECOVERY_ACTION_XID
from seatrial.suites.rules.kernel.events import quote

_CLEANUP_XID = 45


class Action(Struct, frozen=True):
    name: str
    #: A more drastic action has a higher rank.
    rank: int
    severity: Status
    remedy: str
    hours: float | None
    outlasts_reset: bool


class XidCode(Struct, frozen=True):
    #: hardware, driver or application.
    origin: str
    action: Action
    meaning: str


class XidTable(Struct, frozen=True):
    actions: Mapping[str, Action]
    codes: Mapping[int, XidCode]
    fatal_sxids: frozenset[int]

    def look_up(self, code: int) -> XidCode:
        return self.codes.get(code) or XidCode("unclassified", self.actions["not_listed"], "a code that is not listed")


@cache
def xid_table() -> XidTable:
    table = read_table(Path(__file__).with_suffix(".yaml"))
    actions = {
        name: Action(name, rank, Status(row["severity"]), row["remedy"], row.get("hours"), "outlasts_reset" in row)
        for rank, (name, row) in enumerate(table["actions"].items())
    }
    codes = {
        code: XidCode(origin, actions[action], meaning)
        for span, (origin, action, meaning) in table["xids"].items()
        for code in _codes(span)
    }
    return XidTable(actions, codes, frozenset(code for span in table["fatal_sxids"] for code in _codes(span)))


def _codes(span: int | str) -> range:
    first, _, last = str(span).partition("-")
    return range(int(first), int(last or first) + 1)


def _action(xid: Xid) -> Action:
    table = xid_table()
    action = table.look_up(xid.code).action
    if xid.code == RECOVERY_ACTION_XID and "Reboot" in xid.detail:
        return table.actions["restart_machine"]
    if xid.code == RECOVERY_ACTION_XID and "IMEX" in xid.detail:
        return table.actions["restart_imex"]
    return table.actions["none"] if action.name == "check_nvlink" and xid.detail == "non-fatal" else action


def is_cleared_by_reset(xid: Xid) -> bool:
    return not _action(xid).outlasts_reset


def needs_reset(xid: Xid) -> bool:
    return _action(xid).name == "reset_gpu"


def persistent_xids(log: KernelLog) -> list[Xid]:
    """The Xids that do not expire."""
    return [xid for xid in log.xids if _action(xid).hours is None]


def persistent_sxids(log: KernelLog) -> list[Xid]:
    return list(filter(_is_fatal, log.sxids))


def _by_device(xids: Iterable[Xid]) -> dict[str, list[Xid]]:
    devices = defaultdict(list)
    for xid in xids:
        devices[xid.address].append(xid)
    return devices


def _is_secondary(xid: Xid) -> bool:
    return xid.code in (_CLEANUP_XID, RECOVERY_ACTION_XID)


def _cause_rank(xid: Xid) -> tuple[bool, bool, bool]:
    """Rank an Xid as the root cause: failures first, then other hardware or driver errors."""
    is_system = xid_table().look_up(xid.code).origin != "application"
    return (
        _action(xid).severity is Status.FAIL and not _is_secondary(xid),
        is_system and not _is_secondary(xid),
        is_system,
    )


def report_xids(log: KernelLog, findings: Findings) -> None:
    """Report each GPU's root-cause Xid, with the most drastic action that any of its Xids requires."""
    recent = [
        xid for xid in log.xids if _action(xid).severity is not Status.PASS and log.is_recent(xid, _action(xid).hours)
    ]
    if log.cleared:
        findings.metric("cleared_xids", len({(each.address, each.code) for each in log.cleared}))
    a_gpu_failed = any(_cause_rank(xid)[0] for xid in recent)
    for address, xids in _by_device(recent).items():
        # When one GPU fails, the driver stops the jobs of the others, and asks for a reboot on each.
        if a_gpu_failed and all(map(_is_secondary, xids)):
            continue
        cause = max(xids, key=_cause_rank)
        code, action = xid_table().look_up(cause.code), max(map(_action, xids), key=lambda action: action.rank)
        severity, remedy = action.severity, action.remedy.replace("ADDRESS", address)
        message = f"Xid {cause.code} on GPU {address} ({code.origin}): {code.meaning}"
        message += f" ({cause.detail})" if cause.detail else ""
        others = [xid for xid in xids if xid.code != cause.code]
        if others:
            message += "; also Xid " + ", ".join(dict.fromkeys(str(xid.code) for xid in others))
        if earlier := [each for each in log.cleared if (each.address, each.code) == (address, cause.code)]:
            since = "a reset" if any(each.by_reset for each in earlier) else "it was acknowledged"
            message += f"; it has recurred since {since}"
        if action.name == "reset_gpu" and max(xid.last_at for xid in xids) < log.driver_loaded_at:
            severity, message = Status.WARN, f"{message}; the driver has since been reloaded"
        findings.add(
            severity,
            Part(f"GPU {address}", address),
            message,
            evidence=quote(cause, *others),
            remedy=remedy,
            fix="gpu-reset" if action.name in ("reset_gpu", "watch_memory") else None,
        )


def _is_fatal(sxid: Xid) -> bool:
    return sxid.detail == "fatal" or sxid.code in xid_table().fatal_sxids


def report_sxids(log: KernelLog, findings: Findings) -> None:
    recent = (sxid for sxid in log.sxids if _is_fatal(sxid) or log.is_recent(sxid, 24))
    for address, sxids in _by_device(recent).items():
        cause = max(sxids, key=_is_fatal)
        others = {sxid.code: sxid for sxid in sxids if sxid.code != cause.code}
        action = xid_table().actions["check_nvlink" if _is_fatal(cause) else "none"]
        findings.add(
            action.severity,
            Part(f"NVSwitch {address}", address),
            f"{'Fatal' if _is_fatal(cause) else 'Non-fatal'} SXid {cause.code} on NVSwitch {address}"
            + (f"; also SXid {', '.join(map(str, others))}" if others else ""),
            evidence=quote(cause, *others.values()),
            remedy=action.remedy,
        )
