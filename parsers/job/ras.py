"""The report of NCCL's RAS subsystem on a running job, as text or as JSON."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from seatrial.core.errors import ParseError
from seatrial.core.regex import regex
from seatrial.parsers.job.writers import without_label

_SIGNATURE = regex(
    r"Job summary\s+=====|Communicators\.\.\. \(|#\d+-\d+ \([0-9a-f]{16}\) (?:INCOMPLETE|MISMATCH|ERROR)"
    r"|considered dead \(unreachable via the RAS network\)|Missing communicator data from \d",
)
_HEADING = regex(r"(?:#\d+-\d+ \((\w+)\) )?(INCOMPLETE|DEAD|ERROR|MISMATCH|TIMEOUT)$")
_COUNTS = regex(r"Communicator ranks have different (\w+) operation counts")
_SUBJECT = regex(r"(?:Rank (?P<rank>\d{1,9})|(?P<many>\d{1,9}) ranks|Process \d+ on node)")
_OPERATIONS = regex(r"launched up to operation (\d{1,20})|not launched any operations")
_HOST, _GPU = re.compile(r"on node (\S+)"), re.compile(r"GPUs? (\d{1,3})")
State = Literal["dead", "unresponsive", "error"]


@dataclass(frozen=True)
class Ranks:
    """One rank; or several, where the text gives only their number."""

    rank: int | None
    host: str | None
    gpu: int | None
    quote: str
    count: int = 1


@dataclass
class RasReport:
    faults: dict[State, list[Ranks]] = field(default_factory=lambda: defaultdict(list))
    #: By communicator and collective, the ranks that have launched each number of operations.
    launched: dict[tuple[str, str], dict[int, list[Ranks]]] = field(default_factory=dict)
    #: Each communicator's size, where the report gives it.
    sizes: dict[str, int] = field(default_factory=dict)
    #: The ranks of the largest communicator, which only JSON lists.
    world: list[Ranks] = field(default_factory=list)


def is_text(text: str) -> bool:
    # Searching a long log for words is many times faster than for the pattern.
    has_words = any(words in text for words in ("Job summary", "ommunicator", ") ERROR", "RAS network"))
    return has_words and bool(_SIGNATURE.search(text))


def is_json(document: object) -> bool:
    return isinstance(document, dict) and "communicators" in document and "nccl_version" in document


def parse_text(text: str) -> RasReport:
    """Of several reports, the last counts."""
    report = RasReport()
    heading, communicator, collective, last_count = "", "", "", None
    lines = (without_label(line).strip(" \t\r>") for line in text.split("\n" if "\n" in text else "\r"))
    for number, line in enumerate(lines, 1):
        if line == "Job summary":
            report, heading, collective = RasReport(), "", ""
        elif found := _HEADING.match(line):
            communicator, heading, collective = found[1] or "", found[2], ""
        elif found := _COUNTS.match(line):
            collective = found[1]
        elif found := _SUBJECT.match(line):
            host, gpu = _HOST.search(line), _GPU.search(line)
            ranks = Ranks(
                int(found["rank"]) if found["rank"] else None,
                host[1] if host else None,
                int(gpu[1]) if gpu else None,
                f"line {number}: {line[:300]}",
                int(found["many"] or 1),
            )
            if collective:
                if operations := _OPERATIONS.search(line):
                    last_count = int(operations[1] or 0)
                if last_count is not None:
                    _add(report.launched.setdefault((communicator, collective), {}).setdefault(last_count, []), ranks)
            elif heading in ("DEAD", "INCOMPLETE", "ERROR"):
                state: State = "dead" if heading == "DEAD" else "error" if heading == "ERROR" else "unresponsive"
                _add(report.faults[state], ranks)
        elif found := re.match(r"(\d{1,9}) job process|Missing communicator data from (\d{1,9})", line):
            summary = Ranks(None, None, None, f"line {number}: {line[:300]}", int(found[1] or found[2]))
            report.faults["dead" if found[1] else "unresponsive"].append(summary)
    return report


def _add(group: list[Ranks], ranks: Ranks) -> None:
    """A line that counts some ranks is replaced by the lines that list them."""
    if group and group[-1].rank is None and group[-1].host is None and (ranks.host or ranks.rank is not None):
        group.pop()
    group.append(ranks)


def parse_json(document: Any) -> RasReport:
    report = RasReport()
    try:
        for communicator in sorted(document["communicators"], key=lambda each: -each["size"]):
            name = f"{communicator['hash']}:{communicator.get('secondary_hash', '')}"
            report.sizes[name] = int(communicator["size"])
            ranks = list(_read_communicator(communicator, name, report))
            report.world = report.world or ranks
    except (LookupError, TypeError, AttributeError, ValueError, OverflowError) as error:
        raise ParseError(f"not a RAS report that seatrial can read: {type(error).__name__} {error}") from None
    return report


def _read_communicator(communicator: Any, name: str, report: RasReport) -> Iterator[Ranks]:
    for row in [*communicator["ranks"], *communicator.get("missing_ranks", ())]:
        status, counts = row["status"], row.get("collective_counts", {})
        quote = f"communicator {communicator['hash']}, rank {row['rank']} on {row['host']}: {counts or status}"
        ranks = Ranks(int(row["rank"]), str(row["host"]), int(row["cuda_dev"]), quote[:300])
        # 7 is ncclInProgress.
        if not {status.get("init_state", 0), status.get("async_error", 0)} <= {0, 7}:
            report.faults["error"].append(ranks)
        elif "considered_dead" in status:
            report.faults["dead" if status["considered_dead"] else "unresponsive"].append(ranks)
        for collective, launched in counts.items():
            report.launched.setdefault((name, collective), {}).setdefault(int(launched), []).append(ranks)
        yield ranks
