"""What perftest's bandwidth and latency tools print, on either end."""

from __future__ import annotations

from msgspec import Struct

from seatrial.core.errors import ParseError
from seatrial.core.regex import regex

_TITLE = regex(r"(?:RDMA_Write|RDMA_Read|Send|Atomic \w{1,20}) [\w ]{0,40}?(?:BW|Latency) Test")
_BANDWIDTH_HEADER = regex(r"BW\s{1,4}(?:average|peak)\s?\[(Gb|MiB|MB)/sec\]")
_LATENCY_COLUMN = regex(r"(t_[a-z]{3,7}|99(?:\.9)?% percentile)\s?\[usec\]")
_COLUMN = regex(r"#\w{1,12}|\w[\w.% ]{0,24}\[[\w/]{1,8}\]")
_NUMBER = regex(r"\d{1,15}(?:\.\d{1,9})?")
_SETTING = regex(r"\b(Device|Link type|Mtu|GID index|Number of qps)\s{0,20}: ([\w.-]{1,64})")
_ERROR = regex(
    r"Couldn't |Unable to |Failed (?:to|status) |Completion with error|IB device \S{1,64} not found"
    r"|Port number \d{1,3} state is|No IB devices found|Did not detect devices|Unexpected CM event"
    r"|Parser function exited|Invalid Command or flag|unrecognized option|Did not get Message|Segmentation fault"
    r"|VALIDATION: FAILED|dlerror: |Unsupported memory type|no available device\(s\)|DMA-BUF is not supported"
    r"|SRD (?:not detected|connection only)|Data Direct is not supported"
    r"|failed to (?:create|modify|allocate|register)|cu[A-Z]\w{1,40}\S{0,20} (?:returned|error|failed)",
)
#: Errors that no other tool words this way.
_DISTINCTIVE_ERROR = regex(
    r"Unable to (?:init the socket connection|find the Infiniband/RoCE|(?:read|write) (?:to|from) socket/rdma_cm"
    r"|perform rdma_(?:client|server) function|Connect the HCA's)|Completion with error at (?:client|server)"
    r"|Failed to complete run_iter|Couldn't (?:get context for the device|create IB resources|allocate MR)"
    r"|Failed to load CUDA library dynamically"
    r"|Failed to exchange data between server and clients|Failed status \d{1,3}: wr_id|Parser function exited"
    r"|Couldn't (?:connect to \S{1,255}:|listen to port )185\d\d|Failed to modify QP \d{1,9} to RT[RS]"
)
_STATUS = regex(r"Failed status (\d{1,3})")
_JSON_NUMBER = regex(
    r'\b(MsgSize|n_iterations|BW_peak|BW_average|MsgRate|t_[a-z]{3,7})"?: ?(\d{1,15}(?:\.\d{1,9})?)[,\s}]'
)
_LARGEST_SIZE = 2**23
# "MB/sec" is what older versions call 2^20 bytes a second.
_GBIT_S = {"Gb/sec": 1.0, "MiB/sec": 2**20 * 8 / 1e9, "MB/sec": 2**20 * 8 / 1e9}


class Bandwidth(Struct, frozen=True):
    size_bytes: int
    iterations: int
    peak: float
    average: float
    unit: str
    message_rate_mpps: float | None

    @property
    def gbit_s(self) -> float:
        return self.average * _GBIT_S[self.unit]


class Latency(Struct, frozen=True):
    size_bytes: int
    iterations: int
    #: By column: t_min, t_typical, t_avg, "99% percentile" ...
    usec: dict[str, float]

    @property
    def typical_us(self) -> float | None:
        return self.usec.get("t_typical", self.usec.get("t_avg"))


class PerftestRun(Struct, frozen=True):
    title: str | None
    #: Device, Link type, Mtu, GID index and Number of qps, where shown.
    settings: dict[str, str]
    bandwidths: tuple[Bandwidth, ...]
    latencies: tuple[Latency, ...]
    #: The lines that say why it stopped. Good rows can come before them.
    errors: tuple[str, ...]
    #: The verbs status of a failed completion: 12 is retries exceeded.
    completion_status: int | None
    #: A sweep of sizes (-a) that has neither its last size nor its closing line.
    stopped_early: bool = False

    @property
    def gbit_s(self) -> float | None:
        """The mean at the largest size; for a bidirectional test, of both directions together."""
        largest = max((row.size_bytes for row in self.bandwidths), default=None)
        rates = [row.gbit_s for row in self.bandwidths if row.size_bytes == largest]
        return sum(rates) / len(rates) if rates else None

    @property
    def latency_us(self) -> float | None:
        """The typical one-way time at the smallest size."""
        return min(self.latencies, key=lambda row: row.size_bytes).typical_us if self.latencies else None


