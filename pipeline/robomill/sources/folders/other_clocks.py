"""The rate of a table without a time column, by any other column that keeps time.

Such a column may be a camera's or a message's stamp. So it stays a column, and may jitter.
"""

import contextlib
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robomill.core.columns import to_column
from robomill.core.episode import TIMESTAMP
from robomill.core.findings import Undecided, Unreadable
from robomill.core.fixes import AskOption, SetOption, fix
from robomill.core.vocabulary import words_of
from robomill.sources.arrays import Stored
from robomill.sources.faults import reading
from robomill.sources.folders import clock
from robomill.sources.folders.table import Column, Table
from robomill.sources.parts import Parts
from robomill.sources.rates import round_rate

_TIME_WORD = re.compile(r".*(time|stamp|clock)s?|elapsed")
_MOMENT_WORD = re.compile(
    r"ts?|at|when|start(ed)?|begin|end|sent|recv|received|captured|epoch|wall|mono(tonic)?"
)
_COUNTER_WORD = re.compile(r"index|idx|id|seq|sequence|count(er)?|number|frames?|steps?")
# With these, `s` and `t` are a robot's axes or part of a speed, and `us` is a servo's pulse.
_MOTION_WORD = re.compile(
    r"joints?|axis|q|pos|position|angle|vel|velocity|speed|rad|deg|[cm]?m|per|pwm|pulse|servo|motor"
)
_SAME_RATE = 0.02
_GAP = 1.75  # Steps.
_SHORTEST_STEP = 5e-4  # Seconds.


@dataclass(frozen=True)
class Clock:
    key: str
    ticks: NDArray[np.float64]  # Since the first row.
    per_second: float | None  # None where its unit or its steps leave the rate in doubt.
    first: float

    @property
    def seconds(self) -> NDArray[np.float64] | None:
        return (self.first + self.ticks) / self.per_second if self.per_second else None

    @property
    def frames(self) -> NDArray[np.float64]:
        """The frame that each row is, if those that were lost count too."""
        steps = np.diff(self.ticks) / (np.median(np.diff(self.ticks)) or np.inf)
        return np.cumsum([0, *np.where(steps > _GAP, np.rint(steps), 1)])

    @property
    def rates(self) -> list[float]:
        """One for each unit that it may have."""
        scales = [self.per_second] if self.per_second else clock.PER_SECOND
        return [float(scale * self.frames[-1] / self.ticks[-1]) for scale in scales]

    def shows(self, fps: float, tolerance: float = _SAME_RATE) -> bool:
        """Jitter blurs the rate, the more so in a short episode."""
        steps = np.diff(self.ticks) / np.diff(self.frames)
        blur = min(2 * float(steps.std() / self.ticks[-1]), 0.1)
        return any(abs(fps / rate - 1) <= tolerance + blur for rate in self.rates)

    @property
    def rate(self) -> float:
        """Where the unit is in doubt, the likeliest."""
        rate = min(self.rates, key=lambda rate: abs(np.log(rate / 30)))
        return float(round(rate)) if self.shows(round(rate), 0) else round_rate(rate)


def find_clocks(table: Table, vector_keys: Collection[str]) -> list[Clock]:
    """Those that leave no doubt come first."""
    found = (
        _as_clock(key, times, key in vector_keys)
        for key, column in table.columns.items()
        for times in _as_times(key, column)
    )
    return sorted(filter(None, found), key=lambda own: not own.per_second)


def _as_times(key: str, column: Column) -> Iterator[NDArray[Any]]:
    if isinstance(column, list):
        with contextlib.suppress(ValueError):
            yield clock.as_numbers(key, column)
    elif isinstance(column, Stored) and column.shape[1:] in ((), (1,)):
        values: NDArray[Any] = np.zeros(0)
        with contextlib.suppress(Unreadable), reading():  # That is reported if it is carried.
            values = clock.as_numbers(key, column.whole().ravel())
        if values.dtype.kind in "iuf":
            yield values if np.isfinite(values).all() else values[:0]


def _as_clock(key: str, stored: NDArray[Any], is_in_vector: bool) -> Clock | None:
    if len(stored) < 2 or not stored[-1] > stored[0]:
        return None
    ticks, words = clock.from_zero(stored), words_of(key)
    steps = np.diff(ticks)
    step, is_rising = float(np.median(steps)), bool((steps > 0).all())
    is_even = step > 0 and np.mean(abs(steps - step) <= step / 2) >= 0.7
    is_time = any(map(_TIME_WORD.fullmatch, words))
    is_motion = not is_time and (is_in_vector or any(map(_MOTION_WORD.fullmatch, words)))
    named = None if is_motion else clock.unit_named(key)
    is_time |= not is_motion and any(map(_MOMENT_WORD.fullmatch, words[-1:]))
    is_counter, is_by_one = any(map(_COUNTER_WORD.fullmatch, words[-1:])), step in (1, 2)
    if clock.unit_of_date(stored[0], 0) and not (is_motion or (is_counter and is_by_one)):
        unit = named or clock.unit_of_date(stored[0], step)
        is_sure = is_even and is_rising and (is_time or named or not is_by_one)
        return Clock(key, ticks, unit if is_sure else None, float(stored[0]))
    if is_even and (named or (is_time and not is_counter and not is_by_one)):
        unit = named or (1.0 if _SHORTEST_STEP < step < 1 else None)
        return Clock(key, ticks, unit if is_rising else None, float(stored[0]))
    return None


def rate_by(
    clocks: Sequence[Clock], parts: Parts, stated: float | None, video_fps: float | None
) -> float | None:
    """A video's header is only what its writer was told, so it counts where no clock objects."""
    clocks = [own for own in clocks if own.per_second] or clocks
    supposed = parts.source.fps or stated or video_fps
    if not clocks:
        if supposed and not (parts.source.fps or stated):
            parts.note("The table has no clock, so its rate is taken from the video's header.")
        return supposed
    if agreeing := [own for own in clocks if supposed and own.shows(supposed)]:
        _add_times(agreeing[0], parts, supposed)
        return supposed
    first = clocks[0]
    if parts.source.fps or (stated and not first.per_second):
        if first.per_second and not parts.source.retime:
            problem = f"`fps` is {supposed:g}, but {first.key} shows another rate."
            by_it = fix("If that is the rows' clock, go by it", SetOption("fps"))
            parts.report("metadata-differs", problem, by_it, feature=first.key)
        return supposed
    if doubt := _doubt(clocks):
        example = float(np.clip(first.rate, 0.01, 10_000))
        raise Undecided(doubt, "State the rate", AskOption("fps", example))
    _add_times(first, parts, first.rate)
    return first.rate


def _doubt(clocks: Sequence[Clock]) -> str | None:
    first = clocks[0]
    if not first.per_second:
        return f"{first.key} looks like a clock, but its unit is unknown or its steps are uneven."
    for other in (other for other in clocks if not other.shows(first.rate)):
        return f"{first.key} shows {first.rate:g} rows a second, and {other.key} {other.rate:g}."
    return None


def _add_times(own: Clock, parts: Parts, fps: float | None) -> None:
    """Without their jitter, so that the checks see only lost frames and another rate."""
    if fps and own.per_second:
        parts.note(f"The rows keep time by {own.key}.")
        if not parts.recording.drops(own.key):
            parts.columns[TIMESTAMP] = to_column(own.frames / fps)
