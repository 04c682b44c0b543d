"""Reads Ansible's static inventories, INI and YAML. Each group becomes a cluster; the default is `all`."""

from __future__ import annotations

import io
import itertools
import math
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping
from urllib.parse import quote

from seatrial.core.errors import UsageError
from seatrial.core.hostnames import MAX_HOSTS, MAX_NAME_CHARACTERS, MAX_RANGES, HostBudget, shown, with_quoted_password
from seatrial.core.model import Target
from seatrial.core.regex import regex
from seatrial.inventory import values
from seatrial.inventory.located import Located
from seatrial.inventory.schema import Inventory

_MAX_LINE_CHARACTERS = 100_000
_SECTION = regex(r"^[ \t]*\[([\w.-]+)(?::(vars|children))?\][ \t]*(?:[#;].*)?$", re.MULTILINE)
_NUMBER_RANGE = regex(r"\[(\d+):(\d+)(?::(\d+))?\]")
_LETTER_RANGE = regex(r"\[([a-z]):([a-z])\]")
_SUPPORTED_VARIABLE = regex(r"ansible_(?:ssh_)?(?:connection|user|port|host|private_key_file)", re.IGNORECASE)

Variables = dict[str, Located]


def looks_like_ini(text: str) -> bool:
    return bool(_SECTION.search(text) or _NUMBER_RANGE.search(text) or " ansible_" in text)


def looks_like_yaml(top: Mapping[str, Located]) -> bool:
    return any(isinstance(g.value, dict) and {"hosts", "children"} & g.value.keys() for g in top.values())


class _Groups:
    def __init__(self, source: Located) -> None:
        self._source = source
        self._budget = HostBudget()
        self.hosts: dict[str, list[str]] = defaultdict(list)
        self.children: dict[str, list[str]] = defaultdict(list)
        self.group_variables: dict[str, Variables] = defaultdict(dict)
        self.host_variables: dict[str, Variables] = defaultdict(dict)

    def add_host(self, group: str, pattern: Located, variables: Variables) -> None:
        variables = _supported(variables)
        for text in _convert_ranges(pattern):
            for host in values.hosts_in(Located(text, pattern.place), self._budget):
                self.hosts[group].append(host)
                self.host_variables[host].update(variables)

    def members(self, group: str) -> list[str]:
        groups, seen = [group], {group}
        for name in groups:
            children = self.children.get(name, ())
            # The group's direct hosts were already counted when they were read.
            self._budget.spend(len(children) + (len(self.hosts.get(name, ())) if name != group else 0))
            groups += [child for child in dict.fromkeys(children) if child not in seen]
            seen.update(children)
        return list(dict.fromkeys(host for name in groups for host in self.hosts.get(name, ())))

    def inventory(self) -> Inventory:
        with values.placed(self._source):
            members = {group: self.members(group) for group in {**self.hosts, **self.children}}
        members["all"] = list(self.host_variables)
        inherited: dict[str, Variables] = defaultdict(dict)
        # A child's variables win over its parents', and a child is never the larger group.
        for group in sorted(members, key=lambda g: (g != "all", -len(members[g]), g not in self.children)):
            variables = _supported(self.group_variables[group])
            if variables:
                for host in members[group]:
                    inherited[host].update(variables)
        targets = {h: Target(h, _address(h, inherited[h] | direct)) for h, direct in self.host_variables.items()}
        return Inventory({group: [targets[h] for h in hosts] for group, hosts in members.items()}, default="all")


def _supported(variables: Variables) -> Variables:
    return {name.lower(): value for name, value in variables.items() if _SUPPORTED_VARIABLE.fullmatch(name)}


def _convert_ranges(pattern: Located) -> Iterator[str]:
    """Expand the pattern's letter ranges, and rewrite its number ranges from `[1:4]` to `[1-4]`."""
    written = pattern.text("a host")
    text = _NUMBER_RANGE.sub(lambda r: f"[{r[1]}-{r[2]}{'/' + r[3] if r[3] else ''}]", written)
    pieces = _LETTER_RANGE.split(text)
    letters = [range(ord(first), ord(last) + 1) for first, last in zip(pieces[1::3], pieces[2::3], strict=True)]
    if len(letters) > MAX_RANGES:
        raise pattern.error(f"{shown(written)} has more than {MAX_RANGES} ranges")
    if not all(letters):
        raise pattern.error(f"{shown(written)} has a range that runs backwards")
    if math.prod(map(len, letters)) > MAX_HOSTS:
        raise pattern.error(f"{shown(written)} names more than {MAX_HOSTS} hosts")
    for codes in itertools.product(*letters):
        yield "".join(map(str.__add__, pieces[::3], (*map(chr, codes), "")))


def _one_host(entry: Located) -> str:
    text = entry.text("ansible_host")
    if len(text) > MAX_NAME_CHARACTERS:
        raise entry.error(f"{shown(text)} is longer than {MAX_NAME_CHARACTERS} characters")
    with values.placed(entry):
        return values.checked_host(with_quoted_password(text))


def _address(host: str, variables: Variables) -> str:
    def entry(name: str) -> Located | None:
        found = variables.get(f"ansible_{name}") or variables.get(f"ansible_ssh_{name}")
        if found and "{{" in str(found.value):
            raise found.error(f"ansible_{name} is a template; seatrial reads only plain values")
        return found if found and found.value else None

    connection, user, port, name, key = map(entry, ("connection", "user", "port", "host", "private_key_file"))
    if connection and connection.value == "local":
        return "local://"
    hostname = _one_host(name) if name else host
    address = values.address_of(
        hostname, values.user_in(user) if user else None, values.port_in(port) if port else None
    )
    return f"ssh://{address}?ssh_identity_file={quote(key.text('the key file'))}" if key else address


def read_ini(text: str, source: str) -> Inventory:
    groups, group, section = _Groups(Located(None, source)), "ungrouped", None
    for number, line in enumerate(io.StringIO(text), 1):
        if line.lstrip()[:1] in ("", "#", ";"):
            continue
        place = f"{source}:{number}"
        if header := _SECTION.match(line):
            group, section = header.groups()
        elif not (words := _words(line, place)):
            continue
        elif section == "children":
            groups.children[group].append(words[0])
        elif section == "vars":
            name, _, value = " ".join(words).partition("=")
            groups.group_variables[group][name.strip()] = Located(value.strip(), place)
        else:
            pairs = (word.partition("=") for word in words[1:])
            groups.add_host(group, Located(words[0], place), {k: Located(v, place) for k, _, v in pairs})
    return groups.inventory()


def _words(line: str, place: str) -> list[str]:
    if len(line) > _MAX_LINE_CHARACTERS:
        raise UsageError(f"{place}: the line is longer than {_MAX_LINE_CHARACTERS} characters")
    try:
        return shlex.split(line, comments=True)
    except ValueError as error:
        raise UsageError(f"{place}: {str(error).lower()}") from None


def read_yaml(document: Located) -> Inventory:
    groups = _Groups(document)
    pending = list(document.mapping("the inventory").items())
    for name, entry in pending:
        keys = entry.mapping(f"group '{name}'", ("hosts", "children", "vars"))
        hosts, children, variables = (
            keys[k].mapping(f"`{k}`") if k in keys else {} for k in ("hosts", "children", "vars")
        )
        for pattern, host in hosts.items():
            groups.add_host(name, Located(pattern, host.place), host.mapping(f"host '{pattern}'"))
        groups.group_variables[name].update(variables)
        groups.children[name] += children
        pending += children.items()
    return groups.inventory()
