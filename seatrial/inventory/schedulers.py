"""Lists hosts and their state from Slurm and Kubernetes."""

from __future__ import annotations

import json
import os

from msgspec import Struct

from seatrial.core import hostnames
from seatrial.core.errors import UsageError
from seatrial.core.programs import output_of

_OUT_OF_SERVICE = ("drain", "down", "fail", "maint", "inval", "future", "reboot", "powered_down", "powering_")
#: These are suffixes on the state of a node that is off, powering down or up, rebooting, or reserved for maintenance.
#: One that only waits to reboot or power down (@, !) is still given jobs.
_OUT_OF_SERVICE_FLAGS = ("~", "%", "#", "^", "$")


class NodeState(Struct, frozen=True):
    scheduler: str
    state: str
    reason: str | None
    #: The scheduler sends it no new work.
    drained: bool


def slurm_nodes(partition: str) -> dict[str, NodeState]:
    """Return the nodes of a partition, of `all` partitions, or of the current `allocation`."""
    chosen = ["--all"] if partition == "all" else [f"--partition={partition}"]
    if partition == "allocation":
        if not os.environ.get("SLURM_JOB_NODELIST"):
            raise UsageError("--slurm allocation: SLURM_JOB_NODELIST is not set; run it under salloc or sbatch")
        chosen = ["--all", "--nodes=" + os.environ["SLURM_JOB_NODELIST"]]
    nodes: dict[str, NodeState] = {}
    budget = hostnames.HostBudget()
    for line in output_of("sinfo", "--noheader", "--Node", "--format=%N|%T|%E", *chosen).splitlines():
        if line.count("|") >= 2:
            names, state, reason = (cell.strip() for cell in line.split("|", 2))
            drained = state.startswith(_OUT_OF_SERVICE) or state.endswith(_OUT_OF_SERVICE_FLAGS)
            node = NodeState("slurm", state, None if reason == "none" else reason, drained)
            nodes |= dict.fromkeys(budget.expand(names), node)
    if not nodes:
        raise UsageError(f"--slurm {partition}: sinfo lists no node")
    return nodes


def kubernetes_nodes(selector: str) -> dict[str, NodeState]:
    """Return the nodes that match a label selector, or `all`."""
    chosen = [] if selector == "all" else [f"--selector={selector}"]
    text = output_of("kubectl", "get", "nodes", "--output=json", *chosen)
    nodes = {}
    try:
        for node in json.loads(text)["items"]:
            cordoned = bool(node.get("spec", {}).get("unschedulable"))
            conditions = {each["type"]: each["status"] for each in node.get("status", {}).get("conditions", ())}
            state = "Ready" if conditions.get("Ready") == "True" else "NotReady"
            state += ",SchedulingDisabled" if cordoned else ""
            nodes[node["metadata"]["name"]] = NodeState("kubernetes", state, "cordoned" if cordoned else None, cordoned)
    except (ValueError, KeyError, TypeError, AttributeError):
        raise UsageError("--kubernetes: kubectl did not print a list of nodes") from None
    if not nodes:
        raise UsageError(f"--kubernetes {selector}: kubectl lists no node")
    return nodes
