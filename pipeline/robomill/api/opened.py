"""The episodes of any recording, each read and checked when it is asked for."""

import copy
import itertools
import operator
import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from pathlib import Path
from typing import Any, Self, overload

import xxhash

from robomill.api.opened_files import OpenedFiles
from robomill.api.opened_windows import OpenedWindows
from robomill.api.options import Paths, settings_for
from robomill.catalog.episode import CatalogEpisode, Place, place_of
from robomill.core.address import is_address
from robomill.core.columns import text_column
from robomill.core.depth import DepthCoding
from robomill.core.episode import Picture
from robomill.core.errors import GateClosed, SettingsError, SourceChanged
from robomill.core.findings import Finding, Unreadable, errors_in, graded
from robomill.core.layout import Layout, View, layout_of, widened
from robomill.core.pool import PerProcess, Pool
from robomill.ingest.cameras import read_images
from robomill.ingest.conform import with_column
from robomill.ingest.labels import with_label
from robomill.ingest.part import check_alone, recording_info
from robomill.ingest.reading import CheckedEpisode
from robomill.ingest.recipe import recipe_of
from robomill.ingest.records import EpisodeRecord
from robomill.ingest.shard import Shard
from robomill.ingest.user_episode import EpisodeArrays
from robomill.ingest.user_steps import arrays_of
from robomill.report.entries import ReportedFinding, entry_of
from robomill.report.text import entry_lines
from robomill.sources.files import files_of
from robomill.sources.recording import Recording
from robomill.stages.cache import Glance
from robomill.stages.inputs import EDITS_FILE, Inputs
from robomill.stages.project import Project
from robomill.store.buckets.lazy_copy import LazyCopy
from robomill.video.clip import Packets

# Any other option can leave episodes out, or needs all of them to be checked.
_FOR_ONE_EPISODE = {
    "action", "action_range", "action_type", "cameras", "checks", "deep", "edits", "fps",
    "image_size", "names", "reader", "resample", "retime", "splits", "state", "task", "transforms",
}  # fmt: skip
_MOST_OPEN_RECORDINGS = 8
_UNLIKE = ("shape-mismatch", "joint-order")


class FaultyEpisode(GateClosed):
    """An episode, or its whole recording, failed a check."""

    def __init__(self, faults: Sequence[Finding] | str) -> None:
        """A DataLoader raises a worker's error anew, from its text alone."""
        super().__init__(faults)
        self._text, faults = (faults, ()) if isinstance(faults, str) else ("", faults)
        self._entries = [entry_of([fault]) for fault in faults]
        self._is_skippable = all(
            fault.kind.cause == "data" and fault.code != "too-many-bad" for fault in faults
        )
        self.findings: list[ReportedFinding] = [entry.first for entry in self._entries]

    def __str__(self) -> str:
        skipping = ', and on_invalid="quarantine" skips such episodes' if self._is_skippable else ""
        advice = f"`robomill check` offers fixes{skipping}."
        return self._text or "\n".join([*entry_lines(self._entries[:10]), advice])


def _require_none(findings: Iterable[Finding]) -> None:
    if faults := errors_in(findings):
        error = FaultyEpisode(faults)
        if any(fault.kind.cause == "settings" for fault in faults):
            raise SettingsError(str(error).rpartition("\n")[0])
        raise error


@dataclass(frozen=True)
class _Entry:
    shard: Shard
    position: int
    place: Place
    faults: Sequence[Finding]  # Those that the episode alone does not show.
    record: EpisodeRecord | None = None  # Once the whole source was checked.
    layout: Layout | None = None
    blank_labels: Sequence[str] = ()

    @classmethod
    def of(cls, episode: CatalogEpisode, faults: Sequence[Finding]) -> Self:
        record, shape = episode.record, (episode.layout, episode.blank_labels)
        return cls(episode.part.shard, record.position, episode.place, faults, record, *shape)

    def named(self, findings: Iterable[Finding]) -> list[Finding]:
        source, recording, number = self.place[:3]
        return [replace(f, source=source, recording=recording, episode=number) for f in findings]


@dataclass
class _Reader:
    """An open recording. The images of the episode that it read last may be gone with the next."""

    recording: Recording
    last: tuple[_Entry, CheckedEpisode] | None = None
    files: Sequence[Path | str] = ()  # Of that episode.


@contextmanager
def _reading(shard: Shard) -> Iterator[_Reader]:
    try:
        opened = shard.open()
    except Unreadable as error:
        raise SourceChanged(f"{shard.files.path} can no longer be opened. {error}") from None
    with opened as recording:
        yield _Reader(recording)


