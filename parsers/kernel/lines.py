"""One line of the kernel log, in any of its styles: dmesg, /dev/kmsg, the journal or syslog.

Results depend only on a line's shape, so that they can be cached.
"""

from __future__ import annotations

import re
from functools import cached_property, lru_cache

from msgspec import Struct

from seatrial.core.long_text import Vocabulary, shape_of
from seatrial.core.regex import regex
from seatrial.parsers.kernel.patterns import Meaning, Patterns, benign, known, meaning_of

_TAG = regex(r"kernel:(?<![^ :]kernel:)(?: |(?=\[))")
_TALOS = regex(r"(?:\S{1,253}: )?kern: {1,8}([a-z]{3,7}): \[0000-[^\]]{10,30}\]: ")
_PREFIX = regex(
    r"""\s{0,32}
    (?:(?:[\w./-]{1,80}:\s?){1,2}?(?=\[[\s0]|\[\w{3}\s\w{3}\s{1,2}0|<0>|kern\s|0000-))?   # grep's file, pdsh's host
    (?P<stamp>
        (?:<0{1,3}>|0{1,3},0+,0+,[^;]{1,40};
          |(?:kern\s{0,4}:(?P<level>[a-z]{3,6})|(?:user|daemon|syslog)\s{0,4}:[a-z]{3,6})\s{0,4}:\s)?
        (?:\[[\s+<]{0,8}0+[.,]0{6}[^\]]{0,20}\]|\[[^\]]{3,24}00:00[^\]]{0,28}\]|0000-00-00t00:00:00,0{6}[-+][0:]{4,5})?
    )
    (?:\s?\[\s{0,8}[tc]0+\])?\s?                                            # the caller's id""",
    re.VERBOSE,
)
_SECONDS = regex(r"\[\s{0,8}(0{1,10}\.0{6})[\] ]")
_OTHER_PROGRAM = regex(
    r"(?:[a-z?]{3,6}\.? {1,2}0+ 00:00:00(?:\.0+)?|0000-00-00t00:00:00(?:\.0+)?[-+z][0:]*) \S+ [\w./@()-]+(?:\[0+\])?: "
)
# Programs put a time in brackets too, but not in the forms of dmesg: `[2025-03-01 10:11:12]`, `[E301 10:11:12.1 a.cc]`.
_PROGRAMS_STAMP = regex(r"(?!.{0,160}kern(?:el)?:).{0,80}?\[(?:0000[-/]00|00[-/]00 |[iwef]0{3,8} |00:00:)")
# Continuation lines of a multi-line report.
_CONTINUATION = regex(
    r"\+0x[0a-f]+/0x|call trace:|hardware error\]|error status/mask=|gsp_rm_control +0|sxid"
    r"|oom_reaper|print_health_info|nvrm: gpu at pci"
)
_DRIVERS = regex(
    r"nvrm: |nvidia-nv[sl]\w+: |\w+ [0a-f]{4,8}:\w\w:\w\w\.0[: ]|nvme nvme0|edac |mce: |acpi: |linux version 0"
    r"|(?:nfs: server|watchdog: bug:|ext0-fs|xfs) |.{1,40}: entered (?:promiscuous|allmulticast) mode"
)
# People blank the address out before they paste a log.
_XID = regex(r"(s?)xid \((?:pci:)?([^)\s]{0,24})[^)]{0,40}\):? ?(0{1,6})\b")
_ERROR_WORDS = Patterns(["error", "fail", "timeout", "timed out", "unable to"])
_SEVERE_WORDS = Patterns(
    [
        *("fatal", "corrupt", "uncorrect", "unrecover", "catastroph", "overheat", "malfunction"),
        *("nobody cared", "hardware fail"),
    ]
)
# Warnings about what might happen are not errors.
_PRECAUTION = regex(
    r"\b(?:may|might|could|can|avoid|prevent|no record of|(?:check|scan|watch)\w* for) "
    r"(?:\w+ ){0,3}?(?:corrupt|overheat|malfunction|fatal)"
    r"|corruption (?:check|detection|scan)"
)
_QUIET_LEVELS = ("notice", "info", "debug")
_ERROR_LEVELS = ("emerg", "alert", "crit", "err")
#: With the known messages, these are in every line that is relevant.
ALARMS = (*_ERROR_WORDS.texts, *_SEVERE_WORDS.texts, *(f"kern*{level}" for level in _ERROR_LEVELS))
_VARIABLE = regex(r"\b(?:0x)?[0a-f]*0[0a-f]*\b|0+")
MAX_LINE = 1000
_PROSE_LINES, _EXCERPT_CHARACTERS, _PASTE_CHARACTERS = 10, 20_000, 1_000_000


class XidPlace(Struct, frozen=True):
    is_switch: bool
    address: slice
    code: slice


class ParsedLine(Struct, frozen=True):
    """What a relevant line contains, and at which offsets."""

    message_at: int
    seconds: slice | None
    xid: XidPlace | None = None
    meaning: Meaning | None = None
    #: For an unrecognised line: it has words such as `fatal`, which count even during boot.
    is_severe: bool = False
    #: For an unrecognised line: its message with numbers and addresses masked. None if healthy machines print it.
    template: str | None = None


def _prefix(shape: str) -> tuple[int, bool, str | None]:
    """Where the message starts, whether the line is stamped as the kernel's, and its level."""
    if "kern: " in shape and (talos := _TALOS.match(shape)):
        return talos.end(), True, talos[1]
    tag = _TAG.search(shape, 0, 160) if "kernel:" in shape else None
    found = _PREFIX.match(shape, tag.end() if tag else 0)
    assert found  # Every piece is optional.
    return found.end(), bool(tag or found["stamp"]), found["level"]


