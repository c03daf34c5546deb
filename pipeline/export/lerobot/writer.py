"""Write the rows and metadata of a LeRobot v3.0 dataset whose videos are in place."""

import contextlib
import itertools
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from pipeline.export.lerobot import meta
from pipeline.export.lerobot.meta import INDEX_COLUMNS, Contents, OutputEpisode
from pipeline.export.lerobot.plan import FILES_PER_CHUNK, plan_runs
from pipeline.parallel import in_threads, progress
from pipeline.sources.columns import is_numeric, shape_and_type, table_of, to_column, to_numpy
from pipeline.sources.episode import TASK
from pipeline.sources.lerobot.metadata import DATA_PATH
from pipeline.stats.cameras import Histogram
from pipeline.stats.exact import STAT_NAMES, ExactStats, Stats, per_episode

# One episode's columns, with its tasks as text if it has several, and a sample of each camera.
EpisodeData = tuple[pa.RecordBatch, Mapping[str, Histogram]]

_BLOCK_BYTES = 10_000_000
_STATS_BUDGET_BYTES = 192_000_000
_INDEX_BYTES_PER_ROW = 40
_PARQUET_BYTES_PER_COLUMN = 600


def write_dataset(
    folder: Path,
    contents: Contents,
    data: Iterator[EpisodeData],
    stats: dict[str, Stats] | None = None,
) -> dict[str, Stats]:
    """Return the stats written: those given, or else those of the rows."""
    (folder / meta.EPISODES_FILE).parent.mkdir(parents=True, exist_ok=True)
    episodes = contents.episodes
    sizes = [episode.row_bytes + episode.length * _INDEX_BYTES_PER_ROW for episode in episodes]
    overhead = _PARQUET_BYTES_PER_COLUMN * (len(contents.layout.columns) + len(INDEX_COLUMNS))
    files = plan_runs(sizes, contents.limits.data_file_mb * 0.98e6 - overhead)
    with contextlib.ExitStack() as stack:
        bar = stack.enter_context(progress("Writing rows", len(episodes)))
        blocks = _Blocks(folder, contents, stack, wants_stats=stats is None)
        for number, file in enumerate(files):
            chunk, in_chunk = divmod(number, FILES_PER_CHUNK)
            name = DATA_PATH.format(chunk_index=chunk, file_index=in_chunk)
            with contextlib.closing(_BackgroundWriter(folder / name)) as writer:
                for run in plan_runs(sizes[file.start : file.stop], _BLOCK_BYTES):
                    writer.write(blocks.add(list(itertools.islice(data, len(run))), number))
                    bar.update(len(run))
        stats = stats or blocks.stats()
    meta.write_tasks(folder, dict(enumerate(contents.tasks)))
    meta.write_info(folder, contents)
    (folder / "meta/stats.json").write_text(json.dumps(stats, indent=1))
    return stats


