"""What NVIDIA's product names and error texts say about a GPU."""

from __future__ import annotations

import re

from seatrial.core.gpu import Gpu
from seatrial.core.regex import regex
from seatrial.parsers.nvidia_smi.fields import fields, is_error

_DESKTOP = regex(r"GeForce|RTX|GTX|Quadro|TITAN|NVS|Graphics Device|\bT\d{3,4}\b", re.IGNORECASE)
_SUPERCHIP = regex(r"\b(GB10|G[HB][23]00)\b")
_SXM = regex(r"SXM|H100 .*HBM|\b(H20|[HB][238]00)\b(?! (NVL|PCIe))")
_TRAINING = regex(r"\b([PVAHB][1238]00|H20|G[HB][23]00)\b")


class NvidiaGpu(Gpu):
    @property
    def errors(self) -> dict[str, str]:
        return {name: text for name, text in self.unreadable.items() if is_error(text)}

    @property
    def is_unresponsive(self) -> bool:
        """It is lost, or has an error in place of a value that every working GPU reports."""
        if self.lost or not self.unreadable:
            return bool(self.lost)
        return any(fields()[name].vital for name in self.errors if name in fields())

    @property
    def is_desktop(self) -> bool:
        return bool(_DESKTOP.search(self.name or ""))

    @property
    def is_for_training(self) -> bool:
        return bool(_TRAINING.search(self.name or "")) and not self.is_desktop

    @property
    def is_module(self) -> bool:
        return bool(_SXM.search(self.name or ""))

    @property
    def is_superchip(self) -> bool:
        return bool(self.c2c or _SUPERCHIP.search(self.name or ""))

    def may_omit(self, name: str) -> bool:
        return fields()[name].optional
