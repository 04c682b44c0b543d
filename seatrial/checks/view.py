"""Turns a fleet's evidence into the values that checks ask for by name."""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from msgspec import Struct

from seatrial.checks.check import Check
from seatrial.checks.expectations import Expect, Mode
from seatrial.checks.obligations import OBLIGATIONS, Obligation
from seatrial.checks.parsed import ParsedEvidence, pack
from seatrial.checks.peers import PeerValues, Trait
from seatrial.checks.site_names import SITE_NAMES, names_seen_by
from seatrial.checks.sources import PROBE_SET, SOURCES, TRAITS, Fixture, Load, Probe, closure
from seatrial.checks.trials import LoadLog, Trials
from seatrial.core.errors import (
    NeedsSudo,
    NotApplicable,
    NotCollected,
    NotShown,
    NoVerdict,
    ParseError,
    Unknown,
    Unsupported,
    did_you_mean,
)
from seatrial.core.model import CONNECTION, CheckResult, HostEvidence, Target
from seatrial.core.parallel import parallel_map, worker_count
from seatrial.inventory.profiles import GENERIC, Profile, built_in_profiles

#: The fixtures that say what a host is. Every run collects them.
IDENTIFYING = ("identity", "detected_profile", "detected_cloud", "tenant")
_VIEW_CACHE_SIZE = 64


class Fleet:
    """The hosts of a run, with their evidence, load logs and selected checks.

    `given_of` supplies a host's fixtures that were read from saved text, in place of probes.
    Parsed evidence that does not fit in memory waits in the folder `scratch`.
    """

    def __init__(
        self,
        targets: Iterable[Target],
        evidence_of: Callable[[str], HostEvidence],
        checks: Iterable[Check] = (),
        *,
        mode: Mode | None = None,
        today: str = "",
        profiles: Mapping[str, Profile] | None = None,
        log_of: Callable[[str], LoadLog] = lambda name: LoadLog(),
        selection: Mapping[str, Iterable[str] | None] | None = None,
        probe_set: int = PROBE_SET,
        given_of: Callable[[str], Mapping[str, Any]] = lambda host: {},
        scratch: Path | None = None,
    ) -> None:
        self.probe_set = probe_set
        self.targets = {target.name: target for target in targets}
        self.checks = {check.id: check for check in checks}
        self.has_load_tests = any(check.is_load for check in self.checks.values())
        self.mode = mode or Mode()
        self.today = today
        self.profiles = built_in_profiles() if profiles is None else profiles
        self._selection = selection or {}
        #: A load's log in the baseline run. Only planners may read it: a replay has none.
        self.earlier_log_of: Callable[[str], LoadLog] = lambda name: LoadLog()
        self.log_of = lru_cache(maxsize=None)(log_of)
        self._evidence_of, self._given_of = evidence_of, given_of
        self._parsed = ParsedEvidence(scratch)
        self.view = lru_cache(_VIEW_CACHE_SIZE)(self._new_view)

    def _new_view(self, host: str) -> HostView:
        view = HostView(self, self.targets[host], self._evidence_of(host), self._given_of(host))
        view.restore(self._parsed.get(host))
        return view

    @contextmanager
    def brief_view(self, host: str) -> Iterator[HostView]:
        """For a pass over all hosts. In a large fleet the view is freed at once, which spares the garbage collector."""
        if len(self.targets) <= _VIEW_CACHE_SIZE:
            yield self.view(host)
            return
        yield (view := self._new_view(host))
        vars(view).clear()  # Its parts refer back to it.

    def hosts_judged_on(self, load: str) -> set[str]:
        """The hosts on which a check of this load is selected, after -k and --lf. The others are only partners."""
        chosen = (self._selection.get(c.id) for c in self.checks.values() if load in (each.name for each in c.loads))
        return {host for hosts in chosen for host in (self.targets if hosts is None else hosts)}

    @property
    def peer_values(self) -> Mapping[tuple[str, Hashable], PeerValues[Any]]:
        """By trait and peer group; the group None is the whole fleet."""
        return self._peers[0]

    def probes_run_in(self, peer_group: Hashable) -> set[str]:
        """The probes that any host of the group had the tool for."""
        return self._peers[1][peer_group]

    @cached_property
    def _peers(self) -> tuple[Mapping[tuple[str, Hashable], PeerValues[Any]], Mapping[Hashable, set[str]]]:
        """One pass over the hosts gathers all that they are compared by."""
        rules: list[Check | Obligation] = [*self.checks.values(), *OBLIGATIONS.values()]
        sources = closure(name for rule in rules for name in rule.arguments)
        traits = [source.name for source in sources if source.name in TRAITS]
        # Views in other processes, or past the cache's size, would be lost.
        packs = len(self.targets) > _VIEW_CACHE_SIZE or worker_count(len(self.targets)) > 1

        def read(host: str) -> tuple[Hashable, list[str], dict[str, Any], bytes]:
            with self.brief_view(host) as view:
                ran = [name for name, e in view.evidence.probes.items() if not (e.not_run or e.lacked_its_tool)]
                outcomes = ((name, view.outcome(name)) for name in traits)
                values = {name: o.value for name, o in outcomes if o.value is not None and not o.partial_evidence}
                return view.peer_group, ran, values, pack(view.fixtures()) if packs else b""

        peer_values: dict[tuple[str, Hashable], PeerValues[Any]] = defaultdict(PeerValues)
        probes_run: dict[Hashable, set[str]] = defaultdict(set)
        hosts = list(self.targets)
        for host, (group, ran, values, packed) in zip(hosts, parallel_map(read, hosts), strict=True):
            probes_run[group].update(ran)
            for name, value in values.items():
                peer_values[name, group].by_host[host] = peer_values[name, None].by_host[host] = value
            if packed:
                self._parsed.put(host, packed)
        return peer_values, probes_run


