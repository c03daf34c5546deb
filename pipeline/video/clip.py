"""A clip, and all that planners and checks need to know of one without decoding it."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xxhash

from pipeline.video.index import Ints, read_index


@dataclass(frozen=True)
class Clip:
    """Frames of an existing video, counted in the order they are shown."""

    path: Path
    first_frame: int
    frame_count: int


def can_copy(clip: Clip) -> bool:
    """Tell whether a copy of the clip's packets shows the same pictures in every decoder."""
    return read_index(clip.path).run(clip.first_frame, clip.frame_count) is not None


def track_header(clip: Clip) -> bytes:
    """What a file states once for all its clips. They may share one only if this is equal."""
    return read_index(clip.path).header


def packet_sizes(clip: Clip) -> Ints:
    index = read_index(clip.path)
    return index.sizes[index.packets[clip.first_frame : clip.first_frame + clip.frame_count]]


def clip_checksum(clip: Clip) -> str:
    """Digest all that decides the pictures of a copyable clip. A right copy has the same."""
    index = read_index(clip.path)
    packets = index.packets[clip.first_frame : clip.first_frame + clip.frame_count]
    digest = xxhash.xxh3_64(index.header + (packets - packets.min()).astype("<i8").tobytes())
    with clip.path.open("rb", buffering=0) as file:
        for at in np.sort(packets).tolist():
            digest.update(os.pread(file.fileno(), int(index.sizes[at]), int(index.offsets[at])))
    return digest.hexdigest()
