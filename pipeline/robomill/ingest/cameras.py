"""Sample the cameras of a part's episodes, and encode those whose packets cannot be copied."""

import functools
from collections import deque
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import av
import numpy as np
import xxhash

from robomill.checks.outlines import thumbnail_of
from robomill.core.depth import TOP_CODE, DepthCoding
from robomill.core.digest import digest_of, file_digest
from robomill.core.episode import Picture
from robomill.core.errors import raise_machine_fault
from robomill.core.findings import Unreadable
from robomill.core.fixes import AskOption, dropping, fix
from robomill.core.parallel import stop_if_given_up
from robomill.ingest.reading import CheckedEpisode
from robomill.ingest.records import StoredClip
from robomill.ingest.shard import Shard
from robomill.ingest.sketches import video_mark
from robomill.sources.selection import recorded_name
from robomill.stats.cameras import Histogram, Sampled, sample_clip
from robomill.store.records import PARTIAL
from robomill.store.swap import link_or_copy
from robomill.video.clip import Clip, Packets, packet_sizes, track_header
from robomill.video.copying import clip_checksum
from robomill.video.decode import FrameReader
from robomill.video.encode import encode_pictures

_FOLDER = "clips"
_MARKS = ".marks"  # Beside an encoded clip, so that its images need not be read again.
_MOST_CLIPPED = 0.99


class PartCameras:
    """Takes a part's sound episodes in order, and is closed when the part ends or fails."""

    def __init__(self, shard: Shard) -> None:
        self._shard, self._recipe, self._folder = shard, shard.recipe, shard.draft / _FOLDER
        self._readers: dict[str, FrameReader] = {}  # Episodes mostly share their video files.

    def close(self) -> None:
        for reader in self._readers.values():
            reader.close()

    def add(self, checked: CheckedEpisode, thumbnail_side: int) -> None:
        """Add the cameras' findings, and fill in the record if it is still sound.

        Raise `Unreadable` for a damaged camera.
        """
        episode, record, recipe = checked.episode, checked.record, self._recipe
        clips, samples, images, marks, thumbnails = {}, {}, {}, {}, {}
        videos = dict(checked.videos)
        for name, camera in episode.cameras.items():
            clip = camera.clip if isinstance(camera, Packets) else None
            if not clip and recipe.for_writing and recipe.needs_video:
                clip = Clip(self._encoded(checked, name), 0, len(episode.rows))
                images[name] = clip.path.name.split("-")[1]
            elif not clip and recipe.for_writing:
                deque(read_images(checked, name, digest := xxhash.xxh3_128()), maxlen=0)
                images[name] = digest.hexdigest()
            sampled = self._sample(name, clip) if clip else None
            if clip and sampled is not None and recipe.for_writing:
                videos.setdefault(name, clip)
                clips[name] = self._stored(clip, name in images)
                samples[name] = Histogram.of(sampled.images).to_bytes()
            marks[name] = clips[name].checksum if name in clips else images.get(name, camera.mark)
            if name in checked.watches:
                checked.findings += checked.watches[name].faults(sampled)
            if not camera.depth:
                for image in islice(camera.read() if sampled is None else sampled.images, 1):
                    thumbnails[name] = thumbnail_of(image, thumbnail_side).tobytes()
        if not checked.ready:
            return
        checked.arrays["thumbnails"] = thumbnails
        record.clips, record.images, checked.arrays["samples"] = clips, images, samples
        record.pictures = digest_of(sorted(marks.items()))
        sizes = map(packet_sizes, videos.values())
        record.video_marks = tuple(filter(None, map(video_mark, sizes)))

    def _sample(self, name: str, clip: Clip) -> Sampled:
        if name in self._readers and self._readers[name].index.path != clip.path:
            self._readers.pop(name).close()
        if name not in self._readers:
            self._readers[name] = FrameReader(clip.path)
        return sample_clip(self._readers[name], clip)

    def _stored(self, clip: Clip, is_encoded: bool) -> StoredClip:
        header = track_header(clip)
        return StoredClip(
            f"{_FOLDER}/{clip.path.name}" if is_encoded else self._shard.file_at(clip.path),
            clip.first_frame,
            is_encoded,
            clip_checksum(clip) if is_encoded or not self._shard.finishes_video else "",
            int(packet_sizes(clip).sum()),
            xxhash.xxh3_64_hexdigest(header),
            len(header),
        )

    def _encoded(self, checked: CheckedEpisode, name: str) -> Path:
        """A clip is named by its key, its images' digest and its own, so any shard can use it."""
        frames = checked.record.position, name, checked.first_row, len(checked.episode.rows)
        # The user's own reader may go by the recording's name.
        told = [self._shard.files.name] if self._recipe.source.reader else []
        # Which images a log gives depends on what its topics mean, and so do its rows.
        told += [str(checked.record.id)] * (checked.record.frames_gained is not None)
        steps = (self._shard.edit and self._shard.edit.transforms) or ()
        key = digest_of(self._recipe.images_key, *frames, *told, *steps)[:24]
        watch = checked.watches.get(name)
        clip = self._reused(key) or self._encode(checked, name, key)
        if watch and watch.marks is None and not watch.recall(clip.with_suffix(_MARKS)):
            deque(read_images(checked, name, xxhash.xxh3_128()), maxlen=0)
        if watch:
            watch.remember(clip.with_suffix(_MARKS))
        return clip

    def _reused(self, key: str) -> Path | None:
        for earlier in self._earlier.get(key, ()):
            if earlier.stem.endswith(file_digest(earlier)):
                for path in (earlier, earlier.with_suffix(_MARKS)):
                    if path.exists() and not (self._folder / path.name).exists():
                        link_or_copy(path, self._folder / path.name)
                return self._folder / earlier.name
        return None

    @functools.cached_property
    def _earlier(self) -> dict[str, list[Path]]:
        found: dict[str, list[Path]] = {}
        for path in self._shard.home.glob(f"*/{_FOLDER}/*.mp4"):
            found.setdefault(path.name.partition("-")[0], []).append(path)
        return found

    def _encode(self, checked: CheckedEpisode, name: str, key: str) -> Path:
        episode, digest = checked.episode, xxhash.xxh3_128()
        images, depth = read_images(checked, name, digest), episode.cameras[name].depth
        coded = _depth_codes(images, depth, name) if depth else images
        self._folder.mkdir(parents=True, exist_ok=True)
        partial = self._folder / f"{PARTIAL}{key}"
        try:
            encode_pictures(coded, partial, episode.fps or 0, self._recipe.video, len(episode.rows))
        except av.FFmpegError as error:
            raise_machine_fault(error)
            problem = f"The encoder refuses the images of {name}: {error.strerror}."
            fixes = (
                fix("Give them another size", AskOption("image_size", scope="embodiment")),
                dropping("Drop the camera", recorded_name(self._recipe.source, name)),
            )
            advice = "Another `video.codec` may take them."
            raise Unreadable("unreadable", problem, advice, fixes=fixes) from None
        named = f"{key}-{digest.hexdigest()}-{file_digest(partial)}.mp4"
        return partial.rename(self._folder / named)