def _images_of(entry: _Entry, checked: CheckedEpisode, camera: str) -> Iterator[Picture]:
    try:
        yield from read_images(checked, camera, xxhash.xxh3_128())
    except Unreadable as error:
        raise FaultyEpisode(entry.named([error.finding])) from None


class _Scratch:
    """A folder that goes with its last user in the process that made it."""

    def __init__(self) -> None:
        self.path, maker = Path(tempfile.mkdtemp(prefix="robomill-")), os.getpid()
        remove = partial(shutil.rmtree, self.path, ignore_errors=True)
        weakref.finalize(self, lambda: os.getpid() == maker and remove())


class Episodes(Sequence[EpisodeArrays]):
    """docs/python.md describes it."""

    def __init__(self, paths: Paths, options: dict[str, Any]) -> None:
        self._scratch, edits = _Scratch(), Path(EDITS_FILE).absolute()
        if options.get("on_invalid") == "quarantine":
            options = {"max_bad_share": 1} | options
        settings = settings_for(paths, options, self._scratch.path)
        self._inputs = inputs = Inputs(settings, usual_edits=None if "edits" in options else edits)
        self._pools = PerProcess(dict[int, Pool[_Reader]])  # By thread.
        self._whole: Episodes | None = None  # Of a slice.
        self._layouts: list[tuple[Place, Layout]] = []  # The first that was read. Slices share it.
        is_lazy = options.keys() <= _FOR_ONE_EPISODE and not (inputs.edits or inputs.edits_fault)
        self._copies = {
            name: LazyCopy(inputs.workspace, name, source)
            for name, source in settings.sources.items()
            if is_lazy and is_address(source.path)
        }
        self._entries = list(self._listed()) if is_lazy else list(self._judged.values())
        # A lazy copy's files change as they are fetched, and the bucket's tags vouch for them.
        self._files = OpenedFiles(e.shard for e in self._entries if e.place[0] not in self._copies)
        self._ids: dict[tuple[Place, int], str | None] = {}  # As first read.

    def _listed(self) -> Iterator[_Entry]:
        inputs, settings = self._inputs, self._inputs.settings
        for name in settings.sources:
            files = self._copies[name].files if name in self._copies else inputs.locate(name)
            recipe = recipe_of(settings, name, False, inputs.code)
            _require_none(replace(f, source=name) for f in (files.fault, *files.findings) if f)
            for ordinal, own in enumerate(files.recordings):
                info = recording_info(shard := Shard(own, recipe, self._scratch.path))
                faults = [replace(f, source=name, recording=own.name) for f in info.findings]
                _require_none(f for f in faults if f.episode not in info.numbers)
                for position, number in enumerate(info.numbers):
                    place = name, own.name, number if info.numbered else ordinal
                    yield _Entry(shard, position, place, [f for f in faults if f.episode == number])

    @cached_property
    def _judged(self) -> dict[Place, _Entry]:
        """After all checks, also those that compare episodes. A faulty one keeps its place."""
        if self._whole:
            return self._whole._judged
        for own in self._copies.values():
            own.complete()
        verdict = Project(self._inputs, Glance(self._inputs, self._scratch.path)).verdict()
        faults: dict[Place, list[Finding]] = {e.place: [] for e in verdict.catalog.episodes}
        of_the_whole: list[Finding] = []
        for fault in verdict.blocking:
            faults.get(place_of(fault), of_the_whole).append(fault)
        if of_the_whole:  # The episodes' own faults may be its cause.
            _require_none(itertools.chain(of_the_whole, *faults.values()))
        return {
            e.place: _Entry.of(e, faults[e.place])
            for e in verdict.catalog.episodes
            if faults[e.place] or e.place not in verdict.catalog.left_out
        }

    def __len__(self) -> int:
        return len(self._entries)

    @overload
    def __getitem__(self, index: int) -> EpisodeArrays: ...

    @overload
    def __getitem__(self, index: slice) -> Self: ...

    def __getitem__(self, index: int | slice) -> EpisodeArrays | Self:
        if isinstance(index, slice):
            part = copy.copy(self)
            part._entries, part._whole = self._entries[index], self._whole or self
            return part
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"There is no episode {index} among {len(self)}.")
        checked = self._checked(entry := self._entries[index])
        cameras = {
            name: partial(self._depths, entry, name, own.depth)
            if own.depth
            else partial(self._images, entry, name)
            for name, own in checked.episode.cameras.items()
        }
        id_ = (entry.record or checked.record).id
        return replace(arrays_of(checked.episode, id_), cameras=cameras)

    def __iter__(self) -> Iterator[EpisodeArrays]:
        return (self[index] for index in range(len(self)))

    def _lent(self, entry: _Entry) -> Any:
        """An open recording for one user at a time. A reader may be bound to its thread."""
        self._fetch(entry, [entry.shard.files.path])  # A reader may keep that file open.
        pool = self._pools().setdefault(threading.get_ident(), Pool(_MOST_OPEN_RECORDINGS))
        return pool.lent(entry.place[:2], partial(_reading, entry.shard))

    def _checked(self, entry: _Entry, reader: _Reader | None = None) -> CheckedEpisode:
        _require_none(entry.faults)
        if reader is None:
            with self._lent(entry) as lent:
                return self._checked(entry, lent)
        reader.last, recording = None, reader.recording
        files = recording.files_of(entry.position)
        self._fetch(entry, files)
        reader.files = self._files.of(entry.shard.files.path) if files is None else files
        try:
            checked = check_alone(entry.shard, recording, entry.position)
        finally:
            self._files.require_same(reader.files)
        _require_none(graded(entry.named(checked.findings), self._inputs.settings.severity))
        for name in entry.blank_labels:
            checked.episode = with_label(checked.episode, name, ())
        self._require_alike(entry.place, layout_of(checked.episode))
        first = self._ids.setdefault((entry.place, entry.position), checked.record.id)
        if checked.record.id != (entry.record.recorded_id if entry.record else first):
            raise SourceChanged(f"{entry.shard.files.path} changed after it was checked.")
        for key, texts in checked.episode.task_pointers.items():
            # Each recording numbers its own task table, and no merged one comes with these rows.
            column = text_column([texts[at] for at in checked.episode.rows[key].to_pylist()])
            checked.episode = with_column(checked.episode, key, column)
        reader.last = entry, checked
        return checked

    def _require_alike(self, place: Place, layout: Layout) -> None:
        """A second layout calls for the checks that compare. Either may prove the odd one."""
        if not self._layouts:
            self._layouts.append((place, layout))
        first, usual = self._layouts[0]
        if layout != usual:
            judged = map(self._judged.get, (place, first))
            own, earlier = (entry.faults if entry else () for entry in judged)
            _require_none(own or (f for f in earlier if f.code in _UNLIKE))

    def _fetch(self, entry: _Entry, files: Sequence[Path] | None) -> None:
        """None stands for all of its recording."""
        if own := self._copies.get(str(entry.place[0])):
            own.fill(files or [file for _, file in files_of(entry.shard.files.path)])

    def _images(self, entry: _Entry, camera: str) -> Iterator[Picture]:
        with self._lent(entry) as reader:
            is_last = reader.last and reader.last[0] is entry
            checked = reader.last[1] if reader.last and is_last else self._checked(entry, reader)
            images = self._files.watched(_images_of(entry, checked, camera), reader.files)
            if not isinstance(checked.episode.cameras[camera], Packets):
                yield from images
                return
        yield from images  # A video needs no reader.

    @cached_property
    def _views(self) -> dict[str, View]:
        """Of the first sound episode."""
        if self._whole:
            return self._whole._views
        for entry in self._entries:
            with suppress(FaultyEpisode):
                return layout_of(self._checked(entry).episode).cameras
        return {}

    def _depths(self, entry: _Entry, camera: str, recorded: DepthCoding) -> Iterator[Picture]:
        """An array does not tell its unit, so all episodes give the same."""
        usual = self._views[camera].depth if camera in self._views else None
        return (recorded.converted(own, usual or recorded) for own in self._images(entry, camera))

    def windows(self, **windows: Any) -> OpenedWindows:
        """Take the keys of the setting `windows`. Every episode is checked first."""
        places = (entry.place for entry in self._entries)
        entries = [self._judged[place] for place in places if place in self._judged]
        _require_none(fault for entry in entries for fault in entry.faults)
        sound = (entry for entry in self._judged.values() if not entry.faults)  # Slices must agree.
        layouts = {id(entry.layout): entry.layout for entry in sound if entry.layout}
        return OpenedWindows(
            [entry.record for entry in entries if entry.record],
            [partial(self._checked, entry) for entry in entries],
            [partial(self._images, entry) for entry in entries],
            self._files,
            reduce(widened, layouts.values()) if layouts else Layout(0, {}, {}),
            windows,
        )


def open(path_or_url: Paths, **options: Any) -> Episodes:
    """Return the episodes of recordings, with no project. A faulty one raises when it is read."""
    return Episodes(path_or_url, options)
