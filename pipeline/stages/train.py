"""Bring the splits, and one embodiment's stats and training folders, up to date."""

import contextlib
from dataclasses import asdict, dataclass
from typing import Any

from pipeline.digest import digest_of
from pipeline.errors import GateClosed
from pipeline.stages.project import Project
from pipeline.store.folder import current_stamp, require_ours, retire, staging, stamp, swap_in
from pipeline.store.records import load, save
from pipeline.training.build import build_training
from pipeline.training.card import TrainingCard
from pipeline.training.checks import Outcome, check_training
from pipeline.training.splits import Split, leaks, split_episodes
from pipeline.training.written import WrittenDataset


@dataclass(frozen=True)
class SavedSplit:
    key: str
    split: Split
    leaks: list[str]


@dataclass(frozen=True)
class Splits:
    embodiments: dict[str, SavedSplit]
    format: int = 1


@dataclass(frozen=True)
class Trained:
    """With a failed outcome, the old folders are still in place."""

    key: str
    stats: dict[str, Any]
    folders: dict[str | None, dict[str, Any]]
    outcomes: list[Outcome]
    was_current: bool


def _split_key(project: Project, embodiment: str) -> str:
    settings = project.settings
    return digest_of(
        project.require_merged(embodiment), settings.rules_of(embodiment), settings.seed
    )


def make_splits(project: Project) -> tuple[Splits, bool]:
    """Return the splits, and whether they were up to date."""
    settings, path = project.settings, project.workspace.root / "splits.json"
    before = load(path, Splits) or Splits({})
    splits = Splits({})
    for name in settings.embodiment_names:
        key = _split_key(project, name)
        saved = before.embodiments.get(name)
        if saved is None or saved.key != key:
            episodes = WrittenDataset(project.workspace.merged(name)).episodes
            split = split_episodes(name, episodes, settings.rules_of(name), settings.seed)
            sides = {"train": split.train} | {f"valid/{g}": n for g, n in split.groups.items()}
            hashes = {side: [episodes[n].episode_hash for n in ns] for side, ns in sides.items()}
            saved = SavedSplit(key, split, leaks(hashes))
        splits.embodiments[name] = saved
    if splits != before:
        save(path, splits)
    return splits, splits == before


def frames_key(project: Project, embodiment: str) -> str | None:
    cache = project.settings.frame_cache
    return (
        None if cache is None else digest_of(project.require_merged(embodiment), cache.image_size)
    )


def _training_key(project: Project, embodiment: str) -> tuple[str, Split]:
    key = _split_key(project, embodiment)
    splits = load(project.workspace.root / "splits.json", Splits) or Splits({})
    saved = splits.embodiments.get(embodiment)
    if saved is None or saved.key != key or saved.leaks:
        raise GateClosed("The splits are missing, out of date or leak. Materialize splits first.")
    settings = project.settings
    return digest_of(
        saved, settings.normalization, settings.windows, settings.frame_cache
    ), saved.split


def require_training(project: Project, embodiment: str, group: str | None) -> str:
    key, _ = _training_key(project, embodiment)
    folder = project.workspace.training(embodiment, group)
    if current_stamp(folder, key) is None:
        raise GateClosed(f"{folder} is missing, out of date or was edited. Materialize it first.")
    return key


def make_training(project: Project, embodiment: str) -> Trained:
    """The stats and all folders change together, so that they never disagree."""
    settings, workspace = project.settings, project.workspace
    key, split = _training_key(project, embodiment)
    targets = {side: workspace.training(embodiment, side) for side in (None, *split.groups)}
    for target in (*targets.values(), workspace.stats(embodiment)):
        require_ours(target)
    stats_stamp = current_stamp(workspace.stats(embodiment), key)
    stamps = {side: current_stamp(target, key) for side, target in targets.items()}
    if stats_stamp and all(stamps.values()):
        summary = dict(stats_stamp.summary)
        outcomes = [Outcome(**outcome) for outcome in summary.pop("outcomes")]
        summaries = {side: found.summary for side, found in stamps.items() if found}
        return Trained(key, summary, summaries, outcomes, was_current=True)
    with contextlib.ExitStack() as stack:
        staged = {side: stack.enter_context(staging(workspace.scratch)) for side in targets}
        stats = stack.enter_context(staging(workspace.scratch))
        merged = WrittenDataset(workspace.merged(embodiment))
        summary, summaries = build_training(
            settings, _card(project, embodiment), merged, split, staged, stats
        )
        outcomes = check_training(staged, stats, settings.normalization.mode)
        if all(outcome.passed for outcome in outcomes):
            stamp(stats, key, summary | {"outcomes": [asdict(outcome) for outcome in outcomes]})
            for side, folder in staged.items():
                stamp(folder, key, summaries[side])
            _training_key(project, embodiment)  # The gate again: a source may have changed since.
            for old in set(workspace.root.glob(f"training/valid/*/{embodiment}")) - set(
                targets.values()
            ):
                retire(old, workspace.scratch)
            swap_in({stats: workspace.stats(embodiment)} | {staged[s]: targets[s] for s in targets})
    return Trained(key, summary, summaries, outcomes, was_current=False)


def _card(project: Project, embodiment: str) -> TrainingCard:
    settings = project.settings
    windows, cache = settings.windows, settings.frame_cache
    return TrainingCard(
        embodiment,
        None,
        settings.normalization.mode,
        windows.horizon,
        windows.n_obs_steps,
        windows.n_action_steps,
        *windows.pads,
        relative_actions=None,
        image_size=cache.image_size if cache else None,
        frames_key=frames_key(project, embodiment),
    )
