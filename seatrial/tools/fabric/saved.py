"""Read and save a fabric as files: the tools' output, or the three list files."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from seatrial.core.errors import ParseError, UsageError
from seatrial.core.files import read_text, write_private
from seatrial.core.structs import replace
from seatrial.load.infiniband.reading import CounterBaseline, Reading
from seatrial.parsers.infiniband import counters as ib_counters
from seatrial.parsers.infiniband import dump_fts, iblinkinfo, ibnetdiscover, list_files
from seatrial.parsers.infiniband.counters import Counters
from seatrial.parsers.infiniband.dump_fts import ForwardingTables
from seatrial.parsers.infiniband.topology import Cable, Topology
from seatrial.parsers.pasted import tidy

T = TypeVar("T")
#: The files that `--save` writes a fabric's evidence to.
FILES = {"links": "links.txt", "errors": "errors.txt"}


@dataclass
class History:
    """Cables and counters from earlier scans."""

    cables: list[Cable] = field(default_factory=list)
    #: Each with the time at which it was read.
    errors: list[tuple[Counters, float]] = field(default_factory=list)

    def baseline_at(self, now: float) -> CounterBaseline | None:
        if not self.errors:
            return None
        ports = tuple(row for counters, _ in self.errors for row in counters.ports)
        return CounterBaseline(Counters(ports), max(0, now - max(written for _, written in self.errors)))


@dataclass
class SavedFabric:
    """A fabric, with the tools' raw output."""

    reading: Reading
    #: By the keys of `FILES`.
    texts: dict[str, str]
    read_at: float = 0


def read_topology(path: Path) -> Topology:
    """Read ibnetdiscover or iblinkinfo output, or a folder that has such output or the list files."""
    if path.name in list_files.NAMES:
        return list_files.read_lists(path.parent)
    if path.is_dir():
        listing = path / FILES["links"]
        return read_topology(listing) if listing.exists() else list_files.read_lists(path)
    text = tidy(read_text(path))
    for detect, parse in ((iblinkinfo.detect, iblinkinfo.parse), (ibnetdiscover.detect, ibnetdiscover.parse)):
        if detect(text):
            return _parsed(path, parse, text)
    raise UsageError(f"{path}: this is the output of neither ibnetdiscover nor iblinkinfo")


def read_errors(path: Path) -> Counters:
    return _parsed(path, ib_counters.parse_ibqueryerrors, tidy(read_text(path)))


def read_routes(path: Path) -> ForwardingTables:
    return _parsed(path, dump_fts.parse, read_text(path))


def read_history(*paths: Path) -> History:
    """Read listings, ibqueryerrors output, and folders written by `--save`."""
    saved = History()
    for file in _files(paths):
        if _has_errors(file):
            saved.errors.append((read_errors(file), file.stat().st_mtime))
        else:
            saved.cables += read_topology(file).cables
    return saved


def read_fabrics(paths: Sequence[Path]) -> list[SavedFabric]:
    """Return one fabric per listing, with the counters that match its ports."""
    files = _files(paths)
    counters = {file: read_errors(file) for file in files if _has_errors(file)}
    fabrics = [
        SavedFabric(Reading(read_topology(file)), {"links": read_text(file)} if _is_listing(file) else {})
        for file in files
        if file not in counters
    ] or [SavedFabric(Reading(), {})]
    for file, errors in counters.items():
        nodes = {row.port.node for row in errors.ports}
        matching = [each for each in fabrics if each.reading.topology and nodes & each.reading.topology.nodes.keys()]
        fabric = max(matching or fabrics, key=lambda each: not each.reading.errors)
        if fabric.reading.errors:
            raise UsageError(f"{file}: a second reading of one fabric's counters; give the older one with --earlier")
        fabric.reading = replace(fabric.reading, errors=errors)
        fabric.texts["errors"], fabric.read_at = read_text(file), file.stat().st_mtime
    return fabrics


def save(folder: Path, fabrics: Sequence[SavedFabric]) -> None:
    """Write each fabric's list files and raw output, in a subfolder each if there are several."""
    read = [(fabric.reading.topology, fabric.texts) for fabric in fabrics if fabric.reading.topology]
    new: dict[Path, str | None] = {}
    for number, (topology, texts) in enumerate(read, 1):
        destination = folder / f"fabric{number}" if len(read) > 1 else folder
        new |= {destination / name: text for name, text in list_files.list_texts(topology).items()}
        new |= {destination / file: texts.get(name) for name, file in FILES.items()}
    # A file may change only if an earlier --save wrote it.
    for path, text in new.items():
        if path.is_symlink() or (path.exists() and read_text(path) != text and not _was_saved(path)):
            raise UsageError(f"{path}: exists, and --save did not write it; move it, or choose another folder")
    for path, text in new.items():
        if text is None:
            path.unlink(missing_ok=True)
        else:
            write_private(path, text)


def _was_saved(path: Path) -> bool:
    """--save leaves list files in one exact layout, and beside them a listing of the same cables."""
    folder = path.parent
    try:
        lists = {name: _lines(read_text(folder / name)) for name in list_files.NAMES}
        if any(lists[name] != _lines(t) for name, t in list_files.list_texts(list_files.read_lists(folder)).items()):
            return False
        if path.name == FILES["links"]:
            return lists[list_files.LINKS] == _lines(list_files.list_texts(read_topology(path))[list_files.LINKS])
        return path.name != FILES["errors"] or not path.stat().st_size or _has_errors(path)
    except UsageError:
        return False


def _lines(text: str) -> list[list[str]]:
    """Normalise a list file, in which either end of a cable may come first."""
    return sorted(sorted(line.split(" ")) for line in text.splitlines())


def _files(paths: Iterable[Path]) -> list[Path]:
    """Expand saved folders into their files. The three list files count as one."""
    files = []
    for path in paths:
        if not path.is_dir():
            files.append(path.with_name(list_files.LINKS) if path.name in list_files.NAMES else path)
            continue
        for folder in sorted(filter(Path.is_dir, path.glob("fabric[0-9]*"))) or [path]:
            listing, errors = folder / FILES["links"], folder / FILES["errors"]
            files.append(listing if listing.exists() else folder / list_files.LINKS)
            if errors.exists():
                files.append(errors)
    return list(dict.fromkeys(files))


def _is_listing(file: Path) -> bool:
    return file.name != list_files.LINKS


def _has_errors(file: Path) -> bool:
    return _is_listing(file) and bool(ib_counters.detect_ibqueryerrors(read_text(file)))


def _parsed(path: Path, parse: Callable[[str], T], text: str) -> T:
    try:
        return parse(text)
    except ParseError as error:
        raise UsageError(f"{path}: {error}") from None
