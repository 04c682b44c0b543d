"""Builds a bundle: a scrubbed copy of a run's folder, with regenerated reports and a ticket for each faulty part."""

from __future__ import annotations

import getpass
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from testinfra.backend import parse_hostspec
from testinfra.backend.base import BaseBackend

from seatrial.checks import Fleet, judge
from seatrial.checks.trials import LoadLog
from seatrial.core.console import say
from seatrial.core.errors import UsageError, did_you_mean
from seatrial.core.files import open_private, write_private
from seatrial.core.hostnames import expand, without_password, without_passwords
from seatrial.core.model import Health, Status
from seatrial.core.ownership import check_output
from seatrial.core.structs import as_dict, replace
from seatrial.reporting import layout
from seatrial.reporting.campaign.runs import latest
from seatrial.reporting.records import Record, read_records, to_json
from seatrial.reporting.summary import Summary
from seatrial.run.catalogue import built_in_checks
from seatrial.run.folder import Manifest, RunFolder
from seatrial.run.hosts import resolve_hosts
from seatrial.run.options import HostOptions
from seatrial.run.outputs import write_reports
from seatrial.tools.bundle.archive import BUNDLE, pack
from seatrial.tools.bundle.bug_report import fetch_bug_report
from seatrial.tools.bundle.names import Names
from seatrial.tools.bundle.redaction import Redactor
from seatrial.tools.bundle.scrubber import Scrubber
from seatrial.tools.bundle.tickets import tickets

#: The status and the reason, by host and check.
_Verdicts = Mapping[tuple[str, str], tuple[Status, str | None]]


@dataclass(frozen=True)
class BundleResult:
    host_count: int
    ticket_count: int
    #: Names that a check also reads as ordinary words, and that were therefore not redacted.
    kept_names: list[str]
    #: The checks whose verdicts differ between the bundle and the run.
    changed_verdicts: list[str]
    includes_peers: bool


def create_bundle(run: Path, output: Path, options: HostOptions, *, redact: bool, bug_report: bool) -> BundleResult:
    """Pack the run, or only the hosts in `options.hosts`."""
    check_output(output, BUNDLE)
    source = RunFolder(latest(run))
    targets = {target.name: target for target in source.manifest().targets}
    chosen = expand(without_passwords(options.hosts)) if options.hosts else list(targets)
    for host in chosen:
        if host not in targets:
            raise UsageError(f"{source.path}: the run has no host '{host}'{did_you_mean(host, targets)}")
    reports = {}
    if bug_report:
        summary = Summary.read(source.path)
        wanted = [host for host in chosen if options.hosts or summary.health(host) is Health.CRITICAL]
        connections = replace(resolve_hosts(options), targets=[targets[host] for host in wanted]).connect()
        reports = dict(connections.each(lambda host: fetch_bug_report(connections, host), wanted))
    with tempfile.TemporaryDirectory() as scratch:
        result = _Bundler(source, chosen, reports, options, redact=redact).fill(Path(scratch))
        pack(Path(scratch), output)
    return result


