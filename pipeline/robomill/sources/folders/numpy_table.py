"""Tables of NumPy's arrays: those of an NPZ file, and NPY files with a column or a row each."""

import collections
import contextlib
import functools
import math
import re
import statistics
import zipfile
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from robomill.core.episode import Picture
from robomill.core.findings import Unreadable, listed
from robomill.sources.arrays import Stored
from robomill.sources.declared import refuse_large
from robomill.sources.faults import concerning, reading
from robomill.sources.files import refuse_lfs_pointer
from robomill.sources.folders.file_runs import MOST_CAMERAS, runs_in
from robomill.sources.folders.table import Column, Fault, Table, one_short
from robomill.sources.images import is_array_file, is_image
from robomill.sources.stacked import Arrays

_LARGEST_MATRIX = 4  # Rows of a calibration.
_LEAST_FRAMES_SIDEWAYS = 8  # For each dimension.


def _array_at(path: Path, member: str | None = None) -> Stored:
    """`member` is that of an NPZ file. NumPy's own loader could only read it whole."""
    refuse_lfs_pointer(path)
    with concerning(file=path.name), reading(), _opened(path, member) as file:
        shape, is_transposed, dtype = _header(file)

    def whole() -> NDArray[Any]:
        refuse_large(path, math.prod(shape) * dtype.itemsize)
        with _opened(path, member) as file:
            values = np.lib.format.read_array(file, allow_pickle=False)
            file.read(1)  # Reaching the end checks the checksum.
        return values

    def rows() -> Iterator[Picture]:
        refuse_large(path, row_bytes := math.prod(shape[1:]) * dtype.itemsize)
        with _opened(path, member) as file:
            _header(file)
            for _ in range(shape[0]):
                if len(data := file.read(row_bytes)) < row_bytes:
                    problem = f"{member or path.name} holds fewer rows than it declares."
                    raise Unreadable("file-truncated", problem, file=path.name)
                yield np.frombuffer(data, dtype).reshape(shape[1:])

    verify = functools.cache(lambda: collections.deque(rows(), maxlen=0))

    def each() -> Iterator[Picture]:
        if member:  # Its checksum comes with its last row, and an episode may end before that.
            verify()
        return rows()

    return Stored(shape, dtype, whole, whole if is_transposed else each)


def _turned(array: Stored) -> Stored:
    return Stored(array.shape[::-1], array.dtype, lambda: array.whole().T, lambda: array.whole().T)


def _stacked(first: Stored, paths: Sequence[Path]) -> Stored:
    """An array whose rows are files."""
    shape = len(paths), *first.shape

    def each() -> Iterator[Picture]:
        for path in paths:
            if (own := _array_at(path)).shape != first.shape:
                problem = f"{path.name} has the shape {own.shape}, not {first.shape}."
                raise Unreadable("length-mismatch", problem)
            yield own.whole()

    def whole() -> NDArray[Any]:
        refuse_large(paths[0], math.prod(shape) * first.dtype.itemsize)
        return np.stack(list(each()))

    return Stored(shape, first.dtype, whole, each)


def _opened(path: Path, member: str | None) -> IO[bytes]:
    return path.open("rb") if member is None else zipfile.Path(path, member).open("rb")


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    if np.lib.format.read_magic(file) == (1, 0):
        return np.lib.format.read_array_header_1_0(file)
    return np.lib.format.read_array_header_2_0(file)


def read_npy(path: Path) -> Table:
    return table_of_arrays(path.name, {path.stem: _array_at(path)})


def read_npz(path: Path) -> Table:
    refuse_lfs_pointer(path)
    with zipfile.ZipFile(path) as archive:
        arrays = {name.removesuffix(".npy"): _array_at(path, name) for name in archive.namelist()}
    sideways = _lying_sideways(arrays)
    arrays |= {key: _turned(arrays[key]) for key in sideways}
    table = table_of_arrays(path.name, arrays)
    table.notes += [f"The frames of {listed(sideways)} are along the last axis."] * bool(sideways)
    is_flat = all(len(own.shape) < 2 for key, own in arrays.items() if key not in table.constants)
    for key in table.constants if is_flat else ():
        if len(arrays[key].shape) == 3 and is_image(arrays[key].shape, arrays[key].dtype, key):
            problem = f"{path.name} holds one step and not an episode, as {key} is one image."
            remedy = "Stack each episode's steps, or read them with a `reader` of your own."
            raise Unreadable("unsupported-format", problem, remedy, path.name)
    return table


