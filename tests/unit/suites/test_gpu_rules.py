"""Each rule about one GPU's memory, heat, speed and settings, on both sides of its limit."""

import re

import pytest

from seatrial import get_check
from seatrial.run.inspection import inspect_text
from tests.helpers.gpu_cases import CARD_RULES, ECC_OFF, JOB, RULES
from tests.helpers.gpu_hosts import complaints, evidence_of, host, judged, results
from tests.helpers.hosts import find_check
from tests.lab.parts.gpu import Gpus


@pytest.mark.parametrize(
    ("platform", "changes", "expect", "complaint"),
    [*(("hgx-h100", *rule) for rule in RULES), *(("pcie", *rule) for rule in CARD_RULES)],
    ids=str,
)
def test_a_change_to_one_gpu_gives_its_one_complaint(platform, changes, expect, complaint):
    machine = host(platform, **changes)
    if complaint is None:
        assert complaints(machine, expect=expect) == {}
        return
    check, status, words = complaint.split(" ", 2)
    assert complaints(machine, expect=expect) == {check: status}
    result = judged(check, machine, expect=expect)
    assert words in result.message
    assert status == "unknown" or all(finding.remedy and finding.evidence for finding in result.findings)


def test_processes_that_cannot_be_read_are_unknown():
    assert judged("gpu.processes", host(gpus=2, used="Insufficient Permissions")).status == "unknown"


def with_elements(machine, parent, **elements):
    """The machine's XML, with elements that the lab's cards never print at the start of GPU 0's `parent`."""
    more = "".join(f"<{tag}>{value}</{tag}>" for tag, value in elements.items())
    return evidence_of(machine).probes["gpu_query"].stdout.replace(f"<{parent}>", f"<{parent}>{more}", 1)


@pytest.mark.parametrize(
    ("parent", "elements", "complaint"),
    [
        ("ecc_errors", {"channel_repair_pending": "Yes"}, {"gpu.row_remap": "fail"}),
        ("ecc_errors", {"unrepairable_memory": "Yes"}, {"gpu.row_remap": "fail"}),
        ("ecc_errors", {"tpc_repair_pending": "No", "unrepairable_memory": "No"}, {}),
        ("aggregate", {"sram_uncorrectable": 7}, {}),
        ("remapped_rows", {"remapped_row_unc": 4}, {}),
        ("retired_pages", {"pending_blacklist": "Yes"}, {"gpu.retired_pages": "fail"}),
        ("temperature", {"memory_temp": "94 C"}, {}),
        ("temperature", {"memory_temp": "95 C"}, {"gpu.temperature": "warn"}),
        ("temperature", {"memory_temp": "85 C", "gpu_temp_max_mem_threshold": "85 C"}, {"gpu.temperature": "warn"}),
        ("temperature", {"gpu_temp": "84 C", "gpu_temp_max_gpu_threshold": "85 C"}, {}),
        ("temperature", {"gpu_temp": "85 C", "gpu_temp_max_gpu_threshold": "85 C"}, {"gpu.temperature": "warn"}),
        ("temperature", {"gpu_temp": "88 C", "gpu_temp_slow_threshold": "89 C"}, {}),
        ("temperature", {"gpu_temp": "89 C", "gpu_temp_slow_threshold": "89 C"}, {"gpu.temperature": "fail"}),
        ("inforom_version", {"img_version": "Unknown Error"}, {"gpu.inforom": "unknown"}),
        ("inforom_version", {"img_version": "Corrupted infoROM"}, {"gpu.inforom": "warn"}),
    ],
    ids=str,
)
def test_fields_that_only_some_gpus_print(parent, elements, complaint):
    machine = host()
    assert complaints(machine, gpu_query=with_elements(machine, parent, **elements)) == complaint