class _Bundler:
    """`attachments` are texts by host. `options` say where the SSH configuration is, for the names in it."""

    def __init__(
        self,
        source: RunFolder,
        hosts: Collection[str],
        attachments: Mapping[str, str],
        options: HostOptions,
        *,
        redact: bool,
    ) -> None:
        self._source = source
        self._manifest = source.manifest()
        self._hosts = set(hosts)
        self._attachments = attachments
        self._scrubber = Scrubber(self._manifest.targets)
        self._make_redactor = self._redactor_factory(options) if redact else None

    def fill(self, folder: Path) -> BundleResult:
        manifest = self._smallest_manifest()
        before = self._verdicts(self._fleet(self._manifest), str)
        kept_names: list[str] = []
        changed = self._write_evidence(folder, manifest, before, kept_names)
        if changed and (redactor := self._scrubber.redactor):
            kept_names = _names_to_keep(redactor.names, lambda kept: self._trial_redaction(manifest, before, kept))
            changed = self._write_evidence(folder, manifest, before, kept_names)
        self._write(folder / layout.RECORDS, self._records())
        write_reports(folder)
        for name, text in tickets(read_records(folder)):
            write_private(folder / "tickets" / name, text)
        for host, text in self._attachments.items():
            name = layout.evidence_path(folder, self._scrubber.text(host)).stem
            write_private(folder / "nvidia-bug-report" / f"{name}.log", self._scrubber.text(text))
        ticket_count, includes_peers = len(list(folder.glob("tickets/*"))), len(manifest.targets) > len(self._hosts)
        return BundleResult(len(self._hosts), ticket_count, kept_names, changed, includes_peers)

    def _write_evidence(self, folder: Path, manifest: Manifest, before: _Verdicts, kept: Collection[str]) -> list[str]:
        """Write the scrubbed evidence, and return the checks whose verdicts the scrubbing changes."""
        scrubber, included = self._scrubber, {target.name for target in manifest.targets}
        scrubber.redactor = self._make_redactor(kept) if self._make_redactor else None
        shutil.rmtree(folder / layout.EVIDENCE, ignore_errors=True)
        for host in included:
            self._write(layout.evidence_path(folder, scrubber.text(host)), [self._source.evidence(host)])
        for path in (self._source.path / layout.LOAD).glob("*.ndjson"):
            log = _filter_log(self._source.load_log(path.stem), included)
            self._write(layout.load_path(folder, path.stem), log.entries())
        scrubbed = scrubber.value({**as_dict(manifest), "profiles": {}, "selection": {}})
        selection = {check: hosts and sorted(map(scrubber.text, hosts)) for check, hosts in manifest.selection.items()}
        bundled = RunFolder(folder)
        bundled.write_manifest(Manifest(**scrubbed | {"profiles": manifest.profiles, "selection": selection}))
        after = self._verdicts(bundled.fleet(bundled.manifest(), built_in_checks().values()), scrubber.text)
        return sorted({check for (host, check), verdict in before.items() if after.get((host, check)) != verdict})

    def _trial_redaction(self, manifest: Manifest, before: _Verdicts, kept: Collection[str]) -> list[str]:
        with tempfile.TemporaryDirectory() as scratch:
            return self._write_evidence(Path(scratch), manifest, before, kept)

    def _verdicts(self, fleet: Fleet, rename: Callable[[str], str]) -> _Verdicts:
        verdicts = {}
        for host in self._hosts:
            view = fleet.view(rename(host))
            for check in fleet.checks.values():
                if (chosen := self._manifest.selection[check.id]) is None or host in chosen:
                    result = judge(check, view)
                    verdicts[host, check.id] = (result.status, result.reason)
        return verdicts

    def _smallest_manifest(self) -> Manifest:
        """Return a manifest of the chosen hosts alone, or of all hosts if a verdict depends on their peers."""
        full = self._manifest
        if len(self._hosts) == len(full.targets):
            return full
        chosen = {check: sorted(self._hosts & set(hosts or self._hosts)) for check, hosts in full.selection.items()}
        full = replace(full, selection={check: hosts for check, hosts in chosen.items() if hosts})
        alone = replace(full, targets=[target for target in full.targets if target.name in self._hosts])
        together, apart = self._fleet(full), self._fleet(alone)
        for host in self._hosts:
            for check in together.checks.values():
                first, second = (judge(check, fleet.view(host)) for fleet in (together, apart))
                if (first.status, first.findings) != (second.status, second.findings):
                    return full
        return alone

    def _fleet(self, manifest: Manifest) -> Fleet:
        included = {target.name for target in manifest.targets}
        fleet = self._source.fleet(manifest, built_in_checks().values())
        fleet.log_of = cache(lambda load: _filter_log(self._source.load_log(load), included))
        return fleet

    def _records(self) -> Iterator[Record]:
        kept = (
            record
            for record in read_records(self._source.path, lambda notice: say(f"seatrial: {notice}"))
            if "host" not in record or record["host"] in self._hosts
        )
        for number, record in enumerate(kept, 1):
            if record["_type"] == "diag_header":
                record["hosts"] = [host for host in record["hosts"] if host in self._hosts]
            yield record | {"_seq": number}

    def _redactor_factory(self, options: HostOptions) -> Callable[[Collection[str]], Redactor]:
        """Find the run's names and versions, and return a factory for redactors that keep some of the names."""
        names, versions = Names(users=[getpass.getuser()]), []
        for target in self._manifest.targets:
            for address in (target.name, target.address):
                spec = BaseBackend.parse_hostspec(parse_hostspec(without_password(address))[0])
                names.hosts.append(spec.name)
                if spec.user:
                    names.users.append(spec.user)
            if target.earlier_hardware and target.earlier_hardware.hostname:
                names.hosts.append(target.earlier_hardware.hostname)
            names.clusters += filter(None, (target.cluster, target.group))
        for record in read_records(self._source.path):
            names.hosts += [record[name] for name in ("hostname", "hostname_fqdn") if record.get(name)]
            if record["_type"] == "host_parts":
                versions += [*record["versions"].values(), *(part["firmware"] for part in record["parts"])]
        fleet = self._fleet(self._manifest)
        names.hosts += [found.hostname for host in fleet.targets if (found := fleet.view(host).optional("identity"))]
        for text in self._texts():
            names.read_text(text)
        names.read_command(self._manifest.command, options.ssh_config, options.inventory)
        return lambda kept: Redactor(names.hosts, names.users, versions, names.clusters, kept)

    def _texts(self) -> Iterator[str]:
        yield from (self._manifest.command, *self._attachments.values())
        for target in self._manifest.targets:
            evidence = self._source.evidence(target.name)
            yield from (to_json(target), evidence.stderr)
            yield from (text for probe in evidence.probes.values() for text in (probe.stdout, probe.stderr))
        for path in (self._source.path / layout.LOAD).glob("*.ndjson"):
            outputs = (output for trial in self._source.load_log(path.stem).trials for output in trial.outputs.values())
            yield from (text for output in outputs for text in (output.stdout, output.stderr))

    def _write(self, path: Path, values: Iterable[Any]) -> None:
        with open_private(path) as file:
            file.writelines(to_json(self._scrubber.value(value)) + "\n" for value in values)


def _names_to_keep(names: Sequence[str], changed_when_keeping: Callable[[Collection[str]], list[str]]) -> list[str]:
    """Bisect for the names that must stay unredacted to preserve the verdicts."""
    kept, unavoidable = set(names), set(changed_when_keeping(names))
    groups = [names]
    while groups:
        group = groups.pop()
        if set(changed_when_keeping(kept - set(group))) <= unavoidable:
            kept -= set(group)
        elif len(group) > 1:
            groups += [group[: len(group) // 2], group[len(group) // 2 :]]
    return sorted(kept)


def _filter_log(log: LoadLog, hosts: set[str]) -> LoadLog:
    trials = [trial for trial in log.trials if hosts.intersection(trial.hosts)]
    return LoadLog(trials, {host: why for host, why in log.left_out.items() if host in hosts}, log.unfinished)
