"""Files that hold several episodes in the same arrays: one after another, or in layers.

Taken for one episode, they would give training windows that run from each into the next.
"""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from robomill.core.findings import Unreadable
from robomill.core.fixes import Fix, SetOption, asking, dropping, fix
from robomill.core.vocabulary import words_of
from robomill.sources.arrays import Stored
from robomill.sources.images import is_image
from robomill.sources.last_observation import LEFT_OUT
from robomill.sources.parts import Keys, Parts, keeping, lacking
from robomill.sources.recording import Recording

Values = NDArray[Any]
Arrays = Mapping[str, Stored]

EPISODE = "episodes?|eps?|demos?|traj|trajectory|rollout"
_IDS = re.compile(rf"({EPISODE})( (id|idx|index|num|number)s?)?|.* ({EPISODE}) (id|idx|index)s?")
_LISTS = re.compile(rf"(.* )?({EPISODE}) (start|end|len|length)s?( (idx|index|indices))?|lengths")
_STARTS = re.compile(rf"(.* )?(is first|({EPISODE}) starts?)")
_ENDS = re.compile(rf"(.* )?(is last|time ?outs?|truncat(ed|ions?)|({EPISODE}) ends?)")
# Some recorders set these whenever the task is met, and go on.
_OUTCOMES = re.compile(r"(.* )?(dones?|terminals?|terminated|terminations?)")
_SPLITS = re.compile(r"(split )?(indices|boundaries|splits)")  # As `numpy.split` takes them.
_KINDS = (_IDS, _LISTS, _STARTS, _ENDS, _OUTCOMES, _SPLITS)
_VALID = re.compile(r"(is )?valids?|(valid )?masks?")
_LEAST_STEPS = 16
_MOST_ROWS = 50_000_000


class Place(NamedTuple):
    """Where an episode's frames lie in an array."""

    first: int
    layer: int | None = None  # In an array of (episodes, frames, ...), the episode.
    extra: int = 0  # The rows that follow its last action.


@dataclass(frozen=True)
class Stack:
    key: str
    edges: list[int]  # Each episode's first row, and then the count of all rows.
    steps: int | None = None  # The frames of a layer, with padding, if each episode is one.
    has_last: bool = False  # Whether each episode has an observation after its last action.

    def __len__(self) -> int:
        return len(self.edges) - 1

    def number(self, recording: Recording) -> None:
        recording.numbers = range(len(self))
        recording.numbered = recording.numbers_are_places = True

    def count(self, position: int) -> int:
        return self.edges[position + 1] - self.edges[position]

    def place(self, shape: Sequence[int], position: int) -> Place | None:
        """Return None for an array that is not per frame."""
        extra = self.extra_frames(shape)
        if extra is None or extra > self.has_last:
            return None
        if self.steps:
            return Place(0, position, extra)
        return Place(self.edges[position] + extra * position, None, extra)

    def extra_frames(self, shape: Sequence[int]) -> int | None:
        """How many more an episode has in this array than it has actions, if that is 0 or 1."""
        for extra in (0, 1):
            rows = self.edges[-1] + extra * len(self)
            start = (len(self), self.steps + extra) if self.steps else (rows,)
            if tuple(shape[: len(start)]) == start:
                return extra
        return None

    def add_own_values(self, parts: Parts, arrays: Arrays, position: int) -> list[str]:
        """Add the arrays that have a value for each episode, and return their keys."""
        parts.note(f"The rows are parted into episodes by {self.key}.")
        if self.has_last:
            parts.note(LEFT_OUT)
        keys = [
            key
            for key, own in arrays.items()
            if self.extra_frames(own.shape) is None
            and (own.shape[0] == len(self) or key == self.key)
            and key not in parts.recording.vector_keys((), ())
        ]
        for key in keys:
            if _is(_LISTS, key) or key == self.key:
                parts.leave_out(key, "which tells where the episodes lie")
            else:
                parts.note(f"{key} is taken to hold one value for each episode.")
                parts.add_value(key, arrays[key].layer(position).constant)
        return keys


def may_part_episodes(key: str) -> bool:
    return any(_is(kind, key) for kind in _KINDS)


def numbers_episodes(key: str) -> bool:
    return _is(_IDS, key)


def _is(kind: re.Pattern[str], key: str) -> bool:
    return kind.fullmatch(" ".join(words_of(key))) is not None


def stack_of(
    recording: Recording, arrays: Arrays, rows: int, states: Keys, actions: Keys
) -> Stack | None:
    """`arrays` has all keys with an axis. Return None for a single episode."""
    stated, setting = recording.source.episode_key, recording.source.last_step
    if stated and stated not in arrays:
        raise lacking("episode_key", stated, arrays)
    arrays = {k: own for k, own in arrays.items() if k == stated or not recording.drops(k)}
    stack = _in_layers(recording, arrays, actions) or _in_a_row(arrays, rows, stated)
    if stack is None or setting == "keep":
        return stack
    extras = {key: stack.extra_frames(own.shape) for key, own in arrays.items()}
    inner = 2 if stack.steps else 1
    observed = (
        extras[key]
        for key, own in arrays.items()
        if key in states or is_image(own.shape[inner:], own.dtype, key)
    )
    is_agreed = setting == "drop" or 0 not in observed
    is_longer = 1 in extras.values() and 1 not in map(extras.get, actions)
    return replace(stack, has_last=is_agreed and is_longer)


