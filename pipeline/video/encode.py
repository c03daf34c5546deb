"""Encode pictures into an MP4, a frame at a time."""

import contextlib
import itertools
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import av
import numpy as np

from pipeline.settings.schema import Video
from pipeline.video import depth
from pipeline.video.convert import convert, rgb_frame
from pipeline.video.decode import Picture
from pipeline.video.join import frame_rate

_QUIET_X265 = "log-level=none:open-gop=0:pools=none:frame-threads=1:info=0"


def _encoder(settings: Video, is_depth: bool, width: int) -> tuple[str, dict[str, str], int]:
    """Return the encoder, its options, and a decode delay to add, in frames.

    One thread each: episodes are encoded side by side, and the bytes repeat exactly. The delay is
    that of the B-frames which LeRobot would use; its merge cannot join files that differ in it.
    """
    options = {"crf": str(settings.crf), "g": str(settings.gop), "preset": "veryfast"}
    if is_depth:
        return "libx265", options | {"x265-params": f"{_QUIET_X265}:lossless=1:bframes=0"}, 2
    if settings.codec == "hevc" and width < 64:  # With B-frames, x265 writes past its buffers.
        return "libx265", options | {"x265-params": f"{_QUIET_X265}:bframes=0"}, 2
    if settings.codec == "hevc":
        return "libx265", options | {"x265-params": _QUIET_X265}, 0
    if settings.codec == "av1":
        os.environ.setdefault("SVT_LOG", "1")
        # Faster presets smear sharp detail from one frame into the next.
        return "libsvtav1", options | {"preset": "8"}, 0
    return "libx264", options | {"bf": "0", "preset": "superfast"}, min(settings.gop - 1, 2)


@contextlib.contextmanager
def keeping_priority() -> Iterator[None]:
    """As root, SVT-AV1 makes the thread that opens it real-time, and so all that it later starts.

    Such threads can spin on each other's locks for ever, and starve the machine meanwhile.
    """
    if sys.platform != "linux":
        yield
        return
    policy, priority = os.sched_getscheduler(0), os.sched_getparam(0)
    try:
        yield
    finally:
        if os.sched_getscheduler(0) != policy:
            os.sched_setscheduler(0, policy, priority)


def encode_pictures(
    pictures: Iterable[Picture], target: Path, fps: float, settings: Video, faststart: bool = False
) -> int:
    """Write RGB pictures, or 2-D depth codes, and return how many there were."""
    pictures = iter(pictures)
    first = next(pictures)
    height, width = first.shape[:2]
    is_depth = first.ndim == 2
    is_odd = bool(height % 2 or width % 2)
    if is_odd and settings.codec == "av1":  # SVT-AV1 has no 4:4:4, which odd sizes need.
        settings = settings.model_copy(update={"codec": "h264"})
    pixel_format = depth.PIXEL_FORMAT if is_depth else "yuv444p" if is_odd else "yuv420p"
    name, options, delay = _encoder(settings, is_depth, width)
    count = 0
    layout = {"movflags": "faststart"} if faststart else {}
    with av.open(str(target), "w", format="mp4", options=layout) as container:
        stream = container.add_stream(name, frame_rate(fps), options)
        assert isinstance(stream, av.VideoStream)
        encoder = stream.codec_context
        encoder.height, encoder.width, encoder.pix_fmt = height, width, pixel_format
        encoder.thread_count = 1
        with keeping_priority():
            encoder.open()
        for picture in itertools.chain([first], pictures):
            frame = _depth_frame(picture) if is_depth else convert(rgb_frame(picture), pixel_format)
            frame.pts = count
            container.mux(_delayed(stream.encode(frame), delay))
            count += 1
        container.mux(_delayed(stream.encode(None), delay))
    return count


def _delayed(packets: "list[av.Packet[Any]]", frames: int) -> "list[av.Packet[Any]]":
    for packet in packets:
        assert packet.dts is not None
        packet.dts -= frames
    return packets


def _depth_frame(codes: Picture) -> av.VideoFrame:
    height, width = codes.shape
    frame = av.VideoFrame(width, height, depth.PIXEL_FORMAT)
    padded = np.zeros((height, frame.planes[0].line_size // 2), "<u2")
    padded[:, :width] = codes
    frame.planes[0].update(padded.tobytes())
    return frame
