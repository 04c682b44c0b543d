"""Reads and writes the archive: a .tar.gz or a .zip, with a checksum for every file."""

from __future__ import annotations

import hashlib
import json
import os
import tarfile
import zipfile
from collections.abc import Generator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import IO

from seatrial.core.archives import CORRUPTION_ERRORS, Refused, Tar, can_unpack_in_steps, cause_of_damage, is_plain
from seatrial.core.errors import UsageError
from seatrial.core.files import replacing
from seatrial.core.ownership import FileType
from seatrial.core.regex import regex
from seatrial.reporting import layout

FORMAT_VERSION = 1
INDEX = "bundle.json"
MAX_UNPACKED_BYTES = 16 * 2**30
MAX_FILES = 500_000
#: The limit for a file that is read into memory in one piece: the index, the manifest, a host's evidence.
MAX_JSON_BYTES = 256 * 2**20
_MAX_FOLDERS = 100
#: A name, a size, and the content if it is a plain file.
_Member = tuple[str, int, IO[bytes] | None]
_NAME = regex(r"(?:\w[\w-]{0,30}/)?(?!\.+$)[\w@%.~-]{1,255}")


def _is_bundle(path: Path) -> bool:
    """A bundle is recognised by its first member, the index."""
    try:
        with closing(_members(path)) as members:
            name, _, index = next(members)
            return name == INDEX and index is not None and b'"sha256"' in index.read(100)
    except (StopIteration, Refused, *CORRUPTION_ERRORS):
        return False


BUNDLE = FileType("a seatrial bundle", _is_bundle)


def pack(folder: Path, output: Path) -> None:
    files = {path.relative_to(folder).as_posix(): path for path in sorted(folder.rglob("*")) if path.is_file()}
    sums = {name: hashlib.sha256(path.read_bytes()).hexdigest() for name, path in files.items()}
    (folder / INDEX).write_text(json.dumps({"format_version": FORMAT_VERSION, "sha256": sums}, indent=1))
    files = {INDEX: folder / INDEX, **files}
    output.parent.mkdir(parents=True, exist_ok=True)
    with replacing(output) as draft, open(draft, "wb", opener=partial(os.open, mode=0o600)) as file:
        if output.suffix.lower() == ".zip":
            with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as zipped:
                for name, path in files.items():
                    zipped.write(path, name)
        else:
            with tarfile.open("", "w:gz", file, compresslevel=6) as tar:
                for name, path in files.items():
                    tar.add(path, name, filter=_without_owner)


def _without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def unpack(bundle: Path, folder: Path) -> None:
    """Extract and verify the bundle. Only regular files with safe names are written, and only into `folder`."""
    sums: dict[str, str] = {}
    remaining = MAX_UNPACKED_BYTES
    try:
        for name, size, source in _members(bundle):
            remaining -= size
            if source is None or not _NAME.fullmatch(name) or name in sums:
                raise Refused(f"it holds {name[:100]!r}, which is not a plain file inside it")
            if remaining < 0 or len(sums) >= MAX_FILES:
                raise Refused(f"over {MAX_UNPACKED_BYTES // 2**30} GiB or {MAX_FILES} files")
            if size > MAX_JSON_BYTES and name.endswith(".json") and name != layout.JSON_REPORT:
                raise Refused(f"its {name} is larger than {MAX_JSON_BYTES // 2**20} MiB")
            sums[name] = _copy(source, folder / name)
    except Refused as error:
        raise UsageError(f"{bundle}: refused: {error}") from None
    except CORRUPTION_ERRORS as error:
        raise UsageError(f"{bundle}: damaged, or not a bundle: {cause_of_damage(error)}") from None
    _verify(bundle, folder, sums)


def _verify(bundle: Path, folder: Path, sums: dict[str, str]) -> None:
    if sums.pop(INDEX, None) is None:
        raise UsageError(f"{bundle}: not a seatrial bundle: it has no {INDEX}")
    try:
        index = json.loads((folder / INDEX).read_bytes())
        if index["format_version"] > FORMAT_VERSION:
            raise UsageError(f"{bundle}: format version {index['format_version']} needs a newer seatrial")
        wrong = sorted(name for name, _ in sums.items() ^ index["sha256"].items())
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise UsageError(f"{bundle}: damaged: its {INDEX} cannot be read") from None
    if wrong:
        raise UsageError(f"{bundle}: damaged: {wrong[0][:100]} is missing, added or changed")


def _members(bundle: Path) -> Generator[_Member]:
    return _zip_members(bundle) if zipfile.is_zipfile(bundle) else _tar_members(bundle)


def _zip_members(bundle: Path) -> Generator[_Member]:
    with zipfile.ZipFile(bundle) as zipped:
        for member in zipped.infolist():
            if not can_unpack_in_steps(member):
                raise Refused(f"its {member.filename[:100]!r} is not compressed with deflate")
            if not member.is_dir():
                yield member.filename, member.file_size, zipped.open(member)


def _tar_members(bundle: Path) -> Generator[_Member]:
    folders = 0
    with bundle.open("rb") as file:
        is_gzip = file.read(2) == b"\x1f\x8b"
    # xz and bzip2 are not tried: they compress so well that a tiny file could fill the disk.
    with Tar.gzopen(bundle) if is_gzip else Tar(bundle) as tar:
        for member in iter(tar.next, None):
            if not member.isdir():
                content = tar.extractfile(member) if is_plain(member) else None
                yield member.name.removeprefix("./"), member.size, content
                continue
            folders += 1
            if folders > _MAX_FOLDERS:
                raise Refused(f"it holds more than {_MAX_FOLDERS} folders")


def _copy(source: IO[bytes], path: Path) -> str:
    path.parent.mkdir(exist_ok=True, mode=0o700)
    digest = hashlib.sha256()
    with open(path, "xb", opener=partial(os.open, mode=0o600)) as file:
        while chunk := source.read(2**20):
            digest.update(chunk)
            file.write(chunk)
    return digest.hexdigest()
