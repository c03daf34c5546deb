"""Tell which of a camera's images are black, and which repeat the one before.

A live camera's noise changes every image, even of a still scene. A frozen one gives equal images.
In a video, those are only alike, and show by the encoder settling on them.
"""

import operator
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from robomill.core.depth import DepthCoding
from robomill.core.episode import Picture
from robomill.stats.cameras import Sampled
from robomill.video.clip import Clip, key_flags, packet_sizes
from robomill.video.decode import resize_all
from robomill.video.index import read_index

Flags = NDArray[np.bool_]
Levels = NDArray[np.int16]
Marks = NDArray[np.uint8]  # For each image, a sum of the bits below. One that was not seen has 0.

BLACK = 1
SAME = 2  # As the image before.
SAME_AS_SECOND_LAST = 4  # An encoder may skip one image of a live camera, but seldom two.
ALIKE = 8  # It goes on with a scene, but for noise.
LATER_KEY_FRAME = 16  # Of its scene.
SETTLED_KEY_FRAME = 32  # It is too like the key frame before for a live camera.
JUMP = 64  # A video changed at once, and no key frame explains it.
THUMBNAIL = (64, 64)

_BLACK_BELOW = 12
_CODING_NOISE = 6
_KEY_FRAME_NOISE = 32  # A key frame is coded afresh, with other errors.
_LEAST_SETTLED_SHARE = 0.1
_BRIGHTNESS_NOISE = 3  # Coding moved a frozen image's mean by 2.6 at most, with H.264 at CRF 45.
_TINY_KEY_FRAME = 200  # Bytes. Its size varies more, and it is quick to decode.
_SETTLING_FRAMES = (20, 35)
_LEAST_REPEATED_SHARES = (0.2, 0.6)  # If the first repeat takes that many frames.


def thumbnail(image: Picture, depth: DepthCoding | None) -> Picture:
    small = image if image.shape[:2] == THUMBNAIL else next(resize_all([image], THUMBNAIL))
    return depth.to_codes(small) if depth else small


