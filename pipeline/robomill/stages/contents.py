"""What the episodes of a version's merged dataset hold, in brief, and how that differs."""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow.parquet as pq
import xxhash

from robomill.checks.drift import MOST_EPISODES, Sample, spread_over
from robomill.checks.offsets import Motions
from robomill.checks.outlines import LARGE, LARGE_PER_RECORDING, Outline, outlines_of, thumbnail_of
from robomill.checks.registration import Scene
from robomill.core.batch import Spans
from robomill.core.digest import digest_of
from robomill.core.episode import Picture
from robomill.core.findings import listed
from robomill.ingest.shard import OUTLINES
from robomill.sources.files import visible
from robomill.sources.lerobot.own_output import read_own_output
from robomill.stats.cameras import sample_clip
from robomill.training.written import WrittenDataset
from robomill.video.clip import Packets
from robomill.video.decode import FrameReader
from robomill.writers.lerobot.files import EPISODE_TABLES

_MOST_NAMED = 6  # Dimensions of a column.


class _Values(NamedTuple):
    digest: str
    outline: Outline | None  # None for text.


class Contents(WrittenDataset):
    """Only the episodes with the numbers `wanted` can be asked about."""

    def __init__(self, folder: Path, wanted: Collection[int]) -> None:
        super().__init__(folder)
        self._wanted = wanted

    def column(self, name: str) -> list[Any]:
        """A column of the episode table, which `listing` may lack."""
        paths = visible(self.folder.glob(EPISODE_TABLES))
        return [own for path in paths for own in pq.read_table(path, columns=[name])[0].to_pylist()]

    @cached_property
    def texts(self) -> list[list[str]]:
        """Each episode's tasks."""
        return self.column("tasks")

    @cached_property
    def values(self) -> dict[int, dict[str, _Values]]:
        # Pointers into the table of tasks change whenever another episode brings a new task.
        pointers = read_own_output(self.folder).task_pointers or ()
        found: dict[int, dict[str, _Values]] = {}
        first = 0
        for lengths, arrays in self.arrays([k for k in self.layout.columns if k not in pointers]):
            spans = Spans(lengths.tolist())
            chosen = [at for at in range(len(lengths)) if first + at in self._wanted]
            for key, rows in arrays.items() if chosen else ():
                outlines = None
                if rows.dtype != object:
                    rows = rows.reshape(len(rows), -1).astype(float)
                    outlines = outlines_of(spans, rows.T)
                for at in chosen:
                    own = rows[spans.slices[at]]
                    found.setdefault(first + at, {})[key] = (
                        _Values(digest_of(own.tolist()), None)
                        if outlines is None
                        else _Values(xxhash.xxh3_64_hexdigest(own.tobytes()), outlines[at].copy())
                    )
            first += len(lengths)
        return found

    def sample(self, label: str, numbers: Sequence[int]) -> Sample:
        chosen, columns = spread_over(numbers, MOST_EPISODES), self.layout.columns
        tasks = [self.texts[number][0] for number in chosen]
        motions = {}
        for key in (key for key in OUTLINES if key in columns):
            outlines = [self.values[number][key].outline for number in chosen]
            motions[key] = Motions(np.array(outlines), tasks, columns[key].names)
        filmed = spread_over(numbers, LARGE_PER_RECORDING)
        cameras = (name for name, view in self.layout.cameras.items() if not view.depth)
        scenes = {name: Scene([self._thumbnail(name, n) for n in filmed]) for name in cameras}
        return Sample(label, frozenset(tasks), motions, scenes)

    def _thumbnail(self, camera: str, number: int) -> Picture:
        clip = self.clips[camera][number]
        with FrameReader(clip.path) as reader:
            return thumbnail_of(sample_clip(reader, clip).images[0], LARGE)


def differences(old: Contents, was: int, new: Contents, now: int) -> Iterator[str]:
    """Say in words how an episode differs. Values are compared only if its frames are as many."""
    before, after = old.layout, new.layout
    keys = [{**layout.columns, **layout.cameras}.keys() for layout in (before, after)]
    if old.lengths[was] != new.lengths[now]:
        yield f"{old.lengths[was]:,} -> {new.lengths[now]:,} frames"
    if before.fps != after.fps:
        yield f"{before.fps:g} -> {after.fps:g} fps"
    if old.texts[was] != new.texts[now]:
        yield f"task {listed(map(repr, old.texts[was]))} -> {listed(map(repr, new.texts[now]))}"
    for verb, (these, those) in (("lost", keys), ("gained", keys[::-1])):
        if only := [key for key in these if key not in those]:
            yield f"{verb} {listed(only)}"
    if old.lengths[was] != new.lengths[now]:
        return
    for key, ours in new.values[now].items():
        if (theirs := old.values[was].get(key)) and theirs.digest != ours.digest:
            yield f"{key}: {_how(theirs.outline, ours.outline, after.columns[key].names)}"
    for name, view in after.cameras.items():
        if (size := before.cameras.get(name, view).size) != view.size:
            yield "{}: {} x {} -> {} x {}".format(name, *size, *view.size)
        elif name in before.cameras:
            marks = {Packets(c.clips[name][n], size).mark for c, n in ((old, was), (new, now))}
            yield from [f"{name}: other images"] * (len(marks) > 1)


def _how(before: Outline | None, after: Outline | None, names: Sequence[str]) -> str:
    if before is None or after is None:
        return "other values"
    if len(before) != len(after):
        return f"{len(before)} -> {len(after)} dimensions"
    with np.errstate(all="ignore"):
        gaps = after.astype(float) - before
        rounding = 1e-6 * np.maximum(abs(before), abs(after)).max(axis=1)
        is_offset = np.ptp(gaps, axis=1) <= 2 * rounding
    words = []
    for at in np.flatnonzero(abs(gaps).max(axis=1) > rounding).tolist():
        name = names[at] if at < len(names) else f"dimension {at}"
        how = f"offset by {gaps[at].mean():+.3g}" if is_offset[at] else "changed"
        words.append(f"{name} {how}")
    return listed(words, _MOST_NAMED) if words else "other values"
