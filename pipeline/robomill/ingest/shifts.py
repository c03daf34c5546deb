"""Which `shift` steps are applied as one, and how far they move each feature."""

from collections.abc import Sequence

from robomill.core.episode import ACTION, STATE
from robomill.core.settings.transforms import Shift, Transform


def in_groups(steps: Sequence[Transform]) -> list[list[int]]:
    """The places of the steps. Each cut loses rows, so a shift joins the last one if it can."""
    groups: list[list[int]] = []
    for at, step in enumerate(steps):
        met = (own for own in reversed(groups) if step.shift and _stops(steps[own[0]], step.shift))
        if (last := next(met, None)) and steps[last[0]].shift:
            last.append(at)
        else:
            groups.append([at])
    return groups


def _stops(step: Transform, shift: Shift) -> bool:
    """Whether a later shift cannot be moved before this step."""
    if step.delta:
        return shift.feature in (ACTION, STATE)
    if mixing := step.select or step.swap or step.rotation:
        return shift.feature == mixing.feature and shift.dimensions is not None
    return bool(step.python or step.shift)


def moved_by(steps: Sequence[Transform], feature: str) -> int:
    return sum(step.shift.frames for step in steps if step.shift and step.shift.feature == feature)


def rows_left(steps: Sequence[Transform], rows: range) -> range:
    """What these steps will leave, as far as that shows before their dimensions are known."""
    moves = [0, *(moved_by(steps, step.shift.feature) for step in steps if step.shift)]
    return range(rows.start + max(moves), rows.stop + min(moves))


def frames_ahead(steps: Sequence[Transform]) -> int:
    """How many frames after a row, at most, its values and images were recorded."""
    # What moves some dimensions later takes nothing back of what moved others earlier.
    steps = [s for s in steps if not (s.shift and s.shift.frames > 0 and s.shift.dimensions)]
    return -sum(rows_left([steps[at] for at in own], range(0)).stop for own in in_groups(steps))
