"""Shifts, cuts, trims and new rates: each is a timeline, which this applies to an episode."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from robomill.core.columns import is_numeric, table_of, to_column, to_numpy
from robomill.core.episode import STATE, Camera, Episode, Frames, Picture
from robomill.core.findings import Unreadable
from robomill.core.layout import meaning_of
from robomill.core.meaning import Kind, Meaning
from robomill.core.timeline import Array, Timeline, Times, happened
from robomill.core.vocabulary import (
    is_beginning,
    is_ending,
    is_next_observation,
    is_outcome,
    meaning_named,
)
from robomill.ingest.annotations import with_annotations_retimed
from robomill.ingest.frame_lists import with_lists_following
from robomill.ingest.time_references import with_references_mapped
from robomill.video.clip import Packets, can_copy

_KEY_FRAME_REACH = 5


def retimed(
    episode: Episode,
    timeline: Timeline,
    is_cut: bool = False,
    new_fps: float | None = None,
    has_outcome: bool = True,
) -> Episode:
    """Rewards and events of frames that get no row go to the nearest row.

    With `is_cut` the user has thrown those frames away, and only how the episode began and ended
    is kept of them. Without `has_outcome`, the final reward and success belong to another episode.
    """
    rows, ends, frames = timeline.rows, timeline.ends, np.arange(len(episode.rows))
    is_frame_by_frame = np.array_equal(rows, frames[rows[0] : timeline.stop])

    def following(key: str, values: Array, meaning: Meaning) -> Array:
        if meaning.kind in (None, "measurement") and is_next_observation(key):
            return np.asarray(values[ends])
        if not meaning.dimensions:
            keeps_end = is_ending(key) and (has_outcome or not is_outcome(key))
            return _values(key, values, meaning.kind, timeline, is_cut, keeps_end)
        flat, rate = values.reshape(len(values), -1), episode.fps or np.inf
        commands = timeline.commands(flat, frames, meaning.dimensions, rate)
        return commands.reshape(-1, *values.shape[1:])

    def list_following(key: str, items: list[Any]) -> list[Any]:
        values = np.array(items, object)
        if values.size and {type(value) for value in values.ravel()} <= {bool, int, float}:
            values, meaning = np.array(items), meaning_named(key, (), values[0:1].size)
            if values.dtype != object:
                return list(following(key, values, meaning).tolist())
        return [items[row] for row in rows]

    columns = {}
    for key, column in zip(episode.rows.column_names, episode.rows.columns, strict=True):
        meaning = meaning_of(episode, key)
        is_as_recorded = key == STATE or (meaning.dimensions and is_frame_by_frame)
        if is_as_recorded or key in episode.task_pointers or not is_numeric(column.type):
            columns[key] = column.take(to_column(rows))
        else:
            columns[key] = to_column(following(key, to_numpy(column), meaning))
    cameras = {
        name: _camera(camera, ends if is_next_observation(name) else rows, is_cut)
        for name, camera in episode.cameras.items()
    }
    fps = new_fps or episode.fps
    episode = with_references_mapped(episode, timeline, is_cut, fps)
    episode = with_lists_following(episode, list_following)
    episode = with_annotations_retimed(episode, timeline, is_cut)
    return replace(episode, rows=table_of(columns), cameras=cameras, fps=fps)


def _values(
    key: str, values: Array, kind: Kind | None, timeline: Timeline, is_cut: bool, keeps_end: bool
) -> Array:
    frames, happens = np.arange(len(values)), happened(values)
    if kind is None and values.dtype.kind == "b" and not (happens[1:] & happens[:-1]).any():
        kind = "event"  # Flags that never last would vanish between two rows.
    if kind not in ("event", "increment"):
        picks = timeline.picks(frames, "label")
        picks[-1] = frames[-1] if kind == "label" and keeps_end else picks[-1]
        return values[picks]
    if is_beginning(key):
        return np.concatenate([values[:1], np.zeros_like(values[timeline.rows[1:]])])
    times = frames.copy() if is_cut else timeline.within(frames)
    # A reward says how the episode ended only if it is not given in every step.
    if keeps_end and (kind == "event" or not happens[-2:-1].any()):
        times[-1] = timeline.stop - 1
    return timeline.apply(values, times, kind)


def trimmed(episode: Episode, start: int, stop: int) -> Episode:
    """Keep the frames `start:stop`, or a few more if that avoids re-encoding."""
    for first in range(start, max(-1, start - _KEY_FRAME_REACH - 1), -1):
        cut = retimed(episode, Timeline.of_frames(first, stop))
        if all(can_copy(c.clip) for c in cut.cameras.values() if isinstance(c, Packets)):
            return cut
    return retimed(episode, Timeline.of_frames(start, stop))


def as_frames(camera: Camera) -> Frames:
    return camera if isinstance(camera, Frames) else Frames(camera.read, camera.size, camera.depth)


def _camera(camera: Camera, rows: Times, is_cut: bool) -> Camera:
    """After an edit's cut, it does not matter how many images a camera has beyond the rows."""
    if isinstance(camera, Packets) and (np.diff(rows) == 1).all():
        first = camera.clip.first_frame + int(rows[0])
        return replace(camera, clip=replace(camera.clip, first_frame=first, frame_count=len(rows)))
    frames, repeats = as_frames(camera), np.bincount(rows).tolist()

    def read() -> Iterator[Picture]:
        images = frames.read()
        for count, image in zip(repeats, images, strict=False):
            yield from [image] * count
        try:  # A reader may notice only at the end that a camera has too many images, or too few.
            deque(() if is_cut else images, maxlen=0)
        except Unreadable as error:
            if error.finding.code == "length-mismatch":
                raise

    return replace(frames, read=read)
