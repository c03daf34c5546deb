"""Checks of training folders as they lie on disk."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pipeline.findings import listed
from pipeline.settings.schema import Mode
from pipeline.store.records import load
from pipeline.training.dataset import normalized_action_bounds
from pipeline.training.splits import leaks
from pipeline.training.written import WrittenDataset

NO_LEAKAGE = "no_leakage"
TRAINING_STATS = "training_stats"
NORMALIZED_ACTIONS = "normalized_actions"


@dataclass(frozen=True)
class Outcome:
    check: str
    group: str | None
    passed: bool
    detail: str


def check_training(
    folders: Mapping[str | None, Path], stats_folder: Path, mode: Mode
) -> list[Outcome]:
    wanted = load(stats_folder / "stats.json", dict)
    outcomes = []
    for group, folder in folders.items():
        carried = load(folder / "meta/stats.json", dict)
        agrees = bool(carried) and carried == wanted
        detail = "the training stats" if agrees else "other stats" if carried else "no stats"
        outcomes.append(Outcome(TRAINING_STATS, group, agrees, f"It carries {detail}."))
    sides = {
        f"valid/{group}" if group else "train": [
            e.episode_hash for e in WrittenDataset(folder).episodes
        ]
        for group, folder in folders.items()
    }
    found = leaks(sides)
    outcomes.append(
        Outcome(NO_LEAKAGE, None, not found, f"Episodes on two sides: {listed(found)}.")
    )
    if outcomes[0].passed:
        low, high = normalized_action_bounds(folders[None])
        limit = float("inf") if mode == "mean_std" else 1
        detail = f"With {mode}, the training actions span {low:.6g} to {high:.6g}."
        outcomes.append(Outcome(NORMALIZED_ACTIONS, None, -limit <= low <= high <= limit, detail))
    return outcomes
