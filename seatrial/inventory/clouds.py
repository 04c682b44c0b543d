"""Cloud providers and their machines, from clouds.yaml."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from msgspec import Struct

from seatrial.core.precompiled import read_table
from seatrial.inventory.profiles import Profile, profile_of


class Cloud(Struct, frozen=True):
    #: Its name, how to recognise it, and the values that replace those of the GPUs' profile.
    profile: Profile
    #: Where there is none, an InfiniBand port only manages NVSwitches.
    has_infiniband: bool = True
    #: The NCCL plugin that its network needs, by its name in `seatrial.load.plugins`.
    plugin: str | None = None
    #: Where the guest's PCI bus is flat, NCCL uses GPUDirect only if it is given this description of the real one.
    topology_file: str | None = None

    @property
    def provider(self) -> str:
        return self.profile.title


@cache
def known_clouds() -> Sequence[Cloud]:
    """Each provider's machines, and then the provider itself, which stands for all its other machines."""
    table = read_table(Path(__file__).with_suffix(".yaml"))
    return [cloud for name, provider in table.items() for cloud in _of_provider(name, provider)]


def _of_provider(name: str, provider: Mapping[str, Any]) -> Iterator[Cloud]:
    machines = {f"{name}-{suffix}": machine for suffix, machine in provider["machines"].items()}
    for full_name, machine in {**machines, name: {}}.items():
        match, entries = ({**provider.get(part, {}), **machine.get(part, {})} for part in ("match", "expect"))
        yield Cloud(
            profile_of(full_name, provider["title"], match, entries),
            provider.get("has_infiniband", True),
            machine.get("plugin"),
            machine.get("topology_file"),
        )
