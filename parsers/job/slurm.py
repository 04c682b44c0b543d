"""Slurm's record of a job and of its nodes, from sacct, scontrol, sinfo and sacctmgr, with SLURM_TIME_FORMAT=%s."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from seatrial.core import scontrol
from seatrial.core.hostnames import expand
from seatrial.core.regex import regex

#: A job's name, its paths and its command line may hold any printable character.
DELIMITER = "\x1f"
FIELDS = ("JobID", "JobIDRaw", "JobName", "User", "State", "ExitCode", "DerivedExitCode", "Start", "End", "NodeList")
#: Older releases lack these: FailedNode came in 23.02, and the paths in 24.05. SubmitLine may span lines, so is last.
NEWER_FIELDS = ("WorkDir", "FailedNode", "StdOut", "StdErr", "SubmitLine")
NODE_FORMAT = "%N|%n|%o|%H|%T|%E"
EVENT_FORMAT = "NodeName,TimeStart,State,Reason"

_ACTIVE = ("RUNNING", "SUSPENDED", "CONFIGURING", "STOPPED", "SIGNALING")
#: Until every node has answered, scontrol shows COMPLETING, and only the reason tells how the job ended.
_STATES_BY_REASON = {"TimeLimit": "TIMEOUT", "NonZeroExitCode": "FAILED", "NodeDown": "NODE_FAIL"}
_WHOLE_LINE = regex(r"(?:^ *| (?=JobName))(JobName|WorkDir|StdOut|StdErr)=(.*)", re.MULTILINE)
_OUTPUT_OPTION = regex(r"(?:--(?:output|error)(?:=|$)|-[oe])(.*)")


@dataclass(frozen=True)
class Step:
    id: str
    name: str
    state: str
    exit_code: str


@dataclass(frozen=True)
class SlurmJob:
    """One attempt of a job."""

    #: As users write it: 12, or 12_3 for a task of an array, or 12+1 for a part of a heterogeneous job.
    id: str
    raw_id: str
    name: str
    user: str
    state: str
    #: The batch script's, and the highest of any step, as CODE:SIGNAL.
    exit_code: str
    step_exit_code: str
    #: In seconds since the epoch. None if it has not started, or not ended.
    start: int | None
    end: int | None
    nodes: tuple[str, ...]
    failed_node: str | None
    work_dir: str
    #: The names of its logs, which may still hold patterns such as %j.
    outputs: tuple[str, ...]
    #: The fields that show how it ended.
    quote: str
    steps: list[Step] = field(default_factory=list)

    @property
    def is_running(self) -> bool:
        return self.state in _ACTIVE


@dataclass(frozen=True)
class Outage:
    """Slurm set a node down."""

    node: str
    time: int
    reason: str


def _time(text: str) -> int | None:
    return int(text) if re.fullmatch(r"[1-9][0-9]{8,10}", text) else None


def _job(fields: Mapping[str, str], source: str) -> SlurmJob:
    state, nodes = fields["State"].partition(" ")[0], fields.get("NodeList", "")
    shown = ("State", "Reason", "ExitCode", "DerivedExitCode", "FailedNode")
    words = [f"{name}={fields[name]}" for name in shown if fields.get(name, "None") not in ("", "None")]
    outputs = [fields[name] for name in ("StdOut", "StdErr") if fields.get(name)]
    return SlurmJob(
        id=fields["JobID"],
        raw_id=fields["JobIDRaw"],
        name=fields.get("JobName", ""),
        user=fields.get("User", ""),
        state=_STATES_BY_REASON.get(fields.get("Reason", ""), state) if state == "COMPLETING" else state,
        exit_code=fields.get("ExitCode", ""),
        step_exit_code=fields.get("DerivedExitCode", ""),
        start=None if state == "PENDING" else _time(fields.get("Start", "")),
        end=None if state in _ACTIVE else _time(fields.get("End", "")),  # A running job's is its time limit.
        nodes=() if nodes in ("None assigned", "(null)") else tuple(expand(nodes)),
        failed_node=fields.get("FailedNode") or None,
        work_dir=fields.get("WorkDir", ""),
        outputs=tuple(dict.fromkeys(outputs or _outputs_in(fields.get("SubmitLine", "")))),
        quote=f"{source}: {' '.join(words)}",
    )


def _outputs_in(submit_line: str) -> list[str]:
    """Return the -o and -e of sbatch. What follows the script's name is the script's, and may be a checkpoint."""
    words: list[str] = []
    with suppress(ValueError):
        words = shlex.split(submit_line)
    outputs = []
    for before, word, after in zip(words, words[1:], [*words[2:], ""], strict=False):
        if found := _OUTPUT_OPTION.fullmatch(word):
            outputs.append(found[1] or after)
        elif not word.startswith("-") and (not before.startswith("-") or "=" in before or word.endswith(".sh")):
            break
    return outputs


def parse_sacct(text: str, names: Sequence[str]) -> list[SlurmJob]:
    """Return each attempt of each job, in sacct's order. A job's steps follow it."""
    jobs: list[SlurmJob] = []
    for line in text.split("\n"):
        if len(cells := line.split(DELIMITER)) == len(names):
            row = dict(zip(names, cells, strict=True))
            if "." not in row["JobID"]:
                jobs.append(_job(row, "sacct"))
            elif jobs:
                jobs[-1].steps.append(Step(row["JobID"], row["JobName"], row["State"].split(" ")[0], row["ExitCode"]))
    return jobs


def parse_scontrol(text: str) -> list[SlurmJob]:
    jobs = []
    for record in re.split(r"^(?=JobId=)", text, flags=re.MULTILINE)[1:]:
        first_line, _, rest = record.partition("\n")
        fields = scontrol.records(f"{first_line.partition(' JobName=')[0]} {' '.join(rest.splitlines())}")[0]
        fields |= dict(reversed(_WHOLE_LINE.findall(record)))
        job = fields["JobId"]
        if "ArrayTaskId" in fields:
            job = f"{fields.get('ArrayJobId')}_{fields['ArrayTaskId']}"
        elif "HetJobOffset" in fields:
            job = f"{fields.get('HetJobId')}+{fields['HetJobOffset']}"
        renamed = {"State": "JobState", "Start": "StartTime", "End": "EndTime", "JobIDRaw": "JobId"}
        fields |= {name: fields.get(own, "") for name, own in renamed.items()}
        jobs.append(_job(fields | {"JobID": job, "User": fields.get("UserId", "").partition("(")[0]}, "scontrol"))
    return jobs


def parse_nodes(text: str) -> tuple[dict[str, str], list[Outage]]:
    """From sinfo, return the node that each host name and address belongs to, and the nodes that are down."""
    aliases: dict[str, str] = {}
    outages = []
    for line in text.splitlines():
        if len(cells := line.split("|", 5)) == 6:
            node, hostname, address, since, state, reason = cells
            aliases |= {alias: node for alias in (hostname, address) if alias != node}
            # A drained node that is also down shows as `drained*`.
            if (state.startswith("down") or state.endswith("*")) and (time := _time(since)):
                outages.append(Outage(node, time, reason))
    return aliases, outages


def parse_events(text: str) -> list[Outage]:
    """From sacctmgr, which also knows of nodes that have come back."""
    rows = (cells for line in text.splitlines() if len(cells := line.split("|", 3)) == 4)
    return [
        Outage(node, time, reason)
        for node, since, state, reason in rows
        if state.startswith("DOWN") and (time := _time(since))
    ]
