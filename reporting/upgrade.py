"""Fields that the first release kept only inside sentences. Its wording is frozen, so it can be read back."""

from __future__ import annotations

from typing import Any

from seatrial.core.model import Shard
from seatrial.core.regex import regex
from seatrial.core.structs import as_dict

_OUTSIDE_BUDGET = "outside this run's load budget"
_WAIVED_UNTIL = regex(r"\(until (\d{4}-\d\d-\d\d)\)$")
_SHARD = regex(r" --shard[ =](\d{1,6})/(\d{1,6})\b")
_OVERRIDE = regex(r" '?--(?:(?:expect|load)[ =]'?([\w.]+)=|(profile)\b)")


def upgrade_record(record: dict[str, Any]) -> None:
    if record["_type"] == "check_result" and "optional" not in record:
        detail = str(record.get("detail"))
        until = _WAIVED_UNTIL.search(detail) if record.get("reason") == "waived" else None
        record.update(optional=was_optional(detail), waived_until=until and until[1], expect_keys=None)
    elif record["_type"] == "diag_header" and "shards" not in record:
        shard = _shard_in(str(record.get("command")))
        record["shards"] = [as_dict(shard)] if shard else []


def upgrade_manifest(manifest: dict[str, Any]) -> dict[str, Any]:
    command = manifest["command"]
    given = {"shard": _shard_in(command), "overrides": [key or profile for key, profile in _OVERRIDE.findall(command)]}
    return {"probe_set": 1, **manifest, "targets": [given | target for target in manifest["targets"]]}


def was_optional(skip_message: str) -> bool:
    return _OUTSIDE_BUDGET in skip_message


def _shard_in(command: str) -> Shard | None:
    found = _SHARD.search(command)
    return Shard(int(found[1]), int(found[2])) if found else None
