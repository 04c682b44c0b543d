"""Spreads work on many hosts over the controller's cores."""

from __future__ import annotations

import gc
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

#: With fewer items for each, a worker costs more than it saves.
ITEMS_PER_WORKER = 8
MAX_WORKERS = 16
_MAX_CHUNK = 16
#: So that a worker need not wait for its next chunk.
_CHUNKS_AHEAD = 2


def worker_count(items: int) -> int:
    """Workers are forked, which is safe only on Linux, and with no other thread."""
    if sys.platform != "linux" or threading.active_count() > 1:
        return 1
    return max(1, min(len(os.sched_getaffinity(0)), items // ITEMS_PER_WORKER, MAX_WORKERS))


def parallel_map(function: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """As `map`, but what `function` changes may be lost, and it may be called twice for an item."""
    done, workers = 0, worker_count(len(items))
    if workers > 1:
        # The first call fills the caches that the workers then inherit.
        yield function(items[0])
        done, size = 1, min(_MAX_CHUNK, len(items) // workers // ITEMS_PER_WORKER)
        chunks = [items[start : start + size] for start in range(1, len(items), size)]
        # A fork may be refused, a worker killed, or a result unfit to pickle. This process then does the rest.
        with suppress(Exception), _in_workers(function, chunks, workers) as results:
            for result in results:
                yield result
                done += 1
    yield from map(function, items[done:])


@contextmanager
def in_background(function: Callable[[], None], hosts: int) -> Iterator[None]:
    """Call `function` in a worker while the block runs. If no worker can, or the fleet is small, call it afterwards."""
    with ExitStack() as stack:
        results: Iterator[None] = iter(())
        if worker_count(hosts) > 1:
            with suppress(Exception):
                results = stack.enter_context(_in_workers(lambda call: call(), [[function]], 1))
        yield
        with suppress(EOFError, OSError):
            if list(results):
                return
    function()


@contextmanager
def _in_workers(function: Callable[[T], R], chunks: Sequence[Sequence[T]], count: int) -> Iterator[Iterator[R]]:
    """Each worker has a pipe of its own. In the standard pools, one that dies while it writes hangs the rest."""
    from multiprocessing import connection, get_context

    forking, waiting = get_context("fork"), iter(range(len(chunks)))
    pipes: list[Any] = []
    workers = []
    finished: dict[int, list[R]] = {}

    def give_work(pipe: Any) -> None:
        for number in islice(waiting, 1):
            pipe.send(number)

    def results() -> Iterator[R]:
        for number in range(len(chunks)):
            while number not in finished:
                ready: list[Any] = connection.wait(pipes)
                for pipe in ready:
                    finished.update(pipe.recv())
                    give_work(pipe)
            yield from finished.pop(number)

    gc.freeze()
    try:
        for _ in range(count):
            pipe, far_end = forking.Pipe()
            pipes.append(pipe)
            with far_end:
                (worker := forking.Process(target=_serve, args=(function, chunks, far_end), daemon=True)).start()
            workers.append(worker)
        for pipe in pipes * _CHUNKS_AHEAD:
            give_work(pipe)
        yield results()
    finally:
        for worker in workers:
            worker.kill()
        for worker in workers:
            worker.join()
        for pipe in pipes:
            pipe.close()
        gc.unfreeze()


def _serve(function: Callable[[T], R], chunks: Sequence[Sequence[T]], pipe: Any) -> None:
    try:
        # A terminal signals the whole group, and the parent decides what to do.
        for signal_number in (signal.SIGINT, signal.SIGHUP):
            signal.signal(signal_number, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        threading.Thread(target=_exit_with_parent, daemon=True).start()
        for number in iter(pipe.recv, None):
            pipe.send({number: [function(item) for item in chunks[number]]})
    finally:
        os._exit(1)  # The parent repeats the work, and so raises any error itself.


def _exit_with_parent() -> None:
    from multiprocessing import parent_process

    if parent := parent_process():
        parent.join()
    os._exit(1)
