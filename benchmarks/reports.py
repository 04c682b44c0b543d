"""Times the reports, against only parsing the same records: python -m benchmarks.reports 32 4096

The fleets are synthetic: 120 checks, 24 measurements and 160 telemetry points per host. Times are CPU seconds.
"""

import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from seatrial.reporting.history import open_history
from seatrial.reporting.html import Page, write_html
from seatrial.reporting.records import read_records
from seatrial.reporting.results import Results
from seatrial.run.outputs import write_test_reports
from tests.helpers.browser import chromium
from tests.helpers.made_up import write_fleet


def seconds(function, *arguments):
    started = time.process_time()
    function(*arguments)
    return time.process_time() - started


def write_all(folder):
    """One after the other, so that this process's CPU time is all of it."""
    page = Page(folder)
    write_html(folder, page)
    write_test_reports(folder, page.results.summary)


def measure(folder, hosts):
    with ProcessPoolExecutor(1) as pool:  # Generating the fleet takes more memory than reporting on it.
        pool.submit(write_fleet, folder, hosts, 120, evidence_lines=500).result()
    parsing, page = seconds(lambda: sum(1 for _ in read_records(folder))), seconds(write_all, folder)
    peak_mib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    results = Results(folder)
    with open_history(folder / "history") as history:
        history.add(results)
        first_bytes = (folder / "history").stat().st_size
        results.summary.header["run_id"] = "the next night"
        night = seconds(history.add, results)
    with chromium() as browser:
        browser.open(folder / "report.html")
        opening = browser.js("return performance.getEntriesByType('navigation')[0].loadEventEnd") / 1000
    print(
        f"{hosts} hosts: parse {parsing:.2f} s; page, JUnit and JSON {page:.2f} s, {peak_mib:.0f} MiB peak,"
        f" the page is {(folder / 'report.html').stat().st_size / 1e6:.1f} MB, opens in {opening:.1f} s of wall time;"
        f" history {night:.2f} s, {((folder / 'history').stat().st_size - first_bytes) / 1e6:.2f} MB a night"
    )


if __name__ == "__main__":
    for count in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as scratch:
            measure(Path(scratch), int(count))
