"""The forms of a rotation, converted by SciPy."""

import re
import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

ROUNDING = 0.02  # How far from unit length and right angles stored values may lie.
_MOST_RADIANS = 4 * np.pi  # Two turns. Larger angles are degrees.
_MOST_SPEED = 18  # Radians a second. No robot is so fast, and in degrees hardly any so slow.
_LIKELY_STEP = 0.6  # Radians, at any rate.
# In a dimension's name, these tell the old form.
FORM_WORDS = re.compile(r"(q|quat|quaternion|euler|rpy|rotvec|axis|angle|axisangle|rot6d)\W?_?$")


def parts_of(form: str) -> list[str]:
    kind, _, axes = form.partition("_")
    if kind == "rot6d":
        return [f"rot6d_{at}" for at in range(6)]
    if kind == "axis":
        return [f"axis_angle_{axis}" for axis in "xyz"]
    return [f"{kind}_{axis}{'2' * (axis in axes[:at])}" for at, axis in enumerate(axes)]


def departures(values: Floats, form: str) -> Floats:
    """Say how far each frame is from being a rotation: not finite where none can be made of it."""
    with np.errstate(all="ignore"):
        if form.startswith("quat"):
            size = np.linalg.norm(values, axis=1)
            off = np.abs(size - 1)
        elif form.startswith("rot6d"):
            one, other = values[:, :3], values[:, 3:]
            size = np.linalg.norm(np.cross(one, other), axis=1)
            lengths = np.linalg.norm([one, other], axis=2)
            off = np.abs([*(lengths - 1), np.vecdot(one, other)]).max(axis=0)
        else:
            size, off = 1.0 * (np.abs(values).max(axis=1) <= _MOST_RADIANS), np.zeros(len(values))
        return np.where(size > 1e-6, off, np.inf)


def are_unrelated(departures: Floats) -> bool:
    """Rotations may be stored at another length, but not at one that keeps changing."""
    return bool(np.median(departures) > 5 * ROUNDING and np.ptp(departures) > ROUNDING)


def convert(values: Floats, given: str, wanted: str) -> Floats:
    return _values(_rotation(values, given), wanted)


def between(starts: Floats, ends: Floats, form: str) -> Floats:
    """The rotations about fixed axes that turn each start into its end, or NaN."""
    turns = np.full(starts.shape, np.nan)
    if (known := np.isfinite(departures(starts, form) + departures(ends, form))).any():
        turn = _rotation(ends[known], form) * _rotation(starts[known], form).inv()
        turns[known] = _values(turn, form, is_step=True)
    return turns


def in_turn(firsts: Floats, seconds: Floats, form: str) -> Floats:
    return _values(_rotation(seconds, form) * _rotation(firsts, form), form, is_step=True)


def are_degrees(starts: Floats, ends: Floats, form: str, rate: float) -> bool:
    """Of poses and their targets. As radians, they would pass a full turn, or lie too far apart."""
    if form.startswith(("quat", "rot6d")):
        return False
    turns = between(starts, ends, form)
    gaps = _rotation(np.nan_to_num(turns), form).magnitude()
    is_large = (abs(np.hstack([starts, ends])) > 2 * np.pi + _LIKELY_STEP).any(axis=1)
    return bool(is_large.mean() > 0.1 or np.median(gaps) > _longest_step(rate))


def _longest_step(rate: float) -> float:
    return float(np.clip(_MOST_SPEED / rate, _LIKELY_STEP, np.pi))


def can_be_composed(steps: Floats, form: str, rate: float) -> bool:
    """Angles too large for one step are no radians. A step across their seam looks a turn long."""
    sizes, most = abs(steps), _longest_step(rate)
    is_too_large = (sizes > most) & (abs(sizes - 2 * np.pi) > _LIKELY_STEP)
    is_radians = form.startswith(("quat", "rot6d")) or not is_too_large.any()
    return bool(is_radians and np.isfinite(steps).all())


def composed(
    steps: Floats, form: str, rows: NDArray[Any], picks: NDArray[Any], shares: Floats
) -> Floats:
    """Apply each row's steps in turn, about fixed axes. Return these shares of the picked rows."""
    if form == "quat":  # A step is small, so its scalar part is the one near 1.
        form = "quat_wxyz" if abs(steps[:, 0]).sum() > abs(steps[:, 3]).sum() else "quat_xyzw"
    totals = _rotation(np.zeros((len(picks), 3)), "axis_angle")
    turns = np.arange(len(rows)) - rows.searchsorted(rows)  # The first, second... step of its row.
    is_motion = steps.any(axis=1)  # Recorders write "no turn" as zeros, in every form.
    for turn in np.unique(turns[is_motion]):
        now = is_motion & (turns == turn)
        totals[rows[now]] = _rotation(steps[now], form) * totals[rows[now]]
    return _values(_rotation(totals[picks].as_rotvec() * shares, "axis_angle"), form, is_step=True)


def _rotation(values: Floats, form: str) -> Any:
    from scipy.spatial.transform import Rotation  # It takes a third of a second to import.

    kind, _, variant = form.partition("_")
    if kind == "quat":
        return Rotation.from_quat(values, scalar_first=variant == "wxyz")
    if kind == "axis":
        return Rotation.from_rotvec(values)
    if kind == "euler":
        return Rotation.from_euler(variant, values)
    return Rotation.from_matrix(np.stack(_basis(values), axis=1 if variant else 2))


def _values(rotation: Any, form: str, is_step: bool = False) -> Floats:
    kind, _, variant = form.partition("_")
    if kind == "quat":
        return np.asarray(rotation.as_quat(canonical=is_step, scalar_first=variant == "wxyz"))
    if kind == "axis":
        return np.asarray(rotation.as_rotvec())
    if kind == "euler":
        # At gimbal lock the angles are one choice among many, and still the same rotation.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            return np.asarray(rotation.as_euler(variant))
    matrices = rotation.as_matrix() if variant else rotation.as_matrix().swapaxes(1, 2)
    return np.asarray(matrices[:, :2].reshape(-1, 6))


def _basis(values: Floats) -> list[Floats]:
    """Gram-Schmidt, as the 6D form is defined."""
    first = values[:, :3] / np.linalg.norm(values[:, :3], axis=1, keepdims=True)
    third = np.cross(first, values[:, 3:])
    third /= np.linalg.norm(third, axis=1, keepdims=True)
    return [first, np.cross(third, first), third]
