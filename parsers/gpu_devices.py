"""The GPUs' device nodes, and whether each GPU still responds on the PCI bus."""

from __future__ import annotations

from msgspec import Struct

from seatrial.core.errors import ParseError

# sysfs remembers the revision that it read at boot, so only the configuration space shows a GPU that has gone.
_HEADER_BYTES = 12
COMMAND = f"""for node in /dev/nvidia[0-9]* /dev/nvidiactl /dev/nvidia-uvm; do
if [ -r "$node" ] && [ -w "$node" ]; then echo "usable $node"; elif [ -e "$node" ]; then echo "denied $node"; fi; done
[ -e /.dockerenv ] || [ -e /run/.containerenv ] || [ -e /.singularity.d ] ||
[ -n "${{container-}}${{KUBERNETES_SERVICE_HOST-}}${{NVIDIA_VISIBLE_DEVICES-}}" ] && echo container
command -v nvidia-modprobe >/dev/null && echo modprobe
set -- /sys/bus/pci/drivers/nvidia/*:*/config
[ -e "$1" ] && echo bound "$@" && head -qc{_HEADER_BYTES} "$@" | od -An -v -tx1
echo end"""


class GpuAccess(Struct, frozen=True):
    usable: frozenset[str]
    #: Nodes that exist, but that their mode or a job's cgroup denies to this user.
    denied: frozenset[str]
    in_container: bool
    #: nvidia-modprobe makes missing nodes when a program first needs them.
    has_modprobe: bool
    #: The addresses of the GPUs whose configuration space reads as all ones, which lspci shows as "rev ff".
    off_the_bus: tuple[str, ...]

    def is_confined_to(self, count: int) -> bool:
        """Whether a container or a job has been given just this many GPUs."""
        return (self.in_container or bool(self.denied)) and count == sum(node[-1].isdigit() for node in self.usable)

    def share_of(self, on_bus: int) -> int | None:
        """How many GPUs a container or a job has been given, if that is only some of them."""
        return next((count for count in range(1, on_bus) if self.is_confined_to(count)), None)


def parse(text: str) -> GpuAccess:
    lines = [line.split() for line in text.splitlines() if line.strip()]
    if lines[-1:] != [["end"]]:
        raise ParseError("the listing of GPU devices is incomplete")
    usable, denied, bound = (
        [word for label, *words in lines if label == wanted for word in words]
        for wanted in ("usable", "denied", "bound")
    )
    octets = [word for words in lines if len(words[0]) == 2 for word in words]
    headers = [set(octets[start : start + _HEADER_BYTES]) for start in range(0, len(octets), _HEADER_BYTES)]
    addresses = [path.removesuffix("/config").rpartition("/")[2] for path in bound]
    if len(headers) != len(addresses):
        addresses, headers = [], []
    gone = tuple(address for address, header in zip(addresses, headers, strict=True) if header == {"ff"})
    return GpuAccess(frozenset(usable), frozenset(denied), ["container"] in lines, ["modprobe"] in lines, gone)
