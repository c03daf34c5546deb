"""Run the user's own transforms and checks on an episode, and vet what they give back."""

import copy
import json
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from robomill.core.columns import (
    is_numeric,
    repeated_text,
    table_of,
    text_column,
    to_column,
    to_matrix,
    to_numpy,
    why_not_carried,
)
from robomill.core.episode import ACTION, STATE, TASK, Episode
from robomill.core.findings import Finding, user_code_of
from robomill.core.fixes import LEAVE_OUT
from robomill.core.meaning import Dimension, Meaning
from robomill.core.user_code import UserFunction
from robomill.core.vocabulary import dimensions_named
from robomill.ingest.image_steps import ImageSteps
from robomill.ingest.transforms import with_changed, with_pointers_following
from robomill.ingest.user_episode import EpisodeArrays, Problem
from robomill.sources.selection import RESERVED


def run_transform(
    function: UserFunction, episode: Episode, seen: ImageSteps, id_: str | None
) -> Episode:
    call = function.load()
    cameras = {name: seen.changed(name, camera, []) for name, camera in episode.cameras.items()}
    given = arrays_of(replace(episode, cameras=cameras), id_)
    fixed = (given.fps, dict(given.cameras))
    with function.running(f"on the episode with id {id_}"):
        result = call(given)
        result = given if result is None else result
        if not isinstance(result, EpisodeArrays):
            raise TypeError(f"it must return the episode, not {type(result).__name__}")
        if (result.fps, result.cameras) != fixed:
            raise ValueError("a transform cannot change fps or cameras; an `images` step can")
        episode = with_pointers_following(_taken_back(episode, result), episode)
    return replace(episode, notes=[*episode.notes, f"Transformed by {function.label}."])


def run_check(
    function: UserFunction, episode: Episode, id_: str | None, first_row: int, stretch: float
) -> list[Finding]:
    """Frame n of this episode is frame `first_row + n * stretch` as recorded."""
    call, findings = function.load(), []
    with function.running(f"on the episode with id {id_}"):
        for problem in _problems(call(arrays_of(episode, id_)), function):
            frames = None
            if problem.frames is not None:
                first, stop = (round(frame * stretch, 6) for frame in problem.frames)
                first, stop = first_row + math.floor(first), first_row + math.ceil(stop)
                frames = (first, max(stop, first + 1))
            code = user_code_of(function.name, problem.warning)
            feature = None if problem.feature is None else _text(problem.feature)
            texts = (_text(problem.text), _text(problem.remedy))
            findings.append(
                Finding(code, *texts, feature=feature, frames=frames, fixes=(LEAVE_OUT,))
            )
    return findings


def _text(value: object) -> str:
    return str(value).encode(errors="replace").decode()


def _problems(result: object, function: UserFunction) -> Iterator[Problem]:
    if isinstance(result, bool | np.bool_):
        yield from [] if result else [Problem(f"{function.label} does not hold.")]
    elif isinstance(result, str | Problem):
        yield Problem(result or function.label) if isinstance(result, str) else result
    elif isinstance(result, Iterable) and not isinstance(result, np.ndarray | dict | bytes):
        for item in result:
            yield from _problems(item, function)
    elif result is not None:
        raise TypeError(
            "a check gives True or None to pass, and False, text or Problems to fail, "
            f"not {type(result).__name__}"
        )


def _values(column: pa.ChunkedArray) -> NDArray[Any]:
    return to_numpy(column) if is_numeric(column.type) else np.array(column.to_pylist(), object)


def arrays_of(episode: Episode, id_: str | None) -> EpisodeArrays:
    rows = episode.rows
    return EpisodeArrays(
        {key: _values(rows[key]).copy() for key in rows.column_names if key != TASK},
        {key: list(labels) for key, labels in episode.names.items() if key in rows.column_names},
        rows[TASK][0].as_py(),
        episode.success,
        copy.deepcopy(dict(episode.metadata)),
        episode.fps,
        id_,
        {name: camera.read for name, camera in episode.cameras.items()},
    )


