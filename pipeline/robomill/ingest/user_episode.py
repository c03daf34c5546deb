"""What the user's own checks and transforms are given, and what a reader gives.

docs/python.md describes it.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field
from itertools import zip_longest
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robomill.core.episode import ACTION, STATE


def _are_equal(one: object, other: object) -> bool:
    """Also of nested arrays, and of NaN."""
    try:
        np.testing.assert_equal(one, other)
    except AssertionError:
        return False
    return True


@dataclass(slots=True)
class EpisodeArrays:
    """One episode as NumPy arrays. They are copies, and may be changed in place."""

    columns: dict[str, NDArray[Any]]  # Each has one entry per frame.
    names: dict[str, list[str]] = field(default_factory=dict)  # Of the columns' dimensions.
    task: str = ""
    success: bool | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    fps: float | None = None
    id: str | None = None
    cameras: Mapping[str, Callable[[], Iterator[NDArray[Any]]]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.action)

    def __eq__(self, other: object) -> bool:
        """Images are decoded only if all else is equal."""
        if not isinstance(other, EpisodeArrays):
            return NotImplemented
        described = attrgetter("id", "task", "success", "fps", "names", "metadata", "columns")
        return (
            _are_equal(described(self), described(other))
            and self.cameras.keys() == other.cameras.keys()
            and all(
                _are_equal(*images)
                for camera in self.cameras
                for images in zip_longest(self.pictures(camera), other.pictures(camera))
            )
        )

    @property
    def action(self) -> NDArray[Any]:
        return self.columns[ACTION]

    @action.setter
    def action(self, values: NDArray[Any]) -> None:
        self.columns[ACTION] = values

    @property
    def state(self) -> NDArray[Any]:
        return self.columns[STATE]

    @state.setter
    def state(self, values: NDArray[Any]) -> None:
        self.columns[STATE] = values

    def pictures(self, camera: str) -> Iterator[NDArray[Any]]:
        """Decode one image per frame: (height, width, 3) RGB bytes, or (height, width) depth."""
        if camera not in self.cameras:
            raise KeyError(f"There is no camera {camera}. The episode has {list(self.cameras)}.")
        return self.cameras[camera]()


@dataclass(frozen=True)
class Problem:
    """What a check or a reader has against an episode."""

    text: str
    _: KW_ONLY
    frames: tuple[int, int] | None = None  # The first, and the one after the last.
    feature: str | None = None
    remedy: str = ""
    warning: bool = False  # A warning does not close the gate.
