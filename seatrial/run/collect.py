"""Runs read-only probes on hosts. Every command that reads hosts does so through `collect`."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from contextlib import nullcontext
from datetime import date

from seatrial.checks import Check, Expect, Fleet, Probe
from seatrial.checks.commands import for_host
from seatrial.checks.expectations import Mode
from seatrial.checks.sources import FACTS, closure
from seatrial.checks.view import IDENTIFYING
from seatrial.core.console import Progress
from seatrial.core.model import HostEvidence, Target
from seatrial.core.structs import replace
from seatrial.run.folder import RunFolder
from seatrial.transport.remote import Connections


def fact_names() -> list[str]:
    """Return the fixtures that are written as `host_*` records."""
    return list(FACTS)


def probes_for(names: Iterable[str]) -> list[Probe]:
    """Return the read-only probes that these fixtures need, and those that identify a host."""
    sources = closure((*IDENTIFYING, *names))
    return [source for source in sources if isinstance(source, Probe) and not source.load_seconds]


def collect(
    targets: Sequence[Target],
    connections: Connections,
    fixtures: Iterable[str] = (),
    *,
    checks: Collection[Check] = (),
    probes: Iterable[Probe] = (),
    mode: Mode | None = None,
    folder: RunFolder | None = None,
    baseline: RunFolder | None = None,
) -> Fleet:
    """Run the probes that `fixtures` and `checks` need, and any further `probes`, on every host.

    The evidence is written to `folder` as each host answers. Without a folder, it is kept in memory.
    With a `baseline`, each host's evidence also carries that run's counters.
    """
    needed = [*probes_for([*(probe.name for check in checks for probe in check.probes), *fixtures]), *probes]
    counters = {probe.name for probe in needed if probe.counters}
    in_memory: dict[str, HostEvidence] = {}
    store, read = (folder.write_evidence, folder.evidence) if folder else (in_memory.__setitem__, in_memory.__getitem__)

    def collect_host(target: Target) -> None:
        # The profile is unknown until the host has answered, so commands depend on the inventory alone.
        evidence = connections.collect(target.name, for_host(needed, Expect(target, mode or Mode(), lambda: None)))
        if baseline:
            before = baseline.evidence(target.name)
            kept = {name: before.probes[name] for name in counters & before.probes.keys()}
            evidence = replace(evidence, baseline=HostEvidence(kept, collected_at=before.collected_at))
        store(target.name, evidence)

    with Progress("Collecting", len(targets)) as progress:
        connections.password.quiet_terminal = progress.paused
        for _ in connections.each(collect_host, targets):
            progress.advance()
    connections.password.quiet_terminal = nullcontext
    return Fleet(targets, read, checks, mode=mode, today=date.today().isoformat())
