"""Guards outputs: a file is replaced only if seatrial wrote it, and by one process at a time."""

from __future__ import annotations

import fcntl
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec import Struct

from seatrial.core.errors import UsageError

IN_USE = ".seatrial-in-use"
_SAMPLE_BYTES = 2**16


class FileType(Struct, frozen=True):
    """A file that seatrial writes. It is recognised by its content, so files of earlier releases count too."""

    description: str
    recognises: Callable[[Path], bool]

    def may_replace(self, path: Path) -> bool:
        """An empty file is safe to replace: `mktemp` and a full disk both leave one."""
        return path.is_file() and (path.stat().st_size == 0 or self.recognises(path))


def containing(description: str, pattern: str) -> FileType:
    """Return a type whose files match the pattern in their first and last 64 KiB."""

    def recognises(path: Path) -> bool:
        with path.open("rb") as file:
            head = file.read(_SAMPLE_BYTES)
            file.seek(max(len(head), path.stat().st_size - _SAMPLE_BYTES))
            return bool(re.search(pattern.encode(), head + file.read(_SAMPLE_BYTES)))

    return FileType(description, recognises)


def check_output(path: Path, file_type: FileType, inputs: Iterable[Path | str | None] = ()) -> None:
    """Refuse an output path that would overwrite anything but an earlier file of the same type."""
    if path.is_dir():
        raise UsageError(f"{path}: is a folder; name a file")
    if path.is_symlink() and not path.exists():
        raise UsageError(f"{path}: is a symbolic link that leads nowhere; remove it, or choose another name")
    if not path.is_file():
        return  # New, or a pipe or a device, which is written to and never replaced.
    if any(is_same(path, other) for other in inputs):
        raise UsageError(f"{path}: is also an input of this command; choose another name")
    if not file_type.may_replace(path):
        raise UsageError(f"{path}: exists, and is not {file_type.description}; remove it, or choose another name")


def is_same(path: Path, other: Path | str | None) -> bool:
    """Return whether both exist and are one file, under any names."""
    try:
        return other is not None and path.samefile(other)
    except OSError:
        return False


@contextmanager
def exclusive_folder(folder: Path) -> Iterator[None]:
    """Create the folder and lock it against other processes. If it was created here and stays empty, it is removed."""
    if os.path.lexists(folder) and not folder.is_dir():
        raise UsageError(f"{folder}: exists, and is not a folder")
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    try:
        with _lock_file(folder / IN_USE, folder):
            yield
    finally:
        if is_new:
            with suppress(OSError):
                folder.rmdir()


@contextmanager
def exclusive_file(path: Path) -> Iterator[None]:
    """Lock a file that is written over time against other processes."""
    if path.exists() and not path.is_file():
        yield
        return
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    real = path.resolve()
    with _lock_file(real.with_name(f".{real.name[:100]}{IN_USE}"), path):
        yield


@contextmanager
def _lock_file(path: Path, guarded: Path) -> Iterator[None]:
    """The kernel drops the lock with its process, so a file left by `kill -9` blocks nobody."""
    while True:
        with open(path, "r+b", buffering=0, opener=_create) as file:
            try:
                fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except (BlockingIOError, PermissionError):
                holder = file.read(200).decode(errors="replace")
                raise UsageError(
                    f"{guarded}: is in use by another seatrial ({holder or 'just started'}); "
                    "wait for it to end, or choose another name"
                ) from None
            except OSError:
                pass  # Lustre without `flock`, and NFS without lockd, have no locks.
            if not _is_at(file.fileno(), path):
                continue  # Its holder removed it between our open and our lock.
            try:
                with suppress(OSError):  # The holder's name is optional, and a full disk may reject it.
                    file.truncate(0)
                    file.write(f"process {os.getpid()} on {os.uname().nodename}".encode())
                yield
            finally:
                path.unlink(missing_ok=True)
            return


def _create(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_CREAT | os.O_NOFOLLOW, 0o600)


def _is_at(descriptor: int, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), path.lstat())
    except FileNotFoundError:
        return False
