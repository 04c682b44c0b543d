"""Run a burn on the inventory's hosts. No check uses this load, so no marker can start it."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from seatrial.checks.sources import Load
from seatrial.core.console import say
from seatrial.core.errors import NeedsTool, Unknown, UsageError
from seatrial.core.files import write_private
from seatrial.core.hostnames import fold
from seatrial.core.structs import replace
from seatrial.load import Plan, Planning, Session
from seatrial.load.infiniband import diags
from seatrial.load.infiniband.burn.commands import Commands
from seatrial.load.infiniband.burn.config import BurnConfig
from seatrial.load.infiniband.burn.folder import PLAN
from seatrial.load.infiniband.burn.plan import PLAIN_NAME, BurnPlan, plan_burn
from seatrial.load.infiniband.burn.plan_file import plan_text
from seatrial.load.infiniband.diags import HostPort
from seatrial.load.pairs.perftest import INSTALL
from seatrial.load.plan import IDLE_GATES
from seatrial.load.scheduler import run_loads
from seatrial.parsers.infiniband import dump_fts
from seatrial.parsers.infiniband.topology import Topology
from seatrial.run.hosts import Hosts
from seatrial.run.options import RunOptions
from seatrial.suites.rules.infiniband.burn import outcomes
from seatrial.tools.fabric.burn.runner import StageRunner
from seatrial.tools.fabric.live import LiveFabrics

_NEEDS = ("contact", "fabric_tool_listing", *IDLE_GATES)
#: A lock, the servers and the clients.
_CONNECTIONS_PER_HOST = 3


@dataclass
class _Attempt:
    """How far the scheduler got."""

    folder: Path
    refusal: UsageError | None = None
    is_planned: bool = False
    has_started: bool = False


class LiveBurn:
    """One fabric as it is now, with its HCAs under the inventory's names."""

    def __init__(self, hosts: Hosts, config: BurnConfig, adaptive: bool, earlier: BurnPlan | None) -> None:
        self._live = live = LiveFabrics(hosts, _NEEDS)
        self.fleet, self._config, self._earlier = live.fleet, config, earlier
        self._scan_port, topology = self._one_fabric()
        ports = {port.guid: port for port in live.host_ports if port.guid in topology.nodes}
        #: The inventory's name for each host, by its name in the plan.
        self.hosts = {_plan_name(port): port.host for port in ports.values()}
        if duplicates := {port.host for port in ports.values()} - set(self.hosts.values()):
            raise UsageError(f"{fold(sorted(duplicates))} and another host share a hostname: list them by plain names")
        self._name_of = {guid: _plan_name(port) for guid, port in ports.items()}
        descriptions = {guid: f"{self._name_of[guid]} {port.device}" for guid, port in ports.items()}
        self._topology = topology.renamed(descriptions)
        self._tables = None
        if earlier.routes_sha256 if earlier else not adaptive:
            listing = live.as_root(self._scan_port.host, self._scan_port.command(*diags.ROUTES), diags.SWEEP_SECONDS)
            self._tables = diags.parsed("dump_fts", dump_fts.parse, listing)

    def _one_fabric(self) -> tuple[HostPort, Topology]:
        planned = {a.node for a, _ in self._earlier.links} if self._earlier else None
        scan_ports = [
            port
            for port in self._live.scan_ports
            if (port.guid in planned if planned else not self._config.hcas or port.device in self._config.hcas)
        ]
        if not scan_ports:
            raise UsageError(f"no host has an HCA {'from that burn' if planned else 'with that name'} whose link is up")
        scans = diags.discover_fabrics(scan_ports, self._live.as_root)
        found = [(fabric.through, fabric.topology) for fabric in scans if fabric.topology]
        if len(found) > 1:
            devices = ({port.device for port in self._live.host_ports if port.guid in t.nodes} for _, t in found)
            listed = "; ".join(", ".join(sorted(names)) for names in devices)
            raise UsageError(f"the hosts are on {len(found)} fabrics ({listed}): choose one with --hca or --hosts")
        return found[0] if found else (scans[0].through, diags.topology_in(scans[0].outputs["links"]))

    def addresses(self) -> dict[str, str]:
        contacts = {name: self.fleet.view(host).optional("contact") for name, host in self.hosts.items()}
        return {name: contact.address for name, contact in contacts.items() if contact}

    def plan(self, names: Collection[str]) -> BurnPlan:
        """Plan a burn among these hosts or, when resuming, check that the earlier plan is still valid."""
        earlier = self._earlier
        if not earlier:
            return plan_burn(self._topology, self._tables, self._config, lambda p: self._name_of.get(p.node) in names)
        if absent := set(earlier.hosts) - set(names):
            raise UsageError(f"the plan needs {fold(sorted(absent))}: wait for them, or start a new burn")
        for a, b in earlier.links:
            link = self._topology.at.get(a.key)
            if not (link and link.peer and link.is_active and link.peer.key == b.key):
                raise UsageError(f"{a} <-> {b} is no longer up, so the plan is out of date: start a new burn")
        if self._tables and self._tables.sha256 != earlier.routes_sha256:
            raise UsageError("the routes have changed, so the plan is out of date: start a new burn")
        return earlier

    def run(self, folder: Path, options: RunOptions) -> bool:
        """Run the pending stages. Returns False after a dry run."""
        if len(self.hosts) * _CONNECTIONS_PER_HOST > self._live.connections.capacity:
            raise UsageError("a burn holds three connections to each host: raise `ulimit -n`, or use --script")
        attempt, notes = _Attempt(folder), list[Mapping[str, Any]]()
        load = Load("ib_burn", partial(self._schedule, attempt), {})
        try:
            run_loads([load], self.fleet, self._live.connections, options, lambda _, note: notes.append(note))
        except KeyboardInterrupt:
            if attempt.has_started:
                say(f"To resume: seatrial fabric burn --resume {folder}")
            raise
        *left_out, ending = notes
        if attempt.refusal:
            raise Unknown(str(attempt.refusal)) if left_out else attempt.refusal
        if options.dry_run and attempt.is_planned:
            say("Dry run: no load was started.")
            return False
        if not attempt.has_started:
            reason = left_out[-1] if left_out else {"message": ending["unfinished"], "remedy": ""}
            raise Unknown(f"the burn was not started: {reason['message']}", remedy=reason["remedy"])
        if ending["unfinished"]:
            say(f"The burn did not complete: {ending['unfinished']}")
        return True

    def _schedule(self, attempt: _Attempt, planning: Planning) -> Plan | None:
        planning.require("contact")
        for host, listing in planning.require("fabric_tool_listing").items():
            if host in self.hosts.values() and "/ib_write_bw" not in listing.stdout:
                planning.leave_out(host, NeedsTool("ib_write_bw is not installed", remedy=INSTALL))
        try:
            plan = self.plan({name for name, host in self.hosts.items() if host not in planning.left_out})
        except UsageError as refusal:
            attempt.refusal = refusal
            return None
        if not self._earlier:
            intended = (h for h in planning.left_out if h in self.hosts.values() or self.fleet.view(h).evidence.error)
            plan = replace(plan, left_out={host: planning.left_out[host].message for host in intended})
        attempt.is_planned = True
        pending = [stage.folder for stage in outcomes(plan, attempt.folder) if not (self._earlier and stage.succeeded)]
        fabric_hosts = (node.host or node.name for node in self._topology.nodes.values() if node.kind == "hca")
        other_hosts = fold(sorted(set(fabric_hosts) - set(plan.hosts)))

        def run(session: Session) -> None:
            write_private(attempt.folder / PLAN, plan_text(plan))
            attempt.has_started = True
            commands = Commands(plan, self.addresses().__getitem__)
            runner = StageRunner(plan, session, self.hosts, self._scan_port, self._live.as_root, commands)
            for stage in pending:
                runner.run_stage(stage)

        return Plan(
            [self.hosts[name] for name in plan.hosts],
            ["InfiniBand burn", *plan.describe()],
            len(pending) * plan.config.stage_seconds,
            run,
            f"The fabric also carries {other_hosts}, whose traffic the burn will slow. Go ahead?"
            if other_hosts
            else None,
        )


def _plan_name(port: HostPort) -> str:
    return port.host if PLAIN_NAME.fullmatch(port.host) and port.host != "localhost" else port.hostname
