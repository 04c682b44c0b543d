"""A campaign as terminal lines, Markdown and JSON."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from seatrial.core.hostnames import fold
from seatrial.core.model import Status
from seatrial.core.text import counted, moment, names_of, one_line
from seatrial.reporting import markdown
from seatrial.reporting.campaign import Campaign
from seatrial.reporting.campaign.standing import ACCEPTED, OUTSTANDING, REJECTED, Attempt, Standing
from seatrial.reporting.grouping import grouped
from seatrial.reporting.results import Verdict
from seatrial.reporting.terminal import Line

_COLOURS = {REJECTED: "red", OUTSTANDING: "cyan", ACCEPTED: "green"}
_SUBJECTS = {"fabric": "the fabric", "fleet": "the comparison between hosts"}
#: A state, why, and each attempt's start and outcome.
_Row = tuple[str, tuple[str, ...], tuple[tuple[str, str], ...]]


def hosts_by_state(campaign: Campaign) -> dict[str, list[str]]:
    """The fabric and the fleet have a standing too, but are not counted as hosts."""
    return {state: [name for name in names if name in campaign.hosts] for state, names in campaign.by_state().items()}


def headline(campaign: Campaign) -> tuple[str, str]:
    """What hosts share is named only where it keeps the campaign from being accepted."""
    hosts = hosts_by_state(campaign)
    counts = ", ".join(f"{len(hosts[state])} {state}" for state in (ACCEPTED, REJECTED, OUTSTANDING))
    clauses = [f"{counts} after {counted(len(campaign.runs), 'run')}"]
    for name, standing in campaign.standings.items():
        if name not in campaign.hosts and standing.state != ACCEPTED:
            clauses.append(f"{_SUBJECTS.get(name, name)} is {standing.state}")
    if campaign.missing_shards:
        clauses.append(f"no run covers {campaign.missing_shards}")
    if campaign.has_unjoined_shards:
        clauses.append("its shards were never joined")
    return campaign.state, "; ".join(clauses)


def exceptions(campaign: Campaign) -> list[str]:
    """What a reader must know before signing: short loads, expectations that moved, and tests that were not made."""
    lines = [
        f"Not tested: {', '.join(skipped.checks)}{_where(campaign, skipped.hosts)}: {why}"
        for why, skipped in campaign.untested.items()
    ]
    return [*campaign.loads.shortened(), *changed_expectations(campaign), *lines]


def changed_expectations(campaign: Campaign) -> list[str]:
    changed = grouped(
        (change, name)
        for name, standing in campaign.standings.items()
        for change in dict.fromkeys(change for own in standing.contract.changes.values() for change in own)
    )
    return [f"Expectation {change}{_where(campaign, names)}" for change, names in changed.items()]


def _where(campaign: Campaign, names: Iterable[str]) -> str:
    hosts = [name for name in names if name in campaign.hosts]
    return f" on {fold(hosts)}" if 0 < len(hosts) < len(campaign.hosts) else ""


def scope(campaign: Campaign) -> str:
    checks = counted(len(campaign.checks), "check")
    if campaign.in_full:
        others = names_of(sorted(campaign.not_selected))
        return f"Each host owes {checks}." + (f" No run selected {others}." if others else "")
    return f"None of these runs was -m acceptance: hosts are judged only on the {checks} that they selected."


def _by_text(pairs: Iterable[tuple[str, str]]) -> list[str]:
    checks = grouped((text, check) for check, text in pairs)
    return [f"{names_of(similar)}: {text}" for text, similar in checks.items()]


def _reasons(standing: Standing) -> list[str]:
    """What keeps a host from being accepted, then what its acceptance is subject to."""
    settled = standing.settled.items()
    return _by_text(
        [
            *((check, f"failed: {verdict.summary}{_note(verdict)}") for check, verdict in standing.failed.items()),
            *standing.outstanding.items(),
            *((check, f"warning: {verdict.summary}") for check, verdict in settled if verdict.status is Status.WARN),
            *((check, f"waived: {verdict.detail}") for check, verdict in settled if verdict.reason == "waived"),
            *((check, str(change)) for check, own in standing.contract.changes.items() for change in own),
            *((check, "failed, then passed with no part changed") for check in sorted(standing.recovered)),
        ]
    )


def _note(verdict: Verdict) -> str:
    return f" ({verdict.detail})" if verdict.detail else ""


def _describe(attempt: Attempt) -> str:
    voided = [f"{counted(attempt.voided, 'verdict')} voided"] if attempt.voided else []
    problems = _by_text((check, f"{status}: {text}") for check, status, text in attempt.problems)
    return "; ".join([*attempt.changes, *voided, f"{attempt.passed} passed", *problems])


def host_rows(campaign: Campaign) -> list[tuple[str, _Row]]:
    """Hosts with the same state, reasons and attempts share a row."""
    hosts: dict[_Row, list[str]] = defaultdict(list)
    for state, names in campaign.by_state().items():
        for name in names:
            if name not in campaign.hosts and state == ACCEPTED and not _reasons(campaign.standings[name]):
                continue
            standing = campaign.standings[name]
            attempts = tuple((moment(attempt.started), _describe(attempt)) for attempt in standing.attempts)
            hosts[state, tuple(_reasons(standing)), attempts].append(name)
    return [(fold(names), outcome) for outcome, names in hosts.items()]


def terminal_lines(campaign: Campaign) -> Iterator[Line]:
    if campaign.banner:
        yield from ((campaign.banner, "yellow"), ("", ""))
    for hosts, (state, reasons, attempts) in host_rows(campaign):
        yield one_line(f"{state.upper()} {hosts}"), _COLOURS[state]
        yield from ((f"  {one_line(reason)}", "") for reason in reasons)
        for count, (started, outcome) in enumerate(attempts, 1):
            yield f"  Attempt {count}, {one_line(f'{started}: {outcome}')}", ""
        yield "", ""
    yield from standing_lines(campaign)


def standing_lines(campaign: Campaign) -> Iterator[Line]:
    yield from ((one_line(line), "yellow") for line in exceptions(campaign))
    for state, names in hosts_by_state(campaign).items():
        if names:
            yield f"{state.upper():<12}{len(names):>5}  {one_line(fold(names))}", _COLOURS[state]
    yield f"Campaign: {headline(campaign)[1]}. {scope(campaign)}", ""


def markdown_lines(campaign: Campaign) -> Iterator[str]:
    yield from (f"## seatrial: {headline(campaign)[1]}", "", scope(campaign))
    if campaign.banner:
        yield f"**{campaign.banner}**"
    if lines := exceptions(campaign):
        yield from ("", *(f"- {markdown.text(line)}" for line in lines))
    yield from markdown.table("Hosts", "State", "Why", "Attempts")
    for hosts, (state, reasons, attempts) in host_rows(campaign):
        descriptions = " ".join(
            f"({count}) {started}: {outcome}" for count, (started, outcome) in enumerate(attempts, 1)
        )
        yield markdown.row(hosts, state, "; ".join(reasons), descriptions)


def as_data(campaign: Campaign) -> dict[str, Any]:
    return {
        "format_version": 1,
        "runs": campaign.runs,
        "state": campaign.state,
        "missing_shards": campaign.missing_shards or None,
        "unjoined_shards": campaign.has_unjoined_shards,
        "simulated": bool(campaign.banner),
        "shortened_loads": campaign.loads.shortened(),
        "not_tested": [
            {"checks": list(skipped.checks), "hosts": list(skipped.hosts), "why": why}
            for why, skipped in campaign.untested.items()
        ],
        "hosts": {
            name: {
                "state": standing.state,
                "failed": {check: verdict.summary for check, verdict in standing.failed.items()},
                "outstanding": standing.outstanding,
                "attempts": standing.attempts,
                "changed_expectations": {
                    check: [change._asdict() for change in own] for check, own in standing.contract.changes.items()
                },
            }
            for name, standing in campaign.standings.items()
        },
    }
