"""A re-test: runs a campaign's failed and outstanding checks, with partners that have passed."""

from __future__ import annotations

import tempfile
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any

from seatrial.checks import Check
from seatrial.checks.expectations import Mode
from seatrial.checks.sources import Load
from seatrial.core.console import say
from seatrial.core.errors import NotApplicable, UsageError
from seatrial.core.model import Status, Target
from seatrial.core.structs import replace
from seatrial.core.text import counted
from seatrial.load.plan import Plan, Planning
from seatrial.reporting.campaign import Campaign
from seatrial.reporting.campaign.standing import ACCEPTED
from seatrial.reporting.parts import hardware_among, parts_of
from seatrial.reporting.results import Verdict
from seatrial.run.budget import plan_among
from seatrial.run.collect import collect
from seatrial.run.folder import RunFolder
from seatrial.run.hosts import Hosts, overridden, resolve_hosts
from seatrial.run.options import HostOptions
from seatrial.run.selection import Selection, selection_of
from seatrial.transport.remote import Connections

#: It takes two partners to tell which end of a slow link is at fault.
_MIN_PARTNERS = 2
#: What a re-test selects from, without -m.
RETEST_MARKERS = "host or fabric or stress"
RETEST_HELP = "Run only what this run, or folder of runs, left failed or outstanding, load included."
NOTHING_DUE = "No selected check needs a re-test."
#: By host, the entries of its parts, and whether the listing is complete.
PartsSeen = dict[str, tuple[list[dict[str, Any]], bool]]


