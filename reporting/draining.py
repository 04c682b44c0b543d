"""The hosts to keep jobs off, and the commands that would do it. Nothing here runs one."""

from __future__ import annotations

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping

from seatrial.core.hostnames import fold
from seatrial.core.model import Health, Status
from seatrial.core.regex import regex
from seatrial.core.text import one_line
from seatrial.reporting.campaign import Campaign
from seatrial.reporting.campaign.standing import REJECTED
from seatrial.reporting.results import Results

_MOST_REASON_CHARACTERS = 200
#: The node in `user@node:port` or in a testinfra URL.
_NODE = regex(r"(?:\w+://)?(?:[^@/]*@)?([A-Za-z0-9_][\w.-]*)(?::\d+)?(?:\?.*)?", re.ASCII)


def bad_nodes(results: Results, *, unreachable: bool = False) -> list[str]:
    """Those with a `fail` of their own, and on request those that could not be reached."""
    lost = results.summary.failed_connections if unreachable else {}
    return [host for host in results.hosts if host in lost or results.summary.health(host) is Health.CRITICAL]


def rejected_nodes(campaign: Campaign, *, unreachable: bool = False) -> list[str]:
    lost = campaign.unreachable if unreachable else set()
    return [host for host in campaign.hosts if host in lost or campaign.standings[host].state == REJECTED]


def slurm_commands(results: Results, *, unreachable: bool = False) -> Iterator[str]:
    by_reason, remarks = _to_drain(results, unreachable)
    yield from remarks
    for reason, nodes in by_reason.items():
        yield shlex.join(["scontrol", "update", f"NodeName={fold(nodes)}", "State=DRAIN", f"Reason={reason}"])


def kubernetes_commands(results: Results, *, unreachable: bool = False) -> Iterator[str]:
    """Cordoning is what Slurm calls draining: running jobs finish, and no more start."""
    by_reason, remarks = _to_drain(results, unreachable)
    yield from remarks
    for reason, nodes in by_reason.items():
        yield from (f"# {reason}", shlex.join(["kubectl", "cordon", *nodes]))


def _to_drain(results: Results, unreachable: bool) -> tuple[dict[str, list[str]], list[str]]:
    by_reason, remarks = defaultdict(list), []
    lost = results.summary.failed_connections
    if unreachable and len(results.hosts) > 1 and all(host in lost for host in results.hosts):
        remarks.append("# seatrial: no host was reached, so none is drained for that: suspect the controller's access")
        unreachable = False
    for host in bad_nodes(results, unreachable=unreachable):
        node = _NODE.fullmatch(host)
        if host in results.summary.drained:
            remarks.append(one_line(f"# {host} is out of service already ({results.summary.drained[host]})"))
        elif not node or node[1] == "localhost":
            remarks.append(one_line(f"# {host} failed, but that is not a node's name: give --hosts its name"))
        else:
            by_reason[_reason(results, host, lost)].append(node[1])
    return by_reason, remarks


def _reason(results: Results, host: str, lost: Mapping[str, str]) -> str:
    failed = {check: v for check, v in results.verdicts[host].items() if v.status is Status.FAIL and not v.about}
    text = next((verdict.summary for verdict in failed.values()), lost.get(host, ""))
    return one_line(f"seatrial: {', '.join(failed) or 'unreachable'}: {text}")[:_MOST_REASON_CHARACTERS]
