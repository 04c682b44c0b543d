"""`seatrial triage` on files as people save them, and on bad input."""

import bz2
import gzip
import io
import json
import lzma
import random
import subprocess
import sys
import tarfile
import zipfile
from functools import reduce

import pytest

from seatrial.tools.capture.capture import log_causes
from tests.helpers.jobs import ECC, FINISH, TIME_LIMIT, retries_spent, start_up, steps, text_of, watchdog
from tests.helpers.made_up import seatrial


def zipped(files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(data := io.BytesIO(), "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def tarred(files):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return data.getvalue()


LOG = text_of(start_up(8), steps(), f"[rank5]: {ECC}", watchdog(0))
SAVED = {
    "plain": LOG.encode(),
    "CRLF": ("\ufeff" + LOG.replace("\n", "\r\n")).encode(),
    "CR": LOG.replace("\n", "\r").encode(),
    "UTF-16": LOG.encode("utf-16"),
    "colours": LOG.replace("[rank5]:", "\x1b[1;31m[rank5]:\x1b[0m").replace("ECC", "\x1b[1mECC\x1b[m").encode(),
    "gzip": gzip.compress(LOG.encode()),
    "xz": lzma.compress(LOG.encode()),
    "bzip2": bz2.compress(LOG.encode()),
    "zip": zipped({"logs/": "", "logs/job.out": LOG, "__MACOSX/logs/._job.out": "x", "train.py": TIME_LIMIT}),
    "a zip in a tar": gzip.compress(tarred({"node02.zip": zipped({"job.out.gz": gzip.compress(LOG.encode())})})),
    "a tar in a zip": zipped({"logs.tgz": gzip.compress(tarred({"./job.out": LOG.encode()}))}),
    "stray bytes": LOG.encode().replace(b"step 1", b"\xff\xfe" + b"\0" * 4096),
    "a progress bar": LOG.replace("[rank5]:", " 10%|#\r 20%|##\r 30%|###[rank5]:").encode(),
    "a huge line": LOG.replace("step 1", "error " * 1_000_000).encode(),
    "non-breaking spaces": LOG.replace(" ", "\xa0").encode(),
    "timestamps": "".join(f"2025-03-12T04:10:31.1Z {line}\n" for line in LOG.splitlines()).encode(),
    "JSON lines": "".join(json.dumps({"version": "1", "log": line}) + "\n" for line in LOG.splitlines()).encode(),
    "no last newline": LOG.rstrip().encode(),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_log_reads_alike_however_it_was_saved(form, tmp_path):
    (tmp_path / "job").write_bytes(SAVED[form])
    done = seatrial("triage", "--json", tmp_path / "job")
    result = json.loads(done.stdout)
    assert (done.exit_code, result["cause"], result["drain"]) == (1, "hardware", ["node02"])
    assert result["findings"][0]["evidence"].startswith("line 22: ")


@pytest.mark.parametrize(("last", "code"), [(FINISH, 0), (TIME_LIMIT, 1), (watchdog(0), 3), ("", 3)])
def test_the_exit_code_follows_the_cause(last, code, tmp_path):
    (tmp_path / "job").write_text(text_of(steps(), last))
    assert seatrial("triage", tmp_path / "job").exit_code == code


@pytest.mark.parametrize("mode", ["w", "w:gz"])
def test_a_tar_archive_is_read_as_its_folder(mode, tmp_path):
    logs = tmp_path / "logs"
    logs.mkdir()
    for name, text in {"rank_0.log": text_of(start_up(8)), "rank_5.log": ECC, "train.py": TIME_LIMIT}.items():
        (logs / name).write_text(text)
    with tarfile.open(tmp_path / "job", mode) as archive:
        archive.add(logs, "logs")
    result = json.loads(seatrial("triage", "--json", tmp_path / "job").stdout)
    assert result["drain"] == ["node02"] and "logs/rank_5.log:1:" in result["findings"][0]["evidence"]
    (tmp_path / "job").write_bytes((tmp_path / "job").read_bytes()[: 1100 if mode == "w" else 200])
    assert seatrial("triage", tmp_path / "job").exit_code == 2


@pytest.mark.parametrize(
    "failure", [[retries_spent(0, 3), retries_spent(4, 3)], [watchdog(rank) for rank in range(16) if rank != 9]]
)
def test_inspect_names_the_same_host_in_a_log_with_no_launcher(failure, tmp_path):
    (tmp_path / "job").write_text(text_of(start_up(16), steps(), failure))
    result = json.loads(seatrial("inspect", "--json", tmp_path / "job").stdout)
    assert result["kind"] == "job-log" and result["findings"][0]["component"].startswith("node03")


@pytest.mark.parametrize("form", ["gzip", "zip"])
def test_standard_input_is_read_and_the_drain_command_printed(form):
    done = subprocess.run([sys.executable, "-m", "seatrial", "triage", "-"], input=SAVED[form], capture_output=True)
    assert b"scontrol update NodeName=node02 State=DRAIN" in done.stdout


BAD = {
    "binary": (b"\x7fELF" + random.Random(1).randbytes(9000), "not a log"),
    "cut gzip": (SAVED["gzip"][:-30], "ended before"),
    "damaged xz": (SAVED["xz"][:40] + b"x" * 200, "Corrupt"),
    "cut zip": (SAVED["zip"][:-30], "incomplete zip"),
    "empty zip": (zipped({}), "holds no log"),
    "a zip of two jobs": (zipped({"slurm-77.out": LOG, "slurm-78.out.1": LOG}), "the logs of 2 jobs"),
    "a tar cut between two files": (tarred({"a.log": b"x", "b.log": b"y"})[:1024], "no end-of-archive mark"),
    "gzip without end": (reduce(lambda data, _: gzip.compress(data), range(8), b"x"), "packed more than"),
    "zstd": (b"\x28\xb5\x2f\xfd\x00", "zstd"),
    "a dump with no rank": (b'{"version": "2.10", "entries": []}', "must end in its rank"),
    "a dump that unpacks without end": (gzip.compress(b"\x80\x02entries" + b"N" * 2**26, 1), "limit of 64 MiB"),
}


@pytest.mark.parametrize("case", BAD)
def test_bad_input_is_refused_by_name(case, tmp_path):
    content, words = BAD[case]
    (tmp_path / "job").write_bytes(content)
    done = seatrial("triage", tmp_path / "job")
    assert done.exit_code == 2 and f"{tmp_path / 'job'}: " in done.stderr and words in done.stderr


def test_a_folders_code_is_ignored_and_its_unreadable_files_are_listed(tmp_path):
    (tmp_path / "train.py").write_text(f"RETRY_ON = ['{ECC}']\n")
    (tmp_path / "scaler.pkl").write_bytes(b"\x80\x02ctorch\nTensor\n.")
    (tmp_path / "core").write_bytes(BAD["binary"][0])
    (tmp_path / "slurm-77.out").write_text(text_of(steps(), FINISH))
    done = seatrial("triage", tmp_path)
    assert done.exit_code == 0 and f"left out {tmp_path / 'core'}" in done.stderr


@pytest.mark.parametrize("damaged", [SAVED["gzip"][:-30], SAVED["zip"][:-30], zipped({"a": ECC}, zipfile.ZIP_BZIP2)])
def test_a_job_has_not_ended_well_while_one_of_its_logs_is_unread(damaged, tmp_path):
    (tmp_path / "job").write_bytes(zipped({"job.out": text_of(steps(), FINISH), "job.err": damaged}))
    done = seatrial("triage", tmp_path / "job")
    assert done.exit_code == 3 and "1 file of the job could not be read" in done.stdout


def test_a_folder_of_several_jobs_is_refused(tmp_path):
    for name in ("slurm-77.out", "slurm-77.err", "slurm-78.out"):
        (tmp_path / name).write_text(LOG)
    for done in (seatrial("triage", tmp_path), seatrial("triage", *tmp_path.iterdir())):
        assert done.exit_code == 2 and "the logs of 2 jobs" in done.stderr


def test_a_logs_text_stays_text(tmp_path):
    (tmp_path / "job").write_text("srun: error: Node failure on node03;reboot \x1b]0;title\x07\n")
    output = seatrial("triage", tmp_path / "job").stdout
    assert "NodeName=node03 State" in output and "\x1b" not in output and "\x07" not in output


def write_ranks(folder, last_lines):
    folder.mkdir()
    for rank, last in enumerate(last_lines):
        (folder / f"rank_{rank}.log").write_text(text_of(list(start_up(8))[2 * rank : 2 * rank + 2], steps(), last))
    return sorted(folder.iterdir())


def inspected(*paths):
    return [json.loads(line) for line in seatrial("inspect", "--json", *paths).stdout.splitlines()]


@pytest.mark.parametrize(
    "last_lines",
    [[[] if rank == 5 else watchdog(rank) for rank in range(8)], [ECC] * 8, [ECC, *map(watchdog, range(1, 8))]],
    ids=["a silent rank", "every host's error", "one rank's error"],
)
def test_inspect_judges_a_file_for_each_rank_as_triage_does(last_lines, tmp_path):
    files = write_ranks(tmp_path / "logs", last_lines)
    want = json.loads(seatrial("triage", "--json", *files).stdout)["findings"]
    (whole,), each = inspected(tmp_path / "logs"), inspected(*files)
    assert whole["kind"] == "job-log" and whole["findings"] == [{"check": "job-log", **f} for f in want]
    assert [one["findings"][0]["component"] for one in each] == [want[0]["component"]] * 8


def test_inspect_points_to_triage_where_the_logs_may_be_of_several_jobs(tmp_path):
    write_ranks(tmp_path / "run1", map(watchdog, range(2)))
    write_ranks(tmp_path / "run2", map(watchdog, range(2)))
    assert "Note: If these logs are of one job, `seatrial triage`" in seatrial("inspect", tmp_path).stdout


def test_inspect_and_capture_give_triages_finding(tmp_path):
    (tmp_path / "job").write_text(text := LOG + "srun: error: node02: task 1: Exited with exit code 1\n")
    triaged, judged = (json.loads(seatrial(c, "--json", tmp_path / "job").stdout) for c in ("triage", "inspect"))
    assert judged["kind"] == "job-log"
    assert [f["message"] for f in judged["findings"]] == [f["message"] for f in triaged["findings"]]
    first = log_causes(text)[0]
    assert (first.component, first.evidence) == ("node02, rank 5, GPU 1", f"[rank5]: {ECC}")
