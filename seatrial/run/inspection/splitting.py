"""Splits a text into sections, and finds each one's kind."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from seatrial.checks.kinds import KINDS
from seatrial.core.errors import UsageError
from seatrial.core.structs import replace
from seatrial.parsers.pasted import clean, tidy
from seatrial.parsers.sections import Section, content, hosts, joined, prompts, reports
from seatrial.parsers.sections.tools import JOB, KERNEL, Tool, tool_named, tool_of
from seatrial.suites.inspect import coverage

# Detection reads both ends of a long log; parsing reads all of it.
_SAMPLE_CHARACTERS = 200_000
#: Below this score a kind is a guess, and from `_SURE` on it has a mark that no other text has.
_LIKELY, _SURE = 45, 70
_Match = tuple[int, str]
_NO_MATCH: _Match = (0, "")


def sections_of(file: Section, kind: str | None = None) -> list[Section]:
    """The sections of one file. With `kind`, each host's text is one section of that kind."""
    if file.skipped or file.incomplete:
        return [file]
    file = replace(file, text=clean(file.text))
    if file.report:
        return [_named(file)]
    if file.is_blank and not kind:
        return [replace(file, skipped="no output")]
    splitter = _Splitter(kind)
    return _join_related(list(splitter.by_host(file) if kind else splitter.by_command(file)))


def detect(text: str, kinds: Iterable[str] | None = None) -> _Match:
    """The best score, and its kind."""
    if len(text) > 2 * _SAMPLE_CHARACTERS:
        text = f"{text[:_SAMPLE_CHARACTERS]}\n{text[-_SAMPLE_CHARACTERS:]}"
    return _detect(text, tuple(KINDS if kinds is None else (name for name in kinds if name in KINDS)))


@lru_cache(16)
def _detect(text: str, kinds: tuple[str, ...]) -> _Match:
    text = tidy(text)
    return max(((KINDS[name].detect(text), name) for name in kinds), default=_NO_MATCH) if text.strip() else _NO_MATCH


def _named(section: Section) -> Section:
    """A section of a report is of the tool that its title names, or else it is not understood."""
    if section.skipped or section.incomplete or not (tool := tool_named(section.title)):
        return section
    score, kind = detect(section.text, tool.kinds)
    return replace(section, kind=kind) if score else section


class _Splitter:
    """Each step hands its pieces to the next: reports and commands, hosts, line prefixes, and then content."""

    def __init__(self, kind: str | None) -> None:
        self._kinds = (kind,) if kind else None
        self._hosts = 0

    def by_command(self, section: Section) -> Iterator[Section]:
        found, around = reports.split_bug_reports(section)
        for report in found:
            yield from map(_named, reports.bug_report_sections(report))
        for piece in around:
            commands = prompts.commands_in(piece)
            if len(commands) > 1 and detect(piece.text)[1] == "job-log":
                # A job's script may echo its commands.
                commands = prompts.commands_in(piece, only_sure=True)
            for command in commands:
                if not command.is_blank:
                    yield from self.by_host(command)
                elif command is commands[-1] and (silence := coverage.no_output(command)):
                    yield silence
                elif tool_named(command.title) and command is not commands[0]:
                    yield replace(command, skipped="no output")

    def by_host(self, section: Section) -> Iterator[Section]:
        output = None if section.in_fleet else hosts.fleet_output(section)
        if not output or not self._is_fleet(section, output):
            yield from self._by_prefix(section)
            return
        seen = set()
        for names, lines in output.lines.items():
            text = section.with_lines(lines, in_fleet=not output.by_banner, host=names)
            pieces = list(self._by_prefix(text) if self._kinds else self.by_command(text))
            for host in self._expand(names):
                seen.add(host)
                yield from (replace(piece, host=host) for piece in pieces or [replace(text, skipped="no output")])
        for names, complaint in output.complaints.items():
            for host in self._expand(names):
                seen.add(host)
                yield coverage.complaint(replace(section, host=host, in_fleet=True), complaint)
        for host in hosts.hosts_asked(section.title):
            if host not in seen:
                yield replace(section, host=host, in_fleet=True).note(title=section.title, skipped="no output")
        if (rest := section.with_lines(output.other)).text.strip():
            yield from self._by_content(rest)

    def _expand(self, names: str) -> list[str]:
        expanded = hosts.expand(names)
        self._hosts += len(expanded)
        if self._hosts > 5 * hosts.MAX_HOSTS or len(expanded) > hosts.MAX_HOSTS:
            raise UsageError(f"it names more than {hosts.MAX_HOSTS} hosts")
        return expanded

    def _is_fleet(self, section: Section, output: hosts.FleetOutput) -> bool:
        """A job that pdsh has started is still one job, and a tool's own labels are not hosts."""
        score, kind = detect(section.text, self._kinds)
        if score and kind in JOB.kinds and (kind != "nccl-tests" or not output.by_banner):
            runs = [section.with_lines(lines).text for lines in output.lines.values()]
            if kind != "nccl-tests" or not all("Avg bus bandwidth" in run for run in runs):
                return False
        if output.is_sure or all(any(map(str.isdigit, name)) for name in output.lines):
            return True
        bare_score, _ = detect("\n".join(line for lines in output.lines.values() for _, line in lines), self._kinds)
        return bare_score > score or bare_score >= _SURE

    def _by_prefix(self, section: Section) -> Iterator[Section]:
        for part in hosts.without_prefixes(section) if self._has_foreign_prefixes(_ends_of(section)) else [section]:
            yield from [replace(part, kind=self._kinds[0])] if self._kinds else self._by_document(part)

    def _has_foreign_prefixes(self, section: Section) -> bool:
        if not (bare := hosts.without_prefixes(section)):
            return False
        score, kind = detect(section.text, self._kinds)
        bare_score, bare_kind = detect("".join(part.text for part in bare), self._kinds)
        if kind == "job-log":
            # Ranks' prefixes alone are a weak sign of a job, as torchrun can start any tool.
            return score < _SURE and bare_score >= _LIKELY and bare_kind not in JOB.kinds
        own = KINDS[bare_kind].own_prefixes if bare_kind else "all"
        is_foreign = own == "none" or (own == "times" and len(bare) > 1)
        return bare_score > score or (bare_score == score and is_foreign)

    def _by_document(self, section: Section) -> Iterator[Section]:
        """JSON has no lines to know it by, so each tool's document is taken out first."""
        found = [span for span in content.json_spans(section.text) if _is_document(section.text[slice(*span)])]
        if not found or detect(section.text, ["job-log"])[0]:
            yield from self._by_content(section)
            return
        pieces = list(section.split(offset for span in found for offset in span))
        yield from (replace(piece, kind=detect(piece.text)[1]) for piece in pieces[1::2])
        if (rest := joined(pieces[::2])).text.strip():
            yield from self._by_content(rest)

    def _by_content(self, section: Section) -> Iterator[Section]:
        head, *runs = content.runs_in(section)
        if not runs or (all(run.tool is JOB for run in runs) and _is_tool_under_launcher(section)):
            yield _detected(section, tool_named(section.title))
            return
        job = _job_in(section, runs)
        yield from [job] if job else ()
        lead = head.section
        if job and len(runs) == 1 and runs[0].tool is JOB:
            beside = (_other_tool(lines, JOB, JOB) for lines in (lead, content.tail_of(runs[0].pieces[-1], JOB)))
            yield from filter(None, beside)
            return
        if other := _other_tool(lead, runs[0].tool, JOB if job else None):
            yield other
        elif not (job and runs[0].tool is JOB):
            yield from () if job else _foreign(lead, runs[0].tool)
            runs[0].pieces.insert(0, lead)
        for run in runs:
            if run.tool and not (job and (run.tool is JOB or not _stands_alone(run))):
                yield from _sections_of_run(run, run.tool, in_job=bool(job))


