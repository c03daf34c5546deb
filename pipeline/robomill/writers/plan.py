"""What a dataset holds, and under which keys. Decided before a byte is written."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from robomill.catalog.episode import Block, CatalogEpisode, read_annotations, read_blocks
from robomill.catalog.selection import Selection
from robomill.core.annotations import Annotated, Annotations
from robomill.core.columns import is_numeric, to_column, to_numpy
from robomill.core.episode import TASK
from robomill.core.layout import Column, View
from robomill.core.meaning import Meaning
from robomill.core.runs import grouped, plan_runs, runs_of
from robomill.core.sides import Side
from robomill.ingest.records import EpisodeRecord
from robomill.video.index import Ints
from robomill.writers.annotation_columns import flat_columns
from robomill.writers.labels import Sides

_VALUES_PER_BLOCK = 1_000_000

# Columns by their LeRobot names. Text is an array of objects.
Rows = dict[str, NDArray[Any]]


class Member(NamedTuple):
    episode: CatalogEpisode
    number: int  # Its place in the selection.
    side: Side

    @property
    def length(self) -> int:
        return self.episode.record.length


@dataclass
class Plan:
    selection: Selection
    members: list[Member]
    # As they are stored, by their LeRobot names. `task` is a column.
    columns: dict[str, Column]
    cameras: dict[str, View]
    keys: dict[str, str]
    annotated: Annotated  # What is stored in LeRobot's own places for annotations.
    # The columns that hold them instead.
    flattened: dict[str, Column] = field(default_factory=dict)

    @property
    def fps(self) -> float:
        return self.selection.layout.fps

    @cached_property
    def sides(self) -> dict[Side, list[Member]]:
        return grouped(self.members, lambda member: member.side)

    @cached_property
    def ranges(self) -> dict[Side, range]:
        """Of the splits whose episodes follow one another."""
        runs = runs_of(member.side for member in self.members)
        return {side: run for side, run in runs if len(run) == len(self.sides[side])}

    @cached_property
    def starts(self) -> Ints:
        """Each episode's first row, and then the number of rows."""
        return np.cumsum([0, *(member.length for member in self.members)])

    @cached_property
    def task_numbers(self) -> dict[str, int]:
        """In order of first use, so that episodes added at the end renumber nothing."""
        texts = (text for member in self.members for text in texts_of(member.episode.record))
        return {text: number for number, text in enumerate(dict.fromkeys(texts))}

    @cached_property
    def tasks(self) -> dict[int, str]:
        return dict(enumerate(self.task_numbers))

    @property
    def pointers(self) -> list[str]:
        """The columns, besides `task`, that point at tasks."""
        return [name for name, c in self.selection.layout.columns.items() if c.points_at_tasks]

    @property
    def meanings(self) -> dict[str, Meaning]:
        """By key, what is stored so that merging again knows it."""
        meanings = {self.keys[name]: column.meaning for name, column in self.columns.items()}
        return {key: own for key, own in meanings.items() if own.dimensions or own.kind}

    def blocks(self, members: Sequence[Member]) -> list[range]:
        """Cut members into runs whose rows take a few megabytes."""
        width = sum(math.prod(column.shape) for column in self.columns.values())
        return plan_runs([member.length for member in members], _VALUES_PER_BLOCK / width)

    def read(self, members: Sequence[Member]) -> dict[str, pa.Array]:
        """All columns of the sources, end to end. Every task is one of `task_numbers`."""
        blocks, columns = list(read_blocks(member.episode for member in members)), {}
        for name, column in self.selection.layout.columns.items():
            if column.points_at_tasks:
                columns[name] = self._numbered(blocks, name)
            else:
                columns[name] = pa.concat_arrays([_cast(rows[name], column) for _, rows in blocks])
        if self.flattened:
            columns |= flat_columns(self.flattened, list(annotations_of(members)))
        return columns | {TASK: self._numbered(blocks, TASK)}

    def _numbered(self, blocks: Sequence[Block], name: str) -> pa.Array:
        numbers, pieces = self.task_numbers, []
        for episodes, rows in blocks:
            start, column = 0, rows[name]
            for record in (episode.record for episode in episodes):
                own, start = slice(start, start + record.length), start + record.length
                if name != TASK:
                    old = sorted(texts := record.task_pointers[name])
                    new = np.array([numbers[texts[number]] for number in old])
                    pieces.append(new[np.searchsorted(old, to_numpy(column[own]))])
                elif len(record.tasks) > 1:
                    pieces.append(np.array([numbers[task] for task in column[own].to_pylist()]))
                else:
                    pieces.append(np.full(record.length, numbers[record.tasks[0]]))
        return to_column(np.concatenate(pieces))

    def arrays(self, members: Sequence[Member]) -> Iterator[tuple[Ints, Rows]]:
        """Yield some members at a time: their lengths, and their rows as the format stores them."""
        texts = np.array(list(self.task_numbers), object)
        for run in self.blocks(members):
            read = self.read(block := members[run.start : run.stop])
            rows = {name: _as_stored(read[name], c, texts) for name, c in self.columns.items()}
            yield np.array([member.length for member in block]), rows


def annotations_of(members: Sequence[Member]) -> Iterator[tuple[Annotations, int]]:
    """Each with the length of its episode."""
    annotations = read_annotations(member.episode for member in members)
    return zip(annotations, (member.length for member in members), strict=True)


def texts_of(record: EpisodeRecord) -> list[str]:
    """The rows of the task table that an episode needs."""
    pointed_at = (text for texts in record.task_pointers.values() for text in texts.values())
    return [*record.tasks, *pointed_at]


def _cast(values: pa.Array, column: Column) -> pa.Array:
    kind = column.arrow_type
    return values if values.type == kind else values.cast(kind, safe=False)


def _as_stored(values: pa.Array, column: Column, tasks: NDArray[Any]) -> NDArray[Any]:
    if not is_numeric(values.type):
        return np.array(values.to_pylist(), object)
    if column.dtype == "string":
        return np.asarray(tasks[to_numpy(values)])
    return to_numpy(values).astype(column.dtype, copy=False).reshape(len(values), *column.shape)


def whole_plan(selection: Selection, sides: Sides) -> Plan:
    """One split after another, with everything as it is. A format goes on from here."""
    members = [Member(selection.episodes[n], n, side) for side, own in sides.items() for n in own]
    columns = selection.layout.columns | {TASK: Column("string", ())}
    cameras = dict(selection.layout.cameras)
    keys = {name: name for name in (*columns, *cameras)}
    return Plan(selection, members, columns, cameras, keys, selection.layout.annotated)
