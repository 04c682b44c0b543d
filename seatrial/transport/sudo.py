"""Classifies sudo's errors, and holds its password: asked for once, and never reused after a host rejects it."""

from __future__ import annotations

import getpass
import re
import subprocess
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property

from msgspec import Struct


class Refusal(Struct, frozen=True):
    cause: str
    remedy: str


_AS_ROOT = "log in as root"
_ALLOW_SH = f"Add `USER ALL=(root) /bin/sh` as the user's last sudoers rule, or {_AS_ROOT}."
_PASSWORD = "Check the password and this user's sudo rights, or use --sudo-password-command."
NEEDS_PASSWORD = Refusal("sudo needs a password: none was given, or another host had rejected it", _PASSWORD)
WRONG_PASSWORD = Refusal("sudo rejected the password", _PASSWORD)
FAILED = Refusal("sudo could not start a root shell", f"Make `sudo sh -c id` work on the host, or {_AS_ROOT}.")
_NO_SHELL = Refusal("sudo does not allow this user to run `sh`, which the probes that need root run in", _ALLOW_SH)
_HANGS = Refusal(
    "sudo hangs", "Check that the host resolves its own name, and reaches its directory service (LDAP, SSSD)."
)
_BY_STATUS = {
    "absent": Refusal("sudo is not installed", f"Install sudo on the host, or {_AS_ROOT}."),
    "forbidden": _NO_SHELL,
    "124": _HANGS,
    "137": _HANGS,
}
#: The messages of sudo and of sudo-rs.
_BY_MESSAGE = {
    r"must have a tty": Refusal(
        "sudo needs a terminal (requiretty)", f"Add `Defaults:USER !requiretty` to sudoers, or {_AS_ROOT}."
    ),
    r"expired|required to change your password|account validation failure": Refusal(
        "sudo reports that this user's password or account has expired",
        "Set a new password with `passwd` on the host, or have the account renewed (`chage -l USER` shows which).",
    ),
    r"not allowed to execute|afraid I can't do that": _NO_SHELL,
    r"not in the sudoers|not allowed to run sudo|may not run sudo": Refusal("this user may not use sudo", _ALLOW_SH),
    r"\bsh: Permission denied": Refusal(
        "sudo prevents its shell from starting programs (NOEXEC)",
        f"Add `USER ALL=(root) EXEC: /bin/sh` as the user's last sudoers rule, or {_AS_ROOT}.",
    ),
    r"incorrect (password|authentication)|Authentication failed|Sorry, try again": WRONG_PASSWORD,
    r"(?i)password is required|authentication (is )?required": NEEDS_PASSWORD,
}


def classify_refusal(words: list[str]) -> Refusal:
    """Classify a frame from sudo.sh, which holds sudo's exit status and then its message."""
    status, message = "".join(words[:1]), " ".join(words[1:])
    by_message = (refusal for pattern, refusal in _BY_MESSAGE.items() if re.search(pattern, message))
    return _BY_STATUS.get(status) or next(by_message, FAILED)


class SudoPassword:
    def __init__(self, command: str | None = None) -> None:
        self._command = command
        self._first_use = threading.Lock()
        self._accepted: bool | None = None
        #: Clears the screen of progress bars while the user types.
        self.quiet_terminal: Callable[[], AbstractContextManager[object]] = nullcontext

    def acquire(self) -> tuple[str, bool]:
        """Return the password (or ""), and whether this is its first use. If so, others block until `report`.

        A wrong password sent to a whole fleet at once would lock a directory account.
        """
        self._first_use.acquire()
        is_first_use = False
        try:
            password = "" if self._accepted is False else self._password
            is_first_use = bool(password) and self._accepted is None
            return password, is_first_use
        finally:
            if not is_first_use:
                self._first_use.release()

    def report(self, accepted: bool | None) -> None:
        """Record the result of the first use. None means that the host did not give one."""
        self._accepted = accepted
        self._first_use.release()

    @cached_property
    def _password(self) -> str:
        with self.quiet_terminal():
            if self._command:
                done = subprocess.run(self._command, shell=True, stdout=subprocess.PIPE, text=True, check=False)
                return done.stdout.partition("\n")[0] if done.returncode == 0 else ""
            try:
                with open("/dev/tty", "w") as terminal:
                    return getpass.getpass("sudo password on the hosts: ", terminal)
            except (OSError, EOFError):
                return ""
