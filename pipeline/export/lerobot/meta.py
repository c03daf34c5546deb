"""The metadata files of a LeRobot v3.0 dataset."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from pipeline.catalog.verdict import Selection
from pipeline.export.lerobot.features import camera_feature, whole
from pipeline.export.lerobot.files import FILES_PER_CHUNK, INDEX_COLUMNS, Placement, video_name
from pipeline.ingest.records import EpisodeRecord
from pipeline.settings.schema import Merge
from pipeline.sources.columns import text_column, to_column
from pipeline.sources.lerobot.metadata import DATA_PATH, VIDEO_PATH
from pipeline.sources.lerobot.own_output import OwnOutput, write_own_output


def texts_of(record: EpisodeRecord) -> list[str]:
    """The rows of the task table that an episode needs."""
    pointed_at = (text for texts in record.task_pointers.values() for text in texts.values())
    return [*record.tasks, *pointed_at]


@dataclass(frozen=True)
class Contents:
    selection: Selection
    placements: Sequence[Mapping[str, Placement]]
    limits: Merge

    @cached_property
    def task_numbers(self) -> dict[str, int]:
        """In order of first use, so that episodes added at the end renumber nothing."""
        texts = (text for episode in self.selection.episodes for text in texts_of(episode.record))
        return {text: number for number, text in enumerate(dict.fromkeys(texts))}


def episode_columns(
    contents: Contents, numbers: range, first_row: int, data_file: int
) -> dict[str, pa.Array]:
    episodes = contents.selection.episodes[numbers.start : numbers.stop]
    placements = contents.placements[numbers.start : numbers.stop]
    records, layout = [episode.record for episode in episodes], contents.selection.layout
    lengths = np.array([record.length for record in records])
    ends = first_row + np.cumsum(lengths)
    zeros = np.zeros_like(lengths)
    figures = {
        "episode_index": np.array(numbers),
        "length": lengths,
        "data/chunk_index": zeros + data_file // FILES_PER_CHUNK,
        "data/file_index": zeros + data_file % FILES_PER_CHUNK,
        "dataset_from_index": ends - lengths,
        "dataset_to_index": ends,
        "meta/episodes/chunk_index": zeros,
        "meta/episodes/file_index": zeros,
        "source_episode": np.array([episode.number for episode in episodes]),
    }
    for camera in layout.cameras:
        files = np.array([own[camera].file for own in placements])
        frames = np.array([own[camera].first_frame for own in placements])
        figures[f"videos/{camera}/chunk_index"] = files // FILES_PER_CHUNK
        figures[f"videos/{camera}/file_index"] = files % FILES_PER_CHUNK
        figures[f"videos/{camera}/from_timestamp"] = frames / layout.fps
        figures[f"videos/{camera}/to_timestamp"] = (frames + lengths) / layout.fps
    texts = pa.list_(pa.string())
    return {key: to_column(values) for key, values in figures.items()} | {
        "tasks": pa.array([record.tasks for record in records], texts),
        "source_splits": pa.array([record.splits for record in records], texts),
        "source": text_column([episode.source for episode in episodes]),
        "source_recording": text_column([episode.recording for episode in episodes]),
        "episode_hash": text_column([record.hash for record in records]),
        "episode_id": text_column([record.id or "" for record in records]),
        "success": pa.array([record.success for record in records], pa.bool_()),
        "metadata": text_column([record.metadata for record in records]),
    }


def write_tasks(folder: Path, tasks: Mapping[int, str]) -> None:
    """LeRobot reads this with pandas, and takes the text from the frame's index."""
    index = pd.Index(list(tasks.values()), dtype=object, name="task")
    frame = pd.DataFrame({"task_index": np.array(list(tasks), np.int64)}, index)
    frame.to_parquet(folder / "meta/tasks.parquet")


def write_descriptions(folder: Path, contents: Contents) -> None:
    selection = contents.selection
    (folder / "meta/info.json").write_text(json.dumps(_info(folder, contents), indent=2))
    pointers = tuple(key for key, c in selection.layout.columns.items() if c.points_at_tasks)
    write_own_output(folder, OwnOutput(selection.action_range, pointers))
    if modality := selection.layout.modality:
        (folder / "meta/modality.json").write_text(json.dumps(json.loads(modality), indent=2))


def _info(folder: Path, contents: Contents) -> dict[str, Any]:
    layout, episodes = contents.selection.layout, contents.selection.episodes
    features: dict[str, Any] = {
        key: {"dtype": c.dtype, "shape": list(c.shape or [1]), "names": list(c.names) or None}
        for key, c in (layout.columns | INDEX_COLUMNS).items()
    }
    for camera, view in layout.cameras.items():
        first = folder / video_name(camera, contents.placements[0][camera].file)
        features[camera] = camera_feature(first, view, layout.fps)
    return {
        "codebase_version": "v3.0",
        "robot_type": contents.selection.robot_type,
        "fps": whole(layout.fps),
        "total_episodes": len(episodes),
        "total_frames": sum(episode.record.length for episode in episodes),
        "total_tasks": len(contents.task_numbers),
        "chunks_size": FILES_PER_CHUNK,
        "data_files_size_in_mb": whole(contents.limits.data_file_mb),
        "video_files_size_in_mb": whole(contents.limits.video_file_mb),
        "splits": {"train": f"0:{len(episodes)}"},
        "data_path": DATA_PATH,
        "video_path": VIDEO_PATH if layout.cameras else None,
        "features": features,
    }
