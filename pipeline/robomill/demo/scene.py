"""A two-joint arm that reaches for a block, drawn from the front and from its wrist."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

JOINTS = ("shoulder", "elbow", "gripper")
_SIZE = (128, 96)
_GAIN = 0.5  # The share of the way to its target that a joint covers in one frame.


@dataclass(frozen=True)
class Reach:
    state: NDArray[np.float32]
    action: NDArray[np.float32]
    front: NDArray[np.uint8]
    wrist: NDArray[np.uint8]


def _arm(state: NDArray[np.float32]) -> list[tuple[float, float]]:
    points = [(64.0, 84.0)]
    for angle in np.cumsum(state[:2] * 1.4):
        points.append((points[-1][0] + 32 * np.sin(angle), points[-1][1] - 32 * np.cos(angle)))
    return points


def _draw(
    state: NDArray[np.float32], block: tuple[float, float], colour: str
) -> tuple[Image.Image, Image.Image]:
    image = Image.new("RGB", _SIZE, "#dfe7f2")
    draw = ImageDraw.Draw(image)
    draw.rectangle((0, 84, *_SIZE), "#a9855f")
    draw.rectangle((block[0] - 6, block[1] - 6, block[0] + 6, block[1] + 6), colour)
    arm = _arm(state)
    draw.line(arm, "#344054", 5, "curve")
    (x, y), opening = arm[-1], 6 + 3 * float(state[2])
    draw.ellipse((x - opening, y - opening, x + opening, y + opening), outline="#f79009", width=2)
    return image, image.transform(
        _SIZE, Image.Transform.EXTENT, (x - 32, y - 24, x + 32, y + 24), fillcolor="#dfe7f2"
    )


def reach(seed: int, colour: str) -> Reach:
    random = np.random.default_rng(seed)
    start, goal = random.uniform(-0.7, 0.1, 3), random.uniform(0.3, 0.9, 3) * (1, 1, -1)
    start[2] = 0.9
    progress = np.linspace(0, 1, random.integers(40, 70))[:, None]
    path = (start + (goal - start) * (3 - 2 * progress) * progress**2).astype(np.float32)
    targets, states = path[1:], [path[0]]
    for target in targets[:-1]:
        states.append(states[-1] + _GAIN * (target - states[-1]))
    views = [_draw(state, _arm(path[-1])[-1], colour) for state in states]
    front, wrist = (
        np.stack([np.asarray(view) for view in camera]) for camera in zip(*views, strict=True)
    )
    return Reach(np.stack(states), targets, front, wrist)
