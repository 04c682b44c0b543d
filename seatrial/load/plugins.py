"""The plugins through which NCCL reaches the networks that it does not know by itself."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from shlex import quote

from msgspec import Struct


class Plugin(Struct, frozen=True):
    title: str
    #: The value of NCCL_NET that demands it.
    network: str
    #: What to check when NCCL does not use it.
    remedy: str
    #: Where its installer puts it.
    folders: Sequence[str] = ()
    #: Its maker's bash script of settings.
    script: str | None = None
    #: The settings that no script makes, given the data interfaces and the control interface.
    settings: Callable[[Sequence[str], str | None], Mapping[str, str]] = lambda data, control: {}
    #: Google's receive daemon must run beside each job.
    needs_daemon: bool = False

    @property
    def set_up(self) -> str:
        """POSIX sh that puts it within NCCL's reach, after any library that the user chose."""
        lines = [
            f'[ ! -d {folder} ] || export LD_LIBRARY_PATH="${{LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}}"{folder}'
            for folder in self.folders
        ]
        if self.script:
            run = quote('NCCL_LIB_DIR=${0%/*}; . "$0" >&2; set -o posix; export -p')
            keep = "grep -E '^export (NCCL_|LD_LIBRARY_PATH=)'"
            lines.append(f'[ ! -r {self.script} ] || eval "$(bash -c {run} {self.script} </dev/null | {keep})"')
        return "".join(f"{line}\n" for line in lines)


def _tcpxo(data: Sequence[str], control: str | None) -> dict[str, str]:
    return {"NCCL_FASTRAK_IFNAME": ",".join(data), **({"NCCL_FASTRAK_CTRL_DEV": control} if control else {})}


def _tcpx(data: Sequence[str], control: str | None) -> dict[str, str]:
    """TCPX comes with no script. The tuning is that of Google's health checks."""
    return {
        "NCCL_GPUDIRECTTCPX_SOCKET_IFNAME": ",".join(data),
        **({"NCCL_GPUDIRECTTCPX_CTRL_DEV": control} if control else {}),
        "NCCL_CROSS_NIC": "0",
        "NCCL_ALGO": "Ring",
        "NCCL_PROTO": "Simple",
        "NCCL_NSOCKS_PERTHREAD": "4",
        "NCCL_SOCKET_NTHREADS": "1",
        "NCCL_NET_GDR_LEVEL": "PIX",
        "NCCL_P2P_PXN_LEVEL": "0",
    }


_OFI_FOLDERS = ("lib", "lib64", "lib/x86_64-linux-gnu", "lib/aarch64-linux-gnu")
PLUGINS = {
    "efa": Plugin(
        "EFA",
        "AWS Libfabric",
        "Install aws-ofi-nccl where the job runs (AWS's EFA installer has it), and check that `fi_info -p efa` lists "
        "every adapter there. A container needs /dev/infiniband.",
        (
            *(f"/opt/amazon/ofi-nccl/{folder}" for folder in _OFI_FOLDERS),
            *("/opt/aws-ofi-nccl/lib", "/opt/amazon/efa/lib", "/opt/amazon/efa/lib64"),
        ),
        settings=lambda data, control: {"FI_PROVIDER": "efa"},
    ),
    "slingshot": Plugin(
        "Slingshot",
        "AWS Libfabric",
        "Under `load:`, give `nccl_env` an LD_LIBRARY_PATH with aws-ofi-nccl, and check that `fi_info -p cxi` lists "
        "the adapters. A container needs /dev/cxi*.",
    ),
    "tcpx": Plugin(
        "GPUDirect-TCPX",
        "GPUDirectTCPX_v7",
        "Install Google's plugin in /var/lib/tcpx/lib64, and check that its receive daemon (tcpgpudmarxd) runs.",
        ("/var/lib/tcpx/lib64",),
        settings=_tcpx,
        needs_daemon=True,
    ),
    "tcpxo": Plugin(
        "GPUDirect-TCPXO",
        "FasTrak",
        "Install Google's plugin in /var/lib/tcpxo/lib64, and check that /dev/dmabuf_import_helper exists and the "
        "receive daemon (rxdm) runs.",
        ("/var/lib/tcpxo/lib64",),
        "/var/lib/tcpxo/lib64/nccl-env-profile.sh",
        _tcpxo,
        needs_daemon=True,
    ),
    "gib": Plugin(
        "gIB",
        "gIB",
        "Install Google's nccl-gib package, so that /usr/local/gib exists where the job runs.",
        ("/usr/local/gib/lib64",),
        "/usr/local/gib/scripts/set_nccl_env.sh",
    ),
}
