"""Read normalised training windows."""

import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from robomill.core.address import address_in
from robomill.core.episode import ACTION, STATE
from robomill.core.errors import NotTrainingData
from robomill.core.findings import listed
from robomill.stats.trainers import dimension_mask
from robomill.stats.windows import reference, relative_windows
from robomill.store.buckets.remote_folder import RemoteFolder
from robomill.store.lease import Replaced
from robomill.store.records import parse
from robomill.training.images import Size
from robomill.training.in_bucket import InBucket
from robomill.training.items import Batch, Steps, WindowItems, chosen_columns
from robomill.training.normalizer import Normalizer
from robomill.training.on_disk import OnDisk
from robomill.training.sampler import Lookahead
from robomill.training.told import TOLD_FILE, Telling
from robomill.writers.lerobot.files import action_bounds


class WindowDataset(WindowItems):
    """The windows of one folder under `training/`. docs/training.md describes the items."""

    _beside: RemoteFolder | None = None

    def __init__(
        self,
        path: str | os.PathLike[str],
        use_frame_cache: bool = True,
        columns: Sequence[str] = (),
    ) -> None:
        """`columns` names further columns for the items to hold, as they are stored."""
        address = address_in(path)
        self.path = str(address) if address else Path(path).absolute()
        self._folder: InBucket | OnDisk = (
            InBucket(RemoteFolder(address, self._beside))
            if address
            else OnDisk(Path(self.path), use_frame_cache)
        )
        card, data = self._folder.card, self._folder.data
        pads = card.pad_before, card.pad_after
        super().__init__(data.lengths, card.horizon, card.n_obs_steps, pads)
        self.n_action_steps, self.cameras = card.n_action_steps, list(data.layout.cameras)
        self._image_size: Size = card.image_size
        self._lookahead = Lookahead()
        stats = json.loads(data.read("meta/stats.json") or "{}")
        keys = [key for key in (STATE, ACTION) if key in data.layout.columns]
        if missing := [key for key in keys if key not in stats]:
            raise NotTrainingData(
                f"{self.path} has no stats for {listed(missing)} in meta/stats.json, so it cannot "
                "be normalised with the training stats. Run `robomill run` again."
            )
        self._mask = None
        if card.relative_actions:
            stats = stats | {ACTION: card.relative_actions.stats}
            absolute = card.relative_actions.absolute_dimensions
            self._mask = ~dimension_mask(data.layout.columns[ACTION], absolute, "The training card")
        self.normalizers = {key: Normalizer(stats[key], card.mode) for key in keys}
        self._telling = parse(data.read(TOLD_FILE), Telling) or Telling()
        known = [key for key in data.info.features if key not in self.cameras]
        self._keys = chosen_columns(known, columns, self._telling)
        self._read_keys = list(dict.fromkeys([*self._keys, "task_index"]))
        self._starts, self._tasks = data.starts, data.tasks

    def prefetch(self, indices: Sequence[int]) -> None:
        """Start to fetch a batch that will be asked for soon, if it lies in a bucket."""
        if isinstance(self._folder, InBucket) and len(indices):
            episodes, frames, _ = self._steps(indices)
            observed = frames[:, : self.n_obs_steps]
            self._folder.prefetch(episodes, observed, self._read_keys, self.cameras)

    def _items(self, indices: Sequence[int]) -> list[dict[str, Any]]:
        if isinstance(self._folder, InBucket):
            for batch in (indices, *self._lookahead.after(indices, len(self))):
                self.prefetch(batch)
            return super()._items(indices)
        try:
            return super()._items(indices)
        except Replaced as file:
            self._folder.move_to_version(file)
            return self._items(indices)

    def _batch(self, steps: Steps) -> Batch:
        folder, (episodes, frames, _), now = self._folder, steps, self.n_obs_steps - 1
        observed, rows = frames[:, : now + 1], self._starts[episodes, None] + frames
        tables = folder.tables(episodes, self._read_keys)
        batch: Batch = {
            "task": [self._tasks[number] for number in tables["task_index"][rows[:, now], 0]],
            "episode_hash": [folder.data.hashes[number] for number in episodes],
        }
        if self._telling.texts:
            told = [self._telling.episodes[number] for number in episodes]
            batch |= self._telling.batch(told, frames[:, now].tolist(), batch["task"])
        columns = {key: tables[key][rows] for key in self._keys}
        if self._mask is not None:
            batch["action_origin"] = reference(columns[STATE][:, now], self._mask)
            columns[ACTION] = columns[ACTION] - batch["action_origin"][:, None]
        images: Batch = folder.images(episodes, observed, self.cameras, self._image_size)
        for camera, codes in images.items():
            if depth := folder.data.layout.cameras[camera].depth:
                images[camera] = list(map(depth.from_codes, codes[..., None]))
        return batch | self._with_pads(steps, columns, images)

    def unnormalize(self, key: str, values: ArrayLike) -> NDArray[np.float64]:
        """Return `action` or `observation.state` in the robot's units."""
        return self.normalizers[key].unnormalize(values)


def normalized_action_bounds(folder: Path) -> tuple[float, float]:
    """Of the actions in the items of a training folder."""
    dataset = WindowDataset(folder)
    card, data = dataset._folder.card, dataset._folder.data
    # These were verified against the rows, and normalising keeps the order of values.
    blocks: Iterable[NDArray[Any]] = [action_bounds(data.listing)]
    if dataset._mask is not None:
        rows, pads = data.arrays([ACTION, STATE]), (card.pad_before, card.pad_after)
        blocks = relative_windows(rows, dataset._mask, card.horizon, card.n_obs_steps, pads)
    normalized = map(dataset.normalizers[ACTION].normalize, blocks)
    bounds = np.array([(block.min(), block.max()) for block in normalized])
    return float(bounds.min()), float(bounds.max())
