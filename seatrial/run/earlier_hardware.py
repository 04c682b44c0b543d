"""Remembers each host's parts from run to run, so that one that loses some does not pass as a smaller host."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from seatrial.checks import HostView
from seatrial.core.model import EarlierHardware, Target
from seatrial.core.structs import replace
from seatrial.run.catalogue import built_in_checks
from seatrial.run.folder import RunFolder


def with_earlier_hardware(
    targets: Sequence[Target], baseline: RunFolder | None, history: Mapping[str, EarlierHardware] | None = None
) -> list[Target]:
    """Give each target the highest counts seen in the baseline run, the runs before it or the history.

    This precedes collection, so that the manifest of a run that is killed still hands the counts on.
    """
    has_run = baseline is not None and baseline.has_manifest()
    earlier = (
        baseline.fleet(baseline.manifest(), built_in_checks(with_loads=False).values())
        if baseline and has_run
        else None
    )
    found = []
    for target in targets:
        most = _merge((history or {}).get(target.name), target.earlier_hardware)
        if earlier and target.name in earlier.targets:
            view = earlier.view(target.name)
            most = _merge(most, _merge(view.target.earlier_hardware, _seen(view)))
        found.append(replace(target, earlier_hardware=most))
    return found


def _seen(view: HostView) -> EarlierHardware | None:
    if (identity := view.optional("identity")) is None:
        return None
    gpus, ports, drives = (len(view.optional(name) or ()) for name in ("bus_gpus", "network_ports", "nvme_drives"))
    return EarlierHardware(gpus, identity.product, identity.hostname, ports, drives)


def _merge(older: EarlierHardware | None, newer: EarlierHardware | None) -> EarlierHardware | None:
    """The higher of each count, unless the name now means another machine."""
    if not (older and newer and older.is_of(newer.product, newer.hostname or older.hostname)):
        return newer or older
    counts = {name: max(getattr(older, name), getattr(newer, name)) for name in ("gpus", "rdma_ports", "nvme_drives")}
    return replace(newer, **counts)
