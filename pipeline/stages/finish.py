"""The end of a run: the manifest, and clearing away what the settings no longer call for."""

import shutil
from pathlib import Path
from typing import Any

from pipeline import __version__
from pipeline.digest import code_version
from pipeline.export.lerobot.clips import encoded_folder_name
from pipeline.stages.pictures import remove_videos
from pipeline.stages.project import Project, SavedVerdict
from pipeline.stages.train import require_training
from pipeline.store.folder import retire
from pipeline.store.records import PARTIAL, load, save


def write_manifest(project: Project) -> bool:
    """Return whether the manifest was up to date."""
    settings = project.settings
    embodiments = {}
    for name in settings.embodiment_names:
        keys = [require_training(project, name, side) for side in (None, *settings.rules_of(name))]
        embodiments[name] = {"merged": project.require_merged(name), "training": keys[0]}
    sources = {}
    for name in settings.sources:
        located = project.locate(name)
        recordings = {found.name: found.listing.fingerprint for found in located.recordings}
        sources[name] = {
            "fingerprint": located.fingerprint,
            "commit": located.commit,
            "recordings": recordings,
        }
    manifest: dict[str, Any] = {
        "format": 1,
        "robomill": __version__,
        "code": code_version(),
        # The cluster's addresses can hold passwords, and do not change the result.
        "settings": settings.model_dump(mode="json", exclude={"cluster"}),
        "sources": sources,
        "embodiments": embodiments,
    }
    _remove_stale_outputs(project)
    prune(project)
    path = project.workspace.root / "manifest.json"
    was_current = load(path, dict) == manifest
    if not was_current:
        save(path, manifest, indent=1)
    return was_current


def _remove_stale_outputs(project: Project) -> None:
    settings, workspace = project.settings, project.workspace
    wanted, videos = set(), set()
    for name in settings.embodiment_names:
        wanted |= {workspace.merged(name), workspace.stats(name), workspace.training(name)}
        wanted |= {workspace.training(name, group) for group in settings.rules_of(name)}
        if settings.frame_cache:
            wanted.add(workspace.frames(name))
        if settings.videos.enabled:
            videos |= {workspace.videos(name, group) for group in settings.rules_of(name)}
    for pattern in ("training/valid/*/*", "training/train/*", "stats/*", "frames/*", "merged/*"):
        for folder in set(workspace.root.glob(pattern)) - wanted:
            retire(folder, workspace.scratch)
    for folder in set(workspace.root.glob("videos/*/*")) - videos:
        remove_videos(folder)


def prune(project: Project, everything: bool = False) -> int:
    """Remove cached work that the last check did not use, and return the bytes freed."""
    workspace = project.workspace
    saved = None if everything else load(project.verdict_file, SavedVerdict)
    used = {workspace.cache / name for name in (saved.cache_folders if saved else ())}
    unused = [folder for folder in workspace.cache.glob("*") if folder not in used]
    current = encoded_folder_name(project.settings.video)
    for folder in used:
        unused += [clips for clips in folder.glob("clips-*") if clips.name != current]
        unused += folder.rglob(f"{PARTIAL}*")
    for folder in (workspace.root, workspace.state, project.report):
        unused += folder.glob(f"{PARTIAL}*")
    return sum(_remove(path, workspace.scratch) for path in unused if path.exists())


def _remove(path: Path, scratch: Path) -> int:
    size = sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file())
    # Moved first, so that a kill cannot leave half an entry that looks whole.
    scratch.mkdir(exist_ok=True)
    moved = path.replace(scratch / f"pruned-{path.name}")
    if moved.is_dir():
        shutil.rmtree(moved)
    else:
        moved.unlink()
    return size
