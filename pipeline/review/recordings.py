"""Read an episode from its recording as it was recorded: before any edit, cut or transform."""

import contextlib
import threading
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from pipeline.findings import Unreadable
from pipeline.ingest.identity import episode_id
from pipeline.ingest.shard import Shard
from pipeline.sources.episode import Episode, Recording
from pipeline.sources.faults import reading
from pipeline.sources.formats import open_recording
from pipeline.sources.selection import select

_MOST_IDLE = 6


@dataclass(frozen=True, slots=True)
class Origin:
    shard: Shard
    position: int
    id: str | None

    @property
    def content(self) -> tuple[Path, int]:
        """Stays the same from one load to the next, unless the recording or its settings change."""
        return self.shard.folder, self.position


class Recordings:
    """Opening a large recording takes long, so a few stay open. Each has one user at a time."""

    def __init__(self) -> None:
        self._idle: list[tuple[Shard, Recording]] = []
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def episode(self, origin: Origin) -> Iterator[Episode]:
        """Its pictures can be read until the block ends."""
        recording = self._take(origin.shard)
        try:
            with reading():
                episode = select(recording, recording.read(origin.position))
                is_other = origin.id is not None and episode_id(episode.rows) != origin.id
            if is_other:
                problem = "The recording has changed since the list was loaded."
                raise Unreadable("unreadable", problem, "Press Reload.")
            yield replace(episode, fps=recording.source.fps or episode.fps)
        finally:
            self._give_back(origin.shard, recording)

    def _take(self, shard: Shard) -> Recording:
        with self._lock:
            for at, (known, _) in enumerate(self._idle):
                if (known.folder, known.files.path) == (shard.folder, shard.files.path):
                    return self._idle.pop(at)[1]
        with reading():
            return open_recording(shard.files.path, shard.recipe.source)

    def _give_back(self, shard: Shard, recording: Recording) -> None:
        with self._lock:
            self._idle.append((shard, recording))
            if len(self._idle) > _MOST_IDLE:
                self._idle.pop(0)[1].close()
