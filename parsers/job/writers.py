"""Who wrote a line of a job's log, from what launchers and libraries put before the message."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache
from operator import itemgetter
from pathlib import PurePath
from typing import NamedTuple

from seatrial.core.regex import regex

_STAMP = r"(?:\[?\d{4}-\d\d-\d\d[T ][\d:.,+Z-]{8,26}\]?[ \t](?:std(?:out|err) [FP] )?)?"
_SYSLOG_STAMP = r"(?:[A-Z][a-z]{2} [ \d]\d [\d:.]{8,15}|\d{4}-\d\d-\d\dT[\d:.+Z-]{8,21})"
# Programs label their own lines too, as in `GPU0: ` and `layer_3: `.
_OWN_LABEL = (
    r"(?:(?i:(?:local_?|global_?)?rank|python|mlx|epoch|step|iter|cuda|[bf][fp]|gpt|h5py|utf|layer|device|thread"
    r"|process|stage|shard|fold|trial|qwen|llama|resnet)[\d_:.-]|GPU[_-]?\d\b|(?i:gpu|worker)_\d+\b|[EWIF]\d{4}\b)"
)
_HOST = rf"(?!{_OWN_LABEL})(?:[A-Za-z][A-Za-z_.-]*\d[\w.-]*(?<!Error)|[\d.]{{7,15}})"
# At the start of the line: syslog; PALS; or kubectl logs --prefix and a time, and then srun --label, Hydra's
# -prepend-rank, its -prepend-pattern, a rank's own label, or pdsh, which DeepSpeed uses.
_LABEL = regex(
    rf"{_SYSLOG_STAMP} (?P<syslog_host>(?![A-Z]+ )[A-Za-z][\w.-]{{0,252}}) (?:kernel|[\w.-]{{1,40}}\[\d{{1,9}}\]): |"
    r"(?P<pals_host>(?:x\d{1,5}c\d{1,2}s\d{1,2}b\dn|nid)\d[a-z\d.-]{0,200}) \d{1,7}: |"
    rf"(?:\[pod/(?P<pod>[\w.-]+)/[\w.-]+\] )?{_STAMP}"
    r"(?: {0,6}(?P<task>\d{1,7}): "
    r"|\[(?P<mpi_rank>\d{1,6})\] "
    rf"|\[(?P<first_host>{_HOST})(?<!\.py):(?P<then_rank>0|[1-9]\d{{0,3}})\] "
    rf"|\[(?P<first_rank>\d{{1,6}})[@:](?P<then_host>{_HOST})\] "
    r"|(?i:rank)[ _-]?(?P<said_rank>\d{1,7}): "
    rf"|(?P<host>{_HOST}): )?"
)
_MARKS = regex(
    r"\[(?:(?i:rank)[_-]?(?P<rank>\d{1,7})\]"
    r"|default(?P<local>\d{1,3})\]"
    r"|(?:(?:[\w.-]{1,300}@)?\d{1,6},(?:mpirank:)?)?(?P<mpi_rank>\d{1,7})(?:,(?P<tag_host>[\w.-]{1,253}))?\]"
    r"(?:\[[^\]]{1,300}\])?<std"
    r"|(?:(?P<whole>PG (?:ID )?0 (?:PG GUID 0)?\S{0,20} )?(?i:rank)(?:[:=] ?| )|[\d: -]{20}(?:DP0 )?TP)"
    r"(?P<said_rank>\d{1,7})(?! PP[1-9])[\] ]"
    r"|(?P<mpi_host>[A-Za-z][\w.-]{0,252}):(?=[\d ]{5})(?P<mpi_pid>\d{1,9}) {0,4}[\]:])"
    # SkyPilot's `, rank=2,` counts nodes.
    r"|\((?P<actor>Worker_TP(?P<tensor_rank>\d{1,4})(?:_EP\d{1,4})?|[\w.<>]{0,80})"
    r"(?: rank=(?P<worker_rank>\d{1,7})|, rank=\d{1,7},)?"
    r"(?: ?pid=\d{1,9})?(?:, ip=(?P<ip>[\w.:]{3,45}))?"
    r"(?<=\d)\)"
    r"|:(?P<pid>\d{1,9}):\d{1,9} \[(?P<gpu>\d{1,3})\] "
)
_NO_HOST = regex(r"^(?:localhost|(?:::ffff:)?127\.|::1$|1\.0\.0\.0\.0\.0)|\.(?:py|sh|c|cc|cpp|cu|h|hpp|go|rs)$")
_NAME_AT_END = regex(r"(?<![\w.-])\w[\w.-]*$")
_RANK_IN_NAME = regex(r"(?<!local[_-])rank[_.-]?(\d{1,7})(?!\d)", re.IGNORECASE)
#: What a process calls its own host comes before what a launcher calls it.
_HOST_MARKS = (
    *("nccl_host", "mpi_host", "tag_host", "ip"),
    *("host", "first_host", "then_host", "pod", "syslog_host", "pals_host"),
)
_PREFIX_CHARACTERS, _MAX_WRITERS = 400, 20_000


class Writer(NamedTuple):
    rank: int | None = None
    host: str | None = None
    pid: int | None = None
    local_rank: int | None = None
    #: srun's task. Under torchrun that is an agent, not a rank.
    task: int | None = None
    gpu: int | None = None
    #: A Ray worker's. One with none runs on the driver's host.
    address: str | None = None
    is_beside_driver: bool = False
    #: mpirun's number for it. That too may count torchrun's agents.
    mpi_rank: int | None = None
    #: Only the message gives the rank, as in `[Rank 1]`, so it may count within a group.
    may_be_group_rank: bool = False


_writers: dict[tuple[str, int, Writer], Writer] = {}


def host_name(name: str | None) -> str | None:
    """Many hosts call themselves `localhost`, so it names none. A logger's `[core.py:340]` looks like MPI's prefix."""
    return None if not name or _NO_HOST.search(name) else name


def writer_of_file(name: str) -> Writer:
    """`rank_3.log` and mpirun's `rank.03/stderr` name a rank; torchrun's `attempt_0/3/stderr.log` a local rank."""
    *_, attempt, folder, file = ("", "", "", *PurePath(name).parts)
    if attempt.startswith("attempt_") and re.fullmatch(r"[0-9]{1,3}", folder):
        return Writer(local_rank=int(folder))
    found = _RANK_IN_NAME.search(file) or _RANK_IN_NAME.fullmatch(folder)
    return Writer(rank=int(found[1]) if found else None)


def are_ranks_of_one_job(names: Iterable[str]) -> bool:
    """Whether the files are named after several ranks, each once, but for the launcher's own output."""
    files = [(writer_of_file(name), PurePath(name)) for name in names]
    ranks = [(writer, re.sub(r"\d", "", path.name)) for writer, path in files if writer != Writer()]
    others = {path.stem for writer, path in files if writer == Writer()}
    return len(set(ranks)) == len(ranks) and len({writer for writer, _ in ranks}) > 1 and len(others) <= 1


