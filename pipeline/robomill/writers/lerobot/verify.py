"""Read a v3.0 dataset back, file by file, where its own metadata says that each episode lies."""

import contextlib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from robomill.catalog.episode import read_annotations
from robomill.checks.rows import action_faults
from robomill.core.annotations import SCORES
from robomill.core.columns import one_piece, to_matrix, to_numpy
from robomill.core.episode import ACTION, TASK
from robomill.core.findings import Finding
from robomill.core.runs import runs_of
from robomill.ingest import video_plan
from robomill.ingest.videos import checksums_read_back
from robomill.sources.lerobot.metadata import Metadata, Span, metadata_listed_in, open_parquet
from robomill.sources.lerobot.values import plain_column
from robomill.sources.lerobot.videos import first_frame, index_of, span_faults
from robomill.stats.exact import by_dimension
from robomill.video.clip import Clip
from robomill.video.copying import ClipReader
from robomill.writers.labels import label_of
from robomill.writers.lerobot import files
from robomill.writers.lerobot.language import differing_language, language_keys
from robomill.writers.lerobot.scores import score_faults
from robomill.writers.plan import Plan
from robomill.writers.readback import Found, Label, mismatch, read_back, row_faults


def verify(folder: Path, plan: Plan, verified: Collection[Path]) -> list[Finding]:
    """A link to a `verified` file is not read again, if it is listed as it was then."""
    known: dict[object, Path] = {own: path for path in verified if (own := _identity(path))}
    tables, checks = files.episode_tables(folder), []
    if not _lists_exactly(whole := pa.concat_tables(tables.values()), plan):
        return [mismatch("The episode table does not list the episodes of the sources.")]
    metadata = metadata_listed_in(folder, [])  # The table is read by column, which is quicker.
    for name, table in tables.items():
        runs = [(files.data_name(n), run) for n, run in runs_of(files.file_numbers(table))]
        if any(_identity(folder / file) not in known for file in (name, *dict(runs))):
            for file, run in runs:
                listed = table[run.start : run.stop]
                checks.append((file, _data_faults(metadata, plan, file, listed)))
    findings = [*metadata.findings, *_info_faults(metadata, plan)]
    for camera in plan.cameras:
        for file, listed in _new_clips(metadata, whole, camera, known):
            is_known = _identity(folder / file) in known
            checks.append((file, _video_faults(metadata, plan, camera, listed, file, is_known)))
    checks.append((SCORES, score_faults(folder, plan, metadata.info)))
    findings += read_back(checks)
    # What is only a warning in a source is not good enough for the output.
    return [f if f.is_error else replace(f, code="merge-mismatch") for f in findings]


def _identity(path: Path) -> tuple[int, ...] | None:
    with contextlib.suppress(FileNotFoundError):
        status = path.stat()
        return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns
    return None


def _new_clips(
    metadata: Metadata, table: pa.Table, camera: str, known: Mapping[object, Path]
) -> Iterator[tuple[str, pa.Table]]:
    """By video, the episodes that no verified table shows at the same place of the same file."""
    checked: set[object] = set()
    for path in (path for path in known.values() if path.match(files.EPISODE_TABLES)):
        if f"videos/{camera}/file_index" in (earlier := files.episode_table(path)).column_names:
            checked.update(c for c in _clips(path.parents[3], earlier, camera) if c[0] in known)
    if checked:
        table = table.filter([clip not in checked for clip in _clips(metadata.root, table, camera)])
    for number, run in runs_of(files.file_numbers(table, camera)):
        name = metadata.info.path_of(camera, 0, *divmod(number, files.FILES_PER_CHUNK))
        yield name, table[run.start : run.stop]


def _clips(root: Path, table: pa.Table, camera: str) -> Iterator[tuple[object, ...]]:
    numbers = files.file_numbers(table, camera)
    videos = {number: _identity(root / files.video_name(camera, number)) for number in set(numbers)}
    times = [f"videos/{camera}/{end}_timestamp" for end in ("from", "to")]
    facts = (table[key].to_pylist() for key in ("episode_hash", "length", *times))
    return zip(map(videos.get, numbers), *facts, strict=True)


def _lists_exactly(table: pa.Table, plan: Plan) -> bool:
    wanted = {
        "episode_index": np.arange(len(plan.members)),
        "length": np.diff(plan.starts),
        "dataset_from_index": plan.starts[:-1],
        "dataset_to_index": plan.starts[1:],
    }
    return all(np.array_equal(to_numpy(table[name]), values) for name, values in wanted.items())


