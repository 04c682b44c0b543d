"""Splits output by its host: that of pdsh, dshbak, clush, pssh and Ansible, and lines that a launcher has labelled."""

from __future__ import annotations

import re
from collections import defaultdict

from msgspec import Struct, field

from seatrial.core.errors import UsageError
from seatrial.core.hostnames import HostBudget
from seatrial.core.regex import regex
from seatrial.core.structs import replace
from seatrial.parsers.sections import Section

MAX_HOSTS = 20_000
_NAME = r"[A-Za-z0-9][\w.-]{0,120}"
_NAMES = r"[A-Za-z0-9](?:[\w.,-]|\[\d+[,-][\d,/-]+\]){0,2000}"
_LABELLED = regex(rf"({_NAMES}):(?: |$)")
_COMPLAINT = regex(rf"(?:pdsh@{_NAME}|clush): ({_NAMES})(?: \(\d+\))?: (.{{1,300}})")
_CHATTER = regex(r"pdsh@|clush: |sending (?:SIG|signal)|Warning: Permanently added|Keyboard interrupt")
_SSH_FAILURE = regex(
    r"ssh: |\S+ Permission denied \(|Host key verification failed|Connection (?:closed|reset) by \S+ port"
)
_HEADING = regex(
    rf"\n(?:-{{15,16}}\n(?P<gathered>{_NAMES})(?: \(\d+\))?\n-{{15,16}}$"
    rf"|(?P<ansible>{_NAME}) \| (?P<outcome>(?:CHANGED|SUCCESS|FAILED|UNREACHABLE)\b.*(?:>>|=> \{{))$"
    rf"|\[\d+\] [\d:]{{8}} \[(?:SUCCESS|FAILURE)\] (?:\S+@)?(?P<pssh>{_NAME})(?::\d+)?(?P<error> .*)?$"
    rf"|[=#*-]{{2,80}}>? ?(?:(?i:host|node):? )?(?P<banner>(?=[\w.-]*\d){_NAME}?) ?<?[=#*-]{{0,80}}$)",
    re.MULTILINE,
)
#: Names that loops and drivers put before lines, or that files are given, and that are not hosts'.
_NOT_A_HOST = regex(
    r"NVRM|GPU\d|NIC\d|nvidia|nouveau|mlx|roce|rank|\d+$|[\d.]{1,6}$"
    r"|(?:nvme|eth|en[ops]|ib[ps]?|md|sd|bond|hca|cpu|port|link|slurm|job|run|test|try|step|day|log|out|err|v)[_-]?\d"
    r"|gpu\d(?!\d)|[A-Z][A-Za-z]*$|(?:error|warning|info|note|ssh|sudo|bash|srun|docker|ping)$",
)
_IN_FILE_NAME = regex(r"[A-Za-z][A-Za-z]*(?:-[A-Za-z]+)?-?\d+(?:-?[a-z]{0,4}\d+)*")
_EXIT_CODE = regex(r"(?:exit code |error code |rc=)(\d+)")
_PREFIX = regex(
    r"""(?:\[?(?:\d{4}-\d\d-\d\d[T ]|[A-Z][a-z]{2}[ ]{1,2}\d\d?[ ])?\d\d:\d\d:\d\d[\d.,:+Z-]{0,17}\]?[ ]  # a time
      |[1-9]\d{0,6}[:-](?![0-9a-f]{2}[.-]\d|[ ]\S)|[ ]{0,6}\d{1,7}\t       # the line numbers of grep and cat
      |\#(?:[ ]|$)                                                          # a script's comment
      |(?P<source>\[[\w,./-]{1,120}\](?:<std(?:out|err)>)?(?::|[ ])           # torchrun, mpirun, kubectl
        |[ ]{0,4}[a-z\d][\w.-]{0,80}(?::|[ ]{1,40}\|)(?:[ ]|$)))              # pdsh, srun, compose""",
    re.VERBOSE,
)
_HEAD_CHARACTERS, _MIN_PREFIXED_SHARE = 8000, 0.75
_ASKED = regex(r"\b(?:pdsh|clush)\b[^|;]*? -\w*w ?['\"]?([\w.,\[\]-]+(?:['\"]? -w ?['\"]?[\w.,\[\]-]+)*)")


class FleetOutput(Struct):
    #: The lines of each host, or group of hosts with the same output.
    lines: dict[str, list[tuple[int, str]]] = field(default_factory=lambda: defaultdict(list))
    #: What the launcher says of a host or group: a time-out, an exit code.
    complaints: dict[str, str] = field(default_factory=dict)
    #: Lines of no host.
    other: list[tuple[int, str]] = field(default_factory=list)
    #: Only a launcher prints this; a tool's own labels can look like pdsh's.
    is_sure: bool = False
    #: The hosts are named by headings that someone's script printed.
    by_banner: bool = False


