"""Multi-node NVLink racks: their trays and cliques."""

from __future__ import annotations

from collections.abc import Mapping

from seatrial.checks import Expect, Expected, Findings, Origin, Trait, check
from seatrial.core.errors import NotApplicable, Unknown, Unsupported
from seatrial.core.gpu import Gpu
from seatrial.core.hostnames import fold
from seatrial.core.model import Shard, Status, Target
from seatrial.core.racks import RACK, Clique, Rack, Tray
from seatrial.core.text import counted, spans
from seatrial.fixtures.host.rack import CLIQUES, TRAYS, TrayImex, domain_of, rack_of
from seatrial.parsers.imex import ImexDomain
from seatrial.suites.rules.imex import split_domain

SUBJECT = "nvlink"

#: More trays than this outside the main clique are a partition of the rack, and not a fault of each.
_MAX_STRAYS = 2
_REJOIN = (
    "Add the tray's GPUs to the rack's NVLink partition (`nv show sdn partition` on the switch trays), then reset them."
)
_CHECK_SWITCH_TRAYS = "Check that Fabric Manager and the NVLink subnet manager run on the switch trays (NMX-C)."


def _clique(clique: Clique) -> str:
    return "ClusterUUID {}, clique {}".format(*clique)


def _strays(rack: Rack, expect: Expect) -> list[str]:
    """The trays outside the main clique, if they are few enough to be at fault themselves."""
    if not rack.main_clique or len(rack.cliques) <= expect.or_default(CLIQUES, 1).value:
        return []
    outside = [host for clique, hosts in rack.cliques.items() if clique != rack.main_clique.value for host in hosts]
    return outside if len(outside) <= _MAX_STRAYS else []


def _none_joined(rack: Rack) -> bool:
    return len(rack.trays) > _MAX_STRAYS and not rack.cliques


@check(caused_by=["nvlink.fabric_state", "nvlink.imex"])
def test_clique(tray: Trait[Tray], rack_gpus: list[Gpu], target: Target, expect: Expect, findings: Findings) -> None:
    """A compute tray has joined an NVLink domain, and is in the same clique as the rest of its rack."""
    rack = rack_of(tray, target)
    evidence = rack_gpus[0].quote("cluster_uuid", "clique", "slot")
    if _none_joined(rack):
        raise Unknown(f"no tray of {rack} has joined an NVLink domain", remedy=_CHECK_SWITCH_TRAYS)
    if not any(map(domain_of, rack_gpus)):
        message = "The tray has joined no NVLink domain, so its jobs silently use the network in place of NVLink"
        remedy = f"Reset the tray's GPUs, or reboot it. If that does not help: {_CHECK_SWITCH_TRAYS}"
        findings.fail("NVLink domain", message, evidence=evidence, remedy=remedy)
    elif rack.main_clique and target.name in _strays(rack, expect):
        findings.fail(
            "NVLink domain",
            f"The tray is outside the NVLink clique of {rack}, so its jobs silently use the network in place of NVLink",
            evidence=f"This tray: {_clique(tray.value.partition)}\nThe others: {_clique(rack.main_clique.value)}",
            basis=f"{rack.main_clique} trays of its rack",
            remedy=_REJOIN,
        )


