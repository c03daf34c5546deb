"""The Zarr reader."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from pipeline.findings import Finding, Unreadable, listed
from pipeline.settings import Source
from pipeline.sources.episode import TASK, Episode, Recording
from pipeline.sources.parts import Parts, first_present
from pipeline.sources.pictures import decode_image, in_slices, is_image_file, is_picture
from pipeline.sources.selection import is_dropped
from pipeline.sources.zarr.store import Store

_ENDS = "meta/episode_ends"
_UMI = [
    [f"data/robot{n}_{p}" for p in ("eef_pos", "eef_rot_axis_angle", "gripper_width")]
    for n in (0, 1)
]
_STATES = (["data/state"], ["data/agent_pos"], ["data/robot_eef_pose"], _UMI[0] + _UMI[1], _UMI[0])


def open_recording(path: Path, source: Source) -> Recording:
    store = Store(path)
    try:
        if _ENDS in store.described:
            return ReplayBuffer(path, source, store)
        if "total_frames" in store.attributes:
            return EgoVerseEpisode(path, source, store)
        raise Unreadable(
            "unsupported-format",
            f"The store has neither {_ENDS} nor total_frames. It has {listed(store.described)}.",
            "robomill reads Diffusion Policy and EgoVerse stores. Copy it again if it is one.",
        )
    except BaseException:
        store.close()
        raise


class _ZarrRecording(Recording):
    def __init__(self, path: Path, source: Source, store: Store) -> None:
        super().__init__(path, source)
        self._store = store

    def close(self) -> None:
        self._store.close()

    def _add(self, parts: Parts, key: str, start: int, essential: Sequence[str]) -> None:
        stop, store = start + parts.count, self._store
        if store.holds_objects(key) and key not in essential:
            parts.leave_out(key, "which is pickled; robomill never unpickles")
            return
        names = (key, self.column_name(key), self.camera_name(key))
        if key not in essential and is_dropped(self.source, *names):
            parts.leave_out(key, "as `drop` says")
            parts.unread += names
            return
        array = store.array(key)
        is_camera = is_picture(array.shape[1:], array.dtype, key) or self._is_jpeg(key)
        if not parts.is_wanted(key, is_camera):
            return
        if not array.shape or array.shape[0] < stop:
            problem = f"{key} has {sum(array.shape[:1])} rows; the episode ends at row {stop}."
            raise Unreadable("length-mismatch", problem, "Exclude this episode, or `drop` the key.")
        if chunk := store.missing_chunk(key, start, stop):
            if (is_camera or key in essential) and not self.source.allow_missing_chunks:
                problem = f"A chunk of {key} is missing, and would read as zeros."
                remedy = "Copy it again; if the zeros are meant, set `allow_missing_chunks: true`."
                raise Unreadable("chunk-missing", problem, remedy, chunk)
            parts.notes.append(f"Chunks of {key} are absent, and are read as its fill value.")
        if array.dtype.kind in "OSTU" and array.ndim == 1:
            self._add_blobs(parts, key, start)
        else:
            parts.add_array(
                key,
                array.shape[1:],
                array.dtype,
                lambda: np.asarray(array[start:stop]),
                lambda: in_slices(array, start, stop),
            )

    def _is_jpeg(self, key: str) -> bool:
        return bool(self._store.attributes.get("features", {}).get(key, {}).get("dtype") == "jpeg")

    def _add_blobs(self, parts: Parts, key: str, start: int) -> None:
        array, stop = self._store.array(key), start + parts.count
        first = next(in_slices(array, start, stop))
        if self._is_jpeg(key) or (isinstance(first, bytes) and is_image_file(first)):
            parts.add_camera(key, lambda: map(decode_image, in_slices(array, start, stop)))
            return
        try:
            texts = [
                v.decode() if isinstance(v, bytes) else str(v)
                for v in in_slices(array, start, stop)
            ]
        except UnicodeDecodeError:
            parts.leave_out(key, "which holds bytes that are no text")
        else:
            parts.add_texts(TASK if key == self.source.task_key else key, texts)


class ReplayBuffer(_ZarrRecording):
    format = "Diffusion Policy Zarr"

    def __init__(self, path: Path, source: Source, store: Store) -> None:
        super().__init__(path, source, store)
        count = store.array(_ENDS).shape[0]
        if count and (chunk := store.missing_chunk(_ENDS, 0, count)):
            raise Unreadable(
                "chunk-missing", f"A chunk of {_ENDS} is missing.", "Copy it again.", chunk
            )
        self._ends = [0, *map(int, in_slices(store.array(_ENDS), 0, count))]
        self.numbers = range(count)
        if self._ends != sorted(self._ends):
            raise Unreadable("unreadable", f"{_ENDS} does not ascend.", "Copy the store again.")
        self._keys = [key for key in store.described if key.startswith("data/")]

    def inspect(self) -> Iterator[Finding]:
        for key in self._keys:
            rows = sum(self._store.described[key]["shape"][:1])
            if rows > self._ends[-1]:
                problem = f"{key} has {rows} rows, but the last episode ends at {self._ends[-1]}."
                remedy = "The recording is unfinished or its arrays are out of step. Check it."
                yield Finding("length-mismatch", problem, remedy, feature=key)

    def read(self, position: int) -> Episode:
        start = self._ends[position]
        parts = Parts(self, self._ends[position + 1] - start)
        state_keys = first_present(_STATES, self._keys)
        action_keys = first_present([["data/action"]], self._keys)
        for key in self._keys:
            self._add(parts, key, start, [*state_keys, *action_keys, *self.source.named_keys])
        for key in self._store.described.keys() - {_ENDS, *self._keys}:
            parts.leave_out(key, "which does not have one value per frame")
        if (self.path.parent / "videos").is_dir() and not parts.cameras:
            parts.notes.append("The videos folder beside the store is not read.")
        return parts.episode(state_keys=state_keys, action_keys=action_keys)


class EgoVerseEpisode(_ZarrRecording):
    format = "EgoVerse Zarr"
    numbered = False

    def __init__(self, path: Path, source: Source, store: Store) -> None:
        super().__init__(path, source, store)
        self.numbers = [0]
        self.robot_type = store.attributes.get("embodiment")
        self.metadata = {key: store.attributes.get(key) for key in ("embodiment", "task_name")}

    def read(self, position: int) -> Episode:
        attributes = self._store.attributes
        parts = Parts(self, int(attributes["total_frames"]))  # The arrays are padded beyond it.
        keys = [key for key in self._store.described if key != "annotations"]
        for key in attributes.get("features", {}).keys() - self._store.described.keys():
            if key != "annotations" and parts.is_wanted(key, self._is_jpeg(key)):
                problem = f"The store declares {key}, but lacks that array."
                raise Unreadable("key-missing", problem, "Copy the store again, or `drop` the key.")
        state_keys = [key for key in keys if re.fullmatch(r"(left|right)\.obs_ee_pose", key)]
        action_keys = [key for key in keys if re.fullmatch(r"(left|right)\.cmd_ee_pose", key)]
        for key in keys:
            self._add(parts, key, 0, [*state_keys, *action_keys, *self.source.named_keys])
        if TASK not in parts.columns:
            parts.add_texts(TASK, self._tasks(parts))
        fps = float(attributes.get("fps") or 0)
        return parts.episode(
            fps=fps if fps > 0 else None, state_keys=state_keys, action_keys=action_keys
        )

    def _tasks(self, parts: Parts) -> list[str]:
        attributes, key = self._store.attributes, self.source.task_key
        if key and key != "annotations":
            if key not in attributes:
                problem = (
                    f"`task_key` needs {key}, which the store lacks. It has {listed(attributes)}."
                )
                raise Unreadable("key-missing", problem, "Correct `task_key`.")
            return [str(attributes[key])] * parts.count
        tasks = [
            str(attributes.get("task_description") or attributes.get("task_name") or "")
        ] * parts.count
        if "annotations" in self._store.described:
            array = self._store.array("annotations")
            # The first annotation that covers a frame wins, and its end is included.
            for text in reversed([text for text in in_slices(array, 0, array.shape[0]) if text]):
                note = json.loads(text)
                for frame in range(
                    max(0, note["start_idx"]), min(parts.count, note["end_idx"] + 1)
                ):
                    tasks[frame] = str(note["text"])
            parts.notes.append(
                "Annotations are the tasks; `task_key: task_description` takes that instead."
            )
        return tasks
