"""Keeps the NCCL log that is stored with a trial small."""

from __future__ import annotations

from seatrial.core.model import Evidence
from seatrial.core.regex import regex
from seatrial.core.structs import replace

_LOG_DETAIL = regex(
    r'NCCL INFO (?!.*(?:NET/|[Nn]etwork|Init |version|comm |Connected all|NCCL_IB|libibverbs|nvls channels|\{"event"))'
)


def trimmed(evidence: Evidence) -> Evidence:
    """Drop the INFO lines that do not show the transport, which are most of the log."""
    lines = evidence.stdout.splitlines(True)
    kept = (line for line in lines if not _LOG_DETAIL.search(line) or line.startswith((" ", "#")))
    return replace(evidence, stdout="".join(kept))
