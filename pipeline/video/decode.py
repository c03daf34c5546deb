"""Decode chosen frames of an MP4, feeding the decoder straight from the index."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Self

import av
import numpy as np
from numpy.typing import NDArray

from pipeline.findings import Unreadable
from pipeline.video import depth
from pipeline.video.clip import Clip
from pipeline.video.convert import convert, rgb_frame
from pipeline.video.index import read_index

Picture = NDArray[Any]


class FrameReader:
    """Random access to the frames of one video. Not to be shared between threads."""

    def __init__(self, path: Path) -> None:
        self.index = read_index(path)
        try:
            with av.open(str(path)) as container:
                stored = container.streams.video[0].codec_context
                decoder = av.CodecContext.create(stored.name, "r")
                decoder.extradata = stored.extradata
        except (av.FFmpegError, IndexError, AttributeError, UnicodeError) as error:
            problem = f"No decoder can be set up for {path.name}: {error}."
            raise Unreadable("picture-undecodable", problem, "Copy the video again.") from None
        assert isinstance(decoder, av.VideoCodecContext)
        decoder.thread_count = 1
        decoder.options = {"err_detect": "explode"}
        self._decoder = decoder
        self._file = path.open("rb", buffering=0)
        self._frame_of = np.full(len(self.index.pts), -1)
        self._frame_of[self.index.packets] = np.arange(self.index.frame_count)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._file.close()

    def frames(self, first: int, count: int) -> Iterator[av.VideoFrame]:
        wanted = first
        try:
            for number, frame in self._decode(first, count):
                if number == wanted and wanted < first + count:
                    yield frame
                    wanted += 1
        except av.FFmpegError as error:
            cause = error.strerror
        else:
            cause = "the decoder gave no picture for it"
        if wanted < first + count:
            raise Unreadable(
                "picture-undecodable",
                f"Frame {wanted} of {self.index.path.name} cannot be decoded: {cause}.",
                "Copy the video again, or exclude this episode.",
            )

    def _decode(self, first: int, count: int) -> Iterator[tuple[int, av.VideoFrame]]:
        index = self.index
        keys_before = int(np.searchsorted(index.key_frames, first, side="right"))
        start = int(index.packets[index.key_frames[keys_before - 1]]) if keys_before else 0
        stop = int(index.packets[first : first + count].max()) + 1
        self._decoder.flush_buffers()
        for at in [*range(start, stop), None]:
            packet = None
            if at is not None:
                data = os.pread(self._file.fileno(), int(index.sizes[at]), int(index.offsets[at]))
                packet = av.Packet(len(data))  # Allocated by FFmpeg, with the padding it expects.
                packet.update(data)
                packet.pts = at
            for frame in self._decoder.decode(packet):
                yield int(self._frame_of[frame.pts]), frame

    def to_array(
        self, frame: av.VideoFrame, size: tuple[int, int] | None = None, blend: bool = True
    ) -> Picture:
        """Return RGB bytes, or the 12-bit codes of a depth video."""
        if frame.format.name == depth.PIXEL_FORMAT:
            plane = frame.planes[0]
            codes = np.frombuffer(bytes(plane), "<u2").reshape(-1, plane.line_size // 2)
            codes = codes[: frame.height, : frame.width]
            return resize_nearest(codes, size) if size else codes
        return convert(frame, "rgb24", size, "AREA" if blend else "POINT").to_ndarray()

    def pictures(
        self, first: int, count: int, size: tuple[int, int] | None = None
    ) -> Iterator[Picture]:
        return (self.to_array(frame, size) for frame in self.frames(first, count))


def clip_pictures(clip: Clip, size: tuple[int, int] | None = None) -> Iterator[Picture]:
    with FrameReader(clip.path) as reader:
        yield from reader.pictures(clip.first_frame, clip.frame_count, size)


def resize_nearest(picture: Picture, size: tuple[int, int]) -> Picture:
    """Depth must not be blended: the mean of a near and a far point lies on neither."""
    rows, columns = (
        ((np.arange(new) + 0.5) * old / new).astype(int)
        for new, old in zip(size, picture.shape, strict=False)
    )
    return np.asarray(picture[np.ix_(rows, columns)])


def resize_all(pictures: Iterable[Picture], size: tuple[int, int]) -> Iterator[Picture]:
    for picture in pictures:
        if picture.ndim == 2:
            yield resize_nearest(picture, size)
        else:
            yield convert(rgb_frame(picture), "rgb24", size).to_ndarray()
