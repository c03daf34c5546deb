"""Change a frame's size and pixel format."""

import threading
from typing import Any

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

# Later releases of PyAV start threads for each conversion, which costs more than it saves.
_ONE_THREAD: dict[str, Any] = (
    {"threads": 1} if "threads" in str(VideoReformatter.reformat.__doc__) else {}
)
_own = threading.local()


def rgb_frame(picture: NDArray[Any]) -> av.VideoFrame:
    """Wrap the array; from_ndarray would copy it row by row while holding the interpreter."""
    return av.VideoFrame.from_numpy_buffer(
        np.require(picture, np.uint8, ["C", "W"]), format="rgb24"
    )


def convert(
    frame: av.VideoFrame,
    pixel_format: str,
    size: tuple[int, int] | None = None,
    method: str = "AREA",
) -> av.VideoFrame:
    """Setting a converter up costs more than using it, so each thread keeps one per job."""
    converters: dict[object, VideoReformatter] = vars(_own).setdefault("converters", {})
    job = (frame.format.name, frame.height, frame.width, pixel_format, size, method)
    if job not in converters:
        converters[job] = VideoReformatter()
    height, width = size or (frame.height, frame.width)
    method = method if size else "BILINEAR"
    return converters[job].reformat(
        frame, width, height, pixel_format, interpolation=method, **_ONE_THREAD
    )