def _depth_codes(images: Iterator[Picture], depth: DepthCoding, name: str) -> Iterator[Picture]:
    """Floats in millimetres, taken for metres, would all be clipped to the farthest code."""
    readings = clipped = 0
    for image in images:
        yield (codes := depth.to_codes(image))
        readings += int(np.count_nonzero(codes))
        clipped += int(np.count_nonzero(codes == TOP_CODE))
    if clipped > _MOST_CLIPPED * readings:
        problem = f"As depth in {depth.unit}, {name} is nearly all past {depth.depth_max:g} m."
        remedy = "Convert another unit with an `images` step, or raise `video.depth_max`."
        raise Unreadable("setting-needed", problem, remedy)


def read_images(checked: CheckedEpisode, name: str, digest: xxhash.xxh3_128) -> Iterator[Picture]:
    """Yield a ready camera's images, one for each row, and add them to `digest`."""
    count, rows = 0, len(checked.episode.rows)
    try:
        for image in map(np.ascontiguousarray, checked.episode.cameras[name].read()):
            stop_if_given_up()
            digest.update(image.data)
            yield image
            count += 1
    except Unreadable as error:
        fault, frame = error.finding, checked.first_image(name) + int(count * checked.stretch)
        problem = f"{name}, frame {frame}: {fault.problem}"
        raise Unreadable(fault.code, problem, fault.remedy, fixes=fault.fixes) from None
    if count != rows:
        raise Unreadable("length-mismatch", f"{name} has {count} images for {rows} rows.")
