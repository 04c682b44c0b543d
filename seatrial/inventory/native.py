"""Reads seatrial's native inventory format."""

from __future__ import annotations

import datetime
from fnmatch import fnmatchcase
from pathlib import Path

from seatrial.core.errors import did_you_mean
from seatrial.core.hostnames import HostBudget, without_password
from seatrial.core.model import Target, Waiver
from seatrial.core.structs import replace
from seatrial.inventory import values
from seatrial.inventory.located import Located
from seatrial.inventory.schema import Inventory, Schema

FORMAT_VERSION = 1
TOP_KEYS = ("version", "ssh", "default", "clusters")


def read(document: Located, folder: Path, schema: Schema) -> Inventory:
    top = document.mapping("the inventory", TOP_KEYS)
    if "version" in top and (version := top["version"].text("version")) != str(FORMAT_VERSION):
        raise top["version"].error(f"this seatrial reads inventory version {FORMAT_VERSION}, not {version}")
    if "clusters" not in top:
        raise document.error("there is no `clusters:`")
    ssh = _ssh(top.get("ssh"), folder)
    budget, entries = HostBudget(), top["clusters"].mapping("`clusters`")
    # Every list is read before any target is built, so that a file over the host limit fails quickly.
    listed = {name: _keys_and_hosts(name, entry, budget) for name, entry in entries.items()}
    clusters = {name: _cluster(name, keys, hosts, ssh, budget, schema) for name, (keys, hosts) in listed.items()}
    default = top["default"].text("default") if "default" in top else None
    if default and default not in clusters:
        raise top["default"].error(f"there is no cluster '{default}'{did_you_mean(default, clusters)}")
    return Inventory(clusters, default, ssh)


def _ssh(entry: Located | None, folder: Path) -> dict[str, str]:
    entries = entry.mapping("`ssh`", ("user", "port", "config", "identity_file", "connection")) if entry else {}
    ssh = {key: values.port_in(value) if key == "port" else value.text(key) for key, value in entries.items()}
    if "user" in entries:
        ssh["user"] = values.user_in(entries["user"])
    for key in {"config", "identity_file"} & ssh.keys():
        ssh[key] = str(folder / Path(ssh[key]).expanduser())
    return ssh


def _keys_and_hosts(name: str, entry: Located, budget: HostBudget) -> tuple[dict[str, Located], list[str]]:
    keys = entry.mapping(f"cluster '{name}'", ("hosts", "profile", "expect", "groups", "load", "waive"))
    hosts = values.hosts_in(keys["hosts"], budget) if "hosts" in keys else []
    if not hosts:
        raise entry.error(f"cluster '{name}' has no `hosts`")
    return keys, hosts


def _cluster(
    name: str, keys: dict[str, Located], hosts: list[str], ssh: dict[str, str], budget: HostBudget, schema: Schema
) -> list[Target]:
    common = _with_overrides(Target("", cluster=name), keys, schema)
    targets = {
        host: replace(common, name=host, address=values.address_of(host, ssh.get("user"), ssh.get("port")))
        for host in hosts
    }
    for group, group_entry in (keys["groups"].mapping("`groups`") if "groups" in keys else {}).items():
        group_keys = group_entry.mapping(f"group '{group}'", ("hosts", "profile", "expect", "load"))
        if "hosts" not in group_keys:
            raise group_entry.error(f"group '{group}' has no `hosts`")
        shared = _with_overrides(replace(common, group=group), group_keys, schema)
        for host in _members(group_keys["hosts"], targets, budget):
            if targets[host].group:
                raise group_keys["hosts"].error(f"{without_password(host)} is already in group '{targets[host].group}'")
            targets[host] = replace(shared, name=host, address=targets[host].address)
    waivers = keys["waive"].items() if "waive" in keys else []
    for waiver_entry in waivers:
        waiver, waived = _waiver(waiver_entry, targets, budget, schema)
        for host in waived:
            targets[host] = replace(targets[host], waivers=(*targets[host].waivers, waiver))
    return list(targets.values())


def _with_overrides(target: Target, keys: dict[str, Located], schema: Schema) -> Target:
    return replace(
        target,
        profile=values.profile_in(keys["profile"]) if "profile" in keys else target.profile,
        expect={**target.expect, **values.section(keys.get("expect"), "expect", schema)},
        load={**target.load, **values.section(keys.get("load"), "load", schema)},
    )


def _members(entry: Located, targets: dict[str, Target], budget: HostBudget) -> list[str]:
    hosts = values.hosts_in(entry, budget)
    for host in hosts:
        if host not in targets:
            name, known = without_password(host), map(without_password, targets)
            raise entry.error(f"{name} is not among the cluster's hosts{did_you_mean(name, known)}")
    return hosts


def _waiver(entry: Located, targets: dict[str, Target], budget: HostBudget, schema: Schema) -> tuple[Waiver, list[str]]:
    keys = entry.mapping("a waiver", ("check", "hosts", "reason", "until"))
    for required in ("check", "reason"):
        if required not in keys:
            raise entry.error(f"a waiver needs a `{required}`")
    check, checks = keys["check"].text("check").lower(), schema.check_ids
    # An unknown subject may belong to a site's checks, which are not loaded here.
    is_built_in = check.partition(".")[0] in {known.partition(".")[0] for known in checks} or "." not in check
    if is_built_in and not any(fnmatchcase(known, check) for known in checks):
        raise keys["check"].error(f"there is no check '{check}'{did_you_mean(check, checks)}")
    until = _date(keys["until"]) if "until" in keys else None
    if "hosts" in keys:
        hosts = _members(keys["hosts"], targets, budget)
    else:
        hosts = list(targets)
        with values.placed(entry):
            budget.spend(len(hosts))
    return Waiver(check, keys["reason"].text("reason"), until), hosts


def _date(entry: Located) -> str:
    text = entry.text("until")
    try:
        return datetime.datetime.strptime(text, "%Y-%m-%d").date().isoformat()
    except ValueError:
        raise entry.error(f"until is '{text}', but it should be a date written as YYYY-MM-DD") from None
