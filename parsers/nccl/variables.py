"""The variables that steer NCCL and its launchers to a network, from the listing in nccl_variables.sh."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from shlex import quote

from msgspec import Struct

from seatrial.core.errors import ParseError
from seatrial.core.regex import regex
from seatrial.core.structs import replace
from seatrial.parsers.scripts import script

_FUNCTIONS = script("nccl_variables.sh")
_ASSIGNMENT = regex(r"(\d{1,9}) ([01]) (\w+) ?(.*)")
_REFERENCE = regex(r"\$(?:(\w+)|\{(\w+)(?::?[-=]([^${}]*))?\})")
_SET_AT_RUN_TIME = regex(r"[${(<`]")
_MAX_NESTING = 4


class Assignment(Struct, frozen=True):
    name: str
    #: None if it is only known at run time.
    value: str | None
    #: The file and line, or "the environment".
    place: str

    def __str__(self) -> str:
        return f"{self.place}: {self.name}={self.value}"


#: Each variable's values: one, or several where a script has branches.
Variables = Mapping[str, tuple[Assignment, ...]]


class Listing(Struct, frozen=True):
    #: What a job gets with no launcher: the environment over nccl.conf.
    defaults: Variables
    #: What it gets through each file that the user named.
    launches: Mapping[str, Variables]
    absent: tuple[str, ...]


def command(files: Iterable[str]) -> str:
    paths = {file: '"$HOME"/' + quote(file[2:]) if file.startswith("~/") else quote(file) for file in files}
    calls = (f"nccl_file named {quote(' '.join(file.split()))} {path}" for file, path in paths.items())
    return "\n".join([_FUNCTIONS, "nccl_defaults", *calls, "echo end"])


def parse(text: str) -> Listing:
    lines = text.splitlines()
    if lines[-1:] != ["end"]:
        raise ParseError("the listing of NCCL's settings is incomplete")
    defaults: dict[str, tuple[Assignment, ...]] = {}
    # A launch script often reads the env file that is named before it.
    known: dict[str, tuple[Assignment, ...]] = {}
    launches: dict[str, dict[str, tuple[Assignment, ...]]] = {}
    kind = label = ""
    for line in lines:
        if line.startswith("source "):
            kind, _, label = line.removeprefix("source ").partition(" ")
            if kind == "named":
                launches[label] = {}
        elif found := _ASSIGNMENT.fullmatch(line):
            number, is_plain, name, value = found[1], found[2] == "1", found[3], found[4]
            place = label if kind == "environment" else f"{label}:{number}"
            if kind == "named":
                assignment = Assignment(name, _expanded(value, {**defaults, **known}), place)
                launches[label][name] = known[name] = _after(launches[label].get(name, ()), assignment, is_plain)
            elif is_plain:
                # NCCL keeps the first value that it finds, and treats quotes in nccl.conf as part of it.
                defaults.setdefault(name, (Assignment(name, value, place),))
    absent = tuple(line.removeprefix("absent named ") for line in lines if line.startswith("absent named "))
    return Listing(defaults, {file: defaults | variables for file, variables in launches.items()}, absent)


def _after(earlier: tuple[Assignment, ...], new: Assignment, is_plain: bool) -> tuple[Assignment, ...]:
    """A plain assignment replaces the earlier values. One that may be in a branch, or for one command, adds to them."""
    same = [assignment for assignment in earlier if assignment.value == new.value]
    if is_plain:
        return (replace(new, place=same[0].place) if same else new,)
    return earlier if same else (*earlier, new)


def _expanded(text: str, variables: Variables) -> str | None:
    def value_of(reference: re.Match[str]) -> str:
        values = [assignment.value for assignment in variables.get(reference[1] or reference[2], ())]
        if len(values) > 1 or None in values:
            return "`"
        if reference[3] is not None and not any(values):
            return reference[3]
        return str(values[0]) if values else "`"

    text = text.replace('"', "").replace("'", "")
    for _ in range(_MAX_NESTING):
        text = _REFERENCE.sub(value_of, text)[:2000]
    return None if _SET_AT_RUN_TIME.search(text) else text.removesuffix("}")
