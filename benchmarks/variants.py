"""Further sessions, made from one, whose episodes are not its duplicates."""

import os
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq


def session_variant(original: Path, target: Path, number: int, link: bool = True) -> None:
    def copy(source: str, destination: str) -> None:
        (os.link if link and source.endswith(".mp4") else shutil.copyfile)(source, destination)

    shutil.copytree(original, target, copy_function=copy)
    for path in target.glob("data/*/*.parquet"):
        table = pq.read_table(path)
        actions = table["action"].combine_chunks()
        damped = actions.flatten().to_numpy() * np.float32(1 - number / 1000)
        column = pa.FixedSizeListArray.from_arrays(pa.array(damped), len(damped) // len(table))
        pq.write_table(table.set_column(table.column_names.index("action"), "action", column), path)