class Outcome(Struct, frozen=True):
    value: Any = None
    error: NoVerdict | None = None
    #: Why the evidence behind the value is incomplete. A check may fail on such a value, but not pass.
    partial_evidence: tuple[NoVerdict, ...] = ()
    #: The `expect` keys that it depends on.
    keys: tuple[str, ...] = ()


class HostView:
    """One host's evidence, parsed on demand and at most once."""

    def __init__(
        self, fleet: Fleet, target: Target, evidence: HostEvidence, given: Mapping[str, Any] | None = None
    ) -> None:
        self.fleet = fleet
        self.target = target
        self.evidence = evidence
        self.expect = Expect(target, fleet.mode, lambda: self.profile, lambda: self.optional("detected_cloud"))
        self.results: dict[str, CheckResult] = {}
        supplied = {
            "expect": self.expect,
            "target": target,
            "baseline": Baseline(self),
            "collected_at": evidence.collected_at,
            **(given or {}),
        }
        self._outcomes = {name: Outcome(value) for name, value in supplied.items()}

    def fixtures(self) -> dict[str, Outcome]:
        """Those that have been worked out so far."""
        return {name: outcome for name, outcome in self._outcomes.items() if isinstance(SOURCES.get(name), Fixture)}

    def restore(self, fixtures: Mapping[str, Outcome]) -> None:
        self._outcomes.update(fixtures)

    @cached_property
    def profile(self) -> Profile | None:
        recorded = self.fleet.profiles
        if name := self.target.profile:
            return recorded.get(name) or built_in_profiles().get(name)
        # A run from before a platform had its own profile was judged by the generic one.
        name = self.optional("detected_profile")
        return recorded.get(name, recorded.get(GENERIC)) if name else None

    @cached_property
    def peer_group(self) -> Hashable:
        """Equal among peers."""
        product = getattr(self.optional("identity"), "product", None)
        return (self.target.cluster, self.target.group, self.profile and self.profile.name, product)

    def get(self, name: str) -> Any:
        """A probe's evidence or a fixture's value; raises `NoVerdict` if it is not available."""
        outcome = self.outcome(name)
        if outcome.error:
            raise copy.copy(outcome.error)
        return outcome.value

    def optional(self, name: str) -> Any:
        return self.outcome(name).value

    def outcome(self, name: str) -> Outcome:
        if (known := self._outcomes.get(name)) is not None:
            if known.keys:
                self.expect.keys_read += known.keys
            return known
        start = len(self.expect.keys_read)
        try:
            outcome = self._resolve(name)
        except Exception as error:
            outcome = Outcome(error=as_no_verdict(error, name))
        if keys := self.expect.keys_read[start:]:
            outcome = Outcome(outcome.value, outcome.error, outcome.partial_evidence, tuple(dict.fromkeys(keys)))
        self._outcomes[name] = outcome
        return outcome

    def bind(self, rule: Check | Fixture | Obligation, supplied: Mapping[str, Any] = {}) -> Outcome:
        """The values of a function's arguments, as a dict; or the most important reason why it cannot be called."""
        values: dict[str, Any] = {}
        errors: list[NoVerdict] = []
        partial_evidence: list[NoVerdict] = []
        renamed = names_seen_by(rule.function)
        for name, is_optional in rule.arguments.items():
            if name in supplied:
                values[name] = supplied[name]
                continue
            outcome = self.outcome(renamed.get(name, name) if renamed else name)
            values[name] = outcome.value
            if outcome.partial_evidence:
                partial_evidence += outcome.partial_evidence
            if outcome.error is None:
                continue
            if not is_optional:
                errors.append(outcome.error)
            elif isinstance(outcome.error, Unknown) and not self.is_outside_excerpt(outcome.error):
                partial_evidence.append(outcome.error)
        if errors:
            # A part that the host lacks needs neither root nor a tool.
            errors.sort(
                key=lambda error: [not isinstance(error, kind) for kind in (NotApplicable, Unsupported, Unknown)]
            )
            return Outcome(error=errors[0])
        return Outcome(values, None, tuple(dict.fromkeys(partial_evidence)) if partial_evidence else ())

    def is_outside_excerpt(self, error: NoVerdict) -> bool:
        return self.fleet.mode.pasted and isinstance(error, NotShown)

    def with_peers(self, rule: Check | Obligation, values: dict[str, Any], supplied: Iterable[str]) -> dict[str, Any]:
        """The arguments, with each trait's value set beside its peers'."""
        if TRAITS.isdisjoint(values):
            return values
        traits = TRAITS.intersection(values).difference(supplied, names_seen_by(rule.function))
        return values | {name: self._trait(name, values[name]) for name in traits if values[name] is not None}

    def _trait(self, name: str, value: Any) -> Trait[Any]:
        start = len(self.expect.keys_read)
        peer_values = self.fleet.peer_values
        del self.expect.keys_read[start:]  # Other checks' traits read those.
        return Trait(value, peer_values[name, self.peer_group], peer_values[name, None])

    def _resolve(self, name: str) -> Outcome:
        source = SOURCES.get(name)
        if isinstance(source, Probe):
            return self._probe(source)
        if isinstance(source, Fixture):
            return self._fixture(source)
        if isinstance(source, Load):
            return self._load(source)
        raise Unknown(f"there is no probe or fixture named '{name}'{did_you_mean(name, SOURCES)}")

    def _unreachable(self) -> Unknown:
        return Unknown(str(self.evidence.error), evidence=self.evidence.stderr, blocked_by=CONNECTION)

    def _probe(self, source: Probe) -> Outcome:
        name = source.name
        # A site's command that is a load has its output in that load's log.
        evidence = self.evidence.probes.get(name) or self.fleet.log_of(name).output(self.target.name, name)
        if source.since > self.fleet.probe_set:
            evidence = None  # Whatever that run stored under this name is a site's.
        elif evidence is None and self.fleet.probe_set < PROBE_SET:
            evidence = next((self.evidence.probes.get(own) for own in SITE_NAMES if SITE_NAMES[own] == name), None)
        if evidence is None:
            if source.since > self.fleet.probe_set and not self.evidence.error:
                raise NotCollected(f"the release that recorded this run did not collect {source.name}")
            raise self._unreachable() if self.evidence.error else NotShown(f"{source.name} was not collected")
        if not source.raw or evidence.not_run == "utility":
            return Outcome(evidence.complete())
        if evidence.cut_off:
            return Outcome(evidence, partial_evidence=(Unknown(f"{evidence.tool} {evidence.cut_off}"),))
        return Outcome(evidence)

    def _fixture(self, source: Fixture) -> Outcome:
        bound = self.bind(source)
        error = bound.error
        if not error:
            try:
                return Outcome(source.function(**bound.value), None, bound.partial_evidence)
            except Exception as raised:
                error = as_no_verdict(raised, source.name)
                # "There is no such part" is itself a claim that needs complete evidence.
                if bound.partial_evidence and not isinstance(error, Unknown):
                    error = bound.partial_evidence[0]
        if isinstance(error, NeedsSudo):
            # --sudo is no remedy where it was given, and sudo refused.
            refused = (e for e in self.evidence.probes.values() if e.cause and e.not_run != "utility")
            error = next((Unknown(e.cause, remedy=e.remedy) for e in refused), error)
        if source.blocked_by and isinstance(error, Unknown) and not error.blocked_by:
            error = copy.copy(error)
            error.blocked_by = source.blocked_by
        return Outcome(error=error)

    def _load(self, source: Load) -> Outcome:
        host, log = self.target.name, self.fleet.log_of(source.name)
        if host in log.left_out:
            return Outcome(error=log.left_out[host])
        if host not in log.by_host:
            if self.evidence.error:
                raise self._unreachable()
            raise NotShown(log.unfinished or "the load did not run on this host")
        partial_evidence = (Unknown(log.unfinished),) if log.unfinished else ()
        return Outcome(Trials(host, log, self.fleet), partial_evidence=partial_evidence)