def without_label(line: str) -> str:
    label = _LABEL.match(line)
    return line[label.end() :] if label else line


@lru_cache(maxsize=4096)
def writer_of(before: str, default: Writer) -> Writer:
    """`before` is the line up to the message. Where ranks share a line, the marks nearest to the message count."""
    label = _LABEL.match(before)
    assert label  # Every piece is optional.
    matches = [label, *_MARKS.finditer(before, max(0, len(before) - _PREFIX_CHARACTERS))]
    # A process repeats its prefix, whatever text follows.
    key = (before[: max(label.end(), matches[-1].end())], len(matches), default)
    if key not in _writers:
        if len(_writers) >= _MAX_WRITERS:
            _writers.clear()
        _writers[key] = _writer_from(matches, before, default)
    return _writers[key]


def _writer_from(matches: list[re.Match[str]], before: str, default: Writer) -> Writer:
    marks: dict[str, str] = {}
    for found in matches:
        if found.lastindex:
            marks.update(filter(itemgetter(1), found.groupdict().items()))
        if found.lastgroup == "gpu" and (
            name := _NAME_AT_END.search(before, max(0, found.start() - 253), found.start())
        ):
            marks["nccl_host"] = name[0]
    get = marks.get
    mpi_rank = get("mpi_rank") or get("first_rank") or get("then_rank")
    rank = _number(get("rank") or mpi_rank or get("worker_rank"), default.rank)
    said_rank = get("said_rank") or get("tensor_rank") if rank is None else None
    return Writer(
        rank=_number(said_rank, rank),
        host=next(filter(host_name, filter(None, map(get, _HOST_MARKS))), None),
        pid=_number(get("pid") or get("mpi_pid")),
        local_rank=_number(get("local"), default.local_rank),
        task=_number(get("task")),
        mpi_rank=_number(mpi_rank),
        gpu=_number(get("gpu")),
        address=get("ip"),
        is_beside_driver=get("actor", "").startswith("Ray") and "ip" not in marks,
        may_be_group_rank=bool(said_rank) and "whole" not in marks,
    )


def _number(digits: str | None, otherwise: int | None = None) -> int | None:
    return int(digits) if digits else otherwise
