"""Bring one embodiment's stats, training folders and frame cache up to date."""

import contextlib
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from robomill import log
from robomill.catalog.episode import read_annotations
from robomill.core.digest import STAGE_VERSIONS, digest_of
from robomill.core.errors import SettingsError
from robomill.core.sides import TRAIN, Side
from robomill.stages.gate import passed_verdict, require_current, require_merged
from robomill.stages.merge import (
    Built,
    arrangement_of,
    build_folder,
    current_summary,
    put_in_place,
    write_verified,
)
from robomill.stages.project import Project
from robomill.stages.saved import SavedSplit
from robomill.stages.split import require_split
from robomill.stages.tidy import retire_training
from robomill.store.records import save
from robomill.store.stamps import reusable_files
from robomill.store.swap import staging
from robomill.training.build import FolderSummary, StatsSummary, complete_training
from robomill.training.checks import check_training
from robomill.training.frame_cache import cache_bytes, write_frame_cache
from robomill.training.told import TOLD_FILE, Telling
from robomill.training.written import WrittenDataset
from robomill.writers.lerobot.writer import LeRobotWriter
from robomill.writers.plan import Plan, whole_plan
from robomill.writers.protocol import Draft


@dataclass(frozen=True)
class Trained:
    """If one of the stats' outcomes failed, the old folders are still in place."""

    key: str
    stats: StatsSummary
    folders: dict[Side, FolderSummary]
    was_current: bool


@dataclass(frozen=True)
class FramesSummary:
    gigabytes: float
    frames: int


def frames_key(project: Project, embodiment: str) -> str | None:
    cache = project.settings.frame_cache
    return digest_of(require_merged(project, embodiment), cache.image_size) if cache else None


def _training_key(project: Project, embodiment: str, saved: SavedSplit) -> str:
    settings = project.settings
    recipe = (settings.normalization, settings.windows, settings.frame_cache)
    return digest_of(STAGE_VERSIONS["training"], saved, recipe, settings.is_mixed(embodiment))


def require_training(project: Project, embodiment: str, *only: Side) -> str:
    """Return the key that the stats and the folders of all splits share."""
    workspace, saved = project.workspace, require_split(project, embodiment)
    key = _training_key(project, embodiment, saved)
    for side in only or saved.split.sides:
        require_current(project, workspace.training(embodiment, side), key)
    return require_current(project, workspace.stats(embodiment), key)


def make_training(project: Project, embodiment: str) -> Trained:
    """The stats and all folders change together, so that they never disagree."""
    workspace, saved = project.workspace, require_split(project, embodiment)
    key, stats_target = _training_key(project, embodiment, saved), workspace.stats(embodiment)
    targets = {side: workspace.training(embodiment, side) for side in saved.split.sides}
    stats = current_summary(project, stats_target, key, StatsSummary)
    found = {side: current_summary(project, at, key, FolderSummary) for side, at in targets.items()}
    if stats and all(found.values()):
        return Trained(key, stats, {s: own for s, own in found.items() if own}, was_current=True)
    with contextlib.ExitStack() as stack:
        whole, merged = arrangement_of(project, embodiment), workspace.merged(embodiment)
        videos = reusable_files(merged)  # They are linked whole.
        staged, drafts = dict[Side, Path](), {}
        for side, numbers in saved.split.sides.items():  # Training comes first.
            folder = stack.enter_context(staging(workspace))
            drafts[side] = Draft(folder, reusable_files(targets[side]) | videos)
            plan = whole_plan(whole.selection, {side: numbers})
            write_verified(project, LeRobotWriter(drafts[side], plan, whole, staged.get(TRAIN)))
            _write_telling(folder, plan)
            staged[side] = folder
        staged_stats = stack.enter_context(staging(workspace))
        settings, frames = project.settings, frames_key(project, embodiment)
        stats, folders = complete_training(
            settings, embodiment, whole.selection.layout, frames, staged, staged_stats
        )
        outcomes = check_training(staged, staged_stats, stats.mode, passed_verdict(project).takes)
        stats = replace(stats, outcomes=outcomes)
        if all(outcome.passed for outcome in outcomes):
            retire_training(project, embodiment)
            moves = {targets[side]: (drafts[side], folders[side]) for side in targets}
            put_in_place(project, key, {stats_target: (Draft(staged_stats, {}), stats), **moves})
    return Trained(key, stats, folders, was_current=False)


def _write_telling(folder: Path, plan: Plan) -> None:
    episodes = [member.episode for member in plan.members]
    metadata = (episode.record.metadata for episode in episodes)
    told = zip(read_annotations(episodes), metadata, strict=True)
    if (telling := Telling.of(plan.selection.layout, told)) != Telling():
        save(folder / TOLD_FILE, telling)


def make_frame_cache(project: Project, embodiment: str) -> Built[FramesSummary]:
    cache, key = project.settings.frame_cache, frames_key(project, embodiment)
    assert cache is not None
    assert key is not None
    workspace = project.workspace

    def fill(draft: Draft) -> FramesSummary:
        dataset = WrittenDataset(workspace.merged(embodiment))
        gigabytes = cache_bytes(dataset, cache.image_size) / 1e9
        size = f"The decoded frames of {embodiment} take {gigabytes:.3g} GB, twice with the version"
        free = shutil.disk_usage(workspace.root).free / 1e9
        if gigabytes > min(cache.max_gb, free / 2):
            raise SettingsError(
                f"frame_cache: {size}; max_gb is {cache.max_gb:g}, and {free:.3g} GB are free. "
                "Choose a smaller image_size, or make room and raise max_gb."
            )
        log.warning("%s.", size)
        write_frame_cache(draft.folder, dataset, cache.image_size)
        return FramesSummary(gigabytes, int(dataset.lengths.sum()))

    return build_folder(project, workspace.frames(embodiment), key, FramesSummary, fill)
