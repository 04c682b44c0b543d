"""Masks secrets in text as it arrives from a host or a user, and again in bundles and captures."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from seatrial.core.regex import regex
from seatrial.core.secret_names import is_secret, label_of
from seatrial.core.secret_rules import COMMAND_RULES, EAGER_RULES, RULES, Span, find_secrets

MASK = "***"
_CONTEXT_CHARACTERS = 1000
_MIN_SECRET_LENGTH = 6
#: Each known value costs a pass over the text.
_MAX_KNOWN_SECRETS = 200
#: Unlike `nvidia` or `12345678`, such a value is not in a tool's output by chance.
_DISTINCTIVE = regex(r"(?=.*[A-Za-z])(?=.*\d).{10,}|.{16,}", re.DOTALL)
_NAME = regex(r"[\w.-]+")
_INSIDE_A_WORD = regex(r"""[\s"',;\\]""")


def mask(text: str) -> str:
    """Mask a tool's output. The result depends only on the text, and keeps its lines and fields parseable."""
    return _masked(text, find_secrets(text, RULES))


def mask_value(value: Any) -> Any:
    """Apply `mask` to each string of a JSON value. A key may mark its value as secret."""
    return each_string(value, lambda text, key: MASK if _is_labelled(key, text) else mask(text))


def mask_message(text: str) -> str:
    """Mask text that no check reads. This also masks the password of a bare `user:password@host`."""
    return _masked(text, find_secrets(text, EAGER_RULES))


def mask_arguments(words: Sequence[str]) -> list[str]:
    """Mask a command line, in which one argument can mark the next as secret."""
    return [mask_message(_masked(word, spans)) for word, spans in zip(words, _secret_arguments(words), strict=True)]


def _secret_arguments(words: Sequence[str]) -> list[list[Span]]:
    line = " ".join(_INSIDE_A_WORD.sub("\0", word) for word in words)
    pending = sorted(find_secrets(line, COMMAND_RULES), reverse=True)
    by_word: list[list[Span]] = []
    offset = 0
    for word in words:
        name, _, value = word.partition("=")
        is_assignment = _NAME.fullmatch(name) and _is_labelled(name, value)
        by_word.append([(len(name) + 1, len(word))] if is_assignment else [])
        while pending and pending[-1][0] <= offset + len(word):
            start, end = pending.pop()
            by_word[-1].append((start - offset, end - offset))
        offset += len(word) + 1
    return by_word


def _masked(text: str, spans: Iterable[Span]) -> str:
    pieces, done = [], 0
    for start, end in sorted(spans):
        if start >= done and end > start:
            pieces += [text[done:start], MASK]
        if end > start:
            done = max(done, end)
    return "".join([*pieces, text[done:]])


class LineMasker:
    """Masks streamed output, in which earlier lines may mark the current one as secret."""

    def __init__(self) -> None:
        self._before = ""

    def line(self, line: str) -> str:
        """Mask only the secrets that earlier lines identify. A `Masker` does the rest, and learns the values."""
        before, text = self._before, f"{self._before}{line}"
        self._before = (text if line.endswith("\\") else line)[-_CONTEXT_CHARACTERS:] + "\n"
        alone = set(find_secrets(line, RULES))
        spans = ((start - len(before), end - len(before)) for start, end in find_secrets(text, RULES))
        return _masked(line, ((max(0, start), end) for start, end in spans if (start, end) not in alone))


class Masker:
    """Also masks secrets by value, once the value has been seen under a label or in our environment.

    With `for_replay`, the text will be judged again, so only values too distinctive to occur by chance are masked.
    """

    def __init__(self, *, for_replay: bool = False) -> None:
        self._for_replay = for_replay
        self._known: list[str] = []
        self.learn(dict(os.environ))

    def learn(self, value: object, key: str = "") -> None:
        if isinstance(value, Mapping):
            for name, inner in value.items():
                self.learn(inner, str(name))
        elif isinstance(value, list | tuple):
            for inner in value:
                self.learn(inner, key)
            if _are_words(value):
                for word, spans in zip(value, _secret_arguments(value), strict=True):
                    self._remember(word[start:end] for start, end in spans)
        elif isinstance(value, str):
            self._remember([value] if _is_labelled(key, value) else [])
            self._remember(value[start:end] for start, end in find_secrets(value, RULES))

    def _remember(self, secrets: Iterable[str]) -> None:
        for secret in secrets:
            is_usable = len(secret) >= _MIN_SECRET_LENGTH and not secret.startswith(("/", "$"))
            is_safe = not self._for_replay or _DISTINCTIVE.fullmatch(secret)
            if is_usable and is_safe and len(self._known) < _MAX_KNOWN_SECRETS and secret not in self._known:
                self._known = sorted([*self._known, secret], key=len, reverse=True)

    def text(self, text: str) -> str:
        # The rules go first: a known value may be a label too, as in `password=password`.
        text = mask(text) if self._for_replay else mask_message(text)
        for secret in self._known:
            text = text.replace(secret, MASK)
        return text

    def value(self, value: Any, key: str = "") -> Any:
        """Return a JSON value with each of its strings masked."""
        if isinstance(value, str):
            return MASK if _is_labelled(key, value) else self.text(value)
        if isinstance(value, Mapping):
            return {name: self.value(inner, str(name)) for name, inner in value.items()}
        if not isinstance(value, list | tuple):
            return value
        if _are_words(value):
            value = [_masked(word, spans) for word, spans in zip(value, _secret_arguments(value), strict=True)]
        return [self.value(inner, key) for inner in value]


def _is_labelled(key: str, value: str) -> bool:
    return bool((label := label_of(key[-100:])) and is_secret(label, value))


def _are_words(values: Sequence[object]) -> bool:
    return len(values) > 1 and all(isinstance(value, str) for value in values)


def each_string(value: Any, change: Callable[[str, str], str], key: str = "") -> Any:
    """Apply `change(text, key)` to each string of a JSON value."""
    if isinstance(value, str):
        return change(value, key)
    if isinstance(value, Mapping):
        return {name: each_string(inner, change, str(name)) for name, inner in value.items()}
    return [each_string(inner, change, key) for inner in value] if isinstance(value, list | tuple) else value
