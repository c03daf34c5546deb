"""A table's own times and frame numbers, as the columns that the checks look at."""

import re
from datetime import UTC, datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robomill.core.columns import to_column
from robomill.core.episode import FRAME_INDEX, TIMESTAMP
from robomill.core.findings import Undecided, Unreadable
from robomill.core.fixes import AskOption, asking
from robomill.core.vocabulary import words_of
from robomill.sources.arrays import Stored
from robomill.sources.folders.table import Fault, Table, is_flat
from robomill.sources.parts import Parts, lacking, without
from robomill.sources.rates import round_rate

_TIME = re.compile(
    r"(?:.*/)?(?:timestamps?|time|stamp|t|elapsed)(?:[_ ]?[(\[]?(s|sec|ms|us|ns)[)\]]?)?", re.I
)
_UNITS = {
    1.0: "s|secs?|seconds?",
    1e3: "ms|msecs?|millis|millisec(ond)?s?",
    1e6: "us|usecs?|micros|microsec(ond)?s?",
    1e9: "ns|nsecs?|nanos|nanosec(ond)?s?",
}
PER_SECOND = tuple(_UNITS)
_TIME_OF_DAY = re.compile(r"\d\d:\d\d:")
_UNIX_TIMES = (1e9, 4e9)  # From 2001 to 2096.
_LONGEST_STEP = 2  # Seconds.
LONGEST_BARE_STEP = 0.9  # A longer one may be the milliseconds of a 1 kHz loop.


def take_clock(table: Table, parts: Parts) -> NDArray[np.float64] | None:
    """Move the time column out of the table. Return its seconds."""
    _join_stamps(table)
    key = _time_key(table, parts)
    counter = table.columns.get(FRAME_INDEX)
    if is_flat(counter) and parts.is_wanted(FRAME_INDEX):
        del table.columns[FRAME_INDEX]
        parts.columns[FRAME_INDEX] = to_column(from_zero(counter.whole()).astype(np.int64))
    if key is None:
        return None
    stored = _stored_times(table, key)
    if not parts.recording.wants(key) or key == TIMESTAMP:
        del table.columns[key]
    times = from_zero(stored)
    step = float(np.median(np.diff(times))) if len(times) > 1 else 0.0
    if "/" in key and len(times) > 1:
        _refuse_other_times(table, key, stored, step)
    unit, fps = unit_named(key) or unit_of_date(stored[0], step), parts.source.fps
    if step == 1 and not unit and fps not in (1, 1000):
        parts.note(f"{key} counts rows, and is checked as their frame numbers.")
        parts.columns[FRAME_INDEX] = to_column(np.nan_to_num(times).astype(np.int64))
        return None
    scale = unit or _ticks_per_second(key, step, fps)
    parts.columns[TIMESTAMP] = to_column(times / scale)
    parts.note(f"Times are read from {key}, and restarted at 0.")
    return np.asarray(stored[0] / scale + times / scale)


def _join_stamps(table: Table) -> None:
    """ROS has a time in two numbers. The column of its seconds gets the fraction."""
    for key, fraction in list(table.columns.items()):
        name = re.sub(r"(?<![a-z])(?:n|nano)(?=sec(ond)?s?$)", "", key)
        whole = table.columns.get(name)
        if name != key and isinstance(whole, Stored) and isinstance(fraction, Stored):
            seconds, nanoseconds = whole.whole(), fraction.whole()
            are_whole = whole.shape == fraction.shape and not (seconds % 1).any()
            if are_whole and nanoseconds.max() < 1e9:
                table.columns[name] = Stored.of(seconds + nanoseconds / 1e9)
                del table.columns[key]


def is_time_key(key: str) -> bool:
    return _TIME.fullmatch(key) is not None


def is_date(seconds: float) -> bool:
    return bool(_UNIX_TIMES[0] <= seconds < _UNIX_TIMES[1])


def rate_of(seconds: NDArray[np.float64]) -> float | None:
    """Gaps count as the rows that they lack, so that they do not lower the rate."""
    steps = np.diff(seconds)
    if not len(steps) or not np.median(steps) > 0:
        return None
    span, counted = steps.sum(), np.rint(steps / np.median(steps)).sum()
    return round_rate(float(counted / span)) if span > 0 and counted > 0 else None


