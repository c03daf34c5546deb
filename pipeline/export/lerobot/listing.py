"""Read some columns of the episode table of a dataset that robomill wrote."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from pipeline.parallel import in_threads
from pipeline.sources.columns import one_piece, to_numpy
from pipeline.sources.episode import ACTION
from pipeline.sources.files import visible

BOUNDS = (f"stats/{ACTION}/min", f"stats/{ACTION}/max")


def episode_tables(
    folder: Path, is_wanted: Callable[[str], bool], files: Sequence[str] | None = None
) -> dict[str, pa.Table]:
    """By the name of each file, in order."""

    def read(name: str) -> pa.Table:
        with pq.ParquetFile(folder / name, pre_buffer=False) as file:
            return file.read(list(filter(is_wanted, file.schema_arrow.names)), use_threads=False)

    if files is None:
        paths = visible(folder.glob("meta/episodes/*/*.parquet"))
        files = [str(path.relative_to(folder)) for path in paths]
    return dict(zip(files, in_threads(read, files, "Reading the episode table"), strict=True))


def action_bounds(table: pa.Table) -> NDArray[np.float64]:
    """Return (episodes, 2, dimensions), from a table that has the columns `BOUNDS`."""
    ends = [to_numpy(one_piece(table[name]).values).reshape(len(table), -1) for name in BOUNDS]
    return np.stack(ends, axis=1)
