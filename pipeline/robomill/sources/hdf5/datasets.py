"""The datasets under an HDF5 group, as parts of an episode."""

import contextlib
import functools
import math
import re
import statistics
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import h5py

from robomill.core.columns import why_not_carried
from robomill.core.errors import raise_machine_fault
from robomill.core.findings import Lacking, Unreadable
from robomill.core.fixes import SetOption, fix
from robomill.core.settings import Source
from robomill.core.vocabulary import is_ending
from robomill.sources.arrays import add_rows, holds_image_files, unwritten
from robomill.sources.declared import parse_json
from robomill.sources.faults import reading
from robomill.sources.images import is_image
from robomill.sources.last_observation import LEFT_OUT, fixes_for, without_last
from robomill.sources.limits import Visits
from robomill.sources.parts import Parts
from robomill.sources.plain import NotPlain, refuse_many_values
from robomill.sources.recording import Recording
from robomill.sources.stacked import Place

Datasets = Mapping[str, h5py.Dataset]

SIMULATOR = "the simulator's own state; `keep` carries it"
_MOST_CONSTANTS = 32  # Enough for a pose or a calibration; more may be a slower sensor.


class Hdf5Recording(Recording):
    # Matches a camera's key, with the groups `camera` and, unless it is colour, `kind`.
    camera_keys: str | None = None

    def __init__(self, path: Path, source: Source, file: h5py.File) -> None:
        self.file = file
        super().__init__(path, source)
        self.callback(file.close)

    def survey(self) -> None:
        """Most recorders write one episode per file."""
        self.number_by_name(self.path.stem)

    def camera_name(self, key: str) -> str:
        if found := self.camera_keys and re.fullmatch(self.camera_keys, key):
            return f"observation.images.{'_'.join(filter(None, found.group('camera', 'kind')))}"
        return super().camera_name(key)

    @functools.cached_property
    def members(self) -> dict[str, Any]:
        return members_under(self.file, self.source.follow_links)

    @functools.cached_property
    def datasets(self) -> Datasets:
        return datasets_of(self.members)


