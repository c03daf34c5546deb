"""Write an MP4 from runs of packets in other MP4s. The kernel copies the bytes."""

import errno
import os
import struct
import sys
from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path

import numpy as np

from pipeline.errors import SourceChanged
from pipeline.video.boxes import box, full_box
from pipeline.video.clip import Clip
from pipeline.video.index import Ints, read_index

# Upper bounds on what the container adds, for planning under a size limit.
BYTES_PER_FRAME = 16
BYTES_PER_FILE = 800

_FILE_TYPE = box(b"ftyp", b"isom", struct.pack(">I", 512), b"isomiso2mp41")
_IDENTITY = struct.pack(">9I", 0x10000, 0, 0, 0, 0x10000, 0, 0, 0, 0x40000000)


def frame_rate(fps: float) -> Fraction:
    return Fraction(fps).limit_denominator(10_000)


def join_clips(clips: Sequence[Clip], target: Path, fps: float) -> None:
    """Write the clips one after another, from time zero, at a constant rate."""
    header = read_index(clips[0].path).header
    sizes, keys, shown_at, stretches = [], [], [], []
    written = 0
    for clip in clips:
        index = read_index(clip.path)
        run = index.run(clip.first_frame, clip.frame_count)
        if run is None or index.header != header:
            raise SourceChanged(f"{clip.path} changed after it was checked. Run again.")
        sizes.append(index.sizes[run])
        keys.append(index.keys[run])
        shown_at.append(written + np.argsort(np.argsort(index.pts[run], kind="stable")))
        stretches.append(_byte_stretches(index.offsets[run], index.sizes[run]))
        written += clip.frame_count
    tables = (np.concatenate(sizes), np.flatnonzero(np.concatenate(keys)), np.concatenate(shown_at))
    data_start = len(_FILE_TYPE) + len(_movie(header, fps, *tables, 0)) + 16
    data_header = struct.pack(">I4sQ", 1, b"mdat", 16 + int(tables[0].sum()))
    with target.open("wb") as out:
        out.write(_FILE_TYPE + _movie(header, fps, *tables, data_start) + data_header)
        out.flush()
        for clip, parts in zip(clips, stretches, strict=True):
            with clip.path.open("rb", buffering=0) as source:
                for start, end in parts:
                    while start < end:
                        copied = _copy(source.fileno(), out.fileno(), start, end - start)
                        if not copied:
                            raise SourceChanged(f"{clip.path} shrank after it was checked.")
                        start += copied


def _byte_stretches(offsets: Ints, sizes: Ints) -> list[tuple[int, int]]:
    ends = offsets + sizes
    breaks = np.flatnonzero(offsets[1:] != ends[:-1]) + 1
    starts, stops = offsets[np.r_[0, breaks]], ends[np.r_[breaks - 1, -1]]
    return list(zip(starts.tolist(), stops.tolist(), strict=True))


def _copy(source: int, target: int, offset: int, count: int) -> int:
    if sys.platform == "linux":
        try:
            return os.sendfile(target, source, offset, count)
        except OSError as error:
            if error.errno != errno.EINVAL:  # Some network file systems cannot splice.
                raise
    return os.write(target, os.pread(source, min(count, 2**22), offset))


def _words(*values: int) -> bytes:
    return struct.pack(f">{len(values)}I", *values)


def _movie(
    header: bytes, fps: float, sizes: Ints, keys: Ints, shown_at: Ints, data_start: int
) -> bytes:
    rate = frame_rate(fps)
    ticks = max(1, 15_360 // rate.numerator)
    timescale, step = rate.numerator * ticks, rate.denominator * ticks
    count = len(sizes)
    duration = count * step
    lead = shown_at - np.arange(count)
    delay = int(-lead.min())
    tables = [
        full_box(b"stsd", _words(1), header),
        full_box(b"stts", _words(1, count, step)),
        full_box(b"stss", _words(len(keys)), (keys + 1).astype(">u4").tobytes()),
        full_box(b"stsc", _words(1, 1, count, 1)),
        full_box(b"stsz", _words(0, count), sizes.astype(">u4").tobytes()),
        full_box(b"stco", _words(1, data_start)),
    ]
    if delay:
        offsets = np.column_stack([np.ones(count, np.int64), (lead + delay) * step])
        tables.insert(2, full_box(b"ctts", _words(count), offsets.astype(">u4").tobytes()))
    clock = struct.pack(">QQIQ", 0, 0, timescale, duration)
    width, height = struct.unpack_from(">HH", header, 32)
    media = box(
        b"mdia",
        full_box(b"mdhd", clock, struct.pack(">HH", 0x55C4, 0), version=1),
        full_box(b"hdlr", _words(0), b"vide", bytes(12), b"Video\0"),
        box(
            b"minf",
            full_box(b"vmhd", bytes(8), flags=1),
            box(b"dinf", full_box(b"dref", _words(1), full_box(b"url ", flags=1))),
            box(b"stbl", *tables),
        ),
    )
    placement = bytes(16) + _IDENTITY + _words(width << 16, height << 16)
    edit = struct.pack(">IQqI", 1, duration, delay * step, 0x10000)
    track = box(
        b"trak",
        full_box(
            b"tkhd", struct.pack(">QQIIQ", 0, 0, 1, 0, duration), placement, version=1, flags=3
        ),
        box(b"edts", full_box(b"elst", edit, version=1)),
        media,
    )
    playback = struct.pack(">IH", 0x10000, 0x100) + bytes(10) + _IDENTITY + bytes(24) + _words(2)
    return box(b"moov", full_box(b"mvhd", clock, playback, version=1), track)
