"""Where WindowDataset gets its pictures: from the videos, or from the cache of decoded frames."""

import os
import threading
from collections import OrderedDict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.training.frame_cache import cache_file, first_rows
from pipeline.training.written import WrittenDataset, WrittenEpisode
from pipeline.video.decode import FrameReader, Picture
from pipeline.video.index import Ints

_MOST_OPEN_VIDEOS = 32


class Replaced(Exception):
    """A later run put other files where these were."""


def version_of(path: Path) -> tuple[int, int]:
    try:
        status = path.stat()
    except FileNotFoundError:
        return -1, -1
    return status.st_size, status.st_mtime_ns


class _Decoders:
    """The open videos and helper threads of one thread in one process."""

    def __init__(self, cameras: int) -> None:
        self.readers: OrderedDict[Path, FrameReader] = OrderedDict()
        self.helpers = ThreadPoolExecutor(max(1, cameras - 1))

    def __del__(self) -> None:
        for reader in self.readers.values():
            reader.close()


class VideoPictures:
    def __init__(self, dataset: WrittenDataset, size: tuple[int, int] | None) -> None:
        self._dataset = dataset
        self._size = size
        self._versions = {path: version_of(path) for path in dataset.folder.glob("videos/*/*/*")}
        self._decoders: dict[tuple[int, int], _Decoders] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_decoders": {}}

    def read(self, episode: WrittenEpisode, cameras: Sequence[str], frames: Ints) -> list[Picture]:
        """Return the given frames of each camera. The cameras are decoded side by side."""
        owner = (os.getpid(), threading.get_ident())
        if owner not in self._decoders:
            self._decoders[owner] = _Decoders(len(cameras))
        decoders = self._decoders[owner]
        first, count = int(frames[0]), int(frames[-1] - frames[0]) + 1

        def decode(reader: FrameReader, offset: int) -> Picture:
            pictures = list(reader.pictures(offset + first, count, self._size))
            return np.stack([pictures[frame - first] for frame in frames])

        clips = [self._dataset.clip(episode, camera) for camera in cameras]
        jobs = [(self._reader(decoders, clip.path), clip.first_frame) for clip in clips]
        others = [decoders.helpers.submit(decode, *job) for job in jobs[1:]]
        try:
            return [decode(*job) for job in jobs[:1]] + [other.result() for other in others]
        finally:
            wait(others)

    def _reader(self, decoders: _Decoders, path: Path) -> FrameReader:
        readers = decoders.readers
        if path not in readers:
            if version_of(path) != self._versions.get(path):
                raise Replaced
            readers[path] = FrameReader(path)
            if len(readers) > _MOST_OPEN_VIDEOS:
                readers.popitem(last=False)[1].close()
        readers.move_to_end(path)
        return readers[path]


class CachedPictures:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._first_rows = first_rows(folder)
        self._versions = {path: version_of(path) for path in folder.glob("*.npy")}
        self._arrays: dict[str, Picture] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_arrays": {}}

    def read(self, episode: WrittenEpisode, cameras: Sequence[str], frames: Ints) -> list[Picture]:
        rows = self._first_rows[episode.episode_hash] + frames
        return [self._array(camera)[rows] for camera in cameras]

    def _array(self, camera: str) -> Picture:
        if camera not in self._arrays:
            path = cache_file(self._folder, camera)
            if version_of(path) != self._versions.get(path):
                raise Replaced
            self._arrays[camera] = np.load(path, mmap_mode="r").view(np.ndarray)
        return self._arrays[camera]
