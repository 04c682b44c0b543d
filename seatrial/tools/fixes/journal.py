"""The journal of a change, kept on each host, and the shell commands that run and record its actions.

FOLDER/ID/journal.json is written before anything changes. FOLDER/ID/progress then gains a line at a time:
`begin N` before step N, `restored N` once its temporary changes are reversed, `done N` after it, `closed`; and for an
undo `begin undo N.M`, `done undo N.M`, `undone`.
"""

from __future__ import annotations

import json
import secrets
import time
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from shlex import quote

from pydantic import TypeAdapter

from seatrial.core.regex import regex
from seatrial.parsers import sysfs
from seatrial.tools.fixes.steps import Action, Plan, Undetermined

FOLDER = "/var/lib/seatrial/fixes"
VERSION = 1
ID = regex(r"([a-z][a-z-]*)-\d{8}-\d{6}-[0-9a-f]{4}")
EXIT_REFUSED = 75
#: The limit of each command of an action, and of the whole action.
COMMAND_SECONDS, ACTION_SECONDS = 300, 1800
_PLAN = TypeAdapter(Plan)
_LOCK = f"{FOLDER}/lock"
_LIMITED = f"""limited() {{
    timeout -k 5 {COMMAND_SECONDS} sh -c "$1" 8>&-
    case $? in 0) ;; 124 | 137) echo 'timed out after {COMMAND_SECONDS} s'; false ;; *) false ;; esac
}}"""


@dataclass(frozen=True)
class Entry:
    """One host's journal of one change."""

    id: str
    plan: Plan
    #: The hostnames of all hosts that must change together, including this one; empty if hosts are independent.
    partners: tuple[str, ...] = ()
    progress: frozenset[str] = frozenset()

    @property
    def is_unfinished(self) -> bool:
        begun = any(line.startswith("begin ") for line in self.progress)
        return begun and "undone" not in self.progress and ("closed" not in self.progress or self.is_being_undone)

    @property
    def is_being_undone(self) -> bool:
        return any(line.startswith(("begin undo", "undone")) for line in self.progress)

    def undo_actions(self) -> list[tuple[str, Action]]:
        """Return the undo actions of each started step, last first. A step that was skipped is not undone."""
        return [
            (f"undo {number}.{part}", action)
            for number, step in reversed(list(enumerate(self.plan.steps, 1)))
            if f"begin {number}" in self.progress
            for part, action in enumerate([*self.not_restored(number), *(step.undo or ())], 1)
        ]

    def not_restored(self, number: int) -> list[Action]:
        """Return the actions that reverse a step's temporary changes, unless the host has run them."""
        is_open = f"begin {number}" in self.progress and f"restored {number}" not in self.progress
        return self.plan.steps[number - 1].do.restores if is_open else []


def new_id(fix: str) -> str:
    return f"{fix}-{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{secrets.token_hex(2)}"


def folder_of(change_id: str) -> str:
    return f"{FOLDER}/{change_id}"


def listing_command(fix: str) -> str:
    return sysfs.command(*sysfs.under(f"{FOLDER}/{fix}-[0-9]*", ["journal.json", "progress"]))


def parse_listing(text: str) -> dict[str, Entry]:
    return {
        change_id: _entry(change_id, files["journal.json"], files.get("progress", ""))
        for change_id, files in sorted(sysfs.by_folder(sysfs.parse(text), FOLDER).items())
        if "journal.json" in files and ID.fullmatch(change_id)
    }


def _entry(change_id: str, text: str, progress: str) -> Entry:
    path = f"{folder_of(change_id)}/journal.json"
    try:
        saved = json.loads(text)
        if saved["version"] != VERSION:
            raise Undetermined(f"{path} has format version {saved['version']}, and this seatrial reads {VERSION}")
        return Entry(change_id, _PLAN.validate_python(saved), tuple(saved["partners"]), parse_progress(progress))
    except (ValueError, KeyError, TypeError):
        raise Undetermined(f"{path} is damaged; move its folder aside to continue without it") from None


