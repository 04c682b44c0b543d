"""What an inventory is read into, and the names that it may use."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from seatrial.core.model import Target


class Schema(Struct, frozen=True):
    """The valid keys and check ids. The checks declare them, so the caller supplies them."""

    #: The type of each key, under "expect" and under "load".
    sections: Mapping[str, Mapping[str, Any]]
    check_ids: Collection[str]
    #: By key: what is wrong with a value of the right type, or None.
    problems: Mapping[str, Callable[[Any], str | None]] = field(default_factory=dict)


class Inventory(Struct, frozen=True):
    clusters: dict[str, list[Target]]
    default: str | None = None
    #: user, port, config, identity_file and connection.
    ssh: dict[str, str] = field(default_factory=dict)
    #: The host checks to run; empty means all.
    checks: tuple[str, ...] = ()
    path: Path | None = None

    def wants(self, check: Any) -> bool:
        """Return whether a `Check` is selected. The list never excludes load tests."""
        return not self.checks or check.is_load or check.id in self.checks