def text_of(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def rows_of(dataset: h5py.Dataset) -> int | None:
    return dataset.shape[0] if dataset.shape else None


def _outside(name: str) -> Unreadable:
    trust = fix("If you trust that file, read it", SetOption("follow_links", True))
    return Unreadable("path-outside", f"{name} takes its content from another file.", trust)


def members(group: h5py.Group, follow_links: bool) -> Iterator[tuple[str, Any]]:
    for name in group:
        key = f"{text_of(group.name)}/{text_of(name)}".lstrip("/")
        if not follow_links and isinstance(group.get(name, getlink=True), h5py.ExternalLink):
            raise _outside(key)
        if (member := group.get(name)) is None or isinstance(name, bytes):
            raise Unreadable("unreadable", f"{key} is damaged, or is a link that leads nowhere.")
        is_elsewhere = isinstance(member, h5py.Dataset) and (member.is_virtual or member.external)
        if not follow_links and (is_elsewhere or member.id.fileno != group.id.fileno):
            raise _outside(key)
        yield name, member


def members_under(top: h5py.Group, follow_links: bool) -> dict[str, Any]:
    visits = Visits()

    def walk(group: h5py.Group, prefix: str) -> Iterator[tuple[str, Any]]:
        visits.enter(group.id, prefix)
        for name, member in members(group, follow_links):
            yield prefix + name, member
            if isinstance(member, h5py.Group):
                yield from walk(member, f"{prefix}{name}/")

    return dict(walk(top, ""))


def datasets_of(found: Mapping[str, Any]) -> dict[str, h5py.Dataset]:
    return {key: member for key, member in found.items() if isinstance(member, h5py.Dataset)}


def json_attribute(member: Any, name: str) -> dict[str, Any]:
    # MimicGen leaves it empty in a file with no demos.
    value = parse_json(text_of(member.attrs.get(name, "")) or "{}", f"The attribute {name}")
    return value if isinstance(value, dict) else {}


def numbers_in(dataset: h5py.Dataset | None, count: int) -> Any:
    """Return the first rows of a dataset of numbers, or None if it is anything else."""
    if dataset is None or not dataset.shape or why_not_carried(dataset.shape[1:], dataset.dtype):
        return None
    return dataset[:count]


def add_attributes(parts: Parts, member: Any, prefix: str = "", but: Collection[str] = ()) -> None:
    for name in member.attrs:
        if name not in but:
            parts.add_value(prefix + text_of(name), functools.partial(_attribute, member, name))


def add_inner_attributes(parts: Parts, found: Mapping[str, Any]) -> None:
    for key, member in found.items():
        if not parts.recording.drops(key):
            add_attributes(parts, member, f"{key}@")


def _attribute(member: Any, name: str) -> Any:
    try:
        return member.attrs[name]
    except (OSError, KeyError, TypeError) as error:
        raise_machine_fault(error)
        raise NotPlain("an attribute that cannot be decoded", True) from None


def add_constant(parts: Parts, key: str, dataset: h5py.Dataset) -> None:
    def read() -> Any:
        refuse_many_values(dataset.size or 0)
        return dataset[0] if rows_of(dataset) == 1 else dataset[()]

    parts.add_value(key, read)


def frame_count(datasets: Datasets, action_keys: Sequence[str]) -> int:
    lengths = {key: len(dataset) for key, dataset in datasets.items() if dataset.shape}
    known = [lengths[key] for key in action_keys if key in lengths]
    return known[0] if known else min(statistics.multimode(lengths.values()), default=0)


def with_last_observation(
    parts: Parts, datasets: Datasets, state_keys: Collection[str], action_keys: Collection[str]
) -> dict[str, int]:
    """The `stored_rows` of the keys that go on for one row after the last action."""
    rows, setting = parts.count + 1, parts.source.last_step
    longer = {
        k: rows for k, own in datasets.items() if rows_of(own) == rows and k not in action_keys
    }
    if not longer or setting == "keep":
        return {}
    others = (key for key in datasets.keys() - longer if not parts.recording.drops(key, True))
    if setting == "auto" and any(k in state_keys or _is_camera(k, datasets[k]) for k in others):
        return {}
    parts.note(LEFT_OUT)
    return longer


def _is_camera(key: str, dataset: h5py.Dataset) -> bool:
    with contextlib.suppress(Unreadable), reading():  # That is reported when it is added.
        return is_image((dataset.shape or ())[1:], dataset.dtype, key) or holds_image_files(dataset)
    return False


def add_datasets(
    parts: Parts,
    datasets: Datasets,
    essential: Collection[str],
    swapped: Collection[str] = (),
    stored_rows: Mapping[str, int] | None = None,
    places: Mapping[str, Place | None] | None = None,
    **habits: Any,
) -> None:
    """`swapped` names the cameras whose image files have red and blue exchanged.

    `stored_rows` gives the length of keys that go on after the episode's last row. `places`
    says where the episode lies, if the datasets hold others too.
    """
    source = parts.source
    essential = {*essential, *(source.state or ()), *(source.action or ())}
    for key, dataset in datasets.items():
        if parts.recording.drops(key) and not parts.is_wanted(key):
            continue  # Before it is touched, since it may be damaged.
        with parts.attempting(key):
            place = (places or {}).get(key)
            is_layered = bool(place and place.layer is not None)
            is_encoded = not is_layered and holds_image_files(dataset)
            shape = (dataset.shape or ())[1 + is_layered :]
            is_camera = is_encoded or is_image(shape, dataset.dtype, key)
            if not parts.is_wanted(key, is_camera):
                continue
            if not places and rows_of(dataset) == (stored_rows or {}).get(key, parts.count):
                place = Place(0, extra=len(dataset) - parts.count)
            if not place:
                _add_other_length(parts, key, dataset, is_camera or key in essential)
            elif not (source.allow_missing_chunks or _is_written(dataset)):
                raise unwritten(f"Parts of {key} were never written")
            else:
                order = "bgr" if key in swapped else "rgb"
                rows, first = dataset[place.layer] if is_layered else dataset, place.first
                stored = parts.count + place.extra
                if place.extra and is_ending(key) and rows.ndim < 3:
                    rows, first = without_last(key, rows[first : first + stored]), 0
                add_rows(parts, key, rows, first, is_encoded, channel_order=order, **habits)


def _add_other_length(parts: Parts, key: str, dataset: h5py.Dataset, is_essential: bool) -> None:
    rows = rows_of(dataset) or 0
    if is_essential:
        is_action = key in (parts.source.action or ())
        can_cut = "last_step" in parts.recording.own_settings and not is_action
        problem = f"{key} has {rows} frames, the episode {parts.count}."
        raise Unreadable("length-mismatch", problem, fixes=fixes_for(rows, parts.count) * can_cut)
    is_constant = rows <= 1 or (dataset.size <= _MOST_CONSTANTS and 2 * rows < parts.count)
    if is_constant or key == parts.source.task_key:
        add_constant(parts, key, dataset)
    elif parts.recording.keeps(key):
        problem = f"`keep` needs {key}, which does not have one value per frame."
        raise Lacking(problem, "Take it out of `keep`.")
    else:
        parts.lose(key, "which does not have one value per frame")


def _is_written(dataset: h5py.Dataset) -> bool:
    """HDF5 reads what was never written as zeros."""
    if dataset.chunks:
        grid = zip(dataset.shape, dataset.chunks, strict=True)
        return bool(dataset.id.get_num_chunks() >= math.prod(-(-a // b) for a, b in grid))
    return bool(dataset.id.get_storage_size() or dataset.is_virtual or not dataset.size)
