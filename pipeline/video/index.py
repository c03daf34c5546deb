"""Read where every frame of an MP4 lies, and when it shows, without touching the pictures.

PyAV gives presentation times only by demuxing the whole file. The sample tables hold them
in a few kilobytes.
"""

import os
import struct
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import BinaryIO

import av
import numpy as np
from numpy.typing import NDArray

from pipeline.findings import Unreadable
from pipeline.video.boxes import box, children

MAX_FRAMES = 20_000_000
MAX_INDEX_BYTES = 512 * 2**20
CODECS = {
    b"avc1": "h264", b"avc3": "h264", b"hvc1": "hevc", b"hev1": "hevc", b"av01": "av1",
    b"vp09": "vp9", b"mp4v": "mpeg4",
}  # fmt: skip
_ENTRY_FIELDS = 78  # The fixed fields of a visual sample entry, before its child boxes.
_COPY_AGAIN = "Copy the video again, or exclude the episodes in it."

Ints = NDArray[np.int64]


@dataclass(frozen=True)
class VideoIndex:
    """One video track. The arrays are per packet, in the order stored and decoded."""

    path: Path
    file_size: int
    header: bytes  # The sample entry: everything a decoder is set up with.
    timescale: int
    offsets: Ints
    sizes: Ints
    pts: Ints
    keys: NDArray[np.bool_]
    has_other_tracks: bool

    @property
    def codec(self) -> str:
        return CODECS[self.header[4:8]]

    @property
    def picture_size(self) -> tuple[int, int]:
        width, height = struct.unpack_from(">HH", self.header, 32)
        return height, width

    @cached_property
    def _config(self) -> dict[bytes, bytes]:
        return dict(children(self.header[8 + _ENTRY_FIELDS :]))

    @property
    def is_12_bit_grey(self) -> bool:
        config = self._config.get(b"hvcC", b"")
        return len(config) > 17 and config[16] & 3 == 0 and config[17] & 7 == 12 - 8

    @cached_property
    def packets(self) -> Ints:
        """The packet of each frame. Packets before time zero are never shown."""
        order = np.argsort(self.pts, kind="stable")
        return order[self.pts[order] >= 0]

    @cached_property
    def times(self) -> NDArray[np.float64]:
        return self.pts[self.packets] / self.timescale

    @property
    def frame_count(self) -> int:
        return len(self.packets)

    @cached_property
    def key_frames(self) -> Ints:
        return np.flatnonzero(self.keys[self.packets])

    def is_whole(self, first: int, count: int) -> bool:
        """Tell whether the file holds all the bytes that its index promises for these frames."""
        packets = self.packets[first : first + count]
        return bool((self.offsets[packets] + self.sizes[packets] <= self.file_size).all())

    def run(self, first: int, count: int) -> slice | None:
        """Return the packets of these frames, if they decode with no others around them."""
        packets = self.packets[first : first + count]
        start = int(packets[0])
        alone = packets.min() == start and packets.max() == start + count - 1
        return slice(start, start + count) if alone and self.restarts_at(start) else None

    def restarts_at(self, packet: int) -> bool:
        """Tell whether a packet resets the decoder. An open-GOP key frame does not."""
        if not self.keys[packet]:
            return False
        if packet == 0 or self.codec not in ("h264", "hevc"):
            return True
        config = self._config
        prefix = 1 + (3 & (config[b"avcC"][4] if self.codec == "h264" else config[b"hvcC"][21]))
        at, end = int(self.offsets[packet]), int(self.offsets[packet] + self.sizes[packet])
        with self.path.open("rb", buffering=0) as file:
            while at < end and len(unit := os.pread(file.fileno(), prefix + 1, at)) > prefix:
                if self.codec == "h264" and 1 <= unit[-1] & 31 <= 5:
                    return unit[-1] & 31 == 5
                if self.codec == "hevc" and unit[-1] >> 1 & 63 < 32:
                    return 16 <= unit[-1] >> 1 & 63 <= 20
                at += prefix + int.from_bytes(unit[:prefix])
        return False


def read_index(path: Path) -> VideoIndex:
    try:
        stat = path.stat()
        return _read_index(path, (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))
    except FileNotFoundError:
        raise Unreadable("video-missing", "The video does not exist.", _COPY_AGAIN) from None
    except (OSError, struct.error, KeyError, ValueError, IndexError, av.FFmpegError) as error:
        problem = f"The video's index cannot be read ({type(error).__name__}: {error})."
        raise Unreadable("video-unreadable", problem, _COPY_AGAIN) from None


@lru_cache(maxsize=32)
def _read_index(path: Path, version: tuple[int, int, int, int]) -> VideoIndex:
    file_size = version[1]
    with path.open("rb") as file:
        movie = list(children(_read_movie(file, file_size)))
    track, media = _video_track(movie)
    tables = dict(children(dict(children(media[b"minf"]))[b"stbl"]))
    header = _sample_entry(tables[b"stsd"])
    timescale = _timescale(media[b"mdhd"])
    others = sum(kind == b"trak" for kind, _ in movie) > 1
    if b"mvex" in dict(movie):
        return VideoIndex(path, file_size, header, timescale, *_demux_fragments(path), others)
    sizes = _sizes(tables[b"stsz"])
    pts = _presentation_times(tables, len(sizes))
    pts += _edit_shift(track, timescale / _timescale(dict(movie)[b"mvhd"]))
    keys = np.full(len(sizes), b"stss" not in tables)
    if b"stss" in tables:
        keys[_table(tables[b"stss"], 1)[:, 0] - 1] = True
    return VideoIndex(
        path, file_size, header, timescale, _offsets(tables, sizes), sizes, pts, keys, others
    )


