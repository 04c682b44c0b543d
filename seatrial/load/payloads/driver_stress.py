"""The stress load, on the driver alone. docs/stress.md says how its results are verified."""

from __future__ import annotations

import math
import time
from ctypes import c_uint32, c_uint64
from typing import Any

from seatrial.load.payloads.driver_products import (
    FORMATS,
    KNOWN_DEPTH,
    NO_SM,
    ROW_BYTES_PER_STAGE,
    ROWS,
    STAGE_BYTES,
    Tally,
    known_case,
    operand_pattern,
    results_of,
    vote,
)
from seatrial.load.payloads.driver_worker import ALL_BITS, Buffer, DriverWorker, Pattern
from seatrial.load.payloads.stress_steps import COPIES, FAST_FP64, FIXED_PATTERNS, key_of, memory_budget, run_stress

TENSOR_THREADS, PLAIN_THREADS, BLOCKS_PER_SM = 128, 256, 2
#: How many thread blocks of a launch have the same operands.
SAME_OPERANDS = 4
#: With four, the tensor cores of an H100 need about 2 TB/s of its L2 cache, which is under half of what that gives.
TENSOR_PASSES = 4
#: In stages. A launch then takes about half a millisecond on an H100; longer sums would round small errors away.
MAX_DEPTH = 256
LARGEST_BUFFER, MIN_BUFFERS = 2**29, 8
#: The GPU is idle between batches of launches, while their digests are compared.
BATCH_SECONDS, MAX_LAUNCHES, VOTING_LAUNCHES = 0.1, 256, 2
SLOW_FP64_SHARE = 0.1


