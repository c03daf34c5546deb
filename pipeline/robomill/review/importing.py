"""Turn the rows of a table of labels into changes of the edits file: all of them, or none."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from robomill.catalog.identity import Identity, short_name
from robomill.core.episode import ACTION, STATE
from robomill.core.errors import SettingsError
from robomill.core.layout import Layout
from robomill.core.settings.edits import Stretch, parse_edits
from robomill.review.edits_file import Plain
from robomill.review.label_table import LabelTable, Row
from robomill.sources.lineage import SAME_FRAMES
from robomill.sources.selection import RESERVED


@dataclass
class Import:
    changes: Plain
    faults: dict[int, str]  # By the row's number.
    replaced: int = 0  # Segments and subtasks of the file that give way to rows.


def import_of(table: LabelTable, known: Sequence[Identity], edits: Plain) -> Import:
    """A row takes the place of what the file says of its frames. All else stays."""
    result, rows = Import({}, dict(table.faults)), dict[str, list[Row]]()
    wanted, ids = {short_name(row.id) for row in table.rows}, {own.id or "" for own in known}
    episodes = {name: own for own in known for name in own.answers_to(wanted, ids)}
    edited = {short_name(name): name for name in edits}
    every_name = {*wanted, *edited, *ids}
    for row in table.rows:
        episode = episodes.get(name := short_name(row.id))
        if episode is None:
            result.faults[row.number] = f"no episode has the id {row.id[:40]!r}"
            continue
        names = episode.answers_to(every_name, ids)
        if fault := _misfit(row, episode, is_as_recorded := names[name] == SAME_FRAMES):
            result.faults[row.number] = fault
        # Under another name it would overrule what the file has, and not join it.
        own = [n for n in names if names[n] == SAME_FRAMES and n not in episode.ancestors]
        if is_as_recorded and name in own:
            name = next((n for n in reversed(own) if n in edited), str(episode.id))
        rows.setdefault(edited.get(name, name), []).append(row)
    for name, group in rows.items():
        result.faults |= dict(_conflicts(group, table.unit))
        result.changes[name] = _joined(result, edits.get(name, {}), group)
    return result


def _misfit(row: Row, episode: Identity, is_as_recorded: bool) -> str | None:
    is_itself = is_as_recorded and short_name(row.id) not in episode.ancestors
    if is_itself and row.frames and row.frames[1] > episode.length:
        return f"it names frames {list(row.frames)}, and {row.id} has {episode.length}"
    faults = (label_fault(name, episode.recorded.layout) for name in row.labels)
    return next(filter(None, faults), None)


def label_fault(name: str, layout: Layout | None) -> str | None:
    """Why an episode with this layout can have no label of this name."""
    column = layout and layout.columns.get(name)
    is_other = name in (*RESERVED, ACTION, STATE, *(layout.cameras if layout else ()))
    if is_other or (column and (column.shape or column.dtype == "string")):
        return f"{name} is a feature of the episode, and cannot be a label"
    try:
        parse_edits({"id": {"labels": {name: []}}}, "")
    except SettingsError:
        return f"{name!r} cannot name a column, as it has a slash or a line end"
    return None


def _conflicts(rows: Sequence[Row], unit: str) -> Iterator[tuple[int, str]]:
    """Segments may overlap, but one stretch has one task."""
    firsts: dict[Stretch | None, Row] = {}
    for row in (row for row in rows if row.task):
        if (first := firsts.setdefault(row.frames, row)).task != row.task:
            yield row.number, f"{unit} {first.number} gives its frames another task"
    reach: dict[str | None, Row] = {}  # For subtasks, and each label: the row that ends last.
    for row in sorted((row for row in rows if row.frames), key=_frames):
        for key in [*row.labels, *[None] * bool(row.subtask)]:
            other = reach.setdefault(key, row)
            if key is None:
                differs = (other.frames, other.subtask) != (row.frames, row.subtask)
            else:
                differs = other.labels[key] != row.labels[key]
            if differs and _overlap(_frames(other), _frames(row)):
                what = key or "subtask"
                yield row.number, f"it overlaps {unit} {other.number}, and differs in {what}"
            reach[key] = max(other, row, key=lambda own: _frames(own)[1])


def _frames(row: Row) -> Stretch:
    return row.frames or (0, 0)


def _overlap(one: Sequence[int], other: Sequence[int]) -> bool:
    return one[0] < other[1] and other[0] < one[1]


def _joined(result: Import, edit: Mapping[str, Any], rows: Sequence[Row]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for row in (row for row in rows if row.task and not row.frames):
        fields["task"] = row.task
    for key, said, texts in (
        ("segments", "task", {row.frames: row.task for row in rows if row.task and row.frames}),
        ("subtasks", "text", {_frames(row): row.subtask for row in rows if row.subtask}),
    ):
        old = {tuple(own["frames"]): own for own in edit.get(key, ())}
        new = {at: own for at, own in old.items() if not any(_overlap(at, f) for f in texts)}
        for at, text in texts.items():
            is_same = at in old and old[at].get(said) in (None, text)
            new[at] = (old[at] if is_same else {"frames": list(at)}) | {said: text}
        result.replaced += sum(
            not own.items() <= new.get(at, {}).items() for at, own in old.items()
        )
        fields |= {key: [new[at] for at in sorted(new)]} if texts else {}
    for row in rows:
        for name, flag in row.labels.items():
            labels = fields.setdefault("labels", dict(edit.get("labels", {})))
            labels[name] = flagged(labels.get(name, ()), _frames(row), flag)
    return fields


def flagged(stretches: Sequence[Sequence[int]], frames: Stretch, flag: bool) -> list[list[int]]:
    """The stretches with these frames, or without them."""
    rest = [[first, min(stop, frames[0])] for first, stop in stretches]
    rest += [[max(first, frames[1]), stop] for first, stop in stretches]
    joined: list[list[int]] = []
    for first, stop in sorted(rest + [list(frames)] * flag):
        if first < stop and joined and first <= joined[-1][1]:
            joined[-1][1] = max(joined[-1][1], stop)
        elif first < stop:
            joined.append([first, stop])
    return joined
