"""Digests of what files hold, remembered for as long as their sizes and times stay the same."""

from collections.abc import Collection
from pathlib import Path

from pydantic_core import to_json

from pipeline.digest import digest_of, file_digest
from pipeline.parallel import in_threads
from pipeline.sources.files import files_of, list_files
from pipeline.store.records import load, save_if_changed

_FILES_PER_TASK = 16


class Digests:
    def __init__(self, file: Path) -> None:
        self._file = file
        # By the digest of a path: the fingerprint of its listing, and the digest of its content.
        self._known: dict[str, list[str]] = load(file, dict) or {}

    def of(self, path: Path, fingerprint: str | None = None, follow_links: bool = False) -> str:
        """Digest a file or folder, wherever it lies. `fingerprint` is that of its listing."""
        fingerprint = fingerprint or list_files(path, follow_links).fingerprint
        known = self._known.get(_name(path))
        if known is None or known[0] != fingerprint:
            files = files_of(path, follow_links)
            tasks = [
                files[at : at + _FILES_PER_TASK] for at in range(0, len(files), _FILES_PER_TASK)
            ]
            digests = in_threads(_digest_all, tasks, f"Reading {path.name}")
            names = [name for name, _ in files] if path.is_dir() or len(files) > 1 else []
            known = self._known[_name(path)] = [fingerprint, digest_of(names, digests)]
        return known[1]

    def keep_only(self, paths: Collection[Path]) -> None:
        names = set(map(_name, paths))
        self._known = {name: known for name, known in self._known.items() if name in names}
        self.save()

    def save(self) -> None:
        save_if_changed(self._file, to_json(self._known))


def _name(path: Path) -> str:
    return digest_of(bytes(path).hex())


def _digest_all(files: list[tuple[str, Path]]) -> list[str]:
    return [file_digest(path) if path.is_file() else "" for _, path in files]
