"""Find dead cameras without `deep`: in the images that are read anyway, and in a few more.

Of a copied video, the packets' sizes tell which stretches are worth decoding.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

import numpy as np

from robomill.checks.dead_cameras import Subject, camera_faults
from robomill.checks.stills import (
    ALIKE,
    BLACK,
    JUMP,
    THUMBNAIL,
    Marks,
    are_steady,
    is_black,
    is_held,
    marked,
    quiet_runs,
    rule_out_freezes,
    runs,
)
from robomill.core.episode import Camera, Frames, Picture
from robomill.core.findings import Finding
from robomill.stats.cameras import Sampled
from robomill.store.records import replacing
from robomill.video.clip import Packets, clip_pictures, key_flags

_LEAST_SECONDS = 1  # A shorter freeze of copied video is left to `deep`.
_MOST_PROBED = 40  # Frames, in which a frozen video has settled.


class Watch:
    """Made before the camera is resampled or resized, so that it counts frames as recorded."""

    def __init__(self, subject: Subject) -> None:
        self._subject, self._camera = subject, subject.episode.cameras[subject.name]
        self.count = len(subject.episode.rows)
        self.marks: Marks | None = None  # Once all images were read.

    def tapped(self) -> Camera:
        """The same camera, whose images are marked as they pass."""
        if isinstance(camera := self._camera, Packets):
            return _TappedPackets(camera.clip, camera.size, camera.depth, watch=self)
        return replace(camera, read=self.read) if isinstance(camera, Frames) else camera

    def read(self) -> Iterator[Picture]:
        if self.marks is not None:
            yield from self._camera.read()
            return
        marks = bytearray()
        for image, mark in self._marked(self._camera.read(), 0):
            marks.append(mark)
            if len(marks) == self.count:  # After a cut, nobody may ask for another.
                self.marks = np.array(marks, np.uint8)
            yield image

    def recall(self, path: Path) -> bool:
        if path.exists() and path.stat().st_size == self.count:
            self.marks = np.fromfile(path, np.uint8)
        return self.marks is not None

    def remember(self, path: Path) -> None:
        if self.marks is not None and not path.exists():
            with replacing(path) as partial:
                self.marks.tofile(partial)

    def faults(self, samples: Sampled | None = None) -> list[Finding]:
        """`samples` are a few of the camera's images, if it is a video."""
        marks = self.marks
        if marks is None:
            marks = np.zeros(self.count, np.uint8)
            if isinstance(self._camera, Packets):
                self._mark_suspects(self._camera, marks, samples)
            else:
                self._mark_until_alive(marks)
        return list(camera_faults(self._subject, marks))

    def _marked(self, images: Iterable[Picture], first: int) -> Iterator[tuple[Picture, int]]:
        camera = self._camera
        keys = key_flags(camera.clip)[first:] if isinstance(camera, Packets) else None
        return marked(images, camera.depth, keys)

    def _mark_until_alive(self, marks: Marks) -> None:
        """For images that nothing else reads: up to the third new one in a row."""
        for at, (_, mark) in enumerate(islice(self._marked(self._camera.read(), 0), len(marks))):
            marks[at] = mark
            if at >= 2 and not marks[at - 2 : at + 1].any():
                return

    def _mark_suspects(self, camera: Packets, marks: Marks, samples: Sampled | None) -> None:
        least = self._subject.least_frozen
        is_live = samples and samples.clip == camera.clip and rule_out_freezes(samples, least)
        quiet = [] if is_live else quiet_runs(camera.clip, least)
        is_dark = self._shows_black(camera, quiet, samples)
        suspects = [slice(0, self.count)] if is_dark else self._suspects(camera, quiet)
        for run in suspects:
            marks[run] = list(self._decode(camera, run))

    def _shows_black(self, camera: Packets, quiet: list[slice], samples: Sampled | None) -> bool:
        """Noise keeps a covered camera's packets large, so their sizes alone cannot tell."""
        frames = [run.start for run in quiet if 2 * _length(run) >= self.count]
        if samples is None:
            keys = np.flatnonzero(key_flags(camera.clip)[: self.count // 2 + 1])
            frames.append(int(keys.max(initial=0)))
        elif any(
            is_black(image) if image.ndim == 3 else not image.any() for image in samples.images
        ):
            return True
        return any(
            mark & BLACK for at in frames for mark in self._decode(camera, slice(at, at + 1))
        )

    def _suspects(self, camera: Packets, quiet: list[slice]) -> list[slice]:
        """Long freezes, and the steady ones of a slow camera. If they add up, all is decoded."""
        subject, lengths = self._subject, np.array(list(map(_length, quiet)))
        least = min(_LEAST_SECONDS * (subject.episode.fps or np.inf), self.count / 3)
        found = [run for run in quiet if _length(run) >= least and subject.moves(run)]
        if len(quiet) > 2:
            is_steady = are_steady(lengths, np.median(lengths))
            if 2 * lengths[is_steady].sum() >= self.count:
                found = list(filter(subject.stirs, quiet))
        if 4 * sum(map(_length, found)) < self.count:
            return [run for run in found if self._settles(camera, run)]
        longest = sorted(found, key=_length, reverse=True)[:3]
        return [slice(0, self.count)] * any(self._settles(camera, run) for run in longest)

    def _settles(self, camera: Packets, run: slice) -> bool:
        """A short look, which ends early if the images change. B-frames hide where a run starts."""
        start = max(0, run.start - 4, (run.start + run.stop - _MOST_PROBED) // 2)
        seen, changes = [], 0
        for mark in self._decode(camera, slice(start, min(run.stop, start + _MOST_PROBED))):
            seen.append(mark)
            if (changes := changes + (not mark & ALIKE)) > 6:
                break
        marks = np.array(seen, np.uint8)
        scenes = [run for run in runs(marks & ALIKE) if _length(run) >= self._subject.least_frozen]
        return any(is_held(marks[scene]) or marks[scene.start] & JUMP for scene in scenes)

    def _decode(self, camera: Packets, run: slice) -> Iterator[int]:
        first = camera.clip.first_frame + run.start
        clip = replace(camera.clip, first_frame=first, frame_count=_length(run))
        images = clip_pictures(clip, THUMBNAIL)
        images = map(camera.depth.from_codes, images) if camera.depth else images
        return (mark for _, mark in self._marked(images, run.start))


@dataclass(frozen=True)
class _TappedPackets(Packets):
    watch: Watch = field(kw_only=True, compare=False)

    def read(self) -> Iterator[Picture]:
        is_whole = self.clip.frame_count == self.watch.count
        return self.watch.read() if is_whole else super().read()


def _length(run: slice) -> int:
    return int(run.stop - run.start)
