"""The datasets under an HDF5 group, as parts of an episode."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import h5py
import numpy as np

from pipeline.findings import Finding, Unreadable, listed
from pipeline.settings.schema import ChannelOrder, Orientation
from pipeline.sources.episode import TASK
from pipeline.sources.parts import MAX_NESTING, Parts, too_deep
from pipeline.sources.pictures import decode_image, in_slices, is_image_file, is_picture


def text_of(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _outside(name: str) -> Unreadable:
    problem = f"{name} takes its content from another file."
    return Unreadable("path-outside", problem, "If you trust that file, set `follow_links: true`.")


def members(group: h5py.Group, follow_links: bool) -> Iterator[tuple[str, Any]]:
    for name in group:
        if not follow_links and isinstance(group.get(name, getlink=True), h5py.ExternalLink):
            raise _outside(f"{group.name}/{name}".lstrip("/"))
        member = group[name]
        is_elsewhere = isinstance(member, h5py.Dataset) and (member.is_virtual or member.external)
        if not follow_links and (is_elsewhere or member.id.fileno != group.id.fileno):
            raise _outside(member.name)
        yield name, member


def datasets_under(
    group: h5py.Group, follow_links: bool, prefix: str = ""
) -> dict[str, h5py.Dataset]:
    if prefix.count("/") > MAX_NESTING:
        raise too_deep(prefix)
    found: dict[str, h5py.Dataset] = {}
    for name, member in members(group, follow_links):
        if isinstance(member, h5py.Group):
            found |= datasets_under(member, follow_links, f"{prefix}{name}/")
        elif isinstance(member, h5py.Dataset):
            found[prefix + name] = member
    return found


def frame_count(datasets: Mapping[str, h5py.Dataset], action_keys: Sequence[str]) -> int:
    lengths = {key: len(dataset) for key, dataset in datasets.items() if dataset.shape}
    if not lengths:
        return 0
    known = [lengths[key] for key in action_keys if key in lengths]
    return int(known[0] if known else max(set(lengths.values()), key=list(lengths.values()).count))


def add_datasets(
    parts: Parts,
    datasets: Mapping[str, h5py.Dataset],
    essential: Sequence[str],
    orientation: Orientation = "as_stored",
    encoded_order: ChannelOrder = "rgb",
) -> None:
    """Another length is an error in a camera or an essential dataset; others are dropped."""
    task_key = parts.recording.source.task_key
    if task_key and task_key not in datasets:
        problem = (
            f"`task_key` needs {task_key}, which the episode lacks. It has {listed(datasets, 40)}."
        )
        raise Unreadable("key-missing", problem, "Correct `task_key`.")
    for key, dataset in datasets.items():
        shape = dataset.shape or ()
        is_encoded = _holds_image_files(dataset)
        is_camera = is_encoded or is_picture(shape[1:], dataset.dtype, key)
        if key == task_key:
            texts = [text_of(value) for value in np.ravel(dataset[()])]
            parts.add_texts(TASK, texts if len(texts) == parts.count else texts[:1] * parts.count)
        elif shape[:1] != (parts.count,):
            if not (is_camera or key in essential):
                parts.leave_out(key, "which does not have one value per frame")
            elif parts.is_wanted(key, is_camera):
                problem = f"{key} has {shape[0] if shape else 0} frames, the episode {parts.count}."
                raise Unreadable("length-mismatch", problem, "Exclude this episode.")
        elif is_encoded:
            if parts.is_wanted(key, as_camera=True):
                parts.add_camera(key, _decoder(dataset), orientation, encoded_order)
        elif h5py.check_string_dtype(dataset.dtype) and len(shape) == 1:
            if parts.is_wanted(key):
                _add_strings(parts, key, dataset)
        elif _add_numbers(parts, key, dataset, orientation) and (is_camera or key in essential):
            parts.findings += _unwritten(key, dataset, parts.recording.source.allow_missing_chunks)


def _add_numbers(parts: Parts, key: str, dataset: h5py.Dataset, orientation: Orientation) -> bool:
    return parts.add_array(
        key,
        dataset.shape[1:],
        dataset.dtype,
        lambda: dataset[()],
        lambda: in_slices(dataset, 0, parts.count),
        orientation,
    )


def _add_strings(parts: Parts, key: str, dataset: h5py.Dataset) -> None:
    try:
        parts.add_texts(key, [value.decode() for value in dataset[()]])
    except UnicodeDecodeError:
        parts.leave_out(key, "which holds bytes that are no text")


def _holds_image_files(dataset: h5py.Dataset) -> bool:
    is_padded = dataset.ndim == 2 and dataset.dtype == np.uint8
    if not (is_padded or (dataset.ndim == 1 and dataset.dtype.kind in "OSV")) or not dataset.size:
        return False
    first = dataset[0]
    return is_image_file(first if isinstance(first, bytes) else np.asarray(first).tobytes())


def _decoder(dataset: h5py.Dataset) -> Any:
    # The padding after a JPEG does no harm: a decoder stops at the end marker.
    return lambda: (decode_image(bytes(row)) for row in in_slices(dataset, 0, len(dataset)))


def _unwritten(key: str, dataset: h5py.Dataset, is_allowed: bool) -> Iterator[Finding]:
    """HDF5 reads what was never written as zeros."""
    if dataset.chunks:
        wanted = math.prod(
            -(-size // chunk) for size, chunk in zip(dataset.shape, dataset.chunks, strict=True)
        )
        is_whole = dataset.id.get_num_chunks() >= wanted
    else:
        is_whole = dataset.id.get_storage_size() > 0 or dataset.is_virtual
    if not (is_whole or is_allowed):
        problem = f"Parts of {key} were never written, and would read as zeros."
        remedy = "Exclude this episode; if the zeros are meant, set `allow_missing_chunks: true`."
        yield Finding("chunk-missing", problem, remedy, feature=key)
