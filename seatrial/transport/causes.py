"""Classifies a failed login from the client's output and exit code."""

from __future__ import annotations

import re

from seatrial.core.host_errors import HostError
from seatrial.core.regex import regex

#: Printed by sshd, PAM or the login shell, so the host was reached. A site's banner may mention the same things.
_ACCOUNT = (
    (
        r"Password change required but no TTY|(?m:^)You are required to change your password immediately",
        HostError.PASSWORD_EXPIRED,
    ),
    (r"(?m)^Your account has expired", HostError.ACCOUNT_EXPIRED),
    (r"Access denied by pam_slurm|Access denied: user \S+ .*has no active jobs", HostError.NEEDS_SLURM_JOB),
    (r"(?m)^\"?System is (booting up|going down)", HostError.LOGINS_DISABLED),
    (r"This account is currently not available", HostError.NO_LOGIN_SHELL),
    (
        r"(?i)\bsh: (?:command )?not found|Unknown command:? .?sh\b|\brbash: |: restricted\b"
        r'|"sh": executable file not found|execve\(\): sh: No such file',
        HostError.NO_SH,
    ),
)
_CONNECTION = (
    (r"IDENTIFICATION HAS CHANGED", HostError.CHANGED_HOST_KEY),
    (r"Host key verification failed", HostError.UNKNOWN_HOST_KEY),
    (
        r"Permission denied|Authentication failed|No authentication methods|Too many authentication failures",
        HostError.LOGIN_REFUSED,
    ),
    (r"Could not resolve|Name or service not known|failure in name resolution|nodename nor", HostError.UNRESOLVED),
    (r"srun: error: Unable to (allocate|create step)", HostError.NOT_ALLOCATED),
    (r"Connection refused", HostError.CONNECTION_REFUSED),
    (r"No route to host|Network is unreachable", HostError.NO_ROUTE),
    (r"timed out", HostError.TIMED_OUT),
    (r"open failed", HostError.BEHIND_JUMP_HOST),
)
# The client's messages when sshd's MaxStartups limit is hit, on the host or on a jump host.
_THROTTLED = regex(r"kex_exchange_identification|Exceeded MaxStartups|reading SSH protocol banner")
#: ssh exits with 255 for its own errors, sshpass with 5 and 6; any other code is the remote command's.
_CLIENT_CODES = (255, 5, 6)


def why_not_started(output: str, ssh_exit_code: int | None) -> HostError | None:
    """Return the cause, if it is recognised. `ssh_exit_code` is None for a client other than SSH."""
    if cause := _first_match(_ACCOUNT, output):
        return cause
    if ssh_exit_code is not None and ssh_exit_code not in _CLIENT_CODES:
        return HostError.FORCED_COMMAND
    return _first_match(_CONNECTION, output)


def is_throttled(output: str) -> bool:
    return bool(_THROTTLED.search(output))


def _first_match(causes: tuple[tuple[str, HostError], ...], output: str) -> HostError | None:
    return next((cause for pattern, cause in causes if re.search(pattern, output)), None)
