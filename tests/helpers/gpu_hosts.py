"""Hosts made from the lab's machines, with the output that their GPU tools would print. Nothing is booted."""

from seatrial.checks import judge
from seatrial.checks.sources import SOURCES
from seatrial.core.model import Evidence
from seatrial.core.structs import as_dict, replace
from seatrial.run.catalogue import built_in_checks
from tests.helpers.hosts import HOUR, Host, views_of
from tests.helpers.listings import listing
from tests.lab import Machine
from tests.lab.parts import gpu, nvlink

_LISTING_END = "/proc/sys/kernel/ostype:Linux\n"
GPU_CHECKS = [name for name in built_in_checks() if name.startswith(("gpu.", "nvlink.", "dcgm."))]


def host(platform="hgx-h100", gpus=None, every=None, called="node", **one):
    """A machine with `gpus` GPUs. `every` changes all of them; other keywords change GPU 1, or the only GPU."""
    machine = Machine(called, platform=platform, rails=0)
    machine.gpus = machine.gpus[:gpus]
    cards = machine.state(gpu.Gpus).cards
    for card in cards:
        vars(card).update(every or {})
    if one:
        vars(cards[:2][-1]).update(one)
    return machine


def without_switches(machine):
    machine.other_pci.clear()
    return machine


def host_of(machine, uptime_hours=24, **probes):
    """The machine as a `Host`. `probes` replace what it would print, as text or as Evidence."""
    nodes = ["ctl", "-uvm", *(card.index for card in machine.state(gpu.Gpus).cards)]
    printed = {
        "identity_listing": f"/proc/sys/kernel/hostname:{machine.name}\n/proc/sys/kernel/osrelease:6.8\n"
        f"/proc/sys/kernel/random/boot_id:{machine.boot_id}\n/proc/uptime:{uptime_hours * HOUR}.00 1.00\n"
        f"/sys/class/dmi/id/product_name:{machine.platform.product}\n{_LISTING_END}",
        "pci_listing": "".join(
            f"/sys/bus/pci/devices/{function.address}/{line}\n"
            for function in machine.pci
            for line in (
                f"uevent:PCI_CLASS={function.class_code:X}",
                f"uevent:PCI_ID={function.id.upper()}",
                *([f"uevent:DRIVER={function.driver}"] if function.driver else []),
                f"revision:{function.revision:#x}",
            )
        )
        + _LISTING_END,
        "gpu_query": gpu.query_xml(machine),
        "gpu_table": gpu.table(machine),
        "gpu_access_listing": "".join(f"usable /dev/nvidia{node}\n" for node in nodes) + "end\n",
        "topology_matrix": gpu.topology(machine),
        "nvlink_status": gpu.link_states(machine),
        "nvlink_errors": gpu.link_errors(machine),
        "nvlink_service_listing": f"{nvlink.units_shown(machine)}\n{nvlink.manager_version(machine)}\nend\n",
        "imex_listing": nvlink.imex_listing(machine),
        "imex_status": Evidence(not_run="tool", tool="nvidia-imex-ctl"),
        "dcgm_health_check": Evidence(not_run="tool", tool="dcgmi"),
    }
    if machine.platform_name in gpu.TRAY_PLATFORMS:
        printed["net_listing"] = listing({"operstate": "up", "flags": "0x1003", "mtu": 1500}, "/sys/class/net/eno1/")
        printed["ip_addresses"] = f"2: eno1    inet {machine.management.address} scope global eno1\n"
    return Host(printed | probes, name=machine.name, collected_at=1e9)


def evidence_of(machine, **options):
    return host_of(machine, **options).evidence()


def real_probes(machine):
    """The evidence of each nvidia-smi probe, from NVIDIA's own program; for the `probes` of the functions here."""
    names = ("gpu_query", "gpu_table", "topology_matrix", "nvlink_status", "nvlink_errors")
    return {name: gpu.real_output(machine, SOURCES[name].command) for name in names}


def view_of(machine, expect=None, peers=(), before=None, hours_ago=1, mode=None, earlier_hardware=None, **probes):
    """`before` is the same machine at the previous run."""
    subject = replace(host_of(machine, **probes), earlier=before and host_of(before), seconds_ago=hours_ago * HOUR)
    hosts = [*(host_of(peer) for peer in peers if peer.name != machine.name), subject]
    hosts = [replace(each, expect=expect or {}, target={"earlier_hardware": earlier_hardware}) for each in hosts]
    return views_of(*hosts, checks=GPU_CHECKS, **(as_dict(mode) if mode else {}))[-1]


def judged(check, machine, **options):
    return judge(built_in_checks()[check], view_of(machine, **options))


def results(machine, **options):
    view = view_of(machine, **options)
    return {check: judge(built_in_checks()[check], view) for check in GPU_CHECKS}


def complaints(machine, **options):
    """{check: status} for each check that neither passed nor skipped, except those blocked by another check."""
    return {
        check: result.status
        for check, result in results(machine, **options).items()
        if result.status not in ("pass", "skip") and not result.blocked_by
    }
