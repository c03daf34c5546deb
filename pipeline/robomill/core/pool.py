"""Files and clients that take long to open, kept open for their next use."""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

Opened = TypeVar("Opened")


class Pool(Generic[Opened]):
    """Each open file has one user at a time. The one that was idle for longest is closed first."""

    def __init__(self, most_idle: int) -> None:
        self._most_idle = most_idle
        self._idle: list[tuple[object, Opened, contextlib.ExitStack]] = []
        self._lock = threading.Lock()

    def __del__(self) -> None:
        for *_, stack in self._idle:
            stack.close()

    @contextlib.contextmanager
    def lent(
        self, key: object, opening: Callable[[], contextlib.AbstractContextManager[Opened]]
    ) -> Iterator[Opened]:
        with self._lock:
            places = [at for at, idle in enumerate(self._idle) if idle[0] == key]
            taken = self._idle.pop(places[-1]) if places else None
        if taken is None:
            stack = contextlib.ExitStack()
            taken = key, stack.enter_context(opening()), stack
        try:
            yield taken[1]
        finally:
            with self._lock:
                self._idle.append(taken)
                oldest = self._idle.pop(0) if len(self._idle) > self._most_idle else None
            if oldest:
                oldest[2].close()


class PerProcess(Generic[Opened]):
    """Called, it gives what this process has opened. A forked or spawned worker opens its own."""

    def __init__(self, opening: Callable[[], Opened]) -> None:
        self._opening = opening
        self._opened: dict[int, Opened] = {}
        self._locks: dict[int, threading.Lock] = {}

    def __reduce__(self) -> tuple[object, ...]:
        return PerProcess, (self._opening,)

    def __call__(self) -> Opened:
        with self._locks.setdefault(pid := os.getpid(), threading.Lock()):
            if pid not in self._opened:
                self._opened[pid] = self._opening()
            return self._opened[pid]
