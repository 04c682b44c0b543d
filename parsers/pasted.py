"""Undoes what terminals, chat and mail do to a tool's output."""

from __future__ import annotations

import html
import re
import textwrap

from seatrial.core.regex import regex

_ESCAPES = regex(r"\x1b(?:\[[0-?]{0,32}[ -/]{0,4}[@-~]|\][^\x07\n]{0,256}\x07|\([A-Z])")
_FENCE = regex(r"^[ \t]*(?:```|~~~)[\w+-]*[ \t]*$", re.MULTILINE)
_AT_HOST = r"@[\w.-]{1,253}(?:[: ][^\s$#%]{0,200})?\]? ?[$#%]"
# A job in the background prints its "[rank0]: ..." after the prompt, where a command would be.
_PROMPT = regex(
    r"^[ \t]{0,16}(?:\([\w.-]{1,40}\) )?"
    rf"(?:\[?[\w.-]{{1,64}}{_AT_HOST}(?: (?!\[).*)?|\$ \S.*)(?:\n|\Z)",
    re.MULTILINE,
)
# A bare "#" also starts the comment lines of several tools, so it is a prompt only before a known command.
_ROOT_PROMPT = regex(
    r"[ \t]*[#>%] ?(?:sudo |nvidia-smi|dmesg|journalctl|lspci|dcgmi|mlxlink|dmidecode(?! \d)|fwupdmgr|systemctl"
    r"|hca_self_test|ib[a-z_]+\b|perfquery|ping ).*\n"
)
_TICKS = regex(r"\A`{1,3}(?=[^`\n])|(?<=[^`\n])`{1,3}(?=\n?\Z)")
_HEAD_CHARACTERS = 8000
_BORDER = regex(r"\||\+[-=]{3}")
_QUOTE_MARK = regex(r"^(?:> ?)+", re.MULTILINE)
_REMARK = regex(r" (?:#|<-|->|<<|[\u2190\u2192])|(?<=\S) {2,9}\(")


def table_line(line: str) -> str:
    """A line of a drawn table, without the time or host name that a log or pdsh puts before it."""
    border = _BORDER.search(line)
    return line[border.start() if border else 0 :].strip()


def _share_of_lines(pattern: re.Pattern[str], text: str) -> float:
    lines = [line for line in text[:_HEAD_CHARACTERS].splitlines() if line.strip()]
    return sum(1 for line in lines if pattern.match(line)) / (len(lines) or 1)


def _has(text: str, *marks: str) -> bool:
    """In a long log, one character is found many times faster than several."""
    return any(mark[0] in text and mark in text for mark in marks)


def clean(text: str) -> str:
    """The text without colours, code fences, mail quoting, HTML escapes or CRLF. It keeps its lines."""
    text = text.removeprefix("\ufeff").replace("\xa0", " ")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if "\x1b" in text:
        text = _ESCAPES.sub("", text)
    if "<" not in text and _has(text, "&lt;", "&gt;"):
        text = html.unescape(text)
    if ">" in text and _share_of_lines(_QUOTE_MARK, text) > 1 / 3:
        text = _QUOTE_MARK.sub("", text)
    if _has(text, "```", "~~~"):
        text = _FENCE.sub("", text)
    return _TICKS.sub("", text) if text.startswith("`") else text


def tidy(text: str) -> str:
    """The clean text, without shell prompts or a common indent."""
    text = clean(text)
    if _has(text, "$ ") or ("@" in text and re.search(_AT_HOST, text)):
        text = _PROMPT.sub("", text)
    text = text.lstrip("\n")
    if prompt := _ROOT_PROMPT.match(text):
        text = text[prompt.end() :]
    return textwrap.dedent(text) if text[:1].isspace() else text


def without_remark(line: str) -> str:
    """A line without the comment or arrow that someone added after its value."""
    return _REMARK.split(line, maxsplit=1)[0].rstrip()
