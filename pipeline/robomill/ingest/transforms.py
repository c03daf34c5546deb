"""Apply the steps of a source's `transforms`, other than the user's own code."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from robomill.checks.action_types import STEP, signs_of
from robomill.core import rotations
from robomill.core.columns import distinct_texts, is_numeric, to_column, to_matrix, to_numpy
from robomill.core.episode import ACTION, STATE, TASK, Episode
from robomill.core.findings import Finding, Lacking, Unreadable, listed
from robomill.core.layout import meaning_of
from robomill.core.meaning import Dimension, Meaning, counterparts, rotation_runs, width_of
from robomill.core.settings.transforms import (
    Binarize,
    Clip,
    Delta,
    Rotation,
    Scale,
    Shift,
    Swap,
    Transform,
)
from robomill.core.timeline import Timeline
from robomill.core.vocabulary import is_gripper
from robomill.ingest.annotations import with_events_of
from robomill.ingest.conform import with_column, with_meaning
from robomill.ingest.retiming import retimed
from robomill.sources import modality
from robomill.sources.meanings import places_of


class _Column(NamedTuple):
    values: NDArray[Any]
    names: Sequence[str]
    meaning: Meaning  # With a dimension for each value.

    def picked(self, places: Sequence[int]) -> "_Column":
        names = self.names and [self.names[at] for at in places]
        return _Column(self.values[:, places], names, self.meaning.picked(places))


def apply_transform(episode: Episode, transform: Transform, first: int, kept: range) -> Episode:
    """For a step that keeps the rows. Raises Unreadable if it misfits.

    The feature's values end up at the recorded frames from `first` on, of which `kept` stay.
    """
    step, kind = getattr(transform, transform.kind), transform.kind
    if isinstance(step, Rotation):
        episode = _rotate(episode, step, first, kept)
    elif isinstance(step, Delta):
        episode = _to_delta(episode, step)
    elif isinstance(step, Swap):
        episode = _swap(episode, step)
    elif kind == "select":
        column, chosen = _chosen(episode, step, kind)
        is_same = chosen == list(range(column.values.shape[1]))
        episode = _with_values(episode, step.feature, column.picked(chosen), is_same)
    else:
        episode = _map(episode, step, kind)
    if step.feature == ACTION and kind in ("select", "swap", "rotation"):
        episode = _detached(episode)
    return _noted(episode, step.feature, kind)


def _noted(episode: Episode, feature: str, kind: str) -> Episode:
    return replace(episode, notes=[*episode.notes, f"{feature} is changed by a `{kind}` step."])


def _detached(episode: Episode) -> Episode:
    if (meaning := episode.meanings.get(ACTION)) is None:
        return episode
    dimensions = map(Dimension.detached, meaning.dimensions)
    return with_meaning(episode, ACTION, meaning.with_dimensions(dimensions))


def with_changed(episode: Episode, feature: str, keeps_its_dimensions: bool) -> Episode:
    """Let go of what the recording said about a feature, and that holds no longer."""
    if feature == ACTION:
        episode = replace(episode, built_range=None)
    if feature == STATE:
        episode = _detached(episode)
    if episode.task_pointers:  # Then only its states and actions vouch for an earlier hash.
        episode = replace(episode, earlier_hash=None)
    described = episode.modality
    if not described or not modality.describes(described, feature):
        return episode
    if keeps_its_dimensions:
        return replace(episode, modality=modality.without_ranges(described, feature))
    note = f"{modality.FILE} is not carried, because `transforms` changes what {feature} holds."
    return replace(episode, modality=None, notes=[*episode.notes, note])


def with_pointers_following(episode: Episode, before: Episode) -> Episode:
    """Where the task was replaced, no column or paraphrase may keep the old text.

    Both must have the same frames, or a task that was cut off would count as replaced.
    """
    has_texts = episode.task_pointers or episode.annotations.lasting
    if not has_texts or TASK not in before.rows.column_names:
        return episode
    old, new = distinct_texts(before.rows[TASK]), distinct_texts(episode.rows[TASK])
    if old == new and (len(new) == 1 or episode.rows[TASK].equals(before.rows[TASK])):
        return episode
    if len(new) > 1:
        for key in episode.task_pointers:
            episode = _pointing_at_tasks(episode, key, old)
        return episode.without_paraphrases()
    pointers = {
        key: {number: new[0] if text in old else text for number, text in texts.items()}
        for key, texts in episode.task_pointers.items()
    }
    if pointers:
        episode = replace(episode, task_pointers=pointers, earlier_hash=None)
    return episode.without_paraphrases()


def _pointing_at_tasks(episode: Episode, key: str, old: Sequence[str]) -> Episode:
    """Where a column pointed at one of the old tasks, it points at that frame's new one."""
    numbers, texts = to_numpy(episode.rows[key]), episode.task_pointers[key]
    told = np.array([texts.get(number, "") for number in numbers.ravel().tolist()], object)
    tasks = np.repeat(np.array(episode.rows[TASK].to_pylist(), object), numbers[0].size)
    distinct, places = np.unique(np.where(np.isin(told, old), tasks, told), return_inverse=True)
    pointers = {**episode.task_pointers, key: dict(enumerate(distinct.tolist()))}
    episode = with_column(episode, key, to_column(places.reshape(numbers.shape)))
    return replace(episode, task_pointers=pointers, earlier_hash=None)