def is_black(image: Picture, depth: DepthCoding | None = None) -> bool:
    """Averaged, since a covered sensor still has noise and a few hot pixels."""
    grid = image[:: 1 + len(image) // 8, :: 1 + image.shape[1] // 8]
    if not depth and grid.sum() >= _BLACK_BELOW * grid.size:
        return False
    return bool(thumbnail(image, depth).max() < _BLACK_BELOW)


def marked(
    images: Iterable[Picture], depth: DepthCoding | None, keys: Flags | None
) -> Iterator[tuple[Picture, int]]:
    """`keys` flags a video's key frames."""
    scene = _Scene(depth) if keys is None else _VideoScene(depth, keys)
    second_last = last = 0
    for image in images:
        digest = xxhash.xxh3_64_intdigest(np.ascontiguousarray(image).data)
        mark = SAME * (digest == last) + SAME_AS_SECOND_LAST * (digest == second_last)
        second_last, last = last, digest
        yield image, mark + BLACK * is_black(image, depth) + scene.mark(image, bool(mark & SAME))


class _Scene:
    """Starts when an image repeats, so that a live camera costs little more than a checksum."""

    def __init__(self, depth: DepthCoding | None) -> None:
        self._depth = depth
        self._first: Levels | None = None

    def _small(self, image: Picture) -> Levels:
        return thumbnail(image, self._depth).astype(np.int16)

    def mark(self, image: Picture, is_same: bool) -> int:
        if self._first is None:
            self._first = self._small(image) if is_same else None
        elif not is_same and np.abs(self._small(image) - self._first).max() > _CODING_NOISE:
            self._first = None
        return ALIKE * (self._first is not None)


class _VideoScene(_Scene):
    def __init__(self, depth: DepthCoding | None, keys: Flags) -> None:
        super().__init__(depth)
        self._keys = iter(keys.tolist())
        self._last = np.zeros(1, np.int16)
        self._key: Levels | None = None
        self._share = 1.0

    def mark(self, image: Picture, is_same: bool) -> int:
        small, is_key = self._last if is_same else self._small(image), next(self._keys, False)
        is_alike, step = False, 0
        if self._first is not None:
            step = 0 if is_key else np.abs(small - self._last).max()
            is_alike = (
                step <= _CODING_NOISE and np.abs(small - self._first).max() <= _KEY_FRAME_NOISE
            )
        if not is_alike:
            self._first, self._key, self._share = small, None, 1
        self._last = small
        mark = ALIKE * bool(is_alike) + JUMP * bool(step > _KEY_FRAME_NOISE)
        return mark + (self._mark_key_frame(small) if is_key else 0)

    def _mark_key_frame(self, small: Levels) -> int:
        """Noise leaves a steady share of the cells unchanged. An encoder leaves all, or wavers."""
        before, self._key = self._key, small
        if before is None:
            return 0
        share = float((small == before).reshape(*THUMBNAIL, -1).all(axis=2).mean())
        is_settled = share > 0.95 or share > max(0.5, self._share + 0.1)
        self._share = share
        return LATER_KEY_FRAME + SETTLED_KEY_FRAME * is_settled


def runs(goes_on: NDArray[Any]) -> Iterator[slice]:
    """Cut the frames into runs. A frame that `goes_on` belongs to the run before it."""
    edges = [0, *(1 + np.flatnonzero(goes_on[1:] == 0)).tolist(), len(goes_on)]
    return map(slice, edges, edges[1:])


def is_held(marks: Marks) -> bool:
    """Whether a run of alike images is one image, and no still scene from a live camera."""
    if (compared := np.count_nonzero(marks & LATER_KEY_FRAME)) > 1:
        return bool(np.count_nonzero(marks & SETTLED_KEY_FRAME) >= _LEAST_SETTLED_SHARE * compared)
    repeats = marks[2:] & SAME_AS_SECOND_LAST > 0
    # An encoder settles on a frozen image soon. Noise that it smooths away takes longer.
    if not repeats.any():
        return False
    return bool(
        repeats.mean() >= np.interp(repeats.argmax(), _SETTLING_FRAMES, _LEAST_REPEATED_SHARES)
    )


def are_steady(lengths: NDArray[Any], usual: Any) -> Flags:
    return np.asarray(np.abs(lengths - usual) <= max(1, usual / 6))


def rule_out_freezes(samples: Sampled, least: int) -> bool:
    """Whether any `least` frames in a row have two of the samples, and those differ too much."""
    edges = [-1, *samples.frames, samples.clip.frame_count]
    if max(map(operator.sub, edges[2:], edges)) > least or samples.images.ndim == 3:
        return False
    sums = samples.images.reshape(len(samples.frames), -1).sum(axis=1, dtype=np.int32)
    return bool((np.abs(np.diff(sums)) > _BRIGHTNESS_NOISE * samples.images[0].size).all())


def quiet_runs(clip: Clip, least: int) -> list[slice]:
    """Return the runs of `least` frames or more whose packets could all hold one image.

    Its key frames are about equally large, and in AV1 hardly differ. The other packets are tiny,
    but for one that refines a key frame in a long group.
    """
    sizes, keys = packet_sizes(clip), key_flags(clip)
    goes_on = ~keys & (sizes <= 48 + sizes.max() // 50)
    goes_on[1:-1] |= keys[:-2] & ~keys[1:-1] & ~keys[2:]
    at = np.flatnonzero(keys)
    later = sizes[at[1:]]
    slack = later // 512 if read_index(clip.path).codec == "av1" else later // 48
    slack = np.where(later < _TINY_KEY_FRAME, later // 8, slack)
    goes_on[at[1:]] = np.abs(np.diff(sizes[at])) <= slack
    if np.count_nonzero(goes_on) < least - 1:
        return []
    found = [run for run in runs(goes_on) if run.stop - run.start >= least]
    return [run for run in found if _are_skips(sizes[run][~keys[run]], sizes.max())]


def _are_skips(sizes: NDArray[Any], largest: int) -> bool:
    """Such packets hold little but headers. Where those are long, their sizes recur."""
    is_even = 2 * len(np.unique(sizes)) <= len(sizes)
    return is_even or bool(np.median(sizes) <= 48 + largest // 128)
