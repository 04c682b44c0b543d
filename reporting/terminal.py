"""The terminal report: faults first, then what was not tested, then the hosts by health."""

from __future__ import annotations

import re
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence, Set

from seatrial.core.host_errors import connection_remedy
from seatrial.core.hostnames import fold
from seatrial.core.model import Finding, Status
from seatrial.core.structs import replace
from seatrial.core.text import counted, names_of, one_line, printable, with_part
from seatrial.reporting import racks
from seatrial.reporting.actions import headline
from seatrial.reporting.changes import Changes
from seatrial.reporting.grouping import grouped
from seatrial.reporting.parts import identified
from seatrial.reporting.summary import SKIP_TITLES, FindingGroup, Summary

#: A line, and its colour: red, yellow, green, cyan or "".
Line = tuple[str, str]

MAX_PROBLEMS_A_CHECK = 12
MAX_SIMILAR = 7
_MOST_RECAP_ROWS = 12
_MOST_INAPPLICABLE = 3
_EVIDENCE_LINES = 4
_LINE_CHARACTERS = 240
COLOURS = {Status.FAIL: "red", Status.UNKNOWN: "cyan", Status.WARN: "yellow", Status.PASS: "green"}
_CHANGE_COLOURS = {"new": "red", "fixed": "green"}
_SKIP_HINTS = {"needs_sudo": " (run with --sudo)", "busy": " (--force loads it anyway)"}


def report_lines(summary: Summary, changes: Changes | None = None) -> Iterator[Line]:
    problems = summary.problems()
    faults = [problem for problem in problems if problem.finding.severity is Status.FAIL]
    for section in (
        [(summary.banner, "yellow"), ("", "")] if summary.banner else (),
        change_lines(changes) if changes else (),
        _problems(faults, summary),
        _unreachable(summary),
        _problems(problems[len(faults) :], summary),
        _skipped(summary),
        drained_lines(summary),
        ((line, "") for line in racks.lines(summary)),
        _health(summary, problems),
    ):
        yield from ((printable(text), colour) for text, colour in section)


def change_lines(changes: Changes, most_rows: int = 20) -> Iterator[Line]:
    yield changes.heading, ""
    for section in changes.sections(most_rows):
        yield section.heading, _CHANGE_COLOURS.get(section.kind, "yellow") if section.total else ""
        for hosts, change in section.rows:
            words = (change.severity.upper(), hosts, change.check, one_line(change.text))
            yield printable("  " + "  ".join(filter(None, words))), ""
        if section.rows_left_out:
            yield f"  and {section.rows_left_out} more", ""
    yield "", ""


def finding_lines(finding: Finding, blocked: Sequence[str] = (), similar: Sequence[Finding] = ()) -> Iterator[str]:
    """A finding's labelled lines, below its heading. `similar` are others that have its hosts and its remedy."""
    also = [with_part(other.component, other.message) for other in similar[:MAX_SIMILAR]]
    also += [f"and {len(similar) - MAX_SIMILAR} more"] if len(similar) > MAX_SIMILAR else []
    fix = finding.fix and f"seatrial fix {finding.fix}"
    serial = f", {identified(finding.serial)}" if finding.serial and finding.serial not in finding.component else ""
    evidence = [line.strip()[:_LINE_CHARACTERS] for line in finding.evidence.splitlines() if line.strip()]
    for label, lines in (
        (
            "Part",
            [] if finding.severity is Status.UNKNOWN and not finding.part_id else [finding.component + serial],
        ),
        ("Found", finding.message.splitlines()),
        ("Basis", [finding.basis]),
        ("Evidence", evidence[:_EVIDENCE_LINES]),
        ("Also", also),
        ("Remedy", finding.remedy.splitlines()),
        ("Fix", [fix] if fix and fix not in finding.remedy else []),
        ("Blocks", [names_of(blocked)]),
    ):
        for number, line in enumerate(filter(None, lines)):
            yield printable(f"  {'' if number else label:<9}{line}")


