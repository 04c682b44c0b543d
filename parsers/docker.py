"""The Docker engine, from `systemctl show` and `docker info`."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

from seatrial.core.errors import ParseError
from seatrial.parsers import sysfs

State = Literal["running", "starting", "stopped", "failed"]

SHOW_UNITS = (
    "show -p Id,LoadState,ActiveState,SubState,UnitFileState,Result,NRestarts,ActiveEnterTimestampMonotonic "
    "docker.service docker.socket"
)
SHOW_LOAD_STATE = "show -p LoadState docker.service"
# `-u docker.service` would add what containers print, where they use the journald log driver.
# A memory fault makes dockerd print every goroutine's stack, and the cause comes first.
READ_JOURNAL = (
    "-b -n 3000 -o cat --no-pager _SYSTEMD_UNIT=docker.service _TRANSPORT=stdout + _PID=1 UNIT=docker.service"
)
#: After this many automatic restarts, one more is a loop, not a recovery.
LOOP_RESTARTS = 3
#: The host's own engine, whatever DOCKER_HOST or the user's context says.
CLIENT = "docker -H unix:///var/run/docker.sock"
#: A shell condition: systemd does not manage Docker, so a client's call cannot start it by socket activation.
UNMANAGED = f"! [ -d /run/systemd/system ] || systemctl {SHOW_LOAD_STATE} 2>/dev/null | grep -q =not-found"
UNITS_COMMAND = f"""if {UNMANAGED}; then {CLIENT} ps -q >/dev/null 2>&1 && echo Responds=yes; fi
systemctl {SHOW_UNITS} && echo && sed 's/^/Uptime=/; s/[.].*//' /proc/uptime"""
INFO_FORMAT = (
    "version={{.ServerVersion}}{{println}}storage={{.Driver}}{{println}}root={{.DockerRootDir}}{{println}}"
    "running={{.ContainersRunning}}{{println}}runtimes={{range $name, $_ := .Runtimes}}{{$name}} {{end}}"
)


class Unit(Struct, frozen=True):
    loaded: bool
    active_state: str
    sub_state: str | None
    enabled: bool
    #: Its last process ended in failure. systemd clears this at each start.
    has_failed: bool = False
    #: Automatic restarts since it was last started by hand or at boot.
    restarts: int | None = None
    #: How long ago it last finished starting.
    active_seconds: int | None = None

    @property
    def state(self) -> State:
        state = unit_state(self.active_state, self.sub_state, self.has_failed)
        return "failed" if state == "starting" and (self.restarts or 0) >= LOOP_RESTARTS else state

    @property
    def quote(self) -> str:
        restarts = f", NRestarts={self.restarts}" if self.restarts else ""
        return f"docker.service: {self.active_state} ({self.sub_state}){restarts}"


class Engine(Struct, frozen=True):
    version: str
    storage_driver: str | None
    root: str | None
    runtimes: tuple[str, ...]
    running: int | None
    #: The running containers that carry sparkrun's label.
    sparkrun: int


def unit_state(active: str, sub: str | None, has_failed: bool) -> State:
    """From systemd's ActiveState and SubState."""
    if active in ("active", "reloading", "refreshing"):
        return "running"
    if has_failed or active == "failed" or (sub or "").startswith("auto-restart"):
        return "failed"
    return "starting" if active == "activating" else "stopped"


def responds_without_systemd(text: str) -> bool:
    return "Responds=yes" in text.splitlines()


def lacks_service_unit(text: str) -> bool:
    """Whether systemd knows no docker.service, as opposed to one that is masked or disabled."""
    blocks = map(sysfs.uevent, text.split("\n\n"))
    return any(block.get("Id") == "docker.service" and block.get("LoadState") == "not-found" for block in blocks)


def parse_units(text: str) -> dict[str, Unit]:
    blocks = [sysfs.uevent(block) for block in text.split("\n\n")]
    uptime = sysfs.integer(blocks[-1].get("Uptime"))

    def seconds_since(microseconds: int | None) -> int | None:
        return max(uptime - microseconds // 10**6, 0) if uptime is not None and microseconds else None

    units = {
        block["Id"]: Unit(
            loaded=block.get("LoadState") == "loaded",
            active_state=block["ActiveState"],
            sub_state=block.get("SubState"),
            enabled=block.get("UnitFileState", "").startswith("enabled"),
            has_failed=block.get("Result", "success") != "success",
            restarts=sysfs.integer(block.get("NRestarts")),
            active_seconds=seconds_since(sysfs.integer(block.get("ActiveEnterTimestampMonotonic"))),
        )
        for block in blocks
        if "Id" in block and block.get("ActiveState")
    }
    if "docker.service" not in units:
        raise ParseError("systemctl printed no state for docker.service")
    return units


def parse_engine(text: str) -> Engine:
    """The id of each of sparkrun's containers, and `docker info` in our format, in either order."""
    fields = sysfs.uevent(text)
    if not fields.get("version") or "runtimes" not in fields:
        raise ParseError("docker info shows no server")
    return Engine(
        version=fields["version"],
        storage_driver=fields.get("storage") or None,
        root=fields.get("root") or None,
        runtimes=tuple(fields["runtimes"].split()),
        running=sysfs.integer(fields.get("running")),
        sparkrun=sum(1 for line in text.splitlines() if line.isalnum()),
    )
