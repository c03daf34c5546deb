"""Windows over episodes as the items of a map-style dataset, wherever their values come from."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from robomill.core.episode import ACTION, STATE, TASK
from robomill.core.errors import SettingsError
from robomill.core.findings import listed
from robomill.stats.windows import window_counts
from robomill.training.normalizer import Normalizer
from robomill.training.told import Telling
from robomill.video.index import Ints

Batch = dict[str, Any]  # By key, a sequence with the value of each item.


class Steps(NamedTuple):
    """A row for each window. Steps beyond an episode repeat its first or last frame."""

    episodes: Ints
    frames: Ints
    is_pad: NDArray[np.bool_]


def chosen_columns(known: Sequence[str], columns: Sequence[str], telling: Telling) -> list[str]:
    """Those that items hold: the state, the action, the labels and the `columns` asked for."""
    wanted = [*([columns] if isinstance(columns, str) else columns), *telling.labels]
    if unknown := [key for key in wanted if key not in (*known, *telling.texts)]:
        raise SettingsError(f"columns: the data has no {listed(unknown)}, but {listed(known, 40)}.")
    return [key for key in known if key in (STATE, ACTION, *wanted) and key != TASK]


class Items(ABC):
    """A map-style dataset that reads a batch in one go."""

    def __getitem__(self, index: int) -> dict[str, Any]:
        return self._items([index])[0]

    def __getitems__(self, indices: Iterable[int]) -> list[dict[str, Any]]:
        """Return `[self[index] for index in indices]`, with the images decoded side by side."""
        if type(self).__getitem__ is not Items.__getitem__:
            return [self[index] for index in indices]  # A DataLoader must not bypass a subclass.
        return self._items(list(indices))

    @abstractmethod
    def _items(self, indices: Sequence[int]) -> list[dict[str, Any]]: ...


class WindowItems(Items):
    normalizers: Mapping[str, Normalizer]

    def __init__(
        self, lengths: Ints, horizon: int, n_obs_steps: int, pads: tuple[int, int]
    ) -> None:
        self.horizon, self.n_obs_steps = horizon, n_obs_steps
        self._lengths, self._pad_before = lengths, pads[0]
        self._edges = np.r_[0, window_counts(lengths, horizon, *pads).cumsum()]

    def __len__(self) -> int:
        return int(self._edges[-1])

    def _items(self, indices: Sequence[int]) -> list[dict[str, Any]]:
        batch = self._batch(self._steps(indices)) if indices else {}
        return [{key: values[at] for key, values in batch.items()} for at in range(len(indices))]

    def _steps(self, indices: Sequence[int]) -> Steps:
        try:
            windows = np.array(list(map(range(len(self)).__getitem__, indices)))
        except IndexError:
            beyond = max(indices) if max(indices) >= len(self) else min(indices)
            raise IndexError(f"There is no window {beyond} among {len(self)}.") from None
        episodes = np.searchsorted(self._edges, windows, "right") - 1
        firsts = windows - self._edges[episodes] - self._pad_before
        steps = firsts[:, None] + np.arange(self.horizon)
        frames = steps.clip(0, self._lengths[episodes, None] - 1)
        return Steps(episodes, frames, frames != steps)

    @abstractmethod
    def _batch(self, steps: Steps) -> Batch: ...

    def _with_pads(
        self, steps: Steps, columns: Mapping[str, NDArray[Any]], images: Mapping[str, Any]
    ) -> Batch:
        batch: Batch = {}
        for key, values in columns.items():
            if key in self.normalizers:
                batch[key] = self.normalizers[key].normalize(values)
            else:
                batch[key] = values[..., 0].tolist() if values.dtype == object else values
            batch[f"{key}_is_pad"] = steps.is_pad.copy()
        for camera, own in images.items():
            batch[camera] = own
            batch[f"{camera}_is_pad"] = steps.is_pad[:, : self.n_obs_steps].copy()
        return batch
