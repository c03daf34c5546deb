"""Make every camera of every episode a copyable clip, and sample its pictures. Cached."""

import contextlib
import itertools
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import av
import numpy as np

from pipeline.digest import digest_of
from pipeline.findings import Finding, Unreadable
from pipeline.settings.schema import Video
from pipeline.sources.episode import Camera, Recording
from pipeline.stats.cameras import Histogram, sample_clip
from pipeline.store.records import replacing, save
from pipeline.validation.batches import Batch, Scanned
from pipeline.validation.episode import as_findings, examine
from pipeline.validation.source import SourceEpisode
from pipeline.video.clip import Clip
from pipeline.video.decode import FrameReader, Picture
from pipeline.video.encode import encode_pictures


@dataclass(frozen=True)
class EpisodeClips:
    batch: Batch
    scanned: Scanned
    cameras: tuple[str, ...]
    fps: float
    video: Video

    @cached_property
    def _stem(self) -> Path:
        is_encoded = len(self.scanned.copied) < len(self.cameras)
        folder = encoded_folder_name(self.video) if is_encoded else "samples"
        return self.batch.scan.folder / folder / str(self.scanned.position)

    @property
    def samples_file(self) -> Path:
        """Written last, so it also marks the episode as done."""
        return self._stem.with_suffix(".json")

    def clip(self, camera: str) -> Clip:
        if camera in self.scanned.copied:
            return self.scanned.copied[camera]
        return Clip(Path(f"{self._stem}-{self.cameras.index(camera)}.mp4"), 0, self.scanned.length)

    def key(self, camera: str) -> tuple[str, str]:
        return "/".join(self._stem.parts[-3:]), camera

    def histograms(self) -> dict[str, Histogram]:
        if not self.cameras:
            return {}
        saved = json.loads(self.samples_file.read_bytes())
        return {name: Histogram.unpacked(np.array(numbers)) for name, numbers in saved.items()}


def encoded_folder_name(video: Video) -> str:
    return f"clips-{digest_of(video)[:16]}"


def clips_of(episode: SourceEpisode, video: Video) -> EpisodeClips:
    assert episode.layout is not None
    cameras = tuple(sorted(episode.layout.cameras))
    return EpisodeClips(episode.batch, episode.scanned, cameras, episode.layout.fps, video)


@dataclass(frozen=True)
class ClipBatch:
    """Episodes of one scanned batch. Like that batch, any process on any machine can run it."""

    episodes: tuple[EpisodeClips, ...]

    def run(self) -> bool:
        """Return False if a picture was bad; the next scan of the source then reports it."""
        scan = self.episodes[0].batch.scan
        sound = True
        with contextlib.ExitStack() as stack:
            recording: Recording | None = None
            readers: dict[str, FrameReader] = {}
            stack.callback(_close_all, readers)
            for episode in self.episodes:
                try:
                    if len(episode.scanned.copied) < len(episode.cameras):
                        recording = recording or stack.enter_context(scan.open())
                        _encode(episode, recording)
                    _sample(episode, readers)
                except Unreadable as error:
                    recording = recording or stack.enter_context(scan.open())
                    position = episode.scanned.position
                    finding = replace(error.finding, episode=recording.numbers[position])
                    save(scan.folder / f"late-{position}.json", finding)
                    sound = False
        return sound


def _close_all(readers: dict[str, FrameReader]) -> None:
    for reader in readers.values():
        reader.close()


def pending_clips(
    episodes: Sequence[EpisodeClips], most_encoded: int | None = None
) -> list[ClipBatch]:
    todo = [
        episode for episode in episodes if episode.cameras and not episode.samples_file.exists()
    ]
    batches = []
    for _, group in itertools.groupby(todo, lambda episode: episode.batch.result_file):
        members = tuple(group)
        is_encoded = len(members[0].scanned.copied) < len(members[0].cameras)
        size = most_encoded if most_encoded and is_encoded else len(members)
        batches += [ClipBatch(members[at : at + size]) for at in range(0, len(members), size)]
    return batches


def _encode(episode: EpisodeClips, recording: Recording) -> None:
    recipe = replace(episode.batch.scan.recipe, deep=False)
    examined = examine(recording, episode.scanned.position, recipe)
    if examined.ready is None or examined.hash != episode.scanned.hash:
        raise Unreadable("unreadable", "The episode reads differently than before.", "Run again.")
    for name in episode.cameras:
        if name not in episode.scanned.copied:
            pictures = _pictures(name, examined.ready.cameras[name], episode.scanned.length)
            with replacing(episode.clip(name).path) as partial:
                try:
                    encode_pictures(pictures, partial, episode.fps, episode.video)
                except av.FFmpegError as error:
                    if isinstance(error, OSError):
                        raise
                    problem = f"The encoder refuses the pictures of {name}: {error.strerror}."
                    remedy = "Set another `image_size` or `video.codec`, or `drop` the camera."
                    raise Unreadable("unreadable", problem, remedy) from None


def _pictures(name: str, camera: Camera, rows: int) -> Iterator[Picture]:
    """Only reading is guarded here: a full disk while encoding is no fault of the episode."""
    faults: list[Finding] = []
    count = 0
    with as_findings(faults):
        for picture in camera.read():
            yield camera.depth.to_codes(picture) if camera.depth else picture
            count += 1
    for fault in faults:
        raise Unreadable(fault.code, f"{name}, frame {count}: {fault.problem}", fault.remedy)
    if count != rows:
        problem = f"{name} has {count} pictures for {rows} rows."
        raise Unreadable("length-mismatch", problem, "Exclude this episode.")


def _sample(episode: EpisodeClips, readers: dict[str, FrameReader]) -> None:
    samples = {}
    for name in episode.cameras:
        clip = episode.clip(name)
        if name in readers and readers[name].index.path != clip.path:
            readers.pop(name).close()
        if name not in readers:
            readers[name] = FrameReader(clip.path)
        samples[name] = sample_clip(readers[name], clip).packed().tolist()
    save(episode.samples_file, samples)
