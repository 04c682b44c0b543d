"""Rules for an IMEX domain, as `nvidia-imex-ctl -N` shows it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from seatrial.checks import Findings
from seatrial.core.majority import majority
from seatrial.core.model import Finding, Status
from seatrial.core.text import counted
from seatrial.parsers.imex import ImexDomain, ImexNode

START_IMEX = "Check /etc/nvidia-imex/nodes_config.cfg and /var/log/nvidia-imex.log, then start nvidia-imex."
SAME_NODES = "Give every tray the same /etc/nvidia-imex/nodes_config.cfg, in the same order, and restart nvidia-imex."
_CHECK_NETWORK = "Check the management network and firewall between the trays, and read /var/log/nvidia-imex.log."
#: The states that last until someone acts, by a word of their name, each with its remedy.
_REFUSALS = {
    "VERSION": "Install the same version of the driver and of nvidia-imex on every tray.",
    "MAP": SAME_NODES,
    "ERROR": "Check the trays' IMEX credentials, in /etc/nvidia-imex/config.cfg.",
}
#: Kubernetes sizes a domain for a whole rack, and fills the unclaimed places with these.
_PLACEHOLDERS = ("compute-domain-daemon-", "127.")


def judge_domain(domain: ImexDomain, findings: Findings) -> None:
    """Judge saved output, which is the only evidence about the domain."""
    for _, finding in node_faults(domain):
        findings.append(finding)
    if (split := split_domain(domain)) is not None:
        findings.append(split)
    numbers = {node.number for node in domain.nodes}
    is_complete = domain.state and numbers and all(node.connections.keys() == numbers for node in domain.nodes)
    if not is_complete:
        findings.unknown("IMEX", "The output is incomplete", remedy="Give all that `nvidia-imex-ctl -N` prints.")
    elif domain.state != "UP" and not findings.items and not any(map(is_placeholder, domain.nodes)):
        findings.warn("IMEX", f"The IMEX domain is {domain.state}", remedy=_CHECK_NETWORK)


def is_placeholder(node: ImexNode) -> bool:
    return node.status == "UNAVAILABLE" and node.address.startswith(_PLACEHOLDERS)


def node_faults(domain: ImexDomain) -> Iterator[tuple[ImexNode | None, Finding]]:
    """Each node that is not ready, or that is cut off from nodes which reach each other. None stands for all."""
    if domain.nodes and all(node.status == "UNAVAILABLE" for node in domain.nodes):
        message = f"The IMEX domain is down: none of its {counted(len(domain.nodes), 'node')} answers"
        remedy = f"If jobs start IMEX here, ask again within a job. Otherwise: {START_IMEX}"
        yield None, Finding(Status.FAIL, "IMEX", message, domain.nodes[0].line, remedy)
        return
    for node in domain.nodes:
        is_connected = any(peer.connections.get(node.number) == "CONNECTED" for peer in domain.nodes)
        if node.status == "UNAVAILABLE" and is_connected:
            continue  # Its command service is off.
        if not (node.is_ready or is_placeholder(node)):
            # The other states are those of a daemon that is starting, or waiting for its peers.
            severity = Status.FAIL if node.status == "UNAVAILABLE" else Status.WARN
            message = f"IMEX on {_name(node)} is {node.status}, so jobs cannot use NVLink to it"
            yield node, Finding(severity, _name(node), message, node.line, START_IMEX)
    broken = _broken_links(domain)
    for node in _outliers(domain):
        states = [state for pair, state in broken.items() if node.number in pair]
        severity, state, remedy = _worst(states)
        message = f"IMEX on {_name(node)} is not connected to {counted(len(states), 'other node')} ({state})"
        yield node, Finding(severity, _name(node), message, _versions(domain) or node.line, remedy)


def split_domain(domain: ImexDomain) -> Finding | None:
    """The broken connections that no single node explains."""
    outliers = {node.number for node in _outliers(domain)}
    broken = {pair: state for pair, state in _broken_links(domain).items() if outliers.isdisjoint(pair)}
    if not broken:
        return None
    severity, state, remedy = _worst(list(broken.values()))
    names = {node.number: _name(node) for node in domain.nodes}
    pairs = "\n".join(f"{names[a]} and {names[b]}: {state}" for (a, b), state in list(broken.items())[:4])
    message = f"IMEX is not connected between {counted(len(broken), 'pair')} of ready nodes ({state})"
    return Finding(severity, "IMEX", message, f"{_versions(domain)}\n{pairs}".strip(), remedy)


def _name(node: ImexNode) -> str:
    return node.hostname if node.hostname and node.hostname != "N/A" else node.address


def _broken_links(domain: ImexDomain) -> dict[tuple[int, int], str]:
    """The state of each pair of ready nodes that is not connected in both directions."""
    ready = {node.number: node for node in domain.nodes if node.is_ready}
    broken: dict[tuple[int, int], str] = {}
    for number, node in ready.items():
        for peer, state in node.connections.items():
            if peer in ready and peer != number and state != "CONNECTED":
                pair = (min(number, peer), max(number, peer))
                broken[pair] = state if _remedy_for(state) else broken.get(pair, state)
    return broken


def _outliers(domain: ImexDomain) -> list[ImexNode]:
    """The nodes that are cut off from most others, if they are the minority."""
    ready = [node for node in domain.nodes if node.is_ready]
    lost = Counter(number for pair in _broken_links(domain) for number in pair)
    cut_off = [node for node in ready if 2 * lost[node.number] > len(ready)]
    return cut_off if 2 * len(cut_off) < len(ready) else []


def _remedy_for(state: str) -> str | None:
    return next((remedy for word, remedy in _REFUSALS.items() if word in state), None)


def _worst(states: list[str]) -> tuple[Status, str, str]:
    """The severity, the state in words, and the remedy."""
    lasting = [state for state in states if state not in ("RECOVERING", "AUTHENTICATING")]
    state = max(lasting or states, key=lambda state: bool(_remedy_for(state)))
    return (
        Status.FAIL if lasting else Status.WARN,
        state.lower().replace("_", " "),
        _remedy_for(state) or _CHECK_NETWORK,
    )


def _versions(domain: ImexDomain) -> str:
    usual = majority(node.version for node in domain.nodes if node.version)
    odd = [node.line for node in domain.nodes if node.version and not (usual and node.version == usual.value)]
    return "\n".join(odd[:4]) if len({node.version for node in domain.nodes if node.version}) > 1 else ""
