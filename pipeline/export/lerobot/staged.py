"""Read back the rows that the scan kept."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow as pa

from pipeline.validation.source import SourceEpisode

RowsAt = tuple[Path, int]


def rows_at(episodes: Iterable[SourceEpisode]) -> list[RowsAt]:
    places: list[RowsAt] = []
    for _, group in itertools.groupby(episodes, lambda e: (id(e.batch), e.scanned.layout)):
        members = list(group)
        path = members[0].batch.rows_file(members[0].scanned.layout or 0)
        places += [(path, episode.scanned.slot) for episode in members]
    return places


def staged_rows(places: Iterable[RowsAt]) -> Iterator[pa.RecordBatch]:
    options = pa.ipc.IpcReadOptions(use_threads=False)
    for path, group in itertools.groupby(places, lambda place: place[0]):
        with pa.OSFile(str(path)) as file:
            reader = pa.ipc.open_file(file, options=options)
            for _, slot in group:
                yield reader.get_batch(slot)
