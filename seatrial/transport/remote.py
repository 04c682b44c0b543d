"""Runs probes and commands on the hosts of a run."""

from __future__ import annotations

import queue
import random
import resource
import secrets
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Literal, TypeVar

from seatrial.core.host_errors import HostError
from seatrial.core.masking import mask
from seatrial.core.model import Evidence, HostEvidence, Target
from seatrial.core.probe import Probe
from seatrial.core.signals import SIGNAL_POLL_SECONDS
from seatrial.core.structs import replace
from seatrial.transport import causes
from seatrial.transport import script as scripts
from seatrial.transport.backends import SshOptions, backend_for, open_channel
from seatrial.transport.channel import ClientMissing, ConnectionFailed
from seatrial.transport.remote_script import RemoteScript
from seatrial.transport.srun import SrunBackend
from seatrial.transport.sudo import SudoPassword
from seatrial.transport.utilities import unless_silently_failed

T = TypeVar("T")
R = TypeVar("R")

DEFAULT_HOST_SECONDS = 300.0
DEFAULT_FANOUT = 128
PROBE_LEASE_SECONDS = 60
#: With three seconds to clean up, a command is gone within 15 s of our last heartbeat.
COMMAND_LEASE_SECONDS = 10
_FILES_PER_CONNECTION = 8
_SPARE_FILES = 48
_ATTEMPTS = 8


