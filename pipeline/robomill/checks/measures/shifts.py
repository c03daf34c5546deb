"""Plan the `shift` steps that take lags out, and put nothing ahead of its action."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from robomill.core.episode import STATE

ALIKE_FRAMES = 2  # Frames are too coarse to tell more, at least at a low rate.


class Plan(NamedTuple):
    """The frames to shift by. Less than 0 is earlier."""

    state: list[int]  # For each dimension.
    cameras: dict[str, int]

    def steps(self) -> list[dict[str, object]]:
        shifts: list[dict[str, object]] = []
        for by in filter(None, dict.fromkeys(self.state)):
            places = [at for at, own in enumerate(self.state) if own == by]
            chosen = {"dimensions": places} if len(places) < len(self.state) else {}
            shifts.append({"feature": STATE, **chosen, "frames": by})
        shifts += [{"feature": name, "frames": by} for name, by in self.cameras.items() if by]
        return [{"shift": shift} for shift in shifts]


def state_shifts(
    excess: Sequence[float],
    is_wrong: Sequence[bool],
    groups: Sequence[str],
    is_still: Sequence[bool],
) -> list[int]:
    """Each has a value per dimension. `excess` is the lag too many, or NaN if it is unknown.

    Dimensions that lag alike stay in step with each other, and move by the least of their lags.
    """
    shifts: dict[int, int] = {}
    waiting = sorted(
        (at for at, own in enumerate(excess) if not math.isnan(own)), key=excess.__getitem__
    )
    while wrong := [excess[at] for at in waiting if is_wrong[at]]:
        least = min(excess[at] for at in waiting if excess[at] >= wrong[0] - 1)
        alike = [at for at in waiting if least <= excess[at] <= least + ALIKE_FRAMES]
        shifts |= dict.fromkeys(alike, -int(least))
        waiting = [at for at in waiting if at not in alike]
    shifts |= dict.fromkeys(waiting, 0)
    planned = []
    for at, group in enumerate(groups):
        # What cannot be measured goes with its group, where most of that moves as one.
        mates = [by for other, by in shifts.items() if group and groups[other] == group]
        is_led = len(set(mates)) == 1 and 2 * len(mates) >= groups.count(group)
        planned.append(shifts.get(at, mates[0] if is_led else 0))
    moving = {by for by, still in zip(planned, is_still, strict=True) if not still}
    return [*moving] * len(planned) if len(moving) == 1 else planned


def camera_shift(
    lag: float, excess: float, state_lags: Sequence[float], shifts: Sequence[int]
) -> int:
    """A camera's lag counts from the state, so it moves with the state, and then by its own fault.

    Nothing tells which part of the state it was matched to, so it moves as little as any calls for.
    """
    told = [at for at, own in enumerate(state_lags) if not math.isnan(own)]
    moves, excess = [shifts[at] for at in told] or [0], 0 if math.isnan(excess) else excess
    by = min(max(0, min(moves) - excess), max(moves) - excess)
    behind_action = (0 if math.isnan(lag) else lag) + min(
        (state_lags[at] for at in told), default=0
    )
    return int(max(by, -max(0, behind_action)))
