"""Training windows, equal to Diffusion Policy's sample indices."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.export.lerobot.plan import plan_runs
from pipeline.settings.schema import Windows
from pipeline.sources.columns import table_of, to_column
from pipeline.video.index import Ints

WINDOWS_FILE = "windows.parquet"
WINDOW_COLUMNS = ("buffer_start", "buffer_end", "sample_start", "sample_end")
_ROWS_AT_A_TIME = 250_000


@dataclass(frozen=True)
class Coverage:
    windows: int
    observations_never_conditioned_on: int
    episodes_without_window: list[int]


def window_counts(lengths: Ints, horizon: int, pad_before: int, pad_after: int) -> Ints:
    return np.maximum(0, lengths - horizon + pad_before + pad_after + 1)


def window_rows(lengths: Ints, horizon: int, pad_before: int, pad_after: int) -> Ints:
    """Return one row per window: frames `[0]:[1]` fill the window's slots `[2]:[3]`."""
    counts = window_counts(lengths, horizon, pad_before, pad_after)
    episode = np.repeat(np.arange(len(lengths)), counts)
    first = np.arange(counts.sum()) - (np.cumsum(counts) - counts)[episode] - pad_before
    length, start = lengths[episode], (np.cumsum(lengths) - lengths)[episode]
    return np.column_stack([
        start + np.maximum(first, 0),
        start + np.minimum(first + horizon, length),
        np.maximum(-first, 0),
        np.minimum(length - first, horizon),
    ])  # fmt: skip


def slot_rows(windows: Ints, slots: int) -> Ints:
    """Return the row in each of the first slots of each window. Edges repeat."""
    start, end, first_slot = (windows[..., column, None] for column in range(3))
    return np.clip(start - first_slot + np.arange(slots), start, end - 1)


def write_windows(folder: Path, lengths: Ints, settings: Windows) -> Coverage:
    """Write the windows, and measure on those very rows what they leave out."""
    schema = pa.schema([(name, pa.int64()) for name in WINDOW_COLUMNS])
    count = unseen = first_row = 0
    windowless: list[int] = []
    encoding = {"use_dictionary": False, "column_encoding": "DELTA_BINARY_PACKED"}
    with pq.ParquetWriter(folder / WINDOWS_FILE, schema, **encoding) as writer:
        for run in plan_runs(lengths.tolist(), _ROWS_AT_A_TIME):
            part = lengths[run.start : run.stop]
            windows = window_rows(part, settings.horizon, *settings.pads)
            seen = np.zeros(part.sum(), bool)
            seen[slot_rows(windows, settings.n_obs_steps)] = True
            unseen += int(np.count_nonzero(~seen))
            has_any = np.logical_or.reduceat(seen, np.cumsum(part) - part)
            windowless += (run.start + np.flatnonzero(~has_any)).tolist()
            windows[:, :2] += first_row
            writer.write_table(
                table_of(dict(zip(WINDOW_COLUMNS, map(to_column, windows.T), strict=True)))
            )
            count += len(windows)
            first_row += len(seen)
    return Coverage(count, unseen, windowless)
