"""The rules of the BMC checks, on hand-written ipmitool output."""

import pytest

from seatrial.checks import judge
from seatrial.checks.sources import PROBE_SET
from seatrial.core.model import Evidence
from tests.helpers.hosts import Host, assert_result, find_check, views_of
from tests.helpers.listings import HOUR, environment, listing, uptime, verdict
from tests.helpers.needs import samples

ECC, AC_LOST = "Uncorrectable ECC | Asserted", "Power Supply AC lost"


def sensor(status, reading, name="PS1 Status", entity="10.1"):
    return {"bmc_sensor_listing": f"{name:16} | 30h | {status:3} | {entity:>4} | {reading}\n"}


def events(*texts, when="12/25/26 | 13:30:00 UTC", now="12/25/26 14:00:00 UTC", of="Power Supply #0x60", then=""):
    """In the forms of ipmitool 1.8.19, on a host that has been up for an hour."""
    lines = "".join(f"{number:4x} | {when} | {of} | {text}\n" for number, text in enumerate(texts, 1))
    info = f"Entries          : {len(texts)}\nFree Space       : 9000 bytes \nOverflow         : false\n"
    return {"bmc_event_listing": f"{now}\n{lines}{then}".lstrip("\n"), "bmc_log_listing": info} | uptime(HOUR)


PRE_INIT = "  10 |  Pre-Init  |0000000662| Memory #0x01 | Uncorrectable ECC | Asserted\n"
OTHER_UNIT_IS_WELL = "   9 | 12/25/26 | 13:40:00 UTC | Fan #0x01 | Fully Redundant | Asserted\n"
OLD_RECORD = "   9 | 12/01/26 | 13:40:00 UTC | Fan #0x01 | Fully Redundant | Asserted\n"
NO_DEVICE = Evidence("", "Could not open device at /dev/ipmi0 or /dev/ipmi/0 or /dev/ipmidev/0: No such file", 1)
SLOW = Evidence(events("Presence detected | Asserted")["bmc_event_listing"], cut_off="gave no answer in 180 s")
WELL = "Presence detected | Asserted"
GAVE_UP = Evidence(events(WELL)["bmc_event_listing"], "Get SEL Entry 2 command failed\n" * 2)
NO_NODE = {"bmc_sensor_listing": ""}
CASES = [
    ("sensors", sensor("ok", "Presence detected"), "pass", ""),
    ("sensors", sensor("ns", "No Reading"), "pass", ""),
    ("sensors", {name: text * 2 for name, text in sensor("ns", "No Reading").items()}, "unknown", "none of"),
    ("sensors", sensor("ok", "Predictive Failure Deasserted"), "pass", ""),
    ("sensors", sensor("ok", "Predictive Failure Asserted"), "warn", "reports"),
    ("sensors", sensor("ok", f"Presence detected, {AC_LOST}"), "warn", "AC lost"),
    ("sensors", sensor("ok", "AC out-of-range, but present"), "warn", "but present"),
    ("sensors", sensor("ok", "Throttled, IERR"), "fail", "IERR"),
    ("sensors", sensor("ok", "Presence detected, Disabled", "CPU2 Status", "3.2"), "warn", "Disabled"),
    ("sensors", sensor("ns", "Disabled", "CPU2 Status", "3.2"), "pass", ""),
    ("sensors", sensor("ok", "Disabled", "cpu0_core1", "208.2"), "pass", ""),
    ("sensors", sensor("ok", "", "CATERR"), "pass", ""),
    ("sensors", sensor("ok", "State Deasserted", "CATERR"), "pass", ""),
    ("sensors", sensor("ok", "Hard reset", "Watchdog"), "pass", ""),
    ("sensors", sensor("ok", "Log full", "SEL"), "warn", "sel clear"),
    ("sensors", sensor("unc", "45 degrees C"), "warn", "out of range: 45 degrees C"),
    ("sensors", sensor("cr", "0 RPM"), "fail", "0 RPM"),
    ("sensors", sensor("lnr", "0 RPM"), "fail", "0 RPM"),
    ("sensors", {"bmc_sensor_listing": "no-sensor-records\n"}, "skip", "no sensor records"),
    ("sensors", {"bmc_sensor_listing": NO_DEVICE}, "unknown", "Could not open device"),
    ("sensors", NO_NODE | {"environment_listing": listing()}, "skip", "no BMC"),
    ("sensors", NO_NODE | {"environment_listing": listing({"/bmc_interface": "38-0"})}, "skip", "load ipmi_devintf"),
    ("events", events(), "pass", ""),
    ("events", events(ECC, ECC), "fail", "Uncorrectable ECC"),
    ("events", events(ECC, "Uncorrectable ECC | Deasserted"), "fail", "DIMM"),
    ("events", events("Uncorrectable ECC (@DIMMA1(CPU1)) | Asserted"), "fail", "DIMMA1"),
    ("events", events("Correctable ECC | Asserted", "Upper Non-critical going high | Asserted"), "pass", ""),
    ("events", events("Upper Critical going high | Asserted"), "warn", "Upper Critical"),
    ("events", events(f"{AC_LOST} | Asserted", f"{AC_LOST} | Deasserted"), "pass", ""),
    ("events", events(f"{AC_LOST} | Deasserted", f"{AC_LOST} | Asserted"), "warn", "AC lost"),
    ("events", events("Redundancy Lost | Asserted", "Fully Redundant | Asserted"), "pass", ""),
    ("events", events("Redundancy Lost | Asserted", "Fully Redundant | Deasserted"), "warn", ""),
    ("events", events("Redundancy Lost | Asserted", then=OTHER_UNIT_IS_WELL), "warn", ""),
    ("events", events("Transition to Non-recoverable | Asserted", "Transition to OK | Asserted"), "pass", ""),
    ("events", events("State Asserted | Asserted", "State Deasserted | Asserted", of="Processor PROCHOT"), "pass", ""),
    ("events", events("State Asserted | Asserted", "State Deasserted | Asserted", of="Processor CATERR"), "fail", ""),
    ("events", events(" | Asserted", of="Processor CATERR"), "fail", "CATERR"),
    ("events", events("(Bus 3 Device 0 Function 0) | Asserted", of="Unknown Fatal IO Error"), "fail", "Bus 3"),
    ("events", events(" | Asserted", of="Unknown Non Fatal PCI Er"), "pass", ""),
    ("events", events("000137 | 00a1b2c3d4e5", of="OEM record dc"), "pass", ""),
    ("events", events(ECC, when="12/25/2026 | 01:30:00 PM CET", now="12/25/2026 14:00:00"), "fail", ""),
    ("events", events(ECC, when="12/25/26 | 14:00:30 UTC"), "fail", ""),
    ("events", events(ECC, when="12/25/26 | 19:00:00 UTC"), "unknown", "set back"),
    ("events", events(ECC, when="12/25/36 | 19:00:00 UTC", then=OLD_RECORD), "pass", ""),
    ("events", events(ECC, when="12/25/99 | 19:00:00 UTC"), "pass", ""),
    ("events", events(ECC, when="12/25/26 | 07:00:00 UTC"), "warn", "6 h before this boot"),
    ("events", events("Upper Non-recoverable going high | Asserted", when="12/25/26 | 07:00:00 UTC"), "pass", ""),
    ("events", events(then=PRE_INIT), "pass", ""),
    ("events", events("Presence detected | Asserted", then=PRE_INIT), "fail", "Uncorrectable ECC"),
    ("events", events(then=PRE_INIT, now="S+ 00:11:02"), "unknown", "time set now"),
    ("events", events(now="S+ 00:11:02"), "pass", ""),
    ("events", events() | {"bmc_event_listing": SLOW}, "unknown", "sel clear"),
    ("events", events() | {"bmc_log_listing": NO_DEVICE}, "unknown", "Could not open device"),
    ("events", events(ECC) | {"bmc_log_listing": NO_DEVICE}, "fail", ""),
    ("events", events(WELL) | {"bmc_log_listing": events(WELL, WELL)["bmc_log_listing"]}, "unknown", "stopped after 1"),
    ("events", events(WELL) | {"bmc_event_listing": GAVE_UP}, "unknown", "stopped after 1"),
    ("events", events(ECC) | uptime("?"), "unknown", "uptime"),
]


