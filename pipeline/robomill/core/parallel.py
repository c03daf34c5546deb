"""Spread work over the cores, and tell how far it is once it takes a while."""

import contextlib
import itertools
import logging
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextvars import ContextVar
from typing import TypeVar

from robomill import log

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_WORKERS = 16
_SECONDS_BETWEEN_LINES = 5
_given_up: ContextVar[threading.Event] = ContextVar("given_up")


def worker_count() -> int:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    given = os.environ.get("ROBOMILL_WORKERS", "")
    return max(1, int(given)) if given.isdecimal() else min(cores, _MOST_WORKERS)


def _with_progress(results: Iterable[Result], label: str, total: int) -> Iterator[Result]:
    """A terminal gets a bar. In a log, where a bar that redraws itself is noise, lines do."""
    is_shown = any(isinstance(handler, logging.StreamHandler) for handler in log.handlers)
    if is_shown and sys.stderr.isatty() and log.isEnabledFor(logging.INFO):
        from tqdm import tqdm

        shape = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}, {remaining} left"
        yield from tqdm(results, label, total, leave=False, delay=1, bar_format=shape)
        return
    began = said = time.monotonic()
    for done, result in enumerate(results, 1):
        if (now := time.monotonic()) > said + _SECONDS_BETWEEN_LINES:
            log.info("%s: %.0f%% after %.0f s", label, 100 * done / total, now - began)
            said = now
        yield result


def stop_if_given_up() -> None:
    """Call inside long work, so that Ctrl+C or a failure elsewhere need not wait for its end."""
    event = _given_up.get(None)
    if event and event.is_set():
        raise CancelledError


@contextlib.contextmanager
def _threads(count: int) -> Iterator[ThreadPoolExecutor]:
    given_up = threading.Event()
    pool = ThreadPoolExecutor(count, initializer=_given_up.set, initargs=(given_up,))
    try:
        yield pool
    finally:
        given_up.set()
        pool.shutdown(cancel_futures=True)


def in_threads(
    work: Callable[[Item], Result], items: Sequence[Item], label: str, workers: int | None = None
) -> list[Result]:
    """For work that releases the interpreter lock: copying, encoding, decoding, compressing."""
    if not items:
        return []
    with _threads(workers or worker_count()) as pool:
        return list(_with_progress(pool.map(work, items), label, len(items)))


def in_order(
    work: Callable[[Item], Result], items: Iterable[Item], label: str, total: int
) -> Generator[Result, None, None]:
    """As `in_threads`, for results too large to keep: only about one a worker is held."""

    def results(pool: ThreadPoolExecutor) -> Iterator[Result]:
        futures = (pool.submit(work, item) for item in items)
        pending = deque(itertools.islice(futures, worker_count()))
        while pending:
            pending.extend(itertools.islice(futures, 1))
            yield pending.popleft().result()

    with _threads(worker_count()) as pool:
        yield from _with_progress(results(pool), label, total)


def in_processes(work: Callable[[Item], Result], items: Sequence[Item], label: str) -> list[Result]:
    """For seconds of work in Python itself. Each further process first imports its module.

    This process is one of the workers, which saves the start and the memory of another.
    """
    workers = min(worker_count(), len(items))
    if workers < 2 or multiprocessing.current_process().daemon:
        return in_threads(work, items, label)
    import loky

    pool = loky.ProcessPoolExecutor(workers - 1, initializer=end_with, initargs=(os.getpid(),))
    here = threading.Lock()

    def run(item: Item) -> Result:
        if here.acquire(blocking=False):
            try:
                return work(item)
            finally:
                here.release()
        future: Future[Result] = pool.submit(work, item)
        while not wait([future], timeout=0.1).done:
            stop_if_given_up()
        return future.result()

    try:
        return in_threads(run, items, label, workers)
    finally:
        pool.shutdown(kill_workers=True)


def end_with(parent: int) -> None:
    """A worker leaves Ctrl+C to its parent, and ends when that does, even by a kill."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
