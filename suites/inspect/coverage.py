"""What a file owes besides what it shows: hosts that did not answer, sections that are missing, and old logs."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import Enum, auto
from typing import Any

from seatrial.core.host_errors import connection_remedy
from seatrial.core.majority import Majority, majority
from seatrial.core.masking import mask
from seatrial.core.model import CONNECTION, CheckResult, Finding, Status, worst
from seatrial.core.regex import regex
from seatrial.core.structs import replace
from seatrial.parsers.sections import Section, hosts
from seatrial.parsers.sections.reports import BUG_REPORT
from seatrial.parsers.sections.tools import JOB, tool_named
from seatrial.transport.causes import why_not_started

Fixtures = Mapping[str, Any]

_SSH_FAILED = 255
#: The exit codes of `timeout` and of a command that a signal ended.
_KILLED = (124, *range(129, 160))
_NOT_INSTALLED = regex(r"command not found|: not found|' not found|failed to run command|No such file or dir")
_TOOL_FAILED = regex(
    r"^.{0,200}(?:\^C|Killed|Terminated|Segmentation fault|Aborted|core dumped|(?i:fail|error|denied|not permitted"
    r"|timed out|unable to|could not|cannot)).{0,200}",
    re.MULTILINE,
)
_SSH_ERROR = regex(r"ssh:|Permission denied \(|Host key verif|Connection (?:closed|reset|timed)|kex_exchange|pam_slurm")
_SOME_GPUS = regex(r" -i ?\d| --id\b|\| *(?:head|tail)\b")
_SOME_PORTS = regex(r"\b(?:ibstat(?:us)?|ibv_devinfo)\b.*(?:\b(?:mlx|roce|ibp)\w*\d| -d\b|\|)")
#: A restart does not explain these away.
_HARDWARE_CHECKS = ("kernel.xid", "kernel.sxid", "kernel.mce")
_RUN_AGAIN = "Run the command again on that host, and keep its errors too (2>&1)."


def unknown(check: str, message: str, *, evidence: str = "", remedy: str = "") -> CheckResult:
    finding = Finding(Status.UNKNOWN, check, mask(message), mask(evidence), remedy)
    return CheckResult("text", check, Status.UNKNOWN, (finding,))


def complaint(section: Section, text: str) -> Section:
    """What pdsh or clush says of a host. Exit codes such as grep's 1 are ordinary, and only noted."""
    code = hosts.exit_code(text)
    if code is not None and code != _SSH_FAILED and code not in _KILLED:
        return section.note(title="exit code", skipped=text)
    remedy = f"{connection_remedy('')} If the host is up, a command that hangs points to a stuck driver or mount."
    return section.note(title=CONNECTION, incomplete=f"no complete answer: {text}", remedy=remedy)


def no_output(command: Section) -> Section | None:
    """The text ends at a command that always prints something."""
    if not tool_named(command.title) or re.search(r"[|>&]|\b(?:grep|watch)\b", command.title):
        return None
    return command.note(
        incomplete=f"`{command.title}` shows no output: it hung, or the text is cut off", remedy=_RUN_AGAIN
    )


def not_understood(section: Section) -> tuple[list[CheckResult], str]:
    """The results and the note for text of no kind. It is unknown if ssh or a tool that we know has failed."""
    text = section.text[:4000]
    if section.in_fleet and not section.report and _SSH_ERROR.search(text) and (cause := why_not_started(text, None)):
        return [unknown(CONNECTION, f"no answer: {cause}", evidence=text.strip(), remedy=connection_remedy(cause))], ""
    tool = tool_named(section.title)
    if not text.strip():
        return [], "no output"
    if _NOT_INSTALLED.search(text[:300]):
        return [], "not installed, or no such file"
    if tool and tool is not JOB and not section.report and (error := _TOOL_FAILED.search(text)):
        message = f"`{section.title}` did not work, or printed an error that seatrial does not know"
        return [unknown(tool.kinds[0], message, evidence=error[0], remedy=_RUN_AGAIN)], ""
    return [], "not understood"


def is_dispensable(section: Section, results: Sequence[CheckResult], fixtures: Fixtures) -> bool:
    """A script runs its tools on hosts that lack their hardware, and a weak guess at a kind may be wrong."""
    is_unread = worst(result.status for result in results) is Status.UNKNOWN and not fixtures
    return section.optional and is_unread and not section.incomplete and section.kind != "fabricmanager-log"


def applies(check_id: str, section: Section) -> bool:
    shows_only_some = {"gpu.count": _SOME_GPUS, "rdma.count": _SOME_PORTS}.get(check_id)
    return not (shows_only_some and shows_only_some.search(section.title))


def adjusted(fixtures: Fixtures, section: Section) -> Fixtures:
    """People paste the ports that they use; a report lists every port, as a live host does."""
    given = dict(fixtures)
    if _SOME_GPUS.search(section.title):
        given.pop("bus_gpu_count", None)
    if _SOME_PORTS.search(section.title):
        given.pop("port_counts", None)
    if section.report and "rdma_ports" in given:
        given["listed_ports"] = given["rdma_ports"]
    if section.report and "phy_links" in given:
        given["phy_links"] = [link for link in given["phy_links"] if (link.state or "").lower() == "active"]
    return {name: value for name, value in given.items() if value != [] or name != "phy_links"}


