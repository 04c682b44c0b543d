"""Judge error counters: by their growth if there is a baseline, or else by their totals."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path

from msgspec import Struct

from seatrial.core.model import Status
from seatrial.core.precompiled import read_table
from seatrial.core.structs import replace
from seatrial.core.text import counted
from seatrial.load.infiniband.reading import CounterBaseline
from seatrial.parsers.infiniband.counters import Counters, PortCounters
from seatrial.parsers.infiniband.topology import Port, PortKey, Topology
from seatrial.suites.rules.infiniband.ber import WARN_BER, exceeds_warn_ber
from seatrial.suites.rules.infiniband.findings import RESEAT, PortFinding, port_finding

ALL_PORTS = 255
_FLAPS = "LinkDownedCounter"
_SYMBOL_ERRORS = "SymbolErrorCounter"
_CLEAR = "Clear the counters (`perfquery -R LID PORT`) and read them again under load."
_CONGESTED = "Discards mean congestion, not a bad cable: look downstream for a slow link or a stuck receiver."


class Threshold(Struct, frozen=True):
    cause: str
    bits: int
    min_growth: int
    per_hour: int
    total: int


@cache
def thresholds() -> Mapping[str, Threshold]:
    table = read_table(Path(__file__).with_suffix(".yaml"))
    return {name: Threshold(**threshold) for name, threshold in table.items()}


def counter_findings(
    now: Counters, baseline: CounterBaseline | None = None, topology: Topology | None = None
) -> Iterator[PortFinding]:
    """Yield one finding per link, however many of its counters and ends show errors."""
    if now.ports_unread:
        yield port_finding(
            Status.UNKNOWN,
            (),
            f"The counters of {counted(now.ports_unread, 'port')} are missing",
            "Run ibqueryerrors again, and read its warnings for the ports that do not answer.",
        )
    earlier = {row.port.key: row.counts for row in baseline.counters.ports} if baseline else {}
    by_link: dict[frozenset[PortKey], list[PortFinding]] = {}
    for row in now.ports:
        link = (topology.at.get(row.port.key) if topology else None) or row.link
        # An empty port's counts come from a cable that has been removed.
        if link and (not link.peer or link.peer.kind == "other"):
            continue
        ends = topology.ends_of(row.port) if topology else (link.ends if link else (row.port,))
        gbit_s = link.data_gbit_s if link else None
        if found := _judge_port(row, ends, earlier.get(row.port.key, {}), baseline, gbit_s):
            by_link.setdefault(frozenset(end.key for end in ends), []).append(found)
    for group in by_link.values():
        worst = max(group, key=lambda each: (each.finding.severity.rank, each.disable))
        message = "; ".join(each.finding.message for each in group)
        evidence = "\n".join(each.finding.evidence for each in group)
        yield replace(worst, finding=replace(worst.finding, message=message, evidence=evidence))


def _judge_port(
    row: PortCounters,
    ends: tuple[Port, ...],
    earlier: Mapping[str, int],
    baseline: CounterBaseline | None,
    gbit_s: float | None,
) -> PortFinding | None:
    counts = {name: row.counts[name] for name in thresholds() if row.counts.get(name)}
    port = next((end for end in ends if end.key == row.port.key), row.port)
    place = f"{port.name} (all ports together)" if port.number == ALL_PORTS else str(port)
    evidence = row.line or ", ".join(f"{name} {count}" for name, count in counts.items())
    seconds = baseline.seconds_ago if baseline else 0
    growths = _growth(counts, earlier, seconds, any(end.kind == "hca" for end in ends)) if baseline else {}
    basis = f"a reading {seconds:.0f} s earlier" if seconds >= 1 else "an earlier reading"
    grown = {
        name: growth
        for name, growth in growths.items()
        if growth >= max(thresholds()[name].min_growth, thresholds()[name].per_hour * seconds / 3600)
    }
    if grown:
        causes = {thresholds()[name].cause for name in grown}
        is_cable = "cable" in causes or grown.get(_FLAPS, 0) > 1
        listed = ", ".join(f"{name} by {growth}" for name, growth in grown.items())
        return port_finding(
            Status.FAIL if is_cable else Status.WARN,
            ends,
            f"Errors are growing at {place}: {listed}",
            _CONGESTED if causes == {"congestion"} else RESEAT,
            evidence,
            basis,
            disable=is_cable,
        )
    high = {name: count for name, count in counts.items() if _is_high(thresholds()[name], count, baseline)}
    if not high:
        errors = growths.get(_SYMBOL_ERRORS, 0)
        if not exceeds_warn_ber(errors, seconds, gbit_s):
            return None
        message = f"Symbol errors at {place} exceed a bit error rate of {WARN_BER:g}: {_SYMBOL_ERRORS} by {errors}"
        return port_finding(Status.WARN, ends, message, RESEAT, evidence, basis)
    listed = ", ".join(
        f"{name} {count} (saturated at its maximum)" if _is_saturated(thresholds()[name], count) else f"{name} {count}"
        for name, count in high.items()
    )
    causes = {thresholds()[name].cause for name in high}
    return port_finding(
        Status.WARN,
        ends,
        f"Errors of unknown age at {place}: {listed}",
        _CONGESTED if causes == {"congestion"} else f"{_CLEAR} If they grow: {RESEAT}",
        evidence,
        disable="cable" in causes,
    )


def _growth(
    counts: Mapping[str, int], earlier: Mapping[str, int], seconds: float, is_host_link: bool
) -> dict[str, int]:
    # A count that fell was cleared in between, so all of it is new.
    growth = {
        name: count - earlier.get(name, 0) if count >= earlier.get(name, 0) else count for name, count in counts.items()
    }
    # A host reboot drops its link, which causes some symbol errors and discards.
    if is_host_link and 0 < growth.get(_FLAPS, 0) <= 2 * (1 + seconds // 3600):
        return {}
    return growth


def _is_saturated(threshold: Threshold, count: int) -> bool:
    return bool(count == 2**threshold.bits - 1)


def _is_high(threshold: Threshold, count: int, baseline: CounterBaseline | None) -> bool:
    if baseline is None:
        return count >= threshold.total
    # An idle link shows no errors in a short sample, so a high total of cable errors still counts.
    is_unreported = not baseline.reported and count >= threshold.total
    return threshold.cause == "cable" and (_is_saturated(threshold, count) or is_unreported)
