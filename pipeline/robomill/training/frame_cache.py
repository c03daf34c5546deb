"""Every frame of a dataset, decoded once into arrays that can be mapped."""

import json
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from robomill.core.episode import Picture
from robomill.core.parallel import in_threads
from robomill.core.pool import PerProcess
from robomill.store.lease import Lease
from robomill.training.images import Size, image_type
from robomill.training.written import WrittenDataset
from robomill.video.clip import Clip, clip_pictures
from robomill.video.index import Ints

_FIRST_ROWS = "first_rows.json"


class CachedImages:
    def __init__(self, lease: Lease, dataset: WrittenDataset, folder: Path) -> None:
        lease.include(folder)
        self._lease, self._folder = lease, folder
        first_rows = json.loads((folder / _FIRST_ROWS).read_bytes())
        self._first_rows = np.array([first_rows[name] for name in dataset.hashes])
        self._arrays = PerProcess(dict[str, Picture])

    def read(self, episodes: Ints, frames: Ints, cameras: Sequence[str]) -> dict[str, Picture]:
        rows, arrays = self._first_rows[episodes, None] + frames, self._arrays()
        for camera in cameras:
            self._lease.require_same(path := self._folder / f"{camera}.npy")
            if camera not in arrays:
                arrays[camera] = np.load(path, mmap_mode="r").view(np.ndarray)
        return {camera: arrays[camera][rows] for camera in cameras}


def cache_bytes(dataset: WrittenDataset, size: Size) -> int:
    types = (image_type(view, size) for view in dataset.layout.cameras.values())
    per_frame = sum(math.prod(shape) * dtype.itemsize for shape, dtype in types)
    return per_frame * int(dataset.lengths.sum())


def write_frame_cache(folder: Path, dataset: WrittenDataset, size: Size) -> None:
    """Decode every frame of a merged dataset into arrays that can be mapped."""
    starts, jobs = dataset.starts.tolist(), []
    for camera, view in dataset.layout.cameras.items():
        path, (shape, dtype) = folder / f"{camera}.npy", image_type(view, size)
        array = np.lib.format.open_memmap(path, "w+", dtype, (int(dataset.lengths.sum()), *shape))
        for clip, row in zip(dataset.clips[camera], starts, strict=True):
            jobs.append((clip, path, array.offset + row * array.strides[0]))

    def fill(job: tuple[Clip, Path, int]) -> None:
        clip, path, offset = job
        # Plain writes: a full disk under a memory map would end the process without a word.
        with path.open("r+b") as file:
            file.seek(offset)
            file.writelines(image.tobytes() for image in clip_pictures(clip, size))

    in_threads(fill, jobs, "Decoding frames")
    (folder / _FIRST_ROWS).write_text(json.dumps(dict(zip(dataset.hashes, starts, strict=True))))
