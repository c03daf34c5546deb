"""Read a merged dataset back as if a stranger had written it, and compare it with its sources.

Nothing here sees the plan: positions come from the dataset's own metadata.
"""

import contextlib
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from pipeline.export.lerobot.plan import plan_runs
from pipeline.export.lerobot.staged import RowsAt, staged_rows
from pipeline.findings import Finding
from pipeline.parallel import in_threads
from pipeline.settings.schema import Ranges
from pipeline.sources.columns import distinct_texts, to_matrix, to_numpy
from pipeline.sources.episode import ACTION, FRAME_INDEX, TASK, TIMESTAMP
from pipeline.sources.lerobot.datafile import DataFile
from pipeline.sources.lerobot.inspection import numbering_faults, sharing_faults
from pipeline.sources.lerobot.metadata import Entry, Metadata, read_metadata
from pipeline.sources.lerobot.spans import LOADER_TOLERANCE, first_frame, index_of, span_faults
from pipeline.sources.lerobot.values import plain_column
from pipeline.validation.episode import as_findings
from pipeline.validation.rows import action_faults, frame_index_faults, timestamp_faults
from pipeline.video.clip import Clip, clip_checksum

_FRAMES_PER_TASK = 500_000
_VALUES_PER_BLOCK = 1_000_000
_REMEDY = "Run again. If it recurs with sources that did not change, it is a fault in robomill."


def _mismatch(problem: str, feature: str | None = None) -> Finding:
    return Finding("merge-mismatch", problem, _REMEDY, feature=feature)


def verify(
    folder: Path, action_range: Ranges, rows: Sequence[RowsAt], clips: Sequence[Mapping[str, Clip]]
) -> list[Finding]:
    metadata = read_metadata(folder)
    entries = metadata.entries
    if len(entries) != len(rows):
        return [_mismatch(f"The output has {len(entries)} episodes, the sources {len(rows)}.")]
    findings = [*metadata.findings, *numbering_faults(metadata)]
    for camera in metadata.info.keys_of("video"):
        findings += sharing_faults(metadata, camera)
        for entry, originals in zip(entries, clips, strict=True):
            faults: list[Finding] = []
            with as_findings(faults):
                faults += _video_faults(metadata, entry, camera, originals[camera])
            findings += [replace(fault, episode=entry.number) for fault in faults]
    tasks = []
    for _, group in itertools.groupby(range(len(entries)), lambda at: entries[at].data_file):
        members = list(group)
        runs = plan_runs([entries[at].length for at in members], _FRAMES_PER_TASK)
        tasks += [slice(members[run.start], members[run.stop - 1] + 1) for run in runs]
    parts = in_threads(
        lambda at: _row_faults(metadata, entries[at], rows[at], action_range), tasks, "Verifying"
    )
    findings += itertools.chain.from_iterable(parts)
    # What is only a warning in a source is not good enough for the output.
    return [f if f.is_error else replace(f, code="merge-mismatch") for f in findings]


def _video_faults(
    metadata: Metadata, entry: Entry, camera: str, original: Clip
) -> Iterator[Finding]:
    span, fps = entry.spans[camera], metadata.info.fps
    written = index_of(metadata.root, span.file)
    faults = span_faults(written, span, entry.length, fps, retime=False)
    yield from faults
    copy = Clip(written.path, first_frame(written, span, fps), entry.length)
    if not faults and clip_checksum(copy) != clip_checksum(original):
        yield _mismatch(f"The packets of {camera} are not those of its source.", camera)


def _row_faults(
    metadata: Metadata, entries: Sequence[Entry], places: Sequence[RowsAt], action_range: Ranges
) -> list[Finding]:
    """Check many episodes of one file at a time, and one by one only to name the bad ones."""
    findings: list[Finding] = []
    originals = staged_rows(places)
    features = metadata.info.features.values()
    width = sum(math.prod(filter(None, f.shape or ())) for f in features if f.dtype != "video")
    with (
        as_findings(findings),
        contextlib.closing(DataFile(metadata.root, entries[0].data_file)) as file,
    ):
        for run in plan_runs([entry.length for entry in entries], _VALUES_PER_BLOCK / width):
            block = entries[run.start : run.stop]
            sources = list(itertools.islice(originals, len(block)))
            if faults := list(_block_faults(metadata, file, block, sources, action_range)):
                findings += [
                    replace(fault, episode=entry.number)
                    for entry, source in zip(block, sources, strict=True)
                    for fault in _block_faults(metadata, file, [entry], [source], action_range)
                ] or faults
    return findings


def _block_faults(
    metadata: Metadata,
    file: DataFile,
    entries: Sequence[Entry],
    originals: Sequence[pa.RecordBatch],
    action_range: Ranges,
) -> Iterator[Finding]:
    lengths = np.array([len(original) for original in originals])
    starts = np.cumsum(lengths) - lengths
    found = [(file.episodes or {}).get(entry.number, []) for entry in entries]
    first = found[0][0][0] if found[0] else 0
    if found != [[(first + at, first + at + n)] for at, n in zip(starts, lengths, strict=True)]:
        yield _mismatch("The episode has other rows than its source.")
        return
    stored = pa.concat_batches(list(file.rows(first, first + int(lengths.sum()))))
    frames = np.arange(len(stored)) - np.repeat(starts, lengths)
    index = to_numpy(stored["index"])
    ranges = [
        (int(index[at]), int(index[at]) + int(n)) for at, n in zip(starts, lengths, strict=True)
    ]
    if [(e.row_range, e.length) for e in entries] != list(zip(ranges, lengths, strict=True)) or (
        np.diff(index) != 1
    ).any():
        yield _mismatch("The episode table does not match the rows.")
    numbers, times = to_numpy(stored[FRAME_INDEX]), to_numpy(stored[TIMESTAMP])
    if (numbers != frames).any():
        yield from frame_index_faults(numbers)
    if (times != (frames / metadata.info.fps).astype(np.float32)).any():
        faults = list(timestamp_faults(times, metadata.info.fps, LOADER_TOLERANCE))
        yield from faults or [_mismatch("Timestamps are not frame numbers over the rate.")]
    columns = {
        key: plain_column(key, stored[key]) for key in originals[0].schema.names if key != TASK
    }
    yield from action_faults(to_matrix(columns[ACTION]), action_range)
    for key, column in columns.items():
        kind = column.type if column is not None else None
        parts = [
            part if part.type == kind else part.cast(kind, safe=False)
            for part in (o[key] for o in originals)
        ]
        if not _same(pa.concat_arrays(parts), column):
            yield _mismatch(f"{key} differs from its source.", key)
    for task_numbers, original in zip(
        np.split(to_numpy(stored["task_index"]), starts[1:]), originals, strict=True
    ):
        texts = distinct_texts(original[TASK])
        if len(texts) == 1 and (task_numbers == task_numbers[0]).all():
            task_numbers = task_numbers[:1]
        else:
            texts = original[TASK].to_pylist()
        if [metadata.tasks.get(number) for number in task_numbers.tolist()] != texts:
            yield _mismatch("The tasks differ from their source.", TASK)


def _same(one: pa.Array, other: pa.Array) -> bool:
    """NumPy compares lists of numbers many times faster than Arrow does."""
    return bool(
        one.equals(other)
        if one.type == pa.string()
        else np.array_equal(to_numpy(one), to_numpy(other))
    )
