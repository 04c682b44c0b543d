"""CPUs and NUMA nodes, from sysfs."""

from __future__ import annotations

from msgspec import Struct

from seatrial.core.errors import ParseError
from seatrial.core.regex import regex
from seatrial.parsers import sysfs

_CPU, _NODE = "/sys/devices/system/cpu", "/sys/devices/system/node"
_THROTTLED = "thermal_throttle/package_throttle_total_time_ms"
# /proc/cpuinfo names no model on arm64.
_MODEL = "grep -sm1 '^model name' /proc/cpuinfo || lscpu 2>/dev/null | grep 'Model name' | tr '\\n' '|'"
COMMAND = f'echo "/model:$({_MODEL})"; ' + sysfs.command(
    *sysfs.under(_CPU, ["online", "present", "smt/control", "cpufreq/policy*/scaling_governor"]),
    *sysfs.under(_CPU, ["cpufreq/policy0/scaling_driver", "cpu*/topology/thread_siblings_list", f"cpu*/{_THROTTLED}"]),
    *sysfs.under(_NODE, ["has_cpu", "has_memory"]),
    "/proc/sys/kernel/numa_balancing",
)
_RANGE = regex(r"(\d{1,5})(?:-(\d{1,5}))?")


class Cpus(Struct, frozen=True):
    model: str | None
    online: frozenset[int]
    present: frozenset[int]
    cores: int | None
    #: SMT is disabled at run time, which leaves the sibling threads present but offline.
    smt_is_off: bool
    governors: frozenset[str]
    scaling_driver: str | None
    #: The longest that any package has been thermally throttled since boot. Only Intel CPUs count it.
    throttled_ms: int | None
    nodes_with_cpus: frozenset[int]
    nodes_with_memory: frozenset[int]
    numa_balancing: bool | None


def _members(text: str) -> frozenset[int]:
    """Expand a list such as `0-3,8`."""
    return frozenset(n for first, last in _RANGE.findall(text) for n in range(int(first), int(last or first) + 1))


def parse(text: str) -> Cpus:
    files = sysfs.parse(text)

    def all_of(name: str) -> set[str]:
        return {content for path, content in files.items() if path.endswith(name)}

    online = _members(files.get(f"{_CPU}/online", ""))
    if not online:
        raise ParseError(f"{_CPU} lists no CPU")
    models = (line.partition(":")[2].strip() for line in files.get("/model", "").split("|"))
    balancing = sysfs.integer(files.get("/proc/sys/kernel/numa_balancing"))
    return Cpus(
        model=" + ".join(filter(None, models)) or None,
        online=online,
        present=_members(files.get(f"{_CPU}/present", "")) or online,
        cores=len(all_of("thread_siblings_list")) or None,
        smt_is_off=files.get(f"{_CPU}/smt/control") in ("off", "forceoff"),
        governors=frozenset(all_of("scaling_governor")),
        scaling_driver=files.get(f"{_CPU}/cpufreq/policy0/scaling_driver"),
        throttled_ms=max((sysfs.integer(time) or 0 for time in all_of(_THROTTLED)), default=None),
        nodes_with_cpus=_members(files.get(f"{_NODE}/has_cpu", "")),
        nodes_with_memory=_members(files.get(f"{_NODE}/has_memory", "")),
        numa_balancing=None if balancing is None else bool(balancing),
    )
