"""The one mapping of time: what each output row gets of the recorded samples, by their kind.

Times are whole numbers that never decrease: frame numbers, or a log's nanoseconds. Values have a
sample in each row.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from robomill.core import rotations
from robomill.core.meaning import Dimension, Kind, rotation_runs

Array = NDArray[Any]
Times = NDArray[np.int64]


def nearest(times: Times, wanted: Times) -> Times:
    """For each wanted time, the place of the nearest of `times`. Of equal ones it is the last."""
    before = latest(times, wanted)
    after = latest(times, times[(before + 1).clip(max=len(times) - 1)])
    return np.where(abs(wanted - times[before]) <= times[after] - wanted, before, after)


def latest(times: Times, wanted: Times) -> Times:
    return (np.searchsorted(times, wanted, side="right") - 1).clip(0)


def happened(values: Array) -> NDArray[np.bool_]:
    return np.asarray(values.reshape(len(values), -1).any(axis=1))


@dataclass(frozen=True)
class Timeline:
    """A row's step lasts until the next row. What happens in no step counts for nothing."""

    rows: Times  # When each output row was recorded.
    stop: int  # When the last step ends.

    @classmethod
    def of_frames(cls, start: int, stop: int) -> Self:
        return cls(np.arange(start, stop), stop)

    @classmethod
    def at_rate(cls, count: int, fps: float, new_fps: float) -> Self:
        """Each row is the latest whole frame, so that an action stays with its state and image."""
        ticks = np.arange(max(1, int(np.ceil(count * new_fps / fps - 1e-6))))
        rows = np.floor(ticks * fps / new_fps + 1e-6).astype(np.int64)
        return cls(rows.clip(max=count - 1), count)

    @property
    def ends(self) -> Times:
        """The last frame of each row's step."""
        return np.asarray(np.maximum(self.rows, np.append(self.rows[1:], self.stop) - 1))

    def within(self, times: Times) -> Times:
        """Move what happened before or after the rows into their first or last step."""
        return times.clip(self.rows[0], self.stop - 1)

    def first_rows(self, times: Array) -> Times:
        """The first row that is not before each time, or the number of rows."""
        return self.rows.searchsorted(times)

    def last_rows(self, times: Array) -> Times:
        """The last row that is not after each time, or -1."""
        return self.rows.searchsorted(times, "right") - 1

    def picks(self, times: Times, kind: Kind) -> Times:
        """The sample that each row takes, for the kinds that take one."""
        return (nearest if kind == "measurement" else latest)(times, self.rows)

    def apply(self, values: Array, times: Times, kind: Kind) -> Array:
        if kind == "increment":
            return self._summed(values, times)
        if kind == "event":
            return self._events(values, times)
        return values[self.picks(times, kind)]

    def commands(
        self, values: Array, times: Times, dimensions: Sequence[Dimension], rate: float
    ) -> Array:
        """Hold the targets of an action, sum its deltas and compose their rotations.

        Rows that repeat one frame share its motion evenly. `rate` is that of the values, a second.
        """
        held = values[self.picks(times, "target")]
        is_delta = np.array([dimension.kind == "increment" for dimension in dimensions])
        if not is_delta.any():
            return held
        zero, radians = np.array([(own.zero, own.radians) for own in dimensions]).T
        steps, inside, last = values - zero, self._inside(times), latest(self.rows, self.rows)
        shares = 1 / (last + 1 - self.rows.searchsorted(self.rows))[:, None]
        moves = self._summed(steps, times)[last] * shares
        for run in rotation_runs(dimensions):
            turns, form = steps[inside][:, run] * radians[run], str(dimensions[run.start].rotation)
            if is_delta[run].all() and rotations.can_be_composed(turns, form, rate):
                rows = latest(self.rows, times[inside])
                moves[:, run] = rotations.composed(turns, form, rows, last, shares) / radians[run]
        return np.where(is_delta, moves + zero, held).astype(np.result_type(values, np.float32))

    def _inside(self, times: Times) -> NDArray[np.bool_]:
        return np.asarray((times >= self.rows[0]) & (times < self.stop))

    def _summed(self, values: Array, times: Times) -> Array:
        inside = self._inside(times)
        sums = np.zeros((len(self.rows), *values.shape[1:]), np.result_type(values, np.int64))
        np.add.at(sums, latest(self.rows, times[inside]), values[inside])
        stored = sums.astype(values.dtype)
        return stored if values.dtype.kind in "bf" or (stored == sums).all() else sums

    def _events(self, values: Array, times: Times) -> Array:
        """A pulse stays one row, and a run of them has no holes where rows repeat."""
        happens = happened(values)
        goes_on = happens & np.r_[False, happens[:-1]]
        now = self.picks(times, "label")
        events = np.zeros((len(self.rows), *values.shape[1:]), values.dtype)
        events[goes_on[now]] = values[now[goes_on[now]]]
        counted = happens & self._inside(times)
        events[nearest(self.rows, times[counted])] = values[counted]
        return events
