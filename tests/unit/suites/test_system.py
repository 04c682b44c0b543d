"""The rules of the checks of the running system."""

import json

import pytest

from seatrial.core.model import Evidence
from tests.helpers.hosts import assert_result
from tests.helpers.listings import DAY, NOW, environment, listing, uptime, verdict


def clock(ahead=0, synchronised="yes", service="yes"):
    systemd = f"NTP={service}\nNTPSynchronized={synchronised}\n" if synchronised else ""
    return {"clock_listing": f"now={NOW + ahead}\n{systemd}"}


def units(*failed, states=""):
    lines = "".join(f"{unit}.service loaded failed failed It\n" for unit in failed)
    return {"failed_unit_listing": lines, "named_unit_states": states}


def processes(*samples):
    """Each sample of one process, as (state, context switches)."""
    fields = "/proc/42/status:Name:\tls\n/proc/42/status:State:\t{}\n/proc/42/status:voluntary_ctxt_switches:\t{}\n"
    return {"stuck_listing": "later\n".join(fields.format(*sample) for sample in samples) + listing()}


def limits(handles=0, tasks=0):
    files = {"sys/fs/file-nr": f"{handles}\t0\t1000", "loadavg": f"0.1 0.1 0.1 1/{tasks} 7", "sys/kernel/pid_max": 100}
    return {"limit_listing": listing(files, "/proc/")}


def updates(kernel="6.8.0-60", since_boot=1, *, loaded="580.95", driver="580.95", packages=""):
    files = {"/installed": f"{NOW + since_boot} /boot/vmlinuz-{kernel}", "/proc/stat": f"btime {NOW}"}
    files |= {"/proc/sys/kernel/osrelease": "6.8.0-60", "/sys/module/nvidia/version": loaded, "/nvidia": driver}
    return {"update_listing": listing(files | {"/run/reboot-required.pkgs": packages})}


def firmware(*states, running="1"):
    """Attempts to update one device from version 1, the newest first, by fwupd's numbers for their states."""
    device = {"Name": "BIOS", "DeviceId": "a" * 40, "Version": "1"}
    history = [device | {"UpdateState": state, "Modified": NOW - age} for age, state in enumerate(states)]
    return {
        "fwupd_history": json.dumps({"Devices": history}),
        "fwupd_devices": json.dumps({"Devices": [device | {"Version": running}]}),
    }


def fwupd_error(message, code):
    output = Evidence(json.dumps({"Error": {"Domain": "FwupdError", "Message": message}}, indent=2), returncode=code)
    return {"fwupd_history": output, "fwupd_devices": output}


