"""Streams a job's files, folders, archives and standard input into its evidence."""

from __future__ import annotations

import bz2
import gzip
import io
import lzma
import re
import sys
import tarfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path, PurePath
from typing import IO, Any

from seatrial.core import archives
from seatrial.core.console import say
from seatrial.core.errors import ParseError, UsageError
from seatrial.core.files import MAX_INPUT_BYTES
from seatrial.core.regex import regex
from seatrial.core.text import natural
from seatrial.suites.rules.job import JobEvidence
from seatrial.suites.rules.job.evidence import NotEvidence

MAX_FILES = 100_000
#: Archives within archives; a .tar.gz is two.
MAX_DEPTH = 6
_CHUNK_BYTES = 2**22
_OPENERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"\xfd7zXZ": lzma.open,
    rb"BZh\d1AY&SY": bz2.open,
}
_ZIP, _ZSTD = (b"PK\3\4", b"PK\5\6"), b"\x28\xb5\x2f\xfd"
_TAR_MARK = slice(257, 263)
_SLURM_LOG = regex(r"slurm-([\d_]+)\.(?:out|err)")
#: A job's folder also holds its code, settings and checkpoints.
_NOT_LOGS = regex(
    r"\.(?:py|pyc|ipynb|sh|sbatch|slurm|md|ya?ml|toml|c|cc|cpp|cu|h|so|png|jpg"
    r"|pt|pth|ckpt|distcp|bin|safetensors|npy|npz|parquet|csv|whl|jar|xlsx|docx|pth\.tar)$"
)


_Member = tuple[str, Callable[[], IO[bytes]]]


def read_files(names: Iterable[str]) -> JobEvidence:
    """A file that is named must be readable. One in a folder or an archive is left out, with a notice."""
    reader = _Reader()
    for name in dict.fromkeys(names):
        shown = "standard input" if name == "-" else name
        try:
            if name != "-" and Path(name).is_dir():
                reader.read_members((str(path), partial(_open_on_disk, path)) for path in _files_in(Path(name)))
                continue
            with open(sys.stdin.fileno() if name == "-" else name, "rb", closefd=name != "-") as file:
                reader.read(name, file)
        except (ParseError, archives.Refused, *archives.CORRUPTION_ERRORS) as error:
            raise UsageError(f"{shown}: {_cause_of(error)}") from None
    return reader.evidence


