"""Lets a site keep a name that seatrial began to use after the site had chosen it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path

#: The names that both a site and seatrial use, each with the one under which the site's source is registered.
SITE_NAMES: dict[str, str] = {}


def is_reserved(name: str) -> bool:
    """Whether the first release had a check, probe or fixture of this name, so that no site can have used it."""
    return name in Path(__file__).with_name("first_release.txt").read_text(encoding="utf-8").split()


def is_ours(function: Callable[..., object]) -> bool:
    return str(getattr(function, "__module__", "")).startswith("seatrial.")


def names_seen_by(function: Callable[..., object]) -> Mapping[str, str]:
    """A site's functions get the site's source, and ours get ours."""
    return SITE_NAMES if SITE_NAMES and not is_ours(function) else {}
