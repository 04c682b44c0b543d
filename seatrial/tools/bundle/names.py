"""Finds the names of users, and of hosts that were not in the run, by their context in tools' output."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from seatrial.core.errors import UsageError
from seatrial.core.regex import regex
from seatrial.core.site import INVENTORY_NAME
from seatrial.inventory.reader import read_inventory
from seatrial.run.inventory_schema import inventory_schema

_NAME = r"([A-Za-z0-9][\w.-]{0,252})"
_USERS = (
    rf"/(?:home|Users)/{_NAME}",
    rf"\b(?:USER|LOGNAME|SUDO_USER|UserId|user|username)={_NAME}",
    rf"(?<![\w.-]){_NAME}@[\w.-]+(?:: Permission denied|'s password)",
    rf"(?<![\w.-]){_NAME} is not (?:in the sudoers|allowed to (?:run|execute))",
    rf"\bpassword for {_NAME}:",
    rf"(?<![\w.-]){_NAME}@[\w.-]+:/",
)
_HOSTS = (
    # File servers, in the kernel's log: NFS and its helpers, CIFS, BeeGFS, Lustre's file systems, iSCSI.
    rf"\b(?:nfs|NFS|lockd|statd|RPC|rpcbind|CIFS:? VFS):.{{0,80}}?"
    rf"\b[Ss]erver (?!returned|reboot|is |has |does ){_NAME}",
    rf"\blockd: cannot (?:un)?monitor {_NAME}",
    rf"\b(?:CIFS|cifs).{{0,60}}?(?:\\\\|//){_NAME}",
    rf"\b(?:beegfs-(?:storage|meta|mgmtd)) {_NAME} \[ID",
    r"\bLustre(?:Error)?:.{0,120}?(?<![\w.-])(\w{1,8})-(?:OST|MDT)[0-9a-f]{4}",
    r"\biqn\.\d{4}-\d\d\.([\w.-]{1,200})",
    # File servers, in mount tables.
    rf"(?:^|[ :@]){_NAME}:/\S{{0,500}}[ \t]+/\S{{0,500}}[ \t]+(?:nfs|glusterfs|ceph|fuse|sshfs)",
    rf" - (?:nfs4?|ceph|fuse\.\w+) (?:[\w.-]+@)?{_NAME}(?::\d+)?:/",
    rf"(?:^|mounting ){_NAME}:/\S{{0,500}}(?: +\d|$)",
    rf"(?:^|fstab:|fstab:# ?| cifs | smb3 )//{_NAME}/",
    rf"(?:^|[ :,]){_NAME}@(?:o2ib|tcp)\d*\b",
    rf"(?:^|fstab:| - wekafs ){_NAME}/\w+ (?:/\S+ wekafs|rw,)",
    rf"[ ,](?:domain|dom|workgroup|mounthost|backup-volfile-servers)={_NAME}",
    # OpenSSH's and paramiko's messages about a host or a jump host, under its name from ssh_config.
    rf"\b(?:resolve hostname|connect to host|negotiate with|Unable to connect to port \d+ on) {_NAME}",
    rf"\b(?:Connection (?:closed|reset) by|Connection to|disconnect from|Disconnected from) {_NAME}"
    r"(?: port| closed| timed)",
    rf"\b(?:[Hh]ost key (?:is known )?for(?: server)?|Permanently added|authenticity of host) '?\[?{_NAME}",
    rf"""\bssh-keygen .{{0,200}}?-R ["']?\[?{_NAME}""",
    rf"(?<![\w.-])[\w.-]{{1,100}}@{_NAME}(?:: Permission denied|'s password)",
    rf"\b(?:unable to resolve host|Hostname set to|Set hostname to|ClusterName ?=) ?<?{_NAME}",
    # Registries, proxies and mirrors.
    rf"\b(?:https?|s3|nfs|smb|ldaps?|redis|tcp)://(?:[^\s/@]{{1,200}}@)?{_NAME}",
    rf"\bdial tcp: lookup {_NAME}",
    # An InfiniBand fabric's adapters and switches.
    rf"""["']\s{{0,40}}{_NAME} (?:mlx\d_\w+|HCA-\d+|ibp\w+)["']""",
    rf"\bMF0;{_NAME}:",
    # Time servers, as chronyc and timedatectl name them.
    rf"^Reference ID\s*: [0-9A-F]{{8}} \({_NAME}\)",
    rf"^ServerName={_NAME}",
    # Any name in a domain that is private by convention.
    r"(?<![\w.-])((?:[\w-]{1,63}\.){1,8}(?:internal|intranet|corp|lan|home\.arpa))(?![\w-]|\.\w)",
)
_USER, _HOST = ([regex(pattern, re.MULTILINE) for pattern in patterns] for patterns in (_USERS, _HOSTS))
_SSH_OPTION = regex(
    r"""(?:^|[\s'"=]|-o)(?:(?P<key>hostname|hostkeyalias|proxyjump|proxycommand|canonicaldomains|user)[\s=]+|-J\s*)""",
    re.IGNORECASE,
)
_LOGIN = regex(r"(?:ssh://)?(?:([\w.-]+)@)?(?:%h\.?)?([A-Za-z0-9][\w.-]*)(?::\d+)?")


