"""Read normalised training windows."""

import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
from numpy.typing import ArrayLike, NDArray

from pipeline.errors import GateClosed
from pipeline.sources.columns import to_numpy
from pipeline.sources.episode import ACTION, STATE
from pipeline.sources.files import visible
from pipeline.store.folder import read_stamp
from pipeline.store.records import load
from pipeline.store.workspace import Workspace
from pipeline.training.card import CARD_FILE, TrainingCard
from pipeline.training.normalizer import Normalizer
from pipeline.training.pictures import REPLACED, CachedPictures, VideoPictures, version_of
from pipeline.training.relative import reference, relative_mask, relative_windows
from pipeline.training.windows import WINDOWS_FILE, slot_rows
from pipeline.training.written import WrittenDataset
from pipeline.video.index import Ints


class WindowDataset:
    """The windows of one folder under `training/`. docs/training.md describes the items."""

    def __init__(self, path: str | os.PathLike[str], use_frame_cache: bool = True) -> None:
        self.path = Path(path).absolute()
        card = load(self.path / CARD_FILE, TrainingCard)
        stats = load(self.path / "meta/stats.json", dict) or {}
        if card is None or ACTION not in stats:
            missing = "stats for its actions in meta/stats.json" if card else f"{CARD_FILE}"
            raise GateClosed(
                f"{self.path} has no {missing}, so it cannot be normalised with the training "
                "stats. Open a folder under training/ that `robomill run` wrote."
            )
        self._card = card
        self._version = version_of(self.path / CARD_FILE)
        self._data = WrittenDataset(self.path)
        layout = self._data.layout
        self.horizon, self.n_obs_steps = card.horizon, card.n_obs_steps
        self.n_action_steps = card.n_action_steps
        self.cameras = list(layout.cameras)
        self._mask = None
        if card.relative_actions:
            stats = stats | {ACTION: card.relative_actions.stats}
            self._mask = relative_mask(layout, card.relative_actions.absolute_dimensions)
        keys = [key for key in (STATE, ACTION) if key in layout.columns]
        if STATE in keys and STATE not in stats:
            raise GateClosed(f"{self.path} has no stats for {STATE}. Run `robomill run` again.")
        self.normalizers = {key: Normalizer(stats[key], card.mode) for key in keys}
        self._ends = np.cumsum(self._data.lengths)
        self._tasks = self._data.tasks
        self._length: int = pq.read_metadata(self.path / WINDOWS_FILE).num_rows
        self._pictures = self._picture_source(use_frame_cache)

    def _picture_source(self, use_frame_cache: bool) -> VideoPictures | CachedPictures:
        card = self._card
        depth = 2 if card.group is None else 3
        output = Workspace(self.path.parents[min(depth, len(self.path.parents) - 1)])
        if output.training(card.embodiment, card.group) == self.path:
            stamps = [read_stamp(folder) for folder in (self.path, output.stats(card.embodiment))]
            if stamps[0] and stamps[1] and stamps[0].key != stamps[1].key:
                raise GateClosed(f"{self.path} and its stats are of different runs. Run again.")
            cached = read_stamp(output.frames(card.embodiment))
            if use_frame_cache and cached and cached.key == card.frames_key:
                return CachedPictures(output.frames(card.embodiment))
        return VideoPictures(self._data, card.image_size)

    def __len__(self) -> int:
        return self._length

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_tables"}

    @cached_property
    def _tables(self) -> tuple[Ints, dict[str, NDArray[Any]]]:
        windows = np.empty((len(self), 4), np.int32 if self._ends[-1] < 2**31 else np.int64)
        at = 0
        with pq.ParquetFile(self.path / WINDOWS_FILE) as file:
            for batch in file.iter_batches():
                windows[at : at + len(batch)] = np.column_stack(
                    [to_numpy(c) for c in batch.columns]
                )
                at += len(batch)
        rows: dict[str, NDArray[Any]] = {}
        at = 0
        for lengths, columns in self._data.arrays([*self.normalizers, "task_index"]):
            for key, values in columns.items():
                if key not in rows:
                    rows[key] = np.empty((self._ends[-1], *values.shape[1:]), values.dtype)
                rows[key][at : at + len(values)] = values
            at += lengths.sum()
        return windows, rows

    def __getitem__(self, index: int) -> dict[str, Any]:
        if "_tables" not in vars(self) and version_of(self.path / CARD_FILE) != self._version:
            raise GateClosed(f"{self.path} {REPLACED}")
        windows, columns = self._tables
        window = windows[index]
        rows = slot_rows(window, self.horizon)
        slots = np.arange(self.horizon)
        is_pad = (slots < window[2]) | (slots >= window[3])
        number = int(np.searchsorted(self._ends, rows[0], side="right"))
        episode = self._data.episodes[number]
        now = rows[self.n_obs_steps - 1]
        item: dict[str, Any] = {
            "task": self._tasks[int(columns["task_index"][now, 0])],
            "episode_hash": episode.episode_hash,
        }
        values = {key: columns[key][rows] for key in self.normalizers}
        if self._mask is not None:
            item["action_origin"] = reference(columns[STATE][now], self._mask)
            values[ACTION] = values[ACTION] - item["action_origin"]
        for key, normalizer in self.normalizers.items():
            item[key], item[f"{key}_is_pad"] = normalizer.normalize(values[key]), is_pad.copy()
        frames = rows[: self.n_obs_steps] - (self._ends[number] - episode.length)
        views = self._data.layout.cameras.items()
        for (camera, view), pictures in zip(
            views, self._pictures.read(episode, frames), strict=True
        ):
            item[camera] = view.depth.from_codes(pictures)[..., None] if view.depth else pictures
            item[f"{camera}_is_pad"] = is_pad[: self.n_obs_steps].copy()
        return item

    def unnormalize(self, key: str, values: ArrayLike) -> NDArray[np.float64]:
        """Return `action` or `observation.state` in the robot's units."""
        return self.normalizers[key].unnormalize(values)

    def _normalized_actions(self) -> Iterator[NDArray[np.float32]]:
        """Yield every action that the items hold, normalised as they are, in large blocks."""
        card = self._card
        blocks: Iterator[NDArray[Any]]
        if self._mask is None:
            blocks = (columns[ACTION] for _, columns in self._data.arrays([ACTION]))
        else:
            pads = (card.pad_before, card.pad_after)
            blocks = relative_windows(self._data, self._mask, card.horizon, card.n_obs_steps, pads)
        return map(self.normalizers[ACTION].normalize, blocks)


def normalized_action_bounds(folder: Path) -> tuple[float, float]:
    blocks = WindowDataset(folder)._normalized_actions()
    bounds = np.array([(block.min(), block.max()) for block in blocks])
    return float(bounds.min()), float(bounds.max())


def validation_datasets(output: str | os.PathLike[str]) -> dict[str, dict[str, WindowDataset]]:
    """Return `{group: {embodiment: dataset}}` for an output folder, or its `training` folder."""
    training = Path(output, "training") if Path(output, "training").is_dir() else Path(output)
    if not (training / "train").is_dir() and not (training / "valid").is_dir():
        raise GateClosed(f"{output} holds no training data. Run `robomill run` first.")
    return {
        group.name: {folder.name: WindowDataset(folder) for folder in visible(group.glob("*/"))}
        for group in visible(training.glob("valid/*/"))
    }
