"""A run's records reduced to what an operator must know. Hosts with the same finding are grouped."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path

from msgspec import Struct, field

from seatrial.core.host_errors import NOT_ABOUT_THE_HOST, from_stored
from seatrial.core.hostnames import fold
from seatrial.core.model import CONNECTION, CheckResult, Finding, Health, Shard, Status, worst
from seatrial.core.racks import RACK
from seatrial.reporting.grouping import grouped
from seatrial.reporting.parts import identified
from seatrial.reporting.records import Record, read_records, result_of, status_of
from seatrial.reporting.shards import missing_shards
from seatrial.reporting.verdict import UNTESTED, Decision, Tally, decide

SKIP_TITLES = {"Not tested": UNTESTED, "Waived": ("waived",), "Does not apply": ("not_applicable",)}
_LOADS = {"fabric": "the fabric (-m fabric)", "stress": "the GPUs (-m stress)"}
#: The demo's run has this id, which every replay, bundle and campaign of it keeps.
SIMULATED_RUN = "simulated"
SIMULATED = "Simulated cluster: its hardware, faults and measurements are made up. The checks are real."


def banner_of(header: Record) -> str:
    """What every report of a run must lead with. Empty for a real run."""
    return SIMULATED if str(header.get("run_id")).startswith(SIMULATED_RUN) else ""


class FindingGroup(Struct):
    """One finding that some hosts share. The evidence and serial are the first host's."""

    finding: Finding
    checks: dict[str, None] = field(default_factory=dict)
    hosts: dict[str, None] = field(default_factory=dict)
    note: str = ""
    about: str | None = None

    @property
    def where(self) -> str:
        return f"{self.about} (read from {fold(self.hosts)})" if self.about else fold(self.hosts)

    @property
    def part(self) -> str:
        """Empty where nothing was seen of any part. A serial is named only if the problem is one host's."""
        name, serial = self.finding.component, self.finding.serial
        if self.finding.severity is Status.UNKNOWN and not self.finding.part_id:
            return ""
        return f"{name}, {identified(serial)}" if serial and len(self.hosts) == 1 and serial not in name else name


class Skipped(Struct):
    checks: dict[str, None] = field(default_factory=dict)
    hosts: dict[str, None] = field(default_factory=dict)
    optional: bool = False


