"""A copy of a source in a bucket, which gets an episode's bulk only when it is needed.

Until then such a file is hollow: it has only the bytes that are read to list the episodes.
"""

import io
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import filelock

from robomill.core.digest import digest_of
from robomill.core.errors import StoreError
from robomill.core.parallel import in_threads
from robomill.core.pool import PerProcess
from robomill.core.settings import Source
from robomill.sources import bulk
from robomill.sources.locate import SourceFiles
from robomill.store.buckets.bucket import TRANSFERS, Bucket
from robomill.store.buckets.fetch import LocalCopy
from robomill.store.buckets.listing import list_source
from robomill.store.buckets.ranges import RangeClient
from robomill.store.workspace import Workspace

_FEWEST_BYTES = 2**16  # In one request. Fewer take no less time.
_FREE_REQUESTS = 16


class _Tapped(io.RawIOBase):
    """An object as a file. What is read of it is first written to the same place in `copy`."""

    def __init__(self, fetch: Callable[[int, int], Iterator[bytes]], copy: BinaryIO) -> None:
        self._fetch, self._copy, self._blocks = fetch, copy, set[int]()
        self._size = os.fstat(copy.fileno()).st_size
        self._requests_left = _FREE_REQUESTS + self._size // (16 * _FEWEST_BYTES)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._copy.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        at = self._copy.tell()
        stop = min(at + len(buffer), self._size)
        blocks = range(at - at % _FEWEST_BYTES, stop, _FEWEST_BYTES)
        if lacking := [block for block in blocks if block not in self._blocks]:
            if not self._requests_left:
                raise EOFError("The whole object comes sooner.")
            self._requests_left -= 1
            self._copy.seek(lacking[0])
            self._copy.writelines(self._fetch(lacking[0], lacking[-1] + _FEWEST_BYTES))
            self._blocks.update(lacking)
            self._copy.seek(at)
        data = self._copy.read(len(buffer))
        memoryview(buffer).cast("B")[: len(data)] = data
        return len(data)


class LazyCopy(LocalCopy):
    """For a folder that starts empty. It holds what the bucket listed first, or raises."""

    def __init__(self, workspace: Workspace, name: str, source: Source) -> None:
        super().__init__(workspace, name, source)
        self._client = PerProcess(partial(RangeClient, self._address))  # Workers fetch too.
        self._listed = listed = list_source(name, self._address, bucket := Bucket(self._address))
        # Some disks take two such keys for one file, which shows only if both are fetched whole.
        is_distinct = len(set(map(str.casefold, listed.objects))) == len(listed.objects)
        keys = list(listed.objects) if is_distinct and not source.reader else []
        made = in_threads(self._hollow_out, keys, self._label, TRANSFERS)
        self._hollow = {self._root / key: key for key, own in zip(keys, made, strict=True) if own}
        rest = {k: own for k, own in listed.objects.items() if self._root / k not in self._hollow}
        self._fetch_all(bucket, replace(listed, objects=rest))
        self.files: SourceFiles = self._located(listed.beside)

    def _hollow_out(self, key: str) -> bool:
        """Return False if it is needed whole."""
        file, objects = self._root / key, self._listed.objects
        outline, stored = bulk.outline_of(key, objects), objects[key]
        is_worth_it = outline is bulk.nothing or stored.size > _FEWEST_BYTES
        if not (outline and is_worth_it and len(objects) > 1):
            return False
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("w+b") as copy:
            copy.truncate(0 if bulk.is_chunk(key, objects) else stored.size)  # Zeros are values.
            tapped = _Tapped(lambda *span: self._client().chunks(key, stored, *span), copy)
            try:
                is_enough = outline(io.BufferedReader(tapped, 1), stored.size)
            except StoreError:
                raise
            except Exception:  # Its reader says what is wrong with the whole file.
                is_enough = False
        os.utime(file, (0, 0))  # So that every process can tell it from the whole file.
        return is_enough

    def fill(self, files: Iterable[Path]) -> None:
        """Replace those that are hollow, each in one step."""

        def fetch(file: Path) -> None:
            key = self._hollow[file]
            with filelock.FileLock(self._parts / digest_of(key)):
                if not file.stat().st_mtime:
                    self._fetch(self._client().chunks, key, self._listed.objects[key])

        files = {Path(os.path.normpath(file)) for file in files}
        hollow = [file for file in files if file in self._hollow and not file.stat().st_mtime]
        in_threads(fetch, hollow, self._label, TRANSFERS)

    def complete(self) -> None:
        """A `LocalCopy` of the same folder then finds it whole."""
        self.fill(self._hollow)
        self._seal(self._listed)
