"""Runs a test between pairs of hosts, round after round, until any fault is isolated."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

from msgspec import Struct, field

from seatrial.checks import Expected, Limit
from seatrial.checks.trial_result import Grade
from seatrial.core.errors import NotApplicable, Unknown
from seatrial.core.model import CONNECTION, Evidence, Trial
from seatrial.core.structs import replace
from seatrial.load import Plan, Planning, Session
from seatrial.load.pairs.localise import FOLLOW_UPS, FaultIsolator, Link, Pairing, Reading, with_other_partners
from seatrial.load.pairs.ports import Port, hosts_of, rails_of
from seatrial.load.pairs.results import PairResults

_CONNECT_SECONDS = 1
_SPARE_PARTNERS = 3


class Nominal(Struct, frozen=True):
    """A rail's rate and MTU, so that a port that came up degraded is not compared with itself."""

    rate_gbit_s: float | None
    mtu: int | None

    @classmethod
    def of(cls, rail: Sequence[Port]) -> Nominal:
        """On a tie, take the lower rate, because hosts may have different cards, and the larger MTU."""
        rates = [port.rate_gbit_s for port in rail if port.rate_gbit_s]
        mtus = statistics.multimode(port.interface.mtu for port in rail if port.interface)
        return cls(statistics.median_low(rates) if rates else None, max(mtus, default=None))


class Pair(Struct, frozen=True):
    near: Port
    far: Port
    nominal: Nominal
    is_measured_twice: bool = False


class Measured(Struct, frozen=True):
    outputs: Mapping[str, Evidence]
    bound: Expected[float] | None = None
    setup: Mapping[str, Any] = field(default_factory=dict)


#: Measures a batch of links between two hosts, which have no other load meanwhile.
MeasurePair = Callable[[Session, Sequence[Pair], Limit], Sequence[Measured]]
#: Groups two hosts' links, by index, into those that may be measured at once.
Batch = Callable[[Sequence[Pair]], list[list[int]]]


def each_alone(pairs: Sequence[Pair]) -> list[list[int]]:
    return [[index] for index in range(len(pairs))]


def all_in_one(pairs: Sequence[Pair]) -> list[list[int]]:
    """For a load that takes the links in turn by itself, or is so light that no rail can disturb another."""
    return [list(range(len(pairs)))]


def declared_limit(planning: Planning, load_name: str) -> Limit:
    """The limit in `@check(limit=...)` on the check that takes this load."""
    for check in planning.fleet.checks.values():
        if check.limit and load_name in check.arguments:
            return check.limit
    raise Unknown(f"no selected check declares a limit for {load_name}")


def rails_with_partners(planning: Planning, ports: Mapping[str, Sequence[Port]]) -> dict[str, list[Port]]:
    """The rails of the hosts that are still in the plan. A host with no partner is left out."""
    rails = rails_of(port for host in ports if host not in planning.left_out for port in ports[host])
    has_partner = {port.host for rail in rails.values() for port in rail}
    absent = {host: why for host, why in planning.left_out.items() if not isinstance(why, NotApplicable)}
    by_peer_group = {planning.fleet.view(host).peer_group: why for host, why in absent.items()}
    # An unreachable host could belong to any peer group.
    unreachable = next((why for why in absent.values() if why.blocked_by == CONNECTION), None)
    for host in ports.keys() - has_partner:
        if why := by_peer_group.get(planning.fleet.view(host).peer_group) or unreachable:
            message = f"it has no partner left (a peer was left out: {why.message})"
            planning.leave_out(host, type(why)(message, remedy=why.remedy, optional=why.optional))
        else:
            planning.leave_out(host, NotApplicable("no peer shares a fabric with it"))
    return rails


def narrowed(rails: Mapping[str, list[Port]], chosen: Collection[str]) -> dict[str, list[Port]]:
    """Keep the chosen hosts, and enough others to tell their faults from their partners'."""
    kept = set(chosen)
    for rail in sorted(rails.values(), key=len):
        if any(port.host in chosen for port in rail):
            others = sorted((port.host for port in rail if port.host not in chosen), key=lambda h: h not in kept)
            kept.update(others[:_SPARE_PARTNERS])
    thinned = {name: [port for port in rail if port.host in kept] for name, rail in rails.items()}
    return {name: rail for name, rail in thinned.items() if len(rail) > 1}


