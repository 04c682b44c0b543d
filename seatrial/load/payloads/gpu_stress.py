"""The stress load, on PyTorch. docs/stress.md says how its results are verified."""

from __future__ import annotations

import re
from typing import Any

import torch

from seatrial.load.payloads.pool import first_line
from seatrial.load.payloads.products import PRECISIONS, WORK_BLOCKS, Product, precisions_of, use_tensor_cores, words_of
from seatrial.load.payloads.stress_steps import COPIES, FIXED_PATTERNS, GOLDEN_RATIO, key_of, memory_budget, run_stress
from seatrial.load.payloads.workers import Tensor, Worker, count_of

LARGEST_SIZE, SMALLEST_SIZE, MIN_BLOCKS = 8192, 64, 32


class StressWorker(Worker):
    def __init__(self, number: int, visible: dict[int, str]) -> None:
        super().__init__(number, visible)
        self.blocks: list[Tensor] = []
        self.retained_seed: int | None = None
        self.worked: set[str] = set()

    def fill(self) -> dict[str, Any]:
        properties = torch.cuda.get_device_properties(self.device)
        free, total = torch.cuda.mem_get_info(self.device)
        self.shared = bool(properties.is_integrated)
        budget = memory_budget(free, self.shared)
        self.size = LARGEST_SIZE
        while self.size > SMALLEST_SIZE and budget < MIN_BLOCKS * 8 * self.size**2:
            self.size //= 2
        words = self.size**2
        # Odd and all different, so that it serves as a pattern of addresses and as a digest's weights.
        self.ramp = torch.arange(1, 2 * words, 2, device=self.device).mul_(GOLDEN_RATIO)
        for _ in range(max(budget // (8 * words), MIN_BLOCKS) - 1):
            self.blocks.append(torch.empty(words, dtype=torch.int64, device=self.device))
        capability = (properties.major, properties.minor)
        return {
            "filled_bytes": 8 * words * (len(self.blocks) + 1),
            "total_bytes": total,
            "shared": self.shared,
            "precisions": precisions_of(capability),
            # cuBLAS promises equal bits only on one architecture with one number of multiprocessors.
            "model": f"{properties.name}, {properties.multi_processor_count} SMs, size {self.size}",
        }

    def multiply(self, name: str, seed: int, seconds: float) -> dict[str, Any]:
        use_tensor_cores(tf32=name != "fp32")
        try:
            product = Product(name, self.blocks[:WORK_BLOCKS], self.size, self.device, seed, square=self.shared)
            product.draw_exact(swapped=bool(seed % 2))
            wrong = {"exact": product.wrong_rows(0)}
        except (AttributeError, TypeError, RuntimeError) as error:
            broken = re.search("out of memory|_FAILED|INTERNAL_ERROR", str(error))
            if broken or name in self.worked or not PRECISIONS[name].optional:
                raise
            torch.cuda.synchronize(self.device)  # A GPU fault is sticky, so it is raised again here.
            return {"unsupported": first_line(error)}
        self.worked.add(name)
        wrong["checksum"] = product.wrong_rows(product.draw_normal())
        wrong["repeat"], products, elapsed = product.repeat_for(seconds)
        first = words_of(product.first)
        digest = int(torch.mul(first, self.ramp[: len(first)], out=words_of(product.repeat)).sum())
        return {
            "wrong": wrong,
            "digest": digest,
            "work": products * 2 * self.size**2 * product.depth,
            "seconds": elapsed,
        }

    def memory(self, seed: int) -> dict[str, Any]:
        """Each pass writes everything before it reads anything, so that reads cannot be served from a cache."""
        wrong = 0 if self.retained_seed is None else self._count_address_errors(self.retained_seed, WORK_BLOCKS)
        self.blocks = self.blocks[WORK_BLOCKS:] + self.blocks[:WORK_BLOCKS]
        for pattern in FIXED_PATTERNS:
            for block in self.blocks:
                block.fill_(pattern)
            wrong += int(sum(count_of(block != pattern) for block in self.blocks))
        self._write_addresses(seed)
        wrong += self._count_address_errors(seed, 0)
        # This pattern stays in memory while the GPU runs hot, and is verified in the next pass.
        self.retained_seed = seed + 1
        self._write_addresses(self.retained_seed)
        return {"wrong": {"memory": wrong}}

    def _write_addresses(self, seed: int) -> None:
        for number, block in enumerate(self.blocks):
            torch.add(self.ramp, key_of(seed, number), out=block)

    def _count_address_errors(self, seed: int, start: int) -> int:
        blocks = list(enumerate(self.blocks))[start:]
        return int(sum(count_of(b.sub_(self.ramp) != key_of(seed, n)) for n, b in blocks))

    def copy(self, peer: int, seed: int) -> dict[str, Any]:
        """Copy to the peer and back, so that no kernel runs on the peer."""
        count = min(len(self.remote[peer]), len(self.ramp))
        sent, returned, remote = self.blocks[0][:count], self.blocks[1][:count], self.remote[peer][:count]
        wrong: Tensor = 0
        for number in range(COPIES):
            torch.add(self.ramp[:count], key_of(seed, number), out=sent)
            remote.copy_(sent)
            returned.copy_(remote)
            wrong = wrong + count_of(returned != sent)
        return {"wrong": {"copy": int(wrong)}}


if __name__ == "__main__":
    run_stress(StressWorker)
