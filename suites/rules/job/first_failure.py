"""Separates the first failure in a job's log from its cascade."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from seatrial.core.model import Status
from seatrial.core.structs import replace
from seatrial.parsers.job.events import EXCEPTION, Event, JobLog
from seatrial.parsers.job.fields import numbers_in
from seatrial.suites.rules.job.ending import finishing_line, has_worked, judge_notice, without_failure
from seatrial.suites.rules.job.errors import Error, Role, Rule, errors_in, rules
from seatrial.suites.rules.job.links import judge_links, judge_port
from seatrial.suites.rules.job.origins import Origin, conclude, failed_processes, finding_of, origin_of, origin_of_ranks
from seatrial.suites.rules.job.result import Cause, Triage
from seatrial.suites.rules.job.victims import MORE_EVIDENCE, Victims

#: A job that logs this many lines of progress after an error has probably outlived it.
_SURVIVED_LINES = 3
_BUFFERED_LINES = 400
_LOG_LEVEL = re.compile(r"\b(?:ERROR|INFO)\b")
_RAISED = re.compile(r"\wError")
_UNPROVOKED = ("time_limit", "preemption")
_MAX_OTHER_ERRORS, _MAX_ACCUSERS = 3, 256


def judge_log(log: JobLog, *, has_failed: bool = False, ending: Rule | None = None) -> Triage:
    """`has_failed`: the caller knows that the job failed, so an error that it seemed to outlive may be the cause.

    `ending` is how the scheduler says that it ended.
    """
    result = _Judge(log, has_failed, ending).judge()
    if log.is_truncated:
        message = "The log has more distinct errors than seatrial keeps, so some were not read"
        result = result.with_finding(finding_of(Status.UNKNOWN, Origin(), message, "", "Triage a part of the log."))
    return result


def _first_lines(errors: Iterable[Error]) -> dict[str, int]:
    """By file, the first line that has one of these errors."""
    lines: dict[str, int] = {}
    for event in (event for error in errors for event in error.events):
        lines[event.file] = min(event.line, lines.get(event.file, event.line))
    return lines


def _follows(event: Event, lines: dict[str, int]) -> bool:
    return event.line > lines.get(event.file, event.line)


class _Judge:
    def __init__(self, log: JobLog, has_failed: bool, ending: Rule | None) -> None:
        self._log, self._ending = log, ending
        self._errors = errors_in(log)
        self._exits = failed_processes(log)
        self._has_failed = has_failed or bool(log.exits or self._of("notice", "stop"))
        # The steps go in this order, since each decides what the next one may take as evidence.
        self._set_aside_teardown()
        self._survived = [error for error in self._errors if self._was_survived(error)]
        self._errors = [error for error in self._errors if not self._was_survived(error)]
        self._victims = Victims(self._errors, log)
        self._set_aside_victims_crashes()
        self._has_failed |= any(not (error.rule.survivable or error.is_tolerated) for error in self._errors)

    def _of(self, *roles: Role) -> list[Error]:
        return [error for error in self._errors if error.rule.role in roles]

    def _set_aside_teardown(self) -> None:
        """A job that is being stopped raises fresh errors. Hardware faults and OOM kills are never among them."""
        notices, stops = _first_lines(self._of("notice")), _first_lines(self._of("notice", "stop"))
        kept: list[Error] = []
        for error in self._errors:
            rule = error.rule
            if rule.is_hardware_sign or rule.role in ("notice", "stop") or "OOM" in rule.exits:
                kept.append(error)
                continue
            cut = stops if rule.name == EXCEPTION or rule.role in ("death", "vague", "rdma") else notices
            kept += filter(None, [error.only([event for event in error.events if not _follows(event, cut)])])
        self._errors = kept
        self._exits = [event for event in self._exits if not _follows(event, stops)]

    def _was_survived(self, error: Error) -> bool:
        rule = error.rule
        if rule.role in ("notice", "stop") or rule.early or rule.crash:
            return False
        if rule.is_hardware_sign and (not rule.of_host or _RAISED.search(error.first.text)):
            return False
        if error.is_tolerated and rule.role in ("cause", "vague") and not rule.is_hardware_sign:
            return True
        if error.progress_after < _SURVIVED_LINES:
            return False
        is_finished = finishing_line(self._log) is not None
        if rule.role == "timeout":
            return is_finished and not self._has_failed
        if rule.role == "cause" and not (is_finished or rule.survivable) and self._may_precede_buffer(error):
            return False
        if rule.role in ("lost_peer", "teardown"):
            return not self._has_failed
        died = {event.writer.rank for event in self._exits} - {None}
        return died.isdisjoint(event.writer.rank for event in error.events)

    def _may_precede_buffer(self, error: Error) -> bool:
        """Python empties its buffer of printed lines as it exits, after the traceback. A logger has no such buffer."""
        texts = (error.first.text, self._log.latest_progress[-1].text)
        is_logged = any(_LOG_LEVEL.search(text) for text in texts)
        return error.progress_after <= _BUFFERED_LINES and not is_logged and not self._of("notice", "stop")

    def _set_aside_victims_crashes(self) -> None:
        """PyTorch aborts a rank that timed out, and the launcher kills those that then do not stop."""
        timeouts, victims = _first_lines(self._victims.timeouts), self._victims.ranks
        kept: list[Error] = []
        for error in self._errors:
            events = error.events
            # Logs that were joined have no order, but the one rank that did not wait is no victim.
            others = {event.writer.rank for event in events} - victims
            is_the_silent_rank = None not in others and len(others) == 1 == self._log.layout.world_size - len(victims)
            if error.rule.crash or (error.rule.name == EXCEPTION and not is_the_silent_rank):
                events = [e for e in events if not _follows(e, timeouts)]
            if error.rule.crash:
                events = [e for e in events if e.writer.rank not in victims]
            kept += filter(None, [error.only(events)])
        self._errors = kept

    def _has_recovered(self) -> bool:
        """torchrun can restart failed workers. The job then works on to its end, and no launcher gives up."""
        finish, groups = finishing_line(self._log), self._log.exits.values()
        return bool(
            finish
            and groups
            and all(g.name == "launcher" and self._log.progress_after(g) >= _SURVIVED_LINES for g in groups)
            and all(error.progress_after >= _SURVIVED_LINES for error in self._errors)
            and not any(error.rule.is_hardware_sign for error in self._errors)
        )

    def judge(self) -> Triage:
        if self._has_recovered():
            finding = next(filter(None, self._explanations())).findings[0]
            message = f"The job was restarted after a failure: {finding.message}"
            return without_failure(self._log).with_finding(replace(finding, severity=Status.WARN, message=message))
        is_finished = finishing_line(self._log) and not self._exits and len(self._of("lost_peer")) == len(self._errors)
        if not self._has_failed or (is_finished and self._errors):
            return self._with_warnings(without_failure(self._log), [*self._of("cause"), *self._survived])
        result = next(filter(None, self._explanations()))
        quoted = result.findings[0].evidence
        harmless = [e for e in self._of("cause") if e.rule.survivable and self._log.quote(e.first) != quoted]
        harmless += [error for error in self._survived if error.rule.cause is Cause.HARDWARE]
        return result if result.cause is Cause.HARDWARE else self._with_warnings(result, harmless)

    def _explanations(self) -> Iterator[Triage | None]:
        """From the strongest evidence to the weakest."""
        log, victims = self._log, self._victims
        yield self._from_cause()
        yield next((judge_notice(e, log) for e in self._of("notice") if e.rule.cause is Cause.HARDWARE), None)
        deaths = [self._from_error(error) for error in self._of("death")]
        yield next((death for death in deaths if death.hosts or death.ranks or not self._of("accusation")), None)
        timeouts = _first_lines(victims.timeouts)
        rivals, stop = [e for e in self._of("cause") if not e.rule.survivable], self._stop_during_transfers()
        ports = self._from_ports(stop)
        yield next((port for port in ports if port.drain), None)
        for error in self._of("rdma"):
            yield judge_links(error, log, follows_timeout=_follows(error.first, timeouts), rivals=rivals, stop=stop)
        yield victims.odd_collective()
        yield next(map(self._from_accusation, self._of("accusation")), None)
        vague = sorted(self._of("vague"), key=lambda error: error.rule.order)
        yield next((self._from_error(error) for error in vague if self._is_own(error)), None)
        if not victims.timeouts:
            yield next((judge_notice(error, log) for error in self._of("notice")), None)
        yield victims.silent_rank()
        outlived = [e for e in reversed(self._survived) if e.rule.role == "cause" and not e.is_tolerated]
        if self._exits and not victims.timeouts:
            yield next(map(self._from_error, outlived), None)
        yield self._from_exit()
        yield victims.lost_peer()
        yield next(iter(ports), None) if victims.events else None
        yield victims.unexplained()
        yield next(map(self._from_error, vague), None)
        stops = sorted(self._of("stop"), key=lambda error: error.rule.order)
        if not self._exits:
            yield next(map(self._from_stop, stops), None)
        yield next(map(self._from_error, outlived), None)
        yield self._unexplained()

    def _from_ports(self, stop: str) -> list[Triage]:
        ports, victims = [error for error in self._of("cause") if error.rule.survivable], self._victims
        has_suspect = ports and (self._of("accusation") or victims.odd_collective() or victims.silent_rank())
        is_hang = bool(victims.timeouts) and not has_suspect
        return [judge_port(port, self._log, self._of("rdma"), is_hang=is_hang, stop=stop) for port in ports]

    def _stop_during_transfers(self) -> str:
        """Hosts are stopped one by one, so transfers can fail above the notice. A timeout between shows a long gap."""
        timeouts = _first_lines(self._victims.timeouts)
        stops = [error.rule for error in self._of("notice", "stop") if not _follows(error.first, timeouts)]
        stops += [self._ending] if self._ending and not timeouts else []
        # A launcher or a script also stops a job because a process has failed.
        stops = [rule for rule in stops if rule.name in _UNPROVOKED or not self._exits]
        return stops[0].message if stops else ""

    def _from_stop(self, stop: Error) -> Triage:
        """If nothing says who stopped the job, an error further down may be the reason."""
        result = judge_notice(stop, self._log)
        return self._with_warnings(result, errors_in(self._log)) if result.cause is Cause.UNDETERMINED else result

    def _is_own(self, error: Error) -> bool:
        """Whether a vague error is more than a victim's wrapper around a lost connection or a timeout."""
        events, victims = error.events, self._victims
        if error.rule.name in ("nccl", "abort"):
            return not victims.events or not all(
                e.writer.rank is None or e.writer.rank in victims.ranks for e in events
            )
        return error.rule.cause is not Cause.CONFIG or not has_worked(self._log)

    def _from_cause(self) -> Triage | None:
        causes = [error for error in self._of("cause") if not error.rule.survivable]
        signs = [error for error in causes if error.rule.is_hardware_sign]
        # What follows a failed transfer, or the loss of a node, may be its effect.
        transfers = _first_lines(self._of("rdma"))
        losses = _first_lines(error for error in self._of("notice") if error.rule.cause is Cause.HARDWARE)
        causes = [
            error
            for error in causes
            if error.rule.cause is Cause.HARDWARE
            or not (_follows(error.first, losses) or (_follows(error.first, transfers) and not error.rule.is_own_bug))
        ]
        if not causes:
            return None
        signs.sort(key=lambda error: (error.rule.spreads, not origin_of(error, self._log).hosts))
        first = signs[0] if signs else self._earliest(causes)
        # Libraries wrap an exception in others that repeat its text.
        summary = first.first.fields.get("summary")
        others = [e for e in causes if e is not first and not (summary and summary[:60] in e.first.text)]
        return self._with_warnings(self._from_error(first), others)

    def _earliest(self, causes: list[Error]) -> Error:
        if len({error.first.file for error in causes}) > 1:
            # No order is known between files. What few ranks report is more likely to be the start than what many do.
            fewest = min(causes, key=lambda error: len(error.events))
            causes = [error for error in causes if error.first.file == fewest.first.file or error.rule.early]
        first = causes[0]
        if first.rule.name != EXCEPTION:
            return first
        # The same rank's next lines often say more than the exception that wraps them.
        ranks = {event.writer.rank for event in first.events}
        return next(
            (e for e in causes if e.rule.name != EXCEPTION and not e.rule.crash and e.first.writer.rank in ranks), first
        )

    def _from_error(self, error: Error) -> Triage:
        origin, cause = origin_of(error, self._log, self._victims.ranks), error.rule.cause
        message, remedy = error.wording
        is_sign = cause is Cause.HARDWARE
        if origin.is_widespread and is_sign:
            cause, is_sign = Cause.UNDETERMINED, False
            message += ". Most hosts report it, which points to something that they share"
        elif is_sign and not origin.hosts:
            remedy = f"Find the host of {origin.name}, and drain it. NCCL_DEBUG=INFO would have logged it.\n{remedy}"
        quote = self._log.quote(error.first)
        result = conclude(cause, origin, message, quote, remedy, drain=is_sign and not origin.is_inferred)
        return result.with_finding(self._victims.note()) if self._victims.events else result

    def _from_accusation(self, error: Error) -> Triage:
        layout = self._log.layout
        ranks = {rank for event in error.events[:_MAX_ACCUSERS] for rank in numbers_in(event.fields.get("ranks", ""))}
        hosts = tuple(dict.fromkeys(layout.name(e.fields["host"]) for e in error.events if "host" in e.fields))
        origin = origin_of_ranks(ranks, layout) if ranks else Origin(hosts)
        message, remedy = error.wording
        quote = self._log.quote(error.first, *self._victims.events[:1])
        return conclude(error.rule.cause, origin, message, quote, remedy)

    def _from_exit(self) -> Triage | None:
        """A rank that exited with no error, while the others lost it."""
        victims = self._victims
        exits = [e for e in self._exits if e.writer.rank is not None and e.writer.rank not in victims.ranks]
        if len({event.writer.rank for event in exits}) != 1 or (victims.events and not victims.ranks):
            return None
        origin = origin_of(Error(rules()["abort"], exits, 1, False, 0), self._log)
        remedy = "Read that rank's own output. `torchrun --tee 3` shows it with the rank's number."
        message = "A rank exited with a failure, and the log has no error of its own"
        return conclude(Cause.UNDETERMINED, origin, message, self._log.quote(exits[0]), remedy)

    def _unexplained(self) -> Triage:
        exits = self._exits or [group.first for group in self._log.exits.values() if group.events]  # no break
        events = [*exits, *(error.first for error in self._errors)]
        message = "The job failed, and the log does not say why"
        result = conclude(Cause.UNDETERMINED, Origin(), message, self._log.quote(*events[:3]), MORE_EVIDENCE)
        if hint := next((error for error in reversed(self._survived) if error.rule.role == "cause"), None):
            message = f"The last error that it logged, as a warning: {hint.wording[0]}"
            result = result.with_finding(finding_of(Status.WARN, Origin(), message, self._log.quote(hint.first), ""))
        return replace(result, shows_failure=bool(events), has_lead=False)

    def _with_warnings(self, result: Triage, errors: list[Error]) -> Triage:
        """Add other errors that the user should know of."""
        notable = [
            e for e in errors if e.rule.role == "cause" and (e.rule.early or e.rule.of_host or not e.is_tolerated)
        ]
        for error in notable[:_MAX_OTHER_ERRORS]:
            message, remedy = error.wording
            origin = (
                replace(origin_of(error, self._log), is_inferred=False)
                if error.first.writer.rank is not None
                else Origin()
            )
            result = result.with_finding(finding_of(Status.WARN, origin, message, self._log.quote(error.first), remedy))
        return result