class DriverStressWorker(DriverWorker):
    tensor_passes = TENSOR_PASSES

    def fill(self, most_bytes: float = math.inf) -> dict[str, Any]:
        self.slots = BLOCKS_PER_SM * self.gpu.sms
        self.operand_sets = math.ceil(self.slots / SAME_OPERANDS)
        self.digests, self.sms = (self.allocate(width * MAX_LAUNCHES * self.slots) for width in (8, 4))
        free, total = self.gpu.free_and_total_bytes()
        budget = int(min(memory_budget(free, self.gpu.shares_memory), most_bytes))
        if budget < MIN_BUFFERS * STAGE_BYTES * max(KNOWN_DEPTH, 2 * self.operand_sets):
            raise RuntimeError(f"too little memory is free: {free / 2**20:.0f} MiB")
        size = min(LARGEST_BUFFER, 1 << (budget // MIN_BUFFERS).bit_length() - 1)
        self.depth = min(MAX_DEPTH, size // (STAGE_BYTES * self.operand_sets))
        #: The first holds the operands. They take turns at that.
        self.buffers = [self.allocate(size) for _ in range(budget // size)]
        rest = budget % size // 4096 * 4096
        self.remainder = [self.allocate(rest)] if rest else []
        self.retained_seed: int | None = None
        #: By precision, what the known case found wrong.
        self.known: dict[str, dict[str, Any]] = {}
        return {
            "filled_bytes": size * len(self.buffers) + rest,
            "total_bytes": total,
            "shared": self.gpu.shares_memory,
            "precisions": list(FORMATS),
            "model": f"{self.gpu.name}, {self.gpu.sms} SMs, driver engine, depth {self.depth}",
            "sms": self.gpu.sms,
        }

    def multiply(self, name: str, seed: int, seconds: float) -> dict[str, Any]:
        is_slow = name == "fp64" and self.gpu.capability not in FAST_FP64
        deadline = time.monotonic() + (SLOW_FP64_SHARE * seconds if is_slow else seconds)
        if name not in self.known:
            self.known[name] = self._test_known_case(name)
        size = self.depth * STAGE_BYTES
        for number in range(self.operand_sets):
            operands = Buffer(self.gpu, self.buffers[0].address + number * size, size)
            self.write_pattern(operands, operand_pattern(FORMATS[name], key_of(seed, number), seed + number))
        started, launches = time.monotonic(), VOTING_LAUNCHES
        digests, sms, elapsed = self._run(name, self.depth, SAME_OPERANDS, range(launches))
        results = results_of(digests, sms)
        tally = vote(results, self.slots, SAME_OPERANDS)
        tally.add(digests, sms)
        while (now := time.monotonic()) < deadline:
            batch = min(math.ceil(min(BATCH_SECONDS, deadline - now) * launches / (now - started)), MAX_LAUNCHES)
            digests, sms, took = self._run(name, self.depth, SAME_OPERANDS, range(launches, launches + batch))
            tally.add(digests, sms)
            launches, elapsed = launches + batch, elapsed + took
        terms = self._passes(name) * self.depth * ROW_BYTES_PER_STAGE // FORMATS[name].width
        return {
            **(self.known[name] or tally.as_reply(self.gpu.sms, "tiles")),
            "digest": sum(tally.expected[::SAME_OPERANDS]) & ALL_BITS,
            "sms": len({sm for _, sm in results} - {NO_SM}),
            "work": launches * self.slots * 2 * ROWS**2 * terms,
            "seconds": elapsed,
        }

    def _test_known_case(self, name: str) -> dict[str, Any]:
        """Every SM multiplies it. Return nothing if all are right."""
        operands, digest = known_case(FORMATS[name], self._passes(name))
        self.gpu.write(self.buffers[0].address, operands)
        digests, sms, _ = self._run(name, KNOWN_DEPTH, self.slots, range(1))
        tally = Tally([digest] * self.slots)
        tally.add(digests, sms)
        return tally.as_reply(self.gpu.sms, "known") if tally.wrong else {}

    def _passes(self, name: str) -> int:
        return self.tensor_passes if FORMATS[name].on_tensor_cores else 1

    def _run(self, name: str, depth: int, copies: int, launches: range) -> tuple[bytes, bytes, float]:
        """Return each slot's digest and SM, launch after launch, and the GPU's seconds."""
        gpu, count = self.gpu, len(launches) * self.slots
        threads = TENSOR_THREADS if FORMATS[name].on_tensor_cores else PLAIN_THREADS
        gpu.set_bytes(self.digests.address, 0, 8 * count)
        gpu.set_bytes(self.sms.address, 0xFF, 4 * count)
        first = gpu.record_event()
        for number, launch in enumerate(launches):
            slot = number * self.slots
            addresses = self.buffers[0].address, self.digests.address + 8 * slot, self.sms.address + 4 * slot
            # In each launch, a thread block moves on to the next operands.
            shape = depth, self._passes(name), copies, launch * copies % self.slots
            gpu.launch(f"product_{name}", self.slots, threads, [*map(c_uint64, addresses), *map(c_uint32, shape)])
        seconds = gpu.seconds_between(first, gpu.record_event())
        return gpu.read(self.digests.address, 8 * count), gpu.read(self.sms.address, 4 * count), seconds

    def memory(self, seed: int) -> dict[str, Any]:
        """Each pass writes everything before it reads anything, so that reads cannot be served from a cache."""
        if self.retained_seed is not None:
            for buffer, pattern in self._random_patterns(self.retained_seed)[1:]:
                self.verify_pattern(buffer, pattern)
        self.buffers = self.buffers[1:] + self.buffers[:1]
        everything = self.buffers + self.remainder
        fixed = ([(buffer, Pattern(0, 0, word)) for buffer in everything] for word in FIXED_PATTERNS)
        for patterns in (*fixed, self._random_patterns(seed)):
            for step in (self.write_pattern, self.verify_pattern):
                for buffer, pattern in patterns:
                    step(buffer, pattern)
        # This pattern stays in memory while the GPU runs hot, and is verified in the next pass.
        self.retained_seed = seed + 1
        for buffer, pattern in self._random_patterns(self.retained_seed):
            self.write_pattern(buffer, pattern)
        return self.errors_as("memory")

    def _random_patterns(self, seed: int) -> list[tuple[Buffer, Pattern]]:
        """Every word differs, so these also find a word that is stored at the wrong address."""
        return [(buffer, Pattern(key_of(seed, number))) for number, buffer in enumerate(self.buffers + self.remainder)]

    def copy(self, peer: int, seed: int) -> dict[str, Any]:
        """Copy to the peer and back, so that no kernel runs on the peer."""
        size = min(self.remote[peer].size, self.buffers[0].size // 2)
        remote, sent = self.remote[peer]._replace(size=size), self.buffers[0]._replace(size=size)
        returned = sent._replace(address=sent.address + size)
        for number in range(COPIES):
            pattern = Pattern(key_of(seed, number))
            self.write_pattern(sent, pattern)
            self.transfer(remote, sent)
            self.transfer(returned, remote)
            self.verify_pattern(returned, pattern)
        return self.errors_as("copy")


if __name__ == "__main__":
    run_stress(DriverStressWorker)
