"""Prepares recorded runs to be judged again: a single run, or the shards of one together."""

from __future__ import annotations

import shutil
import zlib
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from seatrial.checks import Check
from seatrial.checks.trials import LoadLog
from seatrial.core.errors import UsageError, did_you_mean
from seatrial.core.model import Target
from seatrial.core.parallel import parallel_map
from seatrial.core.structs import replace
from seatrial.reporting import layout
from seatrial.run.folder import Manifest, RunFolder
from seatrial.run.hosts import overridden, resolve_hosts
from seatrial.run.load_lengths import LENGTH_SETTINGS
from seatrial.run.options import HostOptions
from seatrial.run.selection import Expression, keyword_matcher, selection_of

MAX_SHARD_SPREAD = timedelta(hours=24)


def merged_manifest(sources: Sequence[RunFolder]) -> Manifest:
    manifests = [source.manifest() for source in sources]
    run_of: dict[str, Path] = {}
    for source, manifest in zip(sources, manifests, strict=True):
        if difference := _difference(manifest, manifests[0]):
            raise UsageError(f"{source.path} and {sources[0].path} are not shards of one run: {difference}")
        for target in manifest.targets:
            if target.name in run_of:
                raise UsageError(f"{source.path}: {target.name} is also in {run_of[target.name]}; shards share no host")
            run_of[target.name] = source.path
    pairs = (
        (check_id, host)
        for manifest in manifests
        for check_id, hosts in manifest.selection.items()
        for host in ([target.name for target in manifest.targets] if hosts is None else hosts)
    )
    targets = [target for manifest in manifests for target in manifest.targets]
    starts = sorted(datetime.fromisoformat(manifest.started) for manifest in manifests)
    if starts[-1] - starts[0] > MAX_SHARD_SPREAD:
        span = f"{starts[0]:%Y-%m-%d %H:%M} to {starts[-1]:%Y-%m-%d %H:%M}"
        raise UsageError(f"these are not shards of one run: they started more than 24 hours apart, from {span} UTC")
    joined = {run_id for manifest in manifests for run_id in manifest.joined}
    if len(manifests) > 1:
        joined.update(manifest.run_id for manifest in manifests)
    selection = selection_of(pairs, len(targets))
    return replace(manifests[0], targets=targets, selection=selection, replayed=True, joined=tuple(sorted(joined)))


def narrowed(manifest: Manifest, keywords: str, catalogue: Mapping[str, Check]) -> Manifest:
    """Keep the run's checks and hosts that match -k. The other hosts are still their peers."""
    if not keywords:
        return manifest
    names, expression = [target.name for target in manifest.targets], Expression(keywords, "-k")
    pairs = (
        (check_id, host)
        for check_id, hosts in manifest.selection.items()
        for host in (names if hosts is None else hosts)
        if expression.matches(keyword_matcher(check_id, getattr(catalogue.get(check_id), "markers", ()), host))
    )
    if not (selection := selection_of(pairs, len(names))):
        nearest = (did_you_mean(name, manifest.selection) for name in sorted(expression.names))
        raise UsageError("-k matches no check and host of this run" + next(filter(None, nearest), ""))
    # In a campaign a replay takes the place of the run with its id, which a part of that run must not do.
    run_id = f"{manifest.run_id}-k{zlib.crc32(keywords.encode(errors='replace')):08x}"
    return replace(manifest, run_id=run_id, selection=selection, keywords=keywords, joined=())


def _difference(one: Manifest, other: Manifest) -> str | None:
    if one.mode != other.mode:
        return "they were run with other markers"
    # One -k may name hosts, and so select other checks in each shard.
    if one.selection.keys() != other.selection.keys() and not (one.keywords and one.keywords == other.keywords):
        differing = min(one.selection.keys() ^ other.selection.keys())
        return f"they were run with other markers or -k; only one of them has {differing}"
    if None not in (one.keywords, other.keywords) and one.keywords != other.keywords:
        return f"they were run with -k '{one.keywords}' and -k '{other.keywords}'"
    if one.probe_set != other.probe_set:
        return "they were recorded by different releases of seatrial"
    splits = {target.shard and replace(target.shard, index=0) for target in (*one.targets, *other.targets)}
    if len(splits) > 1:
        return "they were cut from different lists of hosts, or into different numbers of shards"
    return None


def with_new_expectations(manifest: Manifest, options: HostOptions) -> Manifest:
    """Replace the recorded expectations with the inventory's, then apply --expect and --profile."""
    known: dict[str, Target] = {}
    if options.inventory or options.cluster:
        known = {target.name: target for target in resolve_hosts(options).targets}
        if not any(target.name in known for target in manifest.targets):
            raise UsageError(f"{options.inventory or 'the inventory'}: it names none of the run's hosts")
    targets = [
        replace(
            known[target.name],
            address=target.address,
            load=_with_lengths_of(target, known[target.name].load),
            scheduled=target.scheduled,
            shard=target.shard,
            earlier_hardware=target.earlier_hardware,
        )
        if target.name in known
        else overridden(target, options)
        for target in manifest.targets
    ]
    return replace(manifest, targets=targets)


def _with_lengths_of(ran: Target, load: Mapping[str, Any]) -> dict[str, Any]:
    """No inventory changes how long a load has run."""
    lengths = {name: value for name, value in ran.load.items() if name in LENGTH_SETTINGS}
    return {name: value for name, value in load.items() if name not in LENGTH_SETTINGS} | lengths


def copy_evidence(sources: Sequence[RunFolder], folder: RunFolder) -> None:
    (folder.path / layout.EVIDENCE).mkdir(mode=0o700, exist_ok=True)
    files = {path.name: path for source in sources for path in (source.path / layout.EVIDENCE).glob("*.json")}
    list(parallel_map(lambda name: shutil.copy(files[name], folder.path / layout.EVIDENCE / name), list(files)))
    for load in {path.stem for source in sources for path in (source.path / layout.LOAD).glob("*.ndjson")}:
        logs = [source.load_log(load) for source in sources]
        joined = LoadLog(
            [trial for log in logs for trial in log.trials],
            {host: why for log in logs for host, why in log.left_out.items()},
            next((log.unfinished for log in logs if log.unfinished), None),
        )
        for entry in joined.entries():
            folder.append_to_load(load, entry)
