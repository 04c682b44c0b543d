"""The running system and its firmware updates."""

from __future__ import annotations

from datetime import datetime, timezone
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

from seatrial.checks import Expect, Findings, Trait, check
from seatrial.core.errors import NotApplicable
from seatrial.core.model import Evidence, Part
from seatrial.core.precompiled import read_table
from seatrial.core.regex import regex
from seatrial.fixtures.host.system import MAX_SKEW, SERVICES, START_FWUPD
from seatrial.parsers.environment import Environment
from seatrial.parsers.fwupd import Firmware
from seatrial.parsers.identity import Identity
from seatrial.parsers.system_state import STUCK_SECONDS, Clock, Limit, Updates

MAX_LIMIT_PERCENT = 90
_NEEDS_REBOOT = regex(r"linux-(image|modules)|nvidia|mlnx|doca")


def test_clock(
    clock: Clock,
    clock_skew_seconds: float | None,
    clock_is_off: Trait[bool] | None,
    environment: Environment,
    expect: Expect,
    findings: Findings,
) -> None:
    """The clock is synchronised, and agrees with the controller's.

    A clock that is ahead is allowed 90 s more, for the time that connecting takes. If most hosts disagree with the
    controller, or a synchronised host with no peers does, the controller is assumed to be wrong.
    """
    remedy = "Start chrony or systemd-timesyncd, and check that it reaches its servers."
    usually_off = clock_is_off.majority() if clock_is_off else None
    blames_host = not usually_off.value if usually_off else not clock.is_synchronised
    # A guest with no time service takes its time from the hypervisor.
    is_guest = environment.is_container or (environment.is_virtual and not clock.has_time_service)
    is_off = bool(clock_is_off and clock_is_off.value)
    skew = clock_skew_seconds or 0
    if is_off and blames_host:
        limit = expect.or_default(MAX_SKEW, 5)
        side = "ahead" if skew > 0 else "behind"
        message = f"Expected the clock within {limit.value:g} s of the controller's, but it is {side}"
        evidence = f"at least {abs(skew):.0f} s {side}"
        findings.warn("clock", message, evidence=evidence, basis=limit.basis, remedy=remedy)
    elif clock.is_synchronised is False and not is_guest:
        findings.warn("clock", "The clock is not synchronised", evidence="NTPSynchronized=no", remedy=remedy)
    elif clock.is_synchronised is None and clock_is_off is None:
        raise NotApplicable("there is nothing to compare the clock with")


@cache
def _benign_units() -> list[str]:
    return list(read_table(Path(__file__).parents[1] / "rules" / "benign_units.yaml"))


def test_services(failed_units: list[str], named_unit_states: Evidence, expect: Expect, findings: Findings) -> None:
    """The services that the inventory names are active, and no other important service has failed."""
    named = expect.or_default(SERVICES, [])
    states = named_unit_states.output().split()
    if len(states) != len(named.value):
        findings.unknown("systemd", "systemctl gave no state for each unit", evidence=named_unit_states.last_lines())
        return
    for unit, state in zip(named.value, states, strict=True):
        if state != "active":
            message = f"Expected {unit} to be active, but it is {state}"
            remedy = f"Read `journalctl -b -u {unit}`, then `systemctl restart {unit}`."
            findings.fail(Part(unit, unit), message, evidence=f"{unit}: {state}", basis=named.basis, remedy=remedy)
    for unit in failed_units:
        is_named = unit in named.value or unit.removesuffix(".service") in named.value
        if not is_named and not any(fnmatchcase(unit, pattern) for pattern in _benign_units()):
            remedy = f"Read `journalctl -b -u {unit}`. Restart it, or `systemctl reset-failed` if it is not needed."
            findings.warn(Part(unit, unit), f"{unit} has failed", evidence=f"{unit}: failed", remedy=remedy)


