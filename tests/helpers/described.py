"""Hosts described by the values of their fixtures, for testing the rules of network checks without the lab."""

from ipaddress import IPv4Address
from types import SimpleNamespace

import pytest

from seatrial.core.model import Evidence
from seatrial.core.structs import replace
from seatrial.parsers.identity import Identity
from seatrial.parsers.sysfs.net import Interface
from seatrial.parsers.sysfs.pci import PciDevice
from seatrial.parsers.sysfs.rdma import Gid, RdmaPort
from tests.helpers.hosts import DAY, HOUR, Host, judge_hosts  # noqa: F401

DOWN = {"state": "DOWN", "physical_state": "Polling"}


def _address(n):
    return f"0000:{0x10 + n:02x}:00.0"


def ib(n=0, **changes):
    port = RdmaPort(f"mlx5_{n}", 1, "ACTIVE", "LinkUp", 400, "InfiniBand", firmware="28.43.1014", board_id="MT_838")
    return replace(port, **{"model": "MT4129", "pci_address": _address(n), "card": _address(n)[:-2], **changes})


def roce(n=0, ip=None, **changes):
    digits = IPv4Address(ip or 0).packed.hex()
    gids = (Gid(3, f"{'0000:' * 5}ffff:{digits[:4]}:{digits[4:]}", "RoCE v2", f"eth{n}"),) if ip else ()
    return ib(n, **{"link_layer": "Ethernet", "interface": f"eth{n}", "gids": gids, **changes})


def nic(n=0, *addresses, **changes):
    interface = Interface(f"eth{n}", "up", True, 9000, None, 400_000, addresses, _address(n), None, False, None)
    return replace(interface, **changes)


def pci(n=0, id="15b3:1021", class_code=0x0207, driver="mlx5_core", numa_node=0):
    return PciDevice(_address(n), id, class_code, driver, numa_node, 0)


class Earlier:
    """A stand-in for `Baseline`."""

    def __init__(self, seconds_ago=None, **values):
        self.seconds_ago, self.get = seconds_ago, values.get


def host(*parts, expect=None, kernel="6.8.0", hostname=None, uptime=DAY, profile=None, **values):
    """Ports, interfaces and PCI devices in any order, and any other fixture by its name."""
    of = {kind: [part for part in parts if isinstance(part, kind)] for kind in (RdmaPort, Interface, PciDevice)}
    identity = Identity(hostname, kernel, None, uptime, "Vendor", "Product", None, "2.4.4")
    given = {"listed_ports": of[RdmaPort], "interfaces": of[Interface], "pci_devices": of[PciDevice]}
    given |= {"identity": identity, "baseline": Earlier(), "net_counters": {}}
    given |= {"profile": profile and SimpleNamespace(name="site", expect=profile, warn_only=())}
    given |= {"switch_manager_listing": Evidence(), "ip_addresses": Evidence(), "environment": None}
    return Host(given=given | values, expect=expect or {})


def _with_hostname(host, default):
    identity = host.given["identity"]
    return replace(host, given=host.given | {"identity": replace(identity, hostname=identity.hostname or default)})


def results(check_id, hosts, **mode):
    """The check's result on each host. They are named h1, h2 ..."""
    return judge_hosts(check_id, *(_with_hostname(host, f"h{n}") for n, host in enumerate(hosts, 1)), **mode)


def table(check_id, rows, **mode):
    """Make a test from {name: (a host or a list of hosts, the first host's verdict, expected words ...)}.

    The verdict is `pass`, `skip`, or the severity of each finding.
    """

    @pytest.mark.parametrize("row", rows.values(), ids=list(rows))
    def test(row):
        hosts, verdict, *words = row
        result = results(check_id, hosts if isinstance(hosts, list) else [hosts], **mode)[0]
        assert (" ".join(finding.severity for finding in result.findings) or result.status) == verdict, result
        assert "internal error" not in result.message
        assert [word for word in words if word not in repr(result)] == []

    return test
