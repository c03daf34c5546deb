"""A training folder in a bucket. Only the bytes that windows need are fetched."""

import fnmatch
import functools
import math
import tempfile
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from robomill.core.cache import SharedCache
from robomill.core.errors import NotTrainingData
from robomill.core.pool import PerProcess
from robomill.store.buckets.remote_folder import RemoteFolder, fetchers
from robomill.store.records import parse
from robomill.training.card import CARD_FILE, TrainingCard, not_for_training
from robomill.training.images import VideoImages, of_the_process
from robomill.training.told import TOLD_FILE
from robomill.training.written import WrittenDataset, as_array
from robomill.video.clip import Clip
from robomill.video.index import Ints
from robomill.video.joined import JoinedVideo
from robomill.writers.lerobot import files

_META = (CARD_FILE, TOLD_FILE, "meta/info.json", "meta/stats.json", "meta/tasks.parquet")


class _Described(WrittenDataset):
    """Its videos' paths are their names in the folder."""

    def __init__(self, meta: dict[str, bytes], tables: Sequence[bytes]) -> None:
        self._meta = meta
        super().__init__(Path())
        self.listing = pa.concat_tables(map(files.listed_columns, map(pa.BufferReader, tables)))

    def read(self, name: str) -> bytes:
        return self._meta.get(name, b"")


class _Rows:
    """Whole columns in temporary files, which fill up as data files are fetched."""

    def __init__(self, folder: RemoteFolder, dataset: WrittenDataset) -> None:
        self._folder, self._dataset = folder, dataset
        self._numbers = np.array(files.file_numbers(dataset.listing))
        self._fetched, self._lock = SharedCache(math.inf), threading.Lock()
        self._files: dict[str, IO[bytes]] = {}
        self._tables: dict[str, NDArray[Any]] = {}

    def __del__(self) -> None:
        for file in self._files.values():
            file.close()

    def prefetch(self, episodes: Ints, keys: Sequence[str]) -> None:
        for number in set(self._numbers[episodes].tolist()):
            if number not in self._fetched:
                fetchers().submit(self._fill, number, keys)

    def tables(self, episodes: Ints, keys: Sequence[str]) -> dict[str, NDArray[Any]]:
        for number in set(self._numbers[episodes].tolist()):
            self._fill(number, keys)
        return self._tables

    def _fill(self, number: int, keys: Sequence[str]) -> None:
        self._fetched.get(number, lambda: self._fetch(number, keys), lambda _: 0)

    def _fetch(self, number: int, keys: Sequence[str]) -> None:
        with pq.ParquetFile(pa.BufferReader(self._folder.read(files.data_name(number)))) as file:
            table = file.read(keys, use_threads=False)
        first = self._dataset.starts.item(self._numbers.searchsorted(number))
        for key in keys:
            block = as_array(table, key)
            with self._lock:
                self._put(key, first, block)

    def _put(self, key: str, first: int, block: NDArray[Any]) -> None:
        shape = (int(self._dataset.lengths.sum()), *block.shape[1:])
        row_bytes = block[0].nbytes
        if block.dtype == object:
            if key not in self._tables:
                self._tables[key] = np.empty(shape, object)
            self._tables[key][first : first + len(block)] = block
            return
        if key not in self._tables:
            file = self._files[key] = tempfile.TemporaryFile()  # noqa: SIM115
            file.truncate(shape[0] * row_bytes)
            self._tables[key] = np.asarray(np.memmap(file, block.dtype, "r", shape=shape))
        # Plain writes: a full disk under a memory map would end the process without a word.
        self._files[key].seek(first * row_bytes)
        self._files[key].write(block.tobytes())
        self._files[key].flush()


class InBucket(VideoImages):
    def __init__(self, remote: RemoteFolder) -> None:
        tables = sorted(fnmatch.filter(remote.sizes, files.EPISODE_TABLES))
        meta = remote.read_all([*_META, *tables])
        if (card := parse(meta.get(CARD_FILE, b""), TrainingCard)) is None:
            raise not_for_training(remote.address, {name.split("/")[0] for name in remote.sizes})
        self.card = card
        super().__init__(_Described(meta, list(map(meta.pop, tables))))
        self.key, self._remote = remote.key, remote
        self._rows = PerProcess(functools.partial(_Rows, remote, self.data))

    def tables(self, episodes: Ints, keys: Sequence[str]) -> dict[str, NDArray[Any]]:
        return self._rows().tables(episodes, keys)

    def prefetch(
        self, episodes: Ints, frames: Ints, keys: Sequence[str], cameras: Sequence[str]
    ) -> None:
        self._rows().prefetch(episodes, keys)
        for run in self._runs(self._places(episodes, frames, cameras)):
            if (self._token, run) not in of_the_process().fetched:
                # A failure here is met again by the one that needs the bytes.
                fetchers().submit(lambda run: bool(self._packets(run)), run)

    def _size_of(self, path: Path) -> int:
        return self._remote.sizes[str(path)]

    def _read(self, path: Path, span: range) -> bytes:
        return self._remote.read(str(path), span)

    def _packets(self, run: Clip) -> tuple[JoinedVideo, bytes]:
        if (video := self._video(run.path)) is None:
            raise NotTrainingData(
                f"{self._remote.address} was written by robomill 0.1. Download it, or run again."
            )
        fetch = functools.partial(self._read, run.path, video.bytes_of(run))
        return video, of_the_process().fetched.get((self._token, run), fetch, len)
