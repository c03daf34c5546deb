"""Which of a table's rows make an episode."""

import functools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from robomill.core.findings import Unreadable
from robomill.sources.arrays import Stored
from robomill.sources.folders.table import Column, Fault, ImageFiles, Table, cut, head, is_short
from robomill.sources.images import is_image
from robomill.sources.last_observation import LEFT_OUT
from robomill.sources.recording import Recording
from robomill.sources.stacked import Arrays, Stack, as_one, numbers_episodes


def end_at_last_action(
    table: Table, recording: Recording, state_keys: Sequence[str], action_keys: Sequence[str]
) -> bool:
    """Cut off a last row that has no action. Return whether all observations had that row."""
    columns, setting = table.columns, recording.source.last_step
    actions = [columns.get(key) for key in action_keys]
    is_cut = all(map(is_short, actions)) if actions else any(map(is_short, columns.values()))
    if not is_cut or setting == "keep":
        return False
    table.rows -= 1
    short = {key: own.rest for key, own in columns.items() if isinstance(own, Fault) and own.rest}
    observed = [
        key
        for key, own in (columns | short).items()
        if key in state_keys or (_is_camera(key, own) and not recording.drops(key, as_camera=True))
    ]
    is_agreed = short.keys().isdisjoint(observed)
    for key, column in columns.items():
        if key in short or is_agreed or setting == "drop":
            columns[key] = short.get(key) or head(key, column, table.rows)
        elif not isinstance(column, Fault):
            why = f"because it has {table.rows + 1} rows, and other observations {table.rows}"
            columns[key] = Fault(why, length=table.rows + 1, is_camera=_is_camera(key, column))
    table.notes += [LEFT_OUT] * (is_agreed or setting == "drop")
    return is_agreed


def _is_camera(key: str, column: Column) -> bool:
    if isinstance(column, Stored):
        return is_image(column.shape[1:], column.dtype, key)
    return isinstance(column, ImageFiles)


def arrays_of(table: Table) -> Arrays:
    """Each is read once, and not again for each episode."""
    arrays = {}
    for key, own in _of_any_length(table).items():
        if isinstance(own, Stored):
            arrays[key] = own._replace(whole=functools.cache(own.whole))
        elif isinstance(own, list):
            whole = functools.partial(np.array, own)
            arrays[key] = Stored((len(own),), np.dtype(str), whole, own.copy)
    return arrays


def refuse_unread_numbers(table: Table, recording: Recording) -> None:
    """A spreadsheet may number only each episode's first row."""
    for key, column in table.columns.items():
        is_needed = numbers_episodes(key) and not recording.drops(key)
        if is_needed and isinstance(column, Fault) and column.length is None:
            problem = f"{key} may tell episodes apart, but cannot be read, {column.why}."
            raise Unreadable("unreadable", problem, "Correct it.", table.file, (as_one(key),))


def _of_any_length(table: Table) -> dict[str, Column]:
    read = {key: own for key, own in table.columns.items() if not isinstance(own, Fault)}
    return table.columns | table.other_lengths | read


def episode_of(table: Table, arrays: Arrays, stack: Stack, position: int) -> Table:
    own = replace(table.copy(), rows=stack.count(position))
    for key, column in _of_any_length(table).items():
        place = stack.place(arrays[key].shape if key in arrays else (table.rows,), position)
        if place and not isinstance(column, Fault):
            if isinstance(column, Stored):
                column = arrays[key] if place.layer is None else arrays[key].layer(place.layer)
            column = cut(column, place.first, place.first + own.rows + place.extra)
            own.columns[key] = head(key, column, own.rows) if place.extra else column
            own.constants.pop(key, None)
        elif isinstance(fault := table.columns.get(key), Fault):
            own.columns[key] = fault._replace(rest=None, length=None)
        elif key in table.columns:
            own.columns[key] = Fault("because it does not have one value for each frame")
    return own