@check(caused_by=["storage.mounts", "kernel.nfs", "kernel.storage", "kernel.xid", "gpu.driver", "gpu.lost"])
def test_stuck_processes(stuck_processes: dict[int, str], findings: Findings) -> None:
    """No process has stayed in uninterruptible sleep, without running once, for five seconds."""
    if stuck_processes:
        names = ", ".join(sorted(set(stuck_processes.values()))[:5])
        findings.warn(
            "processes",
            f"Processes were in uninterruptible sleep (D state) for {STUCK_SECONDS} s: {names}",
            evidence=", ".join(f"{pid} ({name}) in state D" for pid, name in stuck_processes.items()),
            remedy="`cat /proc/PID/stack` shows what each waits for. If it does not recover, reboot.",
        )


def test_file_handles(system_limits: list[Limit], findings: Findings) -> None:
    """The host has not used 90% of its file handles or of its process ids."""
    for limit in system_limits:
        if 100 * limit.used >= MAX_LIMIT_PERCENT * limit.maximum:
            findings.fail(
                limit.what,
                f"Expected under {MAX_LIMIT_PERCENT}% of the {limit.maximum} {limit.what} in use, but found more",
                evidence=f"{limit.used} of {limit.maximum}",
                remedy=f"Stop the program that leaks them, or raise {limit.setting}.",
            )


@check(caused_by=["gpu.driver"])
def test_reboot_pending(pending_updates: Updates, findings: Findings) -> None:
    """No newly installed kernel or driver is waiting for a reboot."""
    updates = pending_updates
    waiting = [f"kernel {release}" for release in updates.new_kernels]
    if updates.loaded_driver and updates.installed_driver not in (None, updates.loaded_driver):
        waiting.append(f"NVIDIA driver {updates.installed_driver} ({updates.loaded_driver} is loaded)")
    waiting = waiting or [package for package in updates.packages if _NEEDS_REBOOT.match(package)]
    if waiting:
        findings.warn(
            "system",
            f"A reboot is pending for {', '.join(waiting)}",
            evidence=" ".join(updates.packages) or ", ".join(waiting),
            remedy="Check that the GPU and network drivers are built for the new kernel, then drain and reboot.",
        )


def test_firmware_updates(
    firmware_history: list[Firmware],
    firmware_devices: list[Firmware] | None,
    identity: Identity | None,
    collected_at: float,
    findings: Findings,
) -> None:
    """The last firmware update of each device, by fwupd, has not failed and is not pending.

    If fwupd's daemon is stopped, its history is read from its database, and it is not started.
    """
    booted = ""
    if collected_at and identity and identity.uptime_seconds and firmware_devices is None:
        booted = f"{datetime.fromtimestamp(collected_at - identity.uptime_seconds, timezone.utc):%Y-%m-%d %H:%M:%S}"
    running = {device.id: device.version for device in firmware_devices or ()}
    by_date = sorted(firmware_history, key=lambda entry: entry.date or "")
    for entry in {entry.id or entry: entry for entry in by_date}.values():
        if entry.state in (None, "success") or running.get(entry.id, entry.version) != entry.version:
            continue  # Another version runs now, so it was updated after all.
        update = f"The firmware update of {entry.name}" + (f" to {entry.new_version}" if entry.new_version else "")
        evidence = "; ".join(filter(None, (f"Update State: {entry.state}", entry.error, entry.date)))
        if "fail" in (entry.state or ""):
            remedy = "Run `fwupdmgr update` again, on AC power, and reboot. If it fails again, ask the vendor."
            if booted:
                remedy += f" If it has since been updated another way, set `{START_FWUPD.name}: true` to see that."
            findings.warn(entry.name, f"{update} failed", evidence=evidence, remedy=remedy)
        elif entry.state == "needs reboot" and entry.date and entry.date < booted:
            message = f"{update} was due at the last reboot, and fwupd has not yet recorded the result"
            remedy = "Run `fwupdmgr get-history`, which starts its daemon, and run the check again."
            findings.unknown(entry.name, message, evidence=evidence, remedy=remedy)
        elif entry.state in ("pending", "needs reboot"):
            findings.warn(entry.name, f"{update} waits for a reboot", evidence=evidence, remedy="Drain and reboot.")
        else:
            remedy = "Run `LC_ALL=C fwupdmgr get-history`."
            findings.unknown(entry.name, f"{update} has a state that cannot be read", evidence=evidence, remedy=remedy)