def merged(each: Sequence[Fixtures]) -> Fixtures:
    """What stands for a host among its peers: its last value of each fixture, and its most detailed list of GPUs."""
    fixtures = {name: value for given in each for name, value in given.items()}
    if reports := [given["gpu_report"] for given in each if "gpu_report" in given]:
        fixtures["gpu_report"] = max(reports, key=lambda report: sum(len(gpu.shown) for gpu in report.gpus))
    return fixtures


def gpu_model(fixtures: Fixtures) -> str:
    """Hosts with different GPUs are not peers. Only the chip counts, as nvidia-smi's table shortens the names."""
    names = " ".join(gpu.name or "" for gpu in fixtures["gpu_report"].gpus) if "gpu_report" in fixtures else ""
    chips = Counter(re.findall(r"\b[A-Z]{0,2}\d{1,4}[A-Z]?\b(?<!HBM3)", names))
    return max(chips, key=chips.__getitem__, default="")


def from_earlier_boots(results: Sequence[CheckResult], current: Sequence[CheckResult], log: str) -> list[CheckResult]:
    """Beside this boot's log, an older one adds only what that lacks. A restart may have cured all but hardware."""
    known = {(result.check, finding.part_id) for result in current for finding in result.findings}
    kept = []
    for result in results:
        findings = tuple(
            replace(
                finding,
                message=f"{finding.message} (in {log}, which may reach back to an earlier boot)",
                severity=finding.severity if result.check in _HARDWARE_CHECKS else Status.WARN,
            )
            for finding in result.findings
            if (result.check, finding.part_id) not in known and finding.severity is not Status.UNKNOWN
        )
        if result.check != "kernel.unrecognised" and (findings or not result.findings):
            kept.append(
                replace(result, findings=findings, status=worst([Status.PASS, *(f.severity for f in findings)]))
            )
    return kept


def nothing_judged(sections: Sequence[Section], notes: Sequence[str]) -> CheckResult:
    if kind := next((section.kind for section in sections if section.kind), None):
        return unknown(kind, "the text shows nothing to judge")
    text = next((section.text.strip() for section in sections if section.text.strip()), "")
    if any(section.in_fleet for section in sections):
        message = "its output is not that of a tool that seatrial knows" if text else "it printed nothing"
        remedy = _RUN_AGAIN if text else f"If the command was a grep, nothing matched. Otherwise: {_RUN_AGAIN}"
        return unknown("text", message, evidence=text[:300] or "\n".join(notes), remedy=remedy)
    has_content = text or any(section.skipped for section in sections if not section.numbers)
    return unknown(
        "text", "this is not the output of a tool that seatrial knows" if has_content else "there is no text"
    )


def missing_from_report(
    sections: Sequence[Section], kinds: set[str], each: Sequence[Fixtures]
) -> Iterator[CheckResult]:
    """A report of a host owes its kernel log, and the state of any NVIDIA GPU."""
    if not (report := next((section.report for section in sections if section.report), None)):
        return
    links = (link for given in each if "pci_tree" in given for link in given["pci_tree"].links)
    has_gpu = report == BUG_REPORT or any(link.role == "GPU" and "NVIDIA" in link.model for link in links)
    if has_gpu and "nvidia-smi" not in kinds:
        remedy = "Check that the driver is installed and loaded, and add the output of `nvidia-smi -q`."
        yield unknown(
            "nvidia-smi", "The report has no output of nvidia-smi, so the GPUs were not checked", remedy=remedy
        )
    if "dmesg" not in kinds:
        yield unknown("dmesg", "The report has no kernel log", remedy="Collect the report again, as root.")


def usual_kinds(by_host: Sequence[set[str]]) -> dict[str, Majority[bool]]:
    votes = {kind: majority(kind in kinds for kinds in by_host) for kind in sorted(set().union(*by_host))}
    return {kind: vote for kind, vote in votes.items() if vote and vote.value}


def missing_among_peers(kinds: set[str], usual: Mapping[str, Majority[bool]]) -> Iterator[CheckResult]:
    for kind, vote in usual.items():
        if kind not in kinds and kind != "uname":
            yield unknown(kind, f"It shows no {kind} output to judge, which {vote} hosts do", remedy=_RUN_AGAIN)


def unverified(keys: Iterable[str]) -> Iterator[CheckResult]:
    for key in keys:
        remedy = "Add the output of a tool that shows it, or leave the key out."
        yield unknown("expect", f"--expect {key} was not checked: nothing here shows it", remedy=remedy)


def not_in_output() -> CheckResult:
    return unknown(CONNECTION, "no answer: it is in the inventory, but not in the output", remedy=connection_remedy(""))


class Reading(Enum):
    AS_IT_IS = auto()
    REJOINED = auto()
    #: The text shows a fault only while its lines are broken, so neither verdict can be trusted.
    NEITHER = auto()


def choose_reading(as_it_is: Status, rejoined: Status, *, is_evident: bool) -> Reading:
    """Rejoining may show a fault, and never hides one. Only evident wrapping may make a verdict, or end a doubt."""
    if rejoined.rank > as_it_is.rank:
        return Reading.REJOINED if is_evident or rejoined is not Status.UNKNOWN else Reading.AS_IT_IS
    if not is_evident:
        return Reading.AS_IT_IS
    if rejoined is as_it_is or as_it_is is Status.UNKNOWN:
        return Reading.REJOINED
    return Reading.NEITHER


def wrapped(file: Section) -> Section:
    message = "The lines seem to be wrapped, and show a fault only while they are not rejoined"
    return file.note(incomplete=message, remedy="Save the output to a file, instead of copying it from the terminal.")
