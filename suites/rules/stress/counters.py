"""Rules for the error counters and the kernel log. Only what increased during the load is judged."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from seatrial.checks import Findings, Probe
from seatrial.core.errors import Unknown
from seatrial.core.gpu import Gpu, part_at
from seatrial.core.model import Evidence, Part, Status, Trial
from seatrial.core.structs import replace
from seatrial.load.stress.counters import AER, ECC, NVLINK
from seatrial.parsers import ecc_counts, nvidia_smi, nvlink, pci_links
from seatrial.parsers.kernel import log
from seatrial.parsers.pci_links import PciErrors
from seatrial.suites.rules.gpu import RESEAT, RESET
from seatrial.suites.rules.kernel import report_all

T = TypeVar("T")

#: Corrected errors allowed per hour of load. A shorter load gets a full hour's allowance.
CORRECTED_ECC, CORRECTED_NVLINK, CORRECTED_PCIE = 100, 100, 60
_HOUR = 3600
_WHEN = ("before", "after")
_RESEAT_DEVICE = "Drain the node, and reseat the device and its riser or cables."


def _before_and_after(trial: Trial, probe: Probe, read: Callable[[Evidence], T]) -> tuple[T, T]:
    old, new = (replace(trial.outputs[f"{probe.name}_{when}"], tool=f"the {probe.name} query") for when in _WHEN)
    return read(old.complete()), read(new.complete())


def _allowed(count: int, trial: Trial) -> float:
    return count * max(trial.outputs["load"].duration_seconds / _HOUR, 1)


def report_ecc(trial: Trial, gpus: Sequence[Gpu], findings: Findings) -> None:
    def read(evidence: Evidence) -> dict[str | None, Gpu]:
        return {gpu.pci_address: gpu for gpu in nvidia_smi.parse(f"{evidence.stdout}\n{evidence.stderr}").gpus}

    before, after = _before_and_after(trial, ECC, read)
    for gpu in gpus:
        old, new = before.get(gpu.pci_address, Gpu()), after.get(gpu.pci_address)
        if not new or new.is_unresponsive:
            evidence = trial.outputs["ecc_after"].last_lines(9)
            findings.fail(gpu, f"{gpu.label} stopped responding during the load", evidence=evidence, remedy=RESEAT)
            continue
        for error_type in ecc_counts.ERROR_TYPES:
            _report_ecc_increase(trial, gpu, error_type, old, new, findings)


def _report_ecc_increase(trial: Trial, gpu: Gpu, error_type: str, old: Gpu, new: Gpu, findings: Findings) -> None:
    """Check the aggregate counts too: without persistence mode, the volatile ones reset when the load ends."""
    name = f"{error_type}_ecc_errors"
    lifetime = [ecc_counts.aggregate(trial.outputs[f"ecc_{w}"].stdout, error_type).get(gpu.pci_address) for w in _WHEN]
    readings: dict[str, list[Any]] = {"volatile": [getattr(old, name), getattr(new, name)], "aggregate": lifetime}
    known = {scope: counts for scope, counts in readings.items() if None not in counts}
    if not known:
        if getattr(gpu, name) is not None:
            findings.unknown(gpu, f"{gpu.label} reported no {error_type} ECC error count", evidence=new.quote(name))
        return
    scope = max(known, key=lambda scope: _increase(*known[scope]))
    (first, last), limit = known[scope], _allowed(CORRECTED_ECC, trial) if error_type == "corrected" else 0
    if (increase := _increase(first, last)) > limit:
        findings.add(
            Status.WARN if limit else Status.FAIL,
            gpu,
            f"Expected at most {limit:.0f} new {error_type} ECC errors, but found {increase} on {gpu.label}",
            evidence=f"{scope} {error_type} ECC errors: {first} before the load, {last} after",
            remedy=f"{RESET} If the errors recur under load, replace the GPU.",
        )
    elif error_type == "corrected" and "aggregate" not in known and gpu.persistence is False and not last:
        message = f"ECC errors under load were not counted on {gpu.label}: without persistence mode its counts reset"
        findings.unknown(gpu, message, remedy="Enable it (`seatrial fix persistence-mode`), then rerun the test.")


def _increase(first: int, last: int) -> int:
    """A counter that decreased was reset in between, so its entire value is new."""
    return last - first if last >= first else last


def report_nvlink(trial: Trial, gpus: Sequence[Gpu], findings: Findings) -> None:
    before, after = _before_and_after(trial, NVLINK, lambda evidence: nvlink.parse(evidence.output()))
    earlier = {links.uuid: links.errors for links in before}
    indexes = {gpu.uuid: gpu.index for gpu in gpus}
    if {links.uuid for links in after} != earlier.keys():
        raise Unknown("nvidia-smi nvlink did not list the same GPUs before and after the load")
    for links in after:
        increased = {}
        for (link, name), count in links.errors.items():
            old = earlier[links.uuid].get((link, name), 0)
            if _increase(old, count) > (0 if "recovery" in name.lower() else _allowed(CORRECTED_NVLINK, trial)):
                increased[link, name] = f"Link {link}: {name}: {old} before the load, {count} after"
        if increased:
            part = part_at(gpus, indexes.get(links.uuid))
            numbers = ", ".join(dict.fromkeys(str(link) for link, _ in increased))
            findings.add(
                Status.FAIL if any("recovery" in name.lower() for _, name in increased) else Status.WARN,
                part,
                f"NVLink {numbers} of {part.name} reported errors under load",
                evidence="\n".join(increased.values()),
                remedy=RESEAT,
            )


def report_aer(trial: Trial, gpus: Sequence[Gpu], findings: Findings) -> None:
    before, after = _before_and_after(trial, AER, lambda evidence: pci_links.parse_errors(evidence.output()) or [])
    earlier = {errors.address: errors for errors in before}
    parts = {gpu.pci_address: gpu.part for gpu in gpus}
    for new in after:
        old = earlier.get(new.address, PciErrors(new.address))
        part = parts.get(new.address, Part(f"PCI device {new.address}", new.address))
        for name, limit in (("fatal", 0), ("nonfatal", 0), ("correctable", _allowed(CORRECTED_PCIE, trial))):
            first, last = getattr(old, name), getattr(new, name)
            if last - first > limit:
                findings.add(
                    Status.FAIL if name == "fatal" else Status.WARN,
                    part,
                    f"Expected at most {limit:.0f} new {name} PCIe errors, but found {last - first} on {part.name}",
                    evidence=f"aer_dev_{name}: {first} before the load, {last} after",
                    remedy=_RESEAT_DEVICE,
                )
                break


def report_kernel(trial: Trial, gpus: Sequence[Gpu], findings: Findings) -> None:
    lines = trial.outputs["kernel"]
    if lines.returncode:
        why, _, remedy = lines.stderr.partition("\n")
        raise Unknown(f"could not check for Xid errors: {why}", remedy=remedy or "Rerun the test.")
    logged = Findings()
    report_all(log.parse(lines.stdout), logged)
    parts = {gpu.pci_address: gpu.part for gpu in gpus}
    for finding in logged.items:
        part = parts.get(finding.part_id, Part(finding.component, finding.part_id))
        message = f"{finding.message}, during the load"
        findings.append(replace(finding, message=message, component=part.name, serial=part.serial))
    if lines.cut_off:
        remedy = "Find what is flooding the kernel log, or enlarge it with `log_buf_len=`, then rerun the test."
        raise Unknown(f"the kernel log {lines.cut_off}, so an Xid may have been missed", remedy=remedy)
