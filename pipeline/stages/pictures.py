"""Bring the validation videos and the cache of decoded frames up to date."""

import contextlib
import re
import shutil
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from pipeline.digest import code_version, digest_of
from pipeline.errors import SettingsError
from pipeline.parallel import in_threads
from pipeline.stages.project import Project
from pipeline.stages.train import frames_key, require_training
from pipeline.store.folder import current_stamp, require_ours, staging, stamp, swap_in
from pipeline.store.records import load, save
from pipeline.training.frame_cache import cache_bytes, write_frame_cache
from pipeline.training.previews import spread_over, write_preview
from pipeline.training.written import WrittenDataset


def remove_videos(folder: Path, kept: Collection[str] = ()) -> int:
    """Only files named by a hash are robomill's."""
    stale = [
        p
        for p in folder.glob("*.mp4")
        if re.fullmatch("[0-9a-f]{32}", p.stem) and p.stem not in kept
    ]
    for path in stale:
        path.unlink()
    if not kept:
        for emptied in (folder, folder.parent):
            with contextlib.suppress(OSError):
                emptied.rmdir()
    return len(stale)


def make_videos(project: Project, embodiment: str, group: str) -> tuple[dict[str, Any], bool]:
    require_training(project, embodiment, group)
    settings, workspace = project.settings, project.workspace
    dataset = WrittenDataset(workspace.training(embodiment, group))
    folder = workspace.videos(embodiment, group)
    distinct = list({episode.episode_hash: episode for episode in dataset.episodes}.values())
    positions = (
        spread_over(len(distinct), settings.videos.max_episodes) if dataset.layout.cameras else []
    )
    chosen = {distinct[at].episode_hash: distinct[at] for at in positions}
    sources = [(s.orientation, s.channel_order) for s in settings.sources.values()]
    look = digest_of(
        dataset.layout,
        settings.video,
        sorted(set(map(str, sources))),
        settings.videos.max_frames,
        code_version(),
    )
    look_file = workspace.state / "videos" / group / f"{embodiment}.json"
    looks_the_same = load(look_file, str) == look
    removed = remove_videos(folder, chosen if looks_the_same else ())
    if not looks_the_same:
        save(look_file, look)
    missing = [name for name in chosen if not (folder / f"{name}.mp4").exists()]

    def write(name: str) -> None:
        with staging(workspace.scratch) as staged:
            write_preview(dataset, chosen[name], settings.videos.max_frames, staged / "video.mp4")
            folder.mkdir(parents=True, exist_ok=True)
            (staged / "video.mp4").replace(folder / f"{name}.mp4")

    in_threads(write, missing, f"Videos of {group}")
    return {"videos": len(chosen), "written": len(missing)}, not (missing or removed)


def make_frame_cache(
    project: Project, embodiment: str, announce: Callable[[str], None]
) -> tuple[dict[str, Any], bool]:
    cache, key = project.settings.frame_cache, frames_key(project, embodiment)
    assert cache is not None
    assert key is not None
    workspace, target = project.workspace, project.workspace.frames(embodiment)
    require_ours(target)
    if found := current_stamp(target, key):
        return found.summary, True
    dataset = WrittenDataset(workspace.merged(embodiment))
    gigabytes = cache_bytes(dataset, cache.image_size) / 1e9
    size = f"The decoded frames of {embodiment} take {gigabytes:.3g} GB"
    free = shutil.disk_usage(workspace.root).free / 1e9
    if gigabytes > min(cache.max_gb, free):
        raise SettingsError(
            f"frame_cache: {size}; max_gb is {cache.max_gb:g}, and {free:.3g} GB are free. "
            "Choose a smaller image_size, or make room and raise max_gb."
        )
    announce(f"{size}.")
    summary = {"gigabytes": gigabytes, "frames": int(dataset.lengths.sum())}
    with staging(workspace.scratch) as staged:
        write_frame_cache(staged, dataset, cache.image_size)
        stamp(staged, key, summary)
        swap_in({staged: target})
    return summary, False
