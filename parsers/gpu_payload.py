"""The JSON lines that seatrial's GPU payloads print. GPUs are numbered in the order of the payload's UUIDs."""

from __future__ import annotations

import json
import math
from collections import defaultdict
from collections.abc import Mapping
from itertools import chain
from typing import Any

from msgspec import Struct

from seatrial.core.errors import ParseError
from seatrial.parsers.cuda_errors import Cause, cause_of

VERSION = 1
#: The engines.
TORCH, DRIVER = "torch", "driver"
_START = '{"event": '


class FaultEvent(Struct, frozen=True):
    gpu: int
    #: error, hang or crash; or the test that found a wrong value:
    #: exact, checksum, repeat, others, split, memory, copy, sum; and of the driver engine, known, sm and tiles.
    kind: str
    #: The step, or the precision.
    step: str
    peer: int | None
    count: int
    text: str
    line: str
    engine: str = TORCH
    #: The SMs whose results were wrong.
    sms: tuple[int, ...] = ()

    @property
    def cause(self) -> Cause | None:
        """Only an `error` carries a library's message. The text of other kinds is ours, and is only for display."""
        return cause_of(self.text) if self.kind == "error" else None


class Filled(Struct, frozen=True):
    filled_bytes: int
    total_bytes: int
    #: Whether the GPU shares its memory with the CPU.
    shared: bool
    #: GPUs with the same value must give bit-identical results.
    model: str
    peer: int | None
    #: How many SMs it has. Only the driver engine says.
    sms: int | None = None


class Verified(Struct, frozen=True):
    """The driver engine's first products in one precision, on which a GPU's SMs agreed."""

    digest: int
    #: How many SMs took part.
    sms: int


class Timed(Struct, frozen=True):
    test: str
    gpus: tuple[int, ...]
    size_bytes: int
    #: Bytes per loop. A copy within memory counts reads and writes; a collective includes its bus factor.
    moved_bytes: float
    seconds: tuple[float, ...]


class PayloadRun(Struct, frozen=True):
    faults: tuple[FaultEvent, ...]
    #: By GPU and step, why this PyTorch or compute mode cannot run the step.
    unsupported: Mapping[tuple[int, str], str]
    filled: Mapping[int, Filled]
    #: By GPU and precision, (seconds since the start, TFLOP/s).
    rates: Mapping[tuple[int, str], list[tuple[float, float]]]
    timed: tuple[Timed, ...]
    #: The GPUs that completed every step. None if the payload did not finish.
    finished: tuple[int, ...] | None
    engine: str
    #: By GPU and precision.
    verified: Mapping[tuple[int, str], Verified]

    @property
    def ring(self) -> list[tuple[int, int]]:
        """The (sender, receiver) pairs of the stress load's copies."""
        return [(gpu, filled.peer) for gpu, filled in self.filled.items() if filled.peer is not None]


def has_events(text: str) -> bool:
    return _START in text


def is_fault(line: str) -> bool:
    return f'{_START}"fault"' in line


def parse(text: str, gpu_count: int | None = None) -> PayloadRun:
    """Ignore other lines, such as NCCL's, and a truncated last line."""
    events = defaultdict(list)
    try:
        for line in text.split("\n")[:-1]:
            if _START in line:
                event, _ = json.JSONDecoder().raw_decode(line, line.index(_START))
                events[event["event"]].append(event)
        if text[: text.rfind("\n") + 1].count('"kind": ') > len(events["fault"]):
            raise ParseError("the line of a fault is damaged")
        if not events["begin"]:
            raise ParseError("the payload did not start")
        if (version := events["begin"][0]["version"]) != VERSION:
            raise ParseError(f"output format {version} needs a newer seatrial")
        return _checked(_run(events), gpu_count)
    except ParseError:
        raise
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
        raise ParseError(f"a line is malformed ({type(error).__name__}: {error})") from None


def _run(events: Mapping[str, list[dict[str, Any]]]) -> PayloadRun:
    rates = defaultdict(list)
    for report in events["rates"]:
        for gpu, precision, tflops in report["tflops"]:
            rates[int(gpu), str(precision)].append((float(report["seconds"]), _positive(tflops)))
    engine = str(events["begin"][0].get("engine", TORCH))
    return PayloadRun(
        faults=tuple(_fault(event, engine) for event in events["fault"]),
        unsupported={(e["gpu"], e["doing"]): e["text"] for e in events["unsupported"]},
        filled={e["gpu"]: _filled(e) for e in events["filled"]},
        rates=dict(rates),
        timed=tuple(
            Timed(
                e["test"], tuple(e["gpus"]), e["size_bytes"], float(e["moved_bytes"]), tuple(map(_positive, e["times"]))
            )
            for e in events["timed"]
        ),
        finished=tuple(events["end"][0]["finished"]) if events["end"] else None,
        engine=engine,
        verified={(e["gpu"], e["doing"]): Verified(int(e["digest"]), int(e["sms"])) for e in events["verified"]},
    )


def _checked(run: PayloadRun, gpu_count: int | None) -> PayloadRun:
    """The rules look GPUs up by these numbers."""
    pairs = [*run.ring, *((fault.gpu, fault.peer) for fault in run.faults if fault.peer is not None)]
    gpus = {*run.filled, *(fault.gpu for fault in run.faults), *chain(*pairs, *(timed.gpus for timed in run.timed))}
    if not all(isinstance(gpu, int) and 0 <= gpu < (gpu_count or math.inf) for gpu in gpus):
        raise ValueError("it names a GPU that was not loaded")
    if any(a == b for a, b in pairs) or not {gpu for gpu, _ in (*run.rates, *run.verified)} <= run.filled.keys():
        raise ValueError("it contradicts another line")
    return run


def _filled(event: dict[str, Any]) -> Filled:
    sizes = int(float(event["filled_bytes"])), int(_positive(event["total_bytes"]))
    return Filled(*sizes, event["shared"], event["model"], event["peer"], event.get("sms"))


def _fault(event: dict[str, Any], engine: str) -> FaultEvent:
    what = event["gpu"], event["kind"], event["doing"], event.get("peer"), event.get("count", 0), event.get("text", "")
    return FaultEvent(*what, json.dumps(event), engine, tuple(map(int, event.get("sms", ()))))


def _positive(value: float) -> float:
    if not 0 < value < math.inf:
        raise ValueError(f"{value} is not a valid measurement")
    return float(value)
