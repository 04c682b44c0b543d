"""The layouts of nvidia-bug-report.log and of an sosreport."""

from __future__ import annotations

import re
from collections.abc import Iterator

from seatrial.core.regex import regex
from seatrial.core.structs import replace
from seatrial.core.text import counted
from seatrial.parsers.sections import Section
from seatrial.parsers.sections.tools import KERNEL, tool_named

BUG_REPORT, SOSREPORT = "nvidia-bug-report", "sosreport"

_RULE = "_" * 44
_START = regex(rf"^(?:{_RULE}\s{{1,9}})?Start of NVIDIA bug report log file", re.MULTILINE)
_END = regex(r"^End of NVIDIA bug report log file.*\n?", re.MULTILINE)
#: A rule starts most sections. The rest start at a command's full path, or at the name of a log that was searched.
_HEADING = regex(
    rf"^(?:{_RULE}\s*?\n\s*(?!{_RULE})(?P<ruled>\S.*)\n?(?:\*\*\* ls: .*\n?)?"
    r"|(?:timeout \d+ )?(?P<command>/(?:usr|s?bin|opt|run|nix)/\S*(?:nvidia-smi|lspci|ibstat|ibnetdiscover|ibswitches"
    r"|iblinkinfo|mlxlink)(?: .*)?)\n|  (?P<log>/var/log/[\w.-]+|journalctl -b -\d):\n"
    r"|(?P<summary>Component +\| Details)\n)",
    re.MULTILINE,
)
_UNAME = regex(r"^(?:uname: )?(Linux (\S+) \d.*)", re.MULTILINE)
_GPU_SUMMARY = regex(r"^NVIDIA GPU Details +\| Failed: (.*(?:\n +\| .*)*)", re.MULTILINE)
#: These list units, trees and link partners: nothing that is judged.
_NOTHING_TO_JUDGE = regex(
    r"nvidia-smi.*(?:--unit| -u\b|remotelinkinfo|conf-compute|vgpu|SUPPORTED_CLOCKS|retired-pages)|lspci -\w*t"
    r"|journalctl --(?:disk-usage|list-boots)|smartctl -l |(?:smartctl|ipmitool).* -[jv]$"
)
_THIS_BOOT = regex(r"dmesg(?!\.)|journalctl (?:-b -0|--no-pager(?: --catalog)? --boot)$")

_SOS_FOLDERS = "sos_commands|sos_logs|sos_reports|sos_strings|proc|sys|etc|var|usr|lib|lib64|run|boot|dev|opt|root"
_IN_SOSREPORT = regex(rf"(?:^|/)(?:sosreport-[^/]*/(?=(?:{_SOS_FOLDERS})/)|(?=sos_commands/))")
_SOS_LOG = regex(r"var/log/(?:kern\.log|messages|syslog|dmesg|fabricmanager\.log)[\w.-]*")
_SOS_TAILED = regex(r"sos_strings/\w+/(?:var\.log\.)?(.+)\.tailed")
_SOS_NAMES = ("hostname", "sos_commands/host/hostname", "etc/hostname", "proc/sys/kernel/hostname")
_SOS_FOLDER_NAME = regex(r"sosreport-(.+?)(?:(?:-\d+)?-\d{4}-\d\d-\d\d-[a-z]{7})?$")
_KERNEL_LINE = regex(r"^(?:\[|.{0,120}?\bkernel: )")


def split_bug_reports(section: Section) -> tuple[list[Section], list[Section]]:
    """The reports in a text, and the pieces around them."""
    if "NVIDIA bug report log file" not in section.text:
        return [], [section]
    head, *pieces = section.split(found.start() for found in _START.finditer(section.text))
    reports, around = [], [head]
    for piece in pieces:
        end = _END.search(piece.text)
        report, *rest = piece.split([end.end()] if end else [])
        reports.append(report)
        around += rest
    return reports, around


