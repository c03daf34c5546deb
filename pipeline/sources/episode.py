"""The one episode model. Nothing after the readers knows a format."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa

from pipeline.findings import Finding
from pipeline.settings.schema import ChannelOrder, Orientation, Ranges, Source
from pipeline.sources.legend import Legend
from pipeline.video.clip import Clip
from pipeline.video.decode import Picture, clip_pictures
from pipeline.video.depth import DepthCoding

ACTION = "action"
STATE = "observation.state"
TASK = "task"
TIMESTAMP = "timestamp"
FRAME_INDEX = "frame_index"
MAX_EPISODE_FRAMES = 5_000_000


@dataclass(frozen=True)
class Packets:
    """A camera whose pictures are a run of packets in an existing video."""

    clip: Clip
    size: tuple[int, int]
    depth: DepthCoding | None = None

    def read(self) -> Iterator[Picture]:
        pictures = clip_pictures(self.clip)
        return map(self.depth.from_codes, pictures) if self.depth else pictures


@dataclass(frozen=True)
class Frames:
    """A camera read on demand: one picture per row, (H, W, 3) bytes or (H, W) depth."""

    read: Callable[[], Iterator[Picture]]
    size: tuple[int, int]
    depth: DepthCoding | None = None
    # What the recorder's habits call for; the settings override both.
    orientation: Orientation = "as_stored"
    channel_order: ChannelOrder = "rgb"
    # A digest of the first picture, for the episode's hash.
    mark: str = ""


Camera = Packets | Frames


@dataclass(frozen=True)
class Episode:
    """Columns and cameras carry the format's own keys until `select` names them.

    `rows` may also hold `task`, `timestamp` and `frame_index`, where the format stores them.
    """

    rows: pa.Table
    cameras: Mapping[str, Camera] = field(default_factory=dict)
    fps: float | None = None
    # The rate that its clock shows, where the format states none. It is only ever proposed.
    measured_fps: float | None = None
    state_keys: Sequence[str] = ()
    action_keys: Sequence[str] = ()
    names: Mapping[str, Sequence[str]] = field(default_factory=dict)
    splits: Sequence[str] = ()
    findings: Sequence[Finding] = ()
    # Everything dropped, assumed or changed, in words for the report.
    notes: Sequence[str] = ()
    # Keys that the format holds and the reader did not deliver.
    unread: Sequence[str] = ()
    file: str | None = None  # Where the rows are, in a recording of many files.
    earlier_hash: str | None = None
    success: bool | None = None  # None where the format does not say.
    # Other values that the episode has once, not per frame. They must be plain JSON.
    metadata: Mapping[str, Any] = field(default_factory=dict)
    # Integer columns that point into the recording's task table, with the texts they point at.
    task_pointers: Mapping[str, Mapping[int, str]] = field(default_factory=dict)
    # GR00T's modality.json, for as long as it describes these columns and cameras.
    modality: Mapping[str, Any] | None = None
    # The range that robomill checked these actions against, if it wrote them itself.
    built_range: Ranges | None = None


class Recording(ABC):
    """One file or dataset folder. Opening is cheap, and episodes are read in any order."""

    format: str
    robot_type: str | None = None
    usual_fps: float | None = None  # Its recorder's default, which is only ever proposed.
    # False where a file is one episode with no number of its own.
    numbered = True
    # True where an episode's number is only its place, and so shifts when others come or go.
    numbers_are_places = False
    legend: Legend | None = None  # Only in an export of robomill's.
    # True where reaching an episode costs as much as reading all before it.
    reads_in_order = False
    own_settings: Sequence[str] = ()  # Those it follows, of the ones that most formats do not.

    def __init__(self, path: Path, source: Source) -> None:
        self.path = path
        self.source = source
        self.numbers: Sequence[int] = ()
        self.metadata: dict[str, Any] = {}

    @abstractmethod
    def read(self, position: int) -> Episode:
        """Return the episode `numbers[position]`, or raise Unreadable."""

    def inspect(self) -> Iterator[Finding]:
        """Yield the faults that only the recording as a whole shows."""
        return iter(())

    def close(self) -> None:  # noqa: B027
        """Release open files."""

    def number_by_name(self, name: str) -> None:
        """For a recording of one episode, which may be named like episode_7."""
        number = re.fullmatch(r"episode_?(\d{1,9})", name)
        self.numbered = number is not None
        self.numbers = [int(number[1]) if number else 0]

    def follow(self, legend: Legend | None) -> None:
        if legend:
            self.legend, self.robot_type = legend, legend.robot_type

    def column_name(self, key: str) -> str:
        """Return the LeRobot name of one of the format's keys."""
        if self.legend and key in self.legend.features:
            return self.legend.features[key]
        parts = key.strip("/").split("/")
        if len(parts) > 1 and parts[0] in ("steps", "data"):
            parts = parts[1:]
        if parts[0] in ("obs", "observations"):
            parts[0] = "observation"
        return ".".join(parts)

    def camera_name(self, key: str) -> str:
        if self.legend and key in self.legend.features:
            return self.legend.features[key]
        name = self.column_name(key).removeprefix("observation.").removeprefix("images.")
        return f"observation.images.{'camera_' * name.isdigit()}{name}"
