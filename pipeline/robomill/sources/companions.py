"""Files that lie beside a recording and belong to it. They are fingerprinted with it."""

import glob
import os
import re
from pathlib import Path, PurePosixPath

from robomill.sources.bag_parts import part_patterns, parts_of

_PEEK_BYTES = 4096


def companions_of(path: Path) -> list[Path]:
    """Names decide, so a reader that has no use for one must say so."""
    found = [maniskill_index(path), robotwin_instructions(path), replay_videos(path)]
    return [*filter(None, found), *droid_files(path), *parts_of(path)[1:]]


def companion_patterns(path: PurePosixPath) -> list[str]:
    """Globs for what `companions_of` finds by name, for a recording that is yet to be fetched."""
    folder, stem = PurePosixPath(glob.escape(str(path.parent))), glob.escape(path.stem)
    found = [folder / f"{stem}.json"] if path.suffix == ".h5" else []
    found += [folder / pattern for pattern in part_patterns(path)]
    if path.parent.name == "data" and re.fullmatch(r"episode\d+\.hdf5", path.name):
        found.append(folder.parent / "instructions" / f"{stem}.json")
    if path.name in ("replay_buffer.zarr", "replay_buffer.zarr.zip"):
        found.append(folder / "videos")
    if path.name == "trajectory.h5":
        found += [folder / "recordings/MP4", folder / "metadata_*.json"]
    return list(map(str, found))


def maniskill_index(path: Path) -> Path | None:
    if path.suffix != ".h5" or not (index := path.with_suffix(".json")).is_file():
        return None
    with index.open("rb") as file:
        start = file.read(_PEEK_BYTES)
    return index if re.search(rb'"(env_info|episodes)"', start) else None


def robotwin_instructions(path: Path) -> Path | None:
    if path.parent.name != "data" or not re.fullmatch(r"episode\d+\.hdf5", path.name):
        return None
    texts = path.parent.parent / "instructions" / f"{path.stem}.json"
    return texts if texts.is_file() else None


def replay_videos(path: Path) -> Path | None:
    is_named_so = path.name in ("replay_buffer.zarr", "replay_buffer.zarr.zip")
    return videos if is_named_so and (videos := path.parent / "videos").is_dir() else None


def droid_files(path: Path) -> list[Path]:
    if path.name != "trajectory.h5" or not (path.parent / "recordings").is_dir():
        return []
    records = (n for n in os.listdir(path.parent) if re.fullmatch(r"metadata_.*\.json", n))
    found = [path.parent / name for name in ("recordings/MP4", *sorted(records))]
    return [companion for companion in found if companion.exists()]


def robomind_place(path: Path) -> tuple[str, str, str] | None:
    """Return the task, outcome and split of TASK/success_episodes/SPLIT/ID/data/trajectory.hdf5."""
    steps = path.absolute().parts[-6:]
    if steps[4:] != ("data", "trajectory.hdf5"):
        return None
    is_sorted = re.fullmatch(r"(success|fail\w*)_episodes", steps[1])
    return (steps[0], steps[1], steps[2]) if is_sorted else None


def mimicgen_place(path: Path) -> tuple[str] | None:
    """Return the folder in which a MimicGen run that was cut short leaves its failed attempts."""
    return ("tmp_failed",) if path.absolute().parent.name == "tmp_failed" else None
