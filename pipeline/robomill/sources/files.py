"""The files of a recording: listing, fingerprinting, and keeping reads inside it."""

import os
import re
import stat
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from robomill.core.digest import digest_of
from robomill.core.errors import raise_machine_fault
from robomill.core.findings import Unreadable
from robomill.sources.companions import companions_of

_CLUTTER = re.compile(
    r"\._.*|\.DS_Store|Thumbs\.db|desktop\.ini|__MACOSX|\.ipynb_checkpoints|lost\+found"
)
_TOOL_FOLDERS = (".git", ".cache")


@dataclass(frozen=True)
class Listing:
    fingerprint: str
    size: int
    links_outside: tuple[str, ...]


def is_clutter(name: str) -> bool:
    """Tell whether a file manager, not a person or a recorder, left this file."""
    return _CLUTTER.fullmatch(name) is not None


def as_text(name: str) -> str:
    """Spell the bytes of a file name that are not UTF-8 as escapes, such as \\xe9."""
    return os.fsencode(name).decode(errors="backslashreplace")


def is_utf8(name: str) -> bool:
    return as_text(name) == name


def natural_order(path: Path | str) -> tuple[list[str], str]:
    """The spelling settles ties, as of s1 and s01, so that the disk's own order never does."""
    parts = re.split(r"(\d+)", str(path))
    return [part.zfill(24) if part.isdigit() else part for part in parts], str(path)


def visible(paths: Iterable[Path]) -> list[Path]:
    kept = (path for path in paths if not path.name.startswith(".") and not is_clutter(path.name))
    return sorted(kept, key=natural_order)


def children(folder: Path) -> list[Path]:
    """Return the visible entries. Unlike a glob, this does not hide a failing disk."""
    try:
        return visible(folder / name for name in os.listdir(folder))
    except OSError as error:
        raise_machine_fault(error)
        return []


def first_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(16)
    except PermissionError:
        return b""  # Someone's private notes must not fail the folder that they lie in.
    except OSError as error:
        raise_machine_fault(error)
        return b""


def rule_out_the_disk(path: Path) -> None:
    """Some libraries report a failing disk as they do damage. Python's own read raises."""
    with path.open("rb") as file:
        while file.read(2**22):
            pass


def list_files(path: Path, follow_links: bool = False) -> Listing:
    """Fingerprint by name, size and change times. No file is opened."""
    files, outside = _walk(path, follow_links)
    entries = [(name, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, _, s in files]
    size = sum(entry[1] for entry in entries)
    return Listing(digest_of(entries, outside), size, tuple(outside))


def files_of(path: Path, follow_links: bool = False) -> list[tuple[str, Path]]:
    """Return the files that `list_files` fingerprints, sorted by their names below `path`.

    A recording that is one file has that file's name. Its companions' names start with `..`.
    """
    return [(name, Path(file)) for name, file, _ in _walk(path, follow_links)[0]]


def file_of(recording: Path, name: str) -> Path:
    """Undo `os.path.relpath`. A companion's `..` may follow a file, which no system resolves."""
    return recording.parent / name[3:] if name.startswith("../") else recording / name


def _walk(
    path: Path, follow_links: bool
) -> tuple[list[tuple[str, str, os.stat_result]], list[str]]:
    """Return each file's name, path and status, and the links that lead outside."""
    companions = companions_of(path)
    homes = [*_homes(path), *(companion.resolve() for companion in companions)]
    files, outside = [], []
    pending, seen = [str(path), *map(str, companions)], set()
    while pending:
        current = pending.pop()
        if current.startswith(f"{path}{os.sep}"):
            name = as_text(current[len(str(path)) + 1 :])
        else:
            name = as_text(path.name if current == str(path) else os.path.relpath(current, path))
        try:
            status = os.lstat(current)
            if stat.S_ISLNK(status.st_mode):
                target = Path(os.path.realpath(current))
                if not follow_links and not any(target.is_relative_to(home) for home in homes):
                    outside.append(name)
                    continue
                status = os.stat(current)
            if stat.S_ISREG(status.st_mode):
                files.append((name, current, status))
            elif stat.S_ISDIR(status.st_mode) and (status.st_dev, status.st_ino) not in seen:
                seen.add((status.st_dev, status.st_ino))
                names = [n for n in os.listdir(current) if n not in _TOOL_FOLDERS]
                pending += [os.path.join(current, n) for n in sorted(names) if not is_clutter(n)]
        except OSError as error:
            raise_machine_fault(error)  # Otherwise it is gone, and the reader names it if needed.
    return sorted(files), sorted(outside)


def _homes(path: Path) -> list[Path]:
    """Where links may lead: the recording itself, and the blobs of the Hub cache it lies in."""
    homes = [path.resolve()]
    for folder in path.resolve().parents:
        if folder.name == "snapshots" and folder.parent.name.startswith("datasets--"):
            homes += [folder.parent / "blobs", folder.parent.parent / "blobs"]
    return homes


@lru_cache(maxsize=64)  # Episodes share their files, and making a path is slow.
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
