"""Changes that the settings ask for: rate, images, size and action scale."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from robomill.checks.action_types import with_signs
from robomill.core.columns import to_column, to_matrix, to_numpy
from robomill.core.episode import ACTION, Camera, Episode, Frames
from robomill.core.findings import Unreadable
from robomill.core.meaning import Dimension, Meaning
from robomill.core.settings.schema import Embodiment, Source, Video
from robomill.core.timeline import Timeline
from robomill.ingest.annotations import without_coordinates
from robomill.ingest.differences import differences_at
from robomill.ingest.image_steps import ImageSteps
from robomill.ingest.retiming import as_frames, retimed
from robomill.video.clip import Packets, can_copy
from robomill.video.decode import resize_all


def conform(
    episode: Episode, source: Source, steps: ImageSteps, embodiment: Embodiment, video: Video
) -> Episode:
    notes: list[str] = []
    recorded, episode, cameras = episode.cameras, steps.apply(episode), {}
    for name, camera in episode.cameras.items():
        was_encoded = isinstance(recorded[name], Packets)
        if embodiment.image_size not in (None, camera.size):
            episode = without_coordinates(episode, name, is_only_resized=True)
        camera = _resize(name, camera, embodiment.image_size, notes)
        if isinstance(camera, Packets) and not can_copy(camera.clip):
            notes.append(f"{name} is re-encoded where its packets cannot be copied as they are.")
            camera = as_frames(camera)
        elif was_encoded and isinstance(camera, Frames):
            notes.append(f"{name} is re-encoded, because its images are changed.")
        if isinstance(camera, Frames) and camera.depth:
            coding = camera.depth
            if video.depth_max is not None:
                coding = replace(coding, depth_max=video.depth_max)
            camera = replace(camera, depth=coding)
            notes.append(
                f"{name} is taken as depth in {coding.unit}, and stored as 12-bit video from "
                f"{coding.depth_min:g} to {coding.depth_max:g} m; values outside are clipped."
            )
        cameras[name] = camera
    ranges = source.action_range
    if source.rescale_actions and len(ranges) in (1, to_matrix(episode.rows[ACTION]).shape[1]):
        actions, (low, high) = to_numpy(episode.rows[ACTION]), np.array(ranges).T
        scaled = (2 * (actions.reshape(len(actions), -1) - low) / (high - low) - 1).clip(-1, 1)
        scaled = scaled.astype(actions.dtype if actions.dtype == np.float64 else np.float32)
        episode = with_column(episode, ACTION, to_column(scaled.reshape(actions.shape)))
        meaning, width = episode.meanings[ACTION], scaled.shape[1]
        factors, offsets = (np.resize(v / (high - low), width).tolist() for v in (2, -high - low))
        dimensions = map(Dimension.scaled, meaning.dimensions, factors, offsets)
        episode = with_meaning(episode, ACTION, meaning.with_dimensions(dimensions))
        notes.append("Actions are rescaled from `action_range` to [-1, 1].")
    return replace(episode, cameras=cameras, notes=[*episode.notes, *notes])


def with_column(episode: Episode, key: str, column: pa.Array) -> Episode:
    rows = episode.rows
    return replace(episode, rows=rows.set_column(rows.column_names.index(key), key, column))


def with_meaning(episode: Episode, key: str, meaning: Meaning) -> Episode:
    return replace(episode, meanings={**episode.meanings, key: meaning})


def resampled(episode: Episode, fps: float | None, signs: str) -> Episode:
    """`signs` are what the episode's values show of its action."""
    if fps is None or episode.fps is None or fps == episode.fps:
        return episode
    how = "skipping" if fps < episode.fps else "repeating"
    note = f"Resampled from {episode.fps:g} to {fps:g} fps by {how} rows and images."
    note += " Video is re-encoded." * any(isinstance(c, Packets) for c in episode.cameras.values())
    action = with_signs(episode.meanings[ACTION], signs)
    if any(own.keeps_rate and own.action_type == "delta" for own in action.dimensions):
        problem = (
            "These deltas cannot change their rate: they were merged from different kinds, or "
            "they or the state were changed after their `delta` step."
        )
        remedy = "Merge their sources at the new rate, with `delta` after the other steps."
        raise Unreadable("setting-wrong", problem, remedy)
    if any(dimension.kind == "increment" for dimension in action.dimensions):
        note += f" Delta actions are {'summed' if fps < episode.fps else 'divided'} to match."
    timeline = Timeline.at_rate(len(episode.rows), episode.fps, fps)
    changed = retimed(with_meaning(episode, ACTION, action), timeline, new_fps=fps)
    if any(own.is_difference for own in action.dimensions):
        places, values = differences_at(episode, timeline)
        actions = to_numpy(changed.rows[ACTION]).copy()
        actions.reshape(len(actions), -1)[:, places] = values
        changed = with_column(changed, ACTION, to_column(actions))
    return replace(changed, meanings=episode.meanings, notes=[*changed.notes, note])


def _resize(name: str, camera: Camera, size: tuple[int, int] | None, notes: list[str]) -> Camera:
    if size is None or size == camera.size:
        return camera
    notes.append(f"{name} is resized from {list(camera.size)} to {list(size)}.")
    return Frames(lambda: resize_all(camera.read(), size), size, camera.depth)
