"""Which files hold a recording's bulk, and what of them is read to list its episodes."""

import math
import os
import re
from collections.abc import Callable, Container
from pathlib import Path, PurePosixPath
from typing import BinaryIO

import pyarrow.parquet as pq

from robomill.sources.formats import IMAGE_ENDINGS, VIDEO_ENDINGS
from robomill.video.boxes import top_boxes
from robomill.video.index import index_in

# Reads that much of a file of this size. False if more may be needed. It may raise on damage.
Outline = Callable[[BinaryIO, int], bool]

_OF_LEROBOT = re.compile(r"videos/.+\.mp4|data/.+\.parquet")
_SHARD = re.compile(r".+\.(tfrecord|array_record)-\d+(-of-\d+)?")
_CHUNK = re.compile(r"(?!meta/).+/(c\.)?\d[\d.]*")
_LONGEST_TEXT = 256  # In bytes. Longer ones are encoded images.
_MOST_ROWS = 2**24


def nothing(file: BinaryIO, size: int) -> bool:
    return True


def outline_of(key: str, keys: Container[str]) -> Outline | None:
    """By a file's name among the others. None for one that is needed whole."""
    if (inner := _below(key, keys, "meta/info.json")) is not None:
        outline = _index if key.endswith(".mp4") else _other_columns
        return outline if _OF_LEROBOT.fullmatch(inner) else None
    if key.lower().endswith(IMAGE_ENDINGS + VIDEO_ENDINGS) or _SHARD.fullmatch(key):
        return nothing
    if is_chunk(key, keys):
        return nothing
    return {".hdf5": _hdf5, ".h5": _hdf5, ".mcap": _mcap}.get(PurePosixPath(key).suffix)


def is_chunk(key: str, keys: Container[str]) -> bool:
    return _CHUNK.fullmatch(_below(key, keys, ".zgroup", "zarr.json") or "") is not None


def _below(key: str, keys: Container[str], *marks: str) -> str | None:
    """Return its name below the outermost folder that has one of the marks."""
    starts = (0, *(slash.end() for slash in re.finditer("/", key)))
    return next((key[at:] for at in starts for mark in marks if key[:at] + mark in keys), None)


def _index(file: BinaryIO, size: int) -> bool:
    # An index that must be checked against the packets fails for want of a file.
    index_in(next(top_boxes(file, size, b"moov"), b""), Path(os.devnull), size)
    return True


def _other_columns(file: BinaryIO, size: int) -> bool:
    rows = pq.ParquetFile(file, pre_buffer=True)
    others = [column.path for column in rows.schema if not column.path.endswith(".bytes")]
    if has_images := len(others) < len(rows.schema):
        rows.read(others, use_threads=False)
    return has_images


def _hdf5(file: BinaryIO, size: int) -> bool:
    """All keys and attributes, and the single columns, which may tell where episodes end."""
    import h5py

    from robomill.sources.hdf5.datasets import members_under

    with h5py.File(file, "r") as top:
        for member in (top, *members_under(top, follow_links=False).values()):
            dict(member.attrs)
            if isinstance(member, h5py.Dataset) and member.size:
                is_text = h5py.check_string_dtype(member.dtype) is not None
                is_column = math.prod(member.shape[1:]) == 1 and member.dtype.kind != "O"
                if (is_text or is_column) and member.dtype.itemsize <= _LONGEST_TEXT:
                    if member.size > _MOST_ROWS:
                        return False
                    member[()]
    return True


def _mcap(file: BinaryIO, size: int) -> bool:
    """Without a summary, or to tell the type of JSON messages, the messages are read."""
    from mcap.reader import make_reader
    from mcap.stream_reader import MAGIC_SIZE

    summary = (reader := make_reader(file)).get_summary()
    if not (summary and summary.statistics and summary.channels):
        return False
    reader.get_header()
    list(reader.iter_metadata())
    file.seek(size - MAGIC_SIZE)
    file.read()
    return all(own.message_encoding != "json" for own in summary.channels.values())
