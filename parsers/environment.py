"""Whether a host is bare metal, a virtual machine or a container, and how its kernel was started."""

from __future__ import annotations

from msgspec import Struct

from seatrial.parsers import sysfs

_CONTAINER_FILES = "/.dockerenv /run/.containerenv /run/systemd/container /run/secrets/kubernetes.io /.singularity.d"
_FILES = ["/proc/cmdline", "/sys/hypervisor/type", *sysfs.under("/sys/class/dmi/id", ["sys_vendor", "product_name"])]
COMMAND = f"""for f in {_CONTAINER_FILES}; do [ -e $f ] && echo /container:$f; done
for f in /dev/ipmi0 /dev/ipmi/0; do [ -e $f ] && echo /bmc:$f; done
for f in /sys/firmware/dmi/entries/38-0 /sys/class/ipmi/ipmi0; do [ -e $f ] && echo /bmc_interface:$f; done
for f in /sys/module/*; do modules="$modules ${{f##*/}}"; done; echo "/modules:$modules"
echo "/arch:$(uname -m)"
[ -e /dev/infiniband ] || echo /no_rdma_nodes:yes
grep -sH ^CapBnd /proc/self/status
grep -sqw hypervisor /proc/cpuinfo && echo /hypervisor:yes
{sysfs.command(*_FILES)}"""
_CAP_SYS_ADMIN = 1 << 21
# An arm64 guest has no CPU flag to show it.
_VIRTUAL_PRODUCTS = ("qemu", "kvm", "vmware", "virtual machine", "openstack", "google compute engine", "amazon ec2")


class Environment(Struct, frozen=True):
    is_virtual: bool
    is_container: bool
    has_bmc: bool
    #: The firmware's tables or the kernel list a BMC, whether or not it has a device node.
    lists_bmc: bool
    arch: str | None
    cmdline: tuple[str, ...]
    modules: frozenset[str]
    #: Not even root can get CAP_SYS_ADMIN here.
    is_unprivileged: bool = False
    #: A container that sees its host's RDMA devices in /sys, but was not given them.
    is_without_rdma: bool = False


def parse(text: str) -> Environment:
    files = sysfs.parse(text)
    product = " ".join(content for path, content in files.items() if path.startswith("/sys/class/dmi")).lower()
    is_virtual_product = any(name in product for name in _VIRTUAL_PRODUCTS) and ".metal" not in product
    capabilities = sysfs.integer(files.get("/proc/self/status", "").removeprefix("CapBnd:"), 16)
    return Environment(
        is_virtual=is_virtual_product or "/hypervisor" in files or "/sys/hypervisor/type" in files,
        is_container="/container" in files,
        has_bmc="/bmc" in files,
        lists_bmc="/bmc_interface" in files,
        arch=files.get("/arch") or None,
        cmdline=tuple(files.get("/proc/cmdline", "").split()),
        modules=frozenset(files.get("/modules", "").split()) - {"*"},
        is_unprivileged=capabilities is not None and not capabilities & _CAP_SYS_ADMIN,
        is_without_rdma="/container" in files and "/no_rdma_nodes" in files,
    )
