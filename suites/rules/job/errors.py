"""Rates the errors of a job's log by the rules in errors.yaml."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

from seatrial.core.model import Status
from seatrial.core.precompiled import read_table
from seatrial.core.structs import replace
from seatrial.parsers.job.events import EXCEPTION, Event, Group, JobLog
from seatrial.parsers.job.log import LogReader
from seatrial.parsers.job.phrases import PhraseTable
from seatrial.suites.rules.job.result import Cause
from seatrial.suites.rules.kernel.xids import xid_table
from seatrial.suites.rules.nccl.warnings import explanation_of

Role = Literal[
    "cause", "rdma", "accusation", "death", "vague", "timeout", "lost_peer", "notice", "stop", "teardown", "harmless"
]


@dataclass(frozen=True)
class Rule:
    name: str
    role: Role = "cause"
    cause: Cause = Cause.UNDETERMINED
    match: Sequence[str] = ()
    exits: Sequence[str] = ()
    message: str = ""
    remedy: str = ""
    crash: bool = False
    survivable: bool = False
    early: bool = False
    per_host: bool = False
    of_host: bool = False
    spreads: bool = False

    @property
    def is_hardware_sign(self) -> bool:
        """No teardown raises it."""
        return self.cause is Cause.HARDWARE and self.role == "cause" and not self.survivable

    @property
    def is_own_bug(self) -> bool:
        """No network fault causes it. But a process that dies of it stops answering, as a dead link does."""
        return self.cause is Cause.APPLICATION and self.name != EXCEPTION and not self.crash

    @property
    def order(self) -> int:
        return list(rules()).index(self.name)


@dataclass(frozen=True)
class Error:
    """One rule's error, with each writer's first line of it, in the order of the log."""

    rule: Rule
    events: Sequence[Event]
    #: How many lines have it.
    count: int
    #: It was logged as a mere warning.
    is_tolerated: bool
    #: How many lines of progress follow its last line.
    progress_after: int

    @property
    def first(self) -> Event:
        return self.events[0]

    @property
    def wording(self) -> tuple[str, str]:
        """The message and the remedy."""
        if self.rule.name == EXCEPTION:
            return f"The job raised {self.first.fields['summary']}", self.rule.remedy
        return (self.rule.message, self.rule.remedy) if self.rule.message else explanation_of(self.first.text)

    def only(self, events: Sequence[Event]) -> Error | None:
        return replace(self, events=events) if events else None


@cache
def rules() -> Mapping[str, Rule]:
    table = read_table(Path(__file__).with_suffix(".yaml"))
    return {name: Rule(name, **row | {"cause": Cause(row.get("cause", "undetermined"))}) for name, row in table.items()}


@cache
def error_phrases() -> PhraseTable:
    return PhraseTable({name: rule.match for name, rule in rules().items()})


def new_reader() -> LogReader:
    return LogReader(error_phrases(), final=(name for name, rule in rules().items() if rule.role == "notice"))


def errors_in(log: JobLog) -> list[Error]:
    """Its errors, with the launchers' reports of a process merged into the error that the process printed."""
    merged: dict[tuple[str, str, bool], list[Group]] = {}
    for name, group in _rated_groups(log):
        merged.setdefault((name, group.detail if name == EXCEPTION else "", group.is_tolerated), []).append(group)
    files = {file: order for order, file in enumerate(log.files)}
    errors = [
        Error(
            rules()[name],
            sorted((e for group in groups for e in group.events.values()), key=lambda e: (files[e.file], e.line)),
            max(group.count for group in groups),
            is_tolerated,
            min(map(log.progress_after, groups)),
        )
        for (name, _, is_tolerated), groups in merged.items()
    ]
    return sorted(errors, key=lambda error: (files[error.first.file], error.first.line))


def _rated_groups(log: JobLog) -> Iterator[tuple[str, Group]]:
    for group in log.errors.values():
        is_harmless = rules()[group.name].role == "harmless" or (group.name == "xid" and not _condemns(group.detail))
        if group.events and not is_harmless:
            yield group.name, group
    for group in log.exits.values():
        yield from ((name, group) for name, rule in rules().items() if group.events and group.detail in rule.exits)


def _condemns(xid: str) -> bool:
    code = xid_table().look_up(int(xid))
    return code.origin == "hardware" and code.action.severity is Status.FAIL
