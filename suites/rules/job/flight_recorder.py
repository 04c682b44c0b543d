"""Compares the ranks' Flight Recorder dumps, to find the rank that is behind or that calls a different collective."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from seatrial.core.majority import majority
from seatrial.core.model import Status
from seatrial.core.text import counted
from seatrial.parsers.job.flight_recorder import Call, Dump, GroupState
from seatrial.parsers.job.layout import Layout
from seatrial.suites.rules.job.errors import rules
from seatrial.suites.rules.job.origins import Origin, conclude, finding_of, origin_of_ranks
from seatrial.suites.rules.job.result import Cause, Triage
from seatrial.suites.rules.job.victims import CHECK_HOST
from seatrial.suites.rules.nccl.warnings import abbreviated

#: Collectives in which every rank gives a tensor of one size and type.
_EQUAL_INPUTS = ("all_reduce", "broadcast", "reduce", "_all_gather_base", "_reduce_scatter_base")
#: Collectives that some ranks can finish while another has not begun.
_ONE_WAY = ("broadcast", "reduce", "gather", "scatter")


@dataclass(frozen=True)
class _Group:
    name: str
    states: Mapping[int, GroupState]
    members: Collection[int]

    @property
    def is_stalled(self) -> bool:
        return any(state.unfinished is not None for state in self.states.values())

    @property
    def awaited(self) -> int:
        """The first collective that some rank has not finished. Gloo marks none as unfinished, so there the last."""
        unfinished = [state.unfinished for state in self.states.values() if state.unfinished is not None]
        return min(unfinished) if unfinished else max(state.last for state in self.states.values())

    def describe(self, sequence: int) -> str:
        call = next((state.calls[sequence] for state in self.states.values() if sequence in state.calls), None)
        return f"{call.operation if call else 'collective'} number {sequence} of process group {self.name}"


def judge_dumps(dumps: Mapping[int, Dump], layout: Layout) -> Triage:
    groups = _groups(dumps)
    stalled = [group for group in groups if group.is_stalled]
    return (
        next((result for group in groups for result in _mismatches(group, layout)), None)
        or _stuck(stalled, layout)
        or _behind(groups, dumps, layout)
        or _absent(groups, stalled, dumps, layout)
        or _stalled(stalled, dumps, layout)
    )


def _groups(dumps: Mapping[int, Dump]) -> list[_Group]:
    states: dict[str, dict[int, GroupState]] = defaultdict(dict)
    listed: dict[str, frozenset[int]] = {}
    for rank, dump in sorted(dumps.items()):
        listed |= dump.members
        for name, state in dump.groups.items():
            states[name][rank] = state
    everyone = set(dumps).union(*set(listed.values()))
    groups = []
    for name, by_rank in states.items():
        description = next(iter(by_rank.values())).description
        members = everyone if description == "default_pg" else {*by_rank, *listed.get(name, ())}
        label = name if description in ("", "undefined") else f"{name} ({description})"
        groups.append(_Group(label, by_rank, members))
    return groups


def _comparable(call: Call) -> str:
    return f"{call.operation} on {call.inputs}" if call.operation in _EQUAL_INPUTS else call.operation


def _mismatches(group: _Group, layout: Layout) -> Iterator[Triage]:
    by_sequence: dict[int, dict[int, str]] = defaultdict(dict)
    for rank, state in group.states.items():
        for sequence, call in state.calls.items():
            by_sequence[sequence][rank] = _comparable(call)
    for sequence, calls in sorted(by_sequence.items()):
        if len(kinds := Counter(calls.values())) > 1:
            usual, rule = majority(kinds), rules()["different_collectives"]
            odd = [rank for rank, call in calls.items() if usual and call != usual.value]
            lines = (
                f"{kind}: rank {abbreviated(r for r in calls if calls[r] == kind)}" for kind, _ in kinds.most_common(4)
            )
            message = f"The ranks call different collectives as number {sequence} of process group {group.name}"
            yield conclude(rule.cause, origin_of_ranks(odd, layout), message, "\n".join(lines), rule.remedy)


def _stuck(stalled: list[_Group], layout: Layout) -> Triage | None:
    """Ranks that never finished a collective which their peers have left behind. They were not waiting for anyone."""
    stuck: dict[int, tuple[_Group, int, int]] = {}
    for group in stalled:
        finished = max(state.finished for state in group.states.values())
        for rank, state in group.states.items():
            # When a link fails, some ranks can finish the collective in progress, but not the next.
            if state.unfinished is not None and state.unfinished < finished and _needs_all(state, finished):
                stuck.setdefault(rank, (group, state.unfinished, finished))
    if not stuck:
        return None
    evidence = "\n".join(
        f"Rank {rank} never finished {group.describe(unfinished)}; its peers finished number {finished}"
        for rank, (group, unfinished, finished) in sorted(stuck.items())[:4]
    )
    message = "A rank is behind: it stopped finishing collectives before its peers did"
    return conclude(Cause.UNDETERMINED, origin_of_ranks(stuck, layout), message, evidence, CHECK_HOST)


def _needs_all(state: GroupState, finished: int) -> bool:
    """Whether the rank's unfinished collectives, up to number `finished`, include one that needs every rank."""
    return any(
        (state.unfinished or 0) <= sequence <= finished and call.operation not in _ONE_WAY
        for sequence, call in state.calls.items()
    )


