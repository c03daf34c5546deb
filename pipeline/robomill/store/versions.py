"""Each finished output is kept under versions/<id>/, and never changed."""

import contextlib
import fcntl
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from robomill.core.errors import NotTrainingData, SettingsError
from robomill.core.findings import listed
from robomill.store.records import load, replacing, save, sync
from robomill.store.sharing import Digested, write_version
from robomill.store.stamps import STAMP, VIDEO, changed_files, foreign_files, read_stamp
from robomill.store.swap import retire
from robomill.store.workspace import Workspace

_INDEX = "versions.json"
LATEST = "latest"
NONE_YET = "There is no version yet. `robomill run` makes the first."


@dataclass(frozen=True)
class Version:
    """One finished output. A version that has a name is never pruned."""

    id: str
    created: datetime
    names: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.id} ({', '.join(self.names)})" if self.names else self.id


@dataclass(frozen=True)
class _Index:
    versions: list[Version]
    format: int = 1
    is_parted: bool = False  # Whether the versions share only video with the newest output.


def _read_index(workspace: Workspace) -> _Index:
    return load(workspace.state / _INDEX, _Index) or _Index([], is_parted=True)


def _update_index(workspace: Workspace, **changes: Any) -> None:
    save(workspace.state / _INDEX, replace(_read_index(workspace), **changes), indent=1)
    sync(workspace.state / _INDEX)
    sync(workspace.state)


def part_linked_versions(workspace: Workspace) -> None:
    """Release 0.2 linked every file into its versions. Give the newest output its own copies."""
    if _read_index(workspace).is_parted:
        return
    kept = {file.lstat().st_ino for file in workspace.versions.rglob("*")}
    for top in set(workspace.root.glob("*/")) - {workspace.versions, workspace.state}:
        for file in top.rglob("*"):
            if file.suffix != VIDEO and file.is_file() and file.lstat().st_ino in kept:
                with replacing(file) as copy:
                    shutil.copy2(file, copy)
                    sync(copy)
    _update_index(workspace, is_parted=True)


def folder_of(workspace: Workspace, version: Version) -> Path:
    return workspace.versions / version.id


def list_versions(workspace: Workspace) -> list[Version]:
    """Oldest first."""
    versions = _read_index(workspace).versions
    return [version for version in versions if folder_of(workspace, version).is_dir()]


def find_version(workspace: Workspace, wanted: str) -> Version:
    """By a name, `latest`, an id, or the start of one id."""
    versions = list_versions(workspace)
    if not versions:
        raise SettingsError(NONE_YET)
    found = (
        [version for version in versions if wanted in version.names]
        or versions[-1:] * (wanted == LATEST)
        or [version for version in versions if wanted and version.id.startswith(wanted)]
    )
    if len(found) != 1:
        known = listed(reversed(found or versions))
        raise SettingsError(f"'{wanted}' names {len(found) or 'no'} versions. There are: {known}.")
    return found[0]


def versions_to_compare(workspace: Workspace, old: str, new: str | None) -> tuple[Version, Version]:
    """One alone is compared with the newest, and the newest with the one before it."""
    first, versions = find_version(workspace, old), list_versions(workspace)
    if new is not None:
        return first, find_version(workspace, new)
    if len(versions) == 1:
        raise SettingsError(f"{first} is the only version, so there is none to compare it with.")
    return versions[-2] if first == versions[-1] else first, versions[-1]


def require_intact(folder: Path, quick: bool = False) -> None:
    """Refuse a version, or any stamped folder, whose files were changed."""
    found = read_stamp(folder)
    changed = changed_files(folder, found, quick)
    if changed and read_stamp(folder) != found:  # A run swapped the folder meanwhile.
        require_intact(folder, quick)
    elif changed:
        raise NotTrainingData(
            f"{folder} is no longer the data that passed the checks: {listed(changed, 4)} was "
            "changed or removed. Restore that from a copy, or build it again with `robomill run`. "
            "For an older version, give -c a copy of its manifest.json."
        )


def add_version(
    workspace: Workspace, id_: str, paths: Sequence[Path], manifest: bytes, digested: Digested = ()
) -> bool:
    """Make these files and folders the newest version, and return whether they were already."""
    part_linked_versions(workspace)
    versions, target = list_versions(workspace), workspace.versions / id_
    if read_stamp(target) is None or changed_files(target):
        write_version(workspace, id_, paths, manifest, digested)
    elif versions and versions[-1].id == id_:
        return True
    names = next((version.names for version in versions if version.id == id_), ())
    newest = Version(id_, datetime.now(UTC).replace(microsecond=0), names)
    _update_index(workspace, versions=[*(v for v in versions if v.id != id_), newest])
    return False


def name_version(workspace: Workspace, wanted: str, name: str) -> Version:
    if not re.fullmatch(r"\w[\w.-]{0,99}", name):
        raise SettingsError(f"'{name}' cannot name a version: use letters, digits, _, . and -.")
    if name == LATEST:
        raise SettingsError(f"'{name}' always means the newest version. Choose another name.")
    chosen, versions = find_version(workspace, wanted), list_versions(workspace)
    require_intact(folder_of(workspace, chosen))
    for other in versions:
        if other != chosen and name in (other.id, *other.names):
            raise SettingsError(f"'{name}' already names the version {other.id}.")
    named = replace(chosen, names=tuple(dict.fromkeys([*chosen.names, name])))
    _update_index(workspace, versions=[named if v == chosen else v for v in versions])
    return named


def release_name(workspace: Workspace, name: str) -> None:
    versions = list_versions(workspace)
    if not any(name in version.names for version in versions):
        known = listed(name for version in versions for name in version.names)
        raise SettingsError(f"No version is named '{name}'. The names are: {known}.")
    released = [replace(v, names=tuple(n for n in v.names if n != name)) for v in versions]
    _update_index(workspace, versions=released)


def prune_versions(workspace: Workspace, keep: int) -> None:
    """Older versions stay if they have a name, a reader, or a file that somebody put there."""
    for version in list_versions(workspace)[:-keep]:
        folder = folder_of(workspace, version)
        is_kept = version.names or foreign_files(folder, workspace.place_of(folder))
        if not (is_kept or _is_in_use(version)):
            with (
                contextlib.suppress(BlockingIOError, FileNotFoundError),
                (folder / STAMP).open("r+b") as lease,
            ):
                fcntl.flock(lease, fcntl.LOCK_EX | fcntl.LOCK_NB)
                retire(workspace, folder)


def _is_in_use(version: Version) -> bool:
    """Another trainer takes no lease, but has the path in its command or a file of it open."""
    import psutil

    for process in psutil.process_iter(["cmdline", "open_files"], ad_value=()):
        paths = [*process.info["cmdline"], *(file.path for file in process.info["open_files"])]
        if any(f"versions/{version.id}" in path for path in paths):
            return True
    return False
