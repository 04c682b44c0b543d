"""Reads an inventory of any format, detecting the format from its content."""

from __future__ import annotations

import re
from pathlib import Path

from seatrial.core.errors import UsageError, did_you_mean
from seatrial.core.files import read_text
from seatrial.core.regex import regex
from seatrial.core.structs import replace
from seatrial.inventory import ansible, host_list, located, native, node_config, values
from seatrial.inventory.schema import Inventory, Schema

MAX_BYTES = 16 * 2**20
_YAML = regex(r"^(?:---|\{|[\w.\"'-]+[ \t]*:(?:[ \t]|$))", re.MULTILINE)


def read_inventory(path: Path, schema: Schema) -> Inventory:
    text = read_text(path, MAX_BYTES)
    if _YAML.search(text.lstrip()) or path.suffix.lower() in (".yaml", ".yml", ".json"):
        inventory = _structured(located.load(text, str(path)), path, schema)
    elif ansible.looks_like_ini(text):
        inventory = ansible.read_ini(text, str(path))
    else:
        inventory = host_list.read(text, str(path))
    if not any(inventory.clusters.values()):
        raise UsageError(f"{path}: it names no host")
    return replace(inventory, path=path)


def _structured(document: located.Located, path: Path, schema: Schema) -> Inventory:
    if isinstance(document.value, list):
        return host_list.inventory_of(values.hosts_in(document))
    top = document.mapping("the inventory")
    if "node_info" in top:
        return node_config.read(document, schema)
    is_native = any(key.lower() in native.TOP_KEYS or did_you_mean(key, ["clusters"]) for key in top)
    if not is_native and ansible.looks_like_yaml(top):
        return ansible.read_yaml(document)
    return native.read(document, path.parent, schema)
