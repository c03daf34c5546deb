"""The LeRobot reader."""

import functools
import json
import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from robomill.core import columns as arrow
from robomill.core.episode import ACTION, STATE, TASK, Camera, Episode, Picture
from robomill.core.findings import Finding, Unreadable, listed
from robomill.core.fixes import SetOption, asking, fix
from robomill.core.meaning import Meaning
from robomill.core.settings import Source
from robomill.sources.faults import as_findings, concerning, reading
from robomill.sources.files import as_text, children, inside
from robomill.sources.images import decode_image, frames_of
from robomill.sources.lerobot import inspection, own_output
from robomill.sources.lerobot.annotations import STAGE_FILES, AnnotationReader
from robomill.sources.lerobot.claims import REPAIRING
from robomill.sources.lerobot.columns import OPENPI_KEYS, ColumnReader, Draft
from robomill.sources.lerobot.datafile import DataFile
from robomill.sources.lerobot.episode_values import MAX_METADATA_BYTES
from robomill.sources.lerobot.language import LANGUAGE
from robomill.sources.lerobot.metadata import Entry, Metadata, read_metadata
from robomill.sources.lerobot.pointers import (
    ONE_TASK,
    Pointers,
    as_texts,
    look_up,
    never_renumbered,
    text_name,
)
from robomill.sources.lerobot.success import is_ever_marked, success_of
from robomill.sources.lerobot.videos import video_camera
from robomill.sources.modality import meanings_in
from robomill.sources.parts import ways_round
from robomill.sources.recording import Recording, is_dropped

_LISTED_TASKS = "tasks"  # As `task_key`, the first task in the list of episodes.
_OWN_META = (
    "info", "stats", "tasks", "episodes", "episodes_stats", "modality", "camera_samples",
    "training", "robomill",
)  # fmt: skip


def open_recording(path: Path, source: Source) -> Recording:
    if (path / "meta_data").is_dir() and not (path / "meta").is_dir():
        problem = "This is a LeRobot v1 dataset; robomill reads v2.0, v2.1 and v3.0."
        remedy = "Convert it with convert_dataset_v1_to_v2.py from an early LeRobot release."
        raise Unreadable("unsupported-format", problem, remedy)
    return LeRobotRecording(read_metadata(path), source)


