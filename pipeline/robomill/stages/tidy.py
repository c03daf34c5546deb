"""Clear away what the settings no longer call for, and cached work that is no longer used."""

from collections.abc import Iterable
from pathlib import Path

from robomill.core.address import is_address
from robomill.core.settings import Settings
from robomill.core.sides import TRAIN, Side
from robomill.ingest.videos import unused_in
from robomill.stages.project import Project
from robomill.stages.saved import SavedVerdict, saved_sides, verdict_file
from robomill.store.manifest import Manifest, read_manifest
from robomill.store.previews import all_previews
from robomill.store.records import PARTIAL, load
from robomill.store.stamps import read_stamp
from robomill.store.swap import discard, retire
from robomill.store.workspace import Workspace

_STAMPED = (
    "mixtures/*", "exports/*/*", "training/valid/*/*", "training/train/*", "stats/*", "frames/*",
    "merged/*",
)  # fmt: skip


def wanted_folders(workspace: Workspace, settings: Settings) -> list[Path]:
    """The stamped folders of a whole output."""
    folders = list(map(workspace.mixture, settings.mixtures))
    for name in settings.embodiment_names:
        folders += [workspace.merged(name), workspace.stats(name)]
        folders += [workspace.training(name, side) for side in saved_sides(workspace, name)]
        folders += [workspace.frames(name)] if settings.frame_cache else []
        folders += [workspace.export(name, kind) for kind in settings.exports.get(name, ())]
    return folders


def listed_folders(workspace: Workspace, manifest: Manifest) -> list[Path]:
    """As `wanted_folders`, for an output of version 0.1."""
    groups, folders = manifest.settings.get("valid_datasets", {}), []
    for name in manifest.embodiments:
        sides = [TRAIN, *(Side(group) for group, rules in groups.items() if name in rules)]
        folders += [workspace.merged(name), workspace.stats(name)]
        folders += [workspace.training(name, side) for side in sides]
        folders += [workspace.frames(name)] if manifest.settings.get("frame_cache") else []
    return folders


def retire_stale_output(project: Project) -> None:
    settings, workspace = project.settings, project.workspace
    _retire_unwanted(project, _STAMPED)
    for previews in all_previews(workspace):
        sides = saved_sides(workspace, previews.embodiment) if settings.videos.enabled else []
        if Side(previews.group) not in sides:
            previews.expect({})


def retire_training(project: Project, embodiment: str) -> None:
    """A group that was removed must be gone before its episodes train."""
    _retire_unwanted(project, [f"training/valid/*/{embodiment}"])


def _retire_unwanted(project: Project, patterns: Iterable[str]) -> None:
    workspace = project.workspace
    wanted, before = wanted_folders(workspace, project.settings), read_manifest(workspace.manifest)
    listed = listed_folders(workspace, before) if before else []
    for folder in [folder for pattern in patterns for folder in workspace.root.glob(pattern)]:
        found = None if folder in wanted or folder.is_symlink() else read_stamp(folder)
        # A stamp of version 0.1 names no place, so only the manifest tells it from a copy.
        is_listed = found and found.place is None and folder in listed
        if is_listed or (found and found.place == workspace.place_of(folder)):
            retire(workspace, folder)


def prune_cache(project: Project, everything: bool = False) -> int:
    """Remove cached work that the last check did not use, and return the bytes freed."""
    workspace = project.workspace
    saved = None if everything else load(verdict_file(project.workspace), SavedVerdict)
    shards = {workspace.cache / name for name in (saved.shards if saved else ())}
    homes = {shard.parent for shard in shards}
    used = shards | {shard.with_suffix(".json") for shard in shards}
    unused = [home for home in workspace.cache.glob("*") if home not in homes]
    unused += [path for home in homes for path in unused_in(home, used)]
    folders = [] if everything else wanted_folders(workspace, project.settings)
    keys = {key for found in map(read_stamp, folders) if found for key in found.reusable.values()}
    parts = {part for key in keys for part in key.split("-")}
    unused += [path for path in workspace.sorted_rows.glob("*") if path.stem not in parts]
    compared = set(map(workspace.comparison, () if everything else project.settings.sources))
    unused += [path for path in workspace.comparisons.glob("*") if path not in compared]
    remote = [name for name, source in project.settings.sources.items() if is_address(source.path)]
    unused += [copy for copy in workspace.copies.glob("*") if everything or copy.name not in remote]
    for folder in (workspace.root, workspace.state, workspace.catalog.parent, project.report):
        unused += folder.glob(f"{PARTIAL}*")
    freed = 0
    for path in dict.fromkeys(unused):
        freed += sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file())
        discard(workspace, path)
    project.inputs.digests.keep_only([*shards, *map(Path, saved.recordings if saved else ())])
    return freed
