"""Weighs what a job's hosts show against what its logs and Slurm have shown."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from seatrial.checks import HostView, judge
from seatrial.core.errors import NotApplicable, NoVerdict, ParseError, Unknown
from seatrial.core.host_errors import HostError, connection_remedy
from seatrial.core.hostnames import fold
from seatrial.core.model import Finding, Status
from seatrial.core.structs import replace
from seatrial.core.text import counted
from seatrial.parsers import gpu_samples
from seatrial.parsers.kernel import window as kernel_window
from seatrial.suites.rules.job.errors import rules
from seatrial.suites.rules.job.host_signs import Sign, Weight, Window, bmc_signs, clock_time, kernel_signs, restart_in
from seatrial.suites.rules.job.origins import in_order
from seatrial.suites.rules.job.result import Cause, Triage
from seatrial.suites.rules.job.stragglers import MIN_PEERS, SampledGpu, find_stragglers

#: The names of the probes that `--check` adds.
KERNEL, SAMPLES, STOPPED = "job_kernel_log", "job_gpu_samples", "job_stopped_processes"
FIXTURES = ("bmc_events", "gpus", "interfaces")
#: Faults that stop a job and then last. They carry no time, so they count only for a job that ended lately.
CHECKS = ("gpu.lost", "gpu.ecc", "nvlink.state", "rdma.port_state", "net.link")
_LATELY_SECONDS = 86400
#: Any other error is this machine's or this account's, and says nothing about the host.
_NO_ANSWER = (
    *(HostError.CONNECTION_REFUSED, HostError.NO_ROUTE, HostError.TIMED_OUT, HostError.BEHIND_JUMP_HOST),
    *(HostError.DROPPED, HostError.UNRESPONSIVE, HostError.LOGIN_HANGS, HostError.LOGINS_DISABLED),
)
_KEEP_LOGS = "Use --sudo. To keep the log across a restart, set Storage=persistent in journald.conf."
_MAX_NOTES = 10


@dataclass
class _Survey:
    signs: dict[str, list[Sign]] = field(default_factory=lambda: defaultdict(list))
    #: The hosts on which something could not be read, by message and remedy.
    gaps: dict[tuple[str, str], list[str]] = field(default_factory=lambda: defaultdict(list))
    #: The hosts on which each source was read completely.
    read: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    gpus: list[SampledGpu] = field(default_factory=list)


def with_hosts(result: Triage, views: Iterator[HostView], window: Window, *, is_running: bool) -> Triage:
    survey, count = _Survey(), 0
    for view in views:
        count += 1
        _read_host(view, window, result, survey)
    for host, sign in find_stragglers(survey.gpus):
        # After the job, the GPUs are busy with another one.
        survey.signs[host].append(sign if is_running else replace(sign, weight=Weight.NOTE))
    if (busy := sum(1 for each in survey.gpus if each.busy)) >= MIN_PEERS:
        survey.read[f"samples of {counted(busy, 'busy GPU')}"] = list(in_order(each.host for each in survey.gpus))
    elif survey.gpus:
        why = ("Too few GPUs were busy to compare their clocks and heat", "Use --check while the job is slow.")
        survey.gaps[why] = list(in_order(each.host for each in survey.gpus))
    had_failure, result = result.shows_failure, _weigh(result, survey.signs, count)
    if result.hosts and not had_failure:  # That the log shows nothing no longer matters.
        result = replace(result, findings=tuple(f for f in result.findings if f.severity is not Status.UNKNOWN))
    for (message, remedy), hosts in survey.gaps.items():
        result = result.with_finding(Finding(Status.UNKNOWN, fold(hosts), f"{fold(hosts)}: {message}", "", remedy))
    if survey.read:
        sources = "; ".join(f"{source} on {fold(hosts)}" for source, hosts in survey.read.items())
        others = "No other sign" if any(survey.signs.values()) else "No sign"
        result = result.with_finding(Finding(Status.PASS, "the hosts", f"{others} {window}. Read: {sources}"))
    return result


def _read_host(view: HostView, window: Window, result: Triage, survey: _Survey) -> None:
    host, evidence = view.target.name, view.evidence
    signs = survey.signs[host]
    if evidence.error:
        remedy = connection_remedy(evidence.error)
        # An error that is only text is a time-out.
        if evidence.error in _NO_ANSWER or not isinstance(evidence.error, HostError):
            finding = Finding(Status.WARN, "", f"It does not answer: {evidence.error}", evidence.stderr, remedy)
            signs.append(Sign(Weight.SUSPECT, "no answer", finding))
        else:
            survey.gaps[f"The host was not read: {evidence.error}", remedy].append(host)
        if not evidence.probes:
            return
    restart = _read_kernel_log(view, window, survey)
    try:
        signs += bmc_signs(view.get("bmc_events"), _time_of("bmc_event_listing", view), window, restart)
        survey.read["the BMC's events"].append(host)
    except NotApplicable:
        pass
    except NoVerdict as why:
        survey.gaps[f"The BMC's events were not read: {why.message}", why.remedy].append(host)
    is_recent = evidence.collected_at - window.end < _LATELY_SECONDS and result.shows_failure
    may_be_it = is_recent and result.cause is Cause.UNDETERMINED and (host in result.hosts or not result.hosts)
    signs += (replace(sign, weight=sign.weight if may_be_it else Weight.NOTE) for sign in _present_faults(view))
    if (stopped := evidence.probes.get(STOPPED)) and stopped.stdout.strip():
        remedy = "Find who sent it SIGSTOP. `kill -CONT PID` resumes it."
        finding = Finding(Status.WARN, "", "A process of the job is stopped", stopped.stdout.strip(), remedy)
        signs.append(Sign(Weight.SUSPECT, "stopped", finding))
    if samples := evidence.probes.get(SAMPLES):
        by_address = gpu_samples.parse(samples.stdout)
        gpus = view.optional("gpus") or ()
        sampled = [SampledGpu(host, gpu, by_address[gpu.pci_address]) for gpu in gpus if gpu.pci_address in by_address]
        survey.gpus += sampled
        if len(sampled) < len(gpus) or isinstance(view.outcome("gpus").error, Unknown):
            survey.gaps["Not every GPU could be sampled", "`seatrial run -k gpu` says why."].append(host)


def _read_kernel_log(view: HostView, window: Window, survey: _Survey) -> float | None:
    """Return when the host restarted, if it did."""
    host, restart = view.target.name, None
    try:
        if (listing := view.evidence.probes.get(KERNEL)) is None:
            raise Unknown("the connection ended first")
        log = kernel_window.parse(listing.stdout if listing.cut_off else listing.output())
        restart = restart_in(log, window)
        survey.signs[host] += kernel_signs(log, window)
        listing.complete()
        if log.kept_since is None:
            raise Unknown("no journal, syslog file or ring buffer is readable", remedy=_KEEP_LOGS)
        if log.kept_since > window.start and (log.kept_since > log.booted_at or log.booted_at > window.start + 1):
            raise Unknown("it does not reach back to the job's start", remedy=_KEEP_LOGS)
        survey.read["the kernel log"].append(host)
    except (NoVerdict, ParseError) as why:
        survey.gaps[f"The kernel log is incomplete: {why}", getattr(why, "remedy", "")].append(host)
    return restart


def _time_of(probe: str, view: HostView) -> float:
    """When a probe began. A host runs them one after another."""
    names = list(view.evidence.probes)
    return view.evidence.collected_at + sum(
        view.evidence.probes[n].duration_seconds for n in names[: names.index(probe)]
    )


def _present_faults(view: HostView) -> Iterator[Sign]:
    interfaces = view.optional("interfaces") or ()
    unplugged = {interface.part.name for interface in interfaces if interface.enabled and not interface.is_up}
    for check in view.fleet.checks.values():
        for finding in judge(check, view).findings:
            if finding.component in unplugged if check.id == "net.link" else finding.severity is Status.FAIL:
                when = f"{finding.message} (at {clock_time(view.evidence.collected_at)})"
                yield Sign(Weight.HARDWARE, check.id, replace(finding, message=when))


def _weigh(result: Triage, signs: Mapping[str, Sequence[Sign]], host_count: int) -> Triage:
    hosts_by_kind: dict[str, dict[str, Sign]] = defaultdict(dict)
    every = [(host, sign) for host in in_order(signs) for sign in signs[host]]
    for host, sign in every:
        hosts_by_kind[sign.kind].setdefault(host, sign)
    shared = {kind: found for kind, found in hosts_by_kind.items() if len(found) > 1 and 2 * len(found) > host_count}
    own = [(host, sign) for host, sign in every if sign.kind not in shared]
    before, notes = result, []
    # The last hardware sign to be added is printed first, so a host's are added from the least direct.
    for host, sign in reversed(own):
        if _condemns(sign, host, before):
            result = result.with_hardware_fault(host, _on(host, sign, Status.FAIL))
    for host, sign in own:
        finding = _on(host, sign, Status.WARN)
        if _condemns(sign, host, before):
            continue
        if sign.weight is Weight.OOM and result.cause is Cause.UNDETERMINED and host in result.hosts:
            rule = rules()["host_memory"]
            finding = replace(finding, severity=Status.FAIL, message=f"{rule.message}. {finding.message}")
            result = replace(result, cause=rule.cause, hosts=(host,), findings=(finding, *result.findings))
        elif sign.weight is Weight.NOTE:
            notes.append(finding)
        elif result.cause is Cause.HARDWARE and not result.drain:  # Slurm lost a node, and did not say which.
            result = replace(result.with_finding(finding), hosts=in_order([*result.hosts, host]))
        else:
            result = result.with_suspect(host, finding)
    for found in shared.values():
        finding = next(iter(found.values())).finding
        message = f"{finding.message}. {fold(found)} are alike, which points to something that they share"
        notes.insert(0, replace(finding, severity=Status.WARN, component=fold(found), message=message, fix=None))
    if len(notes) > _MAX_NOTES:
        rest = f"{len(notes) - _MAX_NOTES} more warnings, none of which explains a failure"
        notes[_MAX_NOTES:] = [Finding(Status.WARN, "the hosts", rest, remedy="`seatrial run -k kernel` lists them.")]
    return replace(result, findings=(*result.findings, *notes))


def _condemns(sign: Sign, host: str, result: Triage) -> bool:
    """Hardware explains a failure that has no other cause. It overrules one only if it fits in time and place."""
    if sign.weight is not Weight.HARDWARE or result.cause is Cause.NONE:
        return False
    if result.cause in (Cause.APPLICATION, Cause.CONFIG):
        return sign.is_late and (host in result.hosts or not result.hosts)
    return True


def _on(host: str, sign: Sign, severity: Status) -> Finding:
    component = ", ".join(filter(None, (host, sign.finding.component)))
    return replace(sign.finding, severity=severity, component=component)
