"""Which names label a secret (`HF_TOKEN`, `apiKey`), and which values under them are ordinary text."""

from __future__ import annotations

import re
from enum import Enum, auto
from functools import lru_cache

from seatrial.core.regex import regex


class Label(Enum):
    """What a name says about its value."""

    #: Any value is secret, even a number or a path.
    PASSWORD = auto()
    #: Secret, unless it is a measurement or a file's path.
    CREDENTIAL = auto()
    #: Secret only if it looks generated: a `key` is more often a dictionary's.
    MAYBE = auto()


#: Every secret name contains one of these, in lower case.
HINTS = (
    *("pass", "pw", "secret", "token", "key", "auth", "cred", "psk"),
    *("cookie", "_pat", "jwt", "dockerconfig", "bearer"),
)

_WORDS = regex(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
#: What may follow the keyword: `HF_TOKEN_READ`, `client-key-data`.
_QUALIFIER = regex("b|base|data|value|str|string|hash|plain|raw|old|new|prod|dev|test|read|write|ro|rw|v")
_PASSWORD = regex(r"(?!no)\w*(?:passw(?:or)?ds?|passphrase)|passcode|(?:ssh|db|store|key|require)pass|masterauth|psk")
_CREDENTIAL = regex(
    r"\w*secret|secrets|credentials?|creds|auth|authorization|cookie|jwt|dockerconfigjson|bearer"
    r"|(?:api|access|secret|private|priv|auth|license|account|preshared|ngc|hf|wandb)keys?"
)
_NOT_A_LOGIN_TOKEN = regex(
    "eos|bos|eot|pad|unk|sep|cls|mask|max|min|num|per|first|last|next|stop|start|end|special|image|video|audio"
    "|input|output|prompt|inter|ms|s"
)
_NOT_A_PASSWORD = regex("first|second|last|forward|backward|single|multi|by|test|tests|num|per|all|low|high")
_SECRET_KEY = regex(
    "api|access|secret|private|auth|license|account|client|encryption|signing|master|app|application|subscription"
    "|shared|session|service|admin|deploy|ngc|hf|wandb|openai|anthropic|aws"
)
#: InfiniBand's P_Key and similar keys, SCSI's sense key, and the keys of tables.
_PLAIN_KEY = regex("[a-z]|sm|sa|vs|sense|public|pub|host|sort|cache|primary|foreign|partition|hash|gpg|recv")
_ABOUT_A_SECRET = regex(
    "file|path|dir|url|uri|name|ref|id|type|mode|command|cmd|helper|env|var|header|prompt|policy|stdin|store|manager"
    "|len|length|size|count|limit|age|expiry|expires|required|enabled|authentication|status|state|reset|change"
)


@lru_cache(maxsize=4096)
def label_of(name: str) -> Label | None:
    words = [word.lower() for word in _WORDS.findall(name)]
    while len(words) > 1 and (_QUALIFIER.fullmatch(words[-1]) or words[-3:] == ["access", "key", "id"]):
        words.pop()
    if label := _label_by_ending(name, words):
        return label
    # `PASSWORD_DB` and `API_KEY_OPENAI` are secrets; `password_file` and `auth_mode` only describe one.
    if len(words) > 1 and not _ABOUT_A_SECRET.fullmatch(words[-1]):
        if words[-2] in ("password", "passwd", "secret") or words[-3:-1] == ["api", "key"]:
            return Label.CREDENTIAL
        if words[-2] == "token" and name.isupper():
            return Label.MAYBE
    return None


def _label_by_ending(name: str, words: list[str]) -> Label | None:
    before, last = ["", "", *words][-2:]
    if _PASSWORD.fullmatch(last):
        return None if before in ("no", "ask") else Label.PASSWORD
    if last in ("pass", "pw", "pwd"):
        if name == "PWD" or _NOT_A_PASSWORD.fullmatch(before):
            return None
        return Label.PASSWORD if before else Label.CREDENTIAL
    if last.endswith("token"):
        return None if _NOT_A_LOGIN_TOKEN.fullmatch(last.removesuffix("token") or before) else Label.CREDENTIAL
    if last in ("key", "keys"):
        if _PLAIN_KEY.fullmatch(before):
            return None
        is_variable = before and last == "key" and name.isupper()
        return Label.CREDENTIAL if is_variable or _SECRET_KEY.fullmatch(before) else Label.MAYBE
    return Label.CREDENTIAL if _CREDENTIAL.fullmatch(last) or (before and last == "pat") else None


_NO_VALUE = regex(
    r"(?i:true|false|none|null|nil|yes|no|on|off|\(null\)|n/a)|\*+|\$[A-Z_]+|\$?\{[A-Za-z_]+\}|<[a-zA-Z _-]+>"
)
_MEASUREMENT = regex(r"-?\d{1,5}(?:\.\d+)?(?:[mun]?s|%)?|0x[0-9a-fA-F]{1,16}")
_PATH = regex(r"(?:~|\.\.?|/(?:etc|root|home|run|var|opt|usr|mnt|tmp|srv|data|secrets?|Users))(?:/[\w.@-]*)*")
_GENERATED = regex(r"(?=\D*\d)(?=[^A-Za-z]*[A-Za-z])[\w+/=-]{16,}")
_PROSE = regex(
    r"(?:a|an|the|to|is|on|or|and|for|via|with|in|no|not|option|flag|argument|unexpected|unable|unknown|invalid"
    r"|failed|failure|error|cannot|can't|could|expired|missing|required|denied|unauthorized|permission|sorry|exec"
    r"|open|get|post|context|command|authentication|enabled|disabled|ok|success|all|bad|incorrect)[.,:]?",
    re.IGNORECASE,
)


def is_secret(label: Label, value: str) -> bool:
    if not value or _NO_VALUE.fullmatch(value):
        return False
    if label is Label.PASSWORD:
        return True
    if _MEASUREMENT.fullmatch(value) or _PATH.fullmatch(value):
        return False
    return label is Label.CREDENTIAL or bool(_GENERATED.fullmatch(value))


def is_prose(word: str) -> bool:
    """Return whether this is an ordinary word, as in `failed to fetch token: unexpected status`."""
    return bool(_PROSE.fullmatch(word))
