"""The folder that a run writes. It is locked during the run, and only an earlier run's files are ever replaced."""

from __future__ import annotations

import os
import shutil
import weakref
from contextlib import ExitStack, suppress
from pathlib import Path

from seatrial.core.errors import UsageError
from seatrial.core.masking import mask_value
from seatrial.core.ownership import FileType, exclusive_folder
from seatrial.core.regex import regex
from seatrial.core.structs import replace
from seatrial.reporting import file_types, layout
from seatrial.run.folder import Manifest, RunFolder

#: An earlier run is kept here until the new one has ended.
_SET_ASIDE = ".seatrial-replaced"
_SUBFOLDERS = {layout.EVIDENCE: (".json", file_types.EVIDENCE), layout.LOAD: (".ndjson", file_types.LOAD_LOG)}
#: A half-written file, as `kill -9` leaves it.
_PARTIAL_FILE = regex(r"\..+\.json\.[0-9a-f]+")


class OutputFolder(RunFolder):
    """Nothing in it changes until `begin`. A usage error before any host's evidence restores the earlier run."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.has_begun = False
        self._aside = path.absolute() / _SET_ASIDE
        if path.resolve().name in _SUBFOLDERS and layout.manifest_path(path.resolve().parent).exists():
            raise UsageError(f"{path}: is a part of the run in {path.resolve().parent}; choose another folder")
        with ExitStack() as stack:
            stack.enter_context(exclusive_folder(path))
            self.holds_earlier_run = bool(_run_files(path))
            stack.callback(shutil.rmtree, self._aside, ignore_errors=True)
            self.close = weakref.finalize(self, stack.pop_all().close)

    def begin(self) -> None:
        """Set the earlier run aside. Call it once the new run is known to start."""
        if self.has_begun:
            return
        earlier = _run_files(self.path)
        shutil.rmtree(self._aside, ignore_errors=True)
        self.has_begun = True
        for name in earlier:
            _move(self.path / name, self._aside / name)
        self._remove_empty_subfolders()

    def write_manifest(self, manifest: Manifest) -> None:
        self.begin()
        super().write_manifest(without_secrets(manifest))

    @property
    def has_evidence(self) -> bool:
        return any((self.path / layout.EVIDENCE).glob("*.json"))

    def roll_back(self) -> None:
        """Undo `begin`, for a run that did not start after all."""
        if not self.has_begun:
            return
        for name in file_types.RUN_FILES:
            (self.path / name).unlink(missing_ok=True)
        self._remove_empty_subfolders()
        for file in [file for file in self._aside.rglob("*") if file.is_file()]:
            _move(file, self.path / file.relative_to(self._aside))
        self.has_begun = False

    def _remove_empty_subfolders(self) -> None:
        for name in _SUBFOLDERS:
            with suppress(OSError):
                (self.path / name).rmdir()

    def __enter__(self) -> OutputFolder:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        try:
            if isinstance(error, UsageError | OSError) and not self.has_evidence:
                self.roll_back()
        finally:
            self.close()


def without_secrets(manifest: Manifest) -> Manifest:
    """A load's settings, such as `nccl_env`, may hold secrets. The load gets them, and the folder does not."""
    return replace(manifest, targets=[replace(t, load=mask_value(t.load)) if t.load else t for t in manifest.targets])


def _move(source: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    source.rename(destination)


def _run_files(folder: Path) -> list[Path]:
    """List an earlier run's files, relative to the folder. Raises if a run would overwrite any other file."""
    found = [name for name in file_types.RUN_FILES if os.path.lexists(folder / name)]
    for name in found:
        _require(folder / name, file_types.RUN_FILES[name])
    files = []
    for name, (suffix, file_type) in _SUBFOLDERS.items():
        subfolder = folder / name
        if not os.path.lexists(subfolder):
            continue
        if subfolder.is_symlink() or not subfolder.is_dir() or layout.MANIFEST not in found:
            raise _conflict(subfolder, "a run's own folder")
        for file in sorted(subfolder.iterdir()):
            # Other files, such as a user's notes, are not read as evidence, and stay where they are.
            if file.name.endswith(suffix) or _PARTIAL_FILE.fullmatch(file.name):
                _require(file, file_type)
                files.append(file.relative_to(folder))
    # The manifest is last, so that a folder that is half cleared is still known to be a run's.
    return [*files, *map(Path, found)]


def _require(path: Path, file_type: FileType) -> None:
    if path.is_symlink() or not file_type.may_replace(path):
        raise _conflict(path, file_type.description)


def _conflict(path: Path, description: str) -> UsageError:
    what = "a symbolic link" if path.is_symlink() else f"not {description}"
    return UsageError(f"{path}: a run would replace it, and it is {what}; move it, or choose another folder")
