"""A state or action as a continuous motion, with the figures that every measure starts from."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from robomill.core.batch import Spans

Floats = NDArray[np.float64]

TINY = 1e-30
# Sizes windows where a recording states no rate. No figure in seconds is derived from it.
_USUAL_FPS = 30
FULL_TURNS = (2 * math.pi, 360.0, 4096.0)  # Radians, degrees, and a 12-bit encoder's ticks.
_LARGEST_VALUE = 1e18  # Its square still fits a float32.


class Motion(NamedTuple):
    """Arrays have a row per dimension, with a value per frame or else per episode."""

    values: Floats
    steps: Floats  # To the next frame.
    sizes: Floats  # Of the steps.
    low: Floats
    high: Floats
    span: Floats
    largest: Floats  # The largest step.
    path: Floats  # The sum of all steps' sizes.
    # True for a dimension that only ever snaps between two levels, such as a gripper.
    switches: NDArray[np.bool_]
    # Frees steps of their units, and makes little of a dimension that only trembles.
    weights: Floats

    def part(self, dimensions: slice) -> "Motion":
        return Motion._make([figure[dimensions] for figure in self])

    def episode(self, spans: Spans, at: int) -> "Motion":
        """One episode, for a closer look. Its figures have one value per dimension."""
        own = spans.slices[at]
        steps, sizes = (values[:, own.start : own.stop - 1] for values in (self.steps, self.sizes))
        return Motion._make([self.values[:, own], steps, sizes, *(f[:, at] for f in self[3:])])


def frames_in(seconds: float, fps: float | None, least: int = 1) -> int:
    return max(least, round(seconds * (fps or _USUAL_FPS)))


def centred_unit(rows: Floats) -> Floats:
    """The product of two such rows is their correlation."""
    centred = rows - rows.mean(axis=-1, keepdims=True)
    return np.asarray(centred / (np.sqrt(np.vecdot(centred, centred))[..., None] + 1e-9))


def motion_of(spans: Spans, *columns: Floats) -> Motion:
    """Join columns of (dimensions, frames)."""
    arrays = np.empty((3, sum(map(len, columns)), len(spans.rows)))
    values = np.concatenate(columns, out=arrays[0])
    if not np.vdot(values, values) < _LARGEST_VALUE**2:
        np.nan_to_num(values).clip(-_LARGEST_VALUE, _LARGEST_VALUE, out=values)
    motion = _described(spans, *arrays)
    # A wrap or a flip crosses most of a dimension's span, and a distance of 1 at the least.
    leaps = motion.largest > 0.45 * np.maximum(motion.span, 2)
    changed = [
        _make_continuous(motion.episode(spans, at), np.flatnonzero(leaps[:, at]).tolist())
        for at in np.flatnonzero(leaps.any(axis=0)).tolist()
    ]
    return _described(spans, *arrays) if any(changed) else motion


def _described(spans: Spans, values: Floats, steps: Floats, sizes: Floats) -> Motion:
    """Fills in `steps` and `sizes`."""
    np.abs(spans.steps(values, 1, out=steps), out=sizes)
    low, high = spans.reduce(np.minimum, values), spans.reduce(np.maximum, values)
    span, largest, path = high - low, spans.reduce(np.maximum, sizes), spans.sum(sizes)
    switches = largest > 0.9 * span
    snapping = switches.any(axis=1)
    switches[snapping] &= spans.sum(steps[snapping] ** 2) > (0.95 * largest * path)[snapping]
    weights = span / (path * path + TINY) * ~switches
    return Motion(values, steps, sizes, low, high, span, largest, path, switches, weights)


def _make_continuous(motion: Motion, leaping: list[int]) -> bool:
    """Undo wraps and sign flips in `motion.values`, and tell whether there were any."""
    changed: set[int] = set()
    for dimension in leaping:
        # Restless deltas leap as far, but not out of a calm motion.
        sizes = motion.sizes[dimension] / motion.largest[dimension]
        if dimension not in changed and np.mean((sizes > 0.15) & (sizes < 0.6)) < 0.25:
            changed.update(_unflip(motion, dimension) or _unwrap(motion, dimension))
    return bool(changed)


def _only_snaps(motion: Motion, dimension: int) -> bool:
    """A hand that is sent to -3 or 3 is no angle near a half turn."""
    sizes = motion.sizes[dimension]
    return not sizes[sizes < motion.largest[dimension] / 2].any()


def _unwrap(motion: Motion, dimension: int) -> range:
    steps = motion.steps[dimension]
    for turn in FULL_TURNS:
        if (
            (0.99 if _only_snaps(motion, dimension) else 0.8) * turn
            < motion.largest[dimension]
            <= motion.span[dimension]
            < 1.001 * turn
        ):
            wraps = np.sign(steps) * (motion.sizes[dimension] > 0.8 * turn)
            motion.values[dimension, 1:] -= turn * np.cumsum(wraps)
            return range(dimension, dimension + 1)
    return range(0)


def _unflip(motion: Motion, dimension: int) -> range:
    """A unit quaternion and its negative are one rotation, as are opposite half turns."""
    # An Euler angle that wraps looks like a half turn too, but its neighbours do not follow.
    best_gain, best, best_flips = 0.0, range(0), np.zeros(0, bool)
    for group, flips in _flipping_groups(motion, dimension):
        others = motion.values[[at for at in group if at != dimension]]
        before, after = others[:, :-1][:, flips], others[:, 1:][:, flips]
        gain = (abs(after - before) - abs(after + before)).sum() + (len(group) == 4)
        if gain > best_gain:
            best_gain, best, best_flips = gain, group, flips
    if best:
        motion.values[best.start : best.stop, 1:] *= np.where(np.cumsum(best_flips) % 2, -1, 1)
    return best


def _flipping_groups(motion: Motion, dimension: int) -> Iterator[tuple[range, NDArray[np.bool_]]]:
    """Yield the neighbourhoods that could be a rotation, with the steps at which they flip."""
    frame = int(motion.sizes[dimension].argmax())
    before, after = motion.values[:, frame : frame + 2].T.tolist()
    near = 0.01 if _only_snaps(motion, dimension) else 0.3
    for width, length, slack in ((4, 1.0, 0.01), (3, math.pi, near)):
        for first in range(max(0, dimension - width + 1), min(dimension, len(before) - width) + 1):
            group = slice(first, first + width)
            mirrored = [-value for value in after[group]]
            if math.dist(before[group], mirrored) > 0.3 * length:
                continue
            values = motion.values[group]
            lengths = np.linalg.norm(values, axis=0)
            flips = (values[:, 1:] * values[:, :-1]).sum(axis=0) < -0.7 * length**2
            checked = lengths if width == 4 else lengths[1:][flips]
            if flips.any() and np.abs(checked - length).max() < slack:
                yield range(first, first + width), flips
