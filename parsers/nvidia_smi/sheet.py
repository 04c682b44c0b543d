"""The labelled values to which every format of nvidia-smi's output is first reduced."""

from __future__ import annotations

from msgspec import Struct, field

from seatrial.parsers.nvidia_smi.fields import Cell


class Sheet(Struct):
    #: The values printed above the first GPU.
    heading: list[Cell] = field(default_factory=list)
    #: The values of each GPU.
    gpus: list[list[Cell]] = field(default_factory=list)
    #: Why the output is incomplete.
    incomplete: str | None = None
    #: The format has no index, but lists the GPUs in index order.
    in_order: bool = False