def _problems(problems: Sequence[FindingGroup], summary: Summary) -> Iterator[Line]:
    """Eight GPUs with one fault and one remedy are one entry."""
    by_check = grouped(((problem.finding.severity, names_of(problem.checks)), problem) for problem in problems)
    for (severity, checks), own in by_check.items():
        similar = list(grouped(((*p.hosts, p.finding.remedy, p.finding.fix), p) for p in own).values())
        for problem, *others in similar[:MAX_PROBLEMS_A_CHECK]:
            note = f"  ({problem.note})" if problem.note else ""
            if summary.is_drained(problem):
                note += "  (drained)"
            yield f"{severity.name}  {problem.where}  {checks}{note}", COLOURS[severity]
            # Of several hosts, the first one's serial would pass for everyone's.
            finding = replace(problem.finding, serial=None) if len(problem.hosts) > 1 else problem.finding
            lines = finding_lines(finding, summary.blocked_by(problem), [other.finding for other in others])
            yield from ((line, "") for line in lines)
            yield "", ""
        if rest := similar[MAX_PROBLEMS_A_CHECK:]:
            hosts = fold(host for problem, *_ in rest for host in problem.hosts)
            yield f"{severity.name}  {hosts}  {checks}: {len(rest)} more in the records\n", COLOURS[severity]


def _unreachable(summary: Summary) -> Iterator[Line]:
    for error, hosts in summary.unreachable.items():
        text = next(iter(hosts.values())).strip().rpartition("\n")[2]
        yield f"UNKNOWN  {fold(hosts)}  {error}" + (f" ({text})" if text else ""), COLOURS[Status.UNKNOWN]
        yield f"  {'Remedy':<9}{connection_remedy(error)}\n", ""


def _skipped(summary: Summary) -> Iterator[Line]:
    everyone = len(summary.hosts)
    for title, reasons in SKIP_TITLES.items():
        lines = [
            f"  {detail}{'' if skipped.optional else _SKIP_HINTS.get(reason, '')}: {names_of(skipped.checks)}"
            + (f" on {fold(skipped.hosts)}" if len(skipped.hosts) < everyone else "")
            for (reason, detail), skipped in summary.skipped.items()
            if reason in reasons
        ]
        if "busy" in reasons and summary.loads_left_out:
            lines.append(f"  {summary.loads_left_out}")
        if len(lines) > _MOST_INAPPLICABLE and "not_applicable" in reasons:
            sizes = Counter({why: len(s.checks) for (reason, why), s in summary.skipped.items() if reason in reasons})
            lines = [f"  {why}: {counted(count, 'check')}" for why, count in sizes.most_common(_MOST_INAPPLICABLE)]
            lines.append(f"  and {counted(len(sizes) - _MOST_INAPPLICABLE, 'more reason')}, in report.html")
        if lines:
            yield from ((line, "") for line in (title, *lines, ""))


def drained_lines(summary: Summary) -> Iterator[Line]:
    if lines := [f"  {fold(hosts)}  {reason}" for reason, hosts in summary.drained_by_reason.items()]:
        yield from ((line, "") for line in ("Drained by the scheduler", *lines, ""))


def _health(summary: Summary, problems: Sequence[FindingGroup]) -> Iterator[Line]:
    """The end of the report is what stays on the screen, so it names the causes again."""
    for status, colour in COLOURS.items():
        if hosts := [host for host in summary.hosts if summary.health(host) is status.health]:
            yield f"{status.health:<10}{len(hosts):>5}  {fold(hosts)}", colour
            yield from _recap([problem for problem in problems if problem.finding.severity is status], set(hosts))
    counts = ", ".join(f"{summary.counts[status]} {status}" for status in reversed(Status) if summary.counts[status])
    seconds = f" in {summary.footer['duration_seconds']:.1f} s" if summary.footer else ""
    yield f"{counted(len(summary.hosts), 'host')}{seconds}: {counts or 'nothing was judged'}", ""
    yield from ((notice, "yellow") for notice in summary.notices)
    if not summary.complete:
        yield summary.why_incomplete, "red"
    status, sentence = headline(summary)
    yield f"{sentence}.", COLOURS[status]


def _recap(problems: Sequence[FindingGroup], among: Set[str]) -> Iterator[Line]:
    own = (problem for problem in problems if not problem.about)
    hosts_by_check = grouped((names_of(p.checks, 2), host) for p in own for host in p.hosts if host in among)
    for checks, hosts in list(hosts_by_check.items())[:_MOST_RECAP_ROWS]:
        yield f"{'':<17}{checks}: {fold(hosts)}", ""
    if len(hosts_by_check) > _MOST_RECAP_ROWS:
        yield f"{'':<17}and {len(hosts_by_check) - _MOST_RECAP_ROWS} more, above", ""


def wrapped(line: str, width: int) -> str:
    """An indented line breaks between words, and goes on under its own text, so that the labels stand clear."""
    margin = re.match(r"  (?:[A-Z][a-z]+ +(?<=^.{11})| *)", line)
    if len(line) <= width or not margin or "\n" in line:
        return line
    indent = " " * max(margin.end(), 4)
    return textwrap.fill(line, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)
