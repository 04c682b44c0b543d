"""Platform profiles: one YAML file each, saying how to recognise the platform and what to expect of it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from msgspec import Struct

from seatrial.core.precompiled import read_table

#: Ends the name of the profile for a share of a platform's GPUs: a virtual machine, or a smaller board.
PARTIAL = "-partial"
#: The profile of a host whose NVIDIA GPUs no other profile names.
GENERIC = "pcie"


class Profile(Struct, frozen=True):
    name: str
    title: str
    match: Mapping[str, Any]
    expect: Mapping[str, Any]
    #: Where each value of `expect` comes from.
    sources: Mapping[str, str]
    #: The floors that rest on a single report, or on none. Missing one is a warning.
    warn_only: Sequence[str] = ()


@cache
def built_in_profiles() -> Mapping[str, Profile]:
    paths = sorted(Path(__file__).parent.glob("*.yaml"))
    return {profile.name: profile for path in paths for profile in _read(path)}


def _read(path: Path) -> Iterator[Profile]:
    """The values under `full_board` apply only if the host has all of the platform's GPUs."""
    data = read_table(path)
    yield profile_of(path.stem, data["title"], data.get("match", {}), data["expect"] | data.get("full_board", {}))
    if "full_board" in data:
        yield profile_of(path.stem + PARTIAL, f"Part of: {data['title']}", {}, data["expect"])


def profile_of(name: str, title: str, match: Mapping[str, Any], entries: Mapping[str, Any]) -> Profile:
    expect = {key: entry["value"] for key, entry in entries.items()}
    sources = {key: entry["source"] for key, entry in entries.items()}
    return Profile(
        name, title, match, expect, sources, [key for key, entry in entries.items() if entry.get("warn_only")]
    )