@pytest.mark.parametrize(
    ("check", "changes", "fix"),
    [
        ("gpu.ecc", {"uncorrected": 1}, "gpu-reset"),
        ("gpu.lost", {"temperature": "GPU requires reset"}, "gpu-reset"),
        ("gpu.lost", {"temperature": "GPU is lost"}, None),
        ("gpu.row_remap", {"remap_pending": "Yes"}, "gpu-reset"),
        ("gpu.row_remap", {"remap_failed": "Yes"}, None),
        ("gpu.recovery_action", {"recovery_action": "Drain and Reset"}, "gpu-reset"),
        ("gpu.recovery_action", {"recovery_action": "Reboot"}, None),
        ("gpu.processes", {"used": 9000}, "gpu-reset"),
        ("gpu.ecc_mode", ECC_OFF, "enable-ecc"),
        ("gpu.persistence", {"persistence": "Disabled"}, "persistence-mode"),
    ],
    ids=str,
)
def test_a_finding_names_its_fix_and_the_gpus_address_and_serial(check, changes, fix):
    (finding,) = judged(check, host(**changes)).findings
    assert (finding.fix, finding.part_id, finding.serial) == (fix, "0000:33:00.0", "1654000001001")


@pytest.mark.parametrize(("check", "counter"), [("gpu.ecc_corrected", "corrected"), ("gpu.pcie_replays", "replays")])
def test_only_the_growth_of_a_counter_is_judged(check, counter):
    now = host(**{counter: 10**6})
    assert judged(check, now, before=now).status == "pass"
    assert judged(check, now, uptime_hours=10**4).status == "pass"
    grown = judged(check, now, uptime_hours=10**4, before=host(**{counter: 10**6 - 2000}))
    assert grown.status == "warn" and "2000" in grown.message and "since the previous run" in grown.message
    assert 10**6 in [measurement.value for measurement in grown.measurements if measurement.counter]


def test_an_older_driver_that_asks_for_no_reset_passes():
    assert inspect_text("GPU Reset Status\n    Reset Required : No\n").status == "pass"


def test_a_gpu_that_gives_errors_for_everything_is_not_also_blamed_for_its_inforom():
    machine = host(gpus=1, temperature="Unknown Error")
    xml = with_elements(machine, "inforom_version", img_version="Unknown Error")
    assert judged("gpu.inforom", machine, gpu_query=xml).blocked_by == "gpu.lost"


def test_counters_are_recorded_where_they_are_not_zero():
    machine = host(every={"corrected": 0, "replays": 0}, corrected=5, replays=6, uncorrected=7)
    xml = with_elements(machine, "remapped_rows", remapped_row_unc=4)
    recorded = [
        measurement.value for result in results(machine, gpu_query=xml).values() for measurement in result.measurements
    ]
    assert sorted(recorded) == [4, 5, 6, 7]


def test_a_remap_finding_quotes_only_what_is_wrong():
    (finding,) = judged("gpu.row_remap", host(remap_pending="Yes")).findings
    assert "pending: Yes" in finding.evidence and "failure" not in finding.evidence


@pytest.mark.parametrize(
    ("check", "header", "row", "status"),
    [
        ("gpu.persistence", "persistence_mode, display_active", "Disabled, Enabled", "pass"),
        ("gpu.persistence", "persistence_mode, display_active", "Disabled, Disabled", "unknown"),
        ("gpu.clocks", "index, clocks.applications.graphics", "0, 1200 MHz", "pass"),
        ("gpu.pcie_width", "index, pcie.link.width.current", "0, 8", "pass"),
    ],
)
def test_pasted_settings_are_not_faulted_with_no_expected_value(check, header, row, status):
    result = get_check(check).validate_result(f"{header}\n{row}\n")
    assert result.status == status and "internal error" not in result.message


def test_a_link_whose_width_is_not_reported_is_not_narrow():
    assert (
        inspect_text("pcie.link.gen.current, pcie.link.width.current, pcie.link.width.max\n1, N/A, 16\n").status
        == "pass"
    )


