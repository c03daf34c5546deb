"""The LeRobot reader."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from pipeline.findings import REPAIR, Finding, Unreadable
from pipeline.settings import Source
from pipeline.sources.columns import repeated_text, table_of, text_column, to_matrix
from pipeline.sources.episode import (
    ACTION,
    FRAME_INDEX,
    STATE,
    TASK,
    TIMESTAMP,
    Camera,
    Episode,
    Packets,
    Recording,
)
from pipeline.sources.files import inside, visible
from pipeline.sources.lerobot.datafile import DataFile
from pipeline.sources.lerobot.inspection import data_faults, numbering_faults, sharing_faults
from pipeline.sources.lerobot.metadata import Entry, Metadata, read_metadata
from pipeline.sources.lerobot.spans import first_frame, index_of, span_faults
from pipeline.sources.lerobot.values import as_declared, differences, has_nulls, plain_column
from pipeline.sources.pictures import decode_image, frames_of
from pipeline.sources.selection import is_dropped
from pipeline.video.clip import Clip
from pipeline.video.decode import Picture
from pipeline.video.depth import DepthCoding

INDEX_COLUMNS = (TIMESTAMP, FRAME_INDEX, "episode_index", "index", "task_index")
_OWN_META = ("info", "stats", "tasks", "episodes", "episodes_stats", "camera_samples")


def open_recording(path: Path, source: Source) -> Recording:
    if (path / "meta_data").is_dir() and not (path / "meta").is_dir():
        raise Unreadable(
            "unsupported-format",
            "This is a LeRobot v1 dataset; robomill reads v2.0, v2.1 and v3.0.",
            "Convert it with convert_dataset_v1_to_v2.py from an early LeRobot release.",
        )
    return LeRobotRecording(read_metadata(path), source)


class LeRobotRecording(Recording):
    def __init__(self, metadata: Metadata, source: Source) -> None:
        super().__init__(metadata.root, source)
        self.meta = metadata
        self.info = metadata.info
        self.format = f"LeRobot {self.info.codebase_version}"
        self.robot_type = self.info.robot_type
        self.numbers = [entry.number for entry in metadata.entries]
        self.metadata = {"robot_type": self.robot_type}
        cameras = self.info.keys_of("video") + self.info.keys_of("image")
        chosen = cameras if source.cameras is None else source.cameras.values()
        self._cameras = [key for key in cameras if key in chosen and not is_dropped(source, key)]
        self._unread_cameras = [key for key in cameras if key not in self._cameras]
        self._notes = [
            f"Dropped the camera {key}, as the settings say." for key in self._unread_cameras
        ]
        others = [
            path.name for path in visible(self.path.glob("meta/*")) if path.stem not in _OWN_META
        ]
        self._notes += [f"meta/{name} is not carried into the output." for name in others]
        self._labels = {key: f.labels for key, f in self.info.features.items() if f.labels}
        # Types that needed no conversion and no remark, and so will not in later episodes.
        self._plain_types: dict[str, pa.DataType] = {}
        self._file: DataFile | None = None

    def close(self) -> None:
        if self._file:
            self._file.close()

    def column_name(self, key: str) -> str:
        return key.replace("/", ".")

    def camera_name(self, key: str) -> str:
        return self.column_name(key)

    def inspect(self) -> Iterator[Finding]:
        if self.numbers or self.info.total_frames:  # An empty recording has no such files yet.
            yield from self.meta.findings
        yield from numbering_faults(self.meta)
        yield from data_faults(self.meta)
        for camera in self.info.keys_of("video"):
            if camera in self._cameras:
                yield from sharing_faults(self.meta, camera)

    def read(self, position: int) -> Episode:
        entry = self.meta.entries[position]
        findings: list[Finding] = []
        notes = list(self._notes)
        unread = list(self._unread_cameras)
        if self._file is None or self._file.name != entry.data_file:
            self.close()
            self._file = None
            self._file = DataFile(self.path, entry.data_file, frozenset(self.info.keys_of("image")))
        start, stop = self._rows_of(entry, self._file)
        pieces = list(self._file.rows(start, stop))
        stored = pieces[0] if len(pieces) == 1 else pa.concat_batches(pieces)
        columns = self._columns(stored, findings, notes, unread)
        findings += _numbering_faults(entry, columns.pop("index", None), stop - start)
        columns.pop("episode_index", None)
        columns[TASK] = self._tasks(entry, columns, stop - start, findings)
        cameras = {}
        for key in self._cameras:
            try:
                cameras[key] = self._camera(key, entry, (start, stop), findings)
            except Unreadable as error:
                findings.append(self._camera_fault(key, entry, error.finding))
        return Episode(
            table_of(columns),
            cameras,
            self.info.fps,
            state_keys=[STATE] if STATE in columns else [],
            action_keys=[ACTION] if ACTION in columns else [],
            names=self._labels,
            splits=entry.splits,
            findings=findings,
            notes=notes,
            unread=unread,
            file=entry.data_file,
            earlier_hash=entry.episode_hash,
        )

    def _rows_of(self, entry: Entry, file: DataFile) -> tuple[int, int]:
        if file.episodes is None:
            sharing = [e for e in self.meta.entries if e.data_file == file.name]
            start = sum(e.length for e in sharing if e.number < entry.number)
            fits = sum(e.length for e in sharing) == file.row_count
            stretches = [(start, start + entry.length)] if fits and entry.length else []
        else:
            stretches = file.episodes.get(entry.number, [])
            if not stretches and not self.info.is_v3 and len(file.episodes) == 1:
                stretches = [(0, file.row_count)]  # Files renamed by hand keep their old number.
        if len(stretches) != 1:
            problem = f"The file holds {len(stretches)} stretches of this episode's rows, not one."
            code = "row-range" if entry.length else "empty-episode"
            raise Unreadable(code, problem, f"Use {REPAIR}, or exclude it.", file.name)
        return stretches[0]

    def _columns(
        self, stored: pa.RecordBatch, findings: list[Finding], notes: list[str], unread: list[str]
    ) -> dict[str, pa.Array]:
        columns = {}
        keys = stored.schema.names
        for key, raw in zip(keys, stored.columns, strict=True):
            if self._plain_types.get(key) == raw.type and not has_nulls(raw):
                columns[key] = raw
                continue
            dropped = key not in INDEX_COLUMNS and key not in self.source.named_keys
            dropped = dropped and is_dropped(self.source, key)
            column = None if dropped else plain_column(key, raw)
            if column is None:
                why = "as `drop` says" if dropped else f"because {raw.type} is no LeRobot tensor"
                notes.append(f"Dropped {key}, {why}.")
                unread.append(key)
                continue
            feature = self.info.features.get(key)
            remarks = [] if key in INDEX_COLUMNS else list(differences(key, column, feature))
            findings += remarks
            columns[key] = as_declared(column, feature) if remarks else column
            if not remarks and column.type == raw.type:
                self._plain_types[key] = raw.type
        for key in INDEX_COLUMNS:
            if key not in keys:
                problem = f"There is no {key} column; it is derived from the order of the rows."
                findings.append(Finding("column-missing", problem, "None needed.", feature=key))
        for key, feature in self.info.features.items():
            if key not in (*keys, *INDEX_COLUMNS) and feature.dtype not in ("video", "image"):
                problem = f"{key} is declared in info.json but not stored, and is left out."
                findings.append(Finding("metadata-differs", problem, "None needed.", feature=key))
                unread.append(key)
        return columns

    def _tasks(
        self, entry: Entry, columns: dict[str, pa.Array], count: int, findings: list[Finding]
    ) -> pa.Array:
        numbers = columns.pop("task_index", None)
        if numbers is None and TASK in columns and columns[TASK].type == pa.string():
            return columns[TASK]
        if TASK in columns:
            columns["source.task"] = columns[TASK]
        if numbers is None or self.source.task is not None:
            return repeated_text(entry.tasks[0] if entry.tasks else "", count)
        indices = to_matrix(numbers)[:, 0]
        used = indices[:1] if (indices == indices[0]).all() else np.unique(indices)
        for number in used.tolist():
            if number not in self.meta.tasks:
                problem = f"task_index {number} names no task; there are {len(self.meta.tasks)}."
                remedy = "Add the task, state one with `task`, or exclude this episode."
                findings.append(Finding("task-dangling", problem, remedy, file=entry.data_file))
        texts = [self.meta.tasks.get(number, "?") for number in used.tolist()]
        if len(texts) == 1:
            return repeated_text(texts[0], count)
        return text_column(texts, used.searchsorted(indices))

    def _camera(
        self, key: str, entry: Entry, rows: tuple[int, int], findings: list[Finding]
    ) -> Camera:
        feature = self.info.features[key]
        if feature.dtype == "image":
            return frames_of(lambda: self._images(key, entry.data_file, *rows))
        span, length = entry.spans[key], rows[1] - rows[0]
        index = index_of(self.path, span.file)
        faults = span_faults(index, span, length, self.info.fps, self.source.retime)
        size = list(index.picture_size)
        declared = feature.shape or size
        if declared[:2] != size and declared[1:] != size:
            problem = f"The video's pictures are {size}; info.json says {declared}."
            remedy = "Correct the shape in info.json, or put the right video there."
            faults.append(Finding("video-size", problem, remedy, file=span.file))
        elif declared[:2] != size:
            problem = f"{key} is declared channels first, as {declared}."
            faults.append(Finding("metadata-differs", problem, "None needed."))
        codec = {**(feature.video_info or {}), **(feature.info or {})}.get("video.codec")
        if codec in ("av1", "h264", "hevc") and codec != index.codec and not entry.episode_hash:
            problem = f"{key} is declared as {codec} and stored as {index.codec}."
            faults.append(Finding("metadata-differs", problem, "None needed."))
        if bool(feature.depth) != index.is_12_bit_grey:
            kind = "depth, with LeRobot's default scale" if index.is_12_bit_grey else "colour"
            problem = (
                f"Its video shows that {key} is not what info.json says; it is read as {kind}."
            )
            faults.append(Finding("metadata-differs", problem, "Check `is_depth_map`."))
        if index.has_other_tracks:
            problem = f"The videos of {key} have audio or other tracks, which are dropped."
            faults.append(Finding("metadata-differs", problem, "None needed."))
        findings += [replace(fault, feature=key) for fault in faults]
        clip = Clip(index.path, first_frame(index, span, self.info.fps), length)
        depth = (feature.depth or DepthCoding()) if index.is_12_bit_grey else None
        return Packets(clip, index.picture_size, depth)

    def _camera_fault(self, key: str, entry: Entry, fault: Finding) -> Finding:
        if fault.code == "video-missing":
            remedy = f"{fault.remedy} If the camera was never saved, set `drop: [{key}]`."
            fault = replace(fault, remedy=remedy)
        file = entry.spans[key].file if key in entry.spans else entry.data_file
        return replace(fault, feature=key, file=file)

    def _images(self, key: str, name: str, start: int, stop: int) -> Iterator[Picture]:
        with contextlib.closing(DataFile(self.path, name)) as file:
            if key not in file.columns:
                problem = f"The camera {key} is declared but has no column."
                raise Unreadable("key-missing", problem, f"Set `drop: [{key}]`.")
            file.columns = [key]
            for batch in file.rows(start, stop):
                for cell in batch.column(0).to_pylist():
                    cell = cell if isinstance(cell, dict) else {"bytes": cell}
                    if not cell.get("bytes") and cell.get("path"):
                        cell["bytes"] = inside(self.path, cell["path"]).read_bytes()
                    yield decode_image(cell["bytes"] or b"")


def _numbering_faults(entry: Entry, index: pa.Array | None, count: int) -> Iterator[Finding]:
    remedy = f"Use {REPAIR}, or exclude it."
    if count != entry.length:
        problem = f"The episode is listed with {entry.length} frames and has {count} rows."
        yield Finding("length-mismatch", problem, remedy, file=entry.data_file)
    elif index is not None:
        numbers = to_matrix(index)[:, 0]
        actual = (int(numbers[0]), int(numbers[0]) + count)
        if (numbers != np.arange(*actual)).any():
            problem = "The index column does not count up by one."
            yield Finding("row-range", problem, remedy, file=entry.data_file)
        elif entry.row_range not in (None, actual):
            problem = f"The episode is listed as rows {entry.row_range}; they are {actual}."
            yield Finding("row-range", problem, remedy, file=entry.data_file)