def locate(shape: str) -> ParsedLine:
    """Where a line's message and time are."""
    start = _prefix(shape)[0]
    return ParsedLine(start, _seconds(shape, start))


def _any_prefix(shape: str) -> tuple[int, bool, str | None, slice | None]:
    start, stamped, level = _prefix(shape)
    return start, stamped, level, _seconds(shape, start)


@lru_cache(maxsize=256)
def _plain_prefix(stamp: str) -> tuple[int, bool, str | None, slice | None] | None:
    return _any_prefix(stamp) if _SECONDS.fullmatch(stamp[:-1]) else None


def _seconds(shape: str, message_at: int) -> slice | None:
    stamp = _SECONDS.search(shape, 0, message_at)
    return slice(*stamp.span(1)) if stamp else None


class LineParser:
    """With a vocabulary it is faster, and only for lines of those words.

    `all_errors` means that every line was logged at the level err or worse.
    """

    def __init__(self, vocabulary: Vocabulary | None = None, *, all_errors: bool = False) -> None:
        self._vocabulary = vocabulary
        self._all_errors = all_errors
        self._known = known().possible_in(vocabulary)
        self._error_words = _ERROR_WORDS.possible_in(vocabulary)
        self._severe_words = _SEVERE_WORDS.possible_in(vocabulary)

    def read(self, shape: str) -> ParsedLine | None:
        """None if the line is irrelevant."""
        shape = shape[:MAX_LINE]
        # dmesg's own stamp is nearly always the whole prefix, and has few shapes.
        end = shape.find("] ", 0, 20) + 2
        is_plain = end > 2 and shape[0] == "[" and shape[end : end + 1].isalpha() and "kernel:" not in shape
        start, stamped, level, seconds = (is_plain and _plain_prefix(shape[:end])) or _any_prefix(shape)
        if "xid (" in shape and (xid := _XID.search(shape)):
            return ParsedLine(start, seconds, XidPlace(bool(xid[1]), slice(*xid.span(2)), slice(*xid.span(3))))
        if not stamped and _OTHER_PROGRAM.match(shape):
            return None
        message = shape[start:]
        if meaning := meaning_of(message, self._known):
            return ParsedLine(start, seconds, meaning=meaning)
        if level in _QUIET_LEVELS:
            return None
        is_severe = self._severe_words.occur_in(message) and self._severe_words.occur_in(_PRECAUTION.sub("", message))
        if is_severe or self._all_errors or level in _ERROR_LEVELS or self._error_words.occur_in(message):
            return ParsedLine(start, seconds, is_severe=is_severe, template=self._template(message))
        return None

    @cached_property
    def _benign(self) -> Patterns:
        return benign().possible_in(self._vocabulary)

    def _template(self, message: str) -> str | None:
        if self._benign.occur_in(message):
            return None
        return (_VARIABLE.sub("#", message) if "0" in message else message).strip() or None


@lru_cache(maxsize=1 << 14)
def read(shape: str) -> ParsedLine | None:
    return LineParser().read(shape)


def without_prose(text: str) -> str:
    """Blank out the comments that someone wrote above and below a pasted log. Known messages are kept."""
    if len(text) > _PASTE_CHARACTERS:
        return text
    lines = text.split("\n")
    for numbers in (range(len(lines)), range(len(lines) - 1, -1, -1)):
        prose: list[int] = []
        for number in numbers[:_PROSE_LINES]:
            shape = shape_of(lines[number][:MAX_LINE])
            if _prefix(shape)[1]:
                lines = ["" if at in prose else line for at, line in enumerate(lines)] if prose else lines
                break
            if (parsed := read(shape)) and not (parsed.meaning or parsed.xid or _DRIVERS.match(shape.lstrip())):
                prose.append(number)
    return "\n".join(lines)


def why_incomplete(text: str) -> str | None:
    """Why an excerpt with no known message is too incomplete to pass, or None."""
    shapes = [shape[:MAX_LINE] for shape in shape_of(text[:_EXCERPT_CHARACTERS]).split("\n")]
    if len(text) > _EXCERPT_CHARACTERS or any(r.meaning or r.xid for r in filter(None, map(read, shapes))):
        return None
    if any(map(_CONTINUATION.search, shapes)):
        return "it shows part of a report, without the line that says what happened"
    if len(shapes) == 1 and not read(shapes[0]):
        return "it ends within its first line"
    return None


def detect(text: str) -> int:
    """Score how likely the text is a kernel log, from its first and last lines."""
    sample = text if len(text) < 60_000 else f"{text[:30_000]}\n{text[-30_000:]}"
    shapes = [shape[:MAX_LINE] for shape in shape_of(sample).split("\n") if shape.strip()]
    stamped = [shape for shape in shapes if _prefix(shape)[1] and not _PROGRAMS_STAMP.match(shape)]
    if stamped and 2 * len(stamped) >= len(shapes):
        return 70
    if "NVRM: Xid" in text or any(_XID.search(shape) for shape in shapes):
        return 55
    if any(_DRIVERS.match(shape, _prefix(shape)[0]) for shape in shapes) or any(map(read, stamped)):
        return 45
    return 20 if stamped or any(parsed.meaning for parsed in filter(None, map(read, shapes))) else 0
