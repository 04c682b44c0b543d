"""Folders and archives are read within limits, and what is lost of one is never a pass."""

import bz2
import gzip
import io
import lzma
import os
import tarfile
import zipfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given

from seatrial.core.errors import UsageError
from seatrial.run.inspection import files, split
from seatrial.tools.triage import files as job_files
from tests.helpers.damage import damaged_bytes, fewer
from tests.helpers.made_up import seatrial
from tests.helpers.saved_output import BOOT, LSPCI, XID, bug_report, inspected, messages, write


def tar(**members):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, content in members.items():
            data = content.encode() if isinstance(content, str) else content
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return packed.getvalue()


def zipped(text):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("logs/report", text)
    return packed.getvalue()


PACKERS = {
    "gz": lambda text: gzip.compress(text.encode()),
    "gz of many members": lambda text: b"".join(gzip.compress(line.encode()) for line in text.splitlines(True)),
    "xz": lambda text: lzma.compress(text.encode()),
    "bz2": lambda text: bz2.compress(text.encode()),
    "zip": zipped,
    "tar": lambda text: tar(report=text),
    "gz in tar.xz": lambda text: lzma.compress(tar(report=gzip.compress(text.encode()))),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
}


def one(tmp_path, data):
    [found] = inspected(*write(tmp_path, {"sent": data}))
    return found


@pytest.mark.parametrize("packer", PACKERS)
def test_a_packed_report_reads_like_a_plain_one(tmp_path, packer):
    for log, status in ((BOOT, "pass"), (XID, "fail")):
        found = one(tmp_path, PACKERS[packer](bug_report(dmesg=log)))
        assert (found["kind"], found["status"]) == ("nvidia-bug-report", status)


@pytest.mark.parametrize("packer", ["gz", "xz", "bz2", "zip", "gz in tar.xz"])
def test_a_truncated_archive_is_no_pass(tmp_path, packer):
    found = one(tmp_path, PACKERS[packer](BOOT * 50)[:-6])
    assert found["status"] == "unknown"
    assert "damaged" in messages(found)


def test_a_tar_cut_between_members_is_no_pass(tmp_path):
    assert one(tmp_path, tar(first=LSPCI, second=XID)[:1024])["status"] == "unknown"


def test_a_fault_before_the_damage_is_found(tmp_path):
    assert one(tmp_path, gzip.compress((XID + BOOT * 50).encode())[:-6])["status"] == "fail"


@pytest.mark.parametrize(
    ("limit", "value"), [("MAX_INPUT_BYTES", 500), ("MAX_TEXT_BYTES", 500), ("MAX_FILES", 1), ("MAX_DEPTH", 1)]
)
def test_past_a_limit_nothing_passes(tmp_path, monkeypatch, limit, value):
    archive = gzip.compress(tar(first=LSPCI, second=BOOT * 50))
    assert one(tmp_path, archive)["status"] == "pass"
    monkeypatch.setattr(files, limit, value)
    assert one(tmp_path, archive)["status"] == "unknown"


def test_a_file_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_INPUT_BYTES", 500)
    printed = seatrial("inspect", *write(tmp_path, {"log.gz": gzip.compress(BOOT.encode() * 50)}))
    assert printed.exit_code == 2
    assert "log.gz: larger than the limit" in printed.output


def test_nothing_is_written_and_no_link_or_pipe_is_opened(tmp_path):
    write(tmp_path, {"outside": XID, "in/lspci": LSPCI, "in/image": bytes(range(32)), "in/t": tar(**{"../x": BOOT})})
    (tmp_path / "in/link").symlink_to(tmp_path / "outside")
    os.mkfifo(tmp_path / "in/pipe")
    before = set(tmp_path.rglob("*"))
    [found] = inspected(tmp_path / "in")
    assert found["status"] == "pass"
    assert sorted(filter(None, (s["note"] for s in found["sections"]))) == [*["a link or a device"] * 2, "not text"]
    assert set(tmp_path.rglob("*")) == before


def test_an_empty_folder_is_no_pass(tmp_path):
    assert inspected(tmp_path)[0]["status"] == "unknown"


SOS = tar(**{"sosreport-a/hostname": "a\n", "sosreport-a/sos_commands/kernel/dmesg": BOOT, "sosreport-a/etc/x": "x\n"})


@fewer
@given(damaged_bytes([SOS, *(pack(bug_report()) for pack in PACKERS.values())]))
def test_any_damage_gives_sections_or_a_clear_error_in_inspect_and_triage(data):
    Path("sent").write_bytes(data)
    with suppress(UsageError):
        assert all(section.file.startswith("sent") for section in split(files.read_files("sent")))
    with suppress(UsageError):
        assert job_files.read_files(["sent"]).logs.attempts