def _ends_of(section: Section) -> Section:
    """Enough whole lines from both ends of a long log to fill `detect`'s sample, even without their prefixes."""
    text, length = section.text, 10 * _SAMPLE_CHARACTERS
    if len(text) <= 2 * length:
        return section
    return Section.of(text[: text.rfind("\n", 0, length) + 1] + text[text.rfind("\n", 0, -length) + 1 :])


def _is_document(text: str) -> bool:
    """A log may have one document a line, and is read as a whole."""
    score, kind = detect(text)
    tool = tool_of(kind)
    return score >= _SURE and tool is not KERNEL and not (tool and tool.joins)


def _is_tool_under_launcher(section: Section) -> bool:
    score, kind = detect(section.text)
    return kind not in JOB.kinds and score >= _SURE > detect(section.text, JOB.kinds)[0]


def _job_in(section: Section, runs: Sequence[content.Run]) -> Section | None:
    """A job's log holds any text between its own lines, so its parser gets all of the section."""
    score, kind = detect(section.text, JOB.kinds)
    if not score:
        return None
    has_own_lines = any(run.tool is JOB for run in runs)
    return replace(section, kind=kind) if has_own_lines or detect(section.text)[1] == kind else None


def _stands_alone(run: content.Run) -> bool:
    return run.has_start or detect(run.section.text, run.tool.kinds if run.tool else ())[0] >= _LIKELY


def _sections_of_run(run: content.Run, tool: Tool, *, in_job: bool) -> Iterator[Section]:
    section = run.section
    score, kind = detect(section.text, tool.kinds)
    yield replace(section, kind=kind) if score else _detected(section, tool)
    for piece in run.pieces if score else ():
        tails = (content.tail_of(piece, tool), content.foreign_lines(piece, tool))
        if other := next(filter(None, (_other_tool(tail, tool, JOB if in_job else None) for tail in tails)), None):
            yield other
        elif not in_job and piece is run.pieces[-1]:
            yield from _foreign(piece, tool)


def _other_tool(section: Section, *tools: Tool | None) -> Section | None:
    """These lines as a section of their own, if they are an excerpt of the output of none of these tools."""
    if any(tool and tool.is_journal for tool in tools):
        tools += (KERNEL,)
    score, kind = detect(section.text, (name for name in KINDS if tool_of(name) not in tools))
    return replace(section, kind=kind) if score >= _LIKELY else None


def _foreign(piece: Section, tool: Tool | None) -> Iterator[Section]:
    """Lines beside a tool's output that do not look like its own. Its parser gets them too, in case they are."""
    if tool and (rest := content.foreign_lines(piece, tool)).text.strip():
        yield replace(rest, title="", skipped="not understood")


def _detected(section: Section, tool: Tool | None) -> Section:
    score, kind = detect(section.text)
    if tool and score < _SURE and (own := detect(section.text, tool.kinds))[0]:
        score, kind = own
    is_guess = score < _LIKELY and tool_of(kind) is not tool
    return replace(section, kind=kind, optional=is_guess) if score else section


def _join_related(sections: list[Section]) -> list[Section]:
    """Join the runs of a tool whose parser compares them, such as two readings of one counter."""
    groups: dict[object, list[Section]] = {}
    for position, section in enumerate(sections):
        tool = tool_of(section.kind)
        joins = tool and tool.joins and not (section.report or section.optional)
        groups.setdefault((section.host, section.kind) if joins else position, []).append(section)
    return sorted(map(joined, groups.values()), key=lambda section: (section.lines or (2**60,))[0])
