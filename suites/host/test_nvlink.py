"""The NVLinks of each GPU."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from seatrial.checks import Baseline, Expect, Expected, Findings, Key, check
from seatrial.core.errors import NotApplicable, Unknown
from seatrial.core.gpu import Gpu, part_at, require_responsive
from seatrial.core.model import Status
from seatrial.fixtures.host.counters import Window
from seatrial.fixtures.host.nvlink import NVLINK_LINKS
from seatrial.parsers.nvidia_topo import Topology, TopologyRow
from seatrial.parsers.nvlink import GpuLinks
from seatrial.suites.rules.gpu import UNREADABLE

SPEED = Key("nvlink.speed_gbyte_s", float, "The minimum speed of an NVLink. Default: that of the host's fastest.")
ERRORS = Key("nvlink.errors_per_hour", float, "The rate of one kind of error on one NVLink to warn at. Default 10.")

# A GPU with this many links uses NVSwitch, or a bridge to exactly one other card.
_SWITCHED_LINKS = 8
_FULL_BOARD = 8
_RECOVERIES_PER_HOUR = 1 / 24
_SATURATED = (2**16 - 1, 2**32 - 1)
_REMEDY = "Drain the node and reboot it. If the fault persists, reseat the GPU or its bridge, or have it replaced."
_CAUSES = ("nvlink.switches", "nvlink.fabric_manager")


def _numbers(links: Iterable[int]) -> str:
    return ", ".join(map(str, sorted(links)))


def _require_readable(listed: Sequence[GpuLinks]) -> None:
    for links in listed:
        if links.unreadable:
            raise Unknown(f"a link of {links.label} cannot be read", evidence=links.unreadable, remedy=UNREADABLE)


@check(caused_by=_CAUSES)
def test_state(gpu_links: list[GpuLinks], gpus: list[Gpu] | None, expect: Expect, findings: Findings) -> None:
    """Each GPU has all its NVLinks active. A card with no bridge, or a lone GPU of a virtual machine, needs none."""
    configured = expect(NVLINK_LINKS)
    # Without the list of GPUs, the links may be those of only some GPUs of a full board.
    is_excerpt = gpus is None
    is_full_board = is_excerpt or len(gpu_links) + sum(gpu.is_unresponsive for gpu in gpus or ()) >= _FULL_BOARD
    has_links = any(links.active or (is_full_board and links.designed_links) for links in gpu_links)
    if not (configured or is_excerpt or has_links):
        _require_readable(gpu_links)
        raise NotApplicable("no NVLink is connected")
    for links in (links for links in gpu_links if not links.unreadable):
        part, found = part_at(gpus, links.index), len(links.active)
        expected = configured or _links_needed(links, gpu_links, is_full_board)
        lists_inactive = links.inactive or links.all_inactive
        if expected and found < expected.value:
            is_truncated = links.shortened or (links is gpu_links[-1] and max(links.speeds, default=-1) < found)
            if is_excerpt and is_truncated and not lists_inactive:
                findings.unknown(part, f"The links of {links.label} are cut off", remedy="Provide the full output.")
                continue
            inactive = links.inactive or set(range(expected.value)) - set(links.active)
            findings.add(
                Status.FAIL if configured or _must_be_linked(links, gpu_links) else Status.WARN,
                part,
                f"Expected {expected.value} active NVLinks, but found {found} on {links.label}",
                evidence=f"Inactive links: {_numbers(inactive)}",
                basis=expected.basis,
                remedy=_REMEDY,
            )
        elif is_excerpt and lists_inactive and not (found or configured or links.is_desktop):
            remedy = "That is normal for a card with no bridge. If it has one, reseat the bridge and reboot the node."
            findings.warn(part, f"All NVLinks of {links.label} are inactive", remedy=remedy)
        # One bridge carries all the links of a desktop card; a server's card may have only some of its bridges.
        elif found and links.inactive and (not links.name or links.is_desktop):
            message = f"NVLink {_numbers(links.inactive)} of {links.label} is inactive, and others are active"
            findings.warn(part, message, remedy=_REMEDY)
    _require_readable(gpu_links)
    require_responsive(gpus)


def _is_switched(links: GpuLinks) -> bool:
    return (links.designed_links or 0) >= _SWITCHED_LINKS


def _must_be_linked(links: GpuLinks, all_links: Sequence[GpuLinks]) -> bool:
    """A virtual machine with one GPU of a board, or with a share of a cube mesh, leaves links unused."""
    is_lone = len(all_links) == 1 and not links.index and not links.active
    return not is_lone if _is_switched(links) else bool(links.designed_links and len(all_links) >= _FULL_BOARD)


def _links_needed(links: GpuLinks, all_links: Sequence[GpuLinks], is_full_board: bool) -> Expected[int] | None:
    if links.designed_links and is_full_board:
        return Expected(links.designed_links, f"the design of the {links.name}")
    # A share of a cube mesh is uneven by design, and a card may have no bridge.
    is_comparable = _is_switched(links) if links.designed_links else links.active
    most = max(len(other.active) for other in all_links if other.name == links.name)
    return Expected(most, "the host's other GPUs") if is_comparable else None


@check(caused_by=["nvlink.state", *_CAUSES])
def test_speed(gpu_links: list[GpuLinks], gpus: list[Gpu] | None, expect: Expect, findings: Findings) -> None:
    """Each active NVLink runs at its full speed."""
    fastest: dict[str, float] = {}
    for links in gpu_links:
        fastest[links.name] = max([fastest.get(links.name, 0), *links.active.values()])
    for links in gpu_links:
        expected = expect(SPEED) or Expected(fastest[links.name], "the host's other links")
        if slow := {link: speed for link, speed in links.active.items() if speed < expected.value}:
            findings.fail(
                part_at(gpus, links.index),
                f"Expected {expected.value:g} GB/s, but found {min(slow.values()):g} on NVLink {_numbers(slow)}"
                f" of {links.label}",
                evidence="\n".join(f"Link {link}: {speed:g} GB/s" for link, speed in slow.items()),
                basis=expected.basis,
                remedy=_REMEDY,
            )
    _require_readable(gpu_links)
    require_responsive(gpus)
    if not any(fastest.values()):
        raise NotApplicable("no NVLink is active")


@check(caused_by=["nvlink.state"])
def test_errors(
    gpu_link_errors: list[GpuLinks],
    gpus: list[Gpu] | None,
    counter_window: Window,
    baseline: Baseline,
    expect: Expect,
    findings: Findings,
) -> None:
    """No NVLink keeps counting errors, has to recover daily, or has saturated an error counter.

    The rate is that since the previous run, or else the average since boot. With only the counters,
    which have no time span, every error counts.
    """
    limit = expect.or_default(ERRORS, 0 if gpus is None else 10)
    earlier = {links.uuid: links.errors for links in baseline.get("gpu_link_errors") or ()}
    for links in (links for links in gpu_link_errors if links.counts_anything):  # no break
        part, before, lines = part_at(gpus, links.index), earlier.get(links.uuid, {}), {}
        for (link, name), count in links.errors.items():
            if count:  # Nearly all are 0, so this saves time.  # no break
                new = counter_window.growth(count, before.get((link, name)))
                per_hour = min(limit.value, _RECOVERIES_PER_HOUR) if "recovery" in name.lower() else limit.value
                if count in _SATURATED or (new.count and new.per_hour >= per_hour):
                    recent = f" ({new.count} new)" if new.count < count else ""
                    lines[link, name] = f"Link {link}: {name}: {count}{recent}"
        if total := sum(links.errors.values()):
            findings.measure(part, "nvlink_errors", total, counter=True)
        if lines:
            names = ", ".join(dict.fromkeys(name for _, name in lines))
            findings.warn(
                part,
                f"NVLink {_numbers({link for link, _ in lines})} of {links.label} has counted errors: {names}",
                evidence="\n".join(lines.values()),
                basis=limit.basis,
                remedy="Run `seatrial run -m stress`, and see if they grow. If so, reseat the GPU or have it replaced.",
            )
    _require_readable(gpu_link_errors)
    require_responsive(gpus)


@check(caused_by=["nvlink.state", *_CAUSES])
def test_topology(gpu_topology: Topology, gpus: list[Gpu] | None, expect: Expect, findings: Findings) -> None:
    """Through an NVSwitch every pair of GPUs has the same links; in a mesh or with bridges, each GPU has as many."""
    partitioned = {gpu.index for gpu in gpus or () if gpu.mig}
    rows = [row for row in gpu_topology.rows if row.index not in partitioned]
    if len(rows) < 2:
        raise NotApplicable("there is no pair of GPUs to link")
    best = {row.index: max(map(row.nvlinks_to, row.gpus), default=0) for row in rows}
    most = max(best.values(), default=0)
    configured = expect(NVLINK_LINKS)
    # Cards in bridged pairs also have many links, but each to one partner.
    is_switched = most >= _SWITCHED_LINKS and any(_partners(row) > 1 for row in rows)
    if is_switched or (configured and not most):
        expected = configured or Expected(most, "the host's other GPUs")
        weak = {index for index, links in best.items() if links < expected.value}
        for row in rows:
            others = [other for other in best if other in row.gpus]
            if row.index in weak or any(row.nvlinks_to(n) < expected.value for n in others if n not in weak):
                message = f"Expected NV{expected.value} from GPU {row.index} to every other GPU"
                part = part_at(gpus, row.index)
                findings.fail(part, message, evidence=_quote(row), basis=expected.basis, remedy=_REMEDY)
    # Half of a cube mesh, as a virtual machine has it, is uneven by design.
    elif gpu_topology.whole and (most > 2 or len(rows) >= 8):
        totals = {row.index: sum(map(row.nvlinks_to, row.gpus)) for row in rows}
        usual = max(totals.values())
        # Beside bridged cards, or as the fifth GPU of a workstation, one with no link is no fault.
        is_mesh = len(rows) in (4, 8) and sum(_partners(row) > 1 for row in rows) == len(rows) - 1
        for row in rows:
            if totals[row.index] < usual and (totals[row.index] or is_mesh):
                message = (
                    f"Expected {usual} NVLinks, as other GPUs have, but found {totals[row.index]} on GPU {row.index}"
                )
                findings.warn(part_at(gpus, row.index), message, evidence=_quote(row), remedy=_REMEDY)


def _partners(row: TopologyRow) -> int:
    return sum(row.nvlinks_to(other) > 0 for other in row.gpus)


def _quote(row: TopologyRow) -> str:
    return f"GPU{row.index} to " + ", ".join(f"GPU{other}: {path}" for other, path in row.gpus.items())
