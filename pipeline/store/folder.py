"""Folders that are built beside their place, stamped, and swapped in whole."""

import contextlib
import ctypes
import errno
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pipeline.errors import SettingsError
from pipeline.findings import listed
from pipeline.sources.files import is_clutter
from pipeline.store.records import load, save

STAMP = ".robomill.json"


@dataclass(frozen=True)
class Stamp:
    """Says that robomill wrote a folder, from what, and exactly which files."""

    key: str
    files: dict[str, tuple[int, int]]  # Size and modification time.
    # Keys of single files that a later build can take over.
    reusable: dict[str, str] = field(default_factory=dict)
    summary: dict[str, Any] = field(default_factory=dict)
    format: int = 1


def _files(folder: Path) -> dict[str, tuple[int, int]]:
    found = {}
    for parent, folders, names in os.walk(folder):
        links = [name for name in folders if os.path.islink(os.path.join(parent, name))]
        for name in names + links:
            if name != STAMP and not is_clutter(name):
                path = os.path.join(parent, name)
                status = os.lstat(path)
                found[path[len(str(folder)) + 1 :]] = (status.st_size, status.st_mtime_ns)
    return found


def read_stamp(folder: Path) -> Stamp | None:
    return load(folder / STAMP, Stamp)


def stamp(
    folder: Path, key: str, summary: Mapping[str, Any], reusable: Mapping[str, str] | None = None
) -> None:
    save(folder / STAMP, Stamp(key, _files(folder), dict(reusable or {}), dict(summary)))


def current_stamp(folder: Path, key: str) -> Stamp | None:
    """Return the stamp if the folder was built from `key` and nobody has touched it since."""
    found = read_stamp(folder)
    return found if found and found.key == key and found.files == _files(folder) else None


def reusable_files(folder: Path) -> dict[str, Path]:
    found, files = read_stamp(folder), _files(folder)
    if found is None:
        return {}
    intact = (name for name in found.reusable if files.get(name) == found.files[name])
    return {found.reusable[name]: folder / name for name in intact}


def foreign_files(folder: Path) -> list[str]:
    if folder.exists() and not folder.is_dir():
        return [folder.name]
    found = read_stamp(folder)
    return sorted(_files(folder).keys() - (found.files.keys() if found else set()))


def require_ours(folder: Path) -> None:
    if not folder.exists() and _parked(folder).exists():
        _parked(folder).rename(folder)
    if foreign := foreign_files(folder):
        raise SettingsError(
            f"{folder} holds files that robomill did not write ({listed(foreign, 4)}). "
            "Move them away, or choose another output folder."
        )


def link_or_copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)


@contextlib.contextmanager
def staging(scratch: Path) -> Iterator[Path]:
    """Yield an empty folder. Whatever is there afterwards, new or swapped out, is removed."""
    scratch.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True) as private:
        folder = Path(private, "new")
        folder.mkdir()
        yield folder


def swap_in(moves: Mapping[Path, Path]) -> None:
    """Put each staged folder in its place. All that can fail is tried before the first swap."""
    for target in moves.values():
        require_ours(target)
        target.parent.mkdir(parents=True, exist_ok=True)
    for staged, target in moves.items():
        if not target.exists():
            staged.rename(target)
        elif not _exchange(staged, target):
            # Two renames; after a kill between them, require_ours puts the old folder back.
            shutil.rmtree(_parked(target), ignore_errors=True)
            target.rename(_parked(target))
            staged.rename(target)
            _parked(target).rename(staged)


def retire(folder: Path, scratch: Path) -> None:
    """Remove a folder in one step, if robomill wrote all of it."""
    if read_stamp(folder) and not foreign_files(folder):
        with staging(scratch) as bin_:
            folder.rename(bin_ / "old")
        with contextlib.suppress(OSError):
            folder.parent.rmdir()


def _parked(folder: Path) -> Path:
    return folder.with_name(f".{folder.name}.robomill-previous")


def _exchange(one: Path, other: Path) -> bool:
    """Swap two folders atomically, where the system and the file system can."""
    libc = ctypes.CDLL(None, use_errno=True)
    here, swap = -100, 2  # AT_FDCWD, and RENAME_EXCHANGE or RENAME_SWAP.
    if sys.platform == "linux" and hasattr(libc, "renameat2"):
        failed = libc.renameat2(here, bytes(one), here, bytes(other), swap)
    elif hasattr(libc, "renamex_np"):
        failed = libc.renamex_np(bytes(one), bytes(other), swap)
    else:
        return False
    code = ctypes.get_errno()
    if failed and code not in (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP):
        raise OSError(code, os.strerror(code), str(other))
    return not failed
