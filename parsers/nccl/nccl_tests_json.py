"""The file that nccl-tests writes with -J. It also holds the job's environment, which is not read."""

from __future__ import annotations

import json
import re
from typing import Any

from seatrial.core.errors import ParseError
from seatrial.core.regex import regex
from seatrial.parsers.nccl import log as nccl_log
from seatrial.parsers.nccl.nccl_tests import NcclRun, Rank, Row, Timing

_DISTINCTIVE_KEY = regex(r'"(?:minimum_bytes|nwrong|nccl_version)"\s*:')


def detect(text: str) -> int:
    return 100 if text.lstrip().startswith("{") and _DISTINCTIVE_KEY.search(text) else 0


def parse(text: str) -> NcclRun:
    try:
        return _run(json.loads(text))
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError):
        raise ParseError("the JSON of nccl-tests is truncated or corrupt") from None


def _run(report: dict[str, Any]) -> NcclRun:
    config, results = report.get("config", {}), report.get("results", [])
    average = report.get("average_bus_bandwidth", {})
    errors = "".join(f"NCCL WARN {error}\n" for error in report.get("errors", ()) if error)
    name = results[0].get("experiment_name") if results else None
    return NcclRun(
        collective=re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower() if name else None,
        planned_bytes=_size(config.get("maximum_bytes", 0)) or None,
        ranks=tuple(
            Rank(int(device["rank"]), str(device["hostname"]), int(device["device"]), str(device["device_info"]))
            for device in config.get("devices", ())
        ),
        rows=tuple(map(_row, results)),
        time_unit="us",
        out_of_bounds=int(report["out_of_bounds"]["count"]) if "out_of_bounds" in report else None,
        average_busbw_gbyte_s=_number(average.get("bandwidth")),
        below_own_minimum=average.get("okay") is False,
        finished="out_of_bounds" in report,
        failures=(),
        log=nccl_log.parse(errors) if errors else None,
    )


def _row(result: dict[str, Any]) -> Row:
    halves = [half for half in (result.get("out_of_place"), result.get("in_place")) if half]
    timings = tuple(
        Timing(_number(h.get("time")), _number(h["alg_bw"]), _number(h["bus_bw"]), _number(h["nwrong"]), None)
        for h in halves
    )
    return Row(_size(result["size"]), str(result["type"]), timings, json.dumps(result)[:300])


def _size(value: Any) -> int:
    if not 0 <= value < 2**64:
        raise ValueError("not a size_t")
    return int(value)


def _number(value: Any) -> float | None:
    """NaN is written as null, or as the string "nan"."""
    return float(value) if isinstance(value, int | float) else None
