"""Find out what of some shards is still to do, do it on all cores, and seal them."""

import itertools
import operator
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from robomill.core.digest import digest_of
from robomill.core.errors import SourceChanged
from robomill.core.parallel import in_processes, in_threads, worker_count
from robomill.core.settings import Settings
from robomill.ingest import videos
from robomill.ingest.part import build_parts, inspect_recording
from robomill.ingest.recipe import Recipe
from robomill.ingest.records import PartRecord, RecordingInfo, Seal
from robomill.ingest.shard import INFO_FILE, Part, Shard, load_episodes
from robomill.sources.files import files_of, list_files
from robomill.sources.locate import RecordingFiles
from robomill.store.digests import Digests
from robomill.store.records import PARTIAL, load, save, start_reading

_PART_BYTES = 48_000_000
_MOST_PARTS = 256
_MOST_EPISODES_PER_PART = 500
_FEWEST_LOTS = 8
_MOST_BYTES_AHEAD = 2**30  # More might leave the system's cache before they are used.
# Threads share the work on images well, but not the work that each episode takes in Python.
_EPISODES_WORTH_PROCESSES = 600
_EPISODES_WORTH_PROCESSES_TO_COPY = 20_000
# Smaller episodes have hardly any images, and threads would only wait for each other.
_EPISODE_BYTES_WORTH_THREADS = 64_000
_NEW = "new"  # The home of a recording whose digest is not known before it is ingested.


@dataclass(frozen=True)
class Draft:
    """A shard that is being built: first its parts, then its video files."""

    shard: Shard
    parts: list[Part]

    def pending_parts(self) -> list[Part]:
        return [part for part in self.parts if _record(part) is None]

    def pending_lots(self) -> list[videos.Lot]:
        episodes = (one for part in self.parts for one in load_episodes(part, self.shard.draft))
        return list(videos.pending_lots(self.shard, episodes)) if self.shard.finishes_video else []

    def build(self, coming: Sequence[Shard]) -> list[Path]:
        _read_ahead([self.shard, *coming])
        if parts := self.pending_parts():
            build_parts(parts)
        return [path for lot in self.pending_lots() for path in lot.write()]


def shards_of(
    recordings: Sequence[RecordingFiles], recipe: Recipe, cache: Path, digests: Digests
) -> list[Shard]:
    """Ask again after `ingest`, which gives new recordings their homes."""
    listed = {files.path: files.listing.fingerprint for files in recordings}
    if recipe.for_writing:
        find = digests.recognise if recipe.needs_video else digests.learn
        homes = find(listed, recipe.source.follow_links)
    else:  # Nothing is kept then, so nothing need be recognised.
        homes = {path: digest_of(path, fingerprint) for path, fingerprint in listed.items()}
    return [Shard(files, recipe, cache / homes.get(files.path, _NEW)) for files in recordings]


def unsealed(shards: Sequence[Shard], digests: Digests, retry: bool) -> list[Shard]:
    """With `retry`, a shard whose faults may have been passing ones counts as unsealed."""

    def is_sealed(shard: Shard) -> bool:
        seal = load(shard.seal_file, Seal)
        return bool(
            seal and (seal.is_final or not retry) and digests.of(shard.folder) == seal.digest
        )

    distinct = {s.draft if s.home.name == _NEW else s.folder: s for s in reversed(shards)}
    return [shard for shard in reversed(distinct.values()) if not is_sealed(shard)]


def open_drafts(shards: Sequence[Shard], settings: Settings, label: str) -> list[Draft]:
    """Open each of these unsealed recordings, and cut it into parts."""
    unopened = [shard for shard in shards if shard.only is None and _info(shard) is None]
    spread = in_processes if len(unopened) >= _EPISODES_WORTH_PROCESSES else in_threads
    spread(inspect_recording, unopened, f"Opening {label}")
    return [Draft(shard, _parts(shard, settings, len(shards))) for shard in shards]


def ingest(shards: Sequence[Shard], settings: Settings, digests: Digests, label: str) -> bool:
    """Build and seal these unsealed shards. Return whether any now holds something new."""
    drafts = open_drafts(shards, settings, label)
    _build(drafts, label)
    homes = [_home(shard, digests) for shard in shards]
    for shard in {shard.files.path: shard for shard in shards}.values():
        _require_unchanged(shard)
    digests.save()
    news = [
        _seal(replace(draft, shard=replace(draft.shard, home=home)), digests)
        for draft, home in zip(drafts, homes, strict=True)
    ]
    return any(news)