def fleet_output(section: Section) -> FleetOutput | None:
    text = section.text
    headings = [found for found in _HEADING.finditer(f"\n{text}") if not _NOT_A_HOST.match(found["banner"] or "-")]
    sure = [found for found in headings if not found["banner"]]
    if sure or len({found["banner"] for found in headings}) > 1:
        return _by_heading(section, sure or headings)
    head = [line for line in text[:_HEAD_CHARACTERS].splitlines() if line.strip()]
    if not head or sum(1 for line in head if _LABELLED.match(line) or _CHATTER.match(line)) < len(head) / 2:
        return None
    output = FleetOutput()
    asked = set(hosts_asked(section.title))
    for number, line in section.numbered_lines():
        if not _is_launchers(line, output):
            if found := _LABELLED.match(line):
                output.lines[found[1]].append((number, line[found.end() :]))
                output.is_sure |= bool(_SSH_FAILURE.match(line, found.end()))
            elif line.strip():
                output.other.append((number, line))
    output.lines = _regrouped(output.lines)
    output.is_sure |= not asked.isdisjoint(output.lines)
    labelled = sum(map(len, output.lines.values()))
    is_labels = any(map(_NOT_A_HOST.match, output.lines)) or labelled < 3 * len(output.other)
    return output if output.is_sure or (output.lines and not is_labels) else None


def _regrouped(by_group: dict[str, list[tuple[int, str]]]) -> dict[str, list[tuple[int, str]]]:
    """`clush -bL` gathers each line on its own, so a host is in a different group from line to line."""
    groups_of = defaultdict(list)
    for names in by_group:
        for host in expand(names):
            groups_of[host].append(names)
        if len(groups_of) > MAX_HOSTS:
            raise UsageError(f"it names more than {MAX_HOSTS} hosts")
    if all(len(groups) == 1 for groups in groups_of.values()):
        return by_group
    alike = defaultdict(list)
    for host, groups in groups_of.items():
        alike[tuple(groups)].append(host)
    return {",".join(hosts): sorted(line for g in groups for line in by_group[g]) for groups, hosts in alike.items()}


def _is_launchers(line: str, output: FleetOutput) -> bool:
    if complaint := _COMPLAINT.match(line):
        output.complaints.setdefault(complaint[1], complaint[2].strip())
        output.is_sure = True
    return bool(complaint or _CHATTER.match(line))


def _by_heading(section: Section, headings: list[re.Match[str]]) -> FleetOutput:
    output = FleetOutput(is_sure=not headings[0]["banner"], by_banner=bool(headings[0]["banner"]))
    head, *pieces = section.split(found.start() for found in headings)
    blocks = [(output.other, head.numbered_lines())]
    for found, piece in zip(headings, pieces, strict=True):
        names = found["gathered"] or found["ansible"] or found["pssh"] or found["banner"]
        blocks.append((output.lines[names], piece.numbered_lines()[found[0].count("\n") :]))
        if (outcome := found["outcome"] or found["error"]) and not outcome.startswith(("CHANGED", "SUCCESS")):
            output.complaints[names] = outcome.strip(" =>{")
    for _, lines in blocks:
        lines[:] = [(number, line) for number, line in lines if not _is_launchers(line, output)]
    # Standard error is not gathered: it comes line by line, after its host's name.
    hosts = {host for names in (*output.lines, *output.complaints) for host in expand(names)}
    for kept, lines in blocks:
        for number, line in lines:
            label = _LABELLED.match(line)
            if label and (label[1] in hosts or _SSH_FAILURE.match(line, label.end())):
                output.lines[label[1]].append((number, line[label.end() :]))
            else:
                kept.append((number, line))
    return output


def expand(names: str) -> list[str]:
    try:
        return HostBudget().expand(names) if "[" in names or "," in names else [names]
    except UsageError:
        return [names]


def exit_code(complaint: str) -> int | None:
    found = _EXIT_CODE.search(complaint)
    return int(found[1]) if found else None


def hosts_asked(command: str) -> list[str]:
    """The hosts that a pdsh or clush command names, unless it also excludes some."""
    found = _ASKED.search(command)
    if not found or " -x" in command[: found.end() + 4]:
        return []
    return expand(re.sub(r"['\"]? -w ?['\"]?", ",", found[1]))


def hosts_in_paths(paths: list[str]) -> dict[str, str]:
    """The host of each file whose path differs from another's in a name such as gpu007, as `clush --outdir` writes."""
    named: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for path in paths:
        for found in _IN_FILE_NAME.finditer(path):
            if not _NOT_A_HOST.match(found[0]):
                named[path[: found.start()] + re.sub(r"\d+", "0", found[0])].append((path, found[0]))
    return {path: host for files in named.values() if len({host for _, host in files}) > 1 for path, host in files}


def without_prefixes(section: Section) -> list[Section]:
    """The text of each rank or container, without what a launcher or a log put before its lines. Empty if nothing did.

    A tool's own labels can look the same, so the caller decides whether to use the result.
    """
    head = [line for line in section.text[:_HEAD_CHARACTERS].splitlines() if line.strip()]
    if not head or sum(1 for line in head if _PREFIX.match(line)) < _MIN_PREFIXED_SHARE * len(head):
        return []
    sources: dict[str, list[tuple[int, str]]] = {}
    source = ""
    for number, line in section.numbered_lines():
        if found := _PREFIX.match(line):
            source = (found["source"] or "").strip(" :|")
        if found or sources:
            sources.setdefault(source, []).append((number, line[found.end() if found else 0 :]))
    parts = [section.with_lines(lines, host=source or section.host) for source, lines in sources.items()]
    return parts if len(parts) > 1 else [replace(part, host=section.host) for part in parts]
