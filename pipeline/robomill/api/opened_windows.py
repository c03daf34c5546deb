"""Windows straight from recordings, with their values as recorded."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import ValidationError

from robomill.api.opened_files import OpenedFiles
from robomill.core.cache import SharedCache
from robomill.core.depth import DepthCoding
from robomill.core.episode import TASK, Picture
from robomill.core.errors import GateClosed, SettingsError
from robomill.core.findings import Unreadable
from robomill.core.layout import Layout
from robomill.core.pool import PerProcess, Pool
from robomill.core.settings.load import explain
from robomill.core.settings.training import Windows
from robomill.ingest.reading import CheckedEpisode
from robomill.ingest.records import EpisodeRecord
from robomill.training.items import Batch, Steps, WindowItems, chosen_columns
from robomill.training.told import Telling, Told
from robomill.training.written import as_array
from robomill.video.clip import Clip, Packets

_ROWS_BYTES = 2**28
_MOST_CURSORS = 8


class _Rows(NamedTuple):
    columns: dict[str, NDArray[Any]]
    videos: dict[str, Packets]  # Of the cameras, only these can be entered at any frame.
    depths: dict[str, DepthCoding]
    told: Told


class _Cursor:
    """Goes through a camera's images, and keeps the last few for the next window."""

    def __init__(self, start: Callable[[], Iterator[Picture]], kept: int) -> None:
        self._start, self._images, self._stop = start, start(), 0
        self._last: deque[Picture] = deque(maxlen=kept)

    def close(self) -> None:
        self._images, self._stop = self._start(), 0
        self._last.clear()

    def read(self, frames: range) -> list[Picture]:
        if frames.start < self._stop - len(self._last):
            self.close()
        try:
            while self._stop < frames.stop:
                self._last.append(next(self._images).copy())
                self._stop += 1
        except BaseException:
            self.close()
            raise
        return [self._last[frame - self._stop] for frame in frames]


class OpenedWindows(WindowItems):
    """Its items are a WindowDataset's, but not normalised."""

    def __init__(
        self,
        records: Sequence[EpisodeRecord],
        episodes: Sequence[Callable[[], CheckedEpisode]],
        images: Sequence[Callable[[str], Iterator[Picture]]],
        files: OpenedFiles,
        layout: Layout,
        options: Mapping[str, Any],
    ) -> None:
        try:
            windows = Windows.model_validate({k: v for k, v in options.items() if k != "columns"})
        except ValidationError as error:
            raise SettingsError(explain(error, "Wrong windows")) from None
        lengths = np.array([record.length for record in records], np.int64)
        super().__init__(lengths, windows.horizon, windows.n_obs_steps, windows.pads)
        self.normalizers, self._hashes = {}, [record.hash for record in records]
        self._episodes, self._images, self._telling = episodes, images, Telling.of(layout)
        self._files, self._views = files, layout.cameras
        self._rows = PerProcess(partial(SharedCache, _ROWS_BYTES))
        self._cursors = PerProcess(partial(Pool[_Cursor], _MOST_CURSORS))
        first = episodes[0]().episode if episodes else None
        known = first.rows.column_names if first else []
        self._keys = chosen_columns(known, options.get("columns", ()), self._telling)
        self.cameras = list(first.cameras if first else ())

    def unnormalize(self, key: str, values: ArrayLike) -> NDArray[np.float64]:
        """They are in the robot's units already."""
        return np.asarray(values, np.float64)

    def _load(self, number: int) -> _Rows:
        episode = self._episodes[number]().episode
        columns = {key: as_array(episode.rows, key) for key in (*self._keys, TASK)}
        videos = {  # Made anew, since the checked ones keep their whole episode in memory.
            name: Packets(own.clip, own.size, own.depth)
            for name, own in episode.cameras.items()
            if isinstance(own, Packets)
        }
        depths = {name: own.depth for name, own in episode.cameras.items() if own.depth}
        return _Rows(columns, videos, depths, Told.of(episode.annotations, dict(episode.metadata)))

    def _batch(self, steps: Steps) -> Batch:
        values: dict[str, list[Any]] = {key: [] for key in (*self._keys, TASK, *self.cameras)}
        told = []
        for number, frames in zip(steps.episodes.tolist(), steps.frames, strict=True):
            rows = self._rows().get(number, partial(self._load, number), _bytes_of)
            told.append(rows.told)
            for key, column in rows.columns.items():
                values[key].append(column[frames])
            observed = frames[: self.n_obs_steps]
            span = range(observed[0], observed[-1] + 1)
            for camera in self.cameras:
                video = rows.videos.get(camera)
                images = self._decoded(video, span) if video else self._read(number, camera, span)
                own = np.stack(images)[observed - span.start]
                if unit := self._views[camera].depth:
                    own = rows.depths[camera].converted(own, unit)[..., None].astype(np.float32)
                values[camera].append(own)
        batch = {
            "task": [tasks[self.n_obs_steps - 1, 0] for tasks in values[TASK]],
            "episode_hash": [self._hashes[number] for number in steps.episodes],
        }
        now = steps.frames[:, self.n_obs_steps - 1].tolist()
        batch |= self._telling.batch(told, now, batch["task"])
        columns = {key: np.stack(values[key]) for key in self._keys}
        return batch | self._with_pads(steps, columns, {key: values[key] for key in self.cameras})

    def _read(self, number: int, camera: str, span: range) -> list[Picture]:
        def start() -> closing[_Cursor]:
            return closing(_Cursor(partial(self._images[number], camera), self.n_obs_steps))

        with self._cursors().lent((number, camera), start) as cursor:
            return cursor.read(span)

    def _decoded(self, video: Packets, span: range) -> list[Picture]:
        clip = Clip(video.clip.path, video.clip.first_frame + span.start, len(span))
        try:
            return list(Packets(clip, video.size, video.depth).read())
        except Unreadable as error:
            raise GateClosed(f"{error} `deep=True` finds all such episodes first.") from None
        finally:
            self._files.require_same([clip.path])


def _bytes_of(rows: _Rows) -> int:
    return sum(column.nbytes for column in rows.columns.values())
