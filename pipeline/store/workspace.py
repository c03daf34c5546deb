"""Where everything lies in an output folder, and the lock on it."""

import contextlib
import shutil
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import filelock

from pipeline.errors import SettingsError
from pipeline.findings import listed
from pipeline.sources.files import is_clutter

STATE = ".robomill"


@dataclass(frozen=True)
class Workspace:
    root: Path

    @property
    def state(self) -> Path:
        return self.root / STATE

    @property
    def cache(self) -> Path:
        return self.state / "cache"

    @property
    def joined_ahead(self) -> Path:
        return self.cache / "joined"

    @property
    def scratch(self) -> Path:
        return self.state / "scratch"

    @property
    def lock_file(self) -> Path:
        return self.state / "lock"

    @property
    def report(self) -> Path:
        return self.root / "report"

    def merged(self, embodiment: str) -> Path:
        return self.root / "merged" / embodiment

    def stats(self, embodiment: str) -> Path:
        return self.root / "stats" / embodiment

    def training(self, embodiment: str, group: str | None = None) -> Path:
        side = self.root / "training" / ("train" if group is None else f"valid/{group}")
        return side / embodiment

    def videos(self, embodiment: str, group: str) -> Path:
        return self.root / "videos" / group / embodiment

    def frames(self, embodiment: str) -> Path:
        return self.root / "frames" / embodiment

    def claim(self) -> None:
        """Take a new or empty folder, or one that is already robomill's."""
        if self.root.exists() and not self.root.is_dir():
            raise SettingsError(f"output: {self.root} is a file. Choose a folder.")
        names = [path.name for path in self.root.glob("*") if not is_clutter(path.name)]
        names = [name for name in names if name not in ("lost+found", ".gitkeep", ".gitignore")]
        if names and not self.state.is_dir():
            raise SettingsError(
                f"output: {self.root} holds files that robomill did not write "
                f"({listed(sorted(names), 4)}). Choose a new or empty folder."
            )
        self.state.mkdir(parents=True, exist_ok=True)

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Wait for other runs, then clear away what a killed one left."""
        self.claim()
        with waiting_lock(self.lock_file):
            shutil.rmtree(self.scratch, ignore_errors=True)
            yield


@contextlib.contextmanager
def waiting_lock(path: Path) -> Iterator[None]:
    lock = filelock.FileLock(path, thread_local=False)
    try:
        lock.acquire(timeout=1)
    except filelock.Timeout:
        print(f"Waiting for another run that writes to {path.parent.parent}.", file=sys.stderr)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def refuse_overlap(output: Path, inputs: Iterable[Path]) -> None:
    for path in inputs:
        if output.resolve().is_relative_to(path.resolve()):
            raise SettingsError(
                f"output: {output} lies inside the source {path}. Choose a folder outside it."
            )
        if path.resolve().is_relative_to(output.resolve()):
            raise SettingsError(
                f"output: {output} holds the source {path}. Choose a folder beside it."
            )
