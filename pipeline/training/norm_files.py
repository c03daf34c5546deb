"""The training stats in the shapes that LeRobot, openpi and OpenVLA read."""

import json
from pathlib import Path
from typing import Any

from pipeline.sources.episode import ACTION, STATE
from pipeline.stats.exact import Stats
from pipeline.training.card import TrainingCard


def _openpi(stats: dict[str, Stats]) -> dict[str, Any]:
    fields = ("mean", "std", "q01", "q99")
    keys = {"state": STATE, "actions": ACTION}
    return {name: {f: stats[key][f] for f in fields} for name, key in keys.items() if key in stats}


def _openvla(stats: dict[str, Stats], episodes: int) -> dict[str, Any]:
    fields = ("mean", "std", "max", "min", "q01", "q99")
    keys = {"action": ACTION, "proprio": STATE}
    figures = {
        name: {f: stats[key][f] for f in fields} for name, key in keys.items() if key in stats
    }
    return figures | {"num_transitions": stats[ACTION]["count"][0], "num_trajectories": episodes}


def write_norm_files(
    folder: Path, stats: dict[str, Stats], card: TrainingCard, episodes: int
) -> None:
    files: dict[str, Any] = {
        "stats.json": stats,
        "norm_stats.json": {"norm_stats": _openpi(stats)},
        "dataset_statistics.json": {card.embodiment: _openvla(stats, episodes)},
    }
    if relative := card.relative_actions:
        files["norm_stats_relative.json"] = {
            "norm_stats": _openpi(stats | {ACTION: relative.stats}),
            "actions_are": "relative to the state at the last observed step of each window",
            "horizon": card.horizon,
            "n_obs_steps": card.n_obs_steps,
            "absolute_dimensions": relative.absolute_dimensions,
        }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content, indent=1))
