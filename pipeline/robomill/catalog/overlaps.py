"""Find episodes that share a run of moving frames."""

import itertools
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from robomill.catalog.episode import CatalogEpisode, read_arrays
from robomill.core.findings import Finding, Severity
from robomill.core.fixes import SetOption, fix
from robomill.ingest.sketches import Marks

_MARKS_IN_MEMORY = 2_000_000


# By two ids, both ways round: the frames of the first in which runs end that the second has too.
Overlaps = dict[tuple[str, str], tuple[int, int]]


def overlap_faults(
    overlaps: Overlaps, kept: Sequence[CatalogEpisode], are_linked: bool
) -> list[Finding]:
    """One for each kept episode that overlaps another. Of copies, the first stands for all."""
    firsts = {episode.record.id: episode for episode in reversed(kept)} if overlaps else {}
    link = fix("Keep them in one split", SetOption("link_overlaps", True, "project"))
    grade: Severity | None = "note" if are_linked else None
    found: dict[str, Finding] = {}
    for (one, other), frames in overlaps.items():
        if one not in found and one in firsts and other in firsts:
            problem = (
                f"Around frames {frames[0]} to {frames[1] - 1}, the episode has the same "
                f"actions as {firsts[other].label}, like two cuts of one take."
                + " They stay in one split."
                * are_linked
            )
            finding = firsts[one].finding("episode-overlap", problem, "", "action")
            found[one] = replace(finding, frames=frames, grade=grade, fixes=(link,))
    return list(found.values())


def find_overlaps(episodes: Iterable[CatalogEpisode], scratch: Path) -> Overlaps:
    firsts: dict[str | None, CatalogEpisode] = {}
    for episode in episodes:
        firsts.setdefault(episode.record.id, episode)
    distinct = [episode for id_, episode in firsts.items() if id_]
    starts = np.cumsum([0, *(episode.record.recorded_length for episode in distinct)])
    spans: dict[tuple[int, int], tuple[int, int]] = {}
    for marks, rows in _buckets(_marks_of(distinct), int(starts[-1]), scratch):
        # Sorting alone is much quicker, and shows that most marks occur once.
        ordered = np.sort(marks)
        repeated = np.flatnonzero(np.isin(marks, ordered[1:][ordered[1:] == ordered[:-1]]))
        if not len(repeated):
            continue
        order = repeated[np.argsort(marks[repeated])]
        marks, rows = marks[order], rows[order].astype(np.int64)
        heads = np.flatnonzero(np.r_[True, marks[1:] != marks[:-1]])
        # Each row is paired with the first that has its mark, which keeps the pairs linear.
        earliest = np.repeat(np.minimum.reduceat(rows, heads), np.diff(np.r_[heads, len(rows)]))
        pairs = np.stack([rows, earliest])[:, rows != earliest]
        owners = np.searchsorted(starts, pairs, side="right") - 1
        pairs, owners = (values[:, owners[0] != owners[1]] for values in (pairs, owners))
        frames = pairs - starts[owners]
        for own, other in ((0, 1), (1, 0)):
            for *pair, frame in zip(owners[own], owners[other], frames[own].tolist(), strict=True):
                first, stop = spans.get((pair[0], pair[1]), (frame, frame))
                spans[pair[0], pair[1]] = min(first, frame), max(stop, frame + 1)
    ids = [str(episode.record.id) for episode in distinct]
    return {(ids[a], ids[b]): frames for (a, b), frames in sorted(spans.items())}


def _marks_of(episodes: Sequence[CatalogEpisode]) -> Iterator[Marks]:
    for _, group in itertools.groupby(episodes, lambda episode: id(episode.part)):
        members = list(group)
        yield np.frombuffer(b"".join(read_arrays(members, "marks")), np.uint64)


def _buckets(blocks: Iterable[Marks], total: int, scratch: Path) -> Iterator[tuple[Marks, Marks]]:
    """Yield marks and their rows, so dealt that equal marks meet and each lot fits in memory."""
    count = total // _MARKS_IN_MEMORY + 1
    scratch.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        first_row = 0
        for marks in blocks:
            rows = np.flatnonzero(marks)
            pairs = np.column_stack([marks[rows], (first_row + rows).astype(np.uint64)])
            lots = (pairs[:, 0] >> np.uint64(32)) % np.uint64(count)
            for lot in np.bincount(lots.astype(np.intp)).nonzero()[0].tolist():
                with Path(folder, str(lot)).open("ab") as file:
                    file.write(pairs.compress(lots == lot, axis=0).data)
            first_row += len(marks)
        for path in Path(folder).iterdir():
            pairs = np.fromfile(path, np.uint64).reshape(-1, 2)
            yield pairs[:, 0], pairs[:, 1]
