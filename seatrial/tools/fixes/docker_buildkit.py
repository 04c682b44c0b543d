"""Starts a Docker daemon that a corrupt buildkit database keeps down."""

from __future__ import annotations

import re

from seatrial.core.structs import replace
from seatrial.parsers.docker import CLIENT
from seatrial.tools.fixes.host import Fix, Host
from seatrial.tools.fixes.steps import Action, Guard, Plan, Step, exists, move, prints

_STATE = "systemctl show -p ActiveState --value docker.service"
_IS_DOWN = prints(_STATE, "failed", "inactive")
_DOWN = Guard("Docker is not running", _IS_DOWN)
# A daemon that is slow to fail never reaches systemd's start limit, and is "activating" forever.
_NOT_UP = Guard("Docker is not running", prints(_STATE, "failed", "inactive", "activating", "deactivating"))
_STOP = "systemctl stop docker.socket docker.service"
# These files can contain a proxy's password, so only this one setting is read.
_DATA_ROOT = r"""unit=$(systemctl show -p ExecStart,Environment,EnvironmentFiles docker.service) || exit
options=$(printf '%s\n' "$unit" | sed -n 's/^EnvironmentFiles=\(.*\) (ignore_errors=.*/\1/p' |
    while read -r file; do grep -sv '^[[:space:]]*[#;]' "$file"; done; printf '%s\n' "$unit")
value_of() { printf '%s\n' "$options" | sed -nE "s/.*($1)[= ]+([^ ;\"']+).*/\2/p" | head -n 1; }
value_of '--data-root|--graph| -g'
settings=$(value_of --config-file)
grep -soE '"(data-root|graph)"[[:space:]]*:[[:space:]]*"[^"]*"' "${settings:-/etc/docker/daemon.json}"; :"""


def _cache_folder(host: Host) -> str:
    if named := host.get("docker_log").buildkit_folder:
        return str(named)
    root = re.search(r'/[^"\n]*', host.run(_DATA_ROOT))
    return (root[0].rstrip("/") if root else "/var/lib/docker") + "/buildkit"


def _plan(host: Host, change_id: str) -> Plan | None:
    if not host.findings:
        return None
    cache = _cache_folder(host)
    broken, rebuilt = f"{cache}.broken-{change_id}", f"{cache}.rebuilt-{change_id}"
    # Docker creates a new cache when it starts, so only the old cache's location shows whether this step is done.
    moving = move(cache, broken, _NOT_UP, done=exists(broken))
    set_aside = Step(
        replace(
            moving,
            says=f"Stop any restart loop, and move {cache} to {broken}",
            command=f"{{ {_IS_DOWN}; }} >/dev/null || {_STOP} && {moving.command}",
        ),
        (
            move(cache, rebuilt, _DOWN, done=f"! {exists(broken)} || ! {exists(cache)}"),
            move(broken, cache, _DOWN, done=f"! {exists(broken)} && {exists(cache)}"),
        ),
    )
    start = Action(
        "Reset systemd's failed state, and start Docker",
        "systemctl reset-failed docker.service docker.socket; systemctl start docker.service",
        prints(_STATE, "active"),
    )
    # The client would wait for a daemon that is starting, and in a restart loop never get an answer.
    settled = Guard("Docker has finished starting (or stop it yourself)", prints(_STATE, "active"))
    no_container = Guard("no container is running", prints(f"{CLIENT} ps -q", ""))
    stop = Action("Stop Docker", _STOP, _IS_DOWN, (settled, no_container))
    return Plan((set_aside, Step(start, (stop,))), note="Images, containers and volumes stay; the build cache is lost.")


FIX = Fix("docker-buildkit", "Move a corrupt buildkit cache aside, and start Docker.", ("docker.buildkit",), _plan)