class _Reader:
    """Reads in one pass, and writes nothing."""

    def __init__(self) -> None:
        self.evidence = JobEvidence()
        self._members = 0
        self._job: str | None = None

    def read(self, name: str, file: IO[bytes], depth: int = 0) -> None:
        head = file.read(tarfile.BLOCKSIZE)
        source = io.BufferedReader(_Rejoined(head, file))
        opener = next((opener for magic, opener in _OPENERS.items() if re.match(magic, head)), None)
        if depth > MAX_DEPTH:
            raise archives.Refused(f"is packed more than {MAX_DEPTH} deep")
        if head[_TAR_MARK] in (b"ustar\0", b"ustar "):
            self.read_members(self._in_tar(name, source), depth + 1)
        elif opener:
            self.read(name, opener(source), depth + 1)
        elif head.startswith(_ZIP):
            is_on_disk = isinstance(getattr(file, "raw", None), io.FileIO) and file.seekable()
            self.read_members(self._in_zip(name, file if is_on_disk else _in_memory(source)), depth + 1)
        elif head.startswith(_ZSTD):
            raise ParseError("is compressed with zstd, which seatrial cannot unpack")
        else:
            self._require_one_job(PurePath(name).name)
            read = partial(file.read, _CHUNK_BYTES)
            self.evidence.add(name, chain([head + read()], iter(read, b"")))

    def read_members(self, members: Iterable[_Member], depth: int = 0) -> None:
        has_evidence = False
        for name, opener in members:
            try:
                with opener() as file:
                    self.read(name, file, depth)
                has_evidence = True
            except (ParseError, *archives.CORRUPTION_ERRORS) as error:
                say(f"seatrial: left out {name}: {_cause_of(error)}")
                if not isinstance(error, NotEvidence):
                    self.evidence.unread.append(f"{name}: {_cause_of(error)}")
        if not has_evidence:
            raise NotEvidence("holds no log, Flight Recorder dump or RAS report that could be read")

    def _in_tar(self, name: str, source: IO[bytes]) -> Iterator[_Member]:
        with archives.Tar.open(fileobj=source, mode="r|", bufsize=tarfile.BLOCKSIZE) as tar:
            for member in iter(tar.next, None):
                if self._is_wanted(member.name) and member.isreg():
                    yield f"{name}/{PurePath(member.name)}", partial(_open_in_tar, tar, member)
        # tarfile takes a damaged header, or the end of the file, for the end of the archive.
        if source.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError("it has no end-of-archive mark")
        # Reach the compressor's checksum.
        source.read(_CHUNK_BYTES)

    def _in_zip(self, name: str, file: IO[bytes]) -> Iterator[_Member]:
        with zipfile.ZipFile(file) as zipped:
            for member in sorted(zipped.infolist(), key=lambda member: natural(member.filename)):
                path = member.filename.replace("\\", "/")
                if self._is_wanted(path) and not path.endswith("/"):
                    yield f"{name}/{path}", partial(_open_in_zip, zipped, member)

    def _is_wanted(self, member: str) -> bool:
        self._members += 1
        if self._members > MAX_FILES:
            raise archives.Refused(f"holds more than {MAX_FILES:,} files; name the job's own")
        return _may_be_evidence(PurePath(member))

    def _require_one_job(self, name: str) -> None:
        if found := _SLURM_LOG.match(name):
            if self._job not in (None, found[1]):
                raise archives.Refused(f"the logs of 2 jobs, {self._job} and {found[1]}; name one job's files")
            self._job = found[1]


class _Rejoined(io.RawIOBase):
    """A stream with the head that was read from it put back. Neither a pipe nor a tar stream can seek."""

    def __init__(self, head: bytes, rest: IO[bytes]) -> None:
        self._head, self._rest = io.BytesIO(head), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._head.readinto(buffer) or io.BytesIO(self._rest.read(len(buffer))).readinto(buffer)


def _open_on_disk(path: Path) -> IO[bytes]:
    return path.open("rb")


def _open_in_tar(tar: tarfile.TarFile, member: tarfile.TarInfo) -> IO[bytes]:
    if not archives.is_plain(member) or not (file := tar.extractfile(member)):
        raise ParseError("is stored as a sparse file")
    return file


def _open_in_zip(zipped: zipfile.ZipFile, member: zipfile.ZipInfo) -> IO[bytes]:
    if member.flag_bits & 1 or not archives.can_unpack_in_steps(member):
        raise ParseError("is encrypted, or not compressed with deflate")
    return zipped.open(member)


def _in_memory(source: IO[bytes]) -> IO[bytes]:
    """A zip's index is at its end."""
    data = source.read(MAX_INPUT_BYTES + 1)
    if len(data) > MAX_INPUT_BYTES:
        raise ParseError(
            f"a zip in a pipe or in another archive may have {MAX_INPUT_BYTES // 2**20} MiB; save it first"
        )
    return io.BytesIO(data)


def _cause_of(error: Exception) -> str:
    if isinstance(error, zipfile.BadZipFile):
        return f"a damaged or incomplete zip: {error}"
    return getattr(error, "strerror", None) or archives.cause_of_damage(error)


def _may_be_evidence(path: PurePath) -> bool:
    is_hidden = any(part.startswith(".") and part != ".." for part in path.parts)
    return not is_hidden and not _NOT_LOGS.search(path.name)


def _files_in(folder: Path) -> list[Path]:
    paths = []
    for path in folder.rglob("*"):
        if _may_be_evidence(path.relative_to(folder)) and path.is_file():
            paths.append(path)
        if len(paths) > MAX_FILES:
            raise UsageError(f"{folder}: holds more than {MAX_FILES:,} files; name the job's own")
    return sorted(paths, key=lambda path: natural(str(path)))
