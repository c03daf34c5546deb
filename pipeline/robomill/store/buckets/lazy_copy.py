"""A copy of a source in a bucket, which gets a LeRobot dataset's images only when they are needed.

Until then a file of images is hollow: it has its full size, but only the bytes that the checks of
the whole dataset read. Those are a video's index, and a data file's other columns.
"""

import io
import os
import re
import struct
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import av
import filelock
import pyarrow as pa
import pyarrow.parquet as pq

from robomill.core.digest import digest_of
from robomill.core.findings import Unreadable
from robomill.core.parallel import in_threads
from robomill.core.pool import PerProcess
from robomill.core.settings import Source
from robomill.sources.formats import format_of
from robomill.sources.locate import SourceFiles
from robomill.store.buckets.bucket import TRANSFERS, Bucket
from robomill.store.buckets.fetch import LocalCopy
from robomill.store.buckets.listing import list_source
from robomill.store.buckets.ranges import RangeClient
from robomill.store.workspace import Workspace
from robomill.video.boxes import top_boxes
from robomill.video.index import index_in

_OF_IMAGES = re.compile(r"(.*/)?(?:videos/.+\.mp4|data/.+\.parquet)")
_FEWEST_BYTES = 2**16  # In one request. Fewer take no less time.
_DAMAGE = (
    Unreadable,
    av.FFmpegError,
    pa.ArrowException,
    struct.error,
    LookupError,
    ValueError,
    OSError,
)


class _Tapped(io.RawIOBase):
    """An object as a file. What is read of it is also written to the same place in `copy`."""

    def __init__(self, fetch: Callable[[int, int], Iterator[bytes]], copy: BinaryIO) -> None:
        self._fetch, self._copy = fetch, copy

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._copy.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        at = self._copy.tell()
        data = b"".join(self._fetch(at, at + len(buffer)))
        buffer[: len(data)] = data
        return self._copy.write(data)


def _read_outline(key: str, file: BinaryIO, size: int) -> bool:
    """Read what the checks will. Return False if they may need more, as of a damaged file."""
    try:
        if key.endswith(".mp4"):
            # An index that must be checked against the packets fails for want of a file.
            index_in(next(top_boxes(file, size, b"moov"), b""), Path(os.devnull), size)
            return True
        rows = pq.ParquetFile(file, pre_buffer=True)
        others = [column.path for column in rows.schema if not column.path.endswith(".bytes")]
        if has_images := len(others) < len(rows.schema):
            rows.read(others, use_threads=False)
    except _DAMAGE:
        return False
    return has_images


class LazyCopy(LocalCopy):
    """For a folder that starts empty. It holds what the bucket listed first, or raises."""

    def __init__(self, workspace: Workspace, name: str, source: Source) -> None:
        super().__init__(workspace, name, source)
        self._client = PerProcess(partial(RangeClient, self._address))  # Workers fetch too.
        self._listed = listed = list_source(name, self._address, bucket := Bucket(self._address))
        # Some disks take two such keys for one file, which shows only if both are fetched whole.
        is_distinct = len(set(map(str.casefold, listed.objects))) == len(listed.objects)
        keys = list(filter(self._is_of_images, listed.objects)) if is_distinct else []
        made = in_threads(self._hollow_out, keys, self._label, TRANSFERS)
        self._hollow = {self._root / key: key for key, own in zip(keys, made, strict=True) if own}
        rest = {k: own for k, own in listed.objects.items() if self._root / k not in self._hollow}
        self._fetch_all(bucket, replace(listed, objects=rest))
        self.files: SourceFiles = self._located(listed.beside)
        for found in self.files.recordings:
            if format_of(found.path) != "lerobot":
                self.fill(found.path.rglob("*"))

    def _is_of_images(self, key: str) -> bool:
        match, objects = _OF_IMAGES.fullmatch(key), self._listed.objects
        is_of_lerobot = match is not None and f"{match[1] or ''}meta/info.json" in objects
        return is_of_lerobot and objects[key].size > _FEWEST_BYTES and not self._source.reader

    def _hollow_out(self, key: str) -> bool:
        file, stored = self._root / key, self._listed.objects[key]
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("wb") as copy:
            copy.truncate(stored.size)
            tapped = _Tapped(partial(self._client().chunks, key, stored), copy)
            is_enough = _read_outline(key, io.BufferedReader(tapped, _FEWEST_BYTES), stored.size)
        os.utime(file, (0, 0))  # So that every process can tell it from the whole file.
        return is_enough

    def fill(self, files: Iterable[Path]) -> None:
        """Replace those that are hollow, each in one step."""

        def fetch(file: Path) -> None:
            key = self._hollow[file]
            with filelock.FileLock(self._parts / digest_of(key)):
                if not file.stat().st_mtime:
                    self._fetch(self._client().chunks, key, self._listed.objects[key])

        hollow = [file for file in files if file in self._hollow and not file.stat().st_mtime]
        in_threads(fetch, hollow, self._label, TRANSFERS)

    def complete(self) -> None:
        """A `LocalCopy` of the same folder then finds it whole."""
        self.fill(self._hollow)
        self._seal(self._listed)
