"""Arrow columns of per-frame values, to and from NumPy.

One number a frame is a plain column; more are nested fixed-size lists.
"""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

MAX_VALUES_PER_FRAME = 65_536
MAX_AXES = 5  # The most that LeRobot has a column type for.


def to_column(values: NDArray[Any]) -> pa.Array:
    flat = np.ascontiguousarray(values, values.dtype.newbyteorder("=")).reshape(-1)
    # Built from buffers because pa.array imports pandas, which costs a third of a second.
    data = np.packbits(flat, bitorder="little") if flat.dtype == bool else flat
    buffers = [None, pa.py_buffer(data)]
    column = pa.Array.from_buffers(pa.from_numpy_dtype(flat.dtype), len(flat), buffers)
    if values.shape[1:] != (1,):
        for width in reversed(values.shape[1:]):
            column = pa.FixedSizeListArray.from_arrays(column, width)
    return column


def text_column(texts: list[str], choices: NDArray[Any]) -> pa.Array:
    """Return `texts[choice]` for each choice."""
    encoded = [text.encode(errors="replace") for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(texts), buffers).take(to_column(choices))


def repeated_text(text: str, count: int) -> pa.Array:
    return text_column([text], np.zeros(count, np.int32))


def shape_and_type(kind: pa.DataType) -> tuple[tuple[int, ...], pa.DataType]:
    shape = []
    while pa.types.is_fixed_size_list(kind):
        shape.append(kind.list_size)
        kind = kind.value_type
    return tuple(shape), kind


def is_numeric(kind: pa.DataType) -> bool:
    _, leaf = shape_and_type(kind)
    return bool(pa.types.is_floating(leaf) or pa.types.is_integer(leaf) or leaf == pa.bool_())


def dtype_name(leaf: pa.DataType) -> str:
    names = {"halffloat": "float16", "float": "float32", "double": "float64"}
    return names.get(str(leaf), str(leaf))


def to_numpy(column: pa.Array | pa.ChunkedArray) -> NDArray[Any]:
    """Return a numeric column without nulls as (frames, *shape)."""
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    shape = [len(column)]
    while isinstance(column, pa.FixedSizeListArray):
        width = column.type.list_size
        shape.append(width)
        column = column.values.slice(column.offset * width, len(column) * width)
    dtype = np.dtype(dtype_name(column.type))
    data = column.buffers()[1] or b""
    if dtype.kind == "b":
        bits = np.unpackbits(np.frombuffer(data, np.uint8), bitorder="little")
        return bits[column.offset : column.offset + len(column)].view(bool).reshape(shape)
    return np.frombuffer(data, dtype, len(column), column.offset * dtype.itemsize).reshape(shape)


def to_matrix(column: pa.Array | pa.ChunkedArray) -> NDArray[Any]:
    """Return a numeric column as (frames, values)."""
    values = to_numpy(column)
    return values.reshape(len(values), int(np.prod(values.shape[1:])))


def why_not_carried(shape: tuple[int, ...], dtype: np.dtype[Any]) -> str | None:
    """Say why per-frame values of this shape and type cannot be a LeRobot column."""
    if dtype.kind not in "biuf":
        return "it is not numeric"
    if 0 in shape:
        return "it holds no values"
    if len(shape) > MAX_AXES or np.prod(shape, dtype=float) > MAX_VALUES_PER_FRAME:
        return f"its shape {shape} exceeds {MAX_AXES} axes or {MAX_VALUES_PER_FRAME:,} values"
    return None
