"""Chooses the next round's pairs, and isolates faults, from the readings so far. It runs nothing.

A pair is as slow as its worse end. So one good reading shows that both ends are healthy, and an end that stays bad
against healthy partners is faulty.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from enum import Enum
from itertools import chain, groupby, islice
from typing import NamedTuple

from msgspec import Struct

from seatrial.checks.trial_result import Grade

#: The grades of an end's readings must add up to this: two that are clearly bad, or four near misses.
PROOF = 4
#: Rounds after the one in which every end has been measured.
FOLLOW_UPS = 4
#: This many faulty neighbours on one rail point to the switch that they share.
NEIGHBOURS = 4
_PARTNERS_WITHOUT_PROOF = 3
_MAX_CANDIDATES = 50
_BEST_SCORE = 4


class Endpoint(NamedTuple):
    host: str
    part: str


class Link(NamedTuple):
    rail: str
    near: Endpoint
    far: Endpoint


#: The ends that can reach each other, at most one a host, in the inventory's order.
Rails = Mapping[str, Sequence[Endpoint]]
#: The links that two hosts measure in one round.
Pairing = list[Link]


class Reading(Struct, frozen=True):
    link: Link
    grade: Grade
    round: int
    #: The ends that the output itself names, such as one that refused to send.
    culprits: tuple[Endpoint, ...] = ()

    def other(self, end: Endpoint) -> Endpoint:
        return self.link.far if end == self.link.near else self.link.near


class Scope(Enum):
    """How narrowly a fault was isolated."""

    PART = "part"
    HOST = "host"
    SWITCH = "switch"
    RAIL = "rail"
    #: Either end, or what lies between: no third host told them apart.
    LINK = "link"
    #: The path between two ends that each pass with other partners.
    PATH = "path"
    #: Neither confirmed nor ruled out.
    UNPROVEN = "unproven"


class Blame(Struct, frozen=True):
    scope: Scope
    readings: Sequence[Reading]
    #: For a switch or a rail, all the affected ends.
    shared_by: Sequence[Endpoint] = ()


def _weight(readings: Iterable[Reading]) -> int:
    return sum(reading.grade for reading in readings)


class FaultIsolator:
    def __init__(self, rails: Rails, readings: Sequence[Reading], repeats: int = 1) -> None:
        self.rails = rails
        self.round = max((reading.round for reading in readings), default=0) + 1
        self._repeats = repeats
        self._readings: dict[Endpoint, list[Reading]] = {end: [] for ends in rails.values() for end in ends}
        self._rail_of = {end: rail for rail, ends in rails.items() for end in ends}
        self._ends_of: dict[str, dict[str, Endpoint]] = defaultdict(dict)
        for end, rail in self._rail_of.items():
            self._ends_of[end.host][rail] = end
        for reading in readings:
            self._readings[reading.link.near].append(reading)
            self._readings[reading.link.far].append(reading)
        self._named = {end for reading in readings for end in reading.culprits}
        good = (reading.link for reading in readings if reading.grade is Grade.GOOD)
        self.healthy = {end for link in good for end in (link.near, link.far)} - self._named
        self._proven_rails = {self._rail_of[end] for end in self.healthy}
        self.faulty = self._named | {end for end in self._readings if end not in self.healthy and self._is_proven(end)}

    def _against(self, end: Endpoint, healthy_only: bool = True) -> list[Reading]:
        """The end's readings with healthy partners, or with all partners that are not known to be faulty."""
        if healthy_only:
            return [reading for reading in self._readings[end] if reading.other(end) in self.healthy]
        return [reading for reading in self._readings[end] if reading.other(end) not in self.faulty]

    def _is_proven(self, end: Endpoint) -> bool:
        readings = self._against(end)
        return _weight(readings) >= PROOF and len({reading.other(end) for reading in readings}) > 1

    def _bad_paths(self, end: Endpoint) -> Iterator[list[Reading]]:
        """A healthy end's readings with each healthy partner with which it never passed."""
        readings = self._against(end)
        for partner in dict.fromkeys(reading.other(end) for reading in readings if reading.grade):
            between = [reading for reading in readings if reading.other(end) == partner]
            if all(reading.grade for reading in between):
                yield between

    def _readings_due(self, end: Endpoint) -> int:
        # Of three hosts, the bad one could be in both pairs, and so set the peer median itself.
        return max(self._repeats, 2 if len(self.rails[self._rail_of[end]]) == 3 else 1)

    def _is_due(self, end: Endpoint) -> bool:
        return len(self._readings[end]) < self._readings_due(end) and end not in self.faulty

    def _is_suspect(self, end: Endpoint) -> bool:
        readings, rail = self._readings[end], self._rail_of[end]
        if not readings or end in self.healthy or end in self.faulty:
            return False
        partners_due = min(_PARTNERS_WITHOUT_PROOF, len(self.rails[rail]) - 1)
        tried_enough = _weight(readings) >= PROOF and len({r.other(end) for r in readings}) >= partners_due
        return rail in self._proven_rails or not tried_enough

    def next_round(self) -> list[Pairing]:
        """Disjoint pairs of hosts. There are none once every fault is isolated, or the rounds are used up."""
        covered = (r.round for end, readings in self._readings.items() for r in readings[: self._readings_due(end)])
        may_follow_up = self.round <= max(covered, default=0) + FOLLOW_UPS
        due = [end for end in self._readings if self._is_due(end)]
        suspects = [end for end in self._readings if may_follow_up and self._is_suspect(end)]
        wanted: dict[str, list[Endpoint]] = defaultdict(list)
        for end in dict.fromkeys(sorted(due, key=lambda end: len(self._readings[end])) + suspects):
            wanted[end.host].append(end)
        busy: set[str] = set()
        pairings = []
        for host, ends in wanted.items():
            if host not in busy and (partner := self._best_partner(ends, busy)):
                busy |= {host, partner}
                links = [self._link(end, partner) for end in ends]
                links += [self._link(end, host) for end in wanted.get(partner, ())]
                pairings.append(list({link.rail: link for link in reversed(links) if link}.values()))
        pairings += self._retests(busy) if may_follow_up else []
        order = {rail: index for index, rail in enumerate(self.rails)}
        return [sorted(pairing, key=lambda link: order[link.rail]) for pairing in pairings]

    def _retests(self, busy: set[str]) -> list[Pairing]:
        """Repeat pairs that failed together but passed with others, to tell noise from a bad path."""
        pairings: dict[frozenset[str], dict[Link, None]] = {}
        for end in filter(self.healthy.__contains__, self._readings):
            for readings in self._bad_paths(end):
                link = readings[0].link
                hosts = frozenset((link.near.host, link.far.host))
                if _weight(readings) < PROOF and (hosts in pairings or busy.isdisjoint(hosts)):
                    busy |= hosts
                    pairings.setdefault(hosts, {})[link] = None
        return [list(links) for links in pairings.values()]

    def _link(self, end: Endpoint, host: str) -> Link | None:
        rail = self._rail_of[end]
        far = self._ends_of[host].get(rail)
        return Link(rail, end, far) if far and far not in self.faulty else None

    def _best_partner(self, ends: Sequence[Endpoint], busy: set[str]) -> str | None:
        best, best_score = None, 0
        for host in islice(self._candidates(ends, busy), _MAX_CANDIDATES):
            score = sum(self._score(link) for end in ends if (link := self._link(end, host)))
            if score > best_score:
                best, best_score = host, score
            if score == _BEST_SCORE * len(ends):
                break
        return best

    def _candidates(self, ends: Sequence[Endpoint], busy: set[str]) -> Iterator[str]:
        """Start half way round the rail, because neighbours share a leaf switch, and would never test the spine."""
        for end in ends:
            rail = self.rails[self._rail_of[end]]
            start = (rail.index(end) + len(rail) // 2 + self.round - 1) % len(rail)
            for far in chain(rail[start:], rail[:start]):
                if far.host not in busy and far != end and far not in self.faulty:
                    yield far.host

    def _score(self, link: Link) -> int:
        """How much a reading of this link would tell: a suspect needs a healthy partner, and others a new one."""
        is_new = all(reading.other(link.near) != link.far for reading in self._readings[link.near])
        if self._is_suspect(link.near):
            first, second = link.far in self.healthy, is_new
        else:
            first, second = is_new, self._is_due(link.far) and not self._is_suspect(link.far)
        return 1 + (2 if first else 0) + (1 if second else 0)

    def blame(self) -> dict[Endpoint, Blame]:
        """Every end that is faulty, unproven, or on a bad path."""
        faulty_ends = Counter(end.host for end in self.faulty - self._named)
        bad_hosts = {host for host, count in faulty_ends.items() if 1 < count == len(self._ends_of[host])}
        blame = {end: found for end in self._readings if (found := self._blame_of(end, bad_hosts))}
        single_ports = {end for end in self.faulty - self._named if end.host not in bad_hosts}
        for ends in self.rails.values():
            for at_fault, grouped in groupby(ends, single_ports.__contains__):
                neighbours = tuple(grouped)
                if at_fault and len(neighbours) >= NEIGHBOURS:
                    blame |= {end: Blame(Scope.SWITCH, blame[end].readings, neighbours) for end in neighbours}
        return blame

    def _blame_of(self, end: Endpoint, bad_hosts: set[str]) -> Blame | None:
        if end in self._named:
            return Blame(Scope.PART, [reading for reading in self._readings[end] if end in reading.culprits])
        if end in self.faulty:
            return Blame(Scope.HOST if end.host in bad_hosts else Scope.PART, self._against(end))
        if end in self.healthy:
            confirmed = [r for readings in self._bad_paths(end) if _weight(readings) >= PROOF for r in readings]
            return Blame(Scope.PATH, confirmed) if confirmed else None
        readings, rail = self._against(end, healthy_only=False), self._rail_of[end]
        if _weight(readings) < PROOF:
            return Blame(Scope.UNPROVEN, readings or self._readings[end])
        if rail not in self._proven_rails and len(self.rails[rail]) > 2:
            return Blame(Scope.RAIL, readings, self.rails[rail])
        return Blame(Scope.LINK, readings)


def with_other_partners(rails: Rails, healthy: Set[Endpoint], links: Iterable[Link]) -> list[Pairing]:
    """Pair each host of these links with a host that is in none of them, on all the rails that are healthy on both.

    There are no pairs if these are many of the hosts: then it is their design or the fabric that is slow.
    """
    suspects = dict.fromkeys(end.host for link in links for end in (link.near, link.far))
    ends_of: dict[str, dict[str, Endpoint]] = defaultdict(dict)
    for rail, ends in rails.items() if suspects else ():
        for end in filter(healthy.__contains__, ends):
            ends_of[end.host][rail] = end
    others = [host for host in ends_of if host not in suspects]
    pairings = []
    for host in suspects if len(suspects) <= max(2, len(ends_of) // 4) else ():
        near = ends_of[host]
        if partner := next((other for other in others if near and near.keys() <= ends_of[other].keys()), None):
            others.remove(partner)
            pairings.append([Link(rail, end, ends_of[partner][rail]) for rail, end in near.items()])
    return pairings
