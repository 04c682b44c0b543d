"""Writes a run's records, as its hosts are judged."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from seatrial.checks import Check, HostView
from seatrial.core.model import CheckResult, Health, Status, worst
from seatrial.core.version import VERSION
from seatrial.reporting.records import FORMAT_VERSION, RecordWriter, Scrub, model_to_json, to_json
from seatrial.reporting.shards import missing_shards
from seatrial.reporting.verdict import Tally
from seatrial.run.catalogue import acceptance_ids
from seatrial.run.collect import fact_names
from seatrial.run.folder import Manifest
from seatrial.run.load_lengths import inventory_lengths, loads_run_on
from seatrial.run.selection import Selection
from seatrial.suites.rules.requirements import REQUIREMENTS

#: A result's status, reason, `optional` and `about`: all that decides how it counts.
_Kind = tuple[Status, str | None, bool, str | None]


class JudgedHost(NamedTuple):
    """A host's records, encoded by the process that judged it."""

    host: str
    is_unreachable: bool
    records: list[tuple[str, str]]
    checks: list[str]
    counts: Counter[_Kind]

    @classmethod
    def of(cls, view: HostView, results: Sequence[CheckResult]) -> JudgedHost:
        records = [(record_type, to_json(fields)) for record_type, fields in _host_records(view)]
        records += [("check_result", model_to_json(result)) for result in results]
        checks = [result.check for result in results]
        return cls(view.target.name, bool(view.evidence.error), records, checks, Counter(map(_kind, results)))


def _kind(result: CheckResult) -> _Kind:
    return result.status, result.reason, result.optional, result.about


def _host_records(view: HostView) -> Iterator[tuple[str, dict[str, object]]]:
    host, evidence = view.target.name, view.evidence
    if view.target.scheduled:
        yield "host_scheduler", {"host": host, **view.target.scheduled}
    if evidence.error:
        yield "host_error", {"host": host, "error": evidence.error, "stderr": evidence.stderr}
    if view.fleet.checks and (view.profile or view.target.expect):
        profile, overrides = view.profile, view.target.expect
        of_profile = {key: value for key, value in profile.expect.items() if key not in overrides} if profile else {}
        expected = {"profile": profile and profile.name, "by_profile": of_profile, "by_inventory": overrides}
        yield "host_expectations", {"host": host, **expected, "found": _found(view, [*of_profile, *overrides])}
    if view.fleet.has_load_tests:
        loads = list(loads_run_on(view))
        yield "host_loads", {"host": host, "loads": loads, "by_inventory": inventory_lengths(view.target)}
    for name in fact_names() if evidence.probes else ():
        if (facts := view.optional(name)) is not None:
            status = {"complete": not view.outcome("counted_parts").partial_evidence} if name == "host_parts" else {}
            yield name, {"host": host, **facts, **status}


class Recorder:
    def __init__(self, paths: Iterable[Path], manifest: Manifest, scrub: Scrub | None = None) -> None:
        self.records = RecordWriter(*paths, scrub=scrub)
        self.interrupted = False
        self._started = time.monotonic()
        self._tallies = {target.name: Tally() for target in manifest.targets}
        #: Each host's checks that have no result yet; None until the selection is known.
        self._pending: dict[str, set[str]] | None = None
        self._recorded_hosts: set[str] = set()
        self._unreachable: set[str] = set()
        self._counts: Counter[Status] = Counter()
        shards = list(dict.fromkeys(target.shard for target in manifest.targets if target.shard))
        # A single shard's run is complete. A replay is complete only if it has every shard.
        self._lacks_shards = manifest.replayed and bool(missing_shards(shards, len(manifest.targets)))
        self.records.write(
            "diag_header",
            format_version=FORMAT_VERSION,
            version=VERSION,
            hosts=list(self._tallies),
            command=manifest.command,
            run_id=manifest.run_id,
            started=manifest.started,
            acceptance=manifest.mode.acceptance,
            retest=manifest.mode.retest,
            shards=shards,
            replayed=manifest.replayed,
            joined=manifest.joined,
        )

    def selected(self, selection: Selection, checks: Iterable[Check]) -> None:
        """Note which results to expect, and record each check's summary so that reports need no catalogue."""
        self._pending = {host: set() for host in self._tallies}
        for check_id, hosts in selection.items():
            for host in self._tallies if hosts is None else hosts:
                self._pending[host].add(check_id)
        described = [
            {
                "check": check.id,
                "summary": check.summary,
                "load": check.is_load,
                "compares_hosts": check.compares_hosts,
                "reads": [load.name for load in check.loads] + [probe.name for probe in check.probes],
            }
            for check in checks
        ]
        if described:
            others = [check_id for check_id in acceptance_ids() if check_id not in selection]
            requirements = [
                {"key": each.key, "title": each.title, "check": each.check, "metrics": each.metrics}
                for each in REQUIREMENTS.values()
            ]
            self.records.write("run_checks", checks=described, not_selected=others, requirements=requirements)

    def host(self, view: HostView) -> None:
        """Write a host's records other than its check results."""
        for record_type, fields in _host_records(view):
            self.records.write(record_type, **fields)
        self._count_host(view.target.name, bool(view.evidence.error))

    def has_host(self, host: str) -> bool:
        return host in self._recorded_hosts

    def result(self, result: CheckResult) -> None:
        self.records.write_result(result)
        self._count_results(result.host, [result.check], {_kind(result): 1})

    def judged(self, judged: JudgedHost) -> None:
        self.records.write_encoded(judged.records)
        self._count_host(judged.host, judged.is_unreachable)
        self._count_results(judged.host, judged.checks, judged.counts)

    def _count_host(self, host: str, is_unreachable: bool) -> None:
        self._recorded_hosts.add(host)
        if is_unreachable:
            self._unreachable.add(host)

    def _count_results(self, host: str, checks: Iterable[str], counts: Mapping[_Kind, int]) -> None:
        for (status, reason, optional, about), count in counts.items():
            if not about:
                self._tallies[host].add(status, reason, optional, count)
            self._counts[status] += count
        if self._pending:
            self._pending[host].difference_update(checks)

    def _is_finished(self, host: str) -> bool:
        return self._pending is not None and not self._pending[host] and host in self._recorded_hosts

    def close(self, *, judged: bool = True) -> None:
        """Write each host's health, and the summary. A host with checks still pending is at best `unknown`."""
        healths = {
            host: (tally.status if self._is_finished(host) else worst((tally.status, Status.UNKNOWN))).health
            for host, tally in (self._tallies.items() if judged else ())
        }
        for host, health in healths.items():
            self.records.write("host_health", host=host, health=health)
        reached, hosts_by_health = len(self._recorded_hosts - self._unreachable), Counter(healths.values())
        finished = not self.interrupted and all(map(self._is_finished, self._tallies))
        self.records.write(
            "diag_summary",
            total_hosts=len(self._tallies),
            successful=reached,
            failed=len(self._tallies) - reached,
            duration_seconds=round(time.monotonic() - self._started, 3),
            finished=finished,
            complete=finished and not self._lacks_shards,
            results={status.value: self._counts[status] for status in Status},
            health={health.value: hosts_by_health[health] for health in Health},
        )
        self.records.close()


def _found(view: HostView, keys: Iterable[str]) -> dict[str, list[object]]:
    """The distinct values that the host's parts have for each key whose check is in the run."""
    requirements = (REQUIREMENTS[key] for key in keys if key in REQUIREMENTS)
    found = {each.key: each.found(view) for each in requirements if each.check in view.fleet.checks}
    return {key: list({repr(value): value for value in values}.values()) for key, values in found.items() if values}
