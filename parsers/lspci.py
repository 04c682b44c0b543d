"""`lspci`, at any verbosity: complete, or filtered by grep."""

from __future__ import annotations

import re

from msgspec import Struct, field

from seatrial.core.errors import ParseError
from seatrial.core.regex import regex
from seatrial.parsers.pci_links import PciErrors, PciLink, role_of, speed_in
from seatrial.parsers.sysfs.pci import normal_address

_HEADER = regex(
    r"^[ \t]{0,16}((?:[0-9a-f]{4,8}:)?[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]) \"?([A-Z3][\w /()-]{2,50}|[0-9a-f]{4})"
    r"(?: \[([0-9a-f]{4})\])?(?::|\") (.*)",
    re.MULTILINE,
)
_FIELD = regex(r"\b(LnkCap|LnkSta|LnkCtl|ACSCtl|ACSCap|UESta|UEMsk|CESta|DevSta|Bus):\s(.*)")
_TREE = regex(r"\[[0-9a-f]{4,8}:[0-9a-f]{2}\]-[+-]-[0-9a-f]{2}\.[0-7]")
_WIDTH = regex(r"Width x(\d{1,2})")
_MARK = regex(r"(Speed|Width) \S{1,10} \(downgraded\)")
_PORT = regex(r"Express (?:\(v\d\) )?(Root|Upstream|Downstream) Port")
_SECONDARY = regex(r"secondary=([0-9a-f]{2})")
_CLASSES = {
    "VGA": 0x0300,
    "3D": 0x0302,
    "Display": 0x0380,
    "Ethernet": 0x0200,
    "Infiniband": 0x0207,
    "Network": 0x0280,
    "Non-Volatile": 0x0108,
    "PCI bridge": 0x0604,
}


class Listing(Struct, frozen=True):
    links: tuple[PciLink, ...]
    errors: tuple[PciErrors, ...]
    #: The devices whose capabilities lspci was not allowed to read.
    denied: tuple[str, ...]
    #: The text ends within the last device's name, or before the state of its link.
    cut_off: bool


class _Block(Struct):
    header: re.Match[str] | None = None
    fields: dict[str, str] = field(default_factory=dict)
    notes: str = ""


def detect(text: str) -> int:
    if re.search(r"\b(?:LnkCap|LnkSta|ACSCtl|UESta|CESta):\s.{0,40}(?:Speed|[+-] )", text):
        return 85
    return 65 if _HEADER.search(text) or _TREE.search(text) else 0


def parse(text: str) -> Listing:
    blocks = _blocks(text)
    if not blocks:
        raise ParseError("it shows no PCI device with its link; `sudo lspci -vvv` does")
    links = [_link(block) for block in blocks]
    pairs = list(zip(blocks, links, strict=True))
    return Listing(
        links=tuple(links),
        errors=tuple(PciErrors(link.address, flags=_error_flags(b)) for b, link in pairs if "UESta" in b.fields),
        denied=tuple(link.address for block, link in pairs if "<access denied>" in block.notes and link.address),
        cut_off=_is_cut_off(text, blocks[-1]),
    )


def _is_cut_off(text: str, last: _Block) -> bool:
    if last.header and text.endswith(last.header[0]):
        return not text.endswith((")", "]", '"'))
    has_link = last.fields.keys() & {"LnkCap", "LnkCtl", "LnkSta"} or (
        "DevSta" in last.fields and "Express" in last.notes and "Root Complex" not in last.notes
    )
    return bool(has_link) and _width_in(last.fields.get("LnkSta", "")) is None


def _blocks(text: str) -> list[_Block]:
    blocks = [_Block()]
    for line in (line[:400] for line in text.splitlines()):
        if header := _HEADER.match(line):
            blocks.append(_Block(header))
        elif found := _FIELD.search(line):
            # Without the device headers, a repeated field belongs to the next device.
            if found[1] in blocks[-1].fields or (found[1] == "LnkCap" and "LnkSta" in blocks[-1].fields):
                blocks.append(_Block())
            blocks[-1].fields[found[1]] = " ".join(found[2].split())
        elif len(blocks[-1].notes) < 2000 and any(word in line for word in ("Express", "!!!", "<access denied>")):
            blocks[-1].notes += line
    return [block for block in blocks if block.header or block.fields]


def _width_in(text: str) -> int | None:
    found = _WIDTH.search(text)
    return int(found[1]) if found else None


def _class_of(header: re.Match[str]) -> int:
    number = header[3] or header[2]
    if re.fullmatch("[0-9a-f]{4}", number):
        return int(number, 16)
    return next((code for name, code in _CLASSES.items() if header[2].startswith(name)), 0)


def _link(block: _Block) -> PciLink:
    header, fields = block.header, block.fields
    address, model = (normal_address(header[1]), header[4].strip()) if header else (None, "")
    capable, status, acs = (fields.get(name, "") for name in ("LnkCap", "LnkSta", "ACSCtl"))
    port, secondary = _PORT.search(block.notes), _SECONDARY.search(fields.get("Bus", ""))
    shown = [f"{name}: {fields[name]}" for name in ("LnkCap", "LnkSta") if name in fields]
    return PciLink(
        address=address,
        role=role_of(_class_of(header), model, _width_in(capable)) if header else None,
        model=model,
        speed_gt_s=speed_in(status),
        max_speed_gt_s=speed_in(capable),
        width=_width_in(status),
        max_width=_width_in(capable),
        downgraded=tuple(mark.lower() for mark in _MARK.findall(status)),
        is_gone="(rev ff)" in model or "Unknown header type 7f" in block.notes,
        secondary_bus=f"{address.partition(':')[0]}:{secondary[1]}" if address and secondary else None,
        port_type=port[1] if port else None,
        acs_redirect=("ReqRedir+" in acs or "CmpltRedir+" in acs) if acs else None,
        quote="\n".join([header[0].strip(), *shown] if header else shown),
    )


def _error_flags(block: _Block) -> tuple[str, ...]:
    """Enumerating a bus leaves UnsupReq set on healthy devices."""
    masked = block.fields.get("UEMsk", "").split()
    flags = (flag for flag in block.fields["UESta"].split() if flag.endswith("+") and flag not in masked)
    return tuple(flag[:-1] for flag in flags if flag != "UnsupReq+")


def acs_controls(text: str) -> dict[str | None, dict[str, bool]]:
    """By address, whether each ACS control is on, under lspci's name for it."""
    return {
        normal_address(block.header[1]): {flag[:-1]: flag.endswith("+") for flag in block.fields["ACSCtl"].split()}
        for block in _blocks(text)
        if block.header and "ACSCtl" in block.fields
    }