def from_zero(values: NDArray[Any]) -> NDArray[np.float64]:
    values = values.astype(np.int64) if values.dtype.kind in "ub" else values
    return np.asarray(values - values[0], np.float64)


def _time_key(table: Table, parts: Parts) -> str | None:
    stated = parts.source.time_key
    if stated and stated not in table.columns:
        raise lacking("time_key", stated, table.columns)
    named = [key for key in table.columns if is_time_key(key) and not parts.recording.drops(key)]
    return stated or min(named, key=lambda key: "/" in key, default=None)


def _stored_times(table: Table, key: str) -> NDArray[Any]:
    column = table.columns[key]
    if isinstance(column, Fault):
        raise table.refusal(key, column)
    if isinstance(column, Stored) and column.shape[1:] in ((), (1,)):
        times = as_numbers(key, column.whole().ravel())
        for row in np.flatnonzero(~np.isfinite(times)):
            raise table.refusal(key, Fault(f"because it is {times[row]} in row {row + 1}"))
        return times
    texts = column if isinstance(column, list) else ["several values in a row"]
    try:
        return as_numbers(key, texts)
    except ValueError as error:
        problem = f"{key} holds neither numbers nor dates like 2026-01-31T09:00:00 ({error!s:.80})."
        fixes = asking("Name another column", "time_key"), without(key)
        raise Unreadable("setting-needed", problem, file=table.file, fixes=fixes) from None


def as_numbers(key: str, times: NDArray[Any] | list[str]) -> NDArray[Any]:
    """Dates and durations get the unit that `key` names, in which they are read, else seconds.

    Raises ValueError unless all texts are ISO dates, or times of day.
    """
    if isinstance(times, list):
        dates = ("2020-01-01T" + text if _TIME_OF_DAY.match(text) else text for text in times)
        moments = map(datetime.fromisoformat, dates)
        seconds = np.array([at.replace(tzinfo=at.tzinfo or UTC).timestamp() for at in moments])
    elif times.dtype.kind in "Mm":
        seconds = (times - np.zeros(1, times.dtype)) / np.timedelta64(1, "s")
    else:
        return times
    return np.asarray(seconds * (unit_named(key) or 1))


def _refuse_other_times(table: Table, key: str, stored: NDArray[Any], step: float) -> None:
    """The clocks of joined tables must agree, which the check of one of them cannot see."""
    for other in filter(is_time_key, table.columns):
        if other.rpartition("/")[2] == key.rpartition("/")[2]:
            apart = np.abs(_stored_times(table, other).astype(float) - stored) > step / 2
            for row in np.flatnonzero(apart):
                problem = f"In row {row + 1}, {other} and {key} are over half a step apart."
                raise Unreadable("timestamp-gap", problem, file=table.file)


def unit_named(key: str) -> float | None:
    """The ticks per second that a name such as `sent_ms` or `Time (µs)` ends in."""
    *_, last = "", *words_of(re.sub("[µμ]", "u", key))
    return next((scale for scale, words in _UNITS.items() if re.fullmatch(words, last)), None)


def unit_of_date(first: float, step: float) -> float | None:
    """The ticks per second by which this is a date of our days."""
    dated = (scale for scale in PER_SECOND if is_date(first / scale))
    # A clock that counts from a machine's start may pass for a date in a coarser unit.
    return next((scale for scale in dated if step / scale <= _LONGEST_STEP), None)


def _ticks_per_second(key: str, step: float, fps: float | None) -> float:
    """Of a clock that does not tell its unit."""
    if not step > LONGEST_BARE_STEP:
        return 1.0
    if not fps:
        problem = f"{key} moves in steps of {step:g}, and does not say in which unit."
        example = float(np.clip(1000 / step, 0.01, 10_000))
        raise Undecided(problem, "State the rate", AskOption("fps", example))
    return min(PER_SECOND, key=lambda scale: abs(np.log(step * fps / scale)))
