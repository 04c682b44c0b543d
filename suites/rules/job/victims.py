"""Timeouts and lost connections name the ranks that waited. These rules look for the one that they waited for."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence

from seatrial.core.majority import majority
from seatrial.core.model import Finding, Status
from seatrial.core.text import counted
from seatrial.parsers.job.events import Event, JobLog
from seatrial.parsers.job.writers import host_name
from seatrial.suites.rules.job.errors import Error, rules
from seatrial.suites.rules.job.origins import Origin, conclude, finding_of, origin_of_ranks
from seatrial.suites.rules.job.result import Cause, Triage

MORE_EVIDENCE = (
    "Add the logs of all ranks, Flight Recorder dumps (TORCH_NCCL_DUMP_ON_TIMEOUT=1), or `ncclras` output from while "
    "it hangs. `seatrial triage --job ID --check` reads Slurm's record and the hosts' kernel logs."
)
CHECK_HOST = (
    "Check that host with `seatrial run`, and read that rank's last lines. The log alone is no reason to drain."
)
#: With more silent ranks than this, the launcher probably stopped them before they could time out.
_MAX_SILENT_FRACTION = 0.25
#: Collectives in which every rank gives a tensor of one size.
_EQUAL_SIZES = ("ALLREDUCE", "BROADCAST", "_ALLGATHER_BASE", "_REDUCE_SCATTER_BASE")
_TRANSFERS = ("SEND", "RECV", "COALESCED")


class Victims:
    def __init__(self, errors: Sequence[Error], log: JobLog) -> None:
        self._log, self._layout = log, log.layout
        self.timeouts = [error for error in errors if error.rule.role == "timeout"]
        self._losses = [error for error in errors if error.rule.role == "lost_peer"]
        self.events = [event for error in (*self.timeouts, *self._losses) for event in error.events]
        states = (event for error in errors if error.rule.name == "dump_request" for event in error.events)
        waiting = [*self.events, *(event for event in states if int(event.fields["seq"]) > int(event.fields["done"]))]
        self.ranks = {rank for event in waiting if (rank := self._layout.rank_of(event.writer)) is not None}

    def odd_collective(self) -> Triage | None:
        """Ranks that time out in another collective than the rest. Only all ranks' lines show that the group is one."""
        events = {e.writer.rank: e for error in self.timeouts for e in error.events if "op" in e.fields}
        calls = {rank: _call(e) for rank, e in events.items() if rank is not None and e.fields["op"] not in _TRANSFERS}
        if len(calls) < self._layout.world_size or len({events[rank].fields["seq"] for rank in calls}) != 1:
            return None
        if len(set(calls.values())) < 2:
            return None
        usual = majority(calls.values())
        odd = [rank for rank, call in calls.items() if usual and call != usual.value]
        kinds = "; ".join(
            f"{counted(count, 'rank')} called {call}" for call, count in Counter(calls.values()).most_common(4)
        )
        examples = {call: events[rank] for rank, call in reversed(calls.items())}
        rule = rules()["different_collectives"]
        quote = self._log.quote(*list(examples.values())[:3])
        return conclude(rule.cause, origin_of_ranks(odd, self._layout), f"{rule.message}: {kinds}", quote, rule.remedy)

    def silent_rank(self) -> Triage | None:
        layout, size = self._layout, self._layout.world_size
        silent = [rank for rank in range(size) if rank not in self.ranks]
        if not 0 < len(silent) <= len(self.ranks):
            return None
        # One host's log, or an excerpt, lacks the ranks at either end without their being silent.
        first, last = min(self.ranks), max(self.ranks)
        if not all(layout.has_seen(rank) or first < rank < last for rank in silent):
            return None
        origin = origin_of_ranks(silent, layout)
        hosts = set(map(layout.host_of_rank, silent))
        is_one_host = len(hosts) == 1 and (None not in hosts or silent[-1] - silent[0] == len(silent) - 1)
        is_whole_host = bool(origin.hosts) and hosts.isdisjoint(map(layout.host_of_rank, self.ranks))
        if not is_one_host or (len(silent) > max(1, _MAX_SILENT_FRACTION * size) and not is_whole_host):
            return None
        verb = "timed out" if self.timeouts else "lost a connection"
        message = f"{len(self.ranks)} of {size} ranks {verb}. It began at the silent one{'s' if silent[1:] else ''}"
        return conclude(Cause.UNDETERMINED, origin, message, self._log.quote(self.events[0]), CHECK_HOST)

    def lost_peer(self) -> Triage | None:
        """The host that others lost, and whose own ranks lost nobody."""
        layout = self._layout
        by_peer: dict[str, list[Event]] = defaultdict(list)
        for event in self.events:
            if peer := host_name(event.fields.get("peer")):
                by_peer[layout.name(peer)].append(event)
        witnesses = {layout.host_of(event.writer, event.file) for event in self.events}
        lost = [peer for peer in by_peer if peer not in witnesses]
        # After a timeout, the first rank to give up is the one that the others lose.
        if len(lost) != 1 or self.timeouts:
            return None
        message = f"The other ranks lost their connection to {lost[0]}, and the log does not say what happened there"
        quote = self._log.quote(*by_peer[lost[0]][:3])
        return conclude(Cause.UNDETERMINED, Origin((lost[0],)), message, quote, CHECK_HOST)

    def unexplained(self) -> Triage | None:
        if not self.events:
            return None
        message = (self.timeouts[0].rule if self.timeouts else rules()["lost_peer"]).message
        message += ". The log shows only those that waited"
        return conclude(Cause.UNDETERMINED, Origin(), message, self._log.quote(self.events[0]), MORE_EVIDENCE)

    def note(self) -> Finding:
        who = counted(len(self.ranks), "rank") if self.ranks else "Other processes"
        message = (
            f"{who} timed out or lost a connection. That follows from the first failure, and is no fault of theirs"
        )
        return finding_of(Status.WARN, Origin(), message, self._log.quote(self.events[0]), "")


def _call(event: Event) -> str:
    operation, size = event.fields["op"], event.fields.get("count")
    return f"{operation} on {size} elements" if size and operation in _EQUAL_SIZES else operation
