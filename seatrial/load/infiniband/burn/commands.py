"""Build the commands that each host runs in a stage, for both a live burn and ib_burn.sh."""

from __future__ import annotations

import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import cache
from pathlib import Path

from seatrial.core.regex import regex
from seatrial.load.infiniband import diags
from seatrial.load.infiniband.burn.plan import BurnPlan, Transfer
from seatrial.load.pairs.perftest import Perftest, Side
from seatrial.parsers.infiniband.topology import Port

READY = "seatrial: ready"
#: Avoids perftest's default port, which another test may be using.
FIRST_TCP_PORT = 18600
#: For a client to connect, make its queue pairs, and report.
SET_UP_SECONDS = 60
#: The commands that read the fabric before and after each stage, by output file.
BEFORE = {"errors-before.txt": diags.ERRORS, "traffic-before.txt": diags.TRAFFIC}
AFTER = {"traffic-after.txt": diags.TRAFFIC, "errors-after.txt": diags.ERRORS, "links-after.txt": diags.LINKS}
_FLOW_LINE = regex(r"^(\d{1,9})\| ?(.*)$", re.MULTILINE)


class Commands:
    """Flows are numbered within their stage. HCAs with the same name share a TCP port and a server command."""

    def __init__(self, plan: BurnPlan, address_of: Callable[[str], str]) -> None:
        self._seconds = plan.config.stage_seconds
        self._address_of = address_of
        sides = {(flow.target.hca or "", flow.target.number) for stage in plan.stages for flow in stage}
        self._tcp_ports = {Side(*side): FIRST_TCP_PORT + index for index, side in enumerate(sorted(sides))}

    def library(self, used_by: str | None = None) -> str:
        """Return the shell definitions that the commands need, or only those that `used_by` needs."""
        servers = (
            f"serve_{port}={shlex.quote(Perftest(seconds=self._seconds, tcp_port=port).server(side))}\n"
            for side, port in self._tcp_ports.items()
            if used_by is None or f"$serve_{port}" in used_by
        )
        return _functions() + "".join(servers)

    def servers(self, stage: Sequence[Transfer]) -> dict[str, str]:
        """Return each host's server command, which prints `READY` when the clients may start."""
        flows = defaultdict(list)
        for number, flow in enumerate(stage):
            side = _side(flow.target)
            flows[str(flow.target.host)].append(f'flow {number} {side.device} "$serve_{self._tcp_ports[side]}" &\n')
        return {host: f"{{\n{''.join(part)}wait; }} | ready_after {len(part)}" for host, part in flows.items()}

    def clients(self, stage: Sequence[Transfer], only: Collection[int] | None = None) -> dict[str, str]:
        flows = defaultdict(list)
        for number, flow in enumerate(stage):
            if only is None or number in only:
                test = Perftest(seconds=self._seconds, tcp_port=self._tcp_ports[_side(flow.target)])
                # The hardware's limiter has only a few rates, and applies to each queue pair alone.
                limit = ["--rate_limit_type=SW", f"--rate_limit={flow.gbit_s:.1f}"] if flow.is_limited else []
                words = [*test.arguments(_side(flow.source)), *limit, self._address_of(str(flow.target.host))]
                line = shlex.join(["flow", str(number), str(flow.source.hca), shlex.join(words)])
                flows[str(flow.source.host)].append(f"{line} &\n")
        return {host: f"{''.join(part)}wait" for host, part in flows.items()}


def by_flow(log: str) -> dict[int, str]:
    """Split a host's log by flow number."""
    lines = defaultdict(list)
    for number, line in _FLOW_LINE.findall(log):
        lines[int(number)].append(line)
    return {number: "\n".join(part) for number, part in lines.items()}


def _side(port: Port) -> Side:
    return Side(port.hca or "", port.number)


@cache
def _functions() -> str:
    return Path(__file__).with_name("flows.sh").read_text(encoding="utf-8")