def _map(episode: Episode, step: Scale | Binarize | Clip, kind: str) -> Episode:
    column, chosen = _chosen(episode, step, kind)
    given, dimensions = column.values[:, chosen], list(column.meaning.dimensions)
    changed = column.values.astype(_real(given))
    if isinstance(step, Binarize):
        levels = np.where(given > step.threshold, step.high, step.low)
        changed[:, chosen] = np.where(np.isfinite(given), levels, given)
        for at in chosen:
            dimensions[at] = Dimension(dimensions[at].group, "absolute", "settings")
    elif isinstance(step, Clip):
        _require_one_each(step, kind, ("low", "high"), len(chosen))
        changed[:, chosen] = np.where(np.isfinite(given), given.clip(step.low, step.high), given)
    else:
        _require_one_each(step, kind, ("factor", "offset"), len(chosen))
        with np.errstate(all="ignore"):  # What is not finite gets its finding later.
            changed[:, chosen] = given.astype(float) * step.factor + step.offset
        factors, offsets = (np.resize(v, len(chosen)).tolist() for v in (step.factor, step.offset))
        for at, factor, offset in zip(chosen, factors, offsets, strict=True):
            dimensions[at] = _scaled(dimensions[at], factor, offset)
    values = changed.reshape(to_numpy(episode.rows[step.feature]).shape)
    names, meaning = episode.names.get(step.feature, ()), column.meaning.with_dimensions(dimensions)
    return _with_values(episode, step.feature, _Column(values, names, meaning), True)


def _scaled(dimension: Dimension, factor: float, offset: float) -> Dimension:
    if not dimension.action_type:  # Only the values can give it one, and they count as scaled.
        return dimension
    scaled = dimension.scaled(factor, offset)
    is_in_own_units = dimension.radians == 1 and not dimension.is_difference
    were_degrees = is_in_own_units and np.isclose(abs(factor), np.pi / 180, rtol=0.03)
    return replace(scaled, radians=float(np.sign(factor))) if were_degrees else scaled


def _swap(episode: Episode, step: Swap) -> Episode:
    """The values were under the wrong names, so the names stay where they are."""
    column, what = _column(episode, step.feature, "swap"), f"{step.feature}, at its `swap` step,"
    one, other = (places_of([own], column.meaning, column.names, what) for own in step.dimensions)
    if len(one) != len(other) or set(one) & set(other):
        problem = f"`swap` cannot exchange {step.feature}{one} and {step.feature}{other}."
        raise Unreadable("setting-wrong", problem, "Give two different parts of equal width.")
    values = column.values.copy()
    values[:, one + other] = values[:, other + one]
    values = values.reshape(to_numpy(episode.rows[step.feature]).shape)
    names = episode.names.get(step.feature, ())
    return _with_values(episode, step.feature, _Column(values, names, column.meaning), True)


def _require_one_each(step: Scale | Clip, kind: str, keys: Sequence[str], dimensions: int) -> None:
    for key in keys:
        if (count := len(getattr(step, key))) not in (1, dimensions):
            problem = f"`{kind}` has {count} of `{key}` for {dimensions} dimensions."
            raise Unreadable("setting-wrong", problem, "Give one, or one per dimension.")


