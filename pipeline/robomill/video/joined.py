"""Decode from a video that robomill joined, given only the bytes that the frames need.

Such a file starts with its index, its packets follow in order, and each key frame stands alone.
"""

import contextlib
import io
import struct
from collections.abc import Callable, Iterator
from pathlib import Path

from robomill.core.episode import Picture
from robomill.core.pool import Pool
from robomill.video.bitstream import own_headers
from robomill.video.clip import Clip
from robomill.video.decode import (
    Decoder,
    chosen_frames,
    decode,
    decoder_setup,
    packet_of,
    shown_image,
    start_decoder,
)
from robomill.video.index import JOINED_MARK, index_in

_USUAL_HEAD = 2**16  # Enough for the index of five minutes.
_DATA_HEADER = 16
_BYTES_PER_FRAME = 56  # Of an index in memory.


class JoinedVideo:
    def __init__(self, head: bytes, movie_box: bytes, path: Path, size: int) -> None:
        self._head, self.index = head, index_in(movie_box, path, size)
        self.nbytes = len(head) + _BYTES_PER_FRAME * self.index.frame_count

    @classmethod
    def of(cls, path: Path, size: int, read: Callable[[range], bytes]) -> "JoinedVideo | None":
        """None for a file of release 0.1, which does not say where decoding can start."""
        head = read(range(min(size, _USUAL_HEAD)))
        at = int.from_bytes(head[:4])
        length, kind = struct.unpack(">I4s", head[at : at + 8].ljust(8))
        if kind != b"moov" or (stop := at + length + _DATA_HEADER) > size:
            return None
        head = head[:stop] + (read(range(len(head), stop)) if stop > len(head) else b"")
        movie_box = head[at + 8 : at + length]
        return cls(head, movie_box, path, size) if movie_box.endswith(JOINED_MARK) else None

    def _packets_of(self, clip: Clip) -> range:
        index = self.index
        key = index.key_frames[index.key_frames.searchsorted(clip.first_frame, "right") - 1]
        return range(index.packets.item(key), int(index.packets[clip.frames].max()) + 1)

    def bytes_of(self, clip: Clip) -> range:
        packets = self._packets_of(clip)
        offsets, sizes = self.index.samples.offsets, self.index.samples.sizes
        return range(offsets.item(packets[0]), offsets.item(packets[-1]) + sizes.item(packets[-1]))

    def pictures(
        self, clip: Clip, data: bytes, size: tuple[int, int] | None, decoders: Pool[Decoder]
    ) -> Iterator[Picture]:
        """`data` holds `bytes_of(clip)`. Files with the same headers share `decoders`.

        The packets are made at once, and decoded as the images are taken.
        """
        index, numbers, view = self.index, self._packets_of(clip), memoryview(data)
        stops = index.samples.sizes[numbers.start : numbers.stop].cumsum().tolist()
        pieces = [view[start:stop] for start, stop in zip([0, *stops], stops, strict=False)]
        packets = list(map(packet_of, numbers, pieces))
        headers = index.header, own_headers(bytes(pieces[0]), index.codec, index.config)

        def decoded() -> Iterator[Picture]:
            with decoders.lent(headers, self._new_decoder) as decoder:
                decoder.flush_buffers()
                frames = decode(decoder, packets)
                for frame in chosen_frames(index, frames, clip.first_frame, clip.frame_count):
                    yield shown_image(index, frame, size)

        return decoded()

    def _new_decoder(self) -> contextlib.nullcontext[Decoder]:
        setup = decoder_setup(io.BytesIO(self._head), self.index.path.name)
        return contextlib.nullcontext(start_decoder(setup))
