"""Limits load to a number of nodes and a duration, least recently tested nodes first."""

from __future__ import annotations

import bisect
import time
from collections.abc import Collection, Mapping, Sequence
from functools import partial

from msgspec import Struct, field

from seatrial.checks.sources import Load
from seatrial.core.errors import Busy, NoVerdict
from seatrial.core.structs import replace
from seatrial.load.plan import Plan, Planning
from seatrial.load.session import Session

#: The skip message of a host that the budget left out. The user asked for that, so it fails no run.
OUTSIDE_BUDGET = "outside this run's load budget"
#: The time limit never reduces the hosts below this, since a fabric load needs a pair.
_MIN_HOSTS = 2


def plan_among(load: Load, planning: Planning, hosts: Collection[str], why: NoVerdict) -> Plan | None:
    """Plan a load on these hosts only. The others are skipped with `why`."""
    for host in planning.hosts:
        if host not in hosts:
            planning.leave_out(host, why)
    planning.hosts = [host for host in planning.hosts if host in hosts]
    plan: Plan | None = load.plan(planning) if planning.hosts else None
    return plan


class Budget(Struct):
    nodes: int | None
    seconds: float | None
    #: The higher, the more recently a host was loaded.
    last_loaded: Mapping[str, int]
    _loads: Sequence[Load] = ()
    _hosts_by_load: dict[str, set[str]] = field(default_factory=dict)
    _started: float | None = None

    def restrict(self, loads: list[Load]) -> list[Load]:
        """Return the loads, changed to plan only what fits the budget."""
        self._loads = [load for load in loads if not load.reads_only]
        return [load if load.reads_only else replace(load, plan=partial(self._plan, load)) for load in loads]

    def _plan(self, load: Load, planning: Planning) -> Plan | None:
        for host in planning.hosts:
            if (planning.fleet.targets[host].scheduled or {}).get("drained") and not planning.options.force:
                planning.leave_out(host, Busy("the scheduler has drained it", remedy="Give --force to load it."))
        planning.hosts = [host for host in planning.hosts if host not in planning.left_out]
        self._hosts_by_load = self._hosts_by_load or self._allocate(planning)
        chosen = self._hosts_by_load[load.name]
        if self.nodes is not None and len(chosen) >= self.nodes:
            # The budget is spent on other hosts, so a busy one is owed no more load than an idle one.
            for host, why in planning.left_out.items():
                if isinstance(why, Busy):
                    planning.left_out[host] = Busy(why.message, evidence=why.evidence, optional=True)
        plan = plan_among(load, planning, chosen, Busy(OUTSIDE_BUDGET, optional=True))
        return plan and replace(plan, run=partial(self._run_if_time_is_left, plan))

    def _allocate(self, planning: Planning) -> dict[str, set[str]]:
        """Choose as many idle hosts as the time allows. If it is too short even for two, drop loads instead."""
        by_priority = sorted(
            planning.hosts, key=lambda host: (host not in planning.chosen, self.last_loaded.get(host, 0))
        )
        queue = by_priority[: self.nodes]
        if self.seconds is None:
            return {load.name: set(queue) for load in self._loads}
        fitting = bisect.bisect_right(
            range(1, len(queue) + 1),
            self.seconds,
            key=lambda count: sum(_estimate(load, planning, queue[:count]) for load in self._loads),
        )
        chosen, left = queue[: max(fitting, _MIN_HOSTS)], self.seconds
        allocated: dict[str, set[str]] = {}
        for load in self._loads:
            needed = _estimate(load, planning, chosen)
            allocated[load.name] = set()
            if needed <= left:
                allocated[load.name].update(chosen)
                left -= needed
        return allocated

    def _run_if_time_is_left(self, plan: Plan, session: Session) -> None:
        """Check the clock again, since estimates can be wrong. A load that has started is never cut short."""
        now = time.monotonic()
        self._started = now if self._started is None else self._started
        if self.seconds is None or now - self._started + plan.seconds <= self.seconds:
            plan.run(session)
            return
        for host in plan.hosts:
            session.leave_out(host, Busy(OUTSIDE_BUDGET, optional=True))


def _estimate(load: Load, planning: Planning, hosts: list[str]) -> float:
    try:
        plan = plan_among(load, replace(planning, left_out={}), set(hosts), Busy(OUTSIDE_BUDGET, optional=True))
    except Exception:
        return 0.0  # The real planning raises the same error, and reports it.
    return plan.seconds if plan else 0.0