def parse_progress(text: str) -> frozenset[str]:
    lines: set[str] = set()
    # A power cut can leave NUL bytes where a line was being added.
    for line in text.replace("\0", "").splitlines():
        if line.startswith("begin "):  # A retry makes the temporary changes again.
            lines.discard(line.replace("begin", "restored"))
        lines.add(line)
    return frozenset(lines)


def progress_command(change_id: str) -> str:
    """Return shell that waits for any running action, then prints the progress."""
    return f"flock -w {ACTION_SECONDS} {_LOCK} cat {folder_of(change_id)}/progress"


def write_command(entry: Entry) -> str:
    folder = folder_of(entry.id)
    text = json.dumps({"version": VERSION, "id": entry.id, "partners": entry.partners, **asdict(entry.plan)})
    return (
        f"mkdir -p {FOLDER} && umask 077 && mkdir {folder} && cd {folder} && "
        f"printf '%s\\n' {quote(text)} >draft && : >progress && sync draft && mv draft journal.json && sync . .."
    )


def mark_command(change_id: str, line: str) -> str:
    progress = f"{folder_of(change_id)}/progress"
    return f"echo {quote(line)} >>{progress} && sync {progress}"


def guards_command(actions: Iterable[Action]) -> str:
    """Return read-only shell that refuses if a guard of any pending action fails."""
    tests = (f"if ! {_is_done(action)}; then\n{_guards(action)}\nfi" for action in actions if action.guards)
    return "\n".join([_LIMITED, *tests, "true"])


def action_command(change_id: str, label: str, action: Action) -> str:
    """Return shell that checks the guards, journals the action and runs it, all under one lock."""
    recorded = f"grep -qxF {quote(f'done {label}')} {folder_of(change_id)}/progress"
    return _detached(f"""{_LIMITED}
exec 8>>{_LOCK}
flock -w 30 8 || {{ echo 'no other fix is running on the host'; exit {EXIT_REFUSED}; }}
if ! {_is_done(action) if action.done else recorded}; then
{_guards(action)}
{mark_command(change_id, f"begin {label}")} || exit 1
{_with_temporary_changes(change_id, label, action) if action.temporary else f"{_run_action(action)} || exit 1"}
fi
{mark_command(change_id, f"done {label}")}""")


def _detached(script: str) -> str:
    """Wrap the script in its own session with no pipe to us, so that it finishes even if the connection is lost."""
    end = f"END_{secrets.token_hex(8)}"
    return f"""output=$(mktemp -p /dev/shm) && exec 6>"$output" 7<"$output" && rm "$output" || exit 1
setsid sh -s >&6 2>&1 6>&- 7<&- <<'{end}'
{{
trap : HUP INT TERM
{script}
exit
}} </dev/null
{end}
code=$?
cat <&7
exit $code"""


def _with_temporary_changes(change_id: str, label: str, action: Action) -> str:
    """Wrap the action in its temporary changes. These print nothing on success, so the output ends with the error."""

    def quietly(each: Action) -> str:
        report = f'{{ echo {quote(each.says)}: "$error"; false; }}'
        return f"{{ {_is_done(each)} || error=$({_run_action(each)}) || {report}; }}"

    before = "".join(f"{quietly(step.do)} &&\n" for step in action.temporary)
    after = "".join(f"{quietly(restore)} || restored=\n" for restore in action.restores)
    return f"""succeeded= restored=yes
{before}{_run_action(action)} && succeeded=yes
{after}[ -n "$restored" ] && {mark_command(change_id, f"restored {label}")} && [ -n "$succeeded" ] || exit 1"""


def _run_action(action: Action) -> str:
    took_effect = f" && {{ {_is_done(action)} || {{ echo 'it did not take effect'; false; }}; }}" if action.done else ""
    return f"{{ limited {quote(action.command)} 2>&1{took_effect}; }}"


def _is_done(action: Action) -> str:
    return f"limited {quote(action.done)} >/dev/null 2>&1" if action.done else "false"


def _guards(action: Action) -> str:
    return "\n".join(
        f"seen=$(limited {quote(guard.test)} 2>&1) || "
        f'{{ printf "%s\\n" {quote(guard.condition)} "$seen"; exit {EXIT_REFUSED}; }}'
        for guard in action.guards
    )
