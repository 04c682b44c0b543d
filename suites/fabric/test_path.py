"""The IP path between hosts."""

from __future__ import annotations

from collections.abc import Sequence

from seatrial.checks import Findings, Fleet, Maximum, Minimum, Trials, check
from seatrial.core.model import Trial
from seatrial.core.structs import replace
from seatrial.load.pairs import ssh
from seatrial.load.pairs.settings import TCP_FLOOR
from seatrial.suites.rules import iperf3, ping
from seatrial.suites.rules.pairs import interrupted, report_bad_links

SUBJECT = "fabric"
# It needs no bound, because any loss is an error.
PACKET_LOSS = Maximum("loss_percent", "%", read=ping.read_trial)
# On fast links the CPU is the bottleneck, and healthy hosts differ widely.
TCP_THROUGHPUT = Minimum("bandwidth_gbit_s", "Gb/s", TCP_FLOOR, fraction_of_peer_median=0.5, read=iperf3.read_trial)


@check(
    markers=["nightly"],
    caused_by=["net.mtu", "net.link", "net.addresses", "net.arp", "rdma.port_state"],
    limit=PACKET_LOSS,
)
def test_ping(ping_trials: Trials, findings: Findings) -> None:
    """Full-MTU packets cross every rail, unfragmented and without loss.

    It tells a small MTU on a host, in a switch or at a router from loss and from a dead link.
    """
    report_bad_links(ping_trials, PACKET_LOSS, findings)


@check(caused_by=["fabric.ping", "net.link", "net.addresses", "rdma.port_state"], limit=TCP_THROUGHPUT)
def test_tcp(tcp_trials: Trials, findings: Findings) -> None:
    """iperf3 throughput meets `fabric.tcp_gbit_s`, or half the peer median, in both directions on every rail."""
    remedy = "Check the port's rate, error counters and PCIe link, and the host's CPU load."
    report_bad_links(tcp_trials, TCP_THROUGHPUT, findings, remedy=remedy)


def _refusing_hosts(trials: Sequence[Trial], fleet: Fleet) -> set[str]:
    return ssh.refusing_hosts({(trial.hosts[0], trial.hosts[1]): trial.outputs["ssh"] for trial in trials})


def test_ssh(ssh_trials: Trials, findings: Findings) -> None:
    """Passwordless SSH works to and from other hosts on the fabric, as mpirun requires."""
    refused = ssh_trials.once(_refusing_hosts)
    for trial in ssh_trials:
        (near, far), evidence = trial.hosts, trial.outputs["ssh"]
        if symptom := interrupted(evidence):
            findings.append(replace(symptom.finding, component="ssh"))
        elif not ssh.reached_by(evidence) and ssh_trials.host == (far if far in refused else near):
            message = f"Refuses SSH from {near}" if far in refused else f"Cannot log in to {far} with SSH"
            findings.warn("ssh", message, evidence=evidence.last_lines(), remedy=ssh.setup_hint(near, far))
