"""Notice that a recording's files were replaced after it was opened."""

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import xxhash

from robomill.core.episode import Picture
from robomill.core.errors import SourceChanged
from robomill.ingest.shard import Shard
from robomill.sources.files import files_of
from robomill.sources.unread import PARQUET, VIDEO, kind_by_name
from robomill.video.index import Ints

_MOST_SHARED_FILES = 2000
_MOST_IMAGES_AHEAD = 32


def _marks(files: Sequence[str]) -> Ints:
    """Of each name and state. Without the change time, which a new hard link moves too."""

    def mark(file: str) -> tuple[int, int]:
        name = xxhash.xxh3_64_intdigest(os.fsencode(file)) >> 1
        try:
            status = os.stat(file)
        except (FileNotFoundError, NotADirectoryError):
            return name, 0
        return name, hash((status.st_size, status.st_mtime_ns))

    return np.fromiter(map(mark, files), np.dtype((np.int64, 2)), len(files))


class OpenedFiles:
    """Chunks and single images may be millions, so their states are kept as sorted numbers."""

    def __init__(self, shards: Iterable[Shard]) -> None:
        """Take the shard of each episode."""
        self._names: dict[Path, str] = {}
        marks = [_marks([""])]  # A search then always finds a neighbour.
        for path, group in itertools.groupby(shards, lambda shard: shard.files.path):
            first, *others = group
            found = files_of(path, first.recipe.source.follow_links)
            marks.append(_marks(names := [os.path.normpath(file) for _, file in found]))
            if others and len(names) > _MOST_SHARED_FILES:  # Too many to look at for each episode.
                names = [name for name in names if kind_by_name(name) in (VIDEO, PARQUET)]
            self._names[path] = "\0".join(names)
        joined = np.concatenate(marks)
        self._known, self._states = joined[joined[:, 0].argsort()].T.copy()

    def of(self, recording: Path) -> Sequence[str]:
        """For a reader that does not say which files are an episode's."""
        return self._names.get(recording, "").split("\0")

    def require_same(self, files: Iterable[Path | str]) -> None:
        names, states = _marks(paths := list(map(os.path.normpath, files))).T
        at = self._known.searchsorted(names) % len(self._known)
        for changed in np.flatnonzero((self._known[at] == names) & (self._states[at] != states)):
            raise SourceChanged(
                f"{paths[changed]} was changed or removed after it was opened. "
                "Open the recording again."
            )

    def watched(self, images: Iterator[Picture], files: Sequence[Path | str]) -> Iterator[Picture]:
        """Read a few, and look before any is handed on, so that no other file can slip in."""
        count = 1
        while True:
            try:
                block = [image.copy() for image in itertools.islice(images, count)]
            finally:
                self.require_same(files)  # Also the likelier cause of any failure.
            if not block:
                return
            yield from block
            count = min(2 * count, _MOST_IMAGES_AHEAD)