class LeRobotRecording(Recording):
    def __init__(self, metadata: Metadata, source: Source) -> None:
        super().__init__(metadata.root, source)
        self.meta, self.info = metadata, metadata.info
        self.format = f"LeRobot {self.info.codebase_version}"
        self.robot_type = self.info.robot_type
        self.numbers = [entry.number for entry in metadata.entries]
        self.metadata = {"robot_type": self.robot_type}
        cameras = self.info.keys_of("video") + self.info.keys_of("image")
        chosen = cameras if source.cameras is None else [*source.cameras.values(), *source.keep]
        self._cameras = [key for key in cameras if key in chosen and not is_dropped(source, key)]
        self._unread_cameras = [key for key in cameras if key not in self._cameras]
        self._own = own_output.read_own_output(self.path)
        self._declared: Mapping[str, Meaning] | None = None
        self._is_described = (self.path / own_output.FILE).is_file()
        self._pointers = Pointers(metadata, self._own.task_pointers)
        self._columns = ColumnReader(self, self.info)
        self._annotations = AnnotationReader(metadata, source)
        self.further_keys = [*self._annotations.keys, *self.info.keys_of(LANGUAGE)]
        self._is_ever_marked = functools.cache(functools.partial(is_ever_marked, metadata))
        self._notes = list(self._general_notes())
        self._labels = {key: feature.labels for key, feature in self.info.features.items()}
        self._file: DataFile | None = None

    def _general_notes(self) -> Iterator[str]:
        for key in self._unread_cameras:
            yield f"Dropped the camera {key}, as the settings say."
        tables = {file for file, _ in self._pointers.tables.values()}
        tables |= {f"meta/{file}" for file in STAGE_FILES.values()}
        for path in children(self.path / "meta"):
            if path.stem not in _OWN_META and f"meta/{path.name}" not in tables:
                yield f"meta/{as_text(path.name)} is not carried into the output."

    def close(self) -> None:
        self._close_file()
        self._columns.forget()
        self._annotations.close()

    def _close_file(self) -> None:
        if self._file:
            self._file.close()
        self._file = None

    def column_name(self, key: str) -> str:
        if key in self._pointers.tables and text_name(key) not in self.info.features:
            key = text_name(key)
        return key.replace("/", ".")

    camera_name = column_name

    def inspect(self) -> Iterator[Finding]:
        if self.numbers or self.info.total_frames:  # An empty recording has no such files yet.
            yield from self.meta.findings
        yield from inspection.numbering_faults(self.meta)
        yield from inspection.data_faults(self.meta)
        yield from self._annotations.scores.findings
        yield from inspection.unread_data(self.meta, self._unread_cameras)
        for camera in self.info.keys_of("video"):
            if camera in self._cameras:
                yield from inspection.sharing_faults(self.meta, camera)

    def files_of(self, position: int) -> list[Path]:
        entry = self.meta.entries[position]
        videos = (span.file for key, span in entry.spans.items() if key in self._cameras)
        return [self.path / name for name in (entry.data_file, *videos)]

    def read(self, position: int) -> Episode:
        entry = self.meta.entries[position]
        if self._file is None or self._file.name != entry.data_file:
            self._close_file()
            self._file = DataFile(self.path, entry.data_file)
            images = self.info.keys_of("image")
            self._file.columns = [key for key in self._file.columns if key not in images]
        start, stop = self._rows_of(entry, self._file)
        draft = self._columns.read(self._file, start, stop)
        columns, annotations = draft.columns, self._annotations.read(draft, entry.number)
        draft.findings += _numbering_faults(entry, columns.pop("index", None), draft.count)
        columns.pop("episode_index", None)
        task_numbers = columns.pop("task_index", None)
        pointers = self._pointers.resolve(draft)
        if entry.episode_hash and not self._is_described:
            draft.findings += map(never_renumbered, pointers)
        metadata = json.loads(entry.values.metadata)
        draft.unread += [key for key in self.source.keep if key in metadata and key not in columns]
        if large := entry.values.too_large:
            note = f"Left out of the metadata, past {MAX_METADATA_BYTES} bytes: {listed(large)}."
            draft.notes.append(note)
        tasks = self._chosen_tasks(draft, pointers, metadata)
        if TASK in columns and (task_numbers is not None or columns[TASK].type != pa.string()):
            columns["source.task"] = columns.pop(TASK)
        if tasks is not None:
            columns[TASK] = tasks
        elif TASK not in columns:
            columns[TASK] = self._tasks(draft, entry, task_numbers)
        names = self._names(draft)
        episode = Episode(
            arrow.table_of(columns),
            self._read_cameras(draft, entry, start),
            self.info.fps,
            state_keys=self._default_keys(STATE, columns),
            action_keys=self._default_keys(ACTION, columns),
            names=names,
            success=success_of(entry, draft, self._is_ever_marked),
            splits=entry.splits,
            findings=draft.findings,
            notes=self._notes + self._annotations.notes + draft.notes,
            unread=self._unread_cameras + draft.unread,
            file=entry.data_file,
            earlier_id=entry.episode_id,
            earlier_hash=entry.episode_hash,
            metadata=metadata,
            annotations=annotations,
            task_pointers=pointers,
            modality=self.meta.modality,
            meanings=self._with_misfits(self._meanings(columns), names, columns),
            control=self._own.control,
            built_range=self._own.action_range or None,
        )
        return episode if tasks is None else episode.without_paraphrases()

    def _meanings(self, columns: Mapping[str, pa.Array]) -> Mapping[str, Meaning]:
        """What robomill stored comes before GR00T's description."""
        if self._declared is None:
            widths = {key: arrow.width_of_column(column) for key, column in columns.items()}
            stored = {key: own.as_stored() for key, own in self._own.meanings.items()}
            self._declared = meanings_in(self.meta.modality or {}, widths) | stored
        return self._declared

    def _with_misfits(
        self, meanings: Mapping[str, Meaning], fitting: Collection[str], keys: Collection[str]
    ) -> Mapping[str, Meaning]:
        return dict(meanings) | {
            key: replace(meanings.get(key, Meaning()), listed=tuple(labels))
            for key, labels in self._labels.items()
            if labels[1:] and key in keys and key not in fitting
        }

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
            raise Unreadable(code, problem, REPAIRING, file.name)
        return stretches[0]

    def _default_keys(self, name: str, columns: Mapping[str, pa.Array]) -> list[str]:
        if name in columns:
            return [name]
        other, rename = OPENPI_KEYS[name], self.source.rename
        is_taken = other in rename or name in rename.values() or name in self.info.features
        is_vector = other in columns and arrow.is_numeric(columns[other].type)
        return [other] if is_vector and not is_taken else []

    def _names(self, draft: Draft) -> dict[str, list[str]]:
        """Names that are not one a value, or one an axis of a matrix, would label wrong values."""
        names = {}
        for key, labels in self._labels.items():
            if labels and key in draft.columns:
                shape, _ = arrow.shape_and_type(draft.columns[key].type)
                if len(labels) == math.prod(shape) or len(labels) == len(shape) > 1:
                    names[key] = labels
                elif len(labels) > 1:
                    why = f"{key} has {math.prod(shape)} values"
                    draft.notes.append(f"{why}, so its {len(labels)} names are dropped.")
        return names

    def _chosen_tasks(
        self, draft: Draft, pointers: Mapping[str, Mapping[int, str]], metadata: Mapping[str, Any]
    ) -> pa.Array | None:
        """Return the texts that `task_key` names, or None for the task table's."""
        key, columns = self.source.task_key, draft.columns
        is_listed = key in ("task_index", TASK, _LISTED_TASKS) and key not in columns
        if key is None or is_listed or self.source.task is not None:
            return None
        if key in pointers:
            return as_texts(columns[key], pointers[key])
        texts = [name for name, column in columns.items() if column.type == pa.string()]
        for name in texts:
            if key in (name, self.column_name(name)):
                return columns[name]
        if isinstance(text := metadata.get(key), str):
            return arrow.repeated_text(text, draft.count)
        texts += [*pointers, *(name for name, value in metadata.items() if isinstance(value, str))]
        problem = f"`task_key` names {key}, which is not a text. The texts are: {listed(texts)}."
        raise Unreadable("setting-wrong", problem, asking("Name another text", "task_key"))

    def _tasks(self, draft: Draft, entry: Entry, numbers: pa.Array | None) -> pa.Array:
        is_chosen = self.source.task is not None or self.source.task_key == _LISTED_TASKS
        if numbers is None and not is_chosen and len(set(entry.tasks)) > 1:
            problem = "Episodes list several tasks, and no task_index says which frames have which."
            first = fix("Give every frame the first", SetOption("task_key", _LISTED_TASKS))
            draft.findings.append(Finding("setting-needed", problem, fixes=(first, ONE_TASK)))
        if numbers is None or is_chosen:
            return arrow.repeated_text(entry.tasks[0] if entry.tasks else "", draft.count)
        return as_texts(numbers, look_up(draft, "task_index", numbers, self.meta.tasks))

    def _read_cameras(self, draft: Draft, entry: Entry, start: int) -> dict[str, Camera]:
        cameras: dict[str, Camera] = {}
        for key in self._cameras:
            span = entry.spans.get(key)
            file = span.file if span else entry.data_file
            fixes = () if self.needs(key) else ways_round(key)
            place = concerning(feature=key, file=file or None, fixes=fixes)
            with as_findings(draft.findings), place, reading():
                if span:
                    cameras[key] = video_camera(draft, self.meta, key, entry, self.source.retime)
                else:
                    read = functools.partial(_images, self.path, file, key, start, draft.count)
                    frames, feature = frames_of(read), self.info.features[key]
                    cameras[key] = replace(frames, depth=feature.coding_of(frames.depth))
        return cameras


