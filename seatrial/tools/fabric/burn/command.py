"""Plan, run, resume or report a burn-in."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from urllib.parse import urlsplit

from seatrial.core.console import say
from seatrial.core.errors import UsageError
from seatrial.core.files import write_private
from seatrial.core.model import Target
from seatrial.core.ownership import check_output, exclusive_folder
from seatrial.core.structs import replace
from seatrial.load.infiniband.burn.config import BurnConfig, read_config
from seatrial.load.infiniband.burn.folder import COVERAGE, COVERAGE_FILE, PLAN, check_folder, check_plan_outputs
from seatrial.load.infiniband.burn.plan import BurnPlan, plan_burn
from seatrial.load.infiniband.burn.plan_file import plan_text, read_plan
from seatrial.parsers.infiniband.topology import short_name
from seatrial.reporting.records import to_json
from seatrial.run.hosts import resolve_hosts
from seatrial.run.options import HostOptions, RunOptions
from seatrial.suites.rules.infiniband.burn import Coverage
from seatrial.tools.fabric import saved
from seatrial.tools.fabric.burn.live import LiveBurn
from seatrial.tools.fabric.burn.script import script_text
from seatrial.tools.fabric.report import FabricReport


@dataclass(frozen=True)
class BurnOptions:
    topology: Path | None
    routes: Path | None
    adaptive: bool
    config: Path | None
    seconds: int | None
    hca: Sequence[str]
    plan_file: Path | None
    script: Path | None
    output: Path | None
    resume: Path | None
    report: Path | None
    dry_run: bool
    force: bool
    yes: bool


def run_burn(options: BurnOptions, hosts: HostOptions) -> FabricReport | BurnPlan | None:
    """Return the report of a burn, the plan if only planning was asked for, or None after a dry run."""
    resume, plan_only = options.resume, options.plan_file or options.script
    planning = (options.topology, options.config, options.seconds, options.hca, options.adaptive, options.output)
    if (resume or options.report) and (plan_only or any(planning)):
        raise UsageError("--resume and --report use the plan in the burn's folder, and take no planning options")
    if options.routes and (options.adaptive or not options.topology):
        raise UsageError("--routes requires --topology, and cannot be used with --adaptive")
    if options.report:
        return _report(options.report)
    check_plan_outputs(options.plan_file, options.script)
    config = read_config(options.config) if options.config else BurnConfig()
    hcas = tuple(options.hca) or config.hcas
    config = replace(config, stage_seconds=options.seconds or config.stage_seconds, hcas=hcas)
    names_hosts = any((hosts.hosts, hosts.inventory, hosts.cluster, hosts.slurm, hosts.kubernetes))
    if config.lists_hosts and not names_hosts:
        hosts, names_hosts = replace(hosts, inventory=str(options.config)), True
    if options.topology:
        targets = resolve_hosts(hosts).targets if names_hosts else None
        return _plan_offline(options.topology, options, config, targets)
    folder = resume or options.output or Path(f"seatrial-burn-{datetime.now():%Y%m%d-%H%M%S}")
    check_folder(folder, resuming=bool(resume))
    live = LiveBurn(resolve_hosts(hosts), config, options.adaptive, read_plan(resume / PLAN) if resume else None)
    if plan_only:
        by_name = {name: live.fleet.targets[host] for name, host in live.hosts.items()}
        return _write(live.plan(live.hosts), options, by_name, live.addresses())
    with exclusive_folder(folder):
        check_folder(folder, resuming=bool(resume))  # Another burn may have used it while the fabric was scanned.
        started = live.run(folder, RunOptions(dry_run=options.dry_run, force=options.force, yes=options.yes))
        return _report(folder) if started else None


def _plan_offline(path: Path, options: BurnOptions, config: BurnConfig, targets: Sequence[Target] | None) -> BurnPlan:
    topology = saved.read_topology(path)
    tables = saved.read_routes(options.routes) if options.routes else None
    by_name = {short_name(target.name.rpartition("@")[2].partition(":")[0]): target for target in targets or ()}
    plan = plan_burn(topology, tables, config, lambda port: targets is None or short_name(port.host or "") in by_name)
    return _write(plan, options, {host: by_name[short_name(host)] for host in plan.hosts if by_name}, {})


def _login(target: Target) -> str | None:
    """Return the host's ssh destination, or None if it is not reached by SSH."""
    url = urlsplit(target.address if "://" in target.address else f"ssh://{target.address}")
    if url.scheme not in ("ssh", "paramiko", "safe-ssh"):
        return None
    user, place = f"{url.username}@" if url.username else "", url.netloc.rpartition("@")[2]
    return f"ssh://{user}{place}" if ":" in place else f"{user}{place}"


def _write(plan: BurnPlan, options: BurnOptions, targets: dict[str, Target], addresses: dict[str, str]) -> BurnPlan:
    if options.script:
        logins = {host: login for host, target in targets.items() if (login := _login(target))}
        write_private(options.script, script_text(plan, logins, addresses))
        if options.script.is_file():
            options.script.chmod(0o700)
    if options.plan_file:
        write_private(options.plan_file, plan_text(plan))
    return plan


def _report(folder: Path) -> FabricReport:
    coverage = Coverage(read_plan(folder / PLAN), folder)
    counts = coverage.counts
    try:
        check_output(folder / COVERAGE, COVERAGE_FILE)
        write_private(folder / COVERAGE, to_json(coverage.as_json()) + "\n")
        kept = [f"Per-link results: {folder / COVERAGE}"]
    except (OSError, UsageError) as error:
        say(f"Cannot write {folder / COVERAGE}: {error.strerror}" if isinstance(error, OSError) else str(error))
        kept = []
    routed = len(coverage.verdicts) - counts["unreachable"]
    summary = (
        f"{counts['carried']} of {routed} directed links carried their traffic, {counts['not_carried']} did not, "
        f"{counts['not_measured']} not measured; cables with errors: {counts['took_errors']}"
    )
    return FabricReport(coverage.findings(), [*coverage.plan.shortfalls(), *kept], summary, counts)
