"""Spread work over the cores, with a progress bar once it takes a while."""

import multiprocessing
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from tqdm import tqdm

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_WORKERS = 16
_WORKER_START_SECONDS = 1.0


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


def in_processes(work: Callable[[Item], Result], items: Sequence[Item], label: str) -> list[Result]:
    """For work in Python itself. Workers are started only once they would pay for themselves."""
    return _collect(_here_then_elsewhere(work, items), label, len(items))


def _collect(results: Iterator[Result], label: str, total: int) -> list[Result]:
    collected = []
    with progress(label, total) as bar:
        for result in results:
            collected.append(result)
            bar.update()
    return collected


def _here_then_elsewhere(work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    workers = 1 if multiprocessing.current_process().daemon else worker_count()
    started = time.monotonic()
    for done, item in enumerate(items, 1):
        yield work(item)
        spent = time.monotonic() - started
        saving = spent / done * (len(items) - done) * (1 - 1 / workers)
        if spent > 0.3 and saving > _WORKER_START_SECONDS and len(items) - done > 1:
            import loky

            pool = loky.get_reusable_executor(workers, timeout=3)
            yield from pool.map(work, items[done:])
            return
