"""Collect an episode from per-frame arrays, for the formats that store one array per key."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipeline.findings import Finding, Unreadable
from pipeline.settings.schema import ChannelOrder, Orientation
from pipeline.sources.columns import (
    repeated_text,
    table_of,
    text_column,
    to_column,
    why_not_carried,
)
from pipeline.sources.episode import MAX_EPISODE_FRAMES, TASK, Camera, Episode, Recording
from pipeline.sources.pictures import frames_of, is_picture
from pipeline.sources.selection import is_dropped
from pipeline.video.decode import Picture

MAX_NESTING = 32
_MAX_COLUMN_BYTES = 2**31


def first_present(candidates: Iterable[Sequence[str]], keys: Iterable[str]) -> Sequence[str]:
    present = set(keys)
    return next((group for group in candidates if group and present.issuperset(group)), ())


def too_deep(where: str) -> Unreadable:
    problem = f"{where[:120]} is nested more than {MAX_NESTING} levels deep."
    return Unreadable("limit-exceeded", problem, "The file is damaged, or no recording.")


@dataclass
class Parts:
    recording: Recording
    count: int
    columns: dict[str, pa.Array] = field(default_factory=dict)
    cameras: dict[str, Camera] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.count < 1:
            raise Unreadable("empty-episode", "The episode has no frames.", "Exclude it.")
        if self.count > MAX_EPISODE_FRAMES:
            problem = f"The episode has {self.count:,} frames; the limit is {MAX_EPISODE_FRAMES:,}."
            raise Unreadable("limit-exceeded", problem, "Split it, or exclude it.")

    def leave_out(self, key: str, why: str) -> None:
        self.notes.append(f"Dropped {key}, {why}.")
        self.unread.append(key)

    def is_wanted(self, key: str, as_camera: bool = False) -> bool:
        """Ask before reading, so that the settings can get round a damaged array."""
        source = self.recording.source
        name = self.recording.camera_name(key) if as_camera else self.recording.column_name(key)
        if key not in source.named_keys and is_dropped(source, key, name):
            self.leave_out(key, "as `drop` says")
        elif (
            as_camera
            and source.cameras is not None
            and not any(f"{key}/".startswith(f"{chosen}/") for chosen in source.cameras.values())
        ):
            self.leave_out(key, "a camera that `cameras` does not list")
        else:
            return True
        self.unread.append(name)
        return False

    def add_camera(
        self,
        key: str,
        read: Callable[[], Iterable[Picture]],
        orientation: Orientation = "as_stored",
        channel_order: ChannelOrder = "rgb",
    ) -> None:
        frames = frames_of(read)
        self.cameras[key] = replace(frames, orientation=orientation, channel_order=channel_order)

    def add_array(
        self,
        key: str,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        whole: Callable[[], NDArray[Any]],
        each: Callable[[], Iterable[Picture]],
        orientation: Orientation = "as_stored",
    ) -> bool:
        """Add per-frame values of this shape as a camera or a column; say whether they were."""
        as_camera = is_picture(shape, dtype, key)
        if not self.is_wanted(key, as_camera):
            return False
        if as_camera:
            self.add_camera(key, each, orientation)
            if dtype.kind == "f" and not self.cameras[key].depth:
                self.notes.append(
                    f"{key} holds floats, taken as 0..255, or 0..1 while none passes 1.5."
                )
        elif why := why_not_carried(shape, dtype):
            self.leave_out(key, f"because {why}")
            return False
        elif self.count * np.prod(shape, dtype=float) * dtype.itemsize > _MAX_COLUMN_BYTES:
            problem = f"{key} takes more than 2 GB in this episode, which is the limit."
            raise Unreadable("limit-exceeded", problem, f"Set `drop: [{key}]`.")
        else:
            self.columns[key] = to_column(whole())
        return True

    def add_texts(self, key: str, texts: Sequence[str]) -> None:
        self.columns[key] = text_column(texts)

    def episode(self, task: str | None = None, **fields: Any) -> Episode:
        self.columns.setdefault(TASK, repeated_text(task or "", self.count))
        rows = table_of(self.columns)
        return Episode(
            rows,
            self.cameras,
            findings=self.findings,
            notes=self.notes,
            unread=self.unread,
            **fields,
        )
