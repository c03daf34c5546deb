"""One stored episode, turned into columns and cameras."""

import functools
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from pipeline.findings import Unreadable
from pipeline.sources.parts import Parts
from pipeline.sources.pictures import decode_image
from pipeline.sources.rlds.features import Leaf, elements, nested, row_lengths
from pipeline.video.decode import Picture


def step_count(leaf: Leaf, features: Mapping[str, Any]) -> int:
    lengths = row_lengths(leaf, features)
    return len(lengths[0]) if lengths else len(elements(leaf, features))


def texts_of(leaf: Leaf, features: Mapping[str, Any]) -> list[str]:
    """Some datasets store text as its UTF-8 bytes in a padded vector of integers."""
    values = elements(leaf, features)
    blobs = values if leaf.kind == "text" else [np.asarray(v, np.uint8).tobytes() for v in values]
    return [blob.rstrip(b"\0").decode(errors="replace") for blob in blobs]


def add_leaf(parts: Parts, leaf: Leaf, features: Mapping[str, Any], steps: int) -> None:
    """Add the first `parts.count` of the episode's steps."""
    key = leaf.key
    is_named = key in parts.recording.source.named_keys
    if leaf.kind not in ("tensor", "image", "text"):
        parts.leave_out(key, f"because robomill does not read a {leaf.kind} feature")
    elif not leaf.is_per_step:
        parts.leave_out(key, "which has one value per episode, not per frame")
    elif leaf.kind != "image" and not is_named and (leaf.is_ragged or _is_text_grid(leaf)):
        parts.leave_out(key, "which is no tensor of fixed shape; `keep` carries it as JSON text")
    elif leaf.kind == "image" or parts.is_wanted(key):
        _add_values(parts, leaf, features, steps)


def _is_text_grid(leaf: Leaf) -> bool:
    return leaf.kind == "text" and (len(leaf.sequences) > 1 or bool(leaf.shape))


def _add_values(parts: Parts, leaf: Leaf, features: Mapping[str, Any], steps: int) -> None:
    key, count = leaf.key, parts.count
    values, lengths = elements(leaf, features), row_lengths(leaf, features)
    if leaf.kind == "text" and leaf.shape:
        lengths = [*lengths, np.full(lengths[-1].sum() if lengths else steps, np.prod(leaf.shape))]
    expected = [steps, *(int(level.sum()) for level in lengths)]
    if [*map(len, lengths), len(values)] != expected:
        problem = f"{key} does not have one value for each of the {steps} steps."
        raise Unreadable("length-mismatch", problem, "Exclude this episode, or `drop` the key.")
    is_even = all(len(set(level.tolist())) == 1 for level in lengths)
    grid = tuple(int(level[0]) for level in lengths) if is_even else (0,)
    if leaf.kind == "image":
        _add_cameras(parts, leaf, values, grid)
    elif _is_text_grid(leaf) or (leaf.is_ragged and key in parts.recording.source.keep):
        plain = [v.decode(errors="replace") if leaf.kind == "text" else v.tolist() for v in values]
        parts.add_texts(key, [json.dumps(step) for step in nested(plain, lengths)[:count]])
    elif leaf.kind == "text":
        try:
            parts.add_texts(key, [value.decode() for value in values[:count]])
        except UnicodeDecodeError:
            parts.leave_out(key, "which holds bytes that are no text")
    elif 0 in grid or (isinstance(values, list) and len({v.shape for v in values}) > 1):
        problem = f"{key} is empty, or differs in shape from step to step."
        raise Unreadable("shape-mismatch", problem, "Choose other keys, or carry it with `keep`.")
    else:
        array = np.asarray(values)
        array = array.reshape(steps, *grid, *array.shape[1:])[:count]
        parts.add_array(key, array.shape[1:], array.dtype, lambda: array, lambda: iter(array))


def _add_cameras(parts: Parts, leaf: Leaf, files: Any, grid: tuple[int, ...]) -> None:
    """Each position in a sequence of pictures is a camera."""
    if 0 in grid:
        parts.leave_out(leaf.key, "whose number of pictures differs from step to step")
    stride = int(np.prod(grid))
    for offset, position in enumerate(np.ndindex(grid)):
        key = "/".join([leaf.key, *map(str, position)])
        if parts.is_wanted(key, as_camera=True):
            at = range(offset, parts.count * stride, stride)
            parts.add_camera(key, functools.partial(_pictures, leaf, files, at))


def _pictures(leaf: Leaf, files: Sequence[bytes], positions: range) -> Iterator[Picture]:
    for at in positions:
        picture = decode_image(files[at])
        # A float picture is a PNG whose four bytes per pixel are the float itself.
        yield np.ascontiguousarray(picture).view("<f4") if leaf.dtype == "float32" else picture
