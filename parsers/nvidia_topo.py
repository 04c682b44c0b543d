"""`nvidia-smi topo -m`: how each GPU reaches the other GPUs and the NICs."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import lru_cache

from msgspec import Struct, field

from seatrial.core.errors import ParseError
from seatrial.core.regex import regex

#: The PCIe paths, from the nearest to the farthest. SOC is the old name of SYS.
PATHS = ("PIX", "PXB", "PHB", "NODE", "SYS", "SOC")
_CELL = regex(rf"X|NV\d{{1,3}}|C2C|{'|'.join(PATHS)}")
_UNDERLINE = regex(r"\x1b?\[[04]m")
_GPU = regex(r"GPU(\d{1,3})")
_GPU_ROW = regex(rf"^[ \t]*GPU\d{{1,3}}[ \t]+(?:{_CELL.pattern})\s", re.MULTILINE)
_NIC_LEGEND = regex(r"^[ \t]*(NIC\d{1,3}): (\S+)[ \t]*$", re.MULTILINE)


class TopologyRow(Struct, frozen=True):
    index: int
    #: The path to each other GPU, by its index: NV18, PIX, SYS ...
    gpus: Mapping[int, str]
    #: The path to each NIC, by its RDMA device's name.
    nics: Mapping[str, str] = field(default_factory=dict)
    cpu_affinity: str | None = None
    numa_node: int | None = None

    def nvlinks_to(self, other: int) -> int:
        path = self.gpus.get(other, "")
        return int(path[2:]) if path.startswith("NV") else 0


class Topology(Struct, frozen=True):
    rows: tuple[TopologyRow, ...]
    #: Whether every GPU of the header has a complete row. The name is a key of `seatrial inspect --json`.
    whole: bool = True


def detect(text: str) -> int:
    return 90 if _GPU_ROW.search(text) else 0


@lru_cache(maxsize=8)
def parse(text: str) -> Topology:
    """Hosts of one model print the same matrix."""
    lines = [line.split() for line in _UNDERLINE.sub("", text).splitlines()]
    names = dict(_NIC_LEGEND.findall(text))
    body = [words for words in lines if len(words) > 1 and _CELL.fullmatch(words[1])]
    headers = (words for words in lines if words[:1] == ["GPU0"] and len(words) > 1 and not _CELL.fullmatch(words[1]))
    # Without the header, the columns are in the order of the rows.
    header = next(headers, None) or [words[0] for words in body]
    columns = header[: header.index("CPU")] if "CPU" in header else header
    rows, is_complete = {}, True
    for name, *words in body:
        if gpu := _GPU.fullmatch(name):
            count = next((n for n, word in enumerate(words) if not _CELL.fullmatch(word)), len(words))
            is_complete &= count == len(columns)
            paths = {column: path for column, path in zip(columns, words[:count], strict=False) if column != name}
            rows[name] = _row(int(gpu[1]), paths, words[count:], names)
    if not rows:
        raise ParseError("it has no row for a GPU")
    return Topology(tuple(rows.values()), is_complete and all(name in rows for name in columns if _GPU.fullmatch(name)))


def _row(index: int, paths: Mapping[str, str], affinity: list[str], names: Mapping[str, str]) -> TopologyRow:
    cpus, numa, *_ = (*affinity, "N/A", "N/A")
    return TopologyRow(
        index=index,
        gpus={int(column[3:]): path for column, path in paths.items() if _GPU.fullmatch(column)},
        nics={names.get(column, column): path for column, path in paths.items() if not _GPU.fullmatch(column)},
        cpu_affinity=None if cpus == "N/A" else cpus,
        numa_node=int(numa) if re.fullmatch(r"[0-9]{1,4}", numa) else None,
    )