def pairwise_plan(
    title: str,
    rails: Mapping[str, Sequence[Port]],
    limit: Limit,
    measure_pair: MeasurePair,
    seconds: Callable[[Pair], float],
    batch: Batch = all_in_one,
) -> Plan:
    """`seconds` is how long a batch of links like this one takes."""
    pair_of = _pair_maker(rails)
    rounds = [[list(map(pair_of, pairing)) for pairing in pairings] for pairings in _healthy_rounds(rails)]
    at_once = max((len(indices) for pairings in rounds for pairs in pairings for indices in batch(pairs)), default=1)
    steps = [
        title,
        f"{len(rails)} rail(s){f', up to {at_once} at once' if at_once > 1 else ''}, "
        f"in {len(rounds)} round(s) of disjoint pairs; up to {FOLLOW_UPS} more if a pair is bad",
    ]

    def run(session: Session) -> None:
        run_rounds(session, rails, PairResults(limit), measure_pair, batch=batch)

    longest = (max(sum(seconds(pairs[i]) for i, *_ in batch(pairs)) for pairs in pairings) for pairings in rounds)
    return Plan(hosts_of(rails), steps, sum(_CONNECT_SECONDS + each for each in longest), run)


def rounds_if_healthy(rails: Mapping[str, Sequence[Port]], repeats: int = 1) -> list[int]:
    """For each round, the most links that one pair measures."""
    return [max(map(len, pairings)) for pairings in _healthy_rounds(rails, repeats)]


def _healthy_rounds(rails: Mapping[str, Sequence[Port]], repeats: int = 1) -> list[list[Pairing]]:
    ends = {name: [port.end for port in rail] for name, rail in rails.items()}
    readings: list[Reading] = []
    rounds = []
    while pairings := FaultIsolator(ends, readings, repeats).next_round():
        rounds.append(pairings)
        readings += [Reading(link, Grade.GOOD, len(rounds)) for pairing in pairings for link in pairing]
    return rounds


def _pair_maker(rails: Mapping[str, Sequence[Port]]) -> Callable[[Link], Pair]:
    ports = {port.end: port for rail in rails.values() for port in rail}
    nominal = {name: Nominal.of(rail) for name, rail in rails.items()}
    return lambda link: Pair(ports[link.near], ports[link.far], nominal[link.rail], len(rails[link.rail]) == 3)


def run_rounds(
    session: Session,
    rails: Mapping[str, Sequence[Port]],
    results: PairResults,
    measure_pair: MeasurePair,
    repeats: int = 1,
    batch: Batch = all_in_one,
) -> FaultIsolator:
    """Rails share time only until each has been measured. One that then looks bad is measured again alone."""
    ends = {name: [port.end for port in rail] for name, rail in rails.items()}
    pair_of, shared_rounds = _pair_maker(rails), 0 if batch is all_in_one else len(_healthy_rounds(rails, repeats))

    def run_pairing(pairing: Pairing, batch: Batch, notes: Mapping[str, Any]) -> Iterator[Trial]:
        pairs = list(map(pair_of, pairing))
        for indices in batch(pairs):
            shared = {"together": len(indices)} if len(indices) > 1 and batch is not all_in_one else {}
            measured = measure_pair(session, [pairs[index] for index in indices], results.limit)
            for index, one in zip(indices, measured, strict=True):
                pair, one = pairs[index], replace(one, setup={**one.setup, **shared, **notes})
                ports, rate = [pair.near, pair.far], pair.nominal.rate_gbit_s
                yield record_trial(session, isolator.round, pairing[index].rail, ports, one, rate)

    def run_round(pairings: Sequence[Pairing], batch: Batch, purpose: str = "", **notes: Any) -> None:
        links = sum(map(len, pairings))
        session.progress(f"round {isolator.round}, {links} link(s) of {len(pairings)} pair(s){purpose}")
        results.add(chain(*session.together(lambda pairing: list(run_pairing(pairing, batch, notes)), pairings)))

    isolator = FaultIsolator(ends, results.readings, repeats)
    while pairings := isolator.next_round():
        run_round(pairings, batch if batch is all_in_one or isolator.round <= shared_rounds else each_alone)
        doubtful = results.bad_together(isolator.round)
        if again := [links for pairing in pairings if (links := [link for link in pairing if link in doubtful])]:
            run_round(again, each_alone, ", each rail alone")
        isolator = FaultIsolator(ends, results.readings, repeats)
    if pairings := with_other_partners(ends, isolator.healthy, (slow.link for slow in results.slow_only_together())):
        run_round(pairings, batch, " that were slow only while all rails were busy", confirms=True)
    tested = {end for reading in results.readings for end in (reading.link.near, reading.link.far)}
    for name, rail in ends.items():
        for end in rail:
            if end not in tested:
                session.record([end.host], {"unpaired": end.part, "rail": name}, {})
    return isolator


def record_trial(
    session: Session, number: int, rail: str, ports: Sequence[Port], measured: Measured, rate: float | None = None
) -> Trial:
    """Store a trial with all that grading it needs. The keys of its setup are part of the run format."""
    bound = measured.bound
    setup = {
        "round": number,
        "rail": rail,
        "parts": [port.name for port in ports],
        "like": f"{ports[0].peer_group} {rate}",
        "limit": bound and bound.value,
        "basis": bound and bound.basis,
        "origin": bound and bound.origin.name,
        **({"only_warns": True} if bound and bound.only_warns else {}),
        **measured.setup,
    }
    return session.record((port.host for port in ports), setup, measured.outputs)
