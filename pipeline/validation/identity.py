"""An episode's hash: 16 digits for its motion, 8 for its other columns, 8 for its pictures.

Splits go by the motion alone, so that a re-encoded, relabelled or re-rendered copy of an
episode stays on the side of its original.
"""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import xxhash

from pipeline.sources.columns import distinct_texts, is_numeric, to_numpy
from pipeline.sources.episode import ACTION, STATE, Camera, Packets
from pipeline.video.clip import packet_sizes


def motion_of(episode_hash: str) -> str:
    return episode_hash[:16]


def hash_episode(rows: pa.Table, cameras: Iterable[Camera], earlier: str | None = None) -> str:
    marks = {key: _column_mark(rows[key]) for key in rows.column_names}
    motion = _digest([marks.pop(ACTION), marks.pop(STATE, "")])
    values = motion + _digest(sorted(marks.values()))[:8]
    if earlier and len(earlier) == 32 and earlier.startswith(values) and earlier.isalnum():
        return earlier  # robomill wrote this episode; encoding its pictures made it no other.
    return values + _digest(sorted(map(_camera_mark, cameras)))[:8]


def _digest(texts: Iterable[str]) -> str:
    return xxhash.xxh3_64_hexdigest("\0".join(texts).encode())


def _column_mark(column: pa.ChunkedArray) -> str:
    if not is_numeric(column.type):
        distinct = distinct_texts(column)
        return _digest(distinct if len(distinct) == 1 else column.to_pylist())
    # As float32, so that a copy stored at another width hashes the same.
    return xxhash.xxh3_64_hexdigest(np.ascontiguousarray(to_numpy(column), "<f4").data)


def _camera_mark(camera: Camera) -> str:
    if not isinstance(camera, Packets):
        return camera.mark
    return xxhash.xxh3_64_hexdigest(packet_sizes(camera.clip).astype("<i8").data)