@pytest.mark.parametrize(("check", "probes", "status", "words"), CASES)
def test_rule(check, probes, status, words):
    assert_result(result := verdict(f"system.bmc_{check}", probes), status, words)
    assert len(result.findings) <= 1


@pytest.mark.parametrize(
    ("status", "names"),
    [
        ("fail", "CATERR,CPU_CATERR_N,CPU0 CatErr,P1_IERR,CPU MCERR,CPU1_THERMTRIP,PCH Thermal Trip,GPU_FATAL_ERR"),
        ("warn", "PROCHOT,CPU0_ProcHot,P1 VRD Hot,MEM_HOT,PSU1 Fault,FAN3_FAIL,CPU ERR2,SMI Timeout,GPU_PWRBRK"),
        ("pass", "PSU1_PWRGD,TPMEnable,auto_reboot,Hot Swap,HotPlug,Default Cfg,Interrupt,Override,FailSafe En,ID LED"),
    ],
)
def test_a_generic_state_is_judged_by_its_sensors_name(status, names):
    for name in names.split(","):
        assert_result(verdict("system.bmc_sensors", sensor("ok", "State Asserted", name)), status)
        assert_result(verdict("system.bmc_events", events("State Asserted | Asserted", of=f"Processor {name}")), status)


def judge_events(probes, probe_set=PROBE_SET):
    (view,) = views_of(Host(probes), checks=["system.bmc_sensors", "system.bmc_events"])
    view.fleet.probe_set = probe_set
    return judge(find_check("system.bmc_events"), view)


def test_a_failed_sensor_explains_only_its_own_events():
    fan = environment() | sensor("lcr", "0 RPM", "Fan1A")
    assert judge_events(fan | events("Lower Critical going low | Asserted", of="Fan Fan1A")).blocked_by
    assert_result(judge_events(fan | events(ECC, of="Memory DIMM A1")), "fail", "DIMM A1")


def test_a_run_from_before_the_log_size_was_collected_keeps_its_verdict():
    old = environment() | events()
    del old["bmc_log_listing"]
    assert_result(judge_events(old, probe_set=1), "pass")
    filled = events("Log full | Asserted", "Presence detected | Asserted")["bmc_event_listing"]
    assert_result(judge_events(old | {"bmc_event_listing": filled}, probe_set=1), "warn", "is full")
    recorded = samples("recordings", "ipmitool-sel-bmc-sim.txt").read_text()
    assert_result(judge_events(old | {"bmc_event_listing": recorded}, probe_set=1), "fail", "ECC", "Failure detected")
