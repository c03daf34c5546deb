"""Make the datasets of a split ready for training: windows, cards and norm stats."""

import json
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from robomill.core.episode import ACTION, STATE
from robomill.core.errors import SettingsError
from robomill.core.layout import Layout
from robomill.core.settings.schema import Mode, Settings
from robomill.core.sides import TRAIN, Side
from robomill.stats.exact import Stats
from robomill.stats.trainers import openpi_stats, openvla_mask, openvla_stats
from robomill.stats.windows import relative_mask, window_counts
from robomill.store.records import save
from robomill.training.card import CARD_FILE, TrainingCard
from robomill.training.checks import RELATIVE_STATS, Outcome
from robomill.training.normalizer import CONSTANT_BELOW, flat_dimensions
from robomill.training.relative import Relative, relative_stats
from robomill.training.windows import write_mapped, write_windows
from robomill.training.written import WrittenDataset

_OF_STORED_VALUES = (
    "the values as stored, each frame once. Not for a config whose transforms change them, such "
    "as ALOHA's or DeltaActions"
)


@dataclass(frozen=True)
class FolderSummary:
    episodes: int
    frames: int
    windows: int
    observations_never_conditioned_on: int
    episodes_without_window: list[int]
    # How far a validation group's actions are from the training actions.
    share_outside_training_range: float | None = None
    mean_shift_in_stds: float | None = None


@dataclass(frozen=True)
class StatsSummary:
    episodes: int
    frames: int
    mode: Mode
    constant_dimensions: dict[str, list[int]]
    near_constant_dimensions: dict[str, list[int]]
    outcomes: list[Outcome] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def complete_training(
    settings: Settings,
    embodiment: str,
    layout: Layout,
    frames_key: str | None,
    folders: Mapping[Side, Path],
    stats_folder: Path,
) -> tuple[StatsSummary, dict[Side, FolderSummary]]:
    """Each of `folders` holds its split's dataset. Only `layout` knows what the values mean."""
    datasets = {side: WrittenDataset(folder) for side, folder in folders.items()}
    train, windows, mode = datasets[TRAIN], settings.windows, settings.normalization.mode
    if not window_counts(train.lengths, windows.horizon, *windows.pads).any():
        raise SettingsError(
            f"windows: no training episode of {embodiment} is long enough for a window. "
            "Shorten the horizon, or pad more with `pad_after`."
        )
    stats: dict[str, Stats] = json.loads((train.folder / "meta/stats.json").read_bytes())
    relative = _write_norm_stats(stats_folder, settings, embodiment, layout, train, stats)
    size = settings.frame_cache.image_size if settings.frame_cache else None
    steps = (windows.horizon, windows.n_obs_steps, windows.n_action_steps, *windows.pads)
    card = TrainingCard(embodiment, None, mode, *steps, relative and relative.own, size, frames_key)
    summaries = {}
    for side, dataset in datasets.items():
        group, lengths = side.name if side.is_validation else None, dataset.lengths
        save(dataset.folder / CARD_FILE, replace(card, group=group), indent=1)
        if relative and relative.for_lerobot:
            shutil.copyfile(stats_folder / RELATIVE_STATS, dataset.folder / "meta/stats.json")
        coverage = write_windows(dataset.folder, lengths, windows)
        if settings.is_mixed(embodiment):
            write_mapped(dataset)
        distance = _distance(dataset, stats[ACTION]) if group else ()
        summaries[side] = FolderSummary(len(lengths), int(lengths.sum()), *coverage, *distance)
    notes = [relative.note] if relative else []
    return replace(_describe(stats, card, len(train.lengths)), notes=notes), summaries


def _write_norm_stats(
    folder: Path,
    settings: Settings,
    embodiment: str,
    layout: Layout,
    train: WrittenDataset,
    stats: dict[str, Stats],
) -> Relative | None:
    windows, normalization = settings.windows, settings.normalization
    scaled = openvla_mask(train.layout.columns[ACTION], normalization.gripper_dimensions)
    relative = None
    files: dict[str, object] = {  # For LeRobot, openpi, and OpenVLA and Octo.
        "stats.json": stats,
        "norm_stats.json": {"norm_stats": openpi_stats(stats), "describes": _OF_STORED_VALUES},
        "dataset_statistics.json": {embodiment: openvla_stats(stats, len(train.lengths), scaled)},
    }
    if normalization.relative_actions:
        mask = relative_mask(layout, normalization.absolute_dimensions)
        relative = relative_stats(train, windows, mask)
        files["norm_stats_relative.json"] = {
            "norm_stats": openpi_stats(stats | {ACTION: relative.for_openpi}),
            "actions_are": "relative to the state at the first step of each of openpi's chunks",
            "horizon": windows.horizon,
            "n_obs_steps": 1,
            "absolute_dimensions": relative.own.absolute_dimensions,
            "windows_are_openpi_chunks": True,
        }
        if relative.for_lerobot:
            files[RELATIVE_STATS] = stats | {ACTION: relative.for_lerobot}
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content, indent=1))
    return relative


def _distance(group: WrittenDataset, train: Stats) -> tuple[float, float]:
    outside, count, total = 0, 0, np.zeros(len(train["mean"]))
    for _, columns in group.arrays([ACTION]):
        actions = columns[ACTION].reshape(-1, len(total)).astype(np.float64)
        outside += int(((actions < train["min"]) | (actions > train["max"])).any(axis=1).sum())
        total += actions.sum(axis=0)
        count += len(actions)
    std = np.array(train["std"])
    shift = np.abs(total / count - train["mean"]) / np.where(std < CONSTANT_BELOW, 1, std)
    return outside / count, float(shift.max())


def _describe(stats: dict[str, Stats], card: TrainingCard, episodes: int) -> StatsSummary:
    described = {key: stats[key] for key in (ACTION, STATE) if key in stats}
    if card.relative_actions:
        described["relative action"] = card.relative_actions.stats
    flat = {key: flat_dimensions(figures) for key, figures in described.items()}
    return StatsSummary(
        episodes,
        stats[ACTION]["count"][0],
        card.mode,
        {key: found[0] for key, found in flat.items() if found[0]},
        {key: found[1] for key, found in flat.items() if found[1]},
    )
