"""Splits what people send into sections: each the output of one command on one host."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from msgspec import Struct

from seatrial.core.structs import replace


class Section(Struct, frozen=True):
    text: str
    #: The number of each of its lines in the file.
    numbers: Sequence[int]
    file: str = ""
    #: The command that printed it, or the file that it was copied from.
    title: str = ""
    #: Its host or rank, as a prompt, a report or a line prefix names it.
    host: str | None = None
    #: The host is one of a fleet, with a verdict of its own.
    in_fleet: bool = False
    #: nvidia-bug-report or sosreport, if it is part of one.
    report: str | None = None
    #: It need not hold anything to judge: a script collected it on any host, or its kind is a guess.
    optional: bool = False
    #: A log that may reach back to earlier boots.
    is_history: bool = False
    kind: str | None = None
    #: Why it is not read.
    skipped: str = ""
    #: What is lost of it, or of its file. Its host cannot pass.
    incomplete: str = ""
    remedy: str = ""

    @classmethod
    def of(cls, text: str, **fields: Any) -> Section:
        return cls(text, range(1, text.count("\n") + 2), **fields)

    @property
    def lines(self) -> tuple[int, int] | None:
        """The numbers of its first and last lines that are not blank."""
        if self.is_blank:
            return None
        start, end = len(self.text) - len(self.text.lstrip()), len(self.text.rstrip())
        first, last = self.text.count("\n", 0, start), self.text.count("\n", 0, end)
        return self.numbers[first], self.numbers[min(last, len(self.numbers) - 1)]

    @property
    def is_blank(self) -> bool:
        return not self.text or self.text.isspace()

    def split(self, offsets: Iterable[int]) -> Iterator[Section]:
        """The pieces before, between and after these offsets, which start lines."""
        start = line = 0
        for end in offsets:
            text = self.text[start:end]
            breaks = text.count("\n")
            yield replace(self, text=text, numbers=self.numbers[line : line + breaks + 1])
            start, line = end, line + breaks
        yield replace(self, text=self.text[start:], numbers=self.numbers[line:])

    def without_first_line(self) -> Section:
        return replace(self, text=self.text.partition("\n")[2], numbers=self.numbers[1:])

    def numbered_lines(self) -> list[tuple[int, str]]:
        return list(zip(self.numbers, self.text.removesuffix("\n").split("\n"), strict=False))

    def with_lines(self, lines: Sequence[tuple[int, str]], **changes: Any) -> Section:
        text = "".join(f"{line}\n" for _, line in lines)
        if lines and lines[-1][0] == self.numbers[-1] and not self.text.endswith("\n"):
            text = text[:-1]  # It may be cut off.
        return replace(self, text=text, numbers=[number for number, _ in lines], **changes)

    def note(self, **fields: Any) -> Section:
        """A section with no text, to record something about this one's host or file."""
        return Section("", (), self.file, host=self.host, in_fleet=self.in_fleet, report=self.report, **fields)


def joined(sections: Sequence[Section]) -> Section:
    """One section, with the first one's fields."""
    *before, last = [section for section in sections if section.text] or sections[:1]
    if not before:
        return replace(sections[0], text=last.text, numbers=last.numbers)
    texts = [section.text.removesuffix("\n") for section in before]
    numbers = [n for section, text in zip(before, texts, strict=True) for n in section.numbers[: text.count("\n") + 1]]
    return replace(sections[0], text="\n".join([*texts, last.text]), numbers=[*numbers, *last.numbers])
