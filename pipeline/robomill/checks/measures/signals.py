"""The few numbers of an episode that are kept to compare it with the rest of its source."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from robomill.checks.cameras import Watched
from robomill.checks.measures.glitches import (
    are_all_noise,
    find_copies,
    find_freezes,
    find_jitter,
    find_jumps,
)
from robomill.checks.measures.moments import Moments, take_moments, unpack_moments
from robomill.checks.measures.motion import Floats, Motion, motion_of
from robomill.checks.measures.skill import idle_share, smoothness
from robomill.checks.measures.state_lags import (
    Pairs,
    StateLags,
    completed_lags,
    find_state_lags,
    pairs_of,
)
from robomill.checks.measures.video_lags import find_video_lag
from robomill.core.batch import Array, Batch
from robomill.core.episode import ACTION, STATE
from robomill.core.findings import Finding
from robomill.core.fixes import LEAVE_OUT


class Figures(NamedTuple):
    """Each holds a value per episode, which is NaN where it cannot be told."""

    frames: Floats
    first_frame: Floats  # Where a cut episode starts in its recording.
    idle_share: Floats
    smoothness: Floats
    frozen_first: Floats
    frozen_stop: Floats  # 0 if the state never freezes.
    action_is_target: Floats
    is_all_noise: Floats
    copied_from: Floats  # 0 if the action repeats the state, and 1 if the next state.


class ActionFigures(NamedTuple):
    """Each is (dimensions, episodes)."""

    low: Floats
    high: Floats
    path: Floats
    jitter: Floats
    jitter_first: Floats
    jitter_stop: Floats


class StateFigures(NamedTuple):
    """As ActionFigures. `span` and `step`, the largest, leave the jump out."""

    low: Floats
    high: Floats
    span: Floats
    step: Floats
    jump: Floats  # 0 where there is none.
    jump_frame: Floats  # The first frame after it.
    jump_returns: Floats  # 1 where the value comes back within two frames.
    lag: Floats  # Behind its action.
    fit: Floats  # The correlation at that lag.


class Measured(NamedTuple):
    """What was measured of an episode. Episodes can be compared if the first five are equal."""

    fps: float | None
    action_width: int  # Both are 0 for a single frame, which shows no motion.
    state_width: int
    cameras: tuple[str, ...]  # Only under `deep`.
    counterparts: tuple[int, ...]  # For each dimension of the action, the state's, or -1.
    action_names: tuple[str, ...]
    state_names: tuple[str, ...]
    state_groups: tuple[str, ...]  # That of each dimension, or "".
    has_cameras: bool
    is_damaged: bool = False
    has_differences: bool = False  # A `delta` step has subtracted the state from the action.


class Signals(NamedTuple):
    measured: Measured
    # As float32: Figures, ActionFigures, StateFigures, and each camera's lag and look.
    packed: bytes
    moments: bytes = b""  # These are many, and are stored apart.


def take_signals(
    batch: Batch, first_frames: Sequence[int], watched: Sequence[Watched]
) -> list[Signals]:
    """`watched` holds what each episode's cameras showed in its frames, if they were decoded."""
    spans, actions = batch.spans, batch.dimensions(ACTION)
    both = motion_of(spans, actions, batch.dimensions(STATE))
    action, state = both.part(slice(len(actions))), both.part(slice(len(actions), None))
    pairs = pairs_of(batch)
    groups = tuple(own.group or "" for own in pairs.state.dimensions)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        found = find_state_lags(batch, pairs, action, state)
        moments = list(take_moments(batch, action, state, completed_lags(*found[:2], groups)))
        table = _table(batch, pairs, found, both, action, state, first_frames)
        table = table.T.astype("<f4", order="C")
    names = tuple(batch.names.get(ACTION, ())), tuple(batch.names.get(STATE, ()))
    others = dict(zip(pairs.own.tolist(), pairs.other.tolist(), strict=True))
    paired = tuple(others.get(at, -1) for at in range(len(actions)))
    widths = len(actions), len(groups)
    usual = Measured(batch.fps, *widths, (), paired, *names, groups, batch.has_cameras)
    usual = usual._replace(has_differences=any(own.is_difference for own in pairs.dimensions))
    signals = []
    for at, (row, count, seen) in enumerate(zip(table, spans.lengths, watched, strict=True)):
        measured = usual
        if count < 2:
            measured = usual._replace(action_width=0, state_width=0)
            row = row[: len(Figures._fields)]
        for name, footage in sorted(seen.items()):
            if footage.fault is None and len(footage.marks) == count:
                own = state.episode(spans, at)
                lag = find_video_lag(footage.flow, own, batch.fps) if len(own.span) else None
                row = np.concatenate([row, np.array([lag], "<f4"), footage.look])
                measured = measured._replace(cameras=(*measured.cameras, name))
        signals.append(Signals(measured, row.tobytes(), moments[at]))
    return signals


