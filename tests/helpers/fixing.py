"""What the tests of `seatrial fix` share."""

import contextlib
import re

from seatrial.core.structs import replace
from seatrial.run.hosts import resolve_hosts
from seatrial.run.options import HostOptions
from seatrial.tools.fixes.catalogue import FIXES
from seatrial.tools.fixes.host import HostSnapshot
from tests.lab import Lab, fleet
from tests.lab.parts.netplan import Netplan

HALVES = ("enp1s0f0np0", "enP2p1s0f0np0")
# The real netplan takes a quarter of a second to start, so its output is cached for each state of its files.
_CACHING_NETPLAN = """#!/bin/sh
root=${3:-}
cached=/run/lab/netplan$#.$(cd "$root/" && grep -asH '' etc/netplan/*.yaml | sha1sum | cut -c1-40)
if ! [ -e "$cached.code" ]; then
    /usr/sbin/netplan "$@" >"$cached.out" 2>"$cached.err"
    echo $? >"$cached.code"
    [ -z "$root" ] || sed -i "s|$root|@ROOT@|g" "$cached.err"
fi
cat "$cached.out"; sed "s|@ROOT@|$root|g" "$cached.err" >&2; exit "$(cat "$cached.code")"
"""


@contextlib.contextmanager
def quick_lab(machines):
    """A lab for tests that connect to each host dozens of times. This thread can reach its hosts."""
    for machine in machines:
        if machine.state(Netplan).in_use:
            machine.edits.insert(0, lambda tree: tree.write("/usr/local/sbin/netplan", _CACHING_NETPLAN, 0o755))
    with Lab(machines) as lab, lab.inside():
        with lab.access.ssh_config.open("a") as config:
            config.write(f"  ControlMaster auto\n  ControlPath {lab.folder}/%C\n  ControlPersist 5\n")
        yield lab


def sparks(count=2, mtu=9000):
    machines = fleet(count, "dgx-spark", "spark")
    for machine in machines:
        machine.state(Netplan).saves_mtu = mtu != 1500
        for nic in machine.nics:
            nic.mtu = mtu if nic.network else 1500
    return machines


def snapshot(lab, host):
    """The name, mode, owner and content of all that a fix may touch, and each MTU."""
    folders = "/etc/netplan /etc/modules-load.d /root/netplan-broken /var/lib/docker/buildkit"
    listing = f"find {folders} -printf '%p %m %u\\n' -type f -exec sha256sum {{}} + 2>/dev/null | sort"
    return lab.shell(host, f"{listing}; grep . /sys/class/net/*/mtu").stdout


def snapshots(lab):
    return {host: snapshot(lab, host) for host in lab.machines}


def change_id(done):
    return re.search(r"Making change (\S+)\.", done.stdout)[1]


def survey_of(lab, fix, hosts=None, **more):
    """For use in a `quick_lab`."""
    options = HostOptions(hosts=hosts or ",".join(lab.machines), ssh_config=str(lab.access.ssh_config), sudo=True)
    resolved = resolve_hosts(options)
    return HostSnapshot(FIXES[fix], resolved.targets, resolved.connect(), **more)


def cut_off(survey, cuts):
    """Disconnect each host permanently just after it journals a step, or just before it journals the step's end."""
    connections, lost = survey.connections, set()
    run = connections.run

    def run_until_lost(host, command, *arguments, **options):
        if host in cuts and (cut := f"echo '{cuts[host]}'") in command and host not in lost:
            lost.add(host)
            end = command.index("\n", command.index(cut)) if "begin" in cut else command.index(cut)
            run(host, f"{command[:end]}\nexit\n{command[end:]}", *arguments, **options)
        evidence = run(host, "true" if host in lost else command, *arguments, **options)
        return replace(evidence, cut_off="dropped the connection") if host in lost else evidence

    connections.run = run_until_lost
    return survey
