"""Tell a recording's format by its content, and open it with that format's reader."""

import fnmatch
import glob
import importlib
import zipfile
from collections.abc import Iterator
from pathlib import Path

from pipeline.findings import Unreadable
from pipeline.settings import Source
from pipeline.sources.episode import Recording
from pipeline.sources.files import is_clutter, natural_order, refuse_lfs_pointer, visible

_FOLDER_MARKS = {
    "meta/info.json": "lerobot",
    "meta_data/info.json": "lerobot",
    "features.json": "rlds",
    "dataset_info.json": "rlds",
    ".zgroup": "zarr",
    "zarr.json": "zarr",
}
_MAGIC = {b"\x89HDF\r\n\x1a\n": "hdf5", b"\x89MCAP0\r\n": "mcap"}
_SUFFIXES = (".hdf5", ".h5", ".mcap", ".zarr")
_EXTRAS = {"mcap": "mcap", "array_record": "array-record", "imagecodecs": "jpegxl"}
_DEEPEST = 8


def format_of(path: Path) -> str | None:
    if path.is_dir():
        if (path / "metadata.yaml").is_file() and any(path.glob("*.mcap")):
            return "mcap"  # A ROS 2 bag: one recording, perhaps in several files.
        return next((name for mark, name in _FOLDER_MARKS.items() if (path / mark).exists()), None)
    if not path.is_file():
        return None
    try:
        with path.open("rb") as file:
            start = file.read(8)
        if start.startswith(b"PK"):
            with zipfile.ZipFile(path) as archive:
                names = {Path(name).name for name in archive.namelist()}
            return "zarr" if names & {".zgroup", "zarr.json"} else None
    except (OSError, zipfile.BadZipFile):
        return None
    return _MAGIC.get(start)


def find_recordings(pattern: str) -> list[Path]:
    """Expand a glob, and search each match that is not itself a recording."""
    matches = sorted(map(Path, glob.glob(pattern, recursive=True)), key=natural_order)
    matches = [match for match in matches if not is_clutter(match.name)]
    found: list[Path] = []
    for match in matches:
        if not (found and match.is_relative_to(found[-1])):
            found += _recordings_in(match, _DEEPEST)
    # With nothing recognised, the matches themselves are what the report must explain.
    return found or matches


def glob_matches(pattern: str, future: Path) -> list[Path]:
    """Return what a glob matches, and those of `future` and its parents that it would."""
    parts = Path(pattern).parts
    would = [
        path
        for path in (future, *future.parents)
        if len(path.parts) == len(parts) and all(map(fnmatch.fnmatchcase, path.parts, parts))
    ]
    return [*map(Path, glob.glob(pattern, recursive=True)), *would]


def _recordings_in(path: Path, depth: int) -> Iterator[Path]:
    if format_of(path) or _is_damaged_recording(path):
        yield path
    elif depth and path.is_dir():
        for child in visible(path.glob("*")):
            if not (child.is_symlink() and path.resolve().is_relative_to(child.resolve())):
                yield from _recordings_in(child, depth - 1)


def _is_damaged_recording(path: Path) -> bool:
    """A recording that lost its header must fail, not drop out of its source unnoticed."""
    if path.name.endswith((*_SUFFIXES, ".zarr.zip")):
        return True
    return path.is_dir() and any(any(path.glob(p)) for p in ("data/chunk-*", "*.tfrecord-*"))


def open_recording(path: Path, source: Source) -> Recording:
    name = format_of(path)
    if name is None:
        refuse_lfs_pointer(path)
        if path.is_file():
            path.open("rb").close()  # Names the cause if the file may not be read.
        if not (any(path.glob("*")) if path.is_dir() else path.stat().st_size):
            raise Unreadable("empty-recording", "It is empty.", "Remove it, or copy it again.")
        raise Unreadable(
            "unsupported-format",
            "It is no LeRobot dataset (no meta/info.json), nor RLDS, HDF5, Zarr or MCAP.",
            "Correct the path, or copy the recording again if it is incomplete.",
        )
    try:
        reader = importlib.import_module(f"pipeline.sources.{name}.reader")
        recording: Recording = reader.open_recording(path, source)
    except ModuleNotFoundError as error:
        raise missing_extra(error) from None
    return recording


def missing_extra(error: ModuleNotFoundError) -> Unreadable:
    extra = next((e for prefix, e in _EXTRAS.items() if str(error.name).startswith(prefix)), None)
    if extra is None:
        raise error
    remedy = f"In robomill's checkout, run `pip install '.[{extra}]'`."
    return Unreadable("extra-missing", f"Reading it needs robomill's {extra} extra.", remedy)
