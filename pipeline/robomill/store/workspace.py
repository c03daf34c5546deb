"""Where everything lies in an output folder, and the lock on it."""

import contextlib
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import filelock

from robomill import log
from robomill.core.digest import digest_of
from robomill.core.errors import SettingsError
from robomill.core.findings import listed
from robomill.core.sides import TRAIN, Side
from robomill.sources.files import is_clutter

STATE = ".robomill"


@dataclass
class Workspace:
    root: Path

    def __post_init__(self) -> None:
        self.report = self.root / "report"
        self.catalog = self.root / "catalog/episodes.parquet"
        self.splits = self.root / "splits.json"
        self.manifest = self.root / "manifest.json"
        self.versions = self.root / "versions"
        self.edited = self.root / "edited"  # Output files that somebody changed are kept here.
        self.state = self.root / STATE
        self.cache = self.state / "cache"
        self.sorted_rows = self.state / "sorted"  # For the quantiles of the datasets.
        self.comparisons = self.state / "peers"
        self.copies = self.state / "remote"  # Of the sources that lie in object storage.
        self.scratch = self.state / "scratch"
        self.lock_file = self.state / "lock"

    def merged(self, embodiment: str) -> Path:
        return self.root / "merged" / embodiment

    def stats(self, embodiment: str) -> Path:
        return self.root / "stats" / embodiment

    def training(self, embodiment: str, side: Side = TRAIN) -> Path:
        return self.root.joinpath("training", *side.parts, embodiment)

    def videos(self, embodiment: str, group: str) -> Path:
        return self.root / "videos" / group / embodiment

    def frames(self, embodiment: str) -> Path:
        return self.root / "frames" / embodiment

    def export(self, embodiment: str, format_: str) -> Path:
        return self.root / "exports" / format_ / embodiment

    def mixture(self, name: str) -> Path:
        return self.root / "mixtures" / name

    def comparison(self, source: str) -> Path:
        """Of a source's episodes with one another."""
        return self.comparisons / f"{digest_of(source)}.json"

    def place_of(self, folder: Path) -> str:
        """What a folder's stamp calls it. This stays true when the whole project is moved."""
        is_inside = self.root in folder.parents
        return str(folder.relative_to(self.root)) if is_inside else folder.name

    def claim(self) -> None:
        """Take a new or empty folder, or one that is already robomill's."""
        if self.root.exists() and not self.root.is_dir():
            raise SettingsError(f"output: {self.root} is a file. Choose a folder.")
        names = {path.name for path in self.root.glob("*") if not is_clutter(path.name)}
        names -= {".gitkeep", ".gitignore"}
        if names and not self.state.is_dir():
            raise SettingsError(
                f"output: {self.root} holds files that robomill did not write "
                f"({listed(sorted(names), 4)}). Choose a new or empty folder."
            )
        self.state.mkdir(parents=True, exist_ok=True)

    def is_busy(self) -> bool:
        if not self.lock_file.exists():
            return False
        try:
            with filelock.FileLock(self.lock_file, timeout=0):
                return False
        except filelock.Timeout:
            return True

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
        held = lock.acquire(timeout=1)
    except filelock.Timeout:
        log.warning("Waiting for another run that writes to %s.", path.parent.parent)
        held = lock.acquire()
    with held:
        yield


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


def is_mount_point(folder: Path) -> bool:
    """Unlike `os.path.ismount`, also true for a bind mount within one file system."""
    import psutil

    return any(mount.mountpoint == str(folder) for mount in psutil.disk_partitions(all=True))
