"""Starting a run: its folder and its manifest."""

from __future__ import annotations

import secrets
import shlex
import sys
from collections.abc import Callable
from datetime import datetime, timezone
from pathlib import Path

from seatrial.checks.expectations import Mode
from seatrial.core.errors import UsageError
from seatrial.core.hostnames import without_password, without_passwords
from seatrial.core.masking import mask_arguments
from seatrial.core.model import Target
from seatrial.core.ownership import is_same
from seatrial.core.structs import replace
from seatrial.inventory.profiles import built_in_profiles
from seatrial.reporting import layout
from seatrial.run.folder import Manifest, RunFolder
from seatrial.run.output_folder import OutputFolder
from seatrial.run.selection import Expression

RUNS = Path("seatrial-runs")
#: How to mask these options' values in the recorded command line.
_PRIVATE_OPTIONS: dict[str, Callable[[str], str]] = {
    "--sudo-password-command": lambda command: "...",
    "--hosts": without_passwords,
}


def new_manifest(targets: list[Target], markers: Expression | None = None) -> Manifest:
    """Describe a run that starts now, with no check selected yet."""
    asked_for = markers.asked_for if markers else set()
    now = datetime.now(timezone.utc)
    return Manifest(
        run_id=f"{now:%Y%m%d-%H%M%S}-{secrets.token_hex(2)}",
        started=now.isoformat(timespec="seconds"),
        command=command_line(),
        targets=[replace(target, address=without_password(target.address)) for target in targets],
        selection={},
        mode=Mode(acceptance="acceptance" in asked_for, nightly="nightly" in asked_for),
        profiles=built_in_profiles(),
    )


def command_line() -> str:
    """Return our command line, with anything that may hold a password masked."""
    program = Path(sys.argv[0])
    words = [program.parent.name if program.stem == "__main__" else program.name]
    for word in sys.argv[1:]:
        option, equals, value = word.partition("=")
        if equals and option in _PRIVATE_OPTIONS:
            words.append(f"{option}={_PRIVATE_OPTIONS[option](value)}")
        else:
            words.append(_PRIVATE_OPTIONS.get(words[-1], str)(word))
    return shlex.join(mask_arguments(words))


def new_folder(output: str | Path | None, run_id: str) -> OutputFolder:
    """Lock the run's folder until it is closed. An earlier run in it stays until the new one begins."""
    return OutputFolder(Path(output) if output else RUNS / run_id)


def baseline_folder(named: str | None, output: str | Path | None) -> RunFolder | None:
    """Return the run that the user named, or else the latest run in the default location."""
    if named:
        folder = RunFolder(Path(named))
        folder.manifest()
        if is_same(folder.path, output or None):
            raise UsageError(f"{named}: the baseline cannot be the folder that this run replaces")
        return folder
    earlier = [] if output else sorted(RUNS.glob(f"*/{layout.EVIDENCE}"))
    return RunFolder(earlier[-1].parent) if earlier else None
