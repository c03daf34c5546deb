"""Write the rows, the episode table and the stats of a LeRobot v3.0 dataset."""

import contextlib
import itertools
import math
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from pipeline.catalog.episode import CatalogEpisode, EpisodeData, read_episodes
from pipeline.digest import STAGE_VERSIONS, digest_of
from pipeline.export.lerobot import meta
from pipeline.export.lerobot.files import (
    EPISODES_FILE,
    FILES_PER_CHUNK,
    INDEX_COLUMNS,
    SAMPLES_FILE,
)
from pipeline.export.lerobot.meta import Contents
from pipeline.export.lerobot.plan import plan_runs, recording_starts
from pipeline.export.protocol import Earlier
from pipeline.ingest.records import EpisodeRecord
from pipeline.parallel import in_threads, progress
from pipeline.sources.columns import is_numeric, shape_and_type, table_of, to_column, to_numpy
from pipeline.sources.episode import TASK
from pipeline.sources.lerobot.metadata import DATA_PATH
from pipeline.stats.cameras import Histogram
from pipeline.stats.exact import STAT_NAMES, ExactStats, Stats, per_episode
from pipeline.store.swap import link_or_copy
from pipeline.validation.layout import Layout

_BLOCK_BYTES = 10_000_000
_STATS_BUDGET_BYTES = 192_000_000
_INDEX_BYTES_PER_ROW = 40
_PARQUET_BYTES_PER_COLUMN = 600


@dataclass(frozen=True)
class RowsFile:
    name: str
    key: str
    blocks: list[range]  # The episodes of each row group.


def plan_data_files(contents: Contents) -> list[RowsFile]:
    episodes, layout = contents.selection.episodes, contents.selection.layout
    sizes = [_stored_bytes(episode, layout) for episode in episodes]
    overhead = _PARQUET_BYTES_PER_COLUMN * (len(layout.columns) + len(INDEX_COLUMNS))
    runs = plan_runs(
        sizes, contents.limits.data_file_mb * 0.98e6 - overhead, recording_starts(episodes)
    )
    types = [(key, column.dtype, column.shape) for key, column in layout.columns.items()]
    files, first_row = [], 0
    for number, run in enumerate(runs):
        records = [episode.record for episode in episodes[run.start : run.stop]]
        tasks = {text: contents.task_numbers[text] for r in records for text in meta.texts_of(r)}
        blocks = [
            range(run.start + block.start, run.start + block.stop)
            for block in plan_runs(sizes[run.start : run.stop], _BLOCK_BYTES)
        ]
        values = [(record.checksum, record.length) for record in records]
        key = digest_of(
            STAGE_VERSIONS["export"], types, layout.fps, run.start, first_row, tasks, values
        )
        chunk, in_chunk = divmod(number, FILES_PER_CHUNK)
        files.append(
            RowsFile(DATA_PATH.format(chunk_index=chunk, file_index=in_chunk), key, blocks)
        )
        first_row += sum(record.length for record in records)
    return files


def _stored_bytes(episode: CatalogEpisode, layout: Layout) -> int:
    """Columns may be stored wider than their source had them, as float32 beside float64."""
    assert episode.layout is not None
    per_row = _INDEX_BYTES_PER_ROW + layout.number_bytes - episode.layout.number_bytes
    return episode.record.row_bytes + episode.record.length * per_row


def write_rows(
    folder: Path,
    contents: Contents,
    files: Sequence[RowsFile],
    earlier: Earlier,
    stats: dict[str, Stats] | None,
) -> dict[str, Stats]:
    """Return the stats to store: those given, or else those of the rows."""
    episodes = contents.selection.episodes
    data = read_episodes(episodes)
    with contextlib.ExitStack() as stack:
        bar = stack.enter_context(progress("Writing rows", len(episodes)))
        blocks = _Blocks(folder, contents, stack, wants_stats=stats is None)
        for number, file in enumerate(files):
            with contextlib.closing(_BackgroundWriter(folder / file.name)) as writer:
                for block in file.blocks:
                    # The rows of a file that is kept still count in the stats.
                    table = blocks.add(list(itertools.islice(data, len(block))), number)
                    if file.key not in earlier:
                        writer.write(table)
                    bar.update(len(block))
            if file.key in earlier:
                link_or_copy(earlier[file.key], folder / file.name)
        return stats or blocks.stats()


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
        self._layout = contents.selection.layout
        self._task_numbers = contents.task_numbers
        self._episode = self._row = 0
        self._episodes = stack.enter_context(
            contextlib.closing(_BackgroundWriter(folder / EPISODES_FILE))
        )
        self._samples = stack.enter_context(
            contextlib.closing(_BackgroundWriter(folder / SAMPLES_FILE))
        )
        columns = self._layout.columns | INDEX_COLUMNS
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
        layout, numbers = self._layout, range(self._episode, self._episode + len(block))
        records = [self._contents.selection.episodes[number].record for number in numbers]
        lengths = np.array([record.length for record in records])
        columns = {}
        for key, column in layout.columns.items():
            pieces = [rows[key] for rows, _ in block]
            if column.points_at_tasks:
                pointers = (record.task_pointers[key] for record in records)
                pieces = list(map(self._renumbered, pieces, pointers))
            kind = column.arrow_type
            columns[key] = pa.concat_arrays([_cast(piece, kind) for piece in pieces])
        columns |= self._numbering(block, records, lengths)
        table = meta.episode_columns(self._contents, numbers, self._row, data_file)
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
        return table_of({key: as_stored(column) for key, column in columns.items()})

    def _renumbered(self, column: pa.Array, texts: Mapping[int, str]) -> pa.Array:
        old = np.array(sorted(texts))
        new = np.array([self._task_numbers[texts[number]] for number in old.tolist()])
        return to_column(new[old.searchsorted(to_numpy(column))])

    def _numbering(
        self,
        block: Sequence[EpisodeData],
        episodes: Sequence[EpisodeRecord],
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
            "timestamp": (frames / self._layout.fps).astype(np.float32),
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
        each = [sample.stats(self._layout.cameras[camera].depth) for sample in samples]
        return {f"stats/{camera}/{n}": _lists(np.array([s[n] for s in each])) for n in STAT_NAMES}

    def stats(self) -> dict[str, Stats]:
        results = in_threads(ExactStats.result, list(self._columns.values()), "Quantiles")
        stats = {k: r | {"count": [self._row]} for k, r in zip(self._columns, results, strict=True)}
        views = self._layout.cameras
        return stats | {key: total.stats(views[key].depth) for key, total in self._cameras.items()}


def _cast(column: pa.Array, kind: pa.DataType) -> pa.Array:
    return column if column.type == kind else column.cast(kind, safe=False)


def _lists(values: NDArray[Any]) -> pa.Array:
    column = to_column(values.reshape(-1))
    for width in reversed(values.shape[1:]):
        offsets = np.arange(0, len(column) + 1, width, dtype=np.int32)
        column = pa.ListArray.from_arrays(to_column(offsets), column)
    return column


def as_stored(column: pa.Array) -> pa.Array:
    """LeRobot keeps a vector as a fixed-size list, and more axes as plain lists."""
    return _lists(to_numpy(column)) if len(shape_and_type(column.type)[0]) > 1 else column


def _packed(samples: Sequence[Histogram]) -> pa.Array:
    return to_column(np.array([sample.packed() for sample in samples]))
