"""The one episode model. Nothing after the readers knows a format."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self

import pyarrow as pa
from numpy.typing import NDArray

from robomill.core.annotations import PARAPHRASE, Annotations
from robomill.core.depth import DepthCoding
from robomill.core.findings import Finding
from robomill.core.meaning import Meaning
from robomill.core.settings.schema import ChannelOrder, Orientation, Ranges

ACTION = "action"
STATE = "observation.state"
TASK = "task"
TIMESTAMP = "timestamp"
FRAME_INDEX = "frame_index"
MAX_EPISODE_FRAMES = 5_000_000

Picture = NDArray[Any]


class Camera(Protocol):
    """Gives one image per row: (H, W, 3) bytes or (H, W) depth."""

    @property
    def size(self) -> tuple[int, int]: ...

    @property
    def depth(self) -> DepthCoding | None: ...

    @property
    def mark(self) -> str:
        """For the episode's hash. Cheap, so other images can give the same mark."""

    def read(self) -> Iterator[Picture]: ...


@dataclass(frozen=True)
class Frames:
    """A camera whose images are read one by one, on demand."""

    read: Callable[[], Iterator[Picture]]
    size: tuple[int, int]
    depth: DepthCoding | None = None
    # What the recorder's habits call for; the settings override both.
    orientation: Orientation = "as_stored"
    channel_order: ChannelOrder = "rgb"
    # A digest of the first image, for the episode's hash.
    mark: str = ""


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
    # A reader gives what its file declares. `select` completes those of the state and the action.
    meanings: Mapping[str, Meaning] = field(default_factory=dict)
    control: str | None = None  # The file's setting for its controller, a space, and its value.
    splits: Sequence[str] = ()
    findings: Sequence[Finding] = ()
    # Everything dropped, assumed or changed, in words for the report.
    notes: Sequence[str] = ()
    # Keys that the format holds and the reader did not deliver.
    unread: Sequence[str] = ()
    file: str | None = None  # Where the rows are, in a recording of many files.
    # What robomill called it, if it wrote this recording itself.
    earlier_id: str | None = None
    earlier_hash: str | None = None
    skips_commands: bool = False  # Its reader changed their rate, and took the untyped as targets.
    frames_gained: int | None = None  # A log starts so much earlier than release 0.2 read it.
    success: bool | None = None  # None where the format does not say.
    # Other values that the episode has once, not per frame. They must be plain JSON.
    metadata: Mapping[str, Any] = field(default_factory=dict)
    # By its path there, whether a list is per frame. It is settled before the rows first change.
    frame_lists: Mapping[tuple[str, ...], bool] = field(default_factory=dict)
    annotations: Annotations = field(default_factory=Annotations)
    # Integer columns that point into the recording's task table, with the texts they point at.
    task_pointers: Mapping[str, Mapping[int, str]] = field(default_factory=dict)
    # GR00T's modality.json, for as long as it describes these columns and cameras.
    modality: Mapping[str, Any] | None = None
    # The range that robomill checked these actions against, if it wrote them itself.
    built_range: Ranges | None = None

    def without_paraphrases(self) -> Self:
        """Trainers take a paraphrase in place of the task, so they would never see a new task."""
        lasting = tuple(m for m in self.annotations.lasting if m.style != PARAPHRASE)
        if len(lasting) == len(self.annotations.lasting):
            return self
        note = "Where the task is replaced, the paraphrases of the old one are left out."
        annotations = replace(self.annotations, lasting=lasting)
        return replace(self, annotations=annotations, notes=[*self.notes, note])