class Retest:
    def __init__(self, paths: Iterable[Path], output: str | None) -> None:
        self.campaign = Campaign(paths)
        if output and Path(output).resolve() in self.campaign.runs:
            raise UsageError(f"{output}: a re-test does not write over a run of its campaign; choose another folder")
        manifests = [RunFolder(run).manifest() for run in self.campaign.runs]
        self._targets = {target.name: target for manifest in manifests for target in manifest.targets}
        self.mode = Mode(acceptance=self.campaign.in_full, retest=True)
        self.parts_seen: PartsSeen = {}

    def hosts(self, options: HostOptions) -> Hosts:
        """Return all of the campaign's hosts: they are each other's peers, and any may have had a part swapped.

        Each inherits its expectations. Only a new value replaces one, and the campaign's report then shows that.
        """
        chosen = options.hosts or options.cluster or options.slurm or options.kubernetes
        hosts = resolve_hosts(options if chosen else replace(options, hosts=",".join(self._targets)))
        listed = {target.name for cluster in hosts.inventory.clusters.values() for target in cluster}
        targets = [self._inherit(target, target.name in listed, options) for target in hosts.targets]
        for target in targets:
            if standing := self.campaign.standings.get(target.name):
                standing.restate(target.expect)
                standing.end_waivers(partial(_why_waiver_ended, target, self.campaign.today))
        return replace(hosts, targets=targets)

    def _inherit(self, target: Target, is_listed: bool, options: HostOptions) -> Target:
        """Merge settings. Highest priority first: this command line, an earlier one, the inventory, earlier runs."""
        before, standing = self._targets.get(target.name), self.campaign.standings.get(target.name)
        if before is None:
            return target
        inherited = {**(standing.contract.values if standing else {}), **before.expect}
        if is_listed:
            given = {key: value for key, value in before.expect.items() if key in before.overrides}
            # A Slurm allocation or reservation applies to one run only.
            load = {k: v for k, v in before.load.items() if k in before.overrides and not k.startswith("slurm_")}
            target = replace(
                target,
                expect={**inherited, **target.expect, **given},
                load={**target.load, **load},
                profile=before.profile if "profile" in before.overrides else target.profile or before.profile,
                overrides=before.overrides,
            )
        else:
            target = replace(before, expect=inherited, scheduled=target.scheduled, shard=target.shard)
        return overridden(
            replace(target, earlier_hardware=hardware_among(standing.hardware.parts) if standing else None), options
        )

    def detect_swapped_parts(self, targets: Sequence[Target], connections: Connections) -> None:
        """Invalidate the results of replaced parts, so that they are re-tested and their host is no one's partner."""
        seen = {}
        with tempfile.TemporaryDirectory() as scratch:
            fleet = collect(targets, connections, ["host_parts"], folder=RunFolder(Path(scratch)))
            for host in fleet.targets:
                if facts := fleet.view(host).optional("host_parts"):
                    seen[host] = (facts["parts"], not fleet.view(host).outcome("counted_parts").partial_evidence)
        for message in self.observe(seen):
            say(message)

    def observe(self, seen: PartsSeen) -> list[str]:
        """Take in the hosts' parts, and return a sentence for each host on which that invalidates results."""
        self.parts_seen, messages = seen, []
        for host, (parts, is_complete) in seen.items():
            if standing := self.campaign.standings.get(host):
                changes, invalidated = standing.observe(parts_of(parts), is_complete=is_complete)
                if invalidated:
                    messages.append(f"{host}: {'; '.join(changes)}. That invalidates {counted(invalidated, 'result')}.")
        return messages

    def due(self, hosts: list[str], among: Selection) -> Selection:
        """Select the outstanding checks."""
        campaign, named = self.campaign, set(hosts)
        wanted = {check: set(chosen or ()) or named for check, chosen in among.items()}
        pairs = (
            (check, host)
            for name, standing in campaign.standings.items()
            for host in self._tested_through(name, hosts)
            for check in standing.due
            if host in wanted.get(check, ())
        )
        return selection_of(pairs, len(hosts))

    def _tested_through(self, name: str, hosts: list[str]) -> list[str]:
        """Any host may run a check of the shared fabric, and any tray that is not another rack's, one of a rack."""
        if name in self.campaign.hosts:
            return [name]
        rack_of = self.campaign.rack_of
        return [host for host in hosts if rack_of.get(host, name) == name] if name in rack_of.values() else hosts

    def restrict(self, loads: list[Load]) -> list[Load]:
        """Return the loads, changed to run only on the hosts that need a re-test and on their partners."""
        return [load if load.reads_only else replace(load, plan=partial(self._plan, load)) for load in loads]

    def _plan(self, load: Load, planning: Planning) -> Plan | None:
        checks = [check for check in planning.fleet.checks.values() if load in check.loads]
        due = planning.fleet.hosts_judged_on(load.name).intersection(planning.hosts)
        partners = self._partners(due, checks, planning) if any("fabric" in c.markers for c in checks) else []
        return plan_among(load, planning, due.union(partners), NotApplicable("no re-test is needed"))

    def _partners(self, due: set[str], checks: list[Check], planning: Planning) -> list[str]:
        """Choose one partner for each re-tested host, among peers that passed these checks, accepted ones first."""
        standings = self.campaign.standings
        passed = [
            host
            for host in planning.hosts
            if host in standings and host not in due
            if any(v.status is Status.PASS for check in checks if (v := standings[host].settled.get(check.id)))
        ]
        passed.sort(key=lambda host: standings[host].state != ACCEPTED)
        peers = {host: planning.fleet.view(host).peer_group for host in (*due, *passed)}
        # NVLink reaches only the trays of one rack, so those come first.
        rack_mates: dict[str, Hashable] = {host: (peers[host], self.campaign.rack_of.get(host)) for host in peers}
        partners: list[str] = []
        for group_of in (rack_mates, peers):
            suspects = Counter(group_of[host] for host in due)
            wanted = Counter({group: max(count, _MIN_PARTNERS) for group, count in suspects.items()})
            wanted.subtract(group_of[host] for host in partners)
            for host in passed:
                if wanted[group_of[host]] > 0 and host not in partners:
                    wanted[group_of[host]] -= 1
                    partners.append(host)
        return partners


def _why_waiver_ended(target: Target, today: str, check: str, verdict: Verdict) -> str | None:
    is_covered = any(fnmatchcase(check, w.check) and (w.until or today) >= today for w in target.waivers)
    # A check that another's fault blocked is covered by that one's waiver, and is run again to find out.
    return None if is_covered else "its waiver no longer applies"