NO_SYSTEMD = Evidence("", "System has not been booted with systemd as init system (PID 1). Can't operate.", 1)
NAMED = {"expect": {"system.services": ["munge"]}}
STOPPED = {"fwupd_devices": Evidence(returncode=75)}
CASES = [
    ("clock", clock(), {}, "pass", ""),
    ("clock", clock(synchronised="no"), {}, "warn", "not synchronised"),
    ("clock", clock(synchronised="no") | environment(virtual=True), {}, "warn", "not synchronised"),
    ("clock", clock(synchronised="no", service="no") | environment(virtual=True), {}, "pass", ""),
    ("clock", clock(synchronised="no") | environment(container=True), {}, "pass", ""),
    ("clock", clock(-6, None), {}, "pass", ""),
    ("clock", clock(-7, None), {}, "warn", "at least 6 s behind"),
    ("clock", clock(95, None), {}, "pass", ""),
    ("clock", clock(96, None), {}, "warn", "at least 6 s ahead"),
    ("clock", clock(-7, None), {"expect": {"system.max_clock_skew_seconds": 10}}, "pass", ""),
    ("clock", clock(-600), {}, "pass", ""),
    ("clock", clock(-600), {"peers": [clock()] * 2}, "warn", "behind"),
    ("clock", clock(-600, None), {"peers": [clock(-600)] * 2}, "pass", ""),
    ("services", units("NetworkManager-wait-online", "openipmi"), {}, "pass", ""),
    ("services", units("slurmd"), {}, "warn", "slurmd.service has failed"),
    ("services", units(states="active\n"), NAMED, "pass", ""),
    ("services", units("munge", states="failed\n"), NAMED, "fail", "munge to be active, but it is failed"),
    ("services", units(), NAMED, "unknown", "no state"),
    ("services", units() | {"failed_unit_listing": NO_SYSTEMD}, {}, "skip", "is not running"),
    ("stuck_processes", processes(), {}, "pass", ""),
    ("stuck_processes", processes(("D", 5), ("D", 5)), {}, "warn", "42 (ls)"),
    ("stuck_processes", processes(("D", 5), ("D", 6)), {}, "pass", ""),
    ("stuck_processes", processes(("S", 5), ("S", 5)), {}, "pass", ""),
    ("file_handles", limits(899, 89), {}, "pass", ""),
    ("file_handles", limits(handles=900), {}, "fail", "fs.file-max"),
    ("file_handles", limits(tasks=90), {}, "fail", "kernel.pid_max"),
    ("reboot_pending", updates(packages="libc6"), {}, "pass", ""),
    ("reboot_pending", updates("6.8.0-101"), {}, "warn", "kernel 6.8.0-101"),
    ("reboot_pending", updates("6.8.0-101", since_boot=-1), {}, "pass", ""),
    ("reboot_pending", updates("6.8.0-59"), {}, "pass", ""),
    ("reboot_pending", updates(driver="590.1"), {}, "warn", "NVIDIA driver 590.1 (580.95 is loaded)"),
    ("reboot_pending", updates(loaded=""), {}, "pass", ""),
    ("reboot_pending", updates(packages="libc6\nnvidia-dkms-580"), {}, "warn", "pending for nvidia-dkms-580"),
    ("reboot_pending", updates("6.8.0-101") | environment(container=True), {}, "skip", "container"),
    ("firmware_updates", firmware(2, 3), {}, "pass", ""),
    ("firmware_updates", firmware(3, 2), {}, "warn", "update of BIOS failed"),
    ("firmware_updates", firmware(5), {}, "warn", "transient failure"),
    ("firmware_updates", firmware(3, running="2"), {}, "pass", ""),
    ("firmware_updates", firmware(1), {}, "warn", "waits for a reboot"),
    ("firmware_updates", firmware(4), {}, "warn", "waits for a reboot"),
    ("firmware_updates", firmware(4) | STOPPED, {}, "warn", "waits for a reboot"),
    ("firmware_updates", firmware(4) | STOPPED, {"collected_at": NOW + 11 * DAY}, "unknown", "not yet recorded"),
    ("firmware_updates", firmware(1) | STOPPED, {"collected_at": NOW + 11 * DAY}, "warn", "waits for a reboot"),
    ("firmware_updates", firmware(4), {"collected_at": NOW + 11 * DAY}, "warn", "waits for a reboot"),
    ("firmware_updates", firmware(4) | STOPPED | uptime("?"), {}, "warn", "waits for a reboot"),
    ("firmware_updates", firmware(3) | STOPPED, {}, "warn", "updated another way"),
    ("firmware_updates", STOPPED | {"fwupd_history": Evidence(returncode=127)}, {}, "skip", "system.start_fwupd"),
    ("firmware_updates", STOPPED | {"fwupd_history": Evidence(returncode=77)}, {}, "skip", "only root"),
    ("firmware_updates", fwupd_error("No history", 2), {}, "pass", ""),
    ("firmware_updates", firmware() | {"fwupd_history": Evidence("", "No history\n", 2)}, {}, "pass", ""),
    ("firmware_updates", firmware() | {"fwupd_history": Evidence("lorem", "No history\n", 2)}, {}, "unknown", ""),
    ("firmware_updates", firmware() | {"fwupd_history": Evidence("", "", 2)}, {}, "pass", ""),
    ("firmware_updates", firmware() | {"fwupd_history": Evidence("", "", 1)}, {}, "unknown", ""),
    ("firmware_updates", fwupd_error("No detected devices", 2), {}, "pass", ""),
    ("firmware_updates", fwupd_error("Failed to connect to daemon: Could not connect", 1), {}, "skip", "daemon"),
    ("firmware_updates", fwupd_error("PolicyKit files are missing", 1), {}, "unknown", "PolicyKit"),
]


@pytest.mark.parametrize(("check", "probes", "setting", "status", "words"), CASES)
def test_rule(check, probes, setting, status, words):
    assert_result(result := verdict(f"system.{check}", probes, **setting), status, words)
    assert len(result.findings) <= 1


@pytest.mark.parametrize(("synchronised", "status"), [(None, "skip"), ("yes", "pass"), ("no", "warn")])
def test_without_a_collection_time_only_synchronisation_is_checked(synchronised, status):
    assert_result(verdict("system.clock", clock(synchronised=synchronised), collected_at=0), status)


@pytest.mark.parametrize(("probes", "fields"), [({}, {}), (STOPPED, {"collected_at": 0})])
def test_starting_fwupd_is_not_advised_if_it_runs_or_the_boot_time_is_not_known(probes, fields):
    (finding,) = verdict("system.firmware_updates", firmware(3) | probes, **fields).findings
    assert "start_fwupd" not in finding.remedy
