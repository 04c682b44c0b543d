"""What a load left behind, as a check sees it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar, cast

from msgspec import Struct, field

from seatrial.core.errors import NoVerdict, Unknown
from seatrial.core.model import Evidence, Trial

if TYPE_CHECKING:
    from seatrial.checks.view import Fleet

R = TypeVar("R")

#: What `LoadLog.unfinished` is for a load that was only planned.
DRY_RUN = "not started: --dry-run"


class LoadLog(Struct, dict=True):
    """All the trials of one load, and why any host took no part."""

    trials: Sequence[Trial] = ()
    left_out: Mapping[str, NoVerdict] = field(default_factory=dict)
    #: Why the load did not reach its end.
    unfinished: str | None = None
    analyses: dict[object, object] = field(default_factory=dict)

    def entries(self) -> Iterator[dict[str, Any]]:
        """As a run's folder keeps it."""
        yield from ({"trial": trial} for trial in self.trials)
        yield from ({"left_out": host, "reason": why.reason, **vars(why)} for host, why in self.left_out.items())
        yield {"unfinished": self.unfinished}

    def why_not_run(self, host: str) -> NoVerdict | None:
        """Why the load was deliberately not started on the host."""
        return self.left_out.get(host) or (Unknown(DRY_RUN) if self.unfinished == DRY_RUN else None)

    def output(self, host: str, name: str) -> Evidence | None:
        """What a load of one command printed on the host. Raises `NoVerdict` if it was kept from starting there."""
        if why := self.why_not_run(host):
            raise why
        return next((trial.outputs.get(name) for trial in self.by_host.get(host, ())), None)

    @cached_property
    def by_host(self) -> Mapping[str, list[Trial]]:
        trials = defaultdict(list)
        for trial in self.trials:
            for host in dict.fromkeys(trial.hosts):
                trials[host].append(trial)
        return dict(trials)


class Trials:
    """The trials that one host took part in: at least one."""

    def __init__(self, host: str, log: LoadLog, fleet: Fleet) -> None:
        self.host = host
        self._log = log
        self._fleet = fleet

    def __iter__(self) -> Iterator[Trial]:
        return iter(self._log.by_host[self.host])

    def once(self, function: Callable[[Sequence[Trial], Fleet], R]) -> R:
        """A module-level function of every host's trials, such as who is to blame, worked out once a run."""
        if function not in self._log.analyses:
            self._log.analyses[function] = function(self._log.trials, self._fleet)
        return cast(R, self._log.analyses[function])
