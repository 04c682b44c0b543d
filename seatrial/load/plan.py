"""Declaring a load, and planning it. Planning only reads."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from msgspec import Struct, field

from seatrial.checks import Expect, Fleet
from seatrial.checks.sources import Load, register
from seatrial.core.errors import NoVerdict
from seatrial.core.model import Evidence

if TYPE_CHECKING:
    from seatrial.load.session import Session

#: The fixtures that decide whether a host may be loaded. They raise `Busy`, and are looked up by name.
IDLE_GATES = ("idle_gpus", "slurm_hold")


class LoadOptions(Protocol):
    @property
    def dry_run(self) -> bool: ...
    @property
    def force(self) -> bool: ...
    @property
    def yes(self) -> bool: ...


class Plan(Struct, frozen=True):
    #: The hosts that it will run on.
    hosts: Sequence[str]
    #: The lines shown to the operator before it starts. The first is its title.
    steps: Sequence[str]
    seconds: float
    run: Callable[[Session], None]
    #: A confirmation prompt. The load runs only if the user agrees, or passed --yes.
    question: str | None = None


class Planning(Struct):
    fleet: Fleet
    #: The hosts that are reachable and may be loaded, in inventory order.
    hosts: list[str]
    options: LoadOptions
    left_out: dict[str, NoVerdict] = field(default_factory=dict)
    #: The hosts selected for this load's checks. The others serve only as partners.
    chosen: Collection[str] = ()
    #: Runs a short read-only command on each given host, for queries that depend on other hosts' evidence.
    ask: Callable[[Mapping[str, str]], Mapping[str, Evidence]] = lambda commands: {}

    def expect(self, host: str) -> Expect:
        return self.fleet.view(host).expect

    def leave_out(self, host: str, why: NoVerdict) -> None:
        """Exclude a host. `why` becomes the result of its checks on this load."""
        self.left_out.setdefault(host, why)

    def require(self, fixture: str) -> dict[str, Any]:
        """Return the fixture's value by host, and exclude the hosts on which it raises `NoVerdict`."""
        found = {}
        for host in self.hosts:
            if host not in self.left_out:
                try:
                    found[host] = self.fleet.view(host).get(fixture)
                except NoVerdict as why:
                    self.leave_out(host, why)
        return found


Planner = Callable[[Planning], Plan | None]


def load(*, needs: Iterable[str], reads_only: bool = False, order: int = 100) -> Callable[[Planner], Planner]:
    """Declare a load. A check that has an argument of the function's name receives its host's `Trials`.

    needs: the fixtures that planning and judging read, so that their probes are collected.
    reads_only: it runs only read-only commands that depend on collected evidence, so busy hosts take part too.
    order: loads run from the lowest order to the highest.
    """

    def declare(planner: Planner) -> Planner:
        arguments = dict.fromkeys((*needs, *(() if reads_only else IDLE_GATES)), False)
        register(Load(planner.__name__, planner, arguments, reads_only, order))
        return planner

    return declare
