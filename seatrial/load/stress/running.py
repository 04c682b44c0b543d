"""Runs one task on every host at once, monitors GPU temperatures meanwhile, and records the output."""

from __future__ import annotations

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from msgspec import Struct, field

from seatrial.checks import Probe
from seatrial.core.gpu import Gpu
from seatrial.core.hostnames import fold
from seatrial.core.model import Evidence, HostEvidence
from seatrial.core.structs import replace
from seatrial.load import Plan, Planning, Session, load
from seatrial.load.nccl.log import trimmed
from seatrial.load.stress import counters
from seatrial.load.stress.engines import why_pytorch_cannot_run
from seatrial.load.stress.settings import STOP_AT
from seatrial.load.stress.telemetry import INTERVAL_SECONDS, ZONES_COMMAND, Recorder, is_gb10, stop_temperature
from seatrial.parsers import gpu_payload, gpu_samples
from seatrial.parsers.nvidia_smi import NVIDIA_SMI_SECONDS

#: A command's output is buffered until it ends, so the sampler is restarted this often.
_SAMPLER_SECONDS = 600
_SAMPLE_SECONDS = 30
_MIN_PROGRESS_SECONDS, _MAX_PROGRESS_SECONDS = 30, 600


class Task(Struct, frozen=True):
    """What one host is to run."""

    #: Built on demand: payloads for thousands of hosts would exhaust the controller's memory.
    command: Callable[[], str]
    #: The estimated duration, for the plan.
    seconds: float
    timeout: float
    #: Stored with the trial, for the checks. JSON values only.
    setup: Mapping[str, Any] = field(default_factory=dict)
    #: The probes to read before and after.
    counters: Sequence[Probe] = ()
    #: Says in the plan what will run.
    plan_line: str = ""
    #: The driver engine's task, which runs in place of this one if PyTorch cannot use the GPUs.
    fallback: Task | None = None


class Progress:
    """Prints an occasional progress line that covers all hosts."""

    def __init__(self, session: Session, seconds: float) -> None:
        self._session, self._seconds = session, seconds
        self._interval = min(max(seconds / 20, _MIN_PROGRESS_SECONDS), _MAX_PROGRESS_SECONDS)
        self._started = self._printed_at = time.monotonic()
        self._hottest = (0.0, "")
        self._faulty: set[str] = set()
        self._lock = threading.Lock()

    def sample(self, host: str, temperature_c: float) -> None:
        with self._lock:
            self._hottest, now = max(self._hottest, (temperature_c, host)), time.monotonic()
            if now - self._printed_at >= self._interval:
                fraction = min((now - self._started) / self._seconds, 0.99)
                hottest = "the hottest GPU is at {:g} C, on {}".format(*self._hottest)
                self._session.progress(f"{fraction:.0%}; {hottest}; hosts with a fault so far: {len(self._faulty)}")
                self._printed_at, self._hottest = now, (0.0, "")

    def fault(self, host: str, what: str) -> None:
        with self._lock:
            if host not in self._faulty:
                self._faulty.add(host)
                self._session.progress(f"{host}: {what}")


TaskRunner = Callable[[Session, str, Any, Progress], None]


def node_load(name: str, title: str, fixture: str, *, order: int, run: TaskRunner | None = None) -> None:
    """Declare a load that runs one task on each selected host. Checks receive its `Trials` as the argument `name`.

    `fixture` returns the host's `Task`, or any object with `seconds` that `run` accepts.
    """

    def plan(planning: Planning) -> Plan:
        return plan_each(planning, title, fixture, run or run_task)

    plan.__name__ = name
    load(needs=[fixture], order=order)(plan)


def plan_each(planning: Planning, title: str, fixture: str, run: TaskRunner) -> Plan:
    planning.hosts = [host for host in planning.hosts if host in planning.chosen]
    tasks = planning.require(fixture)
    seconds = max((task.seconds for task in tasks.values()), default=0)

    def run_all(session: Session) -> None:
        progress = Progress(session, seconds)
        session.together(lambda host: run(session, host, tasks[host], progress), tasks)

    hosts_by_line = defaultdict(list)
    for host, task in tasks.items():
        if isinstance(task, Task) and task.plan_line:
            hosts_by_line[task.plan_line].append(host)
    lines = [f"{line}: {fold(hosts)}" for line, hosts in hosts_by_line.items()]
    return Plan(list(tasks), [title, *lines], seconds, run_all)


