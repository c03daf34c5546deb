"""The one episode model. Nothing after the readers knows a format."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa

from pipeline.findings import Finding
from pipeline.settings.schema import ChannelOrder, Orientation, Source
from pipeline.video.decode import Picture, clip_pictures
from pipeline.video.depth import DepthCoding
from pipeline.video.join import Clip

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
    """Columns and cameras carry the format's own keys until `adapt` names them.

    `rows` may also hold `task`, `timestamp` and `frame_index`, where the format stores them.
    """

    rows: pa.Table
    cameras: Mapping[str, Camera] = field(default_factory=dict)
    fps: float | None = None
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


class Recording(ABC):
    """One file or dataset folder. Opening is cheap, and episodes are read in any order."""

    format: str
    robot_type: str | None = None
    # False where a file is one episode with no number of its own.
    numbered = True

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

    def column_name(self, key: str) -> str:
        """Return the LeRobot name of one of the format's keys."""
        parts = key.strip("/").split("/")
        if len(parts) > 1 and parts[0] in ("steps", "data"):
            parts = parts[1:]
        if parts[0] in ("obs", "observations"):
            parts[0] = "observation"
        return ".".join(parts)

    def camera_name(self, key: str) -> str:
        name = self.column_name(key).removeprefix("observation.").removeprefix("images.")
        return f"observation.images.{'camera_' * name.isdigit()}{name}"