def _in_layers(recording: Recording, arrays: Arrays, actions: Keys) -> Stack | None:
    """An action of (episodes, frames, values) may also be a chunk of actions for each frame."""
    key = recording.source.episode_key or next(filter(arrays.get, actions), None)
    if key is None or len(shape := arrays[key].shape) < 3:
        return None
    count, steps = shape[:2]
    if not recording.source.episode_key:
        if steps < _LEAST_STEPS or recording.keeps(key):
            return None
        problem = f"{key} has the shape {shape}, which may be {count} episodes of {steps} frames."
        fixes = _parting(key), keeping(key, "If each of its rows is one frame, keep it so")
        raise Unreadable("setting-needed", problem, fixes=fixes)
    lengths = np.full(count, steps)
    for name, own in arrays.items():  # The rest of a layer is padding.
        if own.shape == (count,) and _is(_LISTS, name) and "len" in name.lower():
            lengths = own.whole()
        elif own.shape == (count, steps) and _is(_VALID, name):
            lengths = steps - np.argmax(own.whole()[:, ::-1] != 0, axis=1)
    if lengths.dtype.kind not in "iuf" or not np.isin(lengths, np.arange(1, steps + 1)).all():
        problem = f"{key} holds {steps} frames an episode, which the stored lengths do not fit."
        raise Unreadable("length-mismatch", problem)
    return Stack(key, [0, *np.cumsum(lengths, dtype=int).tolist()], steps) if count else None


def _in_a_row(arrays: Arrays, rows: int, stated: str | None) -> Stack | None:
    marks = {
        key: own.whole().ravel()
        for key, own in arrays.items()
        if (key == stated or may_part_episodes(key))
        and math.prod(own.shape) == own.shape[0] <= _MOST_ROWS
        and own.shape[0] > (not _is(_SPLITS, key))
    }
    # An episode ends at either kind of flag: by its outcome, or at the time limit.
    endings = [key for key in marks if _is(_ENDS, key) or _is(_OUTCOMES, key)]
    endings = [key for key in endings if _are_flags(marks[key], rows)]
    for key in endings:
        marks[key] = np.any([marks[other] for other in endings], axis=0)
    for key in [stated] if stated else sorted(marks, key=_is_doubtful):
        if key in marks and len(starts := _starts(key, marks[key], rows, bool(stated))):
            if not stated and (_is_doubtful(key) or 2 * len(starts) >= rows):
                raise unsure(key, len(starts) + 1)
            return Stack(key, [0, *starts.tolist(), rows])
    return None


def _is_doubtful(key: str) -> bool:
    return _is(_OUTCOMES, key) or _is(_SPLITS, key)


def _parting(key: str) -> Fix:
    return fix("If they are, part them", SetOption("episode_key", key))


def unsure(key: str, count: int) -> Unreadable:
    problem = f"The rows may be {count} episodes, as {key} shows."
    return Unreadable("setting-needed", problem, fixes=(_parting(key), as_one(key)))


def as_one(key: str) -> Fix:
    return dropping("If it is one episode, drop that key", key)


def _are_flags(values: Values, rows: int) -> bool:
    is_column = len(values) == rows and values.dtype.kind in "biuf"
    return is_column and bool(np.isin(values, (0, 1)).all())


def _starts(key: str, values: Values, rows: int, is_stated: bool) -> Values:
    """The first rows of all episodes but the first."""
    if len(values) != rows:
        is_list = values.dtype.kind in "iuf" and (
            is_stated or _is(_LISTS, key) or _is(_SPLITS, key)
        )
        return _listed_starts(key, values, rows, is_stated) if is_list else values[:0]
    is_flagged = any(_is(kind, key) for kind in (_STARTS, _ENDS, _OUTCOMES)) or values.dtype == bool
    if is_flagged and _are_flags(values, rows):
        flags = values.astype(bool)
        # A task that is done, then undone and done again, stays so for several rows.
        if not is_stated and (flags.sum() < 2 or 4 * (flags[1:] & flags[:-1]).sum() >= flags.sum()):
            return values[:0]
        is_start = _is(_STARTS, key) or flags[0]
        return 1 + np.flatnonzero(flags[1:] if is_start else flags[:-1])
    is_measured = values.dtype.kind == "f" and (values != np.floor(values)).any()  # As `eps`.
    if not is_stated and (is_measured or not _is(_IDS, key)):
        return values[:0]
    starts = 1 + np.flatnonzero(values[1:] != values[:-1])
    if len(np.unique(values)) <= len(starts) or (values != values).any():
        problem = f"By {key}, the rows of several episodes are mixed."
        raise Unreadable("setting-needed", problem, "Sort them by episode.", fixes=(as_one(key),))
    return starts


def _listed_starts(key: str, values: Values, rows: int, is_stated: bool) -> Values:
    """The numbers themselves tell whether they are lengths, first rows or last rows."""
    first, last = values[0], values[-1]
    readings = [
        (values.sum() == rows, np.cumsum(values)[:-1]),
        (first == 0, values[1 : -1 if last == rows else None]),
        (last in (rows, rows - 1), values[:-1] + (last != rows)),
        (is_stated or _is(_SPLITS, key), values),
    ]
    for fits, starts in readings:
        if fits and not (starts % 1).any() and (np.diff([0, *starts, rows]) > 0).all():
            return np.asarray(starts, np.int64)
    if _is(_SPLITS, key) and not is_stated:
        return values[:0]
    problem = f"{key} seems to list episodes, but does not add up to the {rows} rows."
    fixes = asking("Name the key that parts them", "episode_key"), as_one(key)
    raise Unreadable("setting-needed", problem, fixes=fixes)
