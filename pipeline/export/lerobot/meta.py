"""The metadata files of a LeRobot v3.0 dataset."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.export.lerobot.features import camera_feature, whole
from pipeline.export.lerobot.plan import FILES_PER_CHUNK, Placement
from pipeline.export.lerobot.videos import video_name
from pipeline.settings.schema import Merge
from pipeline.sources.columns import table_of, text_column, to_column
from pipeline.sources.lerobot.metadata import DATA_PATH, VIDEO_PATH
from pipeline.validation.layout import Column, Layout

EPISODES_FILE = "meta/episodes/chunk-000/file-000.parquet"
SAMPLES_FILE = "meta/camera_samples.parquet"
INDEX_COLUMNS = {
    "timestamp": Column("float32", ()),
    **dict.fromkeys(("frame_index", "episode_index", "index", "task_index"), Column("int64", ())),
}


@dataclass(frozen=True, slots=True)
class OutputEpisode:
    length: int
    tasks: tuple[str, ...]
    source: str
    source_recording: str
    source_episode: int
    source_splits: tuple[str, ...]
    episode_hash: str
    videos: Mapping[str, Placement]
    row_bytes: int


@dataclass(frozen=True)
class Contents:
    layout: Layout
    episodes: Sequence[OutputEpisode]
    robot_type: str | None
    limits: Merge

    @property
    def tasks(self) -> list[str]:
        return list(dict.fromkeys(task for episode in self.episodes for task in episode.tasks))


def _text_lists(lists: Sequence[Sequence[str]]) -> pa.Array:
    offsets = to_column(np.cumsum([0, *map(len, lists)], dtype=np.int32))
    return pa.ListArray.from_arrays(
        offsets, text_column([text for items in lists for text in items])
    )


def episode_columns(
    episodes: Sequence[OutputEpisode], first: int, first_row: int, data_file: int, fps: float
) -> dict[str, pa.Array]:
    lengths = np.array([episode.length for episode in episodes])
    ends = first_row + np.cumsum(lengths)
    zeros = np.zeros_like(lengths)
    numbers = {
        "episode_index": first + np.arange(len(episodes)),
        "length": lengths,
        "data/chunk_index": zeros + data_file // FILES_PER_CHUNK,
        "data/file_index": zeros + data_file % FILES_PER_CHUNK,
        "dataset_from_index": ends - lengths,
        "dataset_to_index": ends,
        "meta/episodes/chunk_index": zeros,
        "meta/episodes/file_index": zeros,
        "source_episode": np.array([episode.source_episode for episode in episodes]),
    }
    for camera in episodes[0].videos:
        files = np.array([episode.videos[camera].file for episode in episodes])
        frames = np.array([episode.videos[camera].first_frame for episode in episodes])
        numbers[f"videos/{camera}/chunk_index"] = files // FILES_PER_CHUNK
        numbers[f"videos/{camera}/file_index"] = files % FILES_PER_CHUNK
        numbers[f"videos/{camera}/from_timestamp"] = frames / fps
        numbers[f"videos/{camera}/to_timestamp"] = (frames + lengths) / fps
    columns = {key: to_column(values) for key, values in numbers.items()}
    for key in ("tasks", "source_splits"):
        columns[key] = _text_lists([getattr(episode, key) for episode in episodes])
    for key in ("source", "source_recording", "episode_hash"):
        columns[key] = text_column([getattr(episode, key) for episode in episodes])
    return columns


def write_tasks(folder: Path, tasks: Mapping[int, str]) -> None:
    # LeRobot reads this with pandas, and takes the text from the frame's index.
    fields = [("task_index", "int64", "int64"), ("task", "unicode", "object")]
    columns = [
        {
            "name": name,
            "field_name": name,
            "pandas_type": kind,
            "numpy_type": dtype,
            "metadata": None,
        }
        for name, kind, dtype in fields
    ]
    pandas = json.dumps({"index_columns": ["task"], "column_indexes": [], "columns": columns})
    table = table_of(
        {
            "task_index": to_column(np.array(list(tasks), np.int64)),
            "task": text_column(list(tasks.values())),
        }
    )
    pq.write_table(table.replace_schema_metadata({"pandas": pandas}), folder / "meta/tasks.parquet")


def write_info(folder: Path, contents: Contents) -> None:
    layout, episodes = contents.layout, contents.episodes
    features: dict[str, Any] = {
        key: {"dtype": c.dtype, "shape": list(c.shape or [1]), "names": list(c.names) or None}
        for key, c in (layout.columns | INDEX_COLUMNS).items()
    }
    for camera, view in layout.cameras.items():
        first = folder / video_name(camera, episodes[0].videos[camera].file)
        features[camera] = camera_feature(first, view, layout.fps)
    info = {
        "codebase_version": "v3.0",
        "robot_type": contents.robot_type,
        "fps": whole(layout.fps),
        "total_episodes": len(episodes),
        "total_frames": sum(episode.length for episode in episodes),
        "total_tasks": len(contents.tasks),
        "chunks_size": FILES_PER_CHUNK,
        "data_files_size_in_mb": whole(contents.limits.data_file_mb),
        "video_files_size_in_mb": whole(contents.limits.video_file_mb),
        "splits": {"train": f"0:{len(episodes)}"},
        "data_path": DATA_PATH,
        "video_path": VIDEO_PATH if layout.cameras else None,
        "features": features,
    }
    (folder / "meta/info.json").write_text(json.dumps(info, indent=2))
