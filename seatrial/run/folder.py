"""Reads and writes a run's folder: its manifest, evidence and load logs."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from msgspec import Struct, convert, field

from seatrial.checks import Check, Fleet
from seatrial.checks.expectations import Mode
from seatrial.checks.sources import PROBE_SET
from seatrial.checks.trials import LoadLog
from seatrial.core.errors import NoVerdict, Unknown, UsageError
from seatrial.core.files import open_private, write_private
from seatrial.core.host_errors import HostError, from_stored
from seatrial.core.model import Evidence, HostEvidence, Target, Trial
from seatrial.core.structs import as_dict
from seatrial.inventory.profiles import Profile
from seatrial.reporting.layout import evidence_path, load_path, manifest_path
from seatrial.reporting.records import from_json, model_to_json, reading, require_version, to_json
from seatrial.reporting.upgrade import upgrade_manifest, was_optional
from seatrial.run.selection import Selection

FORMAT_VERSION = 1
_NO_VERDICTS = {kind.reason: kind for kind in NoVerdict.__subclasses__()}


class Manifest(Struct, frozen=True):
    run_id: str
    #: ISO 8601, in UTC. Waivers expire by this date, so that a replay gives the same result.
    started: str
    command: str
    targets: list[Target]
    selection: Selection
    mode: Mode = field(default_factory=Mode)
    profiles: Mapping[str, Profile] = field(default_factory=dict)
    probe_set: int = PROBE_SET
    #: The -k expression.
    keywords: str | None = None
    replayed: bool = False
    #: The ids of the shards' runs that a replay made one.
    joined: tuple[str, ...] = ()


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def write_manifest(self, manifest: Manifest) -> None:
        write_private(manifest_path(self.path), to_json({"format_version": FORMAT_VERSION, **as_dict(manifest)}))

    def has_manifest(self) -> bool:
        return manifest_path(self.path).is_file()

    def manifest(self) -> Manifest:
        path = manifest_path(self.path)
        if not self.has_manifest():
            raise UsageError(f"{self.path}: not a run's folder: it has no {path.name}")
        with reading(path):
            data = json.loads(path.read_text(encoding="utf-8"))
            require_version(path, data["format_version"], FORMAT_VERSION)
            return convert(upgrade_manifest(data), Manifest)

    def write_evidence(self, host: str, evidence: HostEvidence) -> None:
        write_private(evidence_path(self.path, host), model_to_json(evidence))

    def evidence(self, host: str) -> HostEvidence:
        """Read a host's evidence. A missing or damaged file is reported as an error of that host."""
        path = evidence_path(self.path, host)
        if not path.exists():
            return HostEvidence(error=HostError.NOT_COLLECTED)
        try:
            with reading(path):
                return _host_evidence(from_json(path.read_bytes()))
        except UsageError as error:
            return HostEvidence(error=HostError.UNREADABLE, stderr=str(error))

    def append_to_load(self, load: str, entry: Mapping[str, Any]) -> None:
        with open_private(load_path(self.path, load), "a") as file:
            file.write(to_json(entry) + "\n")

    def load_log(self, load: str) -> LoadLog:
        trials, left_out, unfinished = [], dict[str, NoVerdict](), "the load did not finish"
        path = load_path(self.path, load)
        try:
            with reading(path), path.open(encoding="utf-8") as lines:
                for entry in map(json.loads, lines):
                    if trial := entry.get("trial"):
                        trials.append(Trial(tuple(trial["hosts"]), trial["setup"], _evidence(trial["outputs"])))
                    elif "left_out" in entry:
                        why = _NO_VERDICTS.get(entry["reason"], Unknown)
                        notes = {name: entry[name] for name in ("remedy", "evidence", "blocked_by")}
                        optional = entry.get("optional", was_optional(entry["message"]))
                        left_out[entry["left_out"]] = why(entry["message"], optional=optional, **notes)
                    else:
                        unfinished = entry["unfinished"]
        except UsageError:
            pass  # A missing or truncated log means that the load did not finish.
        return LoadLog(trials, left_out, unfinished)

    def fleet(self, manifest: Manifest, checks: Iterable[Check]) -> Fleet:
        return Fleet(
            manifest.targets,
            self.evidence,
            (check for check in checks if check.id in manifest.selection),
            mode=manifest.mode,
            today=manifest.started[:10],
            profiles=manifest.profiles,
            log_of=self.load_log,
            selection=manifest.selection,
            probe_set=manifest.probe_set,
            scratch=self.path,
        )


def _evidence(by_name: Mapping[str, Any]) -> dict[str, Evidence]:
    return convert(by_name, dict[str, Evidence])


def _host_evidence(data: Mapping[str, Any]) -> HostEvidence:
    baseline = _host_evidence(data["baseline"]) if data["baseline"] else None
    error = data["error"] and from_stored(data["error"])
    return HostEvidence(_evidence(data["probes"]), error, data["stderr"], data["collected_at"], baseline)