def _read_movie(file: BinaryIO, file_size: int) -> bytes:
    at = 0
    while at + 16 <= file_size:
        file.seek(at)
        size, kind, long_size = struct.unpack(">I4sQ", file.read(16))
        if kind == b"moov" and 8 <= size <= min(file_size - at, MAX_INDEX_BYTES):
            file.seek(at + 8)
            return file.read(size - 8)
        size = long_size if size == 1 else size
        if size < 8:
            break
        at += size
    problem = "The file has no whole MP4 index: it is no MP4, or its writer was stopped."
    raise Unreadable("video-unreadable", problem, _COPY_AGAIN)


def _video_track(
    movie: list[tuple[bytes, bytes]],
) -> tuple[dict[bytes, bytes], dict[bytes, bytes]]:
    for kind, payload in movie:
        if kind == b"trak":
            track = dict(children(payload))
            media = dict(children(track[b"mdia"]))
            if media[b"hdlr"][8:12] == b"vide":
                return track, media
    raise Unreadable("video-unreadable", "The MP4 has no video track.", _COPY_AGAIN)


def _sample_entry(descriptions: bytes) -> bytes:
    entries = list(children(descriptions[8:]))
    kind, payload = entries[0]
    if kind not in CODECS or len(entries) > 1:
        seen = " and ".join(entry[0].decode("latin-1") for entry in entries)
        remedy = "Convert it to one stream of H.264, HEVC, AV1, VP9 or MPEG-4."
        raise Unreadable("unknown-codec", f"The video is coded as {seen}.", remedy)
    # The bit rate describes one file, and no decoder reads it.
    kept = [box(*child) for child in children(payload[_ENTRY_FIELDS:]) if child[0] != b"btrt"]
    return box(kind, payload[:_ENTRY_FIELDS], *kept)


def _timescale(header: bytes) -> int:
    (timescale,) = struct.unpack_from(">I", header, 20 if header[0] else 12)
    if not timescale:
        raise ValueError("its time scale is zero")
    return int(timescale)


def _table(payload: bytes, width: int, dtype: str = ">u4") -> Ints:
    count = int.from_bytes(payload[4:8])
    return np.frombuffer(payload, dtype, count * width, 8).astype(np.int64).reshape(count, width)


def _sizes(payload: bytes) -> Ints:
    uniform, count = struct.unpack_from(">II", payload, 4)
    if count > MAX_FRAMES:
        problem = f"The video claims {count:,} frames; the limit is {MAX_FRAMES:,}."
        raise Unreadable("limit-exceeded", problem, _COPY_AGAIN)
    return np.full(count, uniform, np.int64) if uniform else _table(payload[4:], 1)[:, 0]


def _expand(runs: Ints, count: int) -> Ints:
    if runs[:, 0].sum() != count:
        raise ValueError("its tables disagree on the number of frames")
    return np.repeat(runs[:, 1], runs[:, 0])


def _presentation_times(tables: dict[bytes, bytes], count: int) -> Ints:
    durations = _expand(_table(tables[b"stts"], 2), count)
    times = np.cumsum(durations) - durations
    if b"ctts" in tables:
        times += _expand(_table(tables[b"ctts"], 2, ">i4"), count)
    return times


def _edit_shift(track: dict[bytes, bytes], ticks_per_movie_tick: float) -> int:
    edits = dict(children(track.get(b"edts", b""))).get(b"elst")
    shift = 0
    if edits:
        for duration, start, _ in struct.iter_unpack(">QqI" if edits[0] else ">IiI", edits[8:]):
            if start >= 0:
                return int(shift - start)
            shift += round(duration * ticks_per_movie_tick)
    return shift


def _offsets(tables: dict[bytes, bytes], sizes: Ints) -> Ints:
    wide = b"co64" in tables
    chunks = _table(tables[b"co64" if wide else b"stco"], 1, ">u8" if wide else ">u4")[:, 0]
    runs = _table(tables[b"stsc"], 3)
    run_lengths = np.diff(runs[:, 0], append=len(chunks) + 1)
    per_chunk = _expand(np.column_stack([run_lengths, runs[:, 1]]), len(chunks))
    before = np.cumsum(sizes) - sizes
    shifts = chunks - before[np.cumsum(per_chunk) - per_chunk]
    return before + _expand(np.column_stack([per_chunk, shifts]), len(sizes))


def _demux_fragments(path: Path) -> tuple[Ints, Ints, Ints, NDArray[np.bool_]]:
    """A fragmented MP4 spreads its index over the file."""
    with av.open(str(path)) as container:
        packets = container.demux(video=0)
        rows = [(p.pos, p.size, p.pts, p.is_keyframe) for p in packets if p.size]
    offsets, sizes, pts, keys = np.array(rows, np.int64).reshape(-1, 4).T
    return offsets, sizes, pts, keys.astype(bool)
