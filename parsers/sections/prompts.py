"""Splits a terminal's transcript at its commands, whatever the shell's prompt looks like."""

from __future__ import annotations

import re
from collections.abc import Iterator

from seatrial.core.regex import regex
from seatrial.core.structs import replace
from seatrial.parsers.sections import Section
from seatrial.parsers.sections.tools import tool_named

_ENVIRONMENTS = r"(?:\([\w./-]{1,40}\) ?){0,3}"
# A job in the background prints its "[rank0]: ..." after the prompt, where a command would be.
_WITH_HOST = regex(
    rf"{_ENVIRONMENTS}(?:\[[\d: ]{{5,9}}\] ?)?\[?[\w.-]{{1,64}}@(?P<host>[\w.-]{{1,253}})(?:[: ][^\s$#%]{{0,200}})?"
    r"(?: \([\w./* -]{1,60}\))?\]? ?[$#%](?: (?!\[)(?P<command>.*))?$"
)
_DOLLAR = regex(r"\$ (?P<command>\S.*)")
#: Prompts and headings that output may resemble, so they count only before a command that we know.
_WEAK = regex(
    r"(?:.{0,100}?(?:[$#%>\u276f\u03bb\u00bb\u25b6] ?|\u279c +\S+(?: git:\(\S+\))?(?: \u2717)? )|\+{1,3} |!"
    r"|(?:[=#*-]{2,80}>?|Running|Command|CMD|Output of):? ?)"
    r"[ `'\"*]{0,3}(?P<command>(?:sudo |[a-z./]).{0,400}?)[`'\"*:]{0,4}(?: <?[=#*-]{3,80}| <?==)? *$"
)
_BARE = regex(r"(?P<command>(?:sudo )?[\w./-]{2,80}(?: [a-z][\w-]{1,20}){0,2}(?: +[|-].{0,300}?)?):? *$")
_EVERYDAY = regex(
    r"(?:sudo )?(?:cat|ls|cd|grep|tail|head|lscpu|lsmod|lsblk|lshw|free|uptime|hostname|hostnamectl|ip|ifconfig|ethtool"
    r"|nvcc|modinfo|systemctl|docker|kubectl|python3?|pip3?|dpkg|rpm|apt|ps|sinfo|squeue|scontrol|srun|ssh|pdsh|clush"
    r"|ofed_info|mst|mlxconfig|mlxfwmanager|flint|ibdev2netdev|show_gids|rdma|numactl|ipmitool|nvme|dcgmi)(?: |$)"
)
#: Tools' own lines that begin with their names: `# dmidecode 3.5`, `smartctl 7.4 ...`, `ping: ...`.
_NOT_A_COMMAND = regex(r"(?:dmidecode|smartctl) \d|\S+: |nvbandwidth Version|\S+ (?:is|are|was|has|says|shows|statis)")
#: No sign of a prompt, and no start of a heading or of a bare command.
_PLAIN_LINE = (
    r"(?![+!=*-]|Running|Command|CMD|Output of|[\w./-]{2,80}(?:\s|:?\s*$))[^\n$#%>\u276f\u03bb\u00bb\u25b6\u279c]*$"
)
_STAMPED_LINE = r"\[ *\d+\.|\[\w{3} |\w{3} [ \d]\d \d|\d{4}-\d\d-\d\dT\S+ \S+ kernel: |<"
# Few lines of a log get past this. `re` finds a newline many times faster than a `^`.
_CANDIDATE = regex(rf"\n[ \t]{{0,16}}(?!{_STAMPED_LINE}|[\s|]|{_PLAIN_LINE})(.{{1,601}})$", re.MULTILINE)


def commands_in(section: Section, *, only_sure: bool = False) -> list[Section]:
    """The text before the first prompt, and then each command's output. `only_sure` ignores the weaker prompts."""
    prompts = list(_prompts(section.text, only_sure))
    head, *pieces = section.split(offset for offset, _, _ in prompts)
    return [
        head,
        *(
            replace(piece.without_first_line(), title=command, host=section.host or host)
            for (_, command, host), piece in zip(prompts, pieces, strict=True)
        ),
    ]


def _prompts(text: str, only_sure: bool) -> Iterator[tuple[int, str, str | None]]:
    for candidate in _CANDIDATE.finditer(f"\n{text}"):
        line = candidate[1].rstrip()
        if "@" in line and (found := _WITH_HOST.match(line)):
            yield candidate.start(), (found["command"] or "").strip(), found["host"]
        elif found := _DOLLAR.match(line):
            yield candidate.start(), found["command"], None
        elif not only_sure and (command := _known_command(line)):
            yield candidate.start(), command, None


def _known_command(line: str) -> str | None:
    if (bare := _BARE.match(line)) and tool_named(bare["command"]) and not _NOT_A_COMMAND.match(bare["command"]):
        return bare["command"]
    found = _WEAK.match(line)
    if not found or _NOT_A_COMMAND.match(found["command"]):
        return None
    return found["command"] if tool_named(found["command"]) or _EVERYDAY.match(found["command"]) else None
