"""The operating system's release, and the versions of NVIDIA's toolkits."""

from __future__ import annotations

from msgspec import Struct

from seatrial.core.regex import regex
from seatrial.parsers import sysfs

COMMAND = """if [ -r /usr/local/cuda/version.json ]
then grep -HA4 '"cuda" *:' /usr/local/cuda/version.json | tr -d '\\n'; echo
elif command -v nvcc >/dev/null; then echo "/nvcc:$(nvcc --version | grep release)"; fi
[ -e /etc/nv_tegra_release ] && echo "/jetpack:$(dpkg-query -W -f '${Version}' nvidia-jetpack 2>/dev/null)"
""" + sysfs.command("/etc/os-release", "/etc/nv_tegra_release")
_CUDA = regex(r'"version" *: *"(\d+\.\d+)|release (\d+\.\d+)')
_TEGRA = regex(r"# (R\d+) \(release\), REVISION: ([\d.]+)")


class OsRelease(Struct, frozen=True):
    name: str | None
    version: str | None
    pretty: str | None


class Software(Struct, frozen=True):
    os: OsRelease
    #: The toolkit's, as `12.8`; not the highest that the driver supports.
    cuda: str | None
    jetpack: str | None


def parse(text: str) -> Software:
    files = sysfs.parse(text)
    release = {key: value.strip("\"' ") for key, value in sysfs.uevent(files.get("/etc/os-release")).items()}
    cuda = _CUDA.search(files.get("/usr/local/cuda/version.json") or files.get("/nvcc", ""))
    tegra = _TEGRA.match(files.get("/etc/nv_tegra_release", ""))
    return Software(
        os=OsRelease(*(release.get(key) or None for key in ("NAME", "VERSION_ID", "PRETTY_NAME"))),
        cuda=(cuda[1] or cuda[2]) if cuda else None,
        jetpack=files.get("/jetpack") or (f"L4T {tegra[1]}.{tegra[2]}" if tegra else None),
    )