def _info_faults(metadata: Metadata, plan: Plan) -> Iterator[Finding]:
    info = metadata.info
    stated = (info.total_episodes, info.total_frames, info.total_tasks)
    if stated != (len(plan.members), plan.starts[-1], len(metadata.tasks)):
        yield mismatch("The totals in info.json are not those of the dataset.")
    for name, span in (info.splits or {}).items():
        sides = {member.side for member in plan.members[slice(*map(int, span.split(":")))]}
        if set(map(label_of, sides)) != {name}:
            yield mismatch(f"The split {name} in info.json has episodes of another.")


def _data_faults(metadata: Metadata, plan: Plan, name: str, listed: pa.Table) -> Iterator[Finding]:
    """`listed` are the rows of the episode table that name this data file."""
    with open_parquet(metadata.root, name) as file:
        table = file.read(use_threads=False)
    plain = [key for key in table.column_names if key not in language_keys(plan.annotated)]
    columns = {key: plain_column(key, one_piece(table[key])) for key in plain}
    numbers, lengths = to_numpy(listed["episode_index"]), to_numpy(listed["length"])
    first, stop = int(numbers[0]), int(numbers[-1]) + 1
    wanted = {
        "episode_index": numbers.repeat(lengths),
        "index": np.arange(*plan.starts[[first, stop]]),
    }
    if not all(np.array_equal(to_numpy(table[key]), values) for key, values in wanted.items()):
        yield mismatch("The episode table does not match the rows.")
        return
    yield from action_faults(to_matrix(columns[ACTION]), plan.selection.action_range)
    # The check of the normalised actions rests on these bounds.
    actions = by_dimension(to_numpy(columns[ACTION]))
    starts = (np.cumsum(lengths) - lengths) * (actions.shape[1] // len(table))
    bounds = [end.reduceat(actions, starts, axis=1).T for end in (np.minimum, np.maximum)]
    if not np.array_equal(np.stack(bounds, 1), files.action_bounds(listed)):
        yield mismatch("The episodes' stats do not have the bounds of their actions.", ACTION)
    facts = (listed[key].to_pylist() for key in ("length", "episode_hash", "success"))
    labels = list(map(Label, *facts, map(tuple, listed["source_splits"].to_pylist())))
    pointers = dict.fromkeys([TASK, *plan.pointers], metadata.tasks)
    columns[TASK] = columns["task_index"]
    found = Found(first, labels, metadata.info.fps, columns, pointers)
    yield from row_faults(plan, plan.members[first:stop], found)
    if language_keys(plan.annotated):
        yield from _language_faults(plan, range(first, stop), table)


def _language_faults(plan: Plan, numbers: range, table: pa.Table) -> Iterator[Finding]:
    episodes = [plan.members[number].episode for number in numbers]
    for number, episode, wanted in zip(numbers, episodes, read_annotations(episodes), strict=True):
        rows = table.slice(plan.starts[number] - plan.starts[numbers.start], episode.record.length)
        for key in differing_language(rows, wanted, plan.fps):
            problem = f"{key} of {episode.label} is not that of its source."
            yield replace(mismatch(problem, key), episode=number)


def _video_faults(
    metadata: Metadata, plan: Plan, camera: str, listed: pa.Table, file: str, was_verified: bool
) -> Iterator[Finding]:
    """If the `file` was verified, it is only checked for fitting the episodes `listed` in it."""
    index, fps = index_of(metadata.root, file), metadata.info.fps
    numbers = listed["episode_index"].to_pylist()
    episodes = [plan.members[number].episode for number in numbers]
    wanted = [video_plan.Entry.of(episode.record, camera) for episode in episodes]
    taken, free = checksums_read_back(episodes[0].part.shard, wanted, index.path), 0
    times = (listed[f"videos/{camera}/{end}_timestamp"].to_pylist() for end in ("from", "to"))
    with ClipReader() as reader:
        for number, own, start, end in zip(numbers, wanted, *times, strict=True):
            span = Span(file, start, end)
            faults = span_faults(index, span, own.length, fps, retime=False)
            copy = Clip(index.path, first_frame(index, span, fps), own.length)
            if copy.first_frame < free:
                faults.append(mismatch(f"Two episodes share images of {camera}.", camera))
            if not faults and (
                index.frame_sizes[copy.frames].sum() != own.clip.size_bytes
                if was_verified
                else (taken.get(copy.first_frame) or reader.checksum(copy)) != own.clip.checksum
            ):
                faults = [mismatch(f"The packets of {camera} are not its source's.", camera)]
            free = copy.frames.stop
            yield from (replace(fault, episode=number) for fault in faults)
