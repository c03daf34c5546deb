"""Camera statistics from a few key frames of each episode."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from robomill.core.depth import TOP_CODE, DepthCoding
from robomill.stats.exact import QUANTILES, Stats
from robomill.video.clip import Clip
from robomill.video.decode import FrameReader, shown_image

_PIXELS_PER_EPISODE = 300_000
_MOST_FRAMES = 8
_LONGEST_SIDE = 160


@dataclass(frozen=True)
class Histogram:
    """How often each level occurs in each channel. Histograms add up exactly."""

    packed: NDArray[np.int64]  # The number of frames, and then the counts.

    @property
    def counts(self) -> NDArray[np.int64]:
        return self.packed[1:].reshape(1 if len(self.packed) == TOP_CODE + 2 else 3, -1)

    @classmethod
    def of(cls, images: NDArray[Any]) -> "Histogram":
        if images.ndim == 3:
            return cls(np.append(len(images), np.bincount(images.ravel(), minlength=TOP_CODE + 1)))
        # Pillow counts bytes several times as fast as NumPy, which first widens them.
        stacked = Image.fromarray(images.reshape(-1, *images.shape[2:]))
        return cls(np.array([len(images), *stacked.histogram()]))

    @classmethod
    def from_bytes(cls, data: bytes) -> "Histogram":
        return cls(np.frombuffer(data, "<u4").astype(np.int64))

    def to_bytes(self) -> bytes:
        return self.packed.astype("<u4").tobytes()

    def stats(self, depth: DepthCoding | None) -> Stats:
        return {name: each[0].tolist() for name, each in stats_of_each([self], depth).items()}


def stats_of_each(
    histograms: Sequence[Histogram], depth: DepthCoding | None
) -> dict[str, NDArray[Any]]:
    """Each figure is (histograms, channels, 1, 1), as LeRobot stores it, but for the count."""
    counts = np.stack([histogram.counts for histogram in histograms])
    codes = np.arange(counts.shape[-1])
    levels = depth.from_codes(codes).astype(np.float64) if depth else codes / 255
    running = counts.cumsum(axis=-1)
    total = running[..., -1:]
    mean = (counts * levels).sum(axis=-1, keepdims=True) / total
    spread = (counts * (levels - mean) ** 2).sum(axis=-1, keepdims=True) / total
    values = {"mean": mean, "std": np.sqrt(spread)}
    for name, level in {"min": 0.0, "max": 1.0, **QUANTILES}.items():
        values[name] = levels[(running <= np.round(level * (total - 1))).sum(-1, keepdims=True)]
    frames = np.array([histogram.packed[:1] for histogram in histograms])
    return {name: value[..., None] for name, value in values.items()} | {"count": frames}


class Sampled(NamedTuple):
    clip: Clip
    frames: list[int]  # Counted from the clip's start.
    images: NDArray[Any]


def sample_clip(reader: FrameReader, clip: Clip) -> Sampled:
    """The choice of frames depends on the clip alone, so the result can be cached with it."""
    height, width = reader.index.picture_size
    keys = reader.index.key_frames
    keys = keys[slice(*keys.searchsorted((clip.frames.start, clip.frames.stop)))]
    keys = keys if len(keys) else np.array([clip.first_frame])
    wanted = min(len(keys), _MOST_FRAMES, max(1, _PIXELS_PER_EPISODE // (height * width)))
    chosen = keys[[int((number + 0.5) * len(keys) / wanted) for number in range(wanted)]]
    step = -(-max(height, width) // _LONGEST_SIDE)
    size = (max(1, height // step), max(1, width // step))
    frames = reader.key_frames(chosen)
    images = np.array([shown_image(reader.index, frame, size, blend=False) for frame in frames])
    return Sampled(clip, (chosen - clip.first_frame).tolist(), images)
