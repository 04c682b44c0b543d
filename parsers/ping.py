"""What ping prints: iputils in any language, and BusyBox, BSD, macOS and Windows."""

from __future__ import annotations

import re

from msgspec import Struct

from seatrial.core.errors import ParseError
from seatrial.core.regex import regex

_NUMBER = r"\d{1,9}(?:[.,]\d{1,9})?"
# Translations change the words, and keep the numbers in their order.
_HEADER = regex(r"^\s{0,8}PING6? ?(?:\(.{1,30}\) )?([\w.:%-]{1,255}) ?(?:\(.{0,300})?.{0,80}$", re.M)
_SIZES = regex(r" (\d{1,5})\((\d{1,5})\) | (\d{1,5}) (?:data bytes|bytes of data)")
_TRAILER = regex(r"^\s{0,8}--- .{0,80}?(?:\bping6?\b|statisti|统计|統計).{0,300} ---", re.M | re.I)
_TOTALS = regex(
    r"^[^\d\n]{0,40}(\d{1,9}) ?[^\d,\uff0c\n]{0,40}[,\uff0c][^\d\n]{1,30}(\d{1,9})\b"
    rf".{{0,120}}?(?<![\d.,])({_NUMBER}) ?%",
    re.M,
)
# In English; and as Windows prints them in any language.
_PLAIN_TOTALS = regex(
    r"\d packets transmitted, \d|(?:\w = \d{1,9}[,\uff0c][^\d\n]{1,30}){2}\d{1,9}\s{1,9}\([^\n)%]{1,20}%"
)
_DUPLICATES = regex(r"\b(\d{1,9}) [dD]upli")
_DAMAGED = regex(r"wrong data byte|BAD CHECKSUM|\+\d{1,9} corrupted")
_MULTICAST = regex(r"(?:PING|---) (?:ff0\w:|2(?:2[4-9]|3\d)\.\d|[\d.]{5,11}\.255 )|pinging broadcast")
_ERRORS = regex(r"\+(\d{1,9}) (?!dup|Dup)")
_REPLY = regex(r"\b(?:(?:icmp_[rs]eq|seq)=(\d{1,9}) (?:ttl|hlim)=|TTL=\d)")
_TIMES = regex(rf"\w/[^\s=]{{3,40}} = ({_NUMBER})/({_NUMBER})/({_NUMBER})(?:/({_NUMBER}))?")
_MTU = regex(r"\bmtu ?[=:]? ?(\d{2,5})", re.I)
_TOO_LONG = regex(r"message too (?:long|large)|Nachricht (?:ist )?zu lang|trop long|^ping6?: .{0,120}mtu[=:]", re.I)
_FRAGMENT = regex(r"frag(?:mentation)? needed|packet too big|needs to be fragmented|icmp_seq=.{0,80}mtu ?=", re.I)
_UNANSWERED = regex(r"unreachable|Time to live exceeded|Request time(?:d )?out|no answer yet|icmp_seq=\d+ \D", re.I)
_OWN_ERROR = regex(r"^\s{0,8}(?:ping6?: |connect: Network is unreachable$)", re.M)
_PING_ERROR = regex(r"^\s{0,8}(?:ping6?|connect): (?!Warning)", re.M)


class Ping(Struct, frozen=True):
    destination: str | None
    payload_bytes: int | None
    packet_bytes: int | None
    #: None where the text ends before the totals.
    transmitted: int | None
    received: int | None
    errors: int | None
    loss_percent: float | None
    #: min, avg and max.
    round_trip_ms: tuple[float, ...]
    #: The replies that the text shows, and the sequence numbers that are missing between them.
    replies: int
    skipped: int
    #: The line in which the sender refused the size, and that in which a router did.
    too_long: str | None
    needs_fragmenting: str | None
    #: The MTU that either line gives.
    mtu: int | None
    #: Lines that report no route, no answer or a usage error.
    complaints: tuple[str, ...]
    deviation_ms: float | None = None
    #: Second answers to one packet, unless it went to a broadcast or multicast address.
    duplicates: int = 0
    #: The line that says that a reply was corrupted.
    damaged: str | None = None


def detect(text: str) -> int:
    if _PLAIN_TOTALS.search(text) or _TRAILER.search(text) or (_HEADER.search(text) and _SIZES.search(text)):
        return 90
    return 50 if "icmp_seq" in text or _OWN_ERROR.search(text) else 0


def parse(text: str) -> list[Ping]:
    """One entry for each run of ping in the text."""
    starts = [0, *(found.start() for found in _HEADER.finditer(text))]
    # stderr is not buffered, so an error may come before the first header.
    if len(starts) > 1 and not _TOTALS.search(text, 0, starts[1]):
        del starts[1]
    if not detect(text):
        raise ParseError("this is not the output of ping")
    return [_run(text[start:end]) for start, end in zip(starts, [*starts[1:], len(text)], strict=True)]


def _run(text: str) -> Ping:
    lines = [line.strip()[:300] for line in text.splitlines()]
    header, times = _HEADER.search(text), _TIMES.search(text)
    sizes = _SIZES.search(header[0]) if header else None
    totals = next(filter(None, (_TOTALS.match(line) for line in reversed(lines) if "%" in line)), None)
    errors = _ERRORS.search(totals[0]) if totals else None
    duplicates = _DUPLICATES.search(totals[0]) if totals and not _MULTICAST.search(text) else None
    replies = [found[1] for line in lines if (found := _REPLY.search(line))]
    numbers = {int(number) for number in replies if number}
    fragment = next(filter(_FRAGMENT.search, lines), None)
    too_long = next(filter(_TOO_LONG.search, lines), None)
    mtu = _MTU.search(fragment or too_long or "")
    problems = (
        line for line in lines if (_UNANSWERED.search(line) or _PING_ERROR.match(line)) and not _REPLY.search(line)
    )
    return Ping(
        destination=header[1].rstrip(":") if header else None,
        payload_bytes=int(sizes[1] or sizes[3]) if sizes else None,
        packet_bytes=int(sizes[2]) if sizes and sizes[2] else None,
        transmitted=int(totals[1]) if totals else None,
        received=int(totals[2]) if totals else None,
        errors=int(errors[1]) if errors else None,
        loss_percent=_number(totals[3]) if totals else None,
        round_trip_ms=tuple(map(_number, times.groups()[:3])) if times else (),
        replies=len(replies),
        skipped=max(numbers) - min(numbers) + 1 - len(numbers) if numbers else 0,
        too_long=too_long,
        needs_fragmenting=fragment,
        mtu=int(mtu[1]) if mtu else None,
        complaints=tuple(dict.fromkeys(problems))[:5],
        deviation_ms=_number(times[4]) if times and times[4] else None,
        duplicates=int(duplicates[1]) if duplicates else 0,
        damaged=next(filter(_DAMAGED.search, lines), None),
    )


def _number(text: str) -> float:
    return float(text.replace(",", "."))
