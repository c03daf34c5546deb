"""Where one recording's shard lies in the cache, and the files of its parts."""

import contextlib
import itertools
import os
from collections.abc import Sequence
from dataclasses import dataclass, fields, make_dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import pyarrow as pa

from robomill.core.digest import digest_of
from robomill.core.episode import ACTION, STATE
from robomill.core.errors import RobomillError
from robomill.core.settings.edits import Edit
from robomill.ingest.recipe import Recipe
from robomill.ingest.records import EpisodeRecord, StoredClip
from robomill.ingest.user_reader import UserRecording
from robomill.sources.faults import reading
from robomill.sources.files import file_of
from robomill.sources.formats import open_recording, telling_name
from robomill.sources.locate import RecordingFiles
from robomill.sources.recording import Recording
from robomill.store.records import load, save
from robomill.video.clip import Clip

INFO_FILE = "recording.json"
BOUNDS = {ACTION: "action_bounds", STATE: "state_bounds"}
OUTLINES = {STATE: "state_outline", ACTION: "action_outline"}
# Read only when needed. A row for each episode, with null for what it lacks.
ARRAYS = pa.schema(
    dict.fromkeys(("marks", "sketch", "signals", "moments", "trace", *BOUNDS.values()), pa.binary())
    | dict.fromkeys(OUTLINES.values(), pa.binary())
    | dict.fromkeys(("samples", "thumbnails"), pa.map_(pa.string(), pa.binary()))
)
_FIELDS = {field.name: list[field.type] for field in fields(EpisodeRecord)}  # type: ignore[name-defined]
_Columns = make_dataclass("_Columns", _FIELDS.items())
_file_of, _relative = lru_cache(file_of), lru_cache(os.path.relpath)  # Many clips share a file.


@dataclass(frozen=True)
class Shard:
    files: RecordingFiles
    recipe: Recipe
    home: Path  # Named by the recording's content, and holding its shards under every recipe.
    # For the shard of one edited episode: its position, and the edit.
    only: int | None = None
    edit: Edit | None = None

    @cached_property
    def folder(self) -> Path:
        name = self.files.name if self.recipe.source.reader else telling_name(self.files.path)
        # A segment that is dropped keeps its shard.
        edit = self.edit and (self.only, self.edit.effect | {"drop": None})
        return self.home / digest_of(self.recipe.key, name, self.files.listing.links_outside, edit)

    @property
    def seal_file(self) -> Path:
        return self.folder.with_suffix(".json")

    @cached_property
    def draft(self) -> Path:
        """Where it is built. Unfinished work is taken up only while the files are untouched."""
        key = digest_of(self.files.path, self.files.listing.fingerprint, self.folder.name)
        return self.home.with_name(f"draft-{key}")

    @property
    def finishes_video(self) -> bool:
        """An edited episode's clips go into a file together with its neighbours'."""
        return self.recipe.for_writing and self.recipe.needs_video and self.only is None

    def path_of(self, file: str) -> Path:
        return _file_of(self.files.path, file)

    def file_at(self, path: Path) -> str:
        return _relative(path, self.files.path)

    def clip(self, stored: StoredClip, length: int, folder: Path) -> Clip:
        """`folder` is where the shard lies by now."""
        path = folder / stored.file if stored.is_encoded else self.path_of(stored.file)
        return Clip(path, stored.first_frame, length)

    def open(self) -> contextlib.closing[Recording]:
        path, source = self.files.path, self.recipe.source
        with reading():
            if source.reader:
                function = self.recipe.code[source.reader]
                return contextlib.closing(UserRecording(path, source, function))
            return contextlib.closing(open_recording(path, source))


@dataclass(frozen=True)
class Part:
    """A stretch of a shard's episodes. Any process on any machine can build it by itself."""

    shard: Shard
    start: int
    stop: int

    @property
    def record_name(self) -> str:
        return f"{self.start}-{self.stop}.json"

    @property
    def episodes_name(self) -> str:
        return f"{self.start}-{self.stop}.episodes"

    @property
    def arrays_name(self) -> str:
        return f"{self.start}-{self.stop}.arrays"

    @property
    def annotations_name(self) -> str:
        return f"{self.start}-{self.stop}.annotations"

    def rows_name(self, layout: int) -> str:
        return f"{self.start}-{self.stop}-{layout}.arrow"


def save_episodes(part: Part, records: Sequence[EpisodeRecord]) -> None:
    """By column. A value that all records have is stored once, and they share it when loaded."""
    columns = {name: [getattr(record, name) for record in records] for name in _FIELDS}
    brief = {n: own[:1] if own.count(own[0]) == len(own) else own for n, own in columns.items()}
    save(part.shard.draft / part.episodes_name, brief)


def load_episodes(part: Part, folder: Path | None = None) -> list[EpisodeRecord]:
    path = (folder or part.shard.folder) / part.episodes_name
    if (saved := load(path, _Columns)) is None:
        raise RobomillError(f"{path} was removed or damaged during the run. Run again.")
    columns = [getattr(saved, name) for name in _FIELDS]
    return list(map(EpisodeRecord, columns[0], *map(itertools.cycle, columns[1:])))


def load_arrays(part: Part, name: str, positions: Sequence[int]) -> list[Any]:
    options = pa.ipc.IpcReadOptions(included_fields=[ARRAYS.names.index(name)], use_threads=False)
    with pa.OSFile(f"{part.shard.folder}/{part.arrays_name}") as file:
        column = pa.ipc.open_file(file, options=options).read_all()[name]
        if 4 * len(positions) < len(column):
            return [column[position - part.start].as_py() for position in positions]
        values = column.to_pylist()
    return [values[position - part.start] for position in positions]
