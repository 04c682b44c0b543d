"""`hca_self_test.ofed`, in the layout that numbers adapters and in the one that names them."""

from __future__ import annotations

import re

from msgspec import Struct

from seatrial.core.errors import ParseError
from seatrial.core.regex import regex
from seatrial.core.structs import replace
from seatrial.parsers.sysfs.rdma import RdmaPort

_LINE = regex(r"([A-Z][\w #():/-]{5,80}?) ?\.{3,80} ?(.*)")
_ADAPTER = regex(r" on (CA #\d+|[\w.-]+)")
_PORT_STATE = regex(r"(UP|DOWN|INIT)\b(?: +(\d{1,2})X)?(?: +([A-Z]{3}(?:10)?)\b)?")
_VERDICT = regex(r"PASS|FAIL|N/?A\b")
_COUNT = regex(r"(\w{1,60}): (\d{1,20})$")
_DEVICE = regex(r"/sys/class/infiniband/([\w.-]+)/")
_LANE_GBIT_S = {"SDR": 2.5, "DDR": 5, "QDR": 10, "FDR10": 10, "FDR": 14, "EDR": 25, "HDR": 50, "NDR": 100, "XDR": 200}
COUNTERS, SYSLOG, FIRMWARE, PACKAGES = (
    "Error Counter Check",
    "Kernel Syslog Check",
    "Firmware Check",
    "Host Driver RPM Check",
)
DRIVER_START, PCI = "Host Driver Initialization", "PCI Device Check"


class Step(Struct, frozen=True):
    #: One of the names above, or whatever another version calls it.
    name: str
    #: PASS, FAIL or NA; None if it cannot be read.
    verdict: str | None
    #: `CA #0`, or the device's name where the text has it.
    adapter: str | None
    #: The step's line, and the reasons printed under it.
    lines: tuple[str, ...]

    @property
    def counts(self) -> dict[str, int]:
        return {found[1]: int(found[2]) for line in self.lines[1:] if (found := _COUNT.match(line))}


class SelfTest(Struct, frozen=True):
    steps: tuple[Step, ...]
    ports: tuple[RdmaPort, ...]
    adapter_count: int | None
    active_port_count: int | None
    #: What the output lacks, if it is incomplete.
    gap: str | None


def detect(text: str) -> int:
    if "Performing Adapter Device Self Test" in text or "Error: hca_self_test" in text:
        return 100
    step = rf"(?:Port State o[nf] |{COUNTERS}|{PACKAGES}|{FIRMWARE} on )[^\n.]{{0,60}}\.\.\."
    return 80 if re.search(step, text) else 0


def parse(text: str) -> SelfTest:
    steps: list[Step] = []
    ports: list[RdmaPort] = []
    totals: dict[str, int] = {}
    is_in_step = False
    for line in map(str.strip, text.splitlines()):
        if line.startswith("Error: "):
            raise ParseError(line)
        if not (found := _LINE.match(line)):
            if is_in_step and line and not line.startswith("---") and len(steps[-1].lines) < 20:
                device = _DEVICE.search(line)
                adapter = device[1] if device else steps[-1].adapter
                steps[-1] = replace(steps[-1], adapter=adapter, lines=(*steps[-1].lines, line))
            continue
        label, value = found[1].strip(), found[2].strip()
        named, verdict = _ADAPTER.search(label), _VERDICT.match(value)
        adapter = named[1] if named else None
        is_in_step = False
        if label.startswith("Port State") and (port := _port(adapter or "adapter", label, value)):
            ports.append(port)
        elif label.startswith(("Port State", DRIVER_START)) or "Check" in label:
            steps.append(Step(label.partition(" on ")[0], verdict and verdict[0].replace("/", ""), adapter, (line,)))
            is_in_step = True
        elif value.isdecimal() and len(value) < 6:
            totals[label] = int(value)
    if not steps and not ports:
        raise ParseError("no test results found")
    counts = totals.get("Number of CAs Detected"), totals.get("Number of CA Ports Active")
    return SelfTest(tuple(steps), tuple(ports), *counts, _missing_output(steps, ports))


def _port(adapter: str, label: str, value: str) -> RdmaPort | None:
    state, number = _PORT_STATE.match(value), re.search(r"Port #(\d{1,3})", label)
    if not state:
        return None
    width, lane = int(state[2] or 0), _LANE_GBIT_S.get(state[3], 0)
    return RdmaPort(
        device=adapter,
        number=int(number[1]) if number else 1,
        state="ACTIVE" if state[1] == "UP" else state[1],
        rate_gbit_s=width * lane or None,
        link_layer="Ethernet" if "(Eth" in value else "InfiniBand",
        width=width or None,
    )


def _missing_output(steps: list[Step], ports: list[RdmaPort]) -> str | None:
    if unread := next((step for step in steps if step.verdict is None), None):
        return f"this line has no verdict: {unread.lines[0]}"
    if any(step.name == SYSLOG for step in steps):
        return None
    # The layout that names its adapters may have no more than these two lines for each.
    counted = {step.adapter for step in steps if step.name == COUNTERS}
    if ports and all(port.device in counted and not port.device.startswith("CA #") for port in ports):
        return None
    return "the text ends before the last verdict"
