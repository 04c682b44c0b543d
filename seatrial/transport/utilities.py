"""Finds the standard utilities that a command needs. In a pipeline a missing one gives empty output and exit code 0."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache

from seatrial.core.model import Evidence
from seatrial.core.regex import regex
from seatrial.core.structs import replace

_PACKAGES = {
    "coreutils": "base64 basename cat chmod chown comm cp cut date dd df dirname du env expr head id install ln ls "
    "md5sum mkdir mkfifo mktemp mv nice nohup nproc od paste readlink realpath rm rmdir seq sha256sum sleep sort stat "
    "stdbuf sync tac tail tee timeout touch tr uname uniq wc whoami",
    "diffutils": "cmp diff",
    "findutils": "find xargs",
    "gawk": "awk",
    "grep": "grep egrep fgrep",
    "gzip": "gzip zcat",
    "procps": "pgrep pkill ps",
    "sed": "sed",
    "tar": "tar",
    "util-linux": "flock setsid",
}
_PACKAGE_OF = {name: package for package, names in _PACKAGES.items() for name in names.split()}
_NAME = f"({'|'.join(_PACKAGE_OF)})"
_BEFORE_A_COMMAND = (
    r"(?:^|[;&|`]|(?<!\w)\(|\{ |\bsh -c ['\"]"
    r"|(?<![\w-])(?:if|elif|then|else|while|until|do|!|exec|nohup|setsid) "
    r"|\b(?:xargs|timeout|nice|env|stdbuf)(?: -\S+| [A-Z]+| [\d$\"]\S*)* )"
)
_USED = regex(rf"{_BEFORE_A_COMMAND}[ \t]*(?:\w+=\S* )*(?={_NAME}(?:[ \t]+[^=\s]|[ \t]*(?:[;|)`]|$)))", re.M)
_OPTIONAL = regex(rf"\b(?:command -v|which|type) {_NAME}\b")
_NOT_FOUND = regex(r"(?:\bsh|: (?:line )?\d+): (?:exec: |eval: )?([\w./+-]{1,200}): (?:command )?not found$", re.M)


@lru_cache(maxsize=512)
def used_by(command: str) -> tuple[str, ...]:
    """Return the utilities in command position, except those whose presence the command tests itself."""
    return tuple(sorted(set(_USED.findall(command)) - set(_OPTIONAL.findall(command))))


def not_found_in(stderr: str) -> list[str]:
    """Return the utilities that the shell could not find. `used_by` misses any that are called indirectly."""
    return sorted(_PACKAGE_OF.keys() & _NOT_FOUND.findall(stderr))


def mark_missing(evidence: Evidence, missing: Sequence[str]) -> Evidence:
    """Mark the evidence as not run, because these programs are not installed."""
    cause = f"{' and '.join(missing)} {'are' if len(missing) > 1 else 'is'} not installed"
    packages = dict.fromkeys(_PACKAGE_OF.get(name, name) for name in missing)
    remedy = f"Install {' and '.join(packages)} on the host."
    return replace(evidence, not_run="utility", cut_off=f"could not run: {cause}", cause=cause, remedy=remedy)


def unless_silently_failed(evidence: Evidence) -> Evidence:
    """Mark empty output with exit code 0 as not run, if the shell could not find any one of its programs."""
    silent = evidence.returncode == 0 and not evidence.stdout.strip()
    missing = sorted(set(_NOT_FOUND.findall(evidence.stderr))) if silent else []
    return mark_missing(evidence, missing) if missing else evidence
