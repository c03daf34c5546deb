"""Cameras whose pictures are files of their own: one video, or one picture for each row."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray

from pipeline.errors import raise_machine_fault
from pipeline.findings import Finding, Unreadable
from pipeline.sources.episode import MAX_EPISODE_FRAMES, Camera, Packets
from pipeline.sources.files import first_bytes, refuse_lfs_pointer
from pipeline.sources.pictures import decode_image, frames_of
from pipeline.video.clip import Clip
from pipeline.video.convert import convert
from pipeline.video.decode import Picture
from pipeline.video.depth import DepthCoding
from pipeline.video.index import Ints, VideoIndex, read_index

VIDEO_ENDINGS = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm")
PICTURE_ENDINGS = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp")
MAX_PICTURE_BYTES = 2**29
# Other containers, such as playlists, would make FFmpeg open further files.
_CONTAINERS = {"format_whitelist": "mov,avi,matroska"}
_AGAIN = "Copy the video again, or exclude this episode."


class Video:
    """An MP4 is copied packet by packet where it can be. FFmpeg decodes any other."""

    def __init__(self, path: Path, name: str) -> None:
        self._path, self.name = path, name
        refuse_lfs_pointer(path)
        self._index = self._mp4_index()
        times = self._index.times if self._index else self._demuxed_times()
        if not len(times):
            raise Unreadable("video-unreadable", "The video has no frames.", _AGAIN, name)
        self.times: NDArray[np.float64] = times - times[0]
        self.count = len(times)

    @property
    def fps(self) -> float | None:
        return (self.count - 1) / float(self.times[-1]) if self.times[-1] > 0 else None

    def camera(self, picks: Ints) -> Camera:
        """Each row takes the frame that `picks` gives it. Picks never go back."""
        index, span = self._index, int(picks[-1]) + 1
        if index is None:
            return frames_of(lambda: self._picked(self._decoded(), picks))
        if not index.is_whole(0, span):
            problem = "The video ends before the bytes of this episode's last frames."
            raise Unreadable("video-truncated", problem, _AGAIN, self.name)
        depth = DepthCoding() if index.is_12_bit_grey else None
        packets = Packets(Clip(self._path, 0, span), index.picture_size, depth)
        if np.array_equal(picks, np.arange(span)):
            return packets
        return frames_of(lambda: self._picked(packets.read(), picks))

    def _mp4_index(self) -> VideoIndex | None:
        if first_bytes(self._path).startswith((b"RIFF", b"\x1a\x45\xdf\xa3")):
            return None
        try:
            return read_index(self._path)
        except Unreadable as error:
            if error.finding.code == "unknown-codec":
                return None
            finding = error.finding
            raise Unreadable(finding.code, finding.problem, finding.remedy, self.name) from None

    @contextlib.contextmanager
    def _opened(self, code: str) -> Iterator[Any]:
        try:
            with self._path.open("rb") as file, av.open(file, options=_CONTAINERS) as container:
                if not container.streams.video:
                    raise Unreadable(code, "The file has no video track.", _AGAIN, self.name)
                yield container
        except av.FFmpegError as error:
            if not isinstance(error, OSError):  # FFmpeg also calls a cut file an I/O error.
                raise_machine_fault(error)
            problem = f"The video cannot be read: {error.strerror}."
            raise Unreadable(code, problem, _AGAIN, self.name) from None

    def _demuxed_times(self) -> NDArray[np.float64]:
        times = []
        with self._opened("video-unreadable") as container:
            for packet in container.demux(video=0):
                if packet.size and not packet.is_discard:
                    at = packet.dts if packet.pts is None else packet.pts
                    times.append(float((at or 0) * packet.time_base))
                if len(times) > MAX_EPISODE_FRAMES:
                    problem = f"The video has more than {MAX_EPISODE_FRAMES:,} frames."
                    raise Unreadable("limit-exceeded", problem, "Split it.", self.name)
        return np.sort(times)

    def _decoded(self) -> Iterator[Picture]:
        with self._opened("picture-undecodable") as container:
            container.streams.video[0].codec_context.options = {"err_detect": "explode"}
            count = 0
            for count, frame in enumerate(container.decode(video=0), 1):  # noqa: B007
                if frame.format.name.startswith("gray16"):
                    picture = frame.to_ndarray()
                else:
                    picture = convert(frame, "rgb24").to_ndarray()
                yield np.rot90(picture, round(frame.rotation / 90))
        if count != self.count:  # The pictures after a lost one would meet the wrong rows.
            problem = f"Only {count} of the video's {self.count} frames can be decoded."
            raise Unreadable("picture-undecodable", problem, _AGAIN, self.name)

    def _picked(self, pictures: Iterable[Picture], picks: Ints) -> Iterator[Picture]:
        repeats = np.bincount(picks, minlength=self.count).tolist()
        for picture, count in zip(pictures, repeats, strict=False):
            yield from [picture] * count


def first_frames_from(video: Video, times: NDArray[np.float64]) -> Ints:
    """For each time, the first frame at or after it. Times that the video lacks are left off."""
    picks = np.searchsorted(video.times, times - 1e-4)
    return picks[picks < video.count]


def rows_filmed(rows: int, filmed: Mapping[str, int], spare: int, findings: list[Finding]) -> int:
    """Recorders stop their cameras a moment early. Up to `spare` rows are cut for that."""
    name, count = min(filmed.items(), key=lambda item: item[1], default=("", rows))
    if count >= rows:
        return rows
    problem = f"{name} has pictures for {count} of the {rows} rows"
    if rows - count > min(spare, rows // 5):
        raise Unreadable("video-overrun", f"{problem}.", _AGAIN, name)
    remedy = "None needed, unless those rows are part of the task."
    findings.append(Finding("ends-cut", f"{problem}; the rest are cut.", remedy, file=name))
    return count


def read_pictures(paths: Sequence[Path]) -> Iterator[Picture]:
    for path in paths:
        if path.stat().st_size > MAX_PICTURE_BYTES:
            problem = f"A picture file has more than {MAX_PICTURE_BYTES // 2**20} MB."
            raise Unreadable("limit-exceeded", problem, "Exclude this episode.", path.name)
        try:
            picture = decode_image(path.read_bytes())
        except Unreadable as error:
            refuse_lfs_pointer(path)
            finding = error.finding
            raise Unreadable(finding.code, finding.problem, finding.remedy, path.name) from None
        yield picture
