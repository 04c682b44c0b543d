"""Checks as a library: each provides a command, and judges that command's output."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from shlex import quote
from typing import Any

from seatrial.checks import Check, Expect, Fleet, Probe, judge
from seatrial.checks.commands import for_host
from seatrial.checks.expectations import Mode
from seatrial.core.errors import UsageError
from seatrial.core.files import decode
from seatrial.core.model import CheckResult, Finding, Health, HostEvidence, Status, Target, worst
from seatrial.core.regex import regex
from seatrial.core.structs import replace
from seatrial.inventory import located, values
from seatrial.reporting.records import to_json
from seatrial.run.catalogue import built_in_checks, find_check
from seatrial.run.collect import probes_for
from seatrial.run.inspection import inspect_text
from seatrial.run.inventory_schema import inventory_schema
from seatrial.transport import script as scripts
from seatrial.transport.frames import FrameReader

_MARK = "seatrial"
_SECTION = regex(rf"\n@@{_MARK}-(stdout|stderr)\n")


class HostCheck:
    """One check that reads one host."""

    def __init__(self, check: Check, target: Target) -> None:
        self.id = check.id
        self.description = check.description
        self._check = check
        self._target = target

    def create_command(self) -> str:
        """A shell command that only reads. Run it on the host however you like; as root if the check needs that."""
        return _command([self])

    def validate_result(self, output: str | bytes, returncode: int = 0) -> CheckResult:
        """Judge the output of `create_command()`, or the plain output of the check's main tool."""
        return _results([self], output, returncode)[0]

    def _probes(self) -> list[Probe]:
        if self._check.needs_pytest:
            raise UsageError(f"{self.id} uses pytest's marks or fixtures; use `seatrial run` or pytest")
        if self._check.is_load or self._check.peers_only:
            needs = "runs load" if self._check.is_load else "compares hosts with each other"
            raise UsageError(f"{self.id} {needs}, so it has no single command; use `seatrial run` or pytest")
        return for_host(probes_for(self._check.arguments), Expect(self._target, Mode(), lambda: None))


def get_check(check_id: str, *, expect: Mapping[str, Any] | None = None, profile: str | None = None) -> HostCheck:
    """A built-in check by its id. `expect` and `profile` are as in the inventory."""
    check = find_check(check_id)
    target = Target(
        "host",
        profile=values.profile_in(located.Located(profile, "profile")) if profile else None,
        expect=values.section(located.load(to_json(expect or {}), "expect"), "expect", inventory_schema()),
    )
    return HostCheck(check, target)


@dataclass(frozen=True)
class CompoundResult:
    #: Each part's result, by its check's id.
    results: Mapping[str, CheckResult]

    @property
    def status(self) -> Status:
        return worst(result.status for result in self.results.values())

    @property
    def health(self) -> Health:
        return self.status.health

    @property
    def message(self) -> str:
        return "; ".join(str(result) for result in self.results.values() if result.findings)

    @property
    def suggested_remediation(self) -> str:
        remedies = (result.suggested_remediation for result in self.results.values())
        return " ".join(dict.fromkeys(filter(None, remedies)))

    def __str__(self) -> str:
        return "\n".join([str(self.health), *(f"  {result}" for result in self.results.values())])


class CompoundCheck:
    """Several checks behind one command, which runs them in parallel. With none given, all that read one host."""

    def __init__(self, checks: Iterable[str | HostCheck | CompoundCheck] | None = None) -> None:
        if checks is None:
            checks = [c.id for c in built_in_checks().values() if not (c.loads or c.peers_only or c.needs_pytest)]
        parts: list[HostCheck] = []
        for check in [checks] if isinstance(checks, str) else checks:
            nested = check.checks if isinstance(check, CompoundCheck) else [check]
            parts += [get_check(part) if isinstance(part, str) else part for part in nested]
        if not parts:
            raise UsageError("a compound check needs at least one part")
        self.checks: Sequence[HostCheck] = list({part.id: part for part in parts}.values())

    def create_command(self) -> str:
        return _command(self.checks)

    def validate_result(self, output: str | bytes, returncode: int = 0) -> CompoundResult:
        return CompoundResult({result.check: result for result in _results(self.checks, output, returncode)})


def _script(checks: Sequence[HostCheck]) -> scripts.Script:
    probes = {probe.name: probe for check in checks for probe in check._probes()}
    return scripts.build_parallel(list(probes.values()), _MARK)


def _command(checks: Sequence[HostCheck]) -> str:
    return "sh -c " + quote(_script(checks).text)


def _results(checks: Sequence[HostCheck], output: str | bytes, returncode: int) -> list[CheckResult]:
    reader = FrameReader(_script(checks))
    text = decode(output) if isinstance(output, bytes) else output.replace("\r\n", "\n")
    _, *sections = _SECTION.split(f"\n{text}\n")
    if sections:
        for stream, body in zip(sections[::2], sections[1::2], strict=True):
            getattr(reader, stream).feed(body.encode(errors="replace") + b"\n")
        results = [_judge_evidence(check, HostEvidence(reader.evidence()), checks) for check in checks]
    else:
        results = [_judge_tool_output(check, text) for check in checks]
    if returncode == 0:
        return results
    return [r if r.findings else _unknown(r.check, f"the command exited with {returncode}") for r in results]


def _judge_evidence(check: HostCheck, evidence: HostEvidence, among: Sequence[HostCheck]) -> CheckResult:
    fleet = Fleet([check._target], lambda host: evidence, [part._check for part in among])
    return judge(check._check, fleet.view(check._target.name))


def _judge_tool_output(check: HostCheck, text: str) -> CheckResult:
    results = inspect_text(text, checks=[check._check], target=check._target).results
    most_severe = max(results, key=lambda result: result.status.rank)
    return replace(most_severe, check=check.id)


def _unknown(check_id: str, message: str) -> CheckResult:
    return CheckResult("host", check_id, Status.UNKNOWN, (Finding(Status.UNKNOWN, check_id, message),))