def _build(drafts: Sequence[Draft], label: str) -> None:
    """One worker takes all of a small recording, so the disk writes video while others check."""
    total = sum({d.shard.files.path: d.shard.files.listing.size for d in drafts}.values())
    whole: list[Draft] = []
    shared: list[Draft] = []
    for draft in drafts:
        is_small = 4 * worker_count() * draft.shard.files.listing.size <= total
        (whole if is_small and draft.shard.home.name == _NEW else shared).append(draft)
    parts = [part for draft in shared for part in draft.pending_parts()]
    _read_ahead([draft.shard for draft in shared])
    episodes = sum(p.stop - p.start for p in itertools.chain(parts, *(d.parts for d in whole)))
    tasks: list[Callable[[], Any]] = [partial(build_parts, own) for own in _together(parts)]
    later = [draft.shard for draft in whole[worker_count() :]]
    tasks += [partial(draft.build, later[at : at + 1]) for at, draft in enumerate(whole)]
    workers = 1 if total < episodes * _EPISODE_BYTES_WORTH_THREADS else None
    spread: Callable[..., Any] = (
        in_processes
        if episodes >= _EPISODES_WORTH_PROCESSES
        else partial(in_threads, workers=workers)
    )
    written = spread(operator.call, tasks, f"Ingesting {label}")
    lots = [lot for draft in shared for lot in draft.pending_lots()]
    spread = in_processes if episodes >= _EPISODES_WORTH_PROCESSES_TO_COPY else in_threads
    written += spread(videos.Lot.write, lots, f"Copying the video of {label}")
    videos.vouch_for(itertools.chain.from_iterable(filter(None, written)))


def _read_ahead(shards: Sequence[Shard]) -> None:
    """The checks read bits from all over a video, which is slow. Copying reads all of it anyway."""
    shards = [shard for shard in shards if shard.finishes_video and shard.home.name == _NEW]
    if sum(shard.files.listing.size for shard in shards) <= _MOST_BYTES_AHEAD:
        for shard in shards:
            for _, path in files_of(shard.files.path, shard.recipe.source.follow_links):
                if path.suffix.lower() == ".mp4":
                    start_reading(path)


def _together(parts: Sequence[Part]) -> list[list[Part]]:
    """Edited episodes go together, since opening a recording can cost more than redoing one."""
    groups = [[part] for part in parts if part.shard.only is None]
    edited = [part for part in parts if part.shard.only is not None]
    for _, group in itertools.groupby(edited, lambda part: (part.shard.files, part.shard.recipe)):
        own = list(group)
        size = -(-len(own) // _FEWEST_LOTS)
        groups += [own[at : at + size] for at in range(0, len(own), size)]
    return groups


def _info(shard: Shard) -> RecordingInfo | None:
    return load(shard.draft / INFO_FILE, RecordingInfo)


def _record(part: Part) -> PartRecord | None:
    return load(part.shard.draft / part.record_name, PartRecord)


def _parts(shard: Shard, settings: Settings, recordings: int) -> list[Part]:
    """File size says little about the cost of images, so few recordings are cut finer."""
    if shard.only is not None:
        return [Part(shard, shard.only, shard.only + 1)]
    info = _info(shard)
    count = len(info.numbers) if info else 0
    if info and info.reads_in_order:
        return [Part(shard, 0, count)] if count else []
    least_parts = -(-(16 if settings.deep or settings.cluster else 4) // recordings)
    fitting = count * _PART_BYTES // max(1, shard.files.listing.size)
    size = settings.batch_episodes or max(
        1,
        -(-count // _MOST_PARTS),
        min(fitting, _MOST_EPISODES_PER_PART, -(-count // least_parts)),
    )
    return [Part(shard, start, min(start + size, count)) for start in range(0, count, size)]


def _home(shard: Shard, digests: Digests) -> Path:
    if shard.home.name != _NEW:
        return shard.home
    listed = {shard.files.path: shard.files.listing.fingerprint}
    given = videos.source_digests(shard)
    (digest,) = digests.learn(listed, shard.recipe.source.follow_links, given).values()
    return shard.home.with_name(digest)


def _require_unchanged(shard: Shard) -> None:
    files = shard.files
    if list_files(files.path, shard.recipe.source.follow_links) != files.listing:
        problem = f"{files.path} changed while it was read. Run again once it is complete."
        raise SourceChanged(problem)


def _seal(draft: Draft, digests: Digests) -> bool:
    shard, records = draft.shard, [_info(draft.shard), *map(_record, draft.parts)]
    is_final = not any(f.code == "unreadable" for r in records if r for f in r.findings)
    videos.add_checksums(shard, draft.parts)
    for unfinished in list(shard.draft.rglob(f"{PARTIAL}*")):
        unfinished.unlink()
    videos.move_home(shard)
    before = load(shard.seal_file, Seal)
    # Needs no care: whatever a kill leaves of the old shard does not match its seal.
    shutil.rmtree(shard.folder, ignore_errors=True)
    shard.home.mkdir(exist_ok=True)
    shard.draft.rename(shard.folder)
    seal = Seal(digests.of(shard.folder), [(p.start, p.stop) for p in draft.parts], is_final)
    save(shard.seal_file, seal)
    return seal != before
