"""Write a recording's finished video files, which datasets then link.

The one reading of a source video gives its digest, its clips' checksums and the copy. The files
are only a short cut: a dataset that finds none, or a changed one, joins the clips itself.
"""

import itertools
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from robomill.core.digest import digest_of
from robomill.ingest.records import EpisodeRecord, StoredClip
from robomill.ingest.shard import Part, Shard, load_episodes, save_episodes
from robomill.ingest.video_plan import Entry, name_of, plan_lots
from robomill.store.records import load, replacing, save, start_sync, sync
from robomill.video.clip import Clip
from robomill.video.copying import ClipReader
from robomill.video.join import join_clips

_FOLDER = "videos"  # In a draft, and once that is sealed in its home, for shards of any recipe.
_PROOF = ".proof"
_PLAN_FILE = "videos.json"
_Plan = dict[str, dict[int, str]]  # By camera: each file's name, by its first episode's position.


@dataclass(frozen=True)
class _Receipt:
    """Saved beside a finished file, after it."""

    checksums: list[str]
    size_and_time: tuple[int, int]
    source_digests: dict[str, str]
    digest: str = ""  # Of the file as it was read back.


@dataclass(frozen=True)
class Lot:
    """Files that any process on any machine can write by itself."""

    shard: Shard
    files: list[Sequence[Entry]]
    to_digest: frozenset[str]

    def write(self) -> list[Path]:
        """Read each file back while it is still in memory. Return those that are right."""
        shard, checksums, right = self.shard, {}, {}
        with ClipReader({shard.path_of(file) for file in self.to_digest}) as reader:
            for file in self.files:
                target = shard.draft / _FOLDER / f"{name_of(file)}.mp4"
                clips = [shard.clip(entry.clip, entry.length, shard.draft) for entry in file]
                with replacing(target) as partial:
                    checksums[target] = join_clips(clips, partial, file[0].fps, reader)
                found, digest = _read_back(target, file)
                if found == checksums[target]:
                    right[target] = digest
                start_sync(target)
        digests = {str(path): digest for path, digest in reader.digests.items()}
        for target, own in checksums.items():
            receipt = _Receipt(own, _size_and_time(target), digests, right.get(target, ""))
            save(target.with_suffix(".json"), receipt)
        return list(right)


def _read_back(path: Path, file: Sequence[Entry]) -> tuple[list[str], str]:
    with ClipReader([path]) as reader:
        places = zip(_first_frames(file), file, strict=False)
        checksums = [reader.checksum(Clip(path, first, entry.length)) for first, entry in places]
    return checksums, reader.digests[path]


def _first_frames(file: Sequence[Entry]) -> Iterator[int]:
    return itertools.accumulate((entry.length for entry in file), initial=0)


def vouch_for(paths: Iterable[Path]) -> None:
    """Once files that were read back are on the disk, one dataset need not read them again."""
    for path in paths:
        sync(path)
        _proof(path).touch()


def checksums_read_back(shard: Shard, file: Sequence[Entry], link: Path) -> dict[int, str]:
    """By first frame, if `link` is the first to these clips' file. Others could have changed it."""
    path = finished_video(shard, file)
    if not (path and path.samefile(link) and _proof(path).exists()):
        return {}
    _proof(path).unlink(missing_ok=True)
    return dict(zip(_first_frames(file), _checksums(shard, [path.stem]), strict=False))


def _proof(path: Path) -> Path:
    return path.with_suffix(f".{path.stat().st_mtime_ns}{_PROOF}")


def pending_lots(shard: Shard, records: Iterable[EpisodeRecord]) -> Iterator[Lot]:
    """Plan the files of a draft whose parts are built, and yield those that are not written."""
    entries: dict[str, list[Entry]] = {}
    for record in records:
        for camera in record.clips:
            entries.setdefault(camera, []).append(Entry.of(record, camera))
    plan: _Plan = {camera: {} for camera in entries}
    digested: set[str] = set()
    for camera, own in entries.items():
        for files in plan_lots(own, shard.recipe.max_video_bytes):
            names = {file[0].position: name_of(file) for file in files}
            sources = {e.clip.file for file in files for e in file if not e.clip.is_encoded}
            if not all(_receipt(shard, name) for name in names.values()):
                yield Lot(shard, files, frozenset(sources - digested))
            plan[camera] |= names
            digested |= sources
    save(shard.draft / _PLAN_FILE, plan)


