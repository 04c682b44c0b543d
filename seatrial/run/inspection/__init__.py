"""Judges what someone saved or pasted: files are split into sections, sections are judged, and hosts are summed up."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from msgspec import Struct

from seatrial.checks import Check
from seatrial.checks.kinds import KINDS
from seatrial.core.errors import UsageError, did_you_mean
from seatrial.core.model import CheckResult, Status, Target, worst
from seatrial.core.structs import replace
from seatrial.core.text import natural
from seatrial.parsers.sections import Section, hosts, joined, reports, wrapping
from seatrial.run.catalogue import built_in_checks
from seatrial.run.inspection import jobs, judging
from seatrial.run.inspection.expectations import Expectations
from seatrial.run.inspection.judging import Part
from seatrial.run.inspection.splitting import sections_of
from seatrial.suites.inspect import coverage

TRANSCRIPT = "transcript"
_NO_HOST = Target("text")


class Inspection(Struct, frozen=True):
    """The verdict on one file, or on one host of a fleet in it."""

    file: str
    host: str | None
    parts: Sequence[Part]
    #: Findings about what is missing from the parts.
    gaps: Sequence[CheckResult] = ()
    #: Its file holds several hosts, so each finding names its own.
    names_hosts: bool = False

    @property
    def host_results(self) -> list[tuple[str | None, CheckResult]]:
        judged = [(part.section.host or self.host, result) for part in self.parts for result in part.results]
        return [*judged, *((self.host, gap) for gap in self.gaps)]

    @property
    def results(self) -> tuple[CheckResult, ...]:
        return tuple(_with_host(r, host) if self.names_hosts and host else r for host, r in self.host_results)

    @property
    def status(self) -> Status:
        return worst(result.status for _, result in self.host_results)

    @property
    def kind(self) -> str | None:
        if report := next((part.section.report for part in self.parts if part.section.report), None):
            return report
        kinds = {part.section.kind for part in self._understood}
        if "job-log" in kinds and len({(part.section.file, part.section.title) for part in self._understood}) == 1:
            return "job-log"  # A job may print other tools' output.
        return TRANSCRIPT if len(kinds) > 1 else next(iter(kinds), None)

    @property
    def data(self) -> Any:
        """What was read: by host if there are several, and by kind if there are several."""
        by_host = judging.by_host(self._understood)
        if len(by_host) > 1 and self.kind in KINDS and not any(part.section.title for part in self._understood):
            return {host or "": self._data_of(parts) for host, parts in by_host.items()}
        return self._data_of(self._understood)

    def _data_of(self, parts: Sequence[Part]) -> Any:
        if self.kind in KINDS:
            own = [part for part in parts if part.section.kind == self.kind]
            if self.kind == "job-log" and own and own[0].data is own[-1].data:
                return own[0].data  # Its files were judged together.
            return (
                (own if len(own) == 1 else judging.parse([joined([p.section for p in own])]))[0].data if own else None
            )
        by_kind = defaultdict(list)
        for part in parts:
            by_kind[part.section.kind].append(part.data)
        return dict(by_kind) or None

    @property
    def _understood(self) -> list[Part]:
        known = [part for part in self.parts if part.section.kind]
        return [part for part in known if part.results] or known


def _with_host(result: CheckResult, host: str) -> CheckResult:
    return replace(result, findings=tuple(replace(f, message=f"{host}: {f.message}") for f in result.findings))


def inspect_text(
    text: str, kind_name: str | None = None, checks: Sequence[Check] | None = None, target: Target = _NO_HOST
) -> Inspection:
    """Judge the text with each check whose evidence it holds; or only with `checks`. All its hosts get one verdict."""
    check_kind(kind_name)
    sections = split([Section.of(text.replace("\r\n", "\n").replace("\r", "\n"))], kind_name)
    each = inspect([("", sections)], Expectations(common=target), checks)
    if len(each) == 1:
        return each[0]
    gaps = [_with_host(gap, one.host) if one.host else gap for one in each for gap in one.gaps]
    return Inspection("", None, [part for one in each for part in one.parts], gaps, names_hosts=True)


def check_kind(name: str | None) -> None:
    built_in_checks()  # Declares the kinds.
    if name and name not in KINDS:
        hint = did_you_mean(name, KINDS) or f"; the kinds are {', '.join(sorted(KINDS))}"
        raise UsageError(f"there is no kind '{name}'{hint}")


def split(files: Sequence[Section], kind: str | None = None) -> list[Section]:
    """The sections of one argument's files."""
    roots = {root for file in files if (root := reports.sos_root(file.file)) is not None}
    in_sos: dict[str, list[Section]] = defaultdict(list)
    loose: list[Section] = []
    for file in files:
        root = next((root for root in roots if file.file.startswith(root)), None) if len(files) > 1 else None
        (loose if root is None or "nvidia-bug-report" in file.file[len(root) :] else in_sos[root]).append(file)
    sections = [
        section
        for root, inside in in_sos.items()
        for file in reports.sos_sections(root, inside)
        for section in sections_of(file)
    ]
    sections += [section for file in loose for section in _best_reading(file, kind)]
    return _named_by_path(sections)


