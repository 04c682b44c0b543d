"""Validates what users write under `expect:` and `load:`, and the hosts that they name."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any, get_args, get_origin
from urllib.parse import unquote, urlsplit

from seatrial.core.errors import UsageError, did_you_mean
from seatrial.core.hostnames import HostBudget, shown, with_quoted_password
from seatrial.core.regex import regex
from seatrial.inventory.located import Located
from seatrial.inventory.profiles import built_in_profiles
from seatrial.inventory.schema import Schema

_ADDRESS = regex(
    r"(?:[^\s@\[\]-][^\s\[\]]*@)?(?:\w[\w.+%-]*|\[(?P<ipv6>[0-9A-Fa-f:.]+)(?:%\w+)?\])(?::(?P<port>[0-9]{1,5}))?"
)
_BARE_IPV6 = regex(r"[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*")
_URL = regex(r"([a-z][a-z-]*)://(?!-)([^/?#]*)\S*")
_BAD_SECONDS = regex(r"[?&](?:(controlpersist)=(?![0-9]{1,6}(?:&|$))|(timeout)=\d{7})")
_OVER_SSH = ("ssh", "safe-ssh", "paramiko")
#: Checks whose key has another name. By spelling alone, gpu.model is nearest to cpu.model.
_KEY_OF_CHECK = {"gpu.model": "gpu.name", "gpu.wear": "gpu.remapped_rows"}


def hosts_in(entry: Located, budget: HostBudget | None = None) -> list[str]:
    """Expand and validate a list of hosts. All lists in one file share a `budget`."""
    budget, names = budget or HostBudget(), list[str]()
    for item in entry.items():
        text = item.text("a host")
        with placed(item):
            names += map(checked_host, budget.expand(text))
    return list(dict.fromkeys(names))


@contextmanager
def placed(entry: Located) -> Iterator[None]:
    """Prefix any `UsageError` with the entry's file and line."""
    try:
        yield
    except UsageError as error:
        raise entry.error(str(error)) from None


def checked_host(name: str) -> str:
    if not (name.isprintable() and _is_host(name)):
        raise UsageError(f"{shown(name)} is not a host name, user@host:port, a range such as node[01-04], or a URL")
    if "?" in name and (found := _BAD_SECONDS.search(unquote(name))):
        raise UsageError(f"{shown(name)}: its {found[1] or found[2]} must be from 0 to 999999 seconds")
    return name


def _is_host(name: str) -> bool:
    if "%" in name and not unquote(name).isprintable():
        return False
    if not (url := _URL.fullmatch(name)):
        return _is_ipv6(name) if _BARE_IPV6.fullmatch(name) else _is_address(name)
    try:
        urlsplit(name)
    except ValueError:
        return False
    scheme, place = url.groups()
    return _is_address(place) or not (scheme in _OVER_SSH or "[" in place or "]" in place)


def _is_address(text: str) -> bool:
    found = _ADDRESS.fullmatch(text)
    return bool(found and int(found["port"] or 0) < 2**16 and (not found["ipv6"] or _is_ipv6(found["ipv6"])))


def _is_ipv6(text: str) -> bool:
    try:
        ipaddress.ip_address(text)
    except ValueError:
        return False
    return True


def address_of(name: str, user: str | None = None, port: str | None = None) -> str:
    """Return the host's address: its name, plus the user and port unless the name includes them."""
    if "://" in name:
        return name
    name = f"[{name}]" if _BARE_IPV6.fullmatch(name) else name
    if port and not re.search(r":\d+$", name):
        name = f"{name}:{port}"
    return with_quoted_password(f"{user}@{name}") if user and "@" not in name else name


def user_in(entry: Located) -> str:
    user = entry.text("the user")
    if len(user) > 256 or not user.isprintable() or user.startswith("-") or "[" in user.partition(":")[0]:
        raise entry.error(f"{shown(user)} is not a user name")
    return user


def port_in(entry: Located) -> str:
    port = entry.text("the port")
    if not (port.isascii() and port.isdigit() and len(port) < 6 and 0 < int(port) < 2**16):
        raise entry.error(f"the port must be a number from 1 to 65535, not '{port[:20]}'")
    return port


def profile_in(entry: Located) -> str:
    name, known = entry.text("the profile").lower(), built_in_profiles()
    if name not in known:
        hint = did_you_mean(name, known) or f"; the profiles are {', '.join(known)}"
        raise entry.error(f"there is no profile '{name}'{hint}")
    return name


def section(entry: Located | None, name: str, schema: Schema) -> dict[str, Any]:
    """Read an `expect` or a `load` mapping, and convert each value to its key's type."""
    if entry is None:
        return {}
    known = schema.sections[name]
    flat = Located(dict(_flatten(entry.mapping(f"`{name}`"), known)), entry.place)
    for key, value in flat.mapping(name).items():
        if name == "expect" and key in _KEY_OF_CHECK:
            raise value.error(f"{key} is a check; its key is '{_KEY_OF_CHECK[key]}'")
        for other, keys in schema.sections.items():
            if key in keys and key not in known:
                raise value.error(f"{key} is a key of `{other}`, not of `{name}`")
    return {key: _typed(key, value, known[key], schema) for key, value in flat.mapping(f"`{name}`", known).items()}


def _flatten(entries: Mapping[str, Located], known: Mapping[str, Any]) -> Iterator[tuple[str, Located]]:
    """Flatten nested keys: `gpu: {count: 8}` means `gpu.count: 8`."""
    for key, entry in entries.items():
        if isinstance(entry.value, dict) and any(name.startswith(f"{key.lower()}.") for name in known):
            yield from _flatten({f"{key}.{inner}": value for inner, value in entry.value.items()}, known)
        else:
            yield key, entry


def _typed(key: str, entry: Located, kind: Any, schema: Schema) -> Any:
    from pydantic import ValidationError

    value = [item.plain() for item in entry.items()] if get_origin(kind) is list else entry.plain()
    try:
        typed = _adapter(kind).validate_python(value)
    except ValidationError as error:
        cause = error.errors()[0]["msg"].partition(", unable")[0].replace("Input should", "it should")
        if get_origin(kind) is dict:
            what = "text" if get_args(kind)[1] is str else "number"
            cause = f"it should be a mapping, written {{key: {what}, key: {what}}}"
        raise entry.error(f"{key} is {value!r}, but {cause}") from None
    if isinstance(typed, int | float) and typed < 0:
        raise entry.error(f"{key} is {value}, but it cannot be negative")
    if key in schema.problems and (problem := schema.problems[key](typed)):
        raise entry.error(f"{key} is {entry.plain()!r}, but {problem}")
    return typed


@cache
def _adapter(kind: Any) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(kind, config={"allow_inf_nan": False})
