"""Training windows, equal to Diffusion Policy's, and their actions relative to the state."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robomill.core.episode import ACTION, STATE
from robomill.core.errors import SettingsError
from robomill.core.layout import Layout
from robomill.core.meaning import counterparts
from robomill.stats.exact import Stats, exact_stats
from robomill.stats.trainers import dimension_mask
from robomill.video.index import Ints

_SLOTS_AT_A_TIME = 65_536

Mask = NDArray[np.bool_]  # Which dimensions of the action are relative.
Blocks = Iterable[tuple[Ints, Mapping[str, NDArray[Any]]]]  # Episode lengths, and their columns.


def window_counts(lengths: Ints, horizon: int, pad_before: int, pad_after: int) -> Ints:
    return np.maximum(0, lengths - horizon + pad_before + pad_after + 1)


def window_rows(lengths: Ints, horizon: int, pad_before: int, pad_after: int) -> Ints:
    """Return one row per window: frames `[0]:[1]` fill the window's slots `[2]:[3]`."""
    counts = window_counts(lengths, horizon, pad_before, pad_after)
    first = np.arange(counts.sum()) - (np.cumsum(counts) - counts + pad_before).repeat(counts)
    length, start = lengths.repeat(counts), (np.cumsum(lengths) - lengths).repeat(counts)
    frames = start + np.maximum(first, 0), start + np.minimum(first + horizon, length)
    slots = np.maximum(-first, 0), np.minimum(length - first, horizon)
    return np.stack([*frames, *slots]).T


def slot_rows(windows: Ints, slots: int) -> Ints:
    """Return the row in each of the first slots of each window. Edges repeat."""
    start, end, first_slot = (windows[..., column, None] for column in range(3))
    return np.asarray(np.minimum(start + np.maximum(np.arange(slots) - first_slot, 0), end - 1))


def relative_mask(layout: Layout, absolute: Sequence[int]) -> Mask:
    setting = "normalization.absolute_dimensions"
    return paired(layout, ~dimension_mask(layout.columns[ACTION], absolute, setting), setting)


def paired(layout: Layout, mask: Mask, setting: str) -> Mask:
    """Dimension i of the state is subtracted from dimension i of the action, as in openpi."""
    action, state = layout.columns[ACTION], layout.columns.get(STATE)
    if not state or max(len(action.shape), len(state.shape)) > 1:
        raise SettingsError(f"{setting}: this needs a state and an action that are flat vectors.")
    if mask[(states := math.prod(state.shape)) :].any():
        raise SettingsError(
            f"{setting}: the state has {states} values, so only as many of the action's "
            f"{len(mask)} can be relative."
        )
    measured = {at: own.action_type for at, own in enumerate(state.meaning.dimensions)}
    for at, own in enumerate(action.meaning.dimensions):
        is_speed_alone = own.action_type == "velocity" and measured.get(at) != "velocity"
        if mask[at] and (own.action_type == "delta" or is_speed_alone):
            raise SettingsError(
                f"{setting}: dimension {at} of the action is a {own.action_type}, so the state "
                "cannot be subtracted from it. If it is none, set `action_type`."
            )
    places = dict(enumerate(counterparts(action.meaning, state.meaning, (), ())))  # By groups.
    for at, name in enumerate(action.names[: len(mask)]):
        if name in state.names:
            places[at] = at if state.names[at : at + 1] == (name,) else state.names.index(name)
    for at, place in places.items():
        if mask[at] and place not in (at, None):
            what = action.names[at] if action.names else action.meaning.dimensions[at].group
            raise SettingsError(
                f"{setting}: {what} is dimension {at} of the action, but {place} of the state, so "
                "another value would be subtracted. Give both the same order."
            )
    return mask


def reference(state: NDArray[Any], mask: Mask) -> NDArray[np.float64]:
    """Return what is subtracted from the actions, given states on the last axis."""
    origin = np.zeros((*state.shape[:-1], len(mask)))
    origin[..., mask] = state[..., np.flatnonzero(mask)]
    return origin


def relative_windows(
    blocks: Blocks, mask: Mask, horizon: int, n_obs_steps: int, pads: tuple[int, int]
) -> Iterator[NDArray[np.float64]]:
    """Yield every slot of every window, as (slots, dimensions), a few windows at a time."""
    step = max(1, _SLOTS_AT_A_TIME // horizon)
    for lengths, columns in blocks:
        actions, states = (columns[key].reshape(lengths.sum(), -1) for key in (ACTION, STATE))
        windows = window_rows(lengths, horizon, *pads)
        for at in range(0, len(windows), step):
            rows = slot_rows(windows[at : at + step], horizon)
            origin = reference(states[rows[:, n_obs_steps - 1, None]], mask)
            yield (actions[rows] - origin).reshape(-1, len(mask))


def window_stats(
    blocks: Blocks, mask: Mask, horizon: int, n_obs_steps: int, pads: tuple[int, int], scratch: Path
) -> dict[str, Stats]:
    slots = relative_windows(blocks, mask, horizon, n_obs_steps, pads)
    return exact_stats(({ACTION: block} for block in slots), scratch)


def chunk_stats(blocks: Blocks, mask: Mask, horizon: int, scratch: Path) -> dict[str, Stats]:
    """Of openpi's action chunks: one starts at every frame, and repeats the last past the end."""
    return window_stats(blocks, mask, horizon, 1, (0, horizon - 1), scratch)
