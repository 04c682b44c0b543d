"""Copies and reads a value, whether it is a dataclass or a msgspec `Struct`.

A run defines hundreds of types, and makes thousands of values for each host. A `Struct` does both many times faster, so
most values are Structs. Those that users' programs receive stay dataclasses, as they were released.
"""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any

from msgspec import Struct, structs

if TYPE_CHECKING:
    # mypy checks the names and types of the changes only for this function.
    from dataclasses import replace as replace  # noqa: TID251
else:

    def replace(value, /, **changes):
        """As `copy.replace` of Python 3.13."""
        return (structs if isinstance(value, Struct) else dataclasses).replace(value, **changes)


def as_dict(value: Any) -> dict[str, Any]:
    """Its fields by name. Their values are not converted."""
    if isinstance(value, Struct):
        return structs.asdict(value)
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
