"""What an episode consists of, and whether two such layouts can share a dataset."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pipeline.findings import listed
from pipeline.sources.columns import dtype_name, shape_and_type
from pipeline.sources.episode import ACTION, STATE, TASK, Episode
from pipeline.video.depth import DepthCoding


@dataclass(frozen=True)
class Column:
    dtype: str
    shape: tuple[int, ...]
    names: tuple[str, ...] = ()
    points_at_tasks: bool = False

    @property
    def arrow_type(self) -> pa.DataType:
        kind = pa.type_for_alias(self.dtype)
        for width in reversed(self.shape):
            kind = pa.list_(kind, width)
        return kind


@dataclass(frozen=True)
class View:
    size: tuple[int, int]
    depth: DepthCoding | None = None


@dataclass(frozen=True)
class Layout:
    fps: float
    columns: dict[str, Column]
    cameras: dict[str, View]
    modality: str | None = None  # GR00T's description of the columns, as JSON.

    @cached_property
    def number_bytes(self) -> int:
        """What the numeric columns of one row take."""
        numeric = (column for column in self.columns.values() if column.dtype != "string")
        return sum(math.prod(c.shape) * np.dtype(c.dtype).itemsize for c in numeric)


class Difference(NamedTuple):
    code: str
    feature: str | None
    theirs: str  # What the layout that is compared has.
    ours: str  # What the reference has instead.
    setting: str


def layout_of(episode: Episode) -> Layout:
    columns = {}
    for field in episode.rows.schema:
        if field.name != TASK:
            shape, leaf = shape_and_type(field.type)
            names = tuple(episode.names.get(field.name, ()))
            is_pointer = field.name in episode.task_pointers
            dtype = "int64" if is_pointer else dtype_name(leaf)
            columns[field.name] = Column(dtype, shape, names, is_pointer)
    cameras = {name: View(camera.size, camera.depth) for name, camera in episode.cameras.items()}
    modality = json.dumps(episode.modality) if episode.modality else None
    return Layout(episode.fps or 0.0, columns, cameras, modality)


def widened(one: Layout, other: Layout) -> Layout:
    """Return a layout that holds the values of two that do not differ in substance."""
    columns = {}
    for key, column in one.columns.items():
        theirs = other.columns[key]
        same = theirs.dtype == column.dtype
        dtype = column.dtype if same else np.result_type(column.dtype, theirs.dtype).name
        columns[key] = replace(column, dtype=dtype, names=column.names or theirs.names)
    return replace(one, columns=columns, modality=one.modality if _agree(one, other) else None)


def _agree(one: Layout, other: Layout) -> bool:
    return bool(json.loads(one.modality or "null") == json.loads(other.modality or "null"))


def differences(ours: Layout, theirs: Layout) -> Iterator[Difference]:
    code = "feature-mismatch"
    if ours.fps != theirs.fps and ours.fps and theirs.fps:
        setting = "Resample with `fps` under `embodiments`."
        yield Difference(code, "fps", f"{theirs.fps:g} fps", f"{ours.fps:g} fps", setting)
    yield from _unshared(set(ours.cameras), set(theirs.cameras), "camera")
    yield from _unshared(set(ours.columns), set(theirs.columns), "column")
    for key, view in ours.cameras.items():
        other = theirs.cameras.get(key, view)
        if other.size != view.size:
            setting = "Resize with `image_size` under `embodiments`."
            yield Difference(
                code, key, f"{key} at {list(other.size)}", str(list(view.size)), setting
            )
        if other.depth != view.depth:
            sides = (f"{key} as {other.depth or 'colour'}", str(view.depth or "colour"))
            yield Difference(code, key, *sides, "`drop` it from both.")
    for key, column in ours.columns.items():
        yield from _column_differences(key, column, theirs.columns.get(key, column))
    if not _agree(ours, theirs):
        mine = ("another" if theirs.modality else "one") if ours.modality else "none"
        has = f"{'a' if theirs.modality else 'no'} modality.json"
        remedy = "The output gets a modality.json only if all recordings have the same."
        yield Difference("metadata-differs", None, has, mine, remedy)


def _unshared(ours: set[str], theirs: set[str], kind: str) -> Iterator[Difference]:
    extra, lacking = sorted(theirs - ours), sorted(ours - theirs)
    if extra and lacking:
        setting = (
            f"Match them with `rename`, as in `rename: {{{extra[0]}: {lacking[0]}}}`, or `drop`."
        )
        sides = (f"the {kind} {listed(extra)}", listed(lacking))
        yield Difference("feature-mismatch", extra[0], *sides, setting)
    elif only := extra or lacking:
        has = f"the {kind} {listed(only)}"
        sides = (has, "none such") if extra else (f"no {kind} {listed(only)}", "it")
        setting = f"Set `drop: [{', '.join(only)}]` on the source that has it."
        yield Difference("feature-mismatch", only[0], *sides, setting)


def _column_differences(key: str, ours: Column, theirs: Column) -> Iterator[Difference]:
    if ours.shape != theirs.shape or (ours.dtype == "string") != (theirs.dtype == "string"):
        mine, other = (f"{c.dtype} {list(c.shape or [1])}" for c in (ours, theirs))
        choose = {ACTION: "Choose alike with `action`", STATE: "Choose alike with `state`"}
        setting = f"{choose.get(key, '`drop` it from both')}, or give each its own `embodiment`."
        yield Difference("feature-mismatch", key, f"{key} as {other}", mine, setting)
    elif ours.points_at_tasks != theirs.points_at_tasks:
        mine, other = ("tasks" if c.points_at_tasks else "plain numbers" for c in (ours, theirs))
        yield Difference("feature-mismatch", key, f"{key} as {other}", mine, "`drop` it from both.")
    elif ours.names and theirs.names and ours.names != theirs.names:
        sides = (f"{key} as [{listed(theirs.names)}]", f"[{listed(ours.names)}]")
        setting = f"`names: {{{key}: [{', '.join(ours.names)}]}}`"
        places = [(ours.names.index(n), i) for i, n in enumerate(theirs.names) if n in ours.names]
        if any(
            mine != other and ours.names[other : other + 1] != (theirs.names[other],)
            for mine, other in places
        ):
            yield Difference("joint-order", key, *sides, f"Put them in one order with {setting}.")
        else:
            yield Difference("names-differ", key, *sides, f"If they mean the same, set {setting}.")
