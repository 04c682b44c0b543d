"""What a value should be, and who says so: the inventory, the profile, the hardware or the peers."""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum, auto
from functools import cached_property
from typing import Any, Generic, TypeVar, cast

from msgspec import Struct

from seatrial.core.model import Target
from seatrial.inventory.clouds import Cloud
from seatrial.inventory.profiles import Profile

T = TypeVar("T")

KEYS: dict[str, Key[Any]] = {}
SETTINGS: dict[str, Setting[Any]] = {}


class Key(Struct, Generic[T], frozen=True):
    """A key under `expect:`. Its type is one that JSON can hold; a list may be written as one value."""

    name: str
    type: type[T]
    description: str
    #: What is wrong with a value of the right type, worded to follow "but"; or None.
    problem: Callable[[T], str | None] = lambda value: None

    def __post_init__(self) -> None:
        KEYS[self.name] = self


def names_no_model(texts: list[str]) -> str | None:
    """An empty text is part of every name."""
    return None if texts and all(map(str.strip, texts)) else "it names no model; name one, or remove the key"


class Setting(Struct, Generic[T], frozen=True):
    """A key under `load:`."""

    name: str
    type: type[T]
    default: T
    description: str

    def __post_init__(self) -> None:
        SETTINGS[self.name] = self


class Origin(Enum):
    """Where an expected value comes from."""

    INVENTORY = auto()
    PROFILE = auto()
    HARDWARE = auto()
    PEERS = auto()
    DEFAULT = auto()
    #: Worked out by a check, from the host's other parts or from another expected value.
    DERIVED = auto()


class Expected(Struct, Generic[T], frozen=True):
    value: T
    #: For people, never to branch on. Completes "expected by ...": "the inventory", "7 of 8 peers".
    basis: str
    origin: Origin = Origin.DERIVED
    #: It rests on too little evidence to fail a host.
    only_warns: bool = False


def highest(*counts: Expected[int] | None) -> Expected[int] | None:
    return max(filter(None, counts), key=lambda count: count.value, default=None)


class Mode(Struct, frozen=True):
    """What the run was asked for."""

    acceptance: bool = False
    nightly: bool = False
    retest: bool = False
    #: The evidence is text that someone pasted, so it shows only part of a host.
    pasted: bool = False


class Expect:
    """The `expect` argument: one host's expectations and settings."""

    def __init__(
        self,
        target: Target,
        mode: Mode,
        profile: Callable[[], Profile | None],
        cloud: Callable[[], Cloud | None] = lambda: None,
    ) -> None:
        self._target = target
        self._profile = profile
        self._cloud = cloud
        self.mode = mode
        #: The name of each key that was looked up, in order.
        self.keys_read: list[str] = []

    @cached_property
    def profile(self) -> Profile | None:
        return self._profile()

    @cached_property
    def cloud(self) -> Cloud | None:
        return self._cloud()

    def __call__(
        self, key: Key[T], *, hardware: T | None = None, peers: Expected[T] | None = None
    ) -> Expected[T] | None:
        """The first value that there is: the inventory's, the cloud's, the profile's, the hardware's or the peers'."""
        self.keys_read.append(key.name)
        if key.name in self._target.expect:
            return Expected(self._target.expect[key.name], "the inventory", Origin.INVENTORY)
        cloud = self.cloud
        profile = cloud.profile if cloud and key.name in cloud.profile.expect else self.profile
        if profile and profile.expect.get(key.name) is not None:
            only_warns = key.name in profile.warn_only
            basis = f"profile {profile.name}" + (", unconfirmed" if only_warns else "")
            return Expected(profile.expect[key.name], basis, Origin.PROFILE, only_warns)
        if hardware is not None:
            return Expected(hardware, "the hardware's own report", Origin.HARDWARE)
        return peers

    def or_default(self, key: Key[T], default: T) -> Expected[T]:
        return self(key) or Expected(default, "seatrial's default", Origin.DEFAULT)

    def setting(self, setting: Setting[T]) -> T:
        return cast(T, self._target.load.get(setting.name, setting.default))
