"""Stats of actions relative to the state, as each trainer takes its chunks."""

import json
import shlex
from typing import NamedTuple

import numpy as np

from robomill.core.episode import ACTION, STATE
from robomill.core.settings.training import Windows
from robomill.stats.exact import Stats
from robomill.stats.windows import Mask, chunk_stats, window_stats
from robomill.training.card import RelativeActions
from robomill.training.written import WrittenDataset


class Relative(NamedTuple):
    own: RelativeActions
    for_openpi: Stats
    for_lerobot: Stats | None
    note: str  # What to tell lerobot-train, or why it gets no such stats.


def relative_stats(train: WrittenDataset, windows: Windows, mask: Mask) -> Relative:
    horizon = windows.horizon

    def over(n_obs_steps: int, pads: tuple[int, int]) -> Stats:
        rows = train.arrays([ACTION, STATE])
        return window_stats(rows, mask, horizon, n_obs_steps, pads, train.folder)[ACTION]

    own = RelativeActions(np.flatnonzero(~mask).tolist(), over(windows.n_obs_steps, windows.pads))
    openpi = chunk_stats(train.arrays([ACTION, STATE]), mask, horizon, train.folder)[ACTION]
    names = train.layout.columns[ACTION].names
    if obstacle := _obstacle(train, mask, horizon):
        return Relative(own, openpi, None, f"lerobot-train gets absolute stats, since {obstacle}")
    kept = json.dumps([names[at] for at in own.absolute_dimensions])
    # pi0 executes 50 steps by default, and refuses a shorter chunk.
    steps = f"chunk_size={horizon}", f"n_action_steps={min(windows.n_action_steps, horizon)}"
    flags = "use_relative_actions=true", *steps, f"relative_exclude_joints={kept}"
    note = f"give lerobot-train {shlex.join(f'--policy.{flag}' for flag in flags)}"
    # LeRobot's chunks start at the state's frame, and none reaches past its episode.
    return Relative(own, openpi, over(1, (0, 0)), note)


def _obstacle(train: WrittenDataset, mask: Mask, horizon: int) -> str | None:
    """LeRobot keeps a dimension absolute if its name holds one of the given names."""
    columns = train.layout.columns
    names = [name.lower() for name in columns[ACTION].names]
    if train.lengths.max() < horizon:
        return "no episode is as long as the horizon"
    if len(mask) > np.prod(columns[STATE].shape):
        return "it needs a state as wide as the action"
    kept = [name for name, is_relative in zip(names, mask, strict=False) if not is_relative]
    chosen = [not any(part in name for part in kept) for name in names] or [True] * len(mask)
    if chosen != mask.tolist():
        return "it finds absolute dimensions by name; give them `names` that no other name holds"
    return None