def _to_delta(episode: Episode, step: Delta) -> Episode:
    """Whole rotations become the turn from the state's; other values, the difference."""
    action, chosen = _chosen(episode, step, "delta")
    state, dimensions = _column(episode, STATE, "delta"), list(action.meaning.dimensions)
    pairs = counterparts(action.meaning, state.meaning, action.names, state.names)
    if step.dimensions is None:
        chosen = [at for at in chosen if not is_gripper(dimensions[at].group)]
    for at in chosen:
        if pairs[at] is None or dimensions[at].action_type not in (None, "absolute"):
            why = f"a {dimensions[at].action_type}" if pairs[at] is not None else "not in the state"
            problem = f"`delta` needs positions that the state has too, but action[{at}] is {why}."
            naming = ", or give the state and the action the same `names`" * (pairs[at] is None)
            raise Unreadable("setting-wrong", problem, f"Correct `dimensions`{naming}.")
    with np.errstate(all="ignore"):  # What is not finite gets its finding later.
        signs = signs_of(episode)
    if steps := [at for at in chosen if signs[at] == STEP and not dimensions[at].origin]:
        problem = f"`delta` needs positions, but the state changes by action{steps}, as by steps."
        remedy = "Leave them out of the step. If they are positions, set `action_type: absolute`."
        raise Unreadable("setting-wrong", problem, remedy)
    changed = action.values.astype(np.result_type(_real(action.values), _real(state.values)))
    starts = state.values[:, [pair or 0 for pair in pairs]].astype(float)
    changed[:, chosen] -= starts[:, chosen]
    for run in (run for run in rotation_runs(dimensions) if set(run) <= set(chosen)):
        form = str(dimensions[run.start].rotation)
        forms = {state.meaning.dimensions[pairs[at] or 0].rotation or form for at in run}
        if form == "quat" or forms != {form}:
            problem = f"`delta` needs action{list(run)} and the state in one known form."
            raise Unreadable("setting-wrong", problem, "Put `rotation` steps before it.")
        poses = starts[:, run], action.values[:, run].astype(float), form
        if rotations.are_degrees(*poses, episode.fps or np.inf):
            problem = f"`delta` needs radians, but action{list(run)} or the state seems in degrees."
            remedy = "`scale` both by 0.017453292519943295 first. If they are radians, convert "
            raise Unreadable("setting-wrong", problem, f"{remedy}both to quaternions first.")
        changed[:, run] = rotations.between(*poses)
    for at in chosen:
        own = replace(dimensions[at], zero=0, radians=1, is_difference=True)
        dimensions[at] = own.typed("delta", "settings")
    column = _Column(changed, action.names, action.meaning.with_dimensions(dimensions))
    episode = _with_values(episode, ACTION, column, False)
    return replace(episode, control=None)


def _rotate(episode: Episode, step: Rotation, first: int, kept: range) -> Episode:
    column, chosen = _chosen(episode, step, "rotation")
    values, names, meaning = column
    if len(chosen) != width_of(step.from_):
        problem = (
            f"`rotation` needs {width_of(step.from_)} values for {step.from_}, and "
            f"{step.feature} has {len(chosen)}."
        )
        raise Lacking(problem, "Choose them with `dimensions`.")
    given = values[:, chosen].astype(float)
    errors = rotations.departures(given, step.from_)
    is_rotation, numbers = np.isfinite(errors), first + np.arange(len(given))
    is_kept = (numbers >= kept.start) & (numbers < kept.stop)
    bad = np.flatnonzero(is_kept & ~(errors <= rotations.ROUNDING))
    if len(bad):
        is_usable = is_rotation[bad].all()
        at = bad[0] if is_usable else bad[~is_rotation[bad]][0]
        problem = (
            f"{step.feature}{chosen} is no {step.from_} in {len(bad)} frames, such as "
            f"[{listed(f'{value:.3g}' for value in given[at])}] at frame {numbers[at]}."
        )
        remedy = "Check `dimensions` and `from` of the `rotation` step. Angles must be radians."
        if not is_usable or rotations.are_unrelated(errors[is_kept]):
            raise Unreadable("rotation-invalid", problem, remedy)
        problem += " It is normalised."
        frames = (int(numbers[bad[0]]), int(numbers[bad[-1]]) + 1)
        finding = Finding("rotation-inexact", problem, remedy, feature=step.feature, frames=frames)
        episode = replace(episode, findings=[*episode.findings, finding])
    others = [at for at in range(values.shape[1]) if at not in chosen]
    place = min(chosen)
    turned = np.full((len(given), width_of(step.to)), np.nan)  # A NaN stays only in what is cut.
    if is_rotation.any():
        turned[is_rotation] = rotations.convert(given[is_rotation], step.from_, step.to)
    parts = [values[:, :place], turned, values[:, others[place:]]]
    if names:
        rest = [names[at] for at in others]
        new = _rotation_names([names[at] for at in chosen], step.to, rest)
        names = [*rest[:place], *new, *rest[place:]]
    dimensions = list(meaning.picked(others).dimensions)
    turn = replace(meaning.dimensions[place], rotation=step.to, zero=0, radians=1)
    dimensions[place:place] = [turn] * width_of(step.to)
    values = np.hstack(parts).astype(_real(values))
    column = _Column(values, names, meaning.with_dimensions(dimensions))
    return _with_values(episode, step.feature, column, False)


