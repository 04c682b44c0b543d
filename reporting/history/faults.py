"""Faults from run to run. A fault is one check's complaint about one part.

Only a later pass ends it, and only on evidence that could have shown it.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from sqlite3 import Row

from seatrial.core.model import CONNECTION, Finding, Status
from seatrial.core.racks import RACK
from seatrial.core.structs import replace
from seatrial.core.text import moment, printable
from seatrial.reporting.changes import Change
from seatrial.reporting.history.database import Database
from seatrial.reporting.log_span import TOO_SHORT, LoggedFault, is_out_of_reach, logged_at
from seatrial.reporting.results import Results, Verdict
from seatrial.reporting.verdict import JUDGED

Subjects = Mapping[str, Mapping[str, Verdict]]
#: The host, the check, and the part; no part stands for a check that gave no verdict.
_Key = tuple[str, str, str]

OPEN_FAULTS = """
SELECT faults.*, runs.started, hosts.last_run AS host_seen
FROM faults JOIN runs ON runs.id = first_run JOIN hosts USING (host) WHERE closed_run IS NULL
"""
# Made on first use, so that histories of earlier releases go on, and those releases can still read this one.
_LOGGED = "CREATE TABLE IF NOT EXISTS logged_faults (fault INTEGER PRIMARY KEY, after_boot_hours REAL)"


def follow_faults(database: Database, run: int, results: Results, subjects: Subjects) -> Iterator[Change]:
    earlier = {(row["host"], row["check_id"], row["part"]): row for row in database.execute(OPEN_FAULTS)}
    database.execute(_LOGGED)
    hidden = {key for key, row in earlier.items() if _is_hidden(database, row, results)}
    for key, finding in _complaints(results, subjects).items():
        if key in hidden and finding.severity.rank < Status(earlier[key]["severity"]).rank:
            continue  # A lesser complaint does not replace the fault that this run could not see.
        change = _seen(database, run, key, finding, earlier.pop(key, None))
        if key not in hidden:
            _note_log_time(database, key, results)
        drained = "drained" if change.host in results.summary.drained else ""
        yield change._replace(note="; ".join(filter(None, (change.note, drained))))
    for (host, check, part), row in earlier.items():
        verdict = _verdict(subjects, host, check)
        if (host, check, part) in hidden:
            yield _change("not_retested", row, f"{_since(row)}; {TOO_SHORT}")
        elif verdict and verdict.status is Status.PASS:
            _close(database, run, row)
            yield _change("fixed", row, _since(row, "broken since"))
        elif verdict and not part and (verdict.status in JUDGED or verdict.reason == "not_applicable"):
            _close(database, run, row)  # What had no verdict has one now, which is reported separately.
        elif host in subjects or row["host_seen"] == run - 1:
            yield _change("not_retested", row, f"{_since(row)}; {_why_open(verdict)}")


def _is_hidden(database: Database, row: Row, results: Results) -> bool:
    """Whether it stands in a part of the kernel log that this run no longer had."""
    logged = database.execute("SELECT after_boot_hours FROM logged_faults WHERE fault = ?", (row["id"],)).fetchone()
    if not row["part"] or not (logged or row["severity"] == Status.FAIL):
        return False  # Such a warning expires by itself.
    (seen,) = database.execute("SELECT started FROM runs WHERE id = ?", (row["last_run"],)).fetchone()
    return is_out_of_reach(LoggedFault(seen, logged[0] if logged else 0), results, row["host"], row["check_id"])


def _note_log_time(database: Database, key: _Key, results: Results) -> None:
    if (hours := logged_at(results, *key[:2])) is not None:
        fault = "SELECT id, ? FROM faults WHERE host = ? AND check_id = ? AND part = ? AND closed_run IS NULL"
        database.execute(f"REPLACE INTO logged_faults {fault}", (hours, *key))


def _complaints(results: Results, subjects: Subjects) -> dict[_Key, Finding]:
    found = {
        (host, CONNECTION, ""): Finding(Status.UNKNOWN, "", error)
        for error, hosts in results.summary.unreachable.items()
        for host in hosts
        if host in subjects
    }
    for host, verdicts in subjects.items():
        for check, verdict in verdicts.items():
            if verdict.findings and _is_own_fault(verdict, verdicts):
                for finding in sorted(verdict.findings, key=lambda finding: -finding.severity.rank):
                    if finding.severity is Status.UNKNOWN:
                        found.setdefault((host, check, ""), replace(finding, component=""))
                    else:
                        found.setdefault((host, check, printable(finding.part_id or finding.component)), finding)
    return found


def _is_own_fault(verdict: Verdict, others: Mapping[str, Verdict]) -> bool:
    """Not waived, and not the echo of a cause that is reported."""
    if verdict.about == RACK and verdict.blocked_by:
        return False  # The cause is a tray's.
    cause = others.get(verdict.blocked_by or "")
    return verdict.status is not Status.SKIP and verdict.blocked_by != CONNECTION and not (cause and cause.findings)


def _verdict(subjects: Subjects, host: str, check: str) -> Verdict | None:
    verdicts = subjects.get(host, {})
    if check == CONNECTION:
        return Verdict(Status.PASS) if verdicts else None
    return verdicts.get(check)


def _seen(database: Database, run: int, key: _Key, finding: Finding, row: Row | None) -> Change:
    host, check, _ = key
    columns = (printable(finding.component), finding.serial, finding.severity.value, printable(finding.message))
    change = Change("new", host, check, columns[0], columns[3], severity=columns[2])
    if row and finding.serial and row["serial"] not in (None, finding.serial):
        _close(database, run, row)
        change, row = change._replace(note=f"as had serial {row['serial']}, which it replaced"), None
    if row is None:
        note = change.note or _elsewhere(database, key, finding.serial)
        database.execute(
            "INSERT INTO faults VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL)", (*key, *columns, run, run)
        )
        return change._replace(note=note)
    database.execute(
        "UPDATE faults SET component = ?, serial = coalesce(?, serial), severity = ?, message = ?, last_run = ?"
        " WHERE id = ?",
        (*columns, run, row["id"]),
    )
    if finding.severity.rank > Status(row["severity"]).rank:
        return change._replace(note=_since(row, "a warning since"))
    return change._replace(kind="still_broken", note=_since(row))


def _elsewhere(database: Database, key: _Key, serial: str | None) -> str:
    query = "SELECT host FROM faults WHERE serial = ? AND check_id = ? AND host != ? ORDER BY id DESC"
    row = database.execute(query, (serial, key[1], key[0])).fetchone()
    return f"serial {serial} failed this check in {row['host']} too" if row else ""


def _close(database: Database, run: int, row: Row) -> None:
    database.execute("UPDATE faults SET closed_run = ? WHERE id = ?", (run, row["id"]))


def _change(kind: str, row: Row, note: str) -> Change:
    severity = "" if kind == "fixed" else row["severity"]
    return Change(kind, row["host"], row["check_id"], row["component"], row["message"], note, severity)


def _since(row: Row, words: str = "since") -> str:
    return f"{words} {moment(row['started'])}"


def _why_open(verdict: Verdict | None) -> str:
    if verdict is None:
        return "not in this run"
    if verdict.status is Status.SKIP:
        return f"{'waived' if verdict.reason == 'waived' else 'skipped'} now: {printable(verdict.detail)}"
    return "no verdict now" if verdict.status is Status.UNKNOWN else "not seen now, but the check has yet to pass"
