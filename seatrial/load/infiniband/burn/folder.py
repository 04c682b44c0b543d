"""A burn's folder: the plan, and for each stage the hosts' logs and the fabric's readings."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

from seatrial.core.errors import ParseError, UsageError
from seatrial.core.files import read_text, write_private
from seatrial.core.ownership import check_output, containing
from seatrial.core.regex import regex

T = TypeVar("T")
Role = Literal["servers", "clients"]
PLAN, COVERAGE = "plan.json", "coverage.json"
PLAN_FILE = containing("a burn's plan", r'\A\{\s*"version": ?\d+,\s*"stages":')
COVERAGE_FILE = containing("a burn's coverage", r'\A\{"version":\d+,[^\[]*"not_carried":')
SCRIPT_FILE = containing("a burn's script", r"\A#!/bin/sh\n#.* Written by `seatrial fabric burn`")
_STAGE = regex(r"stage\d+")
_STAGE_FILE = regex(r".+\.(?:servers|clients)\.log|\w+-(?:before|after)\.txt")


def check_folder(folder: Path, *, resuming: bool) -> None:
    """Refuse a folder in which a burn would replace what it did not write."""
    if not resuming and os.path.lexists(folder / PLAN):
        raise UsageError(f"{folder} holds a burn already: choose another folder, or continue with --resume")
    for entry in sorted(folder.iterdir()) if folder.is_dir() else ():
        if (entry.name == COVERAGE or _STAGE.fullmatch(entry.name)) and (entry.is_symlink() or not resuming):
            raise UsageError(f"{entry}: a burn would replace it, and did not write it; move it, or use another folder")


def check_plan_outputs(plan_file: Path | None, script: Path | None) -> None:
    if plan_file and script and plan_file.resolve() == script.resolve():
        raise UsageError(f"{script}: --plan and --script name one file")
    if script:
        check_output(script, SCRIPT_FILE)
    if plan_file:
        check_output(plan_file, PLAN_FILE)
        if plan_file.name == PLAN and StageFolder(plan_file.parent, 1).path.exists():
            raise UsageError(f"{plan_file}: belongs to the burn in that folder; choose another name")


@dataclass(frozen=True)
class StageFolder:
    burn: Path
    number: int

    @property
    def path(self) -> Path:
        return self.burn / f"stage{self.number}"

    @property
    def has_run(self) -> bool:
        return (self.path / "links-after.txt").exists()

    def clear(self) -> None:
        for file in self.path.glob("*"):
            if _STAGE_FILE.fullmatch(file.name):
                file.unlink()

    def write(self, name: str, text: str) -> None:
        write_private(self.path / name, text)

    def text(self, name: str) -> str:
        return read_text(self.path / name) if (self.path / name).exists() else ""

    def parsed(self, name: str, parse: Callable[[str], T]) -> T | None:
        try:
            return parse(self.text(name))
        except ParseError:
            return None


def log_name(host: str | None, role: Role) -> str:
    return f"{host}.{role}.log"
