"""Decode chosen frames of an MP4, feeding FFmpeg's decoder straight from the index."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import av
import numpy as np

from robomill.core import depth
from robomill.core.episode import Picture
from robomill.core.errors import raise_machine_fault
from robomill.core.findings import Unreadable
from robomill.video.convert import convert, rgb_frame
from robomill.video.index import Ints, VideoIndex, read_index
from robomill.video.samples import COPY_AGAIN

Decoder = av.VideoCodecContext
Packet: TypeAlias = "av.Packet[Any]"
Setup = tuple[str, bytes | None, int, int]


class FrameReader(contextlib.ExitStack):
    """Random access to the frames of one video. Not to be shared between threads."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.index = index = read_index(path)
        self._decoder = new_decoder(index)
        # Looking into the packets takes long, and joined files need none of it.
        self._stream = None if index.is_joined else index.bitstream
        self._entries = self._stream.entries if self._stream else index.samples.keys
        self._entry_frames = np.flatnonzero(self._entries[index.packets])
        self._file = self.enter_context(path.open("rb", buffering=0))

    def frames(self, first: int, count: int) -> Iterator[av.VideoFrame]:
        """Yield frames as they are stored. `shown_image` turns one into the image that is shown."""
        return chosen_frames(self.index, self._decode(first, count), first, count)

    def key_frames(self, numbers: Ints) -> list[av.VideoFrame]:
        """Those that may follow any stream are decoded in one go, with no flush between them."""
        packets, stream = self.index.packets[numbers].tolist(), self.index.bitstream
        if not stream.carried and stream.restarts[packets].all():
            self._decoder.flush_buffers()
            with contextlib.suppress(av.FFmpegError):  # `frames` then names the frame and cause.
                frames = list(decode_packets(self._decoder, self._file, self.index, packets))
                if [frame.pts for frame in frames] == packets:
                    return frames
        return [frame for number in numbers.tolist() for frame in self.frames(number, 1)]

    def _decode(self, first: int, count: int) -> Iterator[av.VideoFrame]:
        packets = self.index.packets[first : first + count]
        if not len(packets):
            return
        before = int(np.searchsorted(self._entry_frames, first, side="right"))
        start = int(self.index.packets[self._entry_frames[before - 1]]) if before else 0
        decoder, headers = self._decoder, b""
        if self._stream and (self._stream.carried or not self._entries[start]):
            # Flushing keeps headers. And a stream cut in an open GOP names frames that it lacks.
            decoder = new_decoder(self.index, is_strict=bool(self._entries[start]))
            headers = self._stream.headers_before(start)
        else:
            decoder.flush_buffers()
        needed = range(start, int(packets.max()) + 1)
        yield from decode_packets(decoder, self._file, self.index, needed, headers)

    def pictures(
        self, first: int, count: int, size: tuple[int, int] | None = None
    ) -> Iterator[Picture]:
        return (shown_image(self.index, frame, size) for frame in self.frames(first, count))


def chosen_frames(
    index: VideoIndex, decoded: Iterable[av.VideoFrame], first: int, count: int
) -> Iterator[av.VideoFrame]:
    """Yield exactly these frames, or raise Unreadable."""
    wanted, stop = first, first + count
    cause = "the decoder gave no image for it"
    try:
        for frame in decoded:
            number = int(index.frame_of[frame.pts])
            if number == wanted < stop:
                yield frame
                wanted += 1
            elif wanted < number < stop:
                cause = "the decoder gave a later frame in its place"
                break
    except MemoryError:
        raise
    except av.FFmpegError as error:  # The decoder reads no file, so the data is at fault.
        cause = str(error.strerror)
    if wanted < stop:
        problem = f"Frame {wanted} of {index.path.name} cannot be decoded: {cause}."
        raise Unreadable("picture-undecodable", problem, COPY_AGAIN)


def shown_image(
    index: VideoIndex,
    frame: av.VideoFrame,
    size: tuple[int, int] | None = None,
    blend: bool = True,
) -> Picture:
    """Return RGB bytes, or the 12-bit codes of a depth video, upright."""
    orientation = index.orientation
    size = orientation.turn_size(size) if size else None
    if size is None and (frame.height, frame.width) != index.stored_size:
        size = index.stored_size  # As FFmpeg does when a stream changes its size.
    if frame.format.name == depth.PIXEL_FORMAT:
        codes = frame.to_ndarray().copy()  # The decoder may still refer to the frame.
        return orientation.turn(resize_nearest(codes, size) if size else codes)
    image = convert(frame, "rgb24", size, "AREA" if blend else "POINT").to_ndarray()
    return orientation.turn(image)


def new_decoder(index: VideoIndex, is_strict: bool = True) -> Decoder:
    return start_decoder(_setup_of(index), is_strict)


def start_decoder(setup: Setup, is_strict: bool = True) -> Decoder:
    """A strict decoder fails on damage, where another would paint it over."""
    decoder = av.CodecContext.create(setup[0], "r")
    assert isinstance(decoder, Decoder)
    decoder.extradata, decoder.colorspace, decoder.color_range = setup[1:]
    decoder.thread_count = 1
    decoder.options = {"err_detect": "explode"} if is_strict else {}
    return decoder


@lru_cache(maxsize=8)
def _setup_of(index: VideoIndex) -> Setup:
    return decoder_setup(str(index.path), index.path.name)


def decoder_setup(file: str | BinaryIO, name: str) -> Setup:
    """With the colour tags, since the container may state them in place of the stream."""
    try:
        with av.open(file, "r") as container:
            stored = container.streams.video[0].codec_context
            return stored.name, stored.extradata, stored.colorspace, stored.color_range
    except (av.FFmpegError, IndexError, AttributeError, UnicodeError) as error:
        raise_machine_fault(error)
        problem = f"No decoder can be set up for {name}: {error}."
        raise Unreadable("picture-undecodable", problem, COPY_AGAIN) from None


def decode_packets(
    decoder: Decoder,
    file: BinaryIO,
    index: VideoIndex,
    packets: Iterable[int],
    headers: bytes = b"",
) -> Iterator[av.VideoFrame]:
    """`headers` go before the first packet."""
    before = itertools.chain([headers], itertools.repeat(b""))
    stored = (packet_of(at, next(before) + index.read_packet(file, at)) for at in packets)
    return decode(decoder, stored)


def packet_of(number: int, data: bytes | memoryview) -> Packet:
    """Its frame will have the number as its pts."""
    packet = av.Packet(len(data))  # Allocated by FFmpeg, with the padding it expects.
    packet.update(data)  # type: ignore[arg-type]
    packet.pts = number
    return packet


def decode(decoder: Decoder, packets: Iterable[Packet]) -> Iterator[av.VideoFrame]:
    return itertools.chain.from_iterable(map(decoder.decode, itertools.chain(packets, [None])))


def resize_nearest(image: Picture, size: tuple[int, int]) -> Picture:
    """Depth must not be blended: the mean of a near and a far point lies on neither."""
    rows, columns = (
        ((np.arange(new) + 0.5) * old / new).astype(int)
        for new, old in zip(size, image.shape, strict=False)
    )
    return np.asarray(image[np.ix_(rows, columns)])


def resize_all(images: Iterable[Picture], size: tuple[int, int]) -> Iterator[Picture]:
    for image in images:
        if image.ndim == 2:
            yield resize_nearest(image, size)
        else:
            yield convert(rgb_frame(image), "rgb24", size).to_ndarray()
