"""What the training payload prints on one host."""

from __future__ import annotations

import json
from typing import Annotated

from msgspec import Meta, Struct, ValidationError, convert

from seatrial.core.errors import ParseError

MARK = "seatrial-training "


class Rank(Struct, frozen=True):
    """A rank that trained to the last step."""

    #: Its position among the host's GPUs. A host without GPUs has one rank, 0.
    gpu: int
    #: The hardware and software that decide its bits.
    platform: str
    parameters: int
    #: The first and the last.
    losses: Annotated[list[float], Meta(min_length=1)]
    #: Checksums by step: of the loss and the gradient before all_reduce, and of the weights after the update.
    gradients: list[str]
    weights: list[str]
    #: The first step at which all_reduce did not return the sum of equal gradients.
    wrong_sum: int | None
    #: The median seconds of a step: in forward, backward and update; waiting for the slowest rank; in all_reduce.
    compute: float
    wait: float
    communication: float
    fastest_compute: float


class Failure(Struct, frozen=True):
    """A rank that raised an error, was killed or hung."""

    gpu: int
    #: start, compute or communication.
    phase: str
    error: str = ""
    signal: int | None = None
    hung: bool = False


class TrainingOutput(Struct, frozen=True):
    ranks: tuple[Rank, ...] = ()
    failures: tuple[Failure, ...] = ()
    #: The version of a PyTorch that was built without CUDA or NCCL.
    without_cuda: str | None = None


def parse(text: str) -> TrainingOutput:
    lines = [line.removeprefix(MARK) for line in text.splitlines() if line.startswith(MARK)]
    try:
        events = [json.loads(line) for line in lines]
        ranks = tuple(convert(event, Rank) for event in events if "gradients" in event)
        failures = tuple(convert(event, Failure) for event in events if "phase" in event)
        without_cuda = next((event["without_cuda"] for event in events if "without_cuda" in event), None)
    except (ValueError, TypeError, ValidationError) as error:
        raise ParseError(f"a line of the training payload is damaged ({error})") from None
    return TrainingOutput(ranks, failures, without_cuda)