def _behind(groups: list[_Group], dumps: Mapping[int, Dump], layout: Layout) -> Triage | None:
    """A rank that is behind in one group may only be waiting in another."""
    behind: dict[int, _Group] = {}
    waiting = {rank for rank, dump in dumps.items() if dump.unfinished_transfer}
    for group in groups:
        awaited = group.awaited
        # A member with no entry of a group may have had it overwritten, unless the group waits or has only begun.
        is_current = group.is_stalled or awaited == 1
        absent = {rank for rank in group.members if is_current and rank in dumps and rank not in group.states}
        late = absent | {rank for rank, state in group.states.items() if state.last < awaited}
        behind |= dict.fromkeys(late, group)
        waiting |= {r for r, state in group.states.items() if state.unfinished is not None or (late and r not in late)}
    if culprits := sorted(behind.keys() - waiting):
        group = behind[culprits[0]]
        state = group.states.get(culprits[0])
        last = f"stopped after number {state.last}" if state else "has no entry in that group"
        others = counted(sum(state.last >= group.awaited for state in group.states.values()), "rank")
        evidence = f"Rank {culprits[0]} {last}; {others} called number {group.awaited}"
        message = f"A rank is behind: it never called {group.describe(group.awaited)}"
        return conclude(Cause.UNDETERMINED, origin_of_ranks(culprits, layout), message, evidence, CHECK_HOST)
    if any(rank not in dumps for group in groups for rank in group.members):
        return None
    if any(dump.unfinished_transfer for dump in dumps.values()) or len({g.name for g in behind.values()}) < 2:
        return None
    evidence = "\n".join(f"Rank {rank} never called {g.describe(g.awaited)}" for rank, g in sorted(behind.items())[:4])
    message = "The ranks wait for each other in different process groups"
    return conclude(Cause.APPLICATION, Origin(), message, evidence, "Call the collectives in one order on every rank.")


def _absent(groups: list[_Group], stalled: list[_Group], dumps: Mapping[int, Dump], layout: Layout) -> Triage | None:
    """A rank that died writes no dump. If most are missing, they were probably not given to us."""
    absent = {rank for group in stalled or groups for rank in group.members if rank not in dumps}
    if not absent or len(absent) > len(dumps) or len(dumps) < 2:
        return None
    group = next(group for group in stalled or groups if not absent.isdisjoint(group.members))
    evidence = f"{counted(len(group.states), 'rank')} reached {group.describe(group.awaited)}"
    message = "A rank left no dump, so it died or froze before the others timed out, unless its file was left out"
    return conclude(Cause.UNDETERMINED, origin_of_ranks(absent, layout), message, evidence, CHECK_HOST)


def _stalled(stalled: list[_Group], dumps: Mapping[int, Dump], layout: Layout) -> Triage:
    transfers = [f"Rank {rank} waits in {d.unfinished_transfer}" for rank, d in dumps.items() if d.unfinished_transfer]
    if not (stalled or transfers):
        message = f"The dumps of {counted(len(dumps), 'rank')} agree, and show no unfinished collective"
        finding = finding_of(Status.UNKNOWN, Origin(), message, "", "Add the job's log, which shows how it ended.")
        return Triage(Cause.UNDETERMINED, findings=(finding,), shows_failure=False)
    origin, remedy = (
        Origin(),
        "Add every rank's dump, and the job's log. Test the network with `seatrial run -m fabric`.",
    )
    message, evidence = "Sends or receives never finished", "\n".join(transfers[:4])
    if stalled:
        group = stalled[0]
        waiting = {rank: state for rank, state in group.states.items() if state.unfinished == group.awaited}
        message = f"{len(waiting)} of {len(group.members)} ranks never finished {group.describe(group.awaited)}"
        evidence = f"It is unfinished on rank {abbreviated(waiting)}"
        queued = [rank for rank, state in waiting.items() if not state.has_started]
        if 0 < 2 * len(queued) < len(waiting):
            message += ". Every rank called it, but a GPU never started it"
            origin, remedy = origin_of_ranks(queued, layout), CHECK_HOST
    return conclude(Cause.UNDETERMINED, origin, message, evidence, remedy)
