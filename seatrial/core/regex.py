"""Regular expressions that are compiled on first use. A short run imports hundreds, and uses few."""

from __future__ import annotations

import re
from typing import Any, AnyStr, cast


class _LazyPattern:
    def __init__(self, pattern: str | bytes, flags: int) -> None:
        self.pattern = pattern
        self._flags = flags

    def __getattr__(self, name: str) -> Any:
        # Kept as an attribute, so that later calls go straight to the compiled pattern.
        value = vars(self)[name] = getattr(re.compile(self.pattern, self._flags), name)
        return value


def regex(pattern: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    """As `re.compile`, for a module's constants. Call its methods: the functions of `re` do not accept it."""
    return cast("re.Pattern[AnyStr]", _LazyPattern(pattern, flags))
