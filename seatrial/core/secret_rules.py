"""Finds secrets in text: by their label, by their place in a URL or a command, and by their shape.

Each rule reads only the lines that contain one of its hints, and no part of a line twice, so it takes linear time.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Generator, Iterable, Iterator
from functools import cache

from msgspec import Struct

from seatrial.core.long_text import Vocabulary, blocks
from seatrial.core.regex import regex
from seatrial.core.secret_names import HINTS, Label, is_prose, is_secret, label_of

Span = tuple[int, int]
_Finder = Callable[[str], Iterator[Span]]
_NEXT_LINE = regex(r"\n.*")
#: Up to this length, it is quickest to search the text itself for each hint.
_SHORT_CHARACTERS = 2000


class Rule(Struct, frozen=True, eq=False):
    #: In lower case. A line with none of them cannot match.
    hints: tuple[str, ...]
    find: _Finder
    #: It is given the whole text, not a line.
    multiline: bool = False
    with_next_line: bool = False


def find_secrets(text: str, rules: tuple[Rule, ...]) -> Iterator[Span]:
    """Yield the spans of the secrets, in no particular order. They may overlap."""
    hinted: set[str] = set()
    for offset, stop in blocks(text):
        lines = _lines_by_hint(text[offset:stop], _hints_of(rules))
        hinted.update(lines)
        for rule in rules if lines else ():
            if not rule.multiline and (hints := lines.keys() & rule.hints):
                for start, end in {(offset + start, offset + end) for hint in hints for start, end in lines[hint]}:
                    end = _end_of(_NEXT_LINE, text, end) if rule.with_next_line else end
                    for left, right in rule.find(text[start:end]):
                        yield start + left, start + right
    for rule in rules if hinted else ():
        if rule.multiline and not hinted.isdisjoint(rule.hints):
            yield from rule.find(text)


def _lines_by_hint(text: str, hints: Iterable[str]) -> dict[str, list[Span]]:
    if len(text) > _SHORT_CHARACTERS:
        hints = list(filter(Vocabulary.of(text).allows, hints))
    lowered = text.lower() if text.isascii() else text.encode("ascii", "replace").decode().lower()
    return {hint: list(_lines_with(hint, lowered)) for hint in hints if hint in lowered}


@cache
def _hints_of(rules: tuple[Rule, ...]) -> frozenset[str]:
    return frozenset(hint for rule in rules for hint in rule.hints)


def _lines_with(hint: str, text: str) -> Iterator[Span]:
    end = 0
    while end < len(text) and (at := text.find(hint, end)) >= 0:
        start, end = text.rfind("\n", 0, at) + 1, text.find("\n", at)
        while end > 0 and text.endswith(("\\", "\\\r"), 0, end):  # A continuation line.
            end = text.find("\n", end + 1)
        end = len(text) if end < 0 else end
        yield start, end
        end += 1


def _matching(pattern: str) -> _Finder:
    """The secret is the last group that matched, or else the whole match."""
    compiled = regex(pattern)
    return lambda text: (found.span(found.lastindex or 0) for found in compiled.finditer(text))


# Values. Quotes stay, so that JSON and YAML can still be parsed.

_OPENING_QUOTE = regex(r"""(?:[A-Z]\w{0,20}\(|[bu])?(\\{0,7}["'])""")
_QUOTED = {
    '"': regex(r'(?:[^"\\\n]|\\.)*'),
    # The shell and YAML each have their ways to put a quote inside quotes.
    "'": regex(r"""(?:[^'\\\n]|\\.|'"'"'|'\\''|''(?=\w))*"""),
}
_REFERENCE = regex(r"\$?\{[A-Za-z_]{1,100}\}(?![^\s,;\"'])")
_LIST_GAP = regex(r"[ \t]*[,\[(][ \t]*")
# Punctuation ends a bare value only where the next field follows it, since passwords contain punctuation too.
_END = r"""\s|\\n|\\{0,7}["'](?:[\s,;:)\]}]|$)|[,;&)\]}]{1,4}(?:\s|$)|[,;&][\w.-]{1,40}="""
_BARE = regex(rf"(?:(?!{_END}).)*")
#: Among mount options a flag may follow, and `,,` is a comma.
_BARE_OPTION = regex(rf"(?:,,(?=\S)|(?!{_END}|,[a-z_][a-z0-9_.-]{{1,40}}(?:[\s,]|$)).)*")
_REST_OF_LINE = regex(r"""(?:(?!, | #|\\n|\\{0,7}["'](?:[,)\]}]|$))[^\r\n])*""")


def _quoted_value(text: str, at: int) -> tuple[Span, int] | None:
    """Return the span inside the quotes, and the position after them. An unclosed quote runs to the end of the line."""
    if not (opening := _OPENING_QUOTE.match(text, at)):
        return None
    quote, start = opening[1], opening.end()
    if quote in _QUOTED:
        end = _end_of(_QUOTED[quote], text, start)
    else:  # JSON inside a JSON string.
        end = _end_of(re.compile(rf"(?:(?!{re.escape(quote)}).)*"), text, start)
    return (start, end), end + len(quote)


def _end_of(pattern: re.Pattern[str], text: str, at: int) -> int:
    found = pattern.match(text, at)
    return found.end() if found else at


def _values(text: str, at: int, bare: re.Pattern[str] = _BARE) -> list[Span]:
    """Return the span of one value, or of each string in a list."""
    if text.startswith(("[", "("), at):
        spans, position = [], at
        while (gap := _LIST_GAP.match(text, position)) and (item := _quoted_value(text, gap.end())):
            spans.append(item[0])
            position = item[1]
        if spans or text.startswith(("[]", "()", "[{"), at):
            return spans
    if quoted := _quoted_value(text, at):
        return [quoted[0]]
    if reference := _REFERENCE.match(text, at):
        return [reference.span()]
    return [(at, _end_of(bare, text, at))]


# Labels: NAME=VALUE and NAME: VALUE, in the shell, YAML, JSON, INI, Python and HTTP.

_COLOUR = r"(?:\x1b\[[\d;]{0,12}m){0,3}"
_ASSIGNMENT = regex(
    rf"""(?<![\w.-])(?P<name>[\w.-]+)(?![\w.-]){_COLOUR}(?P<quote>\\{{0,7}}["']\]?)?"""
    # A prompt may stand between: `Secret Key [None]: `, `the token is: `.
    r"(?:[ \t]*=>[ \t]*|[ \t]+:?=(?!=)[ \t]*|=|(?: is| \[[\w*]{1,30}\])?[ \t]*(?P<colon>:)(?!:)[ \t]*)"
    rf"{_COLOUR}(?!\s)"
)
_SCHEME = regex(r"""(?i:\\{0,7}["']?(?:bearer|basic|token|apikey|negotiate)[ \t]+)""")
_SCHEME_WITH_FIELDS = regex(r"(?:Digest|AWS4-[\w-]{1,30}) ")
#: In a sentence, the word before `key` tells whether it is a secret.
_KEY_OF = regex(r"(?i)\b(?:api|access|secret|license|private) $")
_SET = regex(r"\{'[^']{1,500}'\}")
_NOT_A_STRING = regex(r"""\{(?:["'}\s]|\\+"|$)|[|>\[][+-]?\s*$|(?:true|false|null|None|-?[\d.]+)(?:[,}\]]|\s*$)""")


def _labelled(line: str) -> Iterator[Span]:
    position = 0
    while found := _ASSIGNMENT.search(line, position):
        position = found.end()
        name = found["name"][-100:]
        if name.lower() == "key" and _KEY_OF.search(line, max(0, found.start() - 9), found.start()):
            name = "api_key"
        if label := label_of(name):
            for start, end in _labelled_values(line, found, name, label):
                if is_secret(label, line[start:end]):
                    yield start, end
                    position = max(position, end)
                elif end - start > 200:
                    position = max(position, end - 200)  # Skip ahead, so that a long value is not rescanned per label.


def _labelled_values(line: str, found: re.Match[str], name: str, label: Label) -> list[Span]:
    at, before = found.end(), line[max(0, found.start() - 40) : found.start()]
    if scheme := _SCHEME_WITH_FIELDS.match(line, at):
        return [(scheme.end(), len(line.rstrip()))]
    if scheme := _SCHEME.match(line, at):
        return _values(line, scheme.end())
    if _SET.match(line, at):
        return _values(line, at + 1)
    if (literal := _NOT_A_STRING.match(line, at)) and (found["quote"] or literal[0][0] in "{|>["):
        # Masking a JSON number makes the JSON invalid, so do that only for a password.
        return _values(line, at) if label is Label.PASSWORD and literal[0][0].isdigit() else []
    if found["quote"]:
        return _values(line, at)
    if found["colon"]:
        return _values_after_colon(line, at, name, before, label)
    if before.endswith(("'", '"')) and not _OPENING_QUOTE.match(line, at):  # -e "NAME=two words"
        return [(at, _end_of(_QUOTED[before[-1]], line, at))] if label is Label.PASSWORD else _values(line, at)
    return _values(line, at, _BARE_OPTION if name.islower() else _BARE)


def _values_after_colon(line: str, at: int, name: str, before: str, label: Label) -> list[Span]:
    starts_line = not before.strip(" \t-")
    is_word = name.lower() in ("pass", "key") and not (starts_line and name.islower()) and line[at - 1] != ":"
    if before.endswith("/") or is_word:  # A file's name, a test's result, or a sentence.
        return []
    spans = _values(line, at)
    if spans and spans[0][0] == at:
        if is_prose(line[at : spans[0][1]]):
            return []
        if (starts_line and label is Label.PASSWORD) or name.lower().endswith("cookie"):
            return [(at, _end_of(_REST_OF_LINE, line, at))]
    return spans


#: The value is on the next line, in the next field, or between tags.
_SEPARATED = regex(
    r"""(?<![\w.-])(?:name|key)["']?:[ \t]*["']?(?P<a>[\w.-]{1,100})["']?,?\s{1,80}["']?value["']?:[ \t]*"""
    r"""|(?<![\w.-])(?P<b>[\w.-]{1,100})["']?:[ \t]{0,9}(?:[|>\[][+-]?)?\r?\n[ \t]{1,80}(?:- )?"""
    r"""(?=["'][^"'\n]*["'](?!:)|[^\s:"']+[ \t]*(?:\r?\n|$))"""
    r"""|\b(?:ENV|ARG|setenv|set)[ \t]+(?P<c>\w{1,100}_\w{1,20})[ \t]+"""
    r"""|(?:\b(?:machine|login)[ \t]+\S{1,200} |^[ \t]{1,9})(?P<d>password)[ \t]+(?![=:])"""
    r"""|\(["'](?P<f>[\w.-]{1,100})["'],[ \t]*(?=["'])|\b(?P<g>requirepass|masterauth)[ \t]+"""
    r"""|<(?P<e>[\w.-]{1,100})>(?=[^<\n]{1,2000}</)""",
    re.IGNORECASE,
)
#: Each of those forms has one of these, which are much quicker to look for.
_SEPARATED_HINTS = ("value", "\n ", "\n\t", "env", "arg", "set", "pass", "masterauth", '("', "('", "</")
_ELEMENT_TEXT = regex("[^<]*")


def _separated(text: str) -> Iterator[Span]:
    if not any(map(text.casefold().__contains__, _SEPARATED_HINTS)):
        return
    position = 0
    while found := _SEPARATED.search(text, position):
        position = found.end()
        if label := label_of(found[found.lastindex or 0]):
            for start, end in _values(text, found.end(), _ELEMENT_TEXT if found["e"] else _BARE):
                position = max(position, end)
                if is_secret(label, text[start:end]) and not is_prose(text[start:end]):
                    yield start, end


# Commands, as shell text or as a list of arguments.

_GAP = r"""(?:\\{0,7}["'],[ \t]*|(?:[ \t]|\\\r?\n)+)"""
_FLAG = regex(rf"-(?<![\w-]-)-?(?P<name>[A-Za-z][\w.-]{{1,100}}){_GAP}(?!\\{{0,7}}[\"']?-[-a-z])")
_WORD = regex(r"""(?:\\ |(?!\\{0,7}["'](?:[\s,\]]|$)|;(?:\s|$))\S)*""")
_ANOTHER_KEY = regex(r" +((?=[\w-]{0,200}\d)\w[\w-]{7,200})(?!\S)")
_COMMAND_END = regex(r"(?<!\\)(?<!\\\r)\n| (?:\||&&|\|\|) |$")
_LOGIN_PROGRAMS = "docker|podman|nerdctl|buildah|skopeo|crane|oras|registry|az|acr|oc|apptainer|singularity|remote"


def _flagged(text: str) -> Iterator[Span]:
    position = 0
    while found := _FLAG.search(text, position):
        position = found.end()
        if (label := label_of(found["name"])) and not found["name"].startswith("no-"):
            for start, end in _values(text, found.end(), _WORD):
                position = max(position, end)
                if is_secret(label, text[start:end]) and not is_prose(text[start:end]):
                    yield start, end
            # vLLM takes several keys after one flag.
            while found["name"] == "api-key" and (more := _ANOTHER_KEY.match(text, position)):
                position = more.end()
                yield more.span(1)


def _option(program: str, option: str) -> _Finder:
    """Find the value of an option that is a password only for this program."""
    start = regex(rf"(?<![\w-])(?:{program})(?=\\{{0,7}}[\"']|\s)")
    flag = regex(rf"""(?<![^\s"'])(?:{option})""")

    def find(text: str) -> Iterator[Span]:
        position = 0
        while command := start.search(text, position):
            position = command.end()
            end = ending.start() if (ending := _COMMAND_END.search(text, position)) else len(text)
            position = max(end, (yield from _passwords_after(flag, text, position, end)))

    return find


def _value_after(pattern: str) -> _Finder:
    compiled = regex(pattern)
    return lambda text: _passwords_after(compiled, text, 0, len(text))


def _passwords_after(flag: re.Pattern[str], text: str, position: int, end: int) -> Generator[Span, None, int]:
    """Yield the value after each match of `flag`, and return where the last one ends."""
    while found := flag.search(text, position, end):
        spans = _values(text, found.end(), _WORD)
        yield from (span for span in spans if is_secret(Label.PASSWORD, text[span[0] : span[1]]))
        position = max([found.end(), *(right for _, right in spans)])
    return position


_THEN = rf"(?:{_GAP}|=|)"
_ARGUMENT = rf"""{_GAP}["']?"""
COMMAND_RULES = (
    Rule(HINTS, _flagged),
    Rule(
        ("curl",),
        _option("curl", rf"--(?:proxy-)?user(?:{_GAP}|=)|-b{_GAP}(?=\S{{1,100}}=)|-[fsSLkvi#]{{0,8}}[uU]{_THEN}"),
    ),
    Rule(
        ("login",),
        _option(rf"(?:{_LOGIN_PROGRAMS})(?: --\S{{1,40}} \S{{1,200}})?{_ARGUMENT}login", rf"-p{_THEN}|<<< ?"),
    ),
    Rule(("ipmi",), _option(r"ipmitool|ipmiutil", rf"-[Pky]{_THEN}")),
    Rule(("mysql", "mariadb"), _option(r"mysql[a-z]{0,9}|mariadb", r"""-p(?=[^\s,])(?!["'],)""")),
    Rule(("redis-cli",), _option("redis-cli", rf"-a{_GAP}")),
    Rule(("mongo", "racadm"), _option("mongo[a-z]{0,9}|racadm", rf"-p{_GAP}")),
    Rule(("ldap",), _option("ldap[a-z]{3,6}", rf"-w{_THEN}")),
    Rule(("smbclient",), _option("smbclient", rf"(?:-U|--user){_THEN}[^\s%]{{1,200}}%")),
    Rule(("sshpass",), _value_after(rf"\bsshpass{_ARGUMENT}(?:-v{_ARGUMENT}|-P ?\S{{1,40}} ){{0,2}}-p{_THEN}")),
    Rule(("wandb",), _value_after(rf"\bwandb{_ARGUMENT}login{_GAP}(?:--relogin{_GAP})?(?=[\"']?[\w-]{{20}})")),
)


# URLs, and secrets with a recognisable format.

#: These name a user, not a token, before the `@`.
_USER_SCHEME_NAMES = ("ssh", "paramiko", "docker", "podman", "sftp", "scp", "rsync", "smb", "lxc", "winrm", "srun")
_USER_SCHEMES = "".join(f"(?<!{scheme}://)" for scheme in _USER_SCHEME_NAMES)
#: A password may contain `@` and `/`, so it runs to the last `@` that is not preceded by a host and a path.
_TO_LAST_AT = r"""(?:@(?![\w-]+(?:[.:][\w-]+)+[/?])[^\s@,"']{0,100}){0,9}(?=@(?!sha256:))"""
_USER_INFO = (
    rf"""://(?:([^\s/:"'\[]*:(?!\d{{1,5}}(?:[/?#,'"]|\s|$))(?:(?!://)[^\s@"])*{_TO_LAST_AT})"""
    rf"""|{_USER_SCHEMES}([^\s/:@?,"']+)@(?!sha256:))"""
)
_BARE_ADDRESS = rf"""(?<![^\s,="'])(?!mailto:)[A-Za-z_][\w.-]{{0,100}}:(?!//|\d+,)([^\s@"]{{0,100}}{_TO_LAST_AT})"""
_LOGIN_WITHOUT_SCHEME = r"""(?i)(?:proxy=["']?|iscsi:|ftpfs#)[\w.-]{1,100}:(?!//)([^\s@]{1,200})@"""
_SIGNED_URL = r"""(?i)(?:[?&;]|\\u0026)(?:[\w-]{0,30}signature|sig|hmac|key|code|sas|policy)=([^\s&"'\\]{6,})"""
_WEBHOOK = r"(?:hooks\.slack\.com/(?:services|workflows|triggers)|discord(?:app)?\.com/api/webhooks)/([\w/-]+)"
#: Tokens, by their issuers' prefixes.
_TOKENS = {
    "hf_": r"hf_[A-Za-z0-9]{20,}",
    **{f"gh{kind}_": rf"gh{kind}_[A-Za-z0-9]{{20,}}" for kind in "pousr"},
    "_pat_": r"(?:github|dckr)_pat_[\w-]{20,}",
    "npm_": r"npm_[A-Za-z0-9]{36}",
    "nvapi-": r"nvapi-[\w-]{16,}",
    "sk-": r"sk-[\w-]{16,}",
    "xox": r"xox[abposr]-[\w-]{16,}",
    "pypi-": r"pypi-AgE[\w-]{50,}",
    "aiza": r"AIza[\w-]{35}",
    "ya29.": r"ya29\.[\w-]{20,}",
    "hvs.": r"hvs\.[\w-]{24,}",
    "glpat-": r"glpat-[\w.-]{16,}",
    "glrt-": r"glrt-[\w.-]{16,}",
    "akia": r"AKIA[A-Z0-9]{16}\b",
    "asia": r"ASIA[A-Z0-9]{16}\b",
    "eyj": r"eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,}",
}
_PRIVATE_KEY = (
    r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,9}-----"
    r"(?:(?:(?!-----)[\s\S]){0,16384}-----END [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,9}-----|(?:\s+[\w+/=]+(?=\r?\n|$))*)"
)

RULES = (
    Rule(HINTS, _labelled),
    Rule(HINTS, _separated, with_next_line=True),
    *COMMAND_RULES,
    Rule(("@",), _matching(_USER_INFO)),
    Rule(("://",), _matching(_SIGNED_URL)),
    Rule(("proxy", "iscsi:", "ftpfs#"), _matching(_LOGIN_WITHOUT_SCHEME)),
    Rule(("cifs", "smb"), _matching(r"\buser(?:name)?=[^\s,%]{1,200}%([^\s,]+)")),
    Rule(("%3d",), _matching(r"(?i)(?:password|passwd|token|secret|api_?key)%3D((?:(?!%26)[\w%.~-])+)")),
    Rule(("hooks",), _matching(_WEBHOOK)),
    Rule(("bearer",), _matching(r"(?i)\bbearer +([\w.~+/=-]{12,})")),
    Rule(
        ("--password-stdin", "sudo -s", "chpasswd"),
        _matching(
            r"""\b(?:echo(?: -n)?|printf(?: ["']?%s["']?)?) +["']?([^$|][^|]{0,500}?)["']? *\|"""
            r"[^|]{0,300}(?:--password-stdin|sudo -S|chpasswd)"
        ),
    ),
    Rule(("private key",), _matching(_PRIVATE_KEY), multiline=True),
    Rule(tuple(_TOKENS), _matching(rf"(?<![A-Za-z0-9_-])(?:{'|'.join(_TOKENS.values())})")),
)
#: Too eager for tools' output, where `10.0.0.1@tcp:10.0.0.2@tcp` is a file system, and base64 may be data.
EAGER_RULES = (
    *RULES,
    Rule(("@",), _matching(_BARE_ADDRESS)),
    # A private key's body, which a log receives one line at a time.
    Rule(("",), _matching(r"(?m)^(?=\S{0,75}[a-z])(?=\S{0,75}[G-Z])[A-Za-z0-9+/]{64,76}$"), multiline=True),
)
