"""Rules for a collective on a network that needs a plugin or data direct. NCCL runs without them, and says nothing."""

from __future__ import annotations

from collections.abc import Iterator

from seatrial.core.model import Finding, Status, Trial
from seatrial.core.structs import replace
from seatrial.load.plugins import PLUGINS
from seatrial.parsers.nccl.log import NcclLog
from seatrial.suites.rules.nccl.logs import DATA_DIRECT_SUFFIX

_ENABLE_DATA_DIRECT = (
    "It needs NCCL 2.27 or later, a libmlx5 that knows data direct (in a container too), and NCCL_IB_DATA_DIRECT "
    "unset. See pcie.data_direct."
)


def on_plugin(trial: Trial, fallback: Finding) -> Finding:
    """The finding of a fall back to TCP, in the terms of the plugin that the network needs."""
    if not (plugin := PLUGINS.get(trial.setup.get("plugin", ""))):
        return fallback
    message = f"NCCL fell back to plain TCP in place of {plugin.title}"
    return replace(fallback, severity=Status.FAIL, message=message, remedy=plugin.remedy)


def slow_paths(trial: Trial, log: NcclLog) -> Iterator[Finding]:
    """A warning for each host that uses RDMA, but not as its platform needs."""
    plugin = PLUGINS.get(trial.setup.get("plugin", ""))
    for host, process in {process.host: process for process in log.processes if process.network == "IB"}.items():
        is_direct = any(device.endswith(DATA_DIRECT_SUFFIX) for device in process.devices)
        if plugin:
            message = f"NCCL used its own IB transport in place of {plugin.title}"
            yield Finding(Status.WARN, host or "NCCL", message, process.quotes.get("network", ""), plugin.remedy)
        elif trial.setup.get("data_direct") and process.devices and not is_direct:
            message = "NCCL did not use the adapters' data direct, so their traffic crosses the CPU"
            yield Finding(Status.WARN, host or "NCCL", message, process.quotes.get("devices", ""), _ENABLE_DATA_DIRECT)
