"""Reads a job's hosts: NCCL's RAS while it runs, and for `--check` their logs and their GPUs."""

from __future__ import annotations

import re
import time
from collections.abc import Sequence
from shlex import quote

from seatrial.checks import Fleet, Probe
from seatrial.core.errors import ParseError, UsageError
from seatrial.core.hostnames import fold
from seatrial.core.model import Target
from seatrial.core.structs import replace
from seatrial.parsers import gpu_samples
from seatrial.parsers.job.layout import is_address
from seatrial.parsers.job.ras import RasReport
from seatrial.parsers.job.slurm import SlurmJob
from seatrial.parsers.kernel import window as kernel_window
from seatrial.run.catalogue import built_in_checks
from seatrial.run.collect import collect
from seatrial.run.hosts import Hosts, resolve_hosts
from seatrial.run.options import HostOptions
from seatrial.suites.rules.job import JobEvidence
from seatrial.suites.rules.job.host_signs import RESTART_SECONDS, Window
from seatrial.suites.rules.job.hosts import CHECKS, FIXTURES, KERNEL, SAMPLES, STOPPED
from seatrial.transport.remote import Connections

#: A log is anyone's text. Only a plain name from it is contacted: no URL, user, port, option or address.
_HOST_NAME = re.compile(r"[A-Za-z0-9][\w.-]{0,252}", re.ASCII)
_LOGIN = re.compile(r"^(?:\w+://)?(?:.*@)?|:\d+$")
_SAMPLE_COUNT = 5
_RAS_HOSTS, _RAS_SECONDS, _RAS_PAUSE_SECONDS = 3, 45, 5
#: Of the job's NCCL_RAS_ADDR only the port is used, so that a job cannot send us to another machine.
_ASK_RAS = r"""files=$(grep -lszx SLURM_JOB_ID={job} /proc/[0-9]*/environ)
port=$(cat /dev/null $files 2>/dev/null | tr '\0' '\n' | sed -n 's/^NCCL_RAS_ADDR=.*:\([0-9][0-9]*\)$/\1/p' | sed q)
bash -c 'exec 3<>"/dev/tcp/localhost/$0" && printf "SET FORMAT json\nVERBOSE STATUS\n" >&3 && cat <&3' \
  "${{port:-28028}}" """
_LIST_STOPPED = r"""for file in $(grep -ls '^State:.T' /proc/[0-9]*/status); do
  process=${{file%/*}}
  grep -qszx SLURM_JOB_ID={job} "$process/environ" || continue
  echo "pid ${{process##*/}} ($(cat "$process/comm"))" $(tr '\0' '\n' <"$process/environ" | grep -x 'RANK=[0-9]*')
done; true"""


def hosts_of(names: Sequence[str], options: HostOptions, *, is_complete: bool) -> Hosts:
    """`--hosts` says how to reach the job's hosts, or which to read. With `is_complete`, the job had no others."""
    if options.hosts is None:
        names = [name for name in names if _HOST_NAME.fullmatch(name) and not is_address(name) and name != "localhost"]
        if not names:
            raise UsageError("the job's hosts are not known; name them with --hosts")
        options = replace(options, hosts=",".join(names))
    hosts = resolve_hosts(options)
    targets = [replace(target, name=_job_name(target, names)) for target in hosts.targets]
    if is_complete and not (targets := [target for target in targets if target.name in names]):
        raise UsageError(f"--hosts names none of the job's nodes, {fold(names)}")
    return replace(hosts, targets=targets)


def _job_name(target: Target, names: Sequence[str]) -> str:
    bare = _LOGIN.sub("", target.name)
    return next((name for name in (bare, bare.partition(".")[0]) if name in names), target.name)


def connect(hosts: Hosts, job: SlurmJob | None) -> Connections:
    """Through srun, a running job's nodes can be reached only by steps of that job."""
    connections = hosts.connect()
    if job and job.is_running:
        for target in hosts.targets:
            connections.run_in_job(target.name, job.raw_id)
    return connections


def ask_ras(hosts: Hosts, connections: Connections, job: SlurmJob) -> RasReport | str:
    """Return NCCL's report on a running job, or why there is none. Any one of its nodes reports on all."""
    why = ""
    for target in hosts.targets[:_RAS_HOSTS]:
        try:
            report = _ras_report(connections, target.name, job)
            # In a healthy job some ranks are always ahead. A rank is behind only if nothing moves.
            if any(len(counts) > 1 for counts in report.launched.values()):
                time.sleep(_RAS_PAUSE_SECONDS)
                first, report = report, _ras_report(connections, target.name, job)
                if _counts(first) != _counts(report):
                    report.launched.clear()
            return report
        except ParseError as error:
            why = f"{target.name}: {error}"
    return why


def _counts(report: RasReport) -> dict[tuple[str, str], set[int]]:
    return {key: set(counts) for key, counts in report.launched.items()}


def _ras_report(connections: Connections, host: str, job: SlurmJob) -> RasReport:
    answer = connections.run(host, _ASK_RAS.format(job=quote(job.raw_id)), _RAS_SECONDS, root="preferred")
    evidence = JobEvidence()
    # Before NCCL 2.28, RAS refuses to set the format, and then answers in text.
    evidence.add_text("RAS", answer.stdout)
    if not evidence.ras_reports:
        raise ParseError(answer.cut_off or answer.last_lines(1) or "no answer")
    (report,) = evidence.ras_reports
    # Jobs that share a node share the port.
    if len({member.host for member in report.world} - {"unknown"}) > len(job.nodes):
        raise ParseError("another job answered")
    return report


def read_hosts(hosts: Hosts, connections: Connections, window: Window, job: SlurmJob | None, sample: bool) -> Fleet:
    listing = kernel_window.command(int(window.start), int(window.end + 2 * RESTART_SECONDS))
    probes = [Probe(KERNEL, listing, timeout=90, root="preferred")]
    if job and job.state == "RUNNING":
        probes.append(Probe(STOPPED, _LIST_STOPPED.format(job=quote(job.raw_id)), root="preferred"))
    if sample:
        query = f"{{ {gpu_samples.command('550')} 2>/dev/null || {gpu_samples.command(None)}; }}"
        loop = f'for n in $(seq {_SAMPLE_COUNT}); do [ $n = 1 ] || sleep 1; {query} | sed "s/^/$n, /"; done'
        probes.append(Probe(SAMPLES, loop, timeout=90, tool="nvidia-smi"))
    checks = [built_in_checks()[name] for name in CHECKS]
    return collect(hosts.targets, connections, FIXTURES, checks=checks, probes=probes)


def read_addresses(hosts: Hosts, connections: Connections) -> dict[str, str]:
    """RAS gives hosts only by address."""
    return addresses_in(collect(hosts.targets, connections, ["interfaces"]))


def addresses_in(fleet: Fleet) -> dict[str, str]:
    """The host of each address. One that several hosts have, as a Docker bridge's, names none."""
    owners: dict[str, set[str]] = {}
    for host in fleet.targets:
        for interface in fleet.view(host).optional("interfaces") or ():
            for address in interface.addresses:
                owners.setdefault(address.partition("/")[0], set()).add(host)
    return {address: hosts.pop() for address, hosts in owners.items() if len(hosts) == 1}
