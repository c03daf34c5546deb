"""What robomill writes into an export for its own readers, where the format has no place for it."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError

from pipeline.findings import Unreadable
from pipeline.settings.schema import Ranges
from pipeline.sources.columns import table_of
from pipeline.sources.episode import ACTION, STATE, TASK, Camera, Episode, Frames
from pipeline.video.decode import Picture
from pipeline.video.depth import DepthCoding

LEGEND = "robomill"  # The attribute that holds it.
# The texts that each episode has once.
ID, HASH, SIDE, OUTCOME, SOURCE, METADATA = EPISODE_TEXTS = (
    "episode_id", "episode_hash", "side", "outcome", "source", "metadata",
)  # fmt: skip
OUTCOMES = {True: "success", False: "failure", None: "unknown"}
RECORDED_FRAMES = "recorded_frames"  # Only a padded episode has it.


class Legend(BaseModel, defer_build=True):
    format: Literal[1] = 1
    fps: float = Field(ge=0.01, le=10_000)
    robot_type: str | None
    action_range: Ranges
    features: dict[str, str]  # The LeRobot name of each key. `task` is among them.
    names: dict[str, tuple[str, ...]]  # Of the dimensions, by key.
    depths: dict[str, DepthCoding]
    fillers: tuple[str, ...]  # Keys that only the format asked for.

    def keys_of(self, name: str) -> list[str]:
        return [key for key, feature in self.features.items() if feature == name]


def read_legend(text: Any) -> Legend | None:
    try:
        return None if text is None else Legend.model_validate_json(text)
    except ValidationError:
        problem = f"The attribute {LEGEND} is damaged, or was written by a newer robomill."
        raise Unreadable("unreadable", problem, "Export again, or update robomill.") from None


def restored(episode: Episode, legend: Legend) -> Episode:
    """Return the episode as it was before its export."""
    values = dict(episode.metadata)
    own = {key: values.pop(key, None) for key in (*EPISODE_TEXTS, RECORDED_FRAMES)}
    columns = dict(zip(episode.rows.column_names, episode.rows.columns, strict=True))
    for key in legend.fillers:
        columns.pop(key, None)
    for key in legend.keys_of(TASK):
        if key in columns:
            columns[TASK] = columns.pop(key)
    count, notes = len(episode.rows), list(episode.notes)
    if type(own[RECORDED_FRAMES]) is int and 0 < own[RECORDED_FRAMES] < count:
        count = own[RECORDED_FRAMES]
        notes.append("The frames that an export added as padding are left out.")
    cameras = {
        key: _first(camera, count, legend.depths.get(key))
        for key, camera in episode.cameras.items()
    }
    sides = str(own[SIDE]).split("/") if own[SIDE] else []
    return replace(
        episode,
        rows=table_of(columns).slice(0, count),
        cameras=cameras,
        fps=legend.fps,
        state_keys=[key for key in legend.keys_of(STATE) if key in columns],
        action_keys=legend.keys_of(ACTION),
        names=legend.names,
        splits=list(dict.fromkeys([*episode.splits, *sides])),
        notes=notes,
        earlier_hash=own[HASH] if isinstance(own[HASH], str) else None,
        success={"success": True, "failure": False}.get(str(own[OUTCOME])),
        metadata=(own[METADATA] if isinstance(own[METADATA], dict) else {}) | values,
        built_range=legend.action_range,
    )


def _first(camera: Camera, count: int, depth: DepthCoding | None) -> Camera:
    if not isinstance(camera, Frames):
        return camera

    def read() -> Iterator[Picture]:
        return itertools.islice(camera.read(), count)

    return replace(camera, read=read, depth=depth if camera.depth and depth else camera.depth)
