"""What kind of error CUDA, cuBLAS or NCCL reported, whether by its name or by its description."""

from __future__ import annotations

import re
from enum import Enum

from seatrial.core.regex import regex


class Cause(Enum):
    #: The GPU or an NVLink reported the fault itself.
    HARDWARE = "hardware"
    #: The NVSwitch fabric is not set up (error 802).
    FABRIC = "fabric"
    OUT_OF_MEMORY = "out of memory"
    #: CUDA sees no GPU at all.
    NO_DEVICE = "no device"
    #: Libraries that are incompatible with each other, the driver or the GPU; or a setting, a limit or a permission.
    SETUP = "setup"
    #: A kernel faulted as it ran. A bad GPU does that, and so does a bug.
    EXECUTION = "execution"
    #: Any other error of these libraries.
    OTHER = "other"


# The first match wins. Specific errors come first, since NCCL wraps them in errors of its own.
_PATTERNS = {
    Cause.HARDWARE: (
        r"uncorrectable (?:ECC|NVLink)|(?:ECC|NVLINK)_?UNCORRECTABLE|or a hardware error|ERROR_?CONTAINED"
        r"|fallen off the bus|GPU[ _]is[ _]lost|GPU requires reset"
    ),
    Cause.FABRIC: r"system not yet initialized|SYSTEM_?NOT_?READY|\b(?:error|failure):? \(?802\b|NVLink SHARP \(NVLS\)",
    Cause.OUT_OF_MEMORY: r"out[ _]of[ _]memory|ALLOC_FAILED|ErrorMemoryAllocation|resource allocation failed",
    Cause.NO_DEVICE: (
        r"no CUDA-capable device|ERROR_?NO_?DEVICE|No CUDA (?:GPUs|devices|capable)|Found no NVIDIA driver"
        r"|Driver Not Loaded"
    ),
    Cause.EXECUTION: (
        r"launch_?(?: ?fail| timed out|timeout)|illegal[ _]?(?:memory access|address|instruction)"
        r"|misaligned[ _]?address|hardware[ _]?stack|invalid program counter|INVALID_?PC\b"
        r"|EXECUTION_FAILED|failed to launch on the GPU"
    ),
    Cause.SETUP: "|".join(
        (
            # The build does not support the GPU.
            r"not compiled with CUDA|have NCCL built in|no kernel image|NO_BINARY_FOR_GPU|invalid device function",
            r"kernel image is invalid|INVALID_?(?:IMAGE|PTX|SOURCE)|PTX JIT|JIT_?COMPILER|ARCH_MISMATCH",
            r"feature absent from the device|not[ _]?supported|unsupported[ _]?(?:toolchain|PTX)",
            # The build does not match the driver.
            r"driver (?:on your system )?is too old|driver version is insufficient|INSUFFICIENT_?DRIVER",
            r"stub[ _]?library|is a stub|requires a newer CUDA driver|CALL_?REQUIRES_?NEWER|forward compatibility",
            r"unsupported display driver|(?:DRIVER|version)[ _]?MISMATCH",
            # Libraries are mismatched, or a file is missing.
            r"not[ _]?initialized|invalid[ _]?(?:value|argument|usage)|unsupported value or parameter",
            r"(?:symbol|file)[ _]?not[ _]?found|ERROR_NOT_FOUND|undefined symbol|cannot open shared object",
            r"find compare kernel",
            # A mode, a limit or a permission.
            r"busy or unavailable|DEVICES?_?UNAVAILABLE|invalid device ordinal|INVALID_?DEVICE|not[ _]?permitted",
            r"(?:\b|_)MPS[ _]|peer mapping resources|TOO_?MANY_?PEERS|PEER_?ACCESS_?UNSUPPORTED",
            r"OS call failed|OPERATING_?SYSTEM",
            # NCCL's settings.
            r"unhandled system error|ncclSystemError|interface found|network \S{1,40} not found|any NET plugin",
            r"Duplicate GPU detected|shared memory segment",
        )
    ),
    Cause.OTHER: r"CUDA|CUBLAS|NCCL",
}
_CAUSES = {cause: regex(pattern, re.IGNORECASE) for cause, pattern in _PATTERNS.items()}


def cause_of(text: str) -> Cause | None:
    """Return None for an error from anything else, such as Python itself."""
    return next((cause for cause, pattern in _CAUSES.items() if pattern.search(text)), None)
