"""Scanning fabrics through hosts, and attributing the findings."""

import io

import pytest

from seatrial.checks import Findings
from seatrial.core.errors import NotApplicable, Unknown, Unsupported
from seatrial.core.model import Evidence, Target
from seatrial.core.structs import replace
from seatrial.fixtures.host.infiniband import _sweep
from seatrial.load import Session
from seatrial.load.infiniband import diags
from seatrial.load.infiniband.diags import HostPort
from seatrial.load.infiniband.reading import Reading
from seatrial.load.infiniband.scan import Fabrics, FabricScan, scan_fabrics
from seatrial.parsers.infiniband.topology import topology_of
from seatrial.run.hosts import THIS_MACHINE
from seatrial.suites.host import test_ib as checks
from seatrial.tools.fabric.live import stream
from seatrial.transport import frames
from seatrial.transport.backends import SshOptions
from seatrial.transport.remote import Connections
from tests.helpers.infiniband import CLEAN, HCA, HEALTHY_LINK, LISTING, host_ports, on_a_second_fabric


def scanned(links, errors=lambda: Evidence(CLEAN)):
    calls, ports = [], host_ports()

    def run(host, command, seconds):
        calls.append(command.split()[0])
        return links(host) if command.startswith("iblinkinfo") else errors()

    return FabricScan(list(scan_fabrics(ports, ports, run, sample_seconds=0.001))), calls


def test_each_of_two_fabrics_is_read_once():
    ports, (others, other_listing), sweeps = host_ports(), on_a_second_fabric(), []

    def run(host, command, seconds):
        sweeps.append(command)
        return Evidence(other_listing if "mlx5_9" in command else LISTING)

    trials = list(scan_fabrics(ports + others, ports + others, run, sample_seconds=None))
    assert len(sweeps) == len(trials) == 2
    assert set(trials[0].hosts) == set(trials[1].hosts) == {each.host for each in ports}


def test_a_host_that_cannot_read_the_fabric_hands_over_to_the_next():
    first = host_ports()[0].host
    found, calls = scanned(lambda host: Evidence(stderr="no", returncode=1) if host == first else Evidence(LISTING))
    assert first in found.seen and first not in found.readings and calls[-2:] == ["iblinkinfo", "ibqueryerrors"]


@pytest.mark.parametrize(
    ("links", "errors", "check", "error"),
    [
        (Evidence(LISTING, cut_off="gave no answer"), None, checks.test_links, Unknown),
        (Evidence("rubbish"), None, checks.test_cabling, Unknown),
        (Evidence(stderr="client_register for mgmt 1 failed", returncode=255), None, checks.test_links, Unsupported),
        (Evidence(LISTING), Evidence(""), checks.test_errors, Unknown),
        (Evidence(LISTING), Evidence(CLEAN, returncode=255), checks.test_errors, Unknown),
    ],
)
def test_what_cannot_be_read_does_not_pass(links, errors, check, error):
    found, _ = scanned(lambda host: links, lambda: errors)
    with pytest.raises(error):
        check(Fabrics(next(iter(found.readings.values())), found), Findings())


def test_a_fabric_that_may_not_be_read_is_ignored_beside_one_that_was():
    found, _ = scanned(lambda host: Evidence(LISTING))
    [readings] = found.readings.values()
    checks.test_links(Fabrics([*readings, Reading(read_error=NotApplicable("virtual"))], found), findings := Findings())
    assert findings.items == []
    with pytest.raises(Unknown):
        checks.test_links(Fabrics([*readings, Reading(read_error=Unknown("cut off"))], found), Findings())


def test_counters_that_are_not_zero_are_watched_and_their_fault_is_the_hosts():
    ports, counts = host_ports()[1], iter((40, 90))

    def errors():
        row = f"GUID {ports.guid} port 1: [SymbolErrorCounter == {next(counts)}]"
        return Evidence(f'Errors for "{ports.description}"\n {row}\n## 40 ports checked, 1 ports have', returncode=1)

    found, _ = scanned(lambda host: Evidence(LISTING), errors)
    of_the_fabric, of_the_host = Findings(), Findings()
    checks.test_errors(Fabrics(next(iter(found.readings.values())), found), of_the_fabric)
    checks.test_host_links(found, Target(ports.host), of_the_host)
    assert of_the_fabric.items == []
    assert [(f.severity, f.part_id, f.message[-5:]) for f in of_the_host.items] == [("fail", ports.device, "by 50")]
    with pytest.raises(Unsupported):
        checks.test_host_links(found, Target("elsewhere"), Findings())


def test_hosts_that_tell_the_fabric_no_name_are_told_apart():
    assert str(replace(HCA, description="localhost HCA-1")) == "localhost HCA-1 0x3"
    nameless = topology_of(
        [replace(HEALTHY_LINK, peer=replace(HCA, description="MT4129 ConnectX7 Mellanox Technologies"))]
    )
    ports = {"0x3": HostPort("node01", "node01", "mlx5_4", 1, "0x3")}
    assert str(diags.with_host_names(nameless, ports).links[0]) == "leaf01 port 33 <-> node01 mlx5_4"


def test_a_listing_may_be_longer_than_a_probes_output(monkeypatch):
    monkeypatch.setattr(frames, "MAX_STDOUT_BYTES", 1000)
    connections, command = Connections([THIS_MACHINE], SshOptions()), "seq 5000"
    session, copy = Session("", None, connections, print), io.BytesIO()
    session.start = lambda *arguments, root, **more: Session.start(session, *arguments, **more)
    assert _sweep(session, "localhost", command, 60).output().split() == [str(n + 1) for n in range(5000)]
    assert stream(connections, "localhost", command, 60, copy, root=False).complete()
    assert copy.getvalue().endswith(b"\n4999\n5000\n")
    assert _sweep(session, "localhost", f"{command}; exit 1", 60).cut_off
