"""Encode pictures into an MP4, a frame at a time."""

import itertools
import os
from collections.abc import Iterable
from pathlib import Path

import av
import numpy as np

from pipeline.settings.schema import Video
from pipeline.video import depth
from pipeline.video.convert import convert, rgb_frame
from pipeline.video.decode import Picture
from pipeline.video.join import frame_rate

_QUIET_X265 = "log-level=none:open-gop=0:pools=none:frame-threads=1:info=0"


def _encoder(settings: Video, is_depth: bool) -> tuple[str, dict[str, str]]:
    """One thread each: episodes are encoded side by side, and the bytes repeat exactly."""
    options = {"crf": str(settings.crf), "g": str(settings.gop), "preset": "veryfast"}
    if is_depth:
        return "libx265", options | {"x265-params": f"{_QUIET_X265}:lossless=1:bframes=0"}
    if settings.codec == "hevc":
        return "libx265", options | {"x265-params": _QUIET_X265}
    if settings.codec == "av1":
        os.environ.setdefault("SVT_LOG", "1")
        # Faster presets smear sharp detail from one frame into the next.
        return "libsvtav1", options | {"preset": "8"}
    return "libx264", options | {"bf": "0", "preset": "superfast"}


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
    name, options = _encoder(settings, is_depth)
    count = 0
    layout = {"movflags": "faststart"} if faststart else {}
    with av.open(str(target), "w", format="mp4", options=layout) as container:
        stream = container.add_stream(name, frame_rate(fps), options)
        assert isinstance(stream, av.VideoStream)
        encoder = stream.codec_context
        encoder.height, encoder.width, encoder.pix_fmt = height, width, pixel_format
        encoder.thread_count = 1
        for picture in itertools.chain([first], pictures):
            frame = _depth_frame(picture) if is_depth else convert(rgb_frame(picture), pixel_format)
            frame.pts = count
            container.mux(stream.encode(frame))
            count += 1
        container.mux(stream.encode(None))
    return count


def _depth_frame(codes: Picture) -> av.VideoFrame:
    height, width = codes.shape
    frame = av.VideoFrame(width, height, depth.PIXEL_FORMAT)
    padded = np.zeros((height, frame.planes[0].line_size // 2), "<u2")
    padded[:, :width] = codes
    frame.planes[0].update(padded.tobytes())
    return frame
