"""Runs a program on the controller, such as a scheduler's client."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Mapping

from seatrial.core.errors import UsageError
from seatrial.core.regex import regex

_SECONDS = 60
#: kubectl logs each retry before it prints the error.
_KUBECTL_LOG = regex(r"^[IWE]\d{4} [\d:.]+ .*\n", re.MULTILINE)


def output_of(*command: str, env: Mapping[str, str] | None = None) -> str:
    """Return the program's stdout. Raise `UsageError`, with its stderr, if it fails."""
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=_SECONDS,
            check=False,
            env={**os.environ, **(env or {})},
        )
    except FileNotFoundError:
        raise UsageError(f"{command[0]} is not installed on this machine") from None
    except OSError as error:
        raise UsageError(f"cannot start {command[0]}: {error.strerror}") from None
    except subprocess.TimeoutExpired:
        raise UsageError(f"{command[0]} timed out after {_SECONDS} s") from None
    if done.returncode:
        message = _KUBECTL_LOG.sub("", done.stderr).strip() or done.stderr.strip() or f"exit code {done.returncode}"
        raise UsageError(f"{command[0]} failed: {message}")
    return done.stdout
