"""What the options and the inventory expect of hosts that only a file names."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cached_property

from msgspec import Struct, field

from seatrial.core.model import Target
from seatrial.run.options import HostOptions


class Expectations(Struct, frozen=True, dict=True):
    listed: Mapping[str, Target] = field(default_factory=dict)
    #: For a host that has no name, or that the inventory does not list.
    common: Target = field(default_factory=lambda: Target("text"))
    #: The keys given with --expect.
    stated: tuple[str, ...] = ()

    @classmethod
    def of(cls, options: HostOptions) -> Expectations:
        """Unlike a run, this reads an inventory only if it is named: a pasted file may be from any cluster."""
        if not (options.inventory or options.profile or options.expect):
            return cls()
        from seatrial.run.hosts import inventory_of, overridden  # Imported late: it brings in the transports.

        targets: list[Target] = []
        default = targets
        if options.inventory:
            inventory = inventory_of(options)
            targets = [target for cluster in reversed(inventory.clusters.values()) for target in cluster]
            default = inventory.clusters.get(inventory.default or "") or targets
        listed = {target.name: overridden(target, options) for target in targets}
        stated = tuple(overridden(Target("text"), options).expect)
        return cls(listed, overridden(_in_common(default), options), stated)

    def target_of(self, host: str | None) -> Target:
        return (host and (self.listed.get(host) or self._by_short_name.get(_short(host)))) or self.common

    def others(self, hosts: Iterable[str]) -> list[str]:
        """The rest of the clusters that these hosts are in."""
        present = {target.name: target.cluster for host in hosts if (target := self.target_of(host)) is not self.common}
        clusters = set(present.values())
        return [name for name, target in self.listed.items() if target.cluster in clusters and name not in present]

    @cached_property
    def _by_short_name(self) -> dict[str, Target]:
        return {_short(name): target for name, target in self.listed.items()}


def _short(name: str) -> str:
    """Without user, port and domain. An IP address stays complete."""
    host = name.rpartition("@")[2].partition(":")[0].lower()
    return host if host.replace(".", "").isdigit() else host.partition(".")[0]


def _in_common(targets: list[Target]) -> Target:
    if not targets:
        return Target("text")
    first, *rest = targets
    return Target(
        "text",
        profile=first.profile if all(other.profile == first.profile for other in rest) else None,
        expect={key: value for key, value in first.expect.items() if all(o.expect.get(key) == value for o in rest)},
        waivers=tuple(waiver for waiver in first.waivers if all(waiver in other.waivers for other in rest)),
    )
