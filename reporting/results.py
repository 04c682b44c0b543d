"""A run's records in one pass, kept small enough for thousands of hosts."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from functools import cached_property
from pathlib import Path
from sys import intern
from typing import Any, NamedTuple

from msgspec import Struct

from seatrial.core.console import say
from seatrial.core.errors import UsageError
from seatrial.core.model import CONNECTION, Finding, Status
from seatrial.core.racks import RACK
from seatrial.core.regex import regex
from seatrial.core.text import with_part
from seatrial.reporting.loads import LoadLengths, LoadRun
from seatrial.reporting.parts import HostPart, names_its_part, parts_of
from seatrial.reporting.racks import racks_of
from seatrial.reporting.records import DAMAGE, Record, damaged, read_records, result_of
from seatrial.reporting.summary import Summary
from seatrial.reporting.verdict import JUDGED, UNTESTED

STRESS = "stress.gpu"
_BANDWIDTH = regex(r"(bit|byte|b)_s$")
_TEXT_FIELDS = ("name", "component", "peer", "basis", "serial")


class Verdict(NamedTuple):
    status: Status
    findings: tuple[Finding, ...] = ()
    reason: str | None = None
    detail: str = ""
    blocked_by: str | None = None
    about: str | None = None
    optional: bool = False
    waived_until: str | None = None
    expect_keys: tuple[str, ...] | None = ()

    @property
    def summary(self) -> str:
        """The most severe finding, or why there is no verdict."""
        if self.blocked_by not in (None, CONNECTION):
            return f"blocked by {self.blocked_by}"
        most_severe = max(self.findings, key=lambda finding: finding.severity.rank, default=None)
        if most_severe is None or self.status is Status.SKIP:
            return self.detail
        return (
            most_severe.message
            if most_severe.severity is Status.UNKNOWN
            else with_part(most_severe.component, most_severe.message)
        )


class Reading(Struct, frozen=True, gc=False):
    """A `Measurement`, or a host-wide metric, with the check that made it and the details that reports use."""

    check: str
    name: str
    value: float
    component: str = ""
    peer: str | None = None
    floor: float | None = None
    ceiling: float | None = None
    basis: str | None = None
    serial: str | None = None
    counter: bool = False
    rail: str | None = None
    group_size: int | None = None

    @property
    def title(self) -> str:
        """Readings are comparable only within one title."""
        return f"{self.name}, groups of {self.group_size}" if (self.group_size or 0) > 2 else self.name

    @property
    def is_bandwidth(self) -> bool:
        return bool(_BANDWIDTH.search(self.name))

    @property
    def is_speed(self) -> bool:
        return self.is_bandwidth or self.name.endswith("flops")

    @property
    def out_of_bounds(self) -> bool:
        too_low = self.floor is not None and self.value < self.floor
        return too_low or (self.ceiling is not None and self.value > self.ceiling)


class Requirement(NamedTuple):
    """How an `expect` key is verified."""

    title: str
    check: str
    #: The check's measurements that are held to it, if it is a limit on some.
    metrics: tuple[str, ...]


class Results:
    """Each of `readers` sees every record, if it wants what is not kept here, such as telemetry."""

    def __init__(self, path: Path, *readers: Callable[[Record], None]) -> None:
        self.path = path
        self.summary = Summary()
        #: What each check holds to be true, by its id.
        self.checks: dict[str, str] = {}
        #: The loads and probes that each check reads. The first release did not record them.
        self.reads: dict[str, list[str]] = {}
        self.loads: set[str] = set()
        self.compare_hosts: set[str] = set()
        #: The checks of a full acceptance run that this one did not ask for.
        self.not_selected: list[str] = []
        self.verdicts: dict[str, dict[str, Verdict]] = defaultdict(dict)
        self.readings: dict[str, list[Reading]] = defaultdict(list)
        self.parts: dict[str, list[HostPart]] = {}
        #: The hosts whose list of parts rests on complete evidence, so that a part not in it is missing.
        self.all_parts_read: set[str] = set()
        self.versions: dict[str, dict[str, str]] = {}
        #: Each host's `expect` values: those of its inventory and command line, and those with its profile's too.
        self.stated: dict[str, Mapping[str, Any]] = {}
        self.expected: dict[str, Mapping[str, Any]] = {}
        self.profiles: dict[str, str | None] = {}
        #: By key; and by host and key, the values that the host's parts have. The first release recorded neither.
        self.requirements: dict[str, Requirement] = {}
        self.found: dict[str, Mapping[str, list[Any]]] = {}
        #: By host, each load that ran on it, and the lengths that its inventory asked for.
        self._load_runs: dict[str, dict[str, LoadRun]] = {}
        self._agreed_lengths: dict[str, dict[str, int]] = {}
        #: By host, the engine that stressed its GPUs, and why that was not PyTorch.
        self.engines: dict[str, tuple[str, str | None]] = {}
        self._interned: dict[object, Verdict] = {}
        readers = (self._add, *readers)
        for record in read_records(path, self.summary.notices.append):
            try:
                for reader in readers:
                    reader(record)
            except DAMAGE as error:
                raise damaged(f"{path}: record {record.get('_seq')}", error) from None
        for notice in self.summary.notices:
            say(f"seatrial: {notice}")
        if not self.summary.header:
            raise UsageError(f"{path}: not a run's records: there is no diag_header")
        self.hosts = self.summary.hosts

    def _add(self, record: Record) -> None:
        for finding in record.get("findings") or ():
            # The kernel's log knows a GPU only by its address.
            part_id = finding.get("part_id")
            if names_its_part(finding["component"], part_id) and not (finding.get("serial") or record.get("about")):
                finding["serial"] = next(
                    (p.serial for p in self.parts.get(record["host"], ()) if p.id == part_id), None
                )
        self.summary.add(record)
        if record["_type"] == "check_result":
            self._add_result(record)
        elif record["_type"] == "diag_header":
            datetime.fromisoformat(self.started)
            if not all(isinstance(host, str) for host in record["hosts"]):
                raise TypeError("a host's name is not text")
        elif record["_type"] == "run_summary":
            raise UsageError(f"{self.path}: it records a launch, and holds no verdicts to report")
        elif record["_type"] == "run_checks":
            self.checks |= {entry["check"]: entry["summary"] for entry in record["checks"]}
            self.reads |= {entry["check"]: list(entry.get("reads", ())) for entry in record["checks"]}
            self.loads |= {entry["check"] for entry in record["checks"] if entry["load"]}
            self.compare_hosts |= {entry["check"] for entry in record["checks"] if entry.get("compares_hosts")}
            self.not_selected = record.get("not_selected", [])
            self.requirements |= {
                each["key"]: Requirement(each["title"], each["check"], tuple(each["metrics"]))
                for each in record.get("requirements", ())
            }
        elif record["_type"] == "host_loads":
            self._load_runs[record["host"]] = {entry["load"]: LoadRun.of(entry) for entry in record["loads"]}
            self._agreed_lengths[record["host"]] = {name: int(value) for name, value in record["by_inventory"].items()}
        elif record["_type"] == "host_expectations":
            self.stated[record["host"]] = record["by_inventory"]
            self.expected[record["host"]] = record["by_profile"] | record["by_inventory"]
            self.profiles[record["host"]] = record["profile"]
            self.found[record["host"]] = {key: list(values) for key, values in record.get("found", {}).items()}
        elif record["_type"] == "host_parts":
            self.parts[record["host"]] = parts_of(record["parts"] or ())
            if record.get("complete"):
                self.all_parts_read.add(record["host"])
            self.versions[record["host"]] = {k: str(v) for k, v in (record["versions"] or {}).items() if v}

    def _add_result(self, record: Record) -> None:
        host, check, keys = record["host"], intern(record["check"]), record["expect_keys"]
        key = (
            record["status"],
            result_of(record).findings if record["findings"] else (),
            record.get("reason"),
            record.get("detail", ""),
            record.get("blocked_by"),
            record.get("about"),
            record["optional"],
            record["waived_until"],
            None if keys is None else tuple(keys),
        )
        if (verdict := self._interned.get(key)) is None:
            verdict = self._interned[key] = Verdict(Status(key[0]), *key[1:])
        if check not in self.checks:
            self.checks[check] = ""
        verdicts = self.verdicts[host]
        if check in verdicts:  # A parametrised check has a result for each value.
            earlier = verdicts[check]
            verdict = max(earlier, verdict, key=_weight)._replace(findings=earlier.findings + verdict.findings)
        verdicts[check] = verdict
        if record["metrics"] or record.get("measurements"):
            self.readings[host] += _readings(check, record)
        for entry in record.get("measurements", ()) if check == STRESS else ():
            if entry["name"] == "memory_filled_percent":
                details = entry.get("details") or {}
                self.engines[host] = details.get("engine", "torch"), details.get("engine_reason")

    @property
    def started(self) -> str:
        """ISO 8601, in UTC."""
        return str(self.summary.header.get("started") or self.summary.header.get("_ts", ""))

    @property
    def run_id(self) -> str:
        return str(self.summary.header.get("run_id") or self.started)

    @property
    def order(self) -> tuple[str, str]:
        """Sorts runs by time, even those that started in one second."""
        return self.started, str(self.summary.header.get("_ts", ""))

    @property
    def is_full_acceptance(self) -> bool:
        """Every check was asked of every host, as it is not under -k, in a re-test or in one shard."""
        evenly = not self.summary.header.get("retest") and all(
            len(self.verdicts[host]) == len(self.checks) for host in self.hosts
        )
        return (
            bool(self.summary.header.get("acceptance"))
            and evenly
            and not (self.not_selected or self.summary.missing_shards)
        )

    def by_subject(self) -> dict[str, dict[str, Verdict]]:
        """Verdicts by what they are about: a host, a rack or the fabric, through whichever host it was read."""
        found: dict[str, dict[str, Verdict]] = {host: {} for host in self.hosts}
        for host, verdicts in self.verdicts.items():
            if own_verdicts := {check: verdict for check, verdict in verdicts.items() if not verdict.about}:
                found[host] = found.get(host, {}) | own_verdicts
            for check, verdict in ((check, verdict) for check, verdict in verdicts.items() if verdict.about):
                own = found.setdefault(self.subject_of(host, verdict), {})
                if check not in own or _weight(verdict) > _weight(own[check]):
                    own[check] = verdict
        return found

    @cached_property
    def _racks(self) -> dict[str, str]:
        return {host: str(rack) for host, rack in racks_of(self.summary).items()}

    def subject_of(self, host: str, verdict: Verdict) -> str:
        # The rack of a host that did not answer is not known, and stays under the bare word.
        if verdict.about == RACK and host in self._racks and verdict.reason != "not_applicable":
            return self._racks[host]
        return verdict.about or host

    def note_loads(self, lengths: LoadLengths, stands: Callable[[str, str], bool]) -> None:
        """Add the load behind each verdict that `stands`, by its subject and check."""
        for host, agreed in self._agreed_lengths.items():
            lengths.agree(host, agreed)
        for host, verdicts in self.verdicts.items():
            for check in self.loads & verdicts.keys():
                if not stands(self.subject_of(host, verdicts[check]), check):
                    continue
                lengths.used.pop((host, check), None)
                ran = self._load_runs.get(host, {})
                if load := next((ran[name] for name in self.reads.get(check, ()) if name in ran), None):
                    lengths.used[host, check] = load
                elif host not in self._load_runs and verdicts[check].status in JUDGED and not verdicts[check].about:
                    lengths.used[host, check] = None

    def each_reading(self) -> Iterator[tuple[str, Reading]]:
        return ((host, reading) for host, readings in self.readings.items() for reading in readings)


def _weight(verdict: Verdict) -> tuple[int, bool, bool]:
    """Among skips, a waiver hides a fault, and "not tested" says more than "not applicable"."""
    return verdict.status.rank, verdict.reason == "waived", verdict.reason in UNTESTED


def _readings(check: str, record: Record) -> Iterator[Reading]:
    """A fleet has millions, so they share their strings."""
    for name, value in record["metrics"].items():
        yield Reading(check, intern(name), float(value))
    for entry in record.get("measurements", ()):
        details = entry.get("details") or {}
        name, component, peer, basis, serial = [entry[field] and intern(entry[field]) for field in _TEXT_FIELDS]
        value, floor, ceiling, counter = float(entry["value"]), entry["floor"], entry["ceiling"], entry["counter"]
        rail = None if details.get("rail") is None else intern(str(details["rail"]))
        group_size = details.get("group_size")
        yield Reading(check, name, value, component, peer, floor, ceiling, basis, serial, counter, rail, group_size)
