"""Judges sections with the checks whose evidence they hold, among their hosts' peers."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from datetime import date
from functools import cache
from typing import Any

from msgspec import Struct, field

from seatrial.checks import Check, Findings, Fleet, HostView, judge
from seatrial.checks.expectations import Mode
from seatrial.checks.kinds import KINDS
from seatrial.checks.sources import arguments_of
from seatrial.checks.view import as_no_verdict
from seatrial.core.errors import Unsupported
from seatrial.core.masking import mask
from seatrial.core.model import CONNECTION, CheckResult, HostEvidence, Status, Target, worst
from seatrial.core.structs import replace
from seatrial.parsers.pasted import tidy
from seatrial.parsers.sections import Section
from seatrial.run.catalogue import built_in_checks
from seatrial.suites.inspect import coverage

TargetOf = Callable[[str | None], Target]


class Part(Struct):
    """A section, with what was read from it and the verdicts on that."""

    section: Section
    data: Any = None
    fixtures: Mapping[str, Any] = field(default_factory=dict)
    results: list[CheckResult] = field(default_factory=list)
    #: Why it, or a measurement in it, was not judged.
    note: str = ""
    is_parsed: bool = False

    @property
    def status(self) -> Status:
        return worst(result.status for result in self.results)


def parse(sections: Sequence[Section]) -> list[Part]:
    """`clush -b` gives many hosts one text, which is parsed once."""
    parsed: dict[tuple[str | None, str], Part] = {}
    parts = []
    for section in sections:
        key = (section.kind, section.text)
        if section.kind and key not in parsed:
            parsed[key] = _parse(section, section.kind)
        part = replace(parsed[key], section=section) if section.kind else Part(section)
        parts.append(replace(part, results=list(part.results), fixtures=coverage.adjusted(part.fixtures, section)))
    return parts


def _parse(section: Section, name: str) -> Part:
    kind = KINDS[name]
    try:
        data = kind.parse(mask(tidy(section.text)))
        return Part(section, data, dict(kind.provides(data)) if kind.provides else {}, is_parsed=True)
    except Exception as error:
        return Part(section, results=[coverage.unknown(name, as_no_verdict(error, name).message)])


def judge_parts(by_host: Mapping[str, Sequence[Part]], target_of: TargetOf, chosen: Sequence[Check] | None) -> None:
    """Give each part its results. A host is compared with its peers by all of its parts together.

    A key that is not its parts' host stands for a host with no name, which has no peers.
    """
    parts = [part for of_host in by_host.values() for part in of_host if part.is_parsed]
    merged = {host: coverage.merged([part.fixtures for part in of_host]) for host, of_host in by_host.items()}
    targets = []
    for key, of_host in by_host.items():
        target = target_of(of_host[0].section.host)
        family = coverage.gpu_model(merged[key]) if of_host[0].section.host else key
        targets.append(replace(target, name=key, group=f"{target.group} {family}"))
    compares = len(by_host) > 1 or any(target.expect or target.profile for target in targets)

    @cache
    def checks_for(kind: str, given: frozenset[str]) -> list[Check]:
        checks = [
            check
            for check in chosen or built_in_checks().values()
            if any(source.name in given for source in check.sources)
            if not (check.is_load or check.needs_pytest or (check.peers_only and not compares))
        ]
        return [*checks, _own_check(kind)] if KINDS[kind].judge else checks

    checks = {id(part): checks_for(part.section.kind or "", frozenset(part.fixtures)) for part in parts}
    fleet = Fleet(
        targets,
        lambda host: HostEvidence(),
        {check.id: check for of_part in checks.values() for check in of_part}.values(),
        mode=Mode(pasted=True),
        today=date.today().isoformat(),
        given_of=merged.__getitem__,
    )
    for key, of_host in by_host.items():
        for part in of_host:
            if part.is_parsed:
                view = HostView(fleet, fleet.targets[key], HostEvidence(), {**part.fixtures, "parsed": part.data})
                _judge(part, checks[id(part)], view, keep_own=not chosen)


def _own_check(name: str) -> Check:
    """A kind's own rules. After the parsed text and the findings, they may take fixtures by name."""
    rules = KINDS[name].judge
    assert rules

    def judge_text(parsed: Any, findings: Findings, **fixtures: Any) -> None:
        rules(parsed, findings, **fixtures)

    fixtures = dict(list(arguments_of(rules).items())[2:])
    return Check(name, judge_text, {"parsed": False, "findings": False, **fixtures}, frozenset({"host"}))


def _judge(part: Part, checks: Sequence[Check], view: HostView, *, keep_own: bool) -> None:
    for check in checks:
        if not coverage.applies(check.id, part.section):
            continue
        result = judge(check, view)
        if check.id == part.section.kind:
            if result.reason == Unsupported.reason:
                part.note, result = result.detail, replace(result, status=Status.PASS, reason=None)
            # If a check was asked for by name, a pass by the kind's own rules must not stand in for it.
            if not keep_own and result.status is not Status.UNKNOWN:
                continue
        if result.status is not Status.SKIP:
            part.results.append(result)
        elif result.reason == "waived":
            part.note = f"{check.id} is waived: {result.detail}"


def settle(parts: Sequence[Part]) -> None:
    """Decide what each of a host's parts counts for, now that the others are known."""
    current = [
        part for part in parts if part.section.kind == "dmesg" and not part.section.is_history and part.is_parsed
    ]
    logged = [result for part in current for result in part.results]
    is_alone = sum(1 for part in parts if not part.section.is_blank) == 1 and not parts[0].section.report
    for part in parts:
        section = part.section
        if section.incomplete:
            part.results = [coverage.unknown(section.title or "text", section.incomplete, remedy=section.remedy)]
        elif section.is_history and current:
            part.results = coverage.from_earlier_boots(part.results, logged, section.title)
        elif not section.kind and not section.skipped:
            part.results, part.note = coverage.not_understood(section)
        if not is_alone and coverage.is_dispensable(section, part.results, part.fixtures):
            part.note, part.results = part.results[0].message, []
        if not part.results:
            part.note = part.note or section.skipped or "nothing to judge"
    _drop_repeated_silence(parts)


def _drop_repeated_silence(parts: Sequence[Part]) -> None:
    """ssh says why it failed, and then the launcher says that it did."""
    silent = [part for part in parts if any(result.check == CONNECTION for result in part.results)]
    explained = {part.section.host for part in silent if not part.section.incomplete}
    for part in silent:
        if part.section.incomplete and part.section.host in explained:
            part.results, part.note = [], "repeats ssh's error"


def by_host(parts: Sequence[Part]) -> dict[str | None, list[Part]]:
    groups = defaultdict(list)
    for part in parts:
        groups[part.section.host].append(part)
    return groups