class Baseline:
    """The `baseline` argument: the host as an earlier run of this same boot saw it."""

    def __init__(self, now: HostView) -> None:
        self._now = now

    @cached_property
    def _then(self) -> HostView | None:
        now = self._now
        if not now.evidence.baseline:
            return None
        then = HostView(now.fleet, now.target, now.evidence.baseline)
        boot_then, boot_now = (getattr(view.optional("identity"), "boot_id", None) for view in (then, now))
        return then if boot_now and boot_then == boot_now else None

    def get(self, fixture: str) -> Any:
        """A fixture's value then, if its probes say `counters=True`; None with no such run."""
        return self._then.optional(fixture) if self._then else None

    @property
    def seconds_ago(self) -> float | None:
        return self._now.evidence.collected_at - self._then.evidence.collected_at if self._then else None


def as_no_verdict(error: Exception, source: str) -> NoVerdict:
    """An exception in our own code is never a verdict on the hardware."""
    if isinstance(error, NoVerdict):
        return error.with_traceback(None)
    if isinstance(error, ParseError):
        return Unknown(f"cannot read {source}: {error}")
    return Unknown(
        f"internal error in {source}: {type(error).__name__}: {error}",
        remedy="This is a bug in the check, not a fault of the host. Report it with the run's folder.",
    )
