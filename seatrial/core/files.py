"""Reads users' text files, and writes private files atomically."""

from __future__ import annotations

import codecs
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

from seatrial.core.errors import UsageError

MAX_INPUT_BYTES = 512 * 2**20


def decode(data: bytes | bytearray) -> str:
    """Decode UTF-8, or PowerShell's UTF-16, and normalise the newlines."""
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data.decode("utf-16" if wide else "utf-8-sig", errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path, max_bytes: int = MAX_INPUT_BYTES) -> str:
    """Read a user's file, or raise a `UsageError` that names it."""
    try:
        with path.open("rb") as file:
            too_large = os.fstat(file.fileno()).st_size > max_bytes
            data = b"" if too_large else file.read(max_bytes + 1)
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    if too_large or len(data) > max_bytes:
        raise UsageError(f"{path}: larger than the limit of {max_bytes // 2**20} MiB")
    return decode(data)


class _PrivateFile(io.FileIO):
    def __init__(self, path: Path, mode: str) -> None:
        super().__init__(path, mode, opener=lambda name, flags: os.open(name, flags, 0o600))

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            # A write error, such as a full disk, has no file name by default.
            raise OSError(error.errno, error.strerror, str(self.name)) from None


def open_private(path: Path, mode: str = "w") -> TextIO:
    """Open a text file for writing ("w") or appending ("a"), readable by its owner alone."""
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    return io.TextIOWrapper(io.BufferedWriter(_PrivateFile(path, mode)), encoding="utf-8", errors="replace")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path, and then rename it over `path`, so that no reader sees a partial file."""
    if path.exists() and not (path.is_file() or path.is_dir()):
        yield path  # A pipe or a device is written to, never replaced.
        return
    # A link to a file stays a link: /dev/stdout is one.
    real = path.resolve() if path.is_symlink() and path.is_file() else path
    draft = real.parent / f".{real.name[-200:]}.{os.urandom(4).hex()}"
    try:
        yield draft
        draft.replace(real)
    except OSError as error:
        if str(error.filename) == str(draft):
            error.filename = str(path)  # Report the name that the user gave.
        raise
    finally:
        with suppress(OSError):
            draft.unlink()


def write_private(path: Path, text: str) -> None:
    with replacing(path) as draft, open_private(draft) as file:
        file.write(text)
