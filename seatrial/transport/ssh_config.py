"""Reads OpenSSH's configuration for the paramiko backend."""

from __future__ import annotations

import getpass
import glob
import os
import re
import shlex
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import paramiko
from testinfra.backend.base import HostSpec

from seatrial.core.errors import UsageError
from seatrial.core.files import read_text
from seatrial.core.regex import regex

_INCLUDE = regex(r"\s*include[\s=]+(.*)", re.IGNORECASE)
_BLOCK = regex(r"\s*(host|match)[\s=]", re.IGNORECASE)
_MAX_INCLUDE_DEPTH = 16


@dataclass(frozen=True)
class Destination:
    hostname: str
    port: int
    user: str
    identity_files: list[str]
    #: The name under which known_hosts has its key.
    key_name: str
    known_hosts: list[str]
    strict_host_keys: str
    proxy_jump: str | None
    proxy_command: str | None


def destination(host: HostSpec, config_file: str | None) -> Destination:
    options = parsed(config_file).lookup(host.name)

    def files(option: str, default: str) -> list[str]:
        return [os.path.expanduser(path) for path in options.get(option, default).split()]

    def unless_none(option: str) -> str | None:
        return None if (options.get(option) or "none").lower() == "none" else options[option]

    hostname, port = options["hostname"], int(host.port or options.get("port", "22"))
    return Destination(
        hostname=hostname,
        port=port,
        user=host.user or options.get("user") or getpass.getuser(),
        identity_files=[path for path in options.get("identityfile", ()) if os.path.exists(path)],
        key_name=options.get("hostkeyalias") or (hostname if port == 22 else f"[{hostname}]:{port}"),
        known_hosts=files("userknownhostsfile", "~/.ssh/known_hosts ~/.ssh/known_hosts2")
        + files("globalknownhostsfile", "/etc/ssh/ssh_known_hosts"),
        strict_host_keys=options.get("stricthostkeychecking", "ask").lower(),
        proxy_jump=unless_none("proxyjump"),
        proxy_command=unless_none("proxycommand"),
    )


@cache
def parsed(config_file: str | None) -> paramiko.SSHConfig:
    home, system = Path.home() / ".ssh", Path("/etc/ssh")
    files = [(Path(config_file), home)] if config_file else [(home / "config", home), (system / "ssh_config", system)]
    lines = [line for path, base in files if path.exists() for line in _lines(path, base, "Host *", 0)]
    try:
        return paramiko.SSHConfig.from_text("\n".join(lines))
    except paramiko.SSHException as error:
        raise UsageError(f"{files[0][0]}: {error}") from None


def _lines(path: Path, base: Path, block: str, depth: int) -> list[str]:
    """Return the file's lines with each `Include` expanded, which paramiko does not do."""
    if depth > _MAX_INCLUDE_DEPTH:
        raise UsageError(f"{path}: includes are nested more than {_MAX_INCLUDE_DEPTH} deep")
    lines = [block]
    for line in read_text(path).splitlines():
        if include := _INCLUDE.match(line):
            for pattern in shlex.split(include[1], comments=True):
                for included in sorted(glob.glob(str(base / os.path.expanduser(pattern)))):
                    lines += _lines(Path(included), base, block, depth + 1)
            line = block
        block = line if _BLOCK.match(line) else block
        lines.append(line)
    return lines