def detect(text: str) -> int:
    if _TITLE.search(text) or _BANDWIDTH_HEADER.search(text) or _is_report(text):
        return 100
    # Intel's MPI benchmarks use the same column names.
    if _LATENCY_COLUMN.search(text) and "#repetitions" not in text:
        return 100
    return 70 if _DISTINCTIVE_ERROR.search(text) or "* Waiting for client to connect" in text else 0


def parse(text: str) -> PerftestRun:
    """Give it stdout and stderr together: the errors are on stderr."""
    unit, columns, width = None, list[str](), 0
    bandwidths, latencies = _read_report(text) if _is_report(text) else ([], [])
    errors, is_closed = [], False
    for line in text.splitlines():
        if header := _BANDWIDTH_HEADER.search(line):
            unit, columns, width = f"{header[1]}/sec", [], 5 if "MsgRate" in line else 4
        elif named := _LATENCY_COLUMN.findall(line):
            unit, columns, width = None, named, 2 + len(named)
        elif _ERROR.search(line):
            errors.append(line.strip()[:300])
        elif "-----" in line:
            is_closed = True
        # A row with too few columns was truncated, perhaps inside a number.
        elif width and len(row := _numbers(line)) >= width:
            size, iterations, *values = row
            is_closed = False
            if unit:
                rate = values[2] if len(values) > 2 else None
                bandwidths.append(Bandwidth(int(size), int(iterations), values[0], values[1], unit, rate))
            else:
                latencies.append(Latency(int(size), int(iterations), dict(zip(columns, values, strict=False))))
    if not (errors or detect(text)):
        raise ParseError("this is not the output of perftest")
    title, status = _TITLE.search(text), _STATUS.search(text)
    sizes = {row.size_bytes for row in bandwidths} | {row.size_bytes for row in latencies}
    return PerftestRun(
        title=title[0] if title else None,
        settings=dict(_SETTING.findall(text)),
        bandwidths=tuple(bandwidths),
        latencies=tuple(latencies),
        errors=tuple(dict.fromkeys(errors)),
        completion_status=int(status[1]) if status else None,
        stopped_early=not is_closed and {2, 4} <= sizes and _LARGEST_SIZE not in sizes,
    )


def last_row(text: str) -> dict[str, str]:
    """The last row of results as it was printed, by the names of its columns."""
    names, row = list[str](), dict[str, str]()
    for line in text.splitlines():
        if "#bytes" in line:
            names = _COLUMN.findall(line)
        elif _numbers(line):
            row = dict(zip(names, line.split(), strict=False))
    return row


def _is_report(text: str) -> bool:
    return "MsgSize" in text and "n_iterations" in text


def _read_report(text: str) -> tuple[list[Bandwidth], list[Latency]]:
    """What --out_json writes. Older versions put no quotes around its names, and none gives the unit."""
    found = {name: float(number) for name, number in _JSON_NUMBER.findall(text)}
    size, iterations = int(found.get("MsgSize", 0)), int(found.get("n_iterations", 0))
    if {"BW_average", "MsgRate"} <= found.keys():
        average, rate = found["BW_average"], found["MsgRate"]
        unit = min(_GBIT_S, key=lambda unit: abs(average * _GBIT_S[unit] - rate * size * 8 / 1000))
        return [Bandwidth(size, iterations, found.get("BW_peak", 0), average, unit, rate)], []
    usec = {name: value for name, value in found.items() if name.startswith("t_")}
    return [], [Latency(size, iterations, usec)] if usec else []


def _numbers(line: str) -> list[float]:
    words = line.lstrip("# ").split()
    return [float(word) for word in words] if all(map(_NUMBER.fullmatch, words)) else []
