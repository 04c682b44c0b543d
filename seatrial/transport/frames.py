"""Reads a script's framed output back into evidence, in bounded memory."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable

from seatrial.core.host_errors import HostError
from seatrial.core.masking import mask
from seatrial.core.model import Evidence
from seatrial.core.structs import replace
from seatrial.transport import utilities
from seatrial.transport.script import Script
from seatrial.transport.sudo import classify_refusal

MAX_STDOUT_BYTES = 16 * 2**20
MAX_STDERR_BYTES = 2**20
_MAX_FRAME_BYTES = 4096
_EXIT_TIMEOUT, _EXIT_KILLED = 124, 137
_PROBE_ENDINGS = ("end", "absent", "hung", "denied", "lacks")
_LOST = "lost its output, which was buffered in /dev/shm"


class _Stream:
    """Splits stdout or stderr at the frames. Text outside a probe, such as a banner, is kept under ""."""

    def __init__(self, mark: str, limit: int, on_frame: Callable[[list[str]], None]) -> None:
        self._marker = f"\n@@{mark} ".encode()
        self._limit = limit
        self._on_frame = on_frame
        self._pending = b""
        #: Whether `on_text` has already had the newline with which `_pending` starts.
        self._is_newline_sent = False
        self.on_text: Callable[[bytes], None] | None = None
        self.current = ""
        self.texts: dict[str, bytearray] = defaultdict(bytearray)
        self.overflowed: set[str] = set()
        self.done = False

    def feed(self, data: bytes) -> None:
        data, position = self._pending + data, 0
        while (start := data.find(self._marker, position)) >= 0:
            end = data.find(b"\n", start + 1)
            if end < 0:
                break
            self._keep(data[position:start])
            self._frame(data[start + len(self._marker) : end].decode(errors="replace").split())
            position = end + 1
        # Hold back what may be the start of a frame.
        held = data.rfind(b"\n", position)
        tail = data[held:] if held >= 0 else b""
        if len(tail) > _MAX_FRAME_BYTES or not self._marker.startswith(tail[: len(self._marker)]):
            tail = b""
        self._keep(data[position : len(data) - len(tail)])
        self._pending = tail
        # A listener must have a whole line now, such as a GPU's temperature, and not when the next one comes.
        if tail == b"\n" and not self._is_newline_sent:
            self._send(tail)
            self._is_newline_sent = True

    def _keep(self, data: bytes) -> None:
        text = self.texts[self.current]
        room = self._limit - len(text)
        if len(data) > room:
            self.overflowed.add(self.current)
        text += data[:room]
        if data:
            self._send(data[1:] if self._is_newline_sent else data)
            self._is_newline_sent = False

    def _send(self, data: bytes) -> None:
        if self.on_text and self.current and data:
            self.on_text(data)

    def _frame(self, words: list[str]) -> None:
        self._is_newline_sent = False
        if words:
            self.current = words[1] if words[0] == "begin" and len(words) > 1 else ""
            if self.current:  # A script that is stopped may send a lane's output twice.
                self.texts[self.current].clear()
            self.done |= words[0] == "done"
            self._on_frame(words)

    def text(self, name: str) -> str:
        return mask(self.texts[name].decode(errors="replace").replace("\0", "\ufffd"))


class FrameReader:
    def __init__(self, script: Script, on_frame: Callable[[list[str]], None] = lambda words: None) -> None:
        self._probes = {probe.name: probe for probe in script.probes}
        self._buffered = {probe.name for lane in script.lanes for probe in lane}
        self._begun: set[str] = set()
        self._on_frame = on_frame
        self._endings: dict[str, list[str]] = {}
        self._sudo_refusal: list[str] = []
        #: Why the script cannot run on this host at all.
        self.unsupported: HostError | None = None
        self.stdout = _Stream(script.mark, MAX_STDOUT_BYTES, self._frame)
        self.stderr = _Stream(script.mark, MAX_STDERR_BYTES, lambda words: None)

    @property
    def done(self) -> bool:
        return self.stdout.done and self.stderr.done

    def _frame(self, words: list[str]) -> None:
        if words[0] == "unfit":
            self.unsupported = HostError.NO_TIMEOUT if words[1:] == ["timeout"] else HostError.NOT_LINUX
        elif words[0] == "refused":
            self._sudo_refusal = words[1:]
        elif words[0] == "begin" and len(words) > 1:
            self._begun.add(words[1])
            self._endings.pop(words[1], None)  # Output that is sent a second time may be cut short.
        elif words[0] in _PROBE_ENDINGS and len(words) > 1 and words[1] in self._probes:
            self._endings[words[1]] = words
        self._on_frame(words)

    def evidence(self) -> dict[str, Evidence]:
        """Return the evidence of each probe that has ended."""
        ended = {name: self._with_sudo_refusal(name, self._evidence(name, end)) for name, end in self._endings.items()}
        lost = self._buffered - ended.keys() if self.stdout.done else ()
        return ended | {name: replace(self.partial_evidence(name), cut_off=_LOST) for name in lost}

    def _with_sudo_refusal(self, name: str, evidence: Evidence) -> Evidence:
        """Attach sudo's error. A probe that only prefers root has run without it, but may still need the cause."""
        if not (self._sudo_refusal and self._probes[name].root) or evidence.not_run in ("tool", "utility"):
            return evidence
        if evidence.not_run == "root":
            stderr = mask(" ".join(self._sudo_refusal[1:])) or self.stderr.text("").strip()[-2000:]
            evidence = replace(evidence, not_run="sudo", stderr=stderr)
        refusal = classify_refusal(self._sudo_refusal)
        return replace(evidence, cause=refusal.cause, remedy=refusal.remedy)

    def partial_evidence(self, name: str) -> Evidence:
        """Return a probe's output so far."""
        tool = self._probes[name].tool or name
        return Evidence(self.stdout.text(name), self.stderr.text(name), returncode=None, tool=tool)

    def _evidence(self, name: str, words: list[str]) -> Evidence:
        evidence = self.partial_evidence(name)
        if words[0] == "absent":
            return replace(evidence, not_run="tool")
        if words[0] == "hung":
            return replace(evidence, cut_off="was skipped because it hung earlier")
        if words[0] == "denied":
            return replace(evidence, not_run="root")
        if words[0] == "end" and name not in self._begun:
            return replace(evidence, cut_off=_LOST)
        missing = words[2:] if words[0] == "lacks" else utilities.not_found_in(evidence.stderr)
        if missing:
            return utilities.mark_missing(evidence, missing)
        try:
            code, seconds = int(words[2]), round(float(words[4]) - float(words[3]), 2)
        except (IndexError, ValueError):
            return replace(evidence, cut_off="ended with an unreadable exit status")
        return replace(
            evidence, returncode=code, duration_seconds=seconds, cut_off=self._cut_off_reason(name, code, seconds)
        )

    def _cut_off_reason(self, name: str, code: int, seconds: float) -> str | None:
        limit = self._probes[name].timeout
        if name in self.stdout.overflowed:
            return f"printed more than {MAX_STDOUT_BYTES // 2**20} MiB"
        if code == _EXIT_TIMEOUT or (code == _EXIT_KILLED and seconds >= limit):
            return f"timed out after {limit:g} s"
        return f"was killed by signal {code - 128}" if 128 < code <= 128 + 31 else None
