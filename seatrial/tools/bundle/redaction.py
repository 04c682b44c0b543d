"""Replaces host names, user names and addresses, consistently, so that verdicts do not change."""

from __future__ import annotations

import hashlib
import ipaddress
import re
import secrets
from collections import Counter
from collections.abc import Collection, Iterable
from functools import cache

from seatrial.core import hostnames
from seatrial.core.errors import UsageError
from seatrial.core.regex import regex

# These identify nobody, and tools print them with other meanings.
_COMMON = regex(
    "root|admin|user|ubuntu|debian|nvidia|dgx|hgx|spark|gpus?|cpu|node|host|local(host|domain)?|linux|docker|slurm"
    "|default|all|allocation|ssh|none|test|seatrial|main|batch|debug|compute|new|old|lan|internal|corp|unknown|nobody"
    r"|[ahbv]100|g?[hb][23]00|l40s?|server|time|ntp|nfs|nas|storage|data|home|files?|login|proxy|registry|cache|www|api"
    "|sudo|nc|exec|."
)
#: Public domains, which are useful to support.
_PUBLIC = regex(
    r"(?:.*\.)?(?:nvidia\.com|mellanox\.com|nvcr\.io|docker\.(?:io|com)|github(?:usercontent)?\.com|ghcr\.io|quay\.io"
    r"|k8s\.io|huggingface\.co|hf\.co|pytorch\.org|pypi\.org|python\.org|ubuntu\.com|debian\.org|redhat\.com"
    r"|kernel\.org|freedesktop\.org|fwupd\.org|ntp\.org|openzfs\.github\.io|open-mpi\.org|schedmd\.com|w3\.org)"
)
_SUFFIX = regex(r"com|org|net|edu|gov|io|ai|example|[a-z]{2}|(?:co|com|ac|edu|org|gov)\.[a-z]{2}")
_NUMBERED = regex(r"(.*?[a-z])[-_]?\d+")
_WORD = regex(r"[A-Za-z0-9]+(?:[-_.][A-Za-z0-9]+){0,20}")
_SEPARATOR = regex(r"([-_.])")
_RANGE = regex(r"(?<![\w.-])[\w.-]{1,100}\[[0-9,/-]+\][\w.-]*")
_IPV4 = regex(r"(?<![\w.])(?:\d{1,3}\.){3}\d{1,3}(?!\w|\.\d)")
_MAC = regex(r"(?:[0-9a-f]{2}:){5}[0-9a-f]{2}", re.IGNORECASE)
#: A MAC's other spellings. Each pattern's last group is the address.
_OTHER_MACS = regex(
    # Interface names, and labels.
    r"(?:(?<![a-z0-9])(?:en|wl|ww)x|\b(?:mac|hwaddr|lladdr)[\w ]{0,12}[:=]\s{0,40}(?:0x)?)([0-9a-f]{12})(?![0-9a-f])"
    # Netfilter's log: the destination, the source and the type in one field.
    r"|\bMAC=((?:[0-9a-f]{2}:){11}[0-9a-f]{2})"
    # PXE's BOOTIF, Windows and switches.
    r"|(?<![\w-])(?:01-)?((?:[0-9a-f]{2}-){5}[0-9a-f]{2})(?![\w-])"
    r"|(?<![\w.])((?:[0-9a-f]{4}\.){2}[0-9a-f]{4})(?!\w|\.\w)",
    re.IGNORECASE,
)
_HEX_DIGIT = regex("[0-9a-fA-F]")
#: OFED's versions, such as 5.8-3.0.7.0, end in what looks like an address. They are matched in full, and kept.
_IPV4_OR_VERSION = regex(rf"(?<![\d.])\d{{1,2}}\.\d{{1,2}}-\d(?:\.\d{{1,2}}){{3}}(?!\d)|{_IPV4.pattern}")
#: A full GID or a MAC may follow a file's name and a colon; a shortened IPv6 address must stand alone.
_HEX_GROUPS = regex(
    r"\bMAC=[0-9a-f:]{35,}|"  # Not an address: matched only to be skipped.
    rf"(?:(?<!\w)(?:[0-9a-f]{{4}}:){{7}}[0-9a-f]{{4}}|(?<!\w){_MAC.pattern}"
    r"|(?<![\w:.])[0-9a-f]{0,4}(?::[0-9a-f]{0,4}){2,7})(?!\w|:[\w:]|\.\d)",
    re.IGNORECASE,
)


