"""The network settings of NCCL and its launchers, compared with the host's ports."""

from __future__ import annotations

from seatrial.checks import Findings, Trait, check
from seatrial.core.errors import NotApplicable
from seatrial.core.model import Finding, Part
from seatrial.core.structs import replace
from seatrial.fixtures.host.nccl_variables import NcclNetwork
from seatrial.parsers.nccl.variables import Assignment, Listing
from seatrial.suites.rules.nccl.settings import RULES, bad_settings

SUBJECT = "net"
# Plain ones count in nccl.conf alone. Curly ones come with recipes copied from the web.
_QUOTE_MARKS = "\"'\u2018\u2019\u201c\u201d"


@check(caused_by=["rdma.port_state", "net.link", "net.addresses"])
def test_nccl_env(
    nccl_variables: Listing,
    launch_files_found: Trait[dict[str, bool]],
    nccl_network: NcclNetwork,
    findings: Findings,
) -> None:
    """NCCL's and its launcher's settings name ports that are up, use all of the fabric, and pin no GID index.

    It reads the environment of a non-interactive login, nccl.conf, and the files under `load: launch_files`.
    """
    for file in nccl_variables.absent:
        if not launch_files_found.fleet.tally(file):
            remedy = "Give its path on the hosts, where this user can read it."
            findings.unknown(Part(file, file), f"no host has a readable {file}", remedy=remedy)
    launches = list(nccl_variables.launches.values()) or [nccl_variables.defaults]
    if not any(each.value for variables in launches for name in RULES for each in variables.get(name, ())):
        raise NotApplicable("no NCCL network setting is configured")
    # A launcher gives one interface to several libraries, and that is one mistake.
    mistakes: dict[tuple[str | None, Finding], dict[Assignment, None]] = {}
    for variables in launches:
        for assignment, finding in bad_settings(variables, nccl_network):
            mistakes.setdefault((assignment.value, finding), {})[assignment] = None
    for (value, finding), assignments in mistakes.items():
        first = next(iter(assignments))
        has_quotes = any(mark in str(value) for mark in _QUOTE_MARKS)
        findings.append(
            replace(
                finding,
                component=f"{first.name} in {first.place}",
                message=f"{first.name}={value} {finding.message}",
                evidence="\n".join(map(str, assignments)),
                remedy="Remove the quote marks, which NCCL reads as part of the name."
                if has_quotes
                else finding.remedy,
            )
        )