def _collect(session: Session, host: str, probes: Sequence[Probe]) -> HostEvidence:
    """Retry once, so that a dropped connection does not waste hours of load."""
    evidence = session.collect(host, probes)
    return session.collect(host, probes) if evidence.error else evidence


def run_task(session: Session, host: str, task: Task, progress: Progress) -> None:
    view = session.fleet.view(host)
    gpus: list[Gpu] = view.get("gpus")
    configured = view.expect.setting(STOP_AT)
    limits = {gpu.pci_address or "": stop_temperature(gpu, configured) for gpu in gpus}
    is_cautious = not configured and any(map(is_gb10, gpus))
    command = gpu_samples.command(gpus[0].driver) + (f" 2>&1; {ZONES_COMMAND}" if is_cautious else "")
    sample = Probe("sample", command, NVIDIA_SMI_SECONDS)
    before = _collect(session, host, [*task.counters, sample])
    recorder = Recorder(limits)
    for line in before.probes.get(sample.name, Evidence()).stdout.splitlines():
        recorder.add_line(line)
    if recorder.must_stop:
        outputs = {"load": Evidence(returncode=None, cut_off="was not started")}
    else:
        outputs = {"load": trimmed(_run_monitored(session, host, task, str(sample.command), recorder, progress))}
    if task.fallback and not recorder.must_stop and (why := why_pytorch_cannot_run(outputs["load"])):
        reason = f"PyTorch cannot use the GPUs: {why}"
        session.progress(f"{host}: continuing with the driver alone, since {reason}")
        task = replace(task.fallback, setup={**task.fallback.setup, "engine_reason": reason})
        load = _run_monitored(session, host, task, str(sample.command), recorder, progress)
        outputs = {"load": load, "pytorch": outputs["load"]}
    outputs["telemetry"] = recorder.evidence()
    if task.counters:
        outputs |= counters.outputs(task.counters, before, _collect(session, host, task.counters))
    setup = dict(task.setup)
    if hot := recorder.too_hot:
        progress.fault(host, f"stopped because the GPU at {hot.address} is too hot")
        setup["too_hot"] = {"sample": hot.line, "limit_c": limits[hot.address], "precaution": is_cautious}
    elif zone := recorder.hot_zone:
        progress.fault(host, f"stopped because {zone[0]} is too hot")
        setup["too_hot"] = {"zone": zone[0], "temperature_c": zone[1]}
    session.record([host], setup, outputs)


def _run_monitored(
    session: Session, host: str, task: Task, sample: str, recorder: Recorder, progress: Progress
) -> Evidence:
    def on_load_line(line: str) -> None:
        if gpu_payload.is_fault(line):
            progress.fault(host, "a GPU reported a fault; the test continues")

    def on_sample_line(line: str) -> None:
        if parsed := recorder.add_line(line):
            progress.sample(host, parsed.temperature_c or 0)
        if recorder.must_stop:
            job.ask_to_stop()

    # With --foreground, nvidia-smi stays in the process group that is killed when we stop. BusyBox lacks it.
    limit = f"timeout --foreground {_SAMPLE_SECONDS}"
    sampling = (
        f"limit=; command -v timeout >/dev/null && {limit} true 2>/dev/null && limit='{limit}'\n"
        f"while sleep {INTERVAL_SECONDS}; do $limit {sample} 2>&1; done"
    )
    with session.start(host, task.command(), task.timeout, on_line=on_load_line) as job:
        while not job.ended:
            with session.start(host, sampling, _SAMPLER_SECONDS, on_line=on_sample_line) as sampler:
                while not (job.ends_within(INTERVAL_SECONDS) or sampler.ended):
                    pass
        return job.wait()
