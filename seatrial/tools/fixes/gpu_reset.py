"""Plans GPU resets. The driver refuses while a process has the GPU open, and resets some GPUs only together."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from shlex import quote

from seatrial.core.gpu import Gpu
from seatrial.core.regex import regex
from seatrial.fixtures.host.idle import LIST_GPU_JOBS
from seatrial.tools.fixes import xids
from seatrial.tools.fixes.host import Host
from seatrial.tools.fixes.steps import Action, Guard, Step, prints, unit_shows

NOTE = "A reset clears the GPU's error counts, so keep a run's folder first."
FABRIC_MANAGER = "nvidia-fabricmanager.service"
#: Inside a job's control group, nvidia-smi does not show other jobs' GPUs.
IDLE = Guard(
    "no job is using a GPU",
    f"""for node in /dev/nvidia[0-9]*; do
    [ ! -e "$node" ] || [ -r "$node" ] || {{ echo "$node is hidden from this login"; exit 1; }}
done
{prints(LIST_GPU_JOBS, "")}""",
)

#: Services that keep the GPUs open. Each comes before those that it needs, which is the order to stop them in.
_MONITORS = ("dcgm-exporter", "nvidia-dcgm-exporter", "nvsm", "nvidia-dcgm", "dcgm", "nvidia-imex")
_PERSISTENCED = "nvidia-persistenced"
_DRM = "/sys/module/nvidia_drm"
#: nvidia_drm holds the GPUs only while it sets display modes.
_LIST_CLIENTS = f"""for unit in {" ".join(_MONITORS)} {_PERSISTENCED}; do
    [ "$(systemctl show -p ActiveState --value $unit.service 2>/dev/null)" != active ] || echo $unit
done
[ ! -e {_DRM}/initstate ] || [ "$(cat {_DRM}/parameters/modeset)" = N ] || echo nvidia_drm"""
#: From nvidia-smi's manual: linked GPUs before Ampere are reset in one command, and so is Ampere with NVSwitch
#: while Fabric Manager is down.
_LINKED_BEFORE_AMPERE = regex(r"\b[PV]100-SXM")
_AMPERE_SXM = regex(r"\bA[18]00-SXM")


def reset_some(host: Host, addresses: Sequence[str]) -> Step:
    """Reset these GPUs, and any that must be reset with them."""
    gpus: list[Gpu] = host.view.optional("gpus") or []
    names = " ".join(gpu.name or "" for gpu in gpus)
    services = host.view.optional("nvlink_services")
    manager_runs = bool(services and services.fabric_manager.is_running)
    manager_is_down = bool(services and services.fabric_manager.state and not manager_runs)
    if _LINKED_BEFORE_AMPERE.search(names) or (_AMPERE_SXM.search(names) and manager_is_down):
        return reset_all(host, stop_manager=manager_runs)
    by_address = {gpu.pci_address: gpu for gpu in gpus}
    targets = [by_address.get(address, Gpu(pci_address=address)) for address in addresses]
    command = f"nvidia-smi -i {quote(','.join(addresses))} --gpu-reset"
    return _reset(host, f"Reset GPU {', '.join(addresses)}", command, targets)


def reset_all(host: Host, *, stop_manager: bool = False) -> Step:
    description = "Reset all the GPUs together, since NVLink connects them"
    return _reset(host, description, "nvidia-smi --gpu-reset", host.get("gpus"), stop_manager)


def _reset(host: Host, description: str, command: str, targets: Sequence[Gpu], stop_manager: bool = False) -> Step:
    if record := xids.after_reset(host, {gpu.pci_address for gpu in targets}):
        description, command = f"{description}, and record which Xids that clears", f"{command} &&\n{record}"
    clients = host.run(_LIST_CLIENTS).split()
    monitors = [unit for unit in _MONITORS if unit in clients]
    temporary = [_stop(f"{unit}.service") for unit in monitors]
    if stop_manager:
        temporary.append(_stop(FABRIC_MANAGER))
    temporary += _disable_persistence(host, targets, _PERSISTENCED in clients)
    guards = [IDLE, _no_other_client(targets, monitors)]
    if "nvidia_drm" in clients:
        # `modprobe -r` would go on to unload the driver itself.
        unload = Action("Unload nvidia_drm", "rmmod nvidia_drm", f"[ ! -e {_DRM}/initstate ]")
        temporary.append(Step(unload, (Action("Load nvidia_drm", "modprobe nvidia_drm", f"[ -e {_DRM}/initstate ]"),)))
        guards.append(
            Guard("no display uses nvidia_drm", f"{unload.done} || {{ {prints(f'cat {_DRM}/refcnt', '0')}; }}")
        )
    return Step(Action(description, command, guards=tuple(guards), temporary=tuple(temporary)), None)


def _stop(unit: str) -> Step:
    stop = Action(f"Stop {unit}", f"systemctl stop {unit}", unit_shows(unit, "ActiveState", "inactive", "failed"))
    return Step(stop, (Action(f"Start {unit}", f"systemctl start {unit}", unit_shows(unit, "ActiveState", "active")),))


def _disable_persistence(host: Host, targets: Sequence[Gpu], daemon_runs: bool) -> Iterator[Step]:
    """An unresponsive GPU is released only by stopping the daemon, which releases the others too."""
    stop_daemon = daemon_runs and any(gpu.persistence is None for gpu in targets)
    affected = (host.view.optional("gpus") or ()) if stop_daemon else targets
    for gpu in affected:
        if gpu.persistence and gpu.pci_address:
            on, off = switches("persistence mode", "persistence_mode", "-pm", gpu.pci_address)
            yield Step(off, (on,))
    if stop_daemon:
        yield _stop(f"{_PERSISTENCED}.service")


def switches(what: str, field: str, flag: str, address: str) -> tuple[Action, Action]:
    """Return the actions that turn one of nvidia-smi's settings on, and off."""
    smi = f"nvidia-smi -i {quote(address)}"
    query = f"{smi} --query-gpu={field} --format=csv,noheader"
    return (
        Action(f"Turn {what} on for GPU {address}", f"{smi} {flag} 1", prints(query, "Enabled")),
        Action(f"Turn {what} off for GPU {address}", f"{smi} {flag} 0", prints(query, "Disabled")),
    )


def _no_other_client(targets: Sequence[Gpu], monitors: Sequence[str]) -> Guard:
    """nvidia-smi lists neither a display server nor a monitor, so this reads every process's open files."""
    minors = [gpu.minor for gpu in targets]
    devices = "[0-9]+" if None in minors else "|".join(map(str, minors))
    # NVSM's work is done by units such as nvsm-core.
    stopped = "|".join(f"{unit}(-[a-z-]+)?" if unit == "nvsm" else unit for unit in monitors)
    is_stopped = f"grep -qsE '/({stopped})[.]service$' $process/cgroup && continue" if monitors else ""
    return Guard(
        "no other program has the GPU open",
        f"""files=$(ls -l /proc/[0-9]*/fd 2>/dev/null)
case $files in *' -> '*) ;; *) echo 'the open files could not be listed'; exit 1 ;; esac
others=$(printf '%s\\n' "$files" |
    awk -F '/fd:$' 'NF > 1 {{ process = $1 }} / -> .dev.nvidia({devices})$/ {{ print process }}') || exit
found=
for process in $(echo "$others" | uniq); do
    name=$(cat $process/comm 2>/dev/null) || continue
    case $name in nvidia-persiste | nv-fabricmanage) continue ;; esac
    {is_stopped}
    found="${{found:+$found, }}${{process#/proc/}} $name"
done
[ -z "$found" ] || {{ echo "$found"; false; }}""",
    )
