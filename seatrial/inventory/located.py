"""A value from a user's file, with its file and line for error messages."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from msgspec import Struct

from seatrial.core.errors import UsageError, did_you_mean


class Located(Struct, frozen=True):
    """Scalars stay text, so that driver 535.10 is not the number 535.1, nor host `no` false."""

    value: dict[str, Located] | list[Located] | str | None
    place: str

    def error(self, cause: str) -> UsageError:
        return UsageError(f"{self.place}: {cause}")

    def mapping(self, what: str, keys: Collection[str] | None = None) -> dict[str, Located]:
        if self.value is None:
            return {}
        if not isinstance(self.value, dict):
            raise self.error(f"{what} must be a mapping of `key: value`")
        if keys is None:
            return self.value
        entries: dict[str, Located] = {}
        for key, entry in self.value.items():
            if key.lower() not in keys:
                choices = f"; the keys are {', '.join(keys)}" if len(keys) < 12 else ""
                raise entry.error(f"unknown key '{key}' in {what}{did_you_mean(key, keys) or choices}")
            if entries.setdefault(key.lower(), entry) is not entry:
                raise entry.error(f"'{key}' is given twice")
        return {key: entry for key, entry in entries.items() if entry.value is not None}

    def items(self) -> list[Located]:
        """Return the items of a list. A single value counts as a list of one."""
        if isinstance(self.value, list):
            return [item for item in self.value if item.value is not None]
        return [] if self.value is None else [self]

    def text(self, what: str) -> str:
        if not isinstance(self.value, str):
            raise self.error(f"{what} must be one value")
        return self.value

    def plain(self) -> Any:
        if isinstance(self.value, dict):
            return {key: entry.plain() for key, entry in self.value.items()}
        return [item.plain() for item in self.value] if isinstance(self.value, list) else self.value


def load(text: str, source: str) -> Located:
    """Parse YAML or JSON."""
    from seatrial.inventory.located_yaml import load_yaml  # A run with no inventory needs no PyYAML.

    return load_yaml(text, source)