def _named_by_path(sections: list[Section]) -> list[Section]:
    host_of = hosts.hosts_in_paths(list({s.file: None for s in sections if s.file and not s.in_fleet}))
    return [
        replace(s, host=host_of[s.file], in_fleet=True) if s.file in host_of and not s.in_fleet and _is_local(s) else s
        for s in sections
    ]


def _is_local(section: Section) -> bool:
    """A job's log is not about the host that its file may be named after."""
    return section.kind not in ("job-log", "nccl-log")


def _best_reading(file: Section, kind: str | None) -> list[Section]:
    """The file's sections; with its lines rejoined, if it was wrapped or that shows something worse."""
    best = sections_of(file, kind)
    for reading in wrapping.unwrapped(file):
        rejoined = sections_of(reading.section, kind)
        choice = coverage.choose_reading(_status_of(best), _status_of(rejoined), is_evident=reading.is_evident)
        if choice is not coverage.Reading.AS_IT_IS:
            best = rejoined
        if choice is coverage.Reading.NEITHER:
            best.append(coverage.wrapped(file))
        if reading.is_evident:
            break
    return best


def _status_of(sections: list[Section]) -> Status:
    return worst(one.status for one in inspect([("", sections)], Expectations()))


def inspect(
    arguments: Sequence[tuple[str, list[Section]]], expectations: Expectations, checks: Sequence[Check] | None = None
) -> list[Inspection]:
    """Judge each argument's sections. The hosts of all arguments are one fleet."""
    host_of = hosts.hosts_in_paths([name for name, _ in arguments])
    each: list[Inspection] = []
    for name, sections in arguments:
        if name in host_of and not any(section.host for section in sections):
            sections = [replace(section, host=host_of[name]) for section in sections]
        each += _by_host(name, judging.parse(sections))
    fleet: dict[str, list[Part]] = defaultdict(list)
    for number, one in enumerate(each):
        for part in one.parts:
            fleet[part.section.host or f" {number}"].append(part)
    judging.judge_parts(fleet, expectations.target_of, checks)
    for one in each:
        judging.settle(one.parts)
    jobs.judge_together([one.parts for one in each])
    each = _with_gaps(each, fleet, expectations)
    return [*each, *_absent(each, expectations)]


def _by_host(name: str, parts: list[Part]) -> list[Inspection]:
    """One for each host of a fleet, and one for the rest."""
    groups: dict[str | None, list[Part]] = defaultdict(list)
    named = {part.section.host for part in parts if part.section.in_fleet}
    for part in parts:
        groups[part.section.host if part.section.host in named else None].append(part)
    names = sorted(filter(None, groups), key=natural)
    rest = groups.get(None, [])
    if names and not any(part.section.kind for part in rest if len(names) > 1):
        # Whatever lies beside one host's report is that host's. Beside a fleet's, it is only listed.
        groups[names[0]] += groups.pop(None, [])
    several = len({part.section.host for part in parts if part.section.host}) > 1
    each = [Inspection(name, host, groups[host], names_hosts=several) for host in names]
    if None in groups or not each:
        only = {part.section.host for part in rest} - {None}
        each.append(Inspection(name, only.pop() if len(only) == 1 else None, rest, names_hosts=several))
    return each


def _with_gaps(
    each: list[Inspection], fleet: Mapping[str, Sequence[Part]], expectations: Expectations
) -> list[Inspection]:
    def kinds_of(parts: Iterable[Part]) -> set[str]:
        return {part.section.kind for part in parts if part.section.kind and part.results}

    hosts_in_fleet = {one.host for one in each if one.host and any(part.section.in_fleet for part in one.parts)}
    usual = coverage.usual_kinds([kinds_of(fleet[host]) for host in hosts_in_fleet])
    verified = {key for one in each for _, result in one.host_results for key in result.expect_keys or ()}
    finished = []
    for one in each:
        sections = [part.section for part in one.parts]
        if not one.host_results:
            gaps = [coverage.nothing_judged(sections, [part.note for part in one.parts])]
        elif any(section.incomplete for section in sections):
            gaps = []
        else:
            kinds = kinds_of(fleet.get(one.host or "", one.parts))
            fixtures = [part.fixtures for part in one.parts]
            gaps = list(coverage.missing_from_report(sections, kinds, fixtures))
            gaps += coverage.missing_among_peers(kinds, usual) if one.host in hosts_in_fleet and not gaps else ()
            gaps += coverage.unverified(key for key in expectations.stated if key not in verified)
        finished.append(replace(one, gaps=gaps))
    return finished


def _absent(each: Sequence[Inspection], expectations: Expectations) -> Iterator[Inspection]:
    """The inventory's hosts that a fleet's output lacks."""
    in_fleet = [one for one in each if one.host and any(part.section.in_fleet for part in one.parts)]
    if len({one.host for one in in_fleet}) > 1:
        for host in expectations.others(one.host for one in each if one.host):
            yield Inspection(in_fleet[-1].file, host, (), [coverage.not_in_output()], names_hosts=True)
