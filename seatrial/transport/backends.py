"""Chooses a testinfra backend for a host, and opens a `Channel` through it."""

from __future__ import annotations

import os
import shlex
import shutil
from typing import Any

import testinfra.backend
from msgspec import Struct
from testinfra.backend import base, ssh

from seatrial.core.errors import UsageError, did_you_mean
from seatrial.core.structs import as_dict
from seatrial.transport.channel import REMOTE_SHELL, Channel, ProcessChannel
from seatrial.transport.srun import SrunBackend

CONNECT_SECONDS = 15


class SshOptions(Struct, frozen=True):
    connection: str | None = None
    ssh_config: str | None = None
    ssh_identity_file: str | None = None
    ssh_extra_args: str | None = None
    ansible_inventory: str | None = None


class OpenSshBackend(ssh.SshBackend):
    """OpenSSH that never prompts, never reads a host name as an option, and connects stdin."""

    def client_command(self) -> list[str]:
        # ssh keeps the first value that it is given, so the user's arguments go first.
        command = ["ssh", *shlex.split(self.ssh_extra_args or "")]
        for flag, value in (
            ("-F", self.ssh_config),
            ("-l", self.host.user),
            ("-p", self.host.port),
            ("-i", self.ssh_identity_file),
        ):
            if value:
                command += [flag, value]
        for option in (
            f"BatchMode={'no' if self.host.password else 'yes'}",
            f"ConnectTimeout={self.timeout}",
            "RemoteCommand=none",
            "ClearAllForwardings=yes",
        ):
            command += ["-o", option]
        return [*(["sshpass", "-e"] if self.host.password else []), *command, "-T", "--", self.host.name]

    def open(self) -> Channel:
        environment = {**os.environ, "SSHPASS": self.host.password} if self.host.password else None
        return ProcessChannel([*self.client_command(), REMOTE_SHELL], environment)

    def _build_ssh_command(self, command: str) -> tuple[list[str], list[str]]:
        if self.host.password:
            return super()._build_ssh_command(command)
        arguments = [*self.client_command(), command]
        return ["%s"] * len(arguments), arguments


def backend_for(address: str, options: SshOptions) -> base.BaseBackend:
    """Return the backend that the address or the options name. The default is OpenSSH if installed, else paramiko."""
    host, keywords = testinfra.backend.parse_hostspec(address)
    keywords = {name: value for name, value in as_dict(options).items() if value} | keywords
    timeout = keywords.setdefault("timeout", CONNECT_SECONDS)
    if not str(timeout).isdecimal():
        raise UsageError(f"timeout={timeout} in a host's URL: it must be a whole number of seconds")
    try:
        shlex.split(keywords.get("ssh_extra_args", ""))
    except ValueError as error:
        raise UsageError(f"--ssh-extra-args: {error}") from None
    connection = keywords.setdefault("connection", "ssh" if shutil.which("ssh") else "paramiko")
    if connection == SrunBackend.NAME:
        return SrunBackend(host)
    if connection not in testinfra.backend.BACKENDS:
        known = sorted([*testinfra.backend.BACKENDS, SrunBackend.NAME])
        hint = did_you_mean(connection, known) or f"; the connections are {', '.join(known)}"
        raise UsageError(f"there is no connection '{connection}'{hint}")
    if connection in ("ssh", "safe-ssh"):
        return OpenSshBackend(host, **keywords)
    if connection == "paramiko":
        from seatrial.transport.paramiko_ssh import ParamikoBackend

        return ParamikoBackend(host, **keywords)
    try:
        return testinfra.backend.get_backend(host, **keywords)
    except RuntimeError as error:
        raise UsageError(f"{connection}: {error}") from None


def open_channel(backend: Any) -> Channel | None:
    """Start a shell on the host. Return None if the backend cannot stream input and output."""
    if hasattr(backend, "open"):
        channel: Channel = backend.open()
        return channel
    if backend.NAME == "local":
        command = []
    elif backend.NAME in ("docker", "podman"):
        user = ["-u", backend.user] if backend.user else []
        command = [backend.NAME, "exec", "-i", *user, "--", backend.name]
    elif backend.NAME == "kubectl":
        flags = {"--kubeconfig": backend.kubeconfig, "--context": backend.context, "-n": backend.namespace}
        flags["-c"] = backend.container
        given = [word for flag, value in flags.items() if value for word in (flag, value)]
        command = ["kubectl", "exec", "-i", *given, backend.name, "--"]
    else:
        return None
    return ProcessChannel([*command, *REMOTE_SHELL.split()])