class Connections:
    """The backends and connection limits of one run."""

    def __init__(
        self,
        targets: Iterable[Target],
        options: SshOptions,
        *,
        sudo: bool = False,
        sudo_password_command: str | None = None,
        host_timeout: float = DEFAULT_HOST_SECONDS,
        fanout: int = DEFAULT_FANOUT,
    ) -> None:
        self.backends = {target.name: backend_for(target.address, options) for target in targets}
        self.sudo = sudo
        self.password = SudoPassword(sudo_password_command)
        self.host_timeout = host_timeout
        #: The most connections that the open-file limit allows at once.
        self.capacity = max(1, (_raise_open_file_limit() - _SPARE_FILES) // _FILES_PER_CONNECTION)
        self.fanout = min(fanout, self.capacity)
        self.cancelled = threading.Event()

    def each(self, work: Callable[[T], R], items: Iterable[T], width: int | None = None) -> Iterator[tuple[T, R]]:
        """Run `work` on the items in parallel, and yield results as they finish. Any exception cancels the rest."""
        with ThreadPoolExecutor(width or self.fanout) as pool:
            try:
                futures = {pool.submit(work, item): item for item in items}
                done: queue.SimpleQueue[Future[R]] = queue.SimpleQueue()
                for future in futures:
                    future.add_done_callback(done.put)
                while futures:
                    try:
                        future = done.get(timeout=SIGNAL_POLL_SECONDS)
                    except queue.Empty:
                        continue
                    yield futures.pop(future), future.result()
            except BaseException:
                self.cancelled.set()
                pool.shutdown(cancel_futures=True)
                raise

    def run_in_job(self, host: str, job: str | None) -> None:
        """If the host is reached through srun, start steps in this Slurm job. None restores the default."""
        if isinstance(backend := self.backends[host], SrunBackend):
            backend.job = job

    def collect(self, host: str, probes: Sequence[Probe]) -> HostEvidence:
        """Run all the probes in one round trip."""
        started = time.time()
        remote = self._run_script(host, probes, self.host_timeout, PROBE_LEASE_SECONDS)
        found = {name: unless_silently_failed(evidence) for name, evidence in remote.reader.evidence().items()}
        return HostEvidence(found, remote.error, remote.client_output, started)

    def run(
        self,
        host: str,
        command: str,
        timeout: float,
        *,
        root: bool | Literal["preferred"] = False,
        on_output: Callable[[bytes], None] | None = None,
        stop: threading.Event | None = None,
        tag: str = "",
    ) -> Evidence:
        """Run one command, whose process group is stopped when it ends, times out, or loses the controller.

        A lost connection gives `cut_off` evidence with no exit code. `on_output` sees stdout as it comes.
        Processes tagged with `tag` (see `script.tagged`) are stopped too, in any process group.
        """
        probes = [Probe("command", command, timeout, root)]
        limit = timeout + self.host_timeout
        remote = self._run_script(host, probes, limit, COMMAND_LEASE_SECONDS, on_output, stop, tag)
        if evidence := remote.reader.evidence().get("command"):
            return replace(evidence, tool="the command")
        partial = remote.reader.partial_evidence("command")
        ending = "did not finish" if remote.logged_in else "is unreachable"
        why = remote.error or "no exit status"
        cut_off = str(why) if why is HostError.STOPPED else f"{ending}: {why}"
        return replace(partial, cut_off=cut_off, stderr=partial.stderr + remote.client_output, tool=host)

    def _run_script(
        self,
        host: str,
        probes: Sequence[Probe],
        time_limit: float,
        lease_seconds: int,
        on_output: Callable[[bytes], None] | None = None,
        stop: threading.Event | None = None,
        tag: str = "",
    ) -> RemoteScript:
        """Connect and run the probes. Retry with backoff while sshd throttles new connections."""
        script = scripts.build(probes, secrets.token_hex(8), sudo=self.sudo, lease_seconds=lease_seconds, tag=tag)
        deadline = time.monotonic() + time_limit
        backend = self.backends[host]
        for attempt in range(_ATTEMPTS):
            remote, began = RemoteScript(script, self.password, time_limit), time.monotonic()
            remote.reader.stdout.on_text = on_output
            try:
                channel = open_channel(backend)
                if channel is None:
                    return self._run_without_stdin(host, probes, tag)
                remote.run(channel, lambda: self.cancelled.is_set() or bool(stop and stop.is_set()))
            except ConnectionFailed as error:
                remote.error = HostError.NO_CLIENT if isinstance(error, ClientMissing) else HostError.CLOSED
                remote.client_output = mask(str(error))
            if not remote.logged_in:
                remote.error = _login_error(remote, backend, time.monotonic() - began)
            if remote.error is not HostError.CLOSED or not causes.is_throttled(remote.client_output):
                break
            pause = random.uniform(0.1, 0.4) * 1.6**attempt
            if time.monotonic() + pause > deadline or self.cancelled.wait(pause):
                break
        return remote

    def _run_without_stdin(self, host: str, probes: Sequence[Probe], tag: str) -> RemoteScript:
        """Backends such as salt have no stdin, and so no heartbeat: only each probe's own time limit applies."""
        script = scripts.build(probes, secrets.token_hex(8), sudo=self.sudo, tag=tag)
        remote = RemoteScript(script, self.password, self.host_timeout)
        try:
            result = self.backends[host].run("sh -c %s", script.text)
        except Exception as error:
            remote.error, remote.client_output = HostError.CONNECTION_FAILED, mask(str(error))
            return remote
        remote.reader.stdout.feed(result.stdout_bytes + b"\n")
        remote.reader.stderr.feed(result.stderr_bytes + b"\n")
        if not remote.reader.stdout.done:
            remote.error = remote.reader.unsupported or HostError.CONNECTION_FAILED
        remote.client_output = remote.reader.stderr.text("")
        return remote


def _login_error(remote: RemoteScript, backend: Any, seconds: float) -> str | None:
    """Return the most specific reason why the script never started."""
    is_ssh = backend.NAME in ("ssh", "paramiko")
    if remote.error is HostError.CLOSED:
        return causes.why_not_started(remote.client_output, remote.exit_code if is_ssh else None) or remote.error
    # If the host were down, the client would have given up by now.
    responded = is_ssh and (seconds > 2 * int(backend.timeout) or remote.stray_output)
    return HostError.LOGIN_HANGS if remote.timed_out and responded else remote.error


def _raise_open_file_limit() -> int:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in (65536, 10240):  # macOS refuses more than the second.
        wanted = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        try:
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
            return max(soft, wanted)
        except (ValueError, OSError):
            continue
    return soft
