"""A training folder on a disk, which a later run may replace while it is read."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from robomill.core.episode import Picture
from robomill.core.errors import NotTrainingData
from robomill.core.sides import TRAIN, Side
from robomill.store.lease import Lease, Replaced
from robomill.store.records import load
from robomill.store.stamps import read_stamp
from robomill.store.workspace import Workspace
from robomill.training.card import CARD_FILE, TrainingCard, not_for_training
from robomill.training.frame_cache import CachedImages
from robomill.training.images import Size, VideoImages
from robomill.training.windows import read_array
from robomill.training.written import WrittenDataset
from robomill.video.index import Ints


class OnDisk(VideoImages):
    def __init__(self, path: Path, use_frame_cache: bool) -> None:
        self._lease, self._use_frame_cache = Lease(_output_of(path), path), use_frame_cache
        self.card = _card_of(self._lease.folder)
        self._open()

    def _open(self) -> None:
        lease, stamp = self._lease, read_stamp(self._lease.folder)
        super().__init__(WrittenDataset(lease.folder))
        self._tables: dict[str, NDArray[Any]] = {}  # Each process reads its own, on first use.
        self.key, self._cached = stamp and stamp.key, None
        frames = lease.output.frames(self.card.embodiment)
        cached = read_stamp(frames) if self._use_frame_cache else None
        if cached and cached.key == self.card.frames_key:
            self._cached = CachedImages(lease, self.data, frames)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_tables": {}}

    def move_to_version(self, replaced: Replaced) -> None:
        if not self._lease.move_to_version():
            raise NotTrainingData(
                f"{replaced} was changed or replaced after it was opened, and no version keeps "
                "it. Open the dataset again."
            ) from None
        self._open()

    def tables(self, episodes: Ints, keys: Sequence[str]) -> dict[str, NDArray[Any]]:
        """Return these columns whole, with at least the rows of these episodes filled in."""
        if not (tables := self._tables):
            self._lease.require_same()
            tables = self._tables = {key: read_array(self.data, key) for key in keys}
        return tables

    def images(
        self, episodes: Ints, frames: Ints, cameras: Sequence[str], size: Size
    ) -> dict[str, Picture]:
        if self._cached and size == self.card.image_size:
            return self._cached.read(episodes, frames, cameras)
        return super().images(episodes, frames, cameras, size)

    def _size_of(self, path: Path) -> int:
        self._lease.require_same(path)
        return path.stat().st_size

    def _read(self, path: Path, span: range) -> bytes:
        try:
            with path.open("rb", buffering=0) as file:
                return os.pread(file.fileno(), len(span), span.start)
        finally:
            self._lease.require_same(path)  # Afterwards, so that no other file can slip in.


def _card_of(folder: Path) -> TrainingCard:
    if card := load(folder / CARD_FILE, TrainingCard):
        return card
    if not folder.exists():
        raise NotTrainingData(f"Nothing is at {folder}.")
    raise not_for_training(folder, [own.name for own in folder.glob("*")])


def _output_of(folder: Path) -> Workspace:
    """Return the output folder that has it in its place. A copy stands by itself."""
    card = _card_of(folder)
    side = TRAIN if card.group is None else Side(card.group)
    output = Workspace(folder.parents[min(len(side.parts) + 1, len(folder.parents) - 1)])
    if output.training(card.embodiment, side) != folder:
        return Workspace(folder.parent)
    own, stats = read_stamp(folder), read_stamp(output.stats(card.embodiment))
    if own and stats and own.key != stats.key:
        raise NotTrainingData(f"{folder} and its stats are of different runs. Run again.")
    return output
