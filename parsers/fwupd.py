"""`fwupdmgr get-devices`, `get-history` and `get-updates`: as JSON, as a tree, or in the flat form of old versions."""

from __future__ import annotations

import json
import re
from datetime import datetime, timezone
from shlex import quote
from typing import Any

from msgspec import Struct

from seatrial.core.errors import ParseError
from seatrial.core.regex import regex

NOT_PERMITTED = 77
_READ_DATABASE = f"""import json, sqlite3, sys
rows = []
for path in sys.argv[1:]:
    try: open(path).close()
    except FileNotFoundError: continue
    except PermissionError: sys.exit({NOT_PERMITTED})
    rows += sqlite3.connect("file:" + path + "?mode=ro", uri=True).execute(
        "SELECT display_name, device_id, version_old, device_modified, update_state, update_error, guid_default,"
        " version_new FROM history ORDER BY device_modified")
names = "Name DeviceId Version Modified UpdateState UpdateError".split()
devices = [dict(zip(names, row), Guid=[row[6]], Releases=[dict(Version=row[7])]) for row in rows]
print(json.dumps(dict(Devices=devices)))"""
#: Prints what `fwupdmgr get-history --json` would, without the daemon. The second path is the snap's.
DATABASE_COMMAND = (
    f"python3 -IB -c {quote(_READ_DATABASE)} /var/lib/fwupd/pending.db /var/snap/fwupd/common/var/lib/fwupd/pending.db"
)
_DEVICE_ID = regex(r"[0-9a-f]{40}")
_SIGNATURE = regex(
    r'\bDevice ?I[Dd]"? ?:\s{1,30}"?[0-9a-f]{40}\b|\bUpdate ?State"? ?:|[│|][^\n:]{3,40}: {1,30}[0-9a-f]{40}$', re.M
)
_NOTHING = regex(
    r"^(?:No history|No detected devices|No updatable devices|No updates available"
    r"|No hardware detected with firmware update"
    r"|Devices with (?:no available firmware updates|the latest available firmware version)"
    r"|• .{1,200} has (?:no available firmware updates|the latest available firmware version))",
    re.MULTILINE,
)
_REBOOT = "An update requires a reboot to complete"
_TRAILING_COMMA = regex(r",(?=\s{0,40}[}\]])")
_GUID = regex(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_DRAWING = " \t│├└─|`-"
# FwupdUpdateState, in order.
_STATES = ("unknown", "pending", "success", "failed", "needs reboot", "transient failure")
# The tool translates its labels and states, but not its errors.
_TRANSLATED = {
    "failed": (
        "fehlgeschlagen",
        "échec",
        "échoué",
        "falló",
        "fallido",
        "falhou",
        "non riuscito",
        "mislukt",
        "失败",
        "失敗",
    ),
    "success": ("erfolg", "erfolgreich", "succès", "éxito", "correcto", "sucesso", "successo", "succes", "成功"),
}


class Firmware(Struct, frozen=True):
    """A device, or one attempt to update it."""

    name: str
    id: str | None
    guid: str | None
    #: In a history, the version before the update.
    version: str | None
    new_version: str | None
    #: One of success, failed, transient failure, pending, needs reboot and unknown; None if it was never updated.
    state: str | None
    error: str | None
    date: str | None


def detect(text: str) -> int:
    if _SIGNATURE.search(text):
        return 90
    return 50 if _NOTHING.search(text) or _REBOOT in text else 0


def parse(text: str) -> list[Firmware]:
    start = re.search(r"^\{", text, re.MULTILINE)
    if start:
        try:
            document, _ = json.JSONDecoder().raw_decode(_TRAILING_COMMA.sub("", text[start.start() :]))
            if "Error" in document and not _NOTHING.search(document["Error"]["Message"]):
                raise ParseError(f"fwupdmgr error: {document['Error']['Message']}")
            is_one_device = "DeviceId" in document or "UpdateState" in document
            return [_from_json(device) for device in ([document] if is_one_device else document.get("Devices", ()))]
        except ParseError:
            raise
        except (ValueError, TypeError, LookupError, AttributeError, OverflowError, OSError, RecursionError):
            raise ParseError("the JSON is incomplete, or not from fwupd") from None
    devices = [_from_text(name, fields) for name, fields in _entries(text)]
    if _REBOOT in text:
        devices.append(_from_text("a device", {"deviceid": "", "updatestate": "needs reboot"}))
    if not devices and not _NOTHING.search(text):
        raise ParseError("fwupdmgr lists no device")
    return devices


def _text(value: object) -> str | None:
    return str(value) if value else None


def _from_json(device: dict[str, Any]) -> Firmware:
    state, changed = device.get("UpdateState"), device.get("Modified")
    return Firmware(
        name=str(device.get("Name") or "a device"),
        id=_text(device.get("DeviceId")),
        guid=_text(next(iter(device.get("Guid", ())), None)),
        version=_text(device.get("Version")),
        new_version=next((_text(release.get("Version")) for release in device.get("Releases", ())), None),
        state=_STATES[state] if state else None,
        error=_text(device.get("UpdateError")),
        date=datetime.fromtimestamp(changed, timezone.utc).strftime("%Y-%m-%d %H:%M:%S") if changed else None,
    )


def _entries(text: str) -> list[tuple[str, dict[str, str]]]:
    """A device starts at its id, and its name is the line above that. A release's fields join its device's."""
    entries: list[tuple[str, dict[str, str]]] = []
    above = ""
    for line in filter(None, (line[:500].lstrip(_DRAWING).rstrip() for line in text.splitlines())):
        label, _, value = (piece.strip() for piece in line.replace("\uff1a", ":").partition(":"))
        key = label.lower().replace(" ", "")
        if _DEVICE_ID.fullmatch(value) and not any(word in key for word in ("parent", "composite", "sum")):
            entries.append(
                (above.rstrip(":") or "a device", {"deviceid": value} if key == "deviceid" else {"id": value})
            )
        elif key == "updatestate" and (not entries or key in entries[-1][1]):
            entries.append(("a device", {"deviceid": "", key: value}))
        elif entries and value:
            entries[-1][1].setdefault(key, value)
        above = line
    return entries


def _from_text(name: str, fields: dict[str, str]) -> Firmware:
    def first(*keys: str) -> str | None:
        return next((fields[key] for key in keys if fields.get(key)), None)

    state, error = (first("updatestate") or "").lower().replace("-", " "), first("updateerror")
    if "deviceid" not in fields:
        values = [value.lower() for value in fields.values()]
        error = next((value for value in values if value.startswith("failed to")), None)
        known = (english for english, words in _TRANSLATED.items() if set(words) & set(values))
        state = next(known, "failed" if error else "unknown")
    elif not state and (len(fields) == 1 or "previousversion" in fields):
        state = "unknown"  # The entry is truncated.
    guid = _GUID.search(" ".join(fields.values()))
    return Firmware(
        name=name,
        id=first("deviceid", "id"),
        guid=guid[0] if guid else None,
        version=first("currentversion", "previousversion", "version"),
        new_version=first("newversion", "versionnew", "updateversion"),
        state="transient failure" if state == "failed transient" else state or None,
        error=error,
        date=first("lastmodified", "modified"),
    )
