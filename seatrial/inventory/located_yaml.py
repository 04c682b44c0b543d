"""Loads YAML and JSON with the file and line of every value."""

from __future__ import annotations

from typing import Any

import yaml

from seatrial.core.errors import UsageError
from seatrial.inventory.located import Located

MAX_DEPTH = 32
MAX_VALUES = 200_000


def load_yaml(text: str, source: str) -> Located:
    # YAML forbids tabs in indentation, but editors insert them.
    has_tabs, text = "\t" in text, text.expandtabs(4).replace("\N{NO-BREAK SPACE}", " ")
    try:
        _refuse_deep_nesting(text, source)
        node = yaml.compose(text, _LOADER)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        brackets = "[" in "".join(text.splitlines()[line - 1 : line]) and "expected ','" in str(error.problem)
        hint = ' (inside [...], put a range in quotes: ["node[1-4]"])' if brackets else ""
        hint = hint or (" (a tab counts as up to four spaces; indent with spaces alone)" if has_tabs else "")
        raise UsageError(f"{source}:{line}: {error.problem}{hint}") from None
    except yaml.YAMLError as error:
        line = text.count("\n", 0, getattr(error, "position", 0)) + 1
        raise UsageError(f"{source}:{line}: {str(error).splitlines()[0]}") from None
    return _Converter(source).convert(node, 0, 0) if node else Located(None, f"{source}:1")


_LOADER: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def _refuse_deep_nesting(text: str, source: str) -> None:
    """Check the depth on the event stream first, because composing recurses in C and could overflow the stack."""
    depth = 0
    for event in yaml.parse(text, _LOADER):
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        if depth > MAX_DEPTH and event.start_mark:
            raise UsageError(f"{source}:{event.start_mark.line + 1}: nested more than {MAX_DEPTH} deep")


class _Converter:
    def __init__(self, source: str) -> None:
        self._source = source
        self._count = 0

    def convert(self, node: yaml.Node, line: int, depth: int) -> Located:
        place = f"{self._source}:{line + 1}"
        self._count += 1
        if depth > MAX_DEPTH or self._count > MAX_VALUES:
            raise UsageError(f"{place}: more than {MAX_VALUES} values, or nested more than {MAX_DEPTH} deep")
        if isinstance(node, yaml.SequenceNode):
            return Located([self.convert(item, item.start_mark.line, depth + 1) for item in node.value], place)
        if isinstance(node, yaml.MappingNode):
            return Located(self._mapping(node, depth + 1), place)
        return Located(None if node.tag.endswith(":null") else node.value.strip(), place)

    def _mapping(self, node: yaml.MappingNode, depth: int) -> dict[str, Located]:
        merged: dict[str, Located] = {}
        explicit: dict[str, Located] = {}
        for key_node, value_node in node.value:
            key = self.convert(key_node, key_node.start_mark.line, depth).text("a key")
            entry = self.convert(value_node, key_node.start_mark.line, depth)
            if key == "<<":
                for other in entry.items():
                    merged = other.mapping("a merge") | merged
            elif explicit.setdefault(key, entry) is not entry:
                raise entry.error(f"'{key}' is given twice; the first is at {explicit[key].place}")
        return merged | explicit