def _lying_sideways(arrays: Arrays) -> list[str]:
    """MATLAB's habit: a row for each dimension, and a column for each of many frames."""
    wide = {
        key: own.shape
        for key, own in arrays.items()
        if len(own.shape) == 2 and max(own.shape) > _LARGEST_MATRIX
    }
    if len(counts := {frames for _, frames in wide.values()}) != 1:
        return []
    (frames,), widths = counts, {width for width, _ in wide.values()}
    others = {own.shape[0] for key, own in arrays.items() if own.shape and key not in wide}
    is_long = frames >= _LEAST_FRAMES_SIDEWAYS * max(*widths, _LARGEST_MATRIX)
    return list(wide) if is_long and (frames in others or others.isdisjoint(widths)) else []


def holds_an_image(name: str, path: Path) -> bool:
    """A damaged file may, and its camera then says what is wrong."""
    if not is_array_file(path) or not re.search(r"\d", path.stem):
        return False
    with contextlib.suppress(Unreadable):
        array = _array_at(path)
        return is_image(array.shape, array.dtype, name)
    return True


def take_arrays(files: dict[str, Path], images: Collection[str], table: Table) -> Table:
    """Move the other NPY files out of `files`, but for copies of columns and runs with gaps."""
    names = [name for name, path in files.items() if is_array_file(path) and name not in images]
    found: dict[str, list[str]] = {}
    for run in runs_in(names, table.rows):
        if len(run.names) > MOST_CAMERAS or abs(len(run.names) - table.rows) < 2:
            names = sorted(set(names) - set(run.names))
            found |= {run.key: run.names} if run.missing is None else {}
    found |= {name[:-4]: [name] for name in names}
    arrays, runs = {}, [key for key, own in found.items() if own[1:]]
    for key, own in found.items():
        if not any(re.fullmatch(rf"{re.escape(key)}[_.]?\d*", name) for name in table.columns):
            with contextlib.suppress(Unreadable):  # It is then reported as not read.
                first, paths = _array_at(files[own[0]]), list(map(files.pop, own))
                arrays[key] = _stacked(first, paths) if paths[1:] else first
    return table_of_arrays(table.file, arrays, table.rows, runs)


def table_of_arrays(file: str, arrays: Arrays, rows: int = 0, runs: Collection[str] = ()) -> Table:
    """Without `rows`, the action tells them. Arrays with one more are observations."""
    lengths = {key: array.shape[0] for key, array in arrays.items() if array.shape}
    commands = [length for key, length in lengths.items() if "action" in key]
    rows = rows or max(statistics.multimode(commands or lengths.values()), default=0)
    table = Table(file, rows + (rows > 1 and rows + 1 in lengths.values()))
    for key, array in arrays.items():
        length, is_camera = lengths.get(key, -1), is_image(array.shape[1:], array.dtype, key)
        is_series = len(array.shape) == 2 and length > max(rows / 2, _LARGEST_MATRIX)
        if length not in (-1, table.rows) and not array.dtype.hasobject:
            table.other_lengths[key] = array
        if array.dtype.hasobject:
            table.columns[key] = Fault("because it is pickled, and robomill never unpickles")
        elif length == table.rows:
            table.columns[key] = _column(array)
        elif 1 < length == table.rows - 1:
            table.columns[key] = one_short(_column(array), table.rows)
        elif not (is_camera or is_series or key in runs):
            table.constants[key] = array.constant
        else:
            why = f"because it has {length} rows, and the table {rows}"
            table.columns[key] = Fault(why, length=length, is_camera=is_camera)
    return table


def _column(array: Stored) -> Column:
    if array.dtype.kind in "SU" and len(array.shape) == 1:
        return list(array.whole().astype(str).tolist())
    return array
