"""Rules for the output of ping: they tell a small MTU from packet loss and from a dead link."""

from __future__ import annotations

import re

from seatrial.checks.trial_result import Grade, Sample, Symptom, TrialResult
from seatrial.core.errors import ParseError
from seatrial.core.model import Status, Trial
from seatrial.core.regex import regex
from seatrial.core.structs import replace
from seatrial.core.text import counted
from seatrial.parsers import ping
from seatrial.parsers.ping import Ping
from seatrial.suites.rules.pairs import interrupted

#: The largest payload that fits the default MTU of 1500.
ETHERNET_PAYLOAD = 1472
_UNREACHABLE = regex(r"unreachable|no route|is down|time(d )?out|no answer|exceeded", re.IGNORECASE)
_CHECK_CABLE = "Check the port's error counters; reseat the cable, then swap it, the transceiver or the switch port."


def read_trial(trial: Trial) -> TrialResult:
    samples, symptoms, mtu = [], [], trial.setup["mtu"]
    for host, local_mtu in zip(trial.hosts, trial.setup["mtus"], strict=True):
        evidence = trial.outputs[host]
        if stopped := interrupted(evidence):
            return TrialResult(symptoms=[stopped])
        *texts, _ = evidence.stdout.split("next\n")
        if len(texts) != 3:
            raise ParseError(f"ping {evidence.cut_off or 'returned incomplete output'}")
        small, few, many = (ping.parse(text)[-1] for text in texts)
        full = replace(many, too_long=few.too_long, needs_fragmenting=few.needs_fragmenting, mtu=few.mtu)
        if full.too_long and local_mtu < mtu:
            remedy = f"Set MTU {mtu} on it, and in the host's network settings."
            symptoms.append(Symptom.of(f"Expected MTU {mtu}, but found {local_mtu}", full.too_long, remedy, host=host))
        elif symptom := diagnose(full, small, few):
            symptoms.append(symptom)
        if full.loss_percent is not None:
            details = {"mtu": mtu, "round_trip_ms": full.round_trip_ms[1] if full.round_trip_ms else None}
            samples.append(Sample(host, full.loss_percent, details=details))
    # The far end's small MTU explains why the near end gets no replies.
    return TrialResult(samples, [symptom for symptom in symptoms if symptom.host] or symptoms)


def diagnose(run: Ping, small: Ping | None = None, few: Ping | None = None) -> Symptom | None:
    """`small` and `few` are other runs on the same path: with small packets, and with this size."""
    size = f"{run.packet_bytes or run.payload_bytes}-byte packets" if run.payload_bytes else "Packets"
    mtu = f" (MTU {run.mtu})" if run.mtu else ""
    totals = f"{run.transmitted} packets transmitted, {run.received} received, {run.loss_percent or 0:g}% packet loss"
    lines = list((few or run).complaints)
    if run.transmitted is not None:
        lines.append(totals)
    evidence = "\n".join(lines)
    if run.needs_fragmenting:
        remedy = "Raise the MTU of the router that answered, or of the tunnel behind it."
        return Symptom.of(f"{size} are too large for a router{mtu}", run.needs_fragmenting, remedy)
    if run.too_long:
        remedy = "Raise the MTU of the sender's interface or route; `ip route get` shows one learnt from a router."
        return Symptom.of(f"{size} are too large for the sender's own interface or route{mtu}", run.too_long, remedy)
    if run.damaged:
        return Symptom.of(f"{size} come back corrupted", run.damaged, _CHECK_CABLE)
    # Windows counts a router's refusal as a reply.
    is_only_refused = run.received and not (run.replies or run.round_trip_ms) and _UNREACHABLE.search(evidence)
    if not run.transmitted or is_only_refused:
        return _without_summary(run, evidence)
    if run.duplicates and run.received == run.transmitted:
        remedy = "Look for two hosts with this address, a loop between switches, or a bond that the switch lacks."
        message = f"Expected one reply to each packet, but found {counted(run.duplicates, 'duplicate')}"
        return Symptom.of(message, evidence, remedy, Status.WARN, grade=Grade.MARGINAL)
    if run.received or (few and few.received):
        missing = run.transmitted - (run.received or 0)
        message = f"Expected no packet loss, but {run.loss_percent:g}% of {size.lower()} were lost"
        # One packet may be in flight when ping ends.
        grade, severity = (Grade.MARGINAL, Status.WARN) if missing == 1 else (Grade.BAD, Status.FAIL)
        return Symptom.of(message, evidence, _CHECK_CABLE, severity, grade=grade) if missing > 0 else None
    if small and small.received:
        remedy = "Raise the MTU of the switch port. If the hosts are cabled directly, compare their MTUs."
        return Symptom.of(f"{size} are dropped by a switch with a smaller MTU (small ones pass)", evidence, remedy)
    if small or (run.payload_bytes or 0) <= ETHERNET_PAYLOAD:
        remedy = "Check the cable, the switch port and its VLAN, the addresses, and any firewall that drops ICMP."
        return Symptom.of("The link is dead (100% packet loss)", evidence, remedy)
    remedy = "Ping again without -s. If that is answered, raise the MTU of the switch or the far end."
    return Symptom.of(f"{size} get no answer (100% packet loss)", evidence, remedy)


def _without_summary(run: Ping, evidence: str) -> Symptom:
    if any(_UNREACHABLE.search(line) for line in run.complaints):
        return Symptom.of("The far end is unreachable", evidence, "Check that the link is up, and has a route.")
    if run.skipped:
        return Symptom.of(f"Expected no packet loss, but {run.skipped} replies are missing", evidence, _CHECK_CABLE)
    return Symptom.of("ping printed no summary", evidence, "Run it again, with -c.", Status.UNKNOWN)
