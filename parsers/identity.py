"""A host's name, kernel, boot and product, from world-readable files."""

from __future__ import annotations

from msgspec import Struct

from seatrial.core.errors import ParseError
from seatrial.parsers import sysfs

# Only a provider's tag is read: an owner's identifies the machine.
_ASSET_TAG = "grep -sHxF -e 7783-7084-3265-9085-8269-3286-77 -e OracleCloud.com /sys/class/dmi/id/chassis_asset_tag\n"
COMMAND = _ASSET_TAG + sysfs.command(
    *sysfs.under("/proc/sys/kernel", ["hostname", "osrelease", "random/boot_id"]),
    "/proc/uptime",
    *sysfs.under("/sys/class/dmi/id", ["sys_vendor", "product_name", "board_name", "bios_version"]),
)


class Identity(Struct, frozen=True):
    hostname: str
    kernel: str
    boot_id: str | None
    uptime_seconds: int | None
    vendor: str | None
    product: str | None
    board: str | None
    bios_version: str | None
    #: The chassis's, where it names a cloud.
    asset_tag: str | None = None


def parse(text: str) -> Identity:
    files = {path.rpartition("/")[2]: content for path, content in sysfs.parse(text).items()}
    if "hostname" not in files or "osrelease" not in files:
        raise ParseError("/proc/sys/kernel gave no host name or kernel release")
    return Identity(
        hostname=files["hostname"],
        kernel=files["osrelease"],
        boot_id=files.get("boot_id"),
        uptime_seconds=sysfs.integer(files.get("uptime", "").partition(".")[0]),
        vendor=files.get("sys_vendor") or None,
        product=files.get("product_name") or None,
        board=files.get("board_name") or None,
        bios_version=files.get("bios_version") or None,
        asset_tag=files.get("chassis_asset_tag"),
    )