def _found(patterns: Iterable[re.Pattern[str]], text: str) -> list[str]:
    return list({name.rstrip(".-"): None for pattern in patterns for name in pattern.findall(text)})


@dataclass
class Names:
    """The names that identify a run's site."""

    hosts: list[str] = field(default_factory=list)
    users: list[str] = field(default_factory=list)
    #: The names of clusters, groups and Slurm partitions.
    clusters: list[str] = field(default_factory=list)

    def read_text(self, text: str) -> None:
        self.hosts += _found(_HOST, text)
        self.users += _found(_USER, text)

    def read_command(self, command: str, ssh_config: str | None = None, inventory: str | None = None) -> None:
        """Add the names in a run's command line, and in the SSH configuration that it used, if that still exists."""
        configs, inventories = [None, ssh_config], [inventory or INVENTORY_NAME]
        for option, value in _options(command):
            if option in ("--cluster", "--slurm"):
                self.clusters += value.split(",")
            elif option == "--ssh-extra-args":
                self._read_ssh_options(value)
            elif option == "--ssh-config":
                configs.append(value)
            elif option == "--inventory":
                inventories.append(value)
        for path in inventories:
            with suppress(UsageError):
                configs.append(read_inventory(Path(path).expanduser(), inventory_schema()).ssh.get("config"))
        for config in dict.fromkeys(configs):
            self._read_ssh_config(config)

    def _read_ssh_config(self, path: str | None) -> None:
        from seatrial.transport.ssh_config import parsed

        # The bundle may be made on another machine. Then the names are found only in ssh's messages.
        with suppress(UsageError, ValueError):
            config = parsed(path and str(Path(path).expanduser()))
            # paramiko's public `lookup` would run the file's `Match exec` commands.
            for block in vars(config)["_config"]:
                for key, value in block["config"].items():
                    self._read_ssh_options(f"{key} {value}")

    def _read_ssh_options(self, text: str) -> None:
        for option in _SSH_OPTION.finditer(text):
            key, words = (option["key"] or "").lower(), re.split(r"""[\s,'"]+""", text[option.end() :].strip("'\""))
            if key == "user":
                self.users.append(words[0])
                continue
            if key == "proxycommand":
                # Its program, options and files are not hosts.
                words = [word for before, word in pairwise(words) if before not in ("-i", "-F", "-o")]
            elif key != "canonicaldomains":
                words = text[option.end() :].strip("'\" ").split(" ")[0].strip("'\"").split(",")
            for login in filter(None, map(_LOGIN.fullmatch, words)):
                if login[1]:
                    self.users.append(login[1])
                self.hosts.append(login[2])


def _options(command: str) -> Iterator[tuple[str, str]]:
    try:
        words = shlex.split(command)
    except ValueError:
        words = command.split()
    for word, following in pairwise([*words, ""]):
        option, equals, value = word.partition("=")
        yield option, value if equals else following