def _images(root: Path, name: str, key: str, start: int, count: int) -> Iterator[Picture]:
    """The cells of a camera without video hold image files, or name them."""
    with DataFile(root, name) as file:
        if key not in file.columns:
            raise Unreadable("key-missing", f"The camera {key} is declared but has no column.")
        file.columns = [key]
        for batch in file.rows(start, start + count):
            for cell in batch.column(0).to_pylist():
                cell = cell if isinstance(cell, dict) else {"bytes": cell}
                data, path = cell.get("bytes"), cell.get("path")
                if not data and path:
                    data = inside(root, str(path)).read_bytes()
                yield decode_image(data if isinstance(data, bytes) else b"")


def _numbering_faults(entry: Entry, index: pa.Array | None, count: int) -> Iterator[Finding]:
    fault = functools.partial(Finding, file=entry.data_file, fixes=(REPAIRING,))
    if count != entry.length:
        problem = f"The episode is listed with {entry.length} frames and has {count} rows."
        yield fault("length-mismatch", problem)
    elif index is not None:
        numbers = arrow.to_numpy(index)
        first = int(numbers[0]) if abs(numbers[0]) < 2**53 else 0
        actual = (first, first + count)
        if (numbers != np.arange(*actual)).any():
            yield fault("row-range", "The index column does not count up by one.")
        elif entry.row_range not in (None, actual):
            problem = f"The episode is listed as rows {entry.row_range}; they are {actual}."
            yield fault("row-range", problem)
