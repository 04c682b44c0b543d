"""Builds one POSIX sh script from many probes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from shlex import quote

from msgspec import Struct

from seatrial.core.probe import Probe
from seatrial.transport import lanes, utilities

#: sudo can wait long for DNS or a directory service, and still succeed.
SUDO_SECONDS = 40


class Script(Struct, frozen=True):
    text: str
    mark: str
    probes: Sequence[Probe]
    lanes: Sequence[Sequence[Probe]] = ()


def tagged(command: str, tag: str) -> str:
    """Return the command with the tag in the environment of every process that it starts."""
    # The quotes keep this text, which sudo puts in our own shell's environment, from matching the search for the tag.
    return f'export SEATRIAL_LOAD="{tag}"; {command}'


def build(
    probes: Sequence[Probe], mark: str, *, sudo: bool = False, lease_seconds: int | None = None, tag: str = ""
) -> Script:
    """Build a script that runs the probes in order, with each slow tool in a lane of its own.

    When a probe ends, its process group is stopped, and so is every process that was `tagged` with `tag`.
    The braces make sh read the script to its end before it runs any of it, which leaves stdin free for heartbeats.
    """
    user, root = lanes.schedule(probes)
    as_user, as_root = _calls(user, tag), _calls(root, tag)
    library = f"st_mark={mark} st_lease={lease_seconds or ''} st_tag={tag}\n{_library('probes.sh')}"
    finish = "st_close; st_frame done"
    if user.lanes or root.lanes:
        library, finish = f"{library}\n{_library('lanes.sh')}", f"st_join; {finish}"
    # Root's shell has the last word, unless the user's lanes have yet to report.
    root_ends, after_root = ("st_join; st_close; st_say resume", "st_as_root=") if user.lanes else (finish, "exit")
    try_sudo = f"st_sudo_seconds={SUDO_SECONDS}\n{_library('sudo.sh')}\nst_try_sudo" if sudo and as_root else ""
    text = f"""{{
st_library={quote(library)}
st_as_root={quote(as_root)}
st_granted= st_hung=
eval "$st_library"
[ -r /proc/uptime ] || {{ st_say unfit system; exit; }}
[ -n "$st_limiter" ] || {{ st_say unfit timeout; exit; }}
{try_sudo}
st_say ready
st_open
{as_user}
if [ -n "$st_granted" ]; then
st_close
st_sudo sh -c "$st_library
st_hung=\\$1; st_open; $st_as_root {root_ends}" sh "$st_hung"
st_code=$?
case $st_code in 1 | 126 | 127) st_say refused $st_code ;; 0) {after_root} ;; *) st_abort ;; esac
st_open
fi
eval "$st_as_root"
{finish}
exit
}}
"""
    return Script(text, mark, probes, [*user.lanes, *root.lanes])


def build_parallel(probes: Sequence[Probe], mark: str) -> Script:
    """Build a script for callers that keep only stdout. Tools run in parallel, and each tool's probes in order."""
    by_tool: dict[str | None, str] = defaultdict(str)
    for probe in probes:
        by_tool[probe.lane or probe.tool] += _call(probe)
    started = "".join(
        f'(st_open\n{calls}) >"$d/{n}.stdout" 2>"$d/{n}.stderr" &\nlanes="$lanes $!"\n'
        for n, calls in enumerate(by_tool.values())
    )
    text = f"""st_mark={mark} st_lease= st_tag= st_hung= lanes=
{_library("probes.sh")}
section() {{ printf '\\n@@%s-%s\\n' "$st_mark" $1; }}
st_lacks mktemp cat rm
[ -n "$st_limiter" ] || st_missing="$st_missing timeout"
if [ -n "$st_missing" ]; then
section stdout
for name in {" ".join(probe.name for probe in probes)}; do st_say lacks $name $st_missing; done
exit
fi
d=$(mktemp -d -p /dev/shm 2>/dev/null || mktemp -d) || exit
trap 'kill $lanes 2>/dev/null; wait; rm -r "$d"; exit 3' TERM HUP INT PIPE
{started}wait
lanes=
for stream in stdout stderr; do section $stream; cat "$d"/*.$stream; done
rm -r "$d"
"""
    return Script(text, mark, probes)


def _calls(schedule: lanes.Schedule, tag: str) -> str:
    lines = [_call(probe, tag) for probe in schedule.first]
    for lane in schedule.lanes:
        calls = "".join(_call(probe, tag, "st_buffered") for probe in lane)
        lines.append(f"st_lane {lane[0].name} {quote(lane[0].tool or '')} {quote(calls)}\n")
    return "".join([*lines, *(_call(probe, tag) for probe in schedule.foreground)])


def _call(probe: Probe, tag: str = "", function: str = "st_probe") -> str:
    user, command = "root" if probe.root is True else "any", str(probe.command)
    needed = " ".join(dict.fromkeys((*utilities.used_by(command), *(["grep"] if tag else []))))
    return f"{function} {probe.name} {probe.timeout:g} {quote(probe.tool or '')} {user} '{needed}' {quote(command)}\n"


@cache
def _library(name: str) -> str:
    lines = (line.strip() for line in Path(__file__).with_name(name).read_text().splitlines())
    return "\n".join(line for line in lines if line and not line.startswith("#"))