class Redactor:
    def __init__(
        self,
        hosts: Iterable[str],
        users: Iterable[str],
        versions: Iterable[str] = (),
        clusters: Iterable[str] = (),
        kept: Collection[str] = (),
    ) -> None:
        """`versions` stay as they are, even where they look like addresses. So do the names in `kept`."""
        self._versions = set(versions)
        self._kept = kept
        self._key = secrets.token_bytes(16)
        self._aliases: dict[str, str] = {}
        self._counts: Counter[str] = Counter()
        names = [name.lower() for name in hosts if not (_is_address(name) or _PUBLIC.fullmatch(name.lower()))]
        self._alias("host", (name.partition(".")[0] for name in names))
        self._domains = self._alias("domain", (domain for name in names for domain in _domains_of(name)))
        self._alias("user", (name.lower() for name in users))
        self._alias("cluster", (name.lower() for name in clusters))
        # Where a run has falcon01, falcon17 is a host too.
        stems = (found[1] for name in names if (found := _NUMBERED.fullmatch(name.partition(".")[0])))
        self._stems = {stem for stem in stems if len(stem) > 3 and not _COMMON.fullmatch(stem) and stem not in kept}
        self._word = cache(self._replace_word)
        self._address = cache(self._replace_address)

    @property
    def names(self) -> list[str]:
        """Every name that could be passed in `kept`."""
        return sorted({*self._aliases, *self._stems})

    def _alias(self, kind: str, names: Iterable[str]) -> set[str]:
        new = [name for name in dict.fromkeys(names) if not _COMMON.fullmatch(name) and re.search("[a-z]", name)]
        new = [name for name in new if name not in self._kept and name not in self._aliases]
        for name in new:
            self._counts[kind] += 1
            self._aliases[name] = f"redacted-{kind}{self._counts[kind]:0{len(str(len(new)))}}"
        return set(new)

    def addresses(self, text: str) -> str:
        for pattern in (_HEX_GROUPS, _IPV4_OR_VERSION):
            text = pattern.sub(lambda found: self._address(found[0]), text)
        return _OTHER_MACS.sub(self._replace_other_mac, text)

    def text(self, text: str) -> str:
        if len(text) < 256 and text.lower() in self._aliases:
            return self._aliases[text.lower()]
        text = self.addresses(text)
        if "[" in text:
            text = _RANGE.sub(self._expand_range, text)
        return _WORD.sub(lambda found: self._word(found[0]), text)

    def _expand_range(self, found: re.Match[str]) -> str:
        """Expand `node[01-03]` so that its names can be replaced. Leave other text, such as `sshd[812]`."""
        try:
            names = hostnames.expand(found[0])
        except UsageError:
            return found[0]
        return ",".join(names) if self._word(names[0]) != names[0] else found[0]

    def _replace_word(self, word: str) -> str:
        """A name may be only part of a word: `node01.example.com`, `node01_mlx5_0`."""
        pieces = _SEPARATOR.split(word)
        for start in range(0, len(pieces), 2):
            for end in range(len(pieces), start, -2):
                name = "".join(pieces[start:end]).lower()
                if alias := self._aliases.get(name) or self._sibling(name):
                    before, rest = pieces[:start], pieces[end:]
                    if name in self._domains and before[-1:] == ["."]:  # Any name in the site's domain is a host's.
                        before = [self._new_host("".join(before[:-1]).lower()), "."]
                    return "".join([*before, alias, *rest[:1], self._word("".join(rest[1:]))])
        return word

    def _sibling(self, name: str) -> str | None:
        found = _NUMBERED.fullmatch(name) if self._stems else None
        return self._new_host(name) if found and found[1] in self._stems and name not in self._kept else None

    def _new_host(self, name: str) -> str:
        return name if _COMMON.fullmatch(name) else f"redacted-host-{self._digest(name)[:4].hex()}"

    def _replace_other_mac(self, found: re.Match[str]) -> str:
        """Use the same replacement as for the colon spelling, so that an interface's name still matches its MAC."""
        start, end = (at - found.start() for at in found.span(found.lastindex or 0))
        digits = "".join(_HEX_DIGIT.findall(found[0][start:end]))
        macs = (bytes.fromhex(digits[at : at + 12]).hex(":") for at in range(0, len(digits), 12))
        new = iter("".join(self._address(mac).replace(":", "") for mac in macs))
        return found[0][:start] + _HEX_DIGIT.sub(lambda digit: next(new), found[0][start:end]) + found[0][end:]

    def _replace_address(self, text: str) -> str:
        if text in self._versions:
            return text
        if _MAC.fullmatch(text):
            is_blank = len(set(text.replace(":", ""))) == 1
            return text if is_blank else (b"\x02" + self._digest(text.lower())[:5]).hex(":")
        try:
            address = ipaddress.ip_address(text)
        except ValueError:
            return text
        if isinstance(address, ipaddress.IPv4Address):
            return str(ipaddress.IPv4Address(self._scrambled_v4(address)))
        if address.ipv4_mapped:  # A RoCE GID.
            number = 0xFFFF << 32 | self._scrambled_v4(address.ipv4_mapped)
        elif int(address) & (2**112 - 1) <= 1:
            return text
        else:
            number = self._scrambled(int(address), 128, 64 if address.is_link_local else 16)
        changed = ipaddress.IPv6Address(number)
        return ":".join(f"{number:032x}"[at : at + 4] for at in range(0, 32, 4)) if len(text) == 39 else str(changed)

    def _scrambled_v4(self, address: ipaddress.IPv4Address) -> int:
        if address.is_loopback or address.packed[0] == 0 or address.packed[0] >= 224:
            return int(address)
        return self._scrambled(int(address), 32, 16 if address.is_link_local else 8)

    def _scrambled(self, number: int, bits: int, kept: int) -> int:
        """Flip each bit by a hash of the bits before it, which preserves which addresses share a subnet."""
        flips = 1 << (bits - kept - 1)
        for place in range(bits - kept - 1):
            flips |= (self._digest(f"{place} {number >> (place + 1)}")[0] & 1) << place
        return number ^ flips

    def _digest(self, text: str) -> bytes:
        return hashlib.blake2b(text.encode(), key=self._key).digest()


def _domains_of(name: str) -> list[str]:
    """`n1.dc2.acme.example` reveals `dc2.acme.example` and `acme.example`."""
    labels = name.split(".")[1:]
    domains = [".".join(labels[at:]) for at in range(max(1, len(labels) - 1))]
    return [domain for domain in domains if domain and not _SUFFIX.fullmatch(domain)]


def _is_address(name: str) -> bool:
    return bool(_IPV4.fullmatch(name)) or ":" in name