class _BackgroundWriter:
    """Encodes one row group while the next is prepared."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._path = path
        self._thread = ThreadPoolExecutor(1)
        self._writer: pq.ParquetWriter | None = None
        self._pending: Future[None] | None = None

    def write(self, table: pa.Table) -> None:
        if self._pending:
            self._pending.result()
        if self._writer is None:
            # Dictionaries and page statistics cost time, and gain nothing on vectors.
            plain = [field.name for field in table.schema if not pa.types.is_nested(field.type)]
            self._writer = pq.ParquetWriter(
                self._path,
                table.schema,
                use_dictionary=[name for name in plain if name != "index"],
                write_statistics=plain,
            )
        self._pending = self._thread.submit(self._writer.write_table, table, len(table))

    def close(self) -> None:
        self._thread.shutdown()
        if self._writer and self._pending:
            self._writer.close()
            self._pending.result()


class _Blocks:
    """Numbers blocks of whole episodes, and keeps the episode table and the stats in step."""

    def __init__(
        self, folder: Path, contents: Contents, stack: contextlib.ExitStack, wants_stats: bool
    ) -> None:
        self._contents = contents
        self._task_numbers = {task: number for number, task in enumerate(contents.tasks)}
        self._episode = self._row = 0
        self._episodes = stack.enter_context(
            contextlib.closing(_BackgroundWriter(folder / meta.EPISODES_FILE))
        )
        self._samples = stack.enter_context(
            contextlib.closing(_BackgroundWriter(folder / meta.SAMPLES_FILE))
        )
        columns = contents.layout.columns | INDEX_COLUMNS
        widths = {
            key: math.prod(column.shape) * (1 if column.dtype == "float32" else 2)
            for key, column in columns.items()
            if column.dtype != "string"
        }
        share = _STATS_BUDGET_BYTES // sum(widths.values())
        self._columns = {
            key: ExactStats(folder, share * w) for key, w in widths.items() if wants_stats
        }
        self._cameras: dict[str, Histogram] = {}

    def add(self, block: Sequence[EpisodeData], data_file: int) -> pa.Table:
        layout = self._contents.layout
        episodes = self._contents.episodes[self._episode : self._episode + len(block)]
        lengths = np.array([episode.length for episode in episodes])
        columns = {
            key: pa.concat_arrays([_cast(rows[key], kind) for rows, _ in block])
            for key, kind in ((key, column.arrow_type) for key, column in layout.columns.items())
        }
        columns |= self._numbering(block, episodes, lengths)
        table = meta.episode_columns(episodes, self._episode, self._row, data_file, layout.fps)
        numeric = [key for key, column in columns.items() if is_numeric(column.type)]
        for stats in in_threads(
            lambda key: self._column_stats(key, to_numpy(columns[key]), lengths), numeric, "Stats"
        ):
            table |= stats
        for camera in layout.cameras:
            table |= self._camera_stats(camera, [samples[camera] for _, samples in block])
        self._episodes.write(table_of(table))
        if layout.cameras:
            self._samples.write(
                table_of({c: _packed([s[c] for _, s in block]) for c in layout.cameras})
            )
        self._episode += len(block)
        self._row += int(lengths.sum())
        return table_of({key: _as_stored(column) for key, column in columns.items()})

    def _numbering(
        self,
        block: Sequence[EpisodeData],
        episodes: Sequence[OutputEpisode],
        lengths: NDArray[np.int64],
    ) -> dict[str, pa.Array]:
        rows = np.arange(lengths.sum())
        starts = np.cumsum(lengths) - lengths
        frames = rows - np.repeat(starts, lengths)
        tasks = np.repeat([self._task_numbers[episode.tasks[0]] for episode in episodes], lengths)
        for episode, (batch, _), start in zip(episodes, block, starts, strict=True):
            if len(episode.tasks) > 1:
                numbers = [self._task_numbers[task] for task in batch[TASK].to_pylist()]
                tasks[start : start + episode.length] = numbers
        numbering = {
            "timestamp": (frames / self._contents.layout.fps).astype(np.float32),
            "frame_index": frames,
            "episode_index": self._episode + np.repeat(np.arange(len(lengths)), lengths),
            "index": self._row + rows,
            "task_index": tasks,
        }
        return {key: to_column(values) for key, values in numbering.items()}

    def _column_stats(
        self, key: str, values: NDArray[Any], lengths: NDArray[np.int64]
    ) -> dict[str, pa.Array]:
        # As in LeRobot, a feature with several axes is reduced to its last.
        flat = values.reshape(-1, values.shape[-1] if values.ndim > 1 else 1)
        describe = self._columns[key].add_episodes if key in self._columns else per_episode
        stats: dict[str, NDArray[Any]] = describe(flat, lengths * (len(flat) // len(values)))
        stats["count"] = lengths[:, None]
        return {f"stats/{key}/{name}": _lists(stats[name]) for name in STAT_NAMES}

    def _camera_stats(self, camera: str, samples: Sequence[Histogram]) -> dict[str, pa.Array]:
        for sample in samples:
            self._cameras[camera] = sample.plus(self._cameras.get(camera))
        each = [sample.stats(self._contents.layout.cameras[camera].depth) for sample in samples]
        return {f"stats/{camera}/{n}": _lists(np.array([s[n] for s in each])) for n in STAT_NAMES}

    def stats(self) -> dict[str, Stats]:
        results = in_threads(ExactStats.result, list(self._columns.values()), "Quantiles")
        stats = {k: r | {"count": [self._row]} for k, r in zip(self._columns, results, strict=True)}
        views = self._contents.layout.cameras
        return stats | {key: total.stats(views[key].depth) for key, total in self._cameras.items()}


def _cast(column: pa.Array, kind: pa.DataType) -> pa.Array:
    return column if column.type == kind else column.cast(kind, safe=False)


def _lists(values: NDArray[Any]) -> pa.Array:
    column = to_column(values.reshape(-1))
    for width in reversed(values.shape[1:]):
        offsets = np.arange(0, len(column) + 1, width, dtype=np.int32)
        column = pa.ListArray.from_arrays(to_column(offsets), column)
    return column


def _as_stored(column: pa.Array) -> pa.Array:
    """LeRobot keeps a vector as a fixed-size list, and more axes as plain lists."""
    return _lists(to_numpy(column)) if len(shape_and_type(column.type)[0]) > 1 else column


def _packed(samples: Sequence[Histogram]) -> pa.Array:
    return to_column(np.array([sample.packed() for sample in samples]))
