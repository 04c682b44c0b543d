"""Resolves the options and the inventory into a run's hosts and their connections."""

from __future__ import annotations

import hashlib
import re
from pathlib import Path
from typing import Any

from msgspec import Struct

from seatrial.core.errors import UsageError, did_you_mean
from seatrial.core.hostnames import without_password
from seatrial.core.model import Shard, Target
from seatrial.core.site import INVENTORY_NAME, site_root
from seatrial.core.structs import as_dict, replace
from seatrial.inventory import located, schedulers, values
from seatrial.inventory.located import Located
from seatrial.inventory.reader import read_inventory
from seatrial.inventory.schema import Inventory
from seatrial.run.catalogue import built_in_checks
from seatrial.run.inventory_schema import inventory_schema
from seatrial.run.load_lengths import inventory_lengths
from seatrial.run.options import HostOptions
from seatrial.transport.backends import SshOptions
from seatrial.transport.remote import Connections

THIS_MACHINE = Target("localhost", "local://")


class Hosts(Struct, frozen=True):
    targets: list[Target]
    inventory: Inventory
    options: HostOptions

    def connect(self) -> Connections:
        options, ssh = self.options, self.inventory.ssh
        ssh_options = SshOptions(
            connection=options.connection or ssh.get("connection"),
            ssh_config=_existing(options.ssh_config or ssh.get("config")),
            ssh_identity_file=_existing(options.ssh_identity_file or ssh.get("identity_file")),
            ssh_extra_args=options.ssh_extra_args,
            ansible_inventory=options.ansible_inventory,
        )
        return Connections(
            self.targets,
            ssh_options,
            sudo=options.sudo or bool(options.sudo_password_command),
            sudo_password_command=options.sudo_password_command,
            host_timeout=options.host_timeout,
            fanout=options.fanout,
        )


def resolve_hosts(options: HostOptions, with_loads: bool = True) -> Hosts:
    built_in_checks(with_loads)  # Declares the probes and fixtures that will read these hosts.
    if not (options.host_timeout > 0 and options.fanout > 0):
        raise UsageError("--host-timeout and --fanout must be more than 0")
    inventory = inventory_of(options)
    scheduled = _scheduled(options)
    if options.hosts is not None or scheduled:
        names = ",".join(scheduled) if options.hosts is None else options.hosts
        targets = _named(values.hosts_in(Located(names, "--hosts")), inventory, options.cluster)
    else:
        targets = _cluster(inventory, options.cluster) if inventory.clusters else [THIS_MACHINE]
    targets = [replace(t, scheduled=as_dict(scheduled[t.name])) if t.name in scheduled else t for t in targets]
    return Hosts([overridden(target, options) for target in _shard(targets, options.shard)], inventory, options)


def _scheduled(options: HostOptions) -> dict[str, schedulers.NodeState]:
    if options.slurm and options.kubernetes:
        raise UsageError("give --slurm or --kubernetes, not both")
    if options.slurm:
        return schedulers.slurm_nodes(options.slurm)
    return schedulers.kubernetes_nodes(options.kubernetes) if options.kubernetes else {}


def _shard(targets: list[Target], shard: str | None) -> list[Target]:
    """Return one shard. Neighbouring hosts stay together, since they are each other's load partners."""
    if shard is None:
        return targets
    found = re.fullmatch(r"(\d{1,6})/(\d{1,6})", shard)
    index, count = map(int, found.groups()) if found else (0, 0)
    if not 1 <= index <= count <= len(targets):
        raise UsageError(f"--shard {shard}: write it as I/N, with I from 1 to N, and N at most {len(targets)}")
    names = "\n".join(without_password(target.name) for target in targets)
    digest = hashlib.sha256(names.encode(errors="replace")).hexdigest()[:8]
    part = targets[len(targets) * (index - 1) // count : len(targets) * index // count]
    return [replace(target, shard=Shard(index, count, len(targets), digest)) for target in part]


def overridden(target: Target, options: HostOptions) -> Target:
    """Apply --profile, --expect and --load to a host."""
    expect, load = _assignments(options.expect, "expect"), _assignments(options.load, "load")
    given = [*expect, *load, *(["profile"] if options.profile else [])]
    return replace(
        target,
        name=without_password(target.name),
        profile=values.profile_in(Located(options.profile, "--profile")) if options.profile else target.profile,
        expect={**target.expect, **expect},
        load={**target.load, **load},
        overrides=tuple(dict.fromkeys([*target.overrides, *given])),
        inventory_lengths=inventory_lengths(target),
    )


def inventory_of(options: HostOptions) -> Inventory:
    if named := options.inventory or options.ansible_inventory:
        return read_inventory(Path(named).expanduser(), inventory_schema())
    for folder in (Path(), site_root(Path.cwd())):
        if folder and (folder / INVENTORY_NAME).exists():
            return read_inventory(folder / INVENTORY_NAME, inventory_schema())
    if options.cluster:
        raise UsageError(f"--cluster needs an inventory, and there is no {INVENTORY_NAME} here")
    return Inventory({})


def _cluster(inventory: Inventory, name: str | None) -> list[Target]:
    clusters = inventory.clusters
    name = name or inventory.default or (next(iter(clusters)) if len(clusters) == 1 else None)
    if name is None:
        raise UsageError(f"{inventory.path}: choose one of its clusters with --cluster: {', '.join(clusters)}")
    if not clusters.get(name):
        hint = did_you_mean(name, clusters.keys() - {name}) or f"; it has {', '.join(clusters)}"
        raise UsageError(f"{inventory.path}: no cluster '{name}' with hosts{hint}")
    return clusters[name]


def _named(names: list[str], inventory: Inventory, cluster: str | None) -> list[Target]:
    """--hosts chooses the hosts; the inventory still says what is expected of those that it knows."""
    if not names:
        raise UsageError("--hosts names no host")
    pools = [_cluster(inventory, cluster)] if cluster else reversed(inventory.clusters.values())
    known = {target.name: target for pool in pools for target in pool}
    ssh = inventory.ssh
    targets = []
    for name in names:
        if name.startswith("ansible://") and (pattern := name.removeprefix("ansible://")):
            targets += [known[pattern]] if pattern in known else _cluster(inventory, pattern)
        else:
            targets.append(known.get(name) or Target(name, values.address_of(name, ssh.get("user"), ssh.get("port"))))
    return list({target.name: target for target in targets}.values())


def _assignments(assignments: tuple[str, ...], section: str) -> dict[str, Any]:
    entries = {}
    for assignment in assignments:
        key, _, text = assignment.partition("=")
        if not text:
            raise UsageError(f"--{section} {assignment}: write it as KEY=VALUE")
        value = located.load(text, f"--{section}").value if text[0] in "[{" else text
        entries[key.strip()] = Located(value, f"--{section}")
    return values.section(Located(entries, f"--{section}"), section, inventory_schema()) if entries else {}


def _existing(file: str | None) -> str | None:
    if file and not Path(file).expanduser().exists():
        raise UsageError(f"{file}: no such file")
    return str(Path(file).expanduser()) if file else None