def bug_report_sections(report: Section) -> Iterator[Section]:
    uname = _UNAME.search(report.text, 0, 5000)
    host = report.host if report.in_fleet or not uname else uname[2]
    report = replace(report, host=host, in_fleet=True, report=BUG_REPORT, optional=True)
    headings = list(_HEADING.finditer(report.text))
    _, *pieces = report.split(found.start() for found in headings)
    if uname:
        line = report.numbers[report.text.count("\n", 0, uname.start())]
        yield report.with_lines([(line, uname[1])], title="uname -a")
    for found, piece in zip(headings, pieces, strict=True):
        title = found[found.lastgroup or 0].strip().removeprefix("*** ").removesuffix(":")
        body = replace(list(piece.split([len(found[0])]))[1], title=title)
        if found["summary"] and (failure := _GPU_SUMMARY.search(body.text)):
            line = body.numbers[body.text.count("\n", 0, failure.start())]
            yield body.with_lines(
                [(line, text.rpartition("| ")[2]) for text in failure[1].split("\n")], title="nvidia-smi"
            )
        elif not (title.startswith(("Start of NVIDIA", "End of NVIDIA")) or not body.text.strip("_ \n")):
            yield _classified(replace(body, text=body.text.rstrip("_ \n") + "\n"))
    if not _END.search(report.text):
        yield report.note(
            incomplete="The report stops before its last line",
            remedy="If nvidia-bug-report.sh hung, the driver is probably stuck: run it again with --safe-mode.",
        )


def _classified(section: Section) -> Section:
    """A report also holds hundreds of settings, dumps and old logs, so a section is read only if its name is known."""
    tool = tool_named(section.title)
    if not tool or _NOTHING_TO_JUDGE.search(section.title):
        return replace(section, skipped="not understood")
    if tool is not KERNEL:
        return section
    is_dmesg = section.title.startswith("dmesg")
    if not is_dmesg:
        section = section.with_lines([line for line in section.numbered_lines() if _KERNEL_LINE.match(line[1])])
    return replace(section, is_history=not _THIS_BOOT.match(section.title))


def sos_root(path: str) -> str | None:
    """The folder of the sosreport that a file is in, with its slash, if the file's own path shows it."""
    found = _IN_SOSREPORT.search(path)
    return path[: found.end()] if found else None


def sos_title(path: str) -> str:
    """The command or log that a file of an sosreport holds. sos writes a command's spaces as underscores."""
    if tailed := _SOS_TAILED.fullmatch(path):
        return f"/var/log/{tailed[1]}"
    if not path.startswith("sos_commands/"):
        return f"/{path}"
    name = path.rpartition("/")[2].replace("_", " ")
    return re.sub(r"^(ibv|hca|hca self) ", lambda found: found[1].replace(" ", "_") + "_", name)


def is_read_in_sos(path: str) -> bool:
    is_output = path.startswith("sos_commands/") or _SOS_LOG.fullmatch(path) or _SOS_TAILED.fullmatch(path)
    return path in _SOS_NAMES or bool(is_output and tool_named(sos_title(path)))


def sos_sections(root: str, files: list[Section]) -> Iterator[Section]:
    """Each file that is read, each command that is not, and one section for each of the other top folders."""
    by_path = {file.file.removeprefix(root): file for file in files}
    names = (by_path[path].text.split() for path in _SOS_NAMES if path in by_path and not by_path[path].skipped)
    folder = _SOS_FOLDER_NAME.search(root.rstrip("/"))
    host = next((words[0] for words in names if len(words) == 1), folder[1] if folder else root.rstrip("/") or None)
    unread: dict[str, int] = {}
    for path, file in by_path.items():
        section = replace(file, title=sos_title(path), host=host, in_fleet=True, report=SOSREPORT, optional=True)
        if section.incomplete:
            yield section
        elif section.title == "dmesg -T" and "sos_commands/kernel/dmesg" in by_path:
            yield replace(section, skipped="repeats dmesg")
        elif path.startswith("sos_commands/") or (is_read_in_sos(path) and path not in _SOS_NAMES):
            yield section if section.skipped else _classified(section)
        else:
            top = path[: path.find("/") + 1]
            unread[top] = unread.get(top, 0) + 1
    for top, count in unread.items():
        title, skipped = f"/{top}* ({counted(count, 'file')})", "not understood"
        yield Section("", (), f"{root}{top}*", title, host, in_fleet=True, report=SOSREPORT, skipped=skipped)
