"""Per-frame values in a file's arrays. HDF5's and Zarr's are sliced as NumPy's are."""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from robomill.core.findings import Unreadable
from robomill.core.fixes import SetOption, fix
from robomill.sources.images import decode_image, is_image_file
from robomill.sources.parts import Parts
from robomill.sources.plain import refuse_many_values

_BYTES_AT_A_TIME = 8_000_000


class Stored(NamedTuple):
    """An array that is read only when it is needed, and images one at a time."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    whole: Callable[[], NDArray[Any]]
    each: Callable[[], Iterable[Any]]

    @classmethod
    def of(cls, values: Any) -> Self:
        return cls(values.shape, values.dtype, lambda: np.asarray(values), lambda: iter(values))

    def rows(self, first: int, stop: int) -> "Stored":
        whole, each = lambda: self.whole()[first:stop], lambda: islice(self.each(), first, stop)
        return Stored((stop - first, *self.shape[1:]), self.dtype, whole, each)

    def layer(self, at: int) -> "Stored":
        whole, each = lambda: self.whole()[at], lambda: next(islice(self.each(), at, None))
        return Stored(self.shape[1:], self.dtype, whole, each)

    def constant(self) -> Any:
        """As a value that an episode has once."""
        refuse_many_values(math.prod(self.shape))
        return self.whole()


def in_slices(array: Any, start: int, stop: int) -> Iterator[Any]:
    """Yield rows of the array, reading each of its chunks once."""
    row_bytes = max(math.prod(array.shape[1:]) * array.dtype.itemsize, 100_000)
    chunk = array.chunks[0] if getattr(array, "chunks", None) else 1
    step = max(1, _BYTES_AT_A_TIME // row_bytes // chunk) * chunk
    # Opening a camera asks for the first image alone, which should not cost a whole slice.
    end = min(stop, (start // chunk + 1) * chunk)
    while start < stop:
        yield from array[start:end]
        start, end = end, min(stop, end + step)


def holds_image_files(array: Any, row: int = 0) -> bool:
    if not array.size:
        return False
    if array.ndim == 2 and array.dtype == np.uint8:  # Padded to one length.
        return is_image_file(array[row, :8].tobytes())
    is_blobs = array.ndim == 1 and array.dtype.kind in "OSV"
    return is_blobs and is_image_file(_as_bytes(array[row : row + 1][0]))


def holds_texts(array: Any) -> bool:
    """h5py notes in the type of an array of objects what those are."""
    kinds = (array.dtype.metadata or {}).values()
    is_text = array.dtype.kind == "O" and all(kind is str or kind is bytes for kind in kinds)
    return is_text or array.dtype.kind in "STU"


def add_rows(
    parts: Parts, key: str, array: Any, start: int, is_encoded: bool, **habits: Any
) -> None:
    """Add the episode's rows as a camera, as texts or as numbers."""
    shape, stop = array.shape[1:], start + parts.count
    if is_encoded:
        # The padding after a JPEG does no harm: a decoder stops at the end marker.
        parts.add_camera(
            key, lambda: map(decode_image, map(_as_bytes, in_slices(array, start, stop))), **habits
        )
    elif math.prod(shape) == 1 and (holds_texts(array) or key == parts.source.task_key):
        parts.add_texts(key, np.ravel(array[start:stop]))
    else:
        habits.pop("channel_order", None)  # Only an encoder of image files swaps colours.
        whole, each = lambda: array[start:stop], lambda: in_slices(array, start, stop)
        parts.add_array(key, shape, array.dtype, whole, each, **habits)


def unwritten(problem: str, file: str | None = None) -> Unreadable:
    accept = fix("If the zeros are meant, accept them", SetOption("allow_missing_chunks", True))
    return Unreadable("chunk-missing", f"{problem}, and would read as zeros.", accept, file)


def _as_bytes(cell: Any) -> bytes:
    return cell if isinstance(cell, bytes) else np.asarray(cell).tobytes()
