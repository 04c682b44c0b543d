"""The running system: its clock, services, processes, limits and pending updates."""

from __future__ import annotations

import re

from msgspec import Struct

from seatrial.core.errors import ParseError
from seatrial.core.regex import regex
from seatrial.parsers import sysfs

STUCK_SECONDS = 5
_RELEASE = "/proc/sys/kernel/osrelease"
CLOCK_COMMAND = "date +now=%s; timedatectl show -p NTP -p NTPSynchronized 2>/dev/null; :"
FAILED_UNITS_COMMAND = "systemctl list-units --state=failed --type=service --plain --no-legend --full"
_STATUS = "grep -sHE '^(Name|State|PPid|voluntary_ctxt_switches):' $waiting"
# Healthy processes pass through D all the time: only those that are seen in it are sampled twice.
STUCK_COMMAND = f"""waiting=$(grep -ls '^State:.D' /proc/[0-9]*/status)
[ -n "$waiting" ] && waiting=$(grep -LsE '^PPid:.2$' $waiting)
[ -z "$waiting" ] || {{ {_STATUS}; sleep {STUCK_SECONDS}; echo later; {_STATUS}; }}; {sysfs.command()}"""
LIMITS_COMMAND = sysfs.command("/proc/sys/fs/file-nr", "/proc/loadavg", "/proc/sys/kernel/pid_max")
UPDATES_COMMAND = f"""stat -c '/installed:%Z %n' /boot/vmlinuz-* 2>/dev/null; grep -sH ^btime /proc/stat
[ -e /sys/module/nvidia/version ] && echo "/nvidia:$(modinfo -F version nvidia 2>/dev/null)"
{sysfs.command("/run/reboot-required.pkgs", "/sys/module/nvidia/version", _RELEASE)}"""
_PROCESS_FIELD = regex(r"^/proc/(\d{1,10})/status:(\w+):\s*(.*)$", re.MULTILINE)
_UNIT = regex(r"^\W{0,3}(\S+\.service) +\S+ +failed ", re.MULTILINE)
_KERNEL = regex(r"^(\d{1,12}) /boot/vmlinuz-(\d\S*)$", re.MULTILINE)


class Clock(Struct, frozen=True):
    epoch_seconds: int
    #: None without systemd.
    is_synchronised: bool | None
    has_time_service: bool | None


class Limit(Struct, frozen=True):
    what: str
    used: int
    maximum: int
    setting: str


class Updates(Struct, frozen=True):
    #: The kernels installed since boot, other than the one that runs.
    new_kernels: tuple[str, ...]
    #: The packages that have asked for a reboot.
    packages: tuple[str, ...]
    loaded_driver: str | None
    installed_driver: str | None


def parse_clock(text: str) -> Clock:
    fields = sysfs.uevent(text)
    now = sysfs.integer(fields.get("now"))
    if now is None:
        raise ParseError("date gave no time")
    answers = {"yes": True, "no": False}
    return Clock(now, answers.get(fields.get("NTPSynchronized", "")), answers.get(fields.get("NTP", "")))


def parse_failed_units(text: str) -> list[str]:
    units = _UNIT.findall(text)
    if text.strip() and not units:
        raise ParseError("unexpected output from systemctl list-units")
    return units


def parse_stuck(text: str) -> dict[int, str]:
    """The name of each process, by its id, that was in D both times and did not run in between."""
    sysfs.parse(text)  # Raises on incomplete output, which must not read as "no stuck processes".
    first, _, second = (_processes(sample) for sample in text.partition("later\n"))
    return {
        pid: fields.get("Name", "?")
        for pid, fields in second.items()
        if fields.get("State", "").startswith("D") and first.get(pid) == fields
    }


def _processes(text: str) -> dict[int, dict[str, str]]:
    processes: dict[int, dict[str, str]] = {}
    for pid, name, value in _PROCESS_FIELD.findall(text):
        processes.setdefault(int(pid), {})[name] = value
    return processes


def parse_limits(text: str) -> list[Limit]:
    files = sysfs.parse(text)
    try:
        allocated, free, maximum = map(int, files["/proc/sys/fs/file-nr"].split())
        tasks = int(files["/proc/loadavg"].split()[3].partition("/")[2])
        return [
            Limit("file handles", allocated - free, maximum, "fs.file-max"),
            Limit("process ids", tasks, int(files["/proc/sys/kernel/pid_max"]), "kernel.pid_max"),
        ]
    except (LookupError, ValueError):
        raise ParseError("/proc shows no count of file handles or tasks") from None


def parse_updates(text: str) -> Updates:
    files = sysfs.parse(text)
    booted = sysfs.integer(files.get("/proc/stat", "").rpartition(" ")[2])
    return Updates(
        new_kernels=tuple(
            release
            for changed, release in _KERNEL.findall(files.get("/installed", ""))
            if booted and int(changed) > booted and _numbers(release) > _numbers(files.get(_RELEASE, release))
        ),
        packages=tuple(dict.fromkeys(files.get("/run/reboot-required.pkgs", "").split())),
        loaded_driver=files.get("/sys/module/nvidia/version") or None,
        installed_driver=files.get("/nvidia") or None,
    )


def _numbers(release: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d{1,9}", release)]
