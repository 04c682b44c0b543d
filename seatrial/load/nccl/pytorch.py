"""Runs collectives with our own torch.distributed payload. Each host is started from here, so they need no SSH."""

from __future__ import annotations

import json
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property, partial
from itertools import groupby
from typing import Any

from msgspec import Struct

from seatrial.core.model import Evidence
from seatrial.core.structs import replace
from seatrial.load import Job, Session
from seatrial.load.nccl.log import trimmed
from seatrial.load.nccl.steps import Step
from seatrial.load.pairs.rounds import Measured
from seatrial.load.servers import START_SECONDS
from seatrial.load.stress.launch import Launcher

MARK = "seatrial-collective "
#: Each step of a launch has the next port.
FIRST_PORT = 18530
_POLL_SECONDS = 0.05
_GRACE_SECONDS = 2


class PyTorch(Struct, frozen=True, dict=True):
    launchers: Mapping[str, Launcher]

    @cached_property
    def title(self) -> str:
        return f"torch.distributed, with {', '.join(dict.fromkeys(map(str, self.launchers.values())))}"

    def run(self, session: Session, steps: Sequence[Step]) -> list[Measured]:
        """Run consecutive steps on the same hosts in one launch. After a failed step, launch again for the rest."""
        measured: list[Measured] = []
        while left := steps[len(measured) :]:
            _, batch = next(groupby(left, key=lambda step: step.hosts))
            measured += self._launch(session, list(batch))
        return measured

    def _launch(self, session: Session, steps: Sequence[Step]) -> list[Measured]:
        begun, deadline = dict.fromkeys(steps[0].hosts, 0), steps[0].deadline_seconds

        def count_steps(host: str, line: str) -> None:
            if line.startswith(f'{MARK}{{"began"'):
                begun[host] += 1

        with ExitStack() as stack:
            jobs = {}
            for index, host in enumerate(steps[0].hosts):
                arguments = json.dumps([_arguments(step, index, FIRST_PORT + n) for n, step in enumerate(steps)])
                command = steps[0].members[index].set_up + self.launchers[host].command("collective", [arguments])
                limit = START_SECONDS + (len(steps) + 2) * deadline
                jobs[host] = stack.enter_context(
                    session.start(host, command, limit, on_line=partial(count_steps, host))
                )
            hung = _watch(list(jobs.values()), begun, deadline)
            stopped = [host for host, job in jobs.items() if not job.ended]
            for job in jobs.values():
                job.ask_to_stop()
            sections = {host: _sections(job.wait()) for host, job in jobs.items()}
        completed = min(sum(f'{MARK}{{"ended"' in part.stdout for part in parts) for parts in sections.values())
        measured = []
        for number, step in enumerate(steps[: completed + 1]):
            outputs = {host: trimmed(parts[min(number, len(parts) - 1)]) for host, parts in sections.items()}
            ending = {"hung": hung, "stopped": stopped} if number == completed else {}
            measured.append(Measured(outputs, step.floor, step.setup("gloo" if step.on_cpu else "pytorch") | ending))
        return measured


def _arguments(step: Step, index: int, port: int) -> dict[str, Any]:
    member = step.members[index]
    return {
        "operation": step.operation,
        "bytes": step.size_bytes,
        "loops": step.loops,
        "world": step.world_size,
        "first_rank": index * step.ranks_per_host,
        "gpus": member.gpus,
        "env": member.env,
        "address": step.members[0].address,
        "port": port,
    }


def _watch(jobs: Sequence[Job], begun: Mapping[str, int], deadline: float) -> bool:
    """Wait until the jobs end or one fails. Return True if a step passed its deadline first."""
    step, since, failed = 0, time.monotonic(), False
    while running := [job for job in jobs if not job.ended]:
        if not failed and any(job.wait().returncode != 0 for job in jobs if job.ended):
            failed, since = True, time.monotonic()
        elif not failed and (latest := min(begun.values())) > step:
            step, since = latest, time.monotonic()
        allowed = deadline if step else deadline + START_SECONDS
        if time.monotonic() - since > (_GRACE_SECONDS if failed else allowed):
            return not failed
        running[0].ends_within(_POLL_SECONDS)
    return False


def _sections(evidence: Evidence) -> list[Evidence]:
    """Split the output by step, and add an empty part for a step that never began. The last two keep the exit code."""
    start = f'{MARK}{{"began"'
    texts = [start + text for text in evidence.stdout.split(start)[1:]]
    return [*map(Evidence, texts[:-1]), *(replace(evidence, stdout=text) for text in (*texts[-1:], ""))]
