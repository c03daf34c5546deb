"""Write the stats, the training split and the validation groups of one embodiment."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.errors import SettingsError
from pipeline.export.lerobot.meta import Contents
from pipeline.export.lerobot.videos import video_name
from pipeline.export.lerobot.writer import write_dataset
from pipeline.settings import Settings
from pipeline.sources.episode import ACTION, STATE
from pipeline.stats.exact import ExactStats, Stats
from pipeline.store.folder import link_or_copy
from pipeline.store.records import save
from pipeline.training.card import CARD_FILE, RelativeActions, TrainingCard
from pipeline.training.norm_files import write_norm_files
from pipeline.training.normalizer import CONSTANT_BELOW, flat_dimensions
from pipeline.training.relative import relative_mask, relative_windows
from pipeline.training.splits import Split
from pipeline.training.windows import write_windows
from pipeline.training.written import WrittenDataset

Summary = dict[str, Any]


def build_training(
    settings: Settings,
    card: TrainingCard,
    merged: WrittenDataset,
    split: Split,
    folders: Mapping[str | None, Path],
    stats_folder: Path,
) -> tuple[Summary, dict[str | None, Summary]]:
    """Fill `folders`, by group with None for training, and describe the stats and each folder."""
    train = folders[None]
    stats = _write_subset(train, merged, split.train, settings, None)
    for group, numbers in split.groups.items():
        _write_subset(folders[group], merged, numbers, settings, stats)
    summaries: dict[str | None, Summary] = {}
    for side, folder in folders.items():
        lengths = merged.lengths[split.train if side is None else split.groups[side]]
        coverage = write_windows(folder, lengths, settings.windows)
        summaries[side] = {
            "episodes": len(lengths),
            "frames": int(lengths.sum()),
            **asdict(coverage),
        }
        if side is not None:
            summaries[side] |= _distance(WrittenDataset(folder), stats[ACTION])
    if not summaries[None]["windows"]:
        raise SettingsError(
            f"windows: no training episode of {card.embodiment} is long enough for a window. "
            "Shorten the horizon, or set `pad_after: cover`."
        )
    if settings.normalization.relative_actions:
        card = replace(card, relative_actions=_relative_stats(WrittenDataset(train), settings))
    for side, folder in folders.items():
        save(folder / CARD_FILE, replace(card, group=side), indent=1)
    write_norm_files(stats_folder, stats, card, len(split.train))
    return _describe(stats, card, len(split.train)), summaries


def _write_subset(
    folder: Path,
    merged: WrittenDataset,
    numbers: Sequence[int],
    settings: Settings,
    stats: dict[str, Stats] | None,
) -> dict[str, Stats]:
    """Videos are linked whole. The frames of other episodes in them are never read."""
    episodes = [merged.episodes[number] for number in numbers]
    for name in {video_name(camera, at.file) for e in episodes for camera, at in e.videos.items()}:
        link_or_copy(merged.folder / name, folder / name)
    contents = Contents(merged.layout, episodes, merged.info.robot_type, settings.merge)
    return write_dataset(folder, contents, merged.data_of(numbers), stats)


def _distance(group: WrittenDataset, train: Stats) -> Summary:
    outside = count = 0
    total = np.zeros(len(train["mean"]))
    for _, columns in group.arrays([ACTION]):
        actions = columns[ACTION].reshape(-1, len(total)).astype(np.float64)
        outside += int(((actions < train["min"]) | (actions > train["max"])).any(axis=1).sum())
        total += actions.sum(axis=0)
        count += len(actions)
    std = np.array(train["std"])
    shift = np.abs(total / count - train["mean"]) / np.where(std < CONSTANT_BELOW, 1, std)
    return {
        "share_outside_training_range": outside / count,
        "mean_shift_in_stds": float(shift.max()),
    }


def _relative_stats(train: WrittenDataset, settings: Settings) -> RelativeActions:
    windows = settings.windows
    mask = relative_mask(train.layout, settings.normalization.absolute_dimensions)
    stats = ExactStats(train.folder)
    for block in relative_windows(train, mask, windows.horizon, windows.n_obs_steps, windows.pads):
        stats.add(block)
    return RelativeActions(np.flatnonzero(~mask).tolist(), stats.result())


def _describe(stats: dict[str, Stats], card: TrainingCard, episodes: int) -> Summary:
    described = {key: stats[key] for key in (ACTION, STATE) if key in stats}
    if card.relative_actions:
        described["relative action"] = card.relative_actions.stats
    flat = {key: flat_dimensions(figures) for key, figures in described.items()}
    return {
        "episodes": episodes,
        "frames": stats[ACTION]["count"][0],
        "mode": card.mode,
        "constant_dimensions": {key: found[0] for key, found in flat.items() if found[0]},
        "near_constant_dimensions": {key: found[1] for key, found in flat.items() if found[1]},
    }
