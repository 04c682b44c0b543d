"""A site's own loads: a command that runs on each host, or a test that runs its commands itself."""

from __future__ import annotations

import math
import secrets
from functools import cache, partial

from seatrial.checks.commands import for_host
from seatrial.checks.sources import Load, Probe, register
from seatrial.core.errors import UsageError
from seatrial.core.structs import replace
from seatrial.load.plan import IDLE_GATES, Plan, Planning
from seatrial.load.session import Session
from seatrial.transport import utilities
from seatrial.transport.script import tagged

#: The time budgeted per host for a test whose commands are not known in advance.
_TEST_SECONDS = 60
_MAX_COMMAND_BYTES = 2**15


def workload(
    name: str,
    command: str,
    *,
    timeout: float,
    seconds: float | None = None,
    root: bool = False,
    tool: str | None = None,
) -> None:
    """Declare a `sh` command that loads a host. An argument of its name receives its `Evidence`.

    timeout: when it is stopped. seconds: how long it usually takes, for the plan and the budget; by default `timeout`.
    """
    if not (isinstance(name, str) and name.isidentifier() and name.isascii()):
        raise UsageError(f"workload name {name!r} must be usable as an argument's name")
    if not (isinstance(command, str) and command.strip() and len(command.encode()) <= _MAX_COMMAND_BYTES):
        raise UsageError(f"workload '{name}': the command must be a string of at most {_MAX_COMMAND_BYTES} bytes")
    seconds = timeout if seconds is None else seconds
    for option, value in (("timeout", timeout), ("seconds", seconds)):
        if not (isinstance(value, int | float) and 0 < value < math.inf):
            raise UsageError(f"workload '{name}': {option} must be a positive number of seconds, not {value!r}")
    if seconds > timeout:
        raise UsageError(f"workload '{name}': it takes {seconds:g} s, and its timeout would stop it at {timeout:g} s")
    register(Probe(name, command, timeout, bool(root), tool, load_seconds=seconds))


@cache
def command_load(probe: Probe) -> Load:
    """Runs a workload, or a probe of a site's load test, in the load phase instead of with the other probes."""
    # Collected first, so that the plan can say what is missing. It names the utilities, and runs none.
    needed = utilities.used_by(probe.command) if isinstance(probe.command, str) else ()
    ready = Probe(f"{probe.name}.ready", "\n".join(("exit 0", *needed)), root=probe.root is True, tool=probe.tool)
    register(ready)
    return Load(probe.name, partial(_plan_command, probe, ready.name), dict.fromkeys((ready.name, *IDLE_GATES), False))


def _plan_command(probe: Probe, ready: str, planning: Planning) -> Plan:
    planning.hosts = [host for host in planning.hosts if host in planning.chosen]
    hosts = list(planning.require(ready))

    def run_on(session: Session, host: str) -> None:
        view, tag = session.fleet.view(host), secrets.token_hex(8)
        command = tagged(str(for_host([probe], view.expect)[0].command), tag)
        evidence = utilities.unless_silently_failed(session.run(host, command, probe.timeout, root=probe.root, tag=tag))
        session.record([host], {}, {probe.name: replace(evidence, tool=probe.tool or probe.name)})

    def run(session: Session) -> None:
        session.progress("started")
        session.together(partial(run_on, session), hosts)

    limit = f"this site's command{', as root' if probe.root else ''}; stopped after {probe.timeout:g} s"
    return Plan(hosts, [probe.name, limit], probe.load_seconds or probe.timeout, run)


@cache
def permit(check_id: str) -> Load:
    """Plans a test that loads hosts from its own body. Its trials only admit hosts: pytest runs the test later."""
    return Load(check_id, partial(_plan_permit, check_id), dict.fromkeys(IDLE_GATES, False))


def _plan_permit(check_id: str, planning: Planning) -> Plan:
    hosts = [host for host in planning.hosts if host in planning.chosen]

    def admit(session: Session) -> None:
        for host in hosts:
            session.record([host], {"force": planning.options.force}, {})

    steps = [check_id, f"this site's test, with no time limit; counted as {_TEST_SECONDS} s a host"]
    return Plan(hosts, steps, _TEST_SECONDS * len(hosts), admit)
