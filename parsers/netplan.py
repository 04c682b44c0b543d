"""Which files netplan can and cannot read, from the output of netplan.sh."""

from __future__ import annotations

from fnmatch import fnmatchcase

from msgspec import Struct

from seatrial.core.errors import ParseError
from seatrial.core.model import Part
from seatrial.core.regex import regex
from seatrial.parsers import sysfs
from seatrial.parsers.scripts import script
from seatrial.parsers.sysfs.net import Interface

FUNCTIONS = script("netplan.sh")
COMMAND = f"{FUNCTIONS}\nnetplan_survey"
_BAD = regex(r"bad (\d{1,12}) (\d{1,12}) (/[^:]+):(?:(\d{1,9}):\d+:)? ?(.*)")
_NETWORK_MANAGER_FILE = regex(r"/etc/netplan/90-NM-([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})\.yaml")
_UNDEFINED_INTERFACE = regex(r": interface$")


class BadFile(Struct, frozen=True):
    path: str
    size_bytes: int
    nul_bytes: int
    line: int | None
    #: netplan's error, up to the first thing that it quotes from the file.
    complaint: str

    @property
    def uuid(self) -> str | None:
        """The connection that NetworkManager wrote the file for."""
        named = _NETWORK_MANAGER_FILE.fullmatch(self.path)
        return named[1] if named else None

    @property
    def part(self) -> Part:
        quote = f"line {self.line}: {self.complaint}" if self.line else self.complaint
        quote += f"; {self.nul_bytes} of its {self.size_bytes} bytes are NUL" if self.nul_bytes else ""
        return Part(self.path, self.path, quote=quote)


class Definition(Struct, frozen=True):
    """One id under `ethernets`, `bonds` or `vlans`, with all files merged."""

    section: str
    id: str
    #: Whichever it has of mtu, set-name, dhcp4, match, and the match's name and macaddress.
    keys: dict[str, str]

    @property
    def mtu(self) -> int | None:
        return sysfs.integer(self.keys.get("mtu"))

    def names(self, interface: Interface) -> bool:
        """Whether it applies to this interface. A match by driver alone cannot be evaluated, and gives False."""
        keys = self.keys
        if "set-name" in keys or "match" not in keys:
            return interface.name == keys.get("set-name", self.id)
        name_fits = fnmatchcase(interface.name, keys.get("name", "*"))
        mac_fits = "macaddress" not in keys or keys["macaddress"].lower() == interface.mac
        return name_fits and mac_fits and ("name" in keys or "macaddress" in keys)


class Netplan(Struct, frozen=True):
    files: tuple[str, ...]
    readable: bool
    bad_files: tuple[BadFile, ...] = ()
    #: An error in the merged configuration that names no file.
    invalid: str | None = None
    #: The UUIDs of NetworkManager's connections. None if nmcli failed or was not run.
    connections: frozenset[str] | None = None
    definitions: tuple[Definition, ...] = ()

    def definitions_of(self, interface: Interface) -> list[Definition]:
        return [definition for definition in self.definitions if definition.names(interface)]


def parse(text: str) -> Netplan:
    lines = text.splitlines()
    if not lines or lines[-1] not in ("end readable", "end unreadable"):
        raise ParseError("the listing of netplan's files is incomplete")

    def tagged(tag: str) -> list[str]:
        return [line[len(tag) + 1 :] for line in lines if line.partition(" ")[0] == tag]

    bad_files = [
        BadFile(found[3], int(found[1]), int(found[2]), sysfs.integer(found[4]), found[5].rstrip(": "))
        for found in map(_BAD.fullmatch, lines)
        if found
    ]
    # With a bad file set aside, a valid one may refer to interfaces that only the bad one defines.
    bad_files[1:] = [file for file in bad_files[1:] if not _UNDEFINED_INTERFACE.search(file.complaint)]
    return Netplan(
        files=tuple(tagged("file")),
        readable=lines[-1] == "end readable",
        bad_files=tuple(bad_files),
        invalid=next(iter(tagged("invalid")), None),
        connections=next((frozenset(uuids.split()) for uuids in tagged("connections")), None),
        definitions=tuple(_definitions(tagged("config"))),
    )


def _definitions(lines: list[str]) -> list[Definition]:
    definitions: list[Definition] = []
    section = ""
    for line in lines:
        depth, entry = len(line) - len(line.lstrip()), line.strip().removesuffix(" {}")
        if depth == 2:
            section = entry.removesuffix(":")
        elif depth == 4:
            definitions.append(Definition(section, entry.removesuffix(":").strip("\"'"), {}))
        elif definitions:
            key, _, value = entry.partition(":")
            definitions[-1].keys[key] = value.strip(" \"'")
    return definitions