def source_digests(shard: Shard) -> dict[Path, str]:
    """The digests of the source videos that were read for this draft."""
    receipts = filter(None, (load(p, _Receipt) for p in shard.draft.glob(f"{_FOLDER}/*.json")))
    return {Path(path): digest for r in receipts for path, digest in r.source_digests.items()}


def add_checksums(shard: Shard, parts: Iterable[Part]) -> None:
    """Complete a draft's records with the checksums that were taken as its files were written."""
    plan = load(shard.draft / _PLAN_FILE, _Plan) or {}
    taken = {camera: _checksums(shard, names.values()) for camera, names in plan.items()}
    for part in parts if plan else ():
        records = load_episodes(part, shard.draft)
        for record in (record for record in records if record.clips):
            record.clips = {c: _completed(clip, next(taken[c])) for c, clip in record.clips.items()}
            record.pictures = digest_of(sorted((c, v.checksum) for c, v in record.clips.items()))
        save_episodes(part, records)


def _completed(clip: StoredClip, checksum: str) -> StoredClip:
    return clip if clip.checksum else replace(clip, checksum=checksum)


def move_home(shard: Shard) -> None:
    """Only now is it known that the recording did not change while they were written."""
    for path in list(shard.draft.glob(f"{_FOLDER}/*")):
        (shard.home / _FOLDER).mkdir(parents=True, exist_ok=True)
        path.replace(shard.home / _FOLDER / path.name)


def file_starts(shard: Shard) -> Mapping[str, Sequence[int]]:
    """By camera, the positions at which the recording's files start. No edit changes them."""
    plan = load(replace(shard, only=None, edit=None).folder / _PLAN_FILE, _Plan) or {}
    return {camera: list(names) for camera, names in plan.items()}


def finished_video(shard: Shard, file: Sequence[Entry]) -> Path | None:
    """Return the file that holds exactly these clips, unless it was changed through a link."""
    path = shard.home / _FOLDER / f"{name_of(file)}.mp4"
    receipt = load(path.with_suffix(".json"), _Receipt)
    is_intact = receipt and path.exists() and _size_and_time(path) == receipt.size_and_time
    return path if is_intact else None


def finished_digests(cache: Path) -> Iterator[tuple[Path, str]]:
    """The finished files that are untouched, so that a version need not read them again."""
    for path in cache.glob(f"*/{_FOLDER}/*.mp4"):
        receipt = load(path.with_suffix(".json"), _Receipt)
        if receipt and receipt.digest and _size_and_time(path) == receipt.size_and_time:
            yield path, receipt.digest


def unused_in(home: Path, used: Collection[Path]) -> list[Path]:
    """Also the videos that no dataset links, as for a dropped episode. Their receipts stay."""
    videos = [path for path in home.glob(f"{_FOLDER}/*.mp4") if path.stat().st_nlink == 1]
    videos += home.glob(f"{_FOLDER}/*{_PROOF}")
    return videos + [path for path in home.glob("*") if path not in used and path.name != _FOLDER]


def forget_videos(cache: Path) -> None:
    for folder in list(cache.glob(f"*/{_FOLDER}")):
        shutil.rmtree(folder)


def _receipt(shard: Shard, name: str) -> _Receipt | None:
    paths = (folder / _FOLDER / f"{name}.json" for folder in (shard.draft, shard.home))
    return next(filter(None, (load(path, _Receipt) for path in paths)), None)


def _checksums(shard: Shard, names: Iterable[str]) -> Iterator[str]:
    for name in names:
        receipt = _receipt(shard, name)
        assert receipt is not None
        yield from receipt.checksums


def _size_and_time(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns
