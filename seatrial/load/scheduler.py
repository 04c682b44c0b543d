"""Shows the plan of every load, then runs them one after another, so that no two share a host."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any, Protocol

from seatrial.checks import Fleet
from seatrial.checks.sources import Load
from seatrial.checks.trials import DRY_RUN
from seatrial.checks.view import as_no_verdict
from seatrial.core.console import confirm, say
from seatrial.core.errors import Busy, NotApplicable, NoVerdict
from seatrial.core.hostnames import fold
from seatrial.core.model import Evidence
from seatrial.core.text import duration, names_of
from seatrial.load.idle_check import why_not_idle, why_not_idle_now
from seatrial.load.locks import Locks
from seatrial.load.plan import LoadOptions, Plan, Planning
from seatrial.load.session import Session
from seatrial.transport.remote import Connections

Append = Callable[[str, Mapping[str, Any]], None]
Planned = tuple[Plan | None, dict[str, NoVerdict]]
_ASK_SECONDS = 60


class Allocator(Protocol):
    """Gets hosts from a scheduler, once the plan shows which are needed."""

    @property
    def unavailable(self) -> Mapping[str, NoVerdict]: ...

    def acquire(self, hosts: Sequence[str], seconds: float, dry_run: bool) -> None: ...


def run_loads(
    loads: Sequence[Load],
    fleet: Fleet,
    connections: Connections,
    options: LoadOptions,
    append: Append,
    allocator: Allocator | None = None,
    checks_by_load: Mapping[str, Sequence[str]] | None = None,
) -> None:
    run_once = cache(connections.run)  # A load may be planned many times.

    def ask(commands: Mapping[str, str]) -> dict[str, Evidence]:
        return dict(connections.each(lambda host: run_once(host, commands[host], _ASK_SECONDS), commands))

    def make_plan(load: Load, unavailable: Mapping[str, NoVerdict]) -> Planned:
        even_if_busy = options.force or load.reads_only
        not_allocated = allocator.unavailable if allocator and not even_if_busy else {}
        excluded = _excluded_hosts(fleet, {**unavailable, **not_allocated}, even_if_busy)
        hosts = [host for host in fleet.targets if host not in excluded]
        return _plan(load, Planning(fleet, hosts, options, excluded, fleet.hosts_judged_on(load.name), ask))

    plans = {load.name: make_plan(load, {}) for load in loads}
    loading = [plans[load.name] for load in loads if not load.reads_only]
    _show({load.name: plans[load.name] for load in loads if not load.reads_only}, checks_by_load or {})
    hosts = list(dict.fromkeys(host for plan, _ in loading if plan for host in plan.hosts))
    if allocator:
        allocator.acquire(hosts, sum(plan.seconds for plan, _ in loading if plan), options.dry_run)
        hosts = [host for host in hosts if options.force or host not in allocator.unavailable]
    with Locks(connections) as locks:
        busy = {host: why for host, why in connections.each(locks.take, [] if options.dry_run else hosts) if why}
        reader = Session("", fleet, connections, lambda entry: None)

        def why_unavailable(host: str) -> NoVerdict | None:
            if host not in hosts:
                return Busy("it was not in the plan that was shown")
            return locks.take(host) or (None if options.force else why_not_idle_now(reader, host))

        def recheck(load: Load) -> Planned:
            """Check the hosts again, since a job may have started, and replan without those that are unavailable."""
            excluded, checked = dict(busy), set[str]()
            plan, left_out = make_plan(load, excluded) if excluded or allocator else plans[load.name]
            while plan and (unchecked := [host for host in plan.hosts if host not in checked]):
                checked.update(unchecked)
                if found := {host: why for host, why in connections.each(why_unavailable, unchecked) if why}:
                    excluded |= found
                    busy.update({host: why for host, why in found.items() if isinstance(why, Busy)})
                    plan, left_out = make_plan(load, excluded)
            return plan, left_out

        remaining = {name: plan.seconds for name, (plan, _) in plans.items() if plan}
        for load in loads:
            remaining.pop(load.name, None)
            plan, left_out = plans[load.name] if load.reads_only or options.dry_run else recheck(load)
            title, seconds = (plan.steps[0], plan.seconds) if plan else (load.name, 0)
            session = Session(title, fleet, connections, partial(append, load.name), seconds, sum(remaining.values()))
            for host, why in left_out.items():
                session.leave_out(host, why)
            problem = plan and _run(plan, session, options, load.reads_only)
            if connections.cancelled.is_set():
                problem = problem or "the load was stopped"
                connections.cancelled.clear()
            append(load.name, {"unfinished": problem})


def _excluded_hosts(fleet: Fleet, unavailable: Mapping[str, NoVerdict], even_if_busy: bool) -> dict[str, NoVerdict]:
    def why_excluded(host: str) -> NoVerdict | None:
        with fleet.brief_view(host) as view:
            return None if even_if_busy and not view.evidence.error else why_not_idle(view)

    return {host: why for host in fleet.targets if (why := unavailable.get(host) or why_excluded(host))}


def _plan(load: Load, planning: Planning) -> Planned:
    try:
        plan: Plan | None = load.plan(planning) if planning.hosts else None
    except Exception as error:
        plan = None
        for host in planning.hosts:
            planning.leave_out(host, as_no_verdict(error, load.name))
    return plan if plan and plan.hosts else None, planning.left_out


def _show(planned: Mapping[str, Planned], checks_by_load: Mapping[str, Sequence[str]]) -> None:
    plans = [plan for plan, _ in planned.values() if plan]
    if plans:
        say(f"Load plan, about {duration(sum(plan.seconds for plan in plans))}:")
    elif planned:
        say("No load is planned:")
    for plan in plans:
        say(f"  {plan.steps[0]} on {fold(plan.hosts)}, about {duration(plan.seconds)}")
        for step in plan.steps[1:]:
            say(f"    {step}")
    for (message, remedy, loads), hosts in _left_out(planned, with_inapplicable=not plans).items():
        checks = [check for load in loads for check in checks_by_load.get(load, [load])]
        scope = "" if len(loads) == len(planned) else f" ({names_of(checks, 3)})"
        say(f"  Left out, {fold(hosts)}{scope}: {message}. {remedy}".rstrip())


def _left_out(
    planned: Mapping[str, Planned], with_inapplicable: bool
) -> dict[tuple[str, str, tuple[str, ...]], list[str]]:
    """Group the hosts by the message, the remedy, and the loads that they are left out of for that reason."""
    loads_by_reason: dict[tuple[str, str, str], list[str]] = {}
    for name, (_, left_out) in planned.items():
        for host, why in left_out.items():
            if with_inapplicable or not isinstance(why, NotApplicable):
                loads_by_reason.setdefault((host, why.message, why.remedy), []).append(name)
    hosts: dict[tuple[str, str, tuple[str, ...]], list[str]] = {}
    for (host, message, remedy), loads in loads_by_reason.items():
        hosts.setdefault((message, remedy, tuple(loads)), []).append(host)
    return hosts


def _run(plan: Plan, session: Session, options: LoadOptions, reads_only: bool) -> str | None:
    """Run the plan. Return why it did not finish, or None."""
    if options.dry_run and not reads_only:
        return DRY_RUN
    if plan.question and not (options.yes or confirm(plan.question)):
        for host in plan.hosts:
            session.leave_out(host, Busy(f"not confirmed: {plan.question}", remedy="Use --yes to confirm."))
        return None
    if not reads_only:
        session.progress("starting")
    try:
        plan.run(session)
    except OSError:
        raise
    except Exception as error:
        return as_no_verdict(error, plan.steps[0]).message
    return None
