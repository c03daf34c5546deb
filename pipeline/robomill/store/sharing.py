"""Write a version. It links earlier versions' files, but of the newest output only video.

Users edit that output in place, which would change a linked version too.
"""

import os
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from robomill.core.digest import file_digest
from robomill.core.errors import GateClosed
from robomill.core.findings import listed
from robomill.core.parallel import in_threads
from robomill.store.records import save
from robomill.store.stamps import (
    NO_STAMP,
    STAMP,
    VIDEO,
    Stamp,
    changed_files,
    files_in,
    read_stamp,
    state_of,
)
from robomill.store.swap import link_or_copy, staging, swap_in
from robomill.store.workspace import Workspace

# Never shared, so that a trainer or an editor that rewrites one harms only that version.
_TEXT = (".json", ".jsonl", ".html")

Digested = Iterable[tuple[Path, str]]  # Files whose checksums are known, wherever they are linked.
_Identity = tuple[int, int, int]  # A file's inode, size and time, which all its links share.


def write_version(
    workspace: Workspace, id_: str, paths: Sequence[Path], manifest: bytes, digested: Digested
) -> None:
    """`paths` are single files and stamped folders of the newest output."""
    root, target = workspace.root, workspace.versions / id_
    inner: dict[str, Stamp] = {}
    known: dict[str, str | None] = {}  # Every file, with its checksum if a stamp has that.
    for path in paths:
        place = workspace.place_of(path)
        if found := read_stamp(path):
            inner[place] = found
            known |= {f"{place}/{name}": found.checksums.get(name) for name in found.files}
        else:
            known[place] = None
    shared = _intact_files(workspace)
    earlier = {_identity(file): checksum for file, checksum in shared.items()}
    checksums = _completed(root, known, {_identity(p): own for p, own in digested} | earlier)
    with staging(workspace) as staged:
        _fill(root, staged, checksums, {checksum: file for file, checksum in shared.items()})
        if changed := [f"{p}/{n}" for p, s in inner.items() for n in changed_files(root / p, s)]:
            raise GateClosed(f"{listed(changed, 4)} changed during the run. Run again.")
        Workspace(staged).manifest.write_bytes(manifest)
        checksums["manifest.json"] = file_digest(Workspace(staged).manifest)
        files = files_in(staged)
        for place, found in inner.items():  # A shared file has the time of its first version.
            states = {name: files[f"{place}/{name}"] for name in found.files}
            own = {name: checksums[f"{place}/{name}"] for name in found.files}
            save(staged / place / STAMP, replace(found, files=states, checksums=own))
        place = workspace.place_of(target)
        save(staged / STAMP, Stamp(id_, files, place=place, checksums=checksums))
        swap_in(workspace, {staged: target}, {identity[1:] for identity in earlier})


def _identity(file: str | Path) -> _Identity:
    status = os.stat(file)
    return status.st_ino, status.st_size, status.st_mtime_ns


def _intact_files(workspace: Workspace) -> dict[str, str]:
    """Return the checksums of the versions' untouched files, by one path for each."""
    files = {}
    for version in workspace.versions.glob("*"):
        found = read_stamp(version) or NO_STAMP
        for name, checksum in found.checksums.items():
            files[checksum, found.files[name]] = f"{version}/{name}"
    return {file: checksum for (checksum, state), file in files.items() if state_of(file) == state}


def _completed(
    root: Path, known: dict[str, str | None], earlier: dict[_Identity, str]
) -> dict[str, str]:
    """Return every file's checksum. A video is read once, however many links it has."""
    identities = {name: _identity(f"{root}/{name}") for name in known if not known[name]}
    new = {identity: name for name, identity in identities.items() if identity not in earlier}
    digests = in_threads(file_digest, [root / name for name in new.values()], "Keeping the version")
    found = earlier | dict(zip(new, digests, strict=True))
    return {name: checksum or found[identities[name]] for name, checksum in known.items()}


def _fill(root: Path, staged: Path, checksums: dict[str, str], shared: dict[str, str]) -> None:
    """`shared` has, by their checksums, the files that can be linked."""
    copies, links = [], {}
    for name, checksum in checksums.items():
        if name.endswith(VIDEO):
            links[name] = f"{root}/{name}"
        elif checksum in shared and not name.endswith(_TEXT):
            links[name] = shared[checksum]
        else:
            copies.append(name)
            shared |= {} if name.endswith(_TEXT) else {checksum: f"{staged}/{name}"}
    for folder in set(map(os.path.dirname, checksums)):
        (staged / folder).mkdir(parents=True, exist_ok=True)
    in_threads(lambda name: shutil.copyfile(root / name, staged / name), copies, "Copying")
    for name, source in links.items():
        link_or_copy(source, f"{staged}/{name}")
    for file in (f"{staged}/{name}" for name in checksums if not name.endswith(_TEXT)):
        if (mode := os.stat(file).st_mode) & 0o222:
            os.chmod(file, mode & ~0o222)
