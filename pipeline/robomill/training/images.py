"""Decode the images of a batch of windows from a dataset's videos, side by side."""

import math
import multiprocessing
import os
import uuid
import weakref
from abc import ABC, abstractmethod
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from robomill.core.cache import SharedCache
from robomill.core.episode import Picture
from robomill.core.layout import View
from robomill.core.parallel import worker_count
from robomill.core.pool import PerProcess, Pool
from robomill.training.written import WrittenDataset
from robomill.video.clip import Clip, clip_pictures
from robomill.video.decode import Decoder
from robomill.video.index import Ints
from robomill.video.joined import JoinedVideo

_MOST_IDLE_DECODERS = 32
_THREADS_IN_A_WORKER = 2
_RUNS_AT_A_TIME = 8
_CACHE_MB = 256

Size = tuple[int, int] | None  # None keeps each camera's own.
# By video and frame: the camera, window and step of each place that shows it.
_Places = dict[Path, dict[int, list[tuple[str, int, int]]]]
_Job = tuple[Iterator[Picture], list[list[Picture]]]  # A run's images, and where each goes.


def image_type(view: View, size: Size) -> tuple[tuple[int, ...], np.dtype[Any]]:
    size = size or view.size
    return (size, np.dtype("<u2")) if view.depth else ((*size, 3), np.dtype("u1"))


class Recycler:
    """Reuses the memory of the last array that was freed. New memory costs more than filling it."""

    def __init__(self) -> None:
        self._spare: deque[memoryview] = deque(maxlen=1)

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any] | str) -> Picture:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        try:
            memory = self._spare.pop()
        except IndexError:
            memory = None
        if memory is None or not size <= len(memory) <= 2 * size:
            memory = np.empty(size, np.uint8).data
        # Made from a buffer, this array is the base of all its views, and outlives them.
        array = np.frombuffer(memory[:size], dtype)
        weakref.finalize(array, self._spare.append, memory)
        return array.reshape(shape)


def _decode_all(ready: deque[_Job]) -> None:
    """Any thread takes the next job, so that all end at about the same time."""
    while True:
        try:
            images, slots = ready.popleft()
        except IndexError:
            return
        for first, *repeats in slots:
            first[...] = next(images)  # Freed at once, so that the next gets the same memory.
            for slot in repeats:
                slot[...] = first
        next(images, None)  # Gives the decoder back.


class _Resources:
    """What all datasets of a process share."""

    def __init__(self) -> None:
        # A DataLoader's workers are daemons, and have the cores to share. Elsewhere, a further
        # thread takes over the core of one that waits for its bytes.
        cores, is_worker = worker_count(), multiprocessing.current_process().daemon
        self.thread_count = min(cores, _THREADS_IN_A_WORKER) if is_worker else cores + (cores > 1)
        self.threads = ThreadPoolExecutor(self.thread_count)
        self.decoders: Pool[Decoder] = Pool(_MOST_IDLE_DECODERS)
        given = os.environ.get("ROBOMILL_CACHE_MB", "")
        half = (int(given) if given.isdecimal() else _CACHE_MB) * 1e6 / 2
        # Apart, or the packets that stream through would push out the indexes.
        self.indexes, self.fetched = SharedCache(half), SharedCache(half)


of_the_process = cache(_Resources)
os.register_at_fork(after_in_child=of_the_process.cache_clear)  # A fork has no threads.


class VideoImages(ABC):
    """The base of a training folder, which gives the bytes of its videos."""

    def __init__(self, data: WrittenDataset) -> None:
        self.data, self._token = data, uuid.uuid4().hex
        self._memory = PerProcess(partial(defaultdict[str, Recycler], Recycler))  # By camera.

    @abstractmethod
    def _size_of(self, path: Path) -> int: ...

    @abstractmethod
    def _read(self, path: Path, span: range) -> bytes: ...

    def images(
        self, episodes: Ints, frames: Ints, cameras: Sequence[str], size: Size
    ) -> dict[str, Picture]:
        """`frames` has a row for each of `episodes`."""
        shared, places, batch = of_the_process(), self._places(episodes, frames, cameras), {}
        for camera in cameras:
            shape, dtype = image_type(self.data.layout.cameras[camera], size)
            batch[camera] = self._memory()[camera].empty((*frames.shape, *shape), dtype)

        def prepare(run: Clip) -> _Job:
            video, data = self._packets(run)
            own = video and video.pictures(run, data, size, shared.decoders)
            shown = (places[run.path][run.first_frame + at] for at in range(run.frame_count))
            slots = [[batch[camera][window, step] for camera, window, step in on] for on in shown]
            return own or clip_pictures(run, size), slots

        def work(some: list[Clip]) -> None:
            ready.extend(list(map(prepare, some)))
            _decode_all(ready)

        # Decoding pushes the interpreter out of the core's cache, so runs are prepared in groups.
        runs, ready = self._runs(places), deque[_Job]()
        step = max(1, min(_RUNS_AT_A_TIME, len(runs) // shared.thread_count))
        groups = [runs[at : at + step] for at in range(0, len(runs), step)]
        list(shared.threads.map(work, groups) if len(runs) > 1 else map(work, groups))
        return batch

    def _places(self, episodes: Ints, frames: Ints, cameras: Sequence[str]) -> _Places:
        places: _Places = {}
        for camera in cameras:
            for window, own in enumerate(frames.tolist()):
                clip = self.data.clips[camera][episodes[window]]
                in_file = places.setdefault(clip.path, {})
                for step, frame in enumerate(own):
                    in_file.setdefault(clip.first_frame + frame, []).append((camera, window, step))
        return places

    @staticmethod
    def _runs(places: _Places) -> list[Clip]:
        """Frames that follow one another are decoded in one go, whichever windows show them."""
        runs = []
        for path, frames in places.items():
            firsts = sorted(frame for frame in frames if frame - 1 not in frames)
            lasts = sorted(frame for frame in frames if frame + 1 not in frames)
            runs += [Clip(path, a, b - a + 1) for a, b in zip(firsts, lasts, strict=True)]
        return runs

    def _video(self, path: Path) -> JoinedVideo | None:
        def load() -> JoinedVideo | None:
            return JoinedVideo.of(path, self._size_of(path), partial(self._read, path))

        key = self._token, path
        return of_the_process().indexes.get(key, load, lambda own: own.nbytes if own else 0)

    def _packets(self, run: Clip) -> tuple[JoinedVideo | None, bytes]:
        video = self._video(run.path)
        return video, self._read(run.path, video.bytes_of(run) if video else range(0))