def _rotation_names(old: Sequence[str], form: str, taken: Sequence[str]) -> list[str]:
    """left_qx, left_qy, ... become left_rot6d_0, left_rot6d_1, ..."""
    words = zip(*(re.findall(r"[^_./ -]*[_./ -]", name) for name in old), strict=False)
    shared = [same[0] for same in itertools.takewhile(lambda same: len(set(same)) == 1, words)]
    start = "".join(word for word in shared if not rotations.FORM_WORDS.match(word))
    names = plain = [start + part for part in rotations.parts_of(form)]
    number = 1
    while set(names) & set(taken):
        number += 1
        names = [f"{name}_{number}" for name in plain]
    return names


def shifted(episode: Episode, steps: Sequence[Shift]) -> tuple[Episode, int]:
    """Apply them as one. Also return how many rows they cut off the start."""
    moves: dict[str, Any] = {}  # One number, or one for each dimension.
    for step in steps:
        feature, places = step.feature, np.array(1)
        if feature not in episode.cameras and feature not in episode.rows.column_names:
            raise _lacking("shift", feature, [*episode.rows.column_names, *episode.cameras])
        if step.dimensions is not None:
            column, chosen = _chosen(episode, step, "shift")
            places = np.isin(range(column.values.shape[1]), chosen)
        moves[feature] = moves.get(feature, 0) + step.frames * places
        episode = _noted(episode, feature, "shift")
    distinct = set(np.hstack([0, *moves.values()]).tolist())
    first, stop = max(distinct), len(episode.rows) + min(distinct)
    if first >= stop:
        problem = f"A `shift` by {listed(sorted(distinct - {0}))} leaves none of its "
        raise Unreadable("empty-episode", f"{problem}{len(episode.rows)} frames.", "Shift by less.")
    moved = {by: retimed(episode, Timeline.of_frames(first - by, stop - by)) for by in distinct}
    episode = moved[0]
    for feature, own in moves.items():
        if feature in episode.cameras:
            cameras = {**episode.cameras, feature: moved[own].cameras[feature]}
            episode = replace(with_events_of(feature, moved[own], episode), cameras=cameras)
        elif not own.ndim:
            episode = with_column(episode, feature, moved[own].rows[feature])
        else:
            parts = [to_matrix(moved[by].rows[feature])[:, at] for at, by in enumerate(own)]
            values = np.column_stack(parts).reshape(to_numpy(episode.rows[feature]).shape)
            episode = with_column(episode, feature, to_column(values))
    return episode, first


def _lacking(kind: str, feature: str, present: Sequence[str]) -> Unreadable:
    problem = f"`{kind}` needs {feature}, which the episode lacks. It has {listed(present, 40)}."
    return Lacking(problem, "Use the name that the feature has in the output.")


def _column(episode: Episode, feature: str, kind: str) -> _Column:
    numeric = [column.name for column in episode.rows.schema if is_numeric(column.type)]
    numeric = [name for name in numeric if name not in episode.task_pointers]
    if feature not in numeric:
        raise _lacking(kind, f"the numbers {feature}", numeric)
    values, names = to_matrix(episode.rows[feature]), episode.names.get(feature, ())
    meaning, width = meaning_of(episode, feature), values.shape[1]
    meaning = meaning.with_dimensions(meaning.dimensions or [Dimension()] * width)
    return _Column(values, list(names) if len(names) == width else [], meaning)


def _chosen(episode: Episode, step: Any, kind: str) -> tuple[_Column, list[int]]:
    """Also return the places of the step's dimensions."""
    column = _column(episode, step.feature, kind)
    wanted = step.dimensions or range(column.values.shape[1])
    what = f"{step.feature}, at its `{kind}` step,"
    return column, places_of(wanted, column.meaning, column.names, what)


def _real(values: NDArray[Any]) -> np.dtype[Any]:
    """The narrowest float, of 32 bits or more, that holds the values."""
    return np.result_type(values.dtype, np.float32)


def _with_values(episode: Episode, feature: str, column: _Column, is_alike: bool) -> Episode:
    labels = {key: own for key, own in {**episode.names, feature: column.names}.items() if own}
    if meaning_of(episode, feature).dimensions:
        episode = with_meaning(episode, feature, column.meaning)
    episode = with_column(replace(episode, names=labels), feature, to_column(column.values))
    return with_changed(episode, feature, is_alike)
