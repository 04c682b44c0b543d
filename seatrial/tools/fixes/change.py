"""Plans, applies and reverses a change on many hosts."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TypeVar

from seatrial.core.errors import UsageError
from seatrial.core.model import Status
from seatrial.core.structs import replace
from seatrial.tools.fixes import journal
from seatrial.tools.fixes.host import Host, HostSnapshot
from seatrial.tools.fixes.journal import Entry
from seatrial.tools.fixes.steps import Action, Interrupted, Plan, Refusal, Undetermined

T = TypeVar("T")


@dataclass
class Change:
    id: str
    snapshot: HostSnapshot
    #: The hosts that have something to do.
    entries: dict[str, Entry] = field(default_factory=dict)
    refusals: dict[str, Refusal] = field(default_factory=dict)
    #: It was started by an earlier command, and its journals are on the hosts.
    resumed: bool = False
    #: Once set, no host begins another step.
    stop: threading.Event = field(default_factory=threading.Event)
    #: The lines that may have been added to each host's journal, used if it cannot be read back.
    sent: dict[str, set[str]] = field(default_factory=dict)
    #: Each journal as it was read back after a failure.
    confirmed: dict[str, Entry] = field(default_factory=dict)
    #: Why a host could not be rolled back.
    rollback_refusals: dict[str, Refusal] = field(default_factory=dict)

    def last_known(self, host: str) -> Entry:
        entry = self.entries[host]
        return self.confirmed.get(host) or replace(entry, progress=entry.progress | self.sent.get(host, set()))

    @property
    def is_aborted(self) -> bool:
        return self.snapshot.fix.all_or_nothing and bool(self.refusals)

    @property
    def active_hosts(self) -> list[str]:
        return [] if self.is_aborted else [host for host in self.entries if host not in self.refusals]

    def run_on(self, hosts: Iterable[str], work: Callable[[Host], T]) -> dict[str, T]:
        """Run `work` on the hosts in parallel. A host that refuses goes into `refusals`, and has no result."""
        names = list(hosts)

        def attempt(name: str) -> T | Refusal:
            try:
                return work(self.snapshot.hosts[name])
            except Refusal as refusal:
                return refusal

        outcomes = dict(self.snapshot.connections.each(attempt, names))
        in_order = [(name, outcomes[name]) for name in names]
        self.refusals |= {name: outcome for name, outcome in in_order if isinstance(outcome, Refusal)}
        return {name: outcome for name, outcome in in_order if not isinstance(outcome, Refusal)}


def prepare(snapshot: HostSnapshot) -> Change:
    """Resume an interrupted change or plan a new one, and check its guards. Nothing is changed."""
    change = Change(journal.new_id(snapshot.fix.name), snapshot)
    journals = change.run_on(snapshot.hosts, lambda host: host.journals)
    if unfinished := [entry.id for entries in journals.values() for entry in entries.values() if entry.is_unfinished]:
        change.id, change.resumed = min(unfinished), True
        _read_entries(change, journals)
        if any(entry.is_being_undone for entry in change.entries.values()):
            raise UsageError(f"{change.id} is partly undone; finish that first: seatrial fix --undo {change.id}")
    elif not change.is_aborted:
        plans = {
            host: plan for host, plan in change.run_on(journals, lambda host: _plan(host, change.id)).items() if plan
        }
        partners = tuple(snapshot.hosts[host].hostname for host in plans) if snapshot.fix.all_or_nothing else ()
        change.entries = {host: Entry(change.id, plan, partners) for host, plan in plans.items()}
    change.run_on(
        change.active_hosts, lambda host: _check_guards(host, (s.do for s in change.entries[host.name].plan.steps))
    )
    return change


def _plan(host: Host, change_id: str) -> Plan | None:
    plan = host.snapshot.fix.plan(host, change_id)
    if plan is None:
        _require_verdicts(host)
    return plan


def _require_verdicts(host: Host) -> None:
    faulty = {result.check for result in host.results if result.status in (Status.FAIL, Status.WARN)}
    for result in host.results:
        # A check that is only blocked by a fault in another of these does not count.
        is_unknown = result.status is Status.UNKNOWN and result.blocked_by not in faulty
        if is_unknown or result.reason in ("needs_tool", "needs_sudo"):
            raise Undetermined(f"{result.check} has no verdict: {result.message}")


def _read_entries(change: Change, journals: dict[str, dict[str, Entry]]) -> None:
    change.entries = {host: entries[change.id] for host, entries in journals.items() if change.id in entries}
    if not change.refusals:
        partners = {partner for entry in change.entries.values() for partner in entry.partners}
        absent = partners and partners - {host.hostname for host in change.snapshot.hosts.values()}
        if absent:
            raise UsageError(f"{change.id} was also applied to {', '.join(sorted(absent))}; name all of its hosts")


def _check_guards(host: Host, actions: Iterable[Action]) -> None:
    host.run(journal.guards_command(actions))


def apply(change: Change) -> HostSnapshot:
    """Write the journals, run the steps and verify, each phase on all hosts in turn. Return the new snapshot."""

    def run_steps(host: Host) -> None:
        for number, step in enumerate(change.entries[host.name].plan.steps, 1):
            if change.stop.is_set():
                raise Interrupted(f"stopped before step {number}")
            _run_step(change, host, str(number), step.do)

    def run_proofs(host: Host) -> None:
        for proof in change.entries[host.name].plan.proofs:
            _run(host, proof, proof.command)

    if not change.resumed:
        change.run_on(change.active_hosts, lambda host: host.run(journal.write_command(change.entries[host.name])))
    started = change.active_hosts
    change.run_on(started, run_steps)
    # If only the connection was lost, this waits for the step that is still running on the host.
    _reread_journals(change, [host for host in started if isinstance(change.refusals.get(host), Undetermined)])
    change.run_on(change.active_hosts, run_proofs)
    after = change.snapshot.refresh()
    change.run_on(change.active_hosts, lambda host: _verify(after.hosts[host.name]))
    if change.is_aborted:
        _roll_back(change, started)
        return after
    _roll_back(change, [host for host in started if isinstance(change.refusals.get(host), Interrupted)])
    # An unreachable host keeps its journal open, so that the next run finishes the change.
    ended = [host for host in started if not isinstance(change.refusals.get(host), Undetermined)]
    change.run_on(ended, lambda host: _mark(change, host, "closed"))
    _reread_journals(change, [host for host in ended if host in change.refusals])
    return after


def _verify(host: Host) -> None:
    if host.unrepaired:
        raise Refusal(f"the steps succeeded, but the fault remains: {host.unrepaired[0].message}")
    _require_verdicts(host)


def _reread_journals(change: Change, hosts: list[str]) -> None:
    def read(name: str) -> None:
        change.confirmed.pop(name, None)
        with contextlib.suppress(Refusal):
            text = change.snapshot.hosts[name].run(journal.progress_command(change.id), journal.ACTION_SECONDS)
            change.confirmed[name] = replace(change.entries[name], progress=journal.parse_progress(text))

    list(change.snapshot.connections.each(read, hosts))


def _roll_back(change: Change, hosts: list[str]) -> None:
    """Undo the change where the journal can be read: only it shows which steps were run and which were skipped."""
    _reread_journals(change, hosts)
    entries = {host: change.confirmed.pop(host) for host in hosts if host in change.confirmed}
    reverse = Change(change.id, change.snapshot, entries, sent=change.sent)
    undo(reverse)
    change.confirmed |= reverse.confirmed
    change.rollback_refusals = reverse.refusals


def prepare_undo(snapshot: HostSnapshot, change_id: str) -> Change:
    change = Change(change_id, snapshot)
    journals = change.run_on(snapshot.hosts, lambda host: host.journals)
    _read_entries(change, journals)
    if not (change.entries or change.refusals):
        known = sorted({known for entries in journals.values() for known in entries})
        raise UsageError(f"no host has a change {change_id}" + (f"; they have {', '.join(known)}" if known else ""))
    change.entries = {host: entry for host, entry in change.entries.items() if "undone" not in entry.progress}
    if snapshot.fix.all_or_nothing:
        change.run_on(
            change.active_hosts,
            lambda host: _check_guards(host, dict(change.entries[host.name].undo_actions()).values()),
        )
    return change


def undo(change: Change) -> None:
    def reverse(host: Host) -> None:
        for label, action in change.entries[host.name].undo_actions():
            _run_step(change, host, label, action)
        _mark(change, host, "undone")

    started = change.active_hosts
    change.run_on(started, reverse)
    _reread_journals(change, started)


def _mark(change: Change, host: Host, line: str) -> None:
    host.run(journal.mark_command(change.id, line))
    change.sent.setdefault(host.name, set()).add(line)


def _run_step(change: Change, host: Host, label: str, action: Action) -> None:
    sent = change.sent.setdefault(host.name, set())
    sent.add(f"begin {label}")
    _run(host, action, journal.action_command(change.id, label, action))
    sent.update((f"restored {label}", f"done {label}"))


def _run(host: Host, action: Action, command: str) -> None:
    try:
        host.run(command, journal.ACTION_SECONDS)
    except Refusal as refusal:
        raise type(refusal)(f"{action.says}: {refusal}") from None
