"""The files of a recording: listing, fingerprinting, and keeping reads inside it."""

import os
import re
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pipeline.digest import digest_of
from pipeline.findings import Unreadable

_CLUTTER = re.compile(r"\._.*|\.DS_Store|Thumbs\.db|desktop\.ini|__MACOSX|\.ipynb_checkpoints")
_TOOL_FOLDERS = (".git", ".cache")


@dataclass(frozen=True)
class Listing:
    fingerprint: str
    size: int
    links_outside: tuple[str, ...]


def is_clutter(name: str) -> bool:
    """Tell whether a file manager, not a person or a recorder, left this file."""
    return _CLUTTER.fullmatch(name) is not None


def natural_order(path: Path | str) -> list[str]:
    return [part.zfill(24) if part.isdigit() else part for part in re.split(r"(\d+)", str(path))]


def visible(paths: Iterator[Path]) -> list[Path]:
    kept = (path for path in paths if not path.name.startswith(".") and not is_clutter(path.name))
    return sorted(kept, key=natural_order)


def list_files(path: Path, follow_links: bool = False) -> Listing:
    """Fingerprint by name, size and change times. No file is opened."""
    homes = _homes(path)
    entries, outside = [], []
    pending, seen = [str(path)], set()
    while pending:
        current = pending.pop()
        try:
            status = os.lstat(current)
            if stat.S_ISLNK(status.st_mode):
                target = Path(os.path.realpath(current))
                if not follow_links and not any(target.is_relative_to(home) for home in homes):
                    outside.append(os.path.relpath(current, path))
                    continue
                status = os.stat(current)
            if not stat.S_ISDIR(status.st_mode):
                times = (status.st_mtime_ns, status.st_ctime_ns)
                entries.append((current[len(str(path)) :], status.st_size, *times))
            elif (status.st_dev, status.st_ino) not in seen:
                seen.add((status.st_dev, status.st_ino))
                names = [n for n in os.listdir(current) if n not in _TOOL_FOLDERS]
                pending += [os.path.join(current, n) for n in sorted(names) if not is_clutter(n)]
        except OSError:
            continue  # Gone or forbidden: the reader names it if it is needed.
    size = sum(entry[1] for entry in entries)
    return Listing(digest_of(sorted(entries), sorted(outside)), size, tuple(sorted(outside)))


def _homes(path: Path) -> list[Path]:
    """Where links may lead: the recording itself, and the blobs of the Hub cache it lies in."""
    homes = [path.resolve()]
    for folder in path.resolve().parents:
        if folder.name == "snapshots" and folder.parent.name.startswith("datasets--"):
            homes += [folder.parent / "blobs", folder.parent.parent / "blobs"]
    return homes


def inside(root: Path, relative: str) -> Path:
    """Return a path that the dataset's own metadata names, refusing one that leaves it."""
    normal = os.path.normpath(relative)
    if os.path.isabs(normal) or normal.split(os.sep)[0] == ".." or "\0" in normal:
        problem = f"The metadata names {relative!r}, which lies outside the dataset."
        raise Unreadable("path-outside", problem, "Correct the path in the metadata.")
    return root / normal


def refuse_lfs_pointer(path: Path) -> None:
    is_small = path.is_file() and path.stat().st_size < 1024
    if is_small and path.read_bytes().startswith(b"version https://git-lfs"):
        problem = "The file is a Git LFS pointer, not the data."
        raise Unreadable("lfs-pointer", problem, "Run `git lfs pull` in the dataset.")
