"""Where WindowDataset gets its pictures: from the videos, or from the cache of decoded frames."""

import os
import threading
from collections import OrderedDict
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.errors import GateClosed
from pipeline.merge.meta import OutputEpisode
from pipeline.training.frame_cache import cache_file, first_rows
from pipeline.training.written import WrittenDataset
from pipeline.video.decode import FrameReader, Picture

_MOST_OPEN_VIDEOS = 32
REPLACED = "was replaced by a later run after it was opened. Open it again, or train on a copy."


def version_of(path: Path) -> tuple[int, int]:
    try:
        status = path.stat()
    except FileNotFoundError:
        return -1, -1
    return status.st_size, status.st_mtime_ns


class VideoPictures:
    def __init__(self, dataset: WrittenDataset, size: tuple[int, int] | None) -> None:
        self._dataset = dataset
        self._size = size
        self._versions = {path: version_of(path) for path in dataset.folder.glob("videos/*/*/*")}
        self._open: dict[tuple[int, int], OrderedDict[Path, FrameReader]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_open": {}}

    def read(self, episode: OutputEpisode, camera: str, first: int, count: int) -> Picture:
        clip = self._dataset.clip(episode, camera)
        reader = self._reader(clip.path)
        return np.stack(list(reader.pictures(clip.first_frame + first, count, self._size)))

    def _reader(self, path: Path) -> FrameReader:
        # A decoder belongs to the process and thread that made it.
        readers = self._open.setdefault((os.getpid(), threading.get_ident()), OrderedDict())
        if path not in readers:
            if version_of(path) != self._versions.get(path):
                raise GateClosed(f"{self._dataset.folder} {REPLACED}")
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

    def read(self, episode: OutputEpisode, camera: str, first: int, count: int) -> Picture:
        if camera not in self._arrays:
            path = cache_file(self._folder, camera)
            if version_of(path) != self._versions.get(path):
                raise GateClosed(f"{self._folder} {REPLACED}")
            self._arrays[camera] = np.load(path, mmap_mode="r").view(np.ndarray)
        start = self._first_rows[episode.episode_hash] + first
        return self._arrays[camera][start : start + count]