class Summary:
    def __init__(self) -> None:
        self.header: Record = {}
        self.footer: Record = {}
        self.notices: list[str] = []
        self.counts: Counter[Status] = Counter()
        #: The hosts and ssh's words, by what went wrong.
        self.unreachable: dict[str, dict[str, str]] = defaultdict(dict)
        #: By reason and its words.
        self.skipped: dict[tuple[str, str], Skipped] = defaultdict(Skipped)
        #: The checks left unknown, by host and the check that is the cause.
        self.blocked: dict[tuple[str, str], list[str]] = defaultdict(list)
        #: The scheduler's state and reason, for the hosts that it has taken out of service.
        self.drained: dict[str, str] = {}
        #: The `host_rack` record of each compute tray.
        self.trays: dict[str, Record] = {}
        #: What was measured of whole racks, by the tray that reports each.
        self.rack_measurements: dict[str, list[Record]] = defaultdict(list)
        self._problems: dict[tuple[object, ...], FindingGroup] = {}
        self._first_blocked: dict[tuple[str, str], CheckResult] = {}
        self._reported: set[tuple[str, str]] = set()
        self._selected: set[str] = set()
        self._subjects: set[str] = set()
        self._tallies: dict[str, Tally] = defaultdict(Tally)
        self._shared = Tally()
        self._check_count = 0
        self._health: dict[str, Health] = {}

    @classmethod
    def read(cls, path: Path) -> Summary:
        summary = cls()
        for record in read_records(path, summary.notices.append):
            summary.add(record)
        return summary

    def add(self, record: Record) -> None:
        if record["_type"] == "check_result":
            self._add_result(record)
        elif record["_type"] == "host_error":
            self.unreachable[from_stored(record["error"])][record["host"]] = record.get("stderr") or ""
        elif record["_type"] == "host_health":
            self._health[record["host"]] = Health(record["health"])
        elif record["_type"] == "host_scheduler" and record["drained"]:
            self.drained[record["host"]] = f"{record['state']}: {record['reason'] or 'no reason was given'}"
        elif record["_type"] == "host_rack":
            self.trays[record["host"]] = record
        elif record["_type"] == "run_checks":
            self._check_count += len(record["checks"])
            self._subjects |= {entry["check"].partition(".")[0] for entry in record["checks"] if entry["load"]}
        elif record["_type"] == "diag_header":
            self.header = record
        elif record["_type"] == "diag_summary":
            self.footer = record

    def _add_result(self, record: Record) -> None:
        host, status, about = record["host"], status_of(record), record.get("about")
        self.counts[status] += 1
        self._selected.add(host)
        if about == RACK:
            self.rack_measurements[host] += record["measurements"]
        tally = self._shared if about else self._tallies[host]
        tally.add(status, record.get("reason"), bool(record.get("optional")))
        if status is Status.SKIP:
            skipped = self.skipped[record["reason"], record["detail"]]
            skipped.checks[record["check"]] = skipped.hosts[host] = None
            skipped.optional = bool(record.get("optional"))
        elif cause := record.get("blocked_by"):
            if cause != CONNECTION:
                self.blocked[host, cause].append(record["check"])
                if (host, cause) not in self._first_blocked:
                    self._first_blocked[host, cause] = result_of(record)
        elif status is not Status.PASS:
            self._add_problem(result_of(record))

    def _add_problem(self, result: CheckResult) -> None:
        self._reported.add((result.host, result.check))
        for finding in result.findings:
            # Checks that lack the same evidence share one line.
            place = (result.about,) if finding.severity is Status.UNKNOWN else (result.check, finding.component)
            problem = self._problems.setdefault(
                (finding.severity, finding.message, *place), FindingGroup(finding, about=result.about)
            )
            problem.checks[result.check] = problem.hosts[result.host] = None
            problem.note = result.detail or problem.note

    def problems(self) -> list[FindingGroup]:
        """The most severe first; among equals, those that block other checks, which should be fixed first.

        A blocked check is shown itself only if its cause is not.
        """
        for (host, cause), result in self._first_blocked.items():
            if (host, cause) not in self._reported:
                self._add_problem(result)
        return sorted(
            self._problems.values(),
            key=lambda problem: (
                -problem.finding.severity.rank,
                self.is_drained(problem),
                not self.blocked_by(problem),
            ),
        )

    def is_drained(self, problem: FindingGroup) -> bool:
        """It is only on hosts that are out of service already."""
        return not problem.about and all(host in self.drained for host in problem.hosts)

    def blocked_by(self, problem: FindingGroup) -> list[str]:
        """The checks that this problem kept from being judged."""
        keys = ((host, check) for host in problem.hosts for check in problem.checks)
        return list(dict.fromkeys(check for key in keys for check in self.blocked.get(key, ())))

    @property
    def hosts(self) -> list[str]:
        """Without those that were only peers or partners: a finished run selected no check on them."""
        everyone = self.header.get("hosts") or self._tallies
        return [host for host in everyone if host in self._selected or not (self._finished and self._selected)]

    @property
    def failed_connections(self) -> dict[str, str]:
        """The error of each host that was tried and could not be read."""
        errors = (error for error in self.unreachable if error not in NOT_ABOUT_THE_HOST)
        return {host: str(error) for error in errors for host in self.unreachable[error]}

    @property
    def drained_by_reason(self) -> dict[str, list[str]]:
        return grouped((reason, host) for host, reason in self.drained.items())

    @property
    def loads_left_out(self) -> str:
        """A sentence on the kinds of load that the run did not ask for; empty if it asked for both."""
        missing = [words for subject, words in _LOADS.items() if subject not in self._subjects]
        # `replay -k` may leave out loads that the run did have.
        opening = "This replay judges" if self.header.get("replayed") else "This run put"
        return f"{opening} no load on {' or '.join(missing)}." if missing else ""

    @property
    def banner(self) -> str:
        return banner_of(self.header)

    @property
    def shards(self) -> list[Shard]:
        return [Shard(**shard) for shard in self.header.get("shards", ())]

    @property
    def missing_shards(self) -> str:
        return missing_shards(self.shards, len(self.header.get("hosts", ())))

    @property
    def _results_lost(self) -> int:
        """How many results the run wrote that these records no longer hold."""
        return max(sum(self.footer.get("results", {}).values()) - self.counts.total(), 0)

    @property
    def _finished(self) -> bool:
        return bool(self.footer.get("finished", self.footer.get("complete"))) and not self._results_lost

    @property
    def complete(self) -> bool:
        return self._finished and bool(self.footer.get("complete"))

    @property
    def why_incomplete(self) -> str:
        """A sentence; empty for a complete run."""
        if self._results_lost:
            return f"The records are incomplete: {self._results_lost} of the run's results are missing."
        if not self._finished:
            return "The run is incomplete: it was stopped before every check was judged."
        return "" if self.complete else f"The run is incomplete: it lacks {self.missing_shards}."

    def health(self, host: str) -> Health:
        """Without its `host_health` record a host was not judged to the end, and is not called healthy."""
        if host in self._health and not self._results_lost:
            return self._health[host]
        return worst((self._tallies.get(host, Tally()).status, Status.UNKNOWN)).health

    def decide(
        self,
        *,
        without: Collection[str] = (),
        strict: bool = False,
        min_coverage_percent: float | None = None,
        only: Iterable[Status] | None = None,
    ) -> Decision:
        """The verdict on the run, leaving out the hosts of `without`."""
        tallies = [tally for host, tally in self._tallies.items() if host not in without]
        host_count = max([len(self.hosts), *(shard.total_hosts or 0 for shard in self.shards)])
        return decide(
            tallies,
            shared=self._shared,
            complete=self.complete,
            missing_results=0 if self.complete else max(host_count * self._check_count - self.counts.total(), 1),
            strict=strict,
            min_coverage_percent=min_coverage_percent,
            only=only,
        )
