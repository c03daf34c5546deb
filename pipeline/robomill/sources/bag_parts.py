"""The files into which a recorder split one take, where no index lists them.

People number their takes as recorders number parts, so the times must follow each other too.
"""

import contextlib
import functools
import glob
import itertools
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePath
from typing import NamedTuple

from robomill.core.findings import Unreadable
from robomill.sources.faults import reading

_LONGEST_SEAM = 5 * 10**8  # Nanoseconds between two parts.
_SEAMS_SAMPLED = 5
_DATE = r"(?P<date>\d{4}(?:[-_]\d\d){5})"
_ENDING = r"(?P<ending>\.bag|\.(?:mcap|db3)(?:\.zstd)?)(?:\.active)?"
# The date is the part's own in `rosbag record` and in the newest rosbag2, whose number leads.
_NAMES = (
    re.compile(rf"(?P<number>\d{{1,9}})_(?P<name>.+)_{_DATE}{_ENDING}"),
    re.compile(rf"(?P<name>.*?)(?:_?{_DATE})?[-_](?P<number>\d{{1,9}}){_ENDING}"),
)
_EPISODE = re.compile(r"(.*[-_])?ep(isode)?", re.I)


class _Name(NamedTuple):
    name: str
    ending: str
    date: str
    number: int
    path: Path


def parts_of(path: Path) -> list[Path]:
    """Return the files of the take that begins with this one."""
    if not (own := _parsed(path)):
        return [path]
    # Most numbered files follow another, and each listing of a large folder takes long.
    before = path.with_name(re.sub(r"\d+(?=\.[^-_]+$)", str(own.number - 1), path.name, count=1))
    if own.number and not own.date and before.exists():
        return [path]
    run = _runs_in(path.parent).get(path, [own])
    return [part.path for part in run] if _is_one_take(run) else [path]


def first_parts(paths: Iterable[Path]) -> dict[Path, Path]:
    """Map each path to the file with which its take begins, which is mostly itself."""
    firsts = {path: path for path in paths}
    for folder in {path.parent for path in firsts if _parsed(path)}:
        for first, run in _runs_in(folder).items():
            if any(own.path in firsts for own in run):
                firsts |= {part: first for part in parts_of(first) if part in firsts}
    return firsts


def one_for_each_take(paths: Iterable[Path]) -> list[Path]:
    """A shell's wildcard names every part, and any one of them reads the whole take."""
    kept: dict[Path, Path] = {}
    for path, first in first_parts(paths).items():
        kept.setdefault(first, path)
    return list(kept.values())


def part_patterns(path: PurePath) -> list[str]:
    """Globs for the names that other parts of its take would have."""
    if not (own := _parsed(Path(path))):
        return []
    name = glob.escape(own.name)
    return [f"{start}*{own.ending}*" for start in (f"{name}[-_0-9]", f"[0-9]*_{name}_")]


def part_number(path: Path) -> int:
    return own.number if (own := _parsed(path)) else 0


def overlaps(one: range, following: range) -> bool:
    """Messages reach a recorder a little out of order."""
    return one.stop - following.start > min(_LONGEST_SEAM, (one.stop - one.start) / 10)


def _parsed(path: Path) -> _Name | None:
    found = next(filter(None, (pattern.fullmatch(path.name) for pattern in _NAMES)), None)
    if not found:
        return None
    name, date = found["name"], found["date"] or ""
    # A script may record episodes without a pause. rosbag2 calls the parts after their folder.
    if _EPISODE.fullmatch(name) and not date and name != path.parent.name:
        return None
    return _Name(name, found["ending"], date, int(found["number"]), path)


def _runs_in(folder: Path) -> dict[Path, list[_Name]]:
    return _runs(folder, tuple(os.listdir(folder) if os.access(folder, os.R_OK) else ()))


@functools.lru_cache(maxsize=8)
def _runs(folder: Path, names: tuple[str, ...]) -> dict[Path, list[_Name]]:
    """Files of one name whose numbers rise, by the first of them."""
    runs: dict[Path, list[_Name]] = {}
    run: list[_Name] = []
    for own in sorted(filter(None, (_parsed(folder / name) for name in names))):
        if not run or own[:2] != run[-1][:2] or own.number <= run[-1].number:
            run = runs[own.path] = []
        run.append(own)
    return runs


def _is_one_take(run: Sequence[_Name]) -> bool:
    """Most seams decide, so that a lost or damaged part is an error and ends no take."""
    if run[0].ending.endswith(".zstd"):  # Only rosbag2 packs so, and unpacking takes long.
        return True
    seams = list(itertools.pairwise(run))
    votes = [_follows(*seam) for seam in seams[:: 1 + len(seams) // (_SEAMS_SAMPLED + 1)]]
    return votes.count(True) >= max(1, votes.count(False))


def _follows(one: _Name, following: _Name) -> bool | None:
    """Parts are about equally long, which tells how much a lost one held."""
    before, after = _span(one.path), _span(following.path)
    if not (before and after):
        return None
    lost = (following.number - one.number - 1) * (before.stop - before.start)
    is_near = abs(after.start - before.stop - lost) <= _LONGEST_SEAM + lost / 50
    return (is_near and not overlaps(before, after)) or (None if lost else False)


def _span(path: Path) -> range | None:
    status = path.stat() if path.is_file() else None
    return status and _read_span(path, status.st_size, status.st_ctime_ns)


@functools.lru_cache(maxsize=2**14)
def _read_span(path: Path, *fingerprint: int) -> range | None:
    from robomill.sources.logs.opening import open_log  # It needs Arrow, and an extra.

    with contextlib.suppress(Unreadable), reading(), open_log(path) as log:
        return log.spans[path.name]()
    return None  # Its reader says what is wrong with it.