def test_a_gpus_own_limit_comes_before_its_headroom():
    text = "Temperature\n  GPU Current Temp : 50 C\n  GPU T.Limit Temp : 0 C\n  GPU Max Operating Temp : 87 C\n"
    assert inspect_text(text).status == "pass"


def test_the_mig_mode_is_compared_only_among_gpus_that_have_mig():
    machine = host(mig="Enabled", mig_pending="Enabled")
    machine.state(Gpus).cards[7].mig = "N/A"
    assert [finding.component for finding in judged("gpu.modes", machine).findings] == ["GPU 1 (0000:33:00.0)"]


def test_a_desktop_is_no_job_and_a_lost_gpu_may_hide_one():
    desktop = evidence_of(host("dgx-spark", **JOB)).probes["gpu_query"].stdout.replace("<type>C", "<type>G")
    assert judged("gpu.processes", host("dgx-spark"), gpu_query=desktop).status == "pass"
    assert judged("gpu.processes", host(lost=True)).blocked_by == "gpu.lost"


def test_a_host_that_runs_a_job_is_busy_and_its_other_checks_are_still_judged():
    assert judged("gpu.processes", host(**JOB)).reason == "busy"
    assert judged("gpu.ecc", host(**JOB)).status == "pass"


def test_memory_that_a_containers_neighbours_hold_is_no_leak():
    assert judged("gpu.processes", host(used=9000), gpu_access_listing="container\nend\n").reason == "busy"


def test_a_superchips_memory_and_pcie_link_are_not_judged():
    assert complaints(host("gb200", used=90000, replays=10**9)) == {}


def test_what_a_gb10_does_not_have_is_skipped_and_not_passed():
    for check in ("gpu.ecc", "gpu.ecc_mode", "gpu.power_limit", "gpu.pcie_width", "nvlink.state", "nvlink.errors"):
        assert judged(check, host("dgx-spark")).reason == "not_applicable", check


def test_a_gb10_that_is_stuck_in_its_low_power_state_is_told_to_unplug():
    result = judged("gpu.clocks", host("dgx-spark", utilization=96, clock=513, reasons=set()))
    assert result.status == "warn" and "unplug" in result.suggested_remediation


def test_two_gpus_that_are_split_on_purpose_are_no_fault():
    machine = host(mig="Enabled", mig_pending="Enabled")
    xml = with_elements(machine, "mig_mode", current_mig="Enabled", pending_mig="Enabled")
    assert complaints(machine, gpu_query=xml) == {}


def test_errors_still_count_after_ecc_is_turned_off():
    assert judged("gpu.ecc", host(ecc="Disabled", uncorrected=2)).status == "fail"


def test_a_gpu_that_gives_errors_for_everything_is_not_blamed_for_a_corrupted_inforom():
    machine = host(gpus=1, temperature="Unknown Error")
    xml = with_elements(machine, "inforom_version", img_version="Corrupted infoROM")
    result = judged("gpu.inforom", machine, gpu_query=xml)
    assert "warn" not in [finding.severity for finding in result.findings]


@pytest.mark.parametrize(("checksum", "status"), [("valid", "pass"), ("invalid", "warn")])
def test_a_pasted_inforom_checksum(checksum, status):
    text = f"index, name, inforom.checksum_validation\n0, NVIDIA H100 80GB HBM3, {checksum}\n"
    assert [result.status for result in inspect_text(text, checks=[find_check("gpu.inforom")]).results] == [status]


def test_the_driver_is_not_blamed_for_errors_on_every_gpu_if_one_is_off_the_bus():
    machine = host(gpus=2, every={"temperature": "Unknown Error"})
    assert [(f.severity, f.component) for f in judged("gpu.lost", machine).findings] == [("fail", "GPU driver")]
    bus = evidence_of(machine).probes["pci_listing"].stdout
    bus = re.sub(r"(0000:33:00.0/revision):.*", r"\1:0xff", bus)
    assert [f.component[:5] for f in judged("gpu.lost", machine, pci_listing=bus).findings] == ["GPU 0", "GPU 1"]
