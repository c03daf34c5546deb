"""Tables in Parquet."""

import functools
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from robomill.core.columns import is_numeric, to_numpy
from robomill.core.episode import MAX_EPISODE_FRAMES
from robomill.core.findings import Unreadable
from robomill.sources.arrays import Stored
from robomill.sources.declared import refuse_large
from robomill.sources.faults import refusing
from robomill.sources.folders.clock import as_numbers
from robomill.sources.folders.table import Column, Fault, ImageFiles, Table
from robomill.sources.images import is_image_file
from robomill.sources.lerobot.metadata import open_parquet
from robomill.sources.lerobot.values import plain_column

_IMAGES_AT_A_TIME = 16
_ROWS_AT_A_TIME = 1024


def read_parquet(path: Path) -> Table:
    with open_parquet(path.parent, path.name) as file:
        table = Table(path.name, file.metadata.num_rows)
        if not 0 < table.rows <= MAX_EPISODE_FRAMES:
            return table  # The episode refuses it.
        blobs = [field.name for field in file.schema_arrow if _holds_bytes(field.type)]
        others = [name for name in file.schema_arrow.names if name not in blobs]
        batches, size = [], 0
        for batch in file.iter_batches(_ROWS_AT_A_TIME, columns=others):
            batches.append(batch)
            refuse_large(path, size := size + batch.nbytes)
    rows = pa.Table.from_batches(batches) if batches else pa.table({})
    if len(rows) != table.rows:
        problem = f"{path.name} declares {table.rows} rows, but holds {len(rows)}."
        raise Unreadable("length-mismatch", problem, "Copy it again.", path.name)
    with refusing(pa.ArrowInvalid, "unreadable", f"{path.name} is damaged", path.name):
        rows.validate(full=True)
    while any(pa.types.is_struct(field.type) for field in rows.schema):
        rows = rows.flatten()
    for name, column in zip(rows.column_names, rows.columns, strict=True):
        table.columns[name] = _arrow_column(name, column.combine_chunks())
    for name in blobs:
        is_camera = is_image_file(next(_blobs(path, name), b""))
        images = ImageFiles(functools.partial(_blobs, path, name))
        table.columns[name] = images if is_camera else Fault("which holds bytes, not images")
    return table


def _holds_bytes(kind: pa.DataType) -> bool:
    """Hugging Face's datasets store an image as {bytes, path}."""
    if pa.types.is_struct(kind):
        return bool(kind.get_field_index("bytes") >= 0)
    return bool(pa.types.is_binary(kind) or pa.types.is_large_binary(kind))


def _blobs(path: Path, name: str) -> Iterator[bytes]:
    with open_parquet(path.parent, path.name) as file:
        for batch in file.iter_batches(_IMAGES_AT_A_TIME, columns=[name]):
            for value in batch[name].to_pylist():
                data = value["bytes"] if isinstance(value, dict) else value
                yield data if isinstance(data, bytes) else b""


def _arrow_column(name: str, column: pa.Array) -> Column:
    if pa.types.is_timestamp(column.type) or pa.types.is_duration(column.type):
        return Stored.of(as_numbers(name, column.to_numpy(zero_copy_only=False)))
    try:
        plain = plain_column(name, column)
    except Unreadable:
        is_short = len(column) > 1 and column.null_count == 1 and not column[-1].is_valid
        rest = _arrow_column(name, column[:-1]) if is_short else None
        return Fault("because it is missing in some rows, or differs in length", rest)
    if plain is None:
        return Fault(f"whose type is {column.type}")
    return Stored.of(to_numpy(plain)) if is_numeric(plain.type) else list(plain.to_pylist())
