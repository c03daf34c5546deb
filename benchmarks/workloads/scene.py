"""What the generated robots do, and what their cameras see."""

import numpy as np
from numpy.typing import NDArray

_TILES = np.random.default_rng(7).integers(256, size=(30, 300, 3), dtype=np.uint8)
_MOSAIC = _TILES.repeat(8, axis=0).repeat(8, axis=1)


def motion(take: int, frames: int, joints: int) -> NDArray[np.float32]:
    random = np.random.default_rng([take, joints])
    phase, speed = random.uniform(0, 6, joints), random.uniform(0.03, 0.12, joints)
    return (0.9 * np.sin(phase + np.outer(np.arange(frames), speed))).astype(np.float32)


def view(step: int, height: int, width: int) -> NDArray[np.uint8]:
    """A plain wall over a sliding mosaic, which costs about the bits of a real camera."""
    picture = np.full((height, width, 3), 120 + step % 60, np.uint8)
    rows = height * 5 // 12
    picture[-rows:] = _MOSAIC[:rows].take(3 * step + np.arange(width), axis=1, mode="wrap")
    return picture