@check(peers_only=True, about=RACK)
def test_rack(
    tray: Trait[Tray],
    tray_imex: Trait[TrayImex] | None,
    tray_shard: Trait[Shard] | None,
    target: Target,
    expect: Expect,
    findings: Findings,
) -> None:
    """Each NVLink rack has all its compute trays, in one clique and one IMEX domain.

    A rack is reported once, through its first tray, and counts against none of its trays.
    """
    rack = rack_of(tray, target)
    if target.name != next(iter(rack.trays)):
        raise NotApplicable("its rack is reported through another tray")
    if len(rack.trays) == 1 and not (tray.value.domain or tray.value.chassis):
        raise NotApplicable("the tray names neither a chassis nor an NVLink domain")
    imex = tray_imex.fleet.by_host if tray_imex else {}
    domain = _widest_domain(rack, imex)
    findings.measure(str(rack), "trays", len(rack.trays), cliques=len(rack.cliques))
    _report_cliques(rack, expect, findings)
    if domain and (split := split_domain(domain)):
        findings.add(split.severity, str(rack), split.message, evidence=split.evidence, remedy=split.remedy)
    # A tray that is not in the run is there all the same, if its IMEX daemon answers.
    present = max(len(rack.trays), sum(node.is_ready for node in domain.nodes) if domain else 0)
    if not (expected := expect(TRAYS)) or present >= expected.value:
        return
    if tray_shard and len(tray_shard.fleet.tally()) < tray_shard.value.count:
        why = "a shard has only some trays of a rack; replay the shards together"
        raise Unsupported(why, optional=not expect.mode.acceptance)
    # Exactly half may be an NVL36, unless the inventory says otherwise.
    if 2 * present < expected.value or (2 * present == expected.value and expected.origin is not Origin.INVENTORY):
        raise Unsupported(
            f"the run has only {present} of the {expected.value} trays of a rack",
            remedy="Run on all of the rack's trays. If you have only these, set nvlink.trays under expect.",
        )
    _report_missing_trays(rack, present, expected, domain, expect, findings)


def _widest_domain(rack: Rack, imex: Mapping[str, TrayImex]) -> ImexDomain | None:
    domains = [domain for host in rack.trays if host in imex and (domain := imex[host].domain)]
    return max(domains, key=lambda domain: sum(node.is_ready for node in domain.nodes), default=None)


def _report_cliques(rack: Rack, expect: Expect, findings: Findings) -> None:
    allowed = expect.or_default(CLIQUES, 1)
    if _none_joined(rack):
        message = f"None of the {len(rack.trays)} trays of {rack} has joined an NVLink domain"
        findings.fail(str(rack), message, evidence="Each has a ClusterUUID of zeros", remedy=_CHECK_SWITCH_TRAYS)
    elif len(rack.cliques) > allowed.value and not _strays(rack, expect):
        findings.fail(
            str(rack),
            f"Expected {counted(allowed.value, 'NVLink clique')} in {rack}, but found {len(rack.cliques)}",
            evidence="\n".join(f"{fold(hosts)}: {_clique(clique)}" for clique, hosts in rack.cliques.items()),
            basis=allowed.basis,
            remedy="Put the trays in one NVLink partition (`nv show sdn partition` on the switch trays), then reset "
            "their GPUs. If the rack is divided on purpose, set nvlink.cliques under expect.",
        )


def _report_missing_trays(
    rack: Rack, present: int, expected: Expected[int], domain: ImexDomain | None, expect: Expect, findings: Findings
) -> None:
    indexes = {tray.tray_index for tray in rack.trays.values() if tray.tray_index is not None}  # no break
    first = 1 if expected.value in indexes else 0
    absent = [index for index in range(first, first + expected.value) if index not in indexes]
    which = f": tray index {spans(absent)} is missing" if len(absent) == expected.value - present else ""
    slots = spans(tray.slot for tray in rack.trays.values() if tray.slot is not None)
    down = [node.line for node in (domain.nodes if domain else ()) if node.status == "UNAVAILABLE"]
    # Only the inventory can say that the missing tray is yours. A rack is not accepted without an answer.
    unstated = Status.UNKNOWN if expect.mode.acceptance else Status.WARN
    findings.add(
        Status.FAIL if expected.origin is Origin.INVENTORY else unstated,
        str(rack),
        f"Expected {expected.value} trays in {rack}, but found {present}{which}",
        evidence="\n".join([f"{fold(rack.trays)} answered" + (f", from slots {slots}" if slots else ""), *down[:3]]),
        basis=expected.basis,
        remedy="Check that the tray is powered, reachable and in the inventory, and that its GPU driver works. "
        "If you have only these trays, set nvlink.trays under expect.",
    )
