"""The parts of a host, and what became of them between two runs."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from sys import intern
from typing import Any, NamedTuple

from seatrial.core.model import EarlierHardware
from seatrial.core.regex import regex

_PCI_ADDRESS = regex(r"[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}(\.[0-7])?", re.IGNORECASE)
_GUID = regex(r"[0-9a-f]{4}(:[0-9a-f]{4}){3}|0x[0-9a-f]{16}", re.IGNORECASE)
_PLURALS = {"gpu": "GPUs", "hca": "RDMA ports", "disk": "NVMe drives"}


class HostPart(NamedTuple):
    kind: str
    component: str
    id: str | None
    #: What findings and histories know it by. For an adapter that is its GUID, which needs no root to read.
    serial: str | None
    firmware: str | None
    model: str | None = None
    #: On the PCI bus.
    address: str | None = None
    part_number: str | None = None
    #: An adapter's serial, from its VPD.
    card_serial: str | None = None

    @property
    def label_serial(self) -> str | None:
        """The serial that is printed on it."""
        return self.card_serial or (None if is_guid(self.serial) else self.serial)


def is_guid(serial: str | None) -> bool:
    return bool(_GUID.fullmatch(serial or ""))


def identified(serial: str) -> str:
    """`serial 1654…`, or `GUID a088:…` for what stands in for an adapter's."""
    return f"{'GUID' if is_guid(serial) else 'serial'} {serial}"


def parts_of(entries: Iterable[Mapping[str, Any]]) -> list[HostPart]:
    """The `parts` of a `host_parts` record. A fleet's parts are much alike, so they share their strings."""
    rows = ((entry["kind"], entry["component"], *map(entry.get, HostPart._fields[2:])) for entry in entries)
    return [HostPart._make([intern(value) if isinstance(value, str) else value for value in row]) for row in rows]


def hardware_among(parts: Sequence[HostPart]) -> EarlierHardware | None:
    """A part that was moved or renamed has been in two slots, and counts once."""
    counts = Counter(kind for kind, _ in {(part.kind, part.serial or part.id or part.component) for part in parts})
    if has_paired_gpus(parts):
        counts["gpu"] *= 2
    product = next((part.id for part in parts if part.kind == "board"), None)
    return EarlierHardware(counts["gpu"], product, None, counts["hca"], counts["disk"]) if parts else None


def has_paired_gpus(parts: Iterable[HostPart]) -> bool:
    """Whether each GPU shares its serial with one other, as the two on a board of a GB200 or GB300 tray do."""
    labels = defaultdict(set)
    for part in parts:
        if part.kind == "gpu":
            labels[part.serial].add(part.component.removesuffix(f" ({part.id})"))
    return bool(labels) and all(serial and len(pair) == 2 for serial, pair in labels.items())


class PartChange(NamedTuple):
    before: HostPart | None
    after: HostPart

    @property
    def swapped(self) -> bool:
        """Another part is in the slot, rather than the same one with new firmware."""
        return (
            self.before is None or _differ(self.before.serial, self.after.serial) or self._other_id or self._other_card
        )

    @property
    def _other_card(self) -> bool:
        return self.before is not None and _differ(self.before.card_serial, self.after.card_serial)

    @property
    def _other_id(self) -> bool:
        return self.before is not None and not self.after.serial and _differ(self.before.id, self.after.id)

    def __str__(self) -> str:
        if self.before is None:
            return f"was added, {identified(self.after.label_serial or self.after.serial or '')}"
        if self._other_card:
            return f"serial {self.before.card_serial} -> {self.after.card_serial}"
        name = "id" if self._other_id else "serial" if self.swapped else "firmware"
        label = "GUID" if name == "serial" and is_guid(self.after.serial) else name
        return f"{label} {getattr(self.before, name)} -> {getattr(self.after, name)}"


def _differ(before: str | None, after: str | None) -> bool:
    """What one of the runs could not read, as without --sudo, has not changed."""
    return bool(before and after and before != after)


def _slot(part: HostPart) -> tuple[str, str]:
    """GPUs are numbered anew when one falls off the bus, but keep their addresses."""
    return part.kind, part.id if part.id and _PCI_ADDRESS.fullmatch(part.id) else part.component


def follow(known: Iterable[HostPart], seen: Iterable[HostPart]) -> tuple[list[HostPart], list[PartChange]]:
    """What is known of a host's parts after another look, and what has changed. A part out of sight is remembered."""
    slots, changes = {_slot(part): part for part in known}, []
    listed_kinds = {part.kind for part in slots.values()}
    for part in seen:
        change = PartChange(before := slots.get(_slot(part)), part)
        if before is None:
            changes += [change] if part.serial and part.kind in listed_kinds else []
        elif change.swapped or _differ(before.firmware, part.firmware):
            changes.append(change)
        if before and not change.swapped:
            part = HostPart._make(now or then for now, then in zip(part, before, strict=True))
        slots[_slot(part)] = part
    return list(slots.values()), changes


class KnownParts:
    """A host's parts over a series of runs."""

    def __init__(self) -> None:
        self.parts: list[HostPart] = []
        #: How many of each kind are left. `parts` also remembers those that have gone.
        self._left: Counter[str] = Counter()
        self._gone: set[tuple[str, str]] = set()

    @property
    def present(self) -> list[HostPart]:
        """Without those that a complete listing lacked."""
        return [part for part in self.parts if _slot(part) not in self._gone]

    def observe(self, seen: Sequence[HostPart], *, is_complete: bool) -> tuple[list[PartChange], dict[str, str]]:
        """Take in the parts that a run saw. Return those that changed, and a phrase for each kind that lost some."""
        self.parts, changes = follow(self.parts, seen)
        before, self._left = self._left, Counter(part.kind for part in seen)
        if is_complete:
            self._gone = {_slot(part) for part in self.parts if part.kind in _PLURALS}
        else:
            self._left |= before
        self._gone.difference_update(map(_slot, seen))
        lost = [kind for kind in before - self._left if kind in _PLURALS]
        return changes, {kind: f"{self._left[kind]} of {before[kind]} {_PLURALS[kind]} are left" for kind in lost}


def names_its_part(component: str, part_id: str | None) -> bool:
    """Whether a finding is about that hardware. One about a setting has a port's id only to find its cause by."""
    return bool(part_id and part_id in component)
