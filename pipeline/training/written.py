"""Read a dataset that robomill itself wrote and verified, without checking it again."""

import contextlib
import itertools
import json
from collections.abc import Generator, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from pipeline.export.lerobot.meta import EPISODES_FILE, INDEX_COLUMNS, SAMPLES_FILE, OutputEpisode
from pipeline.export.lerobot.plan import FILES_PER_CHUNK, Placement
from pipeline.export.lerobot.videos import video_name
from pipeline.export.lerobot.writer import EpisodeData
from pipeline.sources.columns import one_piece, text_column, to_numpy
from pipeline.sources.episode import TASK
from pipeline.sources.files import visible
from pipeline.sources.lerobot.metadata import Info
from pipeline.sources.lerobot.values import plain_column
from pipeline.stats.cameras import Histogram
from pipeline.validation.layout import Column, Layout, View
from pipeline.video.clip import Clip
from pipeline.video.index import Ints


class WrittenDataset:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.info = Info.model_validate(json.loads((folder / "meta/info.json").read_bytes()))

    @cached_property
    def layout(self) -> Layout:
        columns, cameras = {}, {}
        for key, feature in self.info.features.items():
            shape = tuple(size or 0 for size in feature.shape or ())
            if feature.dtype == "video":
                cameras[key] = View((shape[0], shape[1]), feature.depth)
            elif key not in INDEX_COLUMNS:
                columns[key] = Column(
                    feature.dtype, () if shape == (1,) else shape, tuple(feature.labels)
                )
        return Layout(self.info.fps, columns, cameras)

    @cached_property
    def tasks(self) -> list[str]:
        with pq.ParquetFile(self.folder / "meta/tasks.parquet") as file:
            return list(file.read()["task"].to_pylist())

    @cached_property
    def episodes(self) -> list[OutputEpisode]:
        with pq.ParquetFile(self.folder / EPISODES_FILE) as file:
            names = [name for name in file.schema_arrow.names if not name.startswith("stats/")]
            rows = (
                row for batch in file.iter_batches(4096, columns=names) for row in batch.to_pylist()
            )
            return [self._episode(row) for row in rows]

    @cached_property
    def lengths(self) -> Ints:
        return np.array([episode.length for episode in self.episodes])

    @cached_property
    def _bytes_per_row(self) -> int:
        """Text is of unknown length, so it is reckoned by the widest row group."""
        widest = 0.0
        if any(column.dtype == "string" for column in self.layout.columns.values()):
            for layout in map(pq.read_metadata, self.folder.glob("data/*/*.parquet")):
                groups = map(layout.row_group, range(layout.num_row_groups))
                widest = max(widest, *(group.total_byte_size / group.num_rows for group in groups))
        return max(self.layout.number_bytes, int(widest))

    def _episode(self, row: dict[str, Any]) -> OutputEpisode:
        videos = {
            camera: Placement(
                row[f"videos/{camera}/chunk_index"] * FILES_PER_CHUNK
                + row[f"videos/{camera}/file_index"],
                round(row[f"videos/{camera}/from_timestamp"] * self.info.fps),
            )
            for camera in self.layout.cameras
        }
        return OutputEpisode(
            row["length"],
            tuple(row["tasks"]),
            row["source"],
            row["source_recording"],
            row["source_episode"],
            tuple(row["source_splits"]),
            row["episode_hash"],
            videos,
            row["length"] * self._bytes_per_row,
        )

    def clip(self, episode: OutputEpisode, camera: str) -> Clip:
        placement = episode.videos[camera]
        return Clip(
            self.folder / video_name(camera, placement.file), placement.first_frame, episode.length
        )

    def blocks(self, keys: Sequence[str]) -> Iterator[tuple[range, dict[str, pa.Array]]]:
        """Yield whole episodes, a row group at a time: their numbers, and the columns asked for."""
        first = 0
        for path in visible(self.folder.glob("data/*/*.parquet")):
            with pq.ParquetFile(path) as file:
                for group in range(file.num_row_groups):
                    table = file.read_row_group(group, [*keys, "episode_index"])
                    stop = int(to_numpy(table["episode_index"])[-1]) + 1
                    columns = {key: plain_column(key, one_piece(table[key])) for key in keys}
                    yield range(first, stop), columns
                    first = stop

    def arrays(self, keys: Sequence[str]) -> Iterator[tuple[Ints, dict[str, NDArray[Any]]]]:
        """Like `blocks`, as episode lengths and (rows, values) arrays."""
        for numbers, columns in self.blocks(keys):
            arrays = {key: to_numpy(column) for key, column in columns.items()}
            shaped = {key: a[:, None] if a.ndim == 1 else a for key, a in arrays.items()}
            yield self.lengths[numbers.start : numbers.stop], shaped

    def data_of(self, chosen: Sequence[int]) -> Iterator[EpisodeData]:
        wanted = set(chosen)
        with contextlib.closing(self._samples()) as samples:
            for numbers, columns in self.blocks([*self.layout.columns, "task_index"]):
                tasks = to_numpy(columns.pop("task_index"))
                rows, start = pa.RecordBatch.from_arrays(list(columns.values()), list(columns)), 0
                for number, histograms in zip(numbers, samples, strict=False):
                    episode = self.episodes[number]
                    if number in wanted:
                        own = rows.slice(start, episode.length)
                        if len(episode.tasks) > 1:
                            texts = [self.tasks[n] for n in tasks[start : start + episode.length]]
                            own = own.append_column(TASK, text_column(texts))
                        yield own, histograms
                    start += episode.length

    def _samples(self) -> Generator[dict[str, Histogram], None, None]:
        if not self.layout.cameras:
            yield from itertools.repeat({})
        with pq.ParquetFile(self.folder / SAMPLES_FILE) as file:
            for batch in file.iter_batches(256):
                packed = {camera: to_numpy(batch[camera]) for camera in self.layout.cameras}
                for at in range(len(batch)):
                    yield {name: Histogram.unpacked(rows[at]) for name, rows in packed.items()}
