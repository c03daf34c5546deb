"""Spread work over the cores, with a progress bar once it takes a while."""

import gc
import multiprocessing
import os
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from tqdm import tqdm

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_WORKERS = 16
_WORKER_START_SECONDS = 0.5


def collect_rarely() -> None:
    """Python's collector otherwise walks the whole heap again and again, to find almost nothing."""
    gc.set_threshold(100_000, 20, 100)


def worker_count() -> int:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    given = os.environ.get("ROBOMILL_WORKERS", "")
    return max(1, int(given)) if given.isdecimal() else min(cores, _MOST_WORKERS)


class _Lines(tqdm):  # type: ignore[type-arg]
    """For a log file, where a bar that redraws itself is noise."""

    def display(self, msg: str | None = None, pos: int | None = None) -> None:
        if msg is None:
            print(self, file=sys.stderr)


def progress(label: str, total: int) -> "tqdm[Any]":
    if sys.stderr.isatty():
        shape = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}, {remaining} left"
        return tqdm(desc=label, total=total, delay=1, leave=False, bar_format=shape)
    shape = "{desc}: {percentage:.0f}% after {elapsed}"
    return _Lines(desc=label, total=total, delay=2, mininterval=5, leave=False, bar_format=shape)


def in_threads(work: Callable[[Item], Result], items: Sequence[Item], label: str) -> list[Result]:
    """For work that releases the interpreter lock: copying, encoding, decoding, compressing."""
    pool = ThreadPoolExecutor(worker_count())
    try:
        return _collect(pool.map(work, items), label, len(items))
    finally:
        pool.shutdown(cancel_futures=True)


def in_processes(work: Callable[[Item], object], items: Sequence[Item], label: str) -> None:
    """For work in Python itself that saves its own result.

    Workers are started only once they would pay for themselves.
    """
    _collect(_here_then_elsewhere(work, items), label, len(items))


def _collect(results: Iterator[Result], label: str, total: int) -> list[Result]:
    collected = []
    with progress(label, total) as bar:
        for result in results:
            collected.append(result)
            bar.update()
    return collected


def _here_then_elsewhere(work: Callable[[Item], object], items: Sequence[Item]) -> Iterator[object]:
    workers = 1 if multiprocessing.current_process().daemon else worker_count()
    started = time.monotonic()
    for done, item in enumerate(items, 1):
        yield work(item)
        spent = time.monotonic() - started
        saving = spent / done * (len(items) - done) * (1 - 1 / workers)
        if spent > 0.3 and saving > _WORKER_START_SECONDS and len(items) - done > 1:
            yield from _with_workers(work, deque(items[done:]), workers)
            return


def _with_workers(
    work: Callable[[Item], object], waiting: deque[Item], workers: int
) -> Iterator[object]:
    """This process keeps working, so that one worker fewer has to start."""
    import loky

    pool = loky.get_reusable_executor(workers - 1, timeout=5, initializer=collect_rarely)
    sent: list[Future[object]] = []
    while waiting:
        for future in [future for future in sent if future.done()]:
            sent.remove(future)
            yield future.result()
        while len(waiting) > 1 and len(sent) < 2 * (workers - 1):
            sent.append(pool.submit(work, waiting.popleft()))
        yield work(waiting.popleft())
    yield from (future.result() for future in sent)