def _taken_back(episode: Episode, data: EpisodeArrays) -> Episode:
    before, count = episode.rows, len(episode.rows)
    if data.success not in (None, True, False):
        raise TypeError("success must be True, False or None")
    columns = {TASK: _tasks(data.columns.pop(TASK, data.task), before[TASK])}
    names = {}
    for key, values in data.columns.items():
        if not isinstance(key, str) or not key or key in (*RESERVED, *episode.cameras):
            raise ValueError(f"no column can be called {key!r}")
        columns[key] = _column(key, np.asarray(values), count)
        names[key] = _names(key, np.shape(values), data, episode)
    if ACTION not in columns or not is_numeric(columns[ACTION].type):
        raise ValueError("the episode must keep an action of numbers")
    rows = table_of(columns)
    meanings = {key: meaning for key, meaning in episode.meanings.items() if key in columns}
    for key in before.column_names:
        if key not in columns or not rows[key].equals(before[key]):
            if key in episode.task_pointers and key in columns:
                raise ValueError(f"{key} points at tasks, and can only be kept or removed")
            is_alike = key in columns and _values(rows[key]).shape == _values(before[key]).shape
            is_alike = is_alike and names.get(key, []) == list(episode.names.get(key, ()))
            episode = with_changed(episode, key, is_alike)
            meanings |= {key: _left_of(meanings[key], is_alike)} if key in meanings else {}
    for key in {ACTION, STATE} & columns.keys():
        if is_numeric(rows[key].type):
            meanings[key] = _meaning_after(episode, key, to_matrix(rows[key]), names[key])
    return replace(
        episode,
        rows=rows,
        names={key: labels for key, labels in names.items() if labels},
        meanings=meanings,
        control=episode.control if rows[ACTION].equals(before[ACTION]) else None,
        success=None if data.success is None else bool(data.success),
        metadata=json.loads(json.dumps(dict(data.metadata), allow_nan=False, default=_plain)),
        task_pointers={key: own for key, own in episode.task_pointers.items() if key in columns},
    )


def _tasks(given: object, before: pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """One text that is still the first frame's leaves the others as they are."""
    if isinstance(given, str):
        return before if given == before[0].as_py() else repeated_text(given, len(before))
    texts: list[Any] = list(given) if isinstance(given, Iterable) else [given]
    if len(texts) != len(before) or not all(isinstance(text, str) for text in texts):
        raise TypeError(f"task must be text, or a text for each of the {len(before)} frames")
    return text_column(texts)


def _left_of(meaning: Meaning, is_alike: bool) -> Meaning:
    """The user's code may have turned positions into steps, so only the settings still count."""
    return meaning.with_dimensions(map(_as_stated, meaning.dimensions) if is_alike else ())


def _as_stated(own: Dimension) -> Dimension:
    return own.detached() if own.origin == "settings" else Dimension(own.group)


def _meaning_after(before: Episode, key: str, values: NDArray[Any], names: list[str]) -> Meaning:
    """A dimension is found again by its name or its place. With its values, it keeps its type."""
    meaning, width = before.meanings.get(key, Meaning()), values.shape[1]
    old_names, old = list(before.names.get(key, ())), meaning.dimensions
    old_values = to_matrix(before.rows[key]) if old else values
    dimensions = list(dimensions_named("", tuple(names), width))
    for at, named in enumerate(dimensions):
        is_known = len(names) == width and names[at] in old_names[: len(old)]
        if (place := old_names.index(names[at]) if is_known else at) >= len(old):
            continue
        if np.array_equal(values[:, at], old_values[:, place], equal_nan=True):
            own = old[place]
        elif is_known or (width == len(old) and names == old_names):
            own = _as_stated(old[place])
        else:
            continue
        # An old name would hide new steps. Positions that are called deltas show in the values.
        if is_known and named.action_type != "delta":
            named = replace(named, action_type=None, origin=None)
        dimensions[at] = (own if place == at else replace(own, rotation=None)).completed(named)
    return meaning.with_dimensions(dimensions)


def _plain(value: object) -> object:
    if not isinstance(value, np.generic | np.ndarray):
        raise TypeError(f"metadata must be plain JSON, and cannot hold {type(value).__name__}")
    return value.tolist()


def _column(key: str, values: NDArray[Any], count: int) -> pa.Array:
    if values.shape[:1] != (count,):
        raise ValueError(f"{key} has the shape {values.shape}, and the episode {count} frames")
    if values.ndim == 1 and all(isinstance(value, str) for value in values):
        return text_column(values.tolist())
    if why := why_not_carried(values.shape[1:], values.dtype):
        raise ValueError(f"{key} cannot be a column: {why}")
    return to_column(values)


def _names(key: str, shape: tuple[int, ...], data: EpisodeArrays, before: Episode) -> list[str]:
    names, width = [_text(name) for name in data.names.get(key, ())], math.prod(shape[1:])
    is_as_before = names == list(before.names.get(key, ())) and (
        key in before.rows.column_names and _values(before.rows[key]).shape == shape
    )
    if names and len(names) != width and not is_as_before:
        raise ValueError(
            f"{key} has {width} values a frame and {len(names)} names; set names[{key!r}] too"
        )
    return names