def _table(
    batch: Batch,
    pairs: Pairs,
    found: StateLags,
    both: Motion,
    action: Motion,
    state: Motion,
    first_frames: Sequence[int],
) -> Floats:
    spans, fps = batch.spans, batch.fps
    lags, fits, are_targets = found
    frozen = np.zeros((2, len(spans.lengths)))
    if len(state.span):
        surest = np.take_along_axis(lags, np.nan_to_num(fits).argmax(axis=0, keepdims=True), 0)
        frozen = find_freezes(spans, state, action, surest[0], fps)
    # Standing still would look late.
    lags[:, 8 * (frozen[1] - frozen[0]) > spans.lengths] = np.nan
    jitter, jumps = find_jitter(spans, action), find_jumps(spans, state, action, fps)
    is_noise = are_all_noise(spans, action, state, jitter[0], are_targets)
    skills = (idle_share(spans, both, fps), smoothness(spans, action))
    # Rounded here, since float32 would move a value that lies halfway.
    rounded = [[round(value, 3) for value in own.tolist()] for own in skills]
    figures = [spans.lengths, first_frames, *rounded, *frozen, are_targets, is_noise]
    figures.append(find_copies(spans, pairs, action, state))
    of_action = ActionFigures(action.low, action.high, action.path, *jitter)
    of_state = StateFigures._make([state.low, state.high, *jumps, lags, fits])
    return np.vstack([np.array(figures), *of_action, *of_state])


# Gives the `moments` of the episodes at these places.
ReadMoments = Callable[[Sequence[int]], Iterable[bytes]]


class Placed(NamedTuple):
    at: int | None  # The episode's place in what was assessed. None stands for the whole source.
    finding: Finding


class Cohort:
    """Episodes of one source with the same rate, widths and cameras, and their signals unpacked.

    The last axis of each array holds its members.
    """

    def __init__(
        self, places: Sequence[int], signals: Sequence[Signals], read: ReadMoments | None = None
    ) -> None:
        self.places, self.signals, self._read = places, signals, read
        self.fps, action_width, state_width, cameras, *_ = signals[0].measured
        self.groups = signals[0].measured.state_groups[:state_width]
        self.unchecked: Counter[tuple[str, str]] = Counter()  # Episodes, by code and reason.
        count = len(places)
        table = np.frombuffer(b"".join([own.packed for own in signals]), "<f4").reshape(count, -1)
        of_action, of_state = len(ActionFigures._fields), len(StateFigures._fields)
        edges = np.cumsum([len(Figures._fields), of_action * action_width, of_state * state_width])
        figures, action, state, seen = np.split(table.T.astype(float, order="C"), edges)
        self.figures = Figures(*figures)
        self.action = ActionFigures(*action.reshape(of_action, action_width, count))
        self.state = StateFigures(*state.reshape(of_state, state_width, count))
        by_camera = dict(zip(cameras, np.split(seen, len(cameras) or 1), strict=False))
        self.looks = {name: own[1:] for name, own in by_camera.items()}
        self.video_lags = {name: own[0] for name, own in by_camera.items()}

    def moments(self, members: Array) -> Moments:
        packed = [self.signals[member].moments for member in members]
        if self._read:
            packed = list(self._read([self.places[member] for member in members]))
        return unpack_moments(packed, len(self.action.low), len(self.state.low))

    def recorded(self, member: int, first: float, stop: float) -> tuple[int, int]:
        """Count frames from the start of the recorded episode, as every finding does."""
        offset = self.figures.first_frame[member]
        return int(first + offset), int(stop + offset)

    def placed(
        self, member: int, finding: Finding, frames: tuple[int, int] | None = None
    ) -> Placed:
        """Add the frames, or else all, the dimension's name, and the fix that always works."""
        measured, at = self.signals[member].measured, finding.dimension
        names, width = measured.state_names, measured.state_width
        if finding.feature == ACTION:
            names, width = measured.action_names, measured.action_width
        name = names[at] if at is not None and len(names) == width else None
        frames = frames or self.recorded(member, 0, self.figures.frames[member])
        fixes = (LEAVE_OUT, *finding.fixes)
        finding = replace(finding, frames=frames, dimension_name=name, fixes=fixes)
        return Placed(self.places[member], finding)

    def cannot_check(self, codes: str, reason: str, members: Array | bool = True) -> None:
        self.unchecked[codes, reason] += int(np.broadcast_to(members, len(self.places)).sum())

    def duration(self, frames: int) -> str:
        seconds = f" ({frames / self.fps:.2f} s)" if self.fps else ""
        return f"{frames} frame{'s' * (frames != 1)}{seconds}"
